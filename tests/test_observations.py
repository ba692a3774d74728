"""Observations keep their meaning in every dtype and container."""

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import stats

import quotamatch as qm

LINE = np.outer([1, 3], [1, 3])
MANIFOLD_MODELS = {
    "simplex": [stats.dirichlet([20, 3, 4]), stats.dirichlet([4, 3, 20])],
    "sphere": [stats.vonmises_fisher(mean, 50) for mean in ([0, 0.6, 0.8], [1, 0, 0])],
    "line": [
        stats.multivariate_normal([mean, 3 * mean], LINE, allow_singular=True) for mean in (90, 110)
    ],
}


@pytest.mark.parametrize("manifold", MANIFOLD_MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_rounded_observations_stay_in_the_support(rng, manifold, dtype):
    models = MANIFOLD_MODELS[manifold]
    X = np.concatenate([model.rvs(30, random_state=rng) for model in models]).astype(dtype)
    expected = np.repeat([0, 1], 30)
    for observations in (X, X.astype(np.float64)):
        assert_array_equal(qm.match(observations, models, reject=-500).labels, expected)
        assert_array_equal(qm.match_batch([observations], models)[0].labels, expected)


@pytest.mark.parametrize(
    ("manifold", "point"),
    [("simplex", [0.2, 0.3, 0.5]), ("sphere", [0, 0.6, 0.8]), ("line", [100.1, 300.3])],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_error_beyond_rounding_is_outside_the_support(manifold, point, dtype):
    X = np.array([point, point])
    X[1, -1] *= 1.001
    labels = qm.match(X.astype(dtype), MANIFOLD_MODELS[manifold][:1], reject=-500).labels
    assert labels.tolist() == [0, -1]


def test_implied_last_coordinate_of_a_dirichlet_is_not_negative():
    X = np.float32([[0.1, 0.9], [0.6, 0.4]])  # The second row sums to more than 1.
    assert qm.match(X, [stats.dirichlet([2, 2, 1])]).labels.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32, np.float64, object])
@pytest.mark.parametrize("family", [stats.multivariate_hypergeom, stats.dirichlet_multinomial])
def test_counts_of_any_dtype(family, dtype):
    models = [family([5, 5, 5], 5), family([9, 3, 3], 5)]
    X = np.array([[1, 2, 2], [5, 0, 0]])
    result = qm.match(X.astype(dtype), models)
    assert result.labels.tolist() == [0, 1]
    assert result.total == pytest.approx(models[0].logpmf(X[0]) + models[1].logpmf(X[1]))


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (stats.multivariate_hypergeom([5, 5], 4), [[2, 2], [1.5, 2.5], [-1, 5]]),
        (stats.dirichlet_multinomial([5, 5], 4), [[2, 2], [1.5, 2.5], [-1, 5]]),
        (stats.random_table([1, 1], [1, 1]), [np.eye(2), np.full((2, 2), 0.5), -np.eye(2)]),
    ],
)
def test_fractional_and_negative_counts_are_outside_the_support(model, X):
    assert qm.match(X, [model], reject=-99).labels.tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    "build_model",
    [
        lambda loc, j: stats.poisson(2 + 6 * j, loc),
        lambda loc, j: stats.geom(0.5 - 0.4 * j, loc),
        lambda loc, j: stats.norm(loc + 9 * j),
    ],
)
def test_large_integers_are_exact_relative_to_an_integer_loc(build_model):
    offsets = np.array([9, 1, 8, 2])
    expected, actual = (
        qm.match(offsets + loc, [build_model(loc, j) for j in (0, 1)]) for loc in (0, 2**60)
    )
    assert actual.labels.tolist() == [1, 0, 1, 0]
    assert actual.total == pytest.approx(expected.total)


@pytest.mark.parametrize(
    ("column", "is_numeric"),
    [
        *(
            (pd.Series(["a", None], dtype=dtype), False)
            for dtype in ["str", "string", "category", object]
        ),
        *(
            (pd.Series([1, None], dtype=dtype), True)
            for dtype in ["float32", "Float64", "Int8", "int64[pyarrow]", "category"]
        ),
        (pd.Series([True, None], dtype="boolean"), False),
        (pl.Series(["a", None]), False),
        (pl.Series(["a", None], dtype=pl.Categorical), False),
        (pl.Series([1, None]), True),
        (pa.array(["a", None]), False),
        (pa.array([1, None]), True),
    ],
    ids=lambda value: f"{type(value).__module__} {getattr(value, 'dtype', '')}",
)
def test_missing_values_reach_a_density_function(column, is_numeric):
    received = []

    def record_last_value(block):
        received.append(block.flat[-1])
        return np.zeros(len(block))

    build_table = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(column), pa.table)
    for X in (column, build_table({"u": [1.0, 2.0], "v": column})):
        assert qm.match(X, [record_last_value] * 2).counts.tolist() == [1, 1]
    assert len(received) == 4
    assert all(np.isnan(value) if is_numeric else value is None for value in received)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, xr.DataArray, lambda X: pa.table(pl.DataFrame(X))]
)
@pytest.mark.parametrize(
    ("X", "models"),
    [
        (np.float32([[0.1, 0.2, 0.7], [0.7, 0.2, 0.1]]), MANIFOLD_MODELS["simplex"]),
        (
            np.int32([[0, 2], [2, 0]]),
            [stats.multivariate_hypergeom(m, 2) for m in ([9, 2], [2, 9])],
        ),
        (np.eye(2)[::-1], [stats.multivariate_normal(mean) for mean in np.eye(2)]),
    ],
)
def test_tables_are_matched_like_arrays(convert, X, models):
    result = qm.match(convert(X), models)
    assert result.labels.tolist() == [1, 0]
    assert result.total == qm.match(X, models).total


@pytest.mark.parametrize("convert", [pd.Series, lambda named: pd.Series(named).to_xarray()])
def test_distributions_keep_their_names_in_any_container(convert):
    models = convert({"low": stats.norm(0), "high": stats.norm(2)})
    result = qm.match([0.0, 1.5, 2.0], models, {"high": 2, "low": 1})
    assert result.named_labels().tolist() == ["low", "high", "high"]
