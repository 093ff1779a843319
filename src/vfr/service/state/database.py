"""A common interface to SQLite and PostgreSQL. Statements use the placeholders $1, $2 and so on."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from vfr.ledger.migrations import Row, Schema, Sql, SqlConnection

__all__ = ["SCHEMA", "Row", "Sql", "StateDatabase", "format_placeholders", "hash_text", "insert_rows"]
SCHEMA = Schema("vfr_service", "service", __package__, "vfr serve")


class StateDatabase(ABC):
    """The service's tables, for any number of threads and processes. Its methods raise StorageError."""

    name: str
    """The display name for messages. It contains no secret."""

    @abstractmethod
    def _acquire_connection(self) -> AbstractContextManager[SqlConnection]:
        """Yield a connection, and roll back any transaction that an error leaves open."""

    def query(self, statement: str, *values: object) -> list[Row]:
        """Execute and commit `statement` with `values`, and return its rows."""
        with self._acquire_connection() as sql:
            return sql.query(statement, *values)

    @contextmanager
    def transaction(self) -> Iterator[Sql]:
        """Commit the context's statements atomically. Transactions are serialized."""
        with self._acquire_connection() as connection, connection.transaction():
            connection.query("UPDATE service SET version = version")
            yield connection

    def prepare_schema(self, *, read_only: bool) -> None:
        """Create the tables or, unless the caller is `read_only`, upgrade them to the latest version.

        Raises:
            InputError: The schema version is too new.
        """
        with self._acquire_connection() as connection:
            if not (read_only and SCHEMA.read_version(connection, self.name)):
                SCHEMA.migrate(connection, self.name)


def hash_text(text: str) -> str:
    """Return the SHA-256 hex digest of `text`, used to store secrets and to index names."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def format_placeholders(count: int, offset: int = 0) -> str:
    """Format `count` comma-separated placeholders, numbered from `offset` + 1."""
    return ", ".join([f"${number + 1}" for number in range(offset, offset + count)])


def insert_rows(sql: Sql, table: str, rows: Sequence[Row]) -> None:
    """Insert `rows` into `table`, in multi-row statements."""
    for start in range(0, len(rows), 256):
        batch, column_count = rows[start : start + 256], len(rows[0])
        placeholders = ", ".join(
            [f"({format_placeholders(column_count, column_count * index)})" for index in range(len(batch))]
        )
        sql.query(f"INSERT INTO {table} VALUES {placeholders}", *(value for row in batch for value in row))
