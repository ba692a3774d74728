import sys
import time

import dask.array as da
import numpy as np
import pytest
import tqdm.auto
from scipy.stats import norm

import quotamatch as qm

STACK = np.random.default_rng(0).random((3, 4, 2))
DISTRIBUTIONS = [norm(0), norm(1)]
CALLS = {
    "assign": (lambda **kw: qm.assign(STACK[0], **kw).labels, "4row"),
    "match": (lambda **kw: qm.match(STACK[0, :, 0], DISTRIBUTIONS, **kw).labels, "4row"),
    "dask": (lambda **kw: qm.assign(da.from_array(STACK[0]), **kw).labels, "4row"),
    "assign stack": (lambda **kw: qm.assign_batch(STACK, **kw).labels, "3/3"),
    "assign list": (lambda **kw: qm.assign_batch(list(STACK), **kw).labels, "3/3"),
    "match stack": (lambda **kw: qm.match_batch(STACK[..., 0], DISTRIBUTIONS, **kw).labels, "3/3"),
    "match list": (
        lambda **kw: qm.match_batch(list(STACK[..., 0]), DISTRIBUTIONS, **kw).labels,
        "3/3",
    ),
    "one-to-one stack": (lambda **kw: qm.linear_sum_assignment_batch(STACK, **kw), "3/3"),
    "one-to-one list": (lambda **kw: qm.linear_sum_assignment_batch(list(STACK), **kw), "3/3"),
}


class FirstUpdate(Exception):
    pass


@pytest.fixture
def raise_on_first_update(monkeypatch):
    """Make the first non-zero update raise an exception with the increment and the total."""

    def update(bar, increment):
        if increment:
            raise FirstUpdate(increment, bar.total)

    monkeypatch.setattr(tqdm.auto.tqdm, "update", update)


@pytest.mark.parametrize("name", CALLS)
def test_a_bar_is_shown_only_on_request(name, capsys):
    call, expected_text = CALLS[name]
    expected = np.asarray(call())
    assert capsys.readouterr() == ("", "")
    assert np.array_equal(np.asarray(call(progress=True)), expected)
    assert expected_text in capsys.readouterr().err


@pytest.mark.parametrize("name", CALLS)
def test_a_missing_tqdm_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"quotamatch\[progress\]"):
        CALLS[name][0](progress=True)


@pytest.mark.parametrize("solve", [qm.assign_batch, qm.linear_sum_assignment_batch])
def test_batch_reports_progress_before_it_finishes(solve, rng, raise_on_first_update):
    costs = np.broadcast_to(rng.random((100, 100)), (50_000, 100, 100))
    with pytest.raises(FirstUpdate) as raised:
        solve(costs, progress=True, threads=2)
    finished_count, total = raised.value.args
    assert finished_count < total == len(costs)


def test_solve_reports_progress_before_it_finishes(rng, raise_on_first_update):
    def compute_slowly(x):
        time.sleep(0.03)
        return -abs(x)

    X = rng.normal(size=2_000_000)
    with pytest.raises(FirstUpdate) as raised:
        qm.match(X, [compute_slowly, *map(norm, range(9))], progress=True)
    assert raised.value.args[0] < len(X)


def test_each_pass_over_a_dask_array_is_counted(rng, capsys):
    qm.assign(da.from_array(rng.random((5000, 2)), chunks=(1000, 2)), progress=True)
    assert int(capsys.readouterr().err.split("\r")[-1].split("row")[0]) >= 10_000
