"""Build the tables of a result, with the caller's names and in the caller's table library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._inputs.arrays import Array, Floats, Ints
from ._inputs.tables import Backend
from ._names import Names, list_names

_NO_UPPER_LIMIT = np.iinfo(np.int64).max


class NameColumn(NamedTuple):
    """The column ``names[indices]``, in which the index -1 gives a missing value."""

    #: A sequence, an array or a pandas Index.
    names: Any
    indices: Ints


#: The columns of a table by name. Each is a vector or a `NameColumn`.
type Columns = dict[str, Any]


def build_pair_table(
    names: Names, shape: tuple[int, int], rows: Ints, columns: Ints, **values: Array
) -> Any:
    """Return the columns `row`, `category` and `values`, for entries of a matrix of `shape`."""
    return build_table(build_pair_columns(names, shape, rows, columns) | values, names.backend)


def build_pair_columns(names: Names, shape: tuple[int, int], rows: Ints, columns: Ints) -> Columns:
    """Return the names of entries of a matrix of `shape`."""
    index = names.load_index()
    return {
        "row": NameColumn(np.arange(shape[0]) if index is None else index, rows),
        "category": NameColumn(names.categories or range(shape[1]), columns),
    }


def build_category_columns(
    names: Names, counts: Array, lower: Array, upper: Array, prices: Floats
) -> Columns:
    """Return one line for each category, with its count, limits and price."""
    return {
        "category": NameColumn(names.categories or range(len(counts)), np.arange(len(counts))),
        "count": counts,
        "min_count": lower,
        "max_count": _as_upper_limits(upper),
        "price": prices,
    }


def concatenate_columns(parts: Sequence[Columns], part_names: NameColumn, key: str) -> Columns:
    """Concatenate tables of the same columns, after a column `key` that names each line's part."""
    lengths = [len(next(iter(part.values())).indices) for part in parts]
    columns: Columns = {key: part_names._replace(indices=part_names.indices.repeat(lengths))}
    for name, first in parts[0].items():
        values = [part[name] for part in parts]
        is_named = isinstance(first, NameColumn)
        columns[name] = _concatenate_names(values) if is_named else np.concatenate(values)
    return columns


def build_matrix_table(names: Names, matrix: Array) -> Any:
    """Return an N x k matrix with its names. Without an index, row names are the column `row`."""
    index = names.load_index()
    categories = names.categories or range(matrix.shape[1])
    if names.backend == "pandas":
        return import_pandas().DataFrame(matrix, index, list(categories), copy=True)
    keys = {} if index is None else {"row": NameColumn(index, np.arange(len(matrix)))}
    columns = keys | dict(zip(map(str, categories), matrix.T, strict=True))
    if len(columns) < len(keys) + len(categories):
        raise ValueError(
            f"a {names.backend} table needs distinct column names, "
            f"but they are {[*keys, *map(str, categories)]}"
        )
    return build_table(columns, names.backend)


def build_table(columns: Columns, backend: Backend) -> Any:
    """Return a table that shares no memory with `columns`."""
    import narwhals as nw

    if backend == "pandas":
        import_pandas()
    series = {
        key: _gather_names(key, column, backend)
        if isinstance(column, NameColumn)
        else column.copy()
        for key, column in columns.items()
    }
    return nw.from_dict(series, backend=backend).to_native()


def _as_upper_limits(upper: Array) -> Array:
    """Return upper limits in which infinity, and not the largest int64, stands for no limit."""
    is_unlimited = upper == _NO_UPPER_LIMIT
    return np.where(is_unlimited, np.inf, upper) if is_unlimited.any() else upper


def import_pandas() -> Any:
    """Import pandas, which is optional."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("this table needs pandas: pip install 'quotamatch[pandas]'") from error
    return pandas


def _concatenate_names(parts: Sequence[NameColumn]) -> NameColumn:
    names = [name for part in parts for name in list_names(part.names)]
    offsets = np.cumulative_sum([len(part.names) for part in parts], include_initial=True)[:-1]
    indices = np.concatenate([part.indices for part in parts])
    shifted = indices + offsets.repeat([len(part.indices) for part in parts])
    return NameColumn(names, np.where(indices < 0, -1, shifted))


def _gather_names(key: str, column: NameColumn, backend: Backend) -> Any:
    names, indices = column
    has_missing = indices.min(initial=0) < 0
    if backend == "pandas":
        pandas = import_pandas()
        index = pandas.Index(names, tupleize_cols=False)
        series = pandas.Series(index, dtype=index.dtype)
        if has_missing and index.dtype.kind in "iub":
            series = series.convert_dtypes()  # In a NumPy dtype, integers would become floats.
        return pandas.Series(series.array.take(indices, allow_fill=has_missing), dtype=series.dtype)

    import narwhals as nw

    if has_missing or not isinstance(names, np.ndarray) or names.dtype == object:
        names = _as_uniform_list(names)
    if has_missing:
        names, indices = [*names, None], indices % (len(names) + 1)
    return nw.new_series(key, names, backend=backend)[indices].to_native()


def _as_uniform_list(names: Any) -> list[Any]:
    """Return the names, or their text if they cannot share one Arrow dtype."""
    values = [name.item() if isinstance(name, np.generic) else name for name in list_names(names)]
    types = set(map(type, values))
    return values if len(types) == 1 and tuple not in types else list(map(str, values))
