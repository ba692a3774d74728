"""Bounds on the errors of the maximum-likelihood labels. docs/statistics.md derives them."""

import math
import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._distributions.log_densities import Distributions
from .._inputs.constraints import Values
from ._model import DEFAULT_DRAWS, as_counted_model
from ._quantiles import QuantileBounder
from ._relaxation import Relaxation, minimize_on_log_scale
from ._separation import compute_separation

# Draws with no error may have missed about three, each with a term of about three losses.
_PSEUDO_COUNT = 10
# A number of rows that is this close below an integer misses it only by rounding.
_COUNT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ErrorBounds:
    """Upper bounds on the errors of `quotamatch.match`, when its distributions are the true ones.

    Attributes
    ----------
    mismatch : float
        Bounds the expected fraction of wrong labels.
    excess_risk : float
        Bounds the expected excess risk, in nats per observation. It may be infinite.
    mismatch_quantile, excess_risk_quantile : float
        One data set stays at or below each with probability at least `confidence`. That
        probability covers the Monte Carlo draws too.
    confidence : float
    mismatch_standard_error, excess_risk_standard_error : float
        The Monte Carlo error of `mismatch` and `excess_risk`; zero for a closed form.
    least_separation : float
        The smallest KL divergence between two of the distributions.
    centred_maximum : float
        The expected maximum of the centred log-likelihood ratios: a looser bound on the excess
        risk. Divided by `least_separation`, it has the paper's first rate.
    """

    mismatch: float
    excess_risk: float
    mismatch_quantile: float
    excess_risk_quantile: float
    confidence: float
    mismatch_standard_error: float
    excess_risk_standard_error: float
    least_separation: float
    centred_maximum: float


class _MeanBound(NamedTuple):
    mean: float
    standard_error: float


def error_bounds(
    distributions: Distributions,
    counts: Values,
    *,
    confidence: float = 0.95,
    seed: int = 0,
    draws: int = DEFAULT_DRAWS,
) -> ErrorBounds:
    """Bound the mismatch fraction and the excess risk, on average and with a given confidence.

    The bounds are derived for this library; those of the paper have unstated constants. They are
    expectations over single observations, so the time does not depend on the counts.

    Parameters
    ----------
    distributions, seed, draws
        As in `separation`, but every distribution must have a way to be sampled.
    counts : int, sequence, or mapping by name
        The number of observations from each distribution.
    confidence : float, default 0.95
        The probability with which the quantile bounds hold.

    Returns
    -------
    ErrorBounds

    See Also
    --------
    simulate : The errors themselves, often two to three times smaller than these bounds.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from quotamatch.stats import error_bounds
    >>> bounds = error_bounds([norm(0, 1), norm(4, 1)], counts=[500, 500])
    >>> print(f"{bounds.mismatch:.2f} on average, {bounds.mismatch_quantile:.2f} at 95%")
    0.06 on average, 0.09 at 95%
    """
    if not isinstance(confidence, numbers.Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, not {confidence}")
    model, sizes = as_counted_model(distributions, counts, seed)
    draw_count = model.split_draws(draws)
    ratios = model.draw_log_ratios(dict.fromkeys(range(len(model)), draw_count))
    separation = compute_separation(model, draw_count, ratios)
    kl, off_diagonal = separation.kl, ~np.eye(len(model), dtype=bool)
    fractions = sizes / sizes.sum(dtype=float)
    quantiles = QuantileBounder(sizes, 1 - float(confidence))

    # Every wrong label has a loss of 1, so only the largest log-ratio of each draw matters.
    max_ratios = [
        each.max(axis=0, keepdims=True, where=others[:, None], initial=-np.inf)
        for each, others in zip(ratios, off_diagonal, strict=True)
    ]
    unit_losses = off_diagonal.any(axis=1, keepdims=True).astype(float)
    mismatch = _bound_mean(Relaxation(fractions, unit_losses, max_ratios))
    mismatch_quantile = quantiles.bound_loss(unit_losses, max_ratios)

    # A label that an observation cannot take has no loss, even if its divergence is infinite.
    overlaps = model.supports.flag_overlaps()
    is_drawn = np.array([each.max(axis=1) > -np.inf for each in ratios])
    is_declared = np.logical_or.outer(model.supports.is_declared, model.supports.is_declared)
    relaxation = Relaxation(fractions, np.where(is_drawn | (overlaps & is_declared), kl, 0), ratios)
    risk = _bound_mean(relaxation)
    if math.isfinite(risk.mean):
        # The error of an estimated divergence affects only the draws with a positive term.
        kl_error = mismatch.mean * float(separation.standard_error.max())
        risk = risk._replace(standard_error=math.hypot(risk.standard_error, kl_error))
    max_losses = np.where(is_drawn | overlaps, quantiles.bound_kl(separation), 0)
    risk_quantile = quantiles.bound_loss(max_losses, ratios)

    if model.gaussians:
        # Draws cannot resolve a tiny probability, but this formula can.
        coefficients = model.gaussians.compute_bhattacharyya() * off_diagonal
        exact_bound = float(fractions @ coefficients.sum(axis=1))
        mismatch = min(mismatch, _MeanBound(exact_bound, 0.0))
        risk = min(risk, _MeanBound(exact_bound * float(kl.max()), 0.0))
        mismatch_quantile = min(mismatch_quantile, quantiles.apply_markov(exact_bound))

    # The number of mismatches is an integer, and none has more than the maximum loss.
    row_count = quantiles.row_count
    mismatch_quantile = math.floor(mismatch_quantile * row_count + _COUNT_TOLERANCE) / row_count
    max_risk = mismatch_quantile and mismatch_quantile * float(max_losses.max())
    return ErrorBounds(
        mismatch=mismatch.mean,
        excess_risk=risk.mean,
        mismatch_quantile=mismatch_quantile,
        excess_risk_quantile=min(risk_quantile, max_risk),
        confidence=float(confidence),
        mismatch_standard_error=mismatch.standard_error,
        excess_risk_standard_error=risk.standard_error,
        least_separation=float(kl.min(where=off_diagonal, initial=np.inf)),
        centred_maximum=relaxation.compute_mean(1) if risk.mean < np.inf else np.inf,
    )


def _bound_mean(relaxation: Relaxation) -> _MeanBound:
    """Return the smallest mean of the terms over all multipliers, with its standard error."""
    fractions, losses, _ = relaxation
    if relaxation.max_loss in (0, np.inf):
        return _MeanBound(relaxation.max_loss, 0.0)
    terms = relaxation.compute_terms(minimize_on_log_scale(relaxation.compute_mean))
    draw_count = terms.shape[1]
    pseudo_loss = _PSEUDO_COUNT * float(losses[losses > 0].min() * fractions.max()) / draw_count
    mean = float(fractions @ terms.mean(axis=1)) + pseudo_loss
    variance = fractions**2 @ terms.var(axis=1, ddof=1) / draw_count
    return _MeanBound(min(mean, relaxation.max_loss), math.hypot(math.sqrt(variance), pseudo_loss))
