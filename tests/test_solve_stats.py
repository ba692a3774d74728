"""`SolveStats` as an immutable value, and what the core receives and returns for a batch."""

import copy
import pickle

import numpy as np
import pytest

import quotamatch as qm
from quotamatch import _core
from quotamatch._backends import native

FIELDS = {
    "strategy": "screening",
    "scan_count": 2,
    "entries_read": 10**12,
    "kept_edge_count": 30,
    "augmentation_count": 4,
    "seconds": {"estimate": 0.5, "scan": 0.25, "flow": 0.125, "certify": 1e-9},
}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_stats_survive_pickling(protocol):
    stats = pickle.loads(pickle.dumps(qm.SolveStats(**FIELDS), protocol))
    assert {name: getattr(stats, name) for name in FIELDS} == FIELDS
    assert stats == copy.deepcopy(stats) != qm.SolveStats(**FIELDS | {"scan_count": 3})


@pytest.mark.parametrize("name", FIELDS)
def test_stats_are_immutable(name):
    stats = qm.SolveStats(**FIELDS)
    with pytest.raises(AttributeError):
        setattr(stats, name, FIELDS[name])
    stats.seconds.clear()
    assert stats.seconds == FIELDS["seconds"]


def test_repr_shows_every_field():
    assert repr(qm.SolveStats(**FIELDS)) == (
        "SolveStats(strategy='screening', scan_count=2, entries_read=1000000000000, "
        "kept_edge_count=30, augmentation_count=4, seconds={'estimate': 0.500000, "
        "'scan': 0.250000, 'flow': 0.125000, 'certify': 0.000000})"
    )


def test_batch_stats_are_none_for_a_failed_problem(rng):
    costs, counts = rng.random((3, 4, 2)), np.array([2, 2])
    costs[1] = np.inf
    stats = native.solve_stack(native.Problem(costs, counts, counts, False), native.Options()).stats
    assert [item is None for item in stats] == [False, True, False]
    assert stats[-1] == stats[2]
    assert pickle.loads(pickle.dumps(stats)) == tuple(stats)
    with pytest.raises(IndexError, match="problem -4 is out of range"):
        stats[-4]


@pytest.mark.parametrize("container", [np.array, list])
def test_each_problem_of_a_batch_has_its_own_seed(container, monkeypatch):
    solve_batch, recorded_seeds = _core.solve_batch, []

    def record_seeds(batch, options, seeds):
        recorded_seeds.append(seeds.tolist())
        return solve_batch(batch, options, seeds)

    monkeypatch.setattr(_core, "solve_batch", record_seeds)
    for problem_count, seed in [(50, 0), (50, 1), (20, 0)]:
        qm.assign_batch(container(np.ones((problem_count, 2, 2))), seed=seed)
    assert len({*recorded_seeds[0], *recorded_seeds[1]}) == 100
    assert recorded_seeds[2] == recorded_seeds[0][:20]
