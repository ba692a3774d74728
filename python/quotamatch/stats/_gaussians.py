"""Closed forms for a set of Gaussians with regular covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._distributions.recognizer import Family
from .._inputs.arrays import Floats

# Beyond this factor from 1, the square of a scale or of its reciprocal could overflow.
_MAX_SCALE = 1e150


@dataclass(frozen=True)
class Gaussians:
    """Gaussians of one dimension d, under which ``whitening @ (x - mean)`` is standard normal."""

    #: Shape (k, d).
    means: Floats
    #: Shape (k, d, d).
    whitenings: Floats

    @cached_property
    def share_covariance(self) -> bool:
        """Whether all have the same covariance."""
        return bool((self.whitenings == self.whitenings[0]).all())

    @cached_property
    def _covariances(self) -> Floats:
        factors = np.linalg.inv(self.whitenings)
        covariances: Floats = factors @ factors.mT
        return covariances

    @cached_property
    def _log_determinants(self) -> Floats:
        """Of the covariances."""
        log_determinants: Floats = np.linalg.slogdet(self.whitenings).logabsdet
        return -2 * log_determinants

    @cached_property
    def _squared_distances(self) -> Floats:
        """Squared Mahalanobis distances between the means, under the column's covariance."""
        if self.share_covariance:
            whitened = (self.means - self.means[0]) @ self.whitenings[0].T
            return np.array([((whitened - mean) ** 2).sum(axis=1) for mean in whitened])
        pairs = zip(self.means, self.whitenings, strict=True)
        return np.array([(((self.means - mean) @ w.T) ** 2).sum(axis=1) for mean, w in pairs]).T

    def compute_kl(self) -> Floats:
        """Return KL(row || column)."""
        if self.share_covariance:
            return self._squared_distances / 2
        k, dimension = self.means.shape
        precisions = self.whitenings.mT @ self.whitenings
        traces = self._covariances.reshape(k, -1) @ precisions.reshape(k, -1).T
        log_ratios = self._log_determinants - self._log_determinants[:, None]
        kl: Floats = (traces - dimension + self._squared_distances + log_ratios) / 2
        return kl

    def compute_bhattacharyya(self) -> Floats:
        """Return the Bhattacharyya coefficient, the integral of sqrt(p q), of each pair."""
        if self.share_covariance:
            return np.exp(-self._squared_distances / 8)
        log_determinants = self._log_determinants
        distances = np.zeros((len(self.means), len(self.means)))
        for j in range(1, len(self.means)):
            average = (self._covariances[:j] + self._covariances[j]) / 2
            offsets = (self.means[:j] - self.means[j])[..., None]
            mean_term = (offsets * np.linalg.solve(average, offsets)).sum(axis=(1, 2))
            baseline = (log_determinants[:j] + log_determinants[j]) / 2
            distances[j, :j] = mean_term / 8 + (np.linalg.slogdet(average).logabsdet - baseline) / 2
        coefficients: Floats = np.exp(-distances - distances.T)
        return coefficients

    def draw_log_ratios(self, source: int, size: int, rng: np.random.Generator) -> Floats:
        """Return log-ratios of shape (k, size). With a shared covariance they are linear."""
        offsets = (self.means - self.means[source]) @ self.whitenings[0].T
        ratios: Floats = offsets @ rng.standard_normal((offsets.shape[1], size))
        ratios -= self._squared_distances[source][:, None] / 2
        return ratios


def as_gaussians(families: Sequence[Family | None]) -> Gaussians | None:
    """Return the distributions as one object, if all are Gaussians of the same dimension."""
    parsed = [parameters for family in families if (parameters := parse_gaussian(family))]
    if len(parsed) < len(families) or len({len(mean) for mean, _ in parsed}) > 1:
        return None
    return Gaussians(*map(np.array, zip(*parsed, strict=True)))


def parse_gaussian(family: Family | None) -> tuple[Floats, Floats] | None:
    """Return the mean and the whitening matrix, if `family` is a Gaussian."""
    match family:
        case Family("norm" | "diagonal_normal", (mean, scales)):
            whitening = np.diag(1 / np.atleast_1d(scales))
        case Family("multivariate_normal", (mean, whitening)):
            pass
        case _:
            return None
    diagonal = abs(whitening.diagonal())
    in_range = diagonal.min() > 1 / _MAX_SCALE and diagonal.max() < _MAX_SCALE
    return (np.atleast_1d(mean), whitening) if in_range else None
