"""Solve in the core, or in extended precision if float64 cannot represent the costs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from .. import _core
from .._core import BatchSolution, InexactInteger, Solution, Verification
from .._inputs.arrays import Array, Ints
from .._inputs.costs import needs_extended_precision
from .._inputs.progress import ProgressCallback
from . import extended_precision, native
from .native import Options, Problem

#: The errors that belong to one problem of a batch, and do not affect the others.
INPUT_ERRORS = (ValueError, TypeError)

type Errors = dict[int, Exception]


def run_with_fallback[T](run_native: Callable[[], T], run_fallback: Callable[[str], T]) -> T:
    """Return `run_native()`, or `run_fallback(reason)` if float64 cannot represent the costs."""
    try:
        return run_native()
    except InexactInteger as error:
        reason = str(error)
    return run_fallback(reason)


def solve(problem: Problem, options: Options) -> Solution:
    """Return an optimum, for costs of any dtype."""
    # Here and in `verify`, the closures of `run_with_fallback` would slow down small problems.
    try:
        return native.solve(problem, options)
    except InexactInteger:
        pass
    return extended_precision.solve(problem, options)


def verify(problem: Problem, labels: Ints, threads: int) -> Verification:
    """Check whether `labels` are feasible and optimal, for costs of any dtype."""
    try:
        return native.verify(problem, labels, threads)
    except InexactInteger:
        pass
    return extended_precision.verify(problem, labels, threads)


def solve_matching(costs: Array, maximize: bool) -> tuple[Ints, Ints]:
    """Return the row and column indices of an optimal matching, for costs of any dtype."""
    pairs = _core.linear_sum_assignment(costs, maximize)
    return pairs or extended_precision.solve_matching(costs, maximize)


def try_solve_stack(stack: Problem, options: Options) -> BatchSolution | None:
    """Solve costs of shape (B, N, k) in one call, or return None if they need `solve_list`."""
    solution = run_with_fallback(lambda: native.solve_stack(stack, options), lambda _: None)
    return None if solution is None or _find_inexact_problems(solution.errors) else solution


def solve_list(
    problems: Mapping[int, Problem], options: Options, progress_callback: ProgressCallback
) -> tuple[dict[int, Solution], Errors]:
    """Solve problems of any shapes and dtypes. Each key is the problem's index in its batch."""
    seeds = native.generate_seeds(options.seed, max(problems, default=-1) + 1)
    solutions: dict[int, Solution] = {}
    errors: Errors = {}
    # One native call takes `reject` for all of its problems or for none, and likewise `prices`.
    groups = defaultdict(list)
    network_indices = []
    for index, problem in problems.items():
        if problem.needs_extended_precision:
            errors[index] = InexactInteger()
        elif problem.network is not None:
            network_indices.append(index)
        else:
            groups[problem.reject is None, problem.prices is None].append(index)

    if network_indices:
        group = [problems[index] for index in network_indices]
        outcomes = native.solve_each(group, options, seeds[network_indices], progress_callback)
        for index, outcome in zip(network_indices, outcomes, strict=True):
            if isinstance(outcome, Exception):
                errors[index] = outcome
            else:
                solutions[index] = outcome

    for indices in groups.values():
        group = [problems[index] for index in indices]
        batch = native.solve_list(group, options, seeds[indices], progress_callback)
        row_counts, column_counts = zip(*(problem.costs.shape for problem in group), strict=True)
        parts = zip(
            split_by_lengths(batch.labels, row_counts),
            split_by_lengths(batch.counts, column_counts),
            batch.totals.tolist(),
            split_by_lengths(batch.prices, column_counts),
            split_by_lengths(batch.costs, row_counts),
            strict=True,
        )
        for offset, (labels, counts, total, prices, costs) in enumerate(parts):
            if (stats := batch.stats[offset]) is not None:
                solutions[indices[offset]] = Solution(labels, counts, total, prices, stats, costs)
        errors |= {indices[offset]: error for offset, error in batch.errors.items()}

    def solve_one(index: int) -> None:
        problem_options = replace(options, seed=int(seeds[index]))
        solutions[index] = extended_precision.solve(problems[index], problem_options)

    _retry_inexact_problems(errors, solve_one)
    return solutions, errors


def solve_matchings(
    matrices: Array | list[Array], maximize: bool, threads: int, progress_callback: ProgressCallback
) -> tuple[Array | list[Ints], Array | list[Ints], Errors]:
    """Return each matrix's row indices and column indices, in the container type of `matrices`."""
    rows: Array | list[Ints]
    columns: Array | list[Ints]
    # The core needs only the shape of a matrix that it cannot read, to allocate the output.
    if isinstance(matrices, list):
        deferred = {i for i, matrix in enumerate(matrices) if needs_extended_precision(matrix)}
        readable = [_zeros_like(x) if i in deferred else x for i, x in enumerate(matrices)]
        batch = _core.linear_sum_assignment_batch(readable, maximize, threads, progress_callback)
        lengths = [min(matrix.shape) for matrix in matrices]
        rows, columns = (split_by_lengths(flat, lengths) for flat in (batch.rows, batch.columns))
    else:
        deferred = set(range(len(matrices))) if needs_extended_precision(matrices) else set()
        stack = _zeros_like(matrices) if needs_extended_precision(matrices) else matrices
        batch = _core.linear_sum_assignment_batch(stack, maximize, threads, progress_callback)
        shape = len(matrices), min(matrices.shape[1:])
        rows, columns = batch.rows.reshape(shape), batch.columns.reshape(shape)

    def solve_one(index: int) -> None:
        rows[index], columns[index] = extended_precision.solve_matching(matrices[index], maximize)

    errors = batch.errors | dict.fromkeys(deferred, InexactInteger())
    _retry_inexact_problems(errors, solve_one)
    return rows, columns, errors


def split_by_lengths(flat: Array, lengths: Iterable[int]) -> list[Array]:
    """Split the concatenated vectors of a batch into one view for each problem."""
    lengths = list(lengths)
    if lengths and lengths.count(lengths[0]) == len(lengths):  # Iteration is faster than slicing.
        return list(flat.reshape(len(lengths), lengths[0], *flat.shape[1:]))
    return [flat[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def _zeros_like(costs: Array) -> Array:
    return np.broadcast_to(0.0, costs.shape)


def _find_inexact_problems(errors: Errors) -> list[int]:
    return [index for index, error in errors.items() if isinstance(error, InexactInteger)]


def _retry_inexact_problems(errors: Errors, solve_one: Callable[[int], None]) -> None:
    """Call `solve_one` for each problem that failed with `InexactInteger`, and update `errors`."""
    for index in _find_inexact_problems(errors):
        del errors[index]
        try:
            solve_one(index)
        except INPUT_ERRORS as error:
            errors[index] = error
