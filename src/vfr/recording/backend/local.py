"""The `RunBackend` that reads and writes a `Store` directly."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from vfr.core.errors import InputError, NoSuchRunError, RunChangedError, VfrError
from vfr.core.formatting import format_truncated
from vfr.ledger.entry import NewEntry, compute_run_key
from vfr.ledger.loading import StoredTrack, find_run, load_latest
from vfr.ledger.store import Store, require_writable
from vfr.policy import Policy
from vfr.policy.roster import Roster
from vfr.recording.backend.local_batch import record_batch
from vfr.recording.backend.protocol import Candidate, RecordResult
from vfr.recording.draft import Draft
from vfr.recording.event_builders import build_closing, get_event_time, validate_event
from vfr.recording.ledger_writes import (
    EventFactory,
    add_run,
    append_revision,
    append_runs,
    apply_receipt,
    build_first_entry,
)
from vfr.recording.recorded import Recorded
from vfr.recording.status import Status
from vfr.run import Artifact, Event, Release
from vfr.run.events import RunOutcome
from vfr.track import Track
from vfr.track.stage import Stage


class InsertedRun(NamedTuple):
    """A new run as it was stored, with its ledger entry."""

    track: Track
    entry: NewEntry
    entry_number: int


class LocalBackend:
    """Implements `RunBackend`, which documents the methods, over `store`.

    If `visible_ops` is not empty, loading a run of any other Op raises NoSuchRunError.
    """

    def __init__(self, store: Store, visible_ops: Collection[str] = ()) -> None:
        self._store, self._visible_ops = store, visible_ops
        self._cached: StoredTrack | None = None
        """The revision last seen, so that `add_events` need not load it. If stale, the append fails."""

    def has_run(self, run_id: str) -> bool:
        """Look `run_id` up in the index, without loading the run."""
        return self._store.exists() and bool(self._store.get_history(compute_run_key(run_id)))

    def record_run(self, track: Track) -> RecordResult:
        """Store `track`, creating the ledger if there is none."""
        stored, is_new = add_run(self._store, track)
        self._cached = stored
        return RecordResult(stored.track, is_new)

    def record_many(self, drafts: Sequence[Draft], policy: Policy) -> Iterator[Recorded | VfrError]:
        """Decide `drafts` on every core, and store them in batches."""
        return record_batch(self._store, drafts, policy)

    def insert_runs(self, tracks: Sequence[Track]) -> list[InsertedRun | InputError | None]:
        """Store new runs in one commit, with no lookup. It is outside the protocol, as it returns entries.

        Returns:
            For each of `tracks`: the stored run, the error if it is too large, or None if it must go through
            `record_run`, because its id is taken or it supersedes a run.
        """
        results: list[InsertedRun | InputError | None] = [None] * len(tracks)
        prepared = {}
        for index, track in enumerate(tracks):
            try:
                if track.run.supersedes is None:
                    prepared[index] = build_first_entry(track)
            except InputError as error:
                results[index] = error
        receipts = append_runs(self._store, [entry for _, entry in prepared.values()])
        for (index, (track, entry)), receipt in zip(prepared.items(), receipts, strict=True):
            if receipt:
                results[index] = InsertedRun(*apply_receipt(receipt, track, entry), receipt.number)
        return results

    def get_status(
        self, run_id: str, policies: Sequence[Policy] = (), roster: Roster | None = None
    ) -> Status:
        """Load the run, and evaluate it under `policies` and `roster`."""
        latest = self._load_run(run_id)
        status = Status.from_track(latest.track, latest.name, policies, roster)
        if status:
            require_writable(self._store)
        return status

    def get_candidate(self, run_id: str) -> Candidate:
        """Load the run, and return its candidate."""
        track = self._load_run(run_id).track
        return Candidate(track.candidate, track.run.output, bool(track.decision.edits), bool(track.erasure))

    def release_run(
        self,
        run_id: str,
        output: Artifact | None,
        policies: Sequence[Policy] = (),
        roster: Roster | None = None,
    ) -> Status:
        """Append a release if the run's status allows it, evaluating again after each write conflict."""
        statuses: list[Status] = []

        def build_release(track: Track) -> Sequence[Event]:
            statuses.append(Status.from_track(track, "", policies, roster).check_output(output))
            return [Release(at=get_event_time(track), compared=output is not None)] if statuses[-1] else []

        latest, is_released = self._append_revision(run_id, build_release)
        status = statuses[-1]._replace(track=latest.track, file=latest.name, may_go_out=is_released)
        return status._replace(stage=Stage.RELEASED) if is_released else status

    def close(
        self,
        run_id: str,
        outcome: RunOutcome,
        output: Artifact | None = None,
        reason: str | None = None,
        at: datetime | str | None = None,
    ) -> Track:
        """Append the closing event."""

        def build_events(track: Track) -> Sequence[Event]:
            validate_event(track, closing := build_closing(track, outcome, output, reason, at))
            return [closing]

        return self._append_revision(run_id, build_events)[0].track

    def add_events(self, run_id: str, events: Sequence[Event], expected_revision: int) -> Track:
        """Append `events`, if the run is at `expected_revision`."""

        def check_revision(track: Track) -> Sequence[Event]:
            if track.revision != expected_revision:
                raise RunChangedError(
                    f"the run {format_truncated(run_id)} has changed since revision {expected_revision}"
                )
            return events

        cached = self._cached
        is_hit = cached and (cached.track.run.id, cached.track.revision) == (run_id, expected_revision)
        return self._append_revision(run_id, check_revision, cached if is_hit else None)[0].track

    def _load_run(self, run_id: str) -> StoredTrack:
        self._cached = latest = load_latest(find_run(self._store, run_id))
        self._require_visible(latest.track)
        return latest

    def _append_revision(
        self, run_id: str, build_events: EventFactory, cached: StoredTrack | None = None
    ) -> tuple[StoredTrack, bool]:
        def build_events_if_visible(track: Track) -> Sequence[Event]:
            self._require_visible(track)
            return build_events(track)

        latest, is_revised = append_revision(self._store, run_id, build_events_if_visible, cached)
        self._cached = latest
        return latest, is_revised

    def _require_visible(self, track: Track) -> None:
        if self._visible_ops and track.policy.name not in self._visible_ops:
            raise NoSuchRunError(f"has no run with the id {format_truncated(track.run.id)}", self._store.name)
