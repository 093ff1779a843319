"""Determine what a person may do with a run. The ledger is authoritative: the queue is only an index."""

from datetime import datetime
from typing import NamedTuple

from vfr.core.errors import NoSuchRunError, RunErasedError
from vfr.decision import list_approvable_gates
from vfr.ledger.loading import load_latest
from vfr.ledger.stored_run import LoadedRun, StoredRun
from vfr.run import Artifact
from vfr.service import limits
from vfr.service.pages.fields.schema import FieldSchema
from vfr.service.queue.rows import needs_review, needs_spot_check
from vfr.service.service import Service
from vfr.service.state.people import Person
from vfr.track import Track

_SPOT_CHECK_VERSION = "spot-check"


class Assignment(NamedTuple):
    """A review or a spot check that a person is eligible to submit."""

    track: Track
    version: str
    """An opaque value that changes with each revision. It is constant for a spot check."""
    role: str | None = None
    gates: tuple[str, ...] = ()
    """The gates that the review counts for. Empty for a spot check."""
    may_edit: bool = False
    """Whether the person may edit the output in `role`."""

    @property
    def is_spot_check(self) -> bool:
        """Whether it is a spot check, and not a review."""
        return self.version == _SPOT_CHECK_VERSION

    @property
    def output(self) -> Artifact | None:
        """The output under review: the candidate or, for a spot check, the original output."""
        return self.track.run.output if self.is_spot_check else self.track.candidate

    @property
    def schema(self) -> FieldSchema:
        """The schema of `output`, if that is JSON."""
        return FieldSchema.from_text(self.track.policy.output_schema)

    @property
    def is_stopped(self) -> bool:
        """Whether it is the review of a run that no approval can clear."""
        return not self.is_spot_check and bool(self.track.clearance == "stop" or self.track.error)

    @property
    def title(self) -> str:
        """The output's label, or else the run id."""
        run = self.track.run
        return (run.output and run.output.label) or run.id

    @property
    def due_time(self) -> datetime | None:
        """The earliest time at which one of its obligations is overdue."""
        obligations = (
            obligation for obligation in self.track.decision.outstanding if obligation.gate.id in self.gates
        )
        return min(
            filter(None, (obligation.get_due_time(self.track.run) for obligation in obligations)),
            default=None,
        )

    @property
    def required_approval_count(self) -> int:
        """The number of approvals that the policy requires, including those already given."""
        return max((obligation.rule.count for obligation in self.track.decision.obligations), default=1)


def find_assignment(service: Service, person: Person, key: str) -> Assignment | None:
    """Return the assignment of `person` for the run with `key`, or None. Raises LedgerError."""
    try:
        return build_assignment(service.find_stored_run(key), person)
    except NoSuchRunError:
        return None


def build_assignment(run: StoredRun | LoadedRun, person: Person) -> Assignment | None:
    """Return the review, or else the spot check, that `person` may submit, or None. Raises LedgerError."""
    try:
        latest_revision = load_latest(run)
    except RunErasedError:
        return None
    track = latest_revision.track
    if needs_review(track):
        # A review has one role. Gates that need another of the person's roles stay in their inbox.
        gates_by_role = {
            role: list_approvable_gates(track.policy, track.run, track.decision, by=person.id, role=role)
            for role in (None, *person.roles)
        }
        role = max(gates_by_role, key=lambda role: len(gates_by_role[role]))
        if gates_by_role[role]:
            return Assignment(
                track,
                latest_revision.digest,
                role,
                gates_by_role[role],
                _is_editable(track.candidate) and bool(list_edit_gates(track, role)),
            )
    if needs_spot_check(track, run.entries[0].digest) and not track.run.is_author(person.id):
        return Assignment(track, _SPOT_CHECK_VERSION)
    return None


def list_edit_gates(track: Track, role: str | None) -> tuple[str, ...]:
    """Return the gates that an edit in `role` names, or nothing if that role may not edit."""
    # These include the obligations that are discharged, and those that only an earlier edit raised.
    obligations = [
        obligation for obligation in track.decision.obligations if obligation.rule.role in (None, role)
    ]
    may_edit = any(obligation.rule.may_edit for obligation in obligations)
    return tuple([obligation.gate.id for obligation in obligations]) if may_edit else ()


def _is_editable(output: Artifact | None) -> bool:
    if output is None or output.text is None:
        return False
    return output.has_document or len(output.text) <= limits.MAX_EDIT_LENGTH
