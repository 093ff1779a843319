"""The state of a run under a policy: its revisions, its events and its decision."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Self
lazy import secrets

from vfr.core import exact_json
from vfr.decision import (
    Clearance,
    Decision,
    Extractions,
    apply_policy_defaults,
    evaluate_gates,
    extract_inputs,
    require_known_gates,
    resolve_obligations,
)
from vfr.policy import Policy
from vfr.run import Artifact, Erasure, Event, Interruption, Release, Review, Run, SpotCheck, Supersession
from vfr.run.events import find_first_event, validate_event_order
from vfr.track.formats import CURRENT_FORMAT
from vfr.track.revision import Revision


class DecidedRun:
    """The part of a Track that needs no RDF. It is the input of the writers."""

    run: Run
    """Its reviews and outcome are those in `events`."""
    revisions: tuple[Revision, ...]
    events: tuple[Event, ...]
    decision: Decision

    def __init__(
        self,
        policy: Policy,
        run: Run,
        revisions: Sequence[Revision] = (),
        *,
        extracted: Extractions | None = None,
    ) -> None:
        self.policy, self.run = policy, apply_policy_defaults(policy, run)
        self.format = revisions[0].format if revisions else CURRENT_FORMAT
        """The format of the first section, whose rules decide the run."""
        self.extracted = (
            extract_inputs(self.run, self.format.decision_rules) if extracted is None else extracted
        )
        self.decision = evaluate_gates(policy, self.run, self.extracted)
        self._apply_revisions(tuple(revisions) or (Revision(run.events),))

    def _apply_revisions(self, revisions: tuple[Revision, ...]) -> None:
        self.revisions = revisions
        self.events = tuple([event for revision in revisions for event in revision.events])
        if self.events or self.run.reviews or self.run.outcome:
            validate_event_order(self.run.id, self.events)
            self.run = self.run.with_events(self.events)
            require_known_gates(self.policy, self.run.reviews)
        is_interrupted = self.run.error is not None and self.format.decision_rules.error_interrupts_run
        legacy_review_count = sum(
            isinstance(event, Review)
            for revision in revisions
            if not revision.format.decision_rules.decides_edits
            for event in revision.events
        )
        decision = self.decision._replace(legacy_review_count=legacy_review_count)
        self.decision = resolve_obligations(
            self.policy, decision, self.events, author=self.run.author, interrupted=is_interrupted
        )

    def with_revisions(self, revisions: Sequence[Revision]) -> Self:
        """Return a copy with `revisions`. Raises InputError if their events are invalid or out of order."""
        track = self._copy_state()
        track._apply_revisions(tuple(revisions))
        return track

    def _copy_state(self) -> Self:
        """Return a shallow copy without `revisions` and the cached properties that depend on them."""
        track = object.__new__(type(self))
        for name in ("policy", "run", "format", "extracted", "events", "decision", "namespace"):
            setattr(track, name, getattr(self, name))
        return track

    def with_new_revision(self, *events: Event) -> Self:
        """Return a copy with a new revision that adds `events`."""
        return self.with_revisions((*self.revisions, Revision(events)))

    def with_events(self, *events: Event) -> Self:
        """Return a copy with `events` added to the latest revision, which must not be stored yet."""
        *earlier_revisions, latest_revision = self.revisions
        return self.with_revisions(
            (*earlier_revisions, latest_revision._replace(events=latest_revision.events + events))
        )

    def with_storage_metadata(self, at: datetime) -> Self:
        """Return a copy whose latest revision has the storage time `at` and a random salt."""
        *earlier_revisions, latest_revision = self.revisions
        track = self._copy_state()  # the events are unchanged, so the decision is too
        track.revisions = (
            *earlier_revisions,
            latest_revision._replace(stored_at=at, salt=secrets.token_hex(32)),
        )
        return track

    @cached_property
    def earlier_revisions(self) -> tuple[Self, ...]:
        """The Track at each revision before the latest."""
        return tuple(
            [
                self.with_revisions(self.revisions[:revision_count])
                for revision_count in range(1, self.revision)
            ]
        )

    def decide_without_events(self, policy: Policy) -> Decision:
        """Evaluate the recorded input under `policy`, ignoring all events."""
        is_same_policy = policy == self.policy
        return resolve_obligations(
            policy, self.decision if is_same_policy else evaluate_gates(policy, self.run, self.extracted)
        )

    @property
    def revision(self) -> int:
        """The number of the latest revision, from 1."""
        return len(self.revisions)

    @property
    def clearance(self) -> Clearance:
        """The clearance: proceed, wait or stop. It is final after a release."""
        return self.decision.clearance

    @property
    def candidate(self) -> Artifact | None:
        """The current candidate: the last accepted edit, or else `run.output`."""
        return self.decision.get_candidate(self.run)

    @property
    def candidate_digest(self) -> str | None:
        """The SHA-256 of the candidate, if it has one."""
        return candidate.sha256 if (candidate := self.candidate) else None

    def find_reviewed_edit(self, review: Review, index: int) -> int | None:
        """Return the index of the edit that `review`, at `index`, saw, or None if it saw `run.output`."""
        earlier_edits = [edit_index for edit_index in self.decision.edits if edit_index < index]
        return (
            earlier_edits[edit_count - 1]
            if 0 < (edit_count := review.after_edits or 0) <= len(earlier_edits)
            else None
        )

    @property
    def spot_check(self) -> SpotCheck | None:
        """The spot check event, or None."""
        return find_first_event(self.events, SpotCheck)

    @property
    def release(self) -> Release | None:
        """The release event, or None."""
        return find_first_event(self.events, Release)

    @property
    def erasure(self) -> Erasure | None:
        """The first erasure event, or None."""
        return find_first_event(self.events, Erasure)

    @property
    def superseded_by(self) -> str | None:
        """The id of the run that superseded this run, or None."""
        supersession = find_first_event(self.events, Supersession)
        return supersession.by if supersession else None

    @property
    def error(self) -> str | None:
        """The error that interrupted the pipeline, before or after recording, or None."""
        interruption = find_first_event(self.events, Interruption)
        return interruption.error if interruption else self.run.error

    @property
    def output_compared(self) -> bool:
        """Whether an output digest was compared with the candidate's, at the release or the closing."""
        closing_output, release = self.run.closing_output, self.release
        return bool(
            self.candidate_digest
            and ((closing_output and closing_output.sha256) or (release and release.compared))
        )

    @property
    def latest_time(self) -> datetime:
        """The maximum of the start time, the call times and the event times."""
        call_times = (time for reading in self.run.readings.values() for time in reading.times)
        return max([self.run.started, *call_times, *(event.at for event in self.events)])

    @cached_property
    def namespace(self) -> str:
        """The prefix of this run's IRIs. It depends on the id, the start time and the policy digest."""
        identity = [self.run.id, self.run.started.isoformat(), self.policy.digest]
        serialized = exact_json.dump_json([*identity, *self.format.get_namespace_suffix()])
        return f"urn:vfr:run:{hashlib.sha256(serialized.encode()).hexdigest()[:32]}#"
