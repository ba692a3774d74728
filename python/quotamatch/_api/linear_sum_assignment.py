"""SciPy's `linear_sum_assignment`, alone and in batches."""

from typing import Any

from .. import _core
from .._backends.batch import solve_matching_batch
from .._backends.dispatch import solve_matching
from .._backends.native import as_threads
from .._inputs.arrays import Ints
from .._inputs.batches import as_cost_batch
from .._inputs.costs import as_matching_costs


def linear_sum_assignment(cost_matrix: Any, maximize: bool = False) -> tuple[Ints, Ints]:
    """Match rows to columns one to one, at the least total cost.

    This replaces ``scipy.optimize.linear_sum_assignment`` by a change of import. If the matrix is
    rectangular, every row or every column is matched, whichever are fewer.

    Parameters
    ----------
    cost_matrix : array_like or PairwiseCost, shape (n, m)
        ``+inf`` forbids a pair (``-inf`` when maximising).
    maximize : bool, default False
        Maximise the total.

    Returns
    -------
    row_ind, col_ind : ndarray of int64, shape (min(n, m),)
        The matched pairs, sorted by row. The total is ``cost_matrix[row_ind, col_ind].sum()``.

    Raises
    ------
    ValueError
        If no full matching exists, or an entry is NaN or ``-inf`` (``+inf`` when maximising).
    TypeError
        If the entries are not real numbers.

    Notes
    -----
    Unlike SciPy, it treats masked entries as forbidden, and does not round integers beyond 2**53.
    Among tied optima its choice may differ from SciPy's. A constant matrix gives the diagonal.

    Examples
    --------
    >>> import quotamatch as qm
    >>> rows, columns = qm.linear_sum_assignment([[4, 1, 3], [2, 0, 5], [3, 2, 2]])
    >>> rows.tolist(), columns.tolist()
    ([0, 1, 2], [1, 0, 2])
    """
    return _core.linear_sum_assignment(cost_matrix, maximize) or solve_matching(
        as_matching_costs(cost_matrix, bool(maximize), "cost_matrix"), bool(maximize)
    )


def linear_sum_assignment_batch(
    costs: Any, maximize: bool = False, *, threads: int | None = None, progress: bool = False
) -> tuple[Ints, Ints] | tuple[list[Ints], list[Ints]]:
    """Solve many `linear_sum_assignment` problems at once, spread over threads.

    Parameters
    ----------
    costs : array of shape (B, n, m), or list or mapping of B matrices
        The matrices of a list or mapping may differ in shape, and may be `PairwiseCost` objects.
        Results follow their order.
    maximize : bool, default False
        Maximise each total.
    threads : int, optional
        The maximum number of threads, with the default of `assign`.
    progress : bool, default False
        Show a bar over the problems. It needs the extra ``quotamatch[progress]``.

    Returns
    -------
    row_inds, col_inds : ndarray of int64, shape (B, min(n, m)), or lists of B arrays
        Each problem's pairs: in arrays if `costs` is one array, and otherwise in lists.

    Raises
    ------
    ValueError, TypeError
        As in `linear_sum_assignment`, naming the first problem that failed.

    Examples
    --------
    >>> import numpy as np
    >>> import quotamatch as qm
    >>> costs = np.array([[[1, 2], [1, 9]], [[0, 5], [5, 0]]])
    >>> qm.linear_sum_assignment_batch(costs)[1].tolist()
    [[1, 0], [0, 1]]
    """
    maximize, threads = bool(maximize), as_threads(threads)
    return solve_matching_batch(as_cost_batch(costs, maximize), maximize, threads, progress)
