"""The allowances for rounding in the weights, limits, prices and totals that Python checks.

Those of the solver are in the core, in ``numeric/rounding.rs``.
"""

from fractions import Fraction
from typing import Any

import numpy as np

FLOAT64_EPSILON = 2.0**-52
FLOAT32_EPSILON = 2.0**-23
BFLOAT16_EPSILON = 2.0**-7

#: The allowance of `verify` on each non-integer entry that an exchange changes, relative to that
#: entry. It equals the core's `REPORT_THRESHOLD` times its `TOLERANCE`.
VERIFY_TOLERANCE = 64 * Fraction(FLOAT64_EPSILON)
#: The error of a price from the core, relative to the largest price or entry: 32 times the core's
#: `TOLERANCE` on one entry. A face that it makes too large is checked afterwards.
PRICE_TOLERANCE = 1024 * FLOAT64_EPSILON
#: The error of the total of a plan, relative to the sum of the magnitudes of its terms. Each term
#: has a rounded amount, cost and product, and two totals are compared.
PLAN_TOTAL_TOLERANCE = 4 * FLOAT64_EPSILON
#: The error of a share of the rows, relative to their number. It is the result of four operations.
SHARE_TOLERANCE = 4 * FLOAT64_EPSILON

# Each of the following is relative to the total weight.

#: Totals agree within this many epsilons of their dtype. It equals the core's `TOTAL_EPSILONS`.
TOTAL_EPSILONS = 64
#: Named counts that omit a category sum to the total within this, about 8 epsilons of float32.
NAMED_COUNTS_TOLERANCE = 1e-6
#: Totals that differ by more never agree, so Python can name the argument. The core decides the
#: others, with an allowance of at most `TOTAL_EPSILONS` epsilons of float32.
MAX_TOTAL_DIFFERENCE = 1e-4
#: The sizes of clusters may exclude the total by this, a tenth of the core's allowance.
CLUSTER_SIZE_TOLERANCE = 1e-13

_EPSILON_BY_DTYPE_NAME = {
    "longdouble": FLOAT64_EPSILON,  # It is rounded to float64.
    "float64": FLOAT64_EPSILON,
    "float32": FLOAT32_EPSILON,
    "float16": 2.0**-10,
    "bfloat16": BFLOAT16_EPSILON,
}


def get_epsilon(value: Any) -> float:
    """Return the machine epsilon of an array of any library, or 0 if it has no float dtype."""
    if (dtype := getattr(value, "dtype", None)) is None:
        return 0.0
    name = dtype.type.__name__ if isinstance(dtype, np.dtype) else str(dtype).rpartition(".")[2]
    return _EPSILON_BY_DTYPE_NAME.get(name.lower(), 0.0)


def get_weight_epsilon(*values: Any) -> float:
    """Return the epsilon of float32 if one of `values` is no more precise, and else float64's."""
    return FLOAT32_EPSILON if max(map(get_epsilon, values)) > FLOAT64_EPSILON else FLOAT64_EPSILON
