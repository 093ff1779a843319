"""Keep the queue's tables in sync with the ledger, whichever process writes to it."""

import logging
import threading
from collections import deque
from collections.abc import Sequence

from vfr.core.errors import LedgerError, RunErasedError
from vfr.core.progress import report_progress
from vfr.ledger.entry import Entry
from vfr.ledger.loading import load_latest
from vfr.ledger.store import Store
from vfr.ledger.stored_run import LoadedRun, StoredRun, map_runs
from vfr.service.queue.rows import RunRows
from vfr.service.state.database import Sql, StateDatabase, format_placeholders, insert_rows
from vfr.track.file import TrackFile

logger = logging.getLogger(__name__)
ENTRY_BATCH_SIZE = 512


class Follower:
    """Safe in any number of processes: a run's rows are replaced only by those of a later entry."""

    def __init__(self, store: Store, database: StateDatabase) -> None:
        self._store, self._database = store, database
        self._cached_rows: deque[RunRows] = deque()
        self._lock = threading.Lock()

    def cache_rows(self, rows: RunRows) -> None:
        """Cache the `rows` of a run that this process just stored, to avoid reading the run back."""
        self._cached_rows.append(rows)

    def sync_batch(self, max_entry_number: int | None = None) -> bool:
        """Apply one batch of new entries, up to `max_entry_number`. Return whether more may remain."""
        with self._lock:
            self._flush_cached_rows()
            [(synced_entry, synced_digest)] = self._database.query(
                "SELECT followed, followed_digest FROM service"
            )
            entries = self._store.list_entries_after(max(synced_entry - 1, 0), ENTRY_BATCH_SIZE)
            is_full = len(entries) == ENTRY_BATCH_SIZE
            if synced_entry and not (entries and entries.pop(0).digest == synced_digest):
                logger.warning(
                    "the ledger does not match the queue's last synced entry: rebuilding the queue"
                )
                self._clear_tables()
                return True
            if new_entries := [
                entry for entry in entries if max_entry_number is None or entry.number <= max_entry_number
            ]:
                self._apply_entries(new_entries, synced_entry)
            return is_full and len(new_entries) == len(entries)

    def rebuild_tables(self) -> None:
        """Rebuild the tables from the whole ledger."""
        self._clear_tables()
        entry_count, synced_count = self._store.sync_entries(), 0
        while self.sync_batch():
            report_progress(min(synced_count := synced_count + ENTRY_BATCH_SIZE, entry_count), entry_count)

    def _clear_tables(self) -> None:
        """Empty the tables, so that the next sync starts at the ledger's first entry."""
        self._cached_rows.clear()
        with self._database.transaction() as sql:
            for table in ("runs", "tasks", "leases", "notices"):
                sql.query(f"DELETE FROM {table}")
            sql.query("UPDATE service SET followed = 0, followed_digest = NULL")

    def _flush_cached_rows(self) -> None:
        while self._cached_rows:
            rows = [self._cached_rows.popleft() for _ in range(min(len(self._cached_rows), ENTRY_BATCH_SIZE))]
            with self._database.transaction() as sql:
                _save_rows(sql, rows)

    def _apply_entries(self, entries: Sequence[Entry], synced_entry: int) -> None:
        latest_entries = {entry.metadata.key: entry for entry in entries}
        last_entry_numbers = _get_last_entry_numbers(self._database, list(latest_entries))
        unsynced_entries = [
            entry for key, entry in latest_entries.items() if last_entry_numbers.get(key, 0) < entry.number
        ]
        # Revision 1 needs no history query: any later revision is applied by a later batch.
        histories = [
            [entry] if entry.metadata.revision == 1 else self._store.get_history(entry.metadata.key)
            for entry in unsynced_entries
        ]
        rows = list(
            map_runs(_build_run_rows, [StoredRun(self._store, tuple(history)) for history in histories])
        )
        with self._database.transaction() as sql:
            advance_sql = (
                "UPDATE service SET followed = $1, followed_digest = $2 WHERE followed = $3 RETURNING 1"
            )
            if sql.query(advance_sql, entries[-1].number, entries[-1].digest, synced_entry):
                _save_rows(sql, rows)


def _build_run_rows(run: LoadedRun) -> RunRows:
    first_entry, last_entry = run.entries[0], run.entries[-1]
    try:
        return RunRows.from_track(
            load_latest(run).track,
            first_entry.metadata.key,
            first_entry.number,
            first_entry.digest,
            last_entry.number,
        )
    except RunErasedError:
        return RunRows.from_unreadable(run.entries, "erased", TrackFile(run.names[-1], run.latest).stated_id)
    except LedgerError as error:
        logger.error(
            "the run of entry %d fails its integrity check (%s)", last_entry.number, error.finding.rule
        )
        return RunRows.from_unreadable(run.entries, "damaged")


def _get_last_entry_numbers(sql: Sql, keys: Sequence[str]) -> dict[str, int]:
    return dict(
        sql.query(f"SELECT key, last_entry FROM runs WHERE key IN ({format_placeholders(len(keys))})", *keys)
    )


def _save_rows(sql: Sql, rows: Sequence[RunRows]) -> None:
    last_entry_numbers = _get_last_entry_numbers(sql, [run_rows.key for run_rows in rows]) if rows else {}
    newer_rows = {
        run_rows.key: run_rows
        for run_rows in rows
        if run_rows.last_entry > last_entry_numbers.get(run_rows.key, 0)
    }
    if replaced_keys := [key for key in newer_rows if key in last_entry_numbers]:
        for table, column in (("runs", "key"), ("tasks", "run"), ("leases", "run")):
            sql.query(
                f"DELETE FROM {table} WHERE {column} IN ({format_placeholders(len(replaced_keys))})",
                *replaced_keys,
            )
    insert_rows(sql, "runs", [run_rows.run for run_rows in newer_rows.values()])
    insert_rows(sql, "tasks", [task for run_rows in newer_rows.values() for task in run_rows.tasks])
