"""The suites that run only on request, each on a few families."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import dask_cluster
import families
import memory
import numpy as np
import peers
from cluster_suite import fit_clusters, run_cluster_suite
from families import BASE_FAMILIES, Floats, compute_equal_counts
from harness import Options, check_total, find_fastest, format_batch_shape, format_shape
from report import Measurement, Row, Table
from suites import (
    compare_with_densities,
    time_assign,
    time_family,
    time_fastest_transport_peer,
    time_matching_peers,
)
from timing import Job, time_job
from variants import VARIANTS

import quotamatch as qm
from quotamatch.cluster import KMeansConstrained

#: These suites have few inputs, so slow jobs get at least this many seconds.
MIN_SLOW_JOB_TIMEOUT = 30.0


def run_sweep_suite(options: Options) -> Iterator[Row]:
    title = "`assign` from two categories to one a row: speed-up over the fastest peer"
    table = Table(title, higher_is_better=True)

    def measure(family: str, n: int, k: int) -> Measurement | None:
        run, make_problem = (
            time_family(options, family, n, k),
            partial(families.make_problem, family),
        )
        timings = [time_fastest_transport_peer(options, make_problem, (n, k), run.optimum)]
        if n <= 10 * k:  # A one-to-one solver on copied columns is then competitive too.
            copied = peers.copy_columns(
                families.make_costs(family, n, k), compute_equal_counts(n, k)
            )
            timings += time_matching_peers(options, copied, run.optimum).values()
        peer = find_fastest(filter(None, timings))
        return peer and table.compare(run.ours, peer, run.one_thread)

    shapes = [(2_000, k) for k in (2, 5, 20, 50, 100, 200, 500, 1_000, 2_000)]
    return options.measure_rows(table, shapes, ["plane", "uniform", "ranks"], measure)


def run_sparsified_suite(options: Options) -> Iterator[Row]:
    table = Table(
        '`method="sparsified"`: speed-up over SciPy on copied columns', higher_is_better=True
    )

    def list_scipy_jobs(cost: Floats) -> peers.Peers:
        return {
            name: peers.list_matching_peers(np.ascontiguousarray(matrix))["SciPy"]
            for name, matrix in [("SciPy", cost), ("SciPy (transposed)", cost.T)]
        }

    def measure(family: str, n: int, k: int) -> Measurement | None:
        cost, counts = families.make_costs(family, n, k), compute_equal_counts(n, k)
        run = time_assign(options, cost, {"counts": counts, "method": "sparsified"})
        copied = peers.copy_columns(cost, counts)
        jobs, warm_ups = list_scipy_jobs(copied), list_scipy_jobs(copied[:50, :50])
        scipy = find_fastest(
            _extend_timeouts(options).time_peers(jobs, warm_ups, run.optimum).values()
        )
        return scipy and table.compare(run.ours, scipy, run.one_thread)

    return options.measure_rows(table, [(10_000, 10)], BASE_FAMILIES, measure)


def run_laprust_batch_suite(options: Options) -> Iterator[Row]:
    title = "`linear_sum_assignment_batch`: speed-up over `laprust` on the same threads"
    table = Table(title, higher_is_better=True)

    def measure(family: str, *shape: int) -> Measurement:
        costs, _ = families.make_matching_batch(family, *shape)
        solve = partial(qm.linear_sum_assignment_batch, costs)
        ours, one_thread = options.time_quotamatch(solve, partial(peers.sum_pairs, costs))
        parallel, serial = (
            time_job(
                "laprust",
                partial(peers.build_laprust_batch_job, costs, threads),
                options.timeout,
                build_warm_up=partial(peers.build_laprust_batch_job, costs[:2], threads),
            )
            for threads in (0, 1)
        )
        if not check_total(parallel, ours.summary):
            raise RuntimeError(f"our total is {ours.summary}, but laprust's is {parallel.summary}")
        return table.compare(ours, parallel, one_thread, serial)

    shapes = [(10_000, 16, 16), (1_000, 100, 100), (256, 30, 300)]
    names = ["uniform", "plane_normal", "shifted"]
    return options.measure_rows(table, shapes, names, measure, format_batch_shape)


def run_assign_batch_suite(options: Options) -> Iterator[Row]:
    table = Table(
        "`assign_batch`: speed-up over a loop over the fastest peer", higher_is_better=True
    )
    options = _extend_timeouts(options)

    def measure(family: str, problem_count: int, n: int, k: int) -> Measurement | None:
        costs = np.stack([families.make_costs(family, n, k, seed) for seed in range(problem_count)])
        counts = compute_equal_counts(n, k)
        solve = partial(qm.assign_batch, costs, counts)
        ours, one_thread = options.time_quotamatch(solve, lambda batch: float(batch.totals.sum()))
        peers_by_problem = [
            peers.list_transport_peers(peers.Transport(cost, counts, counts)) for cost in costs
        ]
        loops, warm_ups = peers.list_loop_peers(peers_by_problem), peers_by_problem[0]
        if not options.thorough:
            # The time of a loop is proportional to its length, so a short one finds the fastest.
            short_loops = peers.list_loop_peers(peers_by_problem[::32])
            loops = {
                name: loops[name] for name in options.select_finalists(short_loops, warm_ups)[:1]
            }
        peer = find_fastest(options.time_peers(loops, warm_ups, ours.summary).values())
        return peer and table.compare(ours, peer, one_thread)

    shapes = [(10_000, 64, 4), (256, 4_096, 16)]
    return options.measure_rows(table, shapes, BASE_FAMILIES, measure, format_batch_shape)


def run_densities_suite(options: Options) -> Iterator[Row]:
    title = "`match` on Gaussians, N x k x d: speed-up over SciPy's log-densities alone"
    gaussian_table = Table(title, higher_is_better=True)
    function_table = Table("`match` with a user's function: time over one call on all the data")

    def measure_gaussians(_: str, n: int, k: int, dimension_count: int) -> Measurement:
        distributions = families.make_gaussians(k, dimension_count)
        observations = families.draw_observations(distributions, compute_equal_counts(n, k))
        return compare_with_densities(options, gaussian_table, observations, distributions)

    def measure_functions(_: str, n: int, k: int) -> Measurement:
        observations = np.random.default_rng(0).logistic(np.arange(n) % k)
        functions = [partial(_evaluate_logistic_logpdf, float(j)) for j in range(k)]
        return compare_with_densities(options, function_table, observations, functions)

    shapes = [
        (1_000_000, 10, 1),
        (1_000_000, 10, 10),
        (200_000, 20, 32),
        (1_000, 10, 1),
        (1_000, 10, 10),
    ]
    yield from options.measure_rows(gaussian_table, shapes, ["normal"], measure_gaussians)
    yield from options.measure_rows(
        function_table, [(1_000_000, 10)], ["logistic"], measure_functions
    )


def run_computed_memory_suite(options: Options) -> Iterator[Row]:
    def measure_memory(call: Callable[[Any], Any], data: Any) -> Measurement | None:
        peak_bytes = time_job(
            "ours",
            partial(Job, partial(call, data)),
            _extend_timeouts(options).timeout,
            build_warm_up=partial(Job, partial(call, data[:1_000])),
            measure_memory=memory.IS_SUPPORTED,
        ).peak_bytes
        return Measurement(peak_bytes / len(data)) if peak_bytes else None

    def measure_match(_: str, n: int, k: int) -> Measurement | None:
        distributions = families.make_gaussians(k, 1)
        observations = families.draw_observations(distributions, compute_equal_counts(n, k))
        return measure_memory(partial(qm.match, distributions=distributions), observations)

    def measure_fit(_: str, n: int, dimension_count: int, k: int) -> Measurement | None:
        fit = partial(fit_clusters, KMeansConstrained, k=k, max_iter=5)
        return measure_memory(fit, families.make_blobs(n, dimension_count, k))

    table = Table("`match`: peak bytes a row beyond the input", unit="")
    yield from options.measure_rows(table, [(20_000_000, 40)], ["normal"], measure_match)
    table = Table("`KMeansConstrained`, N x d x k: peak bytes a row beyond the input", unit="")
    yield from options.measure_rows(
        table, [(500_000, 8, 16), (500_000, 8, 256)], ["blobs"], measure_fit
    )


def run_dask_suite(options: Options) -> Iterator[Row]:
    workers = f"{dask_cluster.WORKER_COUNT} workers of {dask_cluster.WORKER_MEMORY}"
    table = Table(f"`match` on Dask: {workers}, generated rows", unit="")
    if not memory.IS_SUPPORTED or "normal" not in (options.families or ["normal"]):
        return
    for shape in options.select_shapes([(100_000_000, 10), (1_000_000_000, 10)]):
        run = dask_cluster.measure_in_new_process(*shape)
        figures = {
            "passes": run.pass_count,
            "seconds to solve": run.solve_seconds,
            "seconds to compute the labels": run.label_seconds,
            "peak MB of the caller": run.coordinator_bytes / 1e6,
            "peak MB of a worker": run.worker_bytes / 1e6,
        }
        for name, value in figures.items():
            yield Row(table, f"{format_shape(shape)}: {name}", {"normal": Measurement(value)})


def run_variants_suite(options: Options) -> Iterator[Row]:
    table = Table("`assign` on variants of the input: time over NumPy's `argmin` on the same array")

    def measure(variant: str, family: str, n: int, k: int) -> Measurement:
        run = time_assign(options, *VARIANTS[variant](families.make_costs(family, n, k)))
        assert run.argmin is not None
        return table.compare(run.ours, run.argmin, run.one_thread)

    for variant in VARIANTS:
        for row in options.measure_rows(
            table, [(200_000, 20)], BASE_FAMILIES, partial(measure, variant)
        ):
            yield replace(row, work=f"{row.work}, {variant}")


def _extend_timeouts(options: Options) -> Options:
    return replace(
        options,
        timeout=max(options.timeout, MIN_SLOW_JOB_TIMEOUT),
        peer_timeout=max(options.peer_timeout, MIN_SLOW_JOB_TIMEOUT),
    )


def _evaluate_logistic_logpdf(center: float, x: Floats) -> Floats:
    values: Floats = center - x - 2 * np.logaddexp(0, center - x)
    return values


EXTRA_SUITES: dict[str, Callable[[Options], Iterator[Row]]] = {
    "sweep": run_sweep_suite,
    "sparsified": run_sparsified_suite,
    "laprust-batch": run_laprust_batch_suite,
    "assign-batch": run_assign_batch_suite,
    "densities": run_densities_suite,
    "cluster": run_cluster_suite,
    "computed-memory": run_computed_memory_suite,
    "dask": run_dask_suite,
    "variants": run_variants_suite,
}
