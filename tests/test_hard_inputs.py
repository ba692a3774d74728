"""Numbers, feasibility and arrays that commonly break solvers, through every entry point."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import quotamatch as qm
import reference
from conditions import assert_optimal
from problems import build_lookups, to_sparse
from quotamatch._backends import native
from quotamatch._inputs.costs import build_block_source

SIZE = 12


def assign_and_verify(cost, maximize):
    labels = qm.assign(cost, 1, maximize=maximize).labels
    assert qm.verify(cost, labels, 1, maximize=maximize)
    return labels


def assign_with_method(cost, maximize, method):
    return qm.assign(cost, 1, maximize=maximize, method=method).labels


def to_batch(cost):
    return cost[None] if isinstance(cost, np.ndarray) and type(cost) is not np.matrix else [cost]


def solve_with_match(cost, maximize, batch):
    X, distributions = np.arange(len(cost)), build_lookups(cost if maximize else -cost)
    if batch:
        return qm.match_batch(X[None], distributions, 1).labels[0]
    return qm.match(X, distributions, 1).labels


#: Each takes a square matrix and `maximize`, and returns the column of each row.
DENSE_SOLVERS = {
    "assign+verify": assign_and_verify,
    "sparsified": partial(assign_with_method, method="sparsified"),
    "dense": partial(assign_with_method, method="dense"),
    "batch": lambda c, maximize: qm.assign_batch(to_batch(c), 1, maximize=maximize).labels[0],
    "batch-list": lambda c, maximize: qm.assign_batch([c], 1, maximize=maximize).labels[0],
    "lsa": lambda c, maximize: qm.linear_sum_assignment(c, maximize)[1],
    "lsa-batch": lambda c, maximize: qm.linear_sum_assignment_batch(to_batch(c), maximize)[1][0],
    "lsa-list": lambda c, maximize: qm.linear_sum_assignment_batch([c], maximize)[1][0],
}
FLOAT_SOLVERS = DENSE_SOLVERS | {
    "sparse": lambda c, maximize: assign_and_verify(to_sparse(c), maximize),
    "match": partial(solve_with_match, batch=False),
    "match-batch": partial(solve_with_match, batch=True),
}


@pytest.fixture(params=DENSE_SOLVERS)
def solve_array(request):
    return partial(DENSE_SOLVERS[request.param], maximize=False)


@pytest.fixture(params=FLOAT_SOLVERS)
def solve(request):
    return partial(FLOAT_SOLVERS[request.param], maximize=False)


@pytest.fixture
def cost(rng):
    return rng.random((SIZE, SIZE))


def solve_with_scipy(cost, maximize=False):
    return optimize.linear_sum_assignment(cost, maximize)[1]


def compute_total(cost, labels):
    assert sorted(labels) == list(range(len(labels)))
    return cost[np.arange(len(labels)), labels].sum()


def assert_exact(cost, labels, maximize=False):
    cost, ones = np.asarray(cost).tolist(), [1] * len(cost)
    assert sorted(labels) == list(range(len(cost)))
    assert reference.compute_total(cost, labels) == reference.solve(cost, ones, ones, maximize)[0]


TRANSFORMS = {
    "tiny": lambda c: c * 1e-12,
    "huge": lambda c: c * 1e12,
    "near underflow": lambda c: c * 1e-305,
    "near overflow": lambda c: c * 1e307,
    "shifted": lambda c: c + 1e6,
    "rows shifted": lambda c: c + 1e6 * (np.arange(len(c)) % 3)[:, None],
    "negative": lambda c: c - 2,
}


class TestNumbers:
    @pytest.mark.parametrize("transform", TRANSFORMS)
    def test_scale_and_shift(self, solve, cost, transform):
        assert np.array_equal(solve(TRANSFORMS[transform](cost)), solve_with_scipy(cost))

    @pytest.mark.parametrize("transform", TRANSFORMS)
    def test_scale_and_shift_when_sampled(self, rng, transform):
        cost = rng.integers(0, 2**20, (20_000, 5)) / 2**20
        labels = qm.assign(TRANSFORMS[transform](cost)).labels
        assert cost[np.arange(len(cost)), labels].sum() == qm.assign(cost).total

    @pytest.mark.parametrize("sentinel", [1e6, 1e32, sys.float_info.max])
    def test_unused_sentinels(self, solve, cost, rng, sentinel):
        is_forbidden = (rng.random(cost.shape) < 0.5) & ~np.eye(SIZE, dtype=bool)
        expected = solve_with_scipy(np.where(is_forbidden, np.inf, cost))
        assert np.array_equal(solve(np.where(is_forbidden, sentinel, cost)), expected)

    @pytest.mark.parametrize("sentinel", [1e6, 1e32, sys.float_info.max])
    def test_a_row_of_sentinels(self, solve, cost, sentinel):
        cost[3] = 0
        expected = solve_with_scipy(cost)
        cost[3] = sentinel
        assert np.array_equal(solve(cost), expected)

    @pytest.mark.parametrize("sentinel", [1e32, sys.float_info.max])
    def test_a_column_that_forces_a_sentinel(self, solve, cost, sentinel):
        cost[:, 4] = sentinel
        labels = solve(cost)
        others = np.delete(cost[labels != 4], 4, axis=1)
        assert cost[labels != 4, labels[labels != 4]].sum() == compute_total(
            others, solve_with_scipy(others)
        )

    @pytest.mark.parametrize("sentinel", [1e32, sys.float_info.max])
    def test_sentinels_when_sampled(self, rng, sentinel):
        cost = rng.random((20_000, 4))
        cost[:, 2] = sentinel
        labels = qm.assign(cost, [7_000, 7_000, 1, 5_999]).labels
        others = cost[labels != 2][:, [0, 1, 3]]
        expected = np.array([0, 1, 3])[qm.assign(others, [7_000, 7_000, 5_999]).labels]
        assert np.array_equal(labels[labels != 2], expected)

    def test_the_largest_floats_of_both_signs(self, solve, rng):
        signs = rng.choice([-1.0, 0.0, 1.0], (6, 6))
        assert compute_total(signs, solve(signs * sys.float_info.max)) == compute_total(
            signs, solve_with_scipy(signs)
        )

    @pytest.mark.parametrize("kind", ["cents", "constant", "rows", "columns", "outer", "near"])
    def test_ties(self, solve, rng, kind):
        base = rng.random((150, 150))
        cost = {
            "cents": base.round(2),
            "constant": np.full_like(base, 0.1),
            "rows": base[np.arange(150) % 3],
            "columns": base[:, np.arange(150) % 3],
            "outer": np.outer(base[0], base[1]),
            "near": base[0] + base[:, :1] + 1e-15 * base,
        }[kind]
        labels = solve(cost)
        assert compute_total(cost, labels) == pytest.approx(
            compute_total(cost, solve_with_scipy(cost)), rel=1e-13
        )
        assert np.array_equal(labels, solve(cost))

    @pytest.mark.parametrize("maximize", [False, True])
    @pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdg", ">i2", ">u8", "O"])
    def test_narrow_types_are_widened(self, solve_array, rng, dtype, maximize):
        values = rng.integers(0, 2 if dtype == "?" else 128, (SIZE, SIZE))
        labels = solve_array(values.astype(dtype), maximize=maximize)
        assert compute_total(values, labels) == compute_total(
            values, solve_with_scipy(values, maximize)
        )

    @pytest.mark.parametrize("maximize", [False, True])
    @pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
    def test_the_extremes_of_each_integer_type(self, solve_array, rng, dtype, maximize):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        cost = rng.choice(np.array([low, low + 1, 5, high - 1, high], dtype), (6, 6))
        assert_exact(cost, solve_array(cost, maximize=maximize), maximize)

    @pytest.mark.parametrize("forced", [False, True])
    def test_integer_sentinels(self, solve_array, rng, forced):
        cost = rng.integers(0, 100, (7, 7))
        cost[(rng.random(cost.shape) < 0.4) & ~np.eye(7, dtype=bool)] = sys.maxsize
        if forced:
            cost[:, :2] = sys.maxsize
        assert_exact(cost, solve_array(cost))

    @pytest.mark.parametrize("offset", [2**53, 2**60, 10**40])
    def test_integers_that_float64_would_merge(self, solve_array, rng, offset):
        small = rng.integers(0, 4, (SIZE, SIZE))
        cost = [[offset + entry for entry in row] for row in small.tolist()]
        assert compute_total(small, solve_array(cost)) == compute_total(
            small, solve_with_scipy(small)
        )

    def test_large_integers_beside_floats(self, solve_array):
        large = 2**60
        rows = [[large + 1, large, np.inf], [large, large, np.inf], [large, large, 0.5]]
        assert solve_array(rows).tolist() == [1, 0, 2]
        assert solve_array(pd.DataFrame(rows)).tolist() == [1, 0, 2]
        masked = np.ma.masked_equal(
            [[large + 1, large, 0], [large, large, 0], [large, large, 1]], 0
        )
        assert solve_array(masked).tolist() == [1, 0, 2]

    def test_large_integers_in_a_sparse_matrix(self, rng):
        small = rng.integers(0, 4, (SIZE, SIZE))
        labels = assign_and_verify(sparse.csr_array(small + 2**60), False)
        assert compute_total(small, labels) == compute_total(small, solve_with_scipy(small))

    def test_extended_precision(self, solve_array, rng):
        small = rng.integers(0, 4, (SIZE, SIZE))
        cost = 1 + small * np.finfo(np.longdouble).eps
        assert compute_total(small, solve_array(cost)) == compute_total(
            small, solve_with_scipy(small)
        )

    def test_integers_beyond_the_range_of_float64_raise(self, solve_array):
        with pytest.raises(ValueError, match="range of float64"):
            solve_array([[10**400, 1], [1, 1]])

    @pytest.mark.parametrize("invalid_value", [np.nan, -np.inf])
    def test_invalid_entries(self, solve_array, cost, invalid_value):
        cost[7, 5] = invalid_value
        with pytest.raises(ValueError, match=r"\[7, 5\]"):
            solve_array(cost)

    @pytest.mark.parametrize("row", [0, 31_337, 99_999])
    @pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, to_sparse])
    def test_nan_in_a_row_that_no_sample_visits(self, rng, row, layout):
        cost = rng.random((100_000, 5))
        cost[row, 3] = np.nan
        cost, labels = layout(cost), np.arange(100_000) % 5
        for call in (qm.assign, partial(qm.verify, labels=labels)):
            with pytest.raises(ValueError, match=rf"cost\[{row}, 3\] is NaN"):
                call(cost)

    def test_nan_in_a_category_with_count_zero(self):
        with pytest.raises(ValueError, match=r"cost\[0, 1\] is NaN"):
            qm.assign([[1, np.nan]], [1, 0])

    @pytest.mark.parametrize("maximize", [False, True])
    @pytest.mark.parametrize("dtype", [float, int])
    def test_masked_pairs_are_forbidden(self, solve_array, cost, maximize, dtype):
        cost = (cost * 1e6).astype(dtype)
        mask = np.eye(SIZE, dtype=bool)[solve_with_scipy(cost, maximize)]
        expected = solve_with_scipy(np.where(mask, -np.inf if maximize else np.inf, cost), maximize)
        masked = np.ma.array(cost, mask=mask)
        assert np.array_equal(solve_array(masked, maximize=maximize), expected)
        assert np.array_equal(solve_array(list(masked), maximize=maximize), expected)

    def test_masked_nan_is_ignored(self, solve_array):
        assert solve_array(np.ma.masked_invalid([[np.nan, 1], [1, 0]])).tolist() == [1, 0]

    @pytest.mark.parametrize(
        ("cost", "error", "cause"),
        [
            (np.eye(2) * 1j, TypeError, "complex"),
            (np.eye(2).astype(str), TypeError, "text"),
            (np.eye(2).astype(int).astype("m8[s]"), TypeError, "durations"),
            (np.array([[1, 2], [3, "4"]], dtype=object), TypeError, r"1, 1\].*text"),
            ([[1, 2], [3]], ValueError, "ragged"),
            ([[1, 2], [None, 3]], ValueError, r"\[1, 0\] is a missing value"),
            ([1, 2], ValueError, "expected a matrix"),
            (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), TypeError, "text"),
            (pd.DataFrame({"a": [1, 2], "b": [1, None]}), ValueError, "NaN"),
            (
                pd.DataFrame({"a": [1, 2], "b": [1, None]}, dtype="Int64"),
                ValueError,
                "missing value in row 1, column 'b'",
            ),
        ],
    )
    def test_input_that_is_not_a_real_matrix_raises(self, solve_array, cost, error, cause):
        with pytest.raises(error, match=cause):
            solve_array(cost)


def build_layered_graph(width, depth):
    """Each layer of rows has edges to every column of its own layer and of the next."""
    chain = sparse.eye_array(depth) * 2 + sparse.eye_array(depth, k=1)
    return sparse.kron(chain, np.ones((width, width)), format="csr")


class TestFeasibility:
    @pytest.mark.parametrize("kind", ["row", "column", "capacity", "nothing"])
    def test_infeasible(self, solve, cost, kind):
        cost[{"row": 3, "column": np.s_[:, 3], "capacity": np.s_[:2, 1:], "nothing": ...}[kind]] = (
            np.inf
        )
        with pytest.raises(ValueError, match=r"infeasible|forbidden in every|can (only )?go to"):
            solve(cost)

    @pytest.mark.parametrize("method", ["auto", "sparsified", "dense"])
    def test_the_error_names_rows_and_categories(self, method):
        cost = pd.DataFrame(1.0, [f"r{i}" for i in range(20)], ["a", "b", "c"])
        cost.iloc[:14, 1] = np.inf
        capacity_exceeded = (
            "14 rows can only go to categories 'a' and 'c', which hold at most 11 .*'r0'"
        )
        demand_unmet = "only 6 rows can go to category 'b', which needs at least 9 .*'r14'"
        with pytest.raises(qm.InfeasibleError, match=f"{capacity_exceeded}|{demand_unmet}"):
            qm.assign(cost, [5, 9, 6], method=method)
        cost.iloc[17] = np.inf
        with pytest.raises(qm.InfeasibleError, match="row 'r17' is forbidden in every category"):
            qm.assign(cost, [7, 5, 8], method=method)

    @pytest.mark.parametrize("kind", ["row", "capacity", "nothing"])
    @pytest.mark.parametrize("method", ["auto", "sparsified"])
    def test_infeasibility_is_found_within_three_scans(self, rng, kind, method):
        cost = rng.random((50_000, 5))
        cost[{"row": 777, "capacity": np.s_[5:7, 1:], "nothing": ...}[kind]] = np.inf
        counts, block_sizes = np.array([1, 12_499, 12_500, 12_500, 12_500]), []
        with pytest.raises(qm.InfeasibleError):
            qm.assign(cost, counts, method=method)

        # A failed solve has no stats, so the source counts the entries that are read.
        def read_rows(rows):
            block_sizes.append(cost[rows].size)
            return cost[rows]

        problem = native.Problem(build_block_source(*cost.shape, read_rows), counts, counts, False)
        with pytest.raises(qm.InfeasibleError):
            native.solve(problem, native.Options(method))
        assert 0 < sum(block_sizes) < 3 * cost.size

    def test_feasible_only_through_a_few_rows(self, rng):
        cost, counts = rng.random((60_000, 4)), [3, 20_000, 20_000, 19_997]
        cost[:, 0] = np.inf
        cost[[11, 30_001, 59_999], 0] = 1e3
        assert_optimal(cost, qm.assign(cost, counts), counts)

    @pytest.mark.parametrize(("width", "depth"), [(1, 20_000), (2, 3_000), (10, 200)])
    @pytest.mark.parametrize("feasible", [True, False])
    def test_layered_graphs(self, width, depth, feasible):
        cost, counts = build_layered_graph(width, depth), np.ones(width * depth, int)
        if feasible:
            result = qm.assign(cost, counts)
            assert result.total == 2 * width * depth
        else:
            counts[0], counts[-1] = 2, 0
            with pytest.raises(qm.InfeasibleError):
                qm.assign(cost, counts)
            # A failed solve has no stats. With `reject`, it must find the same unassignable row.
            result = qm.assign(cost, max_counts=counts, reject=1e6)
            assert np.count_nonzero(result.labels == -1) == 1
        # One augmentation can traverse the whole graph, so one for each row takes quadratic time.
        assert result.stats.augmentation_count < len(counts) / 20
        assert result.stats.entries_read < 3 * cost.nnz


def copy_unaligned(cost):
    shifted = np.empty(cost.nbytes + 1, np.uint8)[1:].view(cost.dtype).reshape(cost.shape)
    shifted[...] = cost
    return shifted


def make_read_only(cost):
    cost.setflags(write=False)
    return cost


def copy_to_record_field(cost):
    records = np.zeros(cost.shape, [("flag", "u1"), ("cost", "f8")])
    records["cost"] = cost
    return records["cost"]


LAYOUTS = {
    "transposed": lambda c: c.T,
    "sliced": lambda c: np.tile(c, (2, 3))[::2, 1::3],
    "padded": lambda c: np.pad(c, 1)[1:-1, 1:-1],
    "reversed": lambda c: c[::-1, ::-1],
    "reversed rows": lambda c: c[::-1],
    "broadcast row": lambda c: np.broadcast_to(c[0], c.shape),
    "broadcast column": lambda c: np.broadcast_to(c[:, :1], c.shape),
    "read-only": make_read_only,
    "large-endian": lambda c: c.astype(">f8"),
    "unaligned": copy_unaligned,
    "record field": copy_to_record_field,
    "matrix": lambda c: c.view(np.matrix),
    "nothing masked": np.ma.array,
    "list": lambda c: c.tolist(),
    "frame": pd.DataFrame,
    "nullable frame": lambda c: pd.DataFrame(c, dtype="Float64"),
    "mixed frame": lambda c: pd.DataFrame(c).astype({0: bool, 1: int}),
}


class TestArrays:
    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_layouts(self, solve_array, cost, layout):
        converted = LAYOUTS[layout](cost)
        contiguous = np.array(converted, dtype=float)
        assert compute_total(contiguous, solve_array(converted)) == pytest.approx(
            compute_total(contiguous, solve_with_scipy(contiguous))
        )
        assert np.array_equal(np.array(converted, dtype=float), contiguous)

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_layouts_when_sampled(self, rng, layout):
        converted = LAYOUTS[layout](
            rng.random((5, 9_000) if layout == "transposed" else (9_000, 5))
        )
        assert_optimal(np.array(converted, dtype=float), qm.assign(converted), 1_800)

    def test_memory_map(self, solve_array, cost, tmp_path):
        np.save(tmp_path / "cost.npy", cost)
        assert np.array_equal(
            solve_array(np.load(tmp_path / "cost.npy", "r")), solve_with_scipy(cost)
        )

    @pytest.mark.parametrize("kind", ["array", "matrix"])
    @pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "bsr", "lil", "dok"])
    def test_a_stored_zero_is_a_cost(self, sparse_format, kind):
        cost = sparse.coo_array(([0, 0, 0, -1, -1], ([0, 1, 2, 0, 1], [0, 1, 2, 1, 2])))
        cost = getattr(sparse, f"{sparse_format}_{kind}")(cost)
        assert assign_and_verify(cost, False).tolist() == [0, 1, 2]
        assert qm.assign(cost, max_counts=3).total == -2
        assert qm.assign_batch([cost], max_counts=3, maximize=True).totals.tolist() == [0]

    @pytest.mark.parametrize(
        "convert",
        [
            sparse.dia_array,
            sparse.dia_matrix,
            partial(sparse.bsr_array, blocksize=(3, 3)),
            partial(sparse.bsr_matrix, blocksize=(1, 3)),
        ],
    )
    def test_format_padding_is_not_an_edge(self, convert):
        cost = convert(sparse.csr_array(np.array([[5, 1, 0], [9, 6, 3], [0, 0, 7.0]])))
        for call in (qm.assign, partial(qm.verify, labels=[1, 0, 2])):
            with pytest.raises(ValueError, match=r"padding.*tocsr\(\).*eliminate_zeros"):
                call(cost)
        assert not qm.assign_batch([cost], errors="mask").ok[0]
        cost = cost.tocsr()
        cost.eliminate_zeros()
        assert qm.assign(cost).total == 17

    def test_padded_formats_without_stored_zeros_are_solved(self):
        # The zero lies outside the matrix.
        banded = sparse.dia_array(([[5, 6, 7], [0, 1, 1]], [0, 1]), shape=(3, 3))
        assert qm.assign(banded, 1).total == 18
        blocks = sparse.bsr_array(np.kron(np.eye(2), [[1, 2], [1, 9]]), blocksize=(2, 2))
        assert qm.assign(blocks, 1).total == 6

    @pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo"])
    def test_duplicates_and_unsorted_indices(self, sparse_format):
        data, indices = np.array([2.0, 3, 2, 4, -4, 1]), np.array([1, 0, 1, 0, 0, 1], np.int32)
        if sparse_format == "coo":
            cost = sparse.coo_array((data, (np.repeat([0, 1], 3), indices)))
        else:
            cost = getattr(sparse, f"{sparse_format}_array")((data, indices, [0, 3, 6]))
        stored = cost.data.copy()
        assert qm.assign(cost, 1).total == qm.assign(cost.toarray(), 1).total == 4
        assert qm.assign(cost, max_counts=2).total == cost.toarray().min(axis=1).sum()
        assert np.array_equal(cost.data, stored)

    def test_sparse_input_to_a_dense_entry_point_raises(self):
        with pytest.raises(TypeError, match="sparse"):
            qm.linear_sum_assignment(sparse.eye_array(2))
