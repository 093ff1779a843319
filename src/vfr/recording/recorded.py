"""The summary of a recorded run. Unlike a Track, it is small and cheap to pickle."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, cast

from vfr.core.finding_json import serialize_finding
from vfr.core.formatting import format_value
from vfr.core.rules import Finding
from vfr.decision import Clearance, ReadingResult, check_output_schema
from vfr.recording.run_json import ReadingJson, RecordedJson, RunJson
from vfr.recording.status import Status
from vfr.run.events import RunOutcome
from vfr.track import Track
from vfr.track.stage import Stage


class ReadingSummary(NamedTuple):
    """One variable's value, formatted for display."""

    value: str | None
    unknown: str | None
    remarks: tuple[str, ...]
    """The evaluator's explanation of its result."""


class FiredGate(NamedTuple):
    """A gate that fired. `holds` is None if it could not be evaluated."""

    gate: str
    condition: str
    consequence: str
    holds: bool | None


class UncountedReview(NamedTuple):
    """A review, numbered from 1, that does not count for a gate."""

    review: int
    by: str
    gate: str
    cause: str


class Recorded(NamedTuple):
    """The summary of one run from `record_many`. It is true only if the run may go out now.

    Attributes:
        id: The run's id.
        revision: The number of the latest revision.
        clearance: `proceed`, `wait` or `stop`.
        outcome: `executed`, `noOp`, or None if the run is open.
        readings: Each variable's formatted `value`, the reason why it is `unknown`, and its `remarks`.
        candidate_readings: The same for the candidate. It differs from `readings` only after an edit.
        schema_violation: Where and how the run's output violates `output_schema`, or None.
        fired: The gates that the run's output or the candidate fired, each with `gate`, `condition`,
            `consequence` and `holds`.
        outstanding: The ids of the gates that have an outstanding obligation.
        breaches: A `Finding` for each rule that the run violated.
        error: The error that interrupted the pipeline, or None.
        stage: The run's state, as in `Status`.
        released: Whether the run has been released.
        approvals: For each outstanding gate, the numbers of counted and of required approvals.
        not_counted: The reviews that do not count, each with `review` (from 1), `by`, `gate` and `cause`.
        edited: Whether the candidate is a reviewer's edit.
        may_go_out: Whether the run may go out now.
        file: The Track's file or ledger entry, or None if it was not stored.
        turtle: The Track's text, if it was not stored.
        closed_since: Whether the run was submitted as open, but is stored as closed.
    """

    id: str
    revision: int
    clearance: Clearance
    outcome: RunOutcome | None
    readings: dict[str, ReadingSummary]
    fired: tuple[FiredGate, ...]
    outstanding: tuple[str, ...]
    breaches: tuple[Finding, ...]
    error: str | None
    stage: Stage
    released: bool
    approvals: dict[str, tuple[int, int]]
    not_counted: tuple[UncountedReview, ...]
    edited: bool
    may_go_out: bool
    candidate_readings: dict[str, ReadingSummary]
    schema_violation: str | None
    file: str | None = None
    turtle: str | None = None
    closed_since: bool = False

    @classmethod
    def from_track(cls, track: Track, **extra_fields: Any) -> Self:
        """Summarize `track`. `extra_fields` sets `file`, `turtle` or `closed_since`."""
        decision = track.decision
        readings = _summarize_readings(decision.readings)
        gate_results = (
            edited if edited.fired else original
            for original, edited in zip(decision.gates, decision.candidate_decision.gates, strict=True)
        )
        fired = tuple(
            FiredGate(result.gate.id, result.gate.when, result.gate.then, result.holds)
            for result in gate_results
            if result.fired
        )
        outstanding = tuple(obligation.gate.id for obligation in decision.outstanding)
        leading_fields = track.run.id, track.revision, track.clearance, track.run.outcome
        return cls(
            *leading_fields,
            readings,
            fired,
            outstanding,
            track.breaches,
            track.error,
            track.stage,
            bool(track.release),
            {
                obligation.gate.id: (len(obligation.approvals), obligation.rule.count)
                for obligation in decision.outstanding
            },
            tuple(
                UncountedReview(index + 1, review.by, gate, str(cause))
                for index, review in enumerate(track.run.reviews)
                for gate, cause in decision.get_uncounted_causes(index).items()
            ),
            bool(decision.edits),
            track.may_go_out,
            _summarize_readings(decision.candidate_readings) if decision.edits else readings,
            describe_schema_violation(track),
            **extra_fields,
        )

    @classmethod
    def from_status(cls, status: Status) -> Self:
        """Summarize the Track of `status`, with the findings and stage under its pinned policies."""
        summary = cls.from_track(status.track, file=status.file)
        return summary._replace(breaches=status.findings, stage=status.stage, may_go_out=status.may_go_out)

    def as_json(self) -> RecordedJson:
        """Return the summary as JSON data, with the Track's file or text if it has either."""
        data = cast("RecordedJson", self.serialize_decision())
        if self.file:
            data["file"] = self.file
        elif self.turtle:
            data["turtle"] = self.turtle
        return data

    def serialize_decision(self) -> RunJson:
        """Return the decision and the stage as JSON data."""
        return {
            "id": self.id,
            "revision": self.revision,
            "clearance": self.clearance.value,
            "outcome": self.outcome,
            "stage": self.stage.value,
            "error": self.error,
            "readings": _serialize_readings(self.readings),
            "candidate_readings": _serialize_readings(self.candidate_readings),
            "schema_violation": self.schema_violation,
            "fired": [fired.gate for fired in self.fired],
            "outstanding": list(self.outstanding),
            "approvals": {
                gate: {"given": approval_count, "needed": required_count}
                for gate, (approval_count, required_count) in self.approvals.items()
            },
            "not_counted": [
                {"review": review.review, "by": review.by, "gate": review.gate, "cause": review.cause}
                for review in self.not_counted
            ],
            "edited": self.edited,
            "findings": [serialize_finding(finding) for finding in self.breaches],
        }

    def __bool__(self) -> bool:
        return self.may_go_out


def describe_schema_violation(track: Track) -> str | None:
    """Return where and how the run's own output violates the policy's `output_schema`, or None."""
    is_violated = track.decision.violates_schema
    return str(check_output_schema(track.policy, track.run.output)) if is_violated else None


def _summarize_readings(readings: Mapping[str, ReadingResult]) -> dict[str, ReadingSummary]:
    return {
        name: ReadingSummary(
            None if value is None else format_value(value),
            unknown and str(unknown),
            tuple(map(str, result.explain() if result else ())),
        )
        for name, (value, unknown, result) in readings.items()
    }


def _serialize_readings(readings: Mapping[str, ReadingSummary]) -> dict[str, ReadingJson]:
    return {
        variable: {"value": reading.value, "unknown": reading.unknown, "remarks": reading.remarks}
        for variable, reading in readings.items()
    }
