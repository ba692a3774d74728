"""The exception for constraints that no labelling meets. The bindings import it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type _Indices = Sequence[int] | NDArray[np.int64]


class InfeasibleError(ValueError):
    """No labelling meets the constraints.

    The message describes one conflict, and names the first few of its rows and categories. Either
    `rows` can only go to `categories`, which hold too few, or `categories` need more than `rows`,
    the only rows that can go there. If the limits do not add up to N, all rows and categories are
    in the conflict. A problem may have other conflicts too.

    Attributes
    ----------
    rows : ndarray of int64
        The positions of all rows in the conflict, in increasing order.
    categories : ndarray of int64
        The positions of all categories in the conflict. It is empty if `rows` are forbidden in
        every category.

    Examples
    --------
    >>> import quotamatch as qm
    >>> from numpy import inf
    >>> try:
    ...     qm.assign([[1, inf], [2, 3], [4, inf]], max_counts=[1, 5])
    ... except qm.InfeasibleError as error:
    ...     print(error.rows, error.categories)
    [0 2] [0]
    """

    # Tracebacks and pickles use the public name.
    __module__ = "quotamatch"

    def __init__(self, message: str = "", rows: _Indices = (), categories: _Indices = ()) -> None:
        super().__init__(message)
        # A range stays a range until it is read, since N may be too large for memory.
        self._rows, self._categories = rows, categories

    @property
    def rows(self) -> NDArray[np.int64]:
        """The positions of all rows in the conflict."""
        return _as_index_array(self._rows)

    @property
    def categories(self) -> NDArray[np.int64]:
        """The positions of all categories in the conflict."""
        return _as_index_array(self._categories)


def _as_index_array(indices: _Indices) -> NDArray[np.int64]:
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
    return np.asarray(indices, np.int64)
