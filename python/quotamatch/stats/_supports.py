"""Compare the supports that distributions declare. Draws can miss a difference of small mass."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._distributions.adapters import count_support_dimensions
from .._distributions.log_densities import LogDensity
from .._distributions.recognizer import get_scipy_class_names
from .._inputs.arrays import Floats

# The distance from an edge to its probe, relative to the interval's edges. It exceeds rounding.
_PROBE_OFFSET = 1e-12


class Supports:
    """The support of each distribution, as a union of closed intervals where it declares one."""

    def __init__(self, densities: Sequence[LogDensity]) -> None:
        self._densities = densities
        self._intervals = [_get_intervals(density.distribution) for density in densities]
        self.is_declared = np.array([len(each) > 0 for each in self._intervals])
        #: The lowest and the highest point of each support, shape (k, 2).
        self.hulls = np.array(
            [
                (each.min(), each.max()) if len(each) else (-np.inf, np.inf)
                for each in self._intervals
            ]
        )

    def flag_overlaps(self) -> NDArray[np.bool_]:
        """Flag the pairs whose supports may have common mass."""
        lows, highs = self.hulls.T
        widths = np.minimum.outer(highs, highs) - np.maximum.outer(lows, lows)
        is_discrete = any(density.discrete for density in self._densities)
        overlaps: NDArray[np.bool_] = widths >= 0 if is_discrete else widths > 0
        return overlaps

    def flag_mismatches(self) -> NDArray[np.bool_]:
        """Flag the pairs in which the row has mass outside the support of the column."""
        # Densities on manifolds of different dimensions are mutually singular.
        dimensions = np.array(
            [count_support_dimensions(density.distribution) or 0 for density in self._densities]
        )
        is_known = [density.is_scipy for density in self._densities]
        mismatches = np.not_equal.outer(dimensions, dimensions) & np.outer(is_known, is_known)

        indices = np.flatnonzero(self.is_declared).tolist()
        points = np.unique(np.concatenate([np.empty(0), *map(self._list_probes, indices)]))
        if len(points):
            scores = np.array([probe_density(self._densities[j], points) for j in indices])
            # Inside the declared support, a density of zero may be an underflow.
            is_outside = np.array([_flag_outside(self._intervals[j], points) for j in indices])
            is_excluded = is_outside & (scores == -np.inf)
            has_mass = ~is_outside & (scores > -np.inf)
            mismatches[np.ix_(indices, indices)] |= has_mass @ is_excluded.T
        return mismatches

    def _list_probes(self, index: int) -> Floats:
        """Return points just outside each interval, and for a discrete support also its edges."""
        intervals = self._intervals[index]
        if self._densities[index].discrete:
            points = np.concatenate([intervals, intervals + np.array([-1, 1])])
        else:
            magnitudes = np.where(np.isfinite(intervals), abs(intervals), 0).max(axis=1)
            points = (
                intervals + np.outer(np.where(magnitudes, magnitudes, 1), [-1, 1]) * _PROBE_OFFSET
            )
        return points[np.isfinite(points)]


def probe_density(density: LogDensity, points: Floats) -> Floats:
    """Return the log-density at extreme `points`, or NaN for all if the function rejects them."""
    with np.errstate(all="ignore"), suppress(ValueError):
        return density(points)
    return np.full(len(points), np.nan)


def _get_intervals(distribution: Any) -> Floats:
    """Return the intervals of a univariate support with shape (n, 2), where n is 0 if unknown."""
    # Freezing wraps a histogram or a table of values, which is also usable as it is.
    generic = getattr(distribution, "dist", distribution)
    class_names = get_scipy_class_names(type(generic))  # type: ignore[arg-type]
    if "Mixture" in class_names:
        components = zip(distribution.components, distribution.weights, strict=True)
        return np.concatenate([_get_intervals(each) for each, weight in components if weight > 0])
    try:
        hull = np.array(distribution.support(), np.float64)
    except AttributeError, TypeError, ValueError:
        return np.empty((0, 2))
    if hull.shape != (2,) or np.isnan(hull).any():
        return np.empty((0, 2))
    if "rv_sample" in class_names:
        values = generic.xk[generic.pk > 0] + (hull[0] - generic.xk[0])
        return np.column_stack([values, values])
    if "rv_histogram" in class_names:
        weights, edges = generic._histogram
        edges = np.interp(edges, (edges[0], edges[-1]), hull)
        return np.column_stack([edges[:-1], edges[1:]])[np.asarray(weights) > 0]
    return hull[None]


def _flag_outside(intervals: Floats, points: Floats) -> NDArray[np.bool_]:
    opened_counts = np.searchsorted(np.sort(intervals[:, 0]), points, side="right")
    closed_counts = np.searchsorted(np.sort(intervals[:, 1]), points, side="left")
    return np.equal(opened_counts, closed_counts)
