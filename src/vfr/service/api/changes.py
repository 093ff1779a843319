"""Wake long-poll requests when their run changes, whichever process or command changed it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from vfr.ledger.store import Store

_ENTRY_BATCH_SIZE = 4096


class ChangeWatcher:
    """Polls the ledger once for all of a process's long-poll requests."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._events_by_key: dict[str, set[asyncio.Event]] = {}
        self.last_entry_number = store.sync_entries()
        """The number of the last entry."""

    @contextmanager
    def watch_run(self, key: str) -> Iterator[asyncio.Event]:
        """Yield an event that is set whenever the run with `key` changes. Read the run inside the context."""
        events, change_event = self._events_by_key.setdefault(key, set()), asyncio.Event()
        events.add(change_event)
        try:
            yield change_event
        finally:
            events.remove(change_event)
            if not events:
                del self._events_by_key[key]

    async def poll_entries(self) -> bool:
        """Read one batch of new entries, and return whether more may remain."""
        entries = await asyncio.to_thread(
            self._store.list_entries_after, self.last_entry_number, _ENTRY_BATCH_SIZE
        )
        for entry in entries:
            self.last_entry_number = entry.number
            for change_event in self._events_by_key.get(entry.metadata.key, ()):
                change_event.set()
        return len(entries) == _ENTRY_BATCH_SIZE
