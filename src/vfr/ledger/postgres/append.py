"""The statement that appends entries, with the server's clock as their stored time."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

from vfr.core import limits
from vfr.core.errors import StorageError
from vfr.ledger.postgres.database import LedgerDatabase
from vfr.ledger.store import Write
from vfr.ledger.stored_time import (
    STORED_TIME_PATTERN,
    TAIL_BYTES,
    choose_stored_time,
    split_at_stored_time,
)

# A writer can take the ledger's lock only through vfr.append, so `lock` passes an entry that is always
# rejected. The clock is read under that lock, which orders this write after any that are missing from the
# statement's snapshot, and so from `last_entry`.
_STATEMENT = f"""(
    WITH lock AS MATERIALIZED (
        SELECT vfr.append(NULL, (NULL, NULL, NULL, NULL, NULL, ''::bytea, NULL, NULL)::vfr.new_entry)
    ), last_entry AS (
        SELECT substring(encode(
            CASE state WHEN 'gone' THEN section ELSE substr(section, length(section) - {TAIL_BYTES}) END,
            'escape'
        ) FROM $1::text)::timestamp AS stored_at
        FROM vfr.entries ORDER BY number DESC LIMIT 1
    ), clock AS MATERIALIZED (
        SELECT clock_timestamp() AT TIME ZONE 'UTC' AS now, (SELECT stored_at FROM last_entry) AS last,
            abs(extract(epoch FROM statement_timestamp() - $2::timestamptz)) AS skew
        FROM lock
    ), stamp AS MATERIALIZED (
        SELECT *, convert_to(
            replace(to_char(greatest(now, last), 'YYYY-MM-DD"T"HH24:MI:SS.US'), '.000000', ''), 'UTF8'
        ) AS stored_at FROM clock
    )
    SELECT json_build_array(
        CASE WHEN greatest(skew, extract(epoch FROM last - now)) <= {limits.MAX_CLOCK_SKEW_SECONDS}
            OR EXISTS (SELECT FROM vfr.entries WHERE token = ANY ($3::uuid[])) THEN ARRAY[<calls>] END,
        pg_current_xact_id_if_assigned() IS NOT NULL, now, last
    ) FROM stamp
)"""
_NEW_ENTRY = """(
    ${0}::uuid, ${1}::int, ${2}::text, ${3}::int2, sha256(${5}::bytea || stored_at || ${6}::bytea),
    ${4}::bytea, ${5} || stored_at || ${6}, ${7}::bytea
)::vfr.new_entry"""


class AppendResult(NamedTuple):
    """The outcome of one statement."""

    numbers: list[int | None]
    """For each write, the number of its last entry, or None if it was not stored."""
    stored_at: datetime | None
    """None if the statement stored nothing, although an earlier attempt on a lost connection may have."""


def append_writes(database: LedgerDatabase, writes: Sequence[Write]) -> AppendResult:
    """Store `writes` in one transaction, each under a token that makes it idempotent.

    Raises:
        StorageError: The server's clock disagrees with this machine's, or is behind the last entry.
    """
    values: list[object] = [STORED_TIME_PATTERN, datetime.now(UTC), [uuid4() for _ in writes]]
    calls = [
        f"vfr.append(($3::uuid[])[{position}], {_bind_entries(write, values)})"
        for position, write in enumerate(writes, 1)
    ]
    [(numbers, has_written, *times)] = database.execute_write(
        _STATEMENT.replace("<calls>", ", ".join(calls)), *values
    )
    now, last_stored_at = (time and datetime.fromisoformat(f"{time}Z") for time in times)
    stored_at = choose_stored_time(database.name, now, last_stored_at) if has_written or not numbers else None
    if numbers is None:
        raise StorageError(
            f"{database.name}: this machine's clock reads {datetime.now(UTC).isoformat()}, and the server's"
            f" {now.isoformat()}. They may differ by {limits.MAX_CLOCK_SKEW_SECONDS} seconds, so nothing was"
            " written: correct the clock"
        )
    return AppendResult(numbers, stored_at)


def _bind_entries(write: Write, values: list[object]) -> str:
    """Add the entries of `write` to the statement's `values`, and return the arguments that refer to them."""
    arguments = []
    for entry in write:
        arguments.append(_NEW_ENTRY.format(*range(len(values) + 1, len(values) + 9)))
        previous_digest = None if entry.previous_digest is None else bytes.fromhex(entry.previous_digest)
        values += (*entry.metadata, previous_digest, *split_at_stored_time(entry.data), entry.text)
    return ", ".join(arguments)
