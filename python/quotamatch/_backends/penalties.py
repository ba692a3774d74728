"""The convex cost of each category's count under soft limits."""

import numpy as np

from .._core import Solution
from .._inputs.arrays import Floats, Ints
from .._inputs.limits import MAX_COUNT
from .native import Problem


def compute_violations(problem: Problem, counts: Ints) -> tuple[Ints, Ints]:
    """Return each category's deficit and its excess."""
    return np.maximum(problem.lower - counts, 0), np.maximum(counts - problem.upper, 0)


def compute_penalties(problem: Problem, counts: Ints) -> Floats:
    """Return the finite penalty of each category at feasible `counts`."""
    penalties, network = np.zeros(len(counts)), problem.network
    if network is not None:
        all_costs = network.deficit_costs, network.excess_costs
        for costs, violations in zip(all_costs, compute_violations(problem, counts), strict=True):
            if costs is not None:
                is_paid = (violations > 0) & (costs > 0)
                powers = violations[is_paid].astype(np.float64) ** network.penalty_exponent
                penalties[is_paid] += costs[is_paid] * powers
    return penalties


def find_linear_pieces(
    problem: Problem, solution: Solution, prices: Floats
) -> tuple[Ints, Ints, Floats]:
    """Return the first count, the last count and the slope of one piece of each category's cost.

    Of the pieces that touch the category's count, it is the one whose slope is nearest its price.
    """
    network, counts, lower, upper = problem.network, solution.counts, problem.lower, problem.upper
    if network is None:
        return lower, upper, np.zeros(len(counts))
    exponent = network.penalty_exponent
    deficit = network.deficit_costs, network.minimizes_deficit
    excess = network.excess_costs, network.minimizes_excess

    def compute_increments(penalty: tuple[Floats | None, bool], depths: Ints) -> Floats:
        """Return the cost of the unit that brings a violation to `depths`."""
        costs, is_minimized = penalty
        sizes: Floats = np.maximum(depths, 1.0)
        if is_minimized:
            big_m = solution.violation_big_m
            return np.multiply(sizes, big_m) if exponent > 1 else np.full(len(sizes), big_m)
        if costs is None:
            return np.full(len(sizes), np.inf)
        if exponent == 1:
            return costs
        # sizes**exponent - (sizes - 1)**exponent, without cancellation.
        increments: Floats = -costs * sizes**exponent * np.expm1(exponent * np.log1p(-1 / sizes))
        increments[costs == 0] = 0  # The power may have overflowed.
        return increments

    def compute_slopes(units: Ints) -> Floats:
        """Return the cost of the unit that brings each count to `units`."""
        below = -compute_increments(deficit, lower - units + 1)
        above = compute_increments(excess, units - upper)
        slopes = np.where(units <= lower, below, np.where(units > upper, above, 0.0))
        return np.where(units > 0, slopes, -np.inf)

    last_slopes, next_slopes = compute_slopes(counts), compute_slopes(counts + 1)
    is_next = abs(next_slopes - prices) < abs(last_slopes - prices)
    slopes = np.where(is_next, next_slopes, last_slopes)

    # A penalty of 0 is no limit, and a strictly convex one has a piece for each unit.
    first_units = np.ones(len(counts), np.int64)
    starts = np.where(compute_increments(deficit, first_units) == 0, 0, lower)
    ends = np.where(compute_increments(excess, first_units) == 0, MAX_COUNT, upper)
    is_sloped = (slopes != 0) & np.isfinite(slopes)
    if exponent == 1:
        pieces = np.where(slopes < 0, 0, upper), np.where(slopes < 0, lower, MAX_COUNT)
    else:
        pieces = counts + is_next - 1, counts + is_next
    starts, ends = np.where(is_sloped, pieces, (starts, ends))
    return starts, ends, np.where(is_sloped, slopes, 0.0)
