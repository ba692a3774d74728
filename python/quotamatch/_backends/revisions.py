"""Solve and verify under `fixed_labels` and `previous_labels`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._core import Solution, Verification
from .._distributions.scores import materialize_costs
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.costs import Sparse
from .._inputs.network import Network
from .._inputs.revisions import (
    NO_LABEL,
    Revision,
    RevisionArguments,
    as_fixed_labels,
    as_previous_labels,
)
from .._names import NamedValues
from .._result import Assignment
from . import dispatch
from .edited_problem import EditedProblem, number_rejections
from .entries import flag_members, get_sign, has_inexact_entries, read_label_entries
from .extended_precision import build_precision_error
from .native import Options, Problem
from .optimal_face import as_slot_labels
from .penalties import compute_penalties
from .ties import break_ties

# Adding a change cost of up to this multiple of an entry keeps 32 bits of that entry.
_MAX_CHANGE_COST_RATIO = 2.0**20
# The number of rows, or of stored entries, that `change_cost` is compared with first.
_PROBED_ROW_COUNT = 16


def build_revision(problem: Problem, arguments: RevisionArguments | None) -> Revision | None:
    """Align the caller's `arguments`, if there are any, with the axes of `problem`."""
    if arguments is None:
        return None
    fixed_labels, previous_labels, change_cost = arguments
    revision = Revision(change_cost=change_cost)
    if fixed_labels is not None:
        has_many = problem.label_width is not None
        shape, names = problem.costs.shape, problem.names
        revision.fixed_labels = as_fixed_labels(fixed_labels, shape, names, has_many)
    if previous_labels is not None:
        revision.previous_labels = read_labels(previous_labels, problem, "previous_labels")
    return revision


def read_labels(value: Any, problem: Problem, argument: str) -> Ints:
    """Call `as_previous_labels`, also for an `Assignment`, which is aligned by its names."""
    names = problem.names
    if isinstance(value, Assignment):
        has_other_categories = names.categories and value.categories not in (None, names.categories)
        index = value._names.load_index()
        value = np.asarray(value.named_labels() if has_other_categories else value.labels)
        if index is not None and index is not names.index:
            value = NamedValues(index, value)
    return as_previous_labels(value, problem.costs.shape, names, problem.label_counts, argument)


def store_costs(problem: Problem, threads: int) -> Problem:
    """Return the problem with costs that Python can read."""
    return problem.replace_costs(materialize_costs(problem.costs, threads), problem.names)


def solve(
    problem: Problem,
    revision: Revision | None,
    options: Options,
    preferred_labels: Ints | None = None,
) -> Solution:
    """Return the optimum that keeps the most `preferred_labels`, by default the previous ones."""
    if revision is None:
        return dispatch.solve(problem, options)
    problem = store_costs(problem, options.threads)
    if preferred_labels is None:
        preferred_labels = revision.previous_labels
    edit = _edit_problem(problem, _limit_change_cost(problem, revision), preferred_labels, options)
    with edit.restore_conflicts():
        solution = dispatch.solve(edit.problem, options)
    if preferred_labels is None and edit.has_original_shape:
        return solution
    labels, costs = as_slot_labels(solution.labels, edit.problem), None
    if preferred_labels is not None and labels.size and problem.lower.size:
        preferred_labels = edit.convert_preferred_labels(preferred_labels)
        labels, costs = break_ties(edit.problem, solution, preferred_labels, options)
    if costs is None or revision.has_change_cost or not edit.has_original_shape:
        labels = edit.restore_labels(labels)
        costs = read_label_entries(problem, labels)
    elif np.may_share_memory(labels, solution.labels):  # The first optimum is unchanged.
        return solution
    _replace_labels(solution, problem, revision, labels, costs)
    return solution


def verify(problem: Problem, revision: Revision | None, labels: Ints, threads: int) -> Verification:
    """Check that flat `labels` include the fixed ones, and that their total is optimal."""
    if revision is None:
        return dispatch.verify(problem, labels, threads)
    problem = store_costs(problem, threads)
    if not revision.has_change_cost:
        revision = replace(revision, previous_labels=None)
    slots = as_slot_labels(-np.sort(-labels.reshape(problem.label_shape)), problem)
    reason = _describe_missing_label(problem, revision.fixed_labels, slots)
    if reason is not None or problem.label_counts is not None:
        # Only feasible labels can be converted for added rows and columns.
        verification = dispatch.verify(problem, labels, threads)
        if not verification.feasible:
            return verification
    if reason is not None:
        return Verification(False, reason, np.empty((0, 3), np.int64), 0.0)

    edit = _edit_problem(problem, revision, None, Options(threads=threads))
    verification = dispatch.verify(edit.problem, edit.convert_labels(slots), threads)
    if not edit.has_reject_columns:
        return verification
    if not verification.feasible:  # The labels reject more rows than "minimize" allows.
        return verify(problem, Revision(revision.fixed_labels), labels, threads)
    rows, sources, targets = verification.moves.T
    moves = np.column_stack([rows, edit.restore_columns(sources), edit.restore_columns(targets)])
    moves = moves[moves[:, 1] != moves[:, 2]]
    return Verification(True, verification.reason, moves, verification.gain)


def count_changes(labels: Ints, previous_labels: Ints) -> int:
    """Return the number of slots that differ from `previous_labels`, in rows that have those."""
    if labels.shape[1] > 1 or previous_labels.shape[1] > 1:
        first_unused = int(max(labels.max(initial=0), previous_labels.max(initial=0))) + 1
        labels = number_rejections(labels, first_unused)
        previous_labels = number_rejections(previous_labels, first_unused)
    is_changed = (previous_labels != NO_LABEL) & ~flag_members(labels, previous_labels)
    return int(np.count_nonzero(is_changed))


def _edit_problem(
    problem: Problem, revision: Revision, preferred_labels: Ints | None, options: Options
) -> EditedProblem:
    label_sets = [x for x in (revision.previous_labels, preferred_labels) if x is not None]
    if label_sets or problem.label_counts is not None:
        _require_exact_floats(problem)
    if (
        problem.reject is None
        or problem.network is None
        or not any(map(_has_mixed_row, label_sets))
    ):
        return EditedProblem(problem, revision)
    max_rejected_count = None
    if problem.network.minimizes_rejected:
        assert problem.label_counts is not None
        counts = solve(problem, Revision(revision.fixed_labels), options).counts
        max_rejected_count = int(problem.label_counts.sum() - counts.sum())
    return EditedProblem(problem, revision, True, max_rejected_count)


def _limit_change_cost(problem: Problem, revision: Revision) -> Revision:
    """Replace a `change_cost` that would absorb the costs by a smaller one with the same optima."""
    costs, network = problem.costs, problem.network or Network()
    values = costs.values if isinstance(costs, Sparse) else costs
    if not revision.has_change_cost or problem.needs_extended_precision:
        return revision
    # The first entries usually rule that out, without a pass over all of them.
    if revision.change_cost <= _MAX_CHANGE_COST_RATIO * _find_max_magnitude(
        values[:_PROBED_ROW_COUNT]
    ):
        return revision
    # A cycle of moves visits each group's category once, and changes two penalties.
    move_count = max(len(network.group_names), 1) * (costs.shape[1] + problem.label_shape[1])
    max_cycle_cost = 2 * move_count * max(map(_find_max_magnitude, (values, problem.reject)))
    max_depth = np.float64(math.prod(problem.label_shape) + problem.lower.max(initial=0))
    with np.errstate(over="ignore"):
        for penalties in (network.deficit_costs, network.excess_costs):
            if magnitude := _find_max_magnitude(penalties):
                max_cycle_cost += 2 * magnitude * float(max_depth**network.penalty_exponent)
    return replace(revision, change_cost=min(revision.change_cost, 2 * max_cycle_cost or math.inf))


def _find_max_magnitude(values: Array | None) -> float:
    if values is None:
        return 0.0
    return float(np.abs(values, dtype=np.float64).max(where=np.isfinite(values), initial=0))


def _has_mixed_row(labels: Ints) -> bool:
    """Return whether some row has both a filled and an unfilled label."""
    return labels.shape[1] > 1 and bool(((labels >= 0).any(1) & (labels == -1).any(1)).any())


def _require_exact_floats(problem: Problem) -> None:
    costs = problem.costs
    if problem.needs_extended_precision or (
        not isinstance(costs, Sparse) and has_inexact_entries(costs)
    ):
        raise build_precision_error("previous_labels, explain_move and labels_per_row")


def _describe_missing_label(
    problem: Problem, fixed_labels: Ints | None, labels: Ints
) -> str | None:
    """Return the reason why `labels` are infeasible, if they lack one of `fixed_labels`."""
    if fixed_labels is None:
        return None
    names, category_count = problem.names, len(problem.lower)
    fixed, given = (number_rejections(x, category_count) for x in (fixed_labels, labels))
    missing = np.argwhere((fixed != NO_LABEL) & ~flag_members(given, fixed))
    if not len(missing):
        return None
    row, slot = missing[0].tolist()
    column = int(fixed_labels[row, slot])
    state = "rejected" if column < 0 else f"in category {names.category(column)}"
    return f"{names.row_noun()} {names.row(row)} must be {state}, by fixed_labels"


def _replace_labels(
    solution: Solution, problem: Problem, revision: Revision, labels: Ints, costs: Floats
) -> None:
    """Make `solution` that of `labels` for `problem`. Its prices hold for every optimum."""
    category_count, sign = len(problem.lower), get_sign(problem)
    total = costs.sum() if problem.label_counts is None else np.nansum(costs)
    if problem.label_counts is not None:
        order = np.lexsort([sign * costs, -np.minimum(labels, 0)])
        labels, costs = np.take_along_axis(labels, order, 1), np.take_along_axis(costs, order, 1)
    counts = np.bincount(labels.ravel() - NO_LABEL, minlength=category_count - NO_LABEL)[-NO_LABEL:]
    penalty = compute_penalties(problem, counts).sum()
    if revision.has_change_cost:
        assert revision.previous_labels is not None
        penalty += revision.change_cost * count_changes(labels, revision.previous_labels)
    solution.labels, solution.costs = np.maximum(labels, -1).ravel(), costs.ravel()
    solution.counts, solution.total = counts, float(total + sign * penalty)
    if solution.group_prices is not None and len(solution.prices) > category_count:
        group_prices = solution.group_prices.reshape(-1, len(solution.prices))
        solution.group_prices = group_prices[:, :category_count].flatten()
    solution.prices = solution.prices[:category_count]
