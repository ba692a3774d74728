"""Convert between Dask collections and Dask arrays with known chunk sizes, without loading them."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._names import Converter, Names, are_names_equal, get_index
from .arrays import Array, as_array, is_dask
from .tables import is_dask_table, is_instance_of

try:
    import dask.array as da
except ImportError as error:
    raise ImportError("Dask input needs dask.array: pip install 'quotamatch[dask]'") from error

__all__ = ["align_to_rows_lazily", "as_dask_array", "build_dask_series", "da"]


def as_dask_array(collection: Any, argument: str, convert: Converter = as_array) -> Any:
    """Return a Dask array. `convert` reads each partition of a DataFrame or Series."""
    if is_dask_table(collection):
        # Dask's own conversion rounds large integers beside floats, and drops categorical dtypes.
        meta = np.empty((0, len(collection.columns)) if collection.ndim == 2 else 0)
        array = collection.map_partitions(convert, argument, meta=meta)
    elif is_instance_of(collection, "xarray", "Dataset"):
        array = collection.to_dataarray().transpose(..., "variable").data
    else:
        array = da.asarray(collection)
    # `compute_chunk_sizes` modifies its array in place.
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def align_to_rows_lazily(
    value: Any, row_count: int, names: Names, argument: str, convert: Converter
) -> Any:
    """Call `Names.align_to_rows`, but return a Dask array for a Dask vector that is in order.

    The order is checked chunk by chunk, so only a vector in another order is loaded into memory.
    """
    if is_dask(value) and getattr(value, "ndim", None) == 1:
        index = get_index(value)
        if index is None or _are_indexes_equal(index, names.index, row_count):
            return as_dask_array(value, argument, convert)
    aligned = names.align_to_rows(value, row_count, argument, convert)
    return convert(aligned, argument) if is_dask(aligned) else aligned


def build_dask_series(labels: Any, lookup: Array, index: Any) -> Any:
    """Return ``lookup[labels]`` as a Dask Series. `index` may be partitioned unlike `labels`."""
    import dask.dataframe

    columns = labels.astype(object), _as_name_array(index).rechunk(labels.chunks)
    build = partial(_build_series, lookup=lookup, dtype=index.dtype, name=index.name)
    # Dask would otherwise convert objects of any type to strings.
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dask.dataframe.from_dask_array(da.stack(columns, axis=1), ["label", "name"])
        meta = build(dask.dataframe.utils.make_meta(frame))
        return frame.clear_divisions().map_partitions(build, meta=meta)


def _build_series(frame: Any, lookup: Array, dtype: Any, name: Any) -> Any:
    import pandas

    index = pandas.Index(frame["name"].to_numpy(), dtype, name=name)
    return pandas.Series(lookup[frame["label"].to_numpy(np.int64)], index, object)


def _read_index(partition: Any, _argument: str) -> Array:
    return np.asarray(partition, object)


def _are_indexes_equal(index: Any, row_index: Any, row_count: int) -> bool:
    if not is_dask(index) and not is_dask(row_index):
        return are_names_equal(index, range(row_count) if row_index is None else row_index)
    first = _as_name_array(index)
    second = da.arange(row_count) if row_index is None else _as_name_array(row_index)
    if first.shape != second.shape:
        return False
    second = second.rechunk(first.chunks)
    flags = da.map_blocks(_compare_blocks, first, second, chunks=(1,), meta=np.empty(0, bool))
    return bool(flags.all().compute())


def _compare_blocks(first: Array, second: Array) -> Array:
    return np.array([are_names_equal(first, second)])


def _as_name_array(index: Any) -> Any:
    if is_dask(index):
        return as_dask_array(index, "index", _read_index)
    return da.from_array(index.to_numpy(object), chunks=-1, name=False)
