"""Load a run from a store, and check its integrity before it is used."""

from dataclasses import replace
from typing import NamedTuple

from vfr.core.errors import LedgerError, NoSuchRunError, RunErasedError
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.ledger.entry import Entry, EntryMetadata, check_revision_order, compute_run_key
from vfr.ledger.store import Store
from vfr.ledger.stored_run import LoadedRun, StoredRun
from vfr.policy import Policy
from vfr.run.events import Erasure, find_first_event
from vfr.track import Track
from vfr.track.recomputation import recompute_file


class StoredTrack(NamedTuple):
    """A run's latest revision, and the entry that the next revision must extend."""

    track: Track
    name: str
    data: bytes
    digest: str
    size: int
    """The total size of the entry and all its text, in bytes."""


def find_run(store: Store, run_id: str) -> StoredRun:
    """Return the entries of the run `run_id`. Raises NoSuchRunError."""
    if not (entries := store.get_history(compute_run_key(run_id))):
        raise NoSuchRunError(f"has no run with the id {format_truncated(run_id)}", store.name)
    return StoredRun(store, tuple(entries))


def load_latest(stored_run: StoredRun | LoadedRun) -> StoredTrack:
    """Load the latest revision of `stored_run` for an operation. A correctly recorded breach is no error.

    Raises:
        LedgerError: An entry has the wrong digest or does not extend its predecessor, or the last entry
            fails recomputation.
        RunErasedError: The run was replaced by a tombstone.
    """
    run = stored_run.load_revisions().require_intact()
    for previous_entry, entry, name in zip((None, *run.entries), run.entries, run.names, strict=False):
        if error_message := check_revision_order(previous_entry and previous_entry.metadata, entry.metadata):
            raise LedgerError(Finding("LEDGER-04", error_message, file=name))
    file, entry = run.get_file(len(run.entries) - 1), run.entries[-1]
    assert file
    if entry.is_tombstone:
        raise RunErasedError("the run was erased whole", file.name)
    try:
        recomputation = recompute_file(file, ())
    except SyntaxError as error:
        raise LedgerError(
            Finding("FILE-01", f"the entry is not valid Turtle: {error.msg}", file=file.name)
        ) from None
    if recomputation.track is None or not recomputation.matches_record:
        finding = make_foreign_entry_finding(entry) if recomputation.foreign else recomputation.findings[0]
        raise LedgerError(replace(finding, file=file.name))
    metadata_finding = check_index_metadata(
        entry, EntryMetadata.from_track(recomputation.track), recomputation.track.lacks_stored_time
    )
    if integrity_finding := metadata_finding or check_run_events(run, recomputation.track):
        raise LedgerError(replace(integrity_finding, file=file.name))
    return StoredTrack(
        recomputation.track, file.name, file.raw, entry.digest, len(file.raw) + sum(map(len, file.texts))
    )


def is_drawn(run: StoredRun | LoadedRun, policy: Policy) -> bool:
    """Return whether `policy` samples `run` for a spot check."""
    return policy.spot_checks is not None and policy.spot_checks.is_drawn(run.entries[0].digest)


def make_foreign_entry_finding(entry: Entry) -> Finding:
    """Return the finding for an `entry` whose Track was not written by vfr."""
    message = f"entry {entry.number} is from another writer, and a ledger holds only Tracks that vfr wrote"
    return Finding("LEDGER-04", message)


def check_run_events(run: LoadedRun, latest_track: Track) -> Finding | None:
    """Return a finding if `latest_track` lacks the erasure of `run`, or has an unsampled spot check."""
    # The erasure pattern can match inside a literal, where the graph has no erasure.
    if run.erased_count and not any(
        find_first_event(revision.events, Erasure)
        for revision in latest_track.revisions[run.erased_count : run.erased_count + 1]
    ):
        return Finding("TEXT-01", "the run's text is treated as erased, but its Track has no such erasure")
    if latest_track.spot_check and not is_drawn(run, latest_track.policy):
        return Finding(
            "SPOT-01", "the run has a spot check, but the digest of its first entry does not draw it"
        )
    return None


def check_index_metadata(entry: Entry, metadata: EntryMetadata | None, is_unstamped: bool) -> Finding | None:
    """Return a finding if the Track's `metadata` differs from the index, or if `is_unstamped`."""
    if metadata and metadata != entry.metadata:
        reason = "does not match the run, format, revision or state in its index line"
    elif is_unstamped:
        reason = "lacks the time at which the ledger stored it"
    else:
        return None
    return Finding("LEDGER-04", f"entry {entry.number} {reason}")
