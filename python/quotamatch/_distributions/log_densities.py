"""Wrap every kind of distribution as a function from a block of observations to log-densities."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._inputs.arrays import Array, Floats, as_unmasked, is_masked
from .._names import as_named_values, list_names
from .adapters import Method, select_adapter
from .recognizer import get_scipy_class_names

type Distributions = Iterable[Any] | Mapping[Any, Any]

_DISCRETE_CLASSES = frozenset({"rv_discrete", "rv_discrete_frozen", "DiscreteDistribution"})


@dataclass(slots=True)
class LogDensity:
    """One distribution's log-density, or log-mass.

    A call returns one float64 for each observation. NaN and ``+inf`` are returned too, so that the
    solver can report them with their indices.
    """

    distribution: Any
    #: Its name in error messages, such as ``distributions['north']``.
    label: str
    #: None for a plain function, which could be either.
    discrete: bool | None
    evaluate: Method

    @property
    def is_scipy(self) -> bool:
        """Whether the distribution is an instance of one of SciPy's classes."""
        cls: type = type(self.distribution)
        return bool(get_scipy_class_names(cls))

    def __call__(self, block: Array) -> Floats:
        row_count = len(block)
        if row_count == 0:
            return np.empty(0)
        try:
            with np.errstate(divide="ignore"):  # A density of zero is valid.
                result = self.evaluate(block)
            values = np.asarray(np.ma.filled(result, -np.inf) if is_masked(result) else result)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"{self.label} raised {type(error).__name__}: {error}") from error

        if values.dtype.kind not in "fiu":
            raise TypeError(f"{self.label} must return real log-densities, not {values.dtype}")
        is_squeezed = row_count == 1 and values.ndim == 0
        is_column = values.shape == block.shape == (row_count, 1)
        if not (values.shape == (row_count,) or is_squeezed or is_column):
            raise ValueError(
                f"{self.label} returned shape {values.shape} for observations of shape "
                f"{block.shape}; expected one log-density for each, shape ({row_count},)"
            )
        return values.astype(np.float64, copy=False).reshape(row_count)


def as_observations(X: Any, argument: str = "X") -> Array:
    """Return an array of any dtype whose first axis counts observations.

    A missing value of a table is NaN in a numeric column, and None in any other.
    """
    observations = as_unmasked(X, argument)
    require_rows(observations, argument)
    return observations


def require_rows(observations: Array, argument: str) -> None:
    """Raise ValueError if `observations` is a scalar."""
    if observations.ndim == 0:
        raise ValueError(f"{argument} must have one entry for each observation, but is a scalar")


def as_log_densities(
    distributions: Distributions,
) -> tuple[tuple[Hashable, ...] | None, list[LogDensity]]:
    """Return the names, if there are any, and a log-density for each distribution."""
    names = None
    if (named_values := as_named_values(distributions, "distributions")) is not None:
        names = tuple(list_names(named_values.names))
        named = list(zip(names, named_values.values, strict=True))
    elif isinstance(distributions, Iterable) and not isinstance(distributions, (str, set)):
        named = list(enumerate(distributions))
    else:
        raise TypeError(
            "distributions must be a sequence, or a mapping from names, "
            f"not {type(distributions).__name__}"
        )
    if not named:
        raise ValueError("distributions is empty")

    densities = [_build_log_density(each, f"distributions[{name!r}]") for name, each in named]
    first_labels = {density.discrete: density.label for density in reversed(densities)}
    if True in first_labels and False in first_labels:
        raise ValueError(
            f"{first_labels[True]} is discrete and {first_labels[False]} is continuous; a "
            "probability and a density share no dominating measure, so they cannot be compared"
        )
    return names, densities


def _build_log_density(distribution: Any, label: str) -> LogDensity:
    cls: type = type(distribution)
    class_names = get_scipy_class_names(cls)
    # New-style SciPy distributions have both methods, of which only one is meaningful.
    discrete = not (_DISCRETE_CLASSES.isdisjoint(class_names) and hasattr(distribution, "logpdf"))
    method = getattr(distribution, "logpmf" if discrete else "logpdf", None)
    if method is None:
        if not callable(distribution):
            raise TypeError(
                f"{label} must have a logpdf or logpmf method, or be a function, "
                f"but is a {cls.__name__}"
            )
        return LogDensity(distribution, label, None, partial(_call_on_copy, distribution))
    if not class_names:
        return LogDensity(distribution, label, discrete, partial(_call_on_copy, method))
    evaluate = partial(select_adapter(cls), distribution, method)
    return LogDensity(distribution, label, discrete, evaluate)


def _call_on_copy(function: Method, block: Array) -> Any:
    """Call `function` on a copy of `block`, with narrow numbers widened to 64 bits."""
    kind = block.dtype.kind
    if kind in "fiu" and block.dtype.itemsize < 8:
        return function(block.astype(np.float64 if kind == "f" else np.int64))
    return function(block.copy())
