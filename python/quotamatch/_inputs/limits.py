"""Read and validate numbers that are given for each category: limits, penalties and prices."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import InfeasibleError
from .._names import NamedValues, Names, as_named_values, format_names, list_names
from .._rounding import NAMED_COUNTS_TOLERANCE
from .arrays import Array, Floats, Ints, as_unmasked, find_first_entry, require_real
from .costs import NATIVE_DTYPES

#: A scalar, a sequence in order, or values by name.
type Values = ArrayLike | Mapping[Any, Any]
#: (rows, columns), or (problems, rows, columns) for a batch in one array.
type Shape = tuple[int, ...]
#: Takes the index of an entry, and returns its text in a message, such as ``counts['north']``.
type EntryFormatter = Callable[[tuple[int, ...]], str]

#: As an upper bound, this stands for no limit.
MAX_COUNT = 2**63 - 1
_INT64 = np.dtype(np.int64)
# The most common types without names. Testing for them first is measurable on small problems.
_PLAIN_TYPES = frozenset({np.ndarray, list, int})


def as_category_values(value: Any, shape: Shape, names: Names, argument: str) -> Array:
    """Return one real number for each category."""
    category_count = shape[-1]
    if type(value) is not np.ndarray or value.dtype not in NATIVE_DTYPES:
        value = as_unmasked(names.align_to_categories(value, category_count, argument), argument)
    array = require_real(value, argument)
    if array.shape == (category_count,):
        return array
    check_shape(array, (*shape[:-2], category_count), argument, "category")
    return array if array.ndim else array.repeat(category_count)


def as_counts(
    value: Any, shape: Shape, names: Names, argument: str, *, is_upper_bound: bool = False
) -> Ints:
    """Return an integer for each category. An upper bound may be of any size, even infinite."""
    if type(value) is int and 0 <= value <= MAX_COUNT:
        return repeat_count(value, shape[-1])
    if type(value) is list and len(value) == shape[-1] and _are_counts(value):
        return np.fromiter(value, _INT64, len(value))
    array = value
    if type(value) is not np.ndarray or value.dtype is not _INT64 or value.shape != shape[-1:]:
        array = as_category_values(value, shape, names, argument)
    # `argmin` has a fraction of the fixed overhead of `min`.
    if array.dtype is _INT64 and array.size and array.item(array.argmin()) >= 0:
        counts: Ints = array.copy()
        return counts
    formatter = build_category_formatter(argument, names)
    return convert_counts(array, argument, formatter, is_upper_bound=is_upper_bound)


def as_weight_limits(
    value: Any, shape: Shape, names: Names, argument: str, *, is_upper_bound: bool = False
) -> Floats:
    """Return a limit on the summed weight of each category. An upper bound may be infinite."""
    array = as_category_values(value, shape, names, argument)
    formatter = build_category_formatter(argument, names)
    return convert_amounts(array, argument, formatter, is_upper_bound=is_upper_bound)


def convert_counts(
    array: Array, argument: str, format_entry: EntryFormatter, *, is_upper_bound: bool = False
) -> Ints:
    """Validate non-negative integers of any shape. An upper bound is clamped to `MAX_COUNT`."""
    if array.dtype.kind == "b":
        raise TypeError(f"{argument} must hold integers, not booleans")
    # Python integers compare exactly, whatever their magnitude.
    exact: Array = array.astype({"f": np.float64, "i": np.int64}.get(array.dtype.kind, object))
    with np.errstate(invalid="ignore"):
        raise_if_any(exact < 0, array, format_entry, "it cannot be negative")
        if exact.dtype == np.int64:
            return np.asarray(exact, order="C")
        is_too_large = exact >= 2**63
        in_range = np.where(is_too_large, 0, exact)
        raise_if_any(in_range % 1 != 0, array, format_entry, "it must be an integer")
    if not is_upper_bound:
        rule = "it must be less than 2**63"
        raise_if_any(is_too_large, array, format_entry, rule, InfeasibleError)
    return np.asarray(np.where(is_too_large, MAX_COUNT, in_range.astype(np.int64)), order="C")


def convert_amounts(
    array: Array, argument: str, format_entry: EntryFormatter, *, is_upper_bound: bool = False
) -> Floats:
    """Validate non-negative real numbers of any shape. Only an upper bound may be infinite."""
    if array.dtype.kind == "b":
        raise TypeError(f"{argument} must hold numbers, not booleans")
    if array.dtype == object:  # A Python integer can exceed the range of float64.
        array = np.where(array > 2**1023, np.inf, array)
    amounts = np.array(array, np.float64, order="C")
    # `argmin` and `argmax` select a NaN, and have a fraction of the fixed overhead of a reduction.
    if not amounts.size or (
        amounts.item(amounts.argmin()) >= 0
        and (is_upper_bound or amounts.item(amounts.argmax()) < np.inf)
    ):
        return amounts
    raise_if_any(amounts < 0, array, format_entry, "it cannot be negative")
    raise_if_any(np.isnan(amounts), array, format_entry, "it must be a number")
    raise_if_any(np.isinf(amounts), array, format_entry, "it must be finite")
    return amounts


def fill_missing_categories(
    value: Any, shape: Shape, names: Names, argument: str, required_sum: Any = None
) -> Any:
    """Return named values with 0 for each category that they omit, and any other `value` unchanged.

    If a category is omitted, the other values must sum to `required_sum`, unless that is None.
    """
    if type(value) in _PLAIN_TYPES or (named := as_named_values(value, argument)) is None:
        return value
    categories = range(shape[-1]) if names.categories is None else names.categories
    if not (missing_names := find_missing_names(named, categories)):
        return named
    filled = append_zeros(named, missing_names)
    if required_sum is None:
        return filled
    aligned = as_unmasked(filled.align(categories, argument, "category"), argument)
    sums = np.asarray(require_real(aligned, argument).sum(axis=-1, dtype=np.float64))
    tolerance = NAMED_COUNTS_TOLERANCE if np.asarray(required_sum).dtype.kind == "f" else 0
    is_unequal = abs(sums - required_sum) > tolerance * required_sum
    if is_unequal.any():
        actual, expected = (x[is_unequal][0] for x in np.broadcast_arrays(sums, required_sum))
        raise ValueError(
            f"{argument} is missing category {format_names(missing_names)}, which would mean 0 if "
            f"the other values summed to {expected:.15g}, but they sum to {actual:.15g}"
        )
    return aligned


def find_missing_names(named: NamedValues, expected_names: Iterable[Hashable]) -> list[Hashable]:
    """Return those of `expected_names` that `named` has no value for."""
    given_names = set(list_names(named.names))
    return [name for name in expected_names if name not in given_names]


def append_zeros(named: NamedValues, new_names: list[Hashable]) -> NamedValues:
    """Return `named` with the value 0 for each of `new_names`."""
    names, values = list_names(named.names) + new_names, named.values
    if isinstance(values, list):
        return NamedValues(names, values + [0] * len(new_names))
    zeros = np.zeros((*values.shape[:-1], len(new_names)), values.dtype)
    return NamedValues(names, np.concatenate([values, zeros], axis=-1))


def check_shape(array: Array, full_shape: Shape, argument: str, noun: str) -> None:
    """Require a scalar, a vector along the last axis of `full_shape`, or `full_shape` itself."""
    if array.shape not in ((), full_shape[-1:], full_shape):
        batch_text = f" or {full_shape}" if len(full_shape) > 1 else ""
        raise ValueError(
            f"{argument} must be one number, or one for each {noun}: "
            f"expected shape {full_shape[-1:]}{batch_text}, got {array.shape}"
        )


def as_number(value: Any, argument: str) -> Array:
    """Return one real number as an array with no axis."""
    array = require_real(as_unmasked(value, argument), argument)
    if array.ndim:
        raise ValueError(f"{argument} must be one number, but has shape {array.shape}")
    return array


def repeat_count(count: int, category_count: int) -> Ints:
    """Return the same count for each category."""
    counts = np.empty(category_count, _INT64)
    counts.fill(count)  # Twice as fast as `np.full`, which is measurable on small problems.
    return counts


def broadcast_number(value: float, shape: Shape) -> Floats:
    """Return a read-only array of one number, five times as fast as `np.broadcast_to`."""
    return np.ndarray(shape, np.float64, np.float64(value), strides=(0,) * len(shape))


def build_category_formatter(argument: str, names: Names) -> EntryFormatter:
    """Return the formatter of an argument whose last axis is the category."""
    return lambda index: f"{argument}[{names.category(index[-1])}]"


def raise_if_any(
    flags: Array,
    array: Array,
    format_entry: EntryFormatter,
    rule: str,
    error_type: type[ValueError] = ValueError,
) -> None:
    """Raise an error that names the first flagged entry of `array`, its value and `rule`."""
    if np.count_nonzero(flags):
        _, index = find_first_entry("", flags)
        raise error_type(f"{format_entry(index)} is {array[index]}; {rule}")


def _are_counts(items: list[Any]) -> bool:
    for item in items:  # noqa: SIM110 - `all` takes twice as long on a short list.
        if type(item) is not int or not 0 <= item <= MAX_COUNT:
            return False
    return True
