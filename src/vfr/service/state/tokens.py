"""The tokens with which pipelines call the API."""

import json
import secrets
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.service.state.database import Row, StateDatabase, format_placeholders, hash_text
from vfr.service.state.values import from_unix_time, validate_name


class Token(NamedTuple):
    """A token's metadata, without its secret."""

    name: str
    ops: tuple[str, ...]
    """The Ops whose runs it may record and read. Empty means all Ops."""
    created: datetime

    def can_access(self, op: str) -> bool:
        """Return whether the token may access the runs of `op`."""
        return not self.ops or op in self.ops


class Tokens:
    """API tokens, stored as digests. Revocation takes effect immediately, in every process."""

    def __init__(self, database: StateDatabase) -> None:
        self._database = database

    def create_token(self, name: str, ops: Iterable[str] = ()) -> str:
        """Create a token restricted to `ops`, and return its secret. Raises InputError if `name` exists."""
        secret = f"vfr_{secrets.token_urlsafe(32)}"
        row = (
            hash_text(secret),
            validate_name(name, "a token's name"),
            json.dumps(sorted(set(ops))),
            time.time(),
        )
        insert_sql = "INSERT INTO tokens VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1"
        if not self._database.query(insert_sql, *row):
            raise InputError(
                f"there is a token named {format_truncated(name)}: revoke it, or choose another name"
            )
        return secret

    def list_tokens(self) -> list[Token]:
        """List the tokens, sorted by name."""
        return sorted(map(_parse_token_row, self._database.query("SELECT name, ops, created FROM tokens")))

    def revoke_token(self, name: str) -> None:
        """Delete the token called `name`. Raises InputError if it does not exist."""
        delete_sql = "DELETE FROM tokens WHERE name = $1 RETURNING 1"
        if not self._database.query(delete_sql, validate_name(name, "a token's name")):
            raise InputError(f"there is no token named {format_truncated(name)}")

    def find_tokens(self, token_secrets: Sequence[str]) -> list[Token | None]:
        """Return the token, or None, for each of `token_secrets`, with one query."""
        digests = {secret: hash_text(secret) for secret in set(token_secrets)}
        placeholders = format_placeholders(len(digests))
        select_sql = f"SELECT digest, name, ops, created FROM tokens WHERE digest IN ({placeholders})"
        rows = self._database.query(select_sql, *digests.values())
        tokens_by_digest = {row[0]: _parse_token_row(row[1:]) for row in rows}
        return [tokens_by_digest.get(digests[secret]) for secret in token_secrets]


def _parse_token_row(row: Row) -> Token:
    name, ops, created = row
    return Token(name, tuple(json.loads(ops)), from_unix_time(created))
