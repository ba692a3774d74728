"""Every entry point against the reference, over all constraints, ties and forbidden pairs."""

import contextlib
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quotamatch as qm
import reference
from conditions import assert_optimal
from problems import (
    FLOAT_COSTS,
    INTEGER_COSTS,
    LARGE_INTEGER_COSTS,
    MIXED_COSTS,
    build_lookups,
    fixed_length_lists,
    matchings,
    problems,
)


def check_solve(problem, solve):
    if problem.optimum is None:
        with pytest.raises(qm.InfeasibleError):
            solve()
        return
    result = solve()
    problem.check_result(result)
    limits = problem.lower, problem.upper
    assert_optimal(problem.array, result, *limits, maximize=problem.maximize, reject=problem.reject)


def get_exact_costs(problem):
    """Return the list, whose integers are exact, or an array if there are no rows."""
    return problem.cost or problem.array


@given(problems(shape=(4, 3)))
def test_reference_agrees_with_exhaustive_search(problem):
    labelings = filter(problem.is_feasible, itertools.product(range(-1, 3), repeat=4))
    best = (max if problem.maximize else min)(map(problem.compute_total, labelings), default=None)
    assert best == (problem.optimum and problem.optimum[0])


@given(problems())
def test_assign(problem):
    check_solve(problem, lambda: qm.assign(problem.array, **problem.arguments))


@given(problems())
def test_assign_sparse(problem):
    check_solve(problem, lambda: qm.assign(problem.sparse, **problem.arguments))


@pytest.mark.parametrize("method", ["auto", "sparsified", "dense"])
@given(problems(quotas="counts"), st.integers(0, 2**64 - 1), st.sampled_from(["array", "sparse"]))
def test_methods(method, problem, seed, form):
    cost = getattr(problem, form)
    check_solve(problem, lambda: qm.assign(cost, method=method, seed=seed, **problem.arguments))


@given(problems(), st.data())
def test_any_warm_start(problem, data):
    price = st.floats(-5, 5) | st.floats(allow_nan=False, allow_infinity=False)
    prices = data.draw(fixed_length_lists(price, problem.column_count))
    check_solve(problem, lambda: qm.assign(problem.array, prices=prices, **problem.arguments))


@pytest.mark.parametrize(
    "entry_strategies", [LARGE_INTEGER_COSTS, MIXED_COSTS], ids=["pure", "mixed"]
)
@given(data=st.data())
def test_integers_beyond_float64(entry_strategies, data):
    problem = data.draw(problems(entry_strategies))
    if problem.optimum is None:
        with pytest.raises(qm.InfeasibleError):
            qm.assign(get_exact_costs(problem), **problem.arguments)
        return
    cost = get_exact_costs(problem)
    result = qm.assign(cost, **problem.arguments)
    problem.check_result(result)
    problem.check_prices(result)
    assert qm.verify(cost, result.labels, **problem.arguments)
    assert qm.verify(cost, problem.optimum[1], **problem.arguments)


@given(problems(maximize=True))
def test_match(problem):
    X = np.arange(len(problem.cost))
    check_solve(problem, lambda: qm.match(X, build_lookups(problem.array), **problem.quotas))


@pytest.mark.parametrize("form", ["exact", "sparse"])
@given(data=st.data())
def test_verify_classifies_arbitrary_labels(form, data):
    problem = data.draw(
        problems(INTEGER_COSTS if form == "sparse" else INTEGER_COSTS + LARGE_INTEGER_COSTS)
    )
    cost = problem.sparse if form == "sparse" else get_exact_costs(problem)
    if problem.optimum is None or data.draw(st.integers(0, 3)) == 0:
        labels = data.draw(
            fixed_length_lists(st.integers(-1, problem.column_count - 1), len(problem.cost))
        )
    else:
        labels = data.draw(st.permutations(problem.optimum[1]))
    # Only bounds that contradict each other may raise. Any other infeasibility is a verdict.
    if not reference.is_dominated(problem.lower, problem.upper):
        with contextlib.suppress(qm.InfeasibleError):
            assert not qm.verify(cost, labels, **problem.arguments).feasible
        return

    verdict = qm.verify(cost, labels, **problem.arguments)
    assert verdict.feasible == problem.is_feasible(labels)
    assert bool(verdict) == (
        verdict.feasible and problem.compute_total(labels) == problem.optimum[0]
    )
    assert (verdict.reason is None) == bool(verdict)
    if verdict.feasible and not verdict:
        moved = list(labels)
        for row, source, target in verdict.moves:
            assert moved[row] == source
            moved[row] = target
        assert problem.is_feasible(moved)
        gain = (problem.compute_total(labels) - problem.compute_total(moved)) * (
            -1 if problem.maximize else 1
        )
        assert verdict.gain == float(gain) > 0


@given(problems(FLOAT_COSTS))
def test_verify_accepts_optima_of_floats(problem):
    if problem.optimum is not None:
        assert qm.verify(problem.array, problem.optimum[1], **problem.arguments)
        labels = qm.assign(problem.array, **problem.arguments).labels
        assert qm.verify(problem.array, labels, **problem.arguments)


def build_batch_arguments(batch):
    """Return each problem's constraints as limits, with a leading batch axis."""
    reject = [each.reject or [each.forbidden] * len(each.cost) for each in batch]
    return {
        "min_counts": [each.lower for each in batch],
        "max_counts": [each.upper for each in batch],
        "reject": reject if any(each.reject for each in batch) else None,
        "errors": "mask",
    }


def check_batch(batch, result):
    assert result.ok.tolist() == [each.optimum is not None for each in batch]
    for i, problem in enumerate(batch):
        if problem.optimum is None:
            assert result.labels[i].tolist() == [-1] * len(problem.cost)
            with pytest.raises(qm.InfeasibleError, match=f"^problem {i}: "):
                result[i]
        else:
            problem.check_result(result[i])


@given(st.booleans(), st.data())
def test_assign_batch_of_a_list(maximize, data):
    batch = data.draw(
        st.lists(
            problems(INTEGER_COSTS + FLOAT_COSTS + LARGE_INTEGER_COSTS[:1], maximize=maximize),
            max_size=3,
        )
    )
    costs = [each.sparse if len(each.cost) in (1, 4) else get_exact_costs(each) for each in batch]
    for each, cost in zip(batch, costs, strict=True):
        if cost is not each.cost:
            each.cost = each.array.tolist()
    check_batch(batch, qm.assign_batch(costs, maximize=maximize, **build_batch_arguments(batch)))


@given(st.booleans(), st.data())
def test_assign_batch_of_an_array(maximize, data):
    batch = data.draw(fixed_length_lists(problems(shape=(5, 3), maximize=maximize), 3))
    costs = np.stack([each.array for each in batch])
    check_batch(batch, qm.assign_batch(costs, maximize=maximize, **build_batch_arguments(batch)))


@given(
    fixed_length_lists(problems(shape=(5, 3), maximize=True), 2), st.sampled_from([np.array, list])
)
def test_match_batch(batch, container):
    distributions = build_lookups(np.concatenate([each.array for each in batch]))
    Xs = container(np.arange(10).reshape(2, 5))
    check_batch(batch, qm.match_batch(Xs, distributions, **build_batch_arguments(batch)))


def transpose_matrix(cost):
    return [list(column) for column in zip(*cost, strict=True)]


def check_pairs(problem, rows, columns, is_tall):
    assert rows.dtype == columns.dtype == np.int64
    assert np.all(np.diff(rows) > 0)
    if is_tall:
        rows, columns = np.sort(columns), rows[np.argsort(columns)]
    assert rows.tolist() == list(range(len(problem.cost)))
    problem.check_labels(columns)


@pytest.mark.parametrize(
    "entry_strategies",
    [INTEGER_COSTS, FLOAT_COSTS, LARGE_INTEGER_COSTS],
    ids=["integers", "floats", "large_integers"],
)
@given(is_tall=st.booleans(), data=st.data())
def test_linear_sum_assignment(entry_strategies, is_tall, data):
    problem = data.draw(matchings(entry_strategies))
    cost = transpose_matrix(problem.cost) if is_tall else problem.cost
    if problem.optimum is None:
        with pytest.raises(ValueError, match="cost matrix is infeasible"):
            qm.linear_sum_assignment(cost, problem.maximize)
    else:
        check_pairs(problem, *qm.linear_sum_assignment(cost, problem.maximize), is_tall)


@given(st.booleans(), st.booleans(), st.booleans(), st.data())
def test_linear_sum_assignment_batch(maximize, is_tall, is_stacked, data):
    entry_strategies, shape = (
        (INTEGER_COSTS + FLOAT_COSTS, (3, 4))
        if is_stacked
        else (INTEGER_COSTS + FLOAT_COSTS + LARGE_INTEGER_COSTS, None)
    )
    batch = data.draw(fixed_length_lists(matchings(entry_strategies, shape, maximize), 3))
    costs = [transpose_matrix(each.cost) if is_tall else each.cost for each in batch]
    costs = np.array(costs, dtype=float) if is_stacked else costs
    failed = [i for i, each in enumerate(batch) if each.optimum is None]
    if failed:
        with pytest.raises(ValueError, match=f"^problem {failed[0]}: cost matrix is infeasible"):
            qm.linear_sum_assignment_batch(costs, maximize)
        return
    pairs = qm.linear_sum_assignment_batch(costs, maximize)
    for problem, rows, columns in zip(batch, *pairs, strict=True):
        check_pairs(problem, rows, columns, is_tall)
