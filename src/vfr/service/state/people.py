"""Reviewers and auditors: the history of their roles and keys, their invitations and their sessions."""

import json
import secrets
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import yaml

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.keys import parse_key_line
from vfr.core.person_ids import normalize_person_id
from vfr.policy.roster import Roster
from vfr.service import limits
from vfr.service.state.database import Row, Sql, StateDatabase, hash_text
from vfr.service.state.origins import list_origins
from vfr.service.state.values import from_unix_time, validate_name

type PersonKind = Literal["reviewer", "auditor"]
_CURRENT_TERMS_SQL = "SELECT t.id, t.kind, t.roles, t.keys FROM terms t WHERE t.until IS NULL"


def hash_person_id(id: str) -> str:
    """Return the digest of the normalized `id`, which identifies a person in the tables."""
    return hash_text(normalize_person_id(id))[:32]


class Person(NamedTuple):
    """The current state of a reviewer or an auditor."""

    id: str
    kind: PersonKind
    roles: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    """The public key lines of their passkeys, and of any key from `vfr keygen`."""

    @property
    def digest(self) -> str:
        """The digest that identifies this person in the tables."""
        return hash_person_id(self.id)


class Passkey(NamedTuple):
    """A WebAuthn credential."""

    credential_id: str
    """In base64url, without padding."""
    key: str
    """Its public key line in the roster."""
    sign_count: int = 0


class People:
    """The service's user accounts. A change takes effect immediately, in every process.

    Methods that take an `id` raise InputError if it is unknown.
    """

    def __init__(self, database: StateDatabase) -> None:
        self._database = database

    def list_people(self) -> list[Person]:
        """List the current people, sorted by id."""
        return sorted(map(_parse_person_row, self._database.query(_CURRENT_TERMS_SQL)))

    def get_person(self, id: str) -> Person:
        """Return the person with `id`."""
        return _require_person(self._database, id)

    def invite_person(
        self, id: str, *, roles: Iterable[str] | None = None, kind: PersonKind = "reviewer"
    ) -> str:
        """Add a person if necessary, and return a new invitation secret, which revokes any earlier one.

        Raises InputError if the person exists with another variant of `id`, another `kind` or other `roles`.
        """
        invitee = _replace_roles(Person(validate_name(id, "an id"), kind), roles or ())
        if not normalize_person_id(invitee.id):
            raise InputError(f"an id needs a letter or a digit, and {format_truncated(id)} has none")
        with self._database.transaction() as sql:
            for (existing_id,) in sql.query(
                "SELECT id FROM terms WHERE person = $1 AND id <> $2", invitee.digest, invitee.id
            ):
                raise InputError(
                    f"{format_truncated(invitee.id)} counts as the same person as "
                    f"{format_truncated(existing_id)}: choose another id"
                )
            if not (existing_person := _find_person(sql, invitee.digest)):
                _open_term(sql, invitee)
            elif existing_person.kind != kind or (
                roles is not None and existing_person.roles != invitee.roles
            ):
                description = f"{existing_person.kind} ({', '.join(existing_person.roles) or 'no roles'})"
                raise InputError(
                    f"{format_truncated(existing_person.id)} already exists, as {description}: "
                    "change or remove them first"
                )
            return _create_invitation(sql, invitee)

    def reset_passkeys(self, id: str) -> str:
        """Revoke the passkeys and sessions of `id`, and return a new invitation secret."""
        with self._database.transaction() as sql:
            person = _require_person(sql, id)
            revoked_keys = {passkey.key for passkey in _list_passkeys(sql, person)}
            _open_term(
                sql, person._replace(keys=tuple(key for key in person.keys if key not in revoked_keys))
            )
            sql.query("DELETE FROM secrets WHERE person = $1", person.digest)
            return _create_invitation(sql, person)

    def remove_person(self, id: str) -> None:
        """Revoke the roles, keys, sessions and invitation of `id`. The roster keeps their history."""
        with self._database.transaction() as sql:
            person = _require_person(sql, id)
            _close_term(sql, person)
            sql.query("DELETE FROM secrets WHERE person = $1", person.digest)
            sql.query("DELETE FROM leases WHERE person = $1", person.digest)

    def set_roles(self, id: str, roles: Iterable[str]) -> Person:
        """Replace a reviewer's roles."""
        with self._database.transaction() as sql:
            return _open_term(sql, _replace_roles(_require_person(sql, id), roles))

    def set_terminal_key(self, id: str, key: str | None) -> Person:
        """Replace a reviewer's public key from `vfr keygen` with `key`, or remove it if `key` is None.

        Raises InputError if `key` ever belonged to another person.
        """
        with self._database.transaction() as sql:
            person = _require_person(sql, id)
            if person.kind != "reviewer":
                raise InputError("an auditor cannot have a signing key")
            keys = [passkey.key for passkey in _list_passkeys(sql, person)]
            if key and not sql.query(
                "SELECT 1 FROM keys WHERE digest = $1 AND person = $2", _hash_key(key), person.digest
            ):
                _add_key(sql, person, key)
            return _open_term(sql, person._replace(keys=(*keys, key) if key else tuple(keys)))

    def find_invitee(self, secret: str) -> Person | None:
        """Return the person invited with `secret`, or None if it is used or expired. Does not consume it."""
        return _find_secret_owner(self._database, "invitation", secret)

    def accept_invitation(self, secret: str, passkey: Passkey) -> Person:
        """Consume the invitation `secret`, and register `passkey`. Raises InputError if either is invalid."""
        if not (
            0 < len(passkey.credential_id) <= limits.MAX_CREDENTIAL_ID_LENGTH
            and _is_printable_ascii(passkey.credential_id)
        ):
            raise InputError("the passkey's id is malformed")
        with self._database.transaction() as sql:
            if not (person := _find_secret_owner(sql, "invitation", secret)):
                raise InputError("this link has been used or has expired: ask for a new one")
            sql.query("DELETE FROM secrets WHERE digest = $1", hash_text(secret))
            _add_key(sql, person, passkey.key, passkey.credential_id, passkey.sign_count)
            return _open_term(sql, person._replace(keys=(*person.keys, passkey.key)))

    def list_passkeys(self, person: Person) -> list[Passkey]:
        """List the current passkeys of `person`."""
        return _list_passkeys(self._database, person)

    def find_passkey(self, credential_id: str) -> tuple[Person, Passkey] | None:
        """Return the owner and passkey for `credential_id`, or None if it is unknown or revoked."""
        select_sql = "SELECT person, line, sign_count FROM keys WHERE credential_id = $1"
        for person_digest, key, sign_count in (
            self._database.query(select_sql, credential_id) if _is_printable_ascii(credential_id) else ()
        ):
            if (person := _find_person(self._database, person_digest)) and key in person.keys:
                return person, Passkey(credential_id, key, sign_count)
        return None

    def update_sign_count(self, passkey: Passkey, sign_count: int) -> bool:
        """Store `sign_count`. Return False if it did not increase, which indicates a cloned passkey."""
        update_sql = """UPDATE keys SET sign_count = $2
            WHERE credential_id = $1 AND (sign_count < $2 OR (sign_count = 0 AND $2 = 0)) RETURNING 1"""
        return bool(self._database.query(update_sql, passkey.credential_id, sign_count))

    def create_session(self, person: Person) -> str:
        """Return a new session's secret. Raises InputError if a key of `person` was since revoked."""
        with self._database.transaction() as sql:
            if not set(person.keys) <= set(_require_person(sql, person.id).keys):
                raise InputError("this passkey has been revoked: ask for a new link")
            return _create_secret(sql, "sign-in", person, limits.SESSION_TTL_SECONDS)

    def find_session_person(self, secret: str) -> Person | None:
        """Return the owner of the session with `secret`, or None if it is unknown or expired."""
        return _find_secret_owner(self._database, "sign-in", secret)

    def delete_session(self, secret: str) -> None:
        """Delete the session with `secret`."""
        self._database.query("DELETE FROM secrets WHERE digest = $1 AND kind = 'sign-in'", hash_text(secret))

    def export_roster(self) -> dict[str, Any]:
        """Return the history of reviewers' keys and roles, in the structure of a roster file."""
        return _serialize_roster(self._list_reviewer_terms(), list_origins(self._database))

    def format_roster_yaml(self) -> str:
        """Format the roster as YAML."""
        return yaml.safe_dump(self.export_roster(), sort_keys=False, allow_unicode=True, width=10_000)

    def get_roster(self) -> Roster:
        """Return the current roster."""
        return _build_roster(self._list_reviewer_terms(), tuple(list_origins(self._database)))

    def _list_reviewer_terms(self) -> tuple[Row, ...]:
        select_sql = (
            "SELECT id, roles, keys, since, until FROM terms WHERE kind = 'reviewer' ORDER BY person, since"
        )
        return tuple(self._database.query(select_sql))


def _serialize_roster(terms: Iterable[Row], origins: Iterable[str]) -> dict[str, Any]:
    return {
        "origins": sorted(origins),
        "reviewers": [
            {
                "id": id,
                "roles": json.loads(roles),
                "keys": json.loads(keys),
                "from": from_unix_time(since).isoformat(),
            }
            | ({"until": from_unix_time(until).isoformat()} if until else {})
            for id, roles, keys, since, until in terms
        ],
    }


@lru_cache(1)
def _build_roster(terms: tuple[Row, ...], origins: tuple[str, ...]) -> Roster:
    return Roster.parse(_serialize_roster(terms, origins))


def _is_printable_ascii(credential_id: str) -> bool:
    return credential_id.isascii() and credential_id.isprintable()


def _parse_person_row(row: Row) -> Person:
    id, kind, roles, keys = row
    return Person(id, kind, tuple(json.loads(roles)), tuple(json.loads(keys)))


def _find_person(sql: Sql, person_digest: str) -> Person | None:
    return next(
        map(_parse_person_row, sql.query(f"{_CURRENT_TERMS_SQL} AND t.person = $1", person_digest)), None
    )


def _require_person(sql: Sql, id: str) -> Person:
    if not (person := _find_person(sql, hash_person_id(id))):
        raise InputError(f"no reviewer or auditor has the id {format_truncated(id)}")
    return person


def _replace_roles(person: Person, roles: Iterable[str]) -> Person:
    role_names = tuple(sorted({validate_name(role, "a role") for role in roles}))
    if role_names and person.kind != "reviewer":
        raise InputError("an auditor cannot have roles")
    return person._replace(roles=role_names)


def _close_term(sql: Sql, person: Person) -> float:
    """Return the end time, which is after the earlier terms of `person` even if the clock is behind."""
    select_sql = "SELECT coalesce(max(coalesce(until, since + 0.001)), 0) FROM terms WHERE person = $1"
    now: float = max(time.time(), sql.query(select_sql, person.digest)[0][0])
    sql.query("UPDATE terms SET until = $2 WHERE person = $1 AND until IS NULL", person.digest, now)
    return now


def _open_term(sql: Sql, person: Person) -> Person:
    row = person.digest, person.id, person.kind, json.dumps(person.roles), json.dumps(person.keys)
    sql.query("INSERT INTO terms VALUES ($1, $2, $3, $4, $5, $6, NULL)", *row, _close_term(sql, person))
    return person


def _list_passkeys(sql: Sql, person: Person) -> list[Passkey]:
    select_sql = (
        "SELECT credential_id, line, sign_count FROM keys WHERE person = $1 AND credential_id IS NOT NULL"
    )
    return [Passkey(*row) for row in sql.query(select_sql, person.digest) if row[1] in person.keys]


def _hash_key(key: str) -> str:
    """Hash only the key material, since one key could be submitted under two names."""
    try:
        return hash_text(parse_key_line(key).key_material.hex())
    except ValueError as error:
        raise InputError(f"the key {error}") from None


def _add_key(
    sql: Sql, person: Person, key: str, credential_id: str | None = None, sign_count: int = 0
) -> None:
    insert_sql = "INSERT INTO keys VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING 1"
    if not sql.query(insert_sql, _hash_key(key), key, person.digest, credential_id, sign_count):
        raise InputError("this key has been enrolled before, and a key has one holder: make a new one")


def _create_invitation(sql: Sql, person: Person) -> str:
    sql.query("DELETE FROM secrets WHERE person = $1 AND kind = 'invitation'", person.digest)
    return _create_secret(sql, "invitation", person, limits.INVITATION_TTL_SECONDS)


def _create_secret(sql: Sql, kind: str, person: Person, ttl_seconds: float) -> str:
    secret, now = secrets.token_urlsafe(32), time.time()
    sql.query("DELETE FROM secrets WHERE expires < $1", now)
    sql.query(
        "INSERT INTO secrets VALUES ($1, $2, $3, $4)",
        hash_text(secret),
        kind,
        person.digest,
        now + ttl_seconds,
    )
    return secret


def _find_secret_owner(sql: Sql, kind: str, secret: str) -> Person | None:
    owner_sql = "SELECT person FROM secrets WHERE digest = $1 AND kind = $2 AND expires > $3"
    rows = sql.query(
        f"{_CURRENT_TERMS_SQL} AND t.person = ({owner_sql})", hash_text(secret), kind, time.time()
    )
    return next(map(_parse_person_row, rows), None)


def format_invitation_link(url: str, secret: str) -> str:
    """Format an invitation URL. `secret` is in the fragment, which browsers send to no server or proxy."""
    return f"{url}/join#{secret}"
