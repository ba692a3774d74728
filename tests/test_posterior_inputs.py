"""The inputs, errors and result of `compute_posterior`."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.stats import laplace, norm

import quotamatch as qm
from quotamatch.stats import Simulation
from test_processes import requires_linux, requires_posix, run_script

SIZES = pytest.mark.parametrize("row_count", [9, 600, 45_000])


@SIZES
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_array,
        da.from_array,
        lambda scores: scores.astype(np.float32),
        lambda scores: scores.astype(np.int16),
        lambda scores: scores.repeat(2, axis=1)[:, ::2],
    ],
)
def test_containers_give_the_same_result(convert, row_count, rng):
    scores = rng.integers(1, 5, (row_count, 3)).astype(float)
    expected = qm.compute_posterior(scores, row_count // 3).probabilities
    assert np.array_equal(
        qm.compute_posterior(convert(scores), row_count // 3).probabilities, expected
    )


@pytest.mark.parametrize("dtype", [np.int64, object])
def test_integers_beyond_float64_are_exact(dtype, rng):
    scores = rng.integers(0, 4, (9, 3))
    large = (scores + np.array([0, 2**60, 2**58])).astype(dtype)
    posterior = qm.compute_posterior(large, 3)
    np.testing.assert_allclose(
        posterior.probabilities, qm.compute_posterior(scores, 3).probabilities
    )
    assert posterior.sample_labels(2).shape == (2, 9)


def test_masked_and_missing_entries_are_forbidden():
    scores = np.array([[1.0, 0, 2], [0, 3, 1], [2, 2, 0], [1, 1, 1]])
    expected = qm.compute_posterior(np.where(scores == 0, -np.inf, scores), [2, 1, 1]).probabilities
    for data in (np.ma.masked_equal(scores, 0), sparse.coo_array(scores)):
        assert np.array_equal(qm.compute_posterior(data, [2, 1, 1]).probabilities, expected)


@SIZES
def test_distributions_equal_their_matrix(row_count, rng):
    X, distributions = rng.normal(1, 2, row_count), [norm(0, 1), norm(2, 1), laplace(3, 2)]
    scores = np.column_stack([each.logpdf(X) for each in distributions])
    expected = qm.compute_posterior(scores, row_count // 3).probabilities
    for given in (distributions, [lambda x, each=each: each.logpdf(x) for each in distributions]):
        posterior = qm.compute_posterior(X, row_count // 3, distributions=given)
        np.testing.assert_allclose(posterior.probabilities, expected, atol=1e-9)
        copy = pickle.loads(pickle.dumps(posterior))
        assert np.array_equal(copy.sample_labels(1), posterior.sample_labels(1))
        assert not copy.probabilities.flags.writeable


def test_names_are_aligned_and_kept():
    scores = pd.DataFrame({"<a>": [0.0, 1, 2, 3], "b": [1.0, 1, 0, 0]}, index=list("wxyz"))
    groups = pd.Series(["north", "south", "north", "south"], index=list("zyxw"))
    counts = pd.DataFrame({"b": [2, 1], "<a>": [0, 1]}, index=["south", "north"])
    posterior = qm.compute_posterior(scores, {"b": 3, "<a>": 1}, groups=groups, group_counts=counts)
    frame = posterior.to_frame()
    assert frame.index.equals(scores.index) and frame.columns.equals(scores.columns)
    np.testing.assert_allclose(frame["<a>"], [0, 1 / (1 + np.e**3), 0, 1 / (1 + np.e**-3)])
    assert posterior.categories == ("<a>", "b")
    assert "&lt;a&gt;" in posterior._repr_html_()
    assert repr(posterior).startswith("Posterior(shape=(4, 2), expected_error_count=0.09")
    assert isinstance(qm.compute_posterior(pl.from_pandas(scores), 2).to_frame(), pl.DataFrame)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3)])
def test_no_rows(shape):
    posterior = qm.compute_posterior(np.empty(shape), [0] * shape[1])
    assert (posterior.probabilities.shape, posterior.expected_error_count) == (shape, 0)
    assert posterior.sample_labels(2).shape == (2, 0)


def test_samples_depend_on_the_seed_and_not_on_later_changes(rng):
    scores = rng.normal(size=(40, 2))
    posterior = qm.compute_posterior(scores, 20)
    samples = posterior.sample_labels(5, seed=1)
    scores[:] = np.nan
    assert np.array_equal(samples, posterior.sample_labels(5, seed=1))
    assert not np.array_equal(samples, posterior.sample_labels(5))
    assert posterior.sample_labels(0).shape == (0, 40)
    with pytest.raises(ValueError, match="sample_count"):
        posterior.sample_labels(-1)
    with pytest.raises(MemoryError):
        posterior.sample_labels(2**60)


def test_a_modified_large_input_is_an_error(rng):
    scores = rng.normal(size=(100_000, 2))
    posterior = qm.compute_posterior(scores, 50_000)
    scores *= 2
    with pytest.raises(ValueError, match="data was modified"):
        posterior.sample_labels(1)


@SIZES
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 3])
def test_invalid_score_is_named(row_count, value, column, rng):
    scores, counts = rng.normal(size=(row_count, 4)), [row_count // 3] * 3 + [0]
    scores[row_count - 2, column] = value
    with pytest.raises(ValueError, match=rf"data\[{row_count - 2}, {column}\] is (NaN|\+inf)"):
        qm.compute_posterior(scores, counts)
    groups = np.arange(row_count) % (row_count // 3)
    with pytest.raises(ValueError, match=rf"data\[{row_count - 2}, {column}\]"):
        qm.compute_posterior(scores, groups=groups, group_counts=[[1, 1, 1, 0]] * (row_count // 3))


@SIZES
def test_infeasible_counts_raise(row_count, rng):
    scores, count = rng.normal(size=(row_count, 3)), row_count // 3
    with pytest.raises(qm.InfeasibleError, match=f"sum to {row_count + 3}"):
        qm.compute_posterior(scores, count + 1)
    scores[: count + 1, 1:] = -np.inf
    with pytest.raises(qm.InfeasibleError):
        qm.compute_posterior(scores, count)


def test_infeasible_group_is_named():
    scores, groups = [[0, 0], [0, -np.inf], [0, 0], [0, -np.inf]], ["a", "b", "a", "b"]
    with pytest.raises(qm.InfeasibleError, match=r"in group 'b', .* sum to 3"):
        qm.compute_posterior(scores, groups=groups, group_counts=[[1, 1], [3, 0]])
    with pytest.raises(qm.InfeasibleError, match="in group 'b', ") as error:
        qm.compute_posterior(scores, groups=groups, group_counts=1)
    assert error.value.rows.tolist() in ([1, 3], [])
    with pytest.raises(qm.InfeasibleError, match=r"counts\[0\] is 2, but group_counts sum to 3"):
        qm.compute_posterior(scores, 2, groups=groups, group_counts=[[1, 1], [2, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give counts"),
        ({"groups": [0, 1]}, "together"),
        ({"group_counts": 1}, "together"),
        ({"counts": [1, 1, 0]}, "one for each category"),
        ({"counts": [0.5, 1.5]}, "integer"),
        ({"counts": 1, "threads": 0}, "threads"),
        ({"counts": 1, "seed": -1}, "seed"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        qm.compute_posterior(np.zeros((2, 2)), **arguments)


def test_progress_is_shown(capsys):
    qm.compute_posterior(np.zeros((4, 2)), 2, progress=True)
    assert "4row" in capsys.readouterr().err


def test_simulation_of_two_fields_loads():
    assert repr(Simulation(np.zeros(1), np.ones(1))) == (
        "Simulation(trials=1, mismatch=0, excess_risk=1)"
    )


@requires_posix
@pytest.mark.parametrize(
    "call",
    [
        "qm.compute_posterior(10 * rng.normal(size=(400, 400)), 1)",
        "qm.compute_posterior(rng.normal(size=(1000, 10)), 100).sample_labels(20_000)",
        "qm.compute_posterior(np.zeros((10**5, 3)), groups=np.arange(10**5) // 200, "
        "group_counts=[[70, 70, 60]] * 500, threads=1)",
    ],
    ids=["chain", "samples", "groups"],
)
def test_ctrl_c_interrupts(call):
    run_script(
        f"""
        assert interrupt_at_poll(lambda: {call}, 4)
        assert qm.compute_posterior([[0, 0]], [1, 0]).labels.tolist() == [0]
        """
    )


@requires_linux
def test_memory_is_little_more_than_the_result():
    run_script(
        """
        import resource
        scores = rng.normal(size=(400_000, 20))
        qm.compute_posterior(scores[:20_000], 1000, threads=2)
        baseline = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        qm.compute_posterior(scores, 20_000, threads=2)
        growth = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - baseline)
        assert growth < 1.2 * scores.nbytes, growth
        """
    )
