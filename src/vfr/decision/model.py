"""The result types of a decision."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from vfr.core.arithmetic import ReadingValue
from vfr.core.causes import Cause
from vfr.decision.reviews import Obligation
from vfr.evaluators.base import Outcome, Result
from vfr.evaluators.causes import VALUE_DIFFERS_FROM_OUTPUT
from vfr.policy import Gate
from vfr.run import Artifact, Run


class Clearance(StrEnum):
    """Whether a run's output may be sent. A `str` enum in which only `proceed` is truthy.

    Attributes:
        PROCEED: No gate stops the run, and every obligation is discharged.
        WAIT: An obligation needs a review.
        STOP: A gate, a rejection, an interruption or an invalid output has stopped the run.
    """

    PROCEED = "proceed"
    WAIT = "wait"
    STOP = "stop"

    def __bool__(self) -> bool:
        """Override `str`, for which "stop" is truthy and would pass `if run.clearance:`."""
        return self is Clearance.PROCEED


class ReadingResult(NamedTuple):
    """One variable's value in a run."""

    value: ReadingValue | None
    unknown: Cause | None
    """The reason why gates treat the value as unknown, or None."""
    result: Result | None = None
    """An evaluator's intermediate values."""

    @property
    def contradicts_output(self) -> bool:
        """Whether the run supplies a value that differs from the one in its output."""
        return self.unknown is not None and self.unknown.term == VALUE_DIFFERS_FROM_OUTPUT.term


class GateResult(NamedTuple):
    """Whether a gate's condition holds. None is unknown."""

    gate: Gate
    holds: bool | None

    @property
    def fired(self) -> bool:
        """Whether the condition is true or unknown."""
        return self.holds is not False

    @property
    def outcome(self) -> Outcome:
        """The EARL outcome: `failed` if the condition holds."""
        return "cantTell" if self.holds is None else "failed" if self.holds else "passed"


class Decision(NamedTuple):
    """The result of evaluating a run under a policy.

    Attributes:
        clearance: The `Clearance`: `proceed`, `wait` or `stop`.
        readings: The result for each variable, by name: its `value`, its `unknown` cause or None, and the
            evaluator's intermediate `result`.
        known: The value that conditions use for each variable and guard. None is unknown.
        gates: The result for each gate: its `gate`, `holds` (True, False or None for unknown) and `fired`.
        fired: The gates whose condition is true or unknown.
        obligations: The obligations of the current candidate, each with its `gate`, and its `approvals` and
            `discharged_by` as indexes into the run's reviews.
        outstanding: The obligations that no review has discharged.
        needs_signatures: Whether a fired gate requires signed reviews.
        edits: The indexes of the reviews whose edit became the candidate.
        violates_schema: Whether the run's own output violates the policy's `output_schema`.
        edit_decisions: The `readings`, `gates` and `violates_schema` of each edit, by review index.
        candidate_readings: The readings of the current candidate, which may be an edit.
        replaced: For each of `edits`, the obligations of the previous candidate.
    """

    readings: Mapping[str, ReadingResult]
    known: Mapping[str, ReadingValue | None]
    gates: tuple[GateResult, ...]
    obligations: tuple[Obligation, ...] = ()
    clearance: Clearance = Clearance.STOP
    edits: tuple[int, ...] = ()
    replaced: tuple[tuple[Obligation, ...], ...] = ()
    output: Artifact | None = None
    """The output on which the gates were evaluated."""
    violates_schema: bool = False
    edit_decisions: Mapping[int, Decision] = {}
    legacy_review_count: int = 0
    """The number of leading reviews that were stored in a format whose edits are not decided again."""

    @property
    def candidate_decision(self) -> Decision:
        """The readings and gate results of the last accepted edit, if it was decided again, or else these."""
        return self.edit_decisions.get(self.edits[-1], self) if self.edits else self

    @property
    def candidate_readings(self) -> Mapping[str, ReadingResult]:
        """The readings of `candidate_decision`."""
        return self.candidate_decision.readings

    @property
    def has_legacy_edit(self) -> bool:
        """Whether the candidate is an edit on which no gate was evaluated."""
        return bool(self.edits) and self.edits[-1] < self.legacy_review_count

    @property
    def fired(self) -> tuple[Gate, ...]:
        """The gates whose condition is true or unknown."""
        return tuple(result.gate for result in self.gates if result.fired)

    @property
    def outstanding(self) -> tuple[Obligation, ...]:
        """The obligations that no review has discharged."""
        return tuple(obligation for obligation in self.obligations if not obligation.discharged_by)

    @property
    def needs_signatures(self) -> bool:
        """Whether a fired gate requires signed reviews."""
        return any(obligation.rule.signed for obligation in self.obligations)

    def get_candidate(self, run: Run) -> Artifact | None:
        """Return the current candidate: the last accepted edit, or else `run.output`."""
        return run.reviews[self.edits[-1]].edit if self.edits else run.output

    def get_uncounted_causes(self, review_index: int) -> dict[str, Cause]:
        """Return, by gate id, the reason why the review at `review_index` was not counted."""
        return {
            obligation.gate.id: obligation.not_counted[review_index]
            for obligations in (*self.replaced, self.obligations)
            for obligation in obligations
            if review_index in obligation.not_counted
        }
