"""Progress reporting. The callback is in a context variable, so no function has to pass it on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ProgressCallback = Callable[[int, int], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def observe_progress(callback: ProgressCallback) -> Iterator[None]:
    """Receive the progress of every long operation that this thread or task runs inside the block.

    Args:
        callback: Called with the number of completed items and the total. An operation with several
            phases counts each from the start.
    """
    with _callback.set(callback):
        yield


def report_progress(completed_count: int, total_count: int) -> None:
    """Call the current progress callback, if there is one."""
    if callback := _callback.get():
        callback(completed_count, total_count)


def iter_with_progress[T](results: Iterable[T], total_count: int) -> Iterator[T]:
    """Yield `results` unchanged, and report progress for each."""
    for completed_count, result in enumerate(results, 1):
        report_progress(completed_count, total_count)
        yield result
