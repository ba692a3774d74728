"""Time a call: the best of several runs, in a forked process that a timeout can stop."""

import math
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import memory

#: A call is repeated for this long, and at least once.
REPEAT_DURATION_SECONDS = 0.02
#: A call that takes longer than this is not repeated.
MAX_REPEATED_SECONDS = 0.3
#: Faster calls are timed in groups that take this long.
MIN_SAMPLE_SECONDS = 1e-3


@dataclass(frozen=True)
class Job:
    """A call to time, and a function that summarizes its result outside the timed region."""

    run: Callable[[], Any]
    summarize: Callable[[Any], Any] = lambda _: None


#: Prepares the inputs of a job, outside the timed region.
type JobFactory = Callable[[], Job]


@dataclass(frozen=True)
class Timing:
    """The time of a job. After a timeout, `seconds` is a lower bound and `summary` is None."""

    name: str
    seconds: float
    summary: Any = None
    timed_out: bool = False
    #: The growth of the peak resident size during the first run, if it was measured.
    peak_bytes: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {'> ' * self.timed_out}{self.seconds * 1e3:.4g} ms"


class JobError(RuntimeError):
    """A job raised an exception, or its process died."""


def time_call(run: Callable[[], Any]) -> float:
    """Return the best time of `run` in this process."""
    return _repeat_call(run, _time_sample(run, 1)[0])


def time_job(
    name: str,
    build_job: JobFactory,
    timeout: float,
    *,
    build_warm_up: JobFactory | None = None,
    measure_memory: bool = False,
) -> Timing:
    """Time a job in a child process, which is killed if the first run exceeds `timeout` seconds."""

    def run_child(connection: Connection) -> None:
        try:
            if build_warm_up is not None:
                build_warm_up().run()
            job = build_job()
            baseline_bytes = memory.reset_peak() if measure_memory else None
            connection.send("started")
            first_seconds, result = _time_sample(job.run, 1)
            peak_bytes = baseline_bytes and memory.read_peak_bytes() - baseline_bytes
            connection.send("finished the first run")
            seconds = _repeat_call(job.run, first_seconds)
            connection.send(Timing(name, seconds, job.summarize(result), peak_bytes=peak_bytes))
        except Exception as error:
            connection.send(JobError(f"{name} raised {error!r}"))

    def receive_message() -> Any:
        try:
            message = receiver.recv()
        except EOFError:
            raise JobError(f"the process of {name} died") from None
        if isinstance(message, JobError):
            raise message
        return message

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=run_child, args=(sender,))
    child.start()
    sender.close()
    try:
        receive_message()
        if not receiver.poll(timeout):
            return Timing(name, timeout, timed_out=True)
        receive_message()
        timing: Timing = receive_message()
    finally:
        child.kill()
        child.join()
    return timing


def _time_sample(run: Callable[[], Any], call_count: int) -> tuple[float, Any]:
    start = time.perf_counter()
    for _ in range(call_count):
        result = run()
    return (time.perf_counter() - start) / call_count, result


def _repeat_call(run: Callable[[], Any], first_seconds: float) -> float:
    best_seconds = first_seconds
    deadline = time.perf_counter() + REPEAT_DURATION_SECONDS
    while first_seconds < MAX_REPEATED_SECONDS and time.perf_counter() < deadline:
        call_count = math.ceil(MIN_SAMPLE_SECONDS / best_seconds)
        best_seconds = min(best_seconds, _time_sample(run, call_count)[0])
    return best_seconds
