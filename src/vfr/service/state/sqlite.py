"""The service's state for a ledger in a directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from queue import Empty, SimpleQueue

from vfr.core.errors import StorageError
from vfr.files.create import convert_os_errors
from vfr.files.lock import lock_file
from vfr.ledger.migrations import Row, Schema, SqlConnection
from vfr.service.state.database import StateDatabase

STATE_DIRECTORY = ".service"
"""Relative to the ledger directory. It is hidden, so that audits and copies skip it."""


class _Connection:
    dialect = "sqlite"

    def __init__(self, raw: sqlite3.Connection) -> None:
        self.raw = raw

    def query(self, statement: str, *values: object) -> list[Row]:
        return self.raw.execute(statement.replace("$", "?"), values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.query("BEGIN IMMEDIATE")
        yield
        self.query("COMMIT")

    def lock_schema(self, schema: Schema) -> None:
        """BEGIN IMMEDIATE has already locked the whole file."""

    def has_version_table(self, schema: Schema) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = $1", schema.version_table))

    def run_migration(self, schema: Schema, script: str) -> None:
        self.raw.executescript(script)


class SqliteDatabase(StateDatabase):
    """One file, which only its owner can read, and which git ignores."""

    def __init__(self, ledger: str) -> None:
        directory = Path(ledger, STATE_DIRECTORY).absolute()
        self.name = str(directory / "state.sqlite")
        self._idle_connections: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        with convert_os_errors(directory):
            directory.mkdir(mode=0o700, exist_ok=True)
            # Under a lock, since SQLite does not wait for another process that is changing the journal mode.
            with FileIO(directory / ".gitignore", "a") as gitignore_file, lock_file(gitignore_file):
                if not gitignore_file.tell():
                    gitignore_file.write(b"*\n")
                if not Path(self.name).exists():
                    Path(self.name).touch(mode=0o600)
                self.query("PRAGMA journal_mode = WAL")

    @contextmanager
    def _acquire_connection(self) -> Iterator[SqlConnection]:
        try:
            try:
                connection = self._idle_connections.get_nowait()
            except Empty:
                connection = sqlite3.connect(self.name, timeout=30, autocommit=True, check_same_thread=False)
            try:
                yield _Connection(connection)
            except BaseException:
                connection.close()
                raise
            self._idle_connections.put(connection)
        except sqlite3.Error as error:
            raise StorageError(f"{self.name}: {error}") from None

    def __del__(self) -> None:
        while not self._idle_connections.empty():
            self._idle_connections.get().close()
