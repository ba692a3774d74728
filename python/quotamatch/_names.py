"""The caller's names for rows and categories: in messages, and to align named values."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._inputs.arrays import Array, as_array, is_blank, is_dask
from ._inputs.spelling import check_unknown_spellings
from ._inputs.tables import (
    UNNAMED_TYPES,
    Backend,
    as_table,
    get_axis_names,
    get_backend,
    split_key_column,
    split_value_column,
)

#: Takes a container and the argument's name, and returns the container's values.
type Converter = Callable[[Any, str], Array]

_MAX_LISTED_NAMES = 6


@dataclass(slots=True)
class Names:
    """The names of a cost matrix's axes. An unnamed axis has the names 0 to n - 1.

    Pickled results refer to this class and its fields. The bindings call its first four methods.
    """

    #: A pandas Index, a NumPy array, or a Dask Index that is computed only to align an argument.
    index: Any = None
    categories: tuple[Hashable, ...] | None = None
    #: The library of the input table, from `get_backend`.
    backend: Backend = "pandas"

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        # A field that a pickle does not include gets its default.
        Names.__init__(self, **state[1])

    def row(self, row: int, /) -> str:
        if self.index is None or is_dask(self.index):
            return repr(row)
        return repr(self.index[row : row + 1].tolist()[0])

    def category(self, column: int, /) -> str:
        return repr(column if self.categories is None else self.categories[column])

    def entry(self, row: int, column: int, /) -> str:
        return f"cost[{self.row(row)}, {self.category(column)}]"

    def row_noun(self) -> str:
        return "row"

    def load_index(self) -> Any:
        """Return `index`, computed if it is lazy."""
        return self.index.compute() if is_dask(self.index) else self.index

    def align_to_categories(self, value: Any, category_count: int, argument: str) -> Any:
        """Return named values in the order of the categories, and any other `value` unchanged."""
        if (named := as_named_values(value, argument)) is None:
            return value
        expected_names = range(category_count) if self.categories is None else self.categories
        return named.align(expected_names, argument, "category")

    def align_to_rows(
        self, value: Any, row_count: int, argument: str, convert: Converter = as_array
    ) -> Any:
        """Return named values in the order of the rows, and any other `value` unchanged."""
        if (named := as_named_values(value, argument, convert)) is None:
            return value
        index = self.load_index()
        return named.align(range(row_count) if index is None else index, argument, self.row_noun())


class ObservationNames(Names):
    """The names of a matrix of log-densities."""

    __slots__ = ()

    def entry(self, row: int, column: int, /) -> str:
        return (
            f"the log-density of distributions[{self.category(column)}] "
            f"at observation {self.row(row)}"
        )

    def row_noun(self) -> str:
        return "observation"


DEFAULT_NAMES = Names()


@dataclass(slots=True)
class NamedValues:
    """A list with one name for each item, or an array with one for each index of its last axis."""

    #: A list or a pandas Index.
    names: Any
    values: list[Any] | Array

    def align(self, expected_names: Any, argument: str, noun: str) -> list[Any] | Array:
        """Return the values in the order of `expected_names`, which must be the same names."""
        if are_names_equal(self.names, expected_names):
            return self.values
        named = self.drop_empty_lines()
        order = _find_order(list_names(named.names), list_names(expected_names), argument, noun)
        return named._take_values(order)

    def drop_empty_lines(self) -> NamedValues:
        """Remove each item whose name and value are both blank, as an export's empty line is."""
        names = list_names(self.names)
        blank_indices = [index for index, name in enumerate(names) if is_blank(name)]
        empty_indices = {
            index
            for index in blank_indices
            if all(map(is_blank, np.ravel(np.array(self._take_values([index]), object))))
        }
        if not empty_indices:
            return self
        indices = [index for index in range(len(names)) if index not in empty_indices]
        return NamedValues([names[index] for index in indices], self._take_values(indices))

    def _take_values(self, indices: list[int]) -> list[Any] | Array:
        if isinstance(self.values, list):
            return [self.values[index] for index in indices]
        return self.values[..., indices]


def as_named_values(value: Any, argument: str, convert: Converter = as_array) -> NamedValues | None:
    """Return the names and values of a named vector, or None if `value` is not one.

    A named vector is a mapping, a series or DataArray with an index, a table of one row, or a table
    that has its names in the index or in a first column, and its values in one other column.
    """
    if isinstance(value, UNNAMED_TYPES):
        return None
    if isinstance(value, NamedValues):
        return value
    table = as_table(value)
    if table is None and isinstance(value, Mapping):
        return NamedValues(list(value), list(value.values()))
    if table is not None:
        value = table
        if (columns := split_key_column(table)) is not None:
            return NamedValues(columns[0], convert(columns[1], argument))
    match get_axis_names(value):
        case (names,) if names is not None:
            return NamedValues(names, convert(value, argument))
        case (_, names) if names is not None and len(value) == 1:
            return NamedValues(names, convert(value, argument)[0])
        case (_, _) if table is not None and (columns := split_value_column(table)) is not None:
            return NamedValues(columns[0], convert(columns[1], argument))
    return None


def get_index(value: Any) -> Any:
    """Return the names along the first axis of `value`, or None if that axis is unnamed."""
    axis_names = get_axis_names(value)
    return axis_names[0] if axis_names else None


def get_matrix_names(cost: Any) -> Names:
    """Return the names of the rows and columns of a matrix, and its table library."""
    match get_axis_names(cost):
        case (index, categories):
            return build_names(index, categories, get_backend(cost))
    return DEFAULT_NAMES


def get_observation_names(X: Any, categories: tuple[Hashable, ...] | None) -> ObservationNames:
    """Return the names of the log-densities of the observations `X`, and their table library."""
    return ObservationNames(get_index(X), categories, get_backend(X))


def build_names(index: Any, categories: Any, backend: Backend = "pandas") -> Names:
    """Return the `Names` for two entries of `get_axis_names`."""
    return Names(index, None if categories is None else tuple(list_names(categories)), backend)


def list_names(names: Any) -> list[Hashable]:
    """Return a sequence or a pandas Index as a list of Python objects."""
    return names.tolist() if hasattr(names, "tolist") else list(names)


def are_names_equal(names: Any, other_names: Any) -> bool:
    """Return whether two axes have the same names in the same order."""
    if hasattr(names, "equals") and hasattr(other_names, "equals"):
        return bool(names.equals(other_names))
    # Hashes are compared first because `==` on a pandas NA has no truth value.
    first, second = tuple(list_names(names)), tuple(list_names(other_names))
    return hash(first) == hash(second) and first == second


def build_name_lookup(names: Sequence[Hashable], argument: str, noun: str) -> dict[Hashable, int]:
    """Return the index of each name of an axis that `argument` refers to by name."""
    lookup = {name: index for index, name in enumerate(names)}
    if len(lookup) < len(names):
        raise ValueError(
            f"{argument} cannot be aligned by name, "
            f"as there is a duplicate {noun} name: {format_names(_find_duplicates(names))}"
        )
    return lookup


def format_names(names: Sequence[Hashable]) -> str:
    """Return the first few names, separated by commas."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(repr, names[:_MAX_LISTED_NAMES])) + suffix


def _find_order(
    names: list[Hashable], expected_names: list[Hashable], argument: str, noun: str
) -> list[int]:
    """Return the index in `names` of each of `expected_names`."""
    indices = {name: index for index, name in enumerate(names)}
    if len(indices) < len(names):
        raise ValueError(
            f"{argument} has a duplicate name: {format_names(_find_duplicates(names))}"
        )
    known_names = build_name_lookup(expected_names, argument, noun)
    if unknown_names := [name for name in names if name not in known_names]:
        check_unknown_spellings(unknown_names, expected_names, argument, noun)
        raise ValueError(
            f"{argument} has an unknown {noun} name: {format_names(unknown_names)}; "
            f"the names are {format_names(expected_names)}"
        )
    if missing_names := [name for name in expected_names if name not in indices]:
        raise ValueError(f"{argument} is missing {noun} {format_names(missing_names)}")
    return [indices[name] for name in expected_names]


def _find_duplicates(names: Sequence[Hashable]) -> list[Hashable]:
    return [name for name, count in Counter(names).items() if count > 1]
