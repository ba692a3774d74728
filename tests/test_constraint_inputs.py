"""The forms of the arguments for several labels, soft limits, groups and joint limits."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import norm

import quotamatch as qm

FRAME = pd.DataFrame(
    [[1, 2, 5], [1, 3, 9], [2, 9, 3], [1, 5, 7], [4, 1, 2], [1, 8, 9]],
    index=list("uvwxyz"),
    columns=list("abc"),
)
COST = FRAME.to_numpy(float)
GROUPS = ["m", "f", "m", "f", "f", "m"]
GROUP_COUNTS = pd.DataFrame({"c": [2, 0], "b": [0, 2], "a": [1, 1]}, index=["m", "f"])
GROUP_LABELS = [2, 1, 2, 0, 1, 0]


class TestGroups:
    @pytest.mark.parametrize(
        "groups",
        [
            GROUPS,
            np.array(GROUPS),
            pd.Series(GROUPS, FRAME.index).iloc[::-1],
            pd.Series(GROUPS, FRAME.index, dtype=object).iloc[::-1],
            pd.Series(GROUPS, FRAME.index, dtype=pd.CategoricalDtype(["x", "m", "f"])),
            pd.Categorical(GROUPS),
            dict(zip(FRAME.index, GROUPS, strict=True)),
            pl.Series(GROUPS),
            pl.Series(GROUPS, dtype=pl.Categorical),
            pa.array(GROUPS),
            pa.array(GROUPS).dictionary_encode(),
        ],
        ids=lambda groups: type(groups).__name__,
    )
    def test_names_in_any_container(self, groups):
        result = qm.assign(FRAME, groups=groups, group_counts=GROUP_COUNTS)
        assert (result.labels.tolist(), result.group_names) == (GROUP_LABELS, ("f", "m"))

    @pytest.mark.parametrize(
        "names",
        [
            (0, 1),
            (-5, 3),
            (7, 10**15),
            (0.5, 2.0),
            (False, True),
            (("a", 1), ("a", 2)),
            (3, "text"),
            (np.datetime64("2020-01-01", "ns"), np.datetime64("2021-01-01", "ns")),
        ],
    )
    def test_unnamed_table_has_the_groups_in_sorted_order(self, names):
        groups = [names[group == "m"] for group in GROUPS]
        result = qm.assign(COST, groups=groups, group_counts=[[1, 2, 0], [1, 0, 2]])
        assert (result.labels.tolist(), result.group_names) == (GROUP_LABELS, names)

    @pytest.mark.parametrize(
        "table",
        [
            GROUP_COUNTS.astype(float),
            {"m": {"c": 2, "a": 1}, "f": [1, 2, 0]},
            pl.from_pandas(GROUP_COUNTS.reset_index(names="sex")),
            pl.from_pandas(GROUP_COUNTS.sort_index()),
            pa.table(GROUP_COUNTS),
            GROUP_COUNTS.stack().to_xarray(),
        ],
        ids=lambda table: type(table).__name__,
    )
    def test_table_in_any_container(self, table):
        assert qm.assign(FRAME, groups=GROUPS, group_counts=table).labels.tolist() == GROUP_LABELS

    def test_omitted_category_of_a_cross_table_means_zero(self):
        table = pd.crosstab(pd.Series(GROUPS), pd.Series(list("aabbaa")))
        assert qm.assign(FRAME, groups=GROUPS, group_counts=table).counts.tolist() == [4, 2, 0]

    def test_omitted_minimum_means_zero(self):
        result = qm.assign(FRAME, groups=GROUPS, group_min_counts={"f": {"c": 1}})
        assert result.labels.tolist() == [0, 0, 0, 0, 2, 0]

    def test_result_survives_pickling(self):
        result = qm.assign(FRAME, groups=GROUPS, group_max_counts=1)
        copy = pickle.loads(pickle.dumps(result))
        assert np.array_equal(copy.group_prices, result.group_prices)
        assert copy.group_prices.shape == (2, 3)


class TestLabelsPerRow:
    def test_named_counts_and_labels(self):
        arguments = {"labels_per_row": pd.Series([2, 0, 1, 2, 2, 2], list("zyxwvu"))}
        result = qm.assign(FRAME, **arguments)
        assert (result.labels >= 0).sum(axis=1).tolist() == [2, 2, 2, 1, 0, 2]
        assert len(result.to_frame()) == 9
        named = result.named_labels()
        lists = {row: line.dropna().tolist() for row, line in named.iterrows()}
        for labels in (result.labels[:, ::-1], named.iloc[::-1], named.to_numpy(), lists):
            assert qm.verify(FRAME, labels, **arguments)

    def test_one_label_gives_a_matrix_and_supports_large_integers(self):
        result = qm.assign([[2**62 + 1, 2**62], [2**62, 2**62]], labels_per_row=1)
        assert result.labels.tolist() == [[1], [0]]

    def test_no_rows(self):
        assert qm.assign(np.empty((0, 4)), labels_per_row=3).labels.shape == (0, 3)


class TestMissingNames:
    def test_missing_minimum_means_zero(self):
        assert qm.assign(FRAME, min_counts={"c": 2}).counts.tolist() == [4, 0, 2]

    def test_missing_count_means_zero_if_the_others_sum_to_the_labels(self):
        counts = pd.Series(list("aaccca")).value_counts()
        assert qm.assign(FRAME, counts).counts.tolist() == [3, 0, 3]
        assert qm.assign(FRAME, 2 * counts, labels_per_row=2).counts.tolist() == [6, 0, 6]
        batch = qm.assign_batch([FRAME, FRAME], pd.DataFrame({"c": [1, 6], "a": [5, 0]}))
        assert [counts.tolist() for counts in batch.counts] == [[5, 0, 1], [0, 0, 6]]


class TestCategories:
    def test_every_entry_point(self):
        arguments = {"categories": list("abc"), "counts": {"c": 3, "b": 2, "a": 1}}
        expected = qm.assign(FRAME, arguments["counts"]).named_labels().tolist()
        results = [
            qm.assign(COST, **arguments),
            qm.assign(pd.DataFrame(COST), **arguments),
            qm.assign(da.from_array(COST), **arguments),
            qm.assign_batch(COST[None], **arguments)[0],
            qm.assign_batch([COST], **arguments)[0],
        ]
        assert all(np.asarray(each.named_labels()).tolist() == expected for each in results)
        assert qm.verify(COST, expected, **arguments)


GROUPED = {"groups": GROUPS}


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"labels_per_row": -1}, ValueError, "labels_per_row is -1; it cannot be negative"),
        ({"labels_per_row": [1, 1, 1.5, 1, 1, 1]}, ValueError, r"labels_per_row\['w'\] is 1.5"),
        ({"labels_per_row": [1, 2]}, ValueError, "one for each row"),
        ({"labels_per_row": True}, TypeError, "not booleans"),
        ({"labels_per_row": 4}, qm.InfeasibleError, "'u'"),
        ({"labels_per_row": 10**12}, qm.InfeasibleError, "'u'"),
        ({"labels_per_row": 2**62, "reject": 1}, MemoryError, "labels_per_row"),
        ({"labels_per_row": 2, "counts": 2}, qm.InfeasibleError, "12"),
        ({"labels_per_row": 2, "method": "dense"}, ValueError, "method"),
        ({"excess_cost": [1, -1, 1]}, ValueError, r"excess_cost\['b'\] is -1"),
        ({"deficit_cost": [1, 1, np.nan]}, ValueError, r"deficit_cost\['c'\] is nan"),
        ({"deficit_cost": {"a": 1}}, ValueError, "deficit_cost is missing category 'b', 'c'"),
        ({"excess_cost": "min"}, TypeError, "excess_cost must .* 'minimize'"),
        ({"reject": "minimise"}, TypeError, "reject must .* 'minimize'"),
        ({"reject": "minimize", "proportions": 1}, ValueError, "proportions cannot"),
        ({"penalty_exponent": 0.5}, ValueError, "penalty_exponent must .* not 0.5"),
        ({"penalty_exponent": np.nan}, ValueError, "penalty_exponent must"),
        ({"penalty_exponent": [2, 2, 2]}, ValueError, "penalty_exponent must be one number"),
        ({"groups": GROUPS}, ValueError, "groups needs group_counts"),
        ({"group_max_counts": 1}, ValueError, "need groups"),
        (GROUPED | {"group_counts": 1, "group_max_counts": 1}, ValueError, "only one of"),
        ({"groups": [*"mfm", None, *"fm"], "group_counts": 1}, ValueError, "missing .* row 'x'"),
        ({"groups": [1, 2, np.nan, 1, 2, 2], "group_counts": 1}, ValueError, "missing .* row 'w'"),
        (
            {"groups": pd.Series([None, *"fmffm"], FRAME.index), "group_counts": 1},
            ValueError,
            "'u'",
        ),
        ({"groups": pl.Series([*"mfmff", None]), "group_counts": 1}, ValueError, "row 'z'"),
        ({"groups": GROUPS[1:], "group_counts": 1}, ValueError, r"shape \(6,\), got \(5,\)"),
        (GROUPED | {"group_counts": [1, 1, 1]}, ValueError, r"expected shape \(2, 3\)"),
        (GROUPED | {"group_counts": -GROUP_COUNTS}, ValueError, r"\['f', 'a'\] is -1"),
        (GROUPED | {"group_counts": GROUP_COUNTS[:1]}, ValueError, "missing group 'f'"),
        (GROUPED | {"group_counts": GROUP_COUNTS[["a"]]}, ValueError, "missing category 'b'"),
        (GROUPED | {"group_max_counts": {"m": 1, "F": 1}}, ValueError, "unknown group name: 'F'"),
        (GROUPED | {"group_max_counts": GROUP_COUNTS[["a", "b"]]}, ValueError, "missing category"),
        (GROUPED | {"group_min_counts": 1, "max_counts": [1, 9, 9]}, qm.InfeasibleError, "'f'"),
        ({"joint_limits": [(["a"], 0, 1)]}, TypeError, r"joint_limits\[0\] must be a JointLimit"),
        ({"joint_limits": [qm.JointLimit([0])]}, ValueError, "unknown category name: 0"),
        ({"joint_limits": [qm.JointLimit(["a", "a"])]}, ValueError, "repeats a category"),
        ({"joint_limits": [qm.JointLimit(["a"], 1.5)]}, ValueError, r"\[0\].min_count is 1.5"),
        ({"joint_limits": [qm.JointLimit(["a"], 3, 2)]}, qm.InfeasibleError, "3.*2"),
        (
            {"joint_limits": [qm.JointLimit(["a", "b"]), qm.JointLimit({"b", "c"})]},
            ValueError,
            "overlap",
        ),
        ({"counts": {"a": 3, "b": 2}}, ValueError, "missing category 'c'.* 6, but they sum to 5"),
        ({"max_counts": {"a": 3, "b": 3}}, ValueError, "max_counts is missing category 'c'"),
        ({"min_counts": {"d": 1}}, ValueError, "unknown category name: 'd'"),
        ({"categories": list("xyz")}, ValueError, "without column names"),
        ({"categories": list("xy")}, ValueError, "2 names, but there are 3 columns"),
        ({"categories": list("xyx")}, ValueError, "duplicate name: 'x'"),
        ({"categories": "xyz"}, TypeError, "sequence of names"),
        ({"categories": set("xyz")}, TypeError, "cannot be a set"),
    ],
)
def test_invalid_arguments_raise(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        qm.assign(FRAME, **arguments)


def test_large_integers_are_refused():
    cost = np.array([[2**62 + 1, 2**62], [0, 1]])
    for solve in (qm.assign, lambda cost, **arguments: qm.assign_batch([cost], **arguments)):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
            solve(cost, excess_cost=1)


class TestBatches:
    def test_values_for_each_problem(self):
        per_problem = {
            "labels_per_row": [[1] * 6, [2, 1, 1, 1, 1, 2]],
            "excess_cost": [[1, 1, 1], "minimize"],
            "groups": [GROUPS, [0, 0, 0, 1, 1, 2]],
            "group_max_counts": [GROUP_COUNTS + 1, 2],
            "joint_limits": [None, [qm.JointLimit(["a", "b"], max_count=5)]],
        }
        for costs in (np.stack([COST, COST]), [FRAME, FRAME]):
            batch = qm.assign_batch(costs, max_counts=2, categories=list("abc"), **per_problem)
            for index, result in enumerate(batch):
                arguments = {name: value[index] for name, value in per_problem.items()}
                expected = qm.assign(FRAME, max_counts=2, **arguments)
                assert (result.total, result.group_names) == (expected.total, expected.group_names)
                assert len(result.to_frame()) == len(expected.to_frame())
                assert qm.verify(FRAME, result.labels, max_counts=2, **arguments)

    def test_named_problems_with_a_table_each(self):
        tables = {"second": GROUP_COUNTS, "first": GROUP_COUNTS * 0 + 1}
        costs = {"first": FRAME, "second": FRAME}
        batch = qm.assign_batch(costs, groups=GROUPS, group_counts=tables)
        assert batch["second"].labels.tolist() == GROUP_LABELS

    def test_failed_problem_has_labels_of_the_same_shape(self):
        costs = np.stack([COST, np.full_like(COST, np.inf)])
        batch = qm.assign_batch(costs, labels_per_row=2, errors="mask")
        assert (batch.ok.tolist(), batch.labels.shape) == ([True, False], (2, 6, 2))
        assert (batch.labels[1] == -1).all()

    def test_match_batch(self, rng):
        Xs, distributions = rng.normal(size=(3, 200)), [norm(0), norm(1), norm(2)]
        arguments = {"counts": 50, "excess_cost": 0.1, "penalty_exponent": 2}
        expected = [qm.match(X, distributions, **arguments).total for X in Xs]
        assert qm.match_batch(Xs, distributions, **arguments).totals == pytest.approx(expected)


class TestDask:
    @pytest.mark.parametrize("row_count", [60, 6000])
    @pytest.mark.parametrize(
        "build_arguments",
        [
            lambda n: {"counts": n // 5, "excess_cost": 0.2, "deficit_cost": 0.1},
            lambda n: {"max_counts": n // 6, "reject": "minimize"},
            lambda n: {"min_counts": n // 2, "deficit_cost": "minimize", "penalty_exponent": 2},
            lambda n: {"joint_limits": [qm.JointLimit([0, 1], max_count=n // 3)]},
        ],
    )
    def test_same_total_as_in_memory(self, rng, row_count, build_arguments):
        cost, arguments = rng.random((row_count, 4)), build_arguments(row_count)
        chunked = da.from_array(cost, (row_count // 3, 4))
        result = qm.assign(chunked, **arguments)
        assert result.total == pytest.approx(qm.assign(cost, **arguments).total, rel=1e-12)
        assert qm.verify(chunked, result.labels, **arguments)

    def test_chosen_costs_are_lazy(self, rng):
        X, distributions = rng.normal(size=4000), [norm(0), norm(1)]
        result = qm.match(da.from_array(X, 1500), distributions, max_counts=1500, reject=-3)
        expected = qm.match(X, distributions, max_counts=1500, reject=-3)
        pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())

    @pytest.mark.parametrize(
        "argument", ["labels_per_row", "groups", "fixed_labels", "previous_labels"]
    )
    def test_arguments_that_need_all_rows_are_refused(self, argument):
        with pytest.raises(ValueError, match=f"{argument} is not supported for Dask"):
            qm.assign(da.from_array(COST), **{argument: [1] * 6})
