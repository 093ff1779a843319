"""The roster: authorized reviewers with their roles, keys and validity periods."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.core.keys import KeyLine, parse_key_line
from vfr.core.model import Model, Name, Time
from vfr.core.person_ids import normalize_person_id
from vfr.policy.model import convert_date_to_midnight
lazy from vfr.core.origins import as_origin, get_default_origin


def _convert_date_to_end_of_day(value: object) -> object:
    return value if convert_date_to_midnight(value) is value else f"{value}T23:59:59.999999Z"


def _wrap_string_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _parse_origin(url: str) -> str:
    try:
        return as_origin(url)
    except InputError as error:
        raise ValueError(f"is not an origin such as https://review.example.org: {error.reason}") from None


class RosterEntry(Model):
    """One person's roles and keys for a period. Dates are in UTC, and inclusive."""

    id: Name
    roles: Annotated[tuple[Name, ...], BeforeValidator(_wrap_string_in_list)] = ()
    keys: Annotated[tuple[KeyLine, ...], BeforeValidator(_wrap_string_in_list)] = ()
    since: Annotated[Time | None, BeforeValidator(convert_date_to_midnight), Field(alias="from")] = None
    until: Annotated[Time | None, BeforeValidator(_convert_date_to_end_of_day)] = None


class Roster(Model):
    """The reviewers whom an auditor accepts. A person may have several entries, and a key has one holder.

    Attributes:
        reviewers: The entries, each with an `id`, `roles`, public `keys`, and the inclusive bounds `since`
            (`from` in a file) and `until`.
        origins: The web origins on which passkeys may sign. If empty, each passkey may sign only on the
            default origin of its host.
    """

    reviewers: tuple[RosterEntry, ...]
    origins: Annotated[
        tuple[Annotated[Name, AfterValidator(_parse_origin)], ...], BeforeValidator(_wrap_string_in_list)
    ] = ()

    def find_error(self, by: str, role: str | None, key: str | None, stored_at: datetime) -> str | None:
        """Return an error message unless `by` was on the roster with `role` and `key` at `stored_at`."""
        entries = self._entries_by_person.get(normalize_person_id(by), [])
        if not entries:
            return f"{format_truncated(by)} is not on the roster"
        time_suffix = f"at {stored_at.isoformat()}"
        if not (
            entries := [
                entry
                for entry in entries
                if (entry.since or stored_at) <= stored_at <= (entry.until or stored_at)
            ]
        ):
            return f"{format_truncated(by)} was not on the roster {time_suffix}"
        if role is not None and not any(role in entry.roles for entry in entries):
            return f"{format_truncated(by)} did not have the role {format_truncated(role)} {time_suffix}"
        if key is not None and not any(key in entry.keys for entry in entries):
            return f"{format_truncated(by)} did not hold the key that signed {time_suffix}"
        return None

    def check_origin(self, key: str, origin: str | None) -> str | None:
        """Check the web origin of a signature.

        Args:
            key: The public key line of the signature.
            origin: The origin in its client data.

        Returns:
            An error message if `key` is a passkey and `origin` is not allowed, otherwise None.
        """
        if (rp_id := parse_key_line(key).host) is None:
            return None
        allowed_origins = self.origins or (get_default_origin(rp_id),)
        if origin in allowed_origins:
            return None
        return (
            f"the passkey signed on the origin {format_truncated(origin)},"
            " which is not in the roster's `origins`"
            f" ({', '.join(allowed_origins)}{'' if self.origins else ' by default'})"
        )

    @cached_property
    def _entries_by_person(self) -> dict[str, list[RosterEntry]]:
        entries: dict[str, list[RosterEntry]] = {}
        for entry in self.reviewers:
            entries.setdefault(normalize_person_id(entry.id), []).append(entry)
        return entries

    @model_validator(mode="after")
    def _validate_entries(self) -> Self:
        ids_by_normalized_id: dict[str, str] = {}
        ids_by_key: dict[bytes, str] = {}
        for index, entry in enumerate(self.reviewers):
            if (
                other_id := ids_by_normalized_id.setdefault(normalize_person_id(entry.id), entry.id)
            ) != entry.id:
                message = (
                    f"would be taken for {format_truncated(other_id)} after normalization:"
                    " use identical ids for one person, and distinct ids for different people"
                )
                raise InvalidFieldError(message, ("reviewers", index, "id"))
            if entry.since and entry.until and entry.until < entry.since:
                raise InvalidFieldError("is before `from`", ("reviewers", index, "until"))
            for key_index, key in enumerate(entry.keys):
                if (
                    other_id := ids_by_key.setdefault(parse_key_line(key).key_material, entry.id)
                ) != entry.id:
                    message = f"is also the key of {format_truncated(other_id)}, and a key has one holder"
                    raise InvalidFieldError(message, ("reviewers", index, "keys", key_index))
        return self
