"""Execute statements on a ledger's database, with schema checks, reconnection and error conversion."""

import logging
import time
from collections.abc import Callable

import psycopg
from psycopg import errors

from vfr.core.errors import LedgerError, StorageError, VfrError
from vfr.core.rules import Finding
from vfr.ledger.migrations import Row, Schema
from vfr.ledger.postgres.address import redact_url
from vfr.ledger.postgres.connection import Connection, format_error
from vfr.ledger.postgres.pool import get_pool
from vfr.ledger.store import make_not_a_ledger_error, make_read_only_error

SCHEMA = Schema("vfr", "ledger", __package__, "vfr init --ledger URL")
RECONNECT_TIMEOUT_SECONDS = 30.0
"""How long a writer retries after a lost connection, to determine whether its write was committed."""
REPLICATION_BARRIER = """CASE WHEN current_setting('synchronous_standby_names') <> ''
    AND NOT pg_is_in_recovery() AND pg_current_xact_id_if_assigned() IS NULL
    THEN pg_logical_emit_message(true, 'vfr', '') END"""
"""An SQL expression that makes its transaction wait until synchronous standbys have all that it read.

A commit whose wait was interrupted is visible but not replicated, and only a transaction that writes WAL
waits. An empty logical message is WAL that needs no grant and changes no table.
"""
_SETTINGS = frozendict(search_path="'pg_catalog, pg_temp'")
logger = logging.getLogger(__name__)


class LedgerDatabase:
    """A ledger's database. Its methods raise StorageError if the server is unreachable or returns an error.

    Reads work on every schema version up to the latest. A write first migrates the schema.
    """

    def __init__(self, url: str) -> None:
        self.name, self._url = redact_url(url), url
        self._version = 0

    def has_ledger(self) -> bool:
        """Return whether the schema exists. Raises InputError if its version is too new."""
        if not self._version:
            self._version = self._run_with_retry(
                lambda connection: SCHEMA.read_version(connection, self.name)
            )
        return self._version > 0

    def migrate_schema(self) -> None:
        """Create the schema, or upgrade it to the latest version."""
        if self._version != SCHEMA.latest_version:
            self._run_with_retry(lambda connection: SCHEMA.migrate(connection, self.name))
            self._version = SCHEMA.latest_version

    def fetch_rows(self, statement: str, *values: object) -> list[Row]:
        """Execute the query `statement` and return its rows. Raises InputError if there is no ledger."""
        self._require_ledger()
        return self._run_with_retry(lambda connection: connection.query(statement, *values))

    def execute_write(self, expressions: str, *values: object) -> Row:
        """Select idempotent `expressions`, and return their results once the commit is replicated.

        Raises:
            InputError: There is no ledger.
        """
        self._require_ledger()
        self.migrate_schema()
        statement = f"SELECT {expressions}, {REPLICATION_BARRIER}"
        return self._run_with_retry(lambda connection: connection.query(statement, *values), is_write=True)[
            0
        ][:-1]

    def _require_ledger(self) -> None:
        if not self.has_ledger():
            raise make_not_a_ledger_error(self.name)

    def _run_with_retry[T](self, operation: Callable[[Connection], T], *, is_write: bool = False) -> T:
        """Run `operation`, and retry if the connection is lost. Only a write waits for a server restart."""
        lost_at, backoff_seconds = None, 0.0
        while True:
            is_connected = has_response = False
            try:
                with get_pool(self._url, _SETTINGS).acquire_connection() as connection:
                    is_connected = True
                    try:
                        return operation(connection)
                    finally:
                        has_response = not connection.is_lost
            except psycopg.Error as error:
                is_in_doubt = is_write and lost_at is not None
                if has_response and not is_in_doubt:
                    raise self._convert_error(error) from None
                if not is_in_doubt and (lost_at is not None or not is_connected):
                    raise StorageError(
                        f"{self.name}: cannot reach the server: {format_error(error)}"
                    ) from None
                if lost_at is None:
                    logger.warning("lost the connection to %s: retrying", self.name)
                    lost_at = time.monotonic()
                elif has_response or time.monotonic() - lost_at > RECONNECT_TIMEOUT_SECONDS:
                    raise StorageError(
                        f"{self.name}: the connection was lost during a write, which may or may not be"
                        f" stored. Send nothing, and ask for the run's status later: {format_error(error)}"
                    ) from None
            time.sleep(backoff_seconds)
            backoff_seconds = min(1.0, 2 * backoff_seconds + 0.02)

    def _convert_error(self, error: psycopg.Error) -> VfrError:
        reason = format_error(error)
        if error.sqlstate == "VF001":
            return make_read_only_error(self.name)
        if isinstance(error, errors.UndefinedTable | errors.UndefinedColumn):
            return LedgerError(Finding("LEDGER-01", f"{reason}: restore the database", file=self.name))
        if isinstance(error, errors.UniqueViolation):
            message = "the next entry's number is in use: rows were added, or the index was truncated"
            return LedgerError(Finding("LEDGER-03", message, file=self.name))
        if isinstance(error, errors.InsufficientPrivilege):
            reason += ": this role lacks the required grant"
        return StorageError(f"{self.name}: {reason}")
