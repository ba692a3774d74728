"""Forks, interrupts, threads and memory limits. What could hang or abort runs in a subprocess."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quotamatch as qm
from conditions import draw_geometric

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and rlimits")

THREAD_LIMIT_VARIABLES = "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"

PRELUDE = f"""
import os, signal, sys, threading, time
sys.path.insert(0, {os.path.dirname(__file__)!r})
from interrupts import interrupt_at_poll
import numpy as np
import quotamatch as qm
rng = np.random.default_rng(0)

def list_threads():
    return set(map(int, os.listdir("/proc/self/task")))

def count_new_threads(function):
    previous = list_threads()
    function()
    return len(list_threads() - previous)

def verify_large_input(**options):
    # One parallel pass, with enough work for dozens of threads.
    row_count = 100_000
    assert qm.verify(np.broadcast_to(1.0, (row_count, 20)), np.arange(row_count) % 20, **options)

def limit_memory(kind, status_field, extra_bytes):
    import re, resource
    used = 1024 * int(re.search(status_field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
    resource.setrlimit(getattr(resource, kind), (used + extra_bytes, resource.RLIM_INFINITY))
"""


def run_script(script, **variables):
    """Run `script` in a subprocess with no thread limits but `variables`, and return its output."""
    inherited = {k: v for k, v in os.environ.items() if k not in THREAD_LIMIT_VARIABLES}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    child = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=inherited | variables
    )
    assert child.returncode == 0, child.stderr
    return child.stdout


def test_import_and_solve_need_only_numpy():
    run_script("""
        qm.assign([[1, 2], [2, 1]], {0: 1, 1: 1}).named_labels()
        qm.match([0.0, 1.0], [np.sin, np.cos])
        optional = {"scipy", "pandas", "sklearn", "dask", "matplotlib", "tqdm"}
        assert not (optional | {"quotamatch.stats", "quotamatch.paper"}) & set(sys.modules)
        assert qm.paper.sample_graph and not hasattr(qm, "nothing")
    """)


def count_worker_threads(statement="", **variables):
    return int(
        run_script(f"{statement}\nprint(count_new_threads(verify_large_input))", **variables)
    )


@pytest.fixture(scope="module")
def default_worker_count():
    if (count := count_worker_threads()) == 0:
        # A cgroup quota can allow fewer cores than the affinity does.
        pytest.skip("needs two cores")
    return count


@requires_linux
@pytest.mark.parametrize("variable", THREAD_LIMIT_VARIABLES)
def test_default_thread_count_obeys_environment(variable, default_worker_count):
    assert count_worker_threads(**{variable: "1"}) == 0
    assert count_worker_threads(**{variable: "2"}) == 1
    assert count_worker_threads(**{variable: "9999"}) == default_worker_count
    assert count_worker_threads(f"os.environ[{variable!r}] = '1'") == 0


@requires_linux
def test_pool_follows_change_of_affinity(default_worker_count):
    run_script(f"""
        cores = os.sched_getaffinity(0)
        verify_large_input()
        os.sched_setaffinity(0, [min(cores)])
        assert count_new_threads(verify_large_input) == 0

        previous = list_threads()
        verify_large_input(threads=2)
        [worker] = list_threads() - previous
        assert os.sched_getaffinity(worker) == {{min(cores)}}

        os.sched_setaffinity(0, cores)
        assert count_new_threads(verify_large_input) == {default_worker_count}
    """)


@requires_linux
def test_explicit_threads_override_environment_and_reuse_pool():
    run_script(
        """
        assert count_new_threads(lambda: qm.assign(rng.random((1_000, 10)), threads=5)) == 0
        assert count_new_threads(lambda: verify_large_input(threads=5)) == 4
        assert count_new_threads(lambda: verify_large_input(threads=5)) == 0
        """,
        OMP_NUM_THREADS="1",
    )


@requires_posix
@pytest.mark.parametrize("is_parent_solving", [False, True])
def test_forked_child_solves_in_parallel(is_parent_solving):
    run_script(f"""
        cost = rng.random((100_000, 8))
        def solve():
            stack = cost[:20_000].reshape(-1, 20, 8)
            return (
                qm.assign(cost, threads=2).total,
                qm.assign_batch(stack, threads=2).totals.sum(),
                qm.linear_sum_assignment_batch(stack, threads=2)[0].sum(),
            )
        expected = solve()

        is_done = threading.Event()
        def solve_until_done():
            while {is_parent_solving} and not is_done.is_set():
                solve()
        background = threading.Thread(target=solve_until_done, daemon=True)
        background.start()
        for _ in range(10):
            time.sleep(rng.random() / 100)
            if os.fork() == 0:
                signal.alarm(60)
                is_equal = solve() == expected
                os._exit(not is_equal or (sys.platform == "linux" and len(list_threads()) < 2))
            assert os.wait()[1] == 0
        is_done.set()
        background.join()
    """)


# Each call must read or compute at least 10**10 values, which takes seconds on two threads whatever
# the algorithm. The inputs are views of short arrays.
LONG_CALLS = {
    "assign": "qm.assign(create_hankel(5_000_000, 2_000))",
    "match": "qm.match(create_hankel(5_000_000, 1)[:, 0], [np.sin, np.cos] * 1_000)",
    "verify": "qm.verify(create_hankel(20_000_000, 500), labels)",
    "lsa": "qm.linear_sum_assignment(create_hankel(100_000, 100_000))",
    "batch": "qm.assign_batch(np.broadcast_to(create_hankel(500, 1_000), (20_000, 500, 1_000)))",
    "lsa-batch": "qm.linear_sum_assignment_batch(np.broadcast_to(product, (700, 4_000, 4_000)))",
    # The Hungarian method takes cubic time on an outer product.
    "dense": "qm.assign(product[:, :1_000], 4, method='dense')",
    "labels": "qm.assign(create_hankel(5_000_000, 2_000), labels_per_row=2)",
    "transport": "qm.solve_transport(create_hankel(5_000_000, 2_000), line[:5_000_000])",
    "points": "qm.assign(qm.PairwiseCost(*line[:3_200_000].reshape(2, -1, 8)))",
}


@requires_posix
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_interrupts_long_call(name):
    run_script(
        f"""
        line = rng.random(20_000_500)
        def create_hankel(row_count, column_count):
            return np.lib.stride_tricks.sliding_window_view(line, column_count)[:row_count]
        product = np.outer(line[:4_000], line[-4_000:])
        labels = np.arange(20_000_000) % 500 if {name == "verify"} else None

        assert interrupt_at_poll(lambda: {LONG_CALLS[name]}, 8)
        assert qm.assign(np.ones((100_000, 4))).total == 100_000
        """,
        OMP_NUM_THREADS="2",
    )


@requires_posix
def test_calls_that_do_not_poll_are_not_interrupted():
    run_script("""
        cost = rng.random((4, 2))
        def solve_small_problems():
            for _ in range(10_000):
                qm.assign(cost)
        assert not interrupt_at_poll(solve_small_problems, 2)
    """)


def test_concurrent_calls_return_serial_results(rng):
    costs = [draw_geometric(rng, 40_000, 6) for _ in range(4)] * 4

    def solve(cost):
        labels = qm.assign(cost).labels
        assert qm.verify(cost, labels)
        batch = qm.assign_batch(cost[:4_000].reshape(-1, 40, 6))
        return np.concatenate([labels, *batch.labels, *qm.linear_sum_assignment(cost)])

    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(solve, costs)), list(map(solve, costs[:4])) * 4)


@pytest.mark.parametrize("solve", [qm.assign, qm.linear_sum_assignment])
def test_solve_releases_gil(rng, solve):
    worker = threading.Thread(target=solve, args=[draw_geometric(rng, 1_500, 1_500)])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # Now this thread can run only if the solve releases the GIL.
    try:
        worker.start()
        wakeup_count = 0
        while worker.is_alive():
            time.sleep(1e-4)
            wakeup_count += 1
    finally:
        sys.setswitchinterval(interval)
    assert wakeup_count > 5


@requires_linux
@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("qm.assign(np.broadcast_to(1.0, (10**10, 2)))", ""),
        ("qm.assign(np.broadcast_to(1.0, (10**9, 4)))", ""),
        ("qm.assign_batch(np.broadcast_to(1.0, (10**5, 10**5, 2)))", ""),
        ("qm.linear_sum_assignment_batch(np.broadcast_to(1.0, (10**9, 9, 9)))", ""),
        ("qm.match(np.broadcast_to(1.0, 10**9), [np.sin, np.cos])", ""),
        ("qm.assign(np.broadcast_to(1.0, (10**6, 100)), method='sparsified')", "auto"),
        ("qm.paper.sample_graph([10**6] * 100)", ""),
        ("qm.paper.sample_graph([2**62] * 4)", ""),
    ],
)
def test_oversized_input_raises_memory_error_under_rlimit(call, hint):
    run_script(f"""
        limit_memory("RLIMIT_AS", "VmSize", 2**30)
        start_time = time.process_time()
        try:
            {call}
        except (MemoryError, ValueError) as error:
            assert isinstance(error, MemoryError) or "rows" in str(error), error
            assert {hint!r} in str(error), error
        else:
            sys.exit("the call did not raise")
        assert time.process_time() - start_time < 5
        assert qm.assign(np.ones((100, 4))).total == 100
    """)


def test_more_than_two_billion_entries():
    row_count, column_count = 2**21 + 1, 2**10
    # Overlapping rows of one short array: row i is cheapest in the one column that holds a 0.
    line = (np.arange(row_count + column_count - 1) % column_count != 0).astype(np.uint8)
    cost = np.lib.stride_tricks.sliding_window_view(line, column_count)
    result = qm.assign(cost, max_counts=row_count)
    assert np.array_equal(result.labels, -np.arange(row_count) % column_count)


@requires_linux
def test_costs_are_not_copied():
    """RLIMIT_DATA covers Rust's allocations. tracemalloc puts a tighter bound on NumPy's."""
    run_script(
        """
        import itertools, tracemalloc
        import pandas as pd
        import pytest
        values = rng.integers(1, 200, (50_000, 100), np.uint8)
        values[np.arange(50_000), np.arange(50_000) % 100] = 0
        dtypes = "float64", "float32", "int64", "int32", "uint8", "bool"
        containers = np.asarray, np.asfortranarray, np.flip, pd.DataFrame
        qm.assign(pd.DataFrame(np.eye(2)))  # Lazy imports happen before the limit.
        for dtype, container in itertools.product(dtypes, containers):
            limit_memory("RLIMIT_DATA", "VmData", 2**30)
            cost = container(values.astype(dtype))
            limit_memory("RLIMIT_DATA", "VmData", 3 * values.size)
            with pytest.raises(MemoryError):
                values.astype(np.float32)
            tracemalloc.start()
            labels = qm.assign(cost, max_counts=len(cost), threads=1).labels
            assert qm.verify(cost, labels, threads=1)
            assert tracemalloc.get_traced_memory()[1] < values.size / 2, (dtype, container)
            tracemalloc.stop()
        """,
        # glibc then unmaps each large block when it is freed, and cannot reuse it later.
        MALLOC_MMAP_THRESHOLD_="65536",
    )
