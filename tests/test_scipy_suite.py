"""The installed SciPy's own tests of `linear_sum_assignment`, run against quotamatch."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize.tests import test_linear_assignment as suite

import quotamatch as qm

globals().update({name: test for name, test in vars(suite).items() if name.startswith("test_")})


@pytest.fixture(autouse=True)
def replace_scipy_solver(monkeypatch):
    monkeypatch.setattr(suite, "linear_sum_assignment", qm.linear_sum_assignment)


@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (5, 3), (0, 2), (2, 0)], ids=str)
def test_keywords_and_return_types(rng, shape):
    arguments = {"cost_matrix": rng.random(shape), "maximize": 1}
    actual_pairs, expected_pairs = (
        qm.linear_sum_assignment(**arguments),
        optimize.linear_sum_assignment(**arguments),
    )
    assert type(actual_pairs) is type(expected_pairs)
    for actual, expected in zip(actual_pairs, expected_pairs, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable


@pytest.mark.parametrize("shape", [(3, 3), (40, 60), (60, 40), (400, 400)], ids=str)
@pytest.mark.parametrize("invalid", [np.nan, -np.inf])
def test_an_invalid_entry_is_reported_before_infeasibility(rng, shape, invalid):
    cost = rng.random(shape)
    cost[0] = cost[:, 0] = np.inf
    cost[-1, -1] = invalid
    for solve in (optimize.linear_sum_assignment, qm.linear_sum_assignment):
        with pytest.raises(ValueError, match="matrix contains invalid numeric entries"):
            solve(cost)
