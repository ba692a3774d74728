"""Draw data sets with known labels, solve them, and count the errors."""

from dataclasses import dataclass

import numpy as np

from .._api.batch import assign_batch
from .._backends.native import as_threads
from .._backends.posterior import PosteriorProblem, compute_probabilities
from .._distributions.log_densities import Distributions
from .._inputs.arrays import Floats, Ints
from .._inputs.constraints import Values
from .._inputs.progress import open_progress_bar
from .._names import DEFAULT_NAMES
from .._result import FrozenResult
from ._model import DEFAULT_DRAWS, Model, as_counted_model, as_positive_integer
from ._separation import compute_separation

# 16 MB of scores, which amortizes SciPy's overhead per call.
_BATCH_SCORE_COUNT = 2**21


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(FrozenResult):
    """The errors of `quotamatch.match`, and of two other rules, on simulated data sets.

    Attributes
    ----------
    mismatch : ndarray, shape (trials,)
        The fraction of wrong labels of `match` in each trial.
    excess_risk : ndarray, shape (trials,)
        The excess risk of each trial, in nats per observation. It may be infinite.
    baseline_mismatch : ndarray, shape (trials,)
        The fraction of wrong labels of ``argmax(log-density + log counts)`` in the same trials.
    posterior_mismatch : ndarray, shape (trials,)
        The same for the labels of `quotamatch.compute_posterior`, which minimise its expectation.
        Both are None if a pickle does not include them.
    """

    mismatch: Floats
    excess_risk: Floats
    baseline_mismatch: Floats | None = None
    posterior_mismatch: Floats | None = None

    def __repr__(self) -> str:
        means = (f"{name}={_format_mean(x)}" for name, x in vars(self).items() if x is not None)
        return f"Simulation(trials={len(self.mismatch)}, {', '.join(means)})"


def simulate(
    distributions: Distributions,
    counts: Values,
    *,
    trials: int,
    seed: int = 0,
    progress: bool = False,
    threads: int | None = None,
) -> Simulation:
    """Draw data sets with the given counts, label each by three rules, and return the errors.

    Parameters
    ----------
    distributions, counts
        As in `error_bounds`.
    trials : int
        The number of data sets.
    seed : int, default 0
        The same seed gives the same result, for any `threads`.
    progress : bool, default False
        Show a progress bar. It needs the extra ``quotamatch[progress]``.
    threads : int, optional
        The maximum number of threads for the solver, as in `quotamatch.assign`.

    Returns
    -------
    Simulation
        Its repr shows each mean with its standard error.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from quotamatch.stats import simulate
    >>> errors = simulate([norm(0, 1), norm(4, 1)], counts=[500, 500], trials=200)
    >>> print(f"{errors.mismatch.mean():.2f}")
    0.02
    """
    trials = as_positive_integer(trials, "trials")
    model, sizes = as_counted_model(distributions, counts, seed)
    errors = np.empty((4, trials))
    batch_size = max(_BATCH_SCORE_COUNT // (sum(sizes.tolist()) * len(model)), 1)
    with open_progress_bar(trials, "trial", progress) as bar:
        kl = compute_separation(model, model.split_draws(DEFAULT_DRAWS)).kl
        for start in range(0, trials, batch_size):
            scores, truth = _draw_trials(model, sizes, min(batch_size, trials - start))
            labels = np.asarray(assign_batch(scores, sizes, maximize=True, threads=threads).labels)
            errors[:, start : start + batch_size] = [
                (labels != truth).mean(axis=1),
                kl[truth, labels].mean(axis=1),
                ((scores + np.log(sizes)).argmax(axis=2) != truth).mean(axis=1),
                (_compute_posterior_labels(scores, sizes, threads) != truth).mean(axis=1),
            ]
            if bar is not None:
                bar.update(len(truth))
    return Simulation(*errors)


def _compute_posterior_labels(scores: Floats, counts: Ints, threads: int | None) -> Ints:
    """Return the most probable labels for scores of shape (trials, N, k).

    A coarse posterior is enough: its error changes a label only where two are nearly as probable.
    """
    trials, row_count, category_count = scores.shape
    problem = PosteriorProblem(
        scores.reshape(-1, category_count),
        np.tile(counts, trials),
        np.arange(trials).repeat(row_count),
        tuple(range(trials)),
        DEFAULT_NAMES,
        as_threads(threads),
        method="coarse",
    )
    return compute_probabilities(problem, 0, None)[0].argmax(axis=1).reshape(trials, row_count)


def _draw_trials(model: Model, counts: Ints, trials: int) -> tuple[Floats, Ints]:
    """Return scores of shape (trials, N, k) and the true labels."""
    k, row_count = len(model), int(counts.sum())
    # The solver's seed is fixed, so only shuffled rows resolve ties independently in each trial.
    truth = model.rng.permuted(np.tile(np.repeat(np.arange(k), counts), (trials, 1)), axis=1)
    indices = np.argsort(truth.astype(np.min_scalar_type(k)), axis=None, kind="stable")
    scores = np.empty((trials * row_count, k))
    ratios = model.draw_log_ratios(dict(enumerate((counts * trials).tolist())))
    for source_indices, ratio in zip(
        np.split(indices, np.cumsum(counts * trials)[:-1]), ratios, strict=True
    ):
        scores[source_indices] = ratio.T
    return scores.reshape(trials, row_count, k), truth


def _format_mean(values: Floats) -> str:
    mean = values.mean()
    if len(values) == 1 or mean == np.inf:
        return f"{mean:.4g}"
    return f"{mean:.4g} +- {values.std(ddof=1) / np.sqrt(len(values)):.2g}"
