"""Bounds on the loss of one data set, whose confidence covers the draws that estimate them.

The failure probability alpha is split by the union bound. A small part goes to each of six events:
a log-ratio of the data set exceeds the cap; a divergence exceeds its upper confidence bound; and,
for each of the two losses, the mean term or its moment-generating function does. The rest goes to
Markov's and Chernoff's inequalities.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._inputs.arrays import Floats, Ints
from ._relaxation import Relaxation, minimize_on_log_scale
from ._separation import SeparationEstimate

_EVENT_COUNT = 6
_EVENT_FRACTION = 0.02
# These draws select the multiplier and Chernoff's rate, so that the others are independent of both.
_PILOT_FRACTION = 0.125
# Chernoff's rate times the largest possible term.
_RELATIVE_RATE_RANGE = (1e-12, 50.0)


class QuantileBounder:
    """Bounds that a data set with the given `counts` exceeds with probability at most `alpha`."""

    def __init__(self, counts: Ints, alpha: float) -> None:
        self.row_count = float(counts.sum(dtype=float))
        self._fractions = counts / self.row_count
        self._event_alpha = _EVENT_FRACTION * alpha
        self._data_alpha = alpha - _EVENT_COUNT * self._event_alpha
        # A likelihood ratio has mean at most 1, so its log exceeds c with probability <= exp(-c).
        self._ratio_cap = math.log(self.row_count * len(counts) / self._event_alpha)

    def apply_markov(self, mean: float) -> float:
        """Return Markov's bound on a loss whose mean is at most `mean`."""
        return mean / self._data_alpha

    def bound_kl(self, separation: SeparationEstimate) -> Floats:
        """Return simultaneous upper confidence bounds, by the normal approximation."""
        z_score = math.sqrt(2 * math.log(separation.kl.size / self._event_alpha))
        return separation.kl + z_score * separation.standard_error

    def bound_loss(self, losses: Floats, ratios: Sequence[Floats]) -> float:
        """Return a bound on the mean loss. The arguments are as in `Relaxation`."""
        split = math.ceil(_PILOT_FRACTION * ratios[0].shape[1])
        pilot = Relaxation(self._fractions, losses, [each[:, :split] for each in ratios])
        sample = Relaxation(self._fractions, losses, [each[:, split:] for each in ratios])
        if sample.max_loss in (0, np.inf):
            return sample.max_loss
        draw_count = sample.ratios[0].shape[1]
        bound_mean = partial(self._bound_mean, draw_count=draw_count)
        apply_chernoff = partial(self._apply_chernoff, draw_count=draw_count)

        multiplier = minimize_on_log_scale(lambda each: bound_mean(*self._cap_terms(pilot, each)))
        pilot_terms = self._cap_terms(pilot, multiplier)
        rate = minimize_on_log_scale(partial(apply_chernoff, *pilot_terms), _RELATIVE_RATE_RANGE)
        terms = self._cap_terms(sample, multiplier)
        markov = self.apply_markov(bound_mean(*terms))
        return min(markov, apply_chernoff(*terms, rate), sample.max_loss)

    def _cap_terms(self, relaxation: Relaxation, multiplier: float) -> tuple[Floats, float]:
        """Return the terms, limited to the largest one that the data set can have, and that one."""
        cap = float(relaxation.losses.max()) + multiplier * self._ratio_cap
        return np.minimum(relaxation.compute_terms(multiplier), cap), cap

    def _bound_mean(self, values: Floats, cap: float, draw_count: int) -> float:
        """Return the empirical Bernstein bound on the mean of `values`, which lie in [0, cap].

        Pilot values predict the bound that `draw_count` draws from each distribution will give.
        """
        weights = len(self._fractions) * self._fractions
        weighted = values * (weights[:, None] / cap)
        log_term = math.log(2 / self._event_alpha) / (len(weights) * draw_count - 1)
        deviation = math.sqrt(2 * weighted.var(ddof=1) * log_term)
        return cap * float(weighted.mean() + deviation + 7 / 3 * weights.max() * log_term)

    def _apply_chernoff(
        self, terms: Floats, cap: float, relative_rate: float, draw_count: int
    ) -> float:
        """By Jensen's inequality, the moment-generating function of the pooled terms suffices."""
        rate = relative_rate / cap
        excess = self._bound_mean(np.expm1(rate * terms), math.expm1(relative_rate), draw_count)
        return (math.log1p(excess) - math.log(self._data_alpha) / self.row_count) / rate
