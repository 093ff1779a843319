"""Map a function over many items, with a worker process for each core."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any
lazy import logging
lazy import multiprocessing
lazy import signal
lazy from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor

lazy import loky  # type: ignore[import-untyped]

from vfr.core.errors import VfrError

_CHUNK_SECONDS = 0.04
_PARENT_POLL_SECONDS = 0.1
# The minimum remaining work that outweighs the cost of forking workers, and of starting new interpreters.
_MIN_FORK_SECONDS = 0.1
_MIN_SPAWN_SECONDS = 2


def map_chunk[T, R](function: Callable[[T], R], chunk: Sequence[T]) -> list[R]:
    """Apply `function` to each item of `chunk`."""
    return [function(item) for item in chunk]


def iter_ordered_results[T, R](
    submit: Callable[[T], Callable[[], list[R]]], chunks: Iterable[T], window: int
) -> Iterator[R]:
    """Yield results in order, at most `window` chunks ahead. `submit` returns a blocking result getter."""
    pending_results: deque[Callable[[], list[R]]] = deque()
    for chunk in chunks:
        pending_results.append(submit(chunk))
        if len(pending_results) > window:
            yield from pending_results.popleft()()
    while pending_results:
        yield from pending_results.popleft()()


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def is_fork_safe() -> bool:
    """Return whether the kernel reports that this process has exactly one thread.

    A forked child inherits the locks and thread pools of other threads without the threads, and deadlocks on
    them. `threading` does not count native threads, such as those of the `shacl` engine, RocksDB or OpenBLAS.
    """
    try:
        return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return False


def create_worker_pool(size: int, *, fork: bool = False, preload: str = __name__) -> Executor:
    """Create a pool of `size` processes that exit with this one. Each imports the module `preload` first.

    With `fork`, workers are forked if that is safe, and the caller must submit work before it starts a
    thread. The first `submit` forks every worker, before the executor starts its own threads.
    """
    options: dict[str, Any] = {"initializer": _initialize_worker, "initargs": (os.getpid(), preload)}
    if fork and is_fork_safe():
        return ProcessPoolExecutor(size, multiprocessing.get_context("fork"), **options)
    # Unlike multiprocessing's spawn, loky never re-executes the caller's script.
    pool: Executor = loky.ProcessPoolExecutor(size, **options)
    return pool


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield the results in the order of `items`. Raises VfrError if a worker dies."""
    available_cores = get_core_count()
    elapsed_seconds = 0.0
    for index, item in enumerate(items):
        start_time = time.perf_counter()
        result = function(item)
        elapsed_seconds += time.perf_counter() - start_time if index else 0  # the first includes imports
        yield result
        remaining_count, seconds_per_item = len(items) - index - 1, elapsed_seconds / max(index, 1)
        if (
            available_cores > 1
            and remaining_count > 1
            and elapsed_seconds > _CHUNK_SECONDS
            and _is_pool_worthwhile(seconds_per_item * remaining_count)
        ):
            yield from _map_in_pool(
                function,
                items[-remaining_count:],
                max(1, int(_CHUNK_SECONDS / seconds_per_item)),
                available_cores,
            )
            return


def _is_pool_worthwhile(remaining_seconds: float) -> bool:
    return remaining_seconds > _MIN_SPAWN_SECONDS or (
        remaining_seconds > _MIN_FORK_SECONDS and is_fork_safe()
    )


def _map_in_pool[T, R](
    function: Callable[[T], R], items: Sequence[T], chunk_size: int, max_workers: int
) -> Iterator[R]:
    if multiprocessing.current_process().daemon:  # a daemon process cannot have children
        yield from map(function, items)
        return
    chunks = [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]
    worker_count = min(max_workers, len(chunks))
    logging.getLogger(__name__).debug("distributing %d items among %d workers", len(items), worker_count)
    try:
        with create_worker_pool(worker_count, fork=True) as pool:
            yield from iter_ordered_results(
                lambda chunk: pool.submit(map_chunk, function, chunk).result, chunks, 3 * worker_count
            )
    except BrokenExecutor:
        raise VfrError(
            "a worker process died, perhaps for lack of memory, so the work is not complete"
        ) from None


def _initialize_worker(parent_pid: int, preload: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    if os.name == "posix":  # elsewhere, getppid() does not change when the parent exits
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    import_module(preload)


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when process `parent_pid` exits. An orphaned worker would block forever, and keep stdout open."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
