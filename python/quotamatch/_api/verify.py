"""`verify`: check any labels for feasibility and optimality."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backends import revisions
from .._backends.native import as_threads, build_problem
from .._html import format_html
from .._inputs.arrays import is_dask
from .._inputs.constraints import Minimize, Quotas, Values
from .._inputs.costs import as_costs
from .._inputs.joint_limits import JointLimit
from .._inputs.label_tables import as_label_matrix, is_long_table
from .._inputs.labels import apply_categories, as_labels
from .._inputs.revisions import as_revision_arguments
from .._names import get_matrix_names
from .._result import Assignment


class Move(NamedTuple):
    """A row's change of category, by index. -1 stands for rejection."""

    row: int
    source: int
    target: int


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of `verify`, which is true if the labels are feasible and optimal.

    Attributes
    ----------
    feasible : bool
        Whether the labels meet every constraint and use no forbidden pair.
    reason : str or None
        A description of the violated constraint or the improving exchange, or None.
    moves : tuple of (row, source, target)
        For feasible labels that are not optimal, moves that together keep them feasible and
        improve the total.
    gain : float
        How much `moves` improve the total.
    """

    feasible: bool
    reason: str | None = None
    moves: tuple[Move, ...] = ()
    gain: float = 0.0

    @property
    def optimal(self) -> bool:
        """Whether the labels are feasible and no exchange improves them."""
        return self.reason is None

    def __bool__(self) -> bool:
        return self.optimal

    def __repr__(self) -> str:
        if self.optimal:
            return "Verdict(optimal)"
        return f"Verdict({'not optimal' if self.feasible else 'infeasible'}: {self.reason})"

    def _repr_html_(self) -> str:
        status = "optimal" if self.optimal else "not optimal" if self.feasible else "infeasible"
        facts = {"status": status} | ({"reason": self.reason} if self.reason else {})
        columns = dict(zip(Move._fields, zip(*self.moves, strict=True), strict=False))
        return format_html("Verdict", facts, columns)


_OPTIMAL = Verdict(feasible=True)


def verify(
    cost: Any,
    labels: Values,
    counts: Values | None = None,
    *,
    maximize: bool = False,
    min_counts: Values | None = None,
    max_counts: Values | None = None,
    proportions: Values | None = None,
    reject: Values | Minimize | None = None,
    labels_per_row: Values | None = None,
    excess_cost: Values | Minimize | None = None,
    deficit_cost: Values | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: Values | None = None,
    group_counts: Values | None = None,
    group_min_counts: Values | None = None,
    group_max_counts: Values | None = None,
    joint_limits: Iterable[JointLimit] | None = None,
    categories: Iterable[Hashable] | None = None,
    fixed_labels: Values | None = None,
    previous_labels: Values | Assignment | None = None,
    change_cost: float = 0,
    threads: int | None = None,
) -> Verdict:
    """Check whether labels are feasible and optimal. It needs no prices.

    Parameters
    ----------
    cost : array_like, DataFrame, sparse matrix or Dask array, shape (N, k)
        As in `assign`.
    labels : array_like of int, shape (N,)
        The column index of each row, or -1 for a rejected row. A Series is aligned by name. With
        `labels_per_row` the shape is (N, m), padded with -1, and a row's order does not matter.
    counts, maximize, min_counts, max_counts, proportions, reject, threads : optional
        As in `assign`, with the same defaults: without any quota, proportions are equal.
    labels_per_row, excess_cost, deficit_cost, penalty_exponent, joint_limits : optional
        As in `assign`.
    groups, group_counts, group_min_counts, group_max_counts, categories : optional
        As in `assign`.
    fixed_labels, previous_labels, change_cost : optional
        As in `assign`. The verdict is on the total, not on the number of changes among optima.

    Returns
    -------
    Verdict
        True if the labels are optimal. Otherwise it names the violated constraint, or an exchange
        of rows that improves the total.

    Raises
    ------
    ValueError, TypeError
        For bad input, such as a label that is out of range. Suboptimal labels raise nothing.

    Examples
    --------
    >>> import quotamatch as qm
    >>> cost = [[1, 2], [1, 9]]
    >>> qm.verify(cost, [1, 0])
    Verdict(optimal)
    >>> verdict = qm.verify(cost, [0, 1])
    >>> bool(verdict), verdict.gain, sorted(verdict.moves)
    (False, 7.0, [Move(row=0, source=0, target=1), Move(row=1, source=1, target=0)])
    """
    maximize, threads = bool(maximize), as_threads(threads)
    revision_arguments = as_revision_arguments(fixed_labels, previous_labels, change_cost)
    # `Quotas.from_arguments(locals())` would add a tenth to the time of a small problem.
    quotas = Quotas(
        counts, min_counts, max_counts, proportions, reject, labels_per_row, excess_cost,
        deficit_cost, penalty_exponent, groups, group_counts, group_min_counts, group_max_counts,
        joint_limits,
    )  # fmt: skip
    if type(cost) is not np.ndarray and is_dask(cost):
        from .._backends.dask import DaskProblem

        names = get_matrix_names(cost)
        chunked = DaskProblem(
            cost, None, names, quotas, revision_arguments, maximize, categories=categories
        )
        result = chunked.verify(labels, threads)
    else:
        costs, names = as_costs(cost, maximize)
        if categories is not None:
            names = apply_categories(names, categories, costs.shape[1])
        problem = build_problem(costs, names, quotas, maximize)
        if problem.label_width is None and (
            type(labels) is np.ndarray or not is_long_table(labels)
        ):
            indices = as_labels(labels, costs.shape[0], names)
        else:
            indices = as_label_matrix(labels, problem.label_shape, names).ravel()
        revision = revisions.build_revision(problem, revision_arguments)
        result = revisions.verify(problem, revision, indices, threads)
    if result.reason is None:
        return _OPTIMAL
    moves = tuple(map(Move._make, result.moves.tolist()))
    return Verdict(result.feasible, result.reason, moves, result.gain)
