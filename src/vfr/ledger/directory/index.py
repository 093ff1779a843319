"""Find a run by following the links in the index. A search reads about 80 of a million lines."""

import struct
from collections.abc import Iterator
from io import FileIO
from zlib import crc32

from vfr.core.errors import LedgerError
from vfr.files.create import sync_file, write_all
from vfr.ledger.entry import (
    KEY_OFFSET,
    LINE_WIDTH,
    LINK_DEPTHS,
    LINKS_OFFSET,
    NUMBER_OFFSET,
    Entry,
    NewEntry,
    is_intact,
    make_damaged_line_finding,
)
from vfr.ledger.store import Write

_LINE_BATCH_SIZE = 2048
_SCAN_FIELDS = struct.Struct("3x 9s 66x 32s 8x 4s 70x")
"""A line's number, key and state."""
_CHECKSUM_FIELDS = struct.Struct("183s 9s")
"""The bytes that a line's checksum covers, and the checksum."""


class IndexFile:
    """The first `committed_count` lines of the index file, and the lines that a writer has staged."""

    def __init__(self, file: FileIO, committed_count: int) -> None:
        self.file, self.committed_count = file, committed_count
        self.staged_entries: list[tuple[bytes, NewEntry]] = []
        """Each new line, with its entry."""

    def read_entry(self, number: int) -> Entry:
        """Parse line `number`. Raises LedgerError if it is damaged."""
        entry = Entry.parse(self._get_verified_line(number))
        if entry is None or entry.previous >= number:
            raise self._make_damaged_line_error(number)
        return entry

    def get_history(self, key: str) -> list[Entry]:
        """Return the entries of the run `key`, oldest first."""
        return self._read_history(self._find_links(key)[-1])

    def iter_runs_in_state(self, state: str, after: int) -> Iterator[list[Entry]]:
        """Yield the runs in the open `state` that start after `after`. Raises LedgerError if damaged."""
        latest_by_key: dict[bytes, tuple[bytes, bytes]] = {}
        for start in range(after + 1, self.committed_count + 1, _LINE_BATCH_SIZE):
            block = self._read_block(range(start, min(start + _LINE_BATCH_SIZE, self.committed_count + 1)))
            for number, key, run_state in _SCAN_FIELDS.iter_unpack(block):
                if run_state in (b"done", b"gone"):
                    latest_by_key.pop(key, None)
                else:
                    latest_by_key[key] = number, run_state
        for number, run_state in latest_by_key.values():
            if run_state == state.encode() and (entries := self._read_history(int(number)))[0].number > after:
                yield entries

    def stage_write(self, write: Write) -> int | None:
        """Stage `write` and return its last entry's number, or None if a previous digest does not match."""
        initial_count = len(self.staged_entries)
        for entry in write:
            links = self._find_links(entry.metadata.key)
            if (self.read_entry(links[-1]).digest if links[-1] else None) != entry.previous_digest:
                del self.staged_entries[initial_count:]
                return None
            self.staged_entries.append(
                (entry.format_line(self.committed_count + len(self.staged_entries) + 1, links), entry)
            )
        return self.committed_count + len(self.staged_entries)

    def commit_staged(self) -> None:
        """Append and sync the staged lines. Raises OSError."""
        self.file.seek(self.committed_count * LINE_WIDTH)
        write_all(self.file, b"".join([line for line, _ in self.staged_entries]))
        sync_file(self.file)

    def _read_history(self, number: int) -> list[Entry]:
        """Follow a run's links back from entry `number`, and return its entries, oldest first."""
        entries = []
        while number:
            entries.append(self.read_entry(number))
            number = entries[-1].previous
        return entries[::-1]

    def _read_block(self, numbers: range) -> bytes:
        """Read the lines `numbers` and verify them in bulk, which is several times faster than per line."""
        self.file.seek((numbers[0] - 1) * LINE_WIDTH)
        block = self.file.read(len(numbers) * LINE_WIDTH).ljust(len(numbers) * LINE_WIDTH)
        payloads, checksums = zip(*_CHECKSUM_FIELDS.iter_unpack(block), strict=True)
        has_valid_checksums = b"".join(checksums) == b"%08x\n" * len(numbers) % tuple(map(crc32, payloads))
        stored_numbers = b"".join([line[NUMBER_OFFSET : NUMBER_OFFSET + 9] for line in payloads])
        if not (has_valid_checksums and stored_numbers == b"%09d" * len(numbers) % tuple(numbers)):
            return b"".join(map(self._get_verified_line, numbers))  # raises for the first damaged line
        return block

    def _find_links(self, key: str) -> list[int]:
        """Find the latest entry that shares a prefix with `key`, for each length in `LINK_DEPTHS`."""
        links, number = [], self.committed_count + len(self.staged_entries)
        line = self._get_verified_line(number) if number else b""
        for level, depth in enumerate(LINK_DEPTHS):
            prefix, link_offset = key[:depth].encode(), LINKS_OFFSET + 10 * (level - 1)
            while number and not line.startswith(prefix, KEY_OFFSET):
                link = line[link_offset : link_offset + 9]
                next_number = number - 1 if not level else int(link) if link.isdigit() else number
                if next_number >= number:
                    raise self._make_damaged_line_error(number)
                number, line = next_number, self._get_verified_line(next_number) if next_number else b""
            links.append(number)
        return links

    def _get_verified_line(self, number: int) -> bytes:
        if number > self.committed_count:
            return self.staged_entries[number - self.committed_count - 1][0]
        line = self._read_raw_line(number)
        if not (is_intact(line) and line.startswith(b"%09d" % number, NUMBER_OFFSET)):
            raise self._make_damaged_line_error(number)
        return line

    def _read_raw_line(self, number: int) -> bytes:
        self.file.seek((number - 1) * LINE_WIDTH)
        return self.file.read(LINE_WIDTH)

    def _make_damaged_line_error(self, number: int) -> LedgerError:
        return LedgerError(
            make_damaged_line_finding(str(self.file.name), number, self._read_raw_line(number))
        )
