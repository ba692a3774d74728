"""Read each row's group, and the limits for each group and category."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .._names import NamedValues, Names, as_named_values
from .arrays import Array, Ints, as_array, as_unmasked, is_null, is_pandas, require_real
from .constraints import Quotas
from .labels import as_name_array
from .limits import (
    MAX_COUNT,
    Shape,
    append_zeros,
    as_category_values,
    convert_amounts,
    convert_counts,
    fill_missing_categories,
    find_missing_names,
)
from .tables import as_table, get_axis_names, is_instance_of, list_columns

# Integer names are counted in a table if their range is at most this multiple of the row count.
_MAX_RANGE_PER_ROW = 4


class Groups(NamedTuple):
    """The index in `names` of each row's group. The names are sorted."""

    codes: Ints
    names: tuple[Hashable, ...]


def as_groups(value: Any, row_count: int, names: Names) -> Groups:
    """Read one group name for each row."""
    distinct_names = None
    if (encoded := _encode_series(value)) is not None:
        value, distinct_names = encoded
    array = as_name_array(names.align_to_rows(value, row_count, "groups", as_name_array), "groups")
    if array.shape != (row_count,):
        raise ValueError(
            f"groups must have one name for each {names.row_noun()}: "
            f"expected shape ({row_count},), got {array.shape}"
        )
    codes, group_names = _encode_array(array)
    if distinct_names is not None:
        group_names = [distinct_names[code] for code in group_names]
    if not set(map(type, group_names)) <= {int, str} and any(map(is_null, group_names)):
        row = int(np.array(list(map(is_null, group_names)))[codes].argmax())
        raise ValueError(f"groups has a missing value at {names.row_noun()} {names.row(row)}")
    if distinct_names is None and array.dtype.kind in "fiub":
        return Groups(codes, tuple(group_names))
    order = _argsort_names(group_names)
    return Groups(np.argsort(order)[codes], tuple(map(group_names.__getitem__, order)))


def compute_group_bounds(
    quotas: Quotas, groups: Groups, shape: Shape, names: Names, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the G x k lower and upper bounds. `weights` is each row's supply, by default 1.

    The bounds are int64, or float64 if `weights` has a floating-point dtype.
    """
    is_weighted = weights is not None and weights.dtype.kind == "f"
    read_table = partial(_read_limit_table, groups, shape, names, is_weighted)
    if quotas.group_counts is not None:
        supplies = np.bincount(groups.codes, weights, len(groups.names))
        required_sums = supplies if is_weighted else supplies.astype(np.int64)
        counts = read_table(quotas.group_counts, "group_counts", required_sums)
        return counts, counts
    lower, upper = quotas.group_min_counts, quotas.group_max_counts
    if upper is None:
        upper = np.inf if is_weighted else MAX_COUNT
    return (
        read_table(0 if lower is None else lower, "group_min_counts"),
        read_table(upper, "group_max_counts"),
    )


def _read_limit_table(
    groups: Groups,
    shape: Shape,
    names: Names,
    is_weighted: bool,
    value: Any,
    argument: str,
    required_sums: Array | None = None,
) -> Array:
    """Return G x k limits. An omitted category is 0 as in `fill_missing_categories`."""
    table_shape = len(groups.names), shape[-1]
    is_upper_bound = argument == "group_max_counts"

    def align_categories(limits: Any, label: str, limit_shape: Shape, sums: Any) -> Array:
        if not is_upper_bound:
            limits = fill_missing_categories(limits, limit_shape, names, label, sums)
        return as_category_values(limits, limit_shape, names, label)

    def align_groups(named: NamedValues) -> Any:
        if argument == "group_min_counts":
            named = append_zeros(named, find_missing_names(named, groups.names))
        return named.align(groups.names, argument, "group")

    def format_entry(index: tuple[int, ...]) -> str:
        if not index:
            return argument
        return f"{argument}[{groups.names[index[0]]!r}, {names.category(index[1])}]"

    group_keys, category_keys, table = _split_table(value, argument, names, shape[-1])
    if table is None and (named := as_named_values(value, argument)) is not None:
        # Each group has its own number, sequence or mapping.
        sums = [None] * table_shape[0] if required_sums is None else required_sums
        rows = [
            align_categories(limits, f"{argument}[{name!r}]", shape[-2:], required_sum)
            for name, limits, required_sum in zip(
                groups.names, align_groups(named), sums, strict=True
            )
        ]
        table = np.reshape(rows, table_shape)
    elif table is None:
        table = as_unmasked(value, argument)
    if group_keys is not None:
        table = np.transpose(align_groups(NamedValues(group_keys, table.T)))
    if category_keys is not None and len(table) == table_shape[0]:
        stack_shape = table_shape[0], 0, shape[-1]
        table = align_categories(
            NamedValues(category_keys, table), argument, stack_shape, required_sums
        )
    if table.shape not in ((), table_shape):
        raise ValueError(
            f"{argument} must be one number, or a table of groups x categories: "
            f"expected shape {table_shape}, got {table.shape}"
        )
    convert = convert_amounts if is_weighted else convert_counts
    table = require_real(table, argument)
    limits = convert(table, argument, format_entry, is_upper_bound=is_upper_bound)
    return limits if limits.ndim else np.full(table_shape, limits)


def _split_table(
    value: Any, argument: str, names: Names, category_count: int
) -> tuple[Any, Any, Any]:
    """Return the row names, the column names and the entries of a table, or None for each.

    In a table without an index, a first column that is not a category names the rows.
    """
    if (table := as_table(value)) is not None:
        value = table
    if len(axis_names := get_axis_names(value)) != 2:
        return None, None, None
    group_keys, category_keys = axis_names
    if is_instance_of(value, "narwhals", "DataFrame") and category_keys:
        key, column = list_columns(value)[0]
        is_extra = len(category_keys) > category_count or not column.dtype.is_numeric()
        if is_extra and key not in (names.categories or ()):
            group_keys, category_keys, value = column.to_list(), category_keys[1:], value.drop(key)
    return group_keys, category_keys, as_array(value, argument, numeric_columns=True)


def _encode_series(value: Any) -> tuple[Any, list[Any]] | None:
    """Encode a series of non-numeric names with its own library, which is faster than a dict.

    The result is a vector of integers with the index of `value`, and the name of each integer.
    """
    series = as_table(value)
    if series is None or len(series.shape) != 1:
        return None
    if is_pandas(series):
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiubO":
            return None
        codes, distinct_names = series.factorize()
        return type(series)(codes, series.index), [*distinct_names.tolist(), None]
    if series.dtype.is_numeric() or series.null_count():
        return None
    import narwhals as nw

    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    if series.dtype != nw.String:
        return None
    strings = series.unique().to_list()
    return series.replace_strict(strings, range(len(strings)), return_dtype=nw.Int64), strings


def _encode_array(array: Array) -> tuple[Ints, list[Any]]:
    """Return each item's index among the distinct items, and those. Numbers are sorted."""
    if np.can_cast(array.dtype, np.int64) and array.dtype.kind != "b" and array.size:
        minimum = int(array.min())
        if int(array.max()) - minimum <= _MAX_RANGE_PER_ROW * array.size:
            offsets = np.subtract(array, minimum, dtype=np.int64)
            is_used = np.bincount(offsets) > 0
            codes = offsets if is_used.all() else (is_used.cumsum() - 1)[offsets]
            return codes, (np.flatnonzero(is_used) + minimum).tolist()
    if array.dtype.kind in "fiub":
        distinct, codes = np.unique(array, return_inverse=True)
        return codes, distinct.tolist()
    items = list(array) if array.dtype.kind in "mM" else array.tolist()
    lookup: dict[Hashable, int] = defaultdict(count().__next__)
    try:
        return np.fromiter(map(lookup.__getitem__, items), np.int64, len(items)), list(lookup)
    except TypeError as error:
        raise TypeError(f"groups must hold one hashable name for each row: {error}") from None


def _argsort_names(names: list[Any]) -> list[int]:
    """Sort by value. Names that cannot be compared are sorted by their type and text."""
    indices = range(len(names))
    try:
        return sorted(indices, key=names.__getitem__)
    except TypeError:
        return sorted(indices, key=lambda index: (str(type(names[index])), repr(names[index])))
