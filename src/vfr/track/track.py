"""The record of one run, and whether its output may be released."""

from collections.abc import Iterator
from functools import cached_property

from vfr.core.rules import Finding
from vfr.decision import evaluate_edit, find_breaches
from vfr.run import Closing, Release
from vfr.track.serialized_run import SerializedRun
from vfr.track.signatures import find_invalid_signatures
from vfr.track.stage import Stage

UNCHECKED_EDIT = Finding(
    "EDIT-02",
    "the candidate is an edit from Track format 2, on which no gate was evaluated:"
    " record it as a new run, with `supersedes`",
    node="execution",
)


class Track(SerializedRun):
    """The record of one run: its policy, inputs, decision and events. It is truthy only if `may_go_out` is.

    `record` returns one, and `Ledger.status` has one as `track`.

    Attributes:
        run: The `Run`, with its reviews and outcome.
        policy: The `Policy` that the run was decided under.
        decision: The `Decision`.
        clearance: The `Clearance`: `proceed`, `wait` or `stop`. It is final after a release.
        may_go_out: Whether the output may be sent now with no further check. A run with signed reviews
            or an edit needs `Ledger.release`.
        stage: The state under the run's own policy: `cleared`, `waiting`, `stopped`, `interrupted`,
            `erased`, `released`, `executed` or `withheld`.
        candidate: The `Artifact` under review: the last accepted edit, or else `run.output`.
        breaches: A `Finding` for each policy violation. A Track with any fails verification.
        events: The reviews and other events, in order.
        revision: The number of the latest revision, from 1.
        error: The error that interrupted the pipeline, or None.
        superseded_by: The id of the run that superseded this run, or None.
        turtle: The Track as Turtle text.
        graph: The Track as an `rdflib.Graph`.
    """

    has_gates = True

    @cached_property
    def breaches(self) -> tuple[Finding, ...]:
        """The policy violations and invalid signatures. A Track with any fails verification."""
        findings = find_breaches(self.policy, self.run, self.events, self.extracted, self.decision)
        return (*findings, *find_invalid_signatures(self), *self._check_legacy_edit())

    @property
    def has_unchecked_edit(self) -> bool:
        """Whether the candidate is an edit from an older format that today's rules would hold or stop."""
        decision = self.decision
        if not (decision.has_legacy_edit and self.candidate):
            return False
        return not set(evaluate_edit(self.policy, decision, self.candidate).fired) <= set(decision.fired)

    def _check_legacy_edit(self) -> Iterator[Finding]:
        """Yield a finding if an unchecked edit went out under today's rules."""
        for revision in self.revisions if self.has_unchecked_edit else ():
            for event in revision.events:
                if isinstance(event, Release) or (isinstance(event, Closing) and event.outcome == "executed"):
                    if revision.format.decision_rules.decides_edits:
                        yield UNCHECKED_EDIT
                    return

    @property
    def lacks_stored_time(self) -> bool:
        """Whether a revision has no stored time, although its format requires one."""
        return any(
            revision.format.records_storage_time and not revision.stored_at for revision in self.revisions
        )

    @property
    def stage(self) -> Stage:
        """The run's state under its own policy."""
        if self.run.outcome:
            return Stage.EXECUTED if self.run.outcome == "executed" else Stage.WITHHELD
        if self.release:
            return Stage.RELEASED
        if self.erasure:
            return Stage.ERASED
        return Stage.INTERRUPTED if self.error else Stage.from_clearance(self.clearance)

    def can_release(self, *, edit_checked: bool = False, signers_checked: bool = False) -> bool:
        """Return whether the run's own policy allows a release now. All release checks call this.

        Args:
            edit_checked: The caller ensures that it sends the reviewer's edit, if there is one.
            signers_checked: The caller checks the keys of signed reviews against a roster.
        """
        return (
            self.stage is Stage.CLEARED
            and not (self.breaches or self.has_unchecked_edit)
            and (edit_checked or not self.decision.edits)
            and (signers_checked or not self.decision.needs_signatures)
        )

    @property
    def is_cleared(self) -> bool:
        """Whether `Ledger.release` could release the run, given its candidate and a roster."""
        return self.can_release(edit_checked=True, signers_checked=True)

    @property
    def may_go_out(self) -> bool:
        """Whether the output may be sent with no further check. Signatures and edits need a release."""
        return self.can_release()

    def __bool__(self) -> bool:
        return self.may_go_out

    def __repr__(self) -> str:
        return f"<Track {self.run.id!r} revision {self.revision}: {self.run.outcome or self.clearance}>"
