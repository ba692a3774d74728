"""Reduce counts, limits and proportions to a lower and an upper bound for each category."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from operator import attrgetter, itemgetter
from typing import Any, Literal, Self

import numpy as np

from .._names import Names
from .arrays import Array, Floats
from .costs import as_cost_array, as_floats, check_category_count
from .limits import (
    MAX_COUNT,
    Shape,
    as_category_values,
    as_weight_limits,
    broadcast_number,
    build_category_formatter,
    check_shape,
    fill_missing_categories,
    raise_if_any,
    repeat_count,
)
from .limits import Values as Values
from .limits import as_counts as as_counts
from .proportions import compute_share_bounds, compute_weight_shares, find_original_epsilon

#: As the cost of a rejected row, a deficit or an excess: first minimize the number of such rows.
type Minimize = Literal["minimize"]


@dataclass(slots=True)
class Quotas:
    """The constraints as the caller gave them."""

    counts: Any = None
    min_counts: Any = None
    max_counts: Any = None
    proportions: Any = None
    reject: Any = None
    labels_per_row: Any = None
    excess_cost: Any = None
    deficit_cost: Any = None
    penalty_exponent: Any = 1
    groups: Any = None
    group_counts: Any = None
    group_min_counts: Any = None
    group_max_counts: Any = None
    joint_limits: Any = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Select the constraints from the arguments of a call, by name."""
        return cls(*_get_items(arguments))

    def to_arguments(self) -> dict[str, Any]:
        """Return the constraints that are not None, by name."""
        pairs = zip(_FIELD_NAMES, _get_attributes(self), strict=True)
        return {name: value for name, value in pairs if value is not None}

    @property
    def is_basic(self) -> bool:
        """Whether there are only hard limits on each category, and a numeric `reject`."""
        return (
            self.labels_per_row is None
            and self.excess_cost is None
            and self.deficit_cost is None
            and self.groups is None
            and self.group_counts is None
            and self.group_min_counts is None
            and self.group_max_counts is None
            and self.joint_limits is None
            and type(self.penalty_exponent) is int
            and self.penalty_exponent == 1
            and not isinstance(self.reject, str)
        )

    def check_combination(self) -> None:
        """Raise `ValueError` if mutually exclusive constraints are given."""
        has_limits = self.min_counts is not None or self.max_counts is not None
        if (self.counts is not None) + (self.proportions is not None) + has_limits > 1:
            raise ValueError("give only one of counts, proportions, and min_counts or max_counts")
        if self.proportions is not None and self.reject is not None:
            raise ValueError("proportions cannot be used with reject; give counts or limits")

    def compute_bounds(
        self, shape: Shape, names: Names, supply: float | None = None
    ) -> tuple[Array, Array]:
        """Return lower and upper bounds. Only those that vary over a batch have a batch axis.

        `supply` is the number of labels, by default that of the rows, and the bounds are int64. If
        it is a float, it is the total weight of the rows, and the bounds are float64.
        """
        if self.counts is not None or self.proportions is not None:
            self.check_combination()
        category_count = shape[-1]
        check_category_count(category_count)
        if supply is None:
            supply = shape[-2]
        as_limits = as_counts if type(supply) is int else as_weight_limits
        if self.counts is not None:
            named = fill_missing_categories(self.counts, shape, names, "counts", supply)
            counts = as_limits(named, shape, names, "counts")
            return counts, counts
        if self.proportions is not None:
            return _compute_proportion_bounds(self.proportions, shape, names, supply)
        if (
            self.min_counts is None
            and self.max_counts is None
            and self.reject is None
            and self.groups is None
            and self.joint_limits is None
        ):
            if type(supply) is not int:
                shares = np.full(category_count, supply / (category_count or 1))
                return shares, shares
            share, remainder = divmod(supply, (category_count or 1))
            lower: Array = repeat_count(share, category_count)
            return lower, repeat_count(share + 1, category_count) if remainder else lower

        if self.min_counts is None:
            lower = np.zeros(category_count, type(supply))
        else:
            named = fill_missing_categories(self.min_counts, shape, names, "min_counts")
            lower = as_limits(named, shape, names, "min_counts")
        max_counts = self.max_counts
        if max_counts is None:
            max_counts = MAX_COUNT if type(supply) is int else np.inf
        return lower, as_limits(max_counts, shape, names, "max_counts", is_upper_bound=True)

    def compute_reject_costs(self, shape: Shape, names: Names, maximize: bool) -> Array | None:
        """Return the cost of rejecting each row, or None if no row may be rejected."""
        if self.reject is None:
            return None
        if is_minimized(self.reject, "reject"):
            return broadcast_number(0.0, shape[:-1])
        if type(self.reject) is float:
            return broadcast_number(self.reject, shape[:-1])
        aligned = names.align_to_rows(self.reject, shape[-2], "reject")
        reject = as_cost_array(aligned, maximize, "reject")
        check_shape(reject, shape[:-1], "reject", names.row_noun())
        reject = as_floats(reject)
        return reject if reject.shape == shape[:-1] else np.broadcast_to(reject, shape[:-1])


_FIELD_NAMES = tuple(field.name for field in fields(Quotas))
_get_items, _get_attributes = itemgetter(*_FIELD_NAMES), attrgetter(*_FIELD_NAMES)


def is_minimized(value: Any, argument: str) -> bool:
    """Return whether the cost `value` is "minimize". Any other text is an error."""
    if not isinstance(value, str):
        return False
    if value != "minimize":
        raise TypeError(f"{argument} must hold real numbers or be 'minimize', not text: {value!r}")
    return True


def as_prices(prices: Any, shape: Shape, names: Names) -> Floats | None:
    """Return the prices of a warm start."""
    if prices is None:
        return None
    array = np.array(as_category_values(prices, shape, names, "prices"), np.float64, order="C")
    formatter = build_category_formatter("prices", names)
    raise_if_any(~np.isfinite(array), array, formatter, "it must be finite")
    return array


def _compute_proportion_bounds(
    proportions: Any, shape: Shape, names: Names, supply: float
) -> tuple[Array, Array]:
    values = as_category_values(proportions, shape, names, "proportions")
    weights = np.array(values, np.float64, order="C")
    is_valid = (weights >= 0) & (weights < np.inf)
    formatter = build_category_formatter("proportions", names)
    raise_if_any(~is_valid, weights, formatter, "it must be finite and not negative")
    if type(supply) is int:
        return compute_share_bounds(weights, find_original_epsilon(proportions, values), supply)
    shares = compute_weight_shares(weights, supply)
    return shares, shares
