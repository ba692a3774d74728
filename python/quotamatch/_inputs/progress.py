"""The optional progress bar."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

#: Takes the amount of work finished since its last call. None if there is no bar.
type ProgressCallback = Callable[[int], object] | None


def open_progress_bar(total: int | None, unit: str, enabled: bool) -> AbstractContextManager[Any]:
    """Return a context manager that yields a tqdm bar, or None unless `enabled`."""
    if not enabled:
        return nullcontext()
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError(
            "a progress bar needs tqdm: pip install 'quotamatch[progress]'"
        ) from error
    # Without `miniters=0`, tqdm skips updates that do not advance the count.
    bar: AbstractContextManager[Any] = tqdm(total=total, unit=unit, miniters=0)
    return bar


@contextmanager
def track_rows(row_count: int) -> Iterator[ProgressCallback]:
    """Show the rows that a solve scans. There is no total, as the number of scans is unknown."""
    with open_progress_bar(None, "row", True) as bar:
        yield bar.update
        # The core calls back at intervals, so a small solve never does.
        bar.update(max(row_count - bar.n, 0))


@contextmanager
def track_problems(problem_count: int) -> Iterator[ProgressCallback]:
    """Show the problems that a batch has finished."""
    with open_progress_bar(problem_count, "problem", True) as bar:
        # A problem that needs extended precision can be counted twice.
        yield lambda finished_count: bar.update(min(finished_count, problem_count - bar.n))
        bar.update(problem_count - bar.n)
