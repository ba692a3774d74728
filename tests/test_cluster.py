import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import quotamatch as qm
from interrupts import interrupt_at_poll
from quotamatch.cluster import KMeansConstrained


def draw_blobs(row_count, dimension=3, seed=0):
    """Three overlapping clusters of very different sizes."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(scale=3, size=(3, dimension))
    return centers[rng.choice(3, row_count, p=[0.7, 0.2, 0.1])] + rng.normal(
        size=(row_count, dimension)
    )


def fit_model(X, n_clusters, size_min=None, size_max=None, **options):
    options = {"n_init": 1, "random_state": 0} | options
    return KMeansConstrained(n_clusters, size_min, size_max, **options).fit(X)


def compute_squared_distances(X, model):
    return cdist(X, model.cluster_centers_, "sqeuclidean")


def assert_optimal(X, model):
    cost = compute_squared_distances(X, model)
    limits = {"min_counts": model.size_min or 0, "max_counts": model.size_max}
    assert qm.verify(cost, model.labels_, **limits)
    assert model.inertia_ == pytest.approx(cost[range(len(X)), model.labels_].sum(), 1e-12, 0)


@parametrize_with_checks(
    [KMeansConstrained(n_init=2), KMeansConstrained(2, 1, 1000, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "as in KMeans, the random starts differ"
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_iris_reaches_the_known_optimum():
    model = KMeansConstrained(3, 50, 50, random_state=0).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(81.2778, abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize(
    ("row_count", "dimension", "n_clusters", "size_min", "size_max"),
    [
        (7, 1, 1, None, None),
        (6, 2, 6, 1, 1),
        (90, 2, 3, 30, None),
        (90, 5, 3, None, 31),
        (90, 2, 4, [40, 0, 10, 0], [50, 0, np.inf, 7]),
        (500, 17, 70, 5, 9),
        (20_000, 4, 13, 1400, 1600),
    ],
)
def test_labels_are_optimal_for_the_final_centers(
    row_count, dimension, n_clusters, size_min, size_max, max_iter, dtype
):
    X = draw_blobs(row_count, dimension).astype(dtype)
    model = fit_model(X, n_clusters, size_min, size_max, max_iter=max_iter)
    assert model.cluster_centers_.dtype == model.transform(X).dtype == dtype
    assert 1 <= model.n_iter_ <= max_iter
    assert_optimal(X, model)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_every_iteration_matches_a_reference_implementation():
    X = draw_blobs(120)
    centers = X[:4]
    for iterations in range(1, 6):
        _, columns = linear_sum_assignment(cdist(X, centers, "sqeuclidean").repeat(30, axis=1))
        centers = np.array([X[columns // 30 == j].mean(axis=0) for j in range(4)])
        model = fit_model(X, 4, 30, 30, init=X[:4], max_iter=iterations, tol=0)
        assert_allclose(model.cluster_centers_, centers)


DISTRIBUTIONS = {
    "plane": lambda rng, n: rng.normal(size=(n, 2)),
    "many_dimensions": lambda rng, n: rng.normal(size=(n, 37)).astype(np.float32),
    "separated": lambda rng, n: (
        50 * rng.normal(size=(9, 3))[rng.geometric(0.3, n) % 9] + rng.normal(size=(n, 3))
    ),
    "below_float32_resolution": lambda rng, n: (
        1e7 * rng.integers(3, size=(n, 1)) + rng.normal(size=(n, 2))
    ),
    "far_from_origin": lambda rng, n: 1e9 + rng.normal(size=(n, 3)),
    "heavy_tails": lambda rng, n: rng.standard_cauchy((n, 2)) ** 3,
    "beyond_float32_range": lambda rng, n: (
        rng.normal(size=(n, 2)) * np.where(np.arange(n) == n - 1, 1e100, 1)[:, None]
    ),
    "binary": lambda rng, n: 1.0 * (rng.random((n, 12)) < 0.2),
    "distinct_binary": lambda rng, n: 1.0 * (rng.random((n, 40)) < 0.3),
    "zero_inflated": lambda rng, n: rng.exponential(size=(n, 5)) * (rng.random((n, 5)) < 0.2),
}


@pytest.mark.parametrize("limits", [(150, 150), (135, 165), (None, 170), (120, None)])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_steps_that_skip_rows_are_optimal(rng, distribution, limits):
    X = DISTRIBUTIONS[distribution](rng, 3000)
    for max_iter in (1, 2, 5, 14):
        assert_optimal(X, fit_model(X, 20, *limits, init=X[:20], max_iter=max_iter, tol=0))


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_unconstrained_fit_matches_scikit_learn(tol):
    X = draw_blobs(3000)
    actual, expected = fit_model(X, 7, init=X[:7], tol=tol), KMeans(7, init=X[:7], tol=tol).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.transform(X), expected.transform(X))
    assert actual.n_iter_ == expected.n_iter_


def test_init_and_n_init():
    X = draw_blobs(300)
    assert fit_model(X, 9, 30, n_init=20).inertia_ < fit_model(X, 9, 30).inertia_
    assert_optimal(X, fit_model(X, 9, 30, init="random", n_init="auto"))
    called = fit_model(X, 3, 90, init=lambda X, n_clusters, random_state: X[:n_clusters])
    assert_array_equal(called.labels_, fit_model(X, 3, 90, init=X[:3].tolist()).labels_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_result_is_independent_of_n_jobs(dtype):
    X = draw_blobs(40_000, 24).astype(dtype)
    one, *others = (fit_model(X, 7, 5000, 6000, max_iter=6, n_jobs=n) for n in (1, 2, 5, -1, -2))
    for other in others:
        assert (other.inertia_, other.score(X)) == (one.inertia_, one.score(X))
        for name in ("labels_", "cluster_centers_", "prices_"):
            assert_array_equal(getattr(other, name), getattr(one, name))


def test_predict_labels_each_row_by_itself():
    model, new = fit_model(draw_blobs(2000), 4, 500, 500), draw_blobs(2100)[-100:]
    labels = model.predict(new)
    assert_array_equal(
        labels, np.argmin(compute_squared_distances(new, model) + model.prices_, axis=1)
    )
    assert_array_equal(labels, [model.predict([row])[0] for row in new])


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_predict_gives_a_row_the_same_label_in_any_batch(rng, distribution):
    X = DISTRIBUTIONS[distribution](rng, 3000)
    model = fit_model(X, 20, 150, 150, max_iter=2)
    expected = np.concatenate([model.predict(batch) for batch in np.split(X, 50)])
    assert_array_equal(model.predict(X), expected)


def test_predict_within_limits():
    model, new = fit_model(draw_blobs(100), 4, 20, 30), draw_blobs(100, seed=1)
    cost = compute_squared_distances(new, model)
    assert qm.verify(cost, model.predict(new, "init", "init"), min_counts=20, max_counts=30)
    assert qm.verify(cost[:8], model.predict(new[:8], size_max=2), max_counts=2)
    assert_array_equal(model.predict(new, None, None), cost.argmin(axis=1))
    with pytest.raises(qm.InfeasibleError, match="80 rows in 4 clusters, but X has only 8"):
        model.predict(new[:8], size_min="init")


def test_pipeline_grid_search_and_pickle():
    table = load_iris(as_frame=True).data
    pipeline = make_pipeline(StandardScaler(), KMeansConstrained(size_min=10, random_state=0))
    search = GridSearchCV(pipeline, {"kmeansconstrained__n_clusters": [2, 4]}, cv=3).fit(table)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_array_equal(best.predict(table), search.predict(table))
    assert list(best.get_feature_names_out()) == [f"kmeansconstrained{j}" for j in range(4)]


def copy_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pa.table(pl.DataFrame(X)),
        xr.DataArray,
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.asarray,
        copy_unaligned,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.uint8),
        lambda X: X.repeat(2, axis=0)[::2],
    ],
)
def test_layouts_and_types(convert):
    X = load_digits().data[:400]
    X.flags.writeable = False
    expected, model = fit_model(X, 5, 80), fit_model(convert(X), 5, 80, copy_x=False)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(convert(X)), expected.predict(X))


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("f8", 1, 1e9), ("f8", 1e9, 0), ("f8", 1e-9, 0), ("f4", 1e25, 0), ("f4", 1e-25, 0)],
)
def test_labels_are_invariant_to_scale_and_offset(dtype, scale, offset):
    X = draw_blobs(600)
    moved = (X * scale + offset).astype(dtype)
    model = fit_model(moved, 5, 100, 130)
    assert_optimal(moved, model)
    assert_array_equal(model.labels_, fit_model(X, 5, 100, 130).labels_)


def test_reassigned_outlier_leaves_no_rounding_error_in_the_mean():
    X = np.array([[0.1], [0.2], [0.3], [1e20], [1.5e20]])
    assert_allclose(
        fit_model(X, 2, init=[[0], [2.1e20]], tol=0).cluster_centers_, [[0.2], [1.25e20]]
    )


@pytest.mark.parametrize("limits", [(None, None), (50, None), (None, 130), (120, 120)])
@pytest.mark.parametrize("distinct", [1, 3, 12])
def test_duplicate_points_converge(distinct, limits):
    X = draw_blobs(distinct).repeat(600 // distinct, axis=0)
    model = fit_model(X, 5, *limits, tol=0)
    assert_optimal(X, model)
    assert model.n_iter_ < 50


def test_fit_terminates_when_most_points_are_at_the_origin():
    # About 720 equal rows are tied between the clusters that they fill.
    rng = np.random.default_rng(5)
    X = rng.normal(size=(1_200, 3)) * (rng.random((1_200, 1)) < 0.4)
    model = KMeansConstrained(12, None, 130, random_state=5).fit(X)
    sizes = np.bincount(model.labels_)
    assert len(sizes) <= 12
    assert sizes.max() <= 130
    assert_optimal(X, model)


@pytest.mark.parametrize("init", ["k-means++", "random", np.zeros((6, 1))])
def test_more_clusters_than_distinct_points_reach_zero_inertia(init):
    X = np.repeat([[0.0], [10.0], [100.0]], [2, 2, 8], axis=0)
    assert KMeansConstrained(6, 2, 2, init=init, random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("limits", [(5, 5), (5, None), (None, 5), (4, 7)])
def test_one_start_finds_a_clustering_of_zero_inertia(rng, limits, dtype):
    """Every cluster is built from copies of one point, and several share a point."""
    for _ in range(20):
        distinct = rng.normal(size=(6, 3)).astype(dtype)
        centers = distinct.repeat(rng.integers(1, 5, 6), axis=0)
        sizes = rng.integers(limits[0] or 1, limits[1] or 9, len(centers), endpoint=True)
        X = rng.permutation(centers.repeat(sizes, axis=0))
        assert fit_model(X, len(centers), *limits).inertia_ == 0


def test_frequent_point_gets_a_center_for_each_cluster_that_it_fills(rng):
    groups = 100 * np.eye(4).repeat(20, axis=0) + rng.normal(size=(80, 4))
    X = np.concatenate([groups, np.zeros((120, 4))])
    expected = 20 * groups.reshape(4, 20, 4).var(axis=1).sum()
    for seed in range(5):
        assert fit_model(X, 10, None, 20, random_state=seed).inertia_ == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_equal_initial_centers_are_separated(dtype):
    X = np.tile([[0], [1], [1], [0]], (5, 1)).astype(dtype)
    model = fit_model(X, 2, 10, 10, init=[[0.5], [0.5]])
    assert model.inertia_ == 0
    assert fit_model(X, 2, 10, 10, init=[[0.5], [0.5]], max_iter=1).n_iter_ == 1


def test_callable_init_cannot_change_x(rng):
    def modify_and_select(X, n_clusters, random_state):
        assert_array_equal(X, expected)
        random_state.shuffle(X)
        X *= 2
        return X[:n_clusters]

    X = rng.random((30, 2))
    expected = X.copy()
    model = fit_model(X, 3, init=modify_and_select, n_init=3, copy_x=False)
    assert_array_equal(X, expected)
    assert_optimal(X, model)


def test_empty_clusters_are_relocated():
    X = draw_blobs(200)
    model = fit_model(X, 4, None, 150, init=[X[0], X[1], [1e3] * 3, [-1e3] * 3])
    assert_optimal(X, model)
    assert np.bincount(model.labels_, minlength=4).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size_min": 4}, qm.InfeasibleError, "12 rows in 3 clusters, but X has only 10"),
        ({"size_max": [3, 2, 4]}, qm.InfeasibleError, "room for 9 rows .* X has 10"),
        ({"size_min": [0, 5, 0], "size_max": 4}, qm.InfeasibleError, "cluster 1 .* 5, .* 4"),
        ({"size_min": 2**62}, qm.InfeasibleError, str(3 * 2**62)),
        ({"size_min": -1}, ValueError, "size_min.* negative"),
        ({"size_max": 4.5}, ValueError, "size_max.* an integer"),
        ({"size_max": [5, 5]}, ValueError, r"size_max .* shape \(3,\)"),
        ({"size_max": "five"}, TypeError, "size_max"),
        ({"n_clusters": 11}, ValueError, "n_samples=10 .* n_clusters=11"),
        ({"init": np.zeros((2, 3))}, ValueError, r"init .* \(3, 3\), not \(2, 3\)"),
        ({"init": np.full((3, 3), np.nan)}, ValueError, r"init\[0, 0\] is NaN"),
        ({"init": "best"}, ValueError, "'init' parameter"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_parameters(options, error, message):
    with pytest.raises(error, match=message):
        KMeansConstrained(**{"n_clusters": 3} | options).fit(draw_blobs(10))


@pytest.mark.parametrize(
    ("value", "description"),
    [
        (np.nan, "NaN"),
        (-np.inf, "infinity"),
        (1e200, "1e.200, too large"),
        (np.ma.masked, "masked"),
    ],
)
def test_bad_coordinates_are_named(value, description):
    model, X = fit_model(draw_blobs(10), 2), np.ma.asarray(draw_blobs(10))
    X[7, 1] = value
    for method in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match=rf"X\[7, 1\] is {description}"):
            method(X)


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_keyboard_interrupt_stops_a_run_of_lloyds_algorithm():
    """Uninterrupted, this is one native call of many seconds."""
    X = np.random.default_rng(0).random((400_000, 8))
    assert interrupt_at_poll(lambda: fit_model(X, 100, 4000, init=X[:100], tol=0, n_jobs=1), 4)


def test_verbose_shows_a_bar(capsys):
    fit_model(draw_blobs(50), 3, n_init=4)
    assert capsys.readouterr() == ("", "")
    fit_model(draw_blobs(50), 3, n_init=4, verbose=True)
    shown = capsys.readouterr().err
    assert "4/4" in shown and "inertia=" in shown


def test_missing_scikit_learn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ImportError, match=r"quotamatch\[cluster\]"):
        importlib.reload(qm.cluster)
