"""One `match` on generated rows, by worker processes. It needs Linux."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import families
import memory
import numpy as np
from distributed import Client, LocalCluster

import quotamatch as qm

WORKER_COUNT = 2
WORKER_MEMORY = "2GB"
CHUNK_ROWS = 4_000_000


@dataclass(frozen=True)
class DaskRun:
    """One solve by worker processes, whose counts and optimality have been checked."""

    pass_count: int
    solve_seconds: float
    label_seconds: float
    coordinator_bytes: int
    worker_bytes: int


def _draw_observations(centers: Any, block_id: tuple[int]) -> Any:
    return np.random.default_rng(block_id).normal(centers)


def _compute_max_regret(x: Any, labels: Any, distributions: list[Any], prices: Any) -> Any:
    """Return the most that any row would gain by changing category at `prices`, using NumPy."""
    best, chosen = np.full(len(x), -np.inf), np.empty(len(x))
    for j, each in enumerate(distributions):
        mean, deviation = each.mean(), each.std()
        value = -0.5 * ((x - mean) / deviation) ** 2 - (np.log(deviation) + prices[j])
        np.maximum(best, value, out=best)
        np.copyto(chosen, value, where=labels == j)
    return (best - chosen).max(keepdims=True)


def _measure_match(n: int, k: int) -> DaskRun:
    """Solve, then check the counts and the proof of optimality on every row."""
    distributions, counts = families.make_gaussians(k, 1), families.compute_equal_counts(n, k)
    X = (da.arange(n, chunks=CHUNK_ROWS) % k).map_blocks(_draw_observations, dtype=float)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=WORKER_COUNT, threads_per_worker=1, memory_limit=WORKER_MEMORY, **addresses
        ) as cluster,
        Client(cluster) as client,
    ):
        pass_starts = []

        def count_pass(*arguments: Any, **keywords: Any) -> Any:
            pass_starts.append(time.perf_counter())
            return client.get(*arguments, **keywords)

        start = time.perf_counter()
        with dask.config.set(scheduler=count_pass):
            result = qm.match(X, distributions, counts)
        solve_end = time.perf_counter()
        actual_counts = da.bincount(result.labels, minlength=k).compute()
        label_end = time.perf_counter()
        peaks = memory.read_peak_bytes(), max(client.run(memory.read_peak_bytes).values())

        compute_regret = partial(
            _compute_max_regret, distributions=distributions, prices=result.prices
        )
        regret = (
            da.map_blocks(compute_regret, X, result.labels, chunks=(1,), dtype=float)
            .max()
            .compute()
        )
    if not (np.array_equal(actual_counts, counts) and regret <= 1e-12):
        raise RuntimeError(f"the labels have counts {actual_counts}, and a row could gain {regret}")
    return DaskRun(len(pass_starts), solve_end - start, label_end - solve_end, *peaks)


def measure_in_new_process(n: int, k: int) -> DaskRun:
    """Solve and check in a new process, so that other benchmarks do not affect its peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_measure_match, n, k).result()
