"""Copy a service's people and tokens to another ledger's service."""

from vfr.core.errors import InputError
from vfr.service.state.database import StateDatabase, insert_rows
from vfr.service.state.origins import add_origins, list_origins

_TABLES = ("terms", "keys", "tokens")


def copy_access(source: StateDatabase, target: StateDatabase) -> None:
    """Copy the roster, passkeys and tokens from `source`. Raises InputError if `target` already has any."""
    with source.transaction() as sql:
        rows = {table: sql.query(f"SELECT * FROM {table}") for table in _TABLES}
        source_origins = list_origins(sql)
    with target.transaction() as sql:
        target_origins = list_origins(sql)
        for table in _TABLES:
            if sql.query(f"SELECT 1 FROM {table} LIMIT 1"):
                raise InputError("has people or tokens of its own already", target.name)
            insert_rows(sql, table, rows[table])
        add_origins(sql, source_origins)
        add_origins(sql, target_origins)  # the target's most recent origin stays the one in invitation links
