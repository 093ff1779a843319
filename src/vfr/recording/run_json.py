"""The schema of `Recorded.as_json()`, which the command line and the HTTP API share."""

from typing import Literal, NotRequired, TypedDict

from vfr.core.finding_json import FindingJson
from vfr.run.events import RunOutcome


class ReadingJson(TypedDict):
    """A variable's value as a string, or the reason why it is unknown."""

    value: str | None
    unknown: str | None
    remarks: tuple[str, ...]


class ApprovalsJson(TypedDict):
    """The number of approvals that count for a gate, and the number that it requires."""

    given: int
    needed: int


class UncountedReviewJson(TypedDict):
    """A review, numbered from 1, that does not count for a gate."""

    review: int
    by: str
    gate: str
    cause: str


class RunJson(TypedDict):
    """A run's decision and stage."""

    id: str
    revision: int
    clearance: Literal["proceed", "wait", "stop"]
    outcome: RunOutcome | None
    stage: str
    error: str | None
    readings: dict[str, ReadingJson]
    candidate_readings: dict[str, ReadingJson]
    schema_violation: str | None
    fired: list[str]
    outstanding: list[str]
    approvals: dict[str, ApprovalsJson]
    not_counted: list[UncountedReviewJson]
    edited: bool
    findings: list[FindingJson]


class RecordedJson(RunJson):
    """A run with its Track's `file`, or with its `turtle` if the Track was not stored."""

    file: NotRequired[str]
    turtle: NotRequired[str]
