"""Score labels against a known truth."""

from numbers import Real
from types import NoneType

import numpy as np
from numpy.typing import ArrayLike

from .._distributions.log_densities import Distributions, as_log_densities
from .._inputs.arrays import Array, Ints, find_first_entry
from .._inputs.labels import align_labels, as_labels
from .._names import Names
from ._model import DEFAULT_DRAWS, Model
from ._separation import compute_separation


def mismatch_fraction(labels: ArrayLike, truth: ArrayLike) -> float:
    """Return the fraction of labels that differ from the truth.

    Parameters
    ----------
    labels, truth : array_like, shape (N,)
        Positions, or names as from `Assignment.named_labels`. Rows are paired by name if both have
        an index, and otherwise in order. A rejected row, -1 or None, differs from every category.

    Returns
    -------
    float
        Zero if there are no labels.

    Examples
    --------
    >>> from quotamatch.stats import mismatch_fraction
    >>> mismatch_fraction([0, 1, 1, 0], [0, 1, 0, 1])
    0.5
    """
    predicted, actual = _align_with_truth(labels, truth)
    if len(predicted) == 0:
        return 0.0
    predicted_kinds, actual_kinds = _get_label_kinds(predicted), _get_label_kinds(actual)
    if predicted_kinds and actual_kinds and predicted_kinds.isdisjoint(actual_kinds):
        raise TypeError("labels and truth must both be positions or both be names")
    if (predicted.dtype == object) != (actual.dtype == object):
        # Unnamed categories have their positions as names, and None in place of -1.
        predicted, actual = (np.where(np.equal(x, None), -1, x) for x in (predicted, actual))
    return int(np.count_nonzero(predicted != actual)) / len(predicted)


def excess_risk(
    labels: ArrayLike,
    truth: ArrayLike,
    distributions: Distributions,
    *,
    seed: int = 0,
    draws: int = DEFAULT_DRAWS,
) -> float:
    """Return the mean over observations of KL(P_truth || P_label).

    This is the expected negative log-likelihood that the labels lose on fresh data. Confusing two
    similar distributions costs little.

    Parameters
    ----------
    labels, truth : array_like, shape (N,)
        Positions in `distributions` if numeric, and otherwise their names. Rows are paired as in
        `mismatch_fraction`. A rejected row has no divergence, and is an error.
    distributions, seed, draws
        As in `separation`.

    Returns
    -------
    float
        In nats per observation. It may be infinite, and is zero if there are no labels.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from quotamatch.stats import excess_risk
    >>> excess_risk([0, 1, 1, 0], [0, 1, 0, 1], [norm(0, 1), norm(2, 1)])
    1.0
    """
    predicted, actual = _align_with_truth(labels, truth)
    categories, densities = as_log_densities(distributions)
    model = Model(densities, seed)
    if len(predicted) == 0:
        return 0.0
    names = Names(None, categories)
    columns = _as_positions(predicted, names, len(model), "labels")
    rows = _as_positions(actual, names, len(model), "truth")
    return float(compute_separation(model, model.split_draws(draws)).kl[rows, columns].mean())


def _align_with_truth(labels: ArrayLike, truth: ArrayLike) -> tuple[Array, Array]:
    predicted, actual = align_labels(labels, truth, "labels", "truth")
    for argument, values in (("labels", predicted), ("truth", actual)):
        if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
            raise ValueError(f"{find_first_entry(argument, is_nan)[0]} is NaN")
    return predicted, actual


def _get_label_kinds(labels: Array) -> set[bool]:
    """Return whether each kind of label that occurs, other than None, is a number."""
    if labels.dtype != object:
        return {True}
    return {issubclass(cls, (Real, np.bool_)) for cls in set(map(type, labels)) - {NoneType}}


def _as_positions(labels: Array, names: Names, category_count: int, argument: str) -> Ints:
    positions = as_labels(labels, len(labels), names, argument=argument)
    if (is_invalid := (positions < 0) | (positions >= category_count)).any():
        entry, index = find_first_entry(argument, is_invalid)
        raise ValueError(
            f"{entry} is {labels[index]}, but must be one of the {category_count} distributions"
        )
    return positions
