"""Exact minimum-cost labelling of N rows into k categories under quotas.

`assign` labels the rows of a cost matrix, `match` labels observations by the distribution that
they came from, and `verify` checks any labels for feasibility and optimality. The submodules
`stats`, `cluster`, `ot`, `plot` and `paper` are imported on first use.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ._api.assign import assign, match
from ._api.batch import assign_batch, match_batch
from ._api.explain import MoveExplanation, explain_move
from ._api.linear_sum_assignment import linear_sum_assignment, linear_sum_assignment_batch
from ._api.pivot import pivot_costs
from ._api.plan import RoundedPlan, TransportPlan
from ._api.posterior import Posterior, compute_posterior
from ._api.transport import solve_transport
from ._api.verify import Verdict, verify
from ._core import SolveStats
from ._core import __version__ as __version__
from ._errors import InfeasibleError
from ._inputs.joint_limits import JointLimit
from ._inputs.pairwise import PairwiseCost
from ._inputs.pivoted import PivotedCosts
from ._result import Assignment, BatchAssignment

__all__ = [
    "Assignment",
    "BatchAssignment",
    "InfeasibleError",
    "JointLimit",
    "MoveExplanation",
    "PairwiseCost",
    "PivotedCosts",
    "Posterior",
    "RoundedPlan",
    "SolveStats",
    "TransportPlan",
    "Verdict",
    "assign",
    "assign_batch",
    "compute_posterior",
    "explain_move",
    "linear_sum_assignment",
    "linear_sum_assignment_batch",
    "match",
    "match_batch",
    "pivot_costs",
    "solve_transport",
    "verify",
]

_SUBMODULES = ("cluster", "ot", "paper", "plot", "stats")

if TYPE_CHECKING:
    from . import cluster as cluster
    from . import ot as ot
    from . import paper as paper
    from . import plot as plot
    from . import stats as stats
else:

    def __getattr__(name: str) -> ModuleType:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
