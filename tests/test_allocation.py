"""An array that cannot be allocated, or too many categories, raises `MemoryError`."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import quotamatch as qm
from quotamatch import _core
from quotamatch._inputs.costs import CATEGORY_LIMIT

PRELUDE = """
import resource, numpy as np, quotamatch as qm
from quotamatch import _core
from quotamatch._backends.native import Options, Problem
from scipy import sparse

def broadcast(value, *shape):
    return np.broadcast_to(value, shape)

HUGE, one = 10**11, np.ones(1, np.int64)
cost = np.zeros((1, 1))
# Below the category limit. Its bounds fit under the rlimit, and the solver's vectors do not.
wide = sparse.csr_array(([1.0, 2, 3], ([0, 1, 2], [0, 5, 9])), shape=(3, 2**24))
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
"""
CALLS = [
    "qm.assign(broadcast(0.0, HUGE, 2))",
    "qm.assign(wide, max_counts=1)",
    "qm.assign_batch([wide], max_counts=1)",
    "qm.verify(wide, [0, 5, 9], max_counts=1)",
    "qm.assign_batch(broadcast(0.0, 10**6, 10**6, 1))",
    "qm.linear_sum_assignment_batch(broadcast(0.0, HUGE, 1, 1))",
    "qm.linear_sum_assignment_batch(broadcast(0.0, 10**6, 10**4, 10**4))",
    "qm.linear_sum_assignment(broadcast(0.0, 10**9, 10**9))",
    "_core.solve(Problem(cost, broadcast(1, HUGE), one, False), Options())",
    "_core.solve(Problem(cost, one, one, False, prices=broadcast(0.0, HUGE)), Options())",
    "_core.verify(Problem(cost, one, one, False), broadcast(0, HUGE), 1)",
    "_core.Distances(cost, broadcast(0.0, HUGE, 1), 1)",
    "_core.Distances(broadcast(0.0, 10**17, 1), np.zeros((1000, 1)), 1).materialize()",
    "_core.Density('multivariate_normal', [0.0], broadcast(0.0, 10**6, 10**6))",
    "_core.Densities(broadcast(0.0, HUGE, 1), [_core.Density('norm', 0, 1)]).materialize(1)",
]


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_oversized_arrays_raise_memory_error():
    template = "try:\n    {0}\nexcept MemoryError:\n    print({0!r})\n"
    program = PRELUDE + "".join(map(template.format, CALLS))
    process = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert process.stdout.splitlines() == CALLS, process.stderr


WIDE_MATRICES = {
    "sparse": lambda shape: sparse.csr_array(([1.0, 2, 3], ([0, 1, 2], [0, 5, 9])), shape=shape),
    "broadcast": lambda shape: np.broadcast_to(0.0, shape),
}
ENTRY_POINTS = {
    "assign": lambda cost: qm.assign(cost, max_counts=1),
    "assign_batch": lambda cost: qm.assign_batch([cost], max_counts=1),
    "verify": lambda cost: qm.verify(cost, [0, 5, 9], max_counts=1),
}


@pytest.mark.parametrize("category_count", [CATEGORY_LIMIT, 10**8, 2**32 + 10])
@pytest.mark.parametrize("form", WIDE_MATRICES)
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_too_many_categories_raise_before_allocating_bounds(entry_point, form, category_count):
    cost = WIDE_MATRICES[form]((3, category_count))
    message = f"fewer than {CATEGORY_LIMIT} categories, not {category_count}"
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=message):
            ENTRY_POINTS[entry_point](cost)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2**20


def test_category_limit_equals_that_of_the_core():
    with pytest.raises(MemoryError, match=f"fewer than {CATEGORY_LIMIT} categories"):
        _core.linear_sum_assignment(np.broadcast_to(0.0, (2, CATEGORY_LIMIT)), False)


def test_large_output_is_zero_initialized():
    """The counts of a failed problem are never written, so they show the initial contents."""
    costs = np.full((300, 1, 1000), np.inf)
    for _ in range(3):
        np.full(costs.size, -1)  # Leaves non-zero bytes in freed memory of the same size.
        assert not qm.assign_batch(costs, max_counts=1, errors="mask").counts.any()
