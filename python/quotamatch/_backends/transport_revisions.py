"""Solve rows with weights under `fixed_labels` and `previous_labels`."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core import TransportSolution
from .._inputs.arrays import Floats
from .._inputs.revisions import NO_LABEL, Revision, RevisionArguments
from .._rounding import PLAN_TOTAL_TOLERANCE
from . import revisions, transport
from .edited_problem import EditedProblem
from .entries import get_sign, read_entries
from .native import Options, Problem
from .transport import TransportProblem

# Rewards for previous labels that break ties, relative to a typical cost.
_TIE_REWARDS = 2.0**-32, 2.0**-42


class SolvedProblem(NamedTuple):
    """An optimum of `problem`, whose costs may be edited, with the original costs of its flows."""

    problem: TransportProblem
    #: The solution that has the flows, and the one that has the prices.
    flows: TransportSolution
    duals: TransportSolution
    #: The cost of one unit of each flow, in `problem` and for the caller.
    edited_costs: Floats
    costs: Floats
    #: What the caller's total has in addition to that of `problem`.
    total_offset: float = 0.0


def solve(
    problem: TransportProblem, arguments: RevisionArguments | None, options: Options
) -> SolvedProblem:
    """Return the optimum that keeps the most weight at the previous labels, if there are any."""
    if arguments is None:
        solution = transport.solve(problem, options)
        return SolvedProblem(problem, solution, solution, solution.costs, solution.costs)
    # The edits of the costs depend on neither weights nor limits.
    no_limits = np.zeros(len(problem.lower), np.int64)
    original = Problem(problem.costs, no_limits, no_limits, problem.maximize, problem.reject)
    original.names = problem.names
    revision = revisions.build_revision(original, arguments)
    assert revision is not None
    original = revisions.store_costs(original, options.threads)

    def solve_edited(base: Problem, edits: Revision) -> tuple[Problem, TransportSolution]:
        edited = EditedProblem(base, edits).problem
        edited_problem = replace(problem, costs=edited.costs, reject=edited.reject)
        return edited, transport.solve(edited_problem, options)

    edited, optimum = solve_edited(original, revision)
    flows, total_offset = optimum, 0.0
    if (labels := revision.previous_labels) is not None:
        labeled_weight = math.fsum(problem.weights[labels[:, 0] != NO_LABEL])
        total_offset = get_sign(original) * revision.change_cost * labeled_weight
        magnitudes = abs(optimum.costs[optimum.costs != 0])
        scale = math.ldexp(1, math.frexp(np.median(magnitudes))[1]) if magnitudes.size else 1.0
        tolerance = PLAN_TOTAL_TOLERANCE * (
            optimum.amounts @ abs(optimum.costs) + abs(optimum.total)
        )
        for reward in _TIE_REWARDS:
            _, candidate = solve_edited(edited, Revision(None, labels, reward * scale))
            costs = read_entries(edited, candidate.rows, candidate.columns)
            total = candidate.total + math.fsum(candidate.amounts * (costs - candidate.costs))
            if abs(total - optimum.total) <= tolerance:
                flows = candidate
                break
    return SolvedProblem(
        replace(problem, costs=edited.costs, reject=edited.reject),
        flows,
        optimum,
        read_entries(edited, flows.rows, flows.columns),
        read_entries(original, flows.rows, flows.columns),
        total_offset,
    )
