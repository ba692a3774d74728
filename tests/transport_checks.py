"""Independent references and checks for plans of weighted rows."""

from fractions import Fraction

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def solve_exactly(cost, weights, counts):
    """Return the optimal total, by successive shortest paths in exact fractions."""
    supplies = list(map(Fraction, weights))
    demands = [Fraction(x) * sum(supplies) / sum(map(Fraction, counts)) for x in counts]
    costs = {pair: Fraction(entry) for pair, entry in np.ndenumerate(cost)}
    flows = dict.fromkeys(costs, Fraction(0))
    while any(supplies):
        # The distance of each node, and the path to it as alternating rows and columns.
        rows = {i: (0, (i,)) for i, supply in enumerate(supplies) if supply}
        columns = {}
        for _ in range(len(supplies)):
            for (i, j), entry in costs.items():
                if i in rows and (j not in columns or rows[i][0] + entry < columns[j][0]):
                    columns[j] = rows[i][0] + entry, (*rows[i][1], j)
            for (i, j), entry in costs.items():
                if flows[i, j] and (i not in rows or columns[j][0] - entry < rows[i][0]):
                    rows[i] = columns[j][0] - entry, (*columns[j][1], i)
        _, path = min(columns[j] for j, demand in enumerate(demands) if demand)
        backward = list(zip(path[2::2], path[1::2], strict=False))
        amount = min(supplies[path[0]], demands[path[-1]], *(flows[pair] for pair in backward))
        for pair in zip(path[::2], path[1::2], strict=True):
            flows[pair] += amount
        for pair in backward:
            flows[pair] -= amount
        supplies[path[0]] -= amount
        demands[path[-1]] -= amount
    return sum(costs[pair] * amount for pair, amount in flows.items())


def list_limits(shape, constraints):
    """Return the mask of the entries under each limit, its bounds, and its two penalties."""
    row_count, category_count = shape

    def get_values(names, default, value_shape):
        values = next((constraints[name] for name in names if name in constraints), default)
        return np.broadcast_to(values, value_shape)

    sides = [
        get_values(["counts", "min_counts"], 0, category_count),
        get_values(["counts", "max_counts"], np.inf, category_count),
        get_values(["deficit_cost"], np.inf, category_count),
        get_values(["excess_cost"], np.inf, category_count),
    ]
    columns = np.broadcast_to(np.arange(category_count), shape)
    limits = [(columns == j, *values) for j, values in enumerate(zip(*sides, strict=True))]
    for limit in constraints.get("joint_limits", ()):
        mask = np.isin(columns, limit.categories)
        limits.append((mask, limit.min_count, limit.max_count, np.inf, np.inf))
    if "groups" in constraints:
        names, codes = np.unique(constraints["groups"], return_inverse=True)
        table_shape = len(names), category_count
        lower = get_values(["group_counts", "group_min_counts"], 0, table_shape)
        upper = get_values(["group_counts", "group_max_counts"], np.inf, table_shape)
        for group, j in np.ndindex(table_shape):
            mask = (codes.reshape(row_count, 1) == group) & (columns == j)
            limits.append((mask, lower[group, j], upper[group, j], np.inf, np.inf))
    return limits


def solve_linear_program(cost, weights, **constraints):
    """Return the optimal total from HiGHS, or None if there is no feasible plan."""
    limits = list_limits(cost.shape, constraints)
    row_count, category_count = cost.shape
    # The variables are the entries, each row's rejected weight, and each limit's two violations.
    reject = np.broadcast_to(constraints.get("reject", np.inf), row_count)
    objective = np.r_[cost.ravel(), reject, np.ravel([limit[3:] for limit in limits])]
    equalities = np.zeros((row_count, len(objective)))
    equalities[:, : cost.size] = np.eye(row_count).repeat(category_count, axis=1)
    equalities[:, cost.size : cost.size + row_count] = np.eye(row_count)
    inequalities, bounds = [], []
    for index, (mask, lower, upper, *_) in enumerate(limits):
        for side, (sign, bound) in enumerate([(-1, lower), (1, min(upper, 2 * sum(weights) + 1))]):
            violations = -1.0 * (np.arange(2 * len(limits)) == 2 * index + side)
            inequalities.append(np.r_[sign * mask.ravel(), np.zeros(row_count), violations])
            bounds.append(sign * bound)
    is_allowed = np.isfinite(objective)
    ranges = [(0, None if flag else 0) for flag in is_allowed]
    objective = np.where(is_allowed, objective, 0)
    result = linprog(objective, inequalities, bounds, equalities, weights, ranges)
    return result.fun if result.success else None


def check_limits(amounts, constraints, tolerance):
    """Check the hard limits on a dense matrix of amounts, and return the sum of the penalties."""
    penalty = 0
    for mask, lower, upper, deficit_cost, excess_cost in list_limits(amounts.shape, constraints):
        count = amounts[mask].sum()
        for violation, price in (lower - count, deficit_cost), (count - upper, excess_cost):
            if violation > tolerance:
                assert np.isfinite(price), (count, lower, upper)
                penalty += price * violation
    return penalty


def check_flows(plan, weights):
    """Check that the flows are positive, sorted, and sum to each row's weight and to the counts."""
    assert (plan.amounts > 0).all()
    assert (np.diff(plan.rows * (len(plan.counts) + 1) + plan.columns) > 0).all()
    row_sums = np.bincount(plan.rows, plan.amounts, len(weights))
    np.testing.assert_allclose(row_sums, weights, rtol=1e-14)
    counts = np.bincount(plan.columns + 1, plan.amounts, len(plan.counts) + 1)[1:]
    np.testing.assert_allclose(plan.counts, counts, rtol=1e-12)


def check_prices(plan, cost, reject=None, groups=None):
    """Check that each flow goes to a category of least cost plus price."""
    prices = plan.prices
    if groups is not None:
        prices = prices + plan.group_prices[np.unique(groups, return_inverse=True)[1]]
    values = np.c_[cost + prices, np.full(len(cost), np.inf if reject is None else reject)]
    chosen = values[plan.rows, plan.columns]
    tolerances = 1e-12 * (abs(chosen) + abs(prices).max())
    assert (chosen <= values.min(axis=1)[plan.rows] + tolerances).all()


def check_forest(plan):
    """Check that the flows contain no cycle."""
    offset = len(plan.counts) + 1
    node_count = offset + plan.rows.max(initial=0) + 1
    edges = (plan.rows + offset, plan.columns + 1)
    graph = coo_array((np.ones(len(plan.rows)), edges), (node_count, node_count))
    assert len(plan.rows) == node_count - connected_components(graph, directed=False)[0]


def check_balanced_plan(plan, cost, weights, counts):
    """Check that `plan` is a basic optimum under exact counts."""
    check_flows(plan, weights)
    np.testing.assert_allclose(plan.counts, counts, rtol=0, atol=1e-12 * np.sum(weights))
    check_prices(plan, cost)
    check_forest(plan)
