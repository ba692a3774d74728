"""The constraints that need the core's general flow model."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._errors import InfeasibleError
from .._names import Names
from .arrays import Array, Floats, Ints, as_unmasked, require_real
from .constraints import Quotas, is_minimized
from .groups import as_groups, compute_group_bounds
from .joint_limits import JointBounds, as_joint_limits
from .limits import Shape, as_number, as_weight_limits, check_shape, convert_counts

# An int64 array of this many labels needs more memory than a 64-bit process can address.
_MAX_LABEL_COUNT = 2**56


@dataclass(slots=True)
class Network:
    """The constraints beyond a hard bound on each category. The core reads them by name.

    Limits are int64, or float64 for rows with real weights.
    """

    #: The number of distinct labels of each row.
    label_counts: Ints | None = None
    #: Each category's penalty for a row above its upper bound. Infinity keeps that bound hard.
    excess_costs: Floats | None = None
    #: The same for a row below its lower bound.
    deficit_costs: Floats | None = None
    penalty_exponent: float = 1.0
    minimizes_rejected: bool = False
    minimizes_deficit: bool = False
    minimizes_excess: bool = False
    joint_limits: list[JointBounds] = field(default_factory=list)
    #: The group index of each row.
    groups: Ints | None = None
    #: The bounds for each group and category, in row-major order.
    group_lower: Array | None = None
    group_upper: Array | None = None
    group_names: tuple[Hashable, ...] = ()

    @property
    def is_empty(self) -> bool:
        """Whether there is no constraint, so that the core's basic model is enough."""
        has_array = self.label_counts is not None or self.groups is not None
        return not (has_array or self.joint_limits or self.has_penalty)

    @property
    def has_penalty(self) -> bool:
        """Whether some limit is soft, or some count is minimized before the cost."""
        is_soft = self.deficit_costs is not None or self.excess_costs is not None
        return is_soft or self.minimizes_rejected or self.minimizes_deficit or self.minimizes_excess


def build_network(
    quotas: Quotas, shape: Shape, names: Names, supplies: Array | None = None
) -> Network | None:
    """Return the constraints that need the general model, or None if there are none.

    `supplies` is from `as_label_counts`, or holds each row's weight as float64.
    """
    is_weighted = supplies is not None and supplies.dtype.kind == "f"
    network = Network(penalty_exponent=_as_exponent(quotas.penalty_exponent))
    if supplies is not None and not is_weighted and np.count_nonzero(supplies != 1):
        network.label_counts = supplies
    network.minimizes_rejected = is_minimized(quotas.reject, "reject")
    network.minimizes_deficit = is_minimized(quotas.deficit_cost, "deficit_cost")
    network.minimizes_excess = is_minimized(quotas.excess_cost, "excess_cost")
    network.deficit_costs = _as_penalties(quotas.deficit_cost, shape, names, "deficit_cost")
    network.excess_costs = _as_penalties(quotas.excess_cost, shape, names, "excess_cost")
    if quotas.joint_limits is not None:
        network.joint_limits = as_joint_limits(quotas.joint_limits, shape[-1], names, is_weighted)
    _check_group_arguments(quotas)
    if quotas.groups is not None:
        groups = as_groups(quotas.groups, shape[-2], names)
        lower, upper = compute_group_bounds(quotas, groups, shape, names, supplies)
        network.groups, network.group_names = groups
        network.group_lower, network.group_upper = lower.ravel(), upper.ravel()
    return None if network.is_empty else network


def as_label_counts(quotas: Quotas, shape: Shape, names: Names) -> tuple[Ints, int]:
    """Return the number of labels of each row, and the number of columns of `labels`."""
    argument, (row_count, category_count) = "labels_per_row", shape
    array = as_unmasked(names.align_to_rows(quotas.labels_per_row, row_count, argument), argument)
    array = require_real(array, argument)
    check_shape(array, (row_count,), argument, names.row_noun())
    counts = convert_counts(
        array, argument, lambda index: f"{argument}[{names.row(index[0])}]" if index else argument
    )
    label_width = int(counts.max(initial=0))
    counts = counts if counts.ndim else counts.repeat(row_count)
    if quotas.reject is None and (rows := np.flatnonzero(counts > category_count)).size:
        row = int(rows[0])
        raise InfeasibleError(
            f"{names.row_noun()} {names.row(row)} needs {counts[row]} distinct labels, "
            f"but there are only {category_count} categories",
            rows,
            range(category_count),
        )
    if label_width * row_count > _MAX_LABEL_COUNT:
        raise MemoryError(f"{argument} gives labels of shape ({row_count}, {label_width})")
    return counts, label_width


def _as_penalties(value: Any, shape: Shape, names: Names, argument: str) -> Floats | None:
    """Return each category's penalty, or None if none is a finite number."""
    if value is None or isinstance(value, str):
        return None
    penalties = as_weight_limits(value, shape, names, argument, is_upper_bound=True)
    return penalties if np.isfinite(penalties).any() else None


def _as_exponent(value: Any) -> float:
    exponent = float(value if type(value) is int else as_number(value, "penalty_exponent"))
    if not 1 <= exponent < np.inf:
        raise ValueError(f"penalty_exponent must be finite and at least 1, not {value}")
    return exponent


def _check_group_arguments(quotas: Quotas) -> None:
    has_range = quotas.group_min_counts is not None or quotas.group_max_counts is not None
    has_counts = quotas.group_counts is not None
    if has_counts and has_range:
        raise ValueError("give only one of group_counts, and group_min_counts or group_max_counts")
    if quotas.groups is None and (has_counts or has_range):
        raise ValueError("group_counts, group_min_counts and group_max_counts need groups")
    if quotas.groups is not None and not (has_counts or has_range):
        raise ValueError("groups needs group_counts, group_min_counts or group_max_counts")
