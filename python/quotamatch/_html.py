"""The compact HTML view that a notebook shows for a result. All text is escaped."""

from collections.abc import Mapping
from html import escape
from itertools import islice
from numbers import Integral, Real
from typing import Any

#: The maximum number of lines in the table of a view.
MAX_LINES = 10
_MAX_CELL_LENGTH = 60


def format_html(
    title: str, facts: Mapping[str, object], columns: Mapping[str, Any] | None = None
) -> str:
    """Return a title, a line of named values, and the first lines of a table.

    Each of `columns` is a sequence or a vector, and all have one length.
    """
    line = ", ".join(f"{escape(name)}: {_format_value(value)}" for name, value in facts.items())
    table = _format_table(columns) if columns else ""
    return f"<div><p><strong>{escape(title)}</strong> {line}</p>{table}</div>"


def _format_table(columns: Mapping[str, Any]) -> str:
    header = "".join(f"<th>{escape(name)}</th>" for name in columns)
    lines = [
        "".join(f"<td>{_format_value(value, _MAX_CELL_LENGTH)}</td>" for value in values)
        for values in islice(zip(*columns.values(), strict=True), MAX_LINES)
    ]
    if (omitted_count := len(next(iter(columns.values()))) - MAX_LINES) > 0:
        lines.append(f'<td colspan="{len(columns)}">{omitted_count:,} more</td>')
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def _format_value(value: object, max_length: int | None = None) -> str:
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    text = f"{value + 0.0:.10g}" if is_float else str(value)  # type: ignore[operator]
    if max_length is not None and len(text) > max_length:
        text = f"{text[: max_length - 3]}..."
    # A notebook would typeset the text between two dollar signs, unless they are in two elements.
    return escape(text).replace("$", "<span>$</span>")
