"""Screening adds the pruned edges that its flow needs, and reads little to find them."""

import numpy as np
import pytest
from scipy import sparse, stats

import quotamatch as qm
from conditions import assert_optimal, compute_equal_counts

ROW_COUNT, COLUMN_COUNT = 12_000, 30


def draw_ranks(rng):
    """Integer costs, whose optimal prices may lie a whole step from those of a sample."""
    utility = rng.normal(size=COLUMN_COUNT) + rng.gumbel(size=(ROW_COUNT, COLUMN_COUNT))
    return np.minimum((-utility).argsort().argsort(), 5.0)


def draw_deadlines(rng):
    """Every prefix of the categories is full, so nearly every sample is infeasible."""
    deadlines = rng.permutation(ROW_COUNT)[:, None] % COLUMN_COUNT
    cost = rng.random((ROW_COUNT, COLUMN_COUNT))
    return np.where(np.arange(COLUMN_COUNT) <= deadlines, cost, np.inf)


def draw_column_scales(rng):
    """The columns of small scale are nearly equal, so a second choice dominates most edges."""
    return rng.random((ROW_COUNT, COLUMN_COUNT)) * np.logspace(-6, 3, COLUMN_COUNT)


def to_sparse(cost):
    """A sparse matrix is read by whole rows."""
    indices = np.nonzero(np.isfinite(cost))
    return sparse.csr_array((cost[indices], indices), cost.shape)


@pytest.mark.parametrize("draw", [draw_ranks, draw_deadlines, draw_column_scales])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, to_sparse])
@pytest.mark.parametrize("slack", [0, 3])
def test_result_is_optimal_on_any_number_of_threads(draw, convert, slack):
    cost = draw(np.random.default_rng(slack))
    counts = np.asarray(compute_equal_counts(*cost.shape))
    bounds = {"min_counts": counts - slack, "max_counts": counts + slack}
    result = qm.assign(convert(cost), threads=1, **bounds)
    assert result.stats.strategy == "screening"
    assert_optimal(cost, result, *bounds.values())
    np.testing.assert_array_equal(
        qm.assign(convert(cost), threads=3, **bounds).labels, result.labels
    )


@pytest.mark.parametrize("draw", [draw_ranks, draw_deadlines, draw_column_scales])
@pytest.mark.parametrize("seed", range(3))
def test_pruned_edges_take_less_than_one_more_pass(draw, seed):
    cost = draw(np.random.default_rng(seed))
    result = qm.assign(cost, seed=seed)
    assert result.stats.entries_read < (result.stats.scan_count + 1) * cost.size


COVARIANCES = [np.eye(2) + (index % 3) / 2 for index in range(COLUMN_COUNT)]
DISTRIBUTIONS = {
    "laplace": lambda index: stats.laplace(index / 10),
    "gamma": lambda index: stats.gamma(2 + index / 10),
    "poisson": lambda index: stats.poisson(2 + index / 3),
    "normal": lambda index: stats.multivariate_normal([index / 10, 0], COVARIANCES[index]),
}


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_match_computes_single_columns(family):
    distributions = [DISTRIBUTIONS[family](index) for index in range(COLUMN_COUNT)]
    count, rng = ROW_COUNT // COLUMN_COUNT, np.random.default_rng(0)
    draws = [each.rvs(size=count, random_state=rng) for each in distributions]
    observations = rng.permutation(np.concatenate(draws))
    result = qm.match(observations, distributions)
    method = "logpmf" if family == "poisson" else "logpdf"
    scores = np.column_stack([getattr(each, method)(observations) for each in distributions])
    assert result.total == pytest.approx(qm.assign(scores, maximize=True).total, rel=1e-12)
    assert result.stats.entries_read < (result.stats.scan_count + 1) * scores.size


#: Costs with many ties, exact or up to rounding, or with prices far above their gaps.
PROVEN_BY_THE_SCAN = {
    "additive": lambda rng: rng.random((ROW_COUNT, 1)) + rng.random(COLUMN_COUNT),
    "city-block": lambda rng: abs(rng.normal(size=(ROW_COUNT, 1)) - rng.normal(size=COLUMN_COUNT)),
    "ranks": draw_ranks,
    "penalty": lambda rng: (
        rng.random((ROW_COUNT, COLUMN_COUNT)) + 1e4 * (np.arange(COLUMN_COUNT) == 0)
    ),
}


@pytest.mark.parametrize("family", PROVEN_BY_THE_SCAN)
@pytest.mark.parametrize("seed", range(3))
def test_proof_takes_no_second_pass(family, seed):
    cost = PROVEN_BY_THE_SCAN[family](np.random.default_rng(seed))
    result = qm.assign(cost, seed=seed)
    assert (result.stats.strategy, result.stats.scan_count) == ("screening", 1)
    assert qm.verify(cost, result.labels)


@pytest.mark.parametrize("threads", [1, 3])
def test_pruned_edges_of_large_categories_are_found(threads):
    """The rows of one anchor span several chunks of the index, and several tasks of a read."""
    rng = np.random.default_rng(0)
    cost = np.where(
        np.arange(4) <= np.arange(200_000)[:, None] % 4, rng.random((200_000, 4)), np.inf
    )
    result = qm.assign(cost, threads=threads)
    np.testing.assert_array_equal(result.labels, np.arange(200_000) % 4)
    assert result.total == pytest.approx(cost[np.arange(200_000), result.labels].sum(), rel=1e-12)
