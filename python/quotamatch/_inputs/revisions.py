"""Read `fixed_labels`, `previous_labels` and `change_cost`.

Labels are matrices with a line for each row. A slot holds a column position, -1 for a rejected row
or an unfilled label, or `NO_LABEL`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._names import Names, are_names_equal, as_named_values, list_names
from .arrays import MAX_EXACT_INTEGER, Ints, is_null
from .label_tables import split_label_rows
from .labels import as_name_array, convert_labels, find_name_indices
from .limits import as_number, convert_amounts

#: A slot that is padding, is not fixed, or had no previous label.
NO_LABEL = -2


@dataclass(slots=True)
class Revision:
    """The labels that rows must take, and those that they should keep."""

    fixed_labels: Ints | None = None
    #: A row that had fewer labels than it has slots now is filled up with -1.
    previous_labels: Ints | None = None
    change_cost: float = 0.0

    @property
    def has_change_cost(self) -> bool:
        """Whether a changed label worsens the total."""
        return self.previous_labels is not None and self.change_cost > 0


class RevisionArguments(NamedTuple):
    """The labels as the caller gave them, and a valid `change_cost`."""

    fixed_labels: Any
    previous_labels: Any
    change_cost: float


def as_revision_arguments(
    fixed_labels: Any, previous_labels: Any, change_cost: Any
) -> RevisionArguments | None:
    """Validate `change_cost`. Return None if there are neither fixed nor previous labels."""
    if type(change_cost) is not int or not 0 <= change_cost < MAX_EXACT_INTEGER:
        number = as_number(change_cost, "change_cost")
        change_cost = convert_amounts(number, "change_cost", lambda _: "change_cost")
    if fixed_labels is None and previous_labels is None:
        return None
    return RevisionArguments(fixed_labels, previous_labels, float(change_cost))


def as_fixed_labels(value: Any, shape: tuple[int, ...], names: Names, has_many: bool) -> Ints:
    """Read a mapping from row names to a category name, or to a list of them."""
    argument = "fixed_labels"
    if (named := as_named_values(value, argument, as_name_array)) is None:
        raise TypeError(
            f"{argument} must be a mapping or a Series from rows to categories, "
            f"not a {type(value).__name__}"
        )
    named = named.drop_empty_lines()
    rows = _find_distinct_rows(named.names, shape[0], names, argument)
    list_types = (list, set, np.ndarray, tuple) if has_many else (list, set, np.ndarray)
    items = [
        list_names(item) if isinstance(item, list_types) else [item]
        for item in list_names(named.values)
    ]
    lengths = np.array(list(map(len, items)), np.int64)
    labels = np.full((shape[0], lengths.max(initial=1)), NO_LABEL)
    offsets, slots = np.nonzero(np.arange(labels.shape[1]) < lengths[:, None])
    categories = [category for item in items for category in item]
    labels[rows[offsets], slots] = find_labels(categories, shape[1], names, argument)
    _check_distinct_labels(labels, names, argument)
    return labels


def as_previous_labels(
    value: Any, shape: tuple[int, ...], names: Names, label_counts: Ints | None, argument: str
) -> Ints:
    """Read labels as `verify` does, except that named rows may be missing or unknown."""
    row_count, category_count = shape
    row_names, array = split_label_rows(value, argument, label_counts is not None)
    if array.ndim != 2 or (row_names is None and len(array) != row_count):
        raise ValueError(
            f"{argument} has labels for {len(array) if array.ndim else 1} rows, but there are "
            f"{row_count}; give a mapping or a Series, to align them by name"
        )
    rows: Any = slice(None)
    index = range(row_count) if names.index is None else names.index
    if row_names is not None and not are_names_equal(row_names, index):
        rows = _find_distinct_rows(row_names, row_count, names, argument, allow_unknown=True)
        if rows.size and rows.max() < 0 and are_names_equal(row_names, range(len(rows))):
            raise ValueError(
                f"{argument} has the default index 0 to {len(rows) - 1}, which names none of the "
                "rows; give it the names of the rows, or pass an array to align it by position"
            )
        rows, array = rows[rows >= 0], array[rows >= 0]

    def format_row(offset: int) -> str:
        return names.row(int(np.arange(row_count)[rows][offset]))

    positions = convert_labels(array, names, argument, format_row)
    if positions.size and not -1 <= positions.min() <= positions.max() < category_count:
        offset, slot = np.argwhere((positions < -1) | (positions >= category_count))[0].tolist()
        raise ValueError(
            f"{argument}[{format_row(offset)}] is {positions[offset, slot]}; "
            f"it must be between -1 and {category_count - 1}"
        )
    if label_counts is not None or positions.shape[1] != 1:
        positions = _fill_slots(positions, 1 if label_counts is None else label_counts[rows])
    if isinstance(rows, slice):
        labels = positions
    else:
        labels = np.full((row_count, positions.shape[1]), NO_LABEL)
        labels[rows] = positions
    _check_distinct_labels(labels, names, argument)
    return labels


def find_labels(categories: list[Any], category_count: int, names: Names, argument: str) -> Ints:
    """Return the position of each category name. A missing value stands for rejection, -1."""
    is_named = np.array([not is_null(category) for category in categories], bool)
    given = [category for category in categories if not is_null(category)]
    labels = np.full(len(categories), -1)
    labels[is_named] = find_name_indices(
        given, names.categories, category_count, argument, "category"
    )
    return labels


def _fill_slots(positions: Ints, label_counts: Any) -> Ints:
    """Move each row's labels to the front, followed by -1 up to its label count."""
    width = max(positions.shape[1], np.max(label_counts, initial=0))
    labels = np.full((len(positions), width), -1)
    labels[:, : positions.shape[1]] = -np.sort(-positions, axis=1)
    labels[(labels < 0) & (np.arange(width) >= np.reshape(label_counts, (-1, 1)))] = NO_LABEL
    return labels


def _find_distinct_rows(
    row_names: Any, row_count: int, names: Names, argument: str, allow_unknown: bool = False
) -> Ints:
    noun = names.row_noun()
    rows = find_name_indices(row_names, names.index, row_count, argument, noun, allow_unknown)
    if (repeated := np.flatnonzero(np.bincount(rows[rows >= 0]) > 1)).size:
        raise ValueError(f"{argument} has a duplicate name: {names.row(int(repeated[0]))}")
    return rows


def _check_distinct_labels(labels: Ints, names: Names, argument: str) -> None:
    if labels.shape[1] < 2:
        return
    ordered = np.sort(labels, axis=1)
    repeats = np.argwhere((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0))
    if len(repeats):
        row, slot = repeats[0].tolist()
        category = names.category(int(ordered[row, slot]))
        raise ValueError(f"{argument}[{names.row(row)}] repeats category {category}")
