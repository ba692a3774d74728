"""Ctrl-C at a chosen poll of one call of the core."""

import signal
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from types import FrameType
from typing import Any

#: The period of the signal in seconds. The core polls no more often, so each poll finds a signal.
SIGNAL_PERIOD = 0.05
#: The most processor time, in seconds, that the calling thread may use without a poll or a return.
MAX_UNRESPONSIVE_TIME = 0.5


def interrupt_at_poll(call: Callable[[], object], poll_count: int) -> bool:
    """Raise `KeyboardInterrupt` once a call of the core has polled that often. Return if one did.

    Signals that arrive during a native call run their handler once, after it returns, unless it
    polls. So neither a fast call, nor many of them, nor one that never polls reaches a count of 2.
    """
    poll_times: list[float] | None = None
    interrupted_times: list[float] = []

    def track_core_calls(frame: FrameType, event: str, function: Any) -> None:
        nonlocal poll_times
        if event.startswith("c_") and _is_in_core(function):
            poll_times = [time.thread_time()] if event == "c_call" else None

    def count_poll(signal_number: int, frame: FrameType | None) -> None:
        if poll_times is not None and not interrupted_times:
            poll_times.append(time.thread_time())
            if len(poll_times) > poll_count:
                interrupted_times.extend(poll_times)
                raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGALRM, count_poll)
    signal.setitimer(signal.ITIMER_REAL, SIGNAL_PERIOD, SIGNAL_PERIOD)
    sys.setprofile(track_core_calls)
    try:
        call()
    except KeyboardInterrupt:
        times = [*interrupted_times, time.thread_time()]
        assert max(end - start for start, end in pairwise(times)) < MAX_UNRESPONSIVE_TIME, times
        return True
    finally:
        sys.setprofile(None)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert not interrupted_times, "the call discarded the KeyboardInterrupt"
    return False


def _is_in_core(function: Any) -> bool:
    module = function.__module__ or type(function.__self__).__module__
    return module in ("_core", "quotamatch._core")
