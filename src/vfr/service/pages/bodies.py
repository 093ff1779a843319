"""The JSON bodies that the pages' scripts send and receive."""

from typing import TypedDict

from pydantic import BaseModel, ConfigDict, StrictBool

from vfr.service.pages.fields.changes import FieldChange
from vfr.service.pages.passkeys import Json

type Edit = str | list[FieldChange]
"""The new text of a text output, or the changes to a JSON output."""


class ReviewForm(BaseModel):
    """A reviewer's input. The reviewer's id and role come from the session, never from this body."""

    model_config = ConfigDict(extra="forbid")

    version: str
    approved: StrictBool
    rationale: str
    edit: Edit | None = None


class EmptyResponse(TypedDict):
    """Success, with no data."""


class PersonResponse(TypedDict):
    """The person who is now signed in."""

    id: str


class OptionsResponse(TypedDict):
    """WebAuthn options, in the JSON form that the WebAuthn specification defines."""

    options: Json


class InvitationResponse(TypedDict):
    """The invited person, and the WebAuthn options for creating their passkey."""

    id: str
    kind: str
    options: Json


class HoldResponse(TypedDict):
    """Whether the reviewer still holds the run's lease."""

    held: bool


class FormResponse(TypedDict):
    """The form that edits a JSON output."""

    html: str


class PreviewResponse(TypedDict):
    """An edit's diff as HTML, the approvals that it would still need, and its hidden characters."""

    html: str
    changed: bool
    remaining_approvals: list[str]
    has_hidden: bool


class CleanupResponse(TypedDict):
    """An edit that also removes the hidden characters."""

    edit: Edit
