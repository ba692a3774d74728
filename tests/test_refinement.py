"""Costs on many scales, which take several rounds of refinement, and costs with many ties."""

import numpy as np
import pytest
from scipy import optimize

import quotamatch as qm
from conditions import assert_optimal, compute_equal_counts, draw_geometric
from problems import to_sparse


def draw_kernel(rng, row_count, column_count):
    return -np.exp(-2_000 * draw_geometric(rng, row_count, column_count))


def draw_saturated(rng, row_count, column_count):
    """Float32 probabilities, of which many are exactly 0 or 1."""
    logits = 20 * rng.normal(size=(row_count, 4)) @ rng.normal(size=(4, column_count))
    weights = np.exp(logits - logits.max(axis=1, keepdims=True)).astype(np.float32)
    return -(weights / weights.sum(axis=1, keepdims=True)).astype(float)


def draw_big_m(rng, row_count, column_count):
    cost = draw_geometric(rng, row_count, column_count)
    return np.where(cost > 0.01, 1e18, cost)


def draw_blocks(rng, row_count, column_count):
    """Independent blocks whose scales are 1e30 apart, with a large cost between them."""
    row_blocks, column_blocks = np.arange(row_count)[:, None] % 5, np.arange(column_count) % 5
    cost = (rng.random((row_count, column_count)) + rng.random(column_count)) * 1e-30**row_blocks
    return np.where(row_blocks == column_blocks, cost, 1e6)


MULTISCALE_FAMILIES = [draw_kernel, draw_saturated, draw_big_m, draw_blocks]


@pytest.mark.parametrize("draw", MULTISCALE_FAMILIES)
@pytest.mark.parametrize("shape", [(70, 70), (200, 20), (3_000, 10)], ids=str)
@pytest.mark.parametrize("has_slack", [False, True])
def test_multiscale_costs_get_optimal_labels_and_prices(strategy, draw, shape, has_slack, rng):
    cost, counts = draw(rng, *shape), compute_equal_counts(*shape)
    lower, upper = (counts // 2, counts + counts // 4 + 1) if has_slack else (counts, counts)
    assert_optimal(cost, qm.assign(cost, min_counts=lower, max_counts=upper), lower, upper)


@pytest.mark.parametrize("draw", MULTISCALE_FAMILIES)
@pytest.mark.parametrize("reject", [None, -1e-40])
def test_sparse_multiscale_costs_get_optimal_labels_and_prices(draw, reject, rng):
    cost = draw(rng, 200, 200)
    cost[(rng.random(cost.shape) > 0.04) & ~np.eye(200, dtype=bool)] = np.inf
    result = qm.assign(to_sparse(cost), max_counts=1, reject=reject)
    assert_optimal(cost, result, 0, 1, reject=reject)


@pytest.mark.parametrize("draw", MULTISCALE_FAMILIES)
@pytest.mark.parametrize("shape", [(30, 30), (40, 90), (150, 150)], ids=str)
def test_multiscale_matching_is_optimal(draw, shape, rng):
    cost = draw(rng, *shape)
    assert qm.verify(cost, qm.linear_sum_assignment(cost)[1], max_counts=1)


def test_refinement_reads_only_the_rows_on_tight_cycles(rng):
    # The rounds for the first 20 rows must not read the others, although they have tight moves.
    cost = np.full((200, 200), 1e3)
    cost[:20, :20], cost[20:, 20:] = draw_kernel(rng, 20, 20), draw_geometric(rng, 180, 180)
    cost[:20, :20] -= 1 * (np.arange(20) < 3)
    result = qm.assign(cost, 1)
    assert_optimal(cost, result, 1)
    assert result.stats.entries_read < 3 * cost.size


@pytest.mark.parametrize("shape", [(60, 60), (300, 300), (200, 230)], ids=str)
@pytest.mark.parametrize("unit", [1, 0.1])
def test_matching_with_long_paths_of_ties_has_the_total_of_scipy(shape, unit, rng):
    deadlines = rng.integers(shape[0], size=(shape[0], 1))
    lateness = np.maximum(0, np.arange(shape[1]) - deadlines) * rng.integers(1, 9, (shape[0], 1))
    rows, columns = qm.linear_sum_assignment(unit * lateness)
    assert len(set(columns)) == shape[0]
    assert lateness[rows, columns].sum() == lateness[optimize.linear_sum_assignment(lateness)].sum()


def test_auction_reads_tied_rows_few_times(rng):
    # All labellings tie up to rounding, so a list expires at nearly every bid.
    cost = rng.random((900, 1)) + rng.random(300)
    result = qm.assign(cost, 3)
    assert result.stats.strategy == "candidates"
    assert result.stats.entries_read < 30 * cost.size


@pytest.mark.parametrize(
    ("draw", "expected"), [(draw_saturated, "dense"), (draw_geometric, "screening")]
)
def test_saturated_costs_are_not_screened_at_moderate_sizes(draw, expected, rng):
    cost = draw(rng, 8_000, 20)
    result = qm.assign(cost, 400)
    assert result.stats.strategy == expected
    assert_optimal(cost, result, 400)
