"""`fixed_labels`, `previous_labels` and `explain_move`: names, messages and hard inputs."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

import quotamatch as qm

FRAME = pd.DataFrame(
    [[1, 2, 5], [1, 3, np.inf], [2, 9, 3], [1, 5, 7]], index=list("wxyz"), columns=list("abc")
)
TIED = pd.DataFrame(0.0, index=list("uvwxyz"), columns=list("abc"))
PREVIOUS = pd.Series(list("cabbca"), TIED.index)


@pytest.mark.parametrize(
    "previous",
    [
        PREVIOUS.iloc[::-1],
        PREVIOUS.astype("category"),
        PREVIOUS.to_dict() | {"gone": "a"},
        PREVIOUS.tolist(),
        PREVIOUS.map("abc".index).iloc[::-1],
        np.array([2, 0, 1, 1, 2, 0]),
        pl.DataFrame({"name": list(TIED.index), "site": PREVIOUS.tolist()}),
        pl.DataFrame({"row": list(TIED.index), "category": PREVIOUS.tolist(), "cost": [0] * 6}),
        qm.assign(TIED.iloc[::-1, ::-1], fixed_labels=PREVIOUS),
    ],
    ids=lambda previous: type(previous).__name__,
)
def test_previous_labels_in_any_container(previous):
    assert qm.assign(TIED, previous_labels=previous).named_labels().tolist() == PREVIOUS.tolist()


def test_new_row_is_no_change():
    result = qm.assign(TIED, previous_labels=PREVIOUS.drop("u"), change_cost=5)
    assert (result.named_labels().tolist(), result.total) == (PREVIOUS.tolist(), 0)


def test_long_table_of_a_result_is_accepted_back():
    for arguments in ({"max_counts": 1, "reject": 1}, {"labels_per_row": 2}):
        result = qm.assign(TIED.to_numpy(), seed=5, **arguments)
        assert qm.verify(TIED.to_numpy(), result.to_frame(), **arguments)
        again = qm.assign(TIED.to_numpy(), previous_labels=result.to_frame(), **arguments)
        assert np.array_equal(np.sort(again.labels.T, axis=0), np.sort(result.labels.T, axis=0))


def test_changed_rows_are_spread_over_the_rows():
    previous = np.repeat([0, 1], [20_010, 19_990])
    labels = qm.assign(np.zeros((40_000, 2)), previous_labels=previous).labels
    changed_rows = np.flatnonzero(labels != previous)
    assert len(changed_rows) == 10
    assert 4000 < changed_rows.mean() < 16_000


def test_forced_sentinel_hides_no_difference_among_other_rows(rng):
    cost = rng.integers(0, 3, (300, 3)).astype(float)
    previous = rng.integers(0, 3, 300)
    results = []
    for sentinel in (1e4, 1e32, 1e300):
        cost[:120, 1:] = sentinel
        results.append(qm.assign(cost, previous_labels=previous).labels)
    assert len({int((labels != previous).sum()) for labels in results}) == 1
    assert all(qm.verify(cost, labels) for labels in results)


def test_huge_change_cost_hides_no_cost(rng):
    cost, previous = rng.random((60, 3)), np.zeros(60, int)
    expected = qm.assign(cost, previous_labels=previous, change_cost=10).labels
    result = qm.assign(cost, previous_labels=previous, change_cost=1e18)
    assert (result.labels.tolist(), result.total) == (expected.tolist(), 4e19)


def test_sparse_matrix_stays_sparse():
    row_count = 3000
    cost = sparse.eye_array(row_count, row_count + 1) + sparse.eye_array(
        row_count, row_count + 1, k=1
    )
    cost, arguments = cost.tocsr(), {"max_counts": 1, "fixed_labels": {0: 0}}
    tracemalloc.start()
    try:
        result = qm.assign(cost, previous_labels=np.arange(row_count), change_cost=1, **arguments)
        explanation = qm.explain_move(cost, result, 2000, 2001, **arguments)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(result.labels, np.arange(row_count))
    assert len(explanation.moves) == 1000
    assert peak_bytes < row_count**2 / 2


def test_input_is_not_written():
    cost = FRAME.to_numpy().copy()
    cost.setflags(write=False)
    result = qm.assign(cost, fixed_labels={3: 2}, previous_labels=[0, 0, 1, 2], change_cost=9)
    assert (result.labels.tolist(), result.total) == ([0, 0, 1, 2], 18)


def test_fixed_labels_support_large_integers():
    cost = np.array([[2**62 + 1, 2**62, 0], [2**62, 2**62, 0], [0, 0, 9]])
    assert qm.assign(cost, fixed_labels={2: 2}).labels.tolist() == [1, 0, 2]
    with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
        qm.assign(cost, previous_labels=[0, 1, 2])


@pytest.mark.parametrize("arguments", [{}, {"labels_per_row": 2}])
def test_nan_in_a_fixed_row_is_reported(arguments):
    with pytest.raises(ValueError, match=r"cost\['y', 'b'\] is NaN"):
        qm.assign(FRAME.replace(9, np.nan), fixed_labels={"y": "a"}, **arguments)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"fixed_labels": ["a"] * 4}, TypeError, "must be a mapping"),
        ({"fixed_labels": {0: "a"}}, ValueError, "unknown row name: 0"),
        ({"fixed_labels": {"w": 0}}, ValueError, "unknown category name: 0"),
        ({"fixed_labels": {"W": "a"}}, ValueError, "letter case"),
        ({"fixed_labels": pd.Series(["a", "b"], ["w", "w"])}, ValueError, "duplicate name: 'w'"),
        ({"fixed_labels": {"w": ["a", "a"]}, "labels_per_row": 2}, ValueError, "repeats category"),
        ({"fixed_labels": {"w": ["a", "b"]}}, qm.InfeasibleError, "2 fixed labels"),
        ({"fixed_labels": {"x": "c"}}, qm.InfeasibleError, "row 'x' is forbidden in .* 'c'"),
        ({"fixed_labels": {"x": None}}, qm.InfeasibleError, "row 'x' has a missing value"),
        ({"fixed_labels": dict.fromkeys("wxy", "a")}, qm.InfeasibleError, "'w', 'x' and 'y'"),
        ({"previous_labels": [0, 1, 2]}, ValueError, "3 rows, but there are 4"),
        ({"previous_labels": [0, 1, 2, 3]}, ValueError, r"previous_labels\['z'\] is 3"),
        ({"previous_labels": {"x": "d"}}, ValueError, r"previous_labels\['x'\] is 'd'"),
        ({"previous_labels": {"x ": "a"}}, ValueError, "letter case or spaces"),
        ({"previous_labels": pd.Series([0, 1, 2, 0])}, ValueError, "default index"),
        ({"previous_labels": {}, "change_cost": -1}, ValueError, "change_cost is -1"),
        ({"previous_labels": {}, "change_cost": np.inf}, ValueError, "change_cost is inf"),
    ],
)
def test_invalid_arguments_raise(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        qm.assign(FRAME, **arguments)


class TestExplainMove:
    result = qm.assign(FRAME, [2, 1, 1])

    def test_sentences_follow_the_chain(self):
        explanation = qm.explain_move(-FRAME, self.result, "y", "a", [2, 1, 1], maximize=True)
        assert str(pickle.loads(pickle.dumps(explanation))).splitlines() == [
            "Putting row 'y' in category 'a' lowers the total by 4, and takes 3 moves.",
            "Row 'y' moves from category 'c' (score -3) to category 'a' (score -2).",
            "Row 'x' moves from category 'a' (score -1) to category 'b' (score -3).",
            "Row 'w' moves from category 'b' (score -2) to category 'c' (score -5).",
        ]

    def test_result_is_aligned_by_name(self):
        explanation = qm.explain_move(FRAME.iloc[::-1, ::-1], self.result, "y", "a", [1, 1, 2])
        assert explanation.moves == ((1, 0, 2), (2, 2, 1), (3, 1, 0))

    def test_impossible_move_names_the_conflict(self):
        with pytest.raises(qm.InfeasibleError, match="row 'x' cannot be in category 'c'") as caught:
            qm.explain_move(FRAME, self.result, "x", "c", [2, 1, 1])
        assert (caught.value.rows.tolist(), caught.value.categories.tolist()) == ([1], [2])

    def test_other_constraints_than_those_of_the_result_raise(self):
        with pytest.raises(ValueError, match="result is not an optimum"):
            qm.explain_move(FRAME, self.result, "y", "a", max_counts=4)
        with pytest.raises(ValueError, match="does not label the 3 rows"):
            qm.explain_move(FRAME[:3], self.result, "y", "a")

    def test_increase_of_a_minimized_count_is_reported(self):
        cost, arguments = [[1, 5], [1, np.inf]], {"max_counts": 1, "reject": "minimize"}
        explanation = qm.explain_move(cost, qm.assign(cost, **arguments), 0, 0, **arguments)
        assert explanation.cost_increase == -5
        assert "rejections changes by +1" in str(explanation)

    def test_html_escapes_names(self):
        cost = FRAME.rename(index={"y": "<b>"})
        html = qm.explain_move(cost, qm.assign(cost), "<b>", "b")._repr_html_()
        assert "<b>" not in html
        assert "&lt;b&gt;" in html
        assert "&#x27;&lt;b&gt;" in qm.verify(cost, [0, 0, -1, 1])._repr_html_()


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (qm.assign, (np.eye(2),)),
        (qm.match, ([0, 1], [stats.norm(0), stats.norm(1)])),
        (qm.verify, (np.eye(2), [1, 0])),
        (qm.solve_transport, (np.eye(2), [1, 1])),
    ],
)
def test_change_cost_is_validated_without_previous_labels(function, arguments):
    with pytest.raises(ValueError, match="change_cost is -1"):
        function(*arguments, change_cost=-1)
