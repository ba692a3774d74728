"""How many labels `match` will get wrong, known before any data is collected.

`separation` says how far apart the distributions are, `error_bounds` bounds the errors, and
`simulate` draws them. `mismatch_fraction` and `excess_risk` score labels against a known truth.
"""

from ._bounds import ErrorBounds, error_bounds
from ._losses import excess_risk, mismatch_fraction
from ._separation import SeparationEstimate, estimate_separation, separation
from ._simulation import Simulation, simulate

__all__ = [
    "ErrorBounds",
    "SeparationEstimate",
    "Simulation",
    "error_bounds",
    "estimate_separation",
    "excess_risk",
    "mismatch_fraction",
    "separation",
    "simulate",
]
