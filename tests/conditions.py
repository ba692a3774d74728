"""Generators of large problems, and optimality conditions that need no second solver."""

import sys

import numpy as np

#: The documented allowance on each non-integer entry that an exchange changes, relative to it.
ENTRY_TOLERANCE = 256 * sys.float_info.epsilon
#: Prices are sums along paths, so their rounding error is relative to the largest: about 1e-13.
PRICE_PRECISION_BITS = 43
#: Beside a cost above the first value, differences below the second one are lost.
MAX_UNSCALED_COST, MIN_SCALED_DIFFERENCE = 1e295, 1e-289


def assert_optimal(cost, result, lower, upper=None, *, maximize=False, reject=None):
    """Check the labels exactly and independently of the prices, and then check the prices."""
    cost = np.asarray(cost, dtype=float)
    row_count, column_count = cost.shape
    upper = lower if upper is None else upper
    labels, counts, prices = result.labels, result.counts, result.prices
    assert labels.dtype == counts.dtype == np.int64
    assert labels.shape == (row_count,)
    assert labels.min(initial=0) >= (0 if reject is None else -1), "a label is out of range"
    assert np.array_equal(counts, np.bincount(labels[labels >= 0], minlength=column_count))
    assert np.all((lower <= counts) & (counts <= upper)), "a count is out of bounds"
    assert np.isfinite(prices).all()

    # The last node is the sink. It is also the category of the rejected rows, with price 0.
    reject = (-np.inf if maximize else np.inf) if reject is None else reject
    cost = np.column_stack([cost, np.broadcast_to(np.asarray(reject, dtype=float), row_count)])
    labels, prices = labels % (column_count + 1), np.append(prices, 0)
    chosen_costs = cost[np.arange(row_count), labels]
    assert np.isfinite(chosen_costs).all(), "a forbidden pair is used"
    assert abs(result.total - chosen_costs.sum()) <= 1e-12 * abs(chosen_costs).sum(), "wrong total"

    scale = 1 / 8 if abs(cost[np.isfinite(cost)]).max(initial=0) > MAX_UNSCALED_COST else 1
    tails, heads, *terms = find_cheapest_reassignments(-cost if maximize else cost, labels, scale)
    high, low, potentials = convert_to_integers(*terms, prices * scale)
    lengths = high + low

    # A category may keep an extra row if it is below its maximum, or lose one above its minimum.
    can_grow, can_shrink = np.flatnonzero(counts < upper), np.flatnonzero(counts > lower)
    assert not has_negative_cycle(
        np.concatenate([tails, can_grow, np.full_like(can_shrink, column_count)]),
        np.concatenate([heads, np.full_like(can_grow, column_count), can_shrink]),
        np.append(lengths, np.zeros(len(can_grow) + len(can_shrink), dtype=object)),
        initial_distances=-potentials,
    ), "an exchange improves the labels"

    assert np.all(prices[can_grow] <= 0), "a price is positive below the maximum count"
    assert np.all(prices[can_shrink] >= 0), "a price is negative above the minimum count"
    rounding = abs(potentials).max() >> PRICE_PRECISION_BITS
    reduced_costs = lengths + potentials[heads] - potentials[tails]
    assert np.all(reduced_costs >= -rounding), "the prices do not prove the labels"


def find_cheapest_reassignments(cost, labels, scale):
    """Return the arcs (tails, heads, high, low) of the k x k table of cheapest reassignments.

    The length high + low is `scale` times the least change of cost, allowances included, from
    moving one row from the tail to the head. The two terms represent it without rounding.
    """
    allowances = np.where(cost == np.floor(cost), 0, ENTRY_TOLERANCE * abs(cost)) * scale
    if scale != 1:
        allowances += MIN_SCALED_DIFFERENCE
    order = np.argsort(labels, kind="stable")
    categories, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    added = (cost * scale + allowances)[order]
    removed = (allowances - cost * scale)[order, labels[order], None]
    with np.errstate(invalid="ignore"):  # Knuth's TwoSum gives NaN for a forbidden pair.
        high = added + removed
        low = (added - (high - (high - added))) + (removed - (high - added))
    min_high = np.minimum.reduceat(high, starts)
    min_low = np.minimum.reduceat(np.where(high == min_high.repeat(sizes, 0), low, np.inf), starts)
    groups, heads = arcs = np.nonzero(np.isfinite(min_high))
    return categories[groups], heads, min_high[arcs], min_low[arcs]


def convert_to_integers(*vectors):
    """Multiply finite float vectors by one power of two, and return exact Python integers."""
    mantissas, exponents = np.frexp(np.concatenate(vectors))
    shifts = exponents - exponents.min()
    integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object) << shifts.astype(object)
    return np.split(integers, np.cumsum([len(vector) for vector in vectors[:-1]]))


def has_negative_cycle(tails, heads, lengths, initial_distances):
    """Run Bellman-Ford. `initial_distances` affect only the number of passes."""
    distances = initial_distances.copy()
    is_updated = np.ones(len(distances), bool)
    for _ in range(len(distances)):
        arcs = np.flatnonzero(is_updated[tails])
        previous = distances.copy()
        np.minimum.at(distances, heads[arcs], previous[tails[arcs]] + lengths[arcs])
        is_updated = distances != previous
        if not is_updated.any():
            return False
    return True


def compute_equal_counts(row_count, column_count):
    return np.bincount(np.arange(row_count) % column_count, minlength=column_count)


def draw_geometric(rng, row_count, column_count):
    points, centers = rng.random((row_count, 1, 2)), rng.random((column_count, 2))
    return ((points - centers) ** 2).sum(axis=2)


def draw_line(rng, row_count, column_count):
    return (rng.normal(size=(row_count, 1)) - np.linspace(-1, 3, column_count)) ** 2


def draw_forbidden(rng, row_count, column_count):
    cost = np.where(
        rng.random((row_count, column_count)) < 0.5, np.inf, rng.random((row_count, column_count))
    )
    cost[np.arange(row_count), np.arange(row_count) % column_count] = (
        2  # Equal counts stay feasible.
    )
    return cost


FAMILIES = {
    "uniform": lambda rng, row_count, column_count: rng.random((row_count, column_count)),
    "geometric": draw_geometric,
    "line": draw_line,
    "sorted": lambda rng, row_count, column_count: (c := draw_line(rng, row_count, column_count))[
        np.argsort(c[:, 0])
    ],
    "ratings": lambda rng, row_count, column_count: (
        rng.integers(0, 5, (row_count, column_count)) + 0.0
    ),
    "repeated": lambda rng, row_count, column_count: rng.random((7, column_count))[
        rng.integers(0, 7, row_count)
    ],
    "cents": lambda rng, row_count, column_count: rng.random((row_count, column_count)).round(2),
    "outer": lambda rng, row_count, column_count: np.outer(
        rng.random(row_count), rng.random(column_count)
    ),
    "constant": lambda rng, row_count, column_count: np.full((row_count, column_count), 0.1),
    "biased": lambda rng, row_count, column_count: (
        rng.random((row_count, column_count)) + 100 * np.arange(column_count)
    ),
    "forbidden": draw_forbidden,
}
