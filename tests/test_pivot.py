"""`pivot_costs`, on long tables of each library, as clean data and as real exports."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy import inf

import quotamatch as qm

SURVEY = "who,site,rank\n12,west,1\n3,west,2\n12,east,4\n7,east,3\n3,east,9\n7,north,1\n"
DENSE = [[9, inf, 2], [3, 1, inf], [4, inf, 1]]
READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "pandas-nullable": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="numpy_nullable"),
    "polars": lambda text: pl.read_csv(text.encode()),
    "polars-lazy": lambda text: pl.scan_csv(text.encode()),
    "pyarrow": lambda text: pa.csv.read_csv(io.BytesIO(text.encode())),
}


@pytest.fixture(params=READERS.values(), ids=READERS)
def read_csv(request):
    return request.param


def pivot_survey(table, **keywords):
    return qm.pivot_costs(table, row="who", category="site", cost="rank", **keywords)


def check_survey(cost):
    assert repr(cost.rows.tolist()) == "[3, 7, 12]"
    assert cost.categories.tolist() == ["east", "north", "west"]
    assert np.asarray(cost).tolist() == DENSE


def test_names_are_sorted_and_unlisted_pairs_are_forbidden(read_csv):
    cost = pickle.loads(pickle.dumps(pivot_survey(read_csv(SURVEY))))
    check_survey(cost)
    assert repr(cost) == "PivotedCosts(rows=3, categories=3, pairs=6)"
    assert cost.to_sparse().toarray().tolist() == np.nan_to_num(DENSE, posinf=0).tolist()


@pytest.mark.parametrize("line", ["\n", ",,\n", ", ,\n", ",west,\n", "7,,\n"])
def test_empty_lines_are_ignored(read_csv, line):
    check_survey(pivot_survey(read_csv(SURVEY.replace("7,east", f"{line}7,east") + line * 2)))


def test_row_that_lists_nothing_is_kept(read_csv):
    cost = pivot_survey(read_csv(f"{SURVEY}5,,\n"))
    assert qm.assign(cost, reject=10).named_labels()[5] is None
    with pytest.raises(qm.InfeasibleError, match="row 5 is forbidden in every category") as caught:
        qm.assign(cost)
    assert cost.rows[caught.value.rows].tolist() == [5]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3,west,5", r"duplicate pair: row 3 and category 'west' are in lines 1, 6"),
        ("3,north,", r"'rank' has a missing value .* row 3 and category 'north'"),
        ("3,north,NaN", r"'rank' has a missing value .* row 3 and category 'north'"),
        (",north,1", r"'who' has a missing value in line 6 .* category 'north'"),
        ("3,,1", r"'site' has a missing value in line 6 .* row 3"),
        ("5,West,1", r"'site' has both 'West' and 'west', and they differ only in letter case"),
        ("5,west ,1", r"'site' has both 'west' and 'west '"),
        ("5,\N{NO-BREAK SPACE}west,1", r"'site' has both 'west' and '\\xa0west'"),
        ("5,west\N{ZERO WIDTH SPACE},1", r"'site' has both 'west' and 'west\\u200b'"),
        ("5,\xe9,1\n5,e\u0301,1", r"differ only in Unicode form \('e\\u0301' and '\\xe9'\)"),
        ("a b,west,1\nA  B,east,1", r"'who' has both 'A  B' and 'a b'"),
        ("5,west,first", r"'rank' must hold numbers, but holds text, such as 'first'"),
    ],
)
def test_bad_line_is_named(read_csv, line, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pivot_survey(read_csv(f"{SURVEY}{line}\n"))


@pytest.mark.parametrize("spelling", ["3", "3.0", " 3", "003"])
def test_names_of_two_types_in_one_column(spelling):
    table = pd.DataFrame({"who": [3, spelling], "site": ["a", "b"], "rank": 1})
    with pytest.raises(ValueError, match=rf"both 3 and {spelling!r}.*type \(int and str\)"):
        pivot_survey(table)


def test_strings_with_leading_zeros_are_distinct():
    table = pd.DataFrame({"who": ["1", "01"], "site": "a", "rank": 1})
    assert pivot_survey(table).rows.tolist() == ["01", "1"]


def test_large_names_that_became_floats_are_refused():
    text = f"who,site,rank\n{2**60},a,1\n,,\n{2**60 + 1},b,1\n"
    with pytest.raises(ValueError, match="read that column as text"):
        pivot_survey(READERS["pandas"](text))
    assert pivot_survey(READERS["polars"](text)).rows.tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    ("name", "message"), [(1, r"1; there is a category '1'.* type"), ("B ", r"'B '.* 'b'.* spaces")]
)
def test_limit_with_another_spelling_shows_both(name, message):
    table = pd.DataFrame({"who": 0, "site": ["1", "b"], "rank": 1})
    with pytest.raises(ValueError, match=f"max_counts has an unknown category name: {message}"):
        qm.assign(pivot_survey(table), max_counts={name: 1})
    with pytest.raises(ValueError, match=f"categories has an unknown category name: {message}"):
        pivot_survey(table, categories=[name])


@pytest.mark.parametrize("sites", [("east", "north", "west"), (10, 20, 30)])
def test_limits_from_a_table_with_empty_lines(read_csv, sites):
    def rename_sites(text):
        for old_name, new_name in zip(("east", "north", "west"), sites, strict=True):
            text = text.replace(old_name, str(new_name))
        return text

    text = rename_sites("site,seats\nwest,1\n,\nnorth,0\neast,2\n,\n")
    cost = pivot_survey(read_csv(rename_sites(SURVEY)))
    indexed = READERS["pandas"](text).set_index("site")
    mapping = dict(READERS["polars"](text).iter_rows())
    for limits in (read_csv(text), indexed, indexed["seats"], mapping):
        assert qm.assign(cost, max_counts=limits).counts.tolist() == [2, 0, 1]


@pytest.mark.parametrize("container", [list, dict.fromkeys, pd.Index, pl.Series, pa.array, iter])
def test_categories_adds_names_in_its_order(read_csv, container):
    cost = pivot_survey(read_csv(SURVEY), categories=container(["west", "south", None, "east"]))
    assert cost.categories.tolist() == ["north", "west", "south", "east"]
    assert np.asarray(cost)[0].tolist() == [inf, 2, inf, 9]


def test_categorical_columns_and_index_levels():
    frame = READERS["pandas"](SURVEY)
    categorical = frame.astype({"site": pd.CategoricalDtype(["east", "north", "unused", "west"])})
    for table in (
        categorical,
        pl.from_pandas(categorical),
        pa.Table.from_pandas(categorical),
        pa.Table.from_pandas(frame.set_index("who")),
        frame.set_index(["who", "site"]),
    ):
        check_survey(pivot_survey(table))


def test_table_with_no_lines(read_csv):
    assert pivot_survey(read_csv("who,site,rank\n"), categories=["a"]).shape == (0, 1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"row": "Who"}, "'Who'; there is a column 'who'"),
        ({"cost": "score"}, "cost='score' must name one column.* 'who', 'site', 'rank'"),
        ({"row": "site"}, "must all differ"),
    ],
)
def test_bad_column_name(read_csv, columns, message):
    with pytest.raises(ValueError, match=message):
        qm.pivot_costs(
            read_csv(SURVEY), **{"row": "who", "category": "site", "cost": "rank"} | columns
        )


def test_zero_costs_and_large_integers_are_exact():
    table = pl.DataFrame(
        {
            "who": [0, 0, None, 1, 1],
            "site": [0, 1, None, 0, 1],
            "rank": [2**60, 0, None, 2**60 + 1, 0],
        }
    )
    assert qm.assign(pivot_survey(table)).labels.tolist() == [0, 1]
    assert qm.assign(pivot_survey(table), maximize=True).labels.tolist() == [1, 0]


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("build_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_solver_agrees_with_the_dense_pivot(rng, build_table, maximize):
    pairs = rng.permutation(np.argwhere(np.eye(30) + (rng.random((30, 30)) < 0.2)))
    columns = {"who": pairs[:, 0], "site": pairs[:, 1], "rank": rng.normal(size=len(pairs))}
    cost = pivot_survey(build_table(columns))
    dense = pd.DataFrame(columns).pivot(index="who", columns="site", values="rank")
    dense = dense.fillna(-inf if maximize else inf)
    expected = qm.assign(dense, maximize=maximize)
    result = qm.assign(cost, maximize=maximize)
    assert result.named_labels().to_dict() == expected.named_labels().to_dict()
    assert qm.verify(cost, result.named_labels()[::-1], maximize=maximize)
    assert qm.assign_batch([cost], maximize=maximize)[0].total == pytest.approx(expected.total)
    assert qm.linear_sum_assignment(cost, maximize)[1].tolist() == expected.labels.tolist()
