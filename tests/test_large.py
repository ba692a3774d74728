"""Problems large enough for sampling and threads, checked by the optimality conditions."""

import numpy as np
import pytest
from scipy import optimize, sparse

import quotamatch as qm
from conditions import FAMILIES, assert_optimal, compute_equal_counts, draw_geometric
from problems import to_sparse

families = pytest.mark.parametrize("family", FAMILIES)


@families
@pytest.mark.parametrize(
    "shape", [(500, 3), (60_000, 2), (50_000, 10), (12_000, 70), (2_000, 200), (400, 400)], ids=str
)
def test_counts(family, shape, rng):
    cost, counts = FAMILIES[family](rng, *shape), compute_equal_counts(*shape)
    result = qm.assign(cost, counts)
    assert_optimal(cost, result, counts)
    assert qm.verify(cost, result.labels, counts)


@families
@pytest.mark.parametrize("shape", [(20_000, 8), (900, 300)], ids=str)
@pytest.mark.parametrize("has_reject", [False, True])
def test_limits(family, shape, has_reject, rng):
    scores, counts = -FAMILIES[family](rng, *shape), compute_equal_counts(*shape)
    lower = (counts * rng.random(shape[1])).astype(int)
    upper = (counts * (1 + rng.random(shape[1]))).astype(int)
    reject = np.quantile(scores.max(axis=1), 0.3) - rng.random(shape[0]) if has_reject else None
    quotas = {"min_counts": lower, "max_counts": upper, "reject": reject, "maximize": True}
    result = qm.assign(scores, **quotas)
    assert_optimal(scores, result, lower, upper, maximize=True, reject=reject)
    assert qm.verify(scores, result.labels, **quotas)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "forbidden"])
def test_categories_too_rare_for_a_sample(family, rng):
    cost, counts = FAMILIES[family](rng, 40_000, 6), np.array([1, 39_000, 0, 3, 980, 16])
    assert_optimal(cost, qm.assign(cost, counts), counts)


@pytest.mark.parametrize("seed", range(3))
def test_categories_far_from_most_of_their_rows(seed):
    """The prices move too far for scans of the sample, so it falls back to candidate lists."""
    rng = np.random.default_rng(seed)
    points, centers = rng.normal(size=(30_000, 1, 2)), rng.normal(0.5, 0.2, size=(100, 2))
    cost, counts = ((points - centers) ** 2).sum(axis=2), compute_equal_counts(30_000, 100)
    assert_optimal(cost, qm.assign(cost, counts, seed=seed), counts)


@pytest.mark.parametrize("family", ["uniform", "line", "ratings", "forbidden"])
@pytest.mark.parametrize("error", [0, 1e-3, 1, 1e3, 1e18, 1e300])
def test_inaccurate_warm_start_gives_the_optimum(family, error, rng):
    cost, counts = FAMILIES[family](rng, 20_000, 8), compute_equal_counts(20_000, 8)
    cold = qm.assign(cost, counts)
    warm = qm.assign(cost, counts, prices=cold.prices + error * rng.normal(size=8))
    assert_optimal(cost, warm, counts)
    assert warm.total == pytest.approx(cold.total, rel=1e-12)


@pytest.mark.parametrize("family", ["geometric", "ratings", "repeated"])
@pytest.mark.parametrize("shape", [(200_000, 6), (3_000, 300)], ids=str)
def test_threads_do_not_change_the_result(family, shape, rng):
    cost = FAMILIES[family](rng, *shape)
    first, *others = (qm.assign(cost, threads=threads) for threads in (1, 2, 5, None))
    for other in others:
        assert np.array_equal(first.labels, other.labels)
        assert first.total == other.total


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "uint8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [3, 17])
def test_each_type_and_order_that_is_read_in_place(dtype, order, columns, rng):
    cost = np.asarray(100 * draw_geometric(rng, 20_001, columns), dtype, order)
    counts = compute_equal_counts(*cost.shape)
    assert_optimal(cost, qm.assign(cost, counts), counts)


@families
@pytest.mark.parametrize("method", ["sparsified", "dense"])
def test_the_papers_methods(family, method, rng):
    cost, counts = FAMILIES[family](rng, 400, 4), [130, 70, 110, 90]
    assert_optimal(cost, qm.assign(cost, counts, method=method), counts)


@pytest.mark.parametrize("family", ["uniform", "geometric", "ratings"])
@pytest.mark.parametrize("shape", [(20_000, 10), (3_000, 500), (600, 600)], ids=str)
def test_sparse(family, shape, rng):
    cost, counts = FAMILIES[family](rng, *shape), compute_equal_counts(*shape)
    is_missing = rng.random(shape) > 4 / shape[1]
    is_missing[np.arange(shape[0]), np.arange(shape[0]) % shape[1]] = False
    cost[is_missing] = np.inf
    result = qm.assign(to_sparse(cost), counts)
    assert_optimal(cost, result, counts)
    assert qm.verify(to_sparse(cost), result.labels, counts)
    result = qm.assign(to_sparse(cost), max_counts=counts, reject=0.5)
    assert_optimal(cost, result, 0, counts, reject=0.5)


def test_sparse_costs_are_never_made_dense(rng):
    size = 200_000  # Dense, it would take 320 GB.
    cost = sparse.diags_array([1 + rng.random(size), rng.random(size - 1)], offsets=[0, 1])
    result = qm.assign(cost, 1)
    assert np.array_equal(result.labels, np.arange(size))
    assert qm.verify(cost, result.labels, 1)


@families
@pytest.mark.parametrize("shape", [(300, 300), (60, 700), (700, 60)], ids=str)
def test_linear_sum_assignment_has_scipys_total(family, shape, rng):
    cost = FAMILIES[family](rng, *shape)
    rows, columns = qm.linear_sum_assignment(cost)
    assert len(set(rows)) == len(set(columns)) == min(shape)
    expected = cost[optimize.linear_sum_assignment(cost)].sum()
    assert cost[rows, columns].sum() == pytest.approx(expected, rel=1e-12)


def test_verify_detects_one_suboptimal_swap_among_many_rows(rng):
    cost = rng.random((100_000, 5))
    labels = qm.assign(cost).labels.copy()
    pair = [np.flatnonzero(labels == 0)[-1], np.flatnonzero(labels == 3)[7]]
    labels[pair] = labels[pair[::-1]]
    verdict = qm.verify(cost, labels)
    assert verdict.feasible
    assert not verdict
    assert verdict.gain > 0


@pytest.mark.parametrize("seed", range(200))
def test_random_combinations_of_hard_inputs(seed):
    rng = np.random.default_rng(seed)
    column_count = int(2 ** rng.uniform(1, 8))
    row_count = int(2 ** rng.uniform(4, np.log2(200_000 / column_count)))
    cost = FAMILIES[rng.choice(list(FAMILIES))](
        rng, row_count, column_count
    ) * 10.0 ** rng.integers(-9, 9)
    cost = np.minimum(cost, cost[np.isfinite(cost)].max())
    # A planted labelling, with very unequal counts, keeps the problem feasible.
    planted = rng.choice(
        column_count, row_count, p=rng.dirichlet(np.full(column_count, rng.choice([0.3, 9])))
    )
    is_forbidden = rng.random(cost.shape) < rng.choice([0, 0.3, 0.95])
    is_forbidden[np.arange(row_count), planted] = False
    cost[is_forbidden] = rng.choice([np.inf, 1e32])
    counts = np.bincount(planted, minlength=column_count)
    lower, upper = ((counts * rng.choice(slack)).astype(int) for slack in ([0, 0.9, 1], [1, 1.2]))
    reject = np.quantile(cost.min(axis=1), 0.7) if rng.random() < 0.3 else None
    form = [np.asarray, np.asfortranarray, to_sparse][rng.integers(3)]

    quotas = {"min_counts": lower, "max_counts": upper, "reject": reject}
    result = qm.assign(form(cost), seed=seed, **quotas)
    assert_optimal(cost, result, lower, upper, reject=reject)
    assert qm.verify(form(cost), result.labels, **quotas)
    planted_costs = cost[np.arange(row_count), planted]
    if planted_costs.sum() - result.total > 1e-9 * abs(planted_costs).sum():
        assert qm.verify(form(cost), planted, **quotas).gain > 0


def test_tied_chain_among_many_empty_categories():
    """A search that passed through the sink would visit every category, and take minutes."""
    row_count, column_count = 50_000, 500_000
    columns = (np.arange(row_count)[:, None] + [0, 1]).ravel()
    arrays = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
    result = qm.assign(sparse.csr_array(arrays, (row_count, column_count)), max_counts=1)
    assert (result.total, result.counts.max()) == (row_count, 1)
