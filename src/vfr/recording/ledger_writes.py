"""Add runs and revisions to a store. After a write conflict, the write is recomputed and retried."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from vfr.core.errors import NoSuchRunError, RunIdTakenError, StorageError
from vfr.core.formatting import format_truncated
from vfr.ledger.entry import EntryMetadata, NewEntry, compute_run_key
from vfr.ledger.loading import StoredTrack, find_run, load_latest
from vfr.ledger.store import Receipt, Store, require_writable
from vfr.ledger.stored_run import StoredRun
from vfr.ledger.stored_time import replace_stored_time
from vfr.recording.admission import check_track_size
from vfr.recording.destination import is_duplicate_run, make_erased_id_error
from vfr.recording.event_builders import build_supersession_events
from vfr.run import Event
from vfr.track import Track
from vfr.track.turtle import format_preamble

logger = logging.getLogger(__name__)
type EventFactory = Callable[[Track], Sequence[Event]]
"""Returns the events to add to a run's latest revision. It is called again after each write conflict."""
_MAX_ATTEMPTS = 10_000


def build_first_entry(track: Track) -> tuple[Track, NewEntry]:
    """Return `track` with storage metadata, and its entry. Raises InputError if it is too large."""
    stored = track.with_storage_metadata(datetime.now(UTC))
    data, text = map(str.encode, stored.last_section)
    check_track_size(track.run.id, len(data) + len(text))
    return stored, NewEntry.from_bytes(data, text, EntryMetadata.from_track(stored))


def find_duplicate_run(store: Store, track: Track) -> StoredTrack | None:
    """Return the latest revision of the run in `store` that duplicates `track`, or None if its id is unused.

    Raises RunIdTakenError if a different run or an erased run has its id.
    """
    entries = store.get_history(compute_run_key(track.run.id)) if store.exists() else []
    if not entries:
        return None
    existing = None if entries[-1].is_tombstone else load_latest(StoredRun(store, tuple(entries)))
    if existing is None or existing.track.erasure:
        raise make_erased_id_error(track.run.id)
    if not is_duplicate_run(track, existing.track):
        raise make_duplicate_id_error(track.run.id, ", as a different run: give this one another id")
    return existing


def add_run(store: Store, track: Track) -> tuple[StoredTrack, bool]:
    """Store a new run, and close the run that it supersedes. Return the stored run, and whether it is new.

    Raises RunIdTakenError, and for the superseded run NoSuchRunError or RunClosedError.
    """
    stored, entry = build_first_entry(track)
    run_id, superseded_id = track.run.id, track.run.supersedes
    if superseded_id is not None and not store.exists():
        raise NoSuchRunError(f"has no run with the id {format_truncated(superseded_id)}", store.name)
    store.ensure_created()
    for attempt in range(_MAX_ATTEMPTS):
        if (attempt or superseded_id is not None) and (duplicate := find_duplicate_run(store, track)):
            require_writable(store)
            store.sync_entries()  # its writer may have been killed before it was on disk
            return duplicate, False
        entries = [entry]
        if superseded_id is not None:
            superseded = load_latest(find_run(store, superseded_id))
            if events := build_supersession_events(superseded.track, run_id):
                entries.insert(0, build_next_entry(superseded, events)[1])
        if receipt := store.append([entries])[0]:
            return _make_stored_track(store, receipt, stored, entry, len(entry.data) + len(entry.text)), True
    raise _make_conflict_error(store)


def append_runs(store: Store, entries: Sequence[NewEntry]) -> list[Receipt | None]:
    """Append new runs' first `entries` in one commit. Return each receipt, or None for a taken id."""
    return store.append([[entry] for entry in entries]) if entries else []


def append_revision(
    store: Store, run_id: str, build_events: EventFactory, cached: StoredTrack | None = None
) -> tuple[StoredTrack, bool]:
    """Append the events from `build_events`, if any. Return the latest revision, and whether it is new.

    `cached` is the revision that the caller last stored. It avoids a read unless there is a write conflict.
    """
    for _ in range(_MAX_ATTEMPTS):
        latest, cached = cached or load_latest(find_run(store, run_id)), None
        if not (events := build_events(latest.track)):
            return latest, False
        track, entry, size = build_next_entry(latest, events)
        if receipt := store.append([[entry]])[0]:
            return _make_stored_track(store, receipt, track, entry, size), True
    raise _make_conflict_error(store)


def apply_receipt(receipt: Receipt, track: Track, entry: NewEntry) -> tuple[Track, NewEntry]:
    """Return `track` and its `entry` as they were stored, with the stored time from `receipt`."""
    *earlier_revisions, latest = track.revisions
    track = track.with_revisions((*earlier_revisions, latest._replace(stored_at=receipt.stored_at)))
    return track, replace_stored_time(entry, receipt.stored_at)


def _make_stored_track(
    store: Store, receipt: Receipt, track: Track, entry: NewEntry, size: int
) -> StoredTrack:
    logger.debug("stored entry %d of %s", receipt.number, store.name)
    track, entry = apply_receipt(receipt, track, entry)
    return StoredTrack(track, store.format_label(receipt.number), entry.data, entry.digest, size)


def make_duplicate_id_error(run_id: str, message_suffix: str) -> RunIdTakenError:
    """Create the error for a `run_id` that is already in the ledger."""
    return RunIdTakenError(
        f"{format_truncated(run_id)} is already in the ledger{message_suffix}", location="id"
    )


def build_next_entry(latest: StoredTrack, events: Sequence[Event]) -> tuple[Track, NewEntry, int]:
    """Return the next revision, its entry and its size. The entry is the stored bytes plus one section."""
    track = latest.track.with_new_revision(*events).with_storage_metadata(datetime.now(UTC))
    section, text = map(str.encode, track.last_section)
    if not latest.data.startswith(preamble := format_preamble(track.namespace).encode()):
        section = preamble + section
    check_track_size(track.run.id, size := latest.size + len(section) + len(text), events)
    return (
        track,
        NewEntry.from_bytes(latest.data + section, text, EntryMetadata.from_track(track), latest.digest),
        size,
    )


def _make_conflict_error(store: Store) -> StorageError:
    return StorageError(
        f"{store.name}: other writers changed the run {_MAX_ATTEMPTS:,} times during this write"
    )
