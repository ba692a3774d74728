"""Convert a cost matrix to a form that the core reads, without a copy wherever possible."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Densities
from .._names import DEFAULT_NAMES, Names
from .._names import get_matrix_names as get_matrix_names
from .arrays import (
    MAX_BLOCK_ENTRIES,
    MAX_EXACT_INTEGER,
    Array,
    Floats,
    Ints,
    as_array,
    flag_large_entries,
    is_large_memmap,
    is_masked,
    is_sparse,
    require_real,
)
from .pairwise import PairwiseCost, unwrap_pairwise
from .pivoted import PivotedCosts
from .tables import as_table

#: The dtypes that the core reads in place.
NATIVE_DTYPES = frozenset(map(np.dtype, ["float64", "float32", "int64", "int32", "uint8"]))
_WIDENED_DTYPES = {"f2": "f4", "i1": "i4", "i2": "i4", "u2": "i4", "u4": "i8"}
#: The core's exclusive upper bound on the number of categories. A test compares the two values.
CATEGORY_LIMIT = 2**26


class Sparse(NamedTuple):
    """A CSR matrix with sorted indices and no duplicates."""

    indptr: Ints
    indices: NDArray[np.int32]
    values: Array
    column_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.column_count


type Costs = Array | Sparse


def as_costs(cost: Any, maximize: bool, argument: str = "cost") -> tuple[Costs, Names]:
    """Return a dense, sparse or computed matrix, and its names."""
    if isinstance(cost, np.ndarray):
        is_native = type(cost) is np.ndarray and cost.dtype in NATIVE_DTYPES and cost.flags.aligned
        if is_native and cost.ndim == 2:  # The other tests are measurable on a small problem.
            return cost, DEFAULT_NAMES
        if _needs_streaming(cost):
            return _build_streamed_source(cost), DEFAULT_NAMES  # type: ignore[return-value]
        return as_dense(cost, maximize, argument), DEFAULT_NAMES
    if isinstance(cost, PairwiseCost):
        return unwrap_pairwise(cost, maximize)  # type: ignore[return-value]
    if is_sparse(cost):
        return _as_sparse(cost), DEFAULT_NAMES
    if isinstance(cost, PivotedCosts):
        sparse = Sparse(cost._indptr, cost._indices, cost._values, len(cost.categories))
        return sparse, get_matrix_names(cost)
    if (table := as_table(cost)) is not None:
        cost = table  # A lazy table is computed once, for both its values and its index.
    return as_dense(cost, maximize, argument), get_matrix_names(cost)


def as_dense(cost: Any, maximize: bool, argument: str = "cost") -> Array:
    """Return a dense matrix."""
    array = as_cost_array(cost, maximize, argument)
    require_matrix(array, argument)
    return array


def as_matching_costs(cost: Any, maximize: bool, argument: str = "cost") -> Array:
    """Return a dense or computed matrix for a one-to-one matching."""
    if isinstance(cost, PairwiseCost):
        return unwrap_pairwise(cost, maximize)[0]  # type: ignore[return-value]
    return as_dense(cost, maximize, argument)


def as_cost_array(value: Any, maximize: bool, argument: str) -> Array:
    """Return costs of any shape, exactly. A masked entry becomes the infinity that forbids it."""
    if type(value) is np.ndarray and value.dtype in NATIVE_DTYPES and value.flags.aligned:
        return value
    if type(value) is float or (type(value) is int and abs(value) <= MAX_EXACT_INTEGER):
        return np.array(float(value))
    array = as_array(value, argument, numeric_columns=True)
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        filled = as_floats(require_real(np.ma.filled(array, 0), argument))
        return np.where(np.ma.getmaskarray(array), -np.inf if maximize else np.inf, filled)
    return _widen_dtype(require_real(np.asarray(array), argument))


def as_floats(array: Array) -> Array:
    """Return float64 if that is exact, and otherwise an extended-precision dtype."""
    if array.dtype == np.float64 and array.flags.aligned:
        return array
    array = _widen_dtype(array)
    if array.dtype.kind in "iu" and array.itemsize == 8 and flag_large_entries(array).any():
        return array.astype(object)
    return array if needs_extended_precision(array) else array.astype(np.float64, copy=False)


def needs_extended_precision(costs: Costs, reject: Array | None = None) -> bool:
    """Return whether converted `costs` or `reject` have a dtype that the core cannot read."""
    values = costs.values if type(costs) is Sparse else costs
    return values.dtype not in NATIVE_DTYPES or (  # type: ignore[union-attr]
        reject is not None and reject.dtype not in NATIVE_DTYPES
    )


def build_block_source(
    row_count: int, column_count: int, read_rows: Callable[[Any], Floats]
) -> Densities:
    """Return a matrix that the core reads by calling `read_rows` with a slice or row indices."""
    return Densities(np.empty((row_count, 0)), [None] * column_count, read_rows)


def require_matrix(matrix: Any, argument: str) -> None:
    """Raise `ValueError` unless `matrix` has two axes."""
    if matrix.ndim != 2:
        raise ValueError(
            f"{argument}: expected a matrix (2-D array), got a {matrix.ndim}-D array "
            f"of shape {matrix.shape}"
        )


def check_category_count(category_count: int) -> None:
    """Raise the core's error for too many categories, before any vector of that length exists."""
    if category_count >= CATEGORY_LIMIT:
        raise MemoryError(
            f"there must be fewer than {CATEGORY_LIMIT} categories, not {category_count}"
        )


def _needs_streaming(cost: Array) -> bool:
    """Return whether `cost` is a memory-mapped matrix that must be converted block by block."""
    if not is_large_memmap(cost) or is_masked(cost) or cost.ndim != 2:
        return False
    if cost.dtype.kind == "b" or not np.can_cast(cost.dtype, np.longdouble):
        return False
    if cost.dtype in NATIVE_DTYPES and cost.flags.aligned:
        return False
    if cost.itemsize < 8 or (cost.dtype.kind, cost.itemsize) == ("f", 8):
        return True
    step = max(MAX_BLOCK_ENTRIES // cost.shape[1], 1)
    blocks = (np.asarray(cost[start : start + step]) for start in range(0, len(cost), step))
    return not any(needs_extended_precision(as_floats(block)) for block in blocks)


def _build_streamed_source(cost: Array) -> Densities:
    row_count, column_count = cost.shape
    return build_block_source(row_count, column_count, lambda rows: np.array(cost[rows], float))


def _widen_dtype(array: Array) -> Array:
    """Return the values in a dtype that the core reads, if one holds them exactly."""
    kind, size = array.dtype.kind, array.itemsize
    if kind == "O":
        return array
    if kind == "b":
        return array.view(np.uint8)
    if kind == "f" and size > 8:
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float64)
        return rounded if np.array_equal(rounded, array, equal_nan=True) else array
    dtype = np.dtype(_WIDENED_DTYPES.get(f"{kind}{size}", f"{kind}{size}"))
    array = array.astype(dtype, copy=not array.flags.aligned)
    if dtype == np.uint64 and array.max(initial=0) < 2**63:
        return array.view(np.int64)
    return array


def _as_sparse(matrix: Any) -> Sparse:
    require_matrix(matrix, "cost")
    check_category_count(matrix.shape[1])
    csr = matrix.tocsr()
    is_padded = matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))
    if is_padded and np.count_nonzero(csr.data) < matrix.nnz:
        raise ValueError(
            f"cost is in {matrix.format.upper()} format and stores zeros, which may be padding or "
            "costs of 0. To forbid those pairs, convert it with cost = cost.tocsr(); "
            "cost.eliminate_zeros(). To allow them, build a csr_array or coo_array from the "
            "values, rows and columns of the allowed pairs"
        )
    # A new object over the same arrays, because SciPy's cached canonical flag can be stale.
    csr = sys.modules["scipy.sparse"].csr_array((csr.data, csr.indices, csr.indptr), csr.shape)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return Sparse(
        np.require(csr.indptr, np.int64, ["C", "A"]),
        np.require(csr.indices, np.int32, ["C", "A"]),
        np.ascontiguousarray(as_floats(require_real(csr.data, "cost"))),
        int(matrix.shape[1]),
    )
