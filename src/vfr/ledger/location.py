"""Resolve a directory path or a URL to a ledger's store."""

import os

from vfr.core.errors import InputError
from vfr.files.text import StrPath
from vfr.files.urls import is_url
from vfr.ledger.directory import DirectoryStore
from vfr.ledger.store import Store


def is_database(location: StrPath) -> bool:
    """Return whether `location` is a PostgreSQL URL, with either of libpq's schemes."""
    return os.fspath(location).startswith(("postgresql://", "postgres://"))


def open_store(location: StrPath) -> Store:
    """Return the store at `location`, which need not exist yet. Raises InputError for an unsupported URL."""
    if not os.fspath(location):
        raise InputError("the ledger's path is empty")
    if is_database(location):
        try:
            from vfr.ledger.postgres import PostgresStore
        except ImportError:
            raise InputError("a database needs the optional extra `postgres`: install vfr with it") from None
        return PostgresStore(os.fspath(location))
    if is_url(location):
        # Never quote the URL: it may contain a password.
        raise InputError("unsupported ledger URL: expected a directory, or a postgresql:// URL")
    return DirectoryStore(location)
