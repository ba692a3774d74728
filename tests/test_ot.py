"""`quotamatch.ot` against POT."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import quotamatch as qm
from quotamatch import ot

pot = pytest.importorskip("ot")


def draw_problem(rng, shape, zero_fraction=0.0):
    a, b = (rng.lognormal(size=n) * (rng.random(n) >= zero_fraction) for n in shape)
    M = cdist(rng.normal(size=(shape[0], 2)), rng.random((shape[1], 2)), "sqeuclidean")
    return a / a.sum(), b / b.sum(), M


def assert_same_result(actual, expected, ignored_keys=()):
    assert type(actual) is type(expected)
    if isinstance(expected, (list, tuple)):
        for pair in zip(actual, expected, strict=True):
            assert_same_result(*pair, ignored_keys)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        for key in expected.keys() - ignored_keys:
            assert_same_result(actual[key], expected[key])
    elif scipy.sparse.issparse(expected):
        assert_same_result(actual.toarray(), expected.toarray())
    elif expected is not None:
        tolerance = 1e-6 if np.asarray(expected).dtype == np.float32 else 1e-9
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", ot.__all__)
def test_signatures_equal_those_of_pot(name):
    actual, expected = (
        [
            (x.name, x.kind, x.default)
            for x in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (ot, pot)
    )
    assert actual == expected


@pytest.mark.parametrize("shape", [(1, 1), (10, 10), (90, 110), (6, 400), (2000, 6)], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_plan_and_log_equal_those_of_pot(shape, dtype, rng):
    a, b, M = (x.astype(dtype) for x in draw_problem(rng, shape))
    assert_same_result(ot.emd(a, b, M, log=True), pot.emd(a, b, M, log=True))
    assert_same_result(ot.emd2(a, b, M), pot.emd2(a, b, M))
    assert_same_result(ot.emd2(a, b, M, return_matrix=True), pot.emd2(a, b, M, return_matrix=True))


def test_empty_histograms_are_uniform(rng):
    a, b, M = draw_problem(rng, (7, 5))
    for pair in ([], []), (a, []), ([], b), (None, b), (a.tolist(), b.astype(np.float32)):
        assert_same_result(ot.emd(*pair, M), pot.emd(*pair, M))


def test_several_targets_give_a_list(rng):
    a, _, M = draw_problem(rng, (8, 6))
    targets = rng.dirichlet(np.ones(6), 3).T
    for log in False, True:
        assert_same_result(ot.emd2(a, targets, M, log=log), pot.emd2(a, targets, M, log=log))


@pytest.mark.parametrize("shape", [(12, 12), (200, 150), (10, 300)], ids=str)
def test_zero_weights_get_feasible_potentials(shape, rng):
    a, b, M = draw_problem(rng, shape, zero_fraction=0.5)
    G, log = ot.emd(a, b, M, log=True)
    assert_same_result((G, log), pot.emd(a, b, M, log=True), ignored_keys={"u", "v"})
    assert (log["u"][:, None] + log["v"] <= M + 1e-12).all()
    assert a @ log["u"] == pytest.approx(log["cost"] / 2)
    assert b @ log["v"] == pytest.approx(log["cost"] / 2)


def test_sparse_costs_give_a_sparse_plan(rng):
    a, b, M = draw_problem(rng, (30, 30))
    M = scipy.sparse.coo_array(M * (rng.random(M.shape) < 0.8))
    assert_same_result(ot.emd(a, b, M, log=True), pot.emd(a, b, M, log=True))


def test_large_problem_ignores_iteration_limit(rng):
    a, b, M = draw_problem(rng, (500, 500))
    total, log = ot.emd2(a, b, M, numItermax=1, log=True)
    assert total == pytest.approx(pot.emd2(a, b, M, numItermax=10**8), rel=1e-12)
    assert ot.emd2(a, b, M, potentials_init=(log["u"], log["v"])) == pytest.approx(total, rel=1e-12)


def test_integer_histograms_are_never_truncated():
    a, M = np.array([3, 1]), np.array([[0, 1], [1, 0]])
    assert_same_result(ot.emd(a, np.array([2, 2]), M), np.array([[2, 1], [0, 1]]))
    assert_same_result(ot.emd(a, np.array([2.5, 1.5]), M), np.array([[2.5, 0.5], [0, 1]]))


def test_unequal_totals_are_an_error_unless_unchecked(rng):
    a, b, M = draw_problem(rng, (5, 4))
    for error in AssertionError, ValueError:
        with pytest.raises(error, match=r"a sums to 1\.0 and b to 2\.0"):
            ot.emd([0.2] * 5, [0.5] * 4, M)
    for scale, check_marginals in (2, False), (1 + 1e-6, True):
        arguments = a, scale * b, M, 1000, False, True, 1, check_marginals
        assert_same_result(ot.emd(*arguments), pot.emd(*arguments))


@pytest.mark.parametrize(
    ("a", "M", "error", "message"),
    [
        ([1.5, -0.5], [[0, 1], [1, 0]], ValueError, r"a\[1\] is -0.5"),
        ([1.0], [[0, 1], [1, 0]], ValueError, r"M has shape \(2, 2\), but a has shape \(1,\)"),
        ([], [[0, np.nan], [1, 0]], ValueError, r"M\[0, 1\] is NaN"),
        ([], [[0, np.inf], [1, np.inf]], qm.InfeasibleError, "category"),
    ],
)
def test_bad_input_raises_in_place_of_a_wrong_plan(a, M, error, message):
    with pytest.raises(error, match=message):
        ot.emd(a, [], M)
