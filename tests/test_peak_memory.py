"""`match` and k-means store neither an N x k matrix nor a copy of their input.

Peak resident memory includes Rust's allocations, which `tracemalloc` cannot see.
"""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/status")

ROW_COUNT, DIMENSION, CATEGORY_COUNT = 200_000, 32, 32
#: Half of the size of the input, and of an N x k matrix.
MEMORY_LIMIT = 4 * ROW_COUNT * DIMENSION
PROGRAM = f"""
import re, sys
from pathlib import Path
import numpy as np, quotamatch as qm
from quotamatch.cluster import KMeansConstrained
from scipy.stats import multivariate_normal

def read_memory(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

def fit(X):
    size_min = int(0.9 * len(X) / {CATEGORY_COUNT})
    options = dict(n_init=1, max_iter=1, random_state=0, n_jobs=2)
    return KMeansConstrained({CATEGORY_COUNT}, size_min, init="random", **options).fit(X)

models = [multivariate_normal(3 * mean) for mean in np.eye({CATEGORY_COUNT}, {DIMENSION})]
call = eval("lambda X: " + sys.argv[1])
X = np.random.default_rng(0).standard_normal(({ROW_COUNT}, {DIMENSION}))
call(X[:5_000])  # Libraries allocate their permanent buffers on first use.
baseline = read_memory("VmRSS")
call(X)
print(read_memory("VmHWM") - baseline)
"""


def measure_peak_memory(expression):
    """Return the increase of the peak resident set size, in bytes, in a new process."""
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM, expression]))


@pytest.mark.parametrize("expression", ["qm.match(X, models, threads=2)", "fit(X).predict(X)"])
def test_no_matrix_or_copy_is_stored(expression):
    assert measure_peak_memory(expression) < MEMORY_LIMIT


def test_measurement_detects_an_allocation_in_rust():
    """The paper's baseline builds its complete graph in Rust, from a small cost matrix."""
    assert measure_peak_memory("qm.assign(X[: len(X) // 100, :2], method='dense')") > MEMORY_LIMIT
