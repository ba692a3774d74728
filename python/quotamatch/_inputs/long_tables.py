"""Read the columns of a long table, which has one line for each pair of a row and a category."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._names import format_names, list_names
from .arrays import MAX_EXACT_INTEGER, Array, Ints, as_array, is_blank, require_real
from .spelling import check_distinct_keys, check_unknown_spellings, normalize_names
from .tables import as_table, is_pandas


class Factorized(NamedTuple):
    """A column, as its distinct names and each line's index among them."""

    #: A pandas Index or an array.
    names: Any
    #: -1 for a line whose name is missing or blank.
    codes: Ints


def select_columns(value: Any, **column_names: Hashable) -> list[Any]:
    """Return the series that each keyword argument names. It may be a level of a pandas index."""
    table = as_table(value)
    if not hasattr(table, "columns"):
        raise TypeError(
            f"table must be a pandas or polars DataFrame or a pyarrow Table, "
            f"not a {type(value).__name__}"
        )
    if len(set(column_names.values())) < len(column_names):
        raise ValueError(f"the columns must all differ, but are {column_names}")
    if is_pandas(table):
        levels = set(column_names.values()) & set(table.index.names) - set(table.columns)
        table = table.reset_index(list(levels)) if levels else table
    known_names = list(table.columns)
    for argument, name in column_names.items():
        if name not in known_names:
            check_unknown_spellings([name], known_names, argument, "column")
        if (count := known_names.count(name)) != 1:
            raise ValueError(
                f"{argument}={name!r} must name one column of the table, but names {count}; "
                f"the columns are {format_names(known_names)}"
            )
    return [
        table[name] if is_pandas(table) else table.get_column(name)
        for name in column_names.values()
    ]


def factorize_column(column: Any, argument: str) -> Factorized:
    """Return the sorted distinct names of a series, or raise if two are spellings of one name."""
    names, codes = _factorize_pandas(column) if is_pandas(column) else _factorize_narwhals(column)
    if names.dtype.kind in "iub":
        return Factorized(names, codes)
    if names.dtype.kind == "f":
        has_missing = codes.min(initial=0) < 0
        return Factorized(_restore_integers(names, argument) if has_missing else names, codes)
    name_list = list_names(names)
    keys = normalize_names(name_list)
    if "" in keys:  # A name of only spaces is an empty cell.
        is_name = np.fromiter(map(bool, keys), bool)
        new_codes = np.where(is_name, is_name.cumsum() - 1, -1)
        names, codes = names[is_name], np.append(new_codes, -1)[codes]
        name_list, keys = list_names(names), list(filter(None, keys))
    check_distinct_keys(name_list, keys, argument)
    return Factorized(names, codes)


def read_costs(column: Any, argument: str) -> tuple[NDArray[np.bool_], Array]:
    """Return which lines have a cost, and those costs."""
    is_present = ~_find_nulls(column)
    if not is_present.all():
        # With a null among them, integers would be converted to floats.
        column = column[is_present] if is_pandas(column) else column[np.flatnonzero(is_present)]
    values = as_array(column, argument)
    if values.dtype.kind in "OU":
        values = values.astype(object)
        is_blank_text = np.fromiter(map(is_blank, values), bool, len(values))
        is_present[is_present] = ~is_blank_text
        values = values[~is_blank_text]
        if texts := [value for value in values if isinstance(value, str)]:
            # A reader keeps a whole column as text if one value is not a number.
            example = next((text for text in texts if not _is_number(text)), texts[0])
            raise TypeError(f"{argument} must hold numbers, but holds text, such as {example!r}")
    return is_present, require_real(values, argument)


def _find_nulls(column: Any) -> NDArray[np.bool_]:
    return np.asarray(column.isna() if is_pandas(column) else _replace_nan(column).is_null(), bool)


def _replace_nan(column: Any) -> Any:
    """Return a narwhals series in which NaN is null."""
    return column.fill_nan(None) if column.dtype.is_float() else column


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _factorize_pandas(column: Any) -> Factorized:
    codes, names = column.factorize(sort=True)
    return Factorized(names.rename(column.name), codes.astype(np.int64, copy=False))


def _factorize_narwhals(column: Any) -> Factorized:
    import narwhals as nw

    column = _replace_nan(column)
    if column.null_count() == len(column):  # pyarrow's dtype is then null, which has no join.
        return Factorized(np.empty(0, object), np.full(len(column), -1, np.int64))
    if column.dtype == nw.Categorical:
        column = column.cast(nw.String)  # pyarrow cannot sort a dictionary array.
    lines = column.alias("name").to_frame().with_row_index("line").drop_nulls()
    names = lines.select("name").unique().sort("name")
    joined = lines.join(names.with_row_index("code"), on="name")
    codes = np.full(len(column), -1, np.int64)
    codes[joined["line"].to_numpy()] = joined["code"].to_numpy()
    if column.dtype.is_numeric():
        return Factorized(names["name"].to_numpy(), codes)
    return Factorized(np.fromiter(names["name"].to_list(), object), codes)


def _restore_integers(names: Any, argument: str) -> Any:
    """Undo the conversion of integer names to floats that pandas makes for an empty line."""
    values = np.asarray(names, np.float64)
    if (largest := np.abs(values).max(initial=0)) >= MAX_EXACT_INTEGER:
        raise ValueError(
            f"{argument} has floats as large as {largest:g}, so distinct names may have been "
            "rounded to one; read that column as text"
        )
    return names.astype(np.int64) if np.array_equal(values, values.round()) else names
