"""Numbered SQL migrations, for the ledger's schema on PostgreSQL and the service's on PostgreSQL or SQLite.

A schema's scripts are `migrations/NNN-name.sql` in its package, or `NNN-name.DIALECT.sql` for one dialect.
They run in file name order, and a released script is never edited.
"""

import logging
from contextlib import AbstractContextManager
from functools import cached_property
from importlib.resources import files
from typing import Any, Protocol

from vfr.core.errors import InputError, LedgerError, StorageError
from vfr.core.rules import Finding

type Row = tuple[Any, ...]
logger = logging.getLogger(__name__)


class Sql(Protocol):
    """A database, or one of its transactions. Parameters are written $1, $2 and so on."""

    def query(self, statement: str, *values: object) -> list[Row]:
        """Execute `statement` with the parameters `values`, and return its rows, if any."""


class SqlConnection(Sql, Protocol):
    """A connection that commits each statement outside `transaction`."""

    dialect: str

    def transaction(self) -> AbstractContextManager[None]:
        """Commit a block's statements together. After an error, the caller must close the connection."""

    def lock_schema(self, schema: Schema) -> None:
        """Exclude other migrations of `schema` until the current transaction ends."""

    def has_version_table(self, schema: Schema) -> bool:
        """Return whether `schema` has been created."""

    def run_migration(self, schema: Schema, script: str) -> None:
        """Execute `script` as the owner of `schema`. Raises PermissionError if this role may not."""


class Schema:
    """A set of tables with a version number.

    Args:
        name: The PostgreSQL schema's name, which error messages also use.
        version_table: The table whose only row has the column `version`.
        package: The package that contains the `migrations` directory.
        migration_command: The command that an error message tells the schema's owner to run.
    """

    def __init__(self, name: str, version_table: str, package: str, migration_command: str) -> None:
        self.name, self.version_table = name, version_table
        self._directory, self._migration_command = files(package) / "migrations", migration_command

    @cached_property
    def _file_names(self) -> list[str]:
        return sorted(path.name for path in self._directory.iterdir() if path.name.endswith(".sql"))

    @property
    def latest_version(self) -> int:
        """The number of the last migration."""
        return int(self._file_names[-1][:3])

    def read_version(self, connection: SqlConnection, database_name: str) -> int:
        """Return the stored version, or 0 if the schema has not been created.

        Raises:
            InputError: The version is newer than `latest_version`.
            LedgerError: The version table does not have exactly one row.
        """
        if not connection.has_version_table(self):
            return 0
        rows = connection.query(f"SELECT version FROM {self._format_version_table_name(connection)}")
        if len(rows) != 1 or rows[0][0] < 1:
            message = f"{self.name}.{self.version_table} must have one row, with a valid version: restore it"
            raise LedgerError(Finding("LEDGER-01", message, file=database_name))
        version: int = rows[0][0]
        if version > self.latest_version:
            raise InputError(
                f"{self.name} has schema version {version}, and this vfr supports versions up to"
                f" {self.latest_version}: upgrade vfr",
                database_name,
            )
        return version

    def migrate(self, connection: SqlConnection, database_name: str) -> None:
        """Create or upgrade the schema in one transaction. Concurrent calls apply each script once.

        Raises:
            StorageError: The connection's role may not migrate the schema.
            InputError, LedgerError: As for `read_version`.
        """
        if self.read_version(connection, database_name) == self.latest_version:
            return
        with connection.transaction():
            connection.lock_schema(self)
            if (version := self.read_version(connection, database_name)) == self.latest_version:
                return
            try:
                connection.run_migration(self, self._build_script(connection, version))
            except PermissionError as error:
                reason = (
                    f"{self.name} has schema version {version}, and this role may not migrate it to version"
                    f" {self.latest_version} ({error}): run `{self._migration_command}` once as its owner"
                    if version
                    else f"this role may not create the schema {self.name} ({error})"
                )
                raise StorageError(f"{database_name}: {reason}") from None
        logger.info("migrated %s of %s from version %d", self.name, database_name, version)

    def _build_script(self, connection: SqlConnection, version: int) -> str:
        scripts = [
            (self._directory / name).read_text("utf-8")
            for name in self._file_names
            if int(name[:3]) > version and name.split(".")[1] in ("sql", connection.dialect)
        ]
        table = self._format_version_table_name(connection)
        return "\n".join([*scripts, f"UPDATE {table} SET version = {self.latest_version};"])

    def _format_version_table_name(self, connection: SqlConnection) -> str:
        return self.version_table if connection.dialect == "sqlite" else f"{self.name}.{self.version_table}"
