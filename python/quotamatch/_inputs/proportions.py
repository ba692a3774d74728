"""Convert proportions to count bounds, allowing for the rounding that the proportions carry.

Each count lies between the floor and the ceiling of its share of the rows. A share that misses an
integer only through rounding must become that integer, or the count could move by one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._rounding import BFLOAT16_EPSILON, FLOAT32_EPSILON, SHARE_TOLERANCE, get_epsilon
from .arrays import Array, Floats, Ints

# The bits of a float64 significand that are 0 in a widened float32.
_BITS_BEYOND_FLOAT32 = np.uint64(2**29 - 1)
# A weight that is a multiple of this, such as 3 or 0.375, is exact and was not rounded to float32.
_EXACT_WEIGHT_UNIT = 2.0**-12


def find_original_epsilon(proportions: Any, values: Array) -> float:
    """Return the machine epsilon of the argument `proportions`, which was converted to `values`."""
    if values.dtype == np.float32:  # It may have been widened from bfloat16.
        items = list(proportions.values()) if isinstance(proportions, Mapping) else proportions
        source = items[0] if isinstance(items, (list, tuple)) and items else items
        if get_epsilon(source) == BFLOAT16_EPSILON:
            return BFLOAT16_EPSILON
    return get_epsilon(values)


def compute_weight_shares(weights: Floats, total: float) -> Floats:
    """Split `total` in proportion to `weights`, along their last axis."""
    maxima = weights.max(axis=-1, keepdims=True, initial=0)
    if np.count_nonzero(maxima) < maxima.size:
        raise ValueError("proportions are all zero")
    weights = weights / maxima  # Their sum could overflow.
    shares: Floats = weights * (total / weights.sum(axis=-1, keepdims=True))
    return shares


def compute_share_bounds(weights: Floats, epsilon: float, row_count: int) -> tuple[Ints, Ints]:
    """Return the floor and the ceiling of each share. The last axis of `weights` is the category.

    `weights` are finite and non-negative, and had a dtype of precision `epsilon`.
    """
    errors = _estimate_relative_errors(weights, epsilon)
    if errors is not None:
        weights, errors = _restore_decimals(weights, errors)
    shares = compute_weight_shares(weights, row_count)

    nearest = np.rint(shares)
    tolerances: Any = SHARE_TOLERANCE * row_count
    if errors is not None:
        tolerances = np.maximum(2 * errors * shares, tolerances)
    snapped = np.where(abs(shares - nearest) <= tolerances, nearest, shares)
    if errors is not None:
        # With large tolerances, snapping can make the bounds exclude `row_count`.
        is_feasible = (np.floor(snapped).sum(axis=-1, keepdims=True) <= row_count) & (
            np.ceil(snapped).sum(axis=-1, keepdims=True) >= row_count
        )
        snapped = np.where(is_feasible, snapped, shares)
    return np.floor(snapped).astype(np.int64), np.ceil(snapped).astype(np.int64)


def _estimate_relative_errors(weights: Floats, epsilon: float) -> Floats | None:
    """Return each problem's epsilon if its weights were rounded to less than float64, or else 0.

    Weights that are all float32 values count as float32, whatever dtype they have now. The result
    is None in place of all zeros.
    """
    is_narrow = (weights.view(np.uint64) & _BITS_BEYOND_FLOAT32) == 0
    if not epsilon or not np.count_nonzero(is_narrow):
        return None
    is_inexact = weights % (1.0 if epsilon > FLOAT32_EPSILON else _EXACT_WEIGHT_UNIT) != 0
    is_rounded = is_narrow.all(axis=-1, keepdims=True) & is_inexact.any(axis=-1, keepdims=True)
    return is_rounded * max(epsilon, FLOAT32_EPSILON) if is_rounded.any() else None


def _restore_decimals(weights: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Replace the weights of a problem by short decimals, if all were rounded from such decimals.

    Their error is then 0, so float32's 0.1, 0.2 and 0.7 give float64's bounds for any row count.
    """
    digit_count = 4 if errors.max() == FLOAT32_EPSILON else 2
    magnitudes = np.where(weights > 0, weights, 1.0).clip(1e-100, 1e100)  # `scales` stays finite.
    scales = 10.0 ** (digit_count - 1 - np.floor(np.log10(magnitudes)))
    decimals = np.rint(weights * scales) / scales
    half_ulps = np.ldexp(errors, np.frexp(magnitudes)[1] - 2)
    is_decimal = (abs(decimals - weights) <= half_ulps).all(axis=-1, keepdims=True)
    return np.where(is_decimal, decimals, weights), np.where(is_decimal, 0.0, errors)
