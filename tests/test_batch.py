import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.stats import norm

import quotamatch as qm
from quotamatch._backends.native import generate_seeds

parametrize_container = pytest.mark.parametrize("container", [np.array, list])


@pytest.fixture
def costs(rng):
    return rng.random((3, 6, 3))


@parametrize_container
@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("counts", [[1, 2, 3], [6, 0, 0], [2, 2, 2]]),
        ("counts", np.array([[1, 2, 3], [6, 0, 0], [2, 2, 2]], float).T.copy().T),
        ("counts", [{2: 1, 1: 2, 0: 3}, [6, 0, 0], None]),
        ("counts", [pd.Series([1, 2, 3], [2, 1, 0])] * 3),
        ("counts", pd.DataFrame({2: [1, 0, 2], 0: [2, 6, 2], 1: [3, 0, 2]})),
        ("min_counts", [[1, 0, 3], [4, 0, 0], [0, 0, 0]]),
        ("max_counts", [[1, 9, 3], [4, 1, 1], [np.inf, 0, 0]]),
        ("proportions", [[0.5, 0.25, 0.25], [1, 0, 0], [1, 1, 5]]),
        ("reject", np.linspace(0, 0.5, 18).reshape(3, 6)),
        ("reject", [None, [0.2] * 6, 0.1]),
        ("prices", np.arange(9.0).reshape(3, 3)),
    ],
)
def test_constraints_for_each_problem(costs, container, argument, values):
    batch = qm.assign_batch(container(costs), **{argument: values})
    per_problem = values.iloc if isinstance(values, pd.DataFrame) else values
    for i, result in enumerate(batch):
        assert np.array_equal(
            result.labels, qm.assign(costs[i], **{argument: per_problem[i]}).labels
        )


@parametrize_container
def test_a_vector_is_shared_even_if_as_long_as_the_batch(costs, container):
    assert np.array_equal(qm.assign_batch(container(costs), [1, 2, 3]).counts, [[1, 2, 3]] * 3)


@parametrize_container
def test_constraints_for_too_few_problems(costs, container):
    with pytest.raises(ValueError, match="counts has values for 2 problems, but there are 3"):
        qm.assign_batch(container(costs), [[2, 2, 2]] * 2, errors="mask")


@parametrize_container
@pytest.mark.parametrize("defect", ["nan", "infeasible", "sum", "negative"])
def test_one_invalid_problem(costs, container, defect):
    expected = qm.assign_batch(costs).totals
    counts = np.full((3, 3), 2)
    if defect in ("nan", "infeasible"):
        costs[1, 4] = np.nan if defect == "nan" else np.inf
    else:
        counts[1, 0] = 9 if defect == "sum" else -1
    with pytest.raises(ValueError, match=r"^problem 1: ") as raised:
        qm.assign_batch(container(costs), counts)

    batch = qm.assign_batch(container(costs), counts, errors="mask")
    assert batch.ok.tolist() == [True, False, True]
    assert np.array_equal(batch.totals, expected * [1, np.nan, 1], equal_nan=True)
    assert batch.labels[1].tolist() == [-1] * 6
    assert isinstance(batch.labels, np.ndarray if container is np.array else tuple)
    with pytest.raises(raised.type) as raised_again:
        batch[-2]
    assert str(raised_again.value) == str(raised.value)


def test_problems_that_are_not_matrices():
    costs = [[[np.nan]], "text", [[1, 2], [3]], [[1]]]
    assert qm.assign_batch(costs, errors="mask").ok.tolist() == [False, False, False, True]
    for solve in (qm.assign_batch, qm.linear_sum_assignment_batch):
        with pytest.raises(ValueError, match=r"^problem 0: "):
            solve(costs)
        with pytest.raises(TypeError, match=r"^problem 1: .*text"):
            solve([[[1]], *costs[1:]])


@pytest.mark.parametrize("solve", [qm.assign_batch, qm.linear_sum_assignment_batch])
def test_single_matrix_is_not_a_batch(solve):
    with pytest.raises(ValueError, match=r"\(problems, rows, columns\)"):
        solve(np.eye(2))
    with pytest.raises(TypeError, match="leading batch axis"):
        solve(pd.DataFrame(np.eye(2)))


def test_indexing(costs):
    batch = qm.assign_batch(costs)
    assert batch[-1].total == batch[np.int64(2)].total == list(batch)[2].total
    with pytest.raises(IndexError):
        batch[3]
    with pytest.raises(ValueError, match="errors must be"):
        qm.assign_batch(costs, errors="ignore")


@pytest.mark.parametrize("shape", [(0, 4, 2), (3, 0, 2), (3, 0, 0)], ids=str)
def test_empty_arrays(shape):
    assert qm.assign_batch(np.empty(shape)).labels.shape == shape[:2]
    assert qm.match_batch(np.empty(shape[:2]), [norm()]).labels.shape == shape[:2]
    assert qm.linear_sum_assignment_batch(np.empty(shape))[0].shape == (shape[0], min(shape[1:]))


def test_empty_lists():
    assert len(qm.assign_batch([])) == len(qm.match_batch([], [norm()])) == 0
    assert qm.linear_sum_assignment_batch([]) == ([], [])


@pytest.mark.parametrize("shape", [(2_000, 16, 4), (6, 4_096, 8), (40, 30, 70)], ids=str)
def test_threads_and_reused_workspaces_do_not_change_results(rng, shape):
    costs = rng.integers(0, 9, shape).astype(np.float32)
    seeds = generate_seeds(0, len(costs)).tolist()
    expected_labels = [
        qm.assign(cost, seed=seed).labels for cost, seed in zip(costs, seeds, strict=True)
    ]
    pairs = np.stack([qm.linear_sum_assignment(cost) for cost in costs], axis=1)
    for threads in (1, 3):
        assert np.array_equal(qm.assign_batch(costs, threads=threads).labels, expected_labels)
        assert np.array_equal(qm.linear_sum_assignment_batch(costs, threads=threads), pairs)
    for cost, rows, columns in zip(costs, *pairs, strict=True):
        assert cost[rows, columns].sum() == cost[optimize.linear_sum_assignment(cost)].sum()


def count_python_calls(function):
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(events)


def test_one_array_takes_no_python_work_for_each_problem(rng):
    costs, weights = rng.random((3_000, 4, 2)), rng.random((3_000, 2))
    for call in (
        lambda: qm.assign_batch(costs, proportions=weights, prices=weights),
        lambda: qm.assign_batch(costs, max_counts=np.ceil(weights), reject=costs[..., 0]),
        lambda: qm.match_batch(costs[..., 0], [np.sin, np.cos]),
        lambda: qm.linear_sum_assignment_batch(costs),
    ):
        assert count_python_calls(call) < 1_000


def test_match_batch_of_different_lengths(rng):
    Xs, distributions = [rng.normal(size=n) for n in (4, 0, 9)], [norm(0), norm(1)]
    for X, result in zip(Xs, qm.match_batch(Xs, distributions), strict=True):
        assert result.log_likelihood == pytest.approx(qm.match(X, distributions).log_likelihood)


@parametrize_container
def test_match_batch_reports_the_problem_on_which_a_function_raises(container):
    def reject_negative(block):
        if (block < 0).any():
            raise RuntimeError("negative")
        return block

    Xs = container([[1.0, 2.0], [1.0, -2.0], [4.0, 3.0]])
    batch = qm.match_batch(Xs, [reject_negative, np.zeros_like], errors="mask")
    assert np.array_equal(batch.labels, [[1, 0], [-1, -1], [0, 1]])
    with pytest.raises(ValueError, match=r"problem 1: distributions\[0\] raised RuntimeError"):
        batch[1]
