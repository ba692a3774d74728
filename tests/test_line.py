"""Absolute differences of scores, and several labels a row on points."""

import numpy as np
import pytest

import quotamatch as qm
from test_spatial import check_optimum, draw_quotas


def draw_scores(rng, shape):
    """Return two sets of scores: continuous, rounded, or spanning many orders of magnitude."""
    X, Y = (rng.normal(rng.normal(), rng.uniform(0.3, 2), count) for count in shape)
    transform = rng.choice([np.positive, np.rint, lambda x: x.round(1), lambda x: np.exp(x) / 99])
    return transform(X), transform(Y)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "mahalanobis"])
def test_optimum_is_that_of_the_matrix(metric):
    rng = np.random.default_rng(len(metric))
    for _ in range(60):
        shape = rng.integers(32, 120, 2)
        cost, quotas = qm.PairwiseCost(*draw_scores(rng, shape), metric), draw_quotas(rng, *shape)
        assert check_optimum(cost, **quotas).stats.entries_read == 0


def test_max_distance_that_binds_gives_the_optimum():
    X, Y = np.random.default_rng(0).normal([[0], [1]], 1, (2, 300))
    cost = qm.PairwiseCost(X, Y, "cityblock", max_distance=0.1)
    assert 0 < (check_optimum(cost, max_counts=1, reject=10).labels < 0).sum() < 300
    with pytest.raises(qm.InfeasibleError):
        qm.assign(cost)


def test_scores_beyond_fixed_point_give_the_optimum():
    X, Y = np.exp(np.random.default_rng(1).uniform(-200, 0, (2, 40)))
    cost = qm.PairwiseCost(X, Y, "cityblock")
    assert qm.verify(np.asarray(cost), qm.assign(cost).labels)


def test_prices_reproduce_a_unique_optimum():
    # The two rows of a pair compete for one column, and the loser goes the other way.
    centers = 10.0 * np.arange(20)[:, None]
    X, Y = (centers + np.array([-0.2, 0.3])).ravel(), (centers + np.array([-2, 0, 1])).ravel()
    cost = qm.PairwiseCost(X, Y, "cityblock")
    result = check_optimum(cost, max_counts=1)
    values = np.sort(np.asarray(cost) + result.prices, axis=1)
    assert (values[:, 1] - values[:, 0] > 1e-3).all()


def test_constant_matrix_gives_the_diagonal():
    for shape in [(40, 40), (40, 70), (70, 40), (300, 300)]:
        for metric in ["cityblock", "sqeuclidean"]:
            cost = qm.PairwiseCost(np.zeros(shape[0]), np.ones(shape[1]), metric)
            np.testing.assert_array_equal(qm.linear_sum_assignment(cost), [range(min(shape))] * 2)


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("reject", [None, 0.3])
def test_several_labels_give_the_result_of_the_matrix(dimension, reject):
    rng = np.random.default_rng(2)
    X, Y = rng.normal(1, 1, (200, dimension)), rng.normal(0, 1, (700, dimension))
    cost = qm.PairwiseCost(X, Y, "euclidean")
    options = {"max_counts": 1, "labels_per_row": rng.integers(5, size=200), "reject": reject}
    result, expected = qm.assign(cost, **options), qm.assign(np.asarray(cost), **options)
    assert result.stats.strategy == "spatial"
    assert result.total == pytest.approx(expected.total, rel=1e-12)
    assert result.to_frame().cost.sum() == pytest.approx(expected.total, rel=1e-12)
    assert qm.verify(np.asarray(cost), result.labels, **options)
    chosen = np.where(result.labels < 0, 99, cost[np.arange(200)[:, None], result.labels])
    assert (np.diff(chosen) >= 0).all()


def test_several_labels_name_the_row_of_a_conflict():
    cost = qm.PairwiseCost([0, 5], [0, 0.1, 0.2, 5], "cityblock", max_distance=1)
    with pytest.raises(qm.InfeasibleError) as info:
        qm.assign(cost, max_counts=1, labels_per_row=2)
    assert info.value.rows.tolist() == [1]
