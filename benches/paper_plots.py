"""Redraw the three plots that reproduce the paper, into docs/images.

Name some of exactness, running_time and mismatch to redraw only those.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import families
import numpy as np
from families import Floats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import integrate, optimize, stats
from timing import time_call

import quotamatch as qm
from quotamatch.paper import sample_graph, solve_graph
from quotamatch.stats import error_bounds, simulate

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "images"
# Timing stops after the first size that takes this long.
MAX_SECONDS = 1.5
FIT_POINT_COUNT = 4


def _is_draw_exact(k: int, n: int, degree: int, seed: int) -> bool:
    graph = sample_graph([n] * k, degree=degree, seed=seed)
    try:
        return solve_graph(families.make_costs("paper", k * n, k, seed), graph).optimal
    except qm.InfeasibleError:
        return False


def plot_exactness(axes: Axes, k: int = 4, trials: int = 100) -> None:
    degrees, fine_degrees = range(2, 15), np.linspace(2, 14, 200)
    for n in (25, 100, 400):
        fractions = [
            np.mean([_is_draw_exact(k, n, degree, seed) for seed in range(trials)])
            for degree in degrees
        ]
        (points,) = axes.plot(degrees, fractions, "o", label=f"n = {n}")
        axes.plot(
            fine_degrees, np.exp(-k * n * (1 - fine_degrees / n) ** n), color=points.get_color()
        )
    axes.plot([], [], color="grey", label="predicted:\n$\\exp(-kn(1 - d/n)^n)$")
    axes.set(
        title=f"How often one draw is exact (k = {k}, {trials} trials a point)",
        xlabel="degree d: edges from a row to each category",
        ylabel="share of draws that are optimal",
    )


def _prepare_method(name: Any) -> Callable[[Floats, int], Callable[[], object]]:
    return lambda cost, n: partial(qm.assign, cost, n, method=name)


def _prepare_scipy(cost: Floats, n: int) -> Callable[[], object]:
    return partial(optimize.linear_sum_assignment, np.repeat(cost, n, axis=1))


def plot_running_time(axes: Axes, k: int = 4) -> None:
    # The name, the paper's bound, the call, and the largest n that fits in memory.
    for name, bound, prepare, max_n in [
        ("SciPy on copied columns", "$n^3$", _prepare_scipy, 3_200),
        ('method="dense"', "$n^3$", _prepare_method("dense"), 3_200),
        ('method="sparsified"', "$n^2 \\log n$", _prepare_method("sparsified"), 25_600),
        ('method="auto"', "none", _prepare_method("auto"), 409_600),
    ]:
        sizes, seconds, n = [], [0.0], 25
        while n <= max_n and seconds[-1] < MAX_SECONDS:
            sizes.append(n)
            run = prepare(families.make_costs("paper", k * n, k), n)
            seconds.append(time_call(run))
            n *= 2
        tail = np.log(sizes[-FIT_POINT_COUNT:]), np.log(seconds[-FIT_POINT_COUNT:])
        label = f"{name}\nfitted $n^{{{np.polyfit(*tail, 1)[0]:.2f}}}$; paper's bound: {bound}"
        axes.loglog(sizes, seconds[1:], "o-", label=label)
    axes.set(
        title=f"Time to solve (k = {k}; exponents from the last {FIT_POINT_COUNT} points)",
        xlabel="n: rows per category",
        ylabel="seconds",
    )


def _compute_limit_mismatch(k: int, eta: float) -> float:
    def integrand(z: float) -> float:
        return float(stats.norm.pdf(z) * -np.expm1((k - 1) * stats.norm.logcdf(z + eta)))

    return float(integrate.quad(integrand, -15, 15, epsabs=0)[0])


def plot_mismatch(axes: Axes, k: int = 10, observation_count: int = 1_000_000) -> None:
    etas = np.linspace(0.5, 6.5, 25)
    models = [[stats.multivariate_normal(mean) for mean in eta * np.eye(k)] for eta in etas]
    for n, marker in [(1, "^"), (10, "s"), (1_000, "o")]:
        runs = [simulate(model, n, trials=observation_count // (n * k)) for model in models[1::2]]
        means = np.array([run.mismatch.mean() for run in runs])
        is_nonzero = means > 0
        axes.plot(etas[1::2][is_nonzero], means[is_nonzero], marker, label=f"simulated, n = {n:,}")
    axes.plot(etas, [_compute_limit_mismatch(k, eta) for eta in etas], "k", label="large-n limit")

    bounds = [error_bounds(model, 1, draws=400_000) for model in models]
    first = [each.centred_maximum / each.least_separation for each in bounds]
    axes.plot(etas, first, "C3", label="first bound")
    axes.plot(etas, [each.mismatch for each in bounds], "C4", label="second bound")
    rate = np.log(k) / etas
    axes.plot(etas, rate, "C3--", label="paper's rate $\\log k / \\eta$")
    axes.plot(etas, rate**2, "C4--", label="paper's rate $(\\log k / \\eta)^2$")
    axes.set(
        title=f"Wrong labels among {k} Gaussians (rates drawn with constant 1)",
        xlabel="separation $\\eta$",
        ylabel="expected mismatch fraction",
        yscale="log",
        ylim=(1e-6, 3),
    )


PLOTS: dict[str, Callable[[Axes], None]] = {
    "exactness": plot_exactness,
    "running_time": plot_running_time,
    "mismatch": plot_mismatch,
}


def main() -> None:
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or PLOTS:
        figure = Figure(figsize=(8.5, 4.2), layout="constrained")
        axes = figure.subplots()
        PLOTS[name](axes)
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, labelspacing=0.9)
        path = OUTPUT_DIRECTORY / f"paper-{name.replace('_', '-')}.png"
        figure.savefig(path, dpi=110)
        print(path)


if __name__ == "__main__":
    main()
