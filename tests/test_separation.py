"""KL divergences: closed forms, and which pairs are infinite."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from opaque import Opaque
from quotamatch.stats import error_bounds, estimate_separation, separation, simulate

CORRELATED = [[2, 0.8], [0.8, 1]]


@pytest.mark.parametrize(
    "distributions",
    [
        [stats.norm(0, 1), stats.norm(loc=1, scale=2), stats.multivariate_normal(0.5, 3)],
        [stats.multivariate_normal([0, 0], CORRELATED), stats.multivariate_normal([1, 2], 3)],
        [stats.multivariate_normal(mean, CORRELATED) for mean in ([0, 0], [1, 2], [1, -1])],
        [stats.poisson(2), stats.poisson(5)],
        [stats.binom(9, 0.2), stats.binom(n=9, p=0.6)],
        [stats.bernoulli(0.2), stats.binom(1, 0.7)],
        [stats.expon(scale=2), stats.gamma(3), stats.gamma(2, scale=0.7)],
        [stats.laplace(0, 1), stats.laplace(1, 2)],
        [stats.lognorm(0.5), stats.lognorm(0.8, scale=2)],
        [stats.beta(2, 3, 1, 4), stats.beta(0.7, 1, 1, 4), stats.uniform(1, 4)],
        [stats.dirichlet([2, 3, 4]), stats.dirichlet([4, 1, 2])],
        [stats.multinomial(5, p) for p in ([0.5, 0.25, 0.25], [0.125, 0.5, 0.375])],
    ],
)
def test_closed_forms_agree_with_monte_carlo(distributions):
    exact = estimate_separation(distributions)
    sampled = estimate_separation([Opaque(each) for each in distributions], draws=40_000)
    assert not exact.standard_error.any()
    assert (abs(exact.kl - sampled.kl) <= 4 * sampled.standard_error).all()
    assert (sampled.standard_error <= 0.1 * exact.kl).all()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (stats.uniform(0, 2), stats.uniform(0, 1)),
        (Opaque(stats.uniform(0, 2)), Opaque(stats.uniform(0, 1))),
        (stats.norm(50, 1), stats.expon()),  # No draw is negative.
        (stats.poisson(1), stats.binom(60, 0.02)),
        (stats.bernoulli(0.5), stats.bernoulli(0)),
        (stats.cauchy(), stats.norm()),
        (stats.t(2), stats.norm()),
    ],
)
def test_infinite_divergence(first, second):
    kl = separation([first, second], draws=2_000)
    assert kl[0, 1] == np.inf
    assert 0 < kl[1, 0] < np.inf
    bounds = error_bounds([first, second], 10, draws=2_000)
    assert bounds.excess_risk == np.inf
    assert not np.isnan(astuple(bounds)).any()
    assert not np.isnan(simulate([first, second], 10, trials=5).excess_risk).any()


def test_subclass_has_no_closed_form():
    class Wider(type(stats.norm)):
        def _logpdf(self, x):
            return stats.norm.logpdf(x, scale=2)

    kl = separation([stats.norm(), Wider(name="norm")()])
    assert kl[0, 1] == pytest.approx(np.log(2) - 3 / 8, abs=0.02)


def test_covariance_is_read_from_its_lower_triangle():
    models = [stats.multivariate_normal([0, 0], cov) for cov in ([[1, 0], [0.8, 1]], 1)]
    assert separation(models)[0, 1] == pytest.approx(-np.log(0.36) / 2)


@pytest.mark.parametrize("family", [stats.norm, stats.expon, stats.cauchy])
def test_overridden_density_is_used(family):
    overridden, source = family(), stats.norm(5)
    overridden.logpdf, overridden.rvs = source.logpdf, source.rvs
    expected = [[0, 12.5], [12.5, 0]]
    np.testing.assert_allclose(separation([overridden, stats.norm(0)]), expected, rtol=0.01)


def test_new_style_distributions_have_closed_forms():
    gamma = stats.make_distribution(stats.gamma)
    estimate = estimate_separation([gamma(a=2.0) * 3, gamma(a=4.0)])
    assert not estimate.standard_error.any()
    assert (estimate.kl == separation([stats.gamma(2, scale=3), stats.gamma(4)])).all()


def is_infinite(p, q):
    return separation([p, q], draws=200)[0, 1] == np.inf


# Each has finite moments exactly below the given order.
POWER_TAILS = {
    "t": stats.t,
    "shifted t": lambda order: stats.t(order, 1e6, 1e-3),
    "nct": lambda order: stats.nct(order, 1),
    "pareto": stats.pareto,
    "genpareto": lambda order: stats.genpareto(1 / order),
    "invgamma": stats.invgamma,
    "f": lambda order: stats.f(5, 2 * order),
    "fisk": stats.fisk,
    "new style": lambda order: -2 * stats.make_distribution(stats.lomax)(c=order) + 1,
    "truncated": lambda order: stats.truncate(stats.make_distribution(stats.t)(df=order), lb=0),
    "mixture": lambda order: stats.Mixture(
        [stats.Normal(), stats.make_distribution(stats.t)(df=order)], weights=[1 - 1e-9, 1e-9]
    ),
    "custom": lambda order: Opaque(stats.t(order)),
}
# Each log-density decreases like the given power of x.
LIGHT_TAILS = {
    "norm": (stats.norm(), 2),
    "gennorm": (stats.gennorm(3.5), 3.5),
    "laplace": (stats.laplace(3, 1e4), 1),
    "new style": (stats.Logistic() * 5, 1),
    "custom": (Opaque(stats.norm(1, 2)), 2),
    "underflowing": (stats.hypsecant(scale=1e9), 1),
}


@pytest.mark.parametrize("heavy", POWER_TAILS)
@pytest.mark.parametrize("light", LIGHT_TAILS)
def test_divergence_is_infinite_exactly_without_the_required_moment(heavy, light):
    q, power = LIGHT_TAILS[light]
    for offset in (-0.3, 0, 0.05):
        assert is_infinite(POWER_TAILS[heavy](power + offset), q) == (offset <= 0)


def build_table(values, weights):
    return stats.rv_discrete(values=(values, weights))


def build_uniform_mixture(*intervals):
    return stats.Mixture([stats.Uniform(a=a, b=b) for a, b in intervals])


SINGULAR = stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True)


@pytest.mark.parametrize(
    ("infinite", "finite", "q"),
    [
        # Tails
        (stats.make_distribution(stats.cauchy)(), stats.Logistic(), stats.Normal()),
        (stats.t(2), stats.t(3), stats.gennorm(2)),
        (stats.laplace(), stats.laplace(scale=0.9), stats.gumbel_r()),
        (stats.t(30), stats.norm(0, 3), stats.gumbel_l()),
        (stats.lognorm(0.3), stats.gamma(3, scale=0.5), stats.gompertz(1)),
        (stats.zipf(2), stats.zipf(2.1), stats.poisson(3)),
        (stats.yulesimon(1), stats.yulesimon(1.1), stats.geom(0.1)),
        (
            stats.multivariate_t([0, 1, 2], df=2),
            stats.multivariate_t([0, 1, 2], df=2.1),
            stats.multivariate_normal([0, 0, 0]),
        ),
        (
            stats.invwishart(3, np.eye(2)),
            stats.invwishart(4, np.eye(2)),
            stats.wishart(4, np.eye(2)),
        ),
        (
            stats.matrix_t(np.eye(2), df=2),
            stats.matrix_t(np.eye(2), df=3),
            stats.matrix_normal(np.eye(2)),
        ),
        # A density that vanishes exponentially at an edge
        (stats.expon(), stats.gamma(1.1), stats.invgamma(3)),
        (stats.uniform(5, 1), stats.beta(2, 2, 5), stats.invgauss(1, loc=5)),
        # Supports, with too little mass outside for a draw
        (stats.Normal(mu=50, sigma=1), stats.Uniform(a=0, b=9), stats.expon()),
        (stats.hypsecant(1e4), stats.uniform(1e4), stats.expon()),
        (Opaque(stats.norm(50)), Opaque(stats.gamma(50)), Opaque(stats.expon())),
        (stats.uniform(0, 1 + 1e-9), stats.uniform(0.1, 0.9), stats.Uniform(a=0, b=1)),
        (stats.uniform(0.1, 0.21), stats.uniform(0.1, 0.2), stats.uniform(0, 0.3)),
        (stats.Binomial(n=60, p=0.01), stats.Binomial(n=50, p=0.01), stats.binom(50, 0.1)),
        (stats.binom(9, 1e-9), stats.binom(9, 0), stats.bernoulli(0.5)),
        (stats.bernoulli(1e-9), stats.bernoulli(0), build_table([0, 2], [0.5, 0.5])),
        (
            stats.Uniform(a=0, b=2),
            stats.Uniform(a=0, b=1),
            build_uniform_mixture((0, 1), (1 + 1e-9, 2)),
        ),
        (
            stats.uniform(0, 2),
            stats.uniform(0, 1),
            stats.rv_histogram(([1, 0, 1], [0, 1, 1 + 1e-9, 2]), density=False),
        ),
        (SINGULAR, stats.multivariate_t([0, 0], df=5), stats.multivariate_normal([0, 0])),
    ],
)
def test_infinite_divergence_is_distinguished_from_a_similar_finite_one(infinite, finite, q):
    assert is_infinite(infinite, q)
    assert not is_infinite(finite, q)


def test_stable_distribution_has_no_variance():
    assert is_infinite(stats.levy_stable(1.9, 0), stats.norm())


def test_light_tails_have_finite_divergences():
    distributions = [
        stats.norm(),
        stats.logistic(),
        stats.hypsecant(),
        stats.skewnorm(2),
        stats.t(5),
        stats.norminvgauss(1, 0.5),
        stats.gaussian_kde([0.0, 1, 3]),
    ]
    assert np.isfinite(separation(distributions, draws=700)).all()


def test_density_that_rejects_extreme_points_is_estimated():
    def evaluate_in_range(x):
        if (abs(x) > 100).any():
            raise ValueError("x is out of range")
        return stats.norm.logpdf(x, 1)

    custom = Opaque(stats.norm(1))
    custom.logpdf = evaluate_in_range
    assert separation([custom, stats.norm()])[0, 1] == pytest.approx(0.5, abs=0.02)
