"""`KMeansConstrained` against scikit-learn's `KMeans` and the `k-means-constrained` package."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import k_means_constrained
import numpy as np
from families import Floats, make_blobs
from harness import Options
from report import Measurement, Row, Table
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image
from timing import Job, Timing, time_job

from quotamatch.cluster import KMeansConstrained

#: Seconds for one fit, if the command line gives fewer.
MIN_TIMEOUT = 8


def draw_separated(n: int, dimension_count: int, k: int) -> Floats:
    """Return distant groups of very unequal sizes, which the limits force clusters to span."""
    rng = np.random.default_rng(0)
    means = rng.normal(scale=10, size=(k // 2, dimension_count))
    shares = rng.dirichlet(np.ones(len(means)))
    return rng.choice(means, n, p=shares) + rng.normal(size=(n, dimension_count))


def draw_colors(n: int, dimension_count: int, k: int) -> Floats:
    """Return pixels of a photograph that ships with scikit-learn."""
    pixels = load_sample_image("china.jpg").reshape(-1, 3)[:, :dimension_count]
    return np.random.default_rng(0).permutation(pixels)[:n].astype(np.float64)


def draw_binary(n: int, dimension_count: int, k: int) -> Floats:
    return (np.random.default_rng(0).random((n, dimension_count)) < 0.3).astype(np.float64)


def draw_zero_inflated(n: int, dimension_count: int, k: int) -> Floats:
    """Return points of which 60% are the origin."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, dimension_count)) * (rng.random((n, 1)) < 0.4)


FAMILIES: dict[str, Callable[[int, int, int], Floats]] = {
    "blobs": make_blobs,
    "separated": draw_separated,
    "colors": draw_colors,
    "binary": draw_binary,
    "zero_inflated": draw_zero_inflated,
}
_BLOB_SHAPES = [(200_000, d, k) for d, k in [(2, 10), (2, 256), (32, 64), (128, 10), (128, 256)]]
#: The iteration count, the families and the shapes of each comparison with `KMeans`.
CASES = [
    (30, ["blobs"], _BLOB_SHAPES),
    (30, ["colors"], [(200_000, 3, 64)]),
    (30, ["separated"], [(200_000, 8, 64)]),
    (5, ["blobs"], [(50_000, 128, 1024)]),
    (5, ["binary", "zero_inflated"], [(50_000, 16, 100)]),
]


def run_cluster_suite(options: Options) -> Iterator[Row]:
    options = replace(options, timeout=max(options.timeout, MIN_TIMEOUT))
    title = "`KMeansConstrained`, N x d x k: {}".format
    table = Table(title("speed-up over `k-means-constrained`"), higher_is_better=True)
    measure = partial(_compare_fits, options, table, k_means_constrained.KMeansConstrained, 30)
    yield from options.measure_rows(table, [(23_000, 50, 10), (500, 2, 5)], ["blobs"], measure)
    for max_iter, families, shapes in CASES:
        table = Table(title(f"time of {max_iter} iterations over `KMeans`"))
        measure = partial(_compare_fits, options, table, KMeans, max_iter)
        yield from options.measure_rows(table, shapes, families, measure)


def _compare_fits(
    options: Options, table: Table, peer_class: type, max_iter: int, family: str, *shape: int
) -> Measurement:
    """Time both estimators. They are local searches, so the note compares their inertias."""
    points, k = FAMILIES[family](*shape), shape[-1]

    def time_fit(name: str, estimator_class: type) -> Timing:
        job = Job(partial(fit_clusters, estimator_class, points, k, max_iter), _summarize_fit)
        warm_up = Job(partial(fit_clusters, estimator_class, points[:2500], 5, 1))
        return time_job(name, lambda: job, options.timeout, build_warm_up=lambda: warm_up)

    ours, peer = time_fit("ours", KMeansConstrained), time_fit(peer_class.__name__, peer_class)
    measurement = table.compare(ours, peer)
    return replace(measurement, note=f"{measurement.note}; {ours.summary} against {peer.summary}")


def fit_clusters(estimator_class: type, points: Floats, k: int, max_iter: int) -> Any:
    """Fit from the first k points. Sizes are within 10% of the mean, except for `KMeans`."""
    mean_size = len(points) // k
    limits = {"size_min": mean_size * 9 // 10, "size_max": max(mean_size * 11 // 10, mean_size + 1)}
    parameters = {"init": points[:k], "n_init": 1, "max_iter": max_iter, "tol": 0.0}
    parameters |= {} if estimator_class is KMeans else limits
    return estimator_class(n_clusters=k, **parameters).fit(points)


def _summarize_fit(model: Any) -> str:
    """Check the sizes of the clusters, and describe the result."""
    sizes = np.bincount(model.labels_, minlength=model.n_clusters)
    if (
        not isinstance(model, KMeans)
        and (sizes != sizes.clip(model.size_min, model.size_max)).any()
    ):
        raise RuntimeError(f"the sizes range from {sizes.min()} to {sizes.max()}")
    return f"inertia {model.inertia_:.6g} in {model.n_iter_} iterations"
