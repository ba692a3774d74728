"""`PairwiseCost`: distances between two sets of points, as a matrix that is never stored."""

import math
import numbers
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core import PairwiseMatrix
from .._names import Names, build_names, list_names
from .arrays import Array, Floats, as_array, find_first_entry, flag_large_entries, require_real
from .metrics import (
    NATIVE_METRICS,
    Metric,
    check_distance_range,
    embed_on_sphere,
    normalize_vectors,
    whiten_points,
)
from .tables import as_table, get_axis_names, get_backend

_TRANSLATION_INVARIANT_METRICS = ("sqeuclidean", "euclidean", "cityblock", "mahalanobis")


class PairwiseCost:
    """The distances from each point of `X` to each point of `Y`, in place of a cost matrix.

    It is accepted wherever a matrix is, and gives the optimum over all pairs. Memory is linear in
    the number of points. ``numpy.asarray(cost)`` computes exactly the entries that the solver uses,
    and ``cost[rows, columns]`` computes those of the given pairs.

    Parameters
    ----------
    X : array_like or table, shape (N, d) or (N,)
        The points of the rows. They are copied. A table's index names the rows.
    Y : array_like or table, shape (k, d) or (k,)
        The points of the categories, which a table's index names. If `X` and `Y` have the same
        column names, their columns are aligned by name.
    metric : str, default "sqeuclidean"
        ``"sqeuclidean"``, ``"euclidean"``, ``"cityblock"``, ``"cosine"`` or ``"mahalanobis"``, as
        in SciPy's ``cdist``; ``"inner_product"``; or ``"haversine"``, as in scikit-learn, on
        latitude and longitude in radians.
    max_distance : float, default inf
        A pair whose entry exceeds this is forbidden. For ``"sqeuclidean"`` it is therefore a
        squared distance. It cannot be combined with ``"inner_product"`` or ``maximize=True``.
    VI : array_like, shape (d, d), optional
        The inverse covariance for ``"mahalanobis"``. By default, that of `X` and `Y` together.

    Attributes
    ----------
    shape : tuple of int
        ``(N, k)``.
    metric, max_distance
        As given.

    Raises
    ------
    ValueError, TypeError
        For bad input, such as a NaN coordinate, a zero vector under ``"cosine"``, or degrees under
        ``"haversine"``.

    Examples
    --------
    >>> import quotamatch as qm
    >>> cost = qm.PairwiseCost([[0, 0], [3, 0]], [[3, 4], [0, 1], [9, 9]], "euclidean")
    >>> rows, columns = qm.linear_sum_assignment(cost)
    >>> columns.tolist(), cost[rows, columns].tolist()
    ([1, 0], [1.0, 4.0])
    """

    __slots__ = ("_matrix", "_max_distance", "_metric", "_names", "_points")

    ndim = 2
    dtype = np.dtype(np.float64)

    def __init__(
        self,
        X: Any,
        Y: Any,
        metric: Metric = "sqeuclidean",
        *,
        max_distance: float = math.inf,
        VI: Any = None,
    ) -> None:
        _check_options(metric, max_distance, VI)
        (X, row_names), (Y, column_names) = _read_points(X, "X"), _read_points(Y, "Y")
        Y = _align_coordinates(X, row_names, Y, column_names)
        X, Y = _convert_exactly(X, Y, metric)
        if metric == "mahalanobis":
            X, Y = whiten_points(X, Y, VI)
        elif metric in ("cosine", "haversine"):
            embed_points = normalize_vectors if metric == "cosine" else embed_on_sphere
            X, Y = embed_points(X, "X", row_names), embed_points(Y, "Y", column_names)
        check_distance_range(X, Y, NATIVE_METRICS[metric])
        names = build_names(row_names.index, column_names.index, row_names.backend)
        self.__setstate__(((X, Y), metric, float(max_distance), names))

    def __getstate__(self) -> tuple[tuple[Floats, Floats], Metric, float, Names]:
        return self._points, self._metric, self._max_distance, self._names

    def __setstate__(self, state: tuple[tuple[Floats, Floats], Metric, float, Names]) -> None:
        self._points, self._metric, self._max_distance, self._names = state
        self._matrix = PairwiseMatrix(*self._points, NATIVE_METRICS[self.metric], self.max_distance)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.shape

    @property
    def metric(self) -> Metric:
        return self._metric

    @property
    def max_distance(self) -> float:
        return self._max_distance

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a PairwiseCost stores no matrix, so copy=False is impossible")
        return np.asarray(self._matrix.materialize(0), dtype)

    def __getitem__(self, key: Any) -> Any:
        """Compute the entries that NumPy would select from the matrix."""
        row_count, column_count = self.shape
        expand_indices = partial(np.broadcast_to, shape=self.shape)
        rows = expand_indices(np.arange(row_count, dtype=np.int64)[:, None])[key]
        columns = expand_indices(np.arange(column_count, dtype=np.int64))[key]
        return self._matrix.compute_entries(rows.ravel(), columns.ravel()).reshape(rows.shape)[()]

    def __repr__(self) -> str:
        limit = f", max_distance={self.max_distance}" if self.max_distance < math.inf else ""
        return f"PairwiseCost(shape={self.shape}, metric={self.metric!r}{limit})"


def unwrap_pairwise(cost: PairwiseCost, maximize: bool) -> tuple[PairwiseMatrix, Names]:
    """Return the matrix that the core reads, and its names."""
    if maximize and cost.max_distance < math.inf:
        raise ValueError(f"max_distance={cost.max_distance} cannot be combined with maximize=True")
    return cost._matrix, cost._names


def _check_options(metric: Metric, max_distance: float, VI: Any) -> None:
    if not isinstance(metric, str) or metric not in NATIVE_METRICS:
        choices = ", ".join(map(repr, NATIVE_METRICS))
        raise ValueError(f"metric must be one of {choices}, not {metric!r}")
    if not isinstance(np.asarray(max_distance)[()], numbers.Real):
        raise TypeError(f"max_distance must be a number, not {max_distance!r}")
    if not max_distance >= 0:
        raise ValueError(f"max_distance must be at least 0, not {max_distance}")
    if metric == "inner_product" and max_distance < math.inf:
        raise ValueError(f"max_distance={max_distance} cannot be combined with metric={metric!r}")
    if VI is not None and metric != "mahalanobis":
        raise ValueError(f"VI applies only to metric='mahalanobis', not to {metric!r}")


def _read_points(value: Any, argument: str) -> tuple[Array, Names]:
    """Return a matrix of finite coordinates, and the names of its rows and columns."""
    if (table := as_table(value)) is not None:
        value = table
    points = as_array(value, argument, numeric_columns=True)
    if points.ndim not in (1, 2) or points.shape[1:] == (0,):
        raise ValueError(
            f"{argument} must have shape (points, coordinates) or (points,), with at least one "
            f"coordinate, not {points.shape}"
        )
    row_names, column_names, *_ = *get_axis_names(value), None, None
    names = build_names(row_names, column_names, get_backend(value))
    points = points[:, None] if points.ndim == 1 else points
    values = require_real(np.asarray(np.ma.filled(points, 0)), argument)
    is_masked = np.ma.getmaskarray(points)
    if (is_invalid := is_masked | ~np.isfinite(values.astype(np.float64, copy=False))).any():
        row, column = index = find_first_entry(argument, is_invalid)[1]
        found = "masked" if is_masked[index] else str(values[index]).replace("nan", "NaN")
        raise ValueError(
            f"{argument}[{names.row(row)}, {names.category(column)}] is {found}: the coordinate "
            f"in row {row}, column {column} must be a finite number"
        )
    return values, names


def _align_coordinates(X: Array, row_names: Names, Y: Array, column_names: Names) -> Array:
    """Return `Y` with its columns in the order of those of `X`."""
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"X and Y must have the same number of columns, not {X.shape[1]} and {Y.shape[1]}"
        )
    expected, actual = (list_names(x.categories or ()) for x in (row_names, column_names))
    if set(expected) == set(actual) and len(set(actual)) == Y.shape[1]:
        return Y[:, [actual.index(name) for name in expected]]
    return Y


def _convert_exactly(X: Array, Y: Array, metric: Metric) -> tuple[Floats, Floats]:
    """Return float64 copies. Integers beyond 2**53, such as timestamps, are translated first."""
    if _has_large_integers(X) or _has_large_integers(Y):
        if metric in _TRANSLATION_INVARIANT_METRICS and "f" not in (X.dtype.kind, Y.dtype.kind):
            X, Y = X.astype(object), Y.astype(object)
            origin = np.concatenate([X, Y]).min(axis=0)
            X, Y = X - origin, Y - origin
        if _has_large_integers(X) or _has_large_integers(Y):
            raise ValueError(
                "X or Y has integer coordinates beyond 2**53, which float64 would round; "
                "convert them with astype(float) to accept that"
            )
    return X.astype(np.float64, order="C"), Y.astype(np.float64, order="C")


def _has_large_integers(points: Array) -> bool:
    return points.dtype.kind in "iuO" and bool(flag_large_entries(points.astype(np.float64)).any())
