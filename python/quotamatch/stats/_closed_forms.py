"""KL divergences that have a formula."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from .._distributions.recognizer import Family
from .._inputs.arrays import Array, Floats
from ._gaussians import as_gaussians, parse_gaussian

# Takes the parameters of P with shape (m, k, 1), and those of Q with shape (m, 1, k).
type _Formula = Callable[[Array, Array], Any]

# Their heavy tails lie along rank-one matrices, which the measurement of tails does not probe.
_MATRIX_FAMILIES = {"wishart", "invwishart", "matrix_t", "matrix_normal"}


def compute_closed_form_kl(families: Sequence[Family | None]) -> Floats:
    """Return KL(row || column) where a formula gives it, and NaN elsewhere."""
    kl = np.full((len(families), len(families)), np.nan)
    gaussian_groups: dict[int, list[int]] = defaultdict(list)
    formula_groups: dict[tuple[_Formula, Hashable], dict[int, Any]] = defaultdict(dict)
    for j, family in enumerate(families):
        if gaussian := parse_gaussian(family):
            gaussian_groups[len(gaussian[0])].append(j)
        elif selection := _select_formula(family):
            formula, shared, parameters = selection
            formula_groups[formula, shared][j] = parameters

    for members in gaussian_groups.values():
        if gaussians := as_gaussians([families[j] for j in members]):
            kl[np.ix_(members, members)] = gaussians.compute_kl()
    for (formula, _), group in formula_groups.items():
        table = np.array(list(group.values())).T
        kl[np.ix_(list(group), list(group))] = formula(table[:, :, None], table[:, None, :])
    matrix_variate = [(j, f) for j, f in enumerate(families) if f and f.name in _MATRIX_FAMILIES]
    for (row, p), (column, q) in permutations(matrix_variate, 2):
        if _lacks_required_moment(p, q):
            kl[row, column] = np.inf
    np.fill_diagonal(kl, 0)
    return kl


def _select_formula(family: Family | None) -> tuple[_Formula, Hashable, Sequence[float]] | None:
    """Return a formula, the parameters that a pair must share to use it, and its arguments."""
    match family:
        case Family("poisson", (mean, loc)):
            return _compute_poisson_kl, loc, [mean]
        case Family("bernoulli", (p, loc)):
            return _compute_multinomial_kl, (1, loc), [p, 1 - p]
        case Family("binom", (n, p, loc)):
            return _compute_multinomial_kl, (n, loc), [n * p, n * (1 - p)]
        case Family("multinomial", (n, probabilities)):
            shared = n, "categories", len(probabilities)
            return _compute_multinomial_kl, shared, [n * p for p in probabilities]
        case Family("expon", (loc, scale)):
            return _compute_gamma_kl, loc, [1.0, scale]
        case Family("gamma", (shape, loc, scale)):
            return _compute_gamma_kl, loc, [shape, scale]
        case Family("lognorm", (sigma, loc, scale)):
            return _compute_lognormal_kl, loc, [sigma, scale]
        case Family("laplace", (loc, scale)):
            return _compute_laplace_kl, None, [loc, scale]
        case Family("beta", (a, b, loc, scale)):
            return _compute_dirichlet_kl, (loc, scale), [a, b]
        case Family("uniform", (loc, scale)):
            return _compute_dirichlet_kl, (loc, scale), [1.0, 1.0]
        case Family("dirichlet", (alpha,)):
            return _compute_dirichlet_kl, len(alpha), alpha
    return None


def _compute_poisson_kl(p: Array, q: Array) -> Any:
    from scipy.special import kl_div

    return kl_div(p[0], q[0])


def _compute_multinomial_kl(p: Array, q: Array) -> Any:
    """The parameters are the expected counts."""
    from scipy.special import rel_entr

    return sum(map(rel_entr, p, q, strict=True))


def _compute_gamma_kl(p: Array, q: Array) -> Any:
    from scipy.special import digamma, gammaln

    p_shape, q_shape, scale_ratio = p[0], q[0], p[1] / q[1]
    shape_term = (p_shape - q_shape) * digamma(p_shape) - gammaln(p_shape) + gammaln(q_shape)
    return shape_term - q_shape * np.log(scale_ratio) + p_shape * (scale_ratio - 1)


def _compute_lognormal_kl(p: Array, q: Array) -> Any:
    sigma_ratio, distance = p[0] / q[0], np.log(p[1] / q[1]) / q[0]
    return (sigma_ratio**2 + distance**2 - 1) / 2 - np.log(sigma_ratio)


def _compute_laplace_kl(p: Array, q: Array) -> Any:
    distance, scale_ratio = abs(p[0] - q[0]), p[1] / q[1]
    return scale_ratio * np.exp(-distance / p[1]) + distance / q[1] - np.log(scale_ratio) - 1


def _compute_dirichlet_kl(p: Array, q: Array) -> Any:
    from scipy.special import digamma, gammaln

    p_log_beta, q_log_beta = (gammaln(a).sum(axis=0) - gammaln(a.sum(axis=0)) for a in (p, q))
    mean_logs = digamma(p) - digamma(p.sum(axis=0))
    p_term = (p * mean_logs).sum(axis=0) - p_log_beta
    return p_term - mean_logs[..., 0].T @ q[:, 0] + q_log_beta


def _lacks_required_moment(p: Family, q: Family) -> bool:
    """Whether the log-density of the matrix-variate `q` has no mean under `p`."""
    match p.name, q.name, p.parameters:
        case ("wishart", "invwishart", (df, dimension)) | (
            "invwishart",
            "wishart",
            (df, dimension),
        ):
            # One log-density is linear in X, and the other in its inverse.
            return bool(df <= dimension + 1)
        case "matrix_t", "matrix_normal", (df,):
            return bool(df <= 2)
    return False
