"""Every kind of distribution, through `match` and `match_batch`."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quotamatch as qm
from conditions import assert_optimal


@pytest.fixture(params=["match", "batch", "batch-list"])
def match(request):
    return {
        "match": qm.match,
        "batch": lambda X, *args, **kwargs: qm.match_batch(np.array([X]), *args, **kwargs)[0],
        "batch-list": lambda X, *args, **kwargs: qm.match_batch([X], *args, **kwargs)[0],
    }[request.param]


# Each gives a family's member for a parameter, and says how to evaluate one observation.
FAMILIES = {
    "frozen": (lambda t: stats.gamma(t), "logpdf"),
    "frozen discrete": (lambda t: stats.poisson(t), "logpmf"),
    "new": (lambda t: stats.Normal(mu=t, sigma=2), "logpdf"),
    "new discrete": (lambda t: stats.Binomial(n=9, p=t / 10), "logpmf"),
    "mixture": (lambda t: stats.Mixture([stats.Normal(), stats.Normal(mu=t)]), "logpdf"),
    "multivariate normal": (lambda t: stats.multivariate_normal([t, 0, 1]), "logpdf"),
    "multivariate normal in 1-D": (lambda t: stats.multivariate_normal([t]), "logpdf"),
    "multivariate t": (lambda t: stats.multivariate_t([t, 0], df=3), "logpdf"),
    "multinomial": (lambda t: stats.multinomial(6, [t / 8, 0.125, 0.875 - t / 8]), "logpmf"),
    "dirichlet": (lambda t: stats.dirichlet([t, 2, 3]), "logpdf"),
    "wishart": (lambda t: stats.wishart(t + 2, np.eye(2)), "logpdf"),
    "inverse wishart": (lambda t: stats.invwishart(t + 2, np.eye(2)), "logpdf"),
    "matrix normal": (lambda t: stats.matrix_normal(np.full((2, 3), t)), "logpdf"),
    "von Mises-Fisher": (lambda t: stats.vonmises_fisher([0, 0, 1], t), "logpdf"),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("row_count", [1, 2, 3, 20])
def test_scipy_distributions(match, rng, family, row_count):
    build_distribution, method = FAMILIES[family]
    distributions = [build_distribution(2), build_distribution(5)]
    source = distributions[0]
    X = source.rvs(20, random_state=rng) if hasattr(source, "rvs") else source.sample(20, rng=rng)
    scores = [[getattr(each, method)(x).item() for each in distributions] for x in X[:row_count]]
    result = match(X[:row_count], distributions)
    assert_optimal(scores, result, row_count // 2, (row_count + 1) // 2, maximize=True)


@pytest.mark.parametrize("dimension", [1, 2])
def test_kernel_density_estimates(match, rng, dimension):
    data = rng.normal(size=(dimension, 30))
    estimates = [stats.gaussian_kde(data), stats.gaussian_kde(data + 9)]
    assert match(np.outer([9, 0], np.ones(dimension)), estimates).labels.tolist() == [1, 0]


def test_objects_and_functions(match):
    distributions = [SimpleNamespace(logpdf=lambda x: -abs(x)), lambda x: -abs(x - 5), stats.norm]
    assert match([5.0, 0.1, 3.0], distributions).labels.tolist() == [1, 2, 0]


def test_function_may_take_any_observations(match):
    distributions = [lambda words: [len(word) for word in words], lambda words: np.ones(len(words))]
    assert match(["a", "three"], distributions).labels.tolist() == [1, 0]


def test_function_cannot_change_the_observations(match):
    def score_in_place(x):
        x -= 5
        return -abs(x)

    X = np.array([0.0, 5.0])
    assert match(X, [score_in_place, lambda x: -abs(x)]).total == 0
    assert X.tolist() == [0, 5]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_narrow_observations_are_widened(match, dtype):
    X, distributions = np.array([1, 250]), [lambda x: -((x - 3) ** 2) / 7, stats.Normal()]
    assert match(X.astype(dtype), distributions).total == match(X, distributions).total


@pytest.mark.parametrize("convert", [list, pd.Series, pd.DataFrame, lambda x: x[:, None]])
def test_forms_of_univariate_observations(match, convert):
    distributions = [stats.norm(0), lambda x: -((x - 4) ** 2), stats.Normal(mu=8)]
    assert match(convert(np.array([8.0, 0.0, 4.0])), distributions).labels.tolist() == [2, 0, 1]


@pytest.mark.parametrize("row_count", [0, 2**14 + 1, 2**15 + 1])
def test_any_number_of_blocks(rng, row_count):
    X = rng.normal(size=(row_count, 2))
    distributions = [stats.multivariate_normal([mean, 0]) for mean in range(3)]
    scores = (
        np.column_stack([each.logpdf(X) for each in distributions])
        if row_count
        else np.ones((0, 3))
    )
    result = qm.match(X, distributions)
    assert_optimal(scores, result, row_count // 3, -(-row_count // 3), maximize=True)


def test_discrete_data_with_many_ties(rng):
    X, distributions = rng.poisson(4, 60_000), [stats.poisson(mean) for mean in (2, 4, 7)]
    scores = np.column_stack([each.logpmf(X) for each in distributions])
    assert_optimal(scores, qm.match(X, distributions), 20_000, maximize=True)


def test_outside_some_supports(match):
    result = match([-1.0, 0.5, 3.0], [stats.expon(), stats.uniform(), stats.norm(3)])
    assert result.labels.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("X", "distribution"),
    [
        ([0.5, -1.0], stats.expon()),
        ([1, 1.5], stats.poisson(1)),
        ([[0.5, 0.5], [0.5, 0.6]], stats.dirichlet([2, 2])),
        ([np.eye(2), -np.eye(2)], stats.wishart(3, np.eye(2))),
        ([0.5, 0.0], np.log),
        ([0.5, -1.0], np.ma.log),
    ],
)
def test_outside_every_support(match, X, distribution):
    with pytest.raises(qm.InfeasibleError, match="observation 1 is forbidden in every category"):
        match(X, [distribution] * 2)
    assert match(X, [distribution] * 2, reject=-99).labels[1] == -1


@pytest.mark.parametrize(
    ("X", "regular", "singular"),
    [
        ([1.0, 0.0], stats.expon(), stats.gamma(0.5)),
        ([[0.5, 0.5], [0, 1]], stats.dirichlet([1, 1]), stats.dirichlet([0.5, 1])),
    ],
)
def test_infinite_density_error_names_distribution_and_observation(match, X, regular, singular):
    with pytest.raises(ValueError, match=r"distributions\['b'\] at observation 1 is \+inf"):
        match(X, {"a": regular, "b": singular})


@pytest.mark.parametrize(
    ("X", "distribution"),
    [
        ([0, np.nan], stats.norm()),
        ([0, np.nan], stats.poisson(1)),
        ([[1, 1], [np.nan, 1]], stats.multinomial(2, [0.5, 0.5])),
        ([[0.5, 0.5], [np.nan, 1]], stats.dirichlet([2, 2])),
    ],
)
def test_nan_observation_raises_despite_reject(match, X, distribution):
    with pytest.raises(ValueError, match="observation 1 is NaN"):
        match(X, [distribution], reject=-99)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (stats.poisson(1), ValueError, "is discrete and distributions.'a'. is continuous"),
        (SimpleNamespace(logpmf=np.negative), ValueError, "is discrete"),
        (lambda x: 0.0, ValueError, r"returned shape \(\)"),
        (lambda x: x[:1], ValueError, r"returned shape \(1,\)"),
        (lambda x: np.outer(x, x), ValueError, r"returned shape \(2, 2\)"),
        (stats.norm([0, 1]), ValueError, r"returned shape \(2, 2\)"),
        (stats.multivariate_normal([0, 1]), ValueError, ".*dimension 2"),
        (lambda x: None, TypeError, "must return real"),
        (lambda x: x * 1j, TypeError, "must return real"),
        (lambda x: 1 / 0, ValueError, "raised ZeroDivisionError"),
        (3, TypeError, "must have a logpdf"),
    ],
)
def test_bad_distribution_is_named(match, bad, error, message):
    with pytest.raises(error, match=rf"distributions\['b'\] {message}"):
        match([0.0, 1.0], {"a": stats.norm(), "b": bad})


@pytest.mark.parametrize(
    ("X", "distributions", "message"),
    [
        ([1.0], stats.norm(), "distributions must be a sequence"),
        ([1.0], [], "distributions is empty"),
        (1.0, [stats.norm()], "X must have one entry"),
        ([[1.0], []], [stats.norm()], "X is ragged"),
        (["1"], [stats.norm()], "must be real numbers"),
        ([1j], [stats.norm()], "must be real numbers"),
        (np.ma.masked_equal([1, 2], 2), [stats.norm()], r"X\[1\] is masked"),
        (pd.Series([1, None], dtype="Int64"), [stats.norm()], "at observation 1 is NaN"),
    ],
)
def test_bad_arguments(X, distributions, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qm.match(X, distributions)


@pytest.mark.parametrize("family", [stats.norm, stats.laplace, stats.multivariate_normal])
def test_timestamps_get_the_labels_of_centered_data(match, rng, family):
    X = (rng.normal(size=3_000) + 1e9) - 1e9
    centered, shifted = (
        match(X + origin, [family(origin + j, 1 + j) for j in range(3)]) for origin in (0, 1e9)
    )
    assert shifted.total == pytest.approx(centered.total, rel=1e-12)
    assert family is stats.laplace or np.array_equal(shifted.labels, centered.labels)


def test_digits_example(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digits.py"))
    assert capsys.readouterr().out.splitlines() == [
        "log-likelihood -117701.689754",
        "21 errors in 897 with the counts",
        "28 errors with argmax(log-density + log counts)",
        "28 errors with plain argmax",
        "21 errors with the posterior's most probable labels",
        "",
        "The least certain images:",
        "image  truth  match  posterior",
        "  138      9      9  3 (52%), 9 (48%)",
        "  333      8      3  8 (54%), 3 (46%)",
        "  706      3      8  8 (59%), 3 (41%)",
        "  200      9      8  8 (65%), 9 (35%)",
        "  865      3      3  3 (73%), 8 (27%)",
    ]
