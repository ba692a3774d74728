"""Read and edit the entries of stored costs, dense or sparse. Column -1 stands for `reject`."""

from typing import Any

import numpy as np

from .._inputs.arrays import MAX_EXACT_INTEGER, Array, Floats, Ints
from .._inputs.costs import Costs, Sparse, as_floats
from .._inputs.revisions import NO_LABEL
from .native import Problem


def get_sign(problem: Problem) -> float:
    """Return the factor that turns the entries of `problem` into costs to minimize."""
    return -1.0 if problem.maximize else 1.0


def read_entries(problem: Problem, rows: Ints, columns: Ints) -> Floats:
    """Return the entries at the given pairs. That of a forbidden pair is infinite."""
    costs, forbidden = problem.costs, get_sign(problem) * np.inf
    are_all_assigned = columns.min(initial=0) >= 0
    if isinstance(costs, Sparse):
        offsets = find_stored_entries(costs, rows, columns)
        entries = np.full(len(rows), forbidden)
        entries[offsets >= 0] = costs.values[offsets[offsets >= 0]]
    elif costs.shape[1] == 0:
        entries = np.full(len(rows), forbidden)
    else:
        values, index = _locate_entries(
            costs, rows, columns if are_all_assigned else columns.clip(0)
        )
        entries = values[index].astype(np.float64, copy=False)
    if not are_all_assigned:
        rejected = np.flatnonzero(columns < 0)
        entries[rejected] = forbidden if problem.reject is None else problem.reject[rows[rejected]]
    return entries


def read_label_entries(problem: Problem, labels: Ints, rows: Ints | None = None) -> Floats:
    """Return the entries at a matrix of labels of `rows`, or of all rows. Padding gives NaN."""
    rows, width = np.arange(len(labels)) if rows is None else rows, labels.shape[1]
    entries = read_entries(problem, rows if width == 1 else rows.repeat(width), labels.ravel())
    entries[labels.ravel() == NO_LABEL] = np.nan
    return entries.reshape(labels.shape)


def take_rows(costs: Costs, rows: Ints) -> Costs:
    """Return a copy of some rows."""
    if not isinstance(costs, Sparse):
        return costs[rows]
    starts = costs.indptr[rows]
    lengths = costs.indptr[rows + 1] - starts
    indptr = np.cumulative_sum(lengths, include_initial=True)
    offsets = np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(lengths)
    return Sparse(indptr, costs.indices[offsets], costs.values[offsets], costs.column_count)


def find_stored_entries(costs: Sparse, rows: Ints, columns: Ints) -> Ints:
    """Return the offset in `costs.values` of each pair, or -1 if it is not stored."""
    starts, row_ends = costs.indptr[rows], costs.indptr[rows + 1]
    if not costs.indices.size:
        return np.full(len(rows), -1)
    # A binary search in all rows at once, for the last stored column that is not too large.
    for bit in reversed(range(int((row_ends - starts).max(initial=0)).bit_length())):
        probes = starts + (1 << bit)
        is_before = (probes < row_ends) & (costs.indices.take(probes, mode="clip") <= columns)
        starts = np.where(is_before, probes, starts)
    is_stored = (starts < row_ends) & (costs.indices.take(starts, mode="clip") == columns)
    return np.where(is_stored, starts, -1)


def list_entry_rows(costs: Sparse) -> Ints:
    """Return the row of each stored entry."""
    return np.arange(costs.shape[0]).repeat(np.diff(costs.indptr))


def build_sparse(rows: Ints, columns: Array, values: Array, shape: tuple[int, int]) -> Sparse:
    """Return the matrix of entries that are sorted by row and column."""
    indptr = np.zeros(shape[0] + 1, np.int64)
    np.bincount(rows, minlength=shape[0]).cumsum(out=indptr[1:])
    return Sparse(indptr, columns.astype(np.int32), values, shape[1])


def copy_costs(costs: Costs, min_dtype: Any = np.float32) -> Costs:
    """Return an exact copy whose entries can be overwritten, also with infinity."""
    if isinstance(costs, Sparse):
        return costs._replace(values=costs.values.copy())
    if has_inexact_entries(costs):
        return as_floats(costs).copy()
    return costs.astype(np.result_type(costs.dtype, min_dtype))


def has_inexact_entries(values: Array) -> bool:
    """Return whether converted costs may have an entry that float64 cannot represent."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return max(int(values.max(initial=0)), -int(values.min(initial=0))) > MAX_EXACT_INTEGER
    return values.dtype == object or values.itemsize > 8


def add_to_entries(costs: Costs, rows: Ints, columns: Ints, increment: float) -> None:
    """Add `increment` in place at distinct pairs. A forbidden pair stays forbidden."""
    if isinstance(costs, Sparse):
        offsets = find_stored_entries(costs, rows, columns)
        costs.values[offsets[offsets >= 0]] += increment
    else:
        values, index = _locate_entries(costs, rows, columns)
        np.add.at(values, index, increment)


def forbid_other_entries(costs: Costs, rows: Ints, columns: Ints, forbidden: float) -> None:
    """Forbid in place all entries of `rows` but one each. An invalid entry stays, for its error."""
    if isinstance(costs, Sparse):
        is_selected = np.zeros(costs.shape[0], bool)
        is_selected[rows] = True
        is_other = is_selected.repeat(np.diff(costs.indptr))
        offsets = find_stored_entries(costs, rows, columns)
        is_other[offsets[offsets >= 0]] = False
        costs.values[is_other & flag_finite(costs.values)] = forbidden
    else:
        block = costs[rows]
        block[flag_finite(block) & (np.arange(costs.shape[1]) != columns[:, None])] = forbidden
        costs[rows] = block


def flag_finite(values: Array) -> Array:
    """Call `np.isfinite`, also for Python integers."""
    return abs(values) < np.inf if values.dtype == object else np.isfinite(values)


def append_rows(costs: Costs, columns: Ints, values: Floats, forbidden: float) -> Costs:
    """Return a copy with a row for each of `columns`, in which only that column is allowed."""
    is_stored = columns >= 0
    if isinstance(costs, Sparse):
        return Sparse(
            np.append(costs.indptr, costs.indptr[-1] + is_stored.cumsum()),
            np.append(costs.indices, columns[is_stored].astype(np.int32)),
            np.append(costs.values, values[is_stored]),
            costs.column_count,
        )
    block = np.full((len(columns), costs.shape[1]), forbidden, np.result_type(costs, np.float32))
    block[is_stored, columns[is_stored]] = values[is_stored]
    return np.concatenate([costs, block])


def append_columns(costs: Costs, block: Floats) -> Costs:
    """Return a copy with the columns of the dense matrix `block` at the end."""
    if not isinstance(costs, Sparse):
        return np.concatenate([costs, block], axis=1)
    row_count, width = block.shape
    offsets = costs.indptr[1:].repeat(width)
    new_columns = np.tile(costs.column_count + np.arange(width), row_count)
    return Sparse(
        costs.indptr + width * np.arange(row_count + 1),
        np.insert(costs.indices, offsets, new_columns),
        np.insert(costs.values, offsets, block.ravel()),
        costs.column_count + width,
    )


def flag_members(labels: Ints, columns: Array) -> Array:
    """Flag each of `columns` that is in the same row of `labels`. It may have a second axis."""
    flags = np.zeros(columns.shape, bool)
    for slot in labels.T:
        flags |= columns == (slot if columns.ndim == 1 else slot[:, None])
    return flags


def _locate_entries(costs: Array, rows: Ints, columns: Ints) -> tuple[Array, Any]:
    """Return a view of `costs` and an index of the pairs in it. A flat one is twice as fast."""
    if costs.flags.c_contiguous:
        return costs.ravel(), rows * costs.shape[1] + columns
    return costs, (rows, columns)
