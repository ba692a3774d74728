"""Exact results for costs that float64 cannot represent, from a core that works in float64.

Rounding such costs toward the optimum gives a relaxation, whose solution is optimal if it uses no
rounded entry. Otherwise `integer_costs` solves the problem in exact arithmetic.
"""

import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Solution, Verification
from .._distributions.scores import materialize_costs
from .._inputs.arrays import MAX_EXACT_INTEGER, Array, Floats, Ints
from .._inputs.costs import Sparse
from .._rounding import VERIFY_TOLERANCE
from . import native
from .integer_costs import MAX_NATIVE_COST, find_chosen_edges, solve_big_m, solve_integer_costs
from .native import Options, Problem


def solve(problem: Problem, options: Options) -> Solution:
    """Return an optimum. Its total and prices are exact values rounded to float64."""
    _require_basic_problem(problem)
    problem = replace(problem, costs=materialize_costs(problem.costs, options.threads))
    solution = native.solve(_relax_problem(problem), options)
    if _is_exact_in_core(_get_chosen_costs(problem, solution.labels)):
        return solution
    solution = _solve_exactly(problem, options)
    chosen_costs = _get_chosen_costs(problem, solution.labels)
    solution.total = _round_number(_sum_exactly(chosen_costs))
    solution.costs = _round_array(chosen_costs)
    return solution


def verify(problem: Problem, labels: Ints, threads: int) -> Verification:
    """Check `labels`, with the core's allowance on non-integer entries and none on integers."""
    _require_basic_problem(problem)
    problem = replace(problem, costs=materialize_costs(problem.costs, threads))
    verification = native.verify(_relax_problem(problem), labels, threads)
    if not verification.feasible:  # Rounding does not affect feasibility.
        return verification
    chosen_costs = _get_chosen_costs(problem, labels)
    if verification.reason is None and _is_exact_in_core(chosen_costs):
        return verification

    # These labels maximize the gain minus its allowance.
    best_labels = _solve_exactly(problem, Options(threads=threads), labels).labels
    rows = np.flatnonzero(labels != best_labels)
    old_costs, new_costs = chosen_costs[rows], _get_chosen_costs(problem, best_labels)[rows]
    gain = (_sum_exactly(old_costs) - _sum_exactly(new_costs)) * (-1 if problem.maximize else 1)
    moves = np.column_stack([rows, labels[rows], best_labels[rows]])
    if gain <= sum(map(_compute_allowance, _as_fractions(old_costs) + _as_fractions(new_costs))):
        return Verification(True, None, moves[:0], 0.0)
    rounded_gain = _round_number(gain)
    reason = f"moving {len(rows)} of the rows improves the total by {rounded_gain:g}"
    return Verification(True, reason, moves, rounded_gain)


def solve_matching(costs: Array, maximize: bool) -> tuple[Ints, Ints]:
    """Return the row and column indices of an optimal matching."""
    pairs = _core.linear_sum_assignment(_round_toward_optimum(costs, maximize), maximize)
    assert pairs is not None
    if _is_exact_in_core(costs[pairs]):
        return pairs
    is_tall = costs.shape[0] > costs.shape[1]
    capacities = np.ones(max(costs.shape), np.int64)
    lower = capacities if costs.shape[0] == costs.shape[1] else np.zeros_like(capacities)
    problem = Problem(costs.T if is_tall else costs, lower, capacities, maximize)
    labels = _solve_exactly(problem, Options()).labels
    exact_pairs = (np.sort(labels), np.argsort(labels)) if is_tall else (pairs[0], labels)
    # Among tied optima the core's is preferred, as it is the diagonal for a constant matrix.
    return pairs if _sum_exactly(costs[pairs]) == _sum_exactly(costs[exact_pairs]) else exact_pairs


def build_precision_error(features: str) -> ValueError:
    """Return the error for costs that `features` cannot solve exactly."""
    return ValueError(
        "cost or reject has an entry that float64 cannot represent exactly, such as an integer "
        f"beyond 2**53, which {features} do not support; convert it to float64 to accept the "
        "rounding"
    )


def _require_basic_problem(problem: Problem) -> None:
    if problem.network is not None:
        raise build_precision_error(
            "labels_per_row, soft limits, 'minimize', groups and joint_limits"
        )


def _solve_exactly(
    problem: Problem, options: Options, preferred_labels: Ints | None = None
) -> Solution:
    """Solve a feasible problem. The result has a NaN total.

    With `preferred_labels`, each entry is first perturbed by its allowance, in their favor.
    """
    options = replace(options, method="auto")
    solution = solve_big_m(problem, options)
    if solution is not None:
        return solution
    row_count, column_count = problem.costs.shape
    rows, columns, entries = _list_edges(problem)
    sign = -1 if problem.maximize else 1
    ratios = [entry.as_integer_ratio() for entry in entries]
    # Denominators are powers of two, so the largest is a multiple of the others.
    scale = max((denominator for _, denominator in ratios), default=1)
    is_perturbed = preferred_labels is not None and scale > 1
    scale *= VERIFY_TOLERANCE.denominator if is_perturbed else 1
    values = np.array([sign * top * (scale // bottom) for top, bottom in ratios], dtype=object)
    if is_perturbed:
        assert preferred_labels is not None
        allowances = np.where(values % scale == 0, 0, abs(values) // VERIFY_TOLERANCE.denominator)
        is_preferred = columns == preferred_labels[rows] % (column_count + 1)
        values += np.where(is_preferred, -allowances, allowances)

    lower, upper = problem.lower, problem.upper
    if problem.reject is not None:  # Its upper bound never binds, so its price is never positive.
        lower, upper = np.append(lower, 0), np.append(upper, row_count + 1)
    indptr = np.searchsorted(rows, np.arange(row_count + 1))
    costs = Sparse(indptr, columns.astype(np.int32), values, len(lower))
    exact = solve_integer_costs(Problem(costs, lower, upper, maximize=False), options)
    return Solution(
        np.where(exact.labels == column_count, -1, exact.labels),
        exact.counts[:column_count],
        np.nan,
        np.array([_round_price(price / scale) for price in exact.prices[:column_count]]),
        exact.stats,
    )


def _list_edges(problem: Problem) -> tuple[Ints, Array, Array]:
    """Return the row, column and cost of each allowed pair, by row. `reject` is the last column."""
    costs = problem.costs
    row_count, column_count = costs.shape
    columns: Array
    if isinstance(costs, Sparse):
        rows, columns = np.repeat(np.arange(row_count), np.diff(costs.indptr)), costs.indices
        entries = costs.values.astype(object)
    else:
        rows, columns = np.indices(costs.shape).reshape(2, -1)
        entries = costs.astype(object).ravel()
    if problem.reject is not None:
        rows = np.append(rows, np.arange(row_count))
        columns = np.append(columns, np.full(row_count, column_count))
        entries = np.append(entries, problem.reject.astype(object))
    allowed = np.flatnonzero(np.abs(entries) != np.inf)
    order = allowed[np.argsort(rows[allowed], kind="stable")]
    return rows[order], columns[order], entries[order]


def _get_chosen_costs(problem: Problem, labels: Ints) -> Array:
    """Return the cost that each row incurs under feasible `labels`."""
    costs, rows = problem.costs, np.flatnonzero(labels >= 0)
    if isinstance(costs, Sparse):
        entries = costs.values[find_chosen_edges(costs, labels)]
    else:
        entries = costs[rows, labels[rows]]
    if problem.reject is None:
        return entries
    chosen_costs = problem.reject.astype(object)
    chosen_costs[rows] = entries.astype(object)
    return chosen_costs


def _relax_problem(problem: Problem) -> Problem:
    """Return the problem in float64, with no cost worse than the exact one."""
    costs, reject, maximize = problem.costs, problem.reject, problem.maximize
    if isinstance(costs, Sparse):
        costs = costs._replace(values=_round_toward_optimum(costs.values, maximize))
    else:
        costs = _round_toward_optimum(costs, maximize)
    reject = None if reject is None else _round_toward_optimum(reject, maximize)
    return replace(problem, costs=costs, reject=reject)


def _round_toward_optimum(values: Array, maximize: bool) -> Floats:
    """Round to float64: up if `maximize`, and otherwise down. An integer stays an integer."""
    floats = _round_array(values)
    is_inexact = _find_inexact_entries(values, floats, MAX_EXACT_INTEGER)
    return np.nextafter(floats, np.inf if maximize else -np.inf, out=floats, where=is_inexact)


def _is_exact_in_core(values: Array) -> bool:
    """Whether the core reads `values` unchanged, and sums them without rounding an integer."""
    return not _find_inexact_entries(values, _round_array(values), MAX_NATIVE_COST).any()


def _find_inexact_entries(values: Array, floats: Floats, min_magnitude: int) -> NDArray[np.bool_]:
    """Flag the finite entries that differ from `floats`, or are at least `min_magnitude`."""
    # NumPy compares int64 with float64 in float64, so `!=` alone misses large integers.
    is_inexact = (np.abs(floats) >= min_magnitude) | (floats != values)
    return is_inexact & np.isfinite(floats)


def _compute_allowance(cost: Fraction) -> Fraction:
    return Fraction() if cost.is_integer() else VERIFY_TOLERANCE * abs(cost)


def _as_fractions(values: Array) -> list[Fraction]:
    return [Fraction.from_number(value) for value in values.tolist()]


def _sum_exactly(values: Array) -> Fraction:
    if values.dtype.kind in "iu":
        return Fraction(sum(values.tolist()))
    return sum(_as_fractions(values), Fraction())


def _round_array(values: Array) -> Floats:
    try:
        with np.errstate(over="raise"):
            return values.astype(np.float64)
    except OverflowError, FloatingPointError:
        raise ValueError("cost, or a sum of its entries, exceeds the range of float64") from None


def _round_number(value: Fraction) -> float:
    return float(_round_array(np.array(value)))


def _round_price(price: Fraction) -> float:
    """Round to float64, and clamp to its range as the core does."""
    limit = Fraction(sys.float_info.max)
    return float(max(-limit, min(price, limit)))
