"""Variants of a family's matrix: other constraints, row orders, dtypes and containers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from families import Floats, compute_equal_counts

# The costs and the constraints.
type Problem = tuple[Any, dict[str, Any]]

DISTINCT_ROW_COUNT = 200


def _add_equal_counts(cost: Any) -> Problem:
    return cost, {"counts": compute_equal_counts(*cost.shape)}


def _add_unequal_counts(cost: Floats) -> Problem:
    n, k = cost.shape
    weights = np.geomspace(1, 1_000, k)
    counts = (weights / weights.sum() * n).astype(np.int64)
    counts[-1] += n - counts.sum()
    return cost, {"counts": counts}


def _add_count_bounds(cost: Floats) -> Problem:
    mean_count = len(cost) // cost.shape[1]
    return cost, {"min_counts": mean_count * 9 // 10, "max_counts": mean_count * 11 // 10}


def _add_reject(cost: Floats) -> Problem:
    threshold = float(np.quantile(cost.min(axis=1), 0.8))
    return cost, {"max_counts": len(cost) // cost.shape[1], "reject": threshold}


def _add_forbidden_pairs(cost: Floats) -> Problem:
    return _add_equal_counts(
        np.where(np.random.default_rng(0).random(cost.shape) < 0.2, np.inf, cost)
    )


VARIANTS: dict[str, Callable[[Floats], Problem]] = {
    "unchanged": _add_equal_counts,
    "sorted rows": lambda cost: _add_equal_counts(
        cost[np.lexsort((cost.min(axis=1), cost.argmin(axis=1)))]
    ),
    "unequal counts": _add_unequal_counts,
    "limits": _add_count_bounds,
    "reject": _add_reject,
    "forbidden pairs": _add_forbidden_pairs,
    "float32": lambda cost: _add_equal_counts(cost.astype(np.float32)),
    "DataFrame": lambda cost: _add_equal_counts(pd.DataFrame(np.asfortranarray(cost), copy=False)),
    "integers": lambda cost: _add_equal_counts(np.rint(100 * cost).astype(np.int64)),
    "discrete data": lambda cost: _add_equal_counts(
        cost[np.random.default_rng(0).integers(DISTINCT_ROW_COUNT, size=len(cost))]
    ),
}
