"""Copy a ledger between stores. After an interruption at any step, at most one of them is writable."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import uuid4

from vfr.core.errors import InputError, StorageError
from vfr.core.progress import report_progress
from vfr.ledger.entry import Entry, NewEntry
from vfr.ledger.integrity import Snapshot
from vfr.ledger.store import Store, split_append_batches
from vfr.ledger.stored_run import LoadedRun, load_runs

_MOVING_PREFIX = "moving to "
logger = logging.getLogger(__name__)


class CopyResult(NamedTuple):
    """The result of `copy_ledger`."""

    source: str
    target: str
    entries: int
    """The number of entries in the target after the copy."""
    added: int
    moved: bool
    """Whether the target is now the writable ledger."""


def copy_ledger(source: Store, target: Store, *, move: bool = False) -> CopyResult:
    """Update the read-only copy `target` from `source` or, with `move`, make `target` the writable ledger.

    Raises InputError if `target` is not a copy of `source`, and LedgerError if an integrity check fails.
    """
    source_mark = source.get_read_only_mark()
    target_mark, initial_size = (
        (target.get_read_only_mark(), target.sync_entries()) if target.exists() else (None, 0)
    )
    if target.exists() and target.identity == source.identity:
        raise InputError("cannot be copied to itself", source.name)
    if target_mark is None and initial_size:
        if move and source_mark and _has_index_prefix(target, list(source.iter_index_lines())):
            if source_mark.startswith(_MOVING_PREFIX):
                source.swap_mark(source_mark, _generate_mark())
            return CopyResult(source.name, target.name, initial_size, 0, True)  # already moved
        raise _make_writable_target_error(target)
    if move and source_mark not in (None, f"{_MOVING_PREFIX}{target_mark}"):
        reason = "is read-only, so moving it would leave two writable ledgers: move the writable one"
        raise InputError(reason, source.name)
    target_mark = target_mark or _start_copy(target)
    size = _copy_missing_entries(source, target)
    if move:
        Snapshot(target).require_intact_revisions()
        # The source's mark identifies the target, so that only a move to this target can be resumed.
        moving_mark = _MOVING_PREFIX + target_mark
        if source_mark != moving_mark and not source.swap_mark(None, moving_mark):
            raise _make_concurrent_change_error(source)
        size = _copy_missing_entries(source, target)
        if not target.swap_mark(target_mark, None):
            raise _make_concurrent_change_error(target)
        source.swap_mark(moving_mark, _generate_mark())
    logger.info("copied %d entries from %s to %s", size - initial_size, source.name, target.name)
    return CopyResult(source.name, target.name, size, size - initial_size, move)


def _generate_mark() -> str:
    return f"copy {uuid4().hex}"


def _start_copy(target: Store) -> str:
    target.ensure_created()
    if not target.swap_mark(None, mark := _generate_mark()):
        raise _make_concurrent_change_error(target)
    if target.sync_entries():  # a concurrent writer appended before the mark was set
        target.swap_mark(mark, None)
        raise _make_writable_target_error(target)
    return mark


def _copy_missing_entries(source: Store, target: Store) -> int:
    """Copy the entries of `source` that `target` lacks, and return the new size of `target`."""
    while True:
        size = required_size = source.sync_entries()
        source_snapshot, target_snapshot = (
            Snapshot(source).require_intact(),
            Snapshot(target).require_intact(),
        )
        start = target_size = len(target_snapshot.lines)
        if target_snapshot.lines != source_snapshot.lines[:start]:
            raise _make_diverged_error(source, target, source_snapshot.lines, target_snapshot.lines)
        for batch in split_append_batches(
            _iter_entries_to_copy(source_snapshot, start, size), lambda item: item[0]
        ):
            if not target.extend_copy(target_size, [entry for entry, _ in batch]):
                raise _make_concurrent_change_error(target)
            target_size += len(batch)
            required_size = max(required_size, *(min_size for _, min_size in batch))
            report_progress(target_size - start, size - start)
        if required_size == size:
            return target_size


def _iter_entries_to_copy(snapshot: Snapshot, start: int, size: int) -> Iterator[tuple[NewEntry, int]]:
    """Yield each entry, with the minimum size at which a copy includes the erasure of its run, or 0."""
    runs = {run.entries[0].metadata.key: run for run in snapshot.runs}
    entries = [snapshot.entries[number] for number in range(start + 1, size + 1)]
    for entry, run in zip(entries, load_runs([runs[entry.metadata.key] for entry in entries]), strict=True):
        yield (
            _build_new_entry(entry, run.require_intact()),
            run.entries[run.erased_count].number if run.erased_count else 0,
        )


def _build_new_entry(entry: Entry, run: LoadedRun) -> NewEntry:
    index = entry.metadata.revision - 1
    file, previous_digest = run.get_file(index), run.entries[index - 1].digest if index else None
    return NewEntry(
        file.raw if file else b"", run.texts[index], entry.digest, entry.metadata, previous_digest
    )


def _has_index_prefix(store: Store, lines: list[bytes]) -> bool:
    return list(store.iter_index_lines())[: len(lines)] == lines


def _make_diverged_error(
    source: Store, target: Store, source_lines: Sequence[bytes], target_lines: Sequence[bytes]
) -> InputError:
    pairs = enumerate(zip(source_lines, target_lines, strict=False), 1)
    number = next(
        (number for number, (source_line, target_line) in pairs if source_line != target_line),
        len(source_lines) + 1,
    )
    reason = f"has diverged from {source.name}, which lacks its entry {number:,}: use a new target"
    return InputError(reason, target.name)


def _make_writable_target_error(target: Store) -> InputError:
    reason = "is writable, so it is not a copy, or it may have diverged: use a new target"
    return InputError(reason, target.name)


def _make_concurrent_change_error(store: Store) -> StorageError:
    return StorageError(f"{store.name}: was modified by a concurrent copy or move: try again")
