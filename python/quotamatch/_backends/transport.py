"""The arguments of the core for rows with weights, and the calls that take them."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _core
from .._core import InfeasibleError, TransportSolution
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.constraints import Quotas, as_prices
from .._inputs.costs import Costs
from .._inputs.network import Network, build_network
from .._inputs.progress import ProgressCallback
from .._inputs.weights import Weights
from .._names import Names
from .._rounding import FLOAT64_EPSILON, MAX_TOTAL_DIFFERENCE, get_weight_epsilon
from .dispatch import run_with_fallback
from .native import Options, require_native_dtypes


@dataclass(slots=True)
class TransportProblem:
    """Costs, weights and real limits. The core reads these attributes by name."""

    costs: Costs
    weights: Floats
    lower: Floats
    upper: Floats
    #: The machine epsilon of the least precise dtype among the weights and the limits.
    epsilon: float = FLOAT64_EPSILON
    maximize: bool = False
    reject: Array | None = None
    prices: Floats | None = None
    names: Names = field(default_factory=Names)
    network: Network | None = None
    progress_callback: ProgressCallback = None

    @property
    def transposed_costs(self) -> Any:
        """The transpose of `costs`, if it needs no copy."""
        return self.costs.T if isinstance(self.costs, np.ndarray) else None


class PlanArrays(NamedTuple):
    """What the core needs to round a plan."""

    rows: Ints
    columns: Ints
    amounts: Floats
    costs: Floats
    counts: Floats
    prices: Floats
    group_prices: Floats


def build_problem(
    costs: Costs, names: Names, weights: Weights, quotas: Quotas, maximize: bool, prices: Any
) -> TransportProblem:
    """Align the caller's constraints and prices with coerced costs and weights."""
    shape = costs.shape
    lower, upper = quotas.compute_bounds(shape, names, weights.total)
    reject = quotas.compute_reject_costs(shape, names, maximize)
    network = None if quotas.is_basic else build_network(quotas, shape, names, weights.values)
    limits = (
        *(quotas.counts, quotas.min_counts, quotas.max_counts),
        *(quotas.group_counts, quotas.group_min_counts, quotas.group_max_counts),
    )
    epsilon = max(weights.epsilon, get_weight_epsilon(*limits))
    _check_totals(quotas, lower, upper, weights.total, costs.shape[0])
    prices = as_prices(prices, shape, names)
    return TransportProblem(
        costs, weights.values, lower, upper, epsilon, maximize, reject, prices, names, network
    )


def solve(problem: TransportProblem, options: Options) -> TransportSolution:
    """Return an optimum. Costs that float64 cannot represent are an error."""
    return run_with_fallback(partial(_solve_native, problem, options), _raise_precision_error)


def _solve_native(problem: TransportProblem, options: Options) -> TransportSolution:
    require_native_dtypes(problem.costs, problem.reject)
    return _core.solve_transport(problem, options)


def _raise_precision_error(reason: str) -> NoReturn:
    raise ValueError(f"{reason}; with weights, convert the costs to float64 first")


def _check_totals(
    quotas: Quotas, lower: Floats, upper: Floats, total: float, row_count: int
) -> None:
    """Raise `InfeasibleError` if the sum of the hard limits on one side is far from `total`."""
    with np.errstate(over="ignore"):
        lower_sum, upper_sum = float(lower.sum()), float(upper.sum())
    is_upper_hard = quotas.excess_cost is None and quotas.reject is None
    if quotas.deficit_cost is None and lower_sum > total * (1 + MAX_TOTAL_DIFFERENCE):
        argument, limit_sum = "min_counts", lower_sum
    elif is_upper_hard and upper_sum < total * (1 - MAX_TOTAL_DIFFERENCE):
        argument, limit_sum = "max_counts", upper_sum
    else:
        return
    argument = argument if quotas.counts is None else "counts"
    message = f"{argument} sum to {limit_sum:.12g}, but weights sum to {total:.12g}"
    raise InfeasibleError(message, range(row_count), range(len(lower)))
