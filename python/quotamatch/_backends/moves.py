"""The cheapest and fewest moves that give one row another label."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Floats, Ints
from .._inputs.revisions import NO_LABEL, Revision
from . import revisions
from .edited_problem import number_rejections
from .entries import flag_members, get_sign, read_entries
from .native import Options, Problem
from .optimal_face import as_slot_labels
from .penalties import compute_penalties, compute_violations


class MoveSet(NamedTuple):
    """The difference between an optimum and the best labels that include one more pair."""

    #: Each line is (row, source, target), in the order of their chain.
    moves: Ints
    #: The entries at the source and at the target of each move.
    entries: Floats
    #: How much worse the total is, and the part of that due to soft limits and `change_cost`.
    cost_increase: float
    penalty_increase: float
    #: The change of each minimized quantity that changes, by its name.
    minimized_changes: dict[str, float]


def find_moves(
    problem: Problem, revision: Revision, labels: Ints, row: int, column: int, options: Options
) -> MoveSet:
    """Solve again with `row` fixed at `column`, and keep as many of `labels` as possible."""
    fixed_labels = np.full((len(labels), 1), NO_LABEL)
    fixed_labels[row] = column
    if revision.fixed_labels is not None:
        fixed_labels = np.concatenate([revision.fixed_labels, fixed_labels], axis=1)
    solution = revisions.solve(
        problem, replace(revision, fixed_labels=fixed_labels), options, labels
    )
    new_labels = as_slot_labels(solution.labels, problem)
    moves, is_chain = _order_moves(_list_moves(labels, new_labels, len(problem.lower)), row, column)
    rows, sources, targets = moves.T

    new_counts = solution.counts
    old_counts = new_counts.copy()
    np.add.at(old_counts, sources[sources >= 0], 1)
    np.add.at(old_counts, targets[targets >= 0], -1)
    penalties = [*compute_penalties(problem, new_counts), *-compute_penalties(problem, old_counts)]
    if revision.has_change_cost:
        assert revision.previous_labels is not None
        moved_rows = np.unique(rows)
        new_changes, old_changes = (
            revisions.count_changes(each[moved_rows], revision.previous_labels[moved_rows])
            for each in (new_labels, labels)
        )
        penalties.append(revision.change_cost * (new_changes - old_changes))
    entries = np.column_stack([read_entries(problem, rows, each) for each in (sources, targets)])
    terms = get_sign(problem) * entries * [-1, 1]
    cost_increase = math.fsum([*terms.ravel(), *penalties])
    minimized_changes = _compare_minimized_counts(problem, old_counts, new_counts)

    # If `labels` are optimal, the moves form one cycle of the flow network, which has no gain.
    if not is_chain or cost_increase < 0 or min(minimized_changes.values(), default=0) < 0:
        flat_labels = np.maximum(labels, -1).ravel()
        if reason := revisions.verify(problem, revision, flat_labels, options.threads).reason:
            raise ValueError(
                "result is not an optimum of this problem, so pass the cost and the constraints "
                f"that gave it: {reason}"
            )
    if not minimized_changes:
        cost_increase = max(cost_increase, 0.0)  # A gain can only be rounding.
    return MoveSet(moves, entries, cost_increase, math.fsum(penalties), minimized_changes)


def _list_moves(old_labels: Ints, new_labels: Ints, category_count: int) -> Ints:
    """Pair the labels that each row loses with those that it gains."""
    rows = np.unique(np.nonzero(old_labels != new_labels)[0])
    old, new = (number_rejections(x[rows], category_count) for x in (old_labels, new_labels))
    is_lost, is_gained = ~flag_members(new, old), ~flag_members(old, new)
    moved_rows = rows[np.nonzero(is_lost)[0]]
    return np.column_stack([moved_rows, old_labels[rows][is_lost], new_labels[rows][is_gained]])


def _order_moves(moves: Ints, row: int, column: int) -> tuple[Ints, bool]:
    """Return the moves as a chain, and whether they are one simple path of categories.

    The requested move is followed by those that remove the excess at its target, and then by those
    that remove the deficit at its source.
    """
    first = int(np.flatnonzero((moves[:, 0] == row) & (moves[:, 2] == column))[0])
    pairs = moves[:, 1:].tolist()
    order = {first: None}
    for side in (0, 1):
        moves_by_category = defaultdict(list)
        for index, pair in enumerate(pairs):
            if index not in order:
                moves_by_category[pair[side]].append(index)
        index = first
        while candidates := moves_by_category[pairs[index][1 - side]]:
            order[index := candidates.pop()] = None
    is_chain = len(order) == len(pairs) == len({source for source, _ in pairs})
    return moves[list(order | dict.fromkeys(range(len(pairs))))], is_chain


def _compare_minimized_counts(
    problem: Problem, old_counts: Ints, new_counts: Ints
) -> dict[str, float]:
    if (network := problem.network) is None:
        return {}
    changes = {}
    if network.minimizes_rejected:
        changes["number of rejections"] = float(old_counts.sum() - new_counts.sum())
    for name, is_minimized, old, new in zip(
        ("deficit", "excess"),
        (network.minimizes_deficit, network.minimizes_excess),
        compute_violations(problem, old_counts),
        compute_violations(problem, new_counts),
        strict=True,
    ):
        if is_minimized:
            powers = np.array([old, new], np.float64)[:, old != new] ** network.penalty_exponent
            changes[name] = math.fsum([*powers[1], *-powers[0]])
    return {name: change for name, change in changes.items() if change}
