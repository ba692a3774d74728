"""Problems that are too large for the reference, against a linear program."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

import linear_program
import quotamatch as qm
from problems import to_sparse
from quotamatch._backends import ties
from quotamatch._backends.native import FORCED_STRATEGY
from reference import Model

FAMILIES = {
    "ratings": lambda rng, shape: rng.integers(0, 4, shape) + rng.integers(0, 2, shape[1]) + 0.0,
    "uniform": lambda rng, shape: rng.random(shape) + rng.random(shape[1]),
    "forbidden": lambda rng, shape: np.where(
        rng.random(shape) < 0.3, inf, rng.integers(0, 50, shape)
    ),
}


def build_problem(rng, family, shape, features):
    """Return the costs, the arguments of `assign` and the model, with limits that bind."""
    (row_count, column_count), cost = shape, FAMILIES[family](rng, shape)
    cost[np.arange(row_count)[:, None], (np.arange(row_count)[:, None] + [0, 1]) % column_count] = 3
    label_counts = (
        rng.integers(1, 3, row_count) if "labels" in features else np.ones(row_count, int)
    )
    share = int(label_counts.sum()) // column_count
    lower, upper = [share * 3 // 4] * column_count, [share + 2] * column_count
    model, arguments = Model(cost, lower, upper, label_counts.tolist()), {}
    if "labels" in features:
        arguments["labels_per_row"] = label_counts
    if "soft" in features:
        model.excess_cost = (rng.integers(1, 4, column_count) / 4).tolist()
        model.deficit_cost = [0.5] * (column_count - 1) + [inf]
    if "minimize" in features:
        model.upper = model.lower = [share - 1] * (column_count - 1) + [2 * share]
        model.reject = model.deficit_cost = "minimize"
    if "convex" in features:
        arguments["penalty_exponent"] = model.exponent = 2
    if "joint" in features:
        half = list(range(column_count // 2))
        model.joint_limits = [(half, 0, share * len(half)), (half[:2], 2 * share - 2, inf)]
        arguments["joint_limits"] = [qm.JointLimit(*each) for each in model.joint_limits]
    if "groups" in features:
        arguments["groups"] = model.groups = rng.integers(0, 3, row_count).tolist()
        arguments["group_max_counts"] = limit = share // 2 + 2
        model.group_limits = {(g, j): (0, limit) for g in range(3) for j in range(column_count)}
    arguments |= {name: getattr(model, name) for name in ("reject", "deficit_cost", "excess_cost")}
    return cost, arguments | {"min_counts": model.lower, "max_counts": model.upper}, model


FEATURE_SETS = ["labels", "soft convex", "minimize joint", "labels soft joint groups"]


@pytest.mark.parametrize("features", FEATURE_SETS)
@pytest.mark.parametrize(
    ("family", "shape"), [("ratings", (400, 5)), ("uniform", (400, 6)), ("forbidden", (90, 30))]
)
def test_every_strategy_finds_the_optimum(rng, family, shape, features):
    cost, arguments, model = build_problem(rng, family, shape, features)
    total = linear_program.solve(model)[-1]
    for strategy in (None, "screening", "candidates"):
        with FORCED_STRATEGY.set(strategy):
            for matrix in (cost, to_sparse(cost)):
                result = qm.assign(matrix, **arguments)
                assert result.total == pytest.approx(total, abs=1e-5)
    assert qm.verify(cost, result.labels, **arguments)


@pytest.mark.parametrize("features", ["", "soft", "minimize", "joint groups", "labels"])
def test_fewest_changes_and_moves(rng, features):
    cost, arguments, model = build_problem(rng, "ratings", (500, 4), features)
    previous = qm.assign(cost, seed=1, **arguments).labels.reshape(len(cost), -1)
    cost[:12] = rng.permuted(cost[:12], axis=1)
    *_, total, change_count = linear_program.solve(model, previous)
    for matrix in (cost, to_sparse(cost)):
        result = qm.assign(matrix, previous_labels=previous, **arguments)
        labels = result.labels.reshape(previous.shape)
        is_new = (labels[:, :, None] != previous[:, None, :]).all(axis=2)
        assert (result.total, is_new.sum()) == pytest.approx((total, change_count), abs=1e-4)

    column = min(set(range(4)) - set(labels[20]))
    explanation = qm.explain_move(cost, result, 20, column, **arguments)
    *_, forced_total, move_count = linear_program.solve(
        replace(model, fixed={20: [column]}), labels
    )
    expected = pytest.approx((forced_total - total, move_count), abs=1e-4)
    assert (explanation.cost_increase, len(explanation.moves)) == expected


@pytest.mark.parametrize("features", ["", "soft convex", "minimize", "joint groups"])
@pytest.mark.parametrize("family", ["ratings", "forbidden"])
def test_selected_rows_give_as_few_changes_as_all_rows(rng, family, features, monkeypatch):
    cost, arguments, _ = build_problem(rng, family, (6000, 4), features)
    previous = qm.assign(cost, seed=1, **arguments).labels
    previous = np.where(np.arange(len(cost)) < 6, 0, previous)
    select_rows, selections = ties._select_rows, []

    def record_selection(*arguments):
        selections.append(select_rows(*arguments))
        return selections[-1]

    outcomes = []
    for select in (record_selection, lambda *_: None):
        monkeypatch.setattr(ties, "_select_rows", select)
        for matrix in (cost, to_sparse(cost)):
            result = qm.assign(matrix, previous_labels=previous, **arguments)
            outcomes.append((result.total, np.count_nonzero(result.labels != previous)))
    assert len(set(outcomes)) == 1
    assert all(rows is not None and len(rows) < len(cost) for rows in selections)


def test_many_groups_agree_with_a_batch(rng):
    costs = rng.random((5000, 4, 2))
    order = rng.permutation(costs.size // 2)
    groups = np.arange(len(costs)).repeat(4)
    result = qm.assign(costs.reshape(-1, 2)[order], groups=groups[order], group_counts=2)
    assert np.array_equal(result.labels, qm.assign_batch(costs, 2).labels.ravel()[order])


@pytest.mark.parametrize("label_count", [1, 2])
@pytest.mark.parametrize("family", ["ratings", "uniform"])
def test_many_groups_under_shared_limits(rng, family, label_count):
    row_count, column_count, group_count = 1500, 5, 300
    cost, share = FAMILIES[family](rng, (row_count, column_count)), 300 * label_count
    model = Model(cost, [share] * column_count, [share] * column_count, [label_count] * row_count)
    model.groups = (rng.permutation(row_count) % group_count).tolist()
    model.group_limits = dict.fromkeys(np.ndindex(group_count, column_count), (0, label_count + 1))
    arguments = {"groups": model.groups, "group_max_counts": label_count + 1}
    result = qm.assign(cost, share, labels_per_row=label_count, **arguments)
    assert result.total == pytest.approx(linear_program.solve(model)[-1], abs=1e-5)
    values = cost + result.prices + result.group_prices[model.groups]
    chosen = np.sort(np.take_along_axis(values, result.labels, axis=1), axis=1)
    np.testing.assert_allclose(chosen, np.sort(values, axis=1)[:, :label_count], atol=1e-9)


def test_one_infeasible_group_among_many_is_named(rng):
    cost, groups = rng.random((1200, 3)), np.arange(1200) // 3
    cost[groups == 271, 0] = inf
    with pytest.raises(qm.InfeasibleError, match="group 271"):
        qm.assign(cost, 400, groups=groups, group_max_counts=1)


def test_refinement_keeps_the_prices_of_limits_that_only_fixed_rows_use(rng):
    distances = ((rng.normal(size=(20_000, 1, 2)) - rng.uniform(-2, 2, (10, 2))) ** 2).sum(axis=2)
    score, pairs = np.exp(-10 * distances), [[j, j + 1] for j in range(0, 10, 2)]
    arguments = {"max_counts": 3000, "joint_limits": [qm.JointLimit(x, 0, 4200) for x in pairs]}
    result = qm.assign(score, maximize=True, **arguments)
    assert qm.verify(score, result.labels, result.counts, maximize=True)
    assert result.stats.entries_read < 20 * score.size


def test_prices_are_exact_where_a_joint_price_cancels_a_minimized_penalty():
    big = 2.0**106
    cost = np.array(
        [[big, 2, big, 2], [big, big, 1, 0], [0, 1, 2, 2], [1, 0, 2, inf], [inf, 1, big, inf]]
    )
    result = qm.assign(
        cost,
        proportions=[2, 3, 3, 1],
        deficit_cost=[0, 0, 0, 2],
        excess_cost="minimize",
        joint_limits=[qm.JointLimit([0], 0, 1), qm.JointLimit([3], 3, 3)],
    )
    values = cost + result.prices
    assert np.array_equal(values[np.arange(5), result.labels], values.min(axis=1))


def test_computed_costs_agree_with_stored_ones(rng):
    cost = qm.PairwiseCost(rng.random((3000, 2)), rng.random((8, 2)))
    arguments = {"labels_per_row": 2, "excess_cost": 0.01, "deficit_cost": 0.02}
    for extra in ({}, {"fixed_labels": {0: [3, 4]}}):
        expected = qm.assign(np.asarray(cost), **arguments, **extra)
        assert np.array_equal(qm.assign(cost, **arguments, **extra).labels, expected.labels)
