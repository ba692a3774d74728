"""A reference solver: dynamic programming in exact arithmetic over the vectors of counts."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations
from math import inf
from typing import NamedTuple


def solve(cost, lower, upper, maximize=False, reject=None):
    """Return the optimal total and labels that attain it, or None if no labels are feasible."""
    sign = -1 if maximize else 1
    best = {(0,) * len(lower): (Fraction(0), ())}
    for i, row in enumerate(cost):
        choices = list(enumerate(row)) + ([] if reject is None else [(-1, reject[i])])
        extended = {}
        for counts, (total, labels) in best.items():
            for label, entry in choices:
                if abs(entry) != inf:
                    after = tuple(count + (j == label) for j, count in enumerate(counts))
                    candidate = total + sign * Fraction(entry), (*labels, label)
                    extended[after] = min(candidate, extended.get(after, candidate))
        best = {counts: state for counts, state in extended.items() if is_dominated(counts, upper)}
    states = [state for counts, state in best.items() if is_dominated(lower, counts)]
    return (sign * min(states)[0], min(states)[1]) if states else None


def is_dominated(smaller, larger):
    return all(a <= b for a, b in zip(smaller, larger, strict=True))


def get_chosen_costs(cost, labels, reject=None):
    """Return the cost that each row incurs."""
    return [reject[i] if label == -1 else cost[i][label] for i, label in enumerate(labels)]


def compute_total(cost, labels, reject=None):
    return sum(map(Fraction, get_chosen_costs(cost, labels, reject)), Fraction(0))


def is_feasible(cost, labels, lower, upper, reject=None):
    allowed = range(0 if reject is None else -1, len(lower))
    counts = [list(labels).count(j) for j in range(len(lower))]
    return (
        len(labels) == len(cost)
        and all(label in allowed for label in labels)
        and all(abs(entry) != inf for entry in get_chosen_costs(cost, labels, reject))
        and is_dominated(lower, counts)
        and is_dominated(counts, upper)
    )


class Objective(NamedTuple):
    """What is minimized, in order. The first three are 0 unless their cost is "minimize"."""

    rejected: int
    deficit: Fraction
    excess: Fraction
    cost: Fraction
    change_count: int


@dataclass
class Model:
    """A problem with any constraints. A row's labels are a tuple, with -1 for an unfilled one."""

    cost: list
    lower: list
    upper: list
    label_counts: list
    maximize: bool = False
    #: Each of these three is None, "minimize", or a list.
    reject: object = None
    deficit_cost: object = None
    excess_cost: object = None
    exponent: float = 1
    groups: list | None = None
    #: The (lower, upper) bounds by (group, category).
    group_limits: dict = field(default_factory=dict)
    #: A list of (categories, lower, upper).
    joint_limits: list = field(default_factory=list)
    #: Tuples of labels by row.
    fixed: dict = field(default_factory=dict)
    previous: dict = field(default_factory=dict)
    change_cost: Fraction = 0

    def solve(self, preferred=None):
        """Return the least `Objective`, or None. Changes are counted from `preferred`, if given."""
        best = {(): (0, 0)}
        for row in range(len(self.cost)):
            extended = {}
            for labels in self.list_choices(row):
                cost, change_count = self.evaluate_row(row, labels, preferred)
                leaves = self.list_leaves(row, labels)
                for state, (total, total_changes) in best.items():
                    after = tuple(sorted(state + leaves))
                    candidate = total + cost, total_changes + change_count
                    extended[after] = min(candidate, extended.get(after, candidate))
            best = extended
        objectives = (self.add_limits(state, *value) for state, value in best.items())
        return min(filter(None, objectives), default=None)

    def evaluate(self, all_labels, preferred=None):
        """Return the `Objective` of each row's labels, or None if they are infeasible."""
        leaves, total, total_changes = (), 0, 0
        for row, labels in enumerate(all_labels):
            if tuple(sorted(labels)) not in self.list_choices(row):
                return None
            cost, change_count = self.evaluate_row(row, labels, preferred)
            leaves += self.list_leaves(row, labels)
            total, total_changes = total + cost, total_changes + change_count
        return self.add_limits(leaves, total, total_changes)

    def list_choices(self, row):
        allowed = [j for j, entry in enumerate(self.cost[row]) if abs(entry) != inf]
        label_count = self.label_counts[row]
        can_reject = abs(self.get_cost(row, -1)) != inf
        choices = (
            (-1,) * unfilled_count + labels
            for unfilled_count in range(label_count + 1 if can_reject else 1)
            for labels in combinations(allowed, label_count - unfilled_count)
        )
        return [each for each in choices if Counter(self.fixed.get(row, ())) <= Counter(each)]

    def get_cost(self, row, label):
        """Return the cost to minimize of one label."""
        if label < 0 and not isinstance(self.reject, list):
            return inf if self.reject is None else 0
        entry = self.reject[row] if label < 0 else self.cost[row][label]
        return -entry if self.maximize else entry

    def evaluate_row(self, row, labels, preferred):
        change_count = count_changes(labels, self.previous.get(row))
        cost = sum(self.get_cost(row, label) for label in labels) + self.change_cost * change_count
        return cost, change_count if preferred is None else count_changes(labels, preferred[row])

    def list_leaves(self, row, labels):
        return tuple((self.groups[row] if self.groups else 0, label) for label in labels)

    def add_limits(self, leaves, cost, change_count):
        leaf_counts, counts = Counter(leaves), Counter(label for _, label in leaves)
        hard_limits = [(leaf_counts[leaf], *bounds) for leaf, bounds in self.group_limits.items()]
        hard_limits += [(sum(counts[j] for j in js), *bounds) for js, *bounds in self.joint_limits]
        if not all(lower <= count <= upper for count, lower, upper in hard_limits):
            return None
        minimized = [counts[-1] if self.reject == "minimize" else 0]
        for penalty, violations in (
            (self.deficit_cost, [lower - counts[j] for j, lower in enumerate(self.lower)]),
            (self.excess_cost, [counts[j] - upper for j, upper in enumerate(self.upper)]),
        ):
            powers = {j: Fraction(n**self.exponent) for j, n in enumerate(violations) if n > 0}
            minimized.append(sum(powers.values()) if penalty == "minimize" else 0)
            if penalty != "minimize":
                if any(penalty is None or penalty[j] == inf for j in powers):
                    return None
                cost += sum(penalty[j] * power for j, power in powers.items())
        return Objective(*minimized, cost, change_count)


def count_changes(labels, previous_labels):
    """Return the number of slots that differ, after padding the shorter side with -1."""
    if previous_labels is None:
        return 0
    new, old = (set(each) - {-1} for each in (labels, previous_labels))
    return max(len(new), len(old)) - len(new & old)
