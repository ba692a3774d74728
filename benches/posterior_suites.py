"""The suite for `compute_posterior`: against POT's Sinkhorn iteration, and in groups."""

from collections.abc import Iterator
from functools import partial

import memory
import numpy as np
import ot
from families import Floats
from harness import Options, format_batch_shape, format_shape
from numpy.random import Generator
from numpy.typing import NDArray
from report import Measurement, Row, Table
from scipy.special import softmax
from timing import Job, time_job

import quotamatch as qm

#: Both results meet the counts to this number of rows.
COUNT_TOLERANCE = 1e-6
#: The Sinkhorn solution differs from the posterior by less than this on the inputs that are timed.
MAX_SINKHORN_ERROR = 0.1
MIN_SINKHORN_TIMEOUT = 3.0
CHECKED_ROW_COUNT = 1000

type Labels = NDArray[np.int64]


def draw_gaussian_scores(truth: Labels, k: int, rng: Generator, separation: float) -> Floats:
    """The log-likelihoods of Normal(separation * e_j, I), up to a constant in each row."""
    scores = rng.normal(size=(len(truth), k))
    scores[np.arange(len(truth)), truth] += separation
    return separation * scores


#: Each takes the true labels, the number of categories and a generator.
POSTERIOR_FAMILIES = {
    "noise": lambda truth, k, rng: rng.normal(size=(len(truth), k)),
    "overlapping": partial(draw_gaussian_scores, separation=2),
    "saturated": partial(draw_gaussian_scores, separation=4),
    "tied": lambda truth, k, rng: rng.integers(3, size=(len(truth), k)).astype(float),
}


def generate_scores(family: str, n: int, k: int) -> tuple[Floats, Labels]:
    """Return log-likelihoods, and true labels with unequal shares."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(k, 5))
    truth = rng.permutation(np.concatenate([np.arange(k), rng.choice(k, n - k, p=shares)]))
    return POSTERIOR_FAMILIES[family](truth, k, rng), truth


def summarize_probabilities(probabilities: Floats, counts: Labels) -> Floats:
    """Check the column sums, and return the first rows."""
    error = np.abs(probabilities.sum(axis=0) - counts).max()
    if not error <= 2 * COUNT_TOLERANCE:
        raise RuntimeError(f"the probabilities miss the counts by {error}")
    return probabilities[:CHECKED_ROW_COUNT]


def run_sinkhorn_rows(options: Options) -> Iterator[Row]:
    speed = Table("`compute_posterior`: speed-up over POT's `sinkhorn`", higher_is_better=True)
    peak_ratios: dict[str, dict[str, Measurement]] = {}

    def measure(family: str, n: int, k: int) -> Measurement:
        scores, truth = generate_scores(family, n, k)
        counts = np.bincount(truth)
        summarize = partial(summarize_probabilities, counts=counts)
        ours, one_thread = options.time_quotamatch(
            partial(qm.compute_posterior, scores, counts),
            lambda posterior: summarize(posterior.probabilities),
            memory.IS_SUPPORTED,
        )
        if ours.peak_bytes and n * k >= 10**6:
            ratio = Measurement(ours.peak_bytes / scores.nbytes)
            peak_ratios.setdefault(format_shape((n, k)), {})[family] = ratio
        arguments = np.ones(n), counts.astype(float), -scores, 1.0
        sinkhorn = partial(ot.sinkhorn, *arguments, stopThr=COUNT_TOLERANCE, numItermax=10**6)
        timeout = max(options.peer_timeout, MIN_SINKHORN_TIMEOUT)
        peer = time_job("POT", lambda: Job(sinkhorn, summarize), timeout)
        if not (ours.timed_out or peer.timed_out):
            difference = np.abs(ours.summary - peer.summary).max()
            if not difference <= MAX_SINKHORN_ERROR:
                raise RuntimeError(f"our probabilities differ from POT's by {difference}")
        return speed.compare(ours, peer, one_thread)

    shapes = [(1_000, 10), (10_000, 10), (1_000_000, 10), (100_000, 100)]
    yield from options.measure_rows(speed, shapes, POSTERIOR_FAMILIES, measure)
    table = Table("`compute_posterior`: peak memory over the size of the result")
    yield from (Row(table, work, ratios) for work, ratios in peak_ratios.items())


def run_accuracy_rows(options: Options) -> Iterator[Row]:
    """Compare the expansion and Sinkhorn's solution with the exact posterior.

    An extra row in a category of its own doubles the product of (count + 1) and changes no other
    row. With eight of them, the same posterior is too large for the exact method.
    """
    table = Table("`compute_posterior`: the error of POT's `sinkhorn` over ours", True)

    def measure(family: str, n: int, k: int) -> Measurement:
        scores, truth = generate_scores(family, n, k)
        counts = np.bincount(truth)
        exact = qm.compute_posterior(scores, counts)
        padded = np.pad(scores, (0, 8), constant_values=-np.inf)
        padded[np.arange(-8, 0), np.arange(-8, 0)] = 0
        approximate = qm.compute_posterior(padded, [*counts, *[1] * 8])
        plan = ot.sinkhorn(np.ones(n), counts.astype(float), -scores, 1.0, numItermax=10**6)
        error = np.abs(approximate.probabilities[:n, :k] - exact.probabilities).max()
        if exact.max_error != 0 or not 0 < error <= approximate.max_error:
            raise RuntimeError(f"the error is {error}, but max_error is {approximate.max_error}")
        return Measurement(np.abs(plan - exact.probabilities).max() / error)

    # At these sizes, saturated scores leave so few uncertain rows that both results are exact.
    families = [family for family in POSTERIOR_FAMILIES if family != "saturated"]
    return options.measure_rows(table, [(2_000, 2), (300, 3)], families, measure)


def run_group_rows(options: Options) -> Iterator[Row]:
    table = Table("`compute_posterior` in groups: time over SciPy's `softmax`")

    def measure(family: str, group_count: int, n: int, k: int) -> Measurement:
        scores, truth = generate_scores(family, group_count * n, k)
        groups = np.random.default_rng(1).permutation(group_count * n) // n
        counts = np.bincount(groups * k + truth, minlength=group_count * k).reshape(-1, k)
        ours, one_thread = options.time_quotamatch(
            partial(qm.compute_posterior, scores, groups=groups, group_counts=counts),
            lambda posterior: summarize_probabilities(posterior.probabilities, counts.sum(axis=0)),
        )
        baseline = time_job("softmax", lambda: Job(partial(softmax, scores, 1)), options.timeout)
        return table.compare(ours, baseline, one_thread)

    shapes = [(100_000, 10, 3)]
    return options.measure_rows(table, shapes, POSTERIOR_FAMILIES, measure, format_batch_shape)


def run_posterior_suite(options: Options) -> Iterator[Row]:
    yield from run_sinkhorn_rows(options)
    if not options.shapes:
        yield from run_accuracy_rows(options)
    yield from run_group_rows(options)


POSTERIOR_SUITES = {"posterior": run_posterior_suite}
