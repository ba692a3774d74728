"""The other solvers, as jobs whose conversions and graph arrays are outside the timed region.

Each job minimizes, and its summary is its total in the original costs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import lap
import laprust
import numpy as np
import ot
from families import Floats, Ints
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from pylmcf import pylmcf_cpp
from scipy import optimize, sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from timing import Job, JobFactory

type Peers = dict[str, JobFactory]

# The flow solvers need integer costs, and cost scaling slows down with every further digit.
INTEGER_SCALE = 1e6
# A bound on the largest integer cost times the number of nodes, against overflow.
MAX_PATH_COST = 2.0**56
MAX_ITERATIONS = 2**62


@dataclass(frozen=True)
class Transport:
    """A minimization in which each row takes one column, within bounds on the column counts."""

    cost: Any
    lower: Ints
    upper: Ints
    #: The number of distinct columns of each row. Only the flow solvers support more than one.
    label_count: int = 1
    #: The weight of each row, which may then be split.
    weights: Ints | None = None

    @property
    def supplies(self) -> Ints:
        return np.ones(self.cost.shape[0], np.int64) if self.weights is None else self.weights

    @classmethod
    def from_arguments(cls, cost: Any, arguments: dict[str, Any]) -> Transport:
        """Convert `weights` and the arguments of `assign`. A scalar `reject` is a last column."""
        row_count, column_count = cost.shape
        supplies = arguments.get("weights", np.ones(row_count, np.int64))
        lower = np.full(column_count, arguments.get("counts", arguments.get("min_counts", 0)))
        upper = np.full(
            column_count, arguments.get("counts", arguments.get("max_counts", supplies.sum()))
        )
        if "reject" in arguments:
            cost = np.column_stack([cost, np.full(row_count, arguments["reject"])])
            lower, upper = np.append(lower, 0), np.append(upper, supplies.sum())
        cost = as_minimization(cost, arguments.get("maximize", False))
        return cls(cost, lower, upper, weights=supplies)


@dataclass(frozen=True)
class Network:
    """A minimum-cost flow problem, with its arcs sorted by tail."""

    supplies: Ints
    tails: Ints
    heads: Ints
    capacities: Ints
    integer_costs: Ints
    costs: Floats

    def compute_total(self, flows: Ints) -> float:
        return float((self.costs * flows).sum())


def as_minimization(cost: Any, maximize: bool) -> Any:
    """Return float64 costs to minimize, in row-major order if they are dense."""
    cost = -cost if maximize else cost
    return cost if sparse.issparse(cost) else np.ascontiguousarray(cost, np.float64)


def sum_pairs(cost: Any, pairs: Any) -> float:
    """Return the total of the entries at row and column indices, for a matrix or a stack."""
    stack_index = () if cost.ndim == 2 else (np.arange(len(cost))[:, None],)
    return float(cost[*stack_index, *pairs].sum(dtype=np.float64))


def copy_columns(cost: Any, counts: Ints) -> Any:
    """Return the square matrix that has `counts[j]` copies of column j."""
    return as_minimization(cost[:, np.repeat(np.arange(len(counts)), counts)], maximize=False)


def list_transport_peers(problem: Transport) -> Peers:
    """Return the peers of `assign`, in both orientations."""
    solvers: dict[str, Callable[..., Job]] = {
        # OR-Tools is first: it is never much slower than the best, so it sets a tight timeout.
        "OR-Tools": _build_or_tools_job,
        **(
            {"SciPy": _build_scipy_sparse_job}
            if sparse.issparse(problem.cost)
            else {"POT": _build_pot_job}
        ),
        "LEMON simplex": partial(_build_lemon_job, pylmcf_cpp.lmcf),
        "LEMON scaling": partial(_build_lemon_job, pylmcf_cpp.lmcf_cost_scaling),
    }
    return {
        name + suffix: partial(build_job, problem, is_transposed)
        for suffix, is_transposed in (("", False), (" (transposed)", True))
        for name, build_job in solvers.items()
    }


def list_matching_peers(cost: Floats) -> Peers:
    """Return the peers of `linear_sum_assignment`."""
    # Positional, since keywords would be measurable in a call of a microsecond.
    is_rectangular, cost_limit, return_cost = cost.shape[0] != cost.shape[1], np.inf, False
    options = is_rectangular, cost_limit, return_cost

    def build_job(solve: Callable[..., Any], *arguments: Any) -> Job:
        return Job(partial(solve, cost, *arguments), partial(sum_pairs, cost))

    def build_pot_job() -> Job:
        wide = cost if cost.shape[0] <= cost.shape[1] else np.ascontiguousarray(cost.T)
        upper = np.ones(wide.shape[1], np.int64)
        return _build_pot_job(Transport(wide, upper * (not is_rectangular), upper), False)

    return {
        "SciPy": partial(build_job, optimize.linear_sum_assignment),
        "laprust": partial(build_job, laprust.lapjv, *options),
        "lapx lapjvh": partial(build_job, lap.lapjvh, *options),
        "lapx lapjvx": partial(build_job, lap.lapjvx, *options),
        "POT": build_pot_job,
    }


def list_loop_peers(peers_by_problem: list[Peers]) -> Peers:
    """Return, for each peer, a Python loop over the problems of a batch."""

    def build_loop_job(name: str) -> Job:
        jobs = [peers[name]() for peers in peers_by_problem]
        return Job(
            lambda: [job.run() for job in jobs],
            lambda results: sum(job.summarize(x) for job, x in zip(jobs, results, strict=True)),
        )

    return {name: partial(build_loop_job, name) for name in peers_by_problem[0]}


def build_laprust_batch_job(costs: Floats, threads: int) -> Job:
    """Return the peer of `linear_sum_assignment_batch`. With `threads=0` it uses every core."""
    is_rectangular = costs.shape[1] != costs.shape[2]
    run = partial(laprust.lapjv_batch, costs, is_rectangular, return_cost=False, n_threads=threads)
    return Job(run, partial(sum_pairs, costs))


def _build_network(problem: Transport, is_transposed: bool) -> Network:
    row_count, column_count = problem.cost.shape
    if sparse.issparse(problem.cost):
        entries = problem.cost.tocoo()
        tails, heads, costs = entries.row, entries.col, entries.data
    else:
        tails, heads = np.nonzero(is_allowed := np.isfinite(problem.cost))
        costs = problem.cost[is_allowed]
    supplies = np.concatenate([problem.label_count * problem.supplies, -problem.lower])
    scale = 1 if np.array_equal(costs, np.rint(costs)) else INTEGER_SCALE
    scale = min(scale, MAX_PATH_COST / len(supplies) / max(np.ptp(costs), 1))
    integer_costs = np.rint((costs - costs.min()) * scale).astype(np.int64)
    arcs = [tails, heads + row_count, problem.supplies[tails], integer_costs, costs]
    if surplus := supplies.sum():  # A sink takes the rows above the lower bounds.
        columns = np.arange(column_count)
        zeros, capacities = 0 * columns, problem.upper - problem.lower
        sink_arcs = columns + row_count, zeros + len(supplies), capacities, zeros, zeros
        arcs = [np.append(*pair) for pair in zip(arcs, sink_arcs, strict=True)]
        supplies = np.append(supplies, -surplus)
    if is_transposed:
        order = np.argsort(arcs[1], kind="stable")
        supplies, arcs = -supplies, [array[order] for array in (arcs[1], arcs[0], *arcs[2:])]
    return Network(supplies, arcs[0].astype(np.int64), arcs[1].astype(np.int64), *arcs[2:])


def _build_or_tools_job(problem: Transport, is_transposed: bool) -> Job:
    network = _build_network(problem, is_transposed)
    tails, heads = network.tails.astype(np.int32), network.heads.astype(np.int32)
    nodes = np.arange(len(network.supplies), dtype=np.int32)

    def run() -> Any:
        solver = SimpleMinCostFlow()
        arcs = solver.add_arcs_with_capacity_and_unit_cost(
            tails, heads, network.capacities, network.integer_costs
        )
        solver.set_nodes_supplies(nodes, network.supplies)
        if (status := solver.solve()) != solver.OPTIMAL:
            raise RuntimeError(f"OR-Tools stopped with {status}")
        return solver.flows(arcs)

    return Job(run, network.compute_total)


def _build_lemon_job(solve: Callable[..., Ints], problem: Transport, is_transposed: bool) -> Job:
    network = _build_network(problem, is_transposed)
    arcs = network.tails, network.heads, network.capacities, network.integer_costs
    return Job(partial(solve, network.supplies, *arcs), network.compute_total)


def _build_pot_job(problem: Transport, is_transposed: bool) -> Job:
    cost, supplies, demands = problem.cost, problem.supplies, problem.lower
    if demands.sum() < supplies.sum():
        # Each column splits into a required part and an optional one, which a slack row may fill.
        demands = np.concatenate([demands, problem.upper - demands])
        (parts,) = np.nonzero(demands)
        slack_row = np.where(parts < cost.shape[1], np.inf, 0)
        cost, demands = np.vstack([cost[:, parts % cost.shape[1]], slack_row]), demands[parts]
        supplies = np.append(supplies, demands.sum() - supplies.sum())
    if is_transposed:
        cost, supplies, demands = cost.T, demands, supplies
    # POT needs finite costs, and its simplex can report negative ones as infeasible.
    finite_costs = cost[np.isfinite(cost)]
    big_m = (np.ptp(finite_costs) + 1) * min(cost.shape)
    shifted = np.ascontiguousarray(np.minimum(cost - finite_costs.min(), big_m))
    masses = supplies.astype(np.float64), demands.astype(np.float64)
    run = partial(ot.emd, *masses, shifted, numItermax=MAX_ITERATIONS, center_dual=False)
    return Job(run, lambda plan: float(plan[plan > 0] @ cost[plan > 0]))


def _build_scipy_sparse_job(problem: Transport, is_transposed: bool) -> Job:
    copied = copy_columns(problem.cost, problem.lower)
    if is_transposed:
        copied = copied.T.tocsr()
    # SciPy drops stored zeros.
    shift = 1 - copied.data.min()
    copied.data += shift
    run = partial(min_weight_full_bipartite_matching, copied)
    return Job(run, lambda pairs: float((copied[pairs] - shift).sum()))
