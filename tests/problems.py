"""Small random problems, with their optima from the reference."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import reference

EPSILON = Fraction(sys.float_info.epsilon)
#: The allowance for rounding, relative to the non-integer entries that differ from an optimum.
RELATIVE_TOLERANCE = 64 * EPSILON

INTEGER_COSTS = [st.integers(0, 1), st.integers(-3, 3), st.integers(-(10**12), 10**12)]
FLOAT_COSTS = [
    st.integers(-300, 300).map(lambda cents: cents / 100),
    st.floats(-1e6, 1e6),
    st.floats(0, 1) | st.sampled_from([1e-12, 1e6, 1e32, -1e32, 1e300]),
]
#: Python integers that float64 cannot represent.
LARGE_INTEGER_COSTS = [
    st.integers(0, 9) | st.just(2**63 - 1),
    st.integers(0, 9) | st.sampled_from([2**63 - 1, 2**62 + 1, -(2**63)]),
    st.integers(2**60, 2**60 + 9),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(2**64 - 9, 2**64 - 1) | st.integers(0, 9),
    st.tuples(*[st.integers(-2, 2)] * 3).map(lambda d: d[0] * 10**60 + d[1] * 10**30 + d[2]),
]
#: Non-integers beside integers that float64 cannot represent.
MIXED_COSTS = [
    st.integers(0, 9).map(lambda tenths: tenths / 10) | st.sampled_from([2**60 + 1, -(2**70) - 1]),
    st.floats(-1, 1) | st.integers(2**60, 2**60 + 9),
    st.sampled_from([1e-300, 3e-300, 0.1, 10**300, 10**300 + 1]),
]


@dataclass
class Problem:
    cost: list
    column_count: int
    maximize: bool
    #: The keyword arguments that stand for `lower`, `upper` and `reject`.
    quotas: dict
    lower: list
    upper: list
    reject: list | None

    @property
    def forbidden(self):
        return -math.inf if self.maximize else math.inf

    @property
    def arguments(self):
        return {"maximize": self.maximize, **self.quotas}

    @property
    def array(self):
        return np.array(self.cost, dtype=float).reshape(len(self.cost), self.column_count)

    @property
    def sparse(self):
        return to_sparse(self.array)

    @cached_property
    def optimum(self):
        return reference.solve(self.cost, self.lower, self.upper, self.maximize, self.reject)

    def is_feasible(self, labels):
        return reference.is_feasible(self.cost, labels, self.lower, self.upper, self.reject)

    def compute_total(self, labels):
        return reference.compute_total(self.cost, labels, self.reject)

    def check_labels(self, labels):
        labels = list(map(int, labels))
        assert self.is_feasible(labels), "the labels are infeasible"
        optimal_total, optimal_labels = self.optimum
        allowance = sum(
            compute_allowance(self.get_cost(row, label))
            for row, pair in enumerate(zip(labels, optimal_labels, strict=True))
            for label in pair
            if pair[0] != pair[1]
        )
        gap = abs(self.compute_total(labels) - optimal_total)
        assert gap <= allowance, "the labels are suboptimal"

    def check_prices(self, result):
        """Check complementary slackness in exact arithmetic, up to the rounding of each price."""
        prices = [*map(Fraction, result.prices.tolist()), Fraction()]
        for price, count, lower, upper in zip(
            result.prices, result.counts, self.lower, self.upper, strict=True
        ):
            assert (price <= 0 or count == upper) and (price >= 0 or count == lower), "wrong sign"
        sign = -1 if self.maximize else 1
        for row, label in enumerate(result.labels.tolist()):
            for other in range(0 if self.reject is None else -1, self.column_count):
                costs = self.get_cost(row, label), self.get_cost(row, other)
                if costs[1] != self.forbidden:
                    change = sign * (Fraction(costs[1]) - Fraction(costs[0]))
                    rounding = (abs(prices[label]) + abs(prices[other])) * 4 * EPSILON
                    allowance = rounding + sum(map(compute_allowance, costs))
                    reduced_cost = change + prices[other] - prices[label]
                    assert reduced_cost >= -allowance, "the prices do not prove the labels"

    def check_result(self, result):
        labels = result.labels.tolist()
        self.check_labels(labels)
        assert result.counts.tolist() == [labels.count(j) for j in range(self.column_count)]
        magnitude = sum(abs(Fraction(self.get_cost(*pair))) for pair in enumerate(labels))
        error = abs(Fraction(result.total) - self.compute_total(labels))
        assert error <= RELATIVE_TOLERANCE * magnitude, "wrong total"

    def get_cost(self, row, label):
        return self.reject[row] if label == -1 else self.cost[row][label]


def compute_allowance(cost):
    return 0 if Fraction(cost).is_integer() else RELATIVE_TOLERANCE * abs(Fraction(cost))


def to_sparse(dense):
    """Store every finite entry, zeros included."""
    where = np.nonzero(~np.isinf(dense))
    return sparse.csr_array((dense[where], where), shape=dense.shape)


def build_lookups(scores):
    """Return distributions under which observation i has row i of `scores`."""
    return [lambda rows, column=column: column[rows] for column in scores.T]


def fixed_length_lists(elements, length):
    return st.lists(elements, min_size=length, max_size=length)


@st.composite
def problems(
    draw, entry_strategies=INTEGER_COSTS + FLOAT_COSTS, quotas=None, shape=None, maximize=None
):
    row_count, column_count = shape or (draw(st.integers(0, 9)), draw(st.integers(1, 5)))
    maximize = draw(st.booleans()) if maximize is None else maximize
    kind = quotas or draw(st.sampled_from(["counts", "limits", "proportions", "none"]))
    entry = draw(st.sampled_from(entry_strategies))
    if draw(st.booleans()):
        forbidden = -math.inf if maximize else math.inf
        entry = st.tuples(entry, st.integers(0, 3)).map(lambda x: forbidden if x[1] == 3 else x[0])
    cost = draw(fixed_length_lists(fixed_length_lists(entry, column_count), row_count))

    arguments, reject = {}, None
    if quotas is None and kind != "proportions" and draw(st.booleans()):
        arguments["reject"] = draw(entry | fixed_length_lists(entry, row_count))
        reject = (
            arguments["reject"]
            if isinstance(arguments["reject"], list)
            else [arguments["reject"]] * row_count
        )

    # Limits lie around the counts of some labelling, so that most problems are feasible.
    labels = draw(
        fixed_length_lists(st.integers(0 if reject is None else -1, column_count - 1), row_count)
    )
    counts = [labels.count(j) for j in range(column_count)]
    lower, upper = [0] * column_count, [row_count] * column_count
    if kind == "counts":
        lower = upper = arguments["counts"] = counts
    elif kind == "limits":
        sides = draw(st.sampled_from(["min", "max", "min max"]))
        if "min" in sides:
            lower = arguments["min_counts"] = [max(n - draw(st.integers(-1, 3)), 0) for n in counts]
        if "max" in sides:
            upper = arguments["max_counts"] = [max(n + draw(st.integers(-1, 3)), 0) for n in counts]
    elif reject is None:
        weights = [1] * column_count
        if kind == "proportions":
            weights = arguments["proportions"] = draw(
                fixed_length_lists(st.integers(0, 7), column_count).filter(any)
            )
        shares = [Fraction(row_count * weight, sum(weights)) for weight in weights]
        lower, upper = list(map(math.floor, shares)), list(map(math.ceil, shares))
    return Problem(cost, column_count, maximize, arguments, lower, upper, reject)


@st.composite
def matchings(draw, entry_strategies=INTEGER_COSTS + FLOAT_COSTS, shape=None, maximize=None):
    """One-to-one problems with no more rows than columns."""
    row_count, column_count = shape or sorted(draw(fixed_length_lists(st.integers(1, 6), 2)))
    drawn = draw(problems(entry_strategies, "none", (row_count, column_count), maximize))
    return Problem(
        drawn.cost, column_count, drawn.maximize, {}, [0] * column_count, [1] * column_count, None
    )
