"""Find the KL divergences that are infinite because of a tail. No sample can show these.

Let r grow toward one end of a support: it is the distance from the center for an infinite end, and
the reciprocal of the distance to a finite one. If P has mass of order r**-a beyond r, and -ln q
grows like r**b, then the mean of -ln q under P is infinite exactly if b >= a. Both exponents are
measured from the log-densities on a geometric grid, so they need no table of families.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._distributions.log_densities import LogDensity
from .._distributions.recognizer import Family
from .._inputs.arrays import Floats
from ._model import Model
from ._sampling import draw_observations
from ._supports import probe_density

_PILOT_DRAW_COUNT = 64
# Relative values of r. The grids end while squares are finite, and log-factorials accurate.
_CONTINUOUS_GRID = 2.0 ** np.arange(0, 400, 0.5)
_DISCRETE_GRID = 2.0 ** np.arange(28)
_LONG_GRID_LENGTH = 40
_FINE_GRID_LENGTH = 1024
# The closest approach to a finite edge, relative to its magnitude.
_MIN_EDGE_OFFSET = 2.0**-30
# Where SciPy takes the logarithm of a density, values below these may be subnormal, and cannot
# occur. Both leave room for the logarithm of a scale.
_LOG_SUBNORMAL, _LOG_ZERO = -650.0, -800.0
_LOG_OVERFLOW = -1e100
# Exponents that differ by less than this are equal.
_EXPONENT_TOLERANCE = 1e-4
_SHORT_GRID_TOLERANCE = 0.15
# A growth exponent that increases by this factor in one step has no finite limit.
_SUPERPOLYNOMIAL_RATIO = 1.1


class _Tail(NamedTuple):
    """The behavior of a density at one end of its support. NaN means unknown."""

    #: The edge of the support, or an infinity. An undeclared edge has an arbitrary finite value.
    limit: float = math.nan
    #: The mass beyond r is of order r**-mass_exponent. It is infinite for a light tail.
    mass_exponent: float = math.nan
    #: The negative log-density is of order r**growth_exponent.
    growth_exponent: float = math.nan
    #: The mass beyond r is of order exp(-mass_rate * r). It is about 0 for a heavy tail.
    mass_rate: float = math.nan
    #: The negative log-density is of order exp(growth_rate * r), if it outgrows every power.
    growth_rate: float = math.nan


def flag_divergent_tails(model: Model, pairs: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Flag those of `pairs` in which a tail of the row makes KL(row || column) infinite."""
    tails = np.full((len(model), 2, len(_Tail._fields)), np.nan)
    for j in np.flatnonzero(pairs.any(axis=0) | pairs.any(axis=1)):
        tails[j] = _measure_tails(model.densities[j], model.families[j], model.supports.hulls[j])
    # Each field has shape (k, 1, 2) for the row, and (1, k, 2) for the column.
    p, q = (_Tail(*np.moveaxis(each, -1, 0)) for each in (tails[:, None], tails[None]))
    outgrows = (q.growth_exponent > _EXPONENT_TOLERANCE) & (
        q.growth_exponent >= p.mass_exponent - _EXPONENT_TOLERANCE
    )
    outgrows |= q.growth_rate >= p.mass_rate * (1 - _EXPONENT_TOLERANCE)
    diverges = outgrows & np.isclose(p.limit, q.limit, rtol=1e-15, atol=0)
    # An unbounded tail leaves a bounded support, even if its density underflows at that edge.
    diverges |= np.isinf(p.limit) & np.isfinite(q.limit)
    return pairs & np.any(diverges, axis=2)


def _measure_tails(density: LogDensity, family: Family | None, hull: Floats) -> list[_Tail]:
    """Return the lower and the upper tail. A multivariate density has two opposite rays."""
    if family and family.name == "levy_stable" and family.parameters[0] < 2:
        # SciPy integrates this density numerically, and loses its tails.
        alpha, beta, *_ = family.parameters
        return [_Tail(sign * np.inf, alpha, 0, 0) if beta != -sign else _Tail() for sign in (-1, 1)]

    draws = draw_observations(density, _PILOT_DRAW_COUNT, np.random.default_rng(0))
    if draws.dtype.kind not in "fiu" or draws.ndim > 2:
        return [_Tail(), _Tail()]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        low, center, high = np.quantile(draws.astype(float), [0.25, 0.5, 0.75], 0, method="lower")
        scale = float(np.max(high - low)) or 1.0
        return [
            _measure_unbounded_tail(density, np.asarray(center), scale, sign)
            if np.isinf(edge)
            else _measure_bounded_tail(
                density, edge, min(np.ptp(hull), max(scale, abs(edge))), sign
            )
            for sign, edge in zip((-1, 1), hull, strict=True)
        ]


def _measure_unbounded_tail(density: LogDensity, center: Floats, scale: float, sign: int) -> _Tail:
    if density.discrete:
        radii = np.ceil(scale / 8) * _DISCRETE_GRID
    else:
        radii = scale / 8 * _CONTINUOUS_GRID
    # Unequal coordinates, so that the ray is not a symmetry axis of the distribution.
    direction = np.sqrt(np.arange(1, center.size + 1)).reshape(center.shape)
    direction *= sign / np.linalg.norm(direction)

    def probe_ray(radii: Floats) -> Floats:
        return probe_density(density, center + np.multiply.outer(radii, direction))

    scores = probe_ray(radii)
    count = _count_leading_finite(scores)
    if count < _LONG_GRID_LENGTH and count < len(scores) and scores[count] == -np.inf:
        # A finer grid distinguishes an underflow or overflow from an undeclared edge.
        fine_radii = np.linspace(radii[count - 1] if count else 0, radii[count], _FINE_GRID_LENGTH)
        fine_scores = probe_ray(np.ceil(fine_radii) if density.discrete else fine_radii)
        if not _ends_in_range_error(fine_scores[: _count_leading_finite(fine_scores)]):
            # In SciPy, the cause may also be cancellation in a formula.
            return _Tail() if density.is_scipy else _Tail(limit=float(radii[count]))
    tail = _fit_tail(radii, scores, center.size, bool(density.discrete))
    # A function that does not decay is not the tail of a density.
    return tail._replace(limit=sign * np.inf) if tail.mass_exponent > 0 else _Tail()


def _measure_bounded_tail(density: LogDensity, edge: float, scale: float, sign: int) -> _Tail:
    outside = edge + sign * np.ceil(max(scale, 1))
    if probe_density(density, np.array([outside])).item() > -np.inf:
        return _Tail()  # An overridden density ignores the declared support.
    if density.discrete:
        return _Tail(edge)
    distances = scale / 2 / _CONTINUOUS_GRID
    distances = distances[distances >= abs(edge) * _MIN_EDGE_OFFSET]
    scores = probe_density(density, edge - sign * distances)
    return _fit_tail(1 / distances, scores, -1, False)._replace(limit=edge)


def _fit_tail(radii: Floats, scores: Floats, volume_exponent: int, is_discrete: bool) -> _Tail:
    """Return the exponents of the log-densities `scores` on the geometric grid `radii`.

    The volume within one step of the grid is of order ``r ** volume_exponent``.
    """
    count = _count_leading_finite(scores)
    underflows = 0 < count < len(scores) and scores[count - 1] > _LOG_ZERO
    while underflows and count and scores[count - 1] < _LOG_SUBNORMAL:
        count -= 1
    if count < 4:
        return _Tail()

    # Differences remove the normalizing constant.
    decrements = -np.diff(scores[:count])
    log_step, last_step = math.log(radii[1] / radii[0]), radii[count - 1] - radii[count - 2]
    growth_exponents = np.log(decrements[1:] / decrements[:-1]) / log_step
    mass_rate = decrements[-1] / last_step
    if growth_exponents[-1] > _SUPERPOLYNOMIAL_RATIO * growth_exponents[-2] > 1:
        growth_rate = growth_exponents[-1] * log_step / last_step
        return _Tail(mass_exponent=np.inf, mass_rate=mass_rate, growth_rate=growth_rate)

    # The median ignores the cancellation that some formulas suffer at the end of their range.
    window = slice(-(count // 4) if count >= _LONG_GRID_LENGTH else -1, None)
    growth_exponent = float(np.median(growth_exponents[window]))
    mass_exponent = float(np.median(decrements[window])) / log_step - volume_exponent
    # On a short grid, lower-order terms still bias the exponent.
    nearest = np.rint(growth_exponent)
    if (underflows or is_discrete) and abs(growth_exponent - nearest) < _SHORT_GRID_TOLERANCE:
        growth_exponent = nearest
    if growth_exponent > _SHORT_GRID_TOLERANCE and mass_exponent > 0:
        mass_exponent = np.inf
    return _Tail(math.nan, mass_exponent, growth_exponent, mass_rate)


def _ends_in_range_error(scores: Floats) -> bool:
    """Whether log-densities on a fine grid end in an underflow or an overflow."""
    if len(scores) < 2:
        return False
    is_continuous = math.isclose(scores[-1], scores[-2], rel_tol=0.01)
    return bool(scores[-1] < (_LOG_SUBNORMAL if is_continuous else _LOG_OVERFLOW))


def _count_leading_finite(scores: Floats) -> int:
    return int(np.argmin(np.append(np.isfinite(scores), False)))
