"""Read labels, which are positions if their dtype is numeric, and otherwise category names."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, KeysView, Set
from dataclasses import replace
from itertools import repeat
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from .._names import (
    Names,
    as_named_values,
    build_name_lookup,
    format_names,
    list_names,
)
from .arrays import Array, Ints, as_unmasked, is_null
from .spelling import check_unknown_spellings
from .tables import as_table, is_categorical

# NumPy would convert a list that mixes these with other names to text or to a matrix.
_NAME_TYPES = (str, bytes, tuple, NoneType)
# Labels of these types need no conversion to None.
_NON_NULL_TYPES = frozenset({str, int, NoneType})


def find_name_indices(
    names: Any, axis_names: Any, length: int, argument: str, noun: str, allow_unknown: bool = False
) -> Ints:
    """Return the index of each of `names` on an axis. An unnamed one has the names 0 to n - 1.

    An unknown name is an error, or has the index -1 with `allow_unknown`. One that is another
    spelling of a name that `names` lacks is always an error.
    """
    if axis_names is None:
        positions = np.array([_parse_position(name) for name in list_names(names)], np.float64)
        is_known = (positions >= 0) & (positions < length) & (positions == np.floor(positions))
        indices = np.where(is_known, positions, -1).astype(np.int64)
    elif getattr(axis_names, "is_unique", False) and axis_names.nlevels == 1:
        indices = axis_names.get_indexer(names).astype(np.int64)  # pandas caches its hash table.
    else:
        lookup = build_name_lookup(list_names(axis_names), argument, noun)
        indices = np.array([lookup.get(name, -1) for name in list_names(names)], np.int64)
    if indices.min(initial=0) >= 0:
        return indices

    known_names = range(length) if axis_names is None else axis_names
    unknown_names = _take_names(names, np.flatnonzero(indices < 0))
    if allow_unknown:
        is_unused = np.bincount(indices + 1, minlength=length + 1)[1:] == 0
        unused_names = _take_names(known_names, np.flatnonzero(is_unused))
        check_unknown_spellings(unknown_names, unused_names, argument, noun)
        return indices
    known_names = list_names(known_names)
    check_unknown_spellings(unknown_names, known_names, argument, noun)
    raise ValueError(
        f"{argument} has an unknown {noun} name: {format_names(unknown_names)}; "
        f"the names are {format_names(known_names)}"
    )


def as_category_names(categories: Any) -> tuple[Hashable, ...]:
    """Read the argument `categories`."""
    if isinstance(categories, Set) and not isinstance(categories, KeysView):
        raise TypeError("categories must be in the order of the columns, so it cannot be a set")
    return tuple(as_name_list(categories, "categories"))


def apply_categories(names: Names, categories: Any, category_count: int) -> Names:
    """Return `names` with the argument `categories` as the names of the columns."""
    new_names = as_category_names(categories)
    if len(new_names) != category_count:
        raise ValueError(
            f"categories has {len(new_names)} names, but there are {category_count} columns"
        )
    if len(set(new_names)) < category_count:
        duplicates = [name for name, count in Counter(new_names).items() if count > 1]
        raise ValueError(f"categories has a duplicate name: {format_names(duplicates)}")
    old_names = names.categories
    if old_names is not None and old_names not in (new_names, tuple(range(category_count))):
        raise ValueError(
            "categories is for a matrix without column names, "
            f"but the columns of cost are {format_names(old_names)}"
        )
    return replace(names, categories=new_names)


def as_name_list(value: Any, argument: str) -> list[Hashable]:
    """Return the names in a sequence, a set, an array or a series, as Python objects."""
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        raise TypeError(f"{argument} must be a sequence of names, not {value!r:.60}")
    if type(value) in (list, tuple):
        return list(value)
    has_dtype = hasattr(value, "dtype") or as_table(value) is not None
    return list_names(as_unmasked(value, argument) if has_dtype else value)


def as_name_array(names: Any, argument: str) -> Array:
    """Return an array in which a string or a tuple of a list is one item."""
    if isinstance(names, (list, tuple)) and any(
        issubclass(name_type, _NAME_TYPES) for name_type in set(map(type, names))
    ):
        return np.fromiter(names, object, len(names))
    return as_unmasked(names, argument)


def as_label_array(labels: Any, argument: str) -> Array:
    """Return positions with their numeric dtype, or names as objects with None for no category."""
    if type(labels) is np.ndarray and labels.dtype.kind == "i":
        return labels
    array = as_name_array(labels, argument)
    if array.dtype.kind in "fiubc" and not is_categorical(labels):
        return array
    names = array.astype(object)
    if not set(map(type, names.flat)) <= _NON_NULL_TYPES:
        names[np.vectorize(is_null, otypes=[bool])(names)] = None
    return names


def align_labels(
    labels: Any, reference: Any, argument: str, reference_argument: str
) -> tuple[Array, Array]:
    """Return two label vectors from `as_label_array`, with their rows in the same order.

    Rows are paired by name if both vectors have row names, and otherwise by position.
    """

    def split_row_names(value: Any, name: str) -> tuple[Any, Any]:
        named = as_named_values(value, name, as_label_array)
        return named, value if named is None else named.values

    named_labels, labels = split_row_names(labels, argument)
    named_reference, reference = split_row_names(reference, reference_argument)
    if named_labels is not None and named_reference is not None:
        labels = named_labels.align(named_reference.names, argument, "row")
    first = as_label_array(labels, argument)
    second = as_label_array(reference, reference_argument)
    if first.ndim != 1 or first.shape != second.shape:
        raise ValueError(
            f"{argument} and {reference_argument} must be vectors of one length, "
            f"but have shapes {first.shape} and {second.shape}"
        )
    return first, second


def as_labels(
    labels: Any, row_count: int, names: Names, row_offset: int = 0, argument: str = "labels"
) -> Ints:
    """Return each row's column position, or -1. Messages number the rows from `row_offset`."""
    if type(labels) is np.ndarray and labels.dtype == np.int64 and labels.shape == (row_count,):
        return labels if labels.flags.c_contiguous and labels.flags.aligned else labels.copy()
    aligned = names.align_to_rows(labels, row_count, argument, as_label_array)
    array = as_label_array(aligned, argument)
    if array.shape != (row_count,):
        raise ValueError(
            f"{argument} must have shape ({row_count},), one for each row, not {array.shape}"
        )
    if np.can_cast(array.dtype, np.int64):
        return np.require(array, np.int64, ["C", "A"])
    return convert_labels(array, names, argument, lambda row: names.row(row_offset + row))


def convert_labels(
    array: Array, names: Names, argument: str, format_row: Callable[[int], str]
) -> Ints:
    """Return column positions or -1, for labels of any shape from `as_label_array`."""
    if np.can_cast(array.dtype, np.int64):
        return array.astype(np.int64, copy=False)
    rule = "a column position"
    if array.dtype != object:
        positions = array.ravel()
    elif names.categories is None:
        positions = np.array([_parse_position(label) for label in array.flat], np.float64)
    else:
        rule = f"a category name; the names are {format_names(names.categories)}"
        lookup = build_name_lookup(names.categories, argument, "category") | {None: -1}
        try:
            positions = np.fromiter(map(lookup.get, array.flat, repeat(np.nan)), np.float64)
        except TypeError as error:
            raise ValueError(f"{argument} has an item that is not {rule} ({error})") from None
    with np.errstate(invalid="ignore"):
        is_valid = (positions == np.floor(positions.real)) & (abs(positions) < np.float64(2**63))
    if not is_valid.all():
        index = int(is_valid.argmin())
        row_name = format_row(int(np.unravel_index(index, array.shape)[0]))
        raise ValueError(f"{argument}[{row_name}] is {array.item(index)!r}, which is not {rule}")
    return positions.real.astype(np.int64).reshape(array.shape)


def _take_names(names: Any, indices: Ints) -> list[Hashable]:
    if hasattr(names, "take"):
        return list_names(names.take(indices))
    return [names[index] for index in indices.tolist()]


def _parse_position(name: object) -> float:
    """Return the position of a category of an unnamed axis, or NaN if `name` is not one."""
    if name is None:
        return -1
    if type(name) is int and abs(name) < 2**63:  # Several times faster than the test for `Real`.
        return name
    return float(name) if isinstance(name, Real) and abs(name) < 2**63 else np.nan  # type: ignore[operator]
