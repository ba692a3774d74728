"""Identify SciPy's distributions, for the core's kernels and for `quotamatch.stats`.

`recognize_family` accepts only an object of exactly SciPy's type, with no overridden method and
with valid scalar parameters. Any other distribution is evaluated by its own methods.
"""

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core import Density
from .._inputs.arrays import MAX_EXACT_INTEGER

# A family's name, followed by its parameters.
type _Signature = tuple[Any, ...]

_CONTINUOUS_FAMILIES = {"norm", "laplace", "expon", "gamma", "lognorm", "t"}
_CONTINUOUS_FAMILIES |= {"beta", "uniform", "levy_stable"}
_DISCRETE_FAMILIES = {"poisson", "bernoulli", "binom"}
_COVARIANCE_CLASSES = {
    "CovViaPSD",
    "CovViaDiagonal",
    "CovViaCholesky",
    "CovViaPrecision",
    "CovViaEigendecomposition",
}
# The methods that a log-density depends on, in any of SciPy's three class hierarchies.
_DENSITY_METHODS = frozenset(
    {"logpdf", "_logpdf", "_pdf", "_logpdf_formula", "_logpdf_dispatch"}
    | {"logpmf", "_logpmf", "_pmf", "_logpmf_formula", "_logpmf_dispatch"}
    | {"_argcheck", "_get_support", "_support_mask", "_nonzero", "whiten", "_whiten"}
)
# Parameter checks for the families without a kernel. `Density` checks the others.
_VALIDATORS: dict[str, Callable[..., Any]] = {
    "beta": lambda a, b, loc, scale: min(a, b, scale) > 0 and math.isfinite(a + b + loc + scale),
    "uniform": lambda loc, scale: scale > 0 and math.isfinite(loc + scale),
    "levy_stable": lambda alpha, beta, loc, scale: 0 < alpha <= 2 and abs(beta) <= 1 and scale > 0,
    "dirichlet": lambda alpha: math.isfinite(sum(alpha)),
    # SciPy's constructors validate these.
    **dict.fromkeys(["wishart", "invwishart", "matrix_t", "matrix_normal"], lambda *_: True),
}


class Family(NamedTuple):
    """A recognised distribution."""

    #: SciPy's name, or "diagonal_normal".
    name: str
    #: For a univariate family: the shapes, `loc` and, if it is continuous, `scale`.
    parameters: tuple[Any, ...]
    #: The core's implementation of the log-density, if there is one.
    kernel: Density | None


class _UnrecognizedError(ValueError):
    """The distribution is not an unmodified member of a known family."""


def recognize_family(distribution: Any) -> Family | None:
    """Return the family and parameters of `distribution`, or None if it is not recognised."""
    try:
        signature = _parse_distribution(distribution)
        name, parameters = signature[0], signature[1:]
        if name not in _VALIDATORS:
            return Family(name, parameters, Density(*signature))
        return Family(name, parameters, None) if _VALIDATORS[name](*parameters) else None
    except ValueError, TypeError, AttributeError:
        # AttributeError covers a SciPy release that renames the private attributes read here.
        return None


def build_kernel(distribution: Any) -> Density | None:
    """Return the core's implementation of the log-density of `distribution`, if there is one."""
    family = recognize_family(distribution)
    return family.kernel if family else None


@lru_cache
def get_scipy_class_names(cls: type) -> frozenset[str]:
    """Return the names of the SciPy classes that `cls` is or inherits from.

    Classes are identified by name, because most are private and SciPy is optional.
    """
    return frozenset(base.__name__ for base in cls.__mro__ if base.__module__.startswith("scipy."))


def _parse_distribution(distribution: Any) -> _Signature:
    return _PARSERS.get(_get_unmodified_class_name(distribution), _parse_rv_generic)(distribution)


def _require(condition: object) -> None:
    if not condition:
        raise _UnrecognizedError


def _get_unmodified_class_name(value: Any) -> str:
    """Return the class name of a SciPy object with no overridden density method."""
    cls = type(value)
    if cls.__module__.startswith("scipy.stats.") and _DENSITY_METHODS.isdisjoint(value.__dict__):
        return cls.__name__
    raise _UnrecognizedError


def _as_scalar(value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    if type(value) is not int:
        array = np.asarray(value)
        _require(array.ndim == 0 and array.dtype.kind in "fiu" and array.itemsize <= 8)
        value = array.item()
    # SciPy subtracts an integer `loc` from integer observations exactly. A kernel would round.
    if type(value) is int and abs(value) >= MAX_EXACT_INTEGER // 2:
        raise _UnrecognizedError
    return float(value)


def _parse_rv_frozen(frozen: Any) -> _Signature:
    return _parse_rv_generic(frozen.dist, *frozen.args, **frozen.kwds)


def _parse_rv_generic(generic: Any, /, *args: Any, **kwargs: Any) -> _Signature:
    name = _get_unmodified_class_name(generic).removesuffix("_gen")
    is_discrete = name in _DISCRETE_FAMILIES
    _require(is_discrete or name in _CONTINUOUS_FAMILIES)
    # The class of a family can be instantiated with another support.
    original = getattr(sys.modules["scipy.stats"], name)
    _require(type(generic) is type(original) and (generic.a, generic.b) == (original.a, original.b))
    shapes, loc, scale = generic._parse_args(*args, **kwargs)
    return name, *map(_as_scalar, (*shapes, loc) if is_discrete else (*shapes, loc, scale))


def _parse_normal(normal: Any) -> _Signature:
    return "norm", _as_scalar(normal.mu), _as_scalar(normal.sigma)


def _parse_binomial(binomial: Any) -> _Signature:
    return "binom", _as_scalar(binomial.n), _as_scalar(binomial.p), 0.0


def _parse_make_distribution(distribution: Any) -> _Signature:
    """Parse the result of `scipy.stats.make_distribution` on an `rv_generic`."""
    _require(type(distribution).__qualname__.startswith("_make_distribution_rv_generic."))
    # The formulas are bound methods of the `rv_generic`. Laplace has only `_pdf_formula`.
    attributes = vars(type(distribution))
    formulas = (attributes.get(f"_{name}_formula") for name in ("logpdf", "logpmf", "pdf"))
    generic = getattr(next(filter(None, formulas), None), "__self__", None)
    return _parse_rv_generic(generic, **distribution._parameters)


def _parse_shifted_scaled(outer: Any) -> _Signature:
    # `outer` holds its own copy of the inner parameters, which the caller can change.
    inner = outer._dist._parameters
    _require(all(_as_scalar(outer._parameters[name]) == _as_scalar(inner[name]) for name in inner))
    name, *shapes, loc, scale = _parse_distribution(outer._dist)
    # Transforming a non-zero `loc` would round it.
    _require(name in _CONTINUOUS_FAMILIES and loc == 0)
    return name, *shapes, _as_scalar(outer.loc), scale * _as_scalar(outer.scale)


def _parse_multivariate_name(frozen: Any) -> str:
    """Return the family name of a frozen distribution whose generator is unmodified too."""
    name = type(frozen).__name__.removesuffix("_frozen")
    _require(_get_unmodified_class_name(frozen._dist) == f"{name}_gen")
    return name


def _parse_multinomial(frozen: Any) -> _Signature:
    _require(frozen.p.ndim == 1 and not frozen.npcond)
    return _parse_multivariate_name(frozen), _as_scalar(frozen.n), frozen.p.tolist()


def _parse_dirichlet(frozen: Any) -> _Signature:
    return _parse_multivariate_name(frozen), frozen.alpha.tolist()


def _parse_wishart(frozen: Any) -> _Signature:
    return _parse_multivariate_name(frozen), _as_scalar(frozen.df), frozen.dim


def _parse_matrix_t(frozen: Any) -> _Signature:
    return _parse_multivariate_name(frozen), _as_scalar(frozen.df)


def _parse_multivariate_normal(frozen: Any) -> _Signature:
    """Return the mean, with the scales or else a triangular whitening matrix."""
    name, covariance, dimension = _parse_multivariate_name(frozen), frozen.cov_object, frozen.dim
    _require(_get_unmodified_class_name(covariance) in _COVARIANCE_CLASSES)
    _require(covariance.shape == (dimension, dimension) and covariance.rank == dimension)
    _require(frozen.mean.shape == (dimension,))
    mean = frozen.mean.tolist()
    # SciPy's own factor: it reads one triangle, and decides how to treat a near-singular matrix.
    whitening = np.asarray(covariance.whiten(np.eye(dimension)), dtype=np.float64).T
    if np.count_nonzero(whitening) == dimension:
        return "diagonal_normal", mean, (1 / abs(whitening).sum(axis=0)).tolist()
    # The orthogonal factor preserves norms, and a triangular product takes half the operations.
    return name, mean, np.linalg.qr(whitening, mode="r")


_PARSERS: dict[str, Callable[[Any], _Signature]] = {
    "rv_continuous_frozen": _parse_rv_frozen,
    "rv_discrete_frozen": _parse_rv_frozen,
    "levy_stable_frozen": _parse_rv_frozen,
    "multinomial_frozen": _parse_multinomial,
    "dirichlet_frozen": _parse_dirichlet,
    "wishart_frozen": _parse_wishart,
    "invwishart_frozen": _parse_wishart,
    "matrix_t_frozen": _parse_matrix_t,
    "matrix_normal_frozen": lambda frozen: (_parse_multivariate_name(frozen),),
    "multivariate_normal_frozen": _parse_multivariate_normal,
    "Normal": _parse_normal,
    "StandardNormal": _parse_normal,
    "Binomial": _parse_binomial,
    "CustomDistribution": _parse_make_distribution,
    "ShiftedScaledDistribution": _parse_shifted_scaled,
}
