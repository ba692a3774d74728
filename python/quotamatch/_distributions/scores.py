"""Evaluate the log-density of every observation under every distribution.

The core computes the columns that it has a kernel for, and the distributions' own functions compute
the rest. The scores are stored as a matrix only if that is faster than recomputing them.
"""

import math
from collections.abc import Sequence

import numpy as np

from .._core import Densities, Density, PairwiseMatrix
from .._inputs.arrays import MAX_EXACT_INTEGER, Array, Floats, is_large_memmap
from .._inputs.costs import Costs, build_block_source, needs_extended_precision
from .log_densities import LogDensity
from .recognizer import build_kernel

# Large enough to amortize SciPy's overhead per call, and small enough to stay in cache.
_BLOCK_ENTRY_COUNT = 2**15
_MIN_BLOCK_ROWS = 1024
# The maximum size of an array that is stored only to avoid recomputing it.
_MAX_STORED_BYTES = 2**27
# With fewer rows for each category than this, the solver rereads single rows many times.
_MIN_LAZY_ROWS_PER_CATEGORY = 40

_Kernels = Sequence[Density | None]


def build_scores(
    observations: Array, densities: Sequence[LogDensity], threads: int
) -> Floats | Densities:
    """Return the N x k log-densities, stored or else to be computed as they are read."""
    kernels = _build_kernels(densities, observations.dtype, observations.shape[1:])
    if not _should_materialize(1, len(observations), kernels):
        return _build_lazy_source(observations, densities, kernels, threads)
    if any(kernels) and is_large_memmap(observations):
        return _build_lazy_source(observations, densities, kernels, threads).materialize(threads)
    return _compute_matrix(observations, densities, kernels, threads)


def build_lazy_scores(
    observations: Array, densities: Sequence[LogDensity], threads: int
) -> Densities:
    """Return the N x k log-densities, to be computed as they are read."""
    kernels = _build_kernels(densities, observations.dtype, observations.shape[1:])
    return _build_lazy_source(observations, densities, kernels, threads)


def build_stacked_scores(
    stack: Array, densities: Sequence[LogDensity], threads: int
) -> Floats | Densities:
    """Return the log-densities of problems that lie along the first axis."""
    problem_count, row_count, *event_shape = stack.shape
    kernels = _build_kernels(densities, stack.dtype, event_shape)
    if all(kernels) and not _should_materialize(problem_count, row_count, kernels):
        return Densities(_as_points(stack, 2), kernels)
    scores = _compute_matrix(
        stack.reshape(problem_count * row_count, *event_shape), densities, kernels, threads
    )
    return scores.reshape(problem_count, row_count, len(densities))


def compute_score_matrix(
    observations: Array, densities: Sequence[LogDensity], threads: int = 0
) -> Floats:
    """Return the N x k log-densities."""
    kernels = _build_kernels(densities, observations.dtype, observations.shape[1:])
    return _compute_matrix(observations, densities, kernels, threads)


def materialize_costs(costs: Costs | Densities, threads: int) -> Costs:
    """Return costs whose entries Python can read."""
    return costs.materialize(threads) if isinstance(costs, (Densities, PairwiseMatrix)) else costs


def _build_kernels(
    densities: Sequence[LogDensity], dtype: np.dtype, event_shape: Sequence[int]
) -> _Kernels:
    """Return a kernel for each density, or None if it has none for such observations."""
    if dtype.kind not in "fiub" or len(event_shape) > 1:
        return [None] * len(densities)
    kernels = (build_kernel(density.distribution) for density in densities)
    return [each if each and each.dimension == math.prod(event_shape) else None for each in kernels]


def _should_materialize(problem_count: int, row_count: int, kernels: _Kernels) -> bool:
    fits = _fits_memory_limit(problem_count * row_count * len(kernels))
    is_reread = row_count < _MIN_LAZY_ROWS_PER_CATEGORY * len(kernels)
    # A kernel is cheap to call again, even for one row, and a Python function is not.
    return (fits and is_reread) if all(kernels) else (fits or is_reread)


def _fits_memory_limit(entry_count: int) -> bool:
    return 8 * entry_count <= _MAX_STORED_BYTES


def _is_readable_in_place(observations: Array) -> bool:
    """Whether the core can read the observations in place."""
    if needs_extended_precision(observations) or not observations.flags.aligned:
        return False
    return observations.dtype != np.int64 or bool(
        observations.min(initial=0) >= -MAX_EXACT_INTEGER
        and observations.max(initial=0) <= MAX_EXACT_INTEGER
    )


def _as_points(observations: Array, leading_axis_count: int) -> Array:
    """Return observations that the core can read, with their coordinates on a last axis."""
    points = observations if observations.ndim > leading_axis_count else observations[..., None]
    return points if _is_readable_in_place(points) else points.astype(np.float64)


def _build_lazy_source(
    observations: Array, densities: Sequence[LogDensity], kernels: _Kernels, threads: int
) -> Densities:
    can_copy = _fits_memory_limit(observations.size) and not is_large_memmap(observations)
    if any(kernels) and (can_copy or _is_readable_in_place(observations)):
        return _build_kernel_source(observations, densities, kernels)
    # No kernel can read these observations in place, so Python converts each block.
    return build_block_source(
        len(observations),
        len(densities),
        lambda rows: _compute_matrix(observations[rows], densities, kernels, threads),
    )


def _compute_matrix(
    observations: Array, densities: Sequence[LogDensity], kernels: _Kernels, threads: int
) -> Floats:
    if any(kernels):
        return _build_kernel_source(observations, densities, kernels).materialize(threads)
    return _evaluate_logpdfs(observations, densities)


def _build_kernel_source(
    observations: Array, densities: Sequence[LogDensity], kernels: _Kernels
) -> Densities:
    others = [density for density, kernel in zip(densities, kernels, strict=True) if not kernel]
    points = _as_points(observations, 1)
    if not others:
        return Densities(points, kernels)
    return Densities(points, kernels, lambda rows: _evaluate_logpdfs(observations[rows], others))


def _evaluate_logpdfs(observations: Array, densities: Sequence[LogDensity]) -> Floats:
    """Return the results of the distributions' own functions, column-major.

    SciPy's last bits vary with the block, so blocks depend on the shape of the input alone.
    """
    scores = np.empty((len(observations), len(densities)), order="F")
    block_row_count = max(_BLOCK_ENTRY_COUNT // max(observations[:1].size, 1), _MIN_BLOCK_ROWS)
    for start in range(0, len(observations), block_row_count):
        block = np.ascontiguousarray(observations[start : start + block_row_count])
        for column, density in enumerate(densities):
            scores[start : start + block_row_count, column] = density(block)
    return scores
