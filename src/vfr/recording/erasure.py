"""Erase the text of runs while keeping the ledger verifiable."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from vfr.core import exact_json
from vfr.core.errors import LedgerError
from vfr.core.formatting import format_value
from vfr.core.model import ERASED, ErasedText, Model, mask_fields
from vfr.core.rules import Finding
from vfr.files.cache import delete_cached_runs
from vfr.files.create import convert_os_errors
from vfr.ledger.entry import NewEntry
from vfr.ledger.integrity import Snapshot
from vfr.ledger.loading import StoredTrack, find_run, load_latest
from vfr.ledger.store import MAX_WRITES_PER_APPEND, Store
from vfr.ledger.stored_run import LoadedRun, StoredRun, map_runs
from vfr.policy import Policy
from vfr.recording.credentials import mask_credentials
from vfr.recording.event_builders import get_event_time
from vfr.recording.ledger_writes import build_next_entry
from vfr.recording.retention import RetainedRun, can_skip_run, check_retention, get_last_activity
from vfr.run import Erasure
from vfr.track import Track
from vfr.track.recomputation import recompute_file
from vfr.track.tombstone import Tombstone
from vfr.verification.check import AuditOptions, CheckedFile
from vfr.verification.stored_runs import check_run

logger = logging.getLogger(__name__)
_MIN_TIME = datetime.min.replace(tzinfo=UTC)
_ERASED_VECTOR = exact_json.dump_json([ERASED])


class ErasedRun(NamedTuple):
    """The result of erasing one run.

    Attributes:
        run: The run's id.
        is_tombstone: Whether the run was stored in format 1, so that its decision is erased too.
        was_already_erased: Whether the run was erased earlier, and no text has been added since.
        findings: The findings from verifying the run before its erasure. Verification keeps reporting them.
        retained_values: The ids, names and other strings that remain in the ledger, by category.
    """

    run: str
    is_tombstone: bool
    was_already_erased: bool
    findings: tuple[Finding, ...]
    retained_values: dict[str, list[str]]


class ErasureResult(list[ErasedRun]):
    """The erased runs. `retained` lists those that were old enough, but may still go out."""

    def __init__(self, erased: Iterable[ErasedRun], retained: Iterable[RetainedRun]) -> None:
        super().__init__(erased)
        self.retained = list(retained)


class _ErasurePlan(NamedTuple):
    result: ErasedRun
    entry: NewEntry | None


def erase_runs(
    store: Store,
    run_ids: Iterable[str] | None,
    older_than: timedelta | None,
    erasure: Erasure,
    pins: Sequence[Policy],
    dry_run: bool,
) -> ErasureResult:
    """Erase the runs `run_ids` or, if that is None, each run older than `older_than` that cannot go out.

    Every run is checked before any is erased. Raises NoSuchRunError, LedgerError and StorageError.
    """
    if run_ids is None:
        runs = [run for run in Snapshot(store).require_intact().runs if not run.entries[-1].is_tombstone]
    else:
        runs = [find_run(store, run_id) for run_id in dict.fromkeys(run_ids)]
    # Clamp `older_than`, since the subtraction could overflow datetime's range.
    cutoff = None if older_than is None else erasure.at - min(older_than, erasure.at - _MIN_TIME)
    make_plan = partial(_plan_if_expired, mask_fields(erasure, mask_credentials, "reason"), pins, cutoff)
    plans = list(map_runs(make_plan, runs))
    planned_runs = [
        (run, plan) for run, plan in zip(runs, plans, strict=True) if isinstance(plan, _ErasurePlan)
    ]
    retained = [plan for plan in plans if isinstance(plan, RetainedRun)]
    results = {plan.result.run: plan.result for _, plan in planned_runs}
    if dry_run or not planned_runs:
        return ErasureResult(results.values(), retained)
    # Clear before, in case this process is killed, and after, in case a concurrent query refilled the cache.
    _clear_cache(results)
    for start in range(0, len(planned_runs), MAX_WRITES_PER_APPEND):
        for plan in _execute_plans(store, planned_runs[start : start + MAX_WRITES_PER_APPEND], make_plan):
            results[plan.result.run] = plan.result
    _clear_cache(results)
    logger.info("erased %d runs in %s", len(results), store.name)
    return ErasureResult(results.values(), retained)


def _execute_plans(
    store: Store,
    batch: list[tuple[StoredRun, _ErasurePlan]],
    make_plan: partial[_ErasurePlan | RetainedRun | None],
) -> Iterator[_ErasurePlan]:
    """Execute and yield each plan in `batch`. After a write conflict, verify and plan that run again."""
    while batch:
        writes = [[plan.entry] for _, plan in batch if plan.entry]
        receipts, conflicting_runs = iter(store.append(writes) if writes else ()), []
        for run, plan in batch:
            key = run.entries[-1].metadata.key
            if plan.entry is None:
                store.finish_erasure(key)
            elif next(receipts) is None:
                conflicting_runs.append(StoredRun(store, tuple(store.get_history(key))))
                continue
            yield plan
        batch = [
            (run, new_plan)
            for run in conflicting_runs
            if isinstance(new_plan := make_plan(run.load_revisions()), _ErasurePlan)
        ]


def _clear_cache(run_ids: Iterable[str]) -> None:
    with convert_os_errors("the cache"):
        delete_cached_runs(run_ids)


def _plan_if_expired(
    erasure: Erasure, pins: Sequence[Policy], cutoff: datetime | None, run: LoadedRun
) -> _ErasurePlan | RetainedRun | None:
    """Check the age before verifying, which costs far more."""
    if cutoff is None:
        return _plan_erasure(erasure, pins, run)
    if can_skip_run(run, cutoff):
        return None
    try:
        track = load_latest(run).track
        has_breaches = bool(track.breaches)
    except LedgerError as error:  # damaged text must not prevent an erasure
        _raise_entry_errors([error.finding])
        track, has_breaches = _load_without_text(run, [error.finding]), False
    if get_last_activity(track) >= cutoff:
        return None
    return check_retention(track, has_breaches=has_breaches) or _plan_erasure(erasure, pins, run)


def _raise_entry_errors(findings: Iterable[Finding]) -> None:
    """Raise LedgerError for a finding about the index or an entry's bytes, which no erasure may extend."""
    for finding in findings:
        if finding.rule.startswith(("LEDGER", "REV")):
            raise LedgerError(finding)


def _plan_erasure(erasure: Erasure, pins: Sequence[Policy], run: LoadedRun) -> _ErasurePlan:
    last_entry, needs_tombstone = run.entries[-1], not run.entries[-1].metadata.format.stores_text_separately
    # A run that keeps its policy can be checked against `pins` later, so only a tombstone records that check.
    files: list[CheckedFile[None]] = check_run(
        run._replace(residual_text_findings=()), AuditOptions(tuple(pins) if needs_tombstone else ()), None
    )
    findings = tuple(finding for file in files for finding in file.findings)
    _raise_entry_errors(findings)
    if last_entry.is_tombstone:
        return _ErasurePlan(
            ErasedRun(files[-1].run_id or "", True, True, findings, {"id": [files[-1].run_id or ""]}), None
        )
    track = _load_without_text(run, findings)
    is_already_erased = run.erased_count > 0 and not any(
        revision.text_digest for revision in track.revisions[run.erased_count :]
    )
    rules_by_outcome = {
        outcome: {finding.rule for finding in findings if finding.outcome == outcome}
        for outcome in ("failed", "cantTell")
    }
    erasure = erasure.replace(
        at=get_event_time(track), failed=rules_by_outcome["failed"], unchecked=rules_by_outcome["cantTell"]
    )
    if needs_tombstone:
        tombstone = Tombstone(track.namespace, track.run.id, len(run.entries) + 1, erasure, datetime.now(UTC))
        metadata = last_entry.metadata._replace(revision=tombstone.revision, state="gone")
        entry = NewEntry.from_bytes(tombstone.turtle.encode(), b"", metadata, last_entry.digest)
        return _ErasurePlan(ErasedRun(track.run.id, True, False, findings, {"id": [track.run.id]}), entry)
    latest = StoredTrack(track, run.names[-1], run.latest, last_entry.digest, len(run.latest))
    result = ErasedRun(track.run.id, False, is_already_erased, findings, _collect_retained_values(track))
    return _ErasurePlan(result, None if is_already_erased else build_next_entry(latest, [erasure])[1])


def _load_without_text(run: LoadedRun, findings: Sequence[Finding]) -> Track:
    """Return the Track that `run` will have after its erasure. Its text may be corrupt or already deleted."""
    file = run.get_file(len(run.entries) - 1)
    if file is None:
        raise LedgerError(run.findings[len(run.entries) - 1][0])
    if run.entries[-1].metadata.format.stores_text_separately:
        file = file._replace(texts=(b"",) * len(run.entries), erased_count=len(run.entries))
    try:
        track = recompute_file(file, ()).track
    except SyntaxError:
        track = None
    if track is None:
        raise LedgerError(
            findings[-1] if findings else Finding("TRACK-01", "the entry cannot be parsed without its text")
        )
    return track


def _collect_retained_values(track: Track) -> dict[str, list[str]]:
    run = track.run
    person_ids = (name for review in run.reviews for name in (review.by, review.role, review.on_behalf_of))
    spot_check = track.spot_check
    values_by_category: dict[str, Sequence[str | None]] = {
        "id": [run.id],
        "other runs": [run.supersedes, track.superseded_by],
        "people and roles": [
            run.author,
            *person_ids,
            *((spot_check.by, spot_check.role) if spot_check else ()),
        ],
        **{f"in {name}": list(_iter_strings(reading)) for name, reading in run.readings.items()},
        "read from its output and edits": [
            f"{name} {format_value(value)}"
            for decision in (track.decision, *track.decision.edit_decisions.values())
            for name in track.policy.output_variables
            if (value := decision.readings[name].value) is not None
        ],
    }
    return {
        category: unique_values
        for category, values in values_by_category.items()
        if (unique_values := list(dict.fromkeys(filter(None, values))))
    }


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, Model):
        value = tuple(value.__dict__.values())
    if isinstance(value, tuple | frozenset):
        for item in value:
            yield from _iter_strings(item)
    elif isinstance(value, str) and not isinstance(value, ErasedText) and value != _ERASED_VECTOR:
        yield value
