"""The file names in a ledger directory."""

import os
import re

from vfr.files.text import StrPath
lazy from vfr.ledger.store import MAX_WRITES_PER_APPEND

INDEX_FILE, ENTRIES_DIRECTORY, LOCK_FILE = "ledger-index.txt", "ledger-entries", ".lock"
READ_ONLY_FILE = "ledger-read-only.txt"
ENTRIES_PER_DIRECTORY = 1000
GIT_ATTRIBUTES = f"\n# Hashed as bytes, so git must leave line ends alone.\n{INDEX_FILE} -text\n*.ttl -text\n"
_MARKER_PATTERN = re.compile(r"\.writing-([1-9][0-9]{0,8})-([1-9][0-9]{0,8})")
_ENTRY_PATH_PATTERN = re.compile(
    rf"(.*)[/\\]{ENTRIES_DIRECTORY}[/\\][0-9]{{6}}[/\\]([0-9]{{9}})(?:\.text)?\.ttl", re.DOTALL
)


def is_ledger(directory: StrPath) -> bool:
    """Return whether `directory` has an index or entries, so that a missing index is still detected."""
    prefix = os.fspath(directory) + os.sep
    return os.path.lexists(prefix + INDEX_FILE) or os.path.lexists(prefix + ENTRIES_DIRECTORY)


def is_inside_ledger(real_path: str) -> bool:
    """Return whether `real_path`, which has no symbolic links, is a ledger or is inside one."""
    parent = os.path.dirname(real_path)  # noqa: PTH120
    return is_ledger(real_path) or (parent != real_path and is_inside_ledger(parent))


def parse_entry_path(path: str) -> tuple[str, int] | None:
    """Return the ledger directory and entry number of an entry or text file's `path`, or None."""
    match = _ENTRY_PATH_PATTERN.fullmatch(path) or (
        path[-4:] == ".ttl" and _ENTRY_PATH_PATTERN.fullmatch(os.path.abspath(path))  # noqa: PTH100
    )
    return (match[1], int(match[2])) if match else None


class Layout:
    """The paths in one ledger directory."""

    def __init__(self, directory: str) -> None:
        self.directory, self._prefix = directory, directory.rstrip(os.sep) + os.sep
        self.index, self.lock = self._prefix + INDEX_FILE, self._prefix + LOCK_FILE
        self.read_only, self.git_attributes = self._prefix + READ_ONLY_FILE, self._prefix + ".gitattributes"

    def get_entry_path(self, number: int, suffix: str = ".ttl") -> str:
        """Return the path of entry `number`."""
        shard = f"{number // ENTRIES_PER_DIRECTORY:06}"
        return f"{self._prefix}{ENTRIES_DIRECTORY}{os.sep}{shard}{os.sep}{number:09}{suffix}"

    def get_text_path(self, number: int) -> str:
        """Return the path of the text of entry `number`."""
        return self.get_entry_path(number, ".text.ttl")

    def get_marker_path(self, numbers: range) -> str:
        """Return the path of the marker file for an in-progress write of the entries `numbers`."""
        return f"{self._prefix}.writing-{numbers[0]}-{numbers[-1]}"

    def list_markers(self) -> list[range]:
        """Return the entry numbers of each unfinished write. Raises OSError."""
        matches = filter(None, map(_MARKER_PATTERN.fullmatch, os.listdir(self.directory)))  # noqa: PTH208
        number_ranges = (range(int(match[1]), int(match[2]) + 1) for match in matches)
        return [numbers for numbers in number_ranges if 0 < len(numbers) <= MAX_WRITES_PER_APPEND]
