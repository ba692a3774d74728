"""Limits on the sum of the counts of several categories."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from .._names import Names, format_names
from .arrays import MAX_EXACT_INTEGER
from .labels import as_name_list, find_name_indices
from .limits import as_number, convert_amounts, convert_counts


class JointBounds(NamedTuple):
    """A `JointLimit` with column indices in place of names. The core reads it by attribute."""

    columns: list[int]
    lower: float
    upper: float


@dataclass(frozen=True, init=False, slots=True)
class JointLimit:
    """A hard limit on the number of rows in several categories together.

    Pass a sequence of them as `joint_limits`. Any two must be disjoint or nested.

    Parameters
    ----------
    categories : iterable of names
        The categories whose counts are summed. Unnamed categories have the names 0 to k - 1.
    min_count, max_count : number, default 0 and infinity
        The bounds on that sum.

    Examples
    --------
    >>> import quotamatch as qm
    >>> cost = [[1, 2, 5], [2, 1, 9]]
    >>> qm.assign(cost, joint_limits=[qm.JointLimit([0, 1], max_count=1)])
    Assignment(total=6, labels=[2, 1], counts=[0, 1, 1])
    """

    categories: tuple[Hashable, ...]
    min_count: float
    max_count: float

    def __init__(
        self, categories: Iterable[Hashable], min_count: float = 0, max_count: float = math.inf
    ) -> None:
        names = as_name_list(categories, "the categories of a JointLimit")
        object.__setattr__(self, "categories", tuple(names))
        object.__setattr__(self, "min_count", min_count)
        object.__setattr__(self, "max_count", max_count)


def as_joint_limits(
    value: Any, category_count: int, names: Names, is_weighted: bool
) -> list[JointBounds]:
    """Resolve the names and validate the bounds. The core checks how the sets intersect."""
    if isinstance(value, JointLimit):
        value = [value]
    if not isinstance(value, Iterable):
        raise TypeError(f"joint_limits must be a sequence of JointLimit, not {value!r:.60}")
    limits = list(value)
    for index, limit in enumerate(limits):
        if not isinstance(limit, JointLimit):
            raise TypeError(f"joint_limits[{index}] must be a JointLimit, not {limit!r:.60}")
    all_names = [name for limit in limits for name in limit.categories]
    all_columns = iter(
        find_name_indices(
            all_names, names.categories, category_count, "joint_limits", "category"
        ).tolist()
    )
    convert = convert_amounts if is_weighted else convert_counts

    def as_bound(bound: Any, argument: str, is_upper_bound: bool) -> float:
        if type(bound) is int and 0 <= bound < MAX_EXACT_INTEGER:
            return float(bound) if is_weighted else bound
        number = as_number(bound, argument)
        return convert(number, argument, lambda _: argument, is_upper_bound=is_upper_bound).item()

    bounds: list[JointBounds] = []
    for index, limit in enumerate(limits):
        argument = f"joint_limits[{index}]"
        columns = list(islice(all_columns, len(limit.categories)))
        if len(set(columns)) < len(columns):
            raise ValueError(f"{argument} repeats a category: {format_names(limit.categories)}")
        lower = as_bound(limit.min_count, f"{argument}.min_count", False)
        upper = as_bound(limit.max_count, f"{argument}.max_count", True)
        bounds.append(JointBounds(columns, lower, upper))
    return bounds
