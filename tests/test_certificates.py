"""Inputs on which a shortcut in a proof of optimality would give a wrong result."""

import numpy as np
import pytest

import quotamatch as qm
from conditions import assert_optimal, draw_geometric

MAX_FLOAT = np.finfo(float).max


@pytest.mark.parametrize("seed", range(12))
def test_tied_rows_under_limits_and_reject(seed):
    # The aggregate rows of pruned edges must not count as rows, even where the bounds have slack.
    rng = np.random.default_rng(seed)
    cost = np.round(draw_geometric(rng, 30_000, 12) * 2)
    lower, upper = np.full(12, 1_000), np.full(12, 1_900)
    result = qm.assign(cost, min_counts=lower, max_counts=upper, reject=3.0)
    assert_optimal(cost, result, lower, upper, reject=3.0)


@pytest.mark.parametrize("row_count", [1_000, 20_000])
@pytest.mark.parametrize("sentinel", [1e17, 1e32])
def test_ties_do_not_merge_across_a_forced_sentinel(row_count, sentinel, rng):
    cost = np.column_stack([rng.integers(0, 5, row_count), np.full(row_count, sentinel)])
    labels = qm.assign(cost, row_count // 2).labels
    assert cost[labels == 0, 0].sum() == np.sort(cost[:, 0])[: row_count // 2].sum()


def test_tiny_costs_beside_integers_are_not_ties(rng):
    cost = np.column_stack([np.full(20_000, -1.0), rng.random((20_000, 2)) * 1e-20])
    labels = qm.assign(cost, [10_000, 5_000, 5_000]).labels
    difference = cost[:, 1] - cost[:, 2]
    assert difference[labels == 1].max() <= difference[labels == 2].min()


@pytest.mark.parametrize("seed", range(6))
def test_zeros_of_both_signs_give_the_same_labels_on_any_threads(seed):
    cost = np.round(np.random.default_rng(seed).normal(size=(100_000, 4)))
    assert np.array_equal(qm.assign(cost, threads=1).labels, qm.assign(cost, threads=2).labels)


@pytest.mark.parametrize("seed", range(8))
def test_a_sample_forced_onto_the_largest_float(seed):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((6_000, 3)) < 0.05, MAX_FLOAT, rng.random((6_000, 3)))
    result = qm.assign(cost, [5_997, 3, 0])
    assert list(result.counts) == [5_997, 3, 0]
    assert (cost[result.labels == 1, 0] == MAX_FLOAT).all()


@pytest.mark.parametrize("seed", range(205, 220))
def test_price_signs_when_columns_differ_by_many_orders(seed):
    rng = np.random.default_rng(seed)
    cost = rng.random((12, 5)) * 10.0 ** rng.integers(0, 100, 5)
    lower = rng.integers(1, 3, 5)
    upper = np.maximum(lower + rng.integers(1, 3, 5), 3)
    result = qm.assign(cost, min_counts=lower, max_counts=upper)
    assert np.all((result.prices <= 0) | (result.counts == upper))
    assert np.all((result.prices >= 0) | (result.counts == lower))


@pytest.mark.parametrize(
    "cost",
    [[[1, 0, 0.5], [0, 0, np.inf], [1e15, np.inf, 1e15 + 2]], np.eye(3) * 1e-315],
    ids=["beside large entries", "subnormal"],
)
def test_verify_detects_a_small_gain(cost):
    assert not qm.verify(cost, [0, 1, 2], 1)


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("magnitude", [1e17, 1e32, 1e300])
@pytest.mark.parametrize(("row_count", "counts"), [(1, [1, 0, 0]), (3, [2, 1, 0]), (3, [1, 1, 1])])
def test_prices_beside_a_huge_negative_cost(strategy, row_count, counts, magnitude, maximize):
    cost = np.array([[1, 0, -magnitude], [0.5, 2, -magnitude], [magnitude, 0.1, 3]])[:row_count]
    cost = -cost if maximize else cost
    result = qm.assign(cost, counts, maximize=maximize)
    assert result.stats.strategy == strategy
    assert_optimal(cost, result, counts, maximize=maximize)


def test_a_small_total_survives_cancellation():
    assert qm.assign([[1e32], [1], [-1e32]], 3).total == 1


def test_empty_matrix_allocates_nothing_per_column():
    rows, columns = qm.linear_sum_assignment(np.zeros((0, 10**13)))
    assert len(rows) == len(columns) == 0
