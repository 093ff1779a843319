"""The service's state outside the ledger: people, credentials and the queue. It has no run text."""

from vfr.ledger.location import is_database, open_store
from vfr.ledger.store import make_not_a_ledger_error
from vfr.service.state.database import StateDatabase
lazy from vfr.service.state.postgres import PostgresDatabase
lazy from vfr.service.state.sqlite import SqliteDatabase


def open_database(ledger: str, *, read_only: bool = False) -> StateDatabase:
    """Open the state of a ledger's service, and create or migrate its schema if necessary.

    Args:
        ledger: The ledger's directory or URL.
        read_only: Whether the caller only reads, so that an older schema need not be migrated.

    Raises:
        InputError: There is no ledger, or a schema version is too new.
        StorageError: The database is unreachable, or this role may not migrate it.
    """
    store = open_store(ledger)
    if not store.exists():
        raise make_not_a_ledger_error(store.name)
    database = PostgresDatabase(ledger) if is_database(ledger) else SqliteDatabase(ledger)
    database.prepare_schema(read_only=read_only)
    return database
