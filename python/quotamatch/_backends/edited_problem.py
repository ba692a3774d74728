"""Express fixed labels and the cost of changes as a problem that the core solves.

`change_cost` is subtracted from the entry of each previous label. If a row's only label is fixed,
its other entries are forbidden. One of several labels is fixed as an *added row* that has only that
entry. If a row had both filled and unfilled labels, `reject` becomes one *reject column* for each
slot, so that the previously unfilled slots can cost less than the others.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .._errors import InfeasibleError
from .._inputs.arrays import Array, Ints
from .._inputs.joint_limits import JointBounds
from .._inputs.limits import MAX_COUNT
from .._inputs.revisions import NO_LABEL, Revision
from .._names import Names
from . import entries
from .native import Problem


class EditedProblem:
    """A `problem` whose optima are those of `original` under a `Revision`. Costs must be stored."""

    def __init__(
        self,
        original: Problem,
        revision: Revision,
        has_reject_columns: bool = False,
        max_rejected_count: int | None = None,
    ) -> None:
        self.original = self.problem = original
        self.has_reject_columns = has_reject_columns
        #: The original row of each added row.
        self.source_rows: Ints = np.empty(0, np.int64)
        self._fixed_labels: Ints | None = None
        if has_reject_columns:
            self._add_reject_columns(max_rejected_count)
        if revision.previous_labels is not None and revision.change_cost:
            self._reward_labels(
                self._convert_rejections(revision.previous_labels), revision.change_cost
            )
        if revision.fixed_labels is not None:
            _check_fixed_labels(original, revision.fixed_labels)
            self._fix_labels(self._convert_rejections(revision.fixed_labels))
        if not self.has_original_shape:
            self.problem.names = _EditedNames(original, self.source_rows)

    @property
    def has_original_shape(self) -> bool:
        """Whether no row or column was added."""
        return not (self.has_reject_columns or self.source_rows.size)

    def convert_preferred_labels(self, labels: Ints) -> Ints:
        """Return the preferred labels of the rows of `problem`."""
        labels = self._convert_rejections(labels)
        if not self.source_rows.size:
            return labels
        return np.pad(labels, ((0, len(self.source_rows)), (0, 0)), constant_values=NO_LABEL)

    def convert_labels(self, labels: Ints) -> Ints:
        """Return flat labels for `problem`, given feasible ones for `original`."""
        labels = self._convert_rejections(labels)
        if self._fixed_labels is not None:
            is_fixed = entries.flag_members(self._fixed_labels, labels)
            added_labels = self._fixed_labels[self._fixed_labels != NO_LABEL]
            added_rows = np.full((len(added_labels), labels.shape[1]), NO_LABEL)
            added_rows[:, 0] = added_labels
            labels = np.concatenate([np.where(is_fixed, NO_LABEL, labels), added_rows])
            labels = -np.sort(-labels)[:, : self.problem.label_width]
        return np.maximum(labels, -1).ravel()

    def restore_labels(self, labels: Ints) -> Ints:
        """Return the labels for `original`, in any order, given those for `problem`."""
        row_count, width = self.original.label_shape
        if self._fixed_labels is not None:
            padding = np.full((row_count, width), NO_LABEL)
            labels = np.concatenate([labels[:row_count], self._fixed_labels, padding], axis=1)
            labels = -np.sort(-labels)[:, :width]
        return self.restore_columns(labels)

    def restore_columns(self, columns: Ints) -> Ints:
        """Replace each reject column by -1."""
        if not self.has_reject_columns:
            return columns
        return np.where(columns < len(self.original.lower), columns, -1)

    @contextmanager
    def restore_conflicts(self) -> Iterator[None]:
        """Give an `InfeasibleError` the rows and categories of `original`."""
        try:
            yield
        except InfeasibleError as error:
            if self.has_original_shape:
                raise
            row_count, category_count = self.original.costs.shape
            rows = np.unique(np.append(np.arange(row_count), self.source_rows)[error.rows])
            categories = error.categories[error.categories < category_count]
            raise InfeasibleError(str(error), rows, categories) from None

    def _convert_rejections(self, labels: Ints) -> Ints:
        if not self.has_reject_columns:
            return labels
        return number_rejections(labels, len(self.original.lower))

    def _add_reject_columns(self, max_rejected_count: int | None) -> None:
        problem, network = self.problem, self.problem.network
        assert network is not None and problem.reject is not None
        category_count, width = len(problem.lower), problem.label_shape[1]

        def extend(values: Array | None, fill_value: float) -> Array:
            """Append a value for each reject column to the values of each group."""
            if values is None:
                return None  # type: ignore[return-value]
            table = values.reshape(-1, category_count)
            return np.pad(table, ((0, 0), (0, width)), constant_values=fill_value).ravel()

        joint_limits = list(network.joint_limits)
        if max_rejected_count is not None:
            reject_columns = list(range(category_count, category_count + width))
            joint_limits.append(JointBounds(reject_columns, 0, max_rejected_count))
        self.problem = replace(
            problem,
            costs=entries.append_columns(problem.costs, problem.reject[:, None].repeat(width, 1)),
            lower=extend(problem.lower, 0),
            upper=extend(problem.upper, MAX_COUNT),
            prices=extend(problem.prices, 0),
            reject=None,
            network=replace(
                network,
                excess_costs=extend(network.excess_costs, np.inf),
                deficit_costs=extend(network.deficit_costs, np.inf),
                minimizes_rejected=False,
                joint_limits=joint_limits,
                group_lower=extend(network.group_lower, 0),
                group_upper=extend(network.group_upper, MAX_COUNT),
            ),
        )

    def _reward_labels(self, labels: Ints, reward: float) -> None:
        problem = self.problem
        increment = -entries.get_sign(problem) * reward
        costs, reject = entries.copy_costs(problem.costs, np.float64), problem.reject
        slots = np.flatnonzero(labels >= 0)
        entries.add_to_entries(costs, slots // labels.shape[1], labels.take(slots), increment)
        if reject is not None:
            reject = np.where((labels == -1).any(axis=1), reject + increment, reject)
        self.problem = replace(problem, costs=costs, reject=reject)

    def _fix_labels(self, labels: Ints) -> None:
        problem, network = self.problem, self.problem.network
        forbidden = entries.get_sign(problem) * np.inf
        rows, slots = np.nonzero(labels != NO_LABEL)
        columns, reject = labels[rows, slots], problem.reject
        if not rows.size:
            return
        if network is None or network.label_counts is None:
            is_copy = problem.costs is not self.original.costs
            costs = problem.costs if is_copy else entries.copy_costs(problem.costs)
            entries.forbid_other_entries(costs, rows, columns, forbidden)
            if reject is not None:
                reject, assigned_rows = reject.copy(), rows[columns >= 0]
                reject[assigned_rows[entries.flag_finite(reject[assigned_rows])]] = forbidden
            self.problem = replace(problem, costs=costs, reject=reject)
            return

        self.source_rows, self._fixed_labels = rows, labels
        values = entries.read_entries(problem, rows, columns)
        costs = entries.append_rows(problem.costs, columns, values, forbidden)
        with np.errstate(invalid="ignore"):  # The added row reports an invalid entry.
            entries.add_to_entries(costs, rows[columns >= 0], columns[columns >= 0], forbidden)
        if reject is not None:
            reject = np.append(reject, np.where(columns < 0, values, forbidden))
        free_counts = network.label_counts - np.bincount(rows, minlength=len(labels))
        label_counts = np.append(free_counts, np.ones_like(rows))
        groups = None if network.groups is None else np.append(network.groups, network.groups[rows])
        self.problem = replace(
            problem,
            costs=costs,
            reject=reject,
            network=replace(network, label_counts=label_counts, groups=groups),
            label_width=int(label_counts.max()),
        )


def number_rejections(labels: Ints, category_count: int) -> Ints:
    """Replace each row's labels of -1 by the distinct columns from `category_count` on."""
    is_rejected = labels == -1
    return np.where(is_rejected, category_count - 1 + is_rejected.cumsum(axis=1), labels)


def _check_fixed_labels(problem: Problem, labels: Ints) -> None:
    """Raise `InfeasibleError` if a row cannot take its fixed labels, whatever the limits are."""
    names, noun = problem.names, problem.names.row_noun()
    rows, slots = np.nonzero(labels != NO_LABEL)
    columns = labels[rows, slots]
    distinct_rows, fixed_counts = np.unique(rows, return_counts=True)
    label_counts = np.ones_like(distinct_rows)
    if problem.label_counts is not None:
        label_counts = problem.label_counts[distinct_rows]
    if (offsets := np.flatnonzero(fixed_counts > label_counts)).size:
        row, row_columns = int(distinct_rows[offsets[0]]), labels[distinct_rows[offsets[0]]]
        raise InfeasibleError(
            f"{noun} {names.row(row)} has {fixed_counts[offsets[0]]} fixed labels, "
            f"but takes only {label_counts[offsets[0]]}",
            [row],
            np.sort(row_columns[row_columns >= 0]),
        )
    is_forbidden = (
        entries.read_entries(problem, rows, columns) == entries.get_sign(problem) * np.inf
    )
    if is_forbidden.any():
        row, column = int(rows[is_forbidden][0]), int(columns[is_forbidden][0])
        if column < 0:
            fault = "has a missing value as its fixed label, but reject does not allow that"
        else:
            fault = f"is forbidden in its fixed category {names.category(column)}"
        raise InfeasibleError(f"{noun} {names.row(row)} {fault}", [row], [column][: column + 1])


class _EditedNames(Names):
    """Gives an added row the name of its original row, and a reject column the name None."""

    __slots__ = ("_original", "_source_rows")

    def __init__(self, original: Problem, source_rows: Ints) -> None:
        super().__init__()
        self._original, self._source_rows = original, source_rows

    def row(self, row: int, /) -> str:
        return self._original.names.row(self._restore_row(row))

    def category(self, column: int, /) -> str:
        is_original = column < len(self._original.lower)
        return self._original.names.category(column) if is_original else "None"

    def entry(self, row: int, column: int, /) -> str:
        if column >= len(self._original.lower):
            return f"reject[{self.row(row)}]"
        return self._original.names.entry(self._restore_row(row), column)

    def row_noun(self) -> str:
        return self._original.names.row_noun()

    def _restore_row(self, row: int) -> int:
        offset = row - self._original.costs.shape[0]
        return row if offset < 0 else int(self._source_rows[offset])
