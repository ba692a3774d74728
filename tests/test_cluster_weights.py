"""`KMeansConstrained` with `sample_weight`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.sparse import eye_array, kron, vstack
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import quotamatch as qm
from quotamatch.cluster import KMeansConstrained


def solve_split_problem(X, weights, centers, size_min, size_max):
    """Return the optimal N x k amounts and their total, by linear programming."""
    cost, (n, k) = cdist(X, centers, "sqeuclidean"), (len(X), len(centers))
    sizes = kron(np.ones((1, n)), eye_array(k))
    limits = np.repeat([size_max, -size_min], k)
    supplies = kron(eye_array(n), np.ones((1, k)))
    result = linprog(cost.ravel(), vstack([sizes, -sizes]), limits, supplies, weights)
    return result.x.reshape(n, k), result.fun


def compute_means(X, amounts):
    return amounts.T @ X / amounts.sum(axis=0)[:, None]


@pytest.mark.parametrize("has_duplicates", [False, True])
def test_every_step_solves_the_split_problem(rng, has_duplicates):
    X, weights = rng.normal(size=(1400, 2)), rng.lognormal(size=1400)
    if has_duplicates:
        X[900:] = X[-1]
    limits, centers = weights.sum() * np.array([0.18, 0.22]), X[:5]
    for max_iter in range(1, 5):
        centers = compute_means(X, solve_split_problem(X, weights, centers, *limits)[0])
        model = KMeansConstrained(5, *limits, init=X[:5], max_iter=max_iter, tol=0)
        assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, centers, atol=1e-7)


@pytest.mark.parametrize("row_count", [18, 900])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_labels_meet_the_limits_and_determine_the_centers(rng, init, row_count):
    X, weights = rng.normal(size=(row_count, 2)), rng.uniform(0.5, 2, row_count)
    size_min, size_max = weights.sum() / 5 + np.array([-1, 1])
    model = KMeansConstrained(5, size_min, size_max, init, n_init=2, random_state=0)
    labels = model.fit_predict(X, sample_weight=weights)
    amounts = np.eye(5)[labels] * weights[:, None]
    assert size_min <= amounts.sum(axis=0).min() <= amounts.sum(axis=0).max() <= size_max
    assert_allclose(model.cluster_centers_, compute_means(X, amounts), atol=0.02)
    cost = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert model.inertia_ == pytest.approx((amounts * cost).sum())
    # The prices are optimal if the dual objective equals the split optimum.
    bound_terms = np.where(model.prices_ > 0, size_max, size_min) @ model.prices_
    dual = weights @ (cost + model.prices_).min(axis=1) - bound_terms
    _, optimum = solve_split_problem(X, weights, model.cluster_centers_, size_min, size_max)
    assert dual == pytest.approx(optimum)


def test_unconstrained_fit_matches_scikit_learn(rng):
    X, weights = rng.normal(size=(2000, 3)), rng.exponential(size=2000) * (rng.random(2000) < 0.9)
    actual = KMeansConstrained(6, init=X[:6], tol=0).fit(X, sample_weight=weights)
    expected = KMeans(6, init=X[:6], tol=0).fit(X, sample_weight=weights)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert actual.score(X, sample_weight=weights) == pytest.approx(-expected.inertia_)


@pytest.mark.parametrize("weight", [1, 0.1, 1e-300, 1e300])
def test_equal_weights_give_the_unweighted_result(rng, weight):
    X = rng.normal(size=(500, 2))
    expected = KMeansConstrained(5, 100, 100, init=X[:5]).fit(X)
    actual = KMeansConstrained(5, 100 * weight, 100 * weight, init=X[:5])
    actual.fit(X, sample_weight=np.full(500, weight))
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.inertia_ == pytest.approx(weight * expected.inertia_, rel=1e-14, abs=0)


def test_rows_of_negligible_weight_take_their_cheapest_cluster(rng):
    X, weights = rng.normal(size=(300, 2)), np.tile([0, 1e-300, 1e300], 100)
    model = KMeansConstrained(4, None, 26e300, n_init=2, random_state=0)
    model.fit(X, sample_weight=weights)
    assert np.bincount(model.labels_[2::3]).max() <= 26
    assert_array_equal(model.labels_[weights < 1], model.predict(X[weights < 1]))


def test_result_is_independent_of_n_jobs_and_of_the_type_of_the_weights(rng):
    X, weights = rng.normal(size=(30_000, 4)), rng.integers(20, size=30_000)
    size = weights.sum() / 9
    first, *others = (
        KMeansConstrained(9, size - 20, size + 20, X[:9], max_iter=5, n_jobs=n_jobs).fit(
            X, sample_weight=convert(weights)
        )
        for n_jobs, convert in [(1, np.asarray), (2, pd.Series), (5, np.float32)]
    )
    for other in others:
        assert_array_equal(other.labels_, first.labels_)
        assert_array_equal(other.cluster_centers_, first.cluster_centers_)


def test_predict_within_limits_on_weight(rng):
    X, weights = rng.normal(size=(400, 2)), rng.uniform(size=400)
    model = KMeansConstrained(4, 45.5, 55.5, n_init=1, random_state=0).fit(X, sample_weight=weights)
    sizes = np.bincount(model.predict(X + 1, "init", "init", sample_weight=weights), weights)
    assert 45.5 <= sizes.min() <= sizes.max() <= 55.5


@pytest.mark.parametrize(
    ("limits", "weights", "error", "message"),
    [
        ((3, 3), [2, 2, 2], ValueError, "no labels .* largest sample_weight is 2"),
        ((0, 4), [1, 5, 1], qm.InfeasibleError, r"sample_weight\[1\] is 5.0, above .* 4.0"),
        ((2.5, 9), [1, 2, 1], qm.InfeasibleError, "weight of 5.0 .* sums to only 4.0"),
        ((0, 2.5), [2, 2, 2], qm.InfeasibleError, "weight of 5.0 .* sums to 6.0"),
        ((0, 9), [1, -1, 1], ValueError, r"sample_weight\[1\] .* negative"),
        ((0, 9), [1, 1, np.nan], ValueError, r"sample_weight\[2\] is nan"),
        ((0, 9), [0, 0, 0], ValueError, "zero for every row"),
        ((0, 9), [1, 1], ValueError, r"shape \(3,\), not \(2,\)"),
    ],
)
def test_bad_weights_and_limits(limits, weights, error, message):
    with pytest.raises(error, match=message):
        KMeansConstrained(2, *limits).fit([[0.0], [1.0], [2.0]], sample_weight=weights)
