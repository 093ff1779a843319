"""A ledger in a directory."""

from vfr.ledger.directory.layout import is_inside_ledger, is_ledger
lazy from vfr.ledger.directory.store import DirectoryStore

__all__ = ["DirectoryStore", "is_inside_ledger", "is_ledger"]
