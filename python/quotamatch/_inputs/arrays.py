"""Convert any array-like argument to a NumPy array, exactly and with as few copies as possible."""

import mmap
import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pivoted import PivotedCosts
from .tables import (
    UNNAMED_TYPES,
    as_table,
    find_missing_row,
    get_axis_names,
    is_dask_table,
    is_instance_of,
    list_columns,
    read_column,
)
from .tables import is_pandas as is_pandas

type Array = NDArray[Any]
type Ints = NDArray[np.int64]
type Floats = NDArray[np.float64]

#: float64 represents every integer up to this magnitude.
MAX_EXACT_INTEGER = 2**53
#: The maximum number of entries of a memory map to copy at once.
MAX_BLOCK_ENTRIES = 2**18

_KIND_DESCRIPTIONS = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
_BUILTIN_ITEM_TYPES = frozenset({int, float, list, tuple})
# `dtype.isbuiltin` of a dtype that another package defines, such as ml_dtypes' bfloat16.
_USER_DEFINED = 2


def is_sparse(value: object) -> bool:
    """Return whether `value` is a SciPy sparse matrix or array."""
    return is_instance_of(value, "scipy.sparse", "sparray", "spmatrix")


def is_masked(value: object) -> bool:
    """Return whether `value` is a masked array."""
    return is_instance_of(value, "numpy.ma", "MaskedArray")


def is_dask(value: Any) -> bool:
    """Return whether `value` is a Dask collection."""
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def load_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Return NumPy or Dask arrays in memory. Dask arrays share one pass over their inputs."""
    return sys.modules["dask"].compute(*arrays) if any(map(is_dask, arrays)) else arrays


def is_large_memmap(array: Array) -> bool:
    """Return whether `array` views a memory map and has more than `MAX_BLOCK_ENTRIES` entries."""
    owner: Any = array
    while isinstance(owner, (np.ndarray, memoryview)):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) and array.size > MAX_BLOCK_ENTRIES


def find_first_entry(argument: str, flags: Array) -> tuple[str, tuple[int, ...]]:
    """Return the first flagged entry as text, such as ``counts[2]``, and as an index."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(flags), np.shape(flags)))
    return (f"{argument}{list(index)}" if index else argument), index


def flag_large_entries(array: Array) -> NDArray[np.bool_]:
    """Flag the finite entries whose magnitude is at least `MAX_EXACT_INTEGER`."""
    magnitudes = np.abs(array, dtype=np.float64)
    return (magnitudes >= MAX_EXACT_INTEGER) & (magnitudes < np.inf)


def as_array(value: Any, argument: str, *, numeric_columns: bool = False) -> Array:
    """Return any sequence, array, tensor, table or Dask collection as an array in host memory.

    The dtype and a mask are kept, except that bfloat16 and other dtypes that NumPy lacks are
    widened exactly. A missing value of a table becomes NaN among numbers, and otherwise None.
    With `numeric_columns`, a missing value or a non-numeric column of a table is an error.
    """
    if type(value) is np.ndarray or is_masked(value):
        return _widen_extension_dtype(value)
    if isinstance(value, (list, tuple)):
        return _from_sequence(value, argument)
    if isinstance(value, UNNAMED_TYPES):
        return _from_array_like(value, argument)
    if is_sparse(value):
        raise TypeError(f"{argument} must be dense here, but is a sparse matrix")
    if isinstance(value, PivotedCosts):
        return value._to_masked()
    if is_instance_of(value, "xarray", "DataArray"):
        return as_array(value.data, argument)
    if (table := as_table(value)) is not None:
        return _from_table(table, argument, numeric_columns)
    if is_dask(value):
        # `np.asarray` would compute it too, but drop the mask.
        return as_array(value.compute(), argument, numeric_columns=numeric_columns)
    if hasattr(value, "__dlpack__"):
        return _from_tensor(value, argument)
    return _from_array_like(value, argument)


def as_unmasked(value: Any, argument: str) -> Array:
    """Call `as_array` for an argument in which a masked entry is an error."""
    array = as_array(value, argument)
    if type(array) is np.ndarray:
        return array
    if np.ma.is_masked(array):
        raise ValueError(f"{find_first_entry(argument, np.ma.getmaskarray(array))[0]} is masked")
    return np.asarray(array)


def require_real(array: Array, argument: str) -> Array:
    """Return real numbers. The dtype is `object` only if some integer is too large for float64."""
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "O":
        return _from_objects(array, argument)
    raise TypeError(
        f"{argument} must hold real numbers, not {_KIND_DESCRIPTIONS.get(kind, 'text')}. "
        f"Cannot cast array data from {array.dtype!r}"
    )


def _widen_extension_dtype(array: Array) -> Array:
    if array.dtype.isbuiltin != _USER_DEFINED:
        return array
    for dtype in (np.int8, np.float32, np.complex64):
        if np.can_cast(array.dtype, dtype):
            return array.astype(dtype)
    return array


def _from_array_like(value: Any, argument: str) -> Array:
    try:
        return _widen_extension_dtype(np.asarray(value))
    except ValueError as error:
        raise ValueError(f"{argument} is ragged or not an array: {error}") from None


def _from_sequence(items: Any, argument: str) -> Array:
    other_types = set(map(type, items)) - _BUILTIN_ITEM_TYPES
    if other_types and not all(issubclass(t, UNNAMED_TYPES) for t in other_types):
        _require_same_names(items, argument)
    if other_types and any(map(_needs_own_conversion, other_types)):
        items = [as_array(item, argument) for item in items]
    array = _from_array_like(items, argument)
    if other_types and array.ndim > 1 and any(map(is_masked, items)):
        return _widen_extension_dtype(np.ma.stack(items))
    if array.dtype.char == "d" and np.count_nonzero(flag_large_entries(array)):
        # NumPy rounds large integers that are mixed with floats.
        return np.array(items, dtype=object)
    return array


def _require_same_names(items: Any, argument: str) -> None:
    """Raise `ValueError` if stacking `items` would pair entries that have different names."""
    axes = [get_axis_names(item)[-1:] for item in items if not is_dask_table(item)]
    if len({tuple(names) for axis in axes for names in axis if names is not None}) > 1:
        raise ValueError(
            f"the items of {argument} differ in their names or in the order of those; "
            "combine them into one table, which aligns them by name"
        )


def _needs_own_conversion(item_type: type) -> bool:
    """Return whether `np.asarray` of a list would fail on such an item, or drop its mask."""
    is_tensor = hasattr(item_type, "__dlpack__") and not issubclass(item_type, np.ndarray)
    return is_tensor or hasattr(item_type, "__dask_graph__")


def _from_tensor(tensor: Any, argument: str) -> Array:
    # PyTorch refuses to export a tensor that requires gradients, and drops a lazy negation.
    for method_name in ("detach", "resolve_neg"):
        if hasattr(tensor, method_name):
            tensor = getattr(tensor, method_name)()
    # Under `jax.grad`, an array is a tracer that holds its value. Under `jax.jit` it has none.
    if hasattr(tensor, "to_concrete_value") and (value := tensor.to_concrete_value()) is not None:
        tensor = value
    try:
        return _widen_extension_dtype(np.from_dlpack(tensor, device="cpu"))
    except BufferError, RuntimeError, TypeError, ValueError:
        # DLPack cannot pass bfloat16, float8 or a sharded array to NumPy. JAX's `__array__` can;
        # PyTorch's needs host memory and a NumPy dtype.
        if hasattr(tensor, "cpu"):
            tensor = tensor.cpu()
        if str(getattr(tensor, "dtype", "")).startswith(("torch.bfloat16", "torch.float8")):
            tensor = tensor.float()
        if not hasattr(tensor, "__array__"):
            raise
    return _from_array_like(tensor, argument)


def _from_table(table: Any, argument: str, numeric_columns: bool) -> Array:
    def convert_column(column: Any, name: object = None) -> Array:
        if not numeric_columns:
            return read_column(column)
        if (row := find_missing_row(column)) is not None:
            row_name = column.index[row : row + 1].tolist()[0] if is_pandas(column) else row
            column_text = "" if name is None else f", column {name!r}"
            raise ValueError(f"{argument} has a missing value in row {row_name!r}{column_text}")
        column_argument = argument if name is None else f"column {name!r} of {argument}"
        return require_real(_widen_extension_dtype(read_column(column)), column_argument)

    if len(table.shape) == 1:
        return _widen_extension_dtype(convert_column(table))
    if is_pandas(table) and len(dtypes := set(table.dtypes)) == 1:
        dtype = dtypes.pop()
        if isinstance(dtype, np.dtype):
            return _widen_extension_dtype(table.to_numpy())  # A view, where pandas can give one.
    columns = [convert_column(column, name) for name, column in list_columns(table)]
    if not columns:
        return np.empty(table.shape)
    is_promotion_exact = len({column.dtype for column in columns}) == 1 or all(
        column.dtype.kind in "fb"
        or (column.dtype.kind in "iu" and not flag_large_entries(column).any())
        for column in columns
    )
    return np.stack(columns, dtype=None if is_promotion_exact else object).swapaxes(0, 1)


def _from_objects(array: Array, argument: str) -> Array:
    entries = array.ravel().tolist()
    types = set(map(type, entries))
    invalid_types = {t for t in types if not issubclass(t, (numbers.Real, Decimal, np.bool_))}
    if invalid_types:
        flags = np.reshape([type(entry) in invalid_types for entry in entries], array.shape)
        entry_text, index = find_first_entry(argument, flags)
        entry = array[index]
        if is_null(entry):
            raise ValueError(f"{entry_text} is a missing value ({entry!r})")
        kind = "text" if isinstance(entry, (str, bytes)) else f"a {type(entry).__name__}"
        raise TypeError(f"{entry_text} must be a real number, but is {kind}: {entry!r:.60}")

    integer_types = {t for t in types if issubclass(t, numbers.Integral)}
    values = [int(entry) if type(entry) in integer_types else float(entry) for entry in entries]
    has_large = any(type(value) is int and abs(value) > MAX_EXACT_INTEGER for value in values)
    return np.array(values, dtype=object if has_large else np.float64).reshape(array.shape)


def is_blank(entry: object) -> bool:
    """Return whether `entry` is an empty cell of an export: null, or text with only spaces."""
    return not entry.strip() if isinstance(entry, str) else is_null(entry)


def is_null(entry: object) -> bool:
    """Return whether `entry` is None, NaN, or pandas' NA or NaT."""
    if isinstance(entry, (float, np.floating)):
        return bool(np.isnan(entry))
    return entry is None or type(entry).__name__ in ("NAType", "NaTType")
