"""Random combinations of all constraints against the reference, with every strategy forced."""

from collections import Counter
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quotamatch as qm
from models import cases
from problems import build_lookups, fixed_length_lists
from quotamatch._backends.native import FORCED_STRATEGY

STRATEGIES = [None, "dense", "screening", "candidates"]
# Each example takes several solves and a run of the reference.
QUICK = settings(max_examples=settings().max_examples // 8)


def check_result(case, result, optimum):
    model = case.model
    labels = case.list_labels(result.labels)
    assert model.evaluate(labels) == optimum
    counts = Counter(label for row in labels for label in row)
    assert result.counts.tolist() == [counts[j] for j in range(len(model.lower))]
    costs = [[model.get_cost(row, label) for label in each] for row, each in enumerate(labels)]
    magnitude = float(sum(abs(cost) for row in costs for cost in row))
    total = -result.total if model.maximize else result.total
    assert total == pytest.approx(float(optimum.cost), rel=1e-14, abs=1e-14 * magnitude)
    for row_labels, row_costs in zip(labels, costs, strict=True):
        keys = [(label < 0, cost) for label, cost in zip(row_labels, row_costs, strict=True)]
        assert keys == sorted(keys), "the cheapest label is not first"
    if not model.change_cost:
        check_prices(case, result, labels)


def check_prices(case, result, labels):
    """Check that each row takes its least costs plus prices, and that prices suit the limits."""
    model = case.model
    group_prices = np.zeros((1, len(model.lower))) if model.groups is None else result.group_prices
    tolerance = 1e-12 * abs(np.append(result.prices, group_prices)).max()
    for row, row_labels in enumerate(labels):
        group = 0 if model.groups is None else result.group_names.index(model.groups[row])
        prices = [*(result.prices + group_prices[group]), 0]
        values = {j: float(model.get_cost(row, j)) + prices[j] for j in range(len(model.lower))}
        if model.reject != "minimize":
            values[-1] = float(model.get_cost(row, -1))
        free_labels = Counter(row_labels) - Counter(model.fixed.get(row, ()))
        chosen = max((values[j] for j in free_labels if j in values), default=-inf)
        other = min((x for j, x in values.items() if j < 0 or j not in row_labels), default=inf)
        assert chosen <= other + tolerance + 1e-14 * abs(other), (
            "the prices do not prove the labels"
        )

    def check_price(price, count, lower, upper, deficit_cost=inf, excess_cost=inf):
        def get_slope(unit):
            depth, cost = (
                (lower - unit + 1, -deficit_cost) if unit <= lower else (unit - upper, excess_cost)
            )
            return (
                0 if depth <= 0 else cost * (depth**model.exponent - (depth - 1) ** model.exponent)
            )

        assert count == 0 or price >= get_slope(count) - tolerance, "a price is too low"
        assert price <= get_slope(count + 1) + tolerance, "a price is too high"

    leaf_counts = Counter(leaf for pair in enumerate(labels) for leaf in model.list_leaves(*pair))
    for (group, j), bounds in model.group_limits.items():
        check_price(
            group_prices[result.group_names.index(group), j], leaf_counts[group, j], *bounds
        )
    penalties = model.deficit_cost, model.excess_cost
    for j, (price, count) in enumerate(zip(result.prices, result.counts.tolist(), strict=True)):
        if "minimize" not in penalties and not any(j in js for js, *_ in model.joint_limits):
            costs = [inf if each is None else each[j] for each in penalties]
            check_price(price, count, model.lower[j], model.upper[j], *costs)


def check_solve(case, optimum, solve):
    if optimum is None:
        with pytest.raises(qm.InfeasibleError) as caught:
            solve()
        assert set(caught.value.rows) <= set(range(len(case.model.cost)))
        assert set(caught.value.categories) <= set(range(len(case.model.lower)))
    else:
        check_result(case, solve(), optimum)


@pytest.mark.parametrize("has_revision", [False, True])
@QUICK
@given(st.data())
def test_assign_with_every_strategy(has_revision, data):
    case = data.draw(cases(has_revision))
    optimum = case.model.solve()
    for seed, strategy in enumerate(STRATEGIES):
        with FORCED_STRATEGY.set(strategy):
            check_solve(
                case, optimum, lambda seed=seed: qm.assign(case.cost, seed=seed, **case.arguments)
            )


@QUICK
@given(cases(), fixed_length_lists(st.floats(-1e3, 1e3), 4))
def test_warm_start_and_batches(case, prices):
    optimum, arguments = case.model.solve(), case.arguments
    prices = prices[: len(case.model.lower)]
    check_solve(case, optimum, lambda: qm.assign(case.cost, prices=prices, **arguments))
    for costs in (np.stack([case.array] * 2), [case.array, case.cost]):
        batch = qm.assign_batch(costs, errors="mask", **arguments)
        check_solve(case, optimum, lambda batch=batch: batch[1])


@QUICK
@given(cases(has_revision=True).filter(lambda case: case.model.maximize))
def test_match(case):
    arguments = {name: value for name, value in case.arguments.items() if name != "maximize"}
    X, distributions = np.arange(len(case.array)), build_lookups(case.array)
    check_solve(case, case.model.solve(), lambda: qm.match(X, distributions, **arguments))


@pytest.mark.parametrize("has_revision", [False, True])
@QUICK
@given(st.data(), st.randoms(use_true_random=True))
def test_verify(has_revision, data, random):
    case = data.draw(cases(has_revision))
    model = case.model
    if (optimum := model.solve()) is None:
        return
    labels = case.list_labels(qm.assign(case.cost, **case.arguments).labels)
    unfixed_model = replace(model, fixed={})
    for _ in range(4):
        verdict = qm.verify(case.cost, case.build_labels(labels), **case.arguments)
        objective = model.evaluate(labels)
        assert verdict.feasible == (objective is not None)
        assert verdict.optimal == (objective is not None and objective[:4] == optimum[:4])
        if verdict.feasible and not verdict.optimal:
            improved = model.evaluate(apply_moves(labels, verdict.moves))
            assert improved[:4] < objective[:4]
        if labels:
            row = random.randrange(len(labels))
            choice = random.choice(unfixed_model.list_choices(row))
            labels[row] = tuple(random.sample(choice, len(choice)))


@pytest.mark.parametrize("has_revision", [False, True])
@QUICK
@given(st.data(), st.randoms(use_true_random=True))
def test_explain_move(has_revision, data, random):
    case = data.draw(cases(has_revision))
    model = case.model
    if not model.cost or (optimum := model.solve()) is None:
        return
    result = qm.assign(case.cost, **case.arguments)
    labels = case.list_labels(result.labels)
    for _ in range(3):
        row, column = random.randrange(len(labels)), random.randrange(-1, len(model.lower))
        request = case.cost, result, row, None if column < 0 else column
        if column in labels[row]:
            explanation = qm.explain_move(*request, **case.arguments)
            assert (explanation.cost_increase, explanation.moves) == (0, ())
            continue
        forced = replace(model, fixed=model.fixed | {row: (*model.fixed.get(row, ()), column)})
        if (expected := forced.solve(preferred=labels)) is None:
            with pytest.raises(qm.InfeasibleError):
                qm.explain_move(*request, **case.arguments)
            continue
        explanation = qm.explain_move(*request, **case.arguments)
        moves = explanation.moves
        assert (moves[0].row, moves[0].target, len(moves)) == (row, column, expected.change_count)
        assert forced.evaluate(apply_moves(labels, moves), preferred=labels) == expected
        increase = float(expected.cost - optimum.cost)
        assert explanation.cost_increase == pytest.approx(increase, rel=1e-14, abs=1e-13)


def apply_moves(labels, moves):
    rows = list(map(list, labels))
    for row, source, target in moves:
        rows[row][rows[row].index(source)] = target
    return rows
