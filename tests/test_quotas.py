"""Counts, limits, proportions, reject and options: their meaning and their validation."""

import inspect
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import quotamatch as qm
from problems import build_lookups
from quotamatch._inputs.constraints import Quotas
from quotamatch._names import DEFAULT_NAMES

COST = np.array([[1, 2, 4], [1, 3, 9], [2, 9, 3], [1, 5, 7], [4, 1, 2], [1, 8, 9]], dtype=float)
FRAME = pd.DataFrame(COST, list("uvwxyz"), ["a", "b", "c"])


def negate_reject(arguments):
    return {k: np.negative(v) if k == "reject" else v for k, v in arguments.items()}


SOLVERS = {
    "assign": lambda **arguments: qm.assign(COST, **arguments),
    "match": lambda **arguments: qm.match(
        np.arange(6), build_lookups(-COST), **negate_reject(arguments)
    ),
    "batch": lambda **arguments: qm.assign_batch(COST[None], **arguments)[0],
    "batch-list": lambda **arguments: qm.assign_batch([COST], **arguments)[0],
    "match-batch": lambda **arguments: qm.match_batch(
        [range(6)], build_lookups(-COST), **negate_reject(arguments)
    )[0],
}


@pytest.fixture(params=SOLVERS)
def solve(request):
    return SOLVERS[request.param]


@pytest.mark.parametrize(
    ("quotas", "counts"),
    [
        ({}, [2, 2, 2]),
        ({"counts": 2}, [2, 2, 2]),
        ({"counts": [3.0, 0.0, 3.0]}, [3, 0, 3]),
        ({"counts": np.array([1, 2, 3], np.uint8)}, [1, 2, 3]),
        ({"counts": np.array([3, 2, 1], ">i4")[::-1]}, [1, 2, 3]),
        ({"counts": np.array([1, 2, 3], np.float16)}, [1, 2, 3]),
        ({"counts": {2: 1, 0: 3, 1: 2}}, [3, 2, 1]),
        ({"counts": [1, 1, 0], "reject": 0}, [1, 1, 0]),
        ({"max_counts": 100}, [5, 1, 0]),
        ({"max_counts": [np.inf, 10**30, 2**63 - 1]}, [5, 1, 0]),
        ({"max_counts": np.full(3, 2**64 - 1, np.uint64)}, [5, 1, 0]),
        ({"min_counts": 1}, [4, 1, 1]),
        ({"reject": 1.5}, [4, 1, 0]),
        ({"reject": np.inf}, [5, 1, 0]),
        ({"proportions": [3, 2, 1]}, [3, 2, 1]),
        ({"proportions": [1e308, 0, 1e308]}, [3, 0, 3]),
        ({"proportions": [0.7, 0.2, 0.1]}, [5, 1, 0]),
    ],
)
def test_valid_constraints_give_expected_counts(solve, quotas, counts):
    result = solve(**quotas)
    assert result.counts.tolist() == counts
    assert qm.verify(COST, result.labels, **quotas)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"counts": [2, 2, 3]}, qm.InfeasibleError, "sum to 7, but there are 6"),
        ({"counts": [2, 2, 3], "reject": 1}, qm.InfeasibleError, "sum to 7, but there are 6"),
        ({"counts": [2**63 - 1, 2**63 - 1, 8]}, qm.InfeasibleError, str(2**64 + 6)),
        ({"counts": [10**30, 0, 0]}, qm.InfeasibleError, rf"counts\[0\] is {10**30}"),
        ({"counts": [7, -1, 0]}, ValueError, r"counts\[1\] is -1"),
        ({"counts": [2, 1.5, 2.5]}, ValueError, r"counts\[1\] is 1.5"),
        ({"counts": [2, 2, np.nan]}, ValueError, r"counts\[2\] is nan"),
        ({"counts": [3, 3]}, ValueError, r"counts.*\(3,\).*\(2,\)"),
        ({"counts": [2]}, ValueError, r"counts.*\(3,\).*\(1,\)"),
        ({"counts": "222"}, TypeError, "counts.*text"),
        ({"counts": True}, TypeError, "counts.*booleans"),
        ({"counts": np.ma.masked_equal([2, 1, 3], 1)}, ValueError, r"counts\[1\] is masked"),
        ({"min_counts": 3}, qm.InfeasibleError, "sum to 9"),
        ({"min_counts": [7, 0, 0]}, qm.InfeasibleError, "min_counts sum to 7"),
        ({"max_counts": 1}, qm.InfeasibleError, "max_counts sum to 3"),
        ({"min_counts": [0, 4, 0], "max_counts": 3}, ValueError, "1 has a minimum of 4.* 3"),
        ({"proportions": [1, -1, 1]}, ValueError, r"proportions\[1\] is -1"),
        ({"proportions": [1, np.inf, 1]}, ValueError, r"proportions\[1\] is inf"),
        ({"proportions": [0, 0, 0]}, ValueError, "all zero"),
        ({"proportions": 1, "reject": 1}, ValueError, "proportions cannot be used with reject"),
        ({"counts": 2, "max_counts": 2}, ValueError, "only one of"),
        ({"counts": 2, "proportions": 1}, ValueError, "only one of"),
        ({"reject": [1, 2]}, ValueError, r"reject.*\(6,\).*\(2,\)"),
        ({"reject": [1, 1, np.nan, 1, 1, 1]}, ValueError, r"reject\[2\] is NaN"),
        ({"reject": -np.inf}, ValueError, r"reject\[0\] is .inf"),
        ({"prices": [0, np.inf, 0]}, ValueError, r"prices\[1\] is inf"),
        ({"prices": [0, 0]}, ValueError, "prices"),
        ({"method": "fast"}, ValueError, "method must be"),
        ({"method": "dense", "max_counts": 4}, ValueError, "exact counts"),
        ({"method": "sparsified", "max_counts": 4}, ValueError, "exact counts"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_invalid_arguments_raise(solve, arguments, error, message):
    with pytest.raises(error, match=message):
        solve(**arguments)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("cheapest_column", range(3))
def test_share_within_rounding_of_an_integer_becomes_that_integer(dtype, cheapest_column):
    cost = np.broadcast_to(np.arange(3) != cheapest_column, (1_000, 3))
    result = qm.assign(cost, proportions=np.array([0.1, 0.2, 0.7], dtype))
    assert result.counts.tolist() == [100, 200, 700]


@pytest.mark.parametrize(
    "convert",
    [np.float32, lambda p: np.float32(p).astype(float), lambda p: np.float32(p).tolist()],
    ids=["float32", "widened", "list"],
)
@pytest.mark.parametrize(
    ("proportions", "row_count"),
    [
        ([0.1, 0.2, 0.7], 10),
        ([0.1, 0.2, 0.7], 10**7 + 5),
        ([1 / 3, 1 / 6, 1 / 2], 9),
        (np.array([1_237, 40_001, 58_765]) / 100_003, 100_003),
        ([0.5, 0.25, 0.25], 10**7 + 1),
        ([1, 2, 7], 10**7 + 5),
    ],
)
def test_float32_proportions_give_the_bounds_of_float64(convert, proportions, row_count):
    def compute_bounds(values):
        quotas = Quotas(None, None, None, values, None)
        return np.array(quotas.compute_bounds((row_count, 3), DEFAULT_NAMES)).tolist()

    shares = [Fraction(p).limit_denominator(10**6) for p in map(float, proportions)]
    shares = [share * row_count / sum(shares) for share in shares]
    expected = [list(map(math.floor, shares)), list(map(math.ceil, shares))]
    assert compute_bounds(convert(proportions)) == compute_bounds(proportions) == expected


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_narrow_proportions_in_every_entry_point(dtype):
    cost, proportions = np.tile([0.0, 1, 2], (10, 1)), np.array([0.1, 0.2, 0.7], dtype)
    for result in (
        qm.assign(cost, proportions=proportions),
        qm.assign(cost, proportions=np.float32([0.1, 0.2, 0.7]).astype(float)),
        qm.assign_batch(cost[None], proportions=proportions[None])[0],
        qm.assign_batch([cost], proportions=proportions[None])[0],
        qm.assign_batch(cost[None], proportions=[proportions])[0],
    ):
        assert result.counts.tolist() == [1, 2, 7]


def test_low_precision_proportions_stay_feasible():
    result = qm.assign(np.zeros((10_000, 3)), proportions=np.ones(3, np.float16))
    assert sorted(result.counts) == [3_333, 3_333, 3_334]


@pytest.mark.parametrize("method", ["auto", "sparsified", "dense"])
@pytest.mark.parametrize(
    ("shape", "counts"), [((0, 3), 0), ((0, 0), []), ((5, 1), 5), ((2, 4), [0, 1, 0, 1])], ids=str
)
def test_degenerate_shapes(shape, counts, method):
    result = qm.assign(np.ones(shape), counts, method=method)
    assert (result.total, result.labels.shape) == (shape[0], shape[:1])
    assert qm.verify(np.ones(shape), result.labels, counts)


def test_more_categories_than_rows():
    assert qm.assign([[3, 1, 2, 9], [3, 1, 9, 9]]).labels.tolist() == [2, 1]


def test_no_categories():
    assert qm.assign(np.ones((2, 0)), reject=3).labels.tolist() == [-1, -1]
    with pytest.raises(qm.InfeasibleError):
        qm.assign(np.ones((2, 0)))


class TestNames:
    @pytest.mark.parametrize("argument", ["counts", "min_counts", "max_counts", "proportions"])
    @pytest.mark.parametrize("convert", [pd.Series.copy, pd.Series.to_dict])
    def test_values_are_aligned_by_name(self, argument, convert):
        quotas = {argument: convert(pd.Series(list("cccbba")).value_counts())}
        distributions = dict(zip("abc", build_lookups(-COST), strict=True))
        for result in (
            qm.assign(FRAME, **quotas),
            qm.assign_batch([FRAME], **quotas)[0],
            qm.match(np.arange(6), distributions, **quotas),
            qm.match_batch(np.arange(6)[None], distributions, **quotas)[0],
        ):
            assert result.counts.tolist() == [1, 2, 3]
            assert result.categories == ("a", "b", "c")
            assert qm.verify(FRAME, result.labels, **quotas)

    def test_integer_names_are_not_positions(self):
        result = qm.assign(FRAME.set_axis([2, 0, 1], axis=1), {0: 1, 1: 2, 2: 3})
        assert result.counts.tolist() == [3, 1, 2]

    def test_rows_are_aligned_by_name(self):
        reject = pd.Series([0, 9, 9, 9, 9, 9], list("zyxwvu"))
        labels = qm.assign(FRAME, reject=reject).labels
        assert labels.tolist() == [0, 0, 0, 0, 1, -1]
        assert qm.verify(FRAME, pd.Series(labels, FRAME.index)[::-1], reject=reject.to_dict())

    def test_an_index_with_duplicates_aligns_with_itself(self):
        frame = FRAME.set_axis(list("uuvvww"))
        assert qm.assign(frame, reject=frame["a"] - 1).counts.tolist() == [0, 1, 0]

    @pytest.mark.parametrize(
        ("cost", "counts", "message"),
        [
            (FRAME, {"a": 3, "b": 2}, "counts is missing category 'c'"),
            (FRAME, {"a": 2, "b": 2, "c": 2, "d": 0}, "unknown category name: 'd'"),
            (FRAME, pd.Series([2, 2, 2]), "unknown category name: 0, 1, 2"),
            (FRAME, pd.Series(2, list("aab")), "duplicate name: 'a'"),
            (FRAME, {"a": 7, "b": -1, "c": 0}, r"counts\['b'\] is -1"),
            (FRAME.set_axis(list("aab"), axis=1), {"a": 2, "b": 2}, "duplicate category name: 'a'"),
            (FRAME.replace(8, np.nan), 2, r"cost\['z', 'b'\] is NaN"),
            (COST, {"a": 2, "b": 2, "c": 2}, "the names are 0, 1, 2"),
        ],
    )
    def test_invalid_names_raise(self, cost, counts, message):
        with pytest.raises(ValueError, match=message):
            qm.assign(cost, counts)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(qm.assign, ()), (qm.verify, ([0, 1],)), (qm.solve_transport, ([1, 1],))],
)
def test_each_constraint_reaches_the_field_of_its_name(function, arguments, monkeypatch):
    parameters = inspect.signature(function).parameters
    expected = {name: object() for name in Quotas.__slots__ if name in parameters}
    assert len(expected) >= 12

    def raise_quotas(costs, names, *others):
        raise LookupError(next(other for other in others if isinstance(other, Quotas)))

    monkeypatch.setitem(function.__globals__, "build_problem", raise_quotas)
    monkeypatch.setattr("quotamatch._backends.transport.build_problem", raise_quotas)
    with pytest.raises(LookupError) as caught:
        function(np.eye(2), *arguments, **expected)
    assert caught.value.args[0] == Quotas(**expected)
