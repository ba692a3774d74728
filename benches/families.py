"""The seeded inputs of the benchmarks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import workloads
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.spatial.distance import cdist

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

MAX_RANK = 5


# Each family takes the true category of every row and the column indices to evaluate, one row
# of them per observation, so that the dense and the sparse variant share a formula.
def _draw_paper(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    cost = rng.normal(scale=2.0, size=columns.shape)
    cost[columns == true_labels[:, None]] -= 4.0
    return cost


def _draw_shifted(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    return _draw_paper(rng, true_labels, columns, k) + rng.normal(scale=3.0, size=k)[columns]


def _draw_uniform(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    return rng.random(columns.shape)


def _draw_plane(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    x, y = rng.normal(size=(2, len(true_labels), 1))
    center_x, center_y = rng.uniform(-2.0, 2.0, size=(2, k))
    cost: Floats = (x - center_x[columns]) ** 2 + (y - center_y[columns]) ** 2
    return cost


def _draw_line(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    return (rng.normal(true_labels)[:, None] - columns) ** 2 / 2


def _draw_ranks(rng: Generator, true_labels: Ints, columns: Ints, k: int) -> Floats:
    utility = rng.normal(size=k)[columns] + rng.gumbel(size=columns.shape)
    cost = np.full(columns.shape, float(MAX_RANK))
    for rank in range(min(MAX_RANK, columns.shape[1])):
        best_entries = np.arange(len(true_labels)), utility.argmax(axis=1)
        cost[best_entries] = rank
        utility[best_entries] = -np.inf
    return cost


BASE_FAMILIES: dict[str, Callable[[Generator, Ints, Ints, int], Floats]] = {
    "paper": _draw_paper,
    "shifted": _draw_shifted,
    "uniform": _draw_uniform,
    "plane": _draw_plane,
    "line": _draw_line,
    "ranks": _draw_ranks,
}
#: `uniform` and `plane` have the same distribution in both sets.
FAMILIES = list(dict.fromkeys([*BASE_FAMILIES, *workloads.FAMILY_NAMES]))
MATCHING_FAMILIES = [*FAMILIES, "plane_normal"]
SPARSE_FAMILIES = [*BASE_FAMILIES, "banded", "triangular"]


def compute_equal_counts(n: int, k: int) -> Ints:
    """Return counts that sum to n and differ by at most one."""
    return n // k + (np.arange(k) < n % k)


def _draw_true_labels(rng: Generator, n: int, k: int) -> Ints:
    return rng.permutation(n) % k


def make_costs(name: str, n: int, k: int, seed: int = 0) -> Floats:
    """Return the row-major n x k matrix of one of `BASE_FAMILIES`."""
    rng = np.random.default_rng(seed)
    columns = np.broadcast_to(np.arange(k), (n, k))
    return np.ascontiguousarray(BASE_FAMILIES[name](rng, _draw_true_labels(rng, n, k), columns, k))


def make_problem(name: str, n: int, k: int, seed: int = 0) -> workloads.Problem:
    """Return the costs of one of `FAMILIES`, and the keyword arguments of `assign`."""
    if name in BASE_FAMILIES:
        return make_costs(name, n, k, seed), {"counts": compute_equal_counts(n, k)}
    return workloads.make_problem(name, n, k, seed)


def make_sparse_problem(name: str, n: int, k: int, degree: int, seed: int = 0) -> tuple[Any, ...]:
    """Like `make_problem`, with at most `degree` entries a row, one of them in the true column.

    `line` and `banded` keep the neighboring columns, `triangular` random columns below the true
    one, and the others any random columns. `banded` and `triangular` have uniform costs.
    """
    rng = np.random.default_rng(seed)
    true_labels = _draw_true_labels(rng, n, k)
    if name in ("line", "banded"):
        columns = np.clip(true_labels - degree // 2, 0, k - degree)[:, None] + np.arange(degree)
    elif name == "triangular":
        others = rng.integers(true_labels[:, None] + 1, size=(n, degree - 1))
        columns = np.sort(np.column_stack([true_labels, others]))
    else:
        # Sorted draws plus 1, 2, 3, ... are distinct, and lie between 1 and k - 1.
        offsets = np.sort(rng.integers(k - degree + 1, size=(n, degree - 1))) + range(1, degree)
        columns = np.sort(np.column_stack([true_labels, (true_labels[:, None] + offsets) % k]))
    cost = BASE_FAMILIES.get(name, _draw_uniform)(rng, true_labels, columns, k)
    is_distinct = np.diff(columns, prepend=-1) > 0
    indptr = np.cumulative_sum(is_distinct.sum(axis=1), dtype=np.int32, include_initial=True)
    entries = cost[is_distinct], columns[is_distinct].astype(np.int32), indptr
    return sparse.csr_array(entries, shape=(n, k)), {"counts": compute_equal_counts(n, k)}


def make_matching(name: str, n: int, k: int, seed: int = 0) -> tuple[Any, bool]:
    """Return the arguments of `linear_sum_assignment`: an n x k matrix, and `maximize`."""
    if name == "plane_normal":
        points = np.random.default_rng(seed).normal(size=(n + k, 2))
        return cdist(points[:n], points[n:], "sqeuclidean"), False
    cost, arguments = make_problem(name, max(n, k), min(n, k), seed)
    if n < k:
        cost = cost.T.copy(order="C" if cost.flags.c_contiguous else "F")
    return cost, arguments.get("maximize", False)


def make_matching_batch(name: str, problem_count: int, n: int, k: int) -> tuple[Any, bool]:
    """Return independent matrices from `make_matching` along a leading axis, and `maximize`."""
    problems = [make_matching(name, n, k, seed) for seed in range(problem_count)]
    return np.stack([cost for cost, _ in problems]), problems[0][1]


def _draw_covariance(rng: Generator, dimension_count: int) -> Floats:
    factor = rng.normal(size=(dimension_count, dimension_count))
    return factor @ factor.T / dimension_count + np.eye(dimension_count)


def make_gaussians(k: int, dimension_count: int, seed: int = 0) -> list[Any]:
    """Return overlapping Gaussians, each with a full covariance of its own."""
    rng = np.random.default_rng(seed)
    if dimension_count == 1:
        return [stats.norm(j, rng.uniform(0.7, 1.3)) for j in range(k)]
    means = rng.normal(scale=2 / np.sqrt(dimension_count), size=(k, dimension_count))
    return [
        stats.multivariate_normal(mean, _draw_covariance(rng, dimension_count)) for mean in means
    ]


# Each family that the core evaluates natively, by a parameter `t` in [0, 10) and a location.
_DISTRIBUTIONS: dict[str, Callable[[float, int], Any]] = {
    "norm": lambda t, loc: stats.norm(loc + t, 1 + t / 10),
    "laplace": lambda t, loc: stats.laplace(loc + t, 1 + t / 10),
    "expon": lambda t, loc: stats.expon(loc, 1 + t),
    "gamma": lambda t, loc: stats.gamma(2 + t, loc, 1 + t / 10),
    "lognorm": lambda t, loc: stats.lognorm(0.5 + t / 20, loc, 1 + t),
    "t": lambda t, loc: stats.t(3 + t, loc + t),
    "poisson": lambda t, loc: stats.poisson(2 + 3 * t, loc),
    "bernoulli": lambda t, loc: stats.bernoulli((t + 0.5) / 11, loc),
    "binom": lambda t, loc: stats.binom(40, (t + 0.5) / 11, loc),
    "multinomial": lambda t, _: stats.multinomial(20, np.array([1 + t, 4, 11 - t, 4]) / 20),
    "multivariate_normal": lambda t, loc: stats.multivariate_normal(
        np.full(3, loc + t), np.eye(3) + (1 + t) / 10
    ),
}
DISTRIBUTION_FAMILIES = [
    name + variant
    for name in _DISTRIBUTIONS
    for variant in ("", "_equal", "_shifted")
    if name + variant != "multinomial_shifted"
]


def make_distributions(name: str, k: int) -> list[Any]:
    """Return k distributions that differ in shape, are all equal, or differ only in location."""
    family, _, variant = name.rpartition("_")
    if variant == "equal":
        return [_DISTRIBUTIONS[family](1, 0) for _ in range(k)]
    if variant == "shifted":
        return [_DISTRIBUTIONS[family](1, j) for j in range(k)]
    return [_DISTRIBUTIONS[name](10 * j / k, 0) for j in range(k)]


def draw_observations(distributions: list[Any], counts: Ints, seed: int = 0) -> NDArray[Any]:
    """Return shuffled observations, `counts[j]` of them from the j-th distribution."""
    rng = np.random.default_rng(seed)
    pairs = zip(distributions, counts, strict=True)
    draws = np.concatenate([each.rvs(size=count, random_state=rng) for each, count in pairs])
    return draws[rng.permutation(len(draws))]


def make_blobs(n: int, dimension_count: int, k: int, seed: int = 0) -> Floats:
    """Return overlapping clusters of unequal sizes, so that limits near n / k bind."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(scale=max(0.5, 3 / np.sqrt(dimension_count)), size=(k, dimension_count))
    true_labels = rng.choice(k, size=n, p=rng.dirichlet(np.full(k, 2.0)))
    return centers[true_labels] + rng.normal(size=(n, dimension_count))
