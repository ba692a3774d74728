"""The caller's distributions, as a source of log-likelihood ratios."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._backends.native import as_integer, as_seed
from .._distributions.log_densities import Distributions, LogDensity, as_log_densities
from .._distributions.recognizer import recognize_family
from .._distributions.scores import compute_score_matrix
from .._inputs.arrays import Array, Floats, Ints
from .._inputs.constraints import Values, as_counts
from .._names import Names
from ._gaussians import as_gaussians
from ._sampling import draw_observations
from ._supports import Supports

DEFAULT_DRAWS = 100_000
_MIN_DRAWS_PER_SOURCE = 100
# A draw that overflowed is clipped to this magnitude, whose square is finite.
_MAX_DRAW_MAGNITUDE = 1e150
# Fractions of the distance to an interior point by which to move a draw, tried in this order.
_INTERIOR_STEPS = 2.0 ** np.array([-1000, -300, -100, *range(-56, -9, 2)])
_INTERIOR_CANDIDATE_COUNT = 1000


def as_positive_integer(value: int, argument: str) -> int:
    """Return `value` as an integer of at least 1."""
    number = as_integer(value, argument)
    if number < 1:
        raise ValueError(f"{argument} must be at least 1, not {number}")
    return number


class Model:
    """Distributions and one seeded generator."""

    def __init__(self, densities: list[LogDensity], seed: int) -> None:
        self.densities = densities
        self.rng = np.random.default_rng(as_seed(seed))
        self.families = [recognize_family(density.distribution) for density in densities]
        self.gaussians = as_gaussians(self.families)

    def __len__(self) -> int:
        return len(self.densities)

    @cached_property
    def supports(self) -> Supports:
        """The supports that the distributions declare."""
        return Supports(self.densities)

    def split_draws(self, draws: int) -> int:
        """Return the number of draws for each distribution, from a total of `draws`."""
        return max(as_positive_integer(draws, "draws") // len(self), _MIN_DRAWS_PER_SOURCE)

    def draw_log_ratios(self, sizes: Mapping[int, int]) -> list[Floats]:
        """Return ln p_j(X) - ln p_source(X), of shape (k, size), for each source and size.

        A ratio may be ``-inf``.
        """
        if self.gaussians and self.gaussians.share_covariance:
            return [self.gaussians.draw_log_ratios(*each, self.rng) for each in sizes.items()]
        draws = [draw_observations(self.densities[j], size, self.rng) for j, size in sizes.items()]
        if len({each.shape[1:] for each in draws}) == 1:
            # One matrix takes k calls to SciPy instead of k squared.
            all_scores = self._compute_scores(np.concatenate(draws))
            scores = np.split(all_scores, np.cumsum(list(sizes.values()))[:-1], axis=1)
        else:
            scores = list(map(self._compute_scores, draws))
        return list(map(self._convert_to_ratios, sizes, draws, scores, strict=True))

    def _compute_scores(self, draws: Array) -> Floats:
        with np.errstate(all="ignore"):
            return compute_score_matrix(draws, self.densities).T

    def _convert_to_ratios(self, source: int, draws: Array, scores: Floats) -> Floats:
        """Subtract the source's log-density from `scores`, in place."""
        invalid = _flag_invalid_scores(scores, source)
        if invalid.any() and draws.dtype.kind == "f" and not self.densities[source].discrete:
            self._rescore_in_interior(source, draws, scores, np.flatnonzero(invalid.any(axis=0)))
            invalid = _flag_invalid_scores(scores, source)
        if invalid.any():
            column, draw = np.argwhere(invalid)[0]
            raise ValueError(
                f"the log-density of {self.densities[column].label} is {scores[column, draw]} "
                f"at a draw from {self.densities[source].label}"
            )
        scores -= scores[source].copy()
        return scores

    def _rescore_in_interior(
        self, source: int, draws: Array, scores: Floats, indices: Ints
    ) -> None:
        """Rescore the draws at `indices`, which rounded onto a pole or an edge of the support.

        Each moves toward an interior point, by the smallest step that makes its scores valid.
        """
        candidates = draw_observations(self.densities[source], _INTERIOR_CANDIDATE_COUNT, self.rng)
        candidate_scores = self._compute_scores(candidates)
        is_valid = ~_flag_invalid_scores(candidate_scores, source).any(axis=0)
        if not is_valid.any():
            return
        # The lowest density is the farthest from every pole.
        interior = candidates[np.argmin(np.where(is_valid, candidate_scores[source], np.inf))]
        points = np.clip(draws.astype(np.float64), -_MAX_DRAW_MAGNITUDE, _MAX_DRAW_MAGNITUDE)
        for step in _INTERIOR_STEPS:
            moved = self._compute_scores(points[indices] + step * (interior - points[indices]))
            is_valid = ~_flag_invalid_scores(moved, source).any(axis=0)
            scores[:, indices[is_valid]] = moved[:, is_valid]
            indices = indices[~is_valid]
            if len(indices) == 0:
                return


def as_model(distributions: Distributions, seed: int) -> Model:
    """Return the model of all the distributions."""
    return Model(as_log_densities(distributions)[1], seed)


def as_counted_model(distributions: Distributions, counts: Values, seed: int) -> tuple[Model, Ints]:
    """Return the model and counts without the empty categories, which no label can take."""
    categories, densities = as_log_densities(distributions)
    sizes = as_counts(counts, (0, len(densities)), Names(None, categories), "counts")
    used = np.flatnonzero(sizes)
    if len(used) == 0:
        raise ValueError("counts are all zero")
    return Model([densities[j] for j in used], seed), sizes[used]


def _flag_invalid_scores(scores: Floats, source: int) -> NDArray[np.bool_]:
    """Flag NaN, ``+inf``, and a zero density under the distribution that was sampled."""
    invalid = ~(scores < np.inf)
    invalid[source] |= scores[source] == -np.inf
    return invalid
