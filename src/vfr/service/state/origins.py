"""The origins at which the service has run. The roster lists them all, so that earlier reviews still verify.

The column `service.url` holds them separated by spaces, with the most recent one last.
"""

from collections.abc import Iterable

from vfr.service.state.database import Sql


def list_origins(sql: Sql) -> list[str]:
    """Return every recorded origin, with the most recent one last."""
    [(origins,)] = sql.query("SELECT url FROM service")
    return origins.split() if origins else []


def add_origins(sql: Sql, origins: Iterable[str]) -> None:
    """Record `origins` as the most recent ones. `sql` must be in a transaction."""
    new_origins = dict.fromkeys(origins)
    earlier_origins = [origin for origin in list_origins(sql) if origin not in new_origins]
    sql.query("UPDATE service SET url = $1", " ".join([*earlier_origins, *new_origins]))
