"""Record many runs in a `Store`: their Tracks are built on every core, and appended in order."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from vfr.core.errors import InputError, LedgerError, VfrError
from vfr.core.parallel import parallel_map
from vfr.ledger.entry import NewEntry, compute_run_key
from vfr.ledger.loading import StoredTrack
from vfr.ledger.store import Store, require_writable, split_append_batches
from vfr.policy import Policy
from vfr.recording.draft import Draft
from vfr.recording.ledger_writes import add_run, append_runs, build_first_entry, find_duplicate_run
from vfr.recording.recorded import Recorded
from vfr.track import Track


class _PreparedRun(NamedTuple):
    result: Recorded | VfrError | None
    """None for a run that supersedes another, and so must be stored individually, in order."""
    entry: NewEntry | None = None
    """The entry to append, if the run is new."""


def record_batch(store: Store, drafts: Sequence[Draft], policy: Policy) -> Iterator[Recorded | VfrError]:
    """Implement `RunBackend.record_many` over `store`."""
    require_writable(store)
    if store_exists := store.exists():
        store.get_history(compute_run_key(""))  # report a corrupt ledger once, instead of once per run
    prepared = parallel_map(partial(_prepare_run, policy, store if store_exists else None), drafts)
    pairs = zip(drafts, prepared, strict=True)
    for group in split_append_batches(
        pairs, lambda pair: pair[1].entry, is_batch_end=lambda pair: pair[1].result is None
    ):
        if entries := [entry for _, (_, entry) in group if entry]:
            store.ensure_created()
        elif any(isinstance(result, Recorded) for _, (result, _) in group):
            store.sync_entries()  # their writer may have been killed before they were on disk
        receipts = iter(append_runs(store, entries))
        for draft, (result, entry) in group:
            receipt = next(receipts) if entry else None
            if receipt and isinstance(result, Recorded):
                yield result._replace(file=store.format_label(receipt.number))
            else:  # with `entry`, an earlier draft or another process took the id meanwhile
                yield _record_individually(store, draft, policy) if entry or result is None else result


def _prepare_run(policy: Policy, store: Store | None, draft: Draft) -> _PreparedRun:
    try:
        track = draft.build_track(policy)
        with draft.document.locate_errors():
            if store and (duplicate := find_duplicate_run(store, track)):
                return _PreparedRun(_summarize_run(duplicate, track))
            if track.run.supersedes is not None:
                return _PreparedRun(None)
            return _PreparedRun(Recorded.from_track(track), build_first_entry(track)[1])
    except VfrError as error:
        return _PreparedRun(error)


def _record_individually(store: Store, draft: Draft, policy: Policy) -> Recorded | VfrError:
    try:
        track = draft.build_track(policy)
        with draft.document.locate_errors():
            return _summarize_run(add_run(store, track)[0], track)
    except (InputError, LedgerError) as error:
        return error


def _summarize_run(stored: StoredTrack, submitted: Track) -> Recorded:
    closed_since = stored.track.run.outcome != submitted.run.outcome
    return Recorded.from_track(stored.track, file=stored.name, closed_since=closed_since)
