"""Each checker that the other tests rely on accepts an optimum, and rejects a corrupted one."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quotamatch as qm
from conditions import assert_optimal
from problems import INTEGER_COSTS, Problem, problems

SMALL_COSTS = [[0.1, 0.2, 9], [0.1, 0.2000001, 9]]
#: Cost, bounds, reject, optimal labels and feasible but suboptimal labels.
CASES = {
    "swap": ([[1, 2], [1, 9]], [1, 1], [1, 1], None, [1, 0], [0, 1]),
    "three_cycle": (
        [[1, 0, 9], [9, 1, 0], [0, 9, 1]],
        [1] * 3,
        [1] * 3,
        None,
        [1, 2, 0],
        [0, 1, 2],
    ),
    "path_to_sink": ([[1, 0, 9], [9, 1, 0]], [0] * 3, [1] * 3, None, [1, 2], [0, 1]),
    "needless_reject": ([[1.5], [7]], [0], [2], [2, 2], [0, -1], [-1, -1]),
    "large_price": (
        [[np.inf, np.inf, 1e32], *SMALL_COSTS],
        [1] * 3,
        [1] * 3,
        None,
        [2, 1, 0],
        [2, 0, 1],
    ),
    "large_column": ([[0.25, 1e32], [0.5, 1e32]], [1, 1], [1, 1], None, [0, 1], [1, 0]),
    "large_integers": ([[2**50, 2**50 + 1], [2**50] * 2], [1, 1], [1, 1], None, [0, 1], [1, 0]),
    "tiny_floats": ([[1e-30, 2e-30], [1e-30] * 2], [1, 1], [1, 1], None, [0, 1], [1, 0]),
}
cases = pytest.mark.parametrize("case", CASES)


def build_case(case):
    cost, lower, upper, reject, optimal_labels, suboptimal_labels = CASES[case]
    quotas = {"min_counts": lower, "max_counts": upper, "reject": reject}
    problem = Problem(cost, len(lower), False, quotas, lower, upper, reject)
    return problem, optimal_labels, suboptimal_labels


def build_result(problem, labels, prices):
    """Return a result whose counts and total are consistent with `labels`."""
    labels = np.array(labels, np.int64)
    counts = np.bincount(labels[labels >= 0], minlength=problem.column_count)
    total = float(problem.compute_total(labels))
    return SimpleNamespace(
        labels=labels, counts=counts, total=total, prices=np.array(prices, float)
    )


def check_conditions(problem, result):
    bounds = problem.lower, problem.upper
    assert_optimal(problem.array, result, *bounds, maximize=problem.maximize, reject=problem.reject)


@cases
def test_checkers_accept_the_optimum(case):
    problem, labels, _ = build_case(case)
    result = qm.assign(problem.array, **problem.arguments)
    assert result.labels.tolist() == labels
    check_conditions(problem, result)
    problem.check_result(result)
    problem.check_prices(result)
    assert qm.verify(problem.array, labels, **problem.arguments)


@cases
@pytest.mark.parametrize("price_offset", [0, 1e32])
def test_conditions_reject_suboptimal_labels_at_any_prices(case, price_offset):
    problem, _, labels = build_case(case)
    prices = qm.assign(problem.array, **problem.arguments).prices + price_offset
    with pytest.raises(AssertionError, match="an exchange improves the labels"):
        check_conditions(problem, build_result(problem, labels, prices))


@cases
def test_reference_rejects_suboptimal_labels(case):
    problem, _, labels = build_case(case)
    with pytest.raises(AssertionError, match="suboptimal"):
        problem.check_labels(labels)


@cases
@pytest.mark.parametrize("unused_cost", [None, 2**70 + 1], ids=["core", "extended_precision"])
def test_verify_rejects_suboptimal_labels(case, unused_cost):
    problem, _, labels = build_case(case)
    cost, quotas = problem.cost, problem.quotas
    if unused_cost is not None:
        cost = [[*row, unused_cost] for row in cost]
        quotas = quotas | {"min_counts": [*problem.lower, 0], "max_counts": [*problem.upper, 0]}
    verdict = qm.verify(cost, labels, **quotas)
    assert verdict.feasible
    assert not verdict.optimal
    assert verdict.gain == pytest.approx(float(problem.compute_total(labels) - problem.optimum[0]))


@given(problems(INTEGER_COSTS), st.data())
def test_conditions_agree_with_the_reference_on_any_feasible_labels(problem, data):
    if problem.optimum is None:
        return
    labels = data.draw(st.permutations(problem.optimum[1]))
    if not problem.is_feasible(labels):
        return
    result = build_result(problem, labels, qm.assign(problem.array, **problem.arguments).prices)
    if problem.compute_total(labels) == problem.optimum[0]:
        check_conditions(problem, result)
    else:
        with pytest.raises(AssertionError, match="an exchange improves the labels"):
            check_conditions(problem, result)


@pytest.mark.parametrize("labels", [[0, 0, 2], [0, 1, 2]], ids=["count", "forbidden_pair"])
def test_checkers_reject_infeasible_labels(labels):
    problem, optimal_labels, _ = build_case("large_price")
    result = build_result(problem, optimal_labels, [0, 0, 0])
    result.labels, result.counts = np.array(labels), np.bincount(labels)
    with pytest.raises(AssertionError, match=r"out of bounds|forbidden pair"):
        check_conditions(problem, result)
    with pytest.raises(AssertionError, match="infeasible"):
        problem.check_result(result)
    assert not qm.verify(problem.array, labels, **problem.arguments).feasible


@pytest.mark.parametrize("check", [check_conditions, Problem.check_prices])
@pytest.mark.parametrize(
    ("case", "prices", "message"),
    [
        ("swap", [0.999999999, 0], "do not prove"),
        ("large_price", [0.2, 0, 0], "do not prove"),
        ("path_to_sink", [0.5, 0.5, 0.5], "positive below|wrong sign"),
    ],
)
def test_checkers_reject_wrong_prices(check, case, prices, message):
    problem, labels, _ = build_case(case)
    with pytest.raises(AssertionError, match=message):
        check(problem, build_result(problem, labels, prices))


@pytest.mark.parametrize("check", [check_conditions, Problem.check_result])
def test_checkers_reject_a_wrong_total(check):
    problem, labels, _ = build_case("swap")
    result = build_result(problem, labels, [2, 0])
    result.total += 1e-9
    with pytest.raises(AssertionError, match="wrong total"):
        check(problem, result)
