"""One connection to PostgreSQL, direct or through a pooler, that overrides the server's session defaults."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo, TransactionStatus

from vfr.ledger.migrations import Row, Schema

# Detect an unresponsive server within a minute, instead of the operating system's two hours.
_DEFAULT_OPTIONS = frozendict(
    fallback_application_name="vfr",
    keepalives_idle="20",
    keepalives_interval="10",
    keepalives_count="3",
    tcp_user_timeout="50000",
)
# Each value is an SQL expression.
_COMMON_SETTINGS = frozendict(
    # A writer that waited for a lock must see the commits of the previous holders.
    default_transaction_isolation="'read committed'",
    synchronous_commit="""CASE pg_catalog.current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END""",
    # A canceled wait for the standby is reported only as a warning.
    client_min_messages="'warning'",
    standard_conforming_strings="'on'",
)
# A large statement seldom recurs with the same size, so its plan would only use the server's memory.
_MAX_PREPARED_PARAMETERS = 40
_MIN_SERVER_VERSION = 14


class Connection:
    """A `SqlConnection`. Its methods raise `psycopg.Error`.

    A pooler in transaction mode shares each server session between clients. Through one, settings are local
    to each transaction, and no statement is prepared.

    Args:
        url: A libpq URL.
        settings: An SQL expression for each server setting to override, besides the common ones.
    """

    dialect = "postgres"

    def __init__(self, url: str, settings: Mapping[str, str]) -> None:
        self._set_config = "SELECT " + ", ".join(
            f"pg_catalog.set_config('{name}', {value}, $1)"
            for name, value in {**_COMMON_SETTINGS, **settings}.items()
        )
        self._raw = psycopg.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **_build_options(url)
        )
        warning_sources: set[str | None] = set()
        self._raw.add_notice_handler(lambda notice: warning_sources.add(notice.source_function))
        self._warning_sources, self._is_direct = warning_sources, False
        try:
            # A pooler reports a process id of its own when a client connects.
            if self.query("SELECT pg_backend_pid()") == [(self._raw.info.backend_pid,)]:
                self._raw.execute(self._set_config, [False])
                self._raw.prepare_threshold, self._is_direct = 5, True
        except BaseException:
            self.close()
            raise

    @property
    def is_lost(self) -> bool:
        """Whether the connection broke, or the server did not confirm that a commit was replicated."""
        return self._raw.broken or "SyncRepWaitForLSN" in self._warning_sources

    def check_alive(self) -> bool:
        """Return whether the server has kept this idle connection open, without a round trip."""
        with suppress(psycopg.OperationalError):
            # The first call may read only the server's last error message, and then the second fails.
            self._raw.pgconn.consume_input()
            self._raw.pgconn.consume_input()
            return True
        return False

    def close(self) -> None:
        """Close the connection, which rolls back any open transaction."""
        self._raw.close()

    def query(self, statement: str, *values: object) -> list[Row]:
        """Execute `statement` with the parameters `values` in one round trip, and return its rows, if any."""
        prepare = None if len(values) < _MAX_PREPARED_PARAMETERS else False
        # Binary results do not depend on extra_float_digits, bytea_output or DateStyle.
        cursor = self._raw.cursor(binary=True)
        if self._is_direct or self._raw.pgconn.transaction_status != TransactionStatus.IDLE:
            cursor.execute(statement, values, prepare=prepare)
        else:
            self._execute_in_pipeline(cursor, statement, values)
        self._require_replicated()
        return [] if cursor.rownumber is None else cursor.fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit a block's statements together. After an error, the caller must close the connection."""
        self._begin_transaction()
        yield
        self.query("COMMIT")

    def lock_schema(self, schema: Schema) -> None:
        """Exclude other migrations of `schema` until the current transaction ends."""
        self.query("SELECT pg_advisory_xact_lock($1::bigint)", int.from_bytes(schema.name.encode()[:8]))

    def has_version_table(self, schema: Schema) -> bool:
        """Return whether `schema` has been created."""
        return self._find_owner(schema) is not None

    def run_migration(self, schema: Schema, script: str) -> None:
        """Execute `script` as the owner of `schema`. Raises PermissionError if this role may not."""
        if self._raw.info.server_version < _MIN_SERVER_VERSION * 10_000:
            raise psycopg.NotSupportedError(f"vfr needs PostgreSQL {_MIN_SERVER_VERSION} or later")
        try:
            if owner := self._find_owner(schema):
                # New objects must belong to the owner, even if a superuser migrates.
                self.query("SELECT set_config('role', $1, true)", owner)
            # CREATE SCHEMA IF NOT EXISTS needs the CREATE privilege even if the schema exists.
            elif not self.query("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema.name):
                self.query(f"CREATE SCHEMA {schema.name}")
            self._raw.execute(script.encode(), prepare=False)
        except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction) as error:
            raise PermissionError(format_error(error)) from None

    def _find_owner(self, schema: Schema) -> str | None:
        statement = "SELECT tableowner::text FROM pg_tables WHERE schemaname = $1 AND tablename = $2"
        return next((owner for (owner,) in self.query(statement, schema.name, schema.version_table)), None)

    def _begin_transaction(self) -> None:
        self._raw.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        if not self._is_direct:
            self._raw.execute(self._set_config, [True])

    def _execute_in_pipeline(self, cursor: psycopg.Cursor[Row], statement: str, values: Row) -> None:
        first_error = None
        # psycopg logs a pipeline's second error, with any row that it quotes, if the first leaves the block.
        try:
            with self._raw.pipeline():
                try:
                    self._begin_transaction()
                    cursor.execute(statement, values)
                    self._raw.execute("COMMIT")
                except psycopg.Error as error:
                    first_error = error
        except psycopg.Error as error:
            first_error = first_error or error
        if first_error:
            raise first_error

    def _require_replicated(self) -> None:
        if self.is_lost:
            raise psycopg.OperationalError("the wait for the synchronous standby was canceled")


def format_error(error: psycopg.Error) -> str:
    """Return only the primary message of `error`, since its details can quote users' text."""
    message = error.diag.message_primary or str(error).partition("\n")[0]
    if isinstance(error, errors.UntranslatableCharacter):
        return f"{message}: use only characters of that encoding, or a database with the encoding UTF8"
    return message


def _build_options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        **_DEFAULT_OPTIONS,
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
        **conninfo_to_dict(url),
        "client_encoding": "UTF8",
    }
    environment = {
        option.keyword.decode(): os.fsdecode(option.val)
        for option in Conninfo.get_defaults()
        if option.val and option.val != option.compiled
    }
    resolved = environment | options
    if "," in resolved.get("host", "") + resolved.get("hostaddr", ""):
        options["target_session_attrs"] = resolved.get("target_session_attrs", "primary")
    return options
