"""The storage protocol on a directory. An entry is committed once its complete line is in the index."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import FileIO
from itertools import repeat
from pathlib import Path

from vfr.core import limits
from vfr.core.errors import InputError, LedgerError
from vfr.core.rules import Finding
from vfr.files.create import (
    convert_os_errors,
    create_directories,
    create_file,
    create_synced_files,
    replace_file,
    sync_directory,
    sync_file,
    write_all,
)
from vfr.files.lock import lock_file
from vfr.files.text import StrPath
from vfr.files.walk import walk_files
from vfr.ledger.directory.index import IndexFile
from vfr.ledger.directory.layout import (
    ENTRIES_PER_DIRECTORY,
    GIT_ATTRIBUTES,
    Layout,
    is_inside_ledger,
    is_ledger,
)
from vfr.ledger.entry import LINE_WIDTH, Entry, NewEntry, count_erased_revisions, make_damaged_line_finding
from vfr.ledger.store import Contents, Receipt, Write, make_not_a_ledger_error, make_read_only_error
from vfr.ledger.stored_time import choose_stored_time, read_stored_time, replace_stored_time
from vfr.track.syntax import detect_syntax

logger = logging.getLogger(__name__)
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class DirectoryStore:
    """A `Store` that needs no server. A file lock serializes writers, and readers take no lock."""

    def __init__(self, directory: StrPath) -> None:
        self.name = str(Path(directory))
        self._paths = Layout(self.name)

    @property
    def identity(self) -> str:
        """The directory's real path."""
        return os.path.realpath(self.name)

    def format_label(self, number: int | None = None) -> str:
        """Return the path of an entry, or of the index."""
        return self._paths.index if number is None else self._paths.get_entry_path(number)

    def exists(self) -> bool:
        """Return whether the directory is a ledger."""
        return is_ledger(self.name)

    def ensure_created(self) -> None:
        """Create the ledger unless it exists. Raises InputError if the directory contains other Tracks."""
        if self.exists():
            return
        if is_inside_ledger(str(Path(self.identity).parent)):
            raise InputError("is inside a ledger, whose index would not list its files", self.name)
        with convert_os_errors(self.name):
            create_directories(Path(self.name))
            # Check in this order, since another writer may be creating the same ledger.
            if any(map(detect_syntax, walk_files(self.name))) and not self.exists():
                raise InputError(
                    "contains Tracks but is not a ledger: use a new or empty directory", self.name
                )
            with self._acquire_lock():
                if not self.exists():
                    with FileIO(self._paths.git_attributes, "a") as file:
                        write_all(file, GIT_ATTRIBUTES.encode())
                        sync_file(file)
                    create_synced_files({self._paths.index: b""})
                    logger.info("created the ledger %s", self.name)

    def get_history(self, key: str) -> list[Entry]:
        """Return the entries of the run `key`, oldest first."""
        with self._open_for_reading() as index:
            return index.get_history(key)

    def read_index_entry(self, number: int) -> Entry | None:
        """Return the index entry `number`, or None if it is out of range."""
        with self._open_for_reading() as index:
            return index.read_entry(number) if 0 < number <= index.committed_count else None

    def iter_runs_in_state(self, state: str, after: int) -> Iterator[Sequence[Entry]]:
        """Yield the runs in `state` by scanning the index after entry `after`."""
        with self._open_for_reading() as index:
            yield from index.iter_runs_in_state(state, after)

    def list_entries_after(self, number: int, limit: int) -> list[Entry]:
        """Return up to `limit` index entries after entry `number`."""
        with self._open_for_reading() as index:
            return [
                index.read_entry(position + 1)
                for position in range(number, min(number + limit, index.committed_count))
            ]

    def append(self, writes: Sequence[Write]) -> list[Receipt | None]:
        """Stage `writes` under the lock, and commit them together."""
        with self._open_for_writing() as index:
            last_stored_at = read_stored_time(self.read(index.committed_count))
            time = choose_stored_time(self.name, datetime.now(UTC), last_stored_at)
            numbers = [
                index.stage_write([replace_stored_time(entry, time) for entry in write]) for write in writes
            ]
            if index.staged_entries and os.path.lexists(self._paths.read_only):
                raise make_read_only_error(self.name)
            self._commit_staged(index)
        return [Receipt(number, time) if number else None for number in numbers]

    def finish_erasure(self, key: str) -> None:
        """Delete the files that the recorded erasure of the run `key` covers."""
        with self._open_for_writing() as index:
            self._delete_erased(index.get_history(key))

    def get_read_only_mark(self) -> str | None:
        """Return the mark, or None. Its file makes the ledger read-only, regardless of its content."""
        self._require_index()
        if not os.path.lexists(self._paths.read_only):
            return None
        return (_read_file(self._paths.read_only) or b"").decode(errors="replace").strip() or "unreadable"

    def swap_mark(self, expected: str | None, new: str | None) -> bool:
        """Compare and swap the mark file under the writers' lock."""
        path = Path(self._paths.read_only)
        with self._open_for_writing():
            if self.get_read_only_mark() != expected:
                return False
            if new is None:
                _delete_files(iter([self._paths.read_only]))
            elif expected is None:
                create_file(path, f"{new}\n".encode(), durable=True)
            else:
                replace_file(path, f"{new}\n".encode())
        return True

    def extend_copy(self, size: int, entries: Sequence[NewEntry]) -> bool:
        """Append another ledger's `entries` as one write."""
        with self._open_for_writing() as index:
            if index.committed_count != size or not (
                self.get_read_only_mark() and index.stage_write(entries)
            ):
                return False
            self._commit_staged(index)
        return True

    def sync_entries(self) -> int:
        """Count the committed entries, and sync the index if it is writable."""
        if not os.access(self._paths.index, os.W_OK):
            with self._open_for_reading() as index:
                return index.committed_count
        with self._open_for_writing() as index:
            sync_file(index.file)  # a killed writer may have left unsynced lines that the caller relies on
            return index.committed_count

    def iter_index_lines(self) -> Iterator[bytes]:
        """Yield the committed lines of the index."""
        with (
            convert_os_errors(self.name),
            self._open_index_file("r") as raw_file,
            open(raw_file.fileno(), "rb", closefd=False) as file,
        ):
            remaining_bytes = _get_index_length(raw_file, self._paths.list_markers())
            file.seek(0)
            # Skip a partial last line from an interrupted write.
            while (line := file.readline(remaining_bytes)).endswith(b"\n") or len(line) >= LINE_WIDTH:
                remaining_bytes -= len(line)
                yield line

    def iter_contents(self, keys: Sequence[str]) -> Iterator[Contents]:
        """Yield this store once per key, since its files are read individually."""
        return repeat(self, len(keys))

    def read(self, number: int) -> bytes | None:
        """Read an entry's file, or return None if it is missing."""
        return _read_file(self._paths.get_entry_path(number))

    def read_text(self, number: int) -> bytes:
        """Read an entry's text, which is empty if it has none."""
        return _read_file(self._paths.get_text_path(number)) or b""

    def find_unlisted(self, indexed_numbers: Sequence[int], size: int) -> tuple[list[Finding], int]:
        """Find Track files that the index does not list, and that no in-progress write accounts for."""
        unindexed_paths = set(filter(detect_syntax, walk_files(self.name))).difference(
            self._iter_paths(indexed_numbers)
        )
        if not unindexed_paths:
            return [], 0
        orphan_paths = unindexed_paths.difference(self._iter_paths(self._find_in_flight_numbers(size)))
        return list(map(_make_unlisted_finding, filter(os.path.lexists, sorted(orphan_paths)))), len(
            unindexed_paths
        ) - len(orphan_paths)

    def _iter_paths(self, numbers: Sequence[int]) -> Iterator[str]:
        yield from map(self._paths.get_entry_path, numbers)
        yield from map(self._paths.get_text_path, numbers)

    def _find_in_flight_numbers(self, known_size: int) -> range:
        """Return the numbers after `known_size` that may have files. Call it only after listing files."""
        with convert_os_errors(self.name), self._open_index_file("r") as file:
            markers = self._paths.list_markers()
            size = _get_index_length(file, markers) // LINE_WIDTH
        last_number = max([size, *(marker[-1] for marker in markers if marker[0] <= size + 1)])
        return range(known_size + 1, last_number + 1)

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        with FileIO(self._paths.lock, "a") as file, lock_file(file):
            yield

    @contextmanager
    def _open_for_reading(self) -> Iterator[IndexFile]:
        with convert_os_errors(self.name), self._open_index_file("r") as file:
            yield self._load_index(file, self._paths.list_markers())

    @contextmanager
    def _open_for_writing(self) -> Iterator[IndexFile]:
        self._require_index()
        # Lock first: a network file system refreshes a file's size only when the file is opened.
        with convert_os_errors(self.name), self._acquire_lock(), self._open_index_file("r+") as file:
            markers = self._paths.list_markers()
            index = self._load_index(file, markers)
            for numbers in markers:
                logger.warning("recovering from an interrupted write to %s", self.name)
                self._recover_write(index, numbers)
            yield index

    def _open_index_file(self, mode: str) -> FileIO:
        self._require_index()
        return FileIO(self._paths.index, mode)

    def _require_index(self) -> None:
        if os.path.isfile(self._paths.index):  # noqa: PTH113
            return
        if not self.exists():
            raise make_not_a_ledger_error(self.name)
        raise LedgerError(
            Finding("LEDGER-01", "the ledger's index is missing: restore it", file=self.format_label())
        )

    def _load_index(self, file: FileIO, markers: list[range]) -> IndexFile:
        """Return the index in `file`. Raises LedgerError if its end is damaged or truncated."""
        size, partial_line_length = divmod(_get_index_length(file, markers), LINE_WIDTH)
        index = IndexFile(file, size)
        if size:
            index.read_entry(size)
        file.seek(size * LINE_WIDTH)
        if b"\n" in (tail := file.read(partial_line_length)):
            raise LedgerError(make_damaged_line_finding(self.format_label(), size + 1, tail))
        next_path = self._paths.get_entry_path(size + 1)
        if (
            os.path.lexists(next_path)
            and not self._find_in_flight_numbers(size)
            and os.path.lexists(next_path)
        ):
            raise LedgerError(_make_unlisted_finding(next_path))
        return index

    def _commit_staged(self, index: IndexFile) -> None:
        if not index.staged_entries:
            return
        numbers = range(index.committed_count + 1, index.committed_count + len(index.staged_entries) + 1)
        new_entries = dict(zip(numbers, (entry for _, entry in index.staged_entries), strict=True))
        files = {
            self._paths.get_entry_path(number): entry.data
            for number, entry in new_entries.items()
            if entry.data
        }
        files |= {
            self._paths.get_text_path(number): entry.text
            for number, entry in new_entries.items()
            if entry.text
        }
        if existing_path := next(filter(os.path.lexists, files), None):
            raise LedgerError(_make_unlisted_finding(existing_path))
        erased_keys = [
            entry.metadata.key for entry in new_entries.values() if count_erased_revisions(entry.data)
        ]
        marker = Path(self._paths.get_marker_path(numbers))
        try:  # a hard link is cheaper than a new file, especially after many deletions
            os.link(self._paths.git_attributes, marker)
        except OSError:
            marker.touch()
        try:
            for number in numbers:
                if number == 1 or number % ENTRIES_PER_DIRECTORY == 0:
                    create_directories(Path(self._paths.get_entry_path(number)).parent)
            if erased_keys:
                sync_directory(self.name)  # the marker makes the next writer finish the erasure
            create_synced_files(files)
        except OSError:
            marker.unlink(missing_ok=True)
            raise
        try:
            index.commit_staged()
        except OSError:
            with suppress(OSError):  # the marker then stays, and the next writer tries again
                self._recover_write(index, numbers)
            raise
        for key in erased_keys:
            self._delete_erased(index.get_history(key))
        with suppress(OSError):
            marker.unlink()

    def _recover_write(self, index: IndexFile, numbers: range) -> None:
        """Delete an unfinished write's data after the last committed entry, and finish its erasures."""
        index.file.truncate(index.committed_count * LINE_WIDTH)
        sync_file(index.file)
        _delete_files(self._iter_paths([number for number in numbers if number > index.committed_count]))
        for number in numbers:
            if number <= index.committed_count and count_erased_revisions(self.read(number) or b""):
                self._delete_erased(index.get_history(index.read_entry(number).metadata.key))
        Path(self._paths.get_marker_path(numbers)).unlink(missing_ok=True)

    def _delete_erased(self, entries: Sequence[Entry]) -> None:
        data = self.read(entries[-1].number) or b""
        if entries[-1].has_digest(data):
            numbers = [entry.number for entry in entries[: count_erased_revisions(data)]]
            is_tombstone = entries[-1].is_tombstone
            _delete_files(
                self._iter_paths(numbers) if is_tombstone else map(self._paths.get_text_path, numbers)
            )


def _read_file(path: str) -> bytes | None:
    """Read `path`, or return None on failure. For a small file, a file object costs more than the read."""
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            size = os.fstat(descriptor).st_size
            return os.read(descriptor, size) if size <= limits.MAX_TRACK_BYTES else None
        finally:
            os.close(descriptor)
    except OSError:
        return None


def _delete_files(names: Iterator[str]) -> None:
    paths = list(map(Path, names))
    for path in paths:
        path.unlink(missing_ok=True)
    for directory in filter(Path.exists, {path.parent for path in paths}):
        sync_directory(directory)


def _get_index_length(file: FileIO, markers: list[range]) -> int:
    """Return the index length in bytes, excluding zeros that a power failure left for unsynced lines."""
    length = file.seek(0, os.SEEK_END)
    for marker in markers:
        start = file.seek((marker[0] - 1) * LINE_WIDTH)
        if (zero_offset := file.readall().find(b"\0")) >= 0:
            length = min(length, start + zero_offset)
    return length


def _make_unlisted_finding(path: str) -> Finding:
    message = "the index does not list this file: it was added, or the index was truncated"
    return Finding("LEDGER-03", message, file=path)
