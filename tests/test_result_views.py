"""The tables, HTML views and plots of results."""

import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path
from xml.etree import ElementTree

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy import inf
from scipy import sparse
from scipy.stats import norm

import quotamatch as qm
from quotamatch.plot import plot_counts

FRAME = pd.DataFrame({"north": [1, 1, 1], "south": [2, 9, 5]}, index=["ann", "bo", "cy"])
LONG_COLUMNS = FRAME.melt(ignore_index=False).reset_index().to_dict("list")
LIBRARIES = {pd.DataFrame: pd.DataFrame, pl.DataFrame: pl.DataFrame, pa.Table: pa.table}
MARKUP = '<script>alert("x & y")</script>'


def list_columns(table):
    """Return the columns of a table of any library, with None for a missing value."""
    return pa.table(table).to_pydict()


def load_released_pickle(name):
    return pickle.loads((Path(__file__).parent / "data" / "pickles" / name).read_bytes())


@pytest.mark.parametrize("table_type", LIBRARIES)
def test_tables_have_names_and_the_library_of_the_input(table_type):
    table = LIBRARIES[table_type](LONG_COLUMNS)
    cost = qm.pivot_costs(table, row="index", category="variable", cost="value")
    result = qm.assign(cost, min_counts={"south": 1}, max_counts=1, reject=[6, 7, 6])
    result = pickle.loads(pickle.dumps(result))
    frame, summary = result.to_frame(), result.summarize_categories()
    assert type(frame) is type(summary) is table_type
    assert list_columns(frame) == {
        "row": ["ann", "bo", "cy"],
        "category": ["south", "north", None],
        "cost": [2, 1, 6],
    }
    assert list_columns(summary) == {
        "category": ["north", "south"],
        "count": [1, 1],
        "min_count": [0, 1],
        "max_count": [1, 1],
        "price": result.prices.tolist(),
    }


@pytest.mark.parametrize(
    ("cost", "table_type", "rows"),
    [
        (FRAME, pd.DataFrame, ["ann", "bo", "cy"]),
        (pl.from_pandas(FRAME), pl.DataFrame, [0, 1, 2]),
        (pl.from_pandas(FRAME).lazy(), pl.DataFrame, [0, 1, 2]),
        (pa.table(FRAME.to_dict("list")), pa.Table, [0, 1, 2]),
        (pa.Table.from_pandas(FRAME), pa.Table, ["ann", "bo", "cy"]),
        (dd.from_pandas(FRAME, 2), pd.DataFrame, ["ann", "bo", "cy"]),
    ],
    ids=["pandas", "polars", "lazy", "pyarrow", "pyarrow-with-index", "dask"],
)
def test_frame_of_a_wide_table(cost, table_type, rows):
    frame = qm.assign(cost, [2, 1]).to_frame()
    assert type(frame) is table_type
    expected = {"row": rows, "category": ["south", "north", "north"], "cost": [2, 1, 1]}
    assert list_columns(frame) == expected


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, da.from_array])
def test_frame_has_the_chosen_costs(rng, container, maximize):
    cost, reject = 1 + rng.random((3_000, 4)), 1 + rng.random(3_000)
    result = qm.assign(container(cost), max_counts=700, reject=reject, maximize=maximize)
    frame, labels = result.to_frame(), np.asarray(result.labels)
    assert frame["category"].dtype == "Int64"
    assert np.array_equal(frame["category"].fillna(-1), labels)
    assert np.array_equal(frame["cost"], np.column_stack([cost, reject])[frame["row"], labels])


def test_result_does_not_refer_to_its_input(rng):
    cost = rng.random((100, 3))
    result, reference = qm.assign(cost), weakref.ref(cost)
    frame = result.to_frame()
    frame.loc[:, "cost"] = 0.0
    cost[:] = 0
    del cost
    gc.collect()
    assert reference() is None
    assert result.to_frame()["cost"].sum() == pytest.approx(result.total)


def test_frame_has_a_line_for_an_unfilled_label_and_none_for_padding():
    result = qm.assign(FRAME, labels_per_row=[2, 1, 2], max_counts=[3, 1], reject=10)
    assert list_columns(result.to_frame()) == {
        "row": ["ann", "ann", "bo", "cy", "cy"],
        "category": ["north", "south", "north", "north", None],
        "cost": [1, 2, 1, 1, 10],
    }
    assert result.named_labels().loc["bo"].tolist() == ["north", None]


def test_summary_shows_the_given_limits():
    summary = qm.assign(FRAME, max_counts=[inf, 100]).summarize_categories()
    assert summary["max_count"].tolist() == [inf, 100]
    summary = qm.assign(FRAME).summarize_categories()
    assert (summary["min_count"].tolist(), summary["max_count"].tolist()) == ([1, 1], [2, 2])


def test_names_that_share_no_dtype():
    distributions = {("a", 1): norm(0), 7: norm(5)}
    frame = qm.match(pd.Series([5.0, 0.0], [(1, 2), (3, 4)]), distributions).to_frame()
    assert frame[["row", "category"]].to_numpy().tolist() == [[(1, 2), 7], [(3, 4), ("a", 1)]]
    frame = qm.match(pl.Series([5.0, 0.0]), distributions).to_frame()
    assert frame["category"].to_list() == ["7", "('a', 1)"]


@pytest.mark.parametrize("table_type", LIBRARIES)
def test_frame_with_no_rows(table_type):
    result = qm.assign(LIBRARIES[table_type]({"a": np.empty(0)}))
    assert list_columns(result.to_frame()) == {"row": [], "category": [], "cost": []}


def test_polars_tables_need_no_pandas():
    program = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = sys.modules["scipy"] = None
import polars as pl, quotamatch as qm
table = pl.DataFrame({"who": [7, 7, 9], "site": ["a", "b", "a"], "rank": [1, 2, 1]})
result = qm.assign(qm.pivot_costs(table, row="who", category="site", cost="rank"))
assert result.to_frame().rows() == [(7, "b", 2), (9, "a", 1)]
assert result.summarize_categories()["count"].to_list() == [1, 1]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_batch_tables_omit_failed_problems():
    costs = {"x": FRAME, "bad": FRAME * np.nan, "y": FRAME[["south"]][1:]}
    batch = qm.assign_batch(costs, max_counts=1, reject=8, errors="mask")
    assert list_columns(batch.to_frame()) == {
        "problem": ["x", "x", "x", "y", "y"],
        "row": ["ann", "bo", "cy", "bo", "cy"],
        "category": [*list_columns(batch["x"].to_frame())["category"], None, "south"],
        "cost": [*batch["x"].to_frame()["cost"], 8, 5],
    }
    assert batch.summarize_categories()["category"].tolist() == ["north", "south", "south"]
    assert len(qm.assign_batch(np.full((2, 1, 1), np.nan), errors="mask").to_frame()) == 0


def test_stacked_batch_has_each_problems_costs_and_limits(rng):
    costs, counts = rng.random((3, 4, 2)), [[1, 3], [2, 2], [4, 0]]
    batch = qm.assign_batch(costs, counts)
    frame = batch.to_frame()
    assert np.array_equal(frame["cost"], costs[frame["problem"], frame["row"], frame["category"]])
    assert batch[2].summarize_categories()["max_count"].tolist() == [4, 0]


@pytest.mark.parametrize("name", ["assignment.pkl", "batch_assignment.pkl"])
def test_released_pickle_has_a_view_but_no_tables(name):
    result = load_released_pickle(name)
    assert ElementTree.fromstring(result._repr_html_()).find("table") is not None
    for method in (result.to_frame, result.summarize_categories):
        with pytest.raises(ValueError, match=r"earlier version.*solve the problem again"):
            method()


def test_html_escapes_names():
    cost = pd.DataFrame({MARKUP: [1.0, 2.0], "$1 or $2": [2.0, 9.0]})
    batch = qm.assign_batch({MARKUP: cost, "bad": cost.where(cost > 1)}, errors="mask")
    for result in (qm.assign(cost), batch, qm.verify(cost, [0, 0])):
        view = ElementTree.fromstring(result._repr_html_())
        assert view.find(".//script") is None
        assert MARKUP in "".join(view.itertext())


def test_html_is_compact_and_does_not_compute(rng):
    result = qm.assign(rng.random((2_000, 500)), max_counts=3, reject=2)
    html = result._repr_html_()
    assert len(html) < 2_000
    assert "rejected: 500" in html
    assert "490 more" in html
    read_counts = []
    cost = da.from_array(rng.random((1_000, 2)), (500, 2))
    lazy_result = qm.assign(cost.map_blocks(lambda x: read_counts.append(1) or x, dtype=float))
    read_counts.clear()
    assert "rows: 1000" in lazy_result._repr_html_()
    assert not read_counts


def test_other_results_show_their_public_fields():
    simulation = qm.stats.simulate([norm(0), norm(9)], [2, 2], trials=20)
    assert "mismatch: [0, 0, 0, 0, 0, 0, 0, 0, ...]" in simulation._repr_html_()


def test_plot_shows_counts_limits_names_and_prices():
    cost = FRAME.rename(columns={"south": r"$\bad$"})
    result = qm.assign(cost, min_counts=[0, 1], max_counts=[2, inf])
    figure = Figure()
    ax = figure.subplots()
    assert plot_counts(result, ax) is ax
    figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == list(cost.columns)
    assert [bar.get_width() for bar in ax.patches] == [2, 1]
    assert [bar.get_width() for bar in figure.axes[1].patches] == result.prices.tolist()
    centers = {x.get_label(): np.mean(x.get_segments(), axis=1).tolist() for x in ax.collections}
    assert centers == {"minimum": [[1, 1]], "maximum": [[2, 0]]}


def test_plot_of_many_categories_has_few_artists(rng):
    ax = plot_counts(qm.assign(rng.random((1_000, 1_000))), Figure().subplots())
    assert len(ax.get_children()) + len(ax.get_yticks()) < 100


def test_plot_refuses_a_batch_and_a_released_pickle():
    with pytest.raises(TypeError, match="not a BatchAssignment"):
        plot_counts(qm.assign_batch([FRAME]))
    with pytest.raises(ValueError, match="earlier version"):
        plot_counts(load_released_pickle("assignment.pkl"))
