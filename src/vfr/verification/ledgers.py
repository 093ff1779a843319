"""Ledger-level checks: the index, the checkpoints, and each entry against its index line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path
from typing import Self

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.files.text import StrPath
from vfr.ledger.stored_run import StoredRun
from vfr.verification.check import CheckedFile
from vfr.verification.result import LedgerSummary
from vfr.verification.stored_times import StoredTime, check_stored_times
lazy from vfr.ledger.checkpoint import Checkpoint
lazy from vfr.ledger.integrity import Snapshot, check_digests
lazy from vfr.ledger.note import PublicKey
lazy from vfr.ledger.proof import Proof
lazy from vfr.ledger.store import Store


@dataclass(frozen=True)
class TrustAnchors:
    """The checkpoints and the public key that the auditor supplies from outside the ledger."""

    checkpoint: Checkpoint | None = None
    since: Checkpoint | None = None
    key: PublicKey | None = None
    key_file: Path | None = None

    @classmethod
    def read(cls, checkpoint: StrPath | None, since: StrPath | None, key: StrPath | None) -> Self | None:
        """Read the given files, or return None if all arguments are None. Raises InputError."""
        if checkpoint is not None and key is None:
            raise InputError("a checkpoint cannot be verified without its public key", hint="give {key}")
        if checkpoint is None and since is None and key is None:
            return None
        current_checkpoint, earlier_checkpoint = (
            None if path is None else Checkpoint.read(path) for path in (checkpoint, since)
        )
        return (
            cls(current_checkpoint, earlier_checkpoint)
            if key is None
            else cls(current_checkpoint, earlier_checkpoint, PublicKey.read(key), Path(key))
        )

    def require_applicable(
        self, stores: Sequence[Store], proofs: Sequence[Proof], standalone_count: int
    ) -> None:
        """Raise InputError unless every anchor applies. `standalone_count` counts the other Tracks."""
        if self.checkpoint is None and self.since is None:
            if stores or standalone_count or not proofs:
                reason = "a key without a checkpoint verifies only proofs"
                raise InputError(reason, hint="for a ledger, {key} requires {checkpoint} or {since}")
        elif len(stores) != 1:
            raise InputError(f"a checkpoint requires exactly one ledger, but the paths contain {len(stores)}")
        for location in [store.identity for store in stores] + [proof.identity for proof in proofs]:
            if self.key_file and self.key_file.resolve().is_relative_to(location):
                reason = "the key is inside the ledger or proof that it verifies: use an independent copy"
                raise InputError(reason, str(self.key_file))


class LedgerAudit:
    """Ledger-level checks. The caller checks `runs` in full, and passes the results to `finalize_results`."""

    def __init__(self, store: Store, anchors: TrustAnchors) -> None:
        self._store, self._anchors = store, anchors
        snapshot = Snapshot(store)
        self.findings: list[Finding] = []
        since_size, signed_count = (
            self._verify_checkpoint(snapshot, checkpoint)
            for checkpoint in (anchors.since, anchors.checkpoint)
        )
        self.findings += snapshot.list_findings(since_size or 0)
        if anchors.key and since_size is not None:
            signed_count = max(since_size, signed_count or 0)
        self.runs, self._trusted_times = _select_runs_to_check(snapshot, since_size or 0)
        entry_count, skipped_count = (
            len(snapshot.lines),
            len(snapshot.entries) - sum(len(run.entries) for run in self.runs),
        )
        later_count = None if signed_count is None else entry_count - signed_count
        self.summary = LedgerSummary(
            store.name, entry_count, signed_count, later_count, skipped_count, snapshot.unfinished_count
        )

    def finalize_results[T](self, results: Sequence[list[CheckedFile[T]]]) -> Iterator[CheckedFile[T]]:
        """Yield each entry's result, with its source and the findings of the cross-run checks."""
        add_time_findings(self.runs, results, self._trusted_times)
        latest_by_id = {files[-1].run_id: files[-1] for files in results}
        for run, files in zip(self.runs, results, strict=True):
            latest = files[-1]
            if (finding := self._check_supersession(latest, latest_by_id)) is not None:
                files[-1] = latest._replace(findings=(*latest.findings, finding))
            yield from with_sources(run, files)

    def _check_supersession[T](
        self, file: CheckedFile[T], latest_by_id: Mapping[str | None, CheckedFile[T]]
    ) -> Finding | None:
        if (superseded_id := file.flags.supersedes) is None:
            return None
        superseded_file = latest_by_id.get(superseded_id)
        if (
            superseded_file.flags.superseded_by == file.run_id
            or superseded_file.flags.is_tombstone
            or not superseded_file.passed
            if superseded_file
            else self.summary.digests_only
        ):
            return None
        message = f"the run supersedes {format_truncated(superseded_id)}, but no such run records that"
        return Finding("LEDGER-05", message, file=file.file)

    @property
    def not_checked(self) -> Iterator[str]:
        """Describe the checks that were skipped for lack of a checkpoint."""
        location, entry_count, signed_count, later_count, *_ = self.summary
        if not (self._anchors.checkpoint or self._anchors.key):
            yield f"rollback or rebuilding of {location}: no checkpoint and key were given"
        elif later_count:
            coverage = f"{signed_count:,} of {entry_count:,}"
            yield f"rollback of the entries after the checkpoint: it covers {coverage}"

    def _verify_checkpoint(self, snapshot: Snapshot, checkpoint: Checkpoint | None) -> int | None:
        if checkpoint and (finding := checkpoint.find_error(snapshot.lines, self._anchors.key)):
            self.findings += [] if finding in self.findings else [finding]
            return None
        return checkpoint.size if checkpoint else None


def add_time_findings[T](
    runs: Sequence[StoredRun], results: Sequence[list[CheckedFile[T]]], other_times: Mapping[int, StoredTime]
) -> None:
    """Add TIME-02 findings to the `results` of `runs`. `other_times` are those of unchecked entries."""
    times = dict(other_times)
    for run, files in zip(runs, results, strict=True):
        pairs = zip(run.entries, files, strict=False)
        times |= {entry.number: file.stored_time for entry, file in pairs if file.stored_time}
    findings = check_stored_times(times)
    for run, files in zip(runs, results, strict=True):
        for index, (entry, file) in enumerate(zip(run.entries, files, strict=False)):
            if finding := findings.get(entry.number):
                files[index] = file._replace(findings=(*file.findings, replace(finding, file=file.file)))


def with_sources[T](run: StoredRun, files: list[CheckedFile[T]]) -> Iterator[CheckedFile[T]]:
    """Set `source` on each of the `files` of `run`, so that it can be reloaded."""
    flags = files[-1].flags
    # A concurrent erasure yields one more result than `run` has entries.
    sources = chain(() if flags.is_tombstone else run.iter_revisions(flags.erased_count), repeat(None))
    return (file._replace(source=source) for file, source in zip(files, sources, strict=False))


def _select_runs_to_check(
    snapshot: Snapshot, since_size: int
) -> tuple[list[StoredRun], dict[int, StoredTime]]:
    """Return the new or modified runs, which need the full checks, and the other runs' stored times."""
    covered_runs = [run for run in snapshot.runs if run.entries[-1].number <= since_size]
    intact_runs = set()
    times: dict[int, StoredTime] = {}
    for run, (_, finding, stored_times) in zip(covered_runs, check_digests(covered_runs), strict=True):
        if finding is None:
            intact_runs.add(run.entries[0].number)
            times |= {number: StoredTime(stored_at) for number, stored_at in stored_times.items()}
    return [run for run in snapshot.runs if run.entries[0].number not in intact_runs], times
