"""The arguments of the Rust core, and the calls that take them.

Each call raises `InexactInteger` for costs that float64 cannot represent. `dispatch` handles that.
"""

import hashlib
import operator
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import BatchSolution, InexactInteger, Solution, Verification
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.constraints import Quotas, as_prices
from .._inputs.costs import Costs, check_category_count, needs_extended_precision
from .._inputs.network import Network, as_label_counts, build_network
from .._inputs.progress import ProgressCallback
from .._names import Names

type Method = Literal["auto", "sparsified", "dense"]
type Seeds = NDArray[np.uint64]

_MAX_THREADS = 2**16
_SEED_LIMIT = 2**64

#: Tests set this to "dense", "screening" or "candidates" to run that strategy on any shape.
FORCED_STRATEGY: ContextVar[str | None] = ContextVar("forced_strategy", default=None)


@dataclass(slots=True)
class Problem:
    """Costs, count bounds and initial prices. The core reads these attributes by name."""

    costs: Costs
    lower: Ints
    upper: Ints
    maximize: bool
    reject: Array | None = None
    prices: Floats | None = None
    names: Names = field(default_factory=Names)
    progress_callback: ProgressCallback = None
    #: If it is set, the core uses its general flow model.
    network: Network | None = None
    #: The number of columns of `labels`, or None if it is a vector. The core's labels are flat.
    label_width: int | None = None

    @property
    def needs_extended_precision(self) -> bool:
        """Whether the costs or `reject` have a dtype that the core cannot read."""
        return needs_extended_precision(self.costs, self.reject)

    @property
    def label_counts(self) -> Ints | None:
        """The number of labels of each row, or None if each has one."""
        return None if self.network is None else self.network.label_counts

    @property
    def label_shape(self) -> tuple[int, int]:
        """The number of rows, and the number of label slots that each has."""
        return self.costs.shape[0], 1 if self.label_width is None else self.label_width

    def replace_costs(self, costs: Costs, names: Names) -> Problem:
        """Return the same constraints on other costs, several times faster than `replace`."""
        return Problem(
            costs, self.lower, self.upper, self.maximize, self.reject, self.prices, names,
            self.progress_callback, self.network, self.label_width,
        )  # fmt: skip


@dataclass(slots=True)
class BatchProblem:
    """Like `Problem`, with the vectors of many problems concatenated."""

    costs: Costs | Sequence[Costs]
    lower: Ints
    upper: Ints
    maximize: bool
    reject: Floats | None
    prices: Floats | None
    #: A function from the index of a problem to its `Names`.
    names: Any
    progress_callback: ProgressCallback
    #: Problems with a `Network` go through `solve_each` instead.
    network: None = None


@dataclass(slots=True)
class Options:
    """How to solve. The core reads these attributes by name."""

    method: Method = "auto"
    seed: int = 0
    #: The maximum number of threads, or 0 for the default.
    threads: int = 0
    forced_strategy: str | None = field(default_factory=FORCED_STRATEGY.get)


def build_problem(
    costs: Costs, names: Names, quotas: Quotas, maximize: bool, prices: Any = None
) -> Problem:
    """Align the caller's constraints and prices with coerced costs."""
    shape = costs.shape
    network = label_counts = label_width = label_count = reject = None
    if not quotas.is_basic:
        check_category_count(shape[-1])
        if quotas.labels_per_row is not None:
            label_counts, label_width = as_label_counts(quotas, shape, names)
            label_count = int(label_counts.sum())
        network = build_network(quotas, shape, names, label_counts)
    lower, upper = quotas.compute_bounds(shape, names, label_count)
    if quotas.reject is not None:
        reject = quotas.compute_reject_costs(shape, names, maximize)
    if prices is not None:
        prices = as_prices(prices, shape, names)
    return Problem(costs, lower, upper, maximize, reject, prices, names, None, network, label_width)


def solve(problem: Problem, options: Options) -> Solution:
    """Return an optimum."""
    require_native_dtypes(problem.costs, problem.reject)
    return _core.solve(problem, options)


def verify(problem: Problem, labels: Ints, threads: int) -> Verification:
    """Check whether `labels` are feasible and optimal."""
    require_native_dtypes(problem.costs, problem.reject)
    return _core.verify(problem, labels, threads)


def solve_stack(stack: Problem, options: Options) -> BatchSolution:
    """Solve costs of shape (B, N, k). `reject` is (B, N), and the other arrays (B, k) or (k,)."""
    require_native_dtypes(stack.costs, stack.reject)
    problem_count = stack.costs.shape[0]

    def flatten(values: Array | None) -> Any:
        return None if values is None else repeat_for_problems(values, problem_count).ravel()

    batch = BatchProblem(
        stack.costs,
        flatten(stack.lower),
        flatten(stack.upper),
        stack.maximize,
        None if stack.reject is None else stack.reject.reshape(-1),
        flatten(stack.prices),
        lambda _: stack.names,
        stack.progress_callback,
    )
    return _core.solve_batch(batch, options, generate_seeds(options.seed, problem_count))


def repeat_for_problems(values: Array, problem_count: int) -> Array:
    """Return values for each category with a batch axis, which they may have already."""
    return values if values.ndim == 2 else values[None].repeat(problem_count, axis=0)


def solve_list(
    problems: Sequence[Problem], options: Options, seeds: Seeds, progress_callback: ProgressCallback
) -> BatchSolution:
    """Solve one or more problems that agree in `maximize` and in which attributes are None."""

    def concatenate(attribute: str) -> Any:
        parts = [getattr(problem, attribute) for problem in problems]
        return None if parts[0] is None else np.concatenate(parts)

    batch = BatchProblem(
        [problem.costs for problem in problems],
        concatenate("lower"),
        concatenate("upper"),
        problems[0].maximize,
        concatenate("reject"),
        concatenate("prices"),
        lambda index: problems[index].names,
        progress_callback,
    )
    return _core.solve_batch(batch, options, seeds)


def solve_each(
    problems: Sequence[Problem], options: Options, seeds: Seeds, progress_callback: ProgressCallback
) -> list[Solution | Exception]:
    """Solve problems that have a `network`, and return the solution or the error of each."""
    return _core.solve_each(problems, options, seeds, progress_callback)


def generate_seeds(seed: int, problem_count: int) -> Seeds:
    """Return an independent seed for each problem. It depends only on `seed` and the index."""
    # NumPy's SeedSequence takes longer than a small batch.
    digest = hashlib.shake_128(seed.to_bytes(8)).digest(8 * problem_count)
    return np.frombuffer(digest, np.uint64)


def as_options(method: Method, seed: int, threads: int | None) -> Options:
    """Validate the options that every solve takes."""
    if method not in ("auto", "sparsified", "dense"):
        raise ValueError(f"method must be 'auto', 'sparsified' or 'dense', not {method!r}")
    if type(seed) is not int or not 0 <= seed < _SEED_LIMIT:
        seed = as_seed(seed)
    return Options(method, seed, 0 if threads is None else as_threads(threads))


def as_seed(seed: int) -> int:
    """Validate that `seed` is an unsigned 64-bit integer."""
    seed = as_integer(seed, "seed")
    if not 0 <= seed < _SEED_LIMIT:
        raise ValueError(f"seed must be between 0 and 2**64 - 1, not {seed}")
    return seed


def as_threads(threads: int | None) -> int:
    """Return the maximum number of threads, where 0 selects the default."""
    if threads is None:
        return 0
    threads = as_integer(threads, "threads")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, or None for the default, not {threads}")
    return min(threads, _MAX_THREADS)


def as_integer(value: int, argument: str) -> int:
    """Return `value` as an int, or raise a `TypeError` that names `argument`."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer, not {value!r}") from None


def require_native_dtypes(costs: Costs, reject: Array | None) -> None:
    """Raise `InexactInteger` if `costs` or `reject` have a dtype that the core cannot read."""
    if needs_extended_precision(costs, reject):
        raise InexactInteger("a cost is not exactly representable in float64")
