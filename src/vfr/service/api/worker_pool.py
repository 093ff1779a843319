"""Worker processes for CPU-bound tasks, since the service's threads share one core."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future

from vfr.core.parallel import create_worker_pool

logger = logging.getLogger(__name__)


class WorkerPool:
    """Starts on first use. Until the workers are ready, tasks run in the caller's thread."""

    def __init__(self, worker_count: int, preload: str) -> None:
        self._worker_count, self._preload, self._lock = worker_count, preload, threading.Lock()
        self._startup: tuple[Executor, Future[None]] | None = None

    def run[R](self, task: Callable[[], R]) -> R:
        """Return the result of `task`, which must be picklable and idempotent."""
        with self._lock:
            if self._worker_count and not self._startup:
                pool = create_worker_pool(self._worker_count, preload=self._preload)
                self._startup = pool, pool.submit(_do_nothing)
            startup = self._startup
        try:
            if startup and startup[1].done():
                return startup[0].submit(task).result()
        except BrokenExecutor:
            logger.error("a decision worker process died: restarting the pool")
            with self._lock:
                self._startup = None if self._startup is startup else self._startup
        return task()

    def close(self) -> None:
        """Shut down the workers after their pending tasks finish."""
        if self._startup:
            self._startup[0].shutdown()


def _do_nothing() -> None:
    pass
