"""The storage protocol on PostgreSQL. Each write is one call of a function in migrations/."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from uuid import UUID, uuid4

from vfr.core.errors import LedgerError
from vfr.core.rules import Finding
from vfr.ledger.entry import Entry, EntryMetadata, NewEntry, format_index_line, update_links
from vfr.ledger.migrations import Row
from vfr.ledger.postgres.append import append_writes
from vfr.ledger.postgres.contents import Sections
from vfr.ledger.postgres.database import REPLICATION_BARRIER, LedgerDatabase
from vfr.ledger.store import Contents, Receipt, Write
from vfr.ledger.stored_time import read_stored_time

_LINE_BATCH_SIZE, _RUN_BATCH_SIZE, _MAX_FINDINGS = 20_000, 64, 1_000
_SMALL_RUN_BYTES = 2**20
# OFFSET 0 forces an index lookup for each row, regardless of the table statistics at planning time.
_LINE_COLUMNS = "e.number, e.digest, e.key, e.revision, e.state::text, e.format"
_SECTIONS_QUERY = """
    SELECT e.number, e.key, e.extends, e.section, t.shared, t.text
    FROM vfr.entries e
    LEFT JOIN LATERAL (SELECT * FROM vfr.texts WHERE number = e.number OFFSET 0) t ON true"""
_ENTRY_COUNT_QUERY = "SELECT coalesce(max(number), 0) FROM vfr.entries"
_HISTORY_CONDITION = "e.key = (SELECT key FROM vfr.entries WHERE number = $1::int) AND e.number <= $1"
_NEW_ENTRY = "(${}::uuid, ${}::int, ${}::text, ${}::int2, ${}::bytea, ${}::bytea, ${}::bytea, ${}::bytea)"
_INCONSISTENT_RUNS_QUERY = """
    SELECT coalesce(r.latest, e.latest) FROM vfr.runs r
    FULL JOIN (SELECT key, min(number) AS first, max(number) AS latest FROM vfr.entries GROUP BY key) e
        USING (key)
    LEFT JOIN vfr.entries l ON l.number = e.latest
    WHERE (r.first, r.latest, r.state, r.digest) IS DISTINCT FROM (e.first, e.latest, l.state, l.digest)
    ORDER BY 1 LIMIT $1"""
_ORPHAN_TEXTS_QUERY = """
    SELECT number FROM vfr.texts t WHERE NOT EXISTS (SELECT FROM vfr.entries e WHERE e.number = t.number)
    ORDER BY 1 LIMIT $1"""


class PostgresStore:
    """A `Store` for many machines. It stores each index line's fields, and computes the links on reading."""

    def __init__(self, url: str) -> None:
        self._database = LedgerDatabase(url)
        self.name = self._database.name

    @cached_property
    def identity(self) -> str:
        """The running server and the database. A restored dump would share any id that is stored."""
        [row] = self._database.fetch_rows(
            "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()"
        )
        return "{} {}".format(*row)

    def format_label(self, number: int | None = None) -> str:
        """Return the display name of entry `number` or of the index, under the redacted URL."""
        return f"{self.name}/index" if number is None else f"{self.name}/entries/{number:09}"

    def exists(self) -> bool:
        """Return whether the schema has been created."""
        return self._database.has_ledger()

    def ensure_created(self) -> None:
        """Create the schema, or upgrade it to the latest version."""
        self._database.migrate_schema()

    def get_history(self, key: str) -> list[Entry]:
        """Return the entries of the run `key`, after comparing the last with vfr.runs."""
        rows = self._database.fetch_rows(
            f"""SELECT (SELECT latest FROM vfr.runs WHERE key = $1), {_LINE_COLUMNS}
            FROM (SELECT) AS one LEFT JOIN vfr.entries e ON e.key = $1 ORDER BY e.number""",
            UUID(key),
        )
        return self._build_history(rows)

    def iter_runs_in_state(self, state: str, after: int) -> Iterator[list[Entry]]:
        """Yield the runs in `state` that start after entry `after`, fetched in batches."""
        # The last condition repeats the partial index's predicate, so that a generic plan can use the index.
        statement = f"""
            SELECT r.first, r.latest, {_LINE_COLUMNS} FROM (
                SELECT key, first, latest FROM vfr.runs
                WHERE state = $1::text::vfr.state AND first > $2::int AND state IN ('owes', 'open', 'sent')
                ORDER BY first LIMIT {_RUN_BATCH_SIZE}
            ) r LEFT JOIN LATERAL (SELECT * FROM vfr.entries WHERE key = r.key OFFSET 0) e ON true
            ORDER BY r.first, e.number"""
        while rows := self._database.fetch_rows(statement, state, after):
            for _, run_rows in groupby(rows, lambda row: row[0]):
                entries = self._build_history([row[1:] for row in run_rows])
                if entries[-1].metadata.state != state:
                    raise LedgerError(self._make_inconsistency_finding(entries[-1].number))
                yield entries
            after = rows[-1][0]

    def list_entries_after(self, number: int, limit: int) -> list[Entry]:
        """Return up to `limit` entries after `number`. Numbers are committed in order, without gaps."""
        statement = f"""SELECT {_LINE_COLUMNS} FROM vfr.entries e
            WHERE e.number > $1::int AND e.number <= $2::int ORDER BY e.number"""
        rows = self._database.fetch_rows(statement, number, number + limit)
        return [
            Entry(entry_number, digest.hex(), EntryMetadata(key.hex, *fields), "")
            for entry_number, digest, key, *fields in rows
        ]

    def append(self, writes: Sequence[Write]) -> list[Receipt | None]:
        """Store the writes in one transaction."""
        numbers, stored_at = append_writes(self._database, writes) if writes else ([], None)
        return [
            Receipt(number, stored_at or self._read_stored_time(number)) if number else None
            for number in numbers
        ]

    def finish_erasure(self, key: str) -> None:
        """Delete the data that the entries of the run `key` record as erased, if this role may erase."""
        self._database.execute_write("vfr.finish_erasure($1)::text", UUID(key))

    def get_read_only_mark(self) -> str | None:
        """Return the read-only mark, or None."""
        mark: str | None = self._database.fetch_rows("SELECT read_only FROM vfr.ledger")[0][0]
        return mark

    def swap_mark(self, expected: str | None, new: str | None) -> bool:
        """Compare and swap the mark under the writers' lock."""
        return bool(self._database.execute_write("vfr.swap_mark($1, $2)", expected, new)[0])

    def extend_copy(self, size: int, entries: Sequence[NewEntry]) -> bool:
        """Store another ledger's entries in one transaction."""
        values: list[object] = [uuid4(), size]
        statement = f"vfr.extend_copy($1, $2::int, {_bind_entries(entries, values)})"
        return bool(self._database.execute_write(statement, *values)[0])

    def sync_entries(self) -> int:
        """Count the committed entries, and wait until synchronous standbys have them."""
        return int(self._database.fetch_rows(f"SELECT ({_ENTRY_COUNT_QUERY}), {REPLICATION_BARRIER}")[0][0])

    def iter_index_lines(self) -> Iterator[bytes]:
        """Format each index line, with links computed from the preceding lines."""
        # Entries are committed in order and are immutable, so these reads need no shared transaction.
        statement = f"""SELECT {_LINE_COLUMNS} FROM vfr.entries e
            WHERE e.number > $1::bigint AND e.number <= $2::int ORDER BY e.number LIMIT {_LINE_BATCH_SIZE}"""
        latest_by_prefix: dict[str, int] = {}
        number, size = -(2**31) - 1, self._database.fetch_rows(_ENTRY_COUNT_QUERY)[0][0]
        while rows := self._database.fetch_rows(statement, number, size):
            for number, digest, key, revision, state, version in rows:
                metadata = EntryMetadata(key.hex, revision, state, version)
                yield format_index_line(
                    number, digest.hex(), metadata, update_links(latest_by_prefix, metadata.key, number)
                )

    def iter_contents(self, keys: Sequence[str]) -> Iterator[Contents]:
        """Fetch small runs in batches, and each large run only when it is needed."""
        small_runs_query = f"""
            SELECT s.* FROM vfr.runs r, LATERAL ({_SECTIONS_QUERY} WHERE e.key = r.key OFFSET 0) s
            WHERE r.key = ANY ($1) AND r.stored < {_SMALL_RUN_BYTES}"""
        for start in range(0, len(keys), _RUN_BATCH_SIZE):
            batch_keys = keys[start : start + _RUN_BATCH_SIZE]
            batch_sections = Sections(
                self._database.fetch_rows(small_runs_query, list(map(UUID, batch_keys)))
                if len(batch_keys) > 1
                else ()
            )
            for key in batch_keys:
                yield (
                    batch_sections
                    if key in batch_sections.latest_by_key
                    else self._fetch_sections("e.key = $1", UUID(key))
                )

    def read(self, number: int) -> bytes | None:
        """Reassemble entry `number` from its sections."""
        return self._fetch_sections(_HISTORY_CONDITION, number).read(number)

    def read_text(self, number: int) -> bytes:
        """Fetch an entry's text."""
        return self._fetch_sections(_HISTORY_CONDITION, number).read_text(number)

    def find_unlisted(self, indexed_numbers: Sequence[int], size: int) -> tuple[list[Finding], int]:
        """Find text rows with no entry, and rows of vfr.runs that do not match vfr.entries."""
        message = "the index does not list this text: it was added, or the index was truncated"
        orphan_rows = self._database.fetch_rows(_ORPHAN_TEXTS_QUERY, _MAX_FINDINGS)
        inconsistent_rows = self._database.fetch_rows(_INCONSISTENT_RUNS_QUERY, _MAX_FINDINGS)
        findings = [
            Finding("LEDGER-03", message, file=self.format_label(number)) for (number,) in orphan_rows
        ]
        findings += [self._make_inconsistency_finding(number) for (number,) in inconsistent_rows]
        return findings, 0

    def _read_stored_time(self, number: int) -> datetime:
        if stored_at := read_stored_time(self.read(number)):
            return stored_at
        message = f"entry {number} was just stored, but is missing or was changed"
        raise LedgerError(Finding("LEDGER-02", message, file=self.format_label(number)))

    def _fetch_sections(self, condition: str, value: object) -> Sections:
        return Sections(self._database.fetch_rows(f"{_SECTIONS_QUERY} WHERE {condition}", value))

    def _build_history(self, rows: Sequence[Row]) -> list[Entry]:
        """Each row is the number that vfr.runs has for the run's latest entry, and then a line or nulls."""
        recorded_latest, last_number = rows[-1][:2]
        if recorded_latest != last_number:
            raise LedgerError(self._make_inconsistency_finding(recorded_latest or last_number))
        entries, previous_number = [], 0
        for _, number, digest, key, revision, state, version in rows if last_number else ():
            entries.append(
                Entry(
                    number,
                    digest.hex(),
                    EntryMetadata(key.hex, revision, state, version),
                    str(previous_number),
                )
            )
            previous_number = number
        return entries

    def _make_inconsistency_finding(self, number: int) -> Finding:
        message = f"vfr.runs and vfr.entries disagree on entry {number}: rows were edited or deleted"
        return Finding("LEDGER-01", message, file=self.format_label(), line=number)


def _bind_entries(entries: Sequence[NewEntry], values: list[object]) -> str:
    """Add `entries` to the statement's `values`, and return the arguments that refer to them."""
    arguments = []
    for data, text, digest, (key, revision, state, version), previous_digest in entries:
        arguments.append(_NEW_ENTRY.format(*range(len(values) + 1, len(values) + 9)) + "::vfr.new_entry")
        digests = bytes.fromhex(digest), None if previous_digest is None else bytes.fromhex(previous_digest)
        values += (key, revision, state, version, *digests, data, text)
    return ", ".join(arguments)
