"""What the suites share: the selection of inputs, the timing of quotamatch, and of its peers."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from peers import Peers
from report import Measurement, Row, Table
from timing import Job, JobError, Timing, time_job

import quotamatch as qm

type Shape = tuple[int, ...]

#: The first run of a peer is not stopped sooner than this, however fast the others were.
MIN_TIMEOUT_SECONDS = 0.05
#: After a preliminary round on a small input, a peer must be within this factor of the fastest.
FINALIST_FACTOR = 1.2
#: Relative to the total: how much better than ours a peer's may be, and how much worse.
ROUNDING_TOLERANCE, PEER_TOLERANCE = 1e-9, 1e-6
_WARM_UP_COSTS = np.random.default_rng(0).random((40_000, 10))


@dataclass(frozen=True)
class Options:
    """The command line. Empty `shapes` and `families` select each suite's own."""

    shapes: tuple[Shape, ...]
    families: tuple[str, ...]
    thorough: bool
    timeout: float
    peer_timeout: float

    def select_shapes(self, default_shapes: Sequence[Shape]) -> Sequence[Shape]:
        if not self.shapes:
            return default_shapes
        return [shape for shape in self.shapes if len(shape) == len(default_shapes[0])]

    def measure_rows(
        self,
        table: Table,
        default_shapes: Sequence[Shape],
        families: Iterable[str],
        measure: Callable[..., Measurement | None],
        format_work: Callable[[Shape], str] | None = None,
    ) -> Iterator[Row]:
        """Yield a row for each shape, with `measure(family, *shape)` for each selected family."""
        selected = [family for family in families if family in (self.families or [family])]
        for shape in self.select_shapes(default_shapes):
            work, measurements = (format_work or format_shape)(shape), {}
            for family in selected:
                if (measurement := measure(family, *shape)) is not None:
                    measurements[family] = measurement
                    log_message(
                        f"{work}, {family}: {measurement.format(table.unit)}; {measurement.note}"
                    )
            if measurements:
                yield Row(table, work, measurements)

    def time_quotamatch(
        self,
        call: Callable[..., Any],
        summarize: Callable[[Any], Any],
        measure_memory: bool = False,
    ) -> tuple[Timing, Timing]:
        """Time `call` with its default arguments, and with `threads=1`."""
        ours = self.time_own_job("ours", Job(call, summarize), measure_memory)
        if ours.timed_out:  # One thread would time out too.
            return ours, replace(ours, name="one thread")
        return ours, self.time_own_job("one thread", Job(partial(call, threads=1), summarize))

    def time_own_job(self, name: str, job: Job, measure_memory: bool = False) -> Timing:
        """Time a call of quotamatch, after a solve that loads its code and starts its threads."""
        warm_up = partial(Job, partial(qm.assign, _WARM_UP_COSTS))
        return time_job(
            name, lambda: job, self.timeout, build_warm_up=warm_up, measure_memory=measure_memory
        )

    def time_peers(
        self, peers: Peers, warm_ups: Peers, optimum: float | None, slack: float = 1.0
    ) -> dict[str, Timing]:
        """Time each peer after its warm-up, with a timeout of `slack` times the best so far.

        A peer is left out if it fails, or if its rounding of the costs misses the `optimum`.
        """
        timings, timeout = {}, self.peer_timeout
        for name, build_job in peers.items():
            try:
                timing = time_job(name, build_job, timeout, build_warm_up=warm_ups[name])
            except JobError as error:
                log_message(f"  excluded: {error}")
                continue
            if not check_total(timing, optimum):
                log_message(f"  excluded: {name} has total {timing.summary}, not {optimum}")
                continue
            timings[name] = timing
            timeout = min(timeout, max(slack * timing.seconds, MIN_TIMEOUT_SECONDS))
        return timings

    def select_finalists(self, small_peers: Peers, warm_ups: Peers) -> list[str]:
        """Return the fastest peer on a small input, and the second if it is close."""
        timings = self.time_peers(small_peers, warm_ups, None, slack=1.5 * FINALIST_FACTOR)
        ranking = sorted(timings.values(), key=attrgetter("seconds", "timed_out"))
        limit = FINALIST_FACTOR * ranking[0].seconds
        return [each.name for each in ranking[:2] if each.seconds <= limit]


def find_fastest(timings: Iterable[Timing]) -> Timing | None:
    return min(timings, key=attrgetter("seconds", "timed_out"), default=None)


def check_total(peer: Timing, optimum: float | None) -> bool:
    """Return whether a peer reached `optimum` or timed out. Raise if its total is lower."""
    if optimum is None or peer.timed_out:
        return True
    excess = (peer.summary - optimum) / max(1.0, abs(optimum))
    if excess < -ROUNDING_TOLERANCE and math.isfinite(excess):
        raise RuntimeError(f"our total is {optimum}, but {peer.name} found {peer.summary}")
    return bool(abs(excess) <= PEER_TOLERANCE)


def format_shape(shape: Shape) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def format_batch_shape(shape: Shape) -> str:
    return f"{shape[0]:,} of {format_shape(shape[1:])}"


def log_message(message: str) -> None:
    print(f"  {message}", file=sys.stderr, flush=True)
