"""The worker's side of a Dask solve: from a chunk of the input to a response, or to labels.

Requests, responses and label plans are bytes that the core encodes. Each is wrapped in an object
array of length 1, so that Dask can pair it with its chunk.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._distributions.log_densities import as_observations
from .._distributions.scores import build_lazy_scores, compute_score_matrix
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.costs import as_cost_array, as_dense, as_floats, needs_extended_precision
from .._inputs.labels import as_labels
from .._names import Names
from .dask_densities import PortableDensities, Probe

# The number of rows whose log-densities are stored at once.
_BLOCK_ROW_COUNT = 2**14


class ChunkExtent(NamedTuple):
    """The index of a chunk's first row, and the shape that the Dask array declares for it."""

    row_offset: int
    shape: tuple[int, ...]


class Response(NamedTuple):
    """The core's response for one or more consecutive chunks, and their probes."""

    message: bytes
    probes: list[Probe]


@dataclass(frozen=True)
class ChunkReader:
    """Converts the chunks of an input to costs. Each public method is a Dask task."""

    maximize: bool
    names: Names
    #: None if the chunks hold costs, and not observations.
    densities: PortableDensities | None
    chunk_count: int

    def handle_request(
        self,
        block: Array,
        extent: Array,
        reject: Array | None,
        request: Array,
        labels: Array | None,
    ) -> Array:
        """Return the `Response` to `request`."""
        row_offset = extent.item().row_offset
        chunk = self._build_chunk(block, extent.item(), reject)
        if labels is not None:
            labels = as_labels(labels, len(block), self.names, row_offset)
        message, probes = chunk.handle_request(request.item(), labels), []
        if self.densities is not None:
            probes = self.densities.draw_probes(
                as_observations(block), row_offset, self.chunk_count
            )
        return to_object_array([Response(message, probes)])

    def compute_labels(
        self, block: Array, extent: Array, reject: Array | None, label_plan: Array
    ) -> Ints:
        """Return the labels that `label_plan` encodes."""
        return self._build_chunk(block, extent.item(), reject).apply_label_plan(label_plan.item())

    def compute_chosen_costs(
        self, block: Array, _extent: Array, reject: Array | None, labels: Ints
    ) -> Floats:
        """Return the cost of each row at its label."""
        costs = np.empty(len(labels))
        for start in range(0, len(labels), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            if self.densities is None:
                matrix = as_dense(block[rows], self.maximize)
            else:
                observations = as_observations(block[rows])
                matrix = compute_score_matrix(observations, self.densities.densities, threads=1)
            if matrix.size:
                costs[rows] = matrix[np.arange(len(matrix)), labels[rows]]
        if reject is not None:
            costs[labels < 0] = as_cost_array(reject, self.maximize, "reject")[labels < 0]
        return costs

    def _build_chunk(self, block: Array, extent: ChunkExtent, reject: Array | None) -> _core.Chunk:
        row_offset = extent.row_offset
        if np.shape(block) != extent.shape:
            raise ValueError(
                f"the chunk from row {row_offset} has shape {np.shape(block)}, "
                f"but the Dask array says {extent.shape}"
            )
        if reject is not None:
            reject = as_floats(as_cost_array(reject, self.maximize, "reject"))
            _require_native_dtype(reject, row_offset)
        if self.densities is None:
            costs = as_dense(block, self.maximize)
            _require_native_dtype(costs, row_offset)
            return _core.Chunk(row_offset, costs, reject, self.names)
        scores = build_lazy_scores(as_observations(block), self.densities.densities, threads=1)
        return _core.Chunk(row_offset, scores, reject, self.names)


def merge_responses(responses: Array) -> Array:
    """Return one `Response` for those of consecutive chunks."""
    message = _core.merge_responses([response.message for response in responses])
    probes = [probe for response in responses for probe in response.probes]
    return to_object_array([Response(message, probes)])


def to_object_array(items: Sequence[object]) -> Array:
    """Return a vector of objects, even if they are sequences."""
    return np.fromiter(items, dtype=object, count=len(items))


def _require_native_dtype(costs: Array, row_offset: int) -> None:
    if needs_extended_precision(costs):
        raise _core.InexactInteger(
            f"the chunk from row {row_offset} has a cost that float64 cannot represent exactly"
        )
