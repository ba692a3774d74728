"""Error messages name the right axis, and only the arguments that the caller gave."""

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from scipy import sparse

import quotamatch as qm


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ([[1, inf], [2, inf], [3, inf]], "column 1 is forbidden in every row"),
        ([[1, 2, 3], [inf, inf, inf]], "row 1 is forbidden in every column"),
        ([[1, 2], [inf, inf], [inf, inf]], r"2 columns can only go to row 0 \(columns 0 and 1\)"),
        ([[inf, 1, inf], [inf, 2, inf]], r"2 rows can only go to column 1 \(rows 0 and 1\)"),
        # A square matrix has a true statement about either axis.
        ([[1, inf], [2, inf]], "column 1 is forbidden in every row|2 rows can only go to column 0"),
        ([[1, 2], [inf, inf]], "row 1 is forbidden in every column|2 columns can only go to row 0"),
    ],
)
def test_linear_sum_assignment_error_names_axis(cost, message, order):
    cost = np.array(cost, order=order)
    with pytest.raises(qm.InfeasibleError, match=message):
        qm.linear_sum_assignment(cost)
    with pytest.raises(qm.InfeasibleError, match=message):
        qm.linear_sum_assignment_batch([cost])


@pytest.mark.parametrize("scale", [1, 4_000])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_infeasibility_error_cites_only_given_bounds(scale, container):
    def build_cost(row):
        return container(np.tile(np.where(row, 1.0, inf), (3 * scale, 1)))

    # The bounds sum to the row count, so each side implies the other.
    with pytest.raises(qm.InfeasibleError, match=f"{3 * scale} rows can only go to .* at most"):
        qm.assign(build_cost([1, 1, 0]), max_counts=scale)
    with pytest.raises(qm.InfeasibleError, match=f"only 0 rows can go to .* at least {2 * scale}"):
        qm.assign(build_cost([1, 0, 0]), min_counts=scale)
    with pytest.raises(qm.InfeasibleError, match=f"only 0 rows can go to .* at least {2 * scale}"):
        qm.assign(build_cost([1, 0, 0]), min_counts=scale, reject=5)


def test_missing_sparse_column_is_reported_against_max_counts():
    with pytest.raises(qm.InfeasibleError, match="3 rows can only go to"):
        qm.assign(sparse.csr_array([[1.0, 1, 0]] * 3), max_counts=1)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"counts": 2}, "the required counts sum to 4"),
        ({"max_counts": 0}, "the required counts sum to 0"),
        ({"min_counts": 2}, "min_counts sum to 4"),
        ({"max_counts": 1}, "max_counts sum to 2"),
    ],
)
def test_supply_mismatch_names_no_other_argument(constraints, message):
    with pytest.raises(qm.InfeasibleError, match=f"^{message}, but there are 3 rows"):
        qm.assign(np.ones((3, 2)), **constraints)


@pytest.mark.parametrize(
    "solve",
    [
        lambda cost: qm.assign(cost, max_counts=1),
        lambda cost: qm.assign_batch([cost]),
        lambda cost: qm.verify(cost, [0, 1]),
        qm.linear_sum_assignment,
    ],
)
def test_nan_error_says_how_to_forbid_a_pair(solve):
    with pytest.raises(ValueError, match=r"\[0, 1\] is NaN; to forbid a pair, use \+inf"):
        solve([[1, nan], [2, 1]])


def test_reject_and_label_errors_use_row_names():
    cost = pd.DataFrame(np.eye(2), index=["a", "b"])
    with pytest.raises(ValueError, match=r"reject\['b'\] is NaN"):
        qm.assign(cost, reject=[1, nan])
    with pytest.raises(ValueError, match=r"labels\['b'\] is 7"):
        qm.verify(cost, [0, 7])
