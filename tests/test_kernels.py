"""The core's log-densities, against SciPy's."""

import math
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quotamatch as qm
from quotamatch._distributions import scores
from quotamatch._distributions.log_densities import as_log_densities
from quotamatch._distributions.recognizer import build_kernel

seeded = settings(derandomize=True, deadline=None, max_examples=60)

seeds = st.integers(0, 2**32)
locs = st.sampled_from([0.0, 0.0, -2.5, 1e9, 1e9 + 0.5])
scales = st.floats(-20, 20).map(math.exp) | st.floats(0.5, 2)
shapes = st.sampled_from([0.5, 1.0, 2.0]) | st.floats(0.05, 200)
probabilities = st.sampled_from([0.0, 1.0, 1e-300, 1 - 1e-16]) | st.floats(
    0, 1, allow_subnormal=False
)
shifts = st.sampled_from([0, 0, -3, 10**9])

CONTINUOUS = {
    "norm": st.builds(stats.norm, locs, scales),
    "laplace": st.builds(stats.laplace, loc=locs, scale=scales),
    "expon": st.builds(stats.expon, locs, scale=scales),
    "gamma": st.builds(stats.gamma, shapes, locs, scales),
    "lognorm": st.builds(stats.lognorm, s=st.floats(0.05, 5), loc=locs, scale=scales),
    "t": st.builds(stats.t, shapes | st.sampled_from([1e8, 1e15, np.inf]), locs, scales),
}
DISCRETE = {
    "poisson": st.builds(stats.poisson, probabilities | st.floats(1, 2000), shifts),
    "bernoulli": st.builds(stats.bernoulli, probabilities, loc=shifts),
    "binom": st.builds(stats.binom, st.sampled_from([0, 1, 20, 1000]), probabilities, shifts),
}


def compute_scores(X, distributions):
    return scores.compute_score_matrix(np.asarray(X), as_log_densities(distributions)[1], 0)


def compute_scipy_scores(X, distributions):
    with np.errstate(all="ignore"):
        return np.column_stack([each(np.asarray(X)) for each in as_log_densities(distributions)[1]])


def assert_matches_scipy(X, distributions, tolerance=2e-12):
    assert all(map(build_kernel, distributions))
    expected = compute_scipy_scores(X, distributions)
    assert_allclose(compute_scores(X, distributions), expected, rtol=tolerance, atol=tolerance)


def draw_test_points(distribution, rng):
    """Typical values, both tails, and both sides of each edge of the support."""
    typical = distribution.rvs(6, random_state=rng).astype(float)
    edges = np.array([edge for edge in distribution.support() if np.isfinite(edge)], dtype=float)
    near_edges = np.concatenate([edges - 1, edges + 1, edges - 1e-6, edges + 1e-6])
    return np.concatenate(
        [typical, typical + 0.5, typical * 100, -typical * 1e40, edges, near_edges]
    )


def draw_covariance(rng, dimension):
    root = rng.normal(size=(dimension, dimension))
    return root @ root.T / dimension + 0.2 * np.eye(dimension)


@pytest.mark.parametrize("family", [*CONTINUOUS, *DISCRETE, "continuous", "discrete"])
@seeded
@given(data=st.data(), seed=seeds)
def test_univariate_kernels_agree_with_scipy(family, data, seed):
    mixed = {
        "continuous": st.one_of(*CONTINUOUS.values()),
        "discrete": st.one_of(*DISCRETE.values()),
    }
    strategy = (CONTINUOUS | DISCRETE | mixed)[family]
    distributions = data.draw(st.lists(strategy, min_size=1, max_size=4))
    rng = np.random.default_rng(seed)
    X = np.concatenate(
        [*(draw_test_points(each, rng) for each in distributions), [np.nan, -np.inf]]
    )
    X = X[~((abs(X) > 1e100) & np.isfinite(X))]

    assert all(map(build_kernel, distributions))
    actual, expected = compute_scores(X, distributions), compute_scipy_scores(X, distributions)
    # SciPy takes the logarithm of Laplace's density, which underflows.
    is_laplace = [each.dist.name == "laplace" for each in distributions]
    underflows = is_laplace & (expected < -680)
    assert_allclose(actual[~underflows], expected[~underflows], rtol=1e-12, atol=1e-11)


def test_laplace_tails_do_not_underflow():
    assert compute_scores([-1e4, 1e300], [stats.laplace(0, 0.5)]).tolist() == [[-2e4], [-2e300]]


@pytest.mark.parametrize("df", [39.9, 40, 1e3, 1e6, 1e12, 1e300])
def test_student_t_normalizer_is_accurate_for_large_df(df):
    first_terms = -1 / (4 * df) + df**-3 / 24 - df**-5 / 20 + df**-7 * 17 / 112
    log_normalizer = compute_scores([0.0], [stats.t(df)]).item()
    assert log_normalizer == pytest.approx(stats.norm.logpdf(0) + first_terms, abs=2e-14)


def test_infinite_observations_are_as_in_scipy():
    continuous = [stats.norm(), stats.laplace(), stats.expon(), stats.lognorm(1), stats.t(3)]
    assert_matches_scipy([np.inf], [*continuous, stats.gamma(0.5), stats.gamma(1), stats.gamma(3)])
    assert_matches_scipy([np.inf], [stats.poisson(0.5), stats.poisson(3), stats.binom(4, 0.5)])


def test_narrow_log_normals_far_from_zero_are_accurate():
    offsets = np.linspace(-3, 3, 25)
    actual = compute_scores(
        1e9 + offsets, [stats.lognorm(1e-9, scale=1e9 + shift) for shift in (0, 1)]
    )
    assert_allclose(actual, stats.norm([0, 1]).logpdf(offsets[:, None]), atol=1e-6)


@seeded
@given(
    seed=seeds,
    dimension=st.integers(1, 13),
    kinds=st.lists(st.sampled_from(["own", "shared", "diagonal", "far"]), min_size=1, max_size=9),
    center=st.sampled_from([0, 1e9]),
)
def test_multivariate_normals_agree_with_scipy(seed, dimension, kinds, center):
    rng = np.random.default_rng(seed)
    shared = draw_covariance(rng, dimension)
    distributions = []
    for kind in kinds:
        mean = center + rng.normal(size=dimension) + (1e7 if kind == "far" else 0)
        own = {"own": draw_covariance(rng, dimension), "diagonal": rng.uniform(0.1, 9, dimension)}
        distributions.append(stats.multivariate_normal(mean, own.get(kind, shared)))
    X = np.concatenate([each.mean + rng.normal(size=(3, dimension)) for each in distributions])
    X[0, -1] = np.nan
    assert_matches_scipy(X, distributions)


def test_every_form_of_covariance_has_a_kernel():
    rng = np.random.default_rng(0)
    matrix = draw_covariance(rng, 5)
    forms = [
        2.0,
        stats.Covariance.from_diagonal(np.diag(matrix)),
        stats.Covariance.from_cholesky(np.linalg.cholesky(matrix)),
        stats.Covariance.from_precision(matrix),
        stats.Covariance.from_eigendecomposition(np.linalg.eigh(matrix)),
    ]
    distributions = [stats.multivariate_normal(np.arange(5), form) for form in forms]
    assert_matches_scipy(rng.normal(size=(20, 5)), distributions)


def test_nearly_singular_covariance_agrees_with_scipy():
    narrow = stats.multivariate_normal([0, 0], [[1, 1 - 1e-8], [1 - 1e-8, 1]])
    assert_matches_scipy(narrow.rvs(50, random_state=0), [narrow], tolerance=1e-10)


def test_singular_covariance_has_no_kernel():
    line = stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True)
    distributions = [line, stats.multivariate_normal([0, 0])]
    X = [[1.0, 1.0], [1.0, 2.0]]
    assert build_kernel(line) is None
    assert_allclose(compute_scores(X, distributions), compute_scipy_scores(X, distributions))


@seeded
@given(seed=seeds, outcomes=st.integers(1, 9), trials=st.lists(st.sampled_from([0, 7, 900])))
def test_multinomials_agree_with_scipy(seed, outcomes, trials):
    rng = np.random.default_rng(seed)
    distributions = []
    for n in [7, *trials]:
        weights = rng.integers(0, 4, outcomes) + (np.arange(outcomes) == 0)
        distributions.append(stats.multinomial(n, weights / weights.sum()))
    X = np.concatenate([each.rvs(4, random_state=rng) for each in distributions]).astype(float)
    moved = np.eye(outcomes)[0] - np.eye(outcomes)[-1]
    assert_matches_scipy(np.concatenate([X, X + moved, X + moved / 2, X + 1]), distributions, 1e-11)
    assert np.isnan(compute_scores([[-1] * (outcomes - 1) + [np.nan]], distributions)).all()


def test_new_style_and_unfrozen_distributions_have_kernels():
    gamma, laplace = stats.make_distribution(stats.gamma), stats.make_distribution(stats.laplace)
    distributions = [
        stats.norm,
        stats.Normal(),
        stats.Normal(mu=1, sigma=2),
        stats.Normal() * 3 + 1,
        gamma(a=2.5),
        gamma(a=2.5) * 2 - 1,
        gamma(a=0.5),
        gamma(a=1),
        stats.make_distribution(stats.lognorm)(s=2),
        laplace(),
    ]
    assert_matches_scipy([-2, -1, 0, 0.5, 7, np.nan], distributions)


def test_new_style_binomial_has_a_kernel():
    assert_matches_scipy([-1, 0, 2, 2.5, 5, 6], [stats.Binomial(n=5, p=0.3)])


class Halved(type(stats.norm)):
    def _logpdf(self, x):
        return super()._logpdf(x) / 2


class HalvedNormal(stats.Normal):
    def _logpdf_formula(self, x, **parameters):
        return super()._logpdf_formula(x, **parameters) / 2


def override_method(distribution, part, method):
    setattr(getattr(distribution, part) if part else distribution, method, np.negative)
    return distribution


@pytest.mark.parametrize(
    "distribution",
    [
        Halved(name="norm")(0, 1),
        HalvedNormal(mu=0, sigma=1),
        override_method(stats.norm(), None, "logpdf"),
        override_method(stats.norm(), "dist", "_logpdf"),
        override_method(stats.Normal(), None, "logpdf"),
        type(stats.norm)(a=0, name="norm")(),
        stats.norm([0.0], 1),
        stats.norm(0, 0),
        stats.norm(0, -1),
        stats.norm(np.nan),
        stats.norm(0, 1e-320),
        stats.gamma(-1),
        stats.t(0),
        stats.poisson(-1),
        stats.binom(2.5, 0.5),
        stats.bernoulli(1.5),
        stats.Normal(mu=0, sigma=-1),
        stats.Normal(mu=1, sigma=1) * 3,
        stats.make_distribution(stats.expon)() * -1,
        stats.truncate(stats.Normal(), 0, 1),
        stats.cauchy(),
        np.negative,
    ],
    ids=lambda distribution: type(distribution).__name__,
)
def test_unrecognized_distribution_uses_its_own_method(distribution):
    X = [-1.0, 0.0, 1.0]
    assert build_kernel(distribution) is None
    with np.errstate(all="ignore"):
        assert_array_equal(
            compute_scores(X, [distribution]), compute_scipy_scores(X, [distribution])
        )


def test_custom_functions_do_not_import_scipy():
    script = (
        "import sys, quotamatch as qm; qm.match([0.0], [abs]); assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "i8", "i4", "i2", "u1", "u8", "?"])
def test_any_real_dtype_gives_the_scores_of_its_values(dtype):
    X = (np.arange(120).reshape(40, 3) % 7).astype(dtype)
    distributions = [stats.multivariate_normal([1, 2, 3]), stats.multivariate_normal([0, 0, 0], 2)]
    for view in (X, np.asfortranarray(X), X[::-2, ::-1]):
        assert_array_equal(
            compute_scores(view, distributions), compute_scores(view.astype(float), distributions)
        )


def test_large_integers_are_rounded_as_scipy_rounds_them():
    assert_matches_scipy(2**60 + 1001 * np.arange(9), [stats.norm(2.0**60, 1000)])


def test_observations_of_the_wrong_dimension_name_the_distribution():
    with pytest.raises(ValueError, match=r"distributions\[1\].*dimension 3"):
        qm.match(np.zeros((4, 2)), [stats.multivariate_normal(np.zeros(d)) for d in (2, 3)])


NATIVE = [stats.norm(0, 1), stats.laplace(1, 2), stats.t(3, 2)]
MIXED = [stats.norm(0, 1), stats.cauchy(1), stats.t(3, 2), lambda x: -abs(x - 3)]


@pytest.fixture
def streaming(monkeypatch):
    """Disable the materialization of scores."""
    monkeypatch.setattr(scores, "_MAX_STORED_BYTES", 0)


def assert_optimal(result, X, distributions, **constraints):
    expected = qm.assign(compute_scipy_scores(X, distributions), maximize=True, **constraints)
    assert result.total == pytest.approx(expected.total, rel=1e-12)


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize("distributions", [NATIVE, MIXED, MIXED[1::2]])
@pytest.mark.parametrize("row_count", [0, 1, 50, 70_000])
@pytest.mark.parametrize("dtype", ["f8", "f2"])
def test_streamed_match_is_optimal_for_scipys_matrix(distributions, row_count, dtype):
    X = np.random.default_rng(row_count).normal(1, 2, row_count).astype(dtype)
    for constraints in ({}, {"max_counts": row_count // 5, "reject": -3.0}):
        assert_optimal(qm.match(X, distributions, **constraints), X, distributions, **constraints)


@pytest.mark.usefixtures("streaming")
def test_streamed_function_runs_on_the_calling_thread_in_large_blocks():
    calls = []

    def record_thread(x):
        calls.append(threading.get_ident())
        return -abs(x)

    qm.match(np.random.default_rng(0).normal(size=300_000), [*NATIVE, record_thread], threads=4)
    assert set(calls) == {threading.get_ident()}
    assert len(calls) < 100


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(
    ("raised_type", "expected_type"),
    [(KeyError, ValueError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_streamed_function_may_raise(raised_type, expected_type):
    def raise_error(x):
        raise raised_type

    with pytest.raises(expected_type):
        qm.match(np.zeros(1000), [stats.norm(), raise_error])


def test_bad_density_is_reported_with_its_position():
    X = np.ones(50_000)
    X[43_210] = 0
    with pytest.raises(ValueError, match=r"distributions\[1\].*43210.*inf"):
        qm.match(X, [stats.expon(), stats.gamma(0.5)])


@pytest.mark.parametrize("distributions", [NATIVE, MIXED])
@pytest.mark.parametrize("row_count", [6, 600])
def test_batches_agree_with_single_matches(distributions, row_count):
    Xs = np.random.default_rng(0).normal(1, 2, (5, row_count))
    Xs[3, 2] = np.nan
    totals = [np.nan if i == 3 else qm.match(X, distributions).total for i, X in enumerate(Xs)]
    for batch in (Xs, np.asfortranarray(Xs), list(Xs)):
        assert_allclose(qm.match_batch(batch, distributions, errors="mask").totals, totals)


def test_batch_with_one_problem_of_bad_counts_solves_the_rest():
    Xs = np.random.default_rng(0).normal(size=(2, 600))
    result = qm.match_batch(Xs, NATIVE, [[200, 200, 200], [-1, 1, 600]], errors="mask")
    assert result.ok.tolist() == [True, False]
    assert_optimal(result[0], Xs[0], NATIVE)
