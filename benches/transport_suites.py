"""The suites for rows with weights: `solve_transport` on tall costs, and `emd` on square ones."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import attrgetter
from typing import Any

import families
import numpy as np
import ot
from families import Floats
from harness import Options, check_total
from numpy.random import Generator
from peers import MAX_ITERATIONS
from report import Measurement, Row, Table
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_images
from suites import time_fastest_transport_peer
from timing import Job, time_job

import quotamatch as qm

type Histograms = tuple[Floats, Floats, Floats]

#: The flow solvers need integer weights, so log-normal ones are rounded at this scale.
WEIGHT_SCALE = 1000
#: The families that run by default. `--family` selects any of `families.FAMILIES`.
TALL_FAMILIES = ["uniform", "plane"]
MIN_POT_TIMEOUT = 4.0


@cache
def _load_photographs() -> list[Any]:
    return load_sample_images().images


def _draw_images(n: int, rng: Generator, metric: str = "sqeuclidean") -> Histograms:
    """The brightness of two photographs on a square grid of about n pixels."""
    side = math.isqrt(n)
    step = min(_load_photographs()[0].shape[:2]) // side
    crops = (image[: side * step, : side * step] for image in _load_photographs())
    a, b = (crop.reshape(side, step, side, -1).mean(axis=(1, 3)).ravel() for crop in crops)
    pixels = np.indices((side, side)).reshape(2, -1).T
    return a, b, cdist(pixels, pixels, metric)


def _draw_colors(n: int, rng: Generator) -> Histograms:
    colors = (rng.choice(image.reshape(-1, 3), n) / 255 for image in _load_photographs())
    return np.ones(n), np.ones(n), cdist(*colors, "sqeuclidean")


def _draw_points(n: int, rng: Generator, dimension_count: int) -> Histograms:
    shape = n, dimension_count
    cost = cdist(rng.normal(size=shape), rng.uniform(0, 2, shape), "sqeuclidean")
    return rng.lognormal(size=n), rng.lognormal(size=n), cost


HISTOGRAM_FAMILIES: dict[str, Callable[[int, Generator], Histograms]] = {
    "images": _draw_images,
    "images_euclidean": partial(_draw_images, metric="euclidean"),
    "colors": _draw_colors,
    "points_2d": partial(_draw_points, dimension_count=2),
    "points_10d": partial(_draw_points, dimension_count=10),
}


def make_histograms(family: str, n: int) -> Histograms:
    """Return the arguments of `emd`. A family of costs gets log-normal weights on both sides."""
    rng = np.random.default_rng(0)
    if family in HISTOGRAM_FAMILIES:
        a, b, cost = HISTOGRAM_FAMILIES[family](n, rng)
    else:
        scores, arguments = families.make_problem(family, n, n)
        cost = np.array(-scores if arguments.get("maximize") else scores, np.float64, order="C")
        a, b, cost = rng.lognormal(size=n), rng.lognormal(size=n), cost - cost.min()
    return a / a.sum(), b / b.sum(), cost


def make_weighted_problem(family: str, n: int, k: int) -> tuple[Any, dict[str, Any]]:
    """Return a family's problem with log-normal weights, and its limits in proportion."""
    cost, arguments = families.make_problem(family, n, k)
    weights = np.ceil(WEIGHT_SCALE * np.random.default_rng(1).lognormal(size=n)).astype(np.int64)
    for name in arguments.keys() & {"counts", "min_counts", "max_counts"}:
        arguments[name] = arguments[name] * weights.sum() // n
    if "counts" in arguments:
        arguments["counts"][0] += weights.sum() - arguments["counts"].sum()
    return cost, arguments | {"weights": weights}


def run_transport_suite(options: Options) -> Iterator[Row]:
    title = "`solve_transport`, log-normal weights: speed-up over the fastest peer"
    table = Table(title, higher_is_better=True)

    def measure(family: str, n: int, k: int) -> Measurement | None:
        make_problem = partial(make_weighted_problem, family)
        cost, arguments = make_problem(n, k)
        solve = partial(qm.solve_transport, cost, **arguments)
        ours, one_thread = options.time_quotamatch(solve, attrgetter("total"))
        sign = -1 if arguments.get("maximize") else 1
        optimum = None if ours.timed_out else sign * ours.summary
        peer = time_fastest_transport_peer(options, make_problem, (n, k), optimum)
        return peer and table.compare(ours, peer, one_thread)

    names = families.FAMILIES if options.families else TALL_FAMILIES
    yield from options.measure_rows(table, [(100_000, 10), (100_000, 100)], names, measure)


def run_emd_suite(options: Options) -> Iterator[Row]:
    table = Table("`ot.emd`: speed-up over POT", higher_is_better=True)

    def measure(family: str, n: int, _: int) -> Measurement:
        a, b, cost = make_histograms(family, n)

        def build_job(emd: Callable[..., Floats]) -> Job:
            run = partial(emd, a, b, cost, MAX_ITERATIONS)
            return Job(run, lambda plan: float(plan[plan > 0] @ cost[plan > 0]))

        ours = options.time_own_job("ours", build_job(qm.ot.emd))
        warm_up = partial(Job, partial(ot.emd, [], [], np.eye(4)))
        timeout = max(options.peer_timeout, MIN_POT_TIMEOUT)
        peer = time_job("POT", partial(build_job, ot.emd), timeout, build_warm_up=warm_up)
        is_exact = check_total(peer, ours.summary)
        if not is_exact and family in HISTOGRAM_FAMILIES:
            raise RuntimeError(f"our total is {ours.summary}, but POT found {peer.summary}")
        return table.compare(ours, peer)

    names = [*HISTOGRAM_FAMILIES, *(families.FAMILIES if options.families else [])]
    shapes = [(n, n) for n in (10, 30, 100, 1024, 4096)]
    yield from options.measure_rows(table, shapes, names, measure)


TRANSPORT_SUITES = {"transport": run_transport_suite, "emd": run_emd_suite}
