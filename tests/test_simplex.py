"""The simplex strategy, and the resampling of weights, against the other strategies."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import quotamatch as qm
from quotamatch._backends.native import FORCED_STRATEGY
from transport_checks import check_balanced_plan, check_flows, check_prices


def draw_plane(row_count, category_count, rng):
    points, centers = rng.normal(size=(row_count, 2)), rng.uniform(-2, 2, (category_count, 2))
    return cdist(points, centers, "sqeuclidean")


def find_total(solve, strategy):
    """Return the total under a forced strategy, or None if the problem is infeasible."""
    try:
        with FORCED_STRATEGY.set(strategy):
            return solve().total
    except qm.InfeasibleError:
        return None


def test_distinct_labels_equal_hungarian_method(rng):
    totals = []
    for _ in range(150):
        shape = rng.integers(1, 40), rng.integers(3, 15)
        cost = np.where(rng.random(shape) < 0.15, np.inf, rng.integers(9, size=shape))
        label_counts = rng.integers(4, size=shape[0])
        share = label_counts.sum() // shape[1]
        limits = {"min_counts": rng.integers(share + 1), "max_counts": share + rng.integers(1, 3)}

        def solve(cost=cost, label_counts=label_counts, limits=limits):
            return qm.assign(cost, labels_per_row=label_counts, **limits)

        totals.append(find_total(solve, "simplex"))
        assert totals[-1] == find_total(solve, "candidates")
    assert 0 < totals.count(None) < len(totals) / 2


@pytest.mark.parametrize("shape", [(300, 200), (4000, 20)], ids=str)
@pytest.mark.parametrize(
    "build_constraints",
    [
        lambda share: {"max_counts": 1.2 * share},
        lambda share: {"min_counts": 0.7 * share},
        lambda share: {"max_counts": 0.5 * share, "reject": 3},
        lambda share: {"counts": share, "excess_cost": 0.3, "deficit_cost": 0.2},
        lambda share: {
            "max_counts": 2 * share,
            "joint_limits": [qm.JointLimit(range(9), 0, share)],
        },
    ],
    ids=["maximum", "minimum", "reject", "soft", "joint"],
)
def test_limits_equal_hungarian_method(shape, build_constraints, rng):
    cost, weights = draw_plane(*shape, rng), rng.lognormal(size=shape[0])
    constraints = build_constraints(weights.sum() / shape[1])
    plan = qm.solve_transport(cost, weights, **constraints)
    expected = find_total(lambda: qm.solve_transport(cost, weights, **constraints), "candidates")
    assert plan.total == pytest.approx(expected, rel=1e-12)
    check_flows(plan, weights)
    check_prices(plan, cost, constraints.get("reject"))


@pytest.mark.parametrize("sigma", [0, 1, 8])
def test_pivots_and_scans_are_few_for_any_weights(sigma, rng):
    cost = draw_plane(600, 600, rng)
    weights, counts = (x / x.sum() for x in rng.lognormal(sigma=sigma, size=(2, 600)))
    plan = qm.solve_transport(cost, weights, counts)
    check_balanced_plan(plan, cost, weights, counts)
    assert plan.stats.strategy == "simplex"
    assert plan.stats.augmentation_count < 25 * len(cost)
    assert plan.stats.scan_count < 12
    assert plan.stats.kept_edge_count < cost.size / 4


def test_heavy_tailed_weights_need_few_augmentations(rng):
    for _ in range(12):
        cost = draw_plane(3000, 20, rng)
        weights, counts = (
            x / x.sum() for x in (rng.lognormal(sigma=15, size=n) for n in cost.shape)
        )
        plan = qm.solve_transport(cost, weights, counts)
        check_balanced_plan(plan, cost, weights, counts)
        assert plan.stats.augmentation_count < 100 * len(cost)


def test_resampling_leaves_few_rows_to_move(rng):
    plan = qm.solve_transport(draw_plane(40_000, 20, rng), rng.lognormal(size=40_000))
    assert plan.stats.augmentation_count < 2000


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_chain_is_solved_or_its_conflict_named(convert):
    length = 300
    is_allowed = np.eye(length, dtype=bool) | np.eye(length, k=1, dtype=bool)
    cost = np.where(is_allowed, 1 + np.eye(length, k=1), np.inf if convert is np.asarray else 0)
    weights, counts = np.full((2, length), 0.5)
    counts[[0, -1]] += -0.25, 0.25
    assert qm.solve_transport(convert(cost), weights, counts).total == 150 + 0.25 * (length - 1)
    with pytest.raises(qm.InfeasibleError, match=r"a weight of \d"):
        qm.solve_transport(convert(cost), weights, counts[::-1])
