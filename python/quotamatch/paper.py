"""The two steps of the sparsified Hungarian algorithm, as separate functions.

Chewi et al. copy category j `counts[j]` times, keep a few random edges from each row to each
category's copies, and run the Hungarian method on that graph. A sampled graph may contain no
optimum, which `solve_graph` reports. ``assign(..., method="sparsified")`` resamples until one does.

References
----------
Chewi, Yang, Ghosh, Parekh and Ramchandran, "Matching Observations to Distributions:
Efficient Estimation via Sparsified Hungarian Algorithm", Allerton 2019, arXiv:1806.06766.
"""

import math
import numbers
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._backends.native import as_seed, as_threads
from ._inputs.arrays import Ints
from ._inputs.constraints import as_counts
from ._inputs.costs import as_dense, get_matrix_names, needs_extended_precision
from ._names import DEFAULT_NAMES
from ._result import FrozenResult, format_array

__all__ = ["Graph", "GraphMatching", "sample_graph", "solve_graph"]


@dataclass(frozen=True, eq=False, repr=False)
class Graph(FrozenResult):
    """A bipartite graph between N rows and N copies of the categories.

    Copies are numbered category by category: the first ``counts[0]`` belong to category 0.

    Attributes
    ----------
    counts : ndarray of int64, shape (k,)
        The number of copies of each category.
    degrees : ndarray of int64, shape (k,)
        The number of edges from each row to each category.
    copies : ndarray of uint32, shape (N, degrees.sum())
        The copies that each row has an edge to, ordered by category.
    """

    counts: Ints
    degrees: Ints
    copies: NDArray[np.uint32]

    def __repr__(self) -> str:
        return (
            f"Graph(counts={format_array(self.counts)}, degrees={format_array(self.degrees)}, "
            f"edges={self.copies.size})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class GraphMatching(FrozenResult):
    """The optimal perfect matching of one `Graph`.

    Attributes
    ----------
    labels : ndarray of int64, shape (N,)
        The category of each row.
    copies : ndarray of int64, shape (N,)
        The copy that each row is matched to.
    total : float
        The objective.
    optimal : bool
        Whether the labels are also optimal for the full problem, with no edge dropped.
    """

    labels: Ints
    copies: Ints
    total: float
    optimal: bool

    def __repr__(self) -> str:
        return (
            f"GraphMatching(total={self.total:.12g}, optimal={self.optimal}, "
            f"labels={format_array(self.labels)})"
        )


def sample_graph(
    counts: ArrayLike,
    *,
    c: float = 10,
    degree: ArrayLike | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Graph:
    """Sample the paper's sparse graph, in time and memory proportional to its edges.

    Each row keeps ``ceil(c ln n)`` of a category's n copies, drawn without replacement: at least
    one, and at most all.

    Parameters
    ----------
    counts : sequence of int, shape (k,)
        The number of copies of each category. There are ``sum(counts)`` rows.
    c : float, default 10
        The paper's constant. At 10, one graph contains an optimum with probability 1 - O(1/n).
    degree : int, or one for each category, optional
        Keep this many edges, or all if there are fewer. It overrides `c`.
    seed : int, default 0
        The same seed gives the same graph, for any `threads`.
    threads : int, optional
        The maximum number of threads, as in `quotamatch.assign`.

    Returns
    -------
    Graph

    Raises
    ------
    MemoryError
        If the graph cannot fit in memory.

    Examples
    --------
    >>> from quotamatch.paper import sample_graph
    >>> sample_graph([100, 20])
    Graph(counts=[100, 20], degrees=[47, 20], edges=8040)
    """
    if not isinstance(counts, Sized) or getattr(counts, "ndim", 1) != 1:
        raise ValueError("counts must be a sequence with one number for each category")
    shape = 0, len(counts)
    copy_counts = as_counts(counts, shape, DEFAULT_NAMES, "counts")
    row_count = sum(copy_counts.tolist())
    if row_count >= 2**32:
        raise MemoryError(f"counts sum to {row_count}, but a graph must have fewer than 2**32 rows")
    degrees = (
        _compute_default_degrees(copy_counts, c)
        if degree is None
        else _as_degrees(copy_counts, degree)
    )
    copies = _core.sample_graph(row_count, copy_counts, degrees, as_seed(seed), as_threads(threads))
    return Graph(copy_counts, degrees, copies)


def solve_graph(
    cost: Any, graph: Graph, *, maximize: bool = False, threads: int | None = None
) -> GraphMatching:
    """Run the Hungarian method on one graph, and check the result against the full problem.

    Parameters
    ----------
    cost : array_like, shape (N, k)
        A dense matrix, as in `quotamatch.assign`. Its columns are taken by position.
    graph : Graph
        From `sample_graph`.
    maximize : bool, default False
        Maximise the total.
    threads : int, optional
        The maximum number of threads, as in `quotamatch.assign`.

    Returns
    -------
    GraphMatching

    Raises
    ------
    InfeasibleError
        If the graph has no perfect matching. The full problem may still have one.

    Examples
    --------
    >>> import numpy as np
    >>> from quotamatch.paper import sample_graph, solve_graph
    >>> cost = np.random.default_rng(0).random((400, 4))
    >>> solve_graph(cost, sample_graph([100] * 4)).optimal
    True
    >>> solve_graph(cost, sample_graph([100] * 4, degree=3)).optimal
    False
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"graph must be a Graph from sample_graph, not {type(graph).__name__}")
    maximize = bool(maximize)
    costs = as_dense(cost, maximize)
    if costs.shape != (shape := (len(graph.copies), len(graph.counts))):
        raise ValueError(f"cost has shape {costs.shape}, but the graph is for {shape}")
    if needs_extended_precision(costs):
        raise ValueError("cost has entries that float64 cannot represent exactly; use assign")
    matching = _core.solve_graph(
        costs, graph.counts, graph.copies, maximize, as_threads(threads), get_matrix_names(cost)
    )
    if matching is None:
        raise _core.InfeasibleError("graph has no perfect matching; try a larger c or degree")
    return GraphMatching(matching.labels, matching.copies, matching.total, matching.optimal)


def _compute_default_degrees(counts: Ints, c: float) -> Ints:
    if not isinstance(c, numbers.Real):
        raise TypeError(f"c must be a number, not {c!r}")
    if not 0 < float(c) < math.inf:
        raise ValueError(f"c must be positive and finite, not {c}")
    return _core.compute_degrees(counts, float(c))


def _as_degrees(counts: Ints, degree: ArrayLike) -> Ints:
    degrees = as_counts(degree, (0, len(counts)), DEFAULT_NAMES, "degree", is_upper_bound=True)
    if (degrees < np.minimum(counts, 1)).any():
        raise ValueError("degree must be at least 1")
    return np.minimum(degrees, counts)
