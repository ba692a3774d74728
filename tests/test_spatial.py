"""The spatial strategy gives the optimum over all pairs, as the stored matrix does."""

import numpy as np
import pytest

import quotamatch as qm

METRICS = ["sqeuclidean", "euclidean", "cityblock", "cosine", "inner_product", "haversine"]
LAYOUTS = ["clusters", "regions", "lattice", "duplicates", "far"]


def draw_points(rng, layout, shape, dimension):
    """Return two sets of points whose coordinates are valid angles, unless `layout` is "far"."""
    sets = []
    centers, scales = rng.uniform(-1, 1, (12, dimension)), np.geomspace(1e-5, 0.1, 12)[:, None]
    for side, count in enumerate(shape):
        cluster = rng.integers(12, size=count)
        points = centers[cluster] + scales[cluster] * rng.uniform(-3, 3, (count, dimension))
        if layout == "regions":
            points = 0.2 * points + side - 0.5
        elif layout == "lattice":
            points = rng.integers(1, 13, (count, dimension)) / 10
        elif layout == "duplicates":
            points = points[rng.zipf(1.3, count) % count]
        sets.append(points + 1e9 * (layout == "far"))
    return sets


def draw_cost(rng, metric, shape, **options):
    layout = rng.choice(LAYOUTS[:-1] if metric == "haversine" else LAYOUTS)
    dimension = 2 if metric == "haversine" else rng.integers(1 + (metric == "cosine"), 5)
    return qm.PairwiseCost(*draw_points(rng, layout, shape, dimension), metric, **options)


def draw_quotas(rng, row_count, category_count):
    counts = rng.multinomial(row_count, rng.dirichlet(np.full(category_count, 3)))
    slack = rng.integers(3, size=category_count)
    return [
        {},
        {"counts": counts},
        {"max_counts": -(-row_count // category_count)},
        {"min_counts": np.maximum(counts - slack, 0)},
        {"min_counts": np.maximum(counts - slack, 0), "max_counts": counts + slack[::-1]},
        {"counts": counts // 2, "reject": 0},
        {"max_counts": 1, "reject": rng.choice([1e-3, 1, 1e9])},
        {"max_counts": counts, "reject": rng.uniform(0, 0.5, row_count)},
    ][rng.integers(8)]


def check_optimum(cost, **options):
    """Check the spatial solution of `cost` against the stored matrix, and return it."""
    result, matrix = qm.assign(cost, **options), np.asarray(cost)
    assert result.stats.strategy == "spatial"
    assert qm.verify(matrix, result.labels, **options)
    rows, sign = np.flatnonzero(result.labels >= 0), -1 if options.get("maximize") else 1
    chosen = matrix[rows, result.labels[rows]]
    reject = np.broadcast_to(options.get("reject", 0), len(matrix))[result.labels < 0]
    assert result.total == pytest.approx(chosen.sum() + reject.sum(), rel=1e-12)
    values = sign * matrix[rows] + result.prices
    regrets = values[np.arange(len(rows)), result.labels[rows]] - values.min(axis=1)
    scale = np.abs(chosen).max(initial=0) + np.abs(result.prices).max()
    assert regrets.max(initial=0) <= 1e-13 * scale
    return result


@pytest.mark.parametrize("metric", METRICS)
def test_optimum_is_that_of_the_matrix(metric):
    rng = np.random.default_rng(METRICS.index(metric))
    for _ in range(12):
        shape = rng.integers(256, 600, 2)
        maximize = metric in ("sqeuclidean", "cosine", "inner_product") and rng.random() < 0.3
        check_optimum(draw_cost(rng, metric, shape), maximize=maximize, **draw_quotas(rng, *shape))


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock", "haversine"])
def test_max_distance_gives_the_optimum_or_a_conflict(metric):
    rng, outcomes = np.random.default_rng(7), set()
    for _ in range(10):
        shape = rng.integers(256, 500, 2)
        points = draw_points(rng, rng.choice(["clusters", "lattice"]), shape, 2)
        distances = np.asarray(qm.PairwiseCost(*points, metric))
        max_distance = np.quantile(distances, rng.choice([0.01, 0.1, 0.3, 0.6]), method="lower")
        cost = qm.PairwiseCost(*points, metric, max_distance=max_distance)
        quotas = draw_quotas(rng, *shape)
        try:
            check_optimum(cost, **quotas)
            outcomes.add("optimal")
        except qm.InfeasibleError as error:
            with pytest.raises(qm.InfeasibleError):
                qm.assign(np.asarray(cost), **quotas)
            assert error.rows.size + error.categories.size > 0
            outcomes.add("infeasible")
    assert outcomes == {"optimal", "infeasible"}


def test_conflict_names_the_callers_rows_and_categories():
    X = np.random.default_rng(0).random((400, 2))
    Y = X[::-1].copy()
    X[[5, 77]], Y[300] = 9, 9
    with pytest.raises(qm.InfeasibleError) as info:
        qm.assign(qm.PairwiseCost(X, np.vstack([Y, Y / 2]), max_distance=2), max_counts=1)
    assert (info.value.rows.tolist(), info.value.categories.tolist()) == ([5, 77], [300])
    with pytest.raises(qm.InfeasibleError) as info:
        qm.assign(qm.PairwiseCost(X, Y[:300], max_distance=2))
    assert (info.value.rows.tolist(), info.value.categories.tolist()) == ([5, 77], [])


@pytest.mark.parametrize("reject", [1e9, 1e32])
def test_forced_large_reject_cost_leaves_other_rows_optimal(reject):
    X, Y = draw_points(np.random.default_rng(1), "clusters", (400, 300), 2)
    cost = qm.PairwiseCost(X, Y)
    labels = check_optimum(cost, max_counts=1, reject=reject).labels
    total = cost[labels >= 0, labels[labels >= 0]].sum()
    assert total == pytest.approx(cost[qm.linear_sum_assignment(cost)].sum(), rel=1e-12)


@pytest.mark.parametrize("shape", [(700, 700), (300, 900), (900, 300)])
def test_matching_is_that_of_the_matrix(shape):
    cost = qm.PairwiseCost(*np.split(np.random.default_rng(2).random((sum(shape), 3)), shape[:1]))
    expected = qm.linear_sum_assignment(np.asarray(cost))
    np.testing.assert_array_equal(qm.linear_sum_assignment(cost), expected)


@pytest.mark.parametrize("has_row_reject_costs", [False, True])
def test_repeated_points_keep_their_own_limits_and_reject_costs(has_row_reject_costs):
    rng = np.random.default_rng(8)
    X, Y = rng.geometric(0.3, (2, 900, 2))
    min_counts = rng.binomial(1, 0.3, 900)
    check_optimum(
        qm.PairwiseCost(X + 1, Y),
        min_counts=min_counts,
        max_counts=min_counts + rng.integers(3, size=900),
        reject=rng.choice([0.5, 3.5], 900) if has_row_reject_costs else 3.5,
    )


def test_prices_reproduce_a_unique_optimum():
    cost = qm.PairwiseCost(*np.random.default_rng(3).normal(size=(2, 800, 2)))
    result = check_optimum(cost)
    np.testing.assert_array_equal((np.asarray(cost) + result.prices).argmin(axis=1), result.labels)


def test_ties_depend_on_the_seed_and_not_on_the_threads():
    cost = qm.PairwiseCost(*draw_points(np.random.default_rng(4), "lattice", (1500, 1500), 2))
    first, second, reseeded = (
        qm.assign(cost, seed=seed, threads=threads).labels
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    np.testing.assert_array_equal(first, second)
    assert (first != reseeded).mean() > 0.5


@pytest.mark.parametrize("metric", ["sqeuclidean", "mahalanobis", "cityblock"])
@pytest.mark.parametrize("category_count", [300, 700])
def test_optimum_in_ten_dimensions_is_that_of_the_matrix(metric, category_count):
    rng = np.random.default_rng(5)
    for shift in [0.2, 3]:
        X, Y = rng.normal(shift, 1, (300, 10)), rng.normal(0, 1, (category_count, 10))
        check_optimum(qm.PairwiseCost(X, Y, metric), max_counts=1)


def test_large_problem_is_solved_and_verified_on_few_entries():
    X, Y = np.random.default_rng(6).normal(size=(2, 12_000, 2))
    cost = qm.PairwiseCost(X, Y + np.array([9, 0]))
    result = qm.assign(cost)
    assert result.stats.entries_read < 0.25 * np.prod(cost.shape)
    assert result.stats.kept_edge_count < 30 * len(X)
    assert qm.verify(cost, result.labels)
    labels = result.labels[[1, 0, *range(2, len(X))]]
    expected = cost[[0, 1], labels[:2]].sum() - cost[[1, 0], labels[:2]].sum()
    assert qm.verify(cost, labels).gain == pytest.approx(expected)
