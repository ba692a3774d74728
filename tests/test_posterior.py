"""The posterior against enumeration, and each approximate method against the exact one."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

import quotamatch as qm
from quotamatch._backends.posterior import FORCED_METHOD
from quotamatch.stats import simulate


def enumerate_labelings(scores, counts):
    """Return the posterior probability of each feasible labeling, in pure Python."""
    labels = [column for column, count in enumerate(counts) for _ in range(count)]
    totals = {}
    for labeling in set(itertools.permutations(labels)):
        chosen = [row[label] for row, label in zip(scores, labeling, strict=True)]
        if -math.inf not in chosen:
            totals[labeling] = sum(map(Fraction, chosen))
    maximum = max(totals.values(), default=0)
    weights = {key: math.exp(max(total - maximum, -1000)) for key, total in totals.items()}
    weight_sum = math.fsum(weights.values())
    return {key: weight / weight_sum for key, weight in weights.items()}


def enumerate_marginals(scores, counts):
    marginals = [[0.0] * len(counts) for _ in scores]
    for labeling, probability in enumerate_labelings(scores, counts).items():
        for row, label in enumerate(labeling):
            marginals[row][label] += probability
    return np.array(marginals)


def compute_with_method(method, scores, counts, **options):
    with FORCED_METHOD.set(method):
        return qm.compute_posterior(scores, counts, **options)


def draw_scores(family, counts, scale, rng):
    """Return feasible log-likelihoods, whose rows are more certain at a larger `scale`."""
    k, truth = len(counts), rng.permutation(np.repeat(np.arange(len(counts)), counts))
    noise, is_true = rng.normal(size=(len(truth), k)), np.eye(k, dtype=bool)[truth]
    match family:
        case "noise":
            return scale * noise
        case "line":
            return norm(scale * np.arange(k)).logpdf(scale * truth[:, None] + noise[:, :1])
        case "tied":
            return scale * noise.round()
        case "forbidden":
            return np.where(is_true | (rng.random(noise.shape) < 0.4), scale * noise, -np.inf)
        case "ring":
            is_neighbor = np.eye(k, dtype=bool)[(truth + rng.choice([-1, 1], len(truth))) % k]
            return np.where(is_true | is_neighbor, scale * noise / 4, -np.inf)
        case "bridged":
            is_same_block = truth[:, None] % 2 == np.arange(k) % 2
            is_bridge = np.arange(len(truth))[:, None] < 4
            return np.where(is_same_block | is_bridge, noise, -10 * scale)
        case "outliers":
            return np.where(np.arange(len(truth))[:, None] < 3, noise, 2 * scale * is_true)


FAMILIES = ["noise", "line", "tied", "forbidden", "ring", "bridged", "outliers"]


def assert_accurate(posterior, expected, counts, tolerance):
    probabilities = posterior.probabilities
    assert np.abs(probabilities - expected).max() <= max(posterior.max_error, 1e-10)
    assert posterior.max_error <= tolerance
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=0, atol=1e-12)
    np.testing.assert_allclose(probabilities.sum(axis=0), counts, rtol=0, atol=1e-6)


@st.composite
def small_problems(draw):
    k = draw(st.integers(1, 4))
    labels = draw(st.lists(st.integers(0, k - 1), min_size=1, max_size=6))
    entries = st.floats(-3, 3) | st.sampled_from([0.0, -math.inf, 700.0, -3000.0, 20_000.0])
    scores = [draw(st.lists(entries, min_size=k, max_size=k)) for _ in labels]
    return scores, [labels.count(column) for column in range(k)]


@pytest.mark.parametrize("method", [None, "contraction"])
@given(small_problems())
def test_probabilities_equal_enumeration(method, problem):
    scores, counts = problem
    if not enumerate_labelings(scores, counts):
        with pytest.raises(qm.InfeasibleError):
            compute_with_method(method, scores, counts)
        return
    posterior, expected = compute_with_method(method, *problem), enumerate_marginals(*problem)
    assert_accurate(posterior, expected, counts, 1e-5 if method else 0)
    assert posterior.labels.tolist() == posterior.probabilities.argmax(axis=1).tolist()
    assert posterior.expected_error_count == pytest.approx((1 - expected.max(1)).sum(), abs=1e-5)


@settings(max_examples=50)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.integers(0, 2**32))
def test_groups_equal_enumeration(sizes, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), np.add(sizes, 1)))
    scores = rng.normal(size=(len(groups), 3)) * rng.choice([1, 1000])
    counts = np.array([rng.multinomial(size + 1, [0.5, 0.3, 0.2]) for size in sizes])
    posterior = qm.compute_posterior(scores, groups=groups, group_counts=counts)
    samples = posterior.sample_labels(3)
    for group, group_counts in enumerate(counts):
        expected = enumerate_marginals(scores[groups == group].tolist(), group_counts)
        np.testing.assert_allclose(posterior.probabilities[groups == group], expected, atol=1e-9)
        assert (np.eye(3)[samples[:, groups == group]].sum(axis=1) == group_counts).all()


@pytest.mark.parametrize("counts", [[999, 999], [499_999, 1], [99, 99, 99], [1] * 19])
@pytest.mark.parametrize("offset", [0, 3000])
def test_a_million_states_are_exact(counts, offset, rng):
    """One row differs from the others, so its posterior is proportional to likelihood x count."""
    scores = np.tile(offset * np.arange(len(counts), dtype=float), (sum(counts), 1))
    scores[0] += (first_row := rng.normal(size=len(counts)))
    posterior = qm.compute_posterior(scores, counts)
    expected = softmax(first_row + np.log(counts))
    assert posterior.max_error == 0
    np.testing.assert_allclose(posterior.probabilities[0], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["expansion", "contraction", "coarse"])
@pytest.mark.parametrize("family", FAMILIES)
def test_max_error_bounds_the_error(method, family, rng):
    all_counts = [[250, 150], [60, 50, 40], [400, 1, 2, 0, 3], [9, 12, 7, 10], [3] * 7, [1] * 13]
    for counts, scale in itertools.product(all_counts, [0.3, 1, 2, 3, 6, 1000]):
        scores = draw_scores(family, counts, scale, rng)
        expected = compute_with_method("exact", scores, counts).probabilities
        tolerance = {"expansion": 1, "contraction": 0.01, "coarse": 0.1}[method]
        assert_accurate(compute_with_method(method, scores, counts), expected, counts, tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_chain_agrees_with_exact_method(family, rng):
    for counts in [[4, 6, 2], [1] * 8]:
        scores = draw_scores(family, counts, 2, rng)
        expected = compute_with_method("exact", scores, counts).probabilities
        assert_accurate(compute_with_method("chain", scores, counts), expected, counts, 0.01)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("counts", [[1500, 1000], [130, 110, 120]])
def test_hundred_rows_a_category_are_within_a_thousandth(family, counts, rng):
    scores = draw_scores(family, counts, 1, rng)
    expected = compute_with_method("exact", scores, counts).probabilities
    assert_accurate(qm.compute_posterior(scores, counts), expected, counts, 1e-3)


@pytest.mark.parametrize(
    ("family", "counts", "scale"),
    [
        ("noise", [2000, 300, 1, 2], 3),
        ("noise", [3000, 2, 3, 1, 4, 2], 4),
        ("line", [1500, 1500], 6),
        ("line", [150, 150, 150], 5),
        ("outliers", [1500, 1500], 4),
    ],
)
def test_tiny_counts_and_separated_rows_are_within_a_hundredth(family, counts, scale, rng):
    scores = draw_scores(family, counts, scale, rng)
    expected = compute_with_method("exact", scores, counts).probabilities
    assert_accurate(qm.compute_posterior(scores, counts), expected, counts, 0.01)


@pytest.mark.parametrize(("count", "category_count"), [(5, 10), (1, 25)])
def test_many_small_categories_are_within_a_hundredth(count, category_count, rng):
    """All rows but four are constant, so the labels of those four can be enumerated."""
    row_count, special_count = count * category_count, 4
    scores = np.zeros((row_count, category_count))
    scores[:special_count] = 3 * rng.normal(size=(special_count, category_count))
    labelings = np.array(list(itertools.product(range(category_count), repeat=special_count)))
    weights = np.exp(scores[np.arange(special_count), labelings].sum(axis=1))
    for row in range(special_count):
        weights *= np.maximum(count - (labelings[:, :row] == labelings[:, [row]]).sum(axis=1), 0)
    special = np.array([np.bincount(column, weights) for column in labelings.T]) / weights.sum()
    others = (count - special.sum(axis=0)) / (row_count - special_count)
    expected = np.vstack([special, np.tile(others, (row_count - special_count, 1))])
    assert_accurate(qm.compute_posterior(scores, count), expected, count, 0.01)


def build_ring(category_count, rows_per_edge, bias):
    """Return scores that allow each row two adjacent categories, and the exact posterior."""
    homes, counts = np.arange(category_count).repeat(rows_per_edge), np.arange(rows_per_edge + 1)
    is_home, is_next = (np.eye(category_count)[(homes + step) % category_count] for step in (0, 1))
    log_choices = np.log([math.comb(rows_per_edge, count) for count in counts])
    moved = softmax(category_count * (log_choices + bias * counts)) @ counts / rows_per_edge
    scores = np.where(is_home + is_next > 0, bias * is_next, -np.inf)
    return scores, moved * is_next + (1 - moved) * is_home


@pytest.mark.parametrize("shape", [(30, 1, 0.02), (30, 1, 0.002), (40, 6, 0.1), (100, 40, 0.03)])
def test_error_on_a_long_cycle_is_reported(shape):
    scores, expected = build_ring(*shape)
    assert_accurate(compute_with_method("expansion", scores, shape[1]), expected, shape[1], 1)


def test_chain_moves_along_a_cycle_that_no_swap_follows():
    scores, expected = build_ring(22, 1, 0.03)
    posterior = compute_with_method("chain", scores, 1)
    assert_accurate(posterior, expected, 1, 0.01)
    assert (posterior.sample_labels(2000)[:, 0] == 1).mean() == pytest.approx(expected[0, 1], 0.07)


@pytest.mark.parametrize("rows_per_category", [3, 40, 3000])
def test_forced_probabilities_are_exact(rows_per_category, rng):
    """The rows of the first two categories can go nowhere else, and fill them."""
    truth = np.arange(6).repeat(rows_per_category)
    blocks = np.array([0, 0, 1, 2, 2, 2])
    scores = np.where(blocks <= blocks[truth, None], rng.normal(size=(len(truth), 6)), -np.inf)
    probabilities = qm.compute_posterior(scores, rows_per_category).probabilities
    assert ((probabilities > 0) == (blocks == blocks[truth, None])).all()
    assert (probabilities[truth == 2, 2] == 1).all()


@pytest.mark.parametrize("row_count", [12, 120, 30_000])
@pytest.mark.parametrize("magnitude", [2**12, 2**30])
def test_constants_of_rows_and_columns_have_no_effect(row_count, magnitude, rng):
    scores = rng.integers(-8, 8, (row_count, 6)) / 4
    constants = rng.integers(-9, 9, (row_count, 1)) + rng.integers(-9, 9, 6)
    first, second = (
        qm.compute_posterior(each, row_count // 6)
        for each in (scores, scores + magnitude * constants)
    )
    error = np.abs(first.probabilities - second.probabilities).max()
    assert error <= first.max_error + second.max_error + 1e-12


@pytest.mark.parametrize("scale", [1e5, 1e18, 1e300])
@pytest.mark.parametrize("row_count", [12, 6000])
def test_saturated_scores_give_the_most_likely_labeling(scale, row_count, rng):
    scores = scale * rng.normal(size=(row_count, 6))
    posterior = qm.compute_posterior(scores, row_count // 6)
    labels = qm.assign(scores, row_count // 6, maximize=True).labels
    assert posterior.labels.tolist() == labels.tolist()
    assert posterior.expected_error_count < 0.5


@pytest.mark.parametrize("penalty", [1e9, 1e18, 1e300, np.finfo(float).max])
@pytest.mark.parametrize("row_count", [8, 400])
def test_penalty_that_the_counts_force_cancels(penalty, row_count, rng):
    """Every row pays the same to enter the last two categories."""
    scores = rng.integers(-8, 8, (row_count, 4)) / 4 * [1, 1, 0, 0]
    expected = qm.compute_posterior(scores, row_count // 4).probabilities
    posterior = qm.compute_posterior(scores - [0, 0, penalty, penalty], row_count // 4)
    np.testing.assert_allclose(posterior.probabilities, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("penalty", [1e30, 1e300, np.finfo(float).max])
def test_prices_that_one_float_cannot_hold(penalty, rng):
    for _ in range(150):
        counts = rng.multinomial(4, [1 / 3] * 3)
        scores = rng.normal(size=(4, 3)) - penalty * rng.choice([0, 0, 0.3, 1], (4, 3))
        expected = enumerate_marginals(scores.tolist(), counts)
        assert_accurate(qm.compute_posterior(scores, counts), expected, counts, 0)


def test_empty_categories_have_no_effect(rng):
    scores, counts = rng.normal(size=(400, 3000)), np.zeros(3000, int)
    counts[7::750] = 100
    posterior, expected = qm.compute_posterior(scores, counts), np.zeros_like(scores)
    expected[:, 7::750] = qm.compute_posterior(scores[:, 7::750], 100).probabilities
    assert np.array_equal(posterior.probabilities, expected)
    assert np.array_equal(np.bincount(posterior.sample_labels(1)[0], minlength=3000), counts)
    scores[5, 2000] = np.nan
    with pytest.raises(ValueError, match=r"data\[5, 2000\] is NaN"):
        qm.compute_posterior(scores, counts)


@pytest.mark.parametrize("group_size", [6, 300])
def test_probabilities_are_calibrated(group_size, rng):
    truth = rng.choice(3, 30_000, p=[0.6, 0.3, 0.1])
    groups = np.arange(len(truth)) // group_size
    counts = np.eye(3, dtype=int)[truth].reshape(-1, group_size, 3).sum(axis=1)
    posterior = qm.compute_posterior(
        rng.normal(1.5 * truth),
        distributions=[norm(0), norm(1.5), norm(3)],
        groups=groups,
        group_counts=counts,
    )
    probabilities, is_true = posterior.probabilities.ravel(), np.eye(3)[truth].ravel()
    bins = (probabilities * 9.999).astype(int)
    deviations = np.bincount(bins, is_true - probabilities)
    assert (deviations**2 < 16 * np.bincount(bins, probabilities * (1 - probabilities))).all()
    error_count = (posterior.labels != truth).sum()
    assert error_count == pytest.approx(posterior.expected_error_count, rel=0.06)


@pytest.mark.parametrize("method", [None, "contraction", "chain"])
@pytest.mark.parametrize("family", ["noise", "forbidden", "ring"])
def test_samples_follow_the_joint_posterior(method, family, rng):
    counts, sample_count = [2, 1, 1, 2], 20_000
    scores = draw_scores(family, counts, 1.5, rng)
    expected = enumerate_labelings(scores.tolist(), counts)
    samples = compute_with_method(method, scores, counts).sample_labels(sample_count)
    labelings, frequencies = np.unique(samples, axis=0, return_counts=True)
    observed = dict(zip(map(tuple, labelings.tolist()), frequencies, strict=True))
    assert observed.keys() <= expected.keys()
    for labeling, probability in expected.items():
        mean = sample_count * probability
        assert abs(observed.get(labeling, 0) - mean) <= 4.5 * math.sqrt(mean) + 2


@pytest.mark.parametrize("family", ["noise", "line", "bridged", "outliers"])
def test_samples_of_a_large_problem_match_the_probabilities(family, rng):
    counts, sample_count = [60, 40, 50, 1, 0, 30, 20], 300
    posterior = qm.compute_posterior(draw_scores(family, counts, 2, rng), counts)
    indicators = np.eye(len(counts))[posterior.sample_labels(sample_count)]
    assert (indicators.sum(axis=1) == counts).all()
    probabilities = posterior.probabilities
    allowance = 5 * np.sqrt(probabilities * (1 - probabilities) / sample_count) + 3 / sample_count
    assert (abs(indicators.mean(axis=0) - probabilities) <= allowance + posterior.max_error).all()


def test_samples_do_not_depend_on_threads(rng):
    scores = rng.normal(size=(200, 10))
    first, second = (qm.compute_posterior(scores, 20, threads=n).sample_labels(20) for n in (1, 3))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(("row_count", "scale"), [(40_000, 1), (40_000, 1e4), (30, 5)])
def test_result_does_not_depend_on_threads(row_count, scale, rng):
    scores = scale * rng.normal(size=(row_count, 10))
    first, second = (qm.compute_posterior(scores, row_count // 10, threads=n) for n in (1, 3))
    assert np.array_equal(first.probabilities, second.probabilities)
    assert first.max_error == second.max_error


def test_simulation_compares_three_rules():
    errors = simulate([norm(0, 1), norm(1, 1)], [900, 100], trials=100)
    assert errors.mismatch.mean() == pytest.approx(0.134, abs=0.004)
    assert errors.baseline_mismatch.mean() == pytest.approx(0.0987, abs=0.001)
    assert errors.posterior_mismatch.mean() == pytest.approx(0.0987, abs=0.001)
    errors = simulate([norm(0, 1), norm(1, 1)], [3, 1], trials=20_000)
    means = [
        x.mean() for x in (errors.posterior_mismatch, errors.mismatch, errors.baseline_mismatch)
    ]
    assert means[0] < min(means[1:])
    assert "baseline_mismatch=0." in repr(errors)
