"""A distribution that hides its SciPy type."""

from quotamatch._distributions.log_densities import as_log_densities


class Opaque:
    """A user-defined distribution, with only a log-density and a sampler."""

    def __init__(self, distribution):
        _, (self.logpdf,) = as_log_densities([distribution])
        self.rvs = distribution.rvs
