"""The default suites: each measure on every family of inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import families
import memory
import numpy as np
import peers
from families import FAMILIES, MATCHING_FAMILIES, Floats
from harness import Options, Shape, check_total, find_fastest, format_batch_shape, format_shape
from report import Measurement, Row, Table
from scipy import sparse
from timing import Job, Timing, time_call, time_job

import quotamatch as qm

MILLION_ROW_SHAPES = [(1_000_000, 10), (1_000_000, 100)]
WARM_UP_SHAPE = (40, 4)
#: From this many entries, only the fastest peers on a smaller input are timed at full size.
MIN_ENTRIES_FOR_PRELIMINARY_ROUND = 300_000
#: A small input can underrate the usual winner, so that is always timed: POT up to this size, and
#: OR-Tools beyond it or on sparse costs.
MAX_ROWS_FOR_POT = 10_000


@dataclass(frozen=True)
class AssignRun:
    """The measurements of `assign` on one input. They are None if a solve timed out."""

    ours: Timing
    one_thread: Timing
    verify: Timing | None
    #: The total, negated if it was maximized.
    optimum: float | None
    serial_fraction: float | None
    #: None for sparse costs.
    argmin: Timing | None


def time_assign(options: Options, cost: Any, arguments: dict[str, Any]) -> AssignRun:
    """Time `assign`, and check its labels with `verify`, as a peer may time out."""
    solve = partial(qm.assign, cost, **arguments)
    ours, one_thread = options.time_quotamatch(solve, lambda result: result, memory.IS_SUPPORTED)
    verify = optimum = serial_fraction = argmin = None
    if not ours.timed_out:
        constraints = {name: value for name, value in arguments.items() if name != "method"}
        job = Job(partial(qm.verify, cost, ours.summary.labels, **constraints), bool)
        verify = options.time_own_job("verify", job)
        if verify.summary is False:
            raise RuntimeError("verify rejects the labels of assign")
        optimum = ours.summary.total * (-1 if arguments.get("maximize") else 1)
    if not one_thread.timed_out:
        # Scans are parallel. All other time counts as serial, so this is an upper estimate.
        seconds = one_thread.summary.stats.seconds
        scan_fraction = seconds["scan"] / max(sum(seconds.values()), one_thread.seconds)
        serial_fraction = 1 - scan_fraction
    if not sparse.issparse(cost):
        argmin = Timing("argmin", time_call(partial(np.asarray(cost).argmin, axis=1)))
    ours, one_thread = replace(ours, summary=None), replace(one_thread, summary=None)
    return AssignRun(ours, one_thread, verify, optimum, serial_fraction, argmin)


@cache
def time_family(options: Options, family: str, n: int, k: int) -> AssignRun:
    """Cached, since several suites report on the same solves."""
    return time_assign(options, *families.make_problem(family, n, k))


def time_fastest_transport_peer(
    options: Options, make_problem: Callable[..., Any], shape: Shape, optimum: float | None
) -> Timing | None:
    """Return the fastest peer of `assign` on `make_problem(*shape)`."""

    def list_peers(*shape: int) -> peers.Peers:
        return peers.list_transport_peers(peers.Transport.from_arguments(*make_problem(*shape)))

    n, k, *degree = shape
    candidates, warm_ups = list_peers(*shape), list_peers(*WARM_UP_SHAPE, *[2] * len(degree))
    if n * min([k, *degree]) >= MIN_ENTRIES_FOR_PRELIMINARY_ROUND and not options.thorough:
        small_shape = (n // 10, k) if n >= 100 * k else (n // 4, k // 4)
        finalists = options.select_finalists(list_peers(*small_shape, *degree), warm_ups)
        usual_winner = "POT" if n <= MAX_ROWS_FOR_POT and not degree else "OR-Tools"
        selected = {name: candidates[name] for name in [*finalists, usual_winner]}
        if timings := options.time_peers(selected, warm_ups, optimum):
            return find_fastest(timings.values())
    return find_fastest(options.time_peers(candidates, warm_ups, optimum).values())


def time_matching_peers(options: Options, cost: Floats, optimum: float | None) -> dict[str, Timing]:
    """Time the peers of `linear_sum_assignment`. SciPy is first, so it has the full timeout."""
    warm_ups = peers.list_matching_peers(np.random.default_rng(0).random(WARM_UP_SHAPE))
    return options.time_peers(peers.list_matching_peers(cost), warm_ups, optimum)


def compare_with_densities(
    options: Options, table: Table, observations: Any, distributions: Sequence[Any]
) -> Measurement:
    """Compare `match` with one call of each log-density on all observations."""
    counts = families.compute_equal_counts(len(observations), len(distributions))
    solve = partial(qm.match, observations, distributions, counts)
    ours, one_thread = options.time_quotamatch(solve, lambda result: -result.total)
    densities = [getattr(x, "logpmf", None) or getattr(x, "logpdf", x) for x in distributions]

    def build_job(row_count: int | None) -> Job:
        return Job(
            lambda: [density(observations[:row_count]) for density in densities],
            lambda columns: -qm.assign(np.stack(columns, axis=1), counts, maximize=True).total,
        )

    build_warm_up = partial(build_job, WARM_UP_SHAPE[0])
    baseline = time_job(
        "densities", partial(build_job, None), options.timeout, build_warm_up=build_warm_up
    )
    if not check_total(baseline, ours.summary):
        raise RuntimeError(f"our total is {ours.summary}, but SciPy's is {baseline.summary}")
    return table.compare(ours, baseline, one_thread)


def run_argmin_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign`: time over NumPy's `argmin`")

    def measure(family: str, n: int, k: int) -> Measurement:
        run = time_family(options, family, n, k)
        assert run.argmin is not None
        return table.compare(run.ours, run.argmin, run.one_thread)

    shapes = [*MILLION_ROW_SHAPES, (100_000, 100), (10_000, 1_000)]
    return options.measure_rows(table, shapes, FAMILIES, measure)


def run_assign_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign`: speed-up over the fastest peer", higher_is_better=True)

    def measure(family: str, n: int, k: int) -> Measurement | None:
        run, make_problem = (
            time_family(options, family, n, k),
            partial(families.make_problem, family),
        )
        peer = time_fastest_transport_peer(options, make_problem, (n, k), run.optimum)
        return peer and table.compare(run.ours, peer, run.one_thread)

    shapes = [(1_000, 10), (2_000, 200), (10_000, 100), (100_000, 10)]
    return options.measure_rows(table, shapes, FAMILIES, measure)


def run_lap_suite(options: Options) -> Iterator[Row]:
    scipy_table = Table("`linear_sum_assignment`: time over SciPy")
    peer_table = Table(
        "`linear_sum_assignment`: speed-up over the fastest peer", higher_is_better=True
    )

    @cache
    def time_solvers(
        family: str, n: int, k: int
    ) -> tuple[Timing, Timing | None, dict[str, Timing]]:
        cost, maximize = families.make_matching(family, n, k)
        minimized = peers.as_minimization(cost, maximize)
        job = Job(
            partial(qm.linear_sum_assignment, cost, maximize), partial(peers.sum_pairs, minimized)
        )
        ours, one_thread = options.time_own_job("ours", job), None
        if min(n, k) >= 1_000:
            # Only a batch takes `threads`, and its overhead would distort smaller problems.
            solve = partial(qm.linear_sum_assignment_batch, cost[None], maximize, threads=1)
            one_thread = options.time_own_job("one thread", Job(solve))
        return ours, one_thread, time_matching_peers(options, minimized, ours.summary)

    def compare_with_scipy(family: str, n: int, k: int) -> Measurement | None:
        ours, one_thread, timings = time_solvers(family, n, k)
        scipy = timings.get("SciPy")
        return scipy and scipy_table.compare(ours, scipy, one_thread)

    def compare_with_fastest(family: str, n: int, k: int) -> Measurement | None:
        ours, one_thread, timings = time_solvers(family, n, k)
        peer = find_fastest(timings.values())
        return peer and peer_table.compare(ours, peer, one_thread)

    shapes = [(30, 30), (100, 100), (1_000, 1_000), (1_000, 2_000)]
    yield from options.measure_rows(scipy_table, shapes, MATCHING_FAMILIES, compare_with_scipy)
    yield from options.measure_rows(peer_table, shapes, MATCHING_FAMILIES, compare_with_fastest)


def run_lap_batch_suite(options: Options) -> Iterator[Row]:
    table = Table(
        "`linear_sum_assignment_batch`: speed-up over a loop over SciPy", higher_is_better=True
    )

    def measure(family: str, *shape: int) -> Measurement | None:
        costs, maximize = families.make_matching_batch(family, *shape)
        minimized = peers.as_minimization(costs, maximize)
        solve = partial(qm.linear_sum_assignment_batch, costs, maximize)
        ours, one_thread = options.time_quotamatch(solve, partial(peers.sum_pairs, minimized))
        peers_by_problem = list(map(peers.list_matching_peers, minimized))
        loop = {"SciPy": peers.list_loop_peers(peers_by_problem)["SciPy"]}
        scipy = options.time_peers(loop, peers_by_problem[0], ours.summary).get("SciPy")
        return scipy and table.compare(ours, scipy, one_thread)

    return options.measure_rows(
        table, [(200, 50, 50)], MATCHING_FAMILIES, measure, format_batch_shape
    )


def run_sparse_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign` on sparse costs: speed-up over the fastest peer", higher_is_better=True)

    def measure(family: str, *shape: int) -> Measurement | None:
        make_problem = partial(families.make_sparse_problem, family)
        run = time_assign(options, *make_problem(*shape))
        peer = time_fastest_transport_peer(options, make_problem, shape, run.optimum)
        return peer and table.compare(run.ours, peer, run.one_thread)

    def format_work(shape: Shape) -> str:
        return f"{format_shape(shape[:2])}, {shape[2]} entries a row"

    shapes = [(20_000, 2_000, 20), (10_000, 10_000, 10)]
    return options.measure_rows(table, shapes, families.SPARSE_FAMILIES, measure, format_work)


def run_match_suite(options: Options) -> Iterator[Row]:
    table = Table(
        "`match`: speed-up of the whole solve over SciPy's log-densities alone",
        higher_is_better=True,
    )

    def measure(family: str, n: int, k: int) -> Measurement:
        distributions = families.make_distributions(family, k)
        observations = families.draw_observations(
            distributions, families.compute_equal_counts(n, k)
        )
        return compare_with_densities(options, table, observations, distributions)

    return options.measure_rows(table, [(100_000, 100)], families.DISTRIBUTION_FAMILIES, measure)


def run_verify_suite(options: Options) -> Iterator[Row]:
    table = Table("`verify`: time over NumPy's `argmin`")

    def measure(family: str, n: int, k: int) -> Measurement | None:
        run = time_family(options, family, n, k)
        assert run.argmin is not None
        return run.verify and table.compare(run.verify, run.argmin)

    return options.measure_rows(table, [*MILLION_ROW_SHAPES, (100_000, 100)], FAMILIES, measure)


def run_growth_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign`: time over that for a tenth of the rows")

    def measure(family: str, n: int, k: int) -> Measurement:
        large, small = (time_family(options, family, row_count, k) for row_count in (n, n // 10))
        return table.compare(large.ours, small.ours, large.one_thread, small.one_thread)

    return options.measure_rows(table, MILLION_ROW_SHAPES, FAMILIES, measure)


def run_memory_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign`: peak bytes a row beyond the input", unit="")

    def measure(family: str, n: int, k: int) -> Measurement | None:
        peak_bytes = time_family(options, family, n, k).ours.peak_bytes
        return Measurement(peak_bytes / n) if peak_bytes else None

    return options.measure_rows(table, MILLION_ROW_SHAPES, FAMILIES, measure)


def run_serial_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign`: share of the one-thread time outside parallel scans", unit="%")

    def measure(family: str, n: int, k: int) -> Measurement | None:
        fraction = time_family(options, family, n, k).serial_fraction
        return Measurement(100 * fraction) if fraction else None

    return options.measure_rows(table, MILLION_ROW_SHAPES, FAMILIES, measure)


SUITES: dict[str, Callable[[Options], Iterator[Row]]] = {
    "argmin": run_argmin_suite,
    "assign": run_assign_suite,
    "lap": run_lap_suite,
    "lap-batch": run_lap_batch_suite,
    "sparse": run_sparse_suite,
    "match": run_match_suite,
    "verify": run_verify_suite,
    "growth": run_growth_suite,
    "memory": run_memory_suite,
    "serial": run_serial_suite,
}
