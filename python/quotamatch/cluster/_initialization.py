"""The initial centers of each run of k-means."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_array

from .._core import Distances
from .._inputs.arrays import Array, Floats, as_unmasked
from ._checks import Limits, check_coordinates
from ._duplicates import reserve_centers

# The error that k-means++ may have in a squared distance, relative to the variance of the points.
_MAX_RELATIVE_ERROR = 1e-5


class Dataset:
    """The row-major points of a fit, with the size limits of their clusters."""

    def __init__(self, points: Array, limits: Limits, threads: int) -> None:
        self.points = points
        self.limits = limits
        self.threads = threads

    @cached_property
    def mean(self) -> Floats:
        """The mean point, accumulated in float64."""
        mean: Floats = np.einsum("ij->j", self.points, dtype=np.float64) / len(self.points)
        return mean

    @cached_property
    def variance(self) -> float:
        """The mean variance of a coordinate. `numpy.var` would copy the points."""
        distances = Distances(self.points, self.mean[None], self.threads)
        return distances.predict_inertia(np.zeros(1), None) / self.points.size

    def standardize_points(self) -> Array:
        """Return the points, standardized if k-means++ would lose their distances to rounding.

        It computes ``x.x - 2 x.c + c.c`` in the precision of the points.
        """
        precision = np.finfo(self.points.dtype)
        is_near_origin = (
            np.mean(self.mean**2) * float(precision.eps) <= _MAX_RELATIVE_ERROR * self.variance
        )
        is_in_range = float(precision.tiny) ** 0.5 < self.variance < float(precision.max) ** 0.5
        if is_near_origin and is_in_range:
            return self.points
        centered: Floats = self.points - self.mean
        centered /= np.sqrt(self.variance) or 1.0
        return centered


def generate_initial_centers(
    dataset: Dataset, init: Any, rng: np.random.RandomState
) -> Iterator[Array]:
    """Return an infinite iterator of initial centers."""
    points, cluster_count = dataset.points, len(dataset.limits.lower)
    if callable(init):
        # Each call gets its own copy, which it may modify.
        results = (init(points.copy(), cluster_count, random_state=rng) for _ in count())
        return (_as_centers(result, dataset) for result in results)
    if not isinstance(init, str):
        return repeat(_as_centers(init, dataset))
    if init == "random":
        return _generate_random_centers(dataset, rng)
    return _generate_kmeans_plusplus(dataset, rng)


def _generate_random_centers(dataset: Dataset, rng: np.random.RandomState) -> Iterator[Array]:
    points, (weights, lower, _) = dataset.points, dataset.limits
    shares = None if weights is None else weights / weights.sum()
    replace = shares is not None and int(np.count_nonzero(shares)) < len(lower)
    return (points[rng.choice(len(points), len(lower), replace, shares)] for _ in count())


def _generate_kmeans_plusplus(dataset: Dataset, rng: np.random.RandomState) -> Iterator[Array]:
    weights, lower, upper = dataset.limits
    if weights is None:
        counts = (
            np.minimum(sizes, len(dataset.points)).astype(np.int64) for sizes in (lower, upper)
        )
        center_rows, is_remaining = reserve_centers(dataset.points, *counts)
        weights = None if is_remaining.all() else is_remaining.astype(np.float64)
    else:
        center_rows, weights = np.full(len(lower), -1), weights / weights.max()
    clusters = np.flatnonzero(center_rows < 0)
    if len(clusters) == 0:
        return repeat(dataset.points[center_rows])
    points = dataset.standardize_points()
    squared_norms = np.einsum("ij,ij->i", points, points)
    weights = None if weights is None else weights.astype(points.dtype)

    def draw_centers() -> Array:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            _, center_rows[clusters] = kmeans_plusplus(
                points,
                len(clusters),
                sample_weight=weights,
                x_squared_norms=squared_norms,
                random_state=rng,
            )
        return dataset.points[center_rows]

    return (draw_centers() for _ in count())


def _as_centers(init: Any, dataset: Dataset) -> Array:
    dtype, expected_shape = (
        dataset.points.dtype,
        (len(dataset.limits.lower), dataset.points.shape[1]),
    )
    centers: Array = check_array(as_unmasked(init, "init"), dtype=dtype, ensure_all_finite=False)
    if centers.shape != expected_shape:
        raise ValueError(
            f"init must have shape (n_clusters, n_features) = {expected_shape}, not {centers.shape}"
        )
    check_coordinates(centers, "init")
    return centers
