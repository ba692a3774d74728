"""Each strategy, forced on problems that are small enough for the exact reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quotamatch as qm
from conditions import FAMILIES, assert_optimal, compute_equal_counts
from problems import Problem, problems, to_sparse


@pytest.mark.parametrize("form", ["array", "sparse"])
@pytest.mark.parametrize("shape", [None, (16, 3)], ids=["tiny", "sampled"])
def test_forced_strategy_agrees_with_the_reference(strategy, form, shape):
    used_strategies = set()

    @given(problems(shape=shape), st.integers(0, 2**64 - 1))
    def check_problem(problem, seed):
        cost, arguments = getattr(problem, form), problem.arguments
        if problem.optimum is None:
            with pytest.raises(qm.InfeasibleError):
                qm.assign(cost, seed=seed, **arguments)
            return
        result = qm.assign(cost, seed=seed, **arguments)
        problem.check_result(result)
        bounds = problem.lower, problem.upper
        assert_optimal(
            problem.array, result, *bounds, maximize=problem.maximize, reject=problem.reject
        )
        used_strategies.add(result.stats.strategy)

    check_problem()
    assert used_strategies == {strategy}


@given(seed=st.integers(0, 2**32), row_count=st.integers(8, 24), column_count=st.integers(2, 4))
def test_forced_strategy_solves_generic_costs(strategy, seed, row_count, column_count):
    cost = np.random.default_rng(seed).random((row_count, column_count))
    counts = compute_equal_counts(row_count, column_count).tolist()
    result = qm.assign(cost, counts, seed=seed)
    assert result.stats.strategy == strategy
    Problem(cost.tolist(), column_count, False, {}, counts, counts, None).check_result(result)


@pytest.mark.parametrize("family", FAMILIES)
def test_forced_strategy_is_optimal_on_each_family(strategy, family, rng):
    cost, counts = FAMILIES[family](rng, 600, 7), compute_equal_counts(600, 7)
    result = qm.assign(cost, counts)
    assert result.stats.strategy == strategy
    assert_optimal(cost, result, counts)


def draw_city_block_distances(rng, row_count, column_count):
    """Return distances on a line, most of whose exchanges tie within rounding."""
    return abs(rng.normal(size=(row_count, 1)) - np.linspace(-3, 3, column_count))


def draw_additive_costs(rng, row_count, column_count):
    return rng.random((row_count, 1)) + rng.random(column_count)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "draw", [*FAMILIES.values(), draw_city_block_distances, draw_additive_costs]
)
def test_few_rows_for_each_category_take_few_reads(draw, order, rng):
    cost, counts = draw(rng, 2400, 600).copy(order), compute_equal_counts(2400, 600)
    result = qm.assign(cost, counts)
    assert qm.verify(cost, result.labels, counts)
    assert result.stats.entries_read < 16 * cost.size
    assert (qm.assign(cost, counts, threads=1).labels == result.labels).all()


@pytest.mark.parametrize(
    "draw", [FAMILIES["geometric"], FAMILIES["outer"], draw_city_block_distances]
)
def test_large_reject_cost_needs_no_dense_table(draw, rng):
    cost, arguments = draw(rng, 2400, 600), {"max_counts": 2, "reject": 1e6}
    result = qm.assign(cost, **arguments)
    assert qm.verify(cost, result.labels, **arguments)
    assert result.stats.strategy == "candidates"
    assert result.stats.augmentation_count < 5 * len(cost)


def test_auction_takes_costs_near_overflow(rng):
    result = qm.assign(1e300 * FAMILIES["outer"](rng, 1200, 300), 4)
    assert result.stats.strategy == "candidates"


def test_costs_on_many_scales_skip_the_auction(rng):
    result = qm.assign(np.exp(-100 * rng.random((1200, 300))), 4, maximize=True)
    assert (result.stats.strategy, result.stats.seconds["estimate"]) == ("dense", 0)


def test_forced_strategy_applies_to_a_batch(strategy, rng):
    batch = qm.assign_batch(rng.random((5, 20, 3)))
    assert [result.stats.strategy for result in batch] == [strategy] * 5


@pytest.mark.parametrize("convert", [np.asarray, to_sparse])
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("shape", [(300, 6), (40, 40), (5_000, 3)], ids=str)
@pytest.mark.parametrize("family", ["uniform", "geometric"])
def test_prices_reproduce_a_unique_optimum(strategy, family, shape, maximize, convert, rng):
    for seed in range(5):
        cost = FAMILIES[family](rng, *shape)
        result = qm.assign(convert(cost), maximize=maximize, seed=seed)
        assert result.stats.strategy == strategy
        reduced_costs = (-cost if maximize else cost) + result.prices
        assert np.array_equal(reduced_costs.argmin(axis=1), result.labels)
        two_smallest = np.sort(reduced_costs)[:, :2]
        assert (two_smallest[:, 0] < two_smallest[:, 1]).all()


@pytest.mark.parametrize("unused_cost", [-1e32, -1e100])
def test_total_is_independent_of_unused_costs(strategy, unused_cost):
    result = qm.assign(np.tile([unused_cost, 2.0], (5_000, 1)), [0, 5_000])
    assert (result.stats.strategy, result.total) == (strategy, 10_000)


@pytest.mark.parametrize(("tiny", "huge"), [(1e-60, 1e300), (1e-200, 1e290), (1e-60, 1e100)])
def test_tiny_gain_is_found_beside_a_huge_cost(strategy, tiny, huge):
    cost = [[0.1, 0.1, 0.1], [tiny, tiny, 1], [2, tiny, 1e-12], [0, tiny, -huge]]
    result = qm.assign(cost, [1, 3, 0])
    assert result.stats.strategy == strategy
    # Row 0 may take the category too, since its rounding allowance exceeds `tiny`.
    assert result.labels.tolist() in ([1, 1, 1, 0], [0, 1, 1, 1])
