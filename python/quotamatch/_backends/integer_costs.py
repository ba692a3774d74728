"""Exact labels and prices for integer costs of any size, by repeated solves in float64."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Solution, SolveStats
from .._inputs.arrays import MAX_EXACT_INTEGER, Array, Ints
from .._inputs.costs import Sparse
from . import native
from .native import Options, Problem

#: On integer costs below this, the rounding error of the core's prices is far less than 1.
MAX_NATIVE_COST = 2**44
# A price this many bits below the largest chosen cost is still far above its rounding error.
_SIGNIFICANT_PRICE_BITS = 24
# Costs are scaled until the chosen ones have at most this many bits, so that sums stay finite.
_MAX_SCALED_BITS = 800
# No optimum uses a scaled cost this large, so larger ones are clamped to it.
_MAX_SCALED_COST = 2**900


@dataclass(slots=True)
class ExactSolution:
    """An optimum whose `prices` are an array of `Fraction`."""

    labels: Ints
    counts: Ints
    prices: Array
    stats: SolveStats


def solve_big_m(problem: Problem, options: Options) -> Solution | None:
    """Solve dense integer costs whose large entries all equal one M, or return None for others.

    If M outweighs any sum of the other entries, so does a much smaller substitute, which has the
    same optima. This common case needs no Python integers. The result's total is the substitute's.
    """
    costs = problem.costs
    if isinstance(costs, Sparse) or costs.dtype.kind not in "iu" or problem.reject is not None:
        return None
    floats = costs.astype(np.float64)
    is_large = np.abs(floats) >= MAX_NATIVE_COST
    large_costs = costs[is_large]
    max_small_cost = int(np.abs(floats[~is_large]).max(initial=0))
    substitute = 4 * (max(costs.shape) + 1) * max_small_cost + 1
    if (
        substitute >= min(MAX_NATIVE_COST, MAX_EXACT_INTEGER / max(len(costs), 1))
        or large_costs.size == 0
        or large_costs.min() != large_costs.max()
    ):
        return None
    big_m = int(large_costs[0])
    floats[is_large] = math.copysign(substitute, big_m)
    solution = native.solve(replace(problem, costs=floats, prices=None), options)

    # The labels are also optimal for costs that only count the uses of M. Their prices are
    # integers, within 2 * max_small_cost / substitute of `multiples` on every edge. So rounding
    # `multiples` at a threshold inside the widest gap between fractional parts yields them exactly.
    multiples = solution.prices / substitute
    fractional_parts = np.sort(np.append(multiples % 1, [0, 1]))
    widest = np.diff(fractional_parts).argmax()
    multiples = np.ceil(multiples - fractional_parts[widest : widest + 2].mean())
    solution.prices = np.array(
        [
            float(Fraction(price) + int(multiple) * (abs(big_m) - substitute))
            for price, multiple in zip(solution.prices.tolist(), multiples.tolist(), strict=True)
        ]
    )
    return solution


def solve_integer_costs(problem: Problem, options: Options) -> ExactSolution:
    """Minimize a feasible problem whose costs are a sparse matrix of Python integers."""
    solution = _refine_solution(problem, options)
    counts, prices = solution.counts, solution.prices
    can_grow, can_shrink = counts < problem.upper, counts > problem.lower
    # Refinement fixes some counts, after which the core no longer constrains their prices' signs.
    if prices[can_grow].max(initial=-math.inf) > prices[can_shrink].min(initial=math.inf):
        price_problem = _build_price_problem(problem.costs, counts, can_grow, can_shrink)
        prices = _refine_solution(price_problem, options).prices[:-1]

    # As in the core, a category whose bounds do not bind gets price 0, or else the median does.
    if can_grow.any():
        prices = prices - prices[can_grow].max()
    elif can_shrink.any():
        prices = prices - prices[can_shrink].min()
    else:
        prices = prices - np.sort(prices)[len(prices) // 2]
    prices[(counts == 0) & (prices < 0)] = Fraction()
    solution.prices = prices
    return solution


def find_chosen_edges(costs: Sparse, labels: Ints) -> NDArray[np.bool_]:
    """Flag the stored entries that `labels` select."""
    return costs.indices == np.repeat(labels, np.diff(costs.indptr))


def _refine_solution(problem: Problem, options: Options) -> ExactSolution:
    """Iterative refinement: solve in float64, then add the prices to the costs exactly.

    Each round cancels the leading bits of the chosen costs and preserves every optimum.
    """
    costs: Any = problem.costs
    values, degrees = costs.values, np.diff(costs.indptr)
    lower, upper = problem.lower, problem.upper
    prices = np.zeros(costs.column_count, dtype=object)
    max_chosen_cost, previous_max, stats = None, math.inf, []
    while True:
        values = values - np.repeat(np.minimum.reduceat(values, costs.indptr[:-1]), degrees)
        cost_bound = values.max() if max_chosen_cost is None else max_chosen_cost
        shift = max(cost_bound.bit_length() - _MAX_SCALED_BITS, 0)
        scaled_costs = costs._replace(values=_scale_down(values, shift))
        solution = native.solve(Problem(scaled_costs, lower, upper, maximize=False), options)
        stats.append(solution.stats)
        max_chosen_cost = values[find_chosen_edges(costs, solution.labels)].max()
        if max_chosen_cost >> shift < MAX_NATIVE_COST:
            if shift > 0:
                continue  # The scaling removed the bits that decide the optimum.
            prices += [Fraction(price) for price in solution.prices.tolist()]
            return ExactSolution(solution.labels, solution.counts, prices, _merge_stats(stats))
        if max_chosen_cost >= previous_max:
            raise RuntimeError("internal error: extended-precision refinement did not converge")
        previous_max = max_chosen_cost

        # A significant price fixes its category's count in every optimum. Adding a constant to the
        # costs of such a category changes all feasible totals equally.
        threshold = float(max_chosen_cost >> (shift + _SIGNIFICANT_PRICE_BITS))
        is_fixed = (np.abs(solution.prices) > threshold) | (lower == upper)
        lower, upper = np.where(is_fixed, solution.counts, [lower, upper])
        fixed_prices = np.where(is_fixed, solution.prices, 0).tolist()
        increments = np.array([int(price) << shift for price in fixed_prices], dtype=object)
        values, prices = values + increments[costs.indices], prices + increments


def _scale_down(values: Array, shift: int) -> Array:
    """Return float64 lower bounds of `values / 2**shift`, for non-negative Python integers."""
    floats = np.minimum(values >> shift if shift else values, _MAX_SCALED_COST).astype(np.float64)
    return np.nextafter(floats, 0, out=floats, where=floats >= MAX_EXACT_INTEGER)


def _build_price_problem(
    costs: Any, counts: Ints, can_grow: NDArray[np.bool_], can_shrink: NDArray[np.bool_]
) -> Problem:
    """Return a problem with exact counts whose prices obey the signs that the bounds require.

    The sink becomes a last category. Each residual arc between it and a category becomes a row
    with cost 0 in both, which is counted at the tail of that arc.
    """
    sink = costs.column_count
    categories = np.concatenate([np.flatnonzero(can_grow), np.flatnonzero(can_shrink)])
    indices = np.column_stack([categories, np.full_like(categories, sink)]).ravel()
    extended_costs = Sparse(
        np.append(costs.indptr, costs.indptr[-1] + 2 * np.arange(1, len(categories) + 1)),
        np.append(costs.indices, indices).astype(np.int32),
        np.append(costs.values, np.zeros(len(indices), dtype=object)),
        sink + 1,
    )
    extended_counts = np.append(counts + can_grow, can_shrink.sum())
    return Problem(extended_costs, extended_counts, extended_counts, maximize=False)


def _merge_stats(rounds: list[SolveStats]) -> SolveStats:
    """Sum the work of all `rounds`. The strategy and the graph are those of the last."""
    last = rounds[-1]
    return SolveStats(
        strategy=last.strategy,
        scan_count=sum(stats.scan_count for stats in rounds),
        entries_read=sum(stats.entries_read for stats in rounds),
        kept_edge_count=last.kept_edge_count,
        augmentation_count=sum(stats.augmentation_count for stats in rounds),
        seconds={phase: sum(stats.seconds[phase] for stats in rounds) for phase in last.seconds},
    )
