"""The Kullback-Leibler divergence between each pair of distributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._distributions.log_densities import Distributions
from .._inputs.arrays import Floats
from .._result import FrozenResult
from ._closed_forms import compute_closed_form_kl
from ._model import DEFAULT_DRAWS, Model, as_model
from ._tails import flag_divergent_tails


@dataclass(frozen=True, eq=False)
class SeparationEstimate(FrozenResult):
    """Divergences with their Monte Carlo error.

    Attributes
    ----------
    kl : ndarray, shape (k, k)
        KL(P_row || P_column) in nats. It may be infinite, and is never NaN.
    standard_error : ndarray, shape (k, k)
        Zero where the entry comes from a closed form or is infinite.
    """

    kl: Floats
    standard_error: Floats


def separation(
    distributions: Distributions, *, seed: int = 0, draws: int = DEFAULT_DRAWS
) -> Floats:
    """Return KL(P_row || P_column) for each pair of distributions.

    Pairs of Gaussians, and pairs within the Poisson, binomial, multinomial, gamma, beta, Dirichlet,
    Laplace or log-normal family, have closed forms. Others are estimated by sampling, and
    `estimate_separation` also returns their standard errors.

    Parameters
    ----------
    distributions : sequence, or mapping from names
        As in `quotamatch.match`. Without a closed form, a distribution also needs a method
        ``rvs(size=, random_state=)`` or ``sample(size, rng=)``.
    seed : int, default 0
        Seeds the Monte Carlo draws.
    draws : int, default 100,000
        Monte Carlo draws, divided equally between the distributions; each gets at least 100.

    Returns
    -------
    ndarray, shape (k, k)
        In nats. An entry is infinite if the row's distribution has mass outside the column's
        support, or a tail too heavy for the column's log-density to have a mean. No entry is NaN.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from quotamatch.stats import separation
    >>> separation([norm(0, 1), norm(2, 1)]).tolist()
    [[0.0, 2.0], [2.0, 0.0]]
    """
    return estimate_separation(distributions, seed=seed, draws=draws).kl.copy()


def estimate_separation(
    distributions: Distributions, *, seed: int = 0, draws: int = DEFAULT_DRAWS
) -> SeparationEstimate:
    """Return `separation` together with the standard error of each entry.

    Parameters
    ----------
    distributions, seed, draws
        As in `separation`.

    Returns
    -------
    SeparationEstimate

    Examples
    --------
    >>> from scipy.stats import logistic, norm
    >>> from quotamatch.stats import estimate_separation
    >>> estimate = estimate_separation([norm(), logistic()])
    >>> print(f"{estimate.kl[0, 1]:.1f} +- {estimate.standard_error[0, 1]:.3f}")
    0.2 +- 0.002
    """
    model = as_model(distributions, seed)
    return compute_separation(model, model.split_draws(draws))


def compute_separation(
    model: Model, draw_count: int, log_ratios: Sequence[Floats] | None = None
) -> SeparationEstimate:
    """Return the divergences by formula or analysis where possible, and otherwise by sampling.

    Parameters
    ----------
    draw_count
        The number of draws from each distribution that needs any.
    log_ratios
        Existing draws from every distribution, to use instead of new ones.
    """
    kl = compute_closed_form_kl(model.families)
    if (is_unknown := np.isnan(kl)).any():
        is_infinite = model.supports.flag_mismatches() | flag_divergent_tails(model, is_unknown)
        kl[is_unknown & is_infinite] = np.inf

    error = np.zeros_like(kl)
    sources = np.flatnonzero(np.isnan(kl).any(axis=1)).tolist()
    if log_ratios is None:
        samples = model.draw_log_ratios(dict.fromkeys(sources, draw_count))
    else:
        samples = [log_ratios[source] for source in sources]
    for source, ratios in zip(sources, samples, strict=True):
        kl[source, np.isnan(kl[source]) & (ratios.min(axis=1) == -np.inf)] = np.inf
        columns = np.isnan(kl[source])
        kl[source, columns] = -ratios[columns].mean(axis=1)
        error[source, columns] = ratios[columns].std(axis=1, ddof=1) / np.sqrt(draw_count)
    return SeparationEstimate(np.maximum(kl, 0), error)
