"""Dask input gives the optimum of the whole array, within a fixed memory limit."""

import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats

import quotamatch as qm
from conditions import FAMILIES, assert_optimal, compute_equal_counts
from quotamatch import _core
from quotamatch._backends import dask as _dask

ROW_COUNT, COLUMN_COUNT = 40_000, 6
COUNTS = compute_equal_counts(ROW_COUNT, COLUMN_COUNT)


@pytest.fixture
def cost(rng):
    return FAMILIES["geometric"](rng, ROW_COUNT, COLUMN_COUNT)


@pytest.fixture
def response_sizes(monkeypatch):
    """The size in bytes of the merged response of each pass."""
    sizes, problem_class = [], _core.ChunkedProblem

    def measure_response(map_reduce, requests):
        response = map_reduce(requests)
        sizes.append(len(response))
        return response

    monkeypatch.setattr(
        _core,
        "ChunkedProblem",
        lambda call, *rest: problem_class(partial(measure_response, call), *rest),
    )
    return sizes


def to_dask(array, chunk_count=7):
    return da.from_array(array, (-(-len(array) // chunk_count), *array.shape[1:]), name=False)


def compute_result(result):
    assert isinstance(result.labels, da.Array)
    fields = {name: getattr(result, name) for name in ("counts", "total", "prices")}
    return SimpleNamespace(labels=result.labels.compute(), **fields)


def generate_ranks(rng, row_count, column_count):
    """Return the ranks 0 to 4 for five columns of each row, and 5 for all others."""
    utilities = rng.normal(size=column_count) + rng.gumbel(size=(row_count, column_count))
    return np.minimum((-utilities).argsort(axis=1).argsort(axis=1), 5).astype(np.uint8)


SHARED_LIMITS = {
    "linear": {"counts": COUNTS, "excess_cost": 0.25, "deficit_cost": 0.5},
    "quadratic": {"counts": COUNTS, "deficit_cost": 1e-3, "excess_cost": 0, "penalty_exponent": 2},
    "rejections": {"max_counts": COUNTS // 2, "reject": "minimize"},
    "deficits": {"counts": 2 * COUNTS, "deficit_cost": "minimize", "penalty_exponent": 2},
    "joint": {"max_counts": 9000, "joint_limits": [qm.JointLimit([0, 1], 13_000, 14_000)]},
}


@pytest.mark.parametrize("limits", SHARED_LIMITS)
@pytest.mark.parametrize("has_ties", [False, True])
def test_soft_and_joint_limits(rng, cost, limits, has_ties):
    cost = generate_ranks(rng, ROW_COUNT, COLUMN_COUNT) if has_ties else cost
    arguments, chunked = SHARED_LIMITS[limits], to_dask(cost)
    result = qm.assign(chunked, **arguments)
    assert result.stats.strategy == "distributed"
    assert result.total == pytest.approx(qm.assign(cost, **arguments).total, rel=1e-12)
    labels = result.labels.compute()
    assert qm.verify(cost, labels, **arguments)
    assert qm.verify(chunked, labels, **arguments)
    verdict = qm.verify(chunked, rng.permutation(labels), **arguments)
    assert verdict.feasible
    assert verdict.gain > 0


def test_a_joint_limit_that_the_rows_cannot_reach_is_infeasible(cost):
    cost[100:, :2] = np.inf
    with pytest.raises(qm.InfeasibleError, match=r"only 100 rows can go to joint limit 0"):
        qm.assign(to_dask(cost), joint_limits=[qm.JointLimit([0, 1], 101)])


@pytest.mark.parametrize("family", FAMILIES)
def test_families(rng, family):
    cost = FAMILIES[family](rng, ROW_COUNT, COLUMN_COUNT)
    assert_optimal(cost, compute_result(qm.assign(to_dask(cost), COUNTS)), COUNTS)


@pytest.mark.parametrize(
    "chunks",
    [(-1, -1), (500, -1), ((0, 1, 0, 30_000, 0, 0, 9_999, 0), -1), (9_000, (1, 0, 3, 2))],
    ids=["one", "many", "uneven and empty", "split columns"],
)
@pytest.mark.parametrize("family", ["sorted", "ratings"])
def test_optimum_is_independent_of_chunking(rng, family, chunks):
    cost = FAMILIES[family](rng, ROW_COUNT, COLUMN_COUNT)
    result = qm.assign(
        da.from_array(cost, chunks), COUNTS, reject=da.full(ROW_COUNT, 9.0, chunks=7_000)
    )
    assert_optimal(cost, compute_result(result), COUNTS, reject=9)
    assert result.total == pytest.approx(qm.assign(cost, COUNTS).total, rel=1e-13)


def test_unknown_chunk_sizes(cost):
    lazy = to_dask(cost)
    lazy, cost = lazy[lazy[:, 0] < 0.4], cost[cost[:, 0] < 0.4]
    assert_optimal(cost, compute_result(qm.assign(lazy, min_counts=900)), 900, ROW_COUNT)
    assert np.isnan(lazy.shape[0])


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(
    ("quotas", "lower", "upper"),
    [
        ({}, 6_666, 6_667),
        ({"proportions": [1, 1, 2, 4, 0, 2]}, np.array([1, 1, 2, 4, 0, 2]) * 4_000, None),
        ({"counts": [1, 5, 0, 39_000, 94, 900]}, [1, 5, 0, 39_000, 94, 900], None),
        ({"min_counts": 5_000, "max_counts": 8_000}, 5_000, 8_000),
        ({"max_counts": 5_000, "reject": 0.3}, 0, 5_000),
        ({"counts": 3_000, "reject": np.linspace(0, 1, ROW_COUNT)}, 3_000, None),
    ],
)
def test_constraints(cost, quotas, lower, upper, maximize):
    result = qm.assign(to_dask(cost), maximize=maximize, **quotas)
    arguments = {"maximize": maximize, "reject": quotas.get("reject")}
    assert_optimal(cost, compute_result(result), lower, upper, **arguments)
    assert qm.verify(to_dask(cost), result.labels, maximize=maximize, **quotas)


def test_reject_as_a_dask_array(rng, cost):
    reject = np.where(rng.random(ROW_COUNT) < 0.1, np.inf, rng.random(ROW_COUNT) / 5)
    result = qm.assign(to_dask(cost), max_counts=4_000, reject=to_dask(reject, 3))
    assert_optimal(cost, compute_result(result), 0, 4_000, reject=reject)
    with pytest.raises(ValueError, match="reject must be one number, or one for each row"):
        qm.assign(to_dask(cost), reject=to_dask(reject[1:]))


@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2", "i8", "u2", "?"])
def test_dtypes(cost, dtype):
    cost = (cost * 20).round().astype(dtype)
    assert_optimal(cost, compute_result(qm.assign(to_dask(cost), COUNTS)), COUNTS)


def test_masked_pairs_are_forbidden(rng, cost):
    masked = np.ma.masked_array(
        cost, (rng.random(cost.shape) < 0.3) & (np.arange(COLUMN_COUNT) > 0)
    )
    assert_optimal(
        masked.filled(np.inf), compute_result(qm.assign(to_dask(masked), COUNTS)), COUNTS
    )


def test_mask_forbids_in_every_entry_point():
    cost = da.ma.masked_equal(da.from_array(np.array([[1, 5], [5, 2]]), chunks=1), 1)
    for labels in (
        qm.assign(cost).labels.compute(),
        qm.assign(list(cost)).labels,
        qm.assign_batch([cost]).labels[0],
        qm.assign_batch(cost[None]).labels[0],
        qm.linear_sum_assignment(cost)[1],
        qm.linear_sum_assignment_batch([cost])[1][0],
        qm.linear_sum_assignment_batch(cost[None])[1][0],
        qm.paper.solve_graph(cost, qm.paper.sample_graph([1, 1])).labels,
    ):
        assert labels.tolist() == [1, 0]
    assert not qm.verify(cost, [0, 1]).feasible


@pytest.mark.parametrize("convert", [np.asarray, da.from_array])
def test_mask_of_a_dask_argument_is_kept(convert):
    cost, masked = convert(np.full((2, 2), 9.0)), da.ma.masked_equal(da.arange(2), 0)
    assert np.asarray(qm.assign(cost, [1, 0], reject=masked).labels).tolist() == [0, -1]
    assert qm.assign(cost, reject=masked[0]).total == 18
    for call in (
        lambda: qm.assign(cost, max_counts=masked),
        lambda: qm.verify(cost, masked),
        lambda: qm.match(masked, [stats.norm()]),
        lambda: qm.match_batch(masked[None], [stats.norm()]),
    ):
        with pytest.raises(ValueError, match=r"\[0\] is masked"):
            call()


@pytest.mark.filterwarnings("error")
def test_data_frame_names_when_solved_in_chunks(rng, cost, response_sizes, monkeypatch):
    frame = pd.DataFrame(cost, [f"row {i}" for i in rng.permutation(ROW_COUNT)], list("fedcba"))
    frame["reject"] = pd.array(rng.random(ROW_COUNT) / 5, "Float64")
    expected = qm.assign(frame[list("fedcba")], max_counts=4_000, reject=frame["reject"])
    lazy = dd.from_pandas(frame, 5, sort=False)
    lazy_cost, sorted_reject = lazy[list("fedcba")], frame["reject"].sort_values()

    for reject in (sorted_reject, dd.from_pandas(sorted_reject, 3, sort=False), lazy["reject"]):
        result = qm.assign(lazy_cost, max_counts=4_000, reject=reject)
        assert response_sizes
        assert result.named_labels().compute().to_dict() == expected.named_labels().to_dict()
    assert qm.verify(lazy_cost, expected.named_labels()[::-1], max_counts=4_000, reject=reject)

    # Vectors that are already in the order of the rows are never loaded whole.
    for collection_type in (dd.Series, dd.DataFrame):
        monkeypatch.setattr(collection_type, "compute", None)
    assert qm.verify(lazy_cost, result.named_labels(), max_counts=4_000, reject=reject)


@pytest.mark.parametrize("source", ["concatenated", "filtered", "parquet"])
def test_named_labels_keep_the_index_of_a_data_frame(rng, source, tmp_path):
    index = pd.date_range("2020-01-01", periods=3_000, freq="h", name="time")
    frame = pd.DataFrame(rng.random((3_000, 9)), index, list("abcdefghi"))
    lazy = dd.from_pandas(frame, 6)
    if source == "parquet":
        lazy.to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
    else:
        lazy = (
            dd.concat([lazy, lazy + 1e-3 * lazy**2])
            if source == "concatenated"
            else lazy[lazy.c > 0.2]
        )
    cost, reject = lazy[["a", "b"]], lazy["c"]
    result = pickle.loads(pickle.dumps(qm.assign(cost, max_counts=700, reject=reject)))
    expected = qm.assign(cost.compute(), max_counts=700, reject=reject.compute()).named_labels()
    pd.testing.assert_series_equal(result.named_labels().compute(), expected, check_freq=False)


def test_sums_that_overflow(cost):
    cost[:, 0] = 1e300 * (1 + cost[:, 0])
    result = qm.assign(to_dask(cost), COUNTS)
    assert qm.verify(cost, result.labels.compute(), COUNTS)


def test_warm_start(cost):
    first = qm.assign(cost, COUNTS)
    for prices in (first.prices, 1e9 * first.prices):
        assert_optimal(
            cost, compute_result(qm.assign(to_dask(cost), COUNTS, prices=prices)), COUNTS
        )


def test_labels_do_not_depend_on_the_scheduler(rng):
    cost = to_dask(FAMILIES["ratings"](rng, ROW_COUNT, COLUMN_COUNT), 20)
    threaded = qm.assign(cost).labels.compute()
    with dask.config.set(scheduler="synchronous"):
        assert np.array_equal(qm.assign(cost).labels.compute(), threaded)


def compute_logistic_logpdf(center, x):
    return center - x - 2 * np.logaddexp(0, center - x)


@pytest.mark.parametrize(
    ("distributions", "draw"),
    [
        ([stats.norm(j) for j in range(4)], lambda rng: rng.normal(1, 2, ROW_COUNT)),
        ([stats.poisson(j + 1) for j in range(4)], lambda rng: rng.poisson(3, ROW_COUNT)),
        (
            [stats.norm(), partial(compute_logistic_logpdf, 1), stats.cauchy(2)],
            lambda rng: rng.normal(size=ROW_COUNT),
        ),
        (
            [partial(compute_logistic_logpdf, j) for j in range(4)],
            lambda rng: rng.normal(size=ROW_COUNT),
        ),
        (
            [stats.multivariate_t([j, 0]) for j in range(3)],
            lambda rng: rng.normal(size=(ROW_COUNT, 2)),
        ),
    ],
    ids=["kernels", "discrete", "mixed", "functions", "vectors"],
)
def test_match(rng, distributions, draw):
    X, named = draw(rng), dict(zip("abcd", distributions, strict=False))
    quotas = {"max_counts": dict.fromkeys(named, 9_000) | {"a": 100}, "reject": -4}
    lazy = da.from_array(X, ((15_000, 0, 1, 24_999), 1)[: X.ndim])
    result = pickle.loads(pickle.dumps(qm.match(lazy, named, **quotas)))
    expected = qm.match(X, named, **quotas)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-13)
    assert "labels=<Dask array of 40,000>" in repr(result)
    label_counts = Counter(result.named_labels().compute())
    assert [label_counts[name] for name in named] == result.counts.tolist()
    assert label_counts[None] == ROW_COUNT - result.counts.sum()


@pytest.mark.parametrize("row_count", [0, 1, 50])
def test_small_input_is_computed(rng, row_count):
    cost, counts = rng.random((row_count, 3)), compute_equal_counts(row_count, 3)
    lazy = da.from_array(cost, (7, 2))
    for options in ({}, {"method": "dense"}, {"reject": da.ones(row_count)}):
        result = qm.assign(lazy, counts, **options)
        assert result.total == pytest.approx(qm.assign(cost, counts).total)
        assert qm.verify(lazy, result.labels, counts)
    assert qm.match(lazy[:, 0], [stats.norm()] * 3).counts.sum() == row_count


def test_integers_beyond_float64(rng, monkeypatch):
    cost = rng.integers(0, 100, (2_000, 3))
    cost[1_500, 1] = 2**60 + 1
    result = qm.assign(to_dask(cost))
    assert result.total == qm.assign(cost).total
    assert qm.verify(to_dask(cost), result.labels)
    monkeypatch.setattr(_dask, "MEMORY_LIMIT", 2**15)
    with pytest.raises(ValueError, match=r"cost\[1500, 1\] is an integer beyond"):
        qm.assign(to_dask(cost))


def test_large_input_that_cannot_be_sampled_raises():
    with pytest.raises(ValueError, match=r"32 rows for each.*too large to load"):
        qm.assign(da.zeros((10**5, 10**5)))
    with pytest.raises(ValueError, match=r"method='dense'.*too large to load"):
        qm.assign(da.zeros((10**8, 4)), 25 * 10**6, method="dense")


@pytest.mark.parametrize("family", FAMILIES)
def test_responses_stay_within_memory_limit(rng, family, response_sizes, monkeypatch):
    monkeypatch.setattr(_dask, "MEMORY_LIMIT", 2**17)
    cost, counts = (
        FAMILIES[family](rng, 400_000, COLUMN_COUNT),
        compute_equal_counts(400_000, COLUMN_COUNT),
    )
    assert_optimal(cost, compute_result(qm.assign(to_dask(cost), counts)), counts)
    assert max(response_sizes) <= _dask.MEMORY_LIMIT
    assert len(response_sizes) <= 8


@pytest.mark.parametrize("family", ["line", "biased"])
def test_small_margins_recover_from_inaccurate_prices(rng, family, monkeypatch):
    monkeypatch.setattr(_dask, "MEMORY_LIMIT", 2**19)
    cost = FAMILIES[family](rng, 2_000_000, 10)
    reject = 2 * np.median(cost[:999].min(axis=1)) + 0.1
    result = qm.assign(to_dask(cost), max_counts=160_000, reject=reject)
    assert_optimal(cost, compute_result(result), 0, 160_000, reject=reject)


def generate_deadlines(rng, row_count, column_count):
    """Return costs whose forbidden pairs leave one feasible labelling for equal counts."""
    deadlines = rng.permutation(row_count)[:, None] % column_count
    is_allowed = np.arange(column_count) <= deadlines
    return np.where(is_allowed, rng.random((row_count, column_count)), np.inf)


@pytest.mark.parametrize(
    "generate",
    [
        generate_deadlines,
        lambda rng, n, k: rng.random((n, 1)) + rng.random(k),
        lambda rng, n, k: FAMILIES["geometric"](rng, n, k).round(2),
        lambda rng, n, k: abs(rng.random((n, 1)) - rng.random(k)),
    ],
    ids=["deadlines", "additive", "rounded", "absolute_differences"],
)
def test_degenerate_costs_are_solved_within_memory_limit(
    rng, generate, response_sizes, monkeypatch
):
    monkeypatch.setattr(_dask, "MEMORY_LIMIT", 2**20)
    cost = generate(rng, 200_000, 10)
    assert_optimal(cost, compute_result(qm.assign(to_dask(cost), 20_000)), 20_000)
    assert max(response_sizes) <= _dask.MEMORY_LIMIT


@pytest.mark.parametrize(
    ("unit", "arguments"), [(1, {}), (0.1, {}), (-1, {"maximize": True, "reject": -4})]
)
def test_responses_stay_within_memory_limit_under_distinct_ties(
    rng, unit, arguments, response_sizes, monkeypatch
):
    monkeypatch.setattr(_dask, "MEMORY_LIMIT", 2**22)
    cost = generate_ranks(rng, 100_000, 100) * float(unit)
    assert_optimal(
        cost, compute_result(qm.assign(to_dask(cost), 1_000, **arguments)), 1_000, **arguments
    )
    assert max(response_sizes) <= _dask.MEMORY_LIMIT


@pytest.mark.parametrize("row", [0, 17_143, 31_234, ROW_COUNT - 1])
def test_invalid_entry_error_names_its_row(cost, row):
    def replace_entry(array, index, value):
        array = array.copy()
        array[index] = value
        return to_dask(array)

    with pytest.raises(ValueError, match=rf"cost\[{row}, 4\] is NaN"):
        qm.assign(replace_entry(cost, (row, 4), np.nan))
    with pytest.raises(ValueError, match=rf"reject\[{row}\] is -inf"):
        qm.assign(to_dask(cost), reject=replace_entry(cost[:, 0], row, -np.inf))
    with pytest.raises(qm.InfeasibleError, match=f"row {row} is forbidden in every category"):
        qm.assign(replace_entry(cost, row, np.inf))
    with pytest.raises(ValueError, match=rf"distributions\['a'\] at observation {row} is NaN"):
        qm.match(replace_entry(cost[:, 0], row, np.nan), {"a": stats.norm(), "b": stats.norm(1)})
    for label in (6, 0.5):
        with pytest.raises(ValueError, match=rf"labels\[{row}\] is {label}"):
            qm.verify(to_dask(cost), replace_entry(np.zeros(ROW_COUNT), row, label))


def test_invalid_shapes_raise(cost):
    with pytest.raises(ValueError, match="expected a matrix"):
        qm.assign(da.zeros(5_000))
    with pytest.raises(ValueError, match="but the Dask array says"):
        qm.assign(to_dask(cost).map_blocks(lambda block: block[1:]))


def test_infeasibility_message_equals_that_in_memory(cost):
    cost[20_000:28_000, 1:] = np.inf
    for counts in (COUNTS, COUNTS + 1):
        with pytest.raises(qm.InfeasibleError) as expected:
            qm.assign(cost, counts)
        with pytest.raises(qm.InfeasibleError) as raised:
            qm.assign(to_dask(cost), counts)
        assert str(raised.value) == str(expected.value)


def test_feasible_only_through_rare_rows(cost):
    cost[:, 0] = np.inf
    cost[[5, 20_001, 39_998], 0] = 50
    counts = [3, 7_997, 8_000, 8_000, 8_000, 8_000]
    assert_optimal(cost, compute_result(qm.assign(to_dask(cost), counts)), counts)


def test_a_chunk_that_changes_is_an_error(cost):
    reads = itertools.count()

    def modify_on_each_read(block):
        block = block.copy()
        block[-1, -1] += next(reads)
        return block

    with pytest.raises(ValueError, match="different values on a second read"):
        qm.assign(to_dask(cost).map_blocks(modify_on_each_read, meta=cost))

    lazy = to_dask(cost).map_blocks(
        lambda _, block_info: cost[slice(*block_info[0]["array-location"][0])], meta=cost
    )
    result = qm.assign(lazy)
    cost[6_000, 2] += 1e-9
    with pytest.raises(ValueError, match="rows 5715 to 11429 gave different values"):
        result.labels.compute()


def test_a_function_that_changes_is_an_error(rng):
    X = to_dask(rng.normal(size=ROW_COUNT))
    with pytest.raises(ValueError, match="different values on a second read"):
        qm.match(X, [stats.norm(), lambda x: rng.random(len(x))]).labels.compute()


@pytest.mark.parametrize("family", ["geometric", "ratings", "cents"])
def test_verify_finds_violations(rng, family):
    cost = FAMILIES[family](rng, ROW_COUNT, COLUMN_COUNT)
    labels = qm.assign(cost, COUNTS).labels.copy()
    assert qm.verify(to_dask(cost), labels, COUNTS)

    first, second = (
        np.argmax(np.where(labels == 1, cost[:, 0] - cost[:, 1], 0)),
        np.argmax(np.where(labels == 0, cost[:, 1] - cost[:, 0], 0)),
    )
    labels[[first, second]] = 0, 1
    verdict = qm.verify(to_dask(cost), to_dask(labels, 3), COUNTS)
    assert verdict.feasible and not verdict
    assert all(labels[row] == source for row, source, _ in verdict.moves)
    gain = sum(cost[row, source] - cost[row, target] for row, source, target in verdict.moves)
    assert verdict.gain == pytest.approx(gain)

    cost[first, 0] = np.inf
    assert qm.verify(to_dask(cost), labels, COUNTS) == qm.verify(cost, labels, COUNTS)
    labels[first] = 2
    assert qm.verify(to_dask(cost), labels, COUNTS) == qm.verify(cost, labels, COUNTS)


def test_a_missing_dask_names_its_extra():
    code = (
        "import sys, dask, quotamatch\n"
        "sys.modules['dask.array'] = None\n"
        "quotamatch.assign(dask.delayed([[1]]))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'quotamatch[dask]'" in run.stderr


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


def test_scalar_reject_is_repeatable_on_worker_processes(cluster, response_sizes):
    cost = da.random.default_rng(0).random((6_000, 3), chunks=(2_000, 3))
    array = cost.compute()
    expected = qm.assign(array, max_counts=1_000, reject=0.3)
    assert_optimal(array, expected, 0, 1_000, reject=0.3)
    with Client(cluster):
        for _ in range(10):
            result = qm.assign(cost, max_counts=1_000, reject=0.3)
            assert np.array_equal(result.labels.compute(), expected.labels)
    assert response_sizes, "the problem was not solved in chunks"


def test_on_worker_processes(rng, cluster):
    X = da.random.default_rng(0).normal(1, 2, 200_000, chunks=10_000)
    distributions = [stats.norm(), stats.laplace(1), lambda x: -abs(x - 2)]
    expected = qm.match(X, distributions, max_counts=60_000, reject=-abs(X))
    labels = expected.labels.compute()
    with Client(cluster):
        result = qm.match(X, distributions, max_counts=60_000, reject=-abs(X))
        assert result.total == expected.total
        assert np.array_equal(result.labels.compute(), labels)
        with pytest.raises(qm.InfeasibleError, match="observation 123456 is forbidden"):
            qm.match(abs(X) * (da.arange(len(X)) != 123_456), [stats.gamma(2), stats.gamma(3)])


@pytest.mark.parametrize(
    "distributions",
    [
        [stats.Normal(mu=0, sigma=1), stats.Normal(mu=3, sigma=2)],
        [stats.truncate(stats.Normal(mu=mean), lb=-1) for mean in (0, 3)],
        [stats.Mixture([stats.Normal(mu=mean), stats.Normal(mu=9)]) for mean in (0, 3)],
        [stats.abs(stats.Normal(mu=1) * 2 + 1), stats.exp(stats.Normal(mu=0.5)) - 1],
        [stats.order_statistic(stats.Normal(mu=1), r=rank, n=3) for rank in (1, 3)],
        [stats.Normal(mu=1).logpdf, lambda x, normal=stats.Normal(mu=2): normal.logpdf(x)],  # noqa: B008
        [stats.make_distribution(stats.gamma)(a=shape) - 1 for shape in (1, 3)],
        [stats.poisson_binom([0.1, 0.5, 0.7]), stats.poisson_binom([0.6, 0.7, 0.9])],
        [partial(stats.poisson_binom.logpmf, p=[p, 0.5, 0.7]) for p in (0.1, 0.9)],
    ],
    ids=[
        "Normal",
        "truncate",
        "Mixture",
        "transformed",
        "order_statistic",
        "functions",
        "make_distribution",
        "poisson_binom",
        "unfrozen poisson_binom",
    ],
)
def test_workers_use_the_distributions_of_the_caller(cluster, response_sizes, distributions):
    X = np.arange(4_000) % 4
    expected = qm.match(X, distributions)
    with Client(cluster):
        result = qm.match(da.from_array(X, 1_000), distributions)
        labels = result.labels.compute()
    assert response_sizes
    assert result.total == pytest.approx(expected.total, rel=1e-12)
    assert sorted(zip(X, labels, strict=True)) == sorted(zip(X, expected.labels, strict=True))


def build_process_dependent_density(threshold):
    """Return a function that differs in other processes, for observations above `threshold`."""
    caller_id = os.getpid()
    return lambda x: -abs(x) + 1e-6 * (os.getpid() != caller_id) * (x > threshold)


@pytest.mark.parametrize("threshold", [-np.inf, 50], ids=["every row", "one outlier"])
def test_worker_that_computes_other_densities_is_an_error(rng, cluster, threshold):
    X = np.append(rng.normal(size=ROW_COUNT), 99)
    distributions = {"a": stats.norm(), "b": build_process_dependent_density(threshold)}
    solved_locally = qm.match(da.from_array(X, 10_000), distributions)
    with Client(cluster):
        with pytest.raises(ValueError, match=r"distributions\['b'\] has .* on a Dask worker, but"):
            qm.match(da.from_array(X, 10_000), distributions)
        with pytest.raises(ValueError, match="different values"):
            solved_locally.labels.compute()


def test_local_threads_do_not_pickle_distributions(rng):
    lock = threading.Lock()

    def locked_density(x):
        with lock:
            return -abs(x)

    X, distributions = rng.normal(size=ROW_COUNT), [stats.norm(1), locked_density]
    labels = qm.match(da.from_array(X, 10_000), distributions).labels.compute()
    assert np.array_equal(labels, qm.match(X, distributions).labels)


def test_assign_returns_optimum_after_worker_crash(cost, cluster, tmp_path):
    log = tmp_path / "reads"

    def exit_on_second_read(block, block_id):
        if block_id[0] == 12:
            with log.open("a") as reads:
                print(os.getpid(), file=reads)
            if len(log.read_text().split()) == 2:
                os._exit(1)
        return block

    lazy = to_dask(cost, 20).map_blocks(exit_on_second_read, meta=cost)
    with Client(cluster):
        assert_optimal(cost, compute_result(qm.assign(lazy, COUNTS)), COUNTS)
    _, crashed_pid, next_pid, *_ = log.read_text().split()
    assert crashed_pid != next_pid
