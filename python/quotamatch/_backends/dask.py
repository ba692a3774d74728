"""The caller's side of a Dask solve. The core runs the loop, and each pass is one task graph."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from .. import _core
from .._distributions.log_densities import LogDensity, as_observations, require_rows
from .._distributions.scores import build_scores
from .._inputs.arrays import Array, as_array, is_dask
from .._inputs.constraints import Quotas
from .._inputs.costs import as_dense, require_matrix
from .._inputs.dask_arrays import align_to_rows_lazily, as_dask_array, da
from .._inputs.labels import apply_categories, as_label_array, as_labels
from .._inputs.limits import check_shape
from .._inputs.progress import track_rows
from .._inputs.revisions import RevisionArguments
from .._names import Names
from .._result import Assignment
from . import dispatch
from .dask_chunks import ChunkExtent, ChunkReader, Response, merge_responses, to_object_array
from .dask_densities import PortableDensities
from .native import Options, Problem, build_problem
from .results import collect_fields

#: The maximum size in bytes of the active rows that reach the caller. The sample takes about half.
MEMORY_LIMIT = 2**27
# The number of responses that one task merges.
_MERGE_FAN_IN = 8
_UNSUPPORTED_SHAPE = "a solve in chunks needs at most 1,024 categories, and 32 rows for each"


class DaskProblem:
    """A problem whose costs, or observations if there are `densities`, are a Dask collection."""

    def __init__(
        self,
        collection: Any,
        densities: Sequence[LogDensity] | None,
        names: Names,
        quotas: Quotas,
        revision: RevisionArguments | None,
        maximize: bool,
        prices: Any = None,
        categories: Any = None,
    ) -> None:
        if revision is not None:
            _check_supported(
                fixed_labels=revision.fixed_labels, previous_labels=revision.previous_labels
            )
        _check_supported(labels_per_row=quotas.labels_per_row, groups=quotas.groups)
        self.collection, self.densities = collection, densities
        if densities is None:
            self.data = as_dask_array(collection, "cost", _as_numbers)
            require_matrix(self.data, "cost")
            self.shape = self.data.shape
        else:
            self.data = as_dask_array(collection, "X")
            require_rows(self.data, "X")
            self.shape = len(self.data), len(densities)
        if categories is not None:
            names = apply_categories(names, categories, self.shape[1])
        self.reader = ChunkReader(
            maximize,
            replace(names, index=None),  # An index of N names is too large to send with each task.
            None if densities is None else PortableDensities(densities),
            self.data.numblocks[0],
        )
        reject = align_to_rows_lazily(quotas.reject, self.shape[0], names, "reject", _as_numbers)
        # `build_problem` would compute a lazy `reject`, so it gets a placeholder.
        quotas = replace(quotas, reject=0 if is_dask(reject) else reject)
        placeholder = np.broadcast_to(np.nan, self.shape)
        self.problem = build_problem(placeholder, names, quotas, maximize, prices)
        self.reject = self._match_chunks(
            reject if is_dask(reject) else self.problem.reject, "reject"
        )

    def solve(self, options: Options, progress: bool = False) -> Assignment:
        """Solve in chunks, with lazy labels. A small problem falls back to memory if it must."""
        if progress:
            with track_rows(self.shape[0]) as self.problem.progress_callback:
                return self.solve(options)
        solution = self._find_solution(options)
        costs = self._map_chunks(self.reader.compute_chosen_costs, np.float64, solution.labels)
        return Assignment(*collect_fields(solution, self.problem, costs))

    def verify(self, labels: Any, threads: int) -> _core.Verification:
        """Check labels in one pass. A small problem falls back to memory if it must."""
        row_count, names = self.shape[0], self.problem.names

        def verify_in_memory(reason: str) -> _core.Verification:
            problem = self._load_problem(reason, threads)
            return dispatch.verify(problem, as_labels(labels, row_count, names), threads)

        labels = align_to_rows_lazily(labels, row_count, names, "labels", as_label_array)
        if not is_dask(labels):
            labels = as_labels(labels, row_count, names)
        chunked = self._build_chunked_problem(self._match_chunks(labels, "labels"))
        if not chunked.can_sample:
            return verify_in_memory(_UNSUPPORTED_SHAPE)
        return dispatch.run_with_fallback(lambda: chunked.verify(threads), verify_in_memory)

    def _find_solution(self, options: Options) -> _core.Solution:
        def build_labels(label_plans: list[bytes]) -> Any:
            return self._map_chunks(self.reader.compute_labels, np.int64, _split_items(label_plans))

        def solve_in_memory(reason: str) -> _core.Solution:
            solution = dispatch.solve(self._load_problem(reason, options.threads), options)
            solution.labels = self._match_chunks(solution.labels, "labels")
            return solution

        chunked = self._build_chunked_problem()
        if options.method != "auto":
            return solve_in_memory(f"method={options.method!r} needs every row in memory")
        if not chunked.can_sample:
            return solve_in_memory(_UNSUPPORTED_SHAPE)
        return dispatch.run_with_fallback(
            lambda: chunked.solve(options, MEMORY_LIMIT, build_labels), solve_in_memory
        )

    def _load_problem(self, fallback_reason: str, threads: int) -> Problem:
        """Compute the whole problem, or raise `ValueError` if it exceeds `MEMORY_LIMIT`."""
        if 8 * max(self.data.size, math.prod(self.shape)) > MEMORY_LIMIT:
            raise ValueError(
                f"{fallback_reason}, and {self.shape[0]:,} x {self.shape[1]:,} is too large to "
                "load implicitly; call .compute() on the Dask collection if it fits in memory"
            )
        # The partitions of a table can differ in dtype, so `self.data` may not concatenate exactly.
        data = self.collection.compute()
        problem = self.problem
        if self.densities is None:
            problem.costs = as_dense(data, problem.maximize)
        else:
            problem.costs = build_scores(as_observations(data), self.densities, threads)  # type: ignore[assignment]
        quotas = Quotas(reject=self.reject)
        problem.reject = quotas.compute_reject_costs(self.shape, problem.names, problem.maximize)
        return problem

    def _build_chunked_problem(self, labels: Any = None) -> _core.ChunkedProblem:
        def map_reduce(requests: list[bytes]) -> bytes:
            if len(requests) == 1:
                requests *= self.reader.chunk_count
            responses = self._map_chunks(
                self.reader.handle_request, object, _split_items(requests), labels
            )
            while len(responses) > 1:
                groups = responses.rechunk(_MERGE_FAN_IN, method="tasks")
                meta = np.empty(0, object)
                responses = groups.map_blocks(merge_responses, chunks=(1,), meta=meta)
            response: Response = responses.compute().item()
            if self.reader.densities is not None:
                self.reader.densities.check_probes(response.probes)
            if self.problem.progress_callback is not None:
                self.problem.progress_callback(self.shape[0])
            return response.message

        return _core.ChunkedProblem(map_reduce, self.problem)

    def _map_chunks(self, task: Callable[..., Any], dtype: Any, *vectors: Any) -> Any:
        """Call `task` on each chunk of rows. It returns one object, or a number for each row."""
        row_counts = self.data.chunks[0]
        extents = [
            ChunkExtent(row_offset, (row_count, *self.data.shape[1:]))
            for row_offset, row_count in zip(
                accumulate(row_counts, initial=0), row_counts, strict=False
            )
        ]
        arguments = [self.data, tuple(range(self.data.ndim))]
        for vector in (_split_items(extents), self.reject, *vectors):
            arguments += [vector, None if vector is None else (0,)]
        return da.blockwise(
            task,
            (0,),
            *arguments,
            # An explicit name avoids hashing the distributions, which may be slow or impossible.
            name=f"quotamatch-{uuid.uuid4().hex}",
            concatenate=True,
            align_arrays=False,
            adjust_chunks={0: (1,) * len(row_counts) if dtype is object else row_counts},
            meta=np.empty(0, dtype),
        )

    def _match_chunks(self, vector: Any, argument: str) -> Any:
        """Return a vector of one value for each row as a Dask array with the input's chunks."""
        if vector is None:
            return None
        shape, chunks = self.shape[:1], self.data.chunks[:1]
        check_shape(vector, shape, argument, self.problem.names.row_noun())
        if is_dask(vector):
            return vector.rechunk(chunks)
        if vector.size and vector.strides == (0,):  # Send a broadcast scalar only once.
            return da.broadcast_to(da.from_array(vector[0, ...], (), name=False), shape, chunks)
        return da.from_array(vector, chunks, name=False)


def _check_supported(**in_memory_arguments: Any) -> None:
    """Raise `ValueError` if one of the arguments that need all rows in memory is not None."""
    for argument, value in in_memory_arguments.items():
        if value is not None:
            raise ValueError(
                f"{argument} is not supported for Dask input; call .compute() on the Dask "
                "collection if it fits in memory, or use a memory map"
            )


def _as_numbers(value: Any, argument: str) -> Array:
    return as_array(value, argument, numeric_columns=True)


def _split_items(items: Sequence[object]) -> Any:
    """Return a Dask array with one chunk for each item."""
    return da.from_array(to_object_array(items), chunks=1, name=False)
