"""Plots of results. This module needs matplotlib."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ._inputs.arrays import Array

try:
    from matplotlib.axes import Axes
    from mpl_toolkits.axes_grid1 import make_axes_locatable  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError("quotamatch.plot needs matplotlib: pip install 'quotamatch[plot]'") from error

__all__ = ["plot_counts"]

#: With more categories, the bars merge into one outline, and only some have a tick label.
_MAX_SEPARATE_BARS = 60
_MAX_NAME_LENGTH = 30
_MAX_LIMIT_FACTOR = 4
_BAR_HEIGHT = 0.8
_INCHES_PER_BAR = 0.17


def plot_counts(result: Any, ax: Axes | None = None) -> Axes:
    """Plot each category's count against its limits, with its price in a panel on the right.

    Parameters
    ----------
    result : Assignment or TransportPlan
        The result of one problem.
    ax : matplotlib Axes, optional
        Where to draw. It shrinks to make room for the prices. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes of the counts.

    Examples
    --------
    >>> import quotamatch as qm
    >>> from matplotlib.figure import Figure
    >>> result = qm.assign([[1, 2], [1, 9], [1, 5]], max_counts=2)
    >>> qm.plot.plot_counts(result, Figure().subplots()).get_xlabel()
    'count'
    """
    if not hasattr(result, "_build_category_columns"):
        raise TypeError(
            f"result must be an Assignment or a TransportPlan, not a {type(result).__name__}"
        )
    columns = result._build_category_columns()
    counts, lower, upper = columns["count"], columns["min_count"], columns["max_count"]
    if ax is None:
        import matplotlib.pyplot as plt

        height = 1.8 + _INCHES_PER_BAR * min(len(counts), _MAX_SEPARATE_BARS)
        ax = plt.subplots(figsize=(7.5, height), layout="constrained")[1]

    _draw_bars(ax, counts, color="lightsteelblue")
    _draw_limits(ax, lower, lower > 0, label="minimum", color="navy", linewidth=3.5)
    # A maximum far above the sum of all counts stands for no limit, and would compress the bars.
    is_shown = upper <= _MAX_LIMIT_FACTOR * max(counts.sum(), 1)
    _draw_limits(ax, upper, is_shown, label="maximum", color="red", linewidth=1.5)
    _label_categories(ax, columns["category"].names)
    ax.set_xlabel("count")
    ax.locator_params("x", integer=counts.dtype.kind == "i")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)

    price_ax = make_axes_locatable(ax).append_axes("right", size="35%", pad=0.35, sharey=ax)
    _draw_bars(price_ax, columns["price"], color="C1")
    price_ax.axvline(0, color="black", linewidth=0.8)
    price_ax.set_xlabel("price")
    price_ax.locator_params("x", nbins=2)
    price_ax.tick_params(left=False, labelleft=False)
    ax.set_ylim(max(len(counts), 1) - 0.5, -0.5)
    return ax


def _draw_bars(ax: Axes, values: Array, color: str) -> None:
    if len(values) <= _MAX_SEPARATE_BARS:
        ax.barh(np.arange(len(values)), values, _BAR_HEIGHT, color=color)
    else:
        ax.fill_betweenx(np.arange(len(values) + 1) - 0.5, [*values, 0], step="post", color=color)


def _draw_limits(ax: Axes, limits: Array, is_shown: Array, **style: Any) -> None:
    if len(indices := np.flatnonzero(is_shown)):
        ax.vlines(limits[indices], indices - 0.5, indices + 0.5, clip_on=False, **style)


def _label_categories(ax: Axes, names: Sequence[Hashable]) -> None:
    indices = range(0, len(names), max(-(-len(names) // _MAX_SEPARATE_BARS), 1))
    texts = [str(names[index]) for index in indices]
    labels = [x if len(x) <= _MAX_NAME_LENGTH else f"{x[: _MAX_NAME_LENGTH - 3]}..." for x in texts]
    ax.set_yticks(indices, labels, parse_math=False)
    ax.set_ylabel("category")
