"""Among the optima of a problem, find one that keeps the most of some preferred labels."""

import math
from dataclasses import replace

import numpy as np

from .._core import Solution
from .._inputs.arrays import Floats, Ints
from .._inputs.revisions import NO_LABEL
from . import native
from .entries import flag_members, get_sign, read_entries, read_label_entries
from .native import Options, Problem
from .optimal_face import Face, PricedOptimum, as_slot_labels

# Each round cancels about 40 of the 2,100 bits that float64 costs can span.
_MAX_ROUND_COUNT = 64
# The sample of `_select_rows` has this many rows of each leaf for each violation, and one more.
_SAMPLE_ROWS_PER_VIOLATION = 8
# It has at least the first share of all rows, and saves no time beyond the second.
_MIN_SAMPLE_SHARE, _MAX_SAMPLE_SHARE = 1 / 64, 1 / 3


# Sums with a forbidden entry, or with one near the largest float, are never tight.
@np.errstate(all="ignore")
def break_ties(
    problem: Problem, solution: Solution, preferred: Ints, options: Options
) -> tuple[Ints, Floats]:
    """Return optimal labels with the most slots in common with `preferred`, and their entries.

    This is a second solve, on the optimal face, where a preferred edge costs 0 and any other 1.
    """
    options = replace(options, method="auto")
    optimum, face, rows = PricedOptimum(problem, solution), None, None
    if problem.label_counts is None and preferred.shape[1] == 1:
        labels, costs = _keep_tight_labels(optimum, preferred)
        if labels is optimum.labels:
            return labels, costs
        if violation_count := optimum.limits.count_violations(optimum.count_labels(labels)):
            rows = _select_rows(optimum, labels, preferred, violation_count, options.seed)
            face = optimum.build_face(rows, labels)
    else:
        labels, costs, face = optimum.labels, optimum.costs.copy(), optimum.build_face()

    if face is not None:
        labels = _solve_face(face, preferred, options)
        costs[face.rows] = read_label_entries(problem, labels[face.rows], face.rows)
    if _is_optimal(optimum, labels, costs, options.threads, face if rows is None else None):
        return labels, costs
    return _refine_ties(optimum, preferred, options)


def _solve_face(face: Face, preferred: Ints, options: Options) -> Ints:
    if not face.rows.size:
        return face.labels
    is_preferred = flag_members(preferred[face.rows][face.edge_rows], face.edge_columns)
    changes = face.build_problem(1.0 - is_preferred)
    return face.merge_labels(as_slot_labels(native.solve(changes, options).labels, changes))


def _keep_tight_labels(optimum: PricedOptimum, preferred: Ints) -> tuple[Ints, Floats]:
    """Give each row its one preferred label if that is tight, whatever the limits are."""
    labels, costs = optimum.labels, optimum.costs
    is_other = (preferred != labels) & (preferred != NO_LABEL)
    # If few rows differ, only those are read.
    rows = np.flatnonzero(is_other) if 4 * np.count_nonzero(is_other) < len(labels) else None
    selection = slice(None) if rows is None else rows
    entries = read_label_entries(optimum.problem, preferred[selection], rows)
    values = optimum.add_prices(entries, preferred[selection], selection)
    is_kept = is_other[selection] & (values <= optimum.max_values[selection, None])
    if not is_kept.any():
        return labels, costs
    labels, costs = labels.copy(), costs.copy()
    labels[selection] = np.where(is_kept, preferred[selection], labels[selection])
    costs[selection] = np.where(is_kept, entries, costs[selection])
    return labels, costs


def _select_rows(
    optimum: PricedOptimum, labels: Ints, preferred: Ints, violation_count: int, seed: int
) -> Ints | None:
    """Return rows whose moves are enough to repair `labels` optimally, or None for all rows.

    The repair takes at most `violation_count` shortest augmenting paths, and each moves at most one
    row out of a leaf. So that many rows for each pair of a leaf and a category can replace all
    others. A random sample supplies them for the frequent pairs, and a scan finds the rare ones.
    """
    prices, row_count = optimum.prices, len(labels)
    leaf_count, width = prices.size, prices.shape[1]
    sample_size = _SAMPLE_ROWS_PER_VIOLATION * (violation_count + 1) * leaf_count
    if sample_size > _MAX_SAMPLE_SHARE * row_count or leaf_count * width > row_count:
        return None
    sample_size = max(sample_size, int(_MIN_SAMPLE_SHARE * row_count))
    is_selected = labels[:, 0] != preferred[:, 0]  # These rows move for free.
    is_selected[np.random.default_rng(seed).integers(row_count, size=sample_size)] = True
    sample = np.flatnonzero(is_selected)

    leaves = optimum.find_leaves(labels[:, 0])
    groups = None if optimum.groups is None else optimum.groups[sample]
    offsets, columns = optimum.list_tight_edges(sample, prices, groups)
    pair_counts = np.zeros((leaf_count, width), np.int64)
    np.add.at(pair_counts, (leaves[sample[offsets]], columns), 1)
    is_rare = pair_counts < violation_count
    is_rare[np.arange(leaf_count), np.arange(leaf_count) % width] = False
    if optimum.problem.reject is None:
        is_rare[:, -1] = False

    rows = np.flatnonzero(is_rare.any(axis=1)[leaves])
    rare_prices = np.where(is_rare, prices.repeat(width, axis=0), np.inf)
    if 2 * len(rows) < row_count:
        is_selected[rows[optimum.list_tight_edges(rows, rare_prices, leaves[rows])[0]]] = True
    else:
        is_selected[optimum.list_tight_edges(None, rare_prices, leaves)[0]] = True
    return np.flatnonzero(is_selected)


def _is_optimal(
    optimum: PricedOptimum, labels: Ints, costs: Floats, threads: int, face: Face | None = None
) -> bool:
    """Check `labels`, whose entries are `costs`. Pass `face` if it has all rows that can move."""
    problem, network = optimum.problem, optimum.problem.network
    has_same_penalty = (
        network is None
        or not network.has_penalty
        or np.array_equal(optimum.count_labels(labels).sum(axis=0), optimum.solution.counts)
    )
    is_changed = (costs < optimum.costs) | (costs > optimum.costs)  # Padding is NaN.
    if has_same_penalty and _is_sum_zero(np.append(costs[is_changed], -optimum.costs[is_changed])):
        return True
    if face is not None and (network is None or not network.has_penalty):
        # This face has the true costs and includes the first optimum, so it decides.
        entries = read_entries(problem, face.rows[face.edge_rows], face.edge_columns)
        problem = face.build_problem(get_sign(problem) * entries)
        labels = face.select_labels(labels)
    return native.verify(problem, np.maximum(labels, -1).ravel(), threads).reason is None


def _is_sum_zero(values: Floats) -> bool:
    """Return whether `values` sum to 0, and are multiples of a unit that makes that sum exact."""
    if values.sum() != 0:
        return False
    unit = np.ldexp(1.0, np.frexp(abs(values).sum())[1] - 52)
    return np.array_equal(np.rint(values / unit) * unit, values)


def _refine_ties(
    first_optimum: PricedOptimum, preferred: Ints, options: Options
) -> tuple[Ints, Floats]:
    """Break the ties when the prices are too coarse to exclude some labels that are not optimal.

    This is iterative refinement: the face, solved with its exact reduced costs, gives finer prices.
    """
    problem, optimum = first_optimum.problem, first_optimum
    faces = [optimum.build_face()]
    # The costs of `optimum.problem` are the exact sums of the costs of these, rounded.
    terms = [problem]
    for _ in range(_MAX_ROUND_COUNT):
        values = _reduce_costs(optimum, faces[-1], terms)
        terms = list(map(faces[-1].build_problem, values))
        refined = faces[-1].build_problem(_sum_exactly(values))
        optimum = PricedOptimum(refined, native.solve(refined, options))
        preferred = preferred[faces[-1].rows]
        faces.append(optimum.build_face())
        labels = _solve_face(faces[-1], preferred, options)
        for face in reversed(faces[:-1]):
            labels = face.merge_labels(labels)
        costs = read_label_entries(problem, labels)
        if _is_optimal(first_optimum, labels, costs, options.threads):
            return labels, costs
    raise RuntimeError("internal error: the refinement of tied optima did not converge")


def _reduce_costs(optimum: PricedOptimum, face: Face, terms: list[Problem]) -> list[Floats]:
    """Return terms whose exact sum is the reduced cost of each edge of `face`."""
    rows = face.rows[face.edge_rows]
    values = [get_sign(term) * read_entries(term, rows, face.edge_columns) for term in terms]
    values += optimum.list_cost_offsets(face)
    row_offsets = np.zeros(len(face.rows))
    row_offsets[face.edge_rows] = _sum_exactly(values)
    return [*(each for each in values if each.any()), -row_offsets[face.edge_rows]]


def _sum_exactly(terms: list[Floats]) -> Floats:
    columns = zip(*(term.tolist() for term in terms), strict=True)
    return np.fromiter(map(math.fsum, columns), np.float64, len(terms[0]))
