"""`solve_transport` and its plan."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

import quotamatch as qm
import reference
from quotamatch._backends.native import FORCED_STRATEGY
from transport_checks import (
    check_balanced_plan,
    check_flows,
    check_forest,
    check_limits,
    check_prices,
    solve_exactly,
    solve_linear_program,
)

STRATEGIES = [None, "simplex", "screening", "candidates"]
SEEDS = st.integers(0, 2**32)


def draw_constrained_problem(rng, row_count, category_count):
    """Return costs, weights and a random combination of constraints, which is usually feasible."""
    shape = row_count, category_count
    cost = rng.random(shape) if rng.random() < 0.5 else rng.integers(3, size=shape) * 1.0
    cost[rng.random(shape) < rng.choice([0, 0.2])] = np.inf
    is_integral = rng.random() < 0.4
    convert = np.ceil if is_integral else np.asarray
    weights = convert(rng.lognormal(size=row_count)) * (rng.random(row_count) < 0.9)
    amounts = weights[:, None] * rng.dirichlet(np.ones(category_count), row_count)

    def draw_limits(counts):
        lower, upper = (counts * rng.choice(x, np.shape(counts)) for x in ([0, 0.6], [1.1, 3]))
        return convert(lower), convert(upper)

    constraints = dict(zip(["min_counts", "max_counts"], draw_limits(amounts.sum(0)), strict=True))
    if rng.random() < 0.3:
        constraints = {"counts": convert(amounts.sum(0))}
    if rng.random() < 0.3:
        constraints["reject"] = 2 * rng.random(row_count)
    for name in "excess_cost", "deficit_cost":
        if rng.random() < 0.25:
            constraints[name] = rng.choice([0, 0.2, 1, np.inf], category_count)
    if rng.random() < 0.3:
        sizes = {1 + category_count // 2, 1 + category_count // 4}
        constraints["joint_limits"] = [
            qm.JointLimit(range(size), *map(float, draw_limits(amounts[:, :size].sum())))
            for size in sizes
        ]
    if rng.random() < 0.3:
        groups = rng.integers(3, size=row_count)
        table = np.array([amounts[groups == group].sum(0) for group in np.unique(groups)])
        names = "groups", "group_min_counts", "group_max_counts"
        constraints |= dict(zip(names, (groups, *draw_limits(table)), strict=True))
    return cost, weights, constraints


@st.composite
def draw_small_problem(draw, entries, weights):
    shape = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    return (
        draw(arrays(float, shape, elements=entries)),
        draw(arrays(float, shape[0], elements=weights)),
        draw(arrays(float, shape[1], elements=weights)),
    )


@given(
    draw_small_problem(st.sampled_from([-2, 0, 1, 3, np.inf]), st.integers(0, 3)),
    st.sampled_from(STRATEGIES),
    st.none() | st.just(2.0),
    st.booleans(),
)
def test_integer_weights_equal_repeated_rows(problem, strategy, reject, maximize):
    cost, weights, lower = (problem[0], *(x.astype(int) for x in problem[1:]))
    cost, upper = -cost if maximize else cost, lower + 2
    rejects = None if reject is None else [reject] * weights.sum()
    expected = reference.solve(cost.repeat(weights, axis=0), lower, upper, maximize, rejects)
    arguments = {"min_counts": lower, "max_counts": upper, "reject": reject, "maximize": maximize}
    with FORCED_STRATEGY.set(strategy):
        if expected is None:
            with pytest.raises(qm.InfeasibleError):
                qm.solve_transport(cost, weights, **arguments)
            return
        plan = qm.solve_transport(cost, weights, **arguments)
    assert plan.total == expected[0]
    assert plan.amounts.dtype == plan.counts.dtype == np.int64
    check_flows(plan, weights)
    check_forest(plan)


@given(draw_small_problem(st.floats(0, 100), st.floats(1e-6, 1e6)), st.sampled_from(STRATEGIES))
def test_real_weights_equal_exact_fractions(problem, strategy):
    cost, weights, shares = problem
    with FORCED_STRATEGY.set(strategy):
        plan = qm.solve_transport(cost, weights, proportions=shares)
    tolerance = 1e-13 * weights.sum() * cost.max() + 1e-300
    assert abs(plan.total - solve_exactly(cost, weights, shares)) <= tolerance
    check_balanced_plan(plan, cost, weights, shares * (weights.sum() / shares.sum()))


@given(SEEDS, st.integers(1, 24), st.integers(1, 9), st.sampled_from(STRATEGIES), st.booleans())
def test_constraints_equal_linear_program(seed, row_count, category_count, strategy, is_sparse):
    rng = np.random.default_rng(seed)
    cost, weights, constraints = draw_constrained_problem(rng, row_count, category_count)
    expected = solve_linear_program(cost, weights, **constraints)
    allowed = np.isfinite(cost).nonzero()
    matrix = scipy.sparse.csr_array((cost[allowed], allowed), cost.shape) if is_sparse else cost
    with FORCED_STRATEGY.set(strategy):
        if expected is None:
            with pytest.raises(qm.InfeasibleError):
                qm.solve_transport(matrix, weights, **constraints)
            return
        plan = qm.solve_transport(matrix, weights, **constraints)
    assert plan.total == pytest.approx(expected, rel=1e-7, abs=1e-7)
    check_flows(plan, weights)
    check_limits(plan.to_sparse().toarray(), constraints, 1e-12 * weights.sum())
    check_prices(plan, cost, constraints.get("reject"), constraints.get("groups"))
    if "groups" not in constraints:
        check_forest(plan)


COSTS = {
    "plane": lambda n, k, rng: cdist(rng.normal(size=(n, 2)), rng.random((k, 2)), "sqeuclidean"),
    "line": lambda n, k, rng: abs(rng.normal(size=(n, 1)) - np.linspace(-2, 2, k)),
    "constant": lambda n, k, rng: np.ones((n, k)),
    "additive": lambda n, k, rng: rng.random((n, 1)) + rng.random(k),
    "binary": lambda n, k, rng: 1.0 * (rng.random((n, k)) > 0.03),
    "sentinel": lambda n, k, rng: np.where(rng.random((n, k)) < 0.7, rng.random((n, k)), 1e32),
    "wide_range": lambda n, k, rng: -np.exp(-60 * rng.random((n, 1)) - 60 * rng.random((n, k))),
    "huge": lambda n, k, rng: 1e300 * rng.random((n, k)),
}


@pytest.mark.parametrize("shape", [(150, 170), (3000, 7), (7, 3000), (900, 70)], ids=str)
@pytest.mark.parametrize("family", COSTS)
def test_prices_prove_larger_plans(family, shape, rng):
    cost = COSTS[family](*shape, rng)
    weights, counts = (rng.lognormal(size=n) * (rng.random(n) < 0.9) for n in shape)
    counts *= weights.sum() / counts.sum()
    plan = qm.solve_transport(cost, weights, counts)
    check_balanced_plan(plan, cost, weights, counts)


def test_plan_depends_on_seed_but_not_on_threads(rng):
    cost, weights = rng.integers(3, size=(500, 400)), rng.lognormal(size=500)
    first, second = (qm.solve_transport(cost, weights, threads=threads) for threads in (1, 3))
    assert np.array_equal(first.columns, second.columns)
    assert np.array_equal(first.amounts, second.amounts)
    assert not np.array_equal(first.columns, qm.solve_transport(cost, weights, seed=1).columns)


@pytest.mark.parametrize("shape", [(90, 80), (8, 200), (2000, 5)], ids=str)
def test_every_kind_of_matrix_gives_same_total(shape, rng):
    points, centers = (rng.random((n, 2)) for n in shape)
    cost, weights = cdist(points, centers), rng.random(shape[0])
    plan = qm.solve_transport(cost, weights)
    pairwise = qm.PairwiseCost(points, centers, "euclidean")
    for matrix in np.asfortranarray(cost), scipy.sparse.csr_array(cost), pairwise, cost.tolist():
        assert qm.solve_transport(matrix, weights).total == pytest.approx(plan.total, rel=1e-13)
    negated = qm.solve_transport(-cost, weights, maximize=True)
    assert negated.total == pytest.approx(-plan.total, rel=1e-13)
    check_prices(negated, cost)
    restored = pickle.loads(pickle.dumps(qm.solve_transport(pairwise, weights, max_counts=1e9)))
    assert np.array_equal(restored.round_to_labels().labels, cost.argmin(axis=1))
    warm = qm.solve_transport(cost, weights, prices=plan.prices)
    assert warm.total == pytest.approx(plan.total, rel=1e-13)


def test_large_integer_weights_stay_exact(rng):
    weights = rng.integers(2**46, size=33)
    plan = qm.solve_transport(rng.random((33, 33)), weights, weights[::-1])
    assert np.array_equal(plan.to_sparse().sum(axis=1), weights)
    assert np.array_equal(plan.counts, weights[::-1])


@pytest.mark.parametrize("scale", [1e-310, 1e-300, 1, 1e300])
def test_scale_of_weights_changes_nothing(scale):
    plan = qm.solve_transport([[1, 2], [1, 9], [1, 5]], scale * np.array([0.5, 0.25, 0.25]))
    assert plan.columns.tolist() == [1, 0, 0]
    assert plan.total == pytest.approx(1.5 * scale, rel=1e-9, abs=0)


def test_no_row_with_weight_vanishes(rng):
    cost, weights = rng.random((61, 4)), 10.0 ** np.arange(-300, 301, 10)
    cost[:20, 1:] = np.inf
    plan = qm.solve_transport(cost, weights)
    check_balanced_plan(plan, cost, weights, weights.sum() / 4)
    cost[0] = np.inf
    with pytest.raises(qm.InfeasibleError, match="row 0 is forbidden"):
        qm.solve_transport(cost, weights)


def test_light_rows_avoid_empty_categories():
    cost = np.array([[5.0, 1, 2], [0, 90, 80], [3, 4, 1]])
    weights, counts = [1, 1e-200, 1], [0, 1, 1]
    plan = qm.solve_transport(cost, weights, counts)
    assert plan.columns.tolist() == [1, 2, 2]
    check_balanced_plan(plan, cost, weights, counts)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 2), (3, 0)], ids=str)
def test_total_weight_of_zero_gives_no_flows(shape):
    plan = qm.solve_transport(np.ones(shape), 0)
    assert (plan.total, len(plan.rows), plan.to_sparse().shape) == (0, 0, shape)
    assert len(plan.round_to_labels().labels) == shape[0]


def test_float32_totals_are_rescaled(rng):
    cost = rng.random((200, 50))
    weights, counts = (x / x.sum() for x in (rng.random(n, np.float32) for n in cost.shape))
    exact_weights, exact_counts = weights.astype(float), counts.astype(float)
    assert exact_weights.sum() != exact_counts.sum()
    expected = exact_counts * (exact_weights.sum() / exact_counts.sum())
    for arguments in (weights, counts), (exact_weights, exact_counts):
        check_balanced_plan(qm.solve_transport(cost, *arguments), cost, exact_weights, expected)


@pytest.mark.parametrize("fill_value", [np.inf, 1e32])
def test_blocks_that_agree_up_to_rounding_exchange_nothing(fill_value, rng):
    row_blocks, column_blocks = np.arange(120) // 6, np.arange(60) // 3
    cost = np.where(row_blocks[:, None] == column_blocks, rng.random((120, 60)), fill_value)
    weights = rng.random(120)
    counts = (np.bincount(row_blocks, weights)[:, None] * rng.dirichlet([1, 1, 1], 20)).ravel()
    plan = qm.solve_transport(cost, weights, counts)
    blocks = [(row_blocks == block, column_blocks == block) for block in range(20)]
    expected = sum(solve_exactly(cost[i][:, j], weights[i], counts[j]) for i, j in blocks)
    assert plan.total == pytest.approx(float(expected), rel=1e-12)
    np.testing.assert_allclose(plan.counts, counts, atol=1e-12 * weights.sum(), rtol=0)


def test_rounding_leaves_no_tiny_flows():
    cost = (np.arange(30)[:, None] / 3 - np.arange(10)) ** 2
    plan = qm.solve_transport(cost, np.tile([0.1, 0.2, 0.4], 10), 0.7)
    assert plan.columns.tolist() == [row // 3 for row in range(30)]


def test_limits_that_agree_up_to_rounding_are_met(rng):
    cost, weights, groups = rng.random((40, 7)), rng.random(40), np.arange(40) % 3
    table = np.bincount(groups, weights)[:, None] * rng.dirichlet(np.ones(7), 3)
    for constraints in (
        {"max_counts": np.nextafter(weights.sum() / 7, 0)},
        {"min_counts": np.nextafter(weights.sum() / 7, np.inf)},
        {"counts": table.sum(axis=0), "groups": groups, "group_counts": table},
    ):
        plan = qm.solve_transport(cost, weights, **constraints)
        check_limits(plan.to_sparse().toarray(), constraints, 1e-12 * weights.sum())
        assert plan.total == pytest.approx(solve_linear_program(cost, weights, **constraints))


def test_ties_split_no_row_between_categories_with_slack(rng):
    weights = rng.random(3000)
    for category_count in 5, 100:
        max_count = 1.3 * weights.sum() / category_count
        plan = qm.solve_transport(np.ones((3000, category_count)), weights, max_counts=max_count)
        full_count = np.isclose(plan.counts, max_count, rtol=1e-12).sum()
        assert len(plan.rows) <= len(weights) + full_count


def test_minimized_violations_come_before_cost():
    cost, weights = [[1, 50], [2, np.inf]], [1.5, 2.5]
    plan = qm.solve_transport(cost, weights, max_counts=[2, 3], reject="minimize")
    assert (plan.columns.tolist(), plan.amounts.tolist()) == ([1, -1, 0], [1.5, 0.5, 2])
    assert plan.total == 79
    plan = qm.solve_transport(cost, weights, min_counts=[0, 1e9], deficit_cost="minimize")
    assert (plan.counts.tolist(), plan.total) == ([2.5, 1.5], 80)
    assert qm.solve_transport(cost, weights, [0, 1e9], deficit_cost=1, excess_cost=0).total == (
        1e9 + 6.5
    )


@pytest.mark.parametrize(
    ("weights", "arguments", "error", "message"),
    [
        ([1, -2], {}, ValueError, r"weights\[1\] is -2"),
        ([np.nan, 1], {}, ValueError, r"weights\[0\] is nan"),
        ([1, np.inf], {}, ValueError, r"weights\[1\] is inf"),
        ([1, 2, 3], {}, ValueError, r"expected shape \(2,\), got \(3,\)"),
        (["a", "b"], {}, TypeError, "weights must hold real numbers"),
        (np.array([1e308, 1e308]), {}, ValueError, "overflows"),
        ([2**53, 1], {}, ValueError, r"2\*\*53"),
        ([1, 2], {"counts": [1, -2]}, ValueError, r"counts\[1\] is -2"),
        ([1, 2], {"excess_cost": -1}, ValueError, "excess_cost"),
        ([0.5, 0.5], {"counts": [400, 600]}, qm.InfeasibleError, "sum to 1000, but weights .* 1$"),
        ([0.5, 0.5], {"counts": [0.5, 0.50001]}, qm.InfeasibleError, r"1\.0 .* 1\.00001"),
        ([10**9, 1], {"counts": [10**9, 0]}, qm.InfeasibleError, "1000000001 .* 1000000000"),
        ([0.5, 0.75], {"counts": [0.25, 1]}, qm.InfeasibleError, r"0\.5 .* 0\.25|0\.75 .* 1\.0"),
    ],
)
def test_bad_input_names_its_cause(weights, arguments, error, message):
    with pytest.raises(error, match=message):
        qm.solve_transport([[1, np.inf], [2, 3]], weights, **arguments)


@pytest.mark.parametrize("shape", [(100, 90), (5, 90), (3000, 4)], ids=str)
@pytest.mark.parametrize("weight", [0, 1])
def test_invalid_cost_names_its_entry(shape, weight, rng):
    cost, weights = rng.random(shape), np.ones(shape[0])
    cost[4, 2], weights[4] = np.nan, weight
    with pytest.raises(ValueError, match=r"cost\[4, 2\] is NaN"):
        qm.solve_transport(cost, weights)


def test_integer_costs_beyond_float64_are_refused():
    with pytest.raises(ValueError, match="convert the costs to float64"):
        qm.solve_transport(np.array([[2**60 + 1, 0]]), [2])


def test_plan_keeps_names_and_pickles():
    cost = pd.DataFrame({"<north>": [1, 2], "south": [2, 9]}, index=["ann", "bo"])
    plan = qm.solve_transport(
        cost, {"bo": 2, "ann": 3}, max_counts={"south": 1, "<north>": 3}, reject=20
    )
    plan = pickle.loads(pickle.dumps(plan))
    assert plan.to_frame().fillna("").to_numpy().tolist() == [
        ["ann", "<north>", 2, 1],
        ["ann", "south", 1, 2],
        ["bo", "", 1, 20],
        ["bo", "<north>", 1, 2],
    ]
    assert plan.to_sparse().toarray().tolist() == [[2, 1], [1, 0]]
    assert plan.summarize_categories()["max_count"].tolist() == [3, 1]
    assert "&lt;north&gt;" in plan._repr_html_()
    assert not plan.amounts.flags.writeable
    assert plan.round_to_labels().counts.max() <= 3


@pytest.mark.parametrize("change_cost", [0, 1])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_revisions_equal_repeated_rows(change_cost, convert, rng):
    for _ in range(10):
        cost, weights = rng.integers(1, 4, (12, 3)), rng.integers(1, 5, 12)
        previous, rows = rng.integers(-1, 3, 12), np.arange(12).repeat(weights)
        arguments = {"max_counts": weights.sum() // 3, "reject": 3, "change_cost": change_cost}
        plan = qm.solve_transport(
            convert(cost), weights, fixed_labels={0: 2}, previous_labels=previous, **arguments
        )
        fixed_labels = dict.fromkeys(range(weights[0]), 2)
        expected = qm.assign(
            cost[rows], fixed_labels=fixed_labels, previous_labels=previous[rows], **arguments
        )
        changed_weight = plan.amounts[plan.columns != previous[plan.rows]].sum()
        assert (plan.total, changed_weight) == (
            expected.total,
            np.count_nonzero(expected.labels != previous[rows]),
        )
        frame = plan.to_frame()
        assert frame["amount"] @ frame["cost"] + change_cost * changed_weight == plan.total
        rounded = plan.round_to_labels()
        assert (rounded.labels[0], rounded.gap) == (2, rounded.total - plan.total)


def check_rounding(plan, cost, weights, constraints):
    rounded = plan.round_to_labels()
    amounts = weights[:, None] * (rounded.labels[:, None] == np.arange(cost.shape[1]))
    penalty = check_limits(amounts, constraints, 1e-12 * weights.sum())
    entries = np.c_[cost, np.full(len(cost), constraints.get("reject", np.inf))]
    chosen = entries[np.arange(len(cost)), rounded.labels]
    assert rounded.total == pytest.approx(weights @ np.where(weights > 0, chosen, 0) + penalty)
    assert rounded.gap == pytest.approx(rounded.total - plan.total, abs=1e-9)
    np.testing.assert_allclose(rounded.counts, amounts.sum(axis=0))
    return rounded


@pytest.mark.parametrize(
    ("shape", "slack"), [((3000, 10), 0.002), ((3000, 60), 0.01), ((600, 100), 0.1)], ids=str
)
@pytest.mark.parametrize("family", ["plane", "line", "constant"])
def test_rounding_succeeds_with_little_slack(family, shape, slack, rng):
    cost, weights = COSTS[family](*shape, rng), rng.lognormal(sigma=0.5, size=shape[0])
    share = weights.sum() / shape[1]
    limits = {"min_counts": (1 - slack) * share, "max_counts": (1 + slack) * share}
    plan = qm.solve_transport(cost, weights, **limits)
    # The gap comes from a few rows for each category.
    assert check_rounding(plan, cost, weights, limits).gap <= plan.total * shape[1] / shape[0]


def test_rounding_meets_exact_integer_counts(rng):
    cost, weights = COSTS["plane"](400, 8, rng), rng.integers(2, 30, 400)
    limits = {"counts": np.bincount(np.arange(400) % 8, weights)}
    check_rounding(qm.solve_transport(cost, weights, **limits), cost, weights, limits)


def test_rounding_agrees_with_enumeration_on_feasibility(rng):
    outcomes = set()
    all_labels = np.array(list(itertools.product(range(3), repeat=6)))
    for _ in range(40):
        cost, weights = rng.random((6, 3)), rng.integers(1, 30, 6)
        limits = {"max_counts": weights.sum() // 3 + 3}
        loads = [(all_labels == j) @ weights for j in range(3)]
        plan = qm.solve_transport(cost, weights, **limits)
        outcomes.add(is_feasible := np.max(loads, axis=0).min() <= limits["max_counts"])
        if is_feasible:
            check_rounding(plan, cost, weights, limits)
        else:
            with pytest.raises(ValueError, match="found no labels"):
                plan.round_to_labels()
    assert len(outcomes) == 2


def test_rounding_meets_every_kind_of_constraint(rng):
    for _ in range(30):
        cost, weights, constraints = draw_constrained_problem(rng, 500, 5)
        if "counts" not in constraints and np.isfinite(cost).any(axis=1).all():
            plan = qm.solve_transport(cost, weights, **constraints)
            check_rounding(plan, cost, weights, constraints)


def test_rounding_avoids_minimized_violations(rng):
    cost, weights = rng.random((300, 4)), rng.random(300)
    max_count = 1.01 * weights.sum() / 4
    for argument in "reject", "excess_cost":
        plan = qm.solve_transport(cost, weights, max_counts=max_count, **{argument: "minimize"})
        rounded = plan.round_to_labels()
        assert rounded.labels.min() == 0
        assert rounded.counts.max() <= max_count


def test_rounding_detects_changed_costs(rng):
    cost = rng.random((5, 2))
    plan = qm.solve_transport(cost, 1.5, max_counts=5)
    cost += 1
    with pytest.raises(ValueError, match="changed after the solve"):
        plan.round_to_labels()
