"""`pivot_costs`: a named sparse matrix from a long table."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._inputs.arrays import is_blank
from .._inputs.costs import as_floats, check_category_count
from .._inputs.labels import as_name_list
from .._inputs.long_tables import Factorized, factorize_column, read_costs, select_columns
from .._inputs.pivoted import PivotedCosts
from .._inputs.spelling import check_distinct_keys, check_unknown_spellings, normalize_names
from .._inputs.tables import get_backend
from .._names import build_name_lookup, format_names, list_names


def pivot_costs(
    table: Any,
    *,
    row: Hashable,
    category: Hashable,
    cost: Hashable,
    categories: Iterable[Hashable] | None = None,
) -> PivotedCosts:
    """Build a named sparse cost matrix from a table with one line for each allowed pair.

    Pairs that the table does not list are forbidden. Rows and categories are in sorted order, so
    the order of the lines does not matter. Empty lines are ignored. A line with only a row, or only
    a category, adds that name and no pair.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table
        The long table. The tables of a result are from the same library.
    row, category, cost : column names
        The columns that hold each line's row name, category name and cost or score.
    categories : sequence of names, optional
        Categories to include even if no line lists them. They follow any others, in this order.

    Returns
    -------
    PivotedCosts
        It is accepted wherever a cost matrix is.

    Raises
    ------
    ValueError
        If a pair is listed twice or has no cost, if a cost has no row or category, or if two names
        differ only in type, letter case or spaces.
    TypeError
        If the costs are not numbers.

    Examples
    --------
    >>> import pandas as pd
    >>> import quotamatch as qm
    >>> survey = pd.DataFrame(
    ...     [("ann", "north", 1), ("ann", "south", 2), ("bo", "north", 1)],
    ...     columns=["student", "site", "rank"],
    ... )
    >>> cost = qm.pivot_costs(survey, row="student", category="site", cost="rank")
    >>> qm.assign(cost, max_counts=1).to_frame()
       row category  cost
    0  ann    south   2.0
    1   bo    north   1.0
    """
    row_column, category_column, cost_column = select_columns(
        table, row=row, category=category, cost=cost
    )
    rows = factorize_column(row_column, f"column {row!r}")
    columns = factorize_column(category_column, f"column {category!r}")
    if categories is not None:
        columns = _add_categories(columns, categories)
    row_count, category_count = len(rows.names), len(columns.names)
    check_category_count(category_count)

    has_cost, values = read_costs(cost_column, f"column {cost!r}")
    is_pair = (rows.codes >= 0) & (columns.codes >= 0)
    if (is_incomplete := is_pair != has_cost).any():
        line = int(is_incomplete.argmax())
        if is_pair[line]:
            raise ValueError(
                f"column {cost!r} has a missing value (NaN or null) for "
                f"{_describe_pair(rows, columns, line)}; to forbid the pair, drop that line"
            )
        missing_column = row if rows.codes[line] < 0 else category
        raise ValueError(
            f"column {missing_column!r} has a missing value in line {line} of the table, counted "
            f"from 0, which has {_describe_pair(rows, columns, line)} and a cost"
        )

    row_codes, column_codes = rows.codes, columns.codes
    if not is_pair.all():
        row_codes, column_codes = row_codes[is_pair], column_codes[is_pair]
    keys = row_codes * category_count + column_codes
    order = keys.argsort()
    sorted_keys = keys[order]
    if (is_repeated := sorted_keys[1:] == sorted_keys[:-1]).any():
        lines = np.flatnonzero(is_pair)[keys == sorted_keys[is_repeated.argmax()]].tolist()
        raise ValueError(
            f"the table has a duplicate pair: {_describe_pair(rows, columns, lines[0])} are in "
            f"lines {format_names(lines)}, counted from 0; keep one line for each pair"
        )
    return PivotedCosts(
        rows.names,
        np.fromiter(list_names(columns.names), object),
        np.cumulative_sum(np.bincount(row_codes, minlength=row_count), include_initial=True),
        column_codes.astype(np.int32)[order],
        as_floats(values)[order],
        get_backend(table),
    )


def _add_categories(listed: Factorized, categories: Iterable[Hashable]) -> Factorized:
    """Return the listed categories that are not in `categories`, and then `categories`."""
    given_names = as_name_list(categories, "categories")
    given = dict.fromkeys(name for name in given_names if not is_blank(name))
    listed_names = list_names(listed.names)
    listed_set = set(listed_names)
    unlisted_names = [name for name in given if name not in listed_set]
    check_unknown_spellings(unlisted_names, listed_names, "categories", "category")
    check_distinct_keys(unlisted_names, normalize_names(unlisted_names), "categories")
    names = [*(name for name in listed_names if name not in given), *given]
    lookup = build_name_lookup(names, "categories", "category")
    new_codes = np.array([*map(lookup.get, listed_names), -1], np.int64)
    return Factorized(np.fromiter(names, object), new_codes[listed.codes])


def _describe_pair(rows: Factorized, columns: Factorized, line: int) -> str:
    """Return the names in one line of the table."""
    parts = [
        f"{noun} {list_names(names[codes[line] : codes[line] + 1])[0]!r}"
        for noun, (names, codes) in (("row", rows), ("category", columns))
        if codes[line] >= 0
    ]
    return " and ".join(parts) or "no names"
