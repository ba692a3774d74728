"""`emd` and `emd2` with the signatures and results of POT, for NumPy and SciPy input.

Replace ``import ot`` by ``from quotamatch import ot``. The manual's page on other solvers lists the
differences.
"""

from typing import Any

import numpy as np

from . import _core
from ._backends import transport
from ._backends.native import Options
from ._backends.transport import TransportProblem
from ._core import TransportSolution
from ._inputs.arrays import Array, Floats, as_unmasked, is_sparse
from ._inputs.costs import Costs, as_costs
from ._inputs.weights import Weights, as_weights
from ._names import Names
from ._rounding import TOTAL_EPSILONS

__all__ = ["emd", "emd2"]

# POT accepts this absolute difference between the two totals.
_MAX_ABSOLUTE_DIFFERENCE = 1.5e-6
# The `result_code` of POT for an optimum.
_OPTIMAL = 1


class _MarginalError(ValueError, AssertionError):
    """The histograms do not fit each other or the matrix. POT raises `AssertionError` for this."""


class _MatrixNames(Names):
    __slots__ = ()

    def entry(self, row: int, column: int, /) -> str:
        return f"M[{row}, {column}]"


_NAMES = _MatrixNames()


def emd(
    a: Any,
    b: Any,
    M: Any,
    numItermax: int = 100000,
    log: bool = False,
    center_dual: bool = True,
    numThreads: int | str = 1,
    check_marginals: bool = True,
    potentials_init: tuple[Any, Any] | None = None,
) -> Any:
    """Return an optimal transport plan between two histograms.

    Minimises ``sum(G * M)`` over ``G >= 0`` whose rows sum to `a` and whose columns sum to `b`.

    Parameters
    ----------
    a, b : array_like, shapes (n,) and (m,)
        The histograms. An empty one, or None, is uniform with a total of 1.
    M : array_like, sparse matrix or PairwiseCost, shape (n, m)
        The cost of one unit. ``+inf`` forbids a pair, as does one missing from a sparse matrix.
    numItermax, numThreads
        Ignored. There is no iteration limit, and threads are used as in `assign`.
    log : bool, default False
        Also return a dict with ``cost``, the potentials ``u`` and ``v``, ``warning`` and
        ``result_code``.
    center_dual : bool, default True
        Shift the potentials so that ``a @ u`` equals ``b @ v``.
    check_marginals : bool, default True
        Require the two totals to agree up to rounding. Either way, `b` is rescaled to that of `a`.
    potentials_init : pair of arrays, optional
        The potentials ``(u, v)`` of a similar problem. They affect only the time.

    Returns
    -------
    G : ndarray, shape (n, m)
        The plan, in the dtype of `a`. For a sparse `M` it is a ``coo_array``.
    log : dict
        Only if `log` is true.

    Raises
    ------
    InfeasibleError
        If the forbidden pairs leave no plan.
    ValueError
        For bad input, such as NaN, a negative weight, or totals that differ.

    See Also
    --------
    quotamatch.solve_transport : Limits, names, and a plan that is never dense.

    Examples
    --------
    >>> from quotamatch import ot
    >>> ot.emd([0.75, 0.25], [0.5, 0.5], [[0, 1], [1, 0]]).tolist()
    [[0.5, 0.25], [0.0, 0.25]]
    """
    costs, source, targets, dtype = _read_arguments(a, b, M)
    solver = _Solver(costs, source, targets, check_marginals, potentials_init)
    plan = solver.build_matrix(dtype, M)
    return (plan, solver.build_log(dtype, center_dual)) if log else plan


def emd2(
    a: Any,
    b: Any,
    M: Any,
    processes: int = 1,
    numItermax: int = 100000,
    log: bool = False,
    return_matrix: bool = False,
    center_dual: bool = True,
    numThreads: int | str = 1,
    check_marginals: bool = True,
    potentials_init: tuple[Any, Any] | None = None,
) -> Any:
    """Return the cost of an optimal transport plan between two histograms.

    Parameters
    ----------
    a, M, numItermax, log, center_dual, numThreads, check_marginals, potentials_init
        As in `emd`.
    b : array_like, shape (m,) or (m, B)
        One histogram, or one in each column.
    processes
        Ignored.
    return_matrix : bool, default False
        Return the log, with the plan as ``G``.

    Returns
    -------
    float or list
        The cost, or with `log` or `return_matrix` the list ``[cost, log]``. If `b` has two axes, a
        list with one of those for each column.

    Examples
    --------
    >>> from quotamatch import ot
    >>> ot.emd2([0.75, 0.25], [[0.5, 0.0], [0.5, 1.0]], [[0, 1], [1, 0]])
    [0.25, 0.75]
    """
    costs, source, targets, dtype = _read_arguments(a, b, M)

    def compute_result(target: Array) -> Any:
        solver = _Solver(costs, source, target, check_marginals, potentials_init)
        if not (log or return_matrix):
            return solver.solution.total
        matrix = {"G": solver.build_matrix(dtype, M)} if return_matrix else {}
        return [solver.solution.total, solver.build_log(dtype, center_dual) | matrix]

    return list(map(compute_result, targets.T)) if targets.ndim == 2 else compute_result(targets)


def _read_arguments(a: Any, b: Any, M: Any) -> tuple[Costs, Array, Array, np.dtype[Any]]:
    """Return the costs, both histograms, and the dtype of the plan."""
    costs, _ = as_costs(M, False)
    row_count, column_count = costs.shape
    source, target = _as_histogram(a, "a", row_count), _as_histogram(b, "b", column_count)
    if isinstance(a, np.ndarray) and a.size:
        return costs, source, target, source.dtype
    # A list has no dtype of its own, and takes that of the first array.
    dtype = next((x.dtype for x in (a, b, M) if isinstance(x, np.ndarray)), source.dtype)
    return costs, source, target, dtype if dtype.kind == "f" else np.dtype(np.float64)


def _as_histogram(value: Any, argument: str, length: int) -> Array:
    if type(value) is not np.ndarray or value.dtype.kind != "f":
        value = as_unmasked(() if value is None else value, argument)
    return np.full(length, 1 / max(length, 1)) if value.shape == (0,) else value


class _Solver:
    """Solves one problem, and gives its results in the forms of POT."""

    def __init__(
        self, costs: Costs, a: Array, b: Array, checks_totals: bool, potentials: Any
    ) -> None:
        if (a.shape, b.shape) != (costs.shape[:1], costs.shape[1:]):
            raise _MarginalError(
                f"M has shape {costs.shape}, but a has shape {a.shape} and b has shape {b.shape}"
            )
        source = as_weights(a, "a", lambda index: f"a[{index[0]}]")
        target = as_weights(b, "b", lambda index: f"b[{index[0]}]")
        epsilon = max(source.epsilon, target.epsilon)
        counts = _match_total(source, target, epsilon, checks_totals)
        prices = None if potentials is None else _as_prices(potentials, len(b))
        self.problem = TransportProblem(
            costs, source.values, counts, counts, epsilon, prices=prices, names=_NAMES
        )
        self.solution: TransportSolution = transport.solve(self.problem, Options())

    def build_matrix(self, dtype: np.dtype[Any], M: Any) -> Any:
        """Return the plan, sparse if `M` is. It has an integer dtype only for integers."""
        solution, shape = self.solution, self.problem.costs.shape
        amounts = solution.amounts.astype(dtype, copy=False)
        if dtype.kind != "f" and not np.array_equal(amounts, solution.amounts):
            amounts = solution.amounts
        if type(M) is not np.ndarray and is_sparse(M):
            from scipy.sparse import coo_array

            return coo_array((amounts, (solution.rows, solution.columns)), shape=shape)
        matrix = np.zeros(shape, amounts.dtype)
        matrix[solution.rows, solution.columns] = amounts
        return matrix

    def build_log(self, dtype: np.dtype[Any], centers_potentials: bool) -> dict[str, Any]:
        """Return the cost and the potentials, for which ``u[i] + v[j] <= M[i, j]``."""
        problem, solution = self.problem, self.solution
        u, v = np.empty_like(problem.weights), -solution.prices
        u[solution.rows] = solution.costs - v[solution.columns]
        if len(empty_rows := np.flatnonzero(problem.weights == 0)):
            u[empty_rows] = _core.find_row_values(problem.costs, empty_rows, solution.prices)
        if centers_potentials and (total := problem.weights.sum()):
            shift = ((problem.lower / total) @ v - (problem.weights / total) @ u) / 2
            u, v = u + shift, v - shift
        dtype = dtype if dtype.kind == "f" else u.dtype
        return {
            "cost": solution.total,
            "u": u.astype(dtype, copy=False),
            "v": v.astype(dtype, copy=False),
            "warning": None,
            "result_code": _OPTIMAL,
        }


def _match_total(source: Weights, target: Weights, epsilon: float, checks_totals: bool) -> Floats:
    """Return `target`, rescaled to the total of `source`."""
    if source.total == target.total:
        return target.values
    are_integers = source.has_integer_dtype and target.has_integer_dtype
    tolerance = 0 if are_integers else TOTAL_EPSILONS * epsilon * source.total
    is_unequal = abs(source.total - target.total) > max(tolerance, _MAX_ABSOLUTE_DIFFERENCE)
    if (checks_totals and is_unequal) or not target.total:
        raise _MarginalError(
            f"a and b must have the same sum, but a sums to {source.total!r} "
            f"and b to {target.total!r}"
        )
    return target.values * (source.total / target.total)


def _as_prices(potentials: Any, column_count: int) -> Floats:
    _, v = potentials
    prices = -np.array(as_unmasked(v, "potentials_init[1]"), np.float64)
    if prices.shape != (column_count,) or not np.isfinite(prices).all():
        raise ValueError(f"potentials_init[1] must hold {column_count} finite numbers")
    return prices
