"""Verify one run, and build its story."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vfr.core.display import join_names, truncate_text
from vfr.core.errors import InputError, LedgerError, RunErasedError
from vfr.core.text import format_count
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.files.text import StrPath
from vfr.ledger.entry import compute_run_key
from vfr.ledger.integrity import Snapshot, check_digests
from vfr.ledger.loading import find_run, load_latest
from vfr.ledger.location import open_store
from vfr.reporting.story.body import StoryBody, build_story_body
from vfr.reporting.story.model import Story
from vfr.reporting.story.record_check import build_record_check
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.verification.audit import run_audit
from vfr.verification.check import AuditOptions, CheckedFile
from vfr.verification.inputs import Sources
from vfr.verification.known import load_known, separate_known_findings
from vfr.verification.ledgers import TrustAnchors
from vfr.verification.result import Verification
from vfr.verification.stored_runs import make_placeholder_iri
from vfr.verification.stored_times import StoredTime, check_stored_times

type _History = Sequence[CheckedFile[StoryBody | None]]


def show(
    tracks: Sources,
    run_id: str | None = None,
    *,
    policy: Pins = None,
    reviewers: RosterLike | None = None,
    checkpoint: StrPath | None = None,
    key: StrPath | None = None,
    known: StrPath | None = None,
) -> Story:
    """Verify the Tracks, and return the story of one run at its latest revision.

    Args:
        tracks: The Tracks to check, as for `verify`.
        run_id: The id of the run. Required if `tracks` contains more than one.
        policy: The policy or policies to pin.
        reviewers: The roster to check reviews and their signing keys against.
        checkpoint: A signed checkpoint file that the ledger must extend. Requires `key`.
        key: The public key file that verifies `checkpoint` and proofs.
        known: A file of known findings, as for `verify`.

    Returns:
        A `Story`.

    Raises:
        InputError: No run or more than one run matches, or another argument is invalid or unreadable.
    """
    options, anchors = (
        AuditOptions(load_pins(policy), roster=load_roster(reviewers)),
        TrustAnchors.read(checkpoint, None, key),
    )
    known_findings = None if known is None else load_known(known)
    verification = None if anchors or run_id is None else _verify_single_run(tracks, run_id, options)
    if verification is None:
        verification = run_audit(tracks, options, partial(_build_body_if_selected, run_id), anchors)
    if known_findings:
        verification = separate_known_findings(verification, known_findings)
    matches = [
        history for history in verification.histories if run_id is None or _has_run_id(history, run_id)
    ]
    if len(matches) != 1:
        raise InputError(_describe_selection_error(verification, matches, run_id))
    story = build_story(matches[0], verification)
    if other_count := len(verification.findings) - len(story.findings) - len(verification.global_findings):
        story.notices.append(
            f"Other Tracks here have {format_count(other_count, 'finding')}, and one could be a revision of"
            " this run. Run vfr verify."
        )
    if other_count := len(verification.known) - len(story.known):
        story.notices.append(f"Other Tracks here have {format_count(other_count, 'known finding')}.")
    return replace(story, run_id=story.run_id or run_id)


def build_story(history: _History, verification: Verification[Any]) -> Story:
    """Build the story of a run that was checked with `build_story_body` as the extractor."""
    latest, files = history[-1], {file.file for file in history}
    known_findings, body = (
        [finding for finding in verification.known if finding.file in files],
        latest.extracted,
    )
    check = build_record_check(history, verification, known_findings, body.differences if body else ())
    story = Story(latest.run_id, latest.file, *check, verification)
    if not body:
        return story
    return replace(story, sentences=body.sentences, path=body.path, outcome=body.outcome, tables=body.tables)


def _build_body_if_selected(run_id: str | None, track: Track, file: TrackFile) -> StoryBody | None:
    return build_story_body(track, file) if run_id in (None, track.run.id) else None


def _has_run_id(history: _History, run_id: str) -> bool:
    """Return whether `history` belongs to `run_id`, by its id or, for lost entries, by its index key."""
    return any(
        file.run_id == run_id or file.iri == make_placeholder_iri(compute_run_key(run_id)) for file in history
    )


def _verify_single_run(
    tracks: Sources, run_id: str, options: AuditOptions
) -> Verification[StoryBody | None] | None:
    """Verify only `run_id`, if `tracks` is a ledger with an intact index and digests. Else return None."""
    if not (isinstance(tracks, str | os.PathLike) and os.fspath(tracks)):
        return None
    if not (store := open_store(tracks)).exists():
        return None
    try:
        digest_checks = list(check_digests(Snapshot(store).require_intact().runs))
        if any(check.finding for check in digest_checks):
            return None
        load_latest(run := find_run(store, run_id))
        revisions = list(run.iter_revisions(run.load_revisions().erased_count))
    except LedgerError, RunErasedError:
        return None  # the full audit reports the error
    times = {
        number: StoredTime(stored_at)
        for check in digest_checks
        for number, stored_at in check.stored_times.items()
    }
    if check_stored_times(times).keys() & {entry.number for entry in run.entries}:
        return None
    verification = run_audit(revisions, options, partial(_build_body_if_selected, run_id))
    unchecked_item = f"the other runs of {store.name}, and its rollback: no checkpoint and key were given"
    return replace(verification, not_checked=(*verification.not_checked, unchecked_item))


def _describe_selection_error(
    verification: Verification[Any], matches: Sequence[_History], run_id: str | None
) -> str:
    if matches and run_id is not None:
        paths = join_names([history[-1].file for history in matches])
        return f"{len(matches):,} runs have the id {truncate_text(run_id)!r}: pass one of {paths}"
    ids = join_names([history[-1].run_id or history[-1].file for history in verification.histories])
    if run_id is None:
        return f"found {len(matches):,} runs: pass the id of one ({ids})"
    return f"no readable run has the id {truncate_text(run_id)!r}: found {ids}"
