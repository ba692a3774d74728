"""Read labels of which a row may have several: matrices, nested lists, mappings and tables."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._names import NamedValues, Names, as_named_values, list_names
from .arrays import Array, Ints
from .labels import as_label_array, convert_labels
from .tables import as_table, get_axis_names, list_columns


def as_label_matrix(labels: Any, shape: tuple[int, int], names: Names) -> Ints:
    """Return the column positions of each row, padded with -1 to `shape`."""
    row_count, label_width = shape
    row_names, array = split_label_rows(labels, "labels", label_width > 1)
    if row_names is not None:
        named = NamedValues(row_names, array.T)
        array = np.transpose(names.align_to_rows(named, row_count, "labels"))
    if array.ndim == 2 and len(array) == row_count:
        given = convert_labels(array, names, "labels", names.row)
        if np.all(given[:, label_width:] == -1):  # A batch pads to its widest problem.
            positions = np.full(shape, -1, np.int64)
            positions[:, : given.shape[1]] = given[:, :label_width]
            return positions
    raise ValueError(
        f"labels must have shape {shape}, one for each row and label, not {array.shape}"
    )


def is_long_table(value: Any) -> bool:
    """Return whether `value` has the columns of `Assignment.to_frame` that identify a label."""
    axis_names = get_axis_names(value)
    return (
        len(axis_names) == 2
        and axis_names[1] is not None
        and {"row", "category"} <= set(list_names(axis_names[1]))
    )


def split_label_rows(labels: Any, argument: str, has_many: bool) -> tuple[Any, Array]:
    """Return the row names or None, and a matrix like `as_label_array` with a line for each row.

    A list holds the labels of one row, and may be shorter than others. With `has_many`, so does a
    tuple, and each column of a table holds one label.
    """
    row_names = None
    if isinstance(labels, NamedValues):
        row_names, labels = labels.names, labels.values
    if (table := as_table(labels)) is not None:
        labels = table
    axis_names = get_axis_names(labels)
    is_frame = table is not None and len(axis_names) == 2
    if is_long_table(table):
        row_names, labels = _group_by_row(table)
    elif is_frame and (has_many or len(axis_names[1]) == 1 or axis_names[0] is not None):
        columns = [as_label_array(column, argument) for _, column in list_columns(table)]
        return axis_names[0], np.column_stack(columns) if columns else np.empty(table.shape)
    elif table is None and len(axis_names) == 2:
        row_names = axis_names[0]
    elif (named := as_named_values(labels, argument, as_label_array)) is not None:
        row_names, labels = named.names, named.values

    list_types = (list, set, np.ndarray, tuple) if has_many else (list, set, np.ndarray)
    is_vector = isinstance(labels, (list, tuple)) or (
        isinstance(labels, np.ndarray) and labels.dtype == object and labels.ndim == 1
    )
    if is_vector and any(issubclass(kind, list_types) for kind in set(map(type, labels))):
        rows = [list_names(item) if isinstance(item, list_types) else [item] for item in labels]
        return row_names, _pad_rows(rows, argument)
    array = as_label_array(labels, argument)
    return row_names, array[:, None] if array.ndim == 1 else array


def _group_by_row(table: Any) -> tuple[list[Hashable], Array]:
    """Return the rows of a table from `Assignment.to_frame`, and the category names of each."""
    categories_by_row = defaultdict(list)
    for row, category in zip(table["row"].to_list(), table["category"].to_list(), strict=True):
        categories_by_row[row].append(category)
    # The None gives the array the dtype `object`, which marks even numbers as names.
    padded = _pad_rows([[None], *categories_by_row.values()], "category")
    return list(categories_by_row), padded[1:]


def _pad_rows(rows: list[list[Any]], argument: str) -> Array:
    flat = as_label_array([label for row in rows for label in row], argument)
    lengths = np.array(list(map(len, rows)))
    padding = np.array(None if flat.dtype == object else -1)
    array = np.full((len(rows), lengths.max()), padding, np.result_type(flat, padding))
    array[np.arange(array.shape[1]) < lengths[:, None]] = flat
    return array
