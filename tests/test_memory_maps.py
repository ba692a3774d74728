"""A memory map is read in place, whatever its dtype, byte order or alignment."""

import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import quotamatch as qm

ROW_COUNT, COLUMN_COUNT = 400_000, 16
#: 95% of the size of a float32 copy of the input.
MEMORY_LIMIT = int(0.95 * 4 * ROW_COUNT * COLUMN_COUNT)
LAYOUTS = [
    *((dtype, 0, "C") for dtype in ["f8", "f2", ">f8", ">i8", "i2", "u4", "u8", "g"]),
    ("f8", 3, "C"),
    (">f4", 1, "F"),
]


def write_memmap(path, values, dtype, offset, order):
    """Write `values`, and return a function that maps the file read-only."""
    np.memmap(path, dtype, "w+", offset, values.shape, order)[:] = values
    return partial(np.memmap, path, dtype, "r", offset, values.shape, order)


def call_with_memory_limit(function, open_memmap):
    """RLIMIT_DATA counts the allocations of Rust and of NumPy, but not a read-only memory map."""
    import resource

    function(open_memmap())  # Libraries allocate their permanent buffers on first use.
    data_size = 1024 * int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (data_size + MEMORY_LIMIT, limits[1]))
    try:
        return function(open_memmap())
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


@pytest.fixture(scope="module")
def call_without_copy():
    """Calls a function of a memory map in a subprocess that has no memory for a copy."""
    if sys.platform != "linux":
        pytest.skip("RLIMIT_DATA covers anonymous mappings only on Linux")
    context = multiprocessing.get_context("spawn")
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, context) as executor:
        # glibc then unmaps each large block when it is freed, and cannot reuse it later.
        patch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
        yield lambda *arguments: executor.submit(call_with_memory_limit, *arguments).result()


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).integers(0, 2_000, (ROW_COUNT, COLUMN_COUNT))


def test_memory_limit_detects_a_copy(call_without_copy, values, tmp_path):
    open_cost = write_memmap(tmp_path / "cost", values, "f8", 0, "C")
    with pytest.raises(MemoryError):
        call_without_copy(partial(np.array, dtype=np.float32), open_cost)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_costs(call_without_copy, values, layout, tmp_path):
    open_cost = write_memmap(tmp_path / "cost", values, *layout)
    result = call_without_copy(partial(qm.assign, threads=1), open_cost)
    assert result.total == qm.assign(values).total
    assert call_without_copy(partial(verify_view, labels=result.labels), open_cost)


def verify_view(cost, labels):
    return qm.verify(np.asarray(cost), labels, threads=1)


def score_first_column(X):
    return X[:, 0] / -20


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("has_function", [False, True])
def test_observations(call_without_copy, values, layout, has_function, tmp_path):
    means = np.full(COLUMN_COUNT, 900), np.full(COLUMN_COUNT, 1_200)
    first, second = (stats.multivariate_normal(mean, 3e5) for mean in means)
    distributions = [first, score_first_column if has_function else second]
    match = partial(qm.match, distributions=distributions, threads=1)
    result = call_without_copy(match, write_memmap(tmp_path / "X", values, *layout))
    assert result.total == pytest.approx(match(values).total, rel=1e-13)


def test_integers_beyond_float64_stay_exact(values, tmp_path):
    values = values[:20_000].copy()
    values[12_345, 3] = 2**62 + 1
    open_cost = write_memmap(tmp_path / "cost", values, ">u8", 0, "C")
    assert qm.assign(open_cost()).total == qm.assign(values).total
