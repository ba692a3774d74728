"""Prices and verification for costs that float64 cannot represent."""

import numpy as np
import pytest
from scipy import sparse

import quotamatch as qm
from problems import Problem
from quotamatch._backends import integer_costs

MAX_INT64 = np.iinfo(np.int64).max


@pytest.mark.parametrize("offset", [2**50, 2**60, -(2**62), 10**40])
@pytest.mark.parametrize(
    "quotas",
    [{"counts": 20}, {"max_counts": 21}, {"min_counts": 19}, {"min_counts": 18, "max_counts": 21}],
    ids=lambda quotas: "_".join(quotas),
)
@pytest.mark.parametrize("sign", [1, -1])
def test_prices_prove_the_labels_beside_a_common_offset(offset, quotas, sign, rng):
    small = rng.integers(0, 50, (100, 5)) + 10 * np.arange(5)
    cost = sign * np.array((small.astype(object) + offset).tolist())
    result = qm.assign(cost, maximize=sign < 0, **quotas)
    reduced_costs = small + result.prices
    assert np.array_equal(reduced_costs[np.arange(100), result.labels], reduced_costs.min(axis=1))
    assert result.total == float(sum(cost[np.arange(100), result.labels].tolist()))


def test_prices_prove_the_labels_of_a_sparse_matrix_and_of_a_batch():
    small = np.array([[0, 1], [0, 5], [0, 9]])
    cost = small + 2**60
    for result in (qm.assign(sparse.csr_array(cost), [1, 2]), *qm.assign_batch(cost[None], [1, 2])):
        assert result.labels.tolist() == [1, 1, 0]
        assert 5 <= result.prices[0] - result.prices[1] <= 9


@pytest.mark.parametrize("big_m", [MAX_INT64, -MAX_INT64, 2**53 + 1])
@pytest.mark.parametrize("seed", range(20))
def test_prices_prove_the_labels_that_use_a_big_m(big_m, seed):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((9, 4)) < 0.6, big_m, rng.integers(-9, 10, (9, 4)))
    lower, upper = [[2, 2, 2, 3]] * 2 if seed % 2 else ([1, 0, 2, 1], [3, 2, 3, 2])
    problem = Problem(cost.tolist(), 4, seed % 3 == 0, {}, lower, upper, None)
    result = qm.assign(cost, min_counts=lower, max_counts=upper, maximize=problem.maximize)
    problem.check_result(result)
    problem.check_prices(result)


def test_row_of_big_m_leaves_the_prices_small(rng):
    cost = rng.integers(0, 100, (40, 4))
    cost[7] = MAX_INT64
    result = qm.assign(cost, 10)
    cost[7] = 0
    reduced_costs = cost + result.prices
    assert np.array_equal(reduced_costs[np.arange(40), result.labels], reduced_costs.min(axis=1))


def test_unused_large_integers_get_no_allowance():
    """The exchange through both large entries gains exactly 1."""
    large = 2**50
    cost = [[0, large, 2**70], [-large - 1, 0, 2**70]]
    assert qm.assign(cost, [1, 1, 0]).labels.tolist() == [1, 0]
    assert qm.verify(cost, [0, 1], [1, 1, 0]).gain == 1


@pytest.mark.parametrize("is_forced", [False, True])
def test_verify_has_the_allowance_of_the_core(is_forced):
    """0.6 + 0.3 and 0.7 + 0.2 differ only by rounding, so both labelings are optimal."""
    large = 2**60 + 1
    cost = [[0.6, 0.7, large], [0.2, 0.3, large], [large, large, large if is_forced else 0]]
    assert qm.verify(cost, [0, 1, 2], 1)
    assert qm.verify(cost, [1, 0, 2], 1)
    cost[0][0] += 1e-12
    assert qm.verify(cost, [0, 1, 2], 1).gain == pytest.approx(1e-12, rel=1e-3)


def test_verify_accepts_the_labels_of_linear_sum_assignment():
    cost = [[2**60 + 1, 0.6, 0.7], [0.5, 0.1, 0.3], [0.5, 0.5, 0.2]]
    assert qm.verify(cost, qm.linear_sum_assignment(cost)[1], 1)


def test_costs_may_span_the_whole_exponent_range():
    large = 10**300 + 1
    cost = [[large, large, large], [1e-300, 2e-300, large + 1], [1e-300, 3e-300, large + 1]]
    assert qm.assign(cost).labels.tolist() == [2, 1, 0]
    assert not qm.verify(cost, [2, 0, 1])


@pytest.mark.parametrize("shape", [(30, 30), (20, 30), (30, 20)], ids=str)
def test_constant_matrix_of_large_integers_gives_the_diagonal(shape):
    for indices in qm.linear_sum_assignment(np.full(shape, 2**60 + 1)):
        assert indices.tolist() == list(range(min(shape)))


def test_prices_get_the_signs_that_the_bounds_require(monkeypatch):
    """Once refinement has fixed the counts, the core may return prices of either sign."""
    refine_solution = integer_costs._refine_solution

    def raise_last_price(problem, options):
        monkeypatch.undo()
        solution = refine_solution(problem, options)
        solution.prices[-1] += 100
        return solution

    monkeypatch.setattr(integer_costs, "_refine_solution", raise_last_price)
    cost, upper = [[2**60, 2**60 + 5, 2**60 + 9], [2**60, 2**60 + 2, 2**60 + 9]], [1, 1, 1]
    result = qm.assign(cost, max_counts=upper)
    assert result.labels.tolist() == [0, 1]
    Problem(cost, 3, False, {}, [0, 0, 0], upper, None).check_prices(result)
    assert result.prices.max() <= 9
