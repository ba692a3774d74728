"""Small random problems with any combination of constraints, as a reference model and arguments."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, inf

import numpy as np
from hypothesis import strategies as st

import quotamatch as qm
from problems import to_sparse
from reference import Model

# The reference gets these exact values, and the solver their nearest floats. So sums that tie only
# up to rounding must count as ties.
ENTRY_SETS = [
    [0, 1],
    range(-3, 4),
    range(1000),
    [Fraction(tenths, 10) for tenths in range(8)],
    [10**12 + offset for offset in range(4)],
    [0, 1, 2, 3, 2**50],
    [0, 1, 2, 2**106],
]


@dataclass
class Case:
    model: Model
    #: The keyword arguments of `assign` that stand for `model`.
    arguments: dict
    is_sparse: bool

    @property
    def array(self):
        shape = len(self.model.cost), len(self.model.lower)
        return np.array(self.model.cost, float).reshape(shape)

    @property
    def cost(self):
        return to_sparse(self.array) if self.is_sparse else self.array

    def list_labels(self, labels):
        """Return the labels of a result as the reference takes them."""
        rows = np.asarray(labels).tolist()
        if "labels_per_row" not in self.arguments:
            return [(label,) for label in rows]
        pairs = list(zip(rows, self.model.label_counts, strict=True))
        assert all(set(row[count:]) <= {-1} for row, count in pairs), "the padding is not -1"
        return [tuple(row[:count]) for row, count in pairs]

    def build_labels(self, rows):
        """The inverse of `list_labels`."""
        if "labels_per_row" not in self.arguments:
            return np.array([label for (label,) in rows], np.int64)
        width = int(np.max(self.arguments["labels_per_row"], initial=0))
        padded = [[*row, *[-1] * (width - len(row))] for row in rows]
        return np.array(padded, np.int64).reshape(len(rows), width)


def cases(has_revision=False):
    randoms = st.randoms(use_true_random=True)
    return randoms.map(lambda random: CaseBuilder(random).build(has_revision))


class CaseBuilder:
    """Draws limits around the counts of one random labelling, so that most cases are feasible."""

    def __init__(self, random):
        self.random = random
        self.row_count = random.choice([0, 1, 2, 3, 4, 4, 5, 5, 6])
        self.column_count = random.choice([1, 2, 3, 3, 4])
        self.entries = random.choice(ENTRY_SETS)
        self.arguments = {"maximize": self.flip(0.3)}
        self.forbidden = -inf if self.arguments["maximize"] else inf
        self.forbidden_share = random.choice([0, 0, 0.2])
        cost = [self.draw_entries(self.column_count) for _ in range(self.row_count)]
        limits = [0] * self.column_count, [inf] * self.column_count
        self.model = Model(cost, *limits, [1] * self.row_count, self.arguments["maximize"])

    def build(self, has_revision):
        for probability, add_constraint in [(0.4, self.add_labels), (0.4, self.add_reject)]:
            if self.flip(probability):
                add_constraint()
        self.labels = self.draw_labels()
        for probability, add_constraint in [
            (0.3, self.add_groups),
            (0.3, self.add_joint_limits),
            (0.5, self.add_penalties),
            (1, self.add_limits),
            (0.4 * has_revision, self.add_fixed_labels),
            (0.8 * has_revision, self.add_previous_labels),
        ]:
            if self.flip(probability):
                add_constraint()
        return Case(self.model, self.arguments, self.flip(0.4))

    def flip(self, probability):
        return self.random.random() < probability

    def draw_entries(self, count):
        return [
            self.forbidden if self.flip(self.forbidden_share) else self.random.choice(self.entries)
            for _ in range(count)
        ]

    def draw_labels(self):
        model = self.model
        return [
            self.random.choice(model.list_choices(row) or [(-1,) * model.label_counts[row]])
            for row in range(self.row_count)
        ]

    def draw_bounds(self, count):
        lower = max(count - self.random.choice([-1, 0, 0, 0, 1, 1, 2, 9]), 0)
        return lower, max(count + self.random.choice([-1, 0, 0, 0, 1, 1, 2, inf]), lower)

    def add_labels(self):
        max_count = self.column_count + self.flip(0.1)
        if self.flip(0.5):
            self.arguments["labels_per_row"] = count = self.random.randint(1, min(max_count, 3))
            self.model.label_counts = [count] * self.row_count
        else:
            counts = [self.random.randint(0, max_count) for _ in range(self.row_count)]
            self.arguments["labels_per_row"] = self.model.label_counts = counts

    def add_reject(self):
        if self.flip(0.4):
            self.arguments["reject"] = self.model.reject = "minimize"
        else:
            self.model.reject = self.draw_entries(self.row_count)
            self.arguments["reject"] = list(map(float, self.model.reject))

    def add_groups(self):
        names = ["b", "a", "c"][: self.random.randint(1, 3 if self.row_count < 5 else 2)]
        groups = [self.random.choice(names) for _ in range(self.row_count)]
        self.arguments["groups"] = self.model.groups = groups
        counts = Counter((g, j) for g, row in zip(groups, self.labels, strict=True) for j in row)
        leaves = [(group, j) for group in sorted(set(groups)) for j in range(self.column_count)]
        is_exact = self.flip(0.3)
        self.model.group_limits = {
            leaf: (counts[leaf],) * 2 if is_exact else self.draw_bounds(counts[leaf])
            for leaf in leaves
        }
        table = np.reshape(list(self.model.group_limits.values()), (-1, self.column_count, 2))
        if is_exact:
            self.arguments["group_counts"] = table[..., 0]
        else:
            self.arguments |= {"group_min_counts": table[..., 0], "group_max_counts": table[..., 1]}

    def add_joint_limits(self):
        counts = Counter(label for row in self.labels for label in row)
        sets = [self.random.sample(range(self.column_count), self.column_count)]
        for columns in sets:
            if len(columns) > 1:
                middle = self.random.randrange(1, len(columns))
                sets += [columns[:middle], columns[middle:]]
        self.model.joint_limits = [
            (columns, *self.draw_bounds(sum(counts[j] for j in columns)))
            for columns in self.random.choices(sets, k=self.random.randint(1, 3))
        ]
        self.arguments["joint_limits"] = [qm.JointLimit(*each) for each in self.model.joint_limits]

    def add_penalties(self):
        self.arguments["penalty_exponent"] = self.model.exponent = self.random.choice([1, 1, 2, 3])
        for argument in ("deficit_cost", "excess_cost"):
            if self.flip(0.3):
                self.arguments[argument] = "minimize"
                setattr(self.model, argument, "minimize")
            elif self.flip(0.7):
                choices = [0, inf, 1, *map(abs, self.entries[:4])]
                costs = self.random.choices(choices, k=self.column_count)
                self.arguments[argument] = list(map(float, costs))
                setattr(self.model, argument, costs)

    def add_limits(self):
        model, arguments = self.model, self.arguments
        # Soft limits are drawn around other labels, so that they are often violated.
        is_soft = model.deficit_cost is not None or model.excess_cost is not None
        labels = self.draw_labels() if is_soft else self.labels
        counts = [sum(j in row for row in labels) for j in range(self.column_count)]
        kind = self.random.choice(["counts", "limits", "limits", "proportions", "none"])
        if kind == "counts":
            counts = [count + (is_soft and self.flip(0.3)) for count in counts]
            arguments["counts"] = model.lower = model.upper = counts
        elif kind == "limits":
            model.lower, model.upper = map(list, zip(*map(self.draw_bounds, counts), strict=True))
            arguments |= {"min_counts": model.lower, "max_counts": model.upper}
        elif model.reject is None:
            weights = [1] * self.column_count
            if kind == "proportions":
                arguments["proportions"] = weights = [count + 1 for count in counts]
            elif "groups" in arguments or "joint_limits" in arguments:
                return
            shares = [Fraction(sum(model.label_counts) * w, sum(weights)) for w in weights]
            model.lower, model.upper = list(map(floor, shares)), list(map(ceil, shares))

    def add_fixed_labels(self):
        self.model.fixed = {
            row: tuple(self.random.sample(labels, self.random.randint(1, len(labels))))
            for row, labels in enumerate(self.labels)
            if labels and self.flip(0.3)
        }
        self.arguments["fixed_labels"] = {
            row: [None if label < 0 else label for label in labels]
            for row, labels in self.model.fixed.items()
        }

    def add_previous_labels(self):
        has_many = "labels_per_row" in self.arguments
        for row, labels in enumerate(self.draw_labels()):
            if self.flip(0.2):
                count = self.random.randint(0, self.column_count if has_many else 1)
                labels = tuple(self.random.sample(range(self.column_count), count))
            if self.flip(0.9):
                self.model.previous[row] = labels or (-1,)
        previous = {row: list(labels) for row, labels in self.model.previous.items()}
        self.arguments["previous_labels"] = previous | {self.row_count + 3: [0]}
        # A change cost must not be lost in the rounding of the entries.
        if self.flip(0.4) and max(self.entries) < 2**53:
            self.model.change_cost = self.random.choice([1, 2, abs(self.entries[1])])
            self.arguments["change_cost"] = float(self.model.change_cost)
