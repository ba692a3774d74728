"""`quotamatch.stats` against integrals, published values and simulation."""

import pickle
import sys
from dataclasses import astuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import quotamatch as qm
from opaque import Opaque
from quotamatch.stats import (
    error_bounds,
    excess_risk,
    mismatch_fraction,
    separation,
    simulate,
)


def build_paper_example(k, eta):
    return [stats.multivariate_normal(mean) for mean in eta * np.eye(k)]


PAIR = [stats.norm(0, 1), stats.norm(2, 1)]


def test_losses():
    assert mismatch_fraction([0, 1, -1, 0], [0, 1, 0, 1]) == 0.5
    assert mismatch_fraction(["a", "b"], ["a", "a"]) == 0.5
    assert mismatch_fraction([], []) == excess_risk([], [], PAIR) == 0
    narrow_and_wide = [stats.norm(0, 1), stats.norm(0, 2)]
    assert excess_risk([1, 0], [0, 0], narrow_and_wide) == pytest.approx((np.log(2) - 3 / 8) / 2)


def test_losses_accept_named_labels():
    X, truth = pd.Series([0.0, 2.0, 0.5], list("xyz")), ["low", "high", "high"]
    named = {"low": PAIR[0], "high": PAIR[1]}
    labels = qm.match(X, named, {"low": 2, "high": 1}).named_labels()
    reordered = pd.Series(truth, X.index, dtype="category")[::-1]
    for each in (truth, reordered, pl.Series(truth)):
        assert mismatch_fraction(labels, each) == pytest.approx(1 / 3)
        assert excess_risk(labels, each, named) == pytest.approx(2 / 3)
    assert excess_risk(labels, [0, 1, 1], named) == pytest.approx(2 / 3)


def test_rejected_rows_are_mismatches():
    cost = pd.DataFrame({"north": [9, 1, 2], "south": [9, 2, 9]}, index=["x", "y", "z"])
    named, unnamed = (qm.assign(each, max_counts=1, reject=5) for each in (cost, cost.to_numpy()))
    assert mismatch_fraction(named.named_labels(), ["north", "south", "north"]) == 1 / 3
    assert mismatch_fraction(unnamed.named_labels(), [0, 1, 0]) == 1 / 3
    assert mismatch_fraction(unnamed.named_labels(), unnamed.labels) == 0
    assert mismatch_fraction([None, None], ["north", "south"]) == 1


def test_integer_names_are_not_positions():
    named = {1: stats.norm(0, 1), 0: stats.norm(0, 2)}
    labels, truth = (np.array([name], object) for name in (0, 1))
    assert excess_risk(labels, truth, named) == separation(named)[0, 1]


@pytest.mark.parametrize(
    ("k", "eta", "n1_mismatch", "n10_mismatch", "limit", "first_bound", "second_bound"),
    [
        (2, 1, 0.1587, 0.237, 0.2398, 0.56, 0.56),
        (10, 2, 0.217, 0.325, 0.3264, 0.77, 0.74),
        (10, 4, 0.0003, 0.004, 0.0168, 0.38, 0.043),
    ],
)
def test_gaussian_example_matches_documented_values(
    k, eta, n1_mismatch, n10_mismatch, limit, first_bound, second_bound
):
    distributions = build_paper_example(k, eta)
    for n, trials, expected in [
        (1, 10_000, n1_mismatch),
        (10, 1_000, n10_mismatch),
        (5_000, 4, limit),
    ]:
        mismatch = simulate(distributions, n, trials=trials).mismatch
        # Errors come in pairs, hence the factor of 2 in the variance.
        error = np.sqrt(2 * expected / (n * k * trials))
        assert mismatch.mean() == pytest.approx(expected, abs=4 * error + 0.02 * expected)

    bounds = error_bounds(distributions, 10)
    assert bounds.least_separation == pytest.approx(eta**2)
    assert bounds.centred_maximum / eta**2 == pytest.approx(first_bound, abs=0.01)
    tolerance = 3 * bounds.mismatch_standard_error + 0.01 * second_bound
    assert bounds.mismatch == pytest.approx(second_bound, abs=tolerance)
    assert bounds.excess_risk == pytest.approx(eta**2 * bounds.mismatch, rel=0.01)


@pytest.mark.parametrize(
    ("distributions", "counts"),
    [
        ([stats.norm(0, 1), stats.norm(3, 2), stats.norm(-4, 0.5)], [40, 25, 5]),
        ([stats.laplace(0), stats.t(4, loc=4), stats.Normal(mu=9, sigma=2)], 30),
        ([stats.poisson(1), stats.poisson(6), stats.poisson(15)], [20, 100, 30]),
        ([stats.bernoulli(0.05), stats.bernoulli(0.9)], 50),
        ([stats.multinomial(8, p) for p in ([0.7, 0.2, 0.1], [0.1, 0.3, 0.6])], 1),
        ([stats.dirichlet([6, 2, 2]), stats.dirichlet([2, 2, 6])], 20),
    ],
)
def test_bounds_hold(distributions, counts):
    bounds = error_bounds(distributions, counts, confidence=0.9, draws=20_000)
    errors = simulate(distributions, counts, trials=300)
    assert errors.mismatch.mean() <= bounds.mismatch < 0.4
    assert errors.excess_risk.mean() <= bounds.excess_risk < np.inf
    assert (errors.mismatch <= bounds.mismatch_quantile).mean() >= 0.9
    assert (errors.excess_risk <= bounds.excess_risk_quantile).mean() >= 0.9


def test_quantile_bounds_increase_with_confidence_and_approach_the_mean():
    low, high = (error_bounds(PAIR, 200, confidence=level) for level in (0.9, 0.9999))
    assert low.mismatch < low.mismatch_quantile < high.mismatch_quantile < 1
    huge = error_bounds(PAIR, 10**12)
    assert 2 < (huge.mismatch_quantile - huge.mismatch) / huge.mismatch_standard_error < 10


@pytest.mark.parametrize("draws", [200, 5_000])
def test_confidence_covers_the_monte_carlo_error(draws):
    """With so many rows, the mean term of a data set is its expectation, known in closed form."""
    # Both log-ratios are Normal(-2, 2), so this is the mean of max(0, 1 + multiplier * ratio).
    multipliers = np.geomspace(0.1, 10, 1000)
    z = (1 - 2 * multipliers) / (2 * multipliers)
    expected = (2 * multipliers * (z * stats.norm.cdf(z) + stats.norm.pdf(z))).min()
    for seed in range(60):
        bounds = error_bounds(PAIR, 10**12, confidence=0.99, seed=seed, draws=draws)
        assert bounds.mismatch_quantile >= expected
        assert bounds.excess_risk_quantile >= 2 * expected


def test_overlap_that_no_draw_reaches_has_infinite_risk():
    distributions = [stats.uniform(0, 1), stats.uniform(1 - 1e-7, 1)]
    bounds = error_bounds(distributions, 10**12, draws=2_000)
    assert bounds.excess_risk == bounds.excess_risk_quantile == np.inf
    hidden = error_bounds(list(map(Opaque, distributions)), 10**12, draws=2_000)
    assert hidden.excess_risk_quantile == np.inf


@pytest.mark.parametrize(
    "distributions",
    [
        [stats.beta(0.2, 0.2), stats.beta(2, 2)],
        [stats.beta(0.01, 0.01), stats.uniform()],
        [stats.gamma(0.005), stats.expon()],
        [stats.gamma(0.05, loc=3), stats.lognorm(1, loc=3)],
        [stats.dgamma(0.05, loc=1), stats.norm(1)],
        [stats.make_distribution(stats.beta)(a=0.1, b=0.1), stats.Uniform(a=0, b=1)],
        [stats.dirichlet([0.005] * 3), stats.dirichlet([2] * 3)],
        [stats.t(0.01), stats.norm()],
        [Opaque(stats.beta(0.1, 0.1)), Opaque(stats.beta(2, 2))],
    ],
)
def test_draws_that_round_onto_a_pole_or_overflow(distributions):
    mismatch = simulate(distributions, 200, trials=5).mismatch
    bounds = error_bounds(distributions, 200, draws=5_000)
    assert mismatch.mean() <= min(bounds.mismatch, 0.25)
    assert not np.isnan(astuple(bounds)).any()


def test_wishart_draws_that_round_to_singular_matrices():
    distributions = [stats.wishart(1.1, np.eye(2)), stats.wishart(5, np.eye(2))]
    assert error_bounds(distributions, 200, draws=400).mismatch < 0.25


def test_standard_error_matches_deviation_over_seeds():
    runs = [error_bounds(PAIR, [30, 10], seed=seed, draws=2_000) for seed in range(60)]
    deviation = np.std([run.mismatch for run in runs])
    assert runs[0].mismatch_standard_error == pytest.approx(deviation, rel=0.3)


def test_bounds_on_errors_too_rare_to_sample():
    far = build_paper_example(3, 12)
    exact = error_bounds(far, 10)
    assert exact.mismatch == pytest.approx(2 * np.exp(-36), rel=1e-9, abs=0)
    assert exact.mismatch_standard_error == exact.mismatch_quantile == 0
    sampled = error_bounds([Opaque(each) for each in far], 10, draws=3_000)
    assert 0 < sampled.mismatch <= 2 * sampled.mismatch_standard_error < 0.01


def test_bhattacharyya_bound_with_unequal_variances():
    bounds = error_bounds([stats.norm(0, 1), stats.norm(30, 2)], 10)
    assert bounds.mismatch == pytest.approx(np.sqrt(4 / 5) * np.exp(-45), rel=1e-9, abs=0)


def test_identical_distributions_have_chance_mismatch():
    identical = [stats.poisson(3), stats.poisson(3)]
    assert simulate(identical, 20, trials=300).mismatch.mean() == pytest.approx(0.5, abs=0.03)
    bounds = error_bounds(identical, 20, draws=1_000)
    assert (bounds.mismatch, bounds.excess_risk) == (1, 0)


def test_disjoint_supports_and_empty_categories_have_no_loss():
    assert error_bounds([stats.uniform(0, 1), stats.uniform(2, 1)], 5).excess_risk == 0
    assert error_bounds(PAIR, [0, 7]).mismatch == 0
    assert not simulate(PAIR, [0, 7], trials=3).mismatch.any()


def test_seeds_names_and_threads():
    named = dict(zip("ab", PAIR, strict=True))
    first = simulate(PAIR, [30, 5], trials=50, threads=1)
    again = pickle.loads(pickle.dumps(simulate(named, {"b": 5, "a": 30}, trials=50)))
    assert np.array_equal(first.mismatch, again.mismatch)
    assert not np.array_equal(first.mismatch, simulate(PAIR, [30, 5], trials=50, seed=1).mismatch)
    assert repr(first).startswith("Simulation(trials=50, mismatch=0.")


def test_progress(capsys, monkeypatch):
    simulate(PAIR, 2, trials=7)
    assert capsys.readouterr() == ("", "")
    simulate(PAIR, 2, trials=7, progress=True)
    assert "7/7" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"quotamatch\[progress\]"):
        simulate(PAIR, 2, trials=7, progress=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mismatch_fraction([0, 1], [0]), ValueError, r"shapes \(2,\) and \(1,\)"),
        (lambda: mismatch_fraction([0, 1], ["a", "b"]), TypeError, "both be names"),
        (lambda: mismatch_fraction([0, np.nan], [0, 1]), ValueError, r"labels\[1\] is NaN"),
        (lambda: excess_risk([0, -1], [0, 1], PAIR), ValueError, r"labels\[1\] is -1"),
        (lambda: excess_risk([0, 1], [0.5, 1], PAIR), ValueError, r"truth\[0\] is 0.5"),
        (lambda: excess_risk([None], [0], PAIR), ValueError, r"labels\[0\] is None"),
        (lambda: excess_risk(["b"], ["a"], {"a": PAIR[0]}), ValueError, r"labels\[0\] is 'b'"),
        (lambda: separation([PAIR[0], np.negative]), TypeError, r"\[1\] cannot be sampled"),
        (lambda: separation([PAIR[0], stats.norm(0, -1)]), ValueError, r"distributions\[1\]"),
        (lambda: separation([PAIR[0], stats.poisson(1)]), ValueError, "discrete"),
        (lambda: separation([PAIR[0], *build_paper_example(2, 1)]), ValueError, "dimension"),
        (lambda: separation([PAIR[0], stats.gamma]), ValueError, r"distributions\[1\]"),
        (lambda: separation(PAIR, draws=0), ValueError, "draws"),
        (lambda: error_bounds(PAIR, 5, confidence=95), ValueError, "confidence"),
        (lambda: error_bounds(PAIR, [5, -1]), ValueError, r"counts\[1\]"),
        (lambda: error_bounds(PAIR, 0), ValueError, "all zero"),
        (lambda: simulate(PAIR, 5, trials=0), ValueError, "trials"),
        (lambda: simulate(PAIR, 5, trials=2.5), TypeError, "trials"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
