"""The named sparse matrix that `pivot_costs` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True, eq=False, repr=False)
class PivotedCosts:
    """A sparse cost matrix with names, from `pivot_costs`. A pair that it lacks is forbidden.

    ``numpy.asarray`` of it is dense, with ``+inf`` for those pairs.

    Attributes
    ----------
    rows : pandas Index or ndarray, shape (N,)
        The name of each row.
    categories : ndarray of objects, shape (k,)
        The name of each category.
    shape : tuple of int
        (N, k).
    """

    rows: Any
    categories: NDArray[np.object_]
    #: The arrays of a CSR matrix with sorted indices and no duplicates.
    _indptr: NDArray[np.int64]
    _indices: NDArray[np.int32]
    _values: NDArray[Any]
    #: The library of the long table.
    _backend: str

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and the number of categories."""
        return len(self.rows), len(self.categories)

    def to_sparse(self) -> Any:
        """Return a copy without names, as a SciPy ``csr_array``."""
        from scipy.sparse import csr_array

        return csr_array((self._values, self._indices, self._indptr), self.shape, copy=True)

    def _to_masked(self) -> NDArray[Any]:
        """Return a dense matrix in which the forbidden pairs are masked."""
        matrix = np.ma.masked_all(self.shape, self._values.dtype)
        matrix[np.arange(len(self)).repeat(np.diff(self._indptr)), self._indices] = self._values
        return matrix

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a sparse matrix cannot be converted to an array without a copy")
        return np.asarray(np.ma.filled(self._to_masked(), np.inf), dtype)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        row_count, category_count = self.shape
        return (
            f"PivotedCosts(rows={row_count}, categories={category_count}, "
            f"pairs={len(self._values)})"
        )
