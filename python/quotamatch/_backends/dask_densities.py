"""Send distributions to Dask workers, and check that the workers compute the caller's values.

A deserialized distribution can differ from the original: pickling may lose state, and a function
may read a global variable, a file or another library version. So every task that uses deserialized
distributions returns a probe, which is a few of its observations with their log-densities, and the
caller evaluates them again. The core's checksum of each chunk then extends that check to the task
that computes the labels, which must read bit-identical log-densities.
"""

import io
import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from .._distributions.log_densities import LogDensity
from .._distributions.recognizer import get_scipy_class_names
from .._distributions.scores import compute_score_matrix
from .._inputs.arrays import Array, Floats, Ints

# The number of random rows to probe in each pass, over all chunks.
_PROBE_ROW_COUNT = 1024
# The relative difference that another processor or block size can cause through rounding.
_RELATIVE_TOLERANCE = 1e-11
# SciPy replaces these on each `poisson_binom` instance, and unpickling restores the defaults.
_ARGUMENT_PARSERS = ("_parse_args", "_parse_args_rvs", "_parse_args_stats")


class Probe(NamedTuple):
    """Some observations, and the log-densities that a worker computed for them."""

    rows: Ints
    observations: Array
    scores: Floats


class PortableDensities:
    """Log-densities that are serialized only if a task leaves the caller's process."""

    def __init__(self, densities: Sequence[LogDensity] | None, payload: bytes = b"") -> None:
        self._originals = densities
        self._payload = payload

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._payload:
            buffer = io.BytesIO()
            _DistributionPickler(buffer).dump(self._originals)
            self._payload = buffer.getvalue()
        return type(self), (None, self._payload)

    @cached_property
    def densities(self) -> Sequence[LogDensity]:
        """The log-densities. A scheduler only forwards them, so they are deserialized on use."""
        return self._originals or pickle.loads(self._payload)

    def draw_probes(self, observations: Array, row_offset: int, chunk_count: int) -> list[Probe]:
        """Evaluate some random rows of a chunk, and the rows with its extreme values."""
        if self._originals is not None or not observations.size:
            return []
        sample_size = max(_PROBE_ROW_COUNT // chunk_count, 2)
        rows = np.random.default_rng(row_offset).integers(len(observations), size=sample_size)
        if observations.dtype.kind in "fiu":
            extremes = [observations.argmin(), observations.argmax()]
            rows = np.append(rows, np.unravel_index(extremes, observations.shape)[0])
        rows = np.unique(rows)
        scores = compute_score_matrix(observations[rows], self.densities, 1)
        return [Probe(rows + row_offset, observations[rows], scores)]

    def check_probes(self, probes: Sequence[Probe]) -> None:
        """Raise `ValueError` unless the caller computes the same log-densities as the workers."""
        if not probes:
            return
        rows, observations, actual = map(np.concatenate, zip(*probes, strict=True))
        expected = compute_score_matrix(observations, self.densities, 1)
        # A log-density near 0 is a difference of larger terms, which the median approximates.
        magnitudes = np.where(np.isfinite(expected), abs(expected), 0)
        tolerances = _RELATIVE_TOLERANCE * np.median(magnitudes, axis=0)
        is_equal = np.isclose(actual, expected, _RELATIVE_TOLERANCE, tolerances, equal_nan=True)
        if not is_equal.all():
            index, column = np.argwhere(~is_equal)[0].tolist()
            raise ValueError(
                f"{self.densities[column].label} has the log-density {actual[index, column]} at "
                f"observation {rows[index]} on a Dask worker, but {expected[index, column]} in "
                "this process; it must be deterministic, be unchanged by pickling, and use no "
                "state or library version that differs on the workers"
            )


class _DistributionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickle the SciPy distributions that the default protocol restores incorrectly."""

    def reducer_override(self, value: Any) -> Any:
        cls: type = type(value)
        class_names = get_scipy_class_names(cls)
        if "_ProbabilityDistribution" in class_names:
            # `Normal.__new__` without arguments would return a `StandardNormal`.
            return object.__new__, (cls,), value.__getstate__()
        if "poisson_binom_gen" in class_names:
            return *value.__reduce_ex__(2)[:3], None, None, _restore_poisson_binomial
        return super().reducer_override(value)


def _restore_poisson_binomial(family: Any, state: dict[str, Any]) -> None:
    from scipy.stats import poisson_binom

    family.__setstate__(state)
    vars(family).update({name: getattr(poisson_binom, name) for name in _ARGUMENT_PARSERS})
