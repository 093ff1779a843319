"""The time at which a ledger stored an entry. It is read and set in the entry's bytes, without a parser."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from vfr.core import limits
from vfr.core.errors import StorageError
from vfr.ledger.entry import NewEntry

MAX_CLOCK_SKEW = timedelta(seconds=limits.MAX_CLOCK_SKEW_SECONDS)
STORED_TIME_PATTERN = r'\n(?:run:revision-\d+|   ) vfr:storedAt "(\d{4}-\d\d-\d\dT[\d:.]{8,15})Z"'
"""Captures the time in UTC. It is valid in Python and in PostgreSQL. No literal in an entry spans lines."""
TAIL_BYTES = 200
"""The stored time is within this many bytes of an entry's end, except in a tombstone."""
_STORED_TIME_REGEX = re.compile(STORED_TIME_PATTERN.encode())


def read_stored_time(data: bytes | None) -> datetime | None:
    """Return the stored time of the entry `data`, or None if it has none, as in format 1."""
    if data and (match := _find_stored_time(data)):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{match[1].decode()}Z")
    return None


def format_stored_time(time: datetime) -> str:
    """Format `time`, which is in UTC, as `STORED_TIME_PATTERN` captures it. Results sort by time."""
    return time.replace(tzinfo=None).isoformat()


def split_at_stored_time(data: bytes) -> tuple[bytes, bytes]:
    """Return the bytes of a new entry before its stored time, and those after it."""
    match = _find_stored_time(data)
    assert match, "every new entry has a provisional stored time"
    return data[: match.start(1)], data[match.end(1) :]


def replace_stored_time(entry: NewEntry, time: datetime) -> NewEntry:
    """Return `entry` with the stored time `time`, and a recomputed digest."""
    data = format_stored_time(time).encode().join(split_at_stored_time(entry.data))
    return NewEntry.from_bytes(data, entry.text, entry.metadata, entry.previous_digest)


def choose_stored_time(ledger_name: str, now: datetime, last_stored_at: datetime | None) -> datetime:
    """Return the stored time for a write: `now`, or that of the ledger's last entry if it is later.

    Raises:
        StorageError: `last_stored_at` is later than `now` by more than `MAX_CLOCK_SKEW`.
    """
    if last_stored_at and last_stored_at - now > MAX_CLOCK_SKEW:
        raise StorageError(
            f"{ledger_name}: its last entry was stored at {last_stored_at.isoformat()}, but the clock reads"
            f" {now.isoformat()}. Stored times never decrease, so nothing was written: either the clock is"
            " behind, or it was ahead when that entry was stored"
        )
    return max(now, last_stored_at or now)


def _find_stored_time(data: bytes) -> re.Match[bytes] | None:
    return _STORED_TIME_REGEX.search(data, max(0, len(data) - TAIL_BYTES)) or _STORED_TIME_REGEX.search(data)
