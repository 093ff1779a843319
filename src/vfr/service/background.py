"""Each process's background tasks: poll the ledger, sync the queue, and send notices."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from vfr.core.errors import VfrError
from vfr.service.api.changes import ChangeWatcher
from vfr.service.notices import Notifier
from vfr.service.queue.follower import Follower

logger = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 0.1
_SYNC_INTERVAL_SECONDS = 0.5
_NOTIFY_INTERVAL_SECONDS = 3.0
_ERROR_BACKOFF_SECONDS = 5.0


@asynccontextmanager
async def run_background_tasks(
    change_watcher: ChangeWatcher, follower: Follower, notifiers: Sequence[Notifier]
) -> AsyncIterator[None]:
    """Run the background tasks until the context exits."""
    # The default executor is so small that a few slow notices would block commits.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32 + len(notifiers)))
    recent_entry_numbers = deque([change_watcher.last_entry_number], 3)

    async def sync_queue() -> bool:
        # Lag by one second, so that other processes have inserted the rows of the runs that they stored.
        is_behind = await asyncio.to_thread(follower.sync_batch, recent_entry_numbers[0])
        if not is_behind:
            recent_entry_numbers.append(change_watcher.last_entry_number)
        return is_behind

    async def send_notice(notifier: Notifier) -> bool:
        await asyncio.to_thread(notifier.send_notice, time.time())
        return False

    coroutines = [
        _run_periodically("poll the ledger", change_watcher.poll_entries, _POLL_INTERVAL_SECONDS),
        _run_periodically("sync the queue", sync_queue, _SYNC_INTERVAL_SECONDS),
        *(
            _run_periodically("send a notice", partial(send_notice, notifier), _NOTIFY_INTERVAL_SECONDS)
            for notifier in notifiers
        ),
    ]
    tasks = list(map(asyncio.create_task, coroutines))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _run_periodically(
    description: str, step: Callable[[], Awaitable[bool]], interval_seconds: float
) -> None:
    """Call `step` forever, logging its errors. Sleep between calls unless it returns True (work remains)."""
    while True:
        try:
            if not await step():
                await asyncio.sleep(interval_seconds)
        except Exception as error:
            logger.error("could not %s: %s", description, error, exc_info=not isinstance(error, VfrError))
            await asyncio.sleep(_ERROR_BACKOFF_SECONDS)
