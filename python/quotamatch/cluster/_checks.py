"""The checks that scikit-learn's validation leaves to the estimator."""

from typing import NamedTuple

import numpy as np
from joblib import cpu_count
from numpy.typing import ArrayLike

from .._backends.native import as_threads
from .._core import InfeasibleError, LloydResult
from .._inputs.arrays import Array, Floats, Ints, as_unmasked, find_first_entry
from .._inputs.constraints import Values
from .._inputs.limits import as_counts, as_weight_limits
from .._inputs.weights import as_weights
from .._names import DEFAULT_NAMES
from .._rounding import CLUSTER_SIZE_TOLERANCE

# Sums of the squares of larger coordinates could overflow.
_MAX_COORDINATE = 1e140


def check_coordinates(points: Array, argument: str) -> None:
    """Raise ValueError at the first coordinate that is NaN, infinite or too large to square."""
    if float(points.min()) >= -_MAX_COORDINATE and float(points.max()) <= _MAX_COORDINATE:
        return
    entry, index = find_first_entry(
        argument, ~(np.abs(points, dtype=np.float64) <= _MAX_COORDINATE)
    )
    value = points[index]
    if np.isfinite(value):
        raise ValueError(f"{entry} is {value}, too large to square; rescale the data")
    raise ValueError(f"{entry} is {'NaN' if np.isnan(value) else 'infinity'}, but must be finite")


class Limits(NamedTuple):
    """The minimum and maximum size of each cluster: its summed weight, or else its row count."""

    weights: Floats | None
    lower: Floats
    upper: Floats


def as_sample_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats | None:
    """Return a finite, non-negative weight for each row, or None."""
    if sample_weight is None:
        return None
    array = as_unmasked(sample_weight, "sample_weight")
    if array.shape not in ((), (row_count,)):
        raise ValueError(f"sample_weight must have shape ({row_count},), not {array.shape}")
    array = np.broadcast_to(array, row_count)
    weights = as_weights(array, "sample_weight", lambda index: f"sample_weight[{index[0]}]")
    if weights.total == 0:
        raise ValueError("sample_weight is zero for every row; at least one must be positive")
    return weights.values


def as_limits(
    size_min: Values | None, size_max: Values | None, weights: Floats | None, shape: tuple[int, int]
) -> Limits:
    """Return the limits for `shape` rows and clusters, or raise InfeasibleError."""
    convert = as_counts if weights is None else as_weight_limits
    lower = convert(0 if size_min is None else size_min, shape, DEFAULT_NAMES, "size_min")
    size_max = np.inf if size_max is None else size_max
    upper = convert(size_max, shape, DEFAULT_NAMES, "size_max", is_upper_bound=True)
    if (lower > upper).any():
        cluster = np.argmax(lower > upper)
        raise InfeasibleError(
            f"cluster {cluster} has a size_min of {lower[cluster]}, "
            f"above its size_max of {upper[cluster]}"
        )
    total = shape[0] if weights is None else float(weights.sum())
    tolerance = 0 if weights is None else CLUSTER_SIZE_TOLERANCE * total
    template = "{} rows" if weights is None else "a weight of {}"
    subject = "X has" if weights is None else "sample_weight sums to"
    # Python's integers cannot overflow.
    if (min_total := sum(lower.tolist())) > total + tolerance:
        raise InfeasibleError(
            f"size_min requires {template.format(min_total)} in {shape[1]} clusters, "
            f"but {subject} only {total}"
        )
    if (max_total := sum(upper.tolist())) < total - tolerance:
        raise InfeasibleError(
            f"size_max leaves room for {template.format(max_total)} in {shape[1]} clusters, "
            f"but {subject} {total}"
        )
    if weights is not None and weights.max() > upper.max() + tolerance:
        raise InfeasibleError(
            f"sample_weight[{weights.argmax()}] is {weights.max()}, "
            f"above the largest size_max of {upper.max()}"
        )
    return Limits(weights, lower.astype(np.float64), upper.astype(np.float64))


def require_labels(result: LloydResult, limits: Limits) -> Ints:
    """Return the labels of `result`, or raise ValueError if the rounding of weights found none."""
    if result.labels is None:
        max_weight = 1 if limits.weights is None else limits.weights.max()
        raise ValueError(
            "found no labels that meet size_min and size_max without splitting a row; the largest "
            f"sample_weight is {max_weight:.6g}, so widen the limits by about that"
        )
    return result.labels


def as_thread_count(n_jobs: int | None) -> int:
    """Return the core's `threads`. None and -1 select its default, and -2 all cores but one."""
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0; use None or -1 for the default")
    if n_jobs is None or n_jobs == -1:
        return as_threads(None)
    return as_threads(n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1))
