"""Read the names and columns of data frames, series and xarray objects.

pandas objects are read directly, because they have an index and may repeat a column name. Every
other data frame goes through narwhals, which is imported on first use.
"""

import sys
from collections.abc import Hashable
from operator import attrgetter
from types import NoneType
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from .pivoted import PivotedCosts

#: The library in which a result builds its tables.
type Backend = Literal["pandas", "polars", "pyarrow"]

#: Types that have no named axis. Testing for these first keeps narwhals off the common path.
UNNAMED_TYPES = (np.ndarray, list, tuple, int, float, NoneType, np.generic, range, str)
# The name of the second column that `value_counts` returns, in polars and in pyarrow.
_COUNT_COLUMN_NAMES = ("count", "counts")
# The key in `DataFrame.attrs` that records the library from which `as_table` converted a table.
_BACKEND_ATTRIBUTE = "quotamatch.backend"


def is_instance_of(value: object, module_name: str, *class_names: str) -> bool:
    """Call `isinstance` without an import: a module that is not loaded has no instances."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, attrgetter(*class_names)(module))


def is_pandas(value: object) -> bool:
    """Return whether `value` is a pandas DataFrame or Series."""
    return is_instance_of(value, "pandas", "DataFrame", "Series")


def is_dask_table(value: object) -> bool:
    """Return whether `value` is a Dask DataFrame, Series or Index."""
    return is_instance_of(value, "dask.dataframe", "DataFrame", "Series")


def as_table(value: Any) -> Any:
    """Return a data frame or series as a pandas or narwhals object, and None for anything else."""
    if isinstance(value, (dict, UNNAMED_TYPES, PivotedCosts)):
        return None
    if is_pandas(value):
        return value
    if is_dask_table(value):
        return value.compute()
    if is_instance_of(value, "xarray", "Dataset"):
        return value.reset_coords(drop=True).to_pandas()
    if _is_arrow(value):
        value = _normalize_arrow(value)
        if is_pandas(value):
            return value
    import narwhals as nw

    table = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        return table.collect()
    return table if isinstance(table, (nw.DataFrame, nw.Series)) else None


def get_backend(value: Any) -> Backend:
    """Return the library of a table or series, also after `as_table`. It is pandas for an array."""
    if isinstance(value, UNNAMED_TYPES):
        return "pandas"
    if isinstance(value, PivotedCosts):
        return cast(Backend, value._backend)
    if is_pandas(value):
        return cast(Backend, value.attrs.get(_BACKEND_ATTRIBUTE, "pandas"))
    if is_instance_of(value, "narwhals", "DataFrame", "LazyFrame", "Series"):
        value = value.to_native()
    if is_instance_of(value, "polars", "DataFrame", "LazyFrame", "Series"):
        return "polars"
    return "pyarrow" if _is_arrow(value) else "pandas"


def get_axis_names(value: Any) -> tuple[Any, ...]:
    """Return the names along each axis, None for an unnamed axis, or () if `value` has no names.

    A Dask collection is not computed, so the index of a Dask DataFrame or Series is lazy.
    """
    if isinstance(value, UNNAMED_TYPES):
        return ()
    if isinstance(value, PivotedCosts):
        return value.rows, value.categories
    if is_instance_of(value, "xarray", "DataArray"):
        return tuple(value.indexes.get(dimension) for dimension in value.dims)
    if is_instance_of(value, "xarray", "Dataset"):
        return *(value.indexes.get(dimension) for dimension in value.dims), list(value.data_vars)
    table = value if is_dask_table(value) else as_table(value)
    if is_pandas(table) or is_dask_table(table):
        return (table.index,) if table.ndim == 1 else (table.index, table.columns)
    return (None, table.columns) if hasattr(table, "columns") else ()


def split_key_column(table: Any) -> tuple[list[Hashable], Any] | None:
    """Return the names and the values of a two-column table from `as_table` that pairs them.

    This is how a library without an index represents a series, as in `value_counts`.
    """
    if not is_instance_of(table, "narwhals", "DataFrame") or len(table.columns) != 2:
        return None
    keys, values = table.iter_columns()
    if keys.dtype.is_numeric() and values.name not in _COUNT_COLUMN_NAMES:
        return None
    return keys.to_list(), values


def split_value_column(table: Any) -> tuple[Any, Any] | None:
    """Return the names and the values of a data frame that is known to stand for a vector.

    Unlike `split_key_column`, it takes numeric names, and the frames of pandas' `read_csv`.
    """
    index = table.index if is_pandas(table) else None
    has_row_names = index is not None and (index.name is not None or index.dtype.kind != "i")
    match [column for _, column in list_columns(table)]:
        case [values] if index is not None:
            return index, values
        case [keys, values] if not has_row_names:
            return keys.to_list(), values
    return None


def list_columns(table: Any) -> list[tuple[Hashable, Any]]:
    """Return the name and the series of each column of a data frame from `as_table`."""
    if is_pandas(table):
        return list(table.items())
    return list(zip(table.columns, table.iter_columns(), strict=True))


def read_column(column: Any) -> NDArray[Any]:
    """Return a series as an array. A missing value is NaN among numbers, and otherwise None."""
    array = np.asarray(column.to_numpy())
    if find_missing_row(column) is None:
        return array
    is_missing = (column.isna() if is_pandas(column) else column.is_null()).to_numpy()
    missing_value: Any = np.nan if array.dtype.kind in "fiu" else None
    return array if array.dtype.kind in "mM" else np.where(is_missing, missing_value, array)


def find_missing_row(column: Any) -> int | None:
    """Return the index of the first null of a series. NaN in a NumPy dtype is not a null."""
    if not is_pandas(column):
        return int(column.is_null().to_numpy().argmax()) if column.null_count() else None
    if isinstance(column.dtype, np.dtype) or not column.hasnans:
        return None
    return int(column.isna().argmax())


def is_categorical(value: Any) -> bool:
    """Return whether `value` has a categorical dtype that may hide behind numeric categories."""
    if is_instance_of(value, "pyarrow", "Array", "ChunkedArray"):
        return bool(sys.modules["pyarrow"].types.is_dictionary(value.type))
    return is_instance_of(getattr(value, "dtype", None), "pandas", "CategoricalDtype")


def _is_arrow(value: object) -> bool:
    return is_instance_of(value, "pyarrow", "Array", "ChunkedArray", "RecordBatch", "Table")


def _normalize_arrow(value: Any) -> Any:
    """Return a ChunkedArray or a Table, or a pandas DataFrame if `value` stores a pandas index."""
    pyarrow = sys.modules["pyarrow"]
    if isinstance(value, (pyarrow.Array, pyarrow.ChunkedArray)):
        column = pyarrow.chunked_array(value)
        is_struct = pyarrow.types.is_struct(column.type)
        return pyarrow.Table.from_struct_array(column) if is_struct else column
    table = pyarrow.table(value)
    # `Table.from_pandas` stores the index in columns, which must not be read as values.
    index_columns = (table.schema.pandas_metadata or {}).get("index_columns", ())
    if not any(column in table.column_names for column in index_columns):
        return table
    frame = table.to_pandas()
    frame.attrs[_BACKEND_ATTRIBUTE] = "pyarrow"
    return frame
