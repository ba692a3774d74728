"""Every argument that can carry names is aligned by name, whatever its container."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy.stats import norm

import quotamatch as qm

FRAME = pd.DataFrame({"south": [1, 2, 3, 4], "north": [4, 3, 2, 1]}, index=list("zyxw"))


def to_dask(table):
    return dd.from_pandas(table, 2, sort=False)


def to_columns(frame):
    return frame.to_dict("list")


INDEXED_TABLES = {
    "pandas": pd.DataFrame,
    "dask": to_dask,
    "DataArray": xr.DataArray,
    "chunked DataArray": lambda frame: xr.DataArray(frame).chunk(),
    "Dataset": pd.DataFrame.to_xarray,
    "chunked Dataset": lambda frame: frame.to_xarray().chunk(),
    "pyarrow from pandas": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
}
UNINDEXED_TABLES = {
    "polars": lambda frame: pl.DataFrame(to_columns(frame)),
    "lazy polars": lambda frame: pl.LazyFrame(to_columns(frame)),
    "pyarrow": lambda frame: pa.table(to_columns(frame)),
    "record batch": lambda frame: pa.record_batch(to_columns(frame)),
}
TABLES = INDEXED_TABLES | UNINDEXED_TABLES
NAMED_VECTORS = {
    "dict": pd.Series.to_dict,
    "pandas": pd.Series,
    "dask": to_dask,
    "DataArray": pd.Series.to_xarray,
    "chunked DataArray": lambda series: series.to_xarray().chunk(),
    "polars row": lambda series: pl.DataFrame([series.to_dict()]),
    "pyarrow row": lambda series: pa.Table.from_pylist([series.to_dict()]),
    "polars pairs": lambda series: pl.DataFrame({"name": list(series.index), "n": list(series)}),
}


def parametrize_converters(name, converters):
    return pytest.mark.parametrize(name, converters.values(), ids=converters.keys())


def to_list(labels):
    return np.asarray(labels).tolist()


class TestCategories:
    @parametrize_converters("to_table", TABLES)
    def test_columns_are_names(self, to_table):
        cost, counts = to_table(FRAME), {"north": 3, "south": 1}
        for result in (qm.assign(cost, counts), qm.assign_batch([cost], counts)[0]):
            assert result.categories == ("south", "north")
            assert to_list(result.named_labels()) == ["south", "north", "north", "north"]
            assert qm.verify(cost, result.labels, counts)
        assert qm.linear_sum_assignment(cost)[0].tolist() == [0, 3]

    @parametrize_converters("to_vector", NAMED_VECTORS)
    @pytest.mark.parametrize("argument", ["counts", "min_counts", "max_counts", "proportions"])
    def test_constraints_are_aligned(self, to_vector, argument):
        quotas = {argument: to_vector(pd.Series({"north": 3, "south": 1}))}
        X, models = np.arange(4.0), {"south": norm(0), "north": norm(3)}
        for result in (
            qm.assign(FRAME, **quotas),
            qm.assign(to_dask(FRAME), **quotas),
            qm.assign_batch([FRAME] * 2, **repeat_single_row(quotas, 2))[1],
            qm.match(X, models, **quotas),
            qm.match_batch(X[None], models, **quotas)[0],
        ):
            assert result.counts.tolist() == [1, 3]
            assert qm.verify(FRAME, result.labels, **quotas)

    @parametrize_converters("to_vector", NAMED_VECTORS)
    def test_prices_are_aligned(self, to_vector):
        with pytest.raises(ValueError, match=r"prices\['north'\] is inf"):
            qm.assign(FRAME, prices=to_vector(pd.Series({"north": np.inf, "south": 0})))

    @parametrize_converters("to_vector", NAMED_VECTORS)
    def test_names_beside_an_unnamed_matrix_raise(self, to_vector):
        with pytest.raises(ValueError, match="counts has an unknown category name: 'a', 'b'"):
            qm.assign(FRAME.to_numpy(), to_vector(pd.Series({"a": 3, "b": 1})))

    @pytest.mark.parametrize("to_vector", [pd.Series, pl.Series, pa.array])
    def test_value_counts_of_each_library(self, to_vector):
        for cost, (first, second) in [(FRAME, FRAME.columns), (FRAME.to_numpy(), (0, 1))]:
            counts = to_vector([second, second, first, second]).value_counts()
            assert qm.assign(cost, counts).counts.tolist() == [1, 3]
            assert qm.assign_batch([cost] * 2, counts)[1].counts.tolist() == [1, 3]

    @pytest.mark.parametrize("to_vector", [pl.Series, pa.array, xr.DataArray])
    def test_vector_without_names_goes_by_position(self, to_vector):
        assert qm.assign(FRAME, to_vector([3, 1])).counts.tolist() == [3, 1]
        batch = qm.assign_batch([FRAME] * 2, [to_vector([3, 1]), to_vector([0, 4])])
        assert to_list(batch.counts) == [[3, 1], [0, 4]]


def repeat_single_row(arguments, problem_count):
    """A table has one row for each problem, so a table of one row cannot be shared."""
    return {
        name: [value] * problem_count
        if isinstance(value, (pl.DataFrame, pa.Table)) and len(value) == 1
        else value
        for name, value in arguments.items()
    }


class TestRows:
    @parametrize_converters("to_table", INDEXED_TABLES)
    @parametrize_converters("to_vector", NAMED_VECTORS)
    def test_reject_and_labels_are_aligned(self, to_table, to_vector):
        cost, reject = to_table(FRAME), to_vector(pd.Series([0, 9, 9, 9], list("wxyz")))
        for result in (qm.assign(cost, reject=reject), qm.assign_batch([cost], reject=reject)[0]):
            assert to_list(result.labels) == [0, 0, 1, -1]
        assert qm.verify(cost, to_vector(pd.Series([-1, 1, 0, 0], list("wxyz"))), reject=reject)

    def test_integer_index_is_not_positional(self):
        cost = pd.DataFrame({"a": [5.0, 5, 5]}, index=[2, 1, 0])
        reject = pd.Series([1.0, 9, 9], index=cost.index)
        assert to_list(qm.assign(to_dask(cost), reject=reject).labels) == [-1, 0, 0]
        for unnamed in (cost.to_numpy(), to_dask(cost).to_dask_array(), pl.DataFrame(cost)):
            assert to_list(qm.assign(unnamed, reject=to_dask(reject)).labels) == [0, 0, -1]

    @pytest.mark.parametrize("to_vector", [to_dask, pd.Series.to_xarray])
    def test_observations_have_an_index(self, to_vector):
        X, reject = to_vector(pd.Series([0.0, 0.0], ["p", "q"])), {"q": 0, "p": -9}
        for result in (
            qm.match(X, {"a": norm()}, reject=reject),
            qm.match_batch([X], {"a": norm()}, reject=reject)[0],
        ):
            named = result.named_labels()
            named = named.compute() if isinstance(named, dd.Series) else named
            assert named.to_dict() == {"p": "a", "q": None}


class TestTableValues:
    def test_named_rows_are_not_stacked_by_position(self):
        first, second = FRAME.iloc[0], FRAME.iloc[3]
        assert qm.assign([first, second]).total == 2
        with pytest.raises(ValueError, match="items of cost differ in their names"):
            qm.assign([first, second[::-1]])

    @parametrize_converters("to_table", UNINDEXED_TABLES)
    def test_non_numeric_column_raises(self, to_table):
        with pytest.raises(TypeError, match=r"column 'index' of cost.*text"):
            qm.assign(to_table(FRAME.reset_index()))

    @parametrize_converters("to_table", UNINDEXED_TABLES)
    def test_null_raises(self, to_table):
        with pytest.raises(ValueError, match="missing value in row 1, column 'b'"):
            qm.assign(to_table(pd.DataFrame({"a": [1, 2], "b": [1, None]}, dtype=object)))

    @parametrize_converters("to_table", TABLES)
    def test_large_integers_beside_floats_stay_exact(self, to_table):
        frame = pd.DataFrame({"a": [2**60 + 1, 2**60], "b": [0.5, 0.5]}, index=["x", "y"])
        if to_table in (xr.DataArray, TABLES["chunked DataArray"]):
            frame["b"] = 0  # A DataArray has one dtype.
        assert to_list(qm.assign(to_table(frame)).labels) == [1, 0]
        assert to_list(qm.assign(to_table(frame), maximize=True).labels) == [0, 1]


class TestLabels:
    COST = pd.DataFrame([[9, 9], [1, 2], [2, 9]], ["x", "y", "z"], [1, 0])

    def verify_labels(self, labels, cost=COST):
        return qm.verify(cost, labels, max_counts=1, reject=5)

    @pytest.mark.parametrize("columns", [["north", "south"], [1, 0], [("a", 1), ("b", 2)]], ids=str)
    @pytest.mark.parametrize("to_table", [pd.DataFrame, np.asarray, xr.DataArray, to_dask])
    def test_named_labels_are_accepted_back(self, columns, to_table):
        cost = to_table(self.COST.set_axis(pd.Index(columns, tupleize_cols=False), axis=1))
        labels = qm.assign(cost, max_counts=1, reject=5).named_labels()
        assert self.verify_labels(labels, cost)
        assert self.verify_labels(to_list(labels), cost)

    @pytest.mark.parametrize(
        "labels",
        [
            np.array([-1, 1, 0]),
            pd.Series([0, 1, -1], list("zyx"), "Int64"),
            np.array([None, 0, 1]),
            pd.Categorical([None, 0, 1]),
            pd.Series([1, 0, None], list("zyx"), "category"),
            to_dask(pd.Series([None, 0, 1], list("xyz"), "category")),
            pa.array([None, 0, 1]).dictionary_encode(),
        ],
        ids=lambda labels: type(labels).__name__,
    )
    def test_numeric_labels_are_positions_and_others_are_names(self, labels):
        assert self.verify_labels(labels)
        assert self.verify_labels(labels, to_dask(self.COST))

    @pytest.mark.parametrize(
        "to_vector",
        [
            list,
            pa.array,
            lambda labels: pa.array(labels).dictionary_encode(),
            pl.Series,
            lambda labels: pl.Series(labels, dtype=pl.Categorical),
            lambda labels: pd.Series(labels, list("xyz"), "str"),
            lambda labels: pd.Series(labels, list("xyz"), "string"),
            lambda labels: dict(zip("xyz", labels, strict=True)),
        ],
    )
    def test_string_labels_are_names(self, to_vector):
        cost = self.COST.set_axis(["north", "south"], axis=1)
        assert self.verify_labels(to_vector([None, "south", "north"]), cost)
        assert not self.verify_labels(to_vector([None, "north", "south"]), cost)
        with pytest.raises(ValueError, match=r"labels\['y'\] is 'east', which is not a category"):
            self.verify_labels(to_vector([None, "east", "north"]), cost)


PROBLEMS = {"b": [0, 0.1], "a": [2, 2.1]}
MODELS = {"low": norm(0), "high": norm(2)}
COUNTS = pd.DataFrame({"high": [2, 0], "low": [0, 2]}, index=["a", "b"])


class TestBatches:
    @parametrize_converters("to_table", TABLES)
    def test_each_frame_is_aligned_by_its_own_columns(self, to_table):
        frames = [to_table(frame) for frame in (FRAME, FRAME[["north", "south"]])]
        batch = qm.assign_batch(frames, {"south": 3, "north": 1})
        assert to_list(batch.counts) == [[3, 1], [1, 3]]

    @parametrize_converters("to_table", INDEXED_TABLES | {"dict": lambda f: f.to_dict("index")})
    def test_indexed_table_is_aligned_with_named_problems(self, to_table):
        counts = to_table(COUNTS)
        Xs = xr.DataArray(pd.DataFrame(PROBLEMS).T)
        costs = {name: pd.DataFrame(0, range(2), ["low", "high"]) for name in PROBLEMS}
        stack = xr.DataArray(np.zeros((2, 2, 2)), [["b", "a"], [0, 1], ["low", "high"]])
        for batch in (
            qm.match_batch(PROBLEMS, MODELS, counts),
            qm.match_batch(Xs, MODELS, counts),
            qm.assign_batch(costs, counts),
            qm.assign_batch(stack, counts),
        ):
            assert batch.problem_names == ("b", "a")
            assert [result.labels.tolist() for result in batch] == [[0, 0], [1, 1]]
            assert to_list(batch["a"].named_labels()) == ["high", "high"]

    @parametrize_converters("to_table", INDEXED_TABLES)
    @pytest.mark.parametrize("index", [["a", "b"], [1, 0], [5, 6]], ids=str)
    @pytest.mark.parametrize("container", [list, np.array])
    def test_indexed_table_beside_unnamed_problems_raises(self, to_table, index, container):
        Xs, counts = container(list(PROBLEMS.values())), to_table(COUNTS.set_axis(index))
        with pytest.raises(ValueError, match=r"counts has the index .* must be 0 to 1"):
            qm.match_batch(Xs, MODELS, counts, errors="mask")

    @parametrize_converters("to_table", TABLES)
    @pytest.mark.parametrize("container", [list, np.array])
    def test_table_with_default_index_goes_by_position(self, to_table, container):
        counts = to_table(COUNTS.reset_index(drop=True))
        batch = qm.match_batch(container(list(PROBLEMS.values())), MODELS, counts)
        assert to_list(batch.counts) == [[0, 2], [2, 0]]

    def test_values_without_an_index_follow_the_order_of_the_mapping(self):
        for counts in ([[0, 2], [2, 0]], pl.DataFrame(COUNTS)):
            batch = qm.match_batch(PROBLEMS, MODELS, counts)
            assert to_list(batch.counts) == [[0, 2], [2, 0]]

    def test_reject_table_is_aligned_on_both_axes(self):
        reject = pd.DataFrame([[0, 9, 9, 9], [9, 9, 9, 0]], ["q", "p"], list("wxyz"))
        batch = qm.assign_batch({"p": FRAME, "q": FRAME}, reject=reject)
        assert to_list(batch.labels) == [[-1, 0, 1, 1], [0, 0, 1, -1]]

    def test_unknown_and_missing_problems_raise(self):
        with pytest.raises(ValueError, match="counts has an unknown problem name: 0, 1"):
            qm.match_batch(PROBLEMS, MODELS, COUNTS.reset_index(drop=True))
        with pytest.raises(ValueError, match="counts is missing problem 'b'"):
            qm.match_batch(PROBLEMS, MODELS, COUNTS[:1])
        with pytest.raises(ValueError, match="counts maps names to sequences"):
            qm.assign_batch([np.eye(2)] * 2, {0: [2, 0], 1: [0, 2]})
        with pytest.raises(KeyError, match="'c'"):
            qm.match_batch(PROBLEMS, MODELS)["c"]

    def test_errors_name_the_problem(self):
        costs = {"valid": [[1.0]], "invalid": [[np.nan]]}
        for solve in (qm.assign_batch, qm.linear_sum_assignment_batch):
            with pytest.raises(ValueError, match=r"^problem 'invalid': "):
                solve(costs)
        with pytest.raises(ValueError, match=r"^problem 'invalid': "):
            qm.assign_batch(costs, errors="mask")[1]

    def test_linear_sum_assignment_follows_the_order_of_the_mapping(self):
        columns = qm.linear_sum_assignment_batch({"b": np.eye(2), "a": -np.eye(2)})[1]
        assert to_list(columns) == [[1, 0], [0, 1]]

    @parametrize_converters("to_table", UNINDEXED_TABLES | {"dask": to_dask})
    def test_table_is_not_a_batch(self, to_table):
        with pytest.raises(TypeError, match="leading batch axis"):
            qm.match_batch(to_table(FRAME), MODELS)
