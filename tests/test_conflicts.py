"""`InfeasibleError.rows` and `.categories` are complete, and prove that no labelling exists."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy import inf
from scipy import sparse
from scipy.stats import uniform

import quotamatch as qm

CONTAINERS = {
    "dense": np.asarray,
    "sparse": lambda cost: sparse.csr_array(np.where(cost == inf, 0, cost)),
    "dask": lambda cost: da.from_array(cost, (len(cost) // 5 + 1, -1)),
}
SHAPES = [(60, 6), (600, 150), (30_000, 6)]


def catch_error(function, *arguments, **keywords):
    with pytest.raises(qm.InfeasibleError) as caught:
        function(*arguments, **keywords)
    return caught.value


def list_positions(error):
    assert error.rows.dtype == error.categories.dtype == np.int64
    return error.rows.tolist(), error.categories.tolist()


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("shape", SHAPES)
class TestEveryStrategy:
    def test_rows_that_exceed_a_capacity(self, rng, shape, container):
        cost, max_count = 1 + rng.random(shape), 2 * shape[0] // shape[1]
        rows = np.sort(rng.choice(shape[0], 2 * max_count + 1, replace=False))
        cost[np.ix_(rows, np.delete(np.arange(shape[1]), [1, 4]))] = inf
        error = catch_error(qm.assign, container(cost), max_counts=max_count)
        assert list_positions(error) == (rows.tolist(), [1, 4])
        assert qm.assign(np.delete(cost, error.rows, axis=0), max_counts=max_count).total > 0

    def test_rows_that_cannot_meet_a_minimum(self, rng, shape, container):
        cost, min_counts = 1 + rng.random(shape), np.zeros(shape[1], int)
        rows = np.sort(rng.choice(shape[0], shape[0] // 3, replace=False))
        cost[np.delete(np.arange(shape[0]), rows), 2] = inf
        min_counts[2] = len(rows) + 1
        error = catch_error(qm.assign, container(cost), min_counts=min_counts, reject=5)
        assert list_positions(error) == (rows.tolist(), [2])

    def test_all_rows_that_are_forbidden_everywhere(self, rng, shape, container):
        cost = 1 + rng.random(shape)
        rows = np.sort(rng.choice(shape[0], 20, replace=False))
        cost[rows] = inf
        error = catch_error(qm.assign, container(cost))
        assert list_positions(error) == (rows.tolist(), [])
        assert str(error).endswith("and 14 more are forbidden in every category")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("container", [CONTAINERS["dense"], CONTAINERS["sparse"]])
def test_general_model_reports_all_rows_with_too_few_categories(rng, shape, container):
    cost = 1 + rng.random(shape)
    rows = np.sort(rng.choice(shape[0], 20, replace=False))
    cost[rows] = inf
    error = catch_error(qm.assign, container(cost), excess_cost=1)
    assert list_positions(error) == (rows.tolist(), [])
    weights = np.ones(shape[0])
    weights[rows[0]] = 0
    error = catch_error(qm.solve_transport, container(cost), weights)
    assert list_positions(error) == (rows[1:].tolist(), [])
    cost[rows[::2], 1] = cost[rows[-1], 4] = 1
    error = catch_error(qm.assign, container(cost), labels_per_row=2, min_counts=0)
    assert list_positions(error) == (rows.tolist(), [1, 4])
    assert "needs 2 distinct categories, but is allowed in only 1; 20 rows" in str(error)


def test_random_conflicts_violate_halls_condition(rng):
    error_count = 0
    for _ in range(300):
        row_count, category_count = rng.integers(8, 40), rng.integers(2, 7)
        is_allowed = rng.random((row_count, category_count)) < rng.uniform(0.1, 0.9, category_count)
        is_allowed[np.arange(row_count), rng.integers(2, size=row_count)] = True
        lower = rng.integers(row_count // category_count + 1, size=category_count)
        upper = lower + rng.integers(row_count // 2, size=category_count)
        try:
            qm.assign(np.where(is_allowed, 1, inf), min_counts=lower, max_counts=upper)
        except qm.InfeasibleError as error:
            error_count += 1
            rows, categories = list_positions(error)
            confined_rows = np.flatnonzero(~np.delete(is_allowed, categories, axis=1).any(axis=1))
            eligible_rows = np.flatnonzero(is_allowed[:, categories].any(axis=1))
            assert (rows == confined_rows.tolist() and len(rows) > upper[categories].sum()) or (
                rows == eligible_rows.tolist() and len(rows) < lower[categories].sum()
            )
    assert error_count > 50


def test_limits_that_conflict_without_forbidden_pairs():
    cost = np.ones((3, 2))
    for error in (
        catch_error(qm.assign, cost, max_counts=1),
        catch_error(qm.assign, cost, max_counts=1, deficit_cost=1),
        catch_error(qm.solve_transport, cost, [1, 2, 3], max_counts=1),
    ):
        assert list_positions(error) == ([0, 1, 2], [0, 1])
    error = catch_error(qm.assign, cost, min_counts=[0, 2], max_counts=[5, 1])
    assert list_positions(error) == ([], [1])


def test_observations_outside_every_support():
    error = catch_error(qm.match, [0.5, 7, 1.5, 9], [uniform(0, 1), uniform(1, 1)])
    assert list_positions(error) == ([1, 3], [])


@pytest.mark.parametrize("order", ["C", "F"])
def test_linear_sum_assignment_reports_either_axis(order):
    cost = np.ones((10, 20), order=order)
    cost[1:9, 7:] = inf
    expected = list(range(1, 9)), list(range(7))
    assert list_positions(catch_error(qm.linear_sum_assignment, cost)) == expected
    assert list_positions(catch_error(qm.linear_sum_assignment, cost.T)) == expected[::-1]
    assert list_positions(catch_error(qm.linear_sum_assignment_batch, [cost])) == expected


@pytest.mark.parametrize("container", [list, np.array])
def test_positions_survive_batches_and_pickling(container):
    costs = container([np.ones((3, 2)), np.array([[1, inf], [1, 1], [1, inf]])])
    batch = pickle.loads(pickle.dumps(qm.assign_batch(costs, [1, 2], errors="mask")))
    for error in (catch_error(batch.__getitem__, 1), catch_error(qm.assign_batch, costs, [1, 2])):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.args) == (qm.InfeasibleError, (str(error),))
        assert str(copy).startswith("problem 1: ")
        assert list_positions(copy) == ([0, 2], [0])


def test_error_with_only_a_message_has_no_positions():
    assert list_positions(qm.InfeasibleError("message")) == ([], [])
