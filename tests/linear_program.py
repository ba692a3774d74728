"""An independent judge for large problems: the linear program of a `reference.Model`, by HiGHS."""

from math import inf

import numpy as np
from scipy import optimize, sparse


def solve(model, preferred=None):
    """Return the optimal value of each stage of the objective, or None if it is infeasible.

    The stages are the minimized counts, the cost, and with `preferred` the number of pairs that are
    not in it. Each is solved with the earlier ones held at their optima.
    """
    cost = np.array(model.cost, float) * (-1 if model.maximize else 1)
    row_count, column_count = cost.shape
    cost = np.column_stack([cost, [model.get_cost(row, -1) for row in range(row_count)]])
    rows, columns = np.nonzero(np.isfinite(cost))
    edge_count, label_count = len(rows), sum(model.label_counts)
    is_reject = columns == column_count

    # After the edges come the units of deficit and of excess of each category, in order of depth.
    depth_count = 1 if model.exponent == 1 else label_count + max(model.lower)
    depths = np.tile(np.arange(1.0, depth_count + 1), column_count)
    increments = depths**model.exponent - (depths - 1) ** model.exponent
    unit_columns, zeros = np.arange(column_count).repeat(depth_count), np.zeros(len(depths))
    stages, unit_costs, unit_capacities = [], [], []
    if model.reject == "minimize":
        stages.append([is_reject, zeros, zeros])
    for side, penalty in enumerate([model.deficit_cost, model.excess_cost]):
        if penalty == "minimize":
            stages.append([0 * rows, increments * (side == 0), increments * (side == 1)])
        costs = np.full(column_count, {"None": inf, "minimize": 0}.get(str(penalty), penalty))
        is_soft = np.isfinite(costs)[unit_columns]
        unit_costs.append(np.where(is_soft, costs[unit_columns], 0) * increments)
        unit_capacities.append(np.where(is_soft, inf if model.exponent == 1 else 1, 0))
    stages.append([cost[rows, columns], *unit_costs])
    if preferred is not None:
        labels = np.where(is_reject, -1, columns)
        stages.append([(preferred[rows] != labels[:, None]).all(axis=1), zeros, zeros])

    def sum_by(keys, key_count, offset=0):
        entries = np.ones(len(keys)), (keys, offset + np.arange(len(keys)))
        return sparse.csr_array(entries, (key_count, edge_count + 2 * len(depths)))

    counts = sum_by(columns, column_count + 1)[:-1]
    deficits = sum_by(unit_columns, column_count, edge_count)
    excesses = sum_by(unit_columns, column_count, edge_count + len(depths))
    constraints = [
        (sum_by(rows, row_count), model.label_counts, model.label_counts),
        (counts + deficits, model.lower, inf),
        (counts - excesses, -inf, model.upper),
        *((counts[js].sum(axis=0), lower, upper) for js, lower, upper in model.joint_limits),
    ]
    if model.groups is not None:
        width, groups = column_count + 1, np.array(model.groups)
        leaves = sum_by(groups[rows] * width + columns, (groups.max() + 1) * width)
        indices = [group * width + column for group, column in model.group_limits]
        constraints.append((leaves[indices], *zip(*model.group_limits.values(), strict=True)))
    lower = np.zeros(edge_count + 2 * len(depths))
    for row, labels in model.fixed.items():
        lower[:edge_count][(rows == row) & np.isin(columns, labels)] = 1
    bounds = lower, np.concatenate([np.where(is_reject, inf, 1), *unit_capacities])

    values = []
    for objective in map(np.concatenate, stages):
        result = optimize.milp(objective, bounds=bounds, constraints=constraints)
        if result.status == 2:
            return None
        assert result.success, result.message
        values.append(result.fun)
        constraints.append((objective, -inf, result.fun + 1e-7))
    return values
