"""Map points into a space in which their metric is one that the core computes."""

from typing import Any, Literal

import numpy as np

from .._names import Names
from .arrays import Floats, as_unmasked, find_first_entry, require_real

type Metric = Literal[
    "sqeuclidean", "euclidean", "cityblock", "cosine", "mahalanobis", "inner_product", "haversine"
]

#: The core's metric for each public one.
NATIVE_METRICS = {
    "sqeuclidean": "sqeuclidean",
    "euclidean": "euclidean",
    "cityblock": "cityblock",
    "cosine": "cosine",
    "mahalanobis": "euclidean",
    "inner_product": "inner_product",
    "haversine": "great_circle",
}

# float32 rounds pi / 2 upward, so the limits on angles allow for its rounding.
_ANGLE_LIMITS = np.array([0.5, 2.0]) * np.pi * (1 + 2.0**-23)
# An eigenvalue of `VI` this far below zero, relative to the largest, is not a rounding error.
_MAX_RELATIVE_NEGATIVE_EIGENVALUE = 1e-6


def normalize_vectors(points: Floats, argument: str, names: Names) -> Floats:
    """Return `points` scaled to unit length."""
    magnitudes = np.abs(points).max(axis=1, keepdims=True)
    if not magnitudes.all():
        raise ValueError(
            f"row {names.row(int(magnitudes.argmin()))} of {argument} is a zero vector, "
            "for which metric='cosine' is undefined"
        )
    scaled = points / magnitudes
    unit_vectors: Floats = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    return unit_vectors


def embed_on_sphere(points: Floats, argument: str, names: Names) -> Floats:
    """Return the unit vectors of `points`, which are latitudes and longitudes in radians."""
    if points.shape[1] != 2:
        raise ValueError(
            "metric='haversine' needs 2 columns, latitude and longitude in radians, "
            f"but {argument} has {points.shape[1]}"
        )
    if (is_out_of_range := np.abs(points) > _ANGLE_LIMITS).any():
        row, column = find_first_entry(argument, is_out_of_range)[1]
        angle, limit = [("latitude", "pi / 2"), ("longitude", "2 pi")][column]
        raise ValueError(
            f"metric='haversine' needs (latitude, longitude) in radians, but the {angle} in row "
            f"{names.row(row)} of {argument} is {points[row, column]}, whose magnitude exceeds "
            f"{limit}; convert degrees with numpy.radians"
        )
    (latitude_cosines, cosines), (latitude_sines, sines) = np.cos(points).T, np.sin(points).T
    return np.column_stack([latitude_cosines * cosines, latitude_cosines * sines, latitude_sines])


def whiten_points(X: Floats, Y: Floats, VI: Any) -> tuple[Floats, Floats]:
    """Return points whose Euclidean distances are the Mahalanobis distances of `X` and `Y`."""
    points = np.concatenate([X, Y])
    if len(points):
        points -= np.median(points, axis=0)
    factor = _estimate_factor(points) if VI is None else _factorize_metric(VI, points.shape[1])
    # Unlike BLAS, einsum rounds every row alike, so duplicate points stay at distance zero.
    whitened = np.einsum("ij,jk->ik", points, factor)
    return whitened[: len(X)], whitened[len(X) :]


def check_distance_range(X: Floats, Y: Floats, native_metric: str) -> None:
    """Raise `ValueError` if an entry could overflow, because infinity would forbid its pair."""
    if not (len(X) and len(Y)):
        return
    with np.errstate(over="ignore", invalid="ignore"):
        if native_metric == "inner_product":
            terms = np.abs(X).max(axis=0) * np.abs(Y).max(axis=0)
        else:
            terms = np.maximum(X.max(axis=0) - Y.min(axis=0), Y.max(axis=0) - X.min(axis=0))
            terms **= 1 if native_metric == "cityblock" else 2
        if not np.isfinite(terms.sum()):
            raise ValueError(
                "the distances between X and Y overflow float64, as their coordinates reach "
                f"{max(np.abs(X).max(), np.abs(Y).max()):.3g}; scale the points down"
            )


def _estimate_factor(points: Floats) -> Floats:
    """Return F such that F F' is the inverse of the covariance of `points`."""
    point_count, dimension = points.shape
    if point_count <= dimension:
        raise ValueError(
            f"the default VI needs at least {dimension + 1} points in X and Y together, "
            f"but there are {point_count}"
        )
    magnitudes = np.abs(points).max(axis=0)
    magnitudes[magnitudes == 0] = 1
    covariance = np.atleast_2d(np.cov(points / magnitudes, rowvar=False))
    scales, eigenvalues, eigenvectors = _decompose_scaled(covariance)
    if eigenvalues[0] <= 8 * dimension * np.finfo(float).eps * eigenvalues[-1]:
        raise ValueError(
            "the default VI does not exist, because the covariance of X and Y is singular: column "
            f"{np.abs(eigenvectors[:, 0]).argmax()} is constant or a linear combination of the "
            "others; drop it, or pass a pseudo-inverse as VI"
        )
    factor: Floats = eigenvectors / np.sqrt(eigenvalues) / (scales * magnitudes)[:, None]
    return factor


def _factorize_metric(VI: Any, dimension: int) -> Floats:
    """Return F such that F F' is the symmetric part of `VI`."""
    matrix = np.atleast_2d(require_real(as_unmasked(VI, "VI"), "VI").astype(np.float64))
    if matrix.shape != (dimension, dimension):
        raise ValueError(f"VI must have shape {(dimension, dimension)}, not {matrix.shape}")
    if not np.isfinite(matrix).all():
        entry, index = find_first_entry("VI", ~np.isfinite(matrix))
        raise ValueError(f"VI must be finite, but {entry} is {matrix[index]}")
    matrix = matrix / 2 + matrix.T / 2
    min_eigenvalue, max_eigenvalue = np.linalg.eigvalsh(matrix)[[0, -1]]
    if min_eigenvalue < -_MAX_RELATIVE_NEGATIVE_EIGENVALUE * max_eigenvalue:
        raise ValueError(
            f"VI must be positive semidefinite, but it has the eigenvalue {min_eigenvalue:.3g}"
        )
    scales, eigenvalues, eigenvectors = _decompose_scaled(matrix)
    factor: Floats = eigenvectors * np.sqrt(eigenvalues.clip(0)) * scales[:, None]
    return factor


def _decompose_scaled(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Scale `matrix` to a unit diagonal, so that units do not matter, and diagonalize it."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    return scales, *np.linalg.eigh(matrix / np.outer(scales, scales))
