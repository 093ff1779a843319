"""Load a run's entries and text from a store, and verify their digests. No Track is parsed."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

from vfr.core.errors import InputError, LedgerError
from vfr.core.parallel import parallel_map
from vfr.core.progress import iter_with_progress
from vfr.core.rules import Finding
from vfr.ledger.entry import Entry, count_erased_revisions, find_text_digest
from vfr.track.file import TrackFile
lazy from vfr.ledger.store import Contents, EntryReader

_MAX_BLOCK_SIZE, _MIN_BLOCK_COUNT = 32, 64


class StoredRevision(NamedTuple):
    """A reference to one revision: the last of `entries`, which all belong to one run."""

    store: EntryReader
    entries: tuple[Entry, ...]
    erased_count: int
    """The number of the run's revisions that are erased."""

    @property
    def name(self) -> str:
        """The display name for messages."""
        return self.store.format_label(self.entries[-1].number)

    def load_file(self) -> TrackFile:
        """Read the entry with its text. Raises InputError if it is missing, or a text digest differs."""
        contents = _fetch_contents(self.store, self.entries)
        data = contents.read(self.entries[-1].number)
        if data is None:
            raise InputError("is missing, or cannot be read", self.name)
        texts = tuple(
            b""
            if index < self.erased_count or not entry.metadata.format.stores_text_separately
            else contents.read_text(entry.number)
            for index, entry in enumerate(self.entries)
        )
        if any(text and hashlib.sha256(text).hexdigest().encode() not in data for text in texts):
            raise InputError("its text does not match the text digest in the entry", self.name)
        return TrackFile(self.name, data, texts, self.erased_count)


class LoadedRun(NamedTuple):
    """A run's revisions in memory. A revision that is a prefix of the latest is stored only as a length."""

    entries: tuple[Entry, ...]
    names: tuple[str, ...]
    latest: bytes
    parts: tuple[int | bytes | None, ...]
    """For each entry, its length as a prefix of `latest`, or else its bytes, or None if it is missing."""
    texts: tuple[bytes, ...]
    erased_count: int
    findings: dict[int, list[Finding]]
    """Keyed by the entry's index in `entries`."""
    residual_text_findings: tuple[Finding, ...]
    """Findings for text that still exists, although its erasure is recorded."""

    @property
    def first_finding(self) -> Finding | None:
        """The finding for the earliest entry or text that was modified, or None."""
        return next(chain.from_iterable(self.findings.values()), None)

    def require_intact(self) -> LoadedRun:
        """Return the run. Raises LedgerError with its first finding, if any."""
        if finding := self.first_finding:
            raise LedgerError(finding)
        return self

    def get_file(self, index: int) -> TrackFile | None:
        """Return the revision at `index` with its text, or None if its entry is missing."""
        part = self.parts[index]
        data = self.latest[:part] if isinstance(part, int) else part
        return (
            None
            if data is None
            else TrackFile(self.names[index], data, self.texts[: index + 1], self.erased_count)
        )

    def load_revisions(self) -> LoadedRun:
        """Return this run, which is already loaded."""
        return self


class StoredRun(NamedTuple):
    """One run's entries, oldest first."""

    store: EntryReader
    entries: tuple[Entry, ...]

    def load_revisions(self, contents: Contents | None = None) -> LoadedRun:
        """Read every revision. Integrity errors are returned in `findings`, not raised."""
        loaded_run = _load_run(
            self.store, contents or _fetch_contents(self.store, self.entries), self.entries
        )
        if any(finding.rule != "REV-01" for findings in loaded_run.findings.values() for finding in findings):
            # An erasure may have been committed between reading the index and reading the text.
            try:
                current_entries = tuple(self.store.get_history(self.entries[-1].metadata.key))
            except LedgerError:  # the index checks report this error
                return loaded_run
            latest_data = (
                self.store.read(current_entries[-1].number)
                if len(current_entries) > len(self.entries)
                else None
            )
            if latest_data and count_erased_revisions(latest_data) > loaded_run.erased_count:
                return _load_run(self.store, _fetch_contents(self.store, current_entries), current_entries)
        return loaded_run

    def iter_revisions(self, erased_count: int) -> Iterator[StoredRevision]:
        """Yield each revision whose entry was not replaced by a tombstone."""
        for revision_count in range(
            len(self.entries) if self.entries[-1].is_tombstone else 1, len(self.entries) + 1
        ):
            yield StoredRevision(self.store, self.entries[:revision_count], erased_count)


def load_runs(runs: Sequence[StoredRun]) -> Iterator[LoadedRun]:
    """Load `runs` in order, in as few requests as their stores allow."""
    for store, group in groupby(runs, lambda run: run.store):
        store_runs = list(group)
        yield from map(
            StoredRun.load_revisions,
            store_runs,
            store.iter_contents([run.entries[0].metadata.key for run in store_runs]),
            strict=True,
        )


def map_runs[T](function: Callable[[LoadedRun], T], runs: Sequence[StoredRun]) -> Iterator[T]:
    """Load each of `runs` and apply `function` to it in parallel. Yields results in the order of `runs`."""
    results = parallel_map(partial(_apply_to_runs, function), split_into_blocks(runs))
    return iter_with_progress(chain.from_iterable(results), len(runs))


def split_into_blocks(runs: Sequence[StoredRun]) -> list[Sequence[StoredRun]]:
    """Split `runs` into blocks to load together. Few runs give small blocks, to use every worker."""
    block_size = min(_MAX_BLOCK_SIZE, 1 + len(runs) // _MIN_BLOCK_COUNT)
    return [runs[start : start + block_size] for start in range(0, len(runs), block_size)]


def _apply_to_runs[T](function: Callable[[LoadedRun], T], runs: Sequence[StoredRun]) -> list[T]:
    return list(map(function, load_runs(runs)))


def _fetch_contents(store: EntryReader, entries: Sequence[Entry]) -> Contents:
    return next(store.iter_contents([entries[0].metadata.key]))


def _load_run(store: EntryReader, contents: Contents, entries: Sequence[Entry]) -> LoadedRun:
    last_entry, names = entries[-1], tuple([store.format_label(entry.number) for entry in entries])
    latest_data = contents.read(last_entry.number)
    is_latest_intact = last_entry.has_digest(latest_data)
    erased_count = count_erased_revisions(latest_data) if latest_data and is_latest_intact else 0
    parts: list[int | bytes | None] = []
    texts, findings_by_index, residual_findings, previous_data = [], {}, [], b""
    for index, entry in enumerate(entries):
        data = latest_data if entry is last_entry else contents.read(entry.number)
        text = contents.read_text(entry.number) if entry.metadata.format.stores_text_separately else b""
        name, entry_findings = names[index], []
        if index < erased_count and (text or (data is not None and last_entry.is_tombstone)):
            message = f"entry {entry.number} was erased, but its text is still stored: erase the run again"
            residual_findings.append(Finding("TEXT-01", message, file=name))
        if index < erased_count and last_entry.is_tombstone:
            data = None
        elif not (is_latest_intact if entry is last_entry else entry.has_digest(data)):
            entry_findings.append(_make_entry_finding(entry, name, data))
        elif data is not None:
            if index >= erased_count and find_text_digest(data) != (
                hashlib.sha256(text).hexdigest() if text else None
            ):
                entry_findings.append(_make_text_finding(entry, name, text))
            if not data.startswith(previous_data):
                message = "it changes or drops what the revision before it says: a revision only adds"
                entry_findings.append(Finding("REV-01", message, file=name, line=1))
            previous_data = data
        parts.append(len(data) if data and latest_data and latest_data.startswith(data) else data)
        texts.append(b"" if index < erased_count else text)
        if entry_findings:
            findings_by_index[index] = entry_findings
    return LoadedRun(
        tuple(entries),
        names,
        latest_data or b"",
        tuple(parts),
        tuple(texts),
        erased_count,
        findings_by_index,
        tuple(residual_findings),
    )


def _make_entry_finding(entry: Entry, name: str, data: bytes | None) -> Finding:
    if data is None:
        reason = "is in the index, but its file is missing or cannot be read"
    else:
        digest = hashlib.sha256(data).hexdigest()
        reason = f"was edited or replaced: its SHA-256 is {digest}, but the index has {entry.digest}"
    return Finding("LEDGER-02", f"entry {entry.number} {reason}", file=name)


def _make_text_finding(entry: Entry, name: str, text: bytes) -> Finding:
    reason = (
        "is not the text that the entry commits to" if text else "is missing, and no erasure is on record"
    )
    return Finding("TEXT-01", f"the text of entry {entry.number} {reason}: restore it", file=name)
