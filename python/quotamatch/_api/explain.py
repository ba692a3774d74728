"""`explain_move`: what it takes to put one row into another category."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backends import revisions
from .._backends.moves import MoveSet, find_moves
from .._backends.native import Problem, as_options, build_problem
from .._errors import InfeasibleError
from .._html import format_html
from .._inputs.arrays import Ints, is_dask
from .._inputs.constraints import Minimize, Quotas, Values
from .._inputs.costs import as_costs
from .._inputs.joint_limits import JointLimit
from .._inputs.labels import apply_categories, find_name_indices
from .._inputs.revisions import NO_LABEL, Revision, as_revision_arguments, find_labels
from .._result import Assignment
from .verify import Move


@dataclass(frozen=True, repr=False)
class MoveExplanation:
    """The result of `explain_move`. It prints as sentences.

    Attributes
    ----------
    cost_increase : float
        How much worse the total becomes, penalties included. When maximising, it is the loss.
    moves : tuple of (row, source, target)
        The fewest moves that do it at that cost, by position, with -1 for rejection. The requested
        move comes first. It is empty if the row is already there.
    """

    cost_increase: float
    moves: tuple[Move, ...]
    _summary: str
    #: The subject, the source and the target of each move, as text.
    _phrases: tuple[tuple[str, str, str], ...] = ()

    def __repr__(self) -> str:
        sentences = (f"{who} moves from {old} to {new}." for who, old, new in self._phrases)
        return "\n".join([self._summary, *sentences])

    def _repr_html_(self) -> str:
        columns = dict(zip(("move", "from", "to"), zip(*self._phrases, strict=True), strict=False))
        return format_html(self._summary, {}, columns)


def explain_move(
    cost: Any,
    result: Assignment,
    row: Hashable,
    category: Hashable,
    counts: Values | None = None,
    *,
    maximize: bool = False,
    min_counts: Values | None = None,
    max_counts: Values | None = None,
    proportions: Values | None = None,
    reject: Values | Minimize | None = None,
    labels_per_row: Values | None = None,
    excess_cost: Values | Minimize | None = None,
    deficit_cost: Values | Minimize | None = None,
    penalty_exponent: float = 1,
    groups: Values | None = None,
    group_counts: Values | None = None,
    group_min_counts: Values | None = None,
    group_max_counts: Values | None = None,
    joint_limits: Iterable[JointLimit] | None = None,
    categories: Iterable[Hashable] | None = None,
    fixed_labels: Values | None = None,
    previous_labels: Values | Assignment | None = None,
    change_cost: float = 0,
    seed: int = 0,
    threads: int | None = None,
) -> MoveExplanation:
    """Find what it would cost to put one row into a category, and which other rows would move.

    Parameters
    ----------
    cost : array_like, DataFrame or sparse matrix, shape (N, k)
        The costs that `result` is an optimum of.
    result : Assignment
        The result of `assign` for these costs and constraints.
    row, category : names
        An unnamed axis has the names 0 to n - 1. The category None asks for rejection.
    counts, maximize, min_counts, max_counts, proportions, reject : optional
        The same as in the call of `assign`.
    labels_per_row, excess_cost, deficit_cost, penalty_exponent, joint_limits : optional
        The same as in the call of `assign`.
    groups, group_counts, group_min_counts, group_max_counts, categories : optional
        The same as in the call of `assign`.
    fixed_labels, previous_labels, change_cost : optional
        The same as in the call of `assign`.
    seed, threads : optional
        As in `assign`.

    Returns
    -------
    MoveExplanation
        The `cost_increase` and the `moves`.

    Raises
    ------
    InfeasibleError
        If no labelling with that row in that category meets the constraints.
    ValueError, TypeError
        For bad input, such as an unknown name, or constraints under which `result` is not optimal.

    Examples
    --------
    >>> import quotamatch as qm
    >>> cost = [[1, 2], [1, 9], [1, 5]]
    >>> result = qm.assign(cost, [2, 1])
    >>> qm.explain_move(cost, result, 0, 0, [2, 1])
    Putting row 0 in category 0 raises the total by 3, and takes 2 moves.
    Row 0 moves from category 1 (cost 2) to category 0 (cost 1).
    Row 2 moves from category 0 (cost 1) to category 1 (cost 5).
    """
    quotas = Quotas.from_arguments(locals())
    maximize, options = bool(maximize), as_options("auto", seed, threads)
    revision_arguments = as_revision_arguments(fixed_labels, previous_labels, change_cost)
    if not isinstance(result, Assignment):
        raise TypeError(f"result must be an Assignment, not a {type(result).__name__}")
    if is_dask(cost):
        raise ValueError("explain_move does not support Dask input; call .compute() on cost")
    costs, names = as_costs(cost, maximize)
    row_count, category_count = costs.shape
    if categories is not None:
        names = apply_categories(names, categories, category_count)
    elif names.categories is None and len(result.categories or ()) == category_count:
        names = replace(names, categories=result.categories)
    problem = revisions.store_costs(build_problem(costs, names, quotas, maximize), options.threads)
    revision = revisions.build_revision(problem, revision_arguments) or Revision()
    index = int(find_name_indices([row], names.index, row_count, "row", names.row_noun())[0])
    column = int(find_labels([category], category_count, names, "category")[0])
    if result.categories == names.categories and len(result.prices) == category_count:
        problem.prices = result.prices
    labels = _read_result(result, problem)

    subject = f"{names.row_noun()} {names.row(index)}"
    state = "unassigned" if column < 0 else f"in category {names.category(column)}"
    if column in labels[index]:
        return MoveExplanation(0.0, (), f"{_capitalize(subject)} is already {state}.")
    try:
        move_set = find_moves(problem, revision, labels, index, column, options)
    except InfeasibleError as error:
        message = f"{subject} cannot be {state}: {error}"
        raise InfeasibleError(message, error.rows, error.categories) from None
    request = f"{'Leaving' if column < 0 else 'Putting'} {subject} {state}"
    moves = tuple(map(Move._make, move_set.moves.tolist()))
    summary, phrases = _summarize(request, move_set, maximize), _describe_moves(move_set, problem)
    return MoveExplanation(move_set.cost_increase, moves, summary, phrases)


def _read_result(result: Assignment, problem: Problem) -> Ints:
    """Return the labels of `result`, in the order of the rows of `problem`."""
    row_count, width = problem.label_shape
    if len(result.labels) == row_count:
        labels = revisions.read_labels(result, problem, "result")
        slot_counts = 1 if problem.label_counts is None else problem.label_counts
        if np.all(np.count_nonzero(labels != NO_LABEL, axis=1) == slot_counts):
            return labels[:, :width]
    raise ValueError(
        f"result, with labels of shape {result.labels.shape}, does not label the {row_count} rows "
        "of cost; pass the cost and labels_per_row that gave it"
    )


def _summarize(request: str, move_set: MoveSet, maximize: bool) -> str:
    increase, move_count = move_set.cost_increase, len(move_set.moves)
    effect = "does not change the total"
    if increase:
        verb = "lowers" if (increase > 0) == maximize else "raises"
        effect = f"{verb} the total by {abs(increase):.12g}"
    sentences = [f"{request} {effect}, and takes {move_count} move{'s' * (move_count > 1)}."]
    if move_set.penalty_increase:
        sentences.append(
            f"That includes a change of {move_set.penalty_increase:+.12g} in penalties."
        )
    sentences += [
        f"The minimized {name} changes by {change:+.12g}, which is not part of the total."
        for name, change in move_set.minimized_changes.items()
    ]
    return " ".join(sentences)


def _describe_moves(move_set: MoveSet, problem: Problem) -> tuple[tuple[str, str, str], ...]:
    names, network = problem.names, problem.network

    def describe_label(label: int, entry: float) -> str:
        if label < 0 and network is not None and network.minimizes_rejected:
            return "no category"
        name = "no category" if label < 0 else f"category {names.category(label)}"
        return f"{name} ({'score' if problem.maximize else 'cost'} {entry:.6g})"

    return tuple(
        (
            f"{_capitalize(names.row_noun())} {names.row(row)}",
            describe_label(source, old_entry),
            describe_label(target, new_entry),
        )
        for (row, source, target), (old_entry, new_entry) in zip(
            move_set.moves.tolist(), move_set.entries.tolist(), strict=True
        )
    )


def _capitalize(text: str) -> str:
    return text[0].upper() + text[1:]
