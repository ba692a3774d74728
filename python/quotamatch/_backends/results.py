"""Convert the core's flat `Solution` to the fields of an `Assignment`."""

from typing import Any

from .._core import Solution
from .native import Problem


def collect_fields(solution: Solution, problem: Problem, lazy_costs: Any = None) -> tuple[Any, ...]:
    """Return the arguments of `Assignment`, in order. `lazy_costs` replaces the chosen costs."""
    labels, network = solution.labels, problem.network
    costs: Any = solution.costs if lazy_costs is None else lazy_costs
    group_prices = group_names = None
    if problem.label_width is not None:
        shape = problem.costs.shape[0], problem.label_width
        labels, costs = labels.reshape(shape), costs.reshape(shape)
    if network is not None and solution.group_prices is not None:
        group_names = network.group_names
        group_prices = solution.group_prices.reshape(len(group_names), len(problem.lower))
    return (
        labels, solution.counts, solution.total, solution.prices, problem.names, solution.stats,
        costs, problem.lower, problem.upper, group_prices, group_names,
    )  # fmt: skip
