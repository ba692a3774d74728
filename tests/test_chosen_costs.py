"""The core returns each row's cost at its label, whichever strategy found the labels."""

import numpy as np
import pytest
from scipy import sparse

from conditions import FAMILIES, compute_equal_counts
from quotamatch._backends import native
from quotamatch._inputs.costs import as_costs

ROW_COUNT, COLUMN_COUNT = 6_000, 5
COSTS = FAMILIES | {
    # The certificate rejects the first labels of these two, and refinement changes them.
    "many_scales": lambda rng, *shape: 10 ** rng.uniform(-200, 0, shape),
    "overflowing": lambda rng, *shape: 10 ** rng.uniform(-200, 303, shape),
}


def solve(cost, maximize=False, reject=None, method="auto"):
    upper = np.asarray(compute_equal_counts(*cost.shape)) // (1 if reject is None else 2)
    lower = upper if reject is None else np.zeros_like(upper)
    problem = native.Problem(cost, lower, upper, maximize, reject)
    return native.solve(problem, native.Options(method))


def select_entries(cost, labels):
    return np.take_along_axis(cost, labels[..., None], axis=-1)[..., 0]


@pytest.mark.parametrize("family", COSTS)
@pytest.mark.parametrize("maximize", [False, True])
def test_costs_are_the_entries_at_the_labels(family, maximize):
    cost = COSTS[family](np.random.default_rng(0), ROW_COUNT, COLUMN_COUNT)
    cost = -cost if maximize else cost
    solution = solve(cost, maximize)
    np.testing.assert_array_equal(solution.costs, select_entries(cost, solution.labels))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_rejected_rows_have_their_reject_cost(strategy, dtype):
    rng = np.random.default_rng(0)
    cost, reject = rng.uniform(0, 99, (200, 4)).astype(dtype, order="F"), rng.uniform(0, 99, 200)
    solution = solve(cost, reject=reject)
    assert (solution.labels == -1).any()
    expected = select_entries(np.column_stack([cost, reject]), solution.labels)
    np.testing.assert_array_equal(solution.costs, expected)


@pytest.mark.parametrize("method", ["sparsified", "dense"])
def test_methods_of_the_paper_return_costs(method):
    cost = np.random.default_rng(0).random((40, 4))
    solution = solve(cost, method=method)
    np.testing.assert_array_equal(solution.costs, select_entries(cost, solution.labels))


def test_sparse_costs_are_the_stored_entries(strategy):
    cost = np.random.default_rng(0).uniform(1, 2, (200, 4))
    cost[::3, 1] = 0
    solution = solve(as_costs(sparse.csr_array(cost), maximize=False)[0])
    np.testing.assert_array_equal(solution.costs, select_entries(cost, solution.labels))


def test_failed_problem_of_a_batch_has_nan_costs():
    cost = np.random.default_rng(0).random((3, 8, 4))
    cost[1, 0] = np.inf
    counts = np.full(4, 2)
    batch = native.solve_stack(native.Problem(cost, counts, counts, False), native.Options())
    expected = select_entries(cost, batch.labels.reshape(3, 8))
    expected[1] = np.nan
    np.testing.assert_array_equal(batch.costs.reshape(3, 8), expected)
