"""The public API of a ledger, which accepts reviews, releases and closings from any process."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Unpack

from vfr.core.durations import parse_duration
from vfr.core.errors import InputError
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.files.text import StrPath
from vfr.ledger.checkpoint import Checkpoint, sign_checkpoint
from vfr.ledger.copy import CopyResult, copy_ledger
from vfr.ledger.loading import find_run, is_drawn, load_latest
from vfr.ledger.location import open_store
from vfr.ledger.proof import WrittenProof, write_proof
from vfr.recording.admission import prepare_track
from vfr.recording.backend.local import LocalBackend
from vfr.recording.backend.protocol import RunBackend
from vfr.recording.destination import require_outside_ledgers
from vfr.recording.event_builders import (
    validate_event,
)
from vfr.recording.ledger_writes import append_revision
from vfr.recording.outputs import Content, describe_output
from vfr.recording.pending import Listing, ListOptions, Owed, Page, Unfinished
from vfr.recording.reviews import ReviewDraft, SigningOptions, build_spot_check
from vfr.recording.status import Status
from vfr.run import Erasure, Event, Signature
from vfr.run.events import RunOutcome
from vfr.track import Track
from vfr.track.signatures import build_statement
lazy from vfr.recording.erasure import ErasureResult, erase_runs


class Ledger:
    """An append-only record of runs. Any number of threads and processes may use it concurrently.

    The errors below apply to all methods. Each method lists only its additional errors.

    Args:
        location: A directory, or a `postgresql://` URL.

    Raises:
        InputError: `location`, or a method's argument, is invalid.
        NoSuchRunError: The ledger has no run with the id `run_id`.
        RunErasedError: The run was stored in format 1 and was erased entirely.
        StorageError: The ledger is unreachable, or cannot be written.
        LedgerError: The index or a Track of the run fails its integrity check. Nothing is changed.
    """

    def __init__(self, location: StrPath) -> None:
        self.store = open_store(location)

    @property
    def _backend(self) -> RunBackend:
        return LocalBackend(self.store)  # a new one for each call, so that no run stays in its cache

    def create(self) -> Ledger:
        """Create an empty ledger, unless one exists. The first `append` also creates it.

        Returns:
            This ledger.

        Raises:
            StorageError: The ledger cannot be created.
        """
        self.store.ensure_created()
        return self

    def append(self, track: Track) -> Track:
        """Store a new run durably, with its credentials masked. Idempotent.

        Args:
            track: The run's first revision, as `record` returns it without a ledger.

        Returns:
            The stored Track or, if the ledger already has the same run, its latest revision.

        Raises:
            InputError: `track` is a later revision, or has a stored time, release, erasure or supersession.
            RunIdTakenError: A different run, or an erased one, has the same id.
            RunClosedError: The run that `track` supersedes was released, executed or already superseded.
        """
        if type(track) is not Track or track.revision != 1:
            raise InputError(
                "`track` must be a run's first revision: use `review` and `close` to add revisions"
            )
        if track.revisions[0].stored_at or track.release or track.erasure or track.superseded_by:
            raise InputError(
                "`track` must have no stored time, release, erasure or supersession: the ledger adds them"
            )
        return self._backend.record_run(prepare_track(track)).track

    def status(self, run_id: str, *, policy: Pins = None, reviewers: RosterLike | None = None) -> Status:
        """Return a run's status, without changing the ledger. It does not authorize sending the output.

        Args:
            run_id: The run's id.
            policy: The pinned policy, or several versions of it.
            reviewers: The pinned roster. A run that needs signed reviews cannot go out without it.

        Returns:
            A `Status`, which is true only if the run may go out now.

        Raises:
            StorageError: The run is cleared, but the ledger is a read-only copy, which may be stale.
        """
        return self._backend.get_status(run_id, load_pins(policy), load_roster(reviewers))

    def release(
        self,
        run_id: str,
        *,
        output: Content | None = None,
        policy: Pins = None,
        reviewers: RosterLike | None = None,
    ) -> Status:
        """Atomically check that `output` may go out, and record that only this caller may send it.

        Args:
            run_id: The run's id.
            output: The text, bytes, dict, list or `Artifact` to send. It is compared with the candidate's
                digest, in canonical form if the candidate is JSON.
            policy: The pinned policy, or several versions of it.
            reviewers: The pinned roster. A run that needs signed reviews cannot go out without it.

        Returns:
            A `Status`, which is true for at most one call per run.

        Raises:
            InputError: The candidate has a digest, and `output` is None or has no digest.
        """
        pins, roster = load_pins(policy), load_roster(reviewers)
        return self._backend.release_run(
            run_id, None if output is None else describe_output(output), pins, roster
        )

    def review(
        self,
        run_id: str,
        gates: str | Iterable[str],
        *,
        by: str,
        approved: bool,
        rationale: str,
        key: StrPath | None = None,
        signature: Signature | None = None,
        reviewers: RosterLike | None = None,
        revision: int | None = None,
        **fields: Any,
    ) -> Track:
        """Add a review to a run.

        Args:
            run_id: The run's id.
            gates: The id of the reviewed gate, or several ids.
            by: The reviewer's id.
            approved: True for an approval, False for a rejection.
            rationale: The reason for the verdict.
            key: The path of a private key from `keygen`, with which to sign the review.
            signature: A signature on the bytes from `statement`, instead of `key`.
            reviewers: A roster to check the reviewer, role and key against before the review is stored.
            revision: The revision that the reviewer read.
            **fields: `output` is the output that the reviewer read, which an approval requires after an
                edit. The others are the keys of a review in a run file: `role` (the reviewer's role), `at`
                (the time, by default now), `software` (whether the reviewer is a program), `on_behalf_of`
                (the accountable agent), `edit` (the replacement output, as text or as a dict or list, which
                is decided again) and `after_edits` (the number of edits that the reviewer saw).

        Returns:
            The run's new revision.

        Raises:
            InputError: A field or the signature is invalid, the review does not match `reviewers`, or `edit`
                violates `output_schema` or fires a gate that stops the run.
            RunChangedError: The run's latest revision is not `revision`.
            RunClosedError: The run was closed without a release or erased, or `edit` follows its release.
        """
        draft = ReviewDraft.from_fields(gates, by=by, approved=approved, rationale=rationale, **fields)
        signing = SigningOptions.from_arguments(key, signature, reviewers, revision)

        def build_review(track: Track) -> Event:
            signing.require_unchanged(track)
            return signing.apply_signature(track, draft.build_review(track))

        return self._append_event(run_id, build_review)

    def spot_check(
        self,
        run_id: str,
        *,
        by: str,
        approved: bool,
        rationale: str,
        role: str | None = None,
        key: StrPath | None = None,
        signature: Signature | None = None,
        reviewers: RosterLike | None = None,
    ) -> Track:
        """Record whether the original output of a run that was drawn for a spot check was acceptable.

        Args:
            run_id: The run's id.
            by: The reviewer's id.
            approved: Whether the output was acceptable.
            rationale: The reason for the verdict.
            role: The reviewer's role.
            key: The path of a private key from `keygen`, with which to sign the spot check.
            signature: A signature on the bytes from `statement`, instead of `key`.
            reviewers: A roster to check the reviewer, role and key against before the verdict is stored.

        Returns:
            The run's new revision.

        Raises:
            InputError: The run was not drawn, `by` is its author, the signature is invalid, or the spot
                check does not match `reviewers`.
            RunClosedError: The run already has a spot check, or was erased.
        """
        run, signing = (
            find_run(self.store, run_id),
            SigningOptions.from_arguments(key, signature, reviewers, None),
        )
        fields = {"by": by, "approved": approved, "rationale": rationale, "role": role}
        return self._append_event(
            run_id,
            lambda track: signing.apply_signature(
                track, build_spot_check(track, is_drawn(run, track.policy), **fields)
            ),
        )

    def statement(self, run_id: str, gates: str | Iterable[str] | None, **fields: Any) -> bytes:
        """Return the bytes to sign for a review or a spot check, without changing the ledger.

        Args:
            run_id: The run's id.
            gates: The id of the reviewed gate, several ids, or None for a spot check.
            **fields: `by`, `approved`, `rationale`, `role` and, for a review, the other `**fields` of
                `review`. Pass the same values to `review` or `spot_check`.

        Returns:
            The statement, as UTF-8 JSON.

        Raises:
            InputError: A field is invalid or, for a spot check, the run was not drawn or `by` is its author.
            RunClosedError: The run was erased.
        """
        track = load_latest(run := find_run(self.store, run_id)).track
        judgement = (
            build_spot_check(track, is_drawn(run, track.policy), **fields)
            if gates is None
            else ReviewDraft.from_fields(gates, **fields).build_review(track)
        )
        return build_statement(track, judgement, len(track.run.reviews))

    def close(
        self,
        run_id: str,
        outcome: RunOutcome,
        *,
        output: Content | None = None,
        reason: str | None = None,
        at: datetime | str | None = None,
    ) -> Track:
        """Record a run's actual outcome, even one that violates its clearance.

        Args:
            run_id: The run's id.
            outcome: `executed` if the output was sent, otherwise `noOp`.
            output: The text, bytes, dict, list or `Artifact` that was sent. It is compared as in `release`.
            reason: Why nothing was sent. `noOp` requires it if an obligation is outstanding.
            at: The time, as a datetime or an ISO 8601 string with a time zone. Defaults to now.

        Returns:
            The run's new revision. Its `breaches` lists any violated rules.

        Raises:
            InputError: `outcome` is invalid, `reason` is missing, or `at` is in the future or before the
                run's start.
            RunClosedError: The run is already closed.
        """
        artifact = None if output is None else describe_output(output)
        return self._backend.close(run_id, outcome, artifact, reason, at)

    def pending(self, **options: Unpack[ListOptions]) -> Page[Owed]:
        """List the outstanding obligations of open runs, oldest first.

        Args:
            **options: `policy` and `reviewers` are the pinned policies and roster, as in `status`. `limit`
                is the maximum number of runs, selected in storage order. `cursor` is the previous page's
                `next_cursor`. `on_error` is called with the `Finding` of each run that fails a check, which
                is then skipped.

        Returns:
            A list of `Owed`, with the attribute `next_cursor`, which is None on the last page.

        Raises:
            InputError: `limit` or `cursor` is invalid.
            LedgerError: A run fails a check, and `on_error` is None.
        """
        return Listing(self.store, **options).list_owed()

    def cleared(self, **options: Unpack[ListOptions]) -> Page[Unfinished]:
        """List the runs that are cleared and not yet released, oldest first.

        Args:
            **options: `policy`, `reviewers`, `limit`, `cursor` and `on_error`, as in `pending`.

        Returns:
            A list with `next_cursor`. Each row has `run`, `op`, `stage` and `since` (the clearance time).

        Raises:
            InputError: `limit` or `cursor` is invalid.
            LedgerError: A run fails a check, and `on_error` is None.
        """
        return Listing(self.store, **options).list_cleared()

    def released(self, **options: Unpack[ListOptions]) -> Page[Unfinished]:
        """List the runs that are released and not yet closed. Their output may or may not have been sent.

        Args:
            **options: `policy`, `reviewers`, `limit`, `cursor` and `on_error`, as in `pending`.

        Returns:
            A list with `next_cursor`. Each row has `run`, `op`, `stage` and `since` (the release time).

        Raises:
            InputError: `limit` or `cursor` is invalid.
            LedgerError: A run fails a check, and `on_error` is None.
        """
        return Listing(self.store, **options).list_released()

    def spot_checks(self, **options: Unpack[ListOptions]) -> Page[Unfinished]:
        """List the runs that were drawn for a spot check, and are neither spot checked nor erased.

        Args:
            **options: `policy`, `reviewers`, `limit`, `cursor` and `on_error`, as in `pending`.

        Returns:
            A list with `next_cursor`. Each row has `run`, `op`, `stage` and `since` (the start time).

        Raises:
            InputError: `limit` or `cursor` is invalid.
            LedgerError: A run fails a check, and `on_error` is None.
        """
        return Listing(self.store, **options).list_spot_checks()

    def copy_to(self, target: StrPath, *, move: bool = False) -> CopyResult:
        """Create a read-only copy of the ledger, or update an existing copy.

        Args:
            target: A directory, or a `postgresql://` URL.
            move: Whether to make the copy writable, and this ledger read-only.

        Returns:
            A result with `source`, `target`, `entries` (the target's entry count), `added` (the number of
            copied entries) and `moved`.

        Raises:
            InputError: `target` has diverged from this ledger.
        """
        return copy_ledger(self.store, open_store(target), move=move)

    def erase(
        self,
        run_ids: str | Iterable[str] | None = None,
        *,
        by: str,
        reason: str,
        older_than: timedelta | str | None = None,
        policy: Pins = None,
        dry_run: bool = False,
    ) -> ErasureResult:
        """Verify runs, delete their text, and record the erasure. Verification keeps reporting the findings.

        Args:
            run_ids: The id of a run, or several ids.
            by: The id of the agent who erases them.
            reason: The reason for the erasure.
            older_than: Instead of `run_ids`, a minimum age such as `90d`. It selects every run of that age
                that can no longer go out.
            policy: The pinned policies for runs of format 1, which are erased entirely.
            dry_run: Whether to return the result without changing the ledger.

        Returns:
            A list of `ErasedRun`. Its attribute `retained` lists the runs that match `older_than` but may
            still go out, each with `run`, `stage`, `since` and `reason`.

        Raises:
            InputError: Both or neither of `run_ids` and `older_than` are set, or `older_than` is invalid.
        """
        if (run_ids is None) == (older_than is None):
            raise InputError(
                "expected exactly one selection of runs", hint="give either their ids or {older_than}"
            )
        try:
            min_age = None if older_than is None else parse_duration(older_than)
        except ValueError as error:
            raise InputError(str(error)) from None
        erasure = Erasure.parse({"at": datetime.now(UTC), "by": by, "reason": reason})
        selected_ids = [run_ids] if isinstance(run_ids, str) else run_ids
        return erase_runs(self.store, selected_ids, min_age, erasure, load_pins(policy), dry_run)

    def checkpoint(self, key: StrPath) -> str:
        """Sign the ledger's size and root hash, and save the checkpoint next to the key, as `KEY.last`.

        Args:
            key: The path of a private key from `keygen`.

        Returns:
            The checkpoint, as the text of a signed note.

        Raises:
            InputError: `key` is not a readable private key.
            LedgerError: The ledger fails its integrity check, or does not extend the key's last checkpoint.
        """
        return sign_checkpoint(self.store, key)

    def proof(self, run_id: str, *, checkpoint: StrPath, to: StrPath) -> WrittenProof:
        """Write a proof that a checkpoint includes a run. The proof contains no data of other runs.

        Args:
            run_id: The run's id.
            checkpoint: The path of a signed checkpoint.
            to: A new or empty output directory, outside any ledger.

        Returns:
            A result with `directory`, `revisions` (the number of revisions in the proof) and `later_count`
            (the number stored after the checkpoint).

        Raises:
            InputError: `to` is inside a ledger, or `checkpoint` predates the run or its erasure.
            LedgerError: The ledger does not match `checkpoint`.
        """
        require_outside_ledgers(to)
        return write_proof(find_run(self.store, run_id), self.store, Checkpoint.read(checkpoint), Path(to))

    def _append_event(self, run_id: str, build_event: Callable[[Track], Event]) -> Track:
        def build_events(track: Track) -> Sequence[Event]:
            validate_event(track, event := build_event(track))
            return [event]

        return append_revision(self.store, run_id, build_events)[0].track

    def __repr__(self) -> str:
        return f"Ledger({self.store.name!r})"
