"""The choice among tied optima is pseudo-random from `seed`, and independent of input order."""

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import quotamatch as qm
from conditions import FAMILIES, assert_optimal, compute_equal_counts
from problems import to_sparse

#: The significance level of each statistical test. All seeds are fixed.
MIN_P_VALUE = 1e-5
#: Each converts a matrix of small integers, and preserves its ties.
FORMS = {
    "integer": lambda cost: cost.astype(np.int64),
    "float": lambda cost: cost * 0.1,
    "sparse": lambda cost: to_sparse(cost * 0.1),
}


@pytest.fixture(params=FORMS)
def convert(request):
    return FORMS[request.param]


@pytest.fixture
def solve(strategy):
    """`assign`, with a check that the forced strategy produced the labels."""

    def solve_with_strategy(cost, *arguments, **keywords):
        result = qm.assign(cost, *arguments, **keywords)
        assert result.stats.strategy == strategy
        return result

    return solve_with_strategy


def build_equal_rows(row_count, column_count):
    """Return costs under which all labellings with the same counts have the same total."""
    return np.tile(np.arange(1, column_count + 1), (row_count, 1))


def assert_independent(first, second):
    table = stats.contingency.crosstab(first, second).count
    assert stats.chi2_contingency(table).pvalue > MIN_P_VALUE, table


def assert_independent_of_row_order(labels):
    """Detect labels that depend on the block of rows, on a period, or on the previous label."""
    rows = np.arange(len(labels))
    assert_independent(labels, rows * 10 // len(labels))
    assert_independent(labels, rows % 12)
    assert_independent(labels[1:], labels[:-1])


def assert_uniform(samples, counts):
    """Check that each row takes each category in proportion to `counts`, over all samples."""
    expected = len(samples) * np.divide(counts, sum(counts))
    for row, labels in enumerate(np.transpose(samples)):
        observed = np.bincount(labels, minlength=len(counts))
        assert stats.chisquare(observed, expected).pvalue > MIN_P_VALUE, (row, observed)


def count_distinct(labellings):
    return len({np.asarray(labels).tobytes() for labels in labellings})


class TestStrategies:
    @pytest.mark.parametrize("counts", [[1_400, 600], [500, 500, 500, 500]], ids=str)
    def test_labels_are_independent_of_row_order(self, solve, convert, counts):
        cost = convert(build_equal_rows(2_000, len(counts)))
        assert_independent_of_row_order(solve(cost, counts).labels)

    def test_rejected_rows_are_independent_of_row_order(self, solve, convert):
        cost = convert(build_equal_rows(2_000, 2))
        assert_independent_of_row_order(solve(cost, max_counts=500, reject=9).labels)

    def test_counts_are_independent_of_column_order(self, solve, convert):
        result = solve(convert(np.ones((2_000, 4))), max_counts=2_000)
        assert stats.chisquare(result.counts).pvalue > MIN_P_VALUE, result.counts

    def test_seed_changes_the_labels_but_not_the_total(self, solve, convert, rng):
        cost, counts = FAMILIES["ratings"](rng, 600, 7), compute_equal_counts(600, 7)
        results = [solve(convert(cost), counts, seed=seed) for seed in range(5)]
        assert count_distinct(result.labels for result in results) == 5
        totals = {cost[np.arange(600), result.labels].sum() for result in results}
        assert totals == {qm.assign(cost, counts).total}

    def test_seed_reproduces_the_labels_on_any_threads(self, solve, convert, rng):
        cost = convert(FAMILIES["ratings"](rng, 40_000, 4))
        results = [solve(cost, seed=7, threads=threads) for threads in (1, 1, 2, 5)]
        assert count_distinct(result.labels for result in results) == 1

    @pytest.mark.parametrize("counts", [[18, 6], [8, 8, 8]], ids=str)
    def test_equal_rows_have_equal_probabilities(self, solve, convert, counts):
        cost = convert(build_equal_rows(sum(counts), len(counts)))
        assert_uniform([solve(cost, counts, seed=seed).labels for seed in range(600)], counts)

    @pytest.mark.parametrize("size", [6, 40])
    def test_equal_rows_of_a_square_have_equal_probabilities(self, solve, convert, size):
        cost = convert(build_equal_rows(size, size))
        assert_uniform([solve(cost, 1, seed=seed).labels for seed in range(600)], [1] * size)


def test_error_rate_of_uninformative_observations_is_that_of_chance():
    # A tie-break by row order would recover the sorted true labels more often than chance.
    X, true_labels = np.arange(1_000) % 2, np.repeat([0, 1], [700, 300])
    distributions = [stats.bernoulli(0.4), stats.bernoulli(0.6)]
    labels = [qm.match(X, distributions, [700, 300], seed=seed).labels for seed in range(20)]
    assert np.mean(labels != true_labels) == pytest.approx(2 * 0.7 * 0.3, abs=0.02)


def test_ties_between_integers_beyond_float64_depend_on_the_seed():
    cost = build_equal_rows(600, 3) + 2**60
    labellings = [qm.assign(cost, seed=seed).labels for seed in range(3)]
    assert count_distinct(labellings) == 3
    assert_independent_of_row_order(labellings[0])


@pytest.mark.parametrize("container", [np.array, list])
class TestBatches:
    def test_identical_problems_get_independent_labels(self, strategy, container):
        batch = qm.assign_batch(container([build_equal_rows(30, 3)] * 600))
        assert {result.stats.strategy for result in batch} == {strategy}
        assert count_distinct(batch.labels) == 600
        assert_uniform(batch.labels, [10, 10, 10])

    def test_labels_depend_on_the_seed_and_not_on_threads(self, container):
        costs = container([build_equal_rows(30, 3)] * 200)
        expected = qm.assign_batch(costs, seed=1, threads=1)
        assert np.array_equal(qm.assign_batch(costs, seed=1, threads=2).labels, expected.labels)
        reseeded = qm.assign_batch(costs, seed=2)
        assert count_distinct([*expected.labels, *reseeded.labels]) == 400
        assert np.array_equal(reseeded.totals, expected.totals)


@pytest.mark.parametrize("form", ["integer", "float"])
class TestDask:
    @pytest.mark.parametrize("counts", [[28_000, 12_000], [10_000] * 4], ids=str)
    def test_labels_are_independent_of_row_and_chunk_order(self, form, counts):
        cost = da.from_array(FORMS[form](build_equal_rows(40_000, len(counts))), (4_000, -1))
        labels = qm.assign(cost, counts).labels.compute()
        assert np.bincount(labels).tolist() == counts
        assert_independent_of_row_order(labels)
        assert_independent(labels[:4_000], labels[4_000:8_000])

    def test_seed_changes_the_labels_but_not_the_total(self, form, rng):
        ratings = FAMILIES["ratings"](rng, 40_000, 4)
        cost = da.from_array(FORMS[form](ratings), (6_000, -1))
        labellings = [qm.assign(cost, seed=seed).labels.compute() for seed in (0, 0, 1, 2)]
        assert np.array_equal(labellings[0], labellings[1])
        assert count_distinct(labellings) == 3
        expected = qm.assign(ratings)
        assert_optimal(ratings, expected, 10_000)
        totals = {ratings[np.arange(40_000), labels].sum() for labels in labellings}
        assert totals == {expected.total}


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("value", [0, 1, 0.1])
@pytest.mark.parametrize(
    "shape", [(5, 5), (300, 300), (1_500, 1_500), (20, 700), (700, 20)], ids=str
)
def test_constant_matrix_gives_the_diagonal(shape, value, maximize):
    cost, diagonal = np.full(shape, value), np.arange(min(shape))
    assert np.array_equal(qm.linear_sum_assignment(cost, maximize), [diagonal, diagonal])
    batch = qm.linear_sum_assignment_batch([cost, cost], maximize)
    assert np.array_equal(batch, [[diagonal, diagonal]] * 2)
