"""Read the weight of each row."""

from typing import NamedTuple

import numpy as np

from .._core import sum_weights
from .._rounding import get_weight_epsilon
from .arrays import MAX_EXACT_INTEGER, Array, Floats, require_real
from .limits import EntryFormatter, convert_amounts


class Weights(NamedTuple):
    """Finite, non-negative weights."""

    #: A copy of the caller's values.
    values: Floats
    total: float
    #: The machine epsilon of the caller's dtype, or that of float32 if this is smaller.
    epsilon: float
    has_integer_dtype: bool


def as_weights(array: Array, argument: str, format_entry: EntryFormatter) -> Weights:
    """Validate a vector of weights. Booleans count as 0 and 1."""
    if has_integer_dtype := array.dtype.kind != "f":
        array = require_real(array, argument)
        if array.dtype == object:
            raise ValueError(f"{argument} has an integer beyond 2**53; convert it to float64 first")
        has_integer_dtype = array.dtype.kind != "f"
    values = array.astype(np.float64, "C")
    if (total := sum_weights(values)) is None:
        convert_amounts(values, argument, format_entry)
        raise ValueError(f"the sum of {argument} overflows float64; scale it down")
    if has_integer_dtype and total >= MAX_EXACT_INTEGER:
        raise ValueError(
            f"the integers of {argument} must sum to less than 2**53, but sum to {total:.6g}; "
            "convert them to float64 to solve within rounding"
        )
    return Weights(values, total, get_weight_epsilon(array), has_integer_dtype)
