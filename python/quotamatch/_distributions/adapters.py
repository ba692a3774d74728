"""Adapt SciPy's density methods to blocks with one observation per row.

Every adapter returns ``-inf`` outside the support, where SciPy may raise, and NaN for an
observation that contains NaN.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._inputs.arrays import Array, Floats, flag_large_entries
from .recognizer import get_scipy_class_names

type Method = Callable[[Array], Any]
#: Takes a distribution, its `logpdf` or `logpmf`, and a block of observations.
type Adapter = Callable[[Any, Method, Array], Any]

# The relative error that an observation may have, by the significant bits that it uses: those of
# float32, float16 and bfloat16. The first allows for a normalization computed in float32.
_RELATIVE_ERRORS = {24: 2.0**-19, 11: 2.0**-10, 8: 2.0**-7}
# SciPy's own tolerances, for the sum of a point in the simplex and the norm of a unit vector.
_SIMPLEX_TOLERANCE = 1e-9
_SPHERE_TOLERANCE = 1e-5


@lru_cache
def select_adapter(cls: type) -> Adapter:
    """Return the adapter for a SciPy class or subclass."""
    names = get_scipy_class_names(cls)
    return next((_ADAPTERS[name] for name in _ADAPTERS if name in names), _evaluate_finite)


def count_support_dimensions(distribution: Any) -> int | None:
    """Return the dimension of a support that is a lower-dimensional manifold, or else None."""
    adapter = select_adapter(type(distribution))  # type: ignore[arg-type]
    if adapter is _evaluate_dirichlet:
        return len(distribution.alpha) - 1
    if adapter is _evaluate_on_sphere:
        return int(distribution.dim) - 1
    if adapter is _evaluate_normal and distribution.cov_object.rank < distribution.dim:
        return int(distribution.cov_object.rank)
    return None


def _as_floats(block: Array) -> Floats:
    if block.dtype.kind not in "fiubO":
        raise TypeError(f"observations must be real numbers, not {block.dtype}")
    return block.astype(np.float64, copy=False)


def _as_vectors(block: Array, *dimensions: int) -> Array:
    """Return a matrix with one of `dimensions` columns. SciPy would broadcast any other."""
    vectors = block[:, None] if block.ndim == 1 else block
    if vectors.ndim != 2 or vectors.shape[1] not in dimensions:
        raise ValueError(
            f"expected observations of dimension {dimensions[0]}, got {block.shape[1:]}"
        )
    return vectors


def _estimate_relative_error(points: Floats) -> Floats:
    """Return the rounding error of each row, from the narrowest float type that holds it.

    The result depends on the values alone, so it is the same after a conversion to float64.
    """
    significands = np.frexp(points)[0]
    errors = np.zeros(len(points))
    for bit_count, error in _RELATIVE_ERRORS.items():
        scaled = np.ldexp(significands, bit_count)
        errors[(scaled == np.rint(scaled)).all(axis=1)] = error
    return errors


def _evaluate_where(method: Method, points: Array, in_support: NDArray[np.bool_]) -> Floats:
    """Call `method` on the rows that `in_support` selects."""
    values = np.where(np.isnan(points).reshape(len(points), -1).any(axis=1), np.nan, -np.inf)
    if in_support.any():
        values[in_support] = method(points[in_support])
    return values


def _evaluate_univariate(_: Any, method: Method, block: Array) -> Array:
    # SciPy subtracts an integer `loc` exactly, so integers beyond 2**53 must not be rounded first.
    is_large = block.dtype.kind in "iu" and flag_large_entries(block).any()
    # With a column, array parameters produce extra columns and cannot pair up with the rows.
    values: Array = method(_as_vectors(block if is_large else _as_floats(block), 1))
    return values[:, 0] if values.shape == (len(block), 1) else values


def _evaluate_rows(distribution: Any, method: Method, block: Array) -> Any:
    return method(_as_vectors(_as_floats(block), distribution.dim))


def _evaluate_kde(distribution: Any, method: Method, block: Array) -> Any:
    return method(_as_vectors(_as_floats(block), distribution.d).T)


def _evaluate_normal(distribution: Any, method: Method, block: Array) -> Any:
    """Project the points that only rounding separates from the support of a singular normal."""
    points = _as_vectors(_as_floats(block), distribution.dim)
    if nullity := distribution.dim - distribution.cov_object.rank:
        null_basis = np.linalg.eigh(distribution.cov)[1][:, :nullity]
        residuals = (points - distribution.mean) @ null_basis
        tolerances = _estimate_relative_error(points)[:, None] * (abs(points) @ abs(null_basis))
        is_rounded = (abs(residuals) <= tolerances).all(axis=1, keepdims=True)
        points = np.where(is_rounded, points - residuals @ null_basis.T, points)
    return method(points)


def _evaluate_on_sphere(distribution: Any, method: Method, block: Array) -> Floats:
    points = _as_vectors(_as_floats(block), distribution.dim)
    norms = np.linalg.norm(points, axis=1)
    in_support = abs(norms - 1) <= np.maximum(_estimate_relative_error(points), _SPHERE_TOLERANCE)
    return _evaluate_where(method, points / np.where(in_support, norms, 1)[:, None], in_support)


def _evaluate_dirichlet(distribution: Any, method: Method, block: Array) -> Floats:
    """SciPy takes observations in columns, and raises at a pole."""
    alpha = distribution.alpha
    points = _as_vectors(_as_floats(block), len(alpha), len(alpha) - 1)
    tolerances = np.maximum(_estimate_relative_error(points), _SIMPLEX_TOLERANCE)
    if points.shape[1] < len(alpha):
        points = np.column_stack([points, np.maximum(1 - points.sum(axis=1), 0)])
    sums = points.sum(axis=1)
    in_support = (points >= 0).all(axis=1) & (abs(sums - 1) <= tolerances)
    points = points / np.where(in_support, sums, 1)[:, None]
    is_pole = in_support & ((points == 0) & (alpha < 1)).any(axis=1)
    values = _evaluate_where(lambda rows: method(rows.T), points, in_support & ~is_pole)
    return np.where(is_pole, np.inf, values)


def _evaluate_wishart(distribution: Any, method: Method, block: Array) -> Floats:
    """SciPy takes observations on the last axis."""
    matrices = _as_floats(block).reshape(len(block), distribution.dim, distribution.dim)
    with np.errstate(invalid="ignore"):
        scales = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        correlations = matrices / scales[:, :, None] / scales[:, None, :]
    in_support = np.asarray(np.isfinite(correlations).all(axis=(1, 2)))
    # SciPy's Cholesky factorization can fail on a matrix that is singular up to rounding.
    tolerance = distribution.dim**2 * np.finfo(np.float64).eps
    in_support[in_support] = np.linalg.eigvalsh(correlations[in_support])[:, 0] > tolerance
    return _evaluate_where(lambda rows: method(np.moveaxis(rows, 0, -1)), matrices, in_support)


def _evaluate_counts(_: Any, method: Method, block: Array) -> Floats:
    """Pass counts as int64, which `multivariate_hypergeom` requires."""
    counts = _as_floats(block)
    is_count = (counts >= 0) & (counts < 2.0**63) & (counts == np.floor(counts))
    in_support = np.asarray(is_count.reshape(len(block), -1).all(axis=1))
    return _evaluate_where(lambda rows: method(rows.astype(np.int64)), counts, in_support)


def _evaluate_finite(_: Any, method: Method, block: Array) -> Floats:
    points = _as_floats(block)
    in_support = np.asarray(np.isfinite(points).reshape(len(block), -1).all(axis=1))
    # A direct call leaves the shape of the result to the caller's check.
    return method(points) if in_support.all() else _evaluate_where(method, points, in_support)


_ADAPTERS: dict[str, Adapter] = {
    "rv_generic": _evaluate_univariate,
    "rv_frozen": _evaluate_univariate,
    "_ProbabilityDistribution": _evaluate_univariate,
    "multivariate_normal_frozen": _evaluate_normal,
    "multivariate_t_frozen": _evaluate_rows,
    "gaussian_kde": _evaluate_kde,
    "vonmises_fisher_frozen": _evaluate_on_sphere,
    "dirichlet_frozen": _evaluate_dirichlet,
    "wishart_frozen": _evaluate_wishart,
    "invwishart_frozen": _evaluate_wishart,
    "multinomial_frozen": _evaluate_counts,
    "multivariate_hypergeom_frozen": _evaluate_counts,
    "dirichlet_multinomial_frozen": _evaluate_counts,
    "random_table_frozen": _evaluate_counts,
}
