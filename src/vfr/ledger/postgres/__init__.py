"""A ledger in a PostgreSQL database. It needs the extra `postgres`."""

from vfr.ledger.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
