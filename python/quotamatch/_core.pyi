"""The Rust core. Arguments are positional, already coerced, and borrowed without a copy."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from ._errors import InfeasibleError

type _Ints = NDArray[np.int64]
type _Floats = NDArray[np.float64]
# Aligned and in native byte order, with any strides: float64, float32, int64, int32 or uint8.
type _Dense = NDArray[Any]
# Called periodically with the work finished since the previous call: rows scanned, or problems.
type _ProgressCallback = Callable[[int], object] | None

__all__ = [
    "BatchMatching",
    "BatchSolution",
    "BatchStats",
    "Chunk",
    "ChunkedProblem",
    "Densities",
    "Density",
    "Distances",
    "GraphSolution",
    "InexactInteger",
    "InfeasibleError",
    "LloydResult",
    "PairwiseMatrix",
    "Solution",
    "SolveStats",
    "TransportSolution",
    "Verification",
    "__version__",
    "compute_degrees",
    "compute_posterior",
    "find_row_values",
    "linear_sum_assignment",
    "linear_sum_assignment_batch",
    "merge_responses",
    "round_to_labels",
    "sample_graph",
    "sample_posterior",
    "solve",
    "solve_batch",
    "solve_each",
    "solve_graph",
    "solve_transport",
    "sum_weights",
    "verify",
]

__version__: str

@type_check_only
class Names(Protocol):
    """Formats indices for an error message or a verdict. No method is called on success."""

    def row(self, row: int, /) -> str: ...  # "3" or "'alice'"
    def category(self, column: int, /) -> str: ...  # "2" or "'north'"
    def entry(self, row: int, column: int, /) -> str: ...  # "cost[3, 2]"
    def row_noun(self) -> str: ...  # "row" or "observation"; the plural adds an s

@type_check_only
class PosteriorProblem(Protocol):
    """Log-likelihoods and their counts, overall or as a row-major groups x categories matrix."""

    scores: Any
    counts: _Ints
    groups: _Ints | None
    group_names: tuple[Any, ...]
    threads: int
    method: str | None
    @property
    def names(self) -> Names: ...

@type_check_only
class Problem(Protocol):
    """One problem, or a batch with the vectors of its problems concatenated."""

    # A dense matrix, `Densities`, or canonical CSR with the attributes `indptr` (int64), `indices`
    # (int32), `values` (float64) and `column_count`. A batch has a leading axis, or is a sequence.
    costs: Any
    lower: _Ints
    upper: _Ints
    maximize: bool
    # None, or a float64 for each row, with any stride. The forbidding infinity disallows rejection.
    reject: Any
    prices: _Floats | None
    # `Names`, or for a batch a function from a problem's index to its `Names`.
    names: Any
    progress_callback: _ProgressCallback
    # None, or the `Network` of `quotamatch._inputs.network`.
    network: Any

@type_check_only
class Options(Protocol):
    """How to solve. `threads=0` selects the default number of threads."""

    method: Any  # "auto", "sparsified" or "dense"
    seed: int
    threads: int
    forced_strategy: str | None

@type_check_only
class SizeLimits(Protocol):
    """Limits on the summed `weights` of each cluster, or else on its number of points."""

    @property
    def weights(self) -> _Floats | None: ...
    @property
    def lower(self) -> _Floats: ...
    @property
    def upper(self) -> _Floats: ...

@type_check_only
class Marginals:
    """The N x k posterior, and an estimate of its largest error."""

    probabilities: _Floats
    max_error: float

@type_check_only
class Rounding:
    """One category for each row, with the weight of each category and the total."""

    labels: _Ints
    counts: _Floats
    total: float

class InexactInteger(ValueError):
    """An int64 cost lies beyond 2**53."""

@final
class SolveStats:
    """The counters and timings of one solve. Immutable and picklable.

    Only `seconds` depends on the number of threads.
    """

    def __new__(
        cls,
        strategy: str,
        scan_count: int,
        entries_read: int,
        kept_edge_count: int,
        augmentation_count: int,
        seconds: dict[str, float],
    ) -> SolveStats: ...
    @property
    def strategy(self) -> str:
        """The algorithm that produced the labels.

        It is "dense", "screening", "candidates", "spatial", "simplex", "distributed",
        "paper_sparsified" or "paper_dense".
        """

    @property
    def scan_count(self) -> int:
        """The number of passes over the whole cost matrix."""

    @property
    def entries_read(self) -> int:
        """The number of cost entries read, in samples and repeated reads too."""

    @property
    def kept_edge_count(self) -> int:
        """The number of edges in the last graph on which a flow was solved."""

    @property
    def augmentation_count(self) -> int:
        """The number of augmenting paths, those on samples included."""

    @property
    def seconds(self) -> dict[str, float]:
        """The wall-clock time of the phases "estimate", "scan", "flow" and "certify"."""

@final
class BatchStats:
    """The `SolveStats` of each problem, or None for one that failed. It is pickled as a tuple."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> SolveStats | None: ...

@final
class Solution:
    """An optimum. `labels` is a NumPy array, or a Dask array for a problem in chunks."""

    labels: _Ints
    counts: _Ints
    total: float
    prices: _Floats
    stats: SolveStats
    group_prices: _Floats | None
    joint_prices: _Floats | None
    violation_big_m: float
    reject_big_m: float
    #: Each row's cost at its label, or its reject cost, if the solve recorded them.
    costs: _Floats | None
    def __new__(
        cls,
        labels: _Ints,
        counts: _Ints,
        total: float,
        prices: _Floats,
        stats: SolveStats,
        costs: _Floats | None = None,
    ) -> Solution: ...

@final
class BatchSolution:
    """The concatenated solutions of a batch, and the exception of each problem that failed.

    A problem that failed has labels of -1, counts of 0, and NaN as its costs, total and prices.
    """

    labels: _Ints
    costs: _Floats
    counts: _Ints
    totals: _Floats
    prices: _Floats
    stats: BatchStats
    errors: dict[int, Exception]

@final
class Verification:
    """The result of `verify`. Each row of `moves` is (row, source category, target category)."""

    feasible: bool
    reason: str | None
    moves: _Ints
    gain: float
    def __new__(
        cls, feasible: bool, reason: str | None, moves: _Ints, gain: float
    ) -> Verification: ...

@final
class BatchMatching:
    """The concatenated indices of a batch, and the exception of each problem that failed."""

    rows: _Ints
    columns: _Ints
    errors: dict[int, Exception]

@final
class GraphSolution:
    """A minimum-cost perfect matching of a sampled graph."""

    labels: _Ints
    copies: _Ints
    total: float
    optimal: bool

@final
class LloydResult:
    """The result of Lloyd's algorithm from one set of initial centers."""

    #: None if weighted points could not be rounded within the limits.
    labels: _Ints | None
    centers: _Floats
    prices: _Floats
    inertia: float
    iteration_count: int

@final
class Density:
    """A distribution that has a kernel. Invalid parameters raise `ValueError`."""

    def __new__(cls, family: str, /, *parameters: Any) -> Density: ...
    @property
    def dimension(self) -> int: ...

@final
class PairwiseMatrix:
    def __new__(
        cls, rows: _Floats, columns: _Floats, metric: str, max_distance: float, /
    ) -> PairwiseMatrix: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[np.float64]: ...
    def materialize(self, threads: int, /) -> _Floats: ...
    def compute_entries(self, rows: _Ints, columns: _Ints, /) -> _Floats: ...

@final
class Densities:
    """A matrix of log-densities that is computed on demand, or a stack of them.

    `observations` has its coordinates on the last axis. `callback` takes a slice or an array of the
    rows of one problem, and returns the columns whose kernel is None.
    """

    def __new__(
        cls,
        observations: _Dense,
        kernels: Iterable[Density | None],
        callback: Callable[[Any], _Floats] | None = None,
        /,
    ) -> Densities: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[np.float64]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, problem: int, /) -> Densities: ...
    def materialize(self, threads: int, /) -> _Floats: ...

@final
class Distances:
    """The squared distances from `points` to `centers`, computed on demand."""

    def __new__(cls, points: _Dense, centers: _Floats, threads: int, /) -> Distances: ...
    def materialize(self) -> _Floats: ...
    def predict_labels(self, prices: _Floats, /) -> _Ints: ...
    def predict_inertia(self, prices: _Floats, weights: _Floats | None, /) -> float: ...
    def run_lloyd(
        self,
        limits: SizeLimits,
        /,
        *,
        max_iterations: int,
        tolerance: float = 0.0,
        callback: Callable[[int, float], object] | None = None,
    ) -> LloydResult:
        """Run Lloyd's algorithm. It calls `callback(iteration_count, inertia)` in each one."""

@final
class ChunkedProblem:
    """A problem whose rows are read by `map_reduce`, a function from requests to a merged response.

    There is one request for each chunk, or one for all. Of `problem.costs` only the length is
    read, and of `problem.reject` only whether it is None.
    """

    def __new__(
        cls, map_reduce: Callable[[list[bytes]], bytes], problem: Problem, /
    ) -> ChunkedProblem: ...
    @property
    def can_sample(self) -> bool: ...
    def solve(
        self, options: Options, memory_limit: int, build_labels: Callable[[list[bytes]], Any], /
    ) -> Solution:
        """Return an optimum. Its labels are `build_labels` of each chunk's label plan."""

    def verify(self, threads: int, /) -> Verification:
        """Check the labels that come with the chunks, as `verify` does."""

@final
class Chunk:
    """The rows of a problem from `start` on. It uses one thread, as the scheduler runs many."""

    def __new__(
        cls, start: int, costs: _Dense | Densities, reject: _Floats | None, names: Names, /
    ) -> Chunk: ...
    def handle_request(self, request: bytes, labels: _Ints | None, /) -> bytes:
        """Return the response to `request`. Only `ChunkedProblem.verify` needs `labels`."""

    def apply_label_plan(self, label_plan: bytes, /) -> _Ints:
        """Return the labels that `label_plan` encodes."""

def merge_responses(responses: Iterable[bytes], /) -> bytes:
    """Merge `responses`, which must be in the order of their chunks, into one."""

def solve(problem: Problem, options: Options, /) -> Solution:
    """Return an optimum of `problem`."""

def verify(problem: Problem, labels: _Ints, threads: int, /) -> Verification:
    """Check whether `labels` are feasible and optimal for `problem`."""

def solve_batch(batch: Problem, options: Options, seeds: NDArray[np.uint64], /) -> BatchSolution:
    """Solve each problem of `batch`, with its element of `seeds` instead of `options.seed`."""

def solve_each(
    problems: Sequence[Problem],
    options: Options,
    seeds: NDArray[np.uint64],
    progress_callback: _ProgressCallback,
    /,
) -> list[Solution | Exception]:
    """Solve problems that each have a `network`, in parallel."""

def linear_sum_assignment(costs: object, maximize: object, /) -> tuple[_Ints, _Ints] | None:
    """Solve as SciPy does. Return None unless `costs` is pairwise, or an exact ndarray."""

def linear_sum_assignment_batch(
    costs: _Dense | Sequence[_Dense],
    maximize: bool,
    threads: int,
    progress_callback: _ProgressCallback,
    /,
) -> BatchMatching:
    """Solve each matrix of `costs` as `linear_sum_assignment` does."""

def compute_posterior(
    problem: PosteriorProblem, seed: int, progress_callback: _ProgressCallback, /
) -> Marginals:
    """Return the N x k posterior, and an estimate of its largest error."""

def sample_posterior(problem: PosteriorProblem, sample_count: int, seed: int, /) -> _Ints:
    """Return N x `sample_count` labels, of which each column is a draw from the posterior."""

@final
class TransportSolution:
    """The flows of an optimum, with its prices."""

    @property
    def rows(self) -> _Ints: ...
    @property
    def columns(self) -> _Ints: ...
    @property
    def amounts(self) -> _Floats: ...
    @property
    def costs(self) -> _Floats: ...
    @property
    def counts(self) -> _Floats: ...
    @property
    def total(self) -> float: ...
    @property
    def prices(self) -> _Floats: ...
    @property
    def group_prices(self) -> _Floats: ...
    @property
    def stats(self) -> SolveStats: ...

def solve_transport(problem: object, options: object, /) -> TransportSolution:
    """Return an optimum of a `TransportProblem`."""

def round_to_labels(problem: object, plan: object, /) -> Rounding | None:
    """Return labels near `plan` within the limits, or None if the search finds none."""

def sum_weights(weights: _Floats, /) -> float | None:
    """Return the total weight, or None if a weight is negative or the total is not finite."""

def find_row_values(costs: object, rows: _Ints, prices: _Floats, /) -> _Floats:
    """Return the least cost plus price of each of `rows`, or 0 if it is forbidden everywhere."""

def sample_graph(
    row_count: int, counts: _Ints, degrees: _Ints, seed: int, threads: int, /
) -> NDArray[np.uint32]:
    """Sample the paper's graph: for each row, `degrees.sum()` copies, ordered by category."""

def solve_graph(
    costs: _Dense,
    counts: _Ints,
    copies: NDArray[np.uint32],
    maximize: bool,
    threads: int,
    names: Names,
    /,
) -> GraphSolution | None:
    """Solve the graph `copies`, or return None if it has no perfect matching."""

def compute_degrees(counts: _Ints, c: float, /) -> _Ints:
    """Return ceil(c ln n) for each count n, clamped to the range 1 to n."""
