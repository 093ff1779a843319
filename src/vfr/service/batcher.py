"""Batch concurrent requests, so that they share one query or one fsync."""

import asyncio
from collections.abc import Callable, Sequence


class Batcher[T, R]:
    """Calls `process_batch` in a thread, on up to `max_batch_size` items submitted during earlier calls."""

    def __init__(
        self, process_batch: Callable[[list[T]], Sequence[R]], max_batch_size: int, max_concurrency: int = 1
    ) -> None:
        self._process_batch, self._max_batch_size, self._max_concurrency = (
            process_batch,
            max_batch_size,
            max_concurrency,
        )
        self._pending: list[tuple[T, asyncio.Future[R]]] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def submit_item(self, item: T) -> R:
        """Return the result for `item` from a batch that starts after this call, or raise its exception."""
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._pending.append((item, future))
        self._tasks = [task for task in self._tasks if not task.done()]
        if len(self._tasks) < self._max_concurrency:
            self._tasks.append(asyncio.create_task(self._process_pending_items()))
        return await future

    async def _process_pending_items(self) -> None:
        while batch := self._pending[: self._max_batch_size]:
            del self._pending[: self._max_batch_size]
            try:
                results = await asyncio.to_thread(self._process_batch, [item for item, _ in batch])
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
