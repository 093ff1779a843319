"""The per-user cache directory."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

lazy from platformdirs import user_cache_path

from vfr.files.lock import lock_file


def get_cache_directory(name: str) -> Path:
    """Return the path of the subdirectory `name` in vfr's user cache."""
    return user_cache_path("vfr", appauthor=False) / name


def make_private_directory(directory: Path) -> Path:
    """Create `directory`. Raises OSError if other users have access, since they could forge cache entries."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise PermissionError(f"other users have access to {directory}")
    return directory


@contextmanager
def open_index_lock(index_directory: Path) -> Iterator[FileIO]:
    """Open a query index's lock file, one of 256. Deleting one would let two processes hold the same lock."""
    with FileIO(index_directory.parent / f"{index_directory.name[:2]}.lock", "a") as file:
        yield file


def build_journal_name(run_id: str, identity: str = "") -> str:
    """Return the file name of a call journal or, without `identity`, the prefix of the run's journals."""
    run_digest, identity_digest = (
        hashlib.sha256(text.encode()).hexdigest()[:32] for text in (run_id, identity)
    )
    return f"{run_digest}-{identity_digest}.jsonl" if identity else run_digest


def delete_cached_runs(run_ids: Iterable[str]) -> None:
    """Delete the call journals of `run_ids`, and every query index. Raises OSError.

    One run's text cannot be removed from an index. The next query rebuilds the index.
    """
    prefixes = tuple(map(build_journal_name, run_ids))
    for journal in get_cache_directory("calls").glob("*.jsonl"):
        if journal.name.startswith(prefixes):
            journal.unlink(missing_ok=True)
    for index_directory in filter(Path.is_dir, get_cache_directory("index").glob("*")):
        # Wait for any query that is writing to the index.
        with open_index_lock(index_directory) as file, lock_file(file), suppress(FileNotFoundError):
            shutil.rmtree(index_directory)
