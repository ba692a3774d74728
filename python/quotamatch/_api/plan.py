"""The results of `solve_transport`.

Pickles call the constructors with positional arguments, so a new field goes last, with a default.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._backends.transport import PlanArrays, TransportProblem
from .._core import SolveStats
from .._frames import Columns, build_category_columns, build_pair_table, build_table
from .._html import format_html
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.costs import Sparse, as_costs
from .._result import FrozenResult, format_array


@dataclass(frozen=True, eq=False, repr=False)
class RoundedPlan(FrozenResult):
    """One category for each weighted row, within all hard limits. Immutable and picklable.

    Attributes
    ----------
    labels : ndarray of int64, shape (N,)
        The column position of each row. It is -1 for a rejected row, and for a row of weight 0
        that is forbidden everywhere.
    counts : ndarray, shape (k,)
        The summed weight of each category.
    total : float
        The sum of each row's weight times its cost, with `reject` and penalties.
    gap : float
        The absolute difference from the plan's `total`. The best labels are at most this much
        better.
    """

    labels: Ints
    counts: Array
    total: float
    gap: float

    def __repr__(self) -> str:
        return (
            f"RoundedPlan(total={self.total:.12g}, gap={self.gap:.6g}, "
            f"labels={format_array(self.labels)}, counts={format_array(self.counts)})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class TransportPlan(FrozenResult):
    """An optimal flow of weight from rows to categories. Immutable and picklable.

    It is a basic solution, so few rows are split: at most k - 1 without groups or `reject`.

    Attributes
    ----------
    rows, columns : ndarray of int64
        The position of each non-zero flow, sorted by row. Rejected weight has the column -1.
    amounts : ndarray
        The weight of each flow. The dtype is int64 if the weights have an integer dtype and all
        limits are integers, and otherwise float64.
    counts : ndarray, shape (k,)
        The summed weight of each category, in the dtype of `amounts`.
    total : float
        The sum of each amount times its cost, with `reject` and penalties.
    prices : ndarray of float64, shape (k,)
        Each flow goes to a category that minimises ``cost + prices``, or maximises
        ``score - prices``, up to rounding. Their signs are as in `Assignment`.
    stats : SolveStats
        The strategy, counters and timings of the solve.
    group_prices : ndarray of float64, shape (G, k), or None
        With group limits, the prices that the rows of each group add to `prices`.
    group_names : tuple or None
        The group of each row of `group_prices`.
    categories : tuple or None
        The names of the categories, if the input had any.
    """

    rows: Ints
    columns: Ints
    amounts: Array
    counts: Array
    total: float
    prices: Floats
    stats: SolveStats
    group_prices: Floats | None
    group_names: tuple[Hashable, ...] | None
    #: The cost of one unit of each flow.
    _costs: Floats
    #: The problem that was solved. It has the caller's own object in place of computed costs.
    _problem: TransportProblem
    #: `_costs` in that problem, and what its totals lack. `change_cost` affects both.
    _edited_costs: Floats
    _total_offset: float

    @property
    def categories(self) -> tuple[Hashable, ...] | None:
        """The names of the categories, if the input had any."""
        return self._problem.names.categories

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self._problem.weights), len(self.counts)

    def to_sparse(self) -> Any:
        """Return the amounts as a SciPy ``csr_array`` of shape (N, k), without rejected weight.

        Examples
        --------
        >>> import quotamatch as qm
        >>> qm.solve_transport([[1, 2], [1, 9]], [3, 2], [4, 1]).to_sparse().toarray().tolist()
        [[2, 1], [2, 0]]
        """
        from scipy.sparse import csr_array

        is_kept = self.columns >= 0
        positions = self.rows[is_kept], self.columns[is_kept]
        return csr_array((self.amounts[is_kept], positions), shape=self._shape)

    def to_frame(self) -> Any:
        """Return a table with one line for each flow.

        Returns
        -------
        DataFrame or Table
            It is from the library of the input table, or from pandas for an array. The columns
            are ``row`` and ``category``, by name, ``amount``, and the ``cost`` of one unit.
            Rejected weight has a missing category.
        """
        values = {"amount": self.amounts, "cost": self._costs}
        return build_pair_table(self._problem.names, self._shape, self.rows, self.columns, **values)

    def summarize_categories(self) -> Any:
        """Return a table with one line for each category, as `Assignment` does."""
        return build_table(self._build_category_columns(), self._problem.names.backend)

    def _build_category_columns(self) -> Columns:
        problem = self._problem
        limits = problem.lower, problem.upper
        return build_category_columns(problem.names, self.counts, *limits, self.prices)

    def round_to_labels(self) -> RoundedPlan:
        """Give each row one category, always within the hard limits.

        Each split row starts in the category of its largest flow. A local search then moves rows
        of small reduced cost until the limits hold. It reads the cost matrix again: the plan
        refers to it, and holds no copy.

        Returns
        -------
        RoundedPlan
            The labels, counts and total, and the `gap` to this plan's total.

        Raises
        ------
        ValueError
            If the search finds no such labels. The problem is NP-hard, so they may exist. With
            real weights, exact counts can rarely be met: give `min_counts` and `max_counts`.

        Examples
        --------
        >>> import quotamatch as qm
        >>> plan = qm.solve_transport([[1, 2], [1, 9], [1, 5]], [3, 2, 2], max_counts=5)
        >>> plan.round_to_labels()
        RoundedPlan(total=10, gap=1, labels=[1, 0, 0], counts=[4, 3])
        """
        problem = self._problem
        if not isinstance(problem.costs, Sparse):
            problem = replace(problem, costs=as_costs(problem.costs, problem.maximize)[0])
        arrays = PlanArrays(
            self.rows,
            self.columns,
            np.asarray(self.amounts, np.float64),
            self._edited_costs,
            np.asarray(self.counts, np.float64),
            self.prices,
            np.empty(0) if self.group_prices is None else self.group_prices.ravel(),
        )
        if (rounding := _core.round_to_labels(problem, arrays)) is None:
            raise ValueError(
                "found no labels that meet the limits without splitting a row; the largest weight "
                f"is {problem.weights.max():.6g}, so widen min_counts and max_counts by about that"
            )
        counts, total = (
            rounding.counts.astype(self.counts.dtype),
            rounding.total + self._total_offset,
        )
        return RoundedPlan(rounding.labels, counts, total, abs(total - self.total))

    def _repr_html_(self) -> str:
        row_count, category_count = self._shape
        facts = {
            "total": self.total,
            "rows": row_count,
            "categories": category_count,
            "flows": len(self.amounts),
        }
        names = self.categories or range(category_count)
        columns = self._build_category_columns() | {"category": names}
        return format_html("TransportPlan", facts, columns)

    def __repr__(self) -> str:
        return (
            f"TransportPlan(total={self.total:.12g}, flows={len(self.amounts)}, "
            f"counts={format_array(self.counts)})"
        )
