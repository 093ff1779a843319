"""The events of a decided run, and the validation of their order."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from vfr.core import limits
from vfr.core.errors import InvalidFieldError, RunClosedError
from vfr.core.formatting import format_truncated
from vfr.core.model import Model, Name, Names, Term, Time, Unmapped
from vfr.core.person_ids import INVISIBLE_CHARACTERS
from vfr.run.artifact import Artifact
from vfr.run.signature import Signature

UNSET_TIME = datetime.min.replace(tzinfo=UTC)
"""The sentinel for a missing time. A caller may pass the same value, so also check `model_fields_set`."""
_BLANK_PATTERN = re.compile(f"{INVISIBLE_CHARACTERS}*")


def _require_visible_text(text: str) -> str:
    if _BLANK_PATTERN.fullmatch(text):
        raise ValueError("must not be empty, but contains only invisible characters")
    return text


NonBlankText = Annotated[Name, AfterValidator(_require_visible_text)]
"""Text with at least one visible character."""
RunOutcome = Literal["executed", "noOp"]


def _normalize_edit(edit: object) -> object:
    return {"text": edit} if isinstance(edit, str) else edit


_Edit = Annotated[Artifact, BeforeValidator(_normalize_edit, json_schema_input_type=str | Artifact)]


class Event(Model):
    """A timestamped event of a run."""

    at: Annotated[Time, Term("prov:endedAtTime")]


class Review(Event):
    """An approval or a rejection of a run's candidate.

    Attributes:
        gates: The ids of the reviewed gates.
        by: The reviewer's id.
        approved: True for an approval, False for a rejection.
        rationale: The reviewer's reason.
        role: The role in which the reviewer acted, or None.
        at: The time of the review. If omitted, it is set when the review is recorded.
        software: Whether the reviewer is software.
        on_behalf_of: The id of the accountable party. Required if `software` is true.
        edit: The edited output that the review approves, as an `Artifact` with `text` or `json`, or None.
        after_edits: The number of edits before the candidate that the reviewer saw. None means zero.
        signature: The reviewer's `Signature`, or None.
    """

    rdf_class = "Review"

    gates: Annotated[Names, Field(min_length=1), Unmapped()]
    by: Annotated[NonBlankText, Unmapped()]
    approved: Annotated[bool, Unmapped()]
    rationale: Annotated[NonBlankText, Unmapped()]
    role: Annotated[Name | None, Unmapped()] = None
    at: Annotated[Time, Term("prov:endedAtTime")] = Field(default_factory=lambda: UNSET_TIME)
    software: Annotated[bool, Unmapped()] = False
    on_behalf_of: Annotated[NonBlankText | None, Unmapped()] = None
    edit: Annotated[_Edit | None, Unmapped()] = None
    after_edits: Annotated[int | None, Field(ge=0, le=limits.MAX_REVIEWS), Term("afterEdits")] = None
    signature: Annotated[SkipJsonSchema[Signature | None], Term("reviewSignature", key="signature")] = None

    def with_default_time(self, default: datetime) -> Self:
        """Return the review with `at` set to `default`, unless it already has a time."""
        return self if self.has_time else self.with_default("at", default)

    @property
    def has_time(self) -> bool:
        """Whether `at` was passed explicitly or has been defaulted."""
        return self.at != UNSET_TIME or "at" in self.model_fields_set

    @model_validator(mode="after")
    def _validate_review(self) -> Self:
        if self.software and self.on_behalf_of is None:
            raise InvalidFieldError("is required if `software` is true", ("on_behalf_of",))
        if self.edit and not self.approved:
            raise InvalidFieldError("requires an approval: a rejection cannot have an edit", ("edit",))
        if self.edit and (self.edit.text is None or _BLANK_PATTERN.fullmatch(self.edit.text)):
            raise InvalidFieldError("must have a non-blank `text` with the edited output", ("edit",))
        self.__dict__.update(gates=tuple(sorted(self.gates)), after_edits=self.after_edits or None)
        return self


class SpotCheck(Event):
    """A person's verdict on a sampled run's original output. It does not affect the clearance."""

    rdf_class = "SpotCheck"

    by: Annotated[NonBlankText, Term("checkedBy")]
    approved: Annotated[bool, Term("foundFit")]
    rationale: Annotated[NonBlankText, Term("spotCheckRationale", evidence=True)]
    role: Annotated[Name | None, Term("checkedInRole")] = None
    signature: Annotated[Signature | None, Term("reviewSignature", key="signature")] = None


Judgement = Review | SpotCheck
"""An event that a reviewer creates and may sign."""


class Release(Event):
    """Exactly one caller was authorized to send the candidate."""

    rdf_class = "Release"

    compared: Annotated[bool, Term("outputCompared")] = False
    """Whether the caller passed its output, and the digest matched the candidate's."""


class Closing(Event):
    """The final outcome of a run: its output was sent or withheld."""

    rdf_class = "Closing"

    outcome: Annotated[RunOutcome, Unmapped()]
    output: Annotated[Artifact | None, Unmapped()] = None
    reason: Annotated[NonBlankText | None, Unmapped()] = None
    masked: Annotated[frozenset[Name], Term("credentialMaskedIn", since=2)] = frozenset()
    """The fields in which the recorder masked a credential."""


class Interruption(Event):
    """The pipeline raised an exception after the run had been released or closed."""

    rdf_class = "Interruption"

    error: Annotated[Name, Term("error", evidence=True)]


class Supersession(Event):
    """Another run has replaced this run."""

    rdf_class = "Supersession"

    by: Annotated[Name, Term("supersededBy")]


class Erasure(Event):
    """The text of every earlier revision was deleted."""

    rdf_class = "Erasure"

    by: Annotated[NonBlankText, Term("erasedBy")]
    reason: Annotated[NonBlankText, Term("erasureReason")]
    failed: Annotated[frozenset[Name], Term("failedRule")] = frozenset()
    """The ids of the rules that failed in the last check before the erasure."""
    unchecked: Annotated[frozenset[Name], Term("uncheckedRule")] = frozenset()
    """The ids of the rules that this check could not evaluate."""


EVENT_TYPES: tuple[type[Event], ...] = (
    Review,
    Release,
    Closing,
    SpotCheck,
    Interruption,
    Supersession,
    Erasure,
)


def find_first_event[E: Event](events: Iterable[Event], event_class: type[E]) -> E | None:
    """Return the first instance of `event_class` in `events`, or None."""
    for event in events:
        if isinstance(event, event_class):
            return event
    return None


def get_events_before_release(events: Sequence[Event]) -> Sequence[Event]:
    """Return the events that affect the clearance: those before the first release or closing."""
    for index, event in enumerate(events):
        if isinstance(event, Release | Closing):
            return events[:index]
    return events


def validate_event_order(run_id: str, events: Sequence[Event]) -> None:
    """Raise InputError unless `events` is a valid sequence for one run."""
    events_by_class: dict[type[Event], Event] = {}
    for event in events:
        closing, reason = events_by_class.get(Closing), None
        was_sent = Release in events_by_class or (
            isinstance(closing, Closing) and closing.outcome == "executed"
        )
        # A pipeline may close the run before a late review arrives.
        is_late = isinstance(event, Review) and Release in events_by_class
        if isinstance(closing, Closing) and isinstance(event, Review | Release | Closing) and not is_late:
            reason = f"is closed ({closing.outcome}), and takes no further change"
        elif is_late and getattr(event, "edit", None):
            reason = "has been released, so its output can no longer be edited"
        elif isinstance(event, SpotCheck) and SpotCheck in events_by_class:
            reason = "already has a spot check"
        elif type(event) in events_by_class and not isinstance(event, Review | Erasure):
            reason = f"already has its {event.rdf_class.lower()}"
        elif isinstance(event, Supersession) and (was_sent or closing is None):
            reason = "was released or executed, so no run can supersede it"
        if reason:
            raise RunClosedError(f"the run {format_truncated(run_id)} {reason}")
        events_by_class[type(event)] = event
    if len(events) > limits.MAX_REVIEWS:
        reviews = [event for event in events if isinstance(event, Review)]
        if len(reviews) > limits.MAX_REVIEWS + (not all(review.approved for review in reviews)):
            raise InvalidFieldError(
                f"a run accepts at most {limits.MAX_REVIEWS:,} reviews, and after those only a rejection"
            )
