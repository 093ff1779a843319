"""Discover the Track files under a directory, and the files that may be Tracks but cannot be read."""

import codecs
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.text import format_count, join_truncated
from vfr.track.syntax import detect_syntax
from vfr.track.turtle import PREAMBLE, PREFIXES
lazy from vfr.files.walk import walk_with_pruning
lazy from vfr.ledger.directory import DirectoryStore, is_ledger
lazy from vfr.ledger.proof import Proof, is_proof
lazy from vfr.ledger.store import Store

_TRACK_PREFIX = f"{PREAMBLE}@prefix run: <urn:vfr:run:".encode()
_TRACK_MARKERS = (PREFIXES["vfr"].encode(), b"OpExecution")
_HEAD_BYTES = 2**16
# Documents and source code may mention Track terms without being Tracks.
_IGNORED_SUFFIXES = (".md", ".html", ".py", ".pyc", ".ipynb", ".rq", ".sparql", ".sarif")


class UnreadFile(NamedTuple):
    """A path that may be or contain a Track, and was not read."""

    path: str
    cause: str


def discover_tracks(directory: str) -> Iterator[str | Store | Proof | UnreadFile]:
    """Yield the Track files, ledgers, proofs and unread paths under `directory`. Raises InputError."""
    for item in walk_with_pruning(directory, _open_container, _classify_skipped_path):
        if not isinstance(item, str) or detect_syntax(item):
            yield item
        elif classification := _classify_by_content(item):
            yield classification


def describe_unread(unread_files: Sequence[UnreadFile]) -> str:
    """Format the number of `unread_files` and their paths, for the list of unchecked items."""
    names = join_truncated([f"{path} ({reason})" for path, reason in unread_files], 10)
    return f"{format_count(len(unread_files), 'path')} that may hold a Track: {names}"


def _open_container(directory: str) -> Store | Proof | None:
    return (
        DirectoryStore(directory)
        if is_ledger(directory)
        else Proof(directory)
        if is_proof(directory)
        else None
    )


def _classify_skipped_path(path: str) -> Iterator[str | UnreadFile]:
    """Classify a path that the walk skips. Hidden directories hold tools' copies, so are only reported."""
    name = Path(path).name
    if name in (".git", ".hg", ".svn") or name.startswith("._"):  # ._ marks macOS attribute files
        return
    if not Path(path).is_dir():
        classification = _classify_by_content(path)
        if classification == path and name.startswith(".vfr-"):
            yield UnreadFile(path, "an in-progress or interrupted write")
        elif classification:
            yield classification
    elif not os.path.exists(Path(path, "pyvenv.cfg")):  # noqa: PTH110
        try:
            items = walk_with_pruning(path, _open_container, lambda path: ())
            if any(not isinstance(item, str) or _classify_by_content(item) for item in items):
                yield UnreadFile(path, "a hidden directory")
        except InputError as error:
            yield UnreadFile(path, error.reason)


def _classify_by_content(path: str) -> str | UnreadFile | None:
    """Return `path` if it starts like a vfr Track (`record -o` takes any name), an UnreadFile, or None."""
    if not os.path.exists(path):  # noqa: PTH110
        return UnreadFile(path, "a broken symlink") if Path(path).is_symlink() else None
    if not Path(path).is_file():
        return UnreadFile(path, "not a regular file") if detect_syntax(path) else None
    try:
        with Path(path).open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        return UnreadFile(path, error.strerror or "cannot be opened")
    if head.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").startswith(_TRACK_PREFIX):
        return path
    if detect_syntax(Path(path).stem) and Path(path).suffix.lower() in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        return UnreadFile(path, "compressed")
    head_without_nulls = head.replace(b"\0", b"")  # so that the markers match in UTF-16 too
    if all(marker in head_without_nulls for marker in _TRACK_MARKERS) and not path.lower().endswith(
        _IGNORED_SUFFIXES
    ):
        return UnreadFile(path, "looks like a Track, in a hidden file or under another suffix")
    return None
