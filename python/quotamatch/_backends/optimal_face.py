"""The optimal face of a solved problem: the set of all its optima, as a problem of its own.

By complementary slackness, labels are optimal if and only if they use only the edges that are tight
at the prices of any one optimum, and meet the `FaceLimits`.

Tightness is tested with a tolerance that covers the rounding of the prices. The face may therefore
include labels that are not optimal, and the caller must check those that it selects.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core import Solution
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.costs import Sparse
from .._inputs.limits import broadcast_number
from .._inputs.revisions import NO_LABEL
from .._rounding import PRICE_TOLERANCE
from .entries import build_sparse, get_sign, list_entry_rows, take_rows
from .face_limits import FaceLimits
from .native import Problem

# The number of dense entries that are priced at once. They stay in cache.
_BLOCK_ENTRY_COUNT = 2**14


@dataclass(slots=True)
class Face:
    """The rows that have several optimal choices, and their tight edges. Other labels are fixed."""

    #: The labels of the whole problem, and the flags of the slots of `rows` that the face decides.
    labels: Ints
    is_open: Array
    #: The index in the whole problem of each row.
    rows: Ints
    #: The edges, sorted by row and column, followed by those into `reject`, whose column is -1.
    edge_rows: Ints
    edge_columns: Ints
    #: The limits, with costs that have only a shape.
    constraints: Problem

    def build_problem(self, edge_costs: Floats) -> Problem:
        """Return the problem of minimizing `edge_costs` over the face."""
        rows, columns, shape = self.edge_rows, self.edge_columns, self.constraints.costs.shape
        end, reject = np.count_nonzero(columns >= 0), None
        if end < len(columns):
            reject = np.full(shape[0], np.inf)
            reject[rows[end:]] = edge_costs[end:]
        costs = build_sparse(rows[:end], columns[:end], edge_costs[:end], (shape[0], shape[1]))
        return replace(self.constraints, costs=costs, reject=reject)

    def select_labels(self, labels: Ints) -> Ints:
        """Return the labels of the rows of the face, given those of the whole problem."""
        face_labels = as_slot_labels(np.full(self.constraints.label_shape, -1), self.constraints)
        face_labels[face_labels != NO_LABEL] = labels[self.rows][self.is_open]
        return face_labels

    def merge_labels(self, face_labels: Ints) -> Ints:
        """Return the labels of the whole problem, given those of the rows of the face."""
        labels, row_labels = self.labels.copy(), self.labels[self.rows]
        row_labels[self.is_open] = face_labels[face_labels != NO_LABEL]
        labels[self.rows] = row_labels
        return labels


class PricedOptimum:
    """An optimum, with the reduced costs that its prices give."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        assert solution.costs is not None
        self.problem, self.solution, network = problem, solution, problem.network
        self.labels = as_slot_labels(solution.labels, problem)
        self.costs = solution.costs.reshape(self.labels.shape)
        self.groups = None if network is None else network.groups
        group_count = 1 if network is None else max(len(network.group_names), 1)
        #: The price of each group in each category. The last column is that of `reject`.
        self.prices = np.zeros((group_count, len(problem.lower) + 1))
        self.prices[:, :-1] = solution.prices
        if solution.group_prices is not None:
            self.prices[:, :-1] += solution.group_prices.reshape(group_count, -1)
        # The core allows for the rounding of every entry that is not an integer.
        fractions = abs(self.costs) * (np.floor(self.costs) < self.costs)
        scale = max(abs(self.prices).max(), np.fmax.reduce(fractions, None, initial=0))
        self._tolerance = PRICE_TOLERANCE * float(scale)
        self.prices[:, -1] = solution.reject_big_m

        # An edge is tight if its cost plus price ties with that of its row's most expensive label.
        self._slot_values = self.add_prices(self.costs, self.labels)
        self._thresholds = self._slot_values[:, 0]
        if problem.label_counts is not None:
            is_label = self.labels != NO_LABEL
            self._thresholds = self._slot_values.max(axis=1, where=is_label, initial=-np.inf)
        #: The greatest cost plus price of a tight edge, for each row.
        self.max_values = self._widen_thresholds(self._thresholds, 1)

    @cached_property
    def limits(self) -> FaceLimits:
        """The limits that all optima meet."""
        counts = (
            self.solution.counts[None] if self.groups is None else self.count_labels(self.labels)
        )
        return FaceLimits(self.problem, self.solution, counts, self._tolerance)

    def find_leaves(self, labels: Ints, rows: Any = slice(None)) -> Ints:
        """Return the offset in `prices` of the labels of `rows`, which may be negative."""
        if self.groups is None:
            return labels
        width = self.prices.shape[1]
        groups: Ints = self.groups[rows].reshape(-1, *[1] * (labels.ndim - 1))
        return labels % width + width * groups

    def add_prices(self, entries: Array, labels: Ints, rows: Any = slice(None)) -> Floats:
        """Return the costs to minimize plus the prices, for the `entries` of `rows` at `labels`."""
        values: Floats = self.prices.take(self.find_leaves(labels, rows))
        return (np.subtract if self.problem.maximize else np.add)(values, entries, out=values)

    def count_labels(self, labels: Ints, rows: Any = slice(None)) -> Ints:
        """Return the number of labels of each group in each category."""
        width = self.prices.shape[1] + 1
        leaves = labels - NO_LABEL
        if self.groups is not None:
            leaves += width * self.groups[rows, None]
        counts = np.bincount(leaves.ravel(), minlength=len(self.prices) * width)
        return counts.reshape(-1, width)[:, -NO_LABEL:]

    def list_tight_edges(
        self, rows: Ints | None, prices: Floats, price_lines: Ints | None
    ) -> tuple[Ints, Ints]:
        """Return the offset in `rows` and the column of each tight edge, as `Face` orders them.

        A row's prices are its line of `prices`, or the first. `rows` of None selects all.
        """
        problem, selection = self.problem, slice(None) if rows is None else rows
        costs = problem.costs if rows is None else take_rows(problem.costs, rows)
        max_values, min_values = self.max_values[selection], None
        if problem.label_counts is not None:
            min_values = self._widen_thresholds(self._thresholds[selection], -1)
        add = np.subtract if problem.maximize else np.add

        def flag_tight(values: Floats, offsets: Any) -> Array:
            is_tight: Array = values <= max_values[offsets]
            if min_values is not None:
                is_tight &= values >= min_values[offsets]
            return is_tight

        def get_lines(offsets: Any) -> Any:
            return 0 if price_lines is None else price_lines[offsets]

        if isinstance(costs, Sparse):
            offsets = list_entry_rows(costs)
            values = add(prices[get_lines(offsets), costs.indices], costs.values)
            is_tight = flag_tight(values, offsets)
            offsets, columns = offsets[is_tight], costs.indices[is_tight].astype(np.int64)
        else:
            (row_count, column_count), parts = costs.shape, [np.empty(0, np.int64)]
            step = max(_BLOCK_ENTRY_COUNT // column_count, 1)
            category_prices = np.ascontiguousarray(prices[:, :-1])
            for start in range(0, row_count, step):
                block = slice(start, start + step)
                values = add(category_prices.take(get_lines(block), axis=0), costs[block])
                parts.append(
                    np.flatnonzero(flag_tight(values, (block, None))) + start * column_count
                )
            entries = np.concatenate(parts)
            offsets = entries // column_count
            columns = entries - offsets * column_count
        if problem.reject is None:
            return offsets, columns
        values = prices[get_lines(slice(None)), -1] + get_sign(problem) * problem.reject[selection]
        rejectable = np.flatnonzero(values <= max_values)
        return np.append(offsets, rejectable), np.append(columns, np.full(len(rejectable), -1))

    def build_face(self, rows: Ints | None = None, labels: Ints | None = None) -> Face:
        """Return the face, or its part on which only `rows` differ from the tight `labels`."""
        problem, selection = self.problem, slice(None) if rows is None else rows
        labels = self.labels if labels is None else labels
        groups = None if self.groups is None else self.groups[selection]
        edge_rows, edge_columns = self.list_tight_edges(rows, self.prices, groups)
        if rows is None:
            rows = np.arange(len(labels))
        edge_counts = np.bincount(edge_rows, minlength=len(rows))
        is_open = np.ones((len(rows), 1), bool)
        is_flexible = edge_counts > 1
        if problem.label_counts is not None:
            # A label that is cheaper than its row's threshold is in every optimum.
            min_values = self._widen_thresholds(self._thresholds[selection], -1)
            row_labels = labels[selection]
            is_open = (self._slot_values[selection] >= min_values[:, None]) & (
                row_labels != NO_LABEL
            )
            is_flexible &= edge_counts > np.count_nonzero(is_open & (row_labels >= 0), axis=1)
            is_flexible &= is_open.any(axis=1)
        if not is_flexible.all():
            rows, is_open, is_kept = rows[is_flexible], is_open[is_flexible], is_flexible[edge_rows]
            edge_rows = (is_flexible.cumsum() - 1)[edge_rows[is_kept]]
            edge_columns = edge_columns[is_kept]

        open_counts = self.count_labels(np.where(is_open, labels[rows], NO_LABEL), rows)
        ranges, network = self.limits.restrict(rows, self.count_labels(labels) - open_counts)
        label_width = 1
        if problem.label_counts is not None:
            label_counts = np.count_nonzero(is_open, axis=1)
            label_width = int(label_counts.max(initial=1))
            network.label_counts = label_counts if label_width > 1 else None
        constraints = Problem(
            broadcast_number(np.nan, (len(rows), len(problem.lower))),
            *ranges,
            maximize=False,
            network=None if network.is_empty else network,
            label_width=label_width,
        )
        return Face(labels, is_open, rows, edge_rows, edge_columns, constraints)

    def list_cost_offsets(self, face: Face) -> list[Floats]:
        """Return terms that nearly equalize the costs of each row's edges, and keep the optima."""
        offsets, slopes = np.zeros_like(self.prices), self.prices.copy()
        offsets[:, :-1], slopes[:, :-1] = self.limits.offsets, self.limits.slopes
        leaves = self.find_leaves(face.edge_columns, face.rows[face.edge_rows])
        return [offsets.take(leaves), slopes.take(leaves)]

    def _widen_thresholds(self, thresholds: Floats, direction: int) -> Floats:
        bounds: Floats = abs(thresholds)
        bounds *= direction * PRICE_TOLERANCE
        bounds += direction * self._tolerance
        bounds += thresholds
        return np.minimum(bounds, sys.float_info.max, out=bounds)


def as_slot_labels(labels: Ints, problem: Problem) -> Ints:
    """Return the core's flat labels as a matrix, with `NO_LABEL` as padding."""
    labels, label_counts = labels.reshape(problem.label_shape), problem.label_counts
    if label_counts is None:
        return labels
    return np.where(np.arange(labels.shape[1]) < label_counts[:, None], labels, NO_LABEL)
