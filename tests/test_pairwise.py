"""`PairwiseCost`: its entries, its bad input, and the calls that accept it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import quotamatch as qm

SCIPY_METRICS = ["sqeuclidean", "euclidean", "cityblock", "cosine", "mahalanobis"]
METRICS = [*SCIPY_METRICS, "inner_product", "haversine"]


def draw_points(rng, metric, count, dimension):
    if metric == "haversine":
        return rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (count, 2))
    return rng.normal(size=(count, dimension)) * np.geomspace(1, 30, dimension)


def draw_cost(metric, shape, seed=0, **options):
    rng = np.random.default_rng(seed)
    return qm.PairwiseCost(*(draw_points(rng, metric, n, 3) for n in shape), metric, **options)


def compute_reference(X, Y, metric):
    if metric == "inner_product":
        return X @ Y.T
    return haversine_distances(X, Y) if metric == "haversine" else cdist(X, Y, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_entries_match_source_library(metric):
    rng = np.random.default_rng(0)
    for _ in range(40):
        dimension = rng.choice([1, 2, 3, 7, 20])
        X, Y = (draw_points(rng, metric, n, dimension) for n in rng.integers(15, 300, 2))
        expected = compute_reference(X, Y, metric)
        actual = np.asarray(qm.PairwiseCost(X, Y, metric))
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-15 * expected.max())


@pytest.mark.parametrize("metric", METRICS)
def test_entries_are_bit_identical_in_every_position(metric):
    rng = np.random.default_rng(1)
    X, Y = draw_points(rng, metric, 37, 5), draw_points(rng, metric, 29, 5)
    cost = qm.PairwiseCost(np.tile(X, (3, 1)), np.tile(Y, (3, 1)), metric)
    matrix = np.asarray(cost)
    np.testing.assert_array_equal(matrix, np.tile(matrix[:37, :29], (3, 3)))
    for key in [np.s_[:, :], np.s_[3], np.s_[-1, 2], np.s_[[4, 0], [7, 7]], np.s_[::2, [1, 5]]]:
        np.testing.assert_array_equal(cost[key], matrix[key])


@pytest.mark.parametrize("metric", [x for x in METRICS if x != "inner_product"])
def test_duplicate_points_have_distance_zero(metric):
    X = draw_points(np.random.default_rng(2), metric, 50, 6)
    assert not np.asarray(qm.PairwiseCost(X, X[::-1], metric))[::-1].diagonal().any()


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cityblock", "mahalanobis"])
@pytest.mark.parametrize("offset", [1e9, 2**60], ids=["float", "int64"])
def test_translation_loses_no_accuracy(metric, offset):
    X, Y = np.random.default_rng(3).integers(0, 9, (2, 40, 3))
    actual = np.asarray(qm.PairwiseCost(X + offset, Y + offset, metric))
    np.testing.assert_allclose(actual, cdist(X, Y, metric), rtol=1e-13)


def test_mahalanobis_accepts_singular_asymmetric_and_badly_scaled_vi():
    rng = np.random.default_rng(4)
    X, Y = rng.normal(size=(2, 30, 3))
    factor, scales = rng.normal(size=(3, 2)), np.array([1e-9, 1, 1e9])
    for VI in [factor @ factor.T, np.eye(3) + np.eye(3, k=1)]:
        cost = qm.PairwiseCost(
            X * scales, Y * scales, "mahalanobis", VI=VI / np.outer(scales, scales)
        )
        np.testing.assert_allclose(np.asarray(cost), cdist(X, Y, "mahalanobis", VI=VI), rtol=1e-10)


def test_max_distance_allows_equality():
    for metric, max_distance in [("sqeuclidean", 25), ("euclidean", 5), ("cityblock", 7)]:
        cost = qm.PairwiseCost([[0, 0]], [[3, 4], [3, 4.001]], metric, max_distance=max_distance)
        assert np.asarray(cost).tolist() == [[max_distance, np.inf]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("maximize", [False, True])
def test_every_entry_point_agrees_with_the_matrix(metric, maximize):
    for shape in [(30, 30), (20, 45), (45, 20)]:
        cost = draw_cost(metric, shape)
        matrix = np.asarray(cost)
        expected = pytest.approx(matrix[linear_sum_assignment(matrix, maximize)].sum(), rel=1e-14)
        assert matrix[qm.linear_sum_assignment(cost, maximize)].sum() == expected
        rows, columns = qm.linear_sum_assignment_batch([matrix, cost], maximize)
        assert matrix[rows[1], columns[1]].sum() == expected
    cost = draw_cost(metric, (6000, 9))
    result = qm.assign(cost, maximize=maximize)
    assert result.total == pytest.approx(qm.assign(np.asarray(cost), maximize=maximize).total)
    assert qm.verify(cost, result.labels, maximize=maximize)
    assert not qm.verify(cost, np.roll(result.labels, 1), maximize=maximize)
    assert qm.assign_batch([cost], maximize=maximize)[0].total == pytest.approx(result.total)


def test_empty_point_sets_are_solved():
    cost = qm.PairwiseCost(np.empty((0, 2)), np.eye(2))
    assert np.asarray(cost).shape == (0, 2)
    assert qm.linear_sum_assignment(cost)[0].size == qm.assign(cost).labels.size == 0


def test_reject_cost_beyond_float64_is_solved():
    result = qm.assign(qm.PairwiseCost([0, 5], [1]), max_counts=1, reject=2**60 + 1)
    assert result.labels.tolist() == [0, -1]


def test_tables_give_names_and_are_aligned_by_column():
    homes = pd.DataFrame({"x": [0, 9], "y": [5, 0]}, index=["ann", "bob"])
    schools = pd.DataFrame({"y": [0, 5], "x": [9, 0]}, index=["east", "west"])
    cost = pickle.loads(pickle.dumps(qm.PairwiseCost(homes, schools)))
    assert qm.assign(cost).named_labels().to_dict() == {"ann": "west", "bob": "east"}
    scores = qm.PairwiseCost(homes.x, schools.x, "cityblock", max_distance=1)
    with pytest.raises(qm.InfeasibleError, match=r"'east'|'ann'"):
        qm.assign(scores, {"west": 0, "east": 2})


def test_points_are_copied_from_any_layout():
    X = np.random.default_rng(5).random((20, 6)).astype(">f4")[::-1, ::2]
    expected, cost = cdist(X, X, "sqeuclidean"), qm.PairwiseCost(X, X.tolist())
    X[:] = np.nan
    np.testing.assert_allclose(np.asarray(cost), expected, rtol=1e-15)


SQUARE = [[0.0, 1.0], [1.0, 0.5]]
MASKED = np.ma.masked_equal(SQUARE, 0.5)
NAMED = pd.DataFrame({"age": [1, np.nan]}, index=["ann", "bob"])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SQUARE, [[0, 0], [np.nan, 0]]), {}, r"Y\[1, 0\] is NaN"),
        (([[0, -np.inf]], SQUARE), {}, r"X\[0, 1\] is -inf"),
        ((MASKED, SQUARE), {}, r"X\[1, 1\] is masked"),
        ((NAMED, [1]), {}, r"X\['bob', 'age'\] is NaN"),
        (([["a"]], [1]), {}, "X must hold real numbers"),
        ((SQUARE, [1, 2]), {}, "same number of columns, not 2 and 1"),
        ((np.zeros((2, 2, 2)), SQUARE), {}, r"X must have shape .* not \(2, 2, 2\)"),
        ((SQUARE, SQUARE, "manhattan"), {}, "metric must be one of .* not 'manhattan'"),
        ((SQUARE, [[1, 1], [0, 0]], "cosine"), {}, "row 1 of Y is a zero vector"),
        (([[48.9, 2.4]], SQUARE, "haversine"), {}, "radians, but the latitude in row 0 of X"),
        (([[1.3, 103.8]], SQUARE, "haversine"), {}, "radians, but the longitude"),
        (([0], [0], "haversine"), {}, "needs 2 columns"),
        (([1e200], [-1e200]), {}, "overflow"),
        (([1e200], [1e200], "inner_product"), {}, "overflow"),
        (([2**60], [0]), {}, r"beyond 2\*\*53"),
        ((SQUARE, SQUARE), {"max_distance": np.nan}, "max_distance must be at least 0"),
        ((SQUARE, SQUARE), {"max_distance": "1"}, "max_distance must be a number"),
        ((SQUARE, SQUARE, "inner_product"), {"max_distance": 1}, "cannot be combined"),
        ((SQUARE, SQUARE), {"VI": np.eye(2)}, "VI applies only"),
        ((SQUARE, SQUARE, "mahalanobis"), {"VI": np.eye(3)}, r"VI must have shape \(2, 2\)"),
        ((SQUARE, SQUARE, "mahalanobis"), {"VI": [[1, 2], [2, 1]]}, "positive semidefinite"),
        (([[0, 1]], [[1, 0]], "mahalanobis"), {}, "at least 3 points"),
        (([[0, 7], [1, 7]], [[3, 7]], "mahalanobis"), {}, "singular: column 1"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qm.PairwiseCost(*arguments, **options)


@pytest.mark.parametrize("solve", [qm.assign, qm.linear_sum_assignment])
def test_max_distance_with_maximize_raises(solve):
    with pytest.raises(ValueError, match="cannot be combined with maximize=True"):
        solve(qm.PairwiseCost(SQUARE, SQUARE, max_distance=9), maximize=True)
