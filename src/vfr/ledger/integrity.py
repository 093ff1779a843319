"""Check a ledger's index for consistency, and compare it with the stored entries. No Track is parsed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from vfr.core.errors import LedgerError
from vfr.core.rules import Finding
from vfr.core.text import format_omitted_count
from vfr.ledger.entry import (
    LINK_DEPTHS,
    Entry,
    check_revision_order,
    format_links,
    make_damaged_line_finding,
    update_links,
)
from vfr.ledger.store import Store
from vfr.ledger.stored_run import LoadedRun, StoredRevision, StoredRun, map_runs
from vfr.ledger.stored_time import read_stored_time

_MAX_FINDINGS = 100


class DigestCheck(NamedTuple):
    """The result of checking one run's bytes, without parsing them."""

    erased_count: int
    """The number of erased revisions."""
    finding: Finding | None
    """The first finding for the run's entries or their text."""
    stored_times: dict[int, datetime]
    """By entry number, for the entries that have one."""


class Snapshot:
    """A point-in-time view of a ledger's index. It does not block writers."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lines: list[bytes] = []
        self.entries: dict[int, Entry] = {}
        self.unfinished_count = 0
        """The number of files that belong to an in-progress or interrupted write."""
        try:
            self.lines = list(store.iter_index_lines())
            self._line_findings = list(self._parse_lines())
            # An unparsable line still counts as indexing its entry.
            missing_numbers = [
                number for number in range(1, len(self.lines) + 1) if number not in self.entries
            ]
            indexed_numbers = [
                *self.entries,
                *(number for number in missing_numbers if not Entry.parse(self.lines[number - 1])),
            ]
            self._unlisted_findings, self.unfinished_count = store.find_unlisted(
                indexed_numbers, len(self.lines)
            )
        except LedgerError as error:
            self._line_findings, self._unlisted_findings = [error.finding], []

    @cached_property
    def runs(self) -> list[StoredRun]:
        """All runs, ordered by their first entry."""
        by_key: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            by_key.setdefault(entry.metadata.key, []).append(entry)
        return [StoredRun(self.store, tuple(entries)) for entries in by_key.values()]

    def list_findings(self, since: int = 0) -> list[Finding]:
        """Return the findings for the index. The links of the first `since` lines are not checked again."""
        findings = [*(self._line_findings or self._iter_link_findings(since)), *self._unlisted_findings]
        if len(findings) > _MAX_FINDINGS:
            message = f"the index has these findings, {format_omitted_count(len(findings) - _MAX_FINDINGS)}"
            findings[_MAX_FINDINGS:] = [
                Finding(findings[_MAX_FINDINGS].rule, message, file=self.store.format_label())
            ]
        return findings

    def require_intact(self) -> Snapshot:
        """Return the snapshot. Raises LedgerError with the first finding for the index, if any."""
        for finding in self.list_findings():
            raise LedgerError(finding)
        return self

    def require_intact_revisions(self) -> list[StoredRevision]:
        """Return every revision. Raises LedgerError with the first finding for the index or a digest."""
        return list_intact_revisions(self.require_intact().runs)

    def _parse_lines(self) -> Iterator[Finding]:
        expected_number = 1
        for position, line in enumerate(self.lines, 1):
            entry = Entry.parse(line)
            # Report a removed or added line once, although it shifts all later lines.
            if entry is None or entry.number not in (position, expected_number):
                yield make_damaged_line_finding(self.store.format_label(), position, line)
            if entry:
                self.entries.setdefault(entry.number, entry)
            expected_number = entry.number + 1 if entry else expected_number + 1

    def _iter_link_findings(self, since: int) -> Iterator[Finding]:
        entries = list(self.entries.values())
        latest_by_prefix = {
            metadata.key[:depth]: n for n, _, metadata, _ in entries[:since] for depth in LINK_DEPTHS
        }
        for number, _, metadata, links in entries[since:]:
            expected_links = update_links(latest_by_prefix, metadata.key, number)
            previous = self.entries[expected_links[-1]].metadata if expected_links[-1] else None
            if links != format_links(expected_links):
                message = "this line's links are wrong, so a search could miss an entry"
                yield Finding("LEDGER-01", message, file=self.store.format_label(), line=number)
            elif error_message := check_revision_order(previous, metadata):
                yield Finding("LEDGER-04", error_message, file=self.store.format_label(), line=number)


def list_intact_revisions(runs: Sequence[StoredRun]) -> list[StoredRevision]:
    """Return every revision of `runs`. Raises LedgerError if an entry or a text has the wrong digest."""
    revisions: list[StoredRevision] = []
    for run, (erased_count, finding, _) in zip(runs, check_digests(runs), strict=True):
        if finding:
            raise LedgerError(finding)
        revisions += run.iter_revisions(erased_count)
    return revisions


def check_digests(runs: Sequence[StoredRun]) -> Iterator[DigestCheck]:
    """Check the digests of each run's entries and text, in the order of `runs`."""
    return map_runs(_check_digests, runs)


def _check_digests(run: LoadedRun) -> DigestCheck:
    stored_times = {
        entry.number: stored_at
        for index, entry in enumerate(run.entries)
        if (file := run.get_file(index)) and (stored_at := read_stored_time(file.raw))
    }
    return DigestCheck(run.erased_count, run.first_finding, stored_times)
