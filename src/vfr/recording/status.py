"""A run's status: its stage, and whether its output may go out."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.rules import Finding
from vfr.policy import Policy
from vfr.policy.roster import Roster
from vfr.recording.outputs import normalize_output
from vfr.run import Artifact
from vfr.track import Track
from vfr.track.pins import check_newer_policies, check_pins, requires_signatures, select_newer_policies
from vfr.track.roster import check_roster
from vfr.track.stage import Stage
from vfr.track.track import UNCHECKED_EDIT

NO_ROSTER = Finding(
    "ROSTER-01",
    "the run needs signed reviews, and a roster is required to check their keys: pin one",
    outcome="cantTell",
)


class Status(NamedTuple):
    """A run's status under the pinned policies and roster. Its truth value is `may_go_out`.

    Attributes:
        track: The latest revision.
        file: The name of that revision's ledger entry.
        findings: The run's breaches, the findings from the pinned policies and roster, and any mismatch
            between the output and the candidate.
        stage: `cleared`, `waiting`, `stopped`, `interrupted`, `overtaken`, `erased`, `released`, `executed`
            or `withheld`.
        may_go_out: Whether the run may go out now or, from `release`, whether this caller may send it.
        overtaken: Why a policy that took effect after the run's start blocks it, or None.
    """

    track: Track
    file: str
    findings: tuple[Finding, ...]
    stage: Stage
    may_go_out: bool
    overtaken: str | None = None

    @classmethod
    def from_track(
        cls, track: Track, file: str, pins: Sequence[Policy] = (), roster: Roster | None = None
    ) -> Status:
        """Evaluate `track` at the current time, under the pinned policies `pins` and `roster`."""
        findings = (*check_pins(track, pins), *check_roster(track, roster), *track.breaches)
        stage, now = track.stage, datetime.now(UTC)
        overtaken_reason = check_newer_policies(track, pins, now) if stage.is_pending else None
        if stage.is_pending and track.has_unchecked_edit:
            findings = (*findings, UNCHECKED_EDIT)
        if findings or overtaken_reason or not track.is_cleared:
            return cls(
                track, file, findings, Stage.OVERTAKEN if overtaken_reason else stage, False, overtaken_reason
            )
        if roster is None and (
            not track.can_release(edit_checked=True)
            or any(requires_signatures(track, policy) for policy in select_newer_policies(track, pins, now))
        ):
            return cls(track, file, (NO_ROSTER,), stage, False)
        return cls(track, file, (), stage, True)

    def check_output(self, output: Artifact | None) -> Status:
        """Compare `output` with the candidate. Raises InputError if a digest is required and it has none."""
        candidate_digest = self.track.candidate_digest
        output = output and normalize_output(self.track, output)
        if self.findings or self.track.erasure or (output is None and candidate_digest is None):
            return self
        if output is None or output.sha256 is None:
            raise InputError("the output must be compared with the candidate's digest", hint="give {output}")
        if output.sha256 == candidate_digest:
            return self
        if self.track.decision.edits:
            message = "the output is not the candidate, which a reviewer has edited: send the edit"
            finding = Finding("OUT-02", message, candidate_digest, output.sha256)
        elif candidate_digest:
            message = "the output is not the candidate: record a changed output as a new run"
            finding = Finding("OUT-02", message, candidate_digest, output.sha256)
        else:
            message = "the run has no candidate digest to compare the output with: record it with one"
            finding = Finding("OUT-02", message, outcome="cantTell")
        return self._replace(findings=(finding,), may_go_out=False)

    def __bool__(self) -> bool:
        return self.may_go_out
