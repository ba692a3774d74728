"""`solve_transport`."""

from collections.abc import Hashable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from .. import _core
from .._backends import transport, transport_revisions
from .._backends.native import as_options
from .._backends.transport import TransportProblem
from .._backends.transport_revisions import SolvedProblem
from .._inputs.arrays import as_unmasked, is_dask
from .._inputs.constraints import Minimize, Quotas, Values
from .._inputs.costs import as_costs
from .._inputs.joint_limits import JointLimit
from .._inputs.labels import apply_categories
from .._inputs.limits import check_shape
from .._inputs.progress import track_rows
from .._inputs.revisions import as_revision_arguments
from .._inputs.weights import Weights, as_weights
from .._names import Names
from .plan import TransportPlan


def solve_transport(
    cost: Any,
    weights: Values,
    counts: Values | None = None,
    *,
    maximize: bool = False,
    min_counts: Values | None = None,
    max_counts: Values | None = None,
    proportions: Values | None = None,
    reject: Values | Minimize | None = None,
    excess_cost: Values | Minimize | None = None,
    deficit_cost: Values | Minimize | None = None,
    groups: Values | None = None,
    group_counts: Values | None = None,
    group_min_counts: Values | None = None,
    group_max_counts: Values | None = None,
    joint_limits: Iterable[JointLimit] | None = None,
    categories: Iterable[Hashable] | None = None,
    fixed_labels: Values | None = None,
    previous_labels: Values | None = None,
    change_cost: float = 0,
    prices: Values | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> TransportPlan:
    """Send each row's weight to the categories, at the least total cost that meets the quotas.

    Minimises ``sum(cost[i, j] * x[i, j])`` over ``x >= 0``, where row i of x sums to
    ``weights[i]``. A row may be split. Counts and limits are real, and apply to summed weight.
    With none of them and no `reject`, the categories get equal shares.

    Parameters
    ----------
    cost : array_like, DataFrame, sparse matrix or PairwiseCost, shape (N, k)
        The cost of one unit of weight, as in `assign`. A Dask array is an error.
    weights : float, sequence or mapping
        The weight of each row, which is finite and not negative. A mapping or a Series is aligned
        by name.
    counts : float, sequence or mapping, optional
        Exactly this weight in each category. If its sum differs from that of `weights` only by
        rounding, that of float32 included, it is rescaled.
    min_counts, max_counts : float, sequence or mapping, optional
        Limits on the weight of each category.
    proportions : sequence or mapping, optional
        Exact shares of the total weight, after normalisation.
    reject, excess_cost, deficit_cost : optional
        As in `assign`, for each unit of weight.
    groups, group_counts, group_min_counts, group_max_counts, joint_limits : optional
        As in `assign`, with limits on summed weight.
    fixed_labels, previous_labels, change_cost : optional
        As in `assign`, with one category for each row. `change_cost` applies to each unit of
        weight that goes elsewhere, and among optima the least weight does.
    maximize, categories, prices, seed, threads, progress : optional
        As in `assign`.

    Returns
    -------
    TransportPlan
        The non-zero flows, and the counts, total, prices and statistics.

    Raises
    ------
    InfeasibleError
        If no plan meets the constraints. It gives the two totals, or the rows and categories.
    ValueError, TypeError
        For bad input, such as a negative or NaN weight.

    See Also
    --------
    assign : Rows of weight 1, which are never split.
    quotamatch.ot.emd : The same solver with the interface of POT.

    Notes
    -----
    There is no iteration limit. Integer weights and limits give integer amounts, exactly.
    Otherwise each row's amounts sum to its weight within rounding, and the limits hold to 1e-12 of
    the total weight. Neither time nor memory grows with the total weight.

    Examples
    --------
    >>> import quotamatch as qm
    >>> plan = qm.solve_transport([[1, 2], [1, 9], [1, 5]], [3, 2, 2], [5, 2])
    >>> plan
    TransportPlan(total=9, flows=4, counts=[5, 2])
    >>> plan.rows.tolist(), plan.columns.tolist(), plan.amounts.tolist()
    ([0, 0, 1, 2], [0, 1, 0, 0], [1, 2, 2, 2])
    """
    quotas = Quotas(
        counts=counts,
        min_counts=min_counts,
        max_counts=max_counts,
        proportions=proportions,
        reject=reject,
        excess_cost=excess_cost,
        deficit_cost=deficit_cost,
        groups=groups,
        group_counts=group_counts,
        group_min_counts=group_min_counts,
        group_max_counts=group_max_counts,
        joint_limits=joint_limits,
    )
    options, maximize = as_options("auto", seed, threads), bool(maximize)
    revision_arguments = as_revision_arguments(fixed_labels, previous_labels, change_cost)
    if is_dask(cost):
        raise TypeError("solve_transport does not take a Dask collection; call cost.compute()")
    costs, names = as_costs(cost, maximize)
    row_count, category_count = costs.shape
    if categories is not None:
        names = apply_categories(names, categories, category_count)
    row_weights = _as_row_weights(weights, row_count, names)
    problem = transport.build_problem(costs, names, row_weights, quotas, maximize, prices)
    with track_rows(row_count) if progress else nullcontext() as problem.progress_callback:
        solved = transport_revisions.solve(problem, revision_arguments, options)
    if solved.problem.costs is costs and isinstance(costs, _core.Densities | _core.PairwiseMatrix):
        solved.problem.costs = cost  # The core's own matrices cannot be pickled.
    solved.problem.prices = solved.problem.progress_callback = None
    return _build_plan(solved, row_weights.has_integer_dtype)


def _as_row_weights(weights: Any, row_count: int, names: Names) -> Weights:
    array = as_unmasked(names.align_to_rows(weights, row_count, "weights"), "weights")
    check_shape(array, (row_count,), "weights", names.row_noun())
    array = array if array.ndim else array.repeat(row_count)
    return as_weights(array, "weights", lambda index: f"weights[{names.row(index[0])}]")


def _build_plan(solved: SolvedProblem, has_integer_weights: bool) -> TransportPlan:
    problem, flows, duals = solved.problem, solved.flows, solved.duals
    dtype = np.int64 if has_integer_weights and _has_integer_limits(problem) else np.float64
    group_prices, group_names = None, None
    if problem.network is not None and problem.network.groups is not None:
        group_names = problem.network.group_names
        group_prices = duals.group_prices.reshape(len(group_names), len(flows.counts))
    return TransportPlan(
        flows.rows,
        flows.columns,
        flows.amounts.astype(dtype, copy=False),
        flows.counts.astype(dtype, copy=False),
        duals.total + solved.total_offset,
        duals.prices,
        duals.stats,
        group_prices,
        group_names,
        solved.costs,
        problem,
        solved.edited_costs,
        solved.total_offset,
    )


def _has_integer_limits(problem: TransportProblem) -> bool:
    limits: list[Any] = [problem.lower, problem.upper]
    if (network := problem.network) is not None:
        limits += (
            network.group_lower,
            network.group_upper,
            [(x.lower, x.upper) for x in network.joint_limits],
        )
    return all(np.array_equal(np.floor(x), x) for x in limits if x is not None)
