"""The counts that every limit can have among the optima of a solved problem.

By complementary slackness, a limit whose price is not zero has the same count in every optimum, and
a soft limit stays on a piece of its penalty whose slope is its price. So the optima are described
by hard limits, whatever penalties the problem has.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from .._core import Solution
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.joint_limits import JointBounds
from .._inputs.network import Network
from .native import Problem
from .penalties import find_linear_pieces


class CountRanges(NamedTuple):
    """The least and the greatest count of some limits."""

    lower: Ints
    upper: Ints

    def count_violations(self, counts: Array) -> int:
        """Return the sum of the distances of `counts` from their ranges."""
        return int(np.maximum(np.maximum(self.lower - counts, counts - self.upper), 0).sum())

    def subtract(self, counts: Array) -> CountRanges:
        """Return the ranges that remain beside `counts`."""
        return CountRanges(np.maximum(self.lower - counts, 0), self.upper - counts)


class FaceLimits:
    """The hard limits of the optimal face. A *leaf* is a pair of a group and a category."""

    def __init__(
        self, problem: Problem, solution: Solution, leaf_counts: Ints, tolerance: float
    ) -> None:
        """`leaf_counts` has a line for each group. A price up to `tolerance` counts as zero."""
        self._network = network = problem.network or Network()
        self._tolerance = tolerance
        self._joint_columns = [limit.columns for limit in network.joint_limits]
        self._joint_ranges = self._leaf_ranges = None
        #: The sum of the prices of the fixed counts above each leaf, and the slope of its penalty.
        #: Adding both to its costs ranks the labels of the face as the total does.
        self.offsets = np.zeros(leaf_counts.shape)
        own_prices = solution.prices.copy()

        if solution.joint_prices is not None:
            bounds = np.array([(limit.lower, limit.upper) for limit in network.joint_limits]).T
            counts = self._sum_joint_counts(solution.counts)
            self._joint_ranges, offsets = self._fix_counts(counts, solution.joint_prices, *bounds)
            for index, columns in enumerate(self._joint_columns):
                own_prices[columns] -= solution.joint_prices[index]
                self.offsets[0, columns] += offsets[index]
            self.offsets[1:] = self.offsets[0]
        if solution.group_prices is not None:
            self._leaf_ranges, offsets = self._fix_counts(
                leaf_counts.ravel(), solution.group_prices, network.group_lower, network.group_upper
            )
            self.offsets += offsets.reshape(leaf_counts.shape)
        lower, upper, self.slopes = find_linear_pieces(problem, solution, own_prices)
        reduced_prices = own_prices - self.slopes
        self._ranges, offsets = self._fix_counts(solution.counts, reduced_prices, lower, upper)
        self.offsets += offsets

    def count_violations(self, leaf_counts: Ints) -> int:
        """Return by how many rows `leaf_counts` miss the limits, summed over all limits."""
        counts = leaf_counts.sum(axis=0)
        violation_count = self._ranges.count_violations(counts)
        if self._joint_ranges is not None:
            violation_count += self._joint_ranges.count_violations(self._sum_joint_counts(counts))
        if self._leaf_ranges is not None:
            violation_count += self._leaf_ranges.count_violations(leaf_counts.ravel())
        return violation_count

    def restrict(self, rows: Ints, fixed_leaf_counts: Ints) -> tuple[CountRanges, Network]:
        """Return the limits that remain for `rows`, beside the labels that are fixed."""
        fixed_counts, network = fixed_leaf_counts.sum(axis=0), Network()
        if self._joint_ranges is not None:
            lower, upper = self._joint_ranges.subtract(self._sum_joint_counts(fixed_counts))
            columns = self._joint_columns
            network.joint_limits = list(
                map(JointBounds, columns, lower.tolist(), upper.tolist(), strict=True)
            )
        if self._leaf_ranges is not None and self._network.groups is not None:
            network.groups, network.group_names = (
                self._network.groups[rows],
                self._network.group_names,
            )
            ranges = self._leaf_ranges.subtract(fixed_leaf_counts.ravel())
            network.group_lower, network.group_upper = ranges
        return self._ranges.subtract(fixed_counts), network

    def _sum_joint_counts(self, counts: Ints) -> Ints:
        return np.array([counts[columns].sum() for columns in self._joint_columns], np.int64)

    def _fix_counts(
        self, counts: Ints, prices: Floats, lower: Any, upper: Any
    ) -> tuple[CountRanges, Floats]:
        """Fix each count whose price is not zero. Return the ranges and those prices."""
        is_fixed = (abs(prices) > self._tolerance) | (lower == upper)
        # Any offset is valid for a fixed count. Multiples of one unit have exact sums.
        unit = max(math.ldexp(1, math.frexp(self._tolerance)[1]), sys.float_info.min)
        offsets = np.where(is_fixed, np.trunc(prices / unit) * unit, 0.0)
        ranges = CountRanges(np.where(is_fixed, counts, lower), np.where(is_fixed, counts, upper))
        return ranges, offsets
