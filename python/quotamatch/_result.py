"""The results of a solve.

Pickles call the constructors with positional arguments, so a new field goes last, with a default.
"""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ._core import SolveStats
from ._errors import InfeasibleError
from ._frames import (
    Columns,
    NameColumn,
    build_category_columns,
    build_pair_columns,
    build_table,
    concatenate_columns,
    import_pandas,
)
from ._html import MAX_LINES, format_html
from ._inputs.arrays import Array, Floats, Ints, is_dask, load_arrays
from ._names import DEFAULT_NAMES, Names, ObservationNames, build_name_lookup

type _PerProblem[T] = T | Sequence[T | None] | None


class FrozenResult:
    """The base of frozen dataclasses whose arrays are read-only, also after unpickling."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if type(value) is np.ndarray:
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, entry.name) for entry in fields(self))  # type: ignore[arg-type]

    def _repr_html_(self) -> str:
        """Show the public fields. A result with more to show calls `format_html` itself."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}  # type: ignore[arg-type]
        facts = {
            name: format_array(value) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
            if not name.startswith("_") and name != "stats" and value is not None
        }
        return format_html(type(self).__name__, facts)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Assignment(FrozenResult):
    """An optimal labelling, with the prices that prove it. Immutable and picklable.

    Attributes
    ----------
    labels : ndarray of int64, shape (N,)
        The column position of each row, or -1 for a rejected row. For Dask input it is a
        lazy Dask array, and computing it reads the input once more. With `labels_per_row` the
        shape is (N, m): each row has its cheapest label first, and is padded with -1.
    counts : ndarray of int64, shape (k,)
        The number of rows in each category.
    total : float
        The objective, `reject` included.
    prices : ndarray of float64, shape (k,)
        Each row's label minimises ``cost + prices``, or maximises ``score - prices``, up to
        rounding. A price is positive only at a category's maximum and negative only at its
        minimum; `reject` has price 0. Use them to label new rows, or to warm-start a solve.
    stats : SolveStats or None
        The strategy, counters and timings of the solve. None if a pickle does not include them.
    group_prices : ndarray of float64, shape (G, k), or None
        With group limits, the prices that the rows of each group add to `prices`.
    group_names : tuple or None
        The group of each row of `group_prices`.
    categories : tuple or None
        The names of the categories, if the input had any.
    log_likelihood : float
        The same as `total`, on a result of `match`.
    """

    labels: Ints
    counts: Ints
    total: float
    prices: Floats
    _names: Names
    stats: SolveStats | None
    #: The cost of each label, in the shape of `labels`: `reject` for -1, and NaN for padding.
    #: It may be a lazy Dask array.
    _costs: Floats | None
    #: The limits on `counts`, as the caller gave them. 2**63 - 1 stands for no upper limit.
    _lower: Ints | None
    _upper: Ints | None
    group_prices: Floats | None
    group_names: tuple[Hashable, ...] | None

    # The generated `__init__` of a frozen dataclass is slower than the solve of a small problem.
    def __init__(
        self,
        labels: Ints,
        counts: Ints,
        total: float,
        prices: Floats,
        names: Names,
        stats: SolveStats | None = None,
        costs: Floats | None = None,
        lower: Ints | None = None,
        upper: Ints | None = None,
        group_prices: Floats | None = None,
        group_names: tuple[Hashable, ...] | None = None,
    ) -> None:
        # `write` is passed by position, which takes a third of the time.
        if type(labels) is np.ndarray:
            labels.setflags(False)  # type: ignore[call-arg]
        counts.setflags(False)  # type: ignore[call-arg]
        prices.setflags(False)  # type: ignore[call-arg]
        if group_prices is not None:
            group_prices.setflags(write=False)
        state = {
            "labels": labels,
            "counts": counts,
            "total": total,
            "prices": prices,
            "_names": names,
            "stats": stats,
            "_costs": costs,
            "_lower": lower,
            "_upper": upper,
            "group_prices": group_prices,
            "group_names": group_names,
        }
        object.__setattr__(self, "__dict__", state)

    @property
    def categories(self) -> tuple[Hashable, ...] | None:
        """The names of the categories, if the input had any."""
        return self._names.categories

    @property
    def log_likelihood(self) -> float:
        """The maximised log-likelihood. Only a result of `match` has one."""
        if not isinstance(self._names, ObservationNames):
            raise AttributeError("only a result of match has a log_likelihood; use total")
        return self.total

    def named_labels(self) -> Any:
        """Return each row's category by name.

        Returns
        -------
        Series, DataFrame or array of objects
            A pandas Series if the rows have names, and otherwise an array. With `labels_per_row`
            it is a DataFrame or an array of shape (N, m). For a Dask array or DataFrame it is a
            lazy Dask array or Series. A label of -1 is None. Unnamed categories have the names 0
            to k - 1.

        Examples
        --------
        >>> import pandas as pd
        >>> import quotamatch as qm
        >>> cost = pd.DataFrame({"north": [1, 2], "south": [2, 9]}, index=["ann", "bo"])
        >>> qm.assign(cost).named_labels().to_dict()
        {'ann': 'south', 'bo': 'north'}
        """
        names = self.categories or range(len(self.counts))
        lookup = np.fromiter([*names, None], dtype=object)
        index, labels = self._names.index, cast(Any, self.labels)
        if is_dask(index) and labels.ndim == 1:
            from ._inputs.dask_arrays import build_dask_series

            return build_dask_series(labels, lookup, index)
        if index is not None:
            pandas = import_pandas()
            table_type = pandas.Series if labels.ndim == 1 else pandas.DataFrame
            return table_type(lookup[np.asarray(labels)], self._names.load_index(), dtype=object)
        if is_dask(labels):
            return labels.map_blocks(lookup.take, meta=lookup[:0])
        return lookup[labels]

    def to_frame(self) -> Any:
        """Return a table with one line for each row and label.

        Returns
        -------
        DataFrame or Table
            It is from the library of the input table, or from pandas for an array. The columns
            are ``row`` and ``category``, by name, and ``cost``. A rejected row, or an unfilled
            label, has a missing category and the cost `reject`. For Dask input, this reads the
            input once more, and the table is in memory.

        Examples
        --------
        >>> import pandas as pd
        >>> import quotamatch as qm
        >>> cost = pd.DataFrame({"north": [1, 2], "south": [2, 9]}, index=["ann", "bo"])
        >>> qm.assign(cost).to_frame()
           row category  cost
        0  ann    south   2.0
        1   bo    north   2.0
        """
        return build_table(self._build_label_columns(), self._names.backend)

    def summarize_categories(self) -> Any:
        """Return a table with one line for each category.

        Returns
        -------
        DataFrame or Table
            It is from the same library as `to_frame`. The columns are ``category``, ``count``,
            ``min_count``, ``max_count`` and ``price``. ``max_count`` is infinite for a category
            that has no maximum.

        Examples
        --------
        >>> import quotamatch as qm
        >>> result = qm.assign([[1, 2], [1, 9], [1, 5]], max_counts=2)
        >>> result.summarize_categories()[["category", "count", "max_count"]]
           category  count  max_count
        0         0      2          2
        1         1      1          2
        """
        return build_table(self._build_category_columns(), self._names.backend)

    def _build_label_columns(self) -> Columns:
        labels, costs = load_arrays(self.labels, _require_stored(self._costs, "chosen costs"))
        is_label = ~np.isnan(costs)
        shape = len(labels), len(self.counts)
        keys = build_pair_columns(self._names, shape, np.nonzero(is_label)[0], labels[is_label])
        return keys | {"cost": costs[is_label]}

    def _build_category_columns(self) -> Columns:
        lower, upper = (_require_stored(x, "limits") for x in (self._lower, self._upper))
        return build_category_columns(self._names, self.counts, lower, upper, self.prices)

    def _repr_html_(self) -> str:
        objective = "log-likelihood" if hasattr(self, "log_likelihood") else "total"
        facts = {objective: self.total, "rows": len(self.labels), "categories": len(self.counts)}
        if self.labels.ndim > 1:
            facts["labels"] = int(self.counts.sum())
        elif rejected_count := len(self.labels) - int(self.counts.sum()):
            facts["rejected"] = rejected_count
        columns: Columns = {"category": None, "count": self.counts, "price": self.prices}
        if self._lower is not None:
            columns = self._build_category_columns()
        columns["category"] = self.categories or range(len(self.counts))
        return format_html("Assignment", facts, columns)

    def __repr__(self) -> str:
        objective = "log_likelihood" if hasattr(self, "log_likelihood") else "total"
        return (
            f"Assignment({objective}={self.total:.12g}, labels={format_array(self.labels)}, "
            f"counts={format_array(self.counts)})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class BatchAssignment(FrozenResult):
    """The results of a batch. Index it, or iterate, for each problem's `Assignment`.

    `labels`, `counts` and `prices` have a leading batch axis if the batch was one array, and are
    tuples of arrays if it was a list or a mapping. An integer index is always a position; any other
    index is the name of a problem.

    Attributes
    ----------
    labels : ndarray of int64, or tuple of them
        As in `Assignment`; all -1 for a problem that failed.
    counts : ndarray of int64, or tuple of them
        As in `Assignment`; all 0 for a problem that failed.
    totals : ndarray of float64, shape (B,)
        Each problem's objective; NaN for one that failed.
    prices : ndarray of float64, or tuple of them
        As in `Assignment`; all NaN for a problem that failed.
    ok : ndarray of bool, shape (B,)
        Which problems were solved. Indexing any other raises its error.
    problem_names : tuple or None
        The names of the problems, if the batch had any.
    group_prices : ndarray of float64, or tuple of them, or None
        As in `Assignment`. An item is None for a problem that failed or has no group limits.
    """

    labels: Ints | tuple[Ints, ...]
    counts: Ints | tuple[Ints, ...]
    totals: Floats
    prices: Floats | tuple[Floats, ...]
    _names: Names | Sequence[Names]
    _errors: Mapping[int, Exception] = field(default_factory=dict)
    _stats: Sequence[SolveStats | None] | None = None
    problem_names: tuple[Hashable, ...] | None = None
    # Each of these is indexed by problem, and gives the field of `Assignment`.
    _costs: _PerProblem[Floats] = None
    _lower: _PerProblem[Ints] = None
    _upper: _PerProblem[Ints] = None
    group_prices: _PerProblem[Floats] = None
    _group_names: Sequence[tuple[Hashable, ...] | None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.labels, tuple):
            for array in (*self.labels, *self.counts, *self.prices):
                array.setflags(False)  # type: ignore[call-arg]

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Which problems were solved."""
        return ~np.isnan(self.totals)

    def __len__(self) -> int:
        return len(self.totals)

    def __getitem__(self, problem: Hashable) -> Assignment:
        index = self._find_index(problem)
        if index in self._errors:
            raise add_problem_name(self._errors[index], index, self.problem_names)
        optional_fields: tuple[Any, ...] = (
            self._stats,
            self._costs,
            self._lower,
            self._upper,
            self.group_prices,
            self._group_names,
        )
        return Assignment(
            self.labels[index],
            self.counts[index],
            float(self.totals[index]),
            self.prices[index],
            self._names if isinstance(self._names, Names) else self._names[index],
            *[None if values is None else values[index] for values in optional_fields],
        )

    def _find_index(self, problem: Any) -> int:
        if self.problem_names is not None and not isinstance(problem, Integral):
            return self._index_by_name[problem]
        index = operator.index(problem)
        if not -len(self) <= index < len(self):
            raise IndexError(f"problem {index} is out of range for a batch of {len(self)}")
        return index % len(self)

    @cached_property
    def _index_by_name(self) -> dict[Hashable, int]:
        return build_name_lookup(self.problem_names or (), "the index of a batch", "problem")

    def __iter__(self) -> Iterator[Assignment]:
        return (self[i] for i in range(len(self)))

    def to_frame(self) -> Any:
        """Return `Assignment.to_frame` of each solved problem, with a column ``problem``."""
        _require_stored(self._costs, "chosen costs")
        return self._concatenate_tables(Assignment._build_label_columns)

    def summarize_categories(self) -> Any:
        """Return `Assignment.summarize_categories` of each solved problem, as `to_frame` does."""
        _require_stored(self._lower, "limits")
        return self._concatenate_tables(Assignment._build_category_columns)

    def _concatenate_tables(self, build_columns: Callable[[Assignment], Columns]) -> Any:
        indices = np.flatnonzero(self.ok)
        results = [self[index] for index in indices.tolist()] or [_build_empty_assignment()]
        problems = NameColumn(
            self.problem_names or range(len(self)), np.resize(indices, len(results))
        )
        columns = concatenate_columns(list(map(build_columns, results)), problems, "problem")
        return build_table(columns, results[0]._names.backend)

    def _repr_html_(self) -> str:
        columns: Columns = {"problem": self.problem_names or range(len(self)), "total": self.totals}
        if not self.ok[:MAX_LINES].all():
            columns["error"] = [self._errors.get(index, "") for index in range(len(self))]
        facts = {"problems": len(self), "failed": len(self._errors)}
        return format_html("BatchAssignment", facts, columns)

    def __repr__(self) -> str:
        return (
            f"BatchAssignment(problems={len(self)}, failed={len(self._errors)}, "
            f"totals={format_array(self.totals)})"
        )


def add_problem_name(
    error: Exception, index: int, problem_names: Sequence[Hashable] | None
) -> Exception:
    """Return an error of the same type, whose message starts with the problem's name or index."""
    # NumPy's subclass of MemoryError cannot be constructed from a message.
    error_type = MemoryError if isinstance(error, MemoryError) else type(error)
    name = index if problem_names is None else problem_names[index]
    named_error = error_type(f"problem {name!r}: {error}")
    named_error.__cause__ = error.__cause__
    if isinstance(error, InfeasibleError):
        vars(named_error).update(vars(error))
    return named_error


def _build_empty_assignment() -> Assignment:
    ints, floats = np.empty(0, np.int64), np.empty(0)
    return Assignment(ints, ints, 0.0, floats, DEFAULT_NAMES, None, floats, ints, ints)


def _require_stored[T](value: T | None, description: str) -> T:
    """Return a field of a result, or raise `ValueError` if its pickle did not include it."""
    if value is None:
        raise ValueError(
            f"this result does not store its {description}, because it was pickled by an "
            "earlier version of quotamatch; solve the problem again"
        )
    return value


def format_array(array: Array) -> str:
    """Return the first entries of a vector or a matrix, on one line."""
    if is_dask(array):
        return f"<Dask array of {len(array):,}>"
    if array.ndim > 1:
        entries = list(map(format_array, array[:3]))
    else:
        entries = [f"{x:.6g}" if isinstance(x, float) else str(x) for x in array[:8].tolist()]
    return f"[{', '.join(entries)}{', ...' if len(array) > len(entries) else ''}]"
