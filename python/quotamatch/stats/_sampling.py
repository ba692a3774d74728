"""Draw observations from one distribution."""

from typing import Any

import numpy as np

from .._distributions.log_densities import LogDensity
from .._inputs.arrays import Array


def draw_observations(density: LogDensity, size: int, rng: np.random.Generator) -> Array:
    """Return `size` observations along the first axis."""
    source: Any = density.distribution
    if not any(hasattr(source, method) for method in ("rvs", "sample", "resample")):
        raise TypeError(
            f"{density.label} cannot be sampled: "
            "it needs a method rvs(size=, random_state=) or sample(size, rng=)"
        )
    requested = max(size, 2)  # SciPy squeezes a single draw.
    try:
        with np.errstate(over="ignore", divide="ignore"):  # A heavy tail can overflow.
            if hasattr(source, "rvs"):
                draws = np.asarray(source.rvs(size=requested, random_state=rng))
            elif hasattr(source, "sample"):
                draws = np.asarray(source.sample(requested, rng=rng))
            else:
                draws = np.asarray(source.resample(requested, seed=rng)).T
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"sampling {density.label} raised {type(error).__name__}: {error}"
        ) from error
    if draws.shape[:1] != (requested,):
        raise ValueError(f"{density.label} returned shape {draws.shape} for {requested} draws")
    return draws[:size]
