"""The batch driver: convert each problem, solve all in one native call, and collect the errors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Literal

import numpy as np

from .._core import BatchSolution
from .._inputs.arrays import Array
from .._inputs.batches import Batch, BatchArguments
from .._inputs.constraints import Quotas
from .._inputs.costs import Costs, as_matching_costs
from .._inputs.progress import ProgressCallback, track_problems
from .._names import DEFAULT_NAMES, Names
from .._result import BatchAssignment, add_problem_name
from . import dispatch
from .dispatch import INPUT_ERRORS, Errors
from .native import Options, Problem, build_problem, repeat_for_problems
from .results import collect_fields

type ErrorMode = Literal["raise", "mask"]
#: Takes the index of a problem, and returns its costs and their names.
type CostReader = Callable[[int], tuple[Costs, Names]]


def solve_matching_batch(
    batch: Batch, maximize: bool, threads: int, progress: bool
) -> tuple[Any, Any]:
    """Return the row indices and the column indices of each problem's optimal matching."""
    matrices = batch.problems
    input_errors: Errors = {}
    if not batch.is_stack:
        converted, input_errors = _convert_problems(
            lambda index: as_matching_costs(batch.problems[index], maximize), len(batch), "raise"
        )
        matrices = list(converted.values())
    with _track_progress(batch, progress) as callback:
        rows, columns, errors = dispatch.solve_matchings(matrices, maximize, threads, callback)
        _raise_first_error(errors | input_errors, batch)
    return rows, columns


class BatchSolver:
    """Solves a batch of `assign` problems, given their costs."""

    def __init__(
        self,
        batch: Batch,
        quotas: Quotas,
        prices: Any,
        maximize: bool,
        error_mode: ErrorMode,
        options: Options,
        progress: bool,
    ) -> None:
        if error_mode not in ("raise", "mask"):
            raise ValueError(f"errors must be 'raise' or 'mask', not {error_mode!r}")
        quotas.check_combination()
        self.batch, self.quotas, self.maximize, self.options = batch, quotas, maximize, options
        self.error_mode, self.progress = error_mode, progress
        self.arguments = BatchArguments(quotas.to_arguments() | {"prices": prices}, batch)
        # With shared arguments, problems of the same shape and names have the same constraints.
        self._templates: dict[Hashable, Problem] = {}

    def solve_stack(self, stack: Array, names: Names) -> BatchAssignment:
        """Solve costs of shape (B, N, k), with no Python work per problem where possible."""
        with _track_progress(self.batch, self.progress) as callback:
            problem = self._try_build_stacked_problem(stack, names)
            if problem is not None:
                problem.progress_callback = callback
                problem.lower = repeat_for_problems(problem.lower, stack.shape[0])
                problem.upper = repeat_for_problems(problem.upper, stack.shape[0])
                if (solution := dispatch.try_solve_stack(problem, self.options)) is not None:
                    return self._build_stacked_result(solution, problem)
            return self._solve_each(lambda index: (stack[index], names), stack.shape[-1], callback)

    def solve_list(self, read_costs: CostReader, category_count: int = 0) -> BatchAssignment:
        """Solve problems that are read one by one. Pass `category_count` if all have the same."""
        with _track_progress(self.batch, self.progress) as callback:
            return self._solve_each(read_costs, category_count, callback)

    def _solve_each(
        self, read_costs: CostReader, category_count: int, callback: ProgressCallback
    ) -> BatchAssignment:
        batch = self.batch
        shapes: dict[int, tuple[int, ...]] = {}

        def read_problem(index: int) -> Problem:
            costs, names = read_costs(index)
            shapes[index] = costs.shape
            return self._build_problem(index, costs, names)

        def get_fields(index: int) -> tuple[Any, ...]:
            if (solution := solutions.get(index)) is not None:
                return collect_fields(solution, problems[index])
            shape = shapes.get(index) or (_count_rows(batch.problems[index]), category_count)
            width = problems[index].label_width if index in problems else unknown_width
            labels = np.full(shape[:1] if width is None else (shape[0], width), -1, np.int64)
            counts, prices = np.zeros(shape[1], np.int64), np.full(shape[1], np.nan)
            return labels, counts, np.nan, prices, DEFAULT_NAMES, *[None] * 6

        problems, input_errors = _convert_problems(read_problem, len(batch), self.error_mode)
        solutions, errors = dispatch.solve_list(problems, self.options, callback)
        errors |= input_errors
        if self.error_mode == "raise":
            _raise_first_error(errors, batch)
        unknown_width = None
        if self.quotas.labels_per_row is not None:
            unknown_width = max((each.label_width or 1 for each in problems.values()), default=1)
        columns: list[Any] = list(zip(*map(get_fields, range(len(batch))), strict=True))
        labels, counts, totals, prices, names, stats, *details = columns or [()] * 11
        if self.quotas.groups is None:
            details[-2:] = None, None
        if batch.is_stack:
            shape = len(batch), category_count
            counts = np.array(counts, np.int64).reshape(shape)
            prices = np.array(prices, np.float64).reshape(shape)
            labels = _stack_labels(labels, batch.problems.shape[:2], unknown_width, -1)
            if unknown_width is not None:
                details[0] = _stack_labels(details[0], labels.shape[:2], unknown_width, np.nan)
        totals, problem_names = np.array(totals, np.float64), batch.problem_names
        return BatchAssignment(
            labels, counts, totals, prices, names, errors, stats, problem_names, *details
        )

    def _build_stacked_result(self, solution: BatchSolution, stack: Problem) -> BatchAssignment:
        errors = solution.errors
        if self.error_mode == "raise":
            _raise_first_error(errors, self.batch)
        problem_count, row_count, category_count = stack.costs.shape
        row_shape, category_shape = (problem_count, row_count), (problem_count, category_count)
        return BatchAssignment(
            solution.labels.reshape(row_shape),
            solution.counts.reshape(category_shape),
            solution.totals,
            solution.prices.reshape(category_shape),
            stack.names,
            errors,
            solution.stats,  # type: ignore[arg-type]
            self.batch.problem_names,
            solution.costs.reshape(row_shape),
            stack.lower,
            stack.upper,
        )

    def _try_build_stacked_problem(self, stack: Array, names: Names) -> Problem | None:
        """Return all problems as one, or None if their arguments must be read one by one."""
        arguments = self.arguments
        if not self.quotas.is_basic:
            return None
        if not arguments.per_problem:
            return self._bind_arguments(stack, names, arguments.shared)
        if arguments.can_broadcast:
            with suppress(*INPUT_ERRORS):  # Reading one by one finds the problems at fault.
                return self._bind_arguments(stack, names, arguments.shared | arguments.per_problem)
        return None

    def _build_problem(self, index: int, costs: Costs, names: Names) -> Problem:
        if self.arguments.per_problem or names.index is not None:
            return self._bind_arguments(costs, names, self.arguments.select_problem(index))
        key = costs.shape, names.categories
        if (template := self._templates.get(key)) is None:
            template = self._bind_arguments(costs, names, self.arguments.shared)
            self._templates[key] = template
        return template.replace_costs(costs, names)

    def _bind_arguments(self, costs: Costs, names: Names, arguments: Mapping[str, Any]) -> Problem:
        constraints = dict(arguments)
        prices = constraints.pop("prices", None)
        return build_problem(costs, names, Quotas(**constraints), self.maximize, prices)


def _stack_labels(
    arrays: Sequence[Array | None], shape: tuple[int, int], width: int | None, padding: float
) -> Array:
    """Give labels or their costs a batch axis. With `width`, pad each to that many columns."""
    stack = np.full((*shape, 1 if width is None else width), padding)
    for target, array in zip(stack, arrays, strict=True):
        if array is not None:
            matrix = array if array.ndim == 2 else array[:, None]
            target[:, : matrix.shape[1]] = matrix
    return stack.reshape(shape) if width is None else stack


def _convert_problems[T](
    convert: Callable[[int], T], problem_count: int, error_mode: ErrorMode
) -> tuple[dict[int, T], Errors]:
    """Return `convert(index)` or its input error for each problem. "raise" stops at the first.

    The error is not raised here, because an earlier problem may still fail in the core.
    """
    converted: dict[int, T] = {}
    errors: Errors = {}
    for index in range(problem_count):
        try:
            converted[index] = convert(index)
        except INPUT_ERRORS as error:
            errors[index] = error
            if error_mode == "raise":
                break
    return converted, errors


def _raise_first_error(errors: Errors, batch: Batch) -> None:
    if errors:
        index = min(errors)
        raise add_problem_name(errors[index], index, batch.problem_names)


def _track_progress(batch: Batch, enabled: bool) -> AbstractContextManager[ProgressCallback]:
    return track_problems(len(batch)) if enabled else nullcontext()


def _count_rows(problem: Any) -> int:
    try:
        return len(problem)
    except TypeError:
        return 0
