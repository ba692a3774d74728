"""The Lagrangian relaxation that bounds the loss of the maximum-likelihood labels.

The true labels are feasible, so the log-ratios of the optimal labels sum to at least 0. Hence, for
any loss and any multiplier >= 0, the total loss is at most the sum over observations of the term
``max over j of (loss[truth, j] + multiplier * log_ratio[j])``. These terms are independent.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Floats

# Every multiplier gives a valid bound, so a search to about 1% is enough.
_MULTIPLIER_RANGE = (1e-12, 1e6)
_SEARCH_STEP_COUNT = 18


class Relaxation(NamedTuple):
    """Equally many draws from each of k distributions, with the losses of m wrong labels."""

    #: The fraction of the observations that comes from each distribution.
    fractions: Floats
    #: Shape (k, m).
    losses: Floats
    #: For each distribution, log-ratios of shape (m, draws).
    ratios: Sequence[Floats]

    @property
    def max_loss(self) -> float:
        """The mean loss if every observation takes its worst label."""
        return float(self.fractions @ self.losses.max(axis=1))

    def compute_terms(self, multiplier: float) -> Floats:
        """Return the term of each draw, shape (k, draws). The true label contributes 0."""
        terms = np.empty((len(self.ratios), self.ratios[0].shape[1]))
        for loss, ratio, term in zip(self.losses / multiplier, self.ratios, terms, strict=True):
            (ratio + loss[:, None]).max(axis=0, initial=0, out=term)
        return terms * multiplier

    def compute_mean(self, multiplier: float) -> float:
        """Return the mean term of an observation."""
        return float(self.fractions @ self.compute_terms(multiplier).mean(axis=1))


def minimize_on_log_scale(
    function: Callable[[float], float], interval: tuple[float, float] = _MULTIPLIER_RANGE
) -> float:
    """Return the minimizer of a unimodal function by golden-section search. Ties go left."""
    ratio = (math.sqrt(5) - 1) / 2
    low, high = map(math.log, interval)
    left, right = high - ratio * (high - low), low + ratio * (high - low)
    left_value, right_value = function(math.exp(left)), function(math.exp(right))
    for _ in range(_SEARCH_STEP_COUNT):
        if left_value <= right_value:
            high, right, right_value = right, left, left_value
            left = high - ratio * (high - low)
            left_value = function(math.exp(left))
        else:
            low, left, left_value = left, right, right_value
            right = low + ratio * (high - low)
            right_value = function(math.exp(right))
    return math.exp(left if left_value <= right_value else right)
