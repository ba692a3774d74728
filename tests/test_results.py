import copy
import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.datasets import load_iris

import quotamatch as qm

FRAME = pd.DataFrame({"north": [1, 1, 1], "south": [2, 9, 5]}, index=["ann", "bo", "cy"])


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [lambda same: same, copy_by_pickle, copy.deepcopy])
def test_an_assignment_is_immutable_and_survives_copying(duplicate):
    result = duplicate(qm.assign(FRAME, max_counts=1, reject=[6, 7, 6]))
    assert result.named_labels().to_dict() == {"ann": "south", "bo": "north", "cy": None}
    assert type(result.total) is float
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.total = 0
    for array in (result.labels, result.counts, result.prices):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("container", [list, np.array])
def test_a_batch_is_immutable_and_survives_copying(container):
    costs = container([[[1, 2], [1, 9]], [[1, np.inf], [1, np.inf]]])
    batch = copy_by_pickle(qm.assign_batch(costs, errors="mask"))
    assert batch[0].total == 3
    with pytest.raises(qm.InfeasibleError):
        batch[1]
    with pytest.raises(ValueError, match="read-only"):
        batch.labels[0][0] = 0


def test_the_callers_arrays_stay_writable():
    counts, prices = np.array([2, 1]), np.zeros(2)
    qm.assign(FRAME, counts, prices=prices)
    qm.paper.sample_graph(counts)
    assert counts.flags.writeable
    assert prices.flags.writeable


def test_reprs_are_short(rng):
    cost = rng.random((1_000, 100))
    assert len(repr(qm.assign(cost))) < 130
    assert len(repr(qm.assign_batch(cost.reshape(500, 20, 10)))) < 150


def test_only_a_match_has_a_log_likelihood():
    result = copy_by_pickle(qm.match([0.0], [norm()]))
    assert result.log_likelihood == result.total == pytest.approx(norm.logpdf(0))
    assert not hasattr(qm.assign(FRAME), "log_likelihood")


def test_named_labels():
    unnamed = qm.assign(FRAME.to_numpy(), [2, 1])
    assert unnamed.categories is None
    assert unnamed.named_labels().tolist() == [1, 0, 0]
    X = pd.Series([5.0, 0.0], ["p", "q"])
    result = qm.match(X, {("a", 1): norm(0), ("b", 2): norm(5)})
    assert result.named_labels().to_dict() == {"p": ("b", 2), "q": ("a", 1)}


def test_prices_label_new_rows_in_the_same_proportions(rng):
    old, new = rng.random((2, 20_000, 3))
    prices = qm.assign(old, proportions=[6, 3, 1]).prices
    fractions = np.bincount((new + prices).argmin(axis=1)) / len(new)
    assert fractions == pytest.approx([0.6, 0.3, 0.1], abs=0.02)


@pytest.mark.parametrize(
    ("labels", "feasible", "reason"),
    [
        ([0, 0, 0], False, "'north'|'south'"),
        ([0, 1, -1], False, "'cy'"),
        ([0.0, 1.0, 0.0], True, "'bo'"),
    ],
)
def test_verdict_names_the_violation(labels, feasible, reason):
    verdict = copy_by_pickle(qm.verify(FRAME, labels, [2, 1]))
    assert (bool(verdict), verdict.optimal, verdict.feasible) == (False, False, feasible)
    assert pd.Series([repr(verdict)]).str.contains(reason).all()


@pytest.mark.parametrize(
    "labels", [[0, 1], [0, 1, 2], [0, 0.5, 1], [0, np.nan, 1], [0, 2**64, 1], [*"abc"]]
)
def test_labels_that_are_not_positions(labels):
    with pytest.raises((ValueError, TypeError), match="labels"):
        qm.verify(FRAME, labels)


def test_results_have_stats(rng):
    costs = rng.random((2, 30, 3))
    costs[1] = np.nan
    results = [qm.assign(costs[0]), qm.match(costs[0, :, 0], [norm(0), norm(1)])]
    for container in (list, np.array):
        results.append(copy_by_pickle(qm.assign_batch(container(costs), errors="mask"))[0])
    for result in results:
        assert isinstance(result.stats, qm.SolveStats)
        assert copy_by_pickle(result).stats == result.stats


class TestReleasedPickles:
    """The files in data/pickles were written by version 0.1.0."""

    def load_pickle(self, name):
        return pickle.loads((Path(__file__).parent / "data" / "pickles" / name).read_bytes())

    def test_assignment(self):
        result = copy_by_pickle(self.load_pickle("assignment.pkl"))
        assert result.named_labels().tolist() == ["low", "high", "low", "high"]
        assert (result.counts.tolist(), result.stats) == ([2, 2], None)
        assert result.log_likelihood == pytest.approx(-4.625754132818691)
        assert result.prices == pytest.approx([0, -0.6])

    def test_batch_assignment(self):
        batch = copy_by_pickle(self.load_pickle("batch_assignment.pkl"))
        assert (batch.ok.tolist(), batch.problem_names) == ([True, False], None)
        assert repr(batch[0]) == "Assignment(total=4, labels=[1, 0, 0], counts=[2, 1])"
        assert (batch[0].prices.tolist(), batch[0].stats) == ([0, -1], None)
        with pytest.raises(ValueError, match=r"^problem 1: cost\[0, 0\] is NaN"):
            batch[1]

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
    def test_kmeans(self):
        model, X = self.load_pickle("kmeans.pkl"), load_iris().data
        assert np.bincount(model.labels_).tolist() == [50, 50, 50]
        assert (model.inertia_, model.n_iter_) == (pytest.approx(81.2778), 2)
        assert np.array_equal(model.predict(X), model.labels_)
        assert model.transform(X).shape == (150, 3)
        assert clone(model).fit(X).inertia_ == pytest.approx(model.inertia_)
