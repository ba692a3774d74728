"""The arguments of the core's posterior, and the calls that take them."""

from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _core
from .._distributions.scores import materialize_costs
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.costs import Costs, Sparse
from .._inputs.progress import ProgressCallback
from .._names import Names
from . import dispatch, native

#: Tests set this to "exact", "expansion", "contraction" or "chain" to run that method on any input.
FORCED_METHOD: ContextVar[str | None] = ContextVar("forced_method", default=None)

# Larger scores are not copied, so that a posterior needs little more memory than its probabilities.
_MAX_COPIED_ENTRIES = 2**17
# The number of rows of such an input that are compared before each draw.
_CHECKED_ROW_COUNT = 256
# A centered score is clamped to this, so that it converts to a finite float64.
_MIN_SCORE = -1e300


@dataclass(slots=True)
class PosteriorProblem:
    """Log-likelihoods and their counts. The core reads these attributes by name."""

    scores: Costs
    #: The count of each category, or with `groups` a row-major matrix of groups x categories.
    counts: Ints
    groups: Ints | None
    group_names: tuple[Hashable, ...]
    names: Names
    threads: int
    #: None for the default, "coarse" for an error of up to 0.1, or a value of `FORCED_METHOD`.
    method: str | None = field(default_factory=FORCED_METHOD.get)


class LabelSampler:
    """Draws labels for a problem. It copies small scores, and refers to large ones."""

    def __init__(self, problem: PosteriorProblem, source: Array | None = None) -> None:
        """`source` is the caller's array that the scores depend on, if there is one."""
        row_count, category_count = problem.scores.shape
        if source is not None and row_count * category_count <= _MAX_COPIED_ENTRIES:
            problem.scores, source = _copy_scores(problem.scores), None
        self._problem, self._source = problem, source
        self._checked_rows = self._read_checked_rows()

    def sample_labels(self, sample_count: int, seed: int) -> Ints:
        """Return `sample_count` x N labels."""
        self._check_source()
        return np.ascontiguousarray(_core.sample_posterior(self._problem, sample_count, seed).T)

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_source()
        scores = materialize_costs(self._problem.scores, self._problem.threads)
        return LabelSampler, (replace(self._problem, scores=scores),)

    def _read_checked_rows(self) -> bytes | None:
        if self._source is None:
            return None
        return self._source[:: len(self._source) // _CHECKED_ROW_COUNT + 1].tobytes()

    def _check_source(self) -> None:
        if self._read_checked_rows() != self._checked_rows:
            raise ValueError(
                "data was modified after compute_posterior, and a large posterior needs it to "
                "draw labels; pass a copy of data to compute_posterior"
            )


def compute_probabilities(
    problem: PosteriorProblem, seed: int, progress_callback: ProgressCallback
) -> tuple[Floats, float]:
    """Return the posterior and its error. Scores that float64 cannot represent are replaced."""

    def run_native() -> tuple[Floats, float]:
        native.require_native_dtypes(problem.scores, None)
        marginals = _core.compute_posterior(problem, seed, progress_callback)
        return marginals.probabilities, marginals.max_error

    def run_centered(_: str) -> tuple[Floats, float]:
        problem.scores = _center_scores(problem)
        return run_native()

    return dispatch.run_with_fallback(run_native, run_centered)


def _copy_scores(scores: Costs) -> Costs:
    if isinstance(scores, Sparse):
        return Sparse(
            scores.indptr.copy(), scores.indices.copy(), scores.values.copy(), scores.column_count
        )
    return np.array(scores) if isinstance(scores, np.ndarray) else materialize_costs(scores, 1)


def _center_scores(problem: PosteriorProblem) -> Costs:
    """Subtract a constant from each column and each row exactly, and then round to float64.

    The constants leave the posterior unchanged, and make the scores that matter small.
    """
    scores, (row_count, category_count) = problem.scores, problem.scores.shape
    totals = problem.counts.reshape(-1, category_count).sum(axis=0)
    relaxation = native.Problem(scores, totals, totals, True, names=problem.names)
    prices = list(map(Fraction, dispatch.solve(relaxation, native.Options()).prices))

    def center_row(values: Array, columns: Any) -> list[float]:
        reduced = [
            Fraction(*value.as_integer_ratio()) - prices[column] if value > -np.inf else None
            for value, column in zip(values.tolist(), columns, strict=True)
        ]
        maximum = max(value for value in reduced if value is not None)
        return [-np.inf if x is None else float(max(x - maximum, _MIN_SCORE)) for x in reduced]

    if not isinstance(scores, Sparse):
        return np.array([center_row(row, range(category_count)) for row in scores])
    spans = [slice(*scores.indptr[row : row + 2]) for row in range(row_count)]
    rows = [center_row(scores.values[span], scores.indices[span]) for span in spans]
    return scores._replace(values=np.concatenate(rows))
