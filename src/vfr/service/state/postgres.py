"""The service's state for a ledger in PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from vfr.core.errors import StorageError
from vfr.ledger.migrations import SqlConnection
from vfr.ledger.postgres.address import redact_url
from vfr.ledger.postgres.connection import format_error
from vfr.ledger.postgres.pool import get_pool
from vfr.service.state.database import SCHEMA, StateDatabase

_SESSION_SETTINGS = frozendict(
    # Unless pg_temp is last, another pooler client's temporary table could shadow one of the service's.
    search_path=f"'{SCHEMA.name}, pg_temp'",
    # Each query has an index, and must use it even while the statistics describe an empty table.
    enable_seqscan="'off'",
    enable_bitmapscan="'off'",
    jit="'off'",
)


class PostgresDatabase(StateDatabase):
    """Stores the state in a separate schema of the ledger's database."""

    def __init__(self, url: str) -> None:
        self.name, self._url = redact_url(url), url

    @contextmanager
    def _acquire_connection(self) -> Iterator[SqlConnection]:
        try:
            with get_pool(self._url, _SESSION_SETTINGS).acquire_connection() as connection:
                yield connection
        except psycopg.Error as error:
            raise StorageError(f"{self.name}: the service's tables: {format_error(error)}") from None
