"""The SHA-256 of files of any size."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from vfr.core.parallel import parallel_map
from vfr.core.progress import report_progress
from vfr.files.text import StrPath

_BATCH_SIZE = 32
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def hash_file(path: StrPath) -> str:
    """Return the hex digest of `path`. Raises OSError."""
    # For a small file, a file object would cost more than the hashing.
    descriptor, digest = os.open(path, _READ_FLAGS), hashlib.sha256()
    try:
        while chunk := os.read(descriptor, 2**16):
            digest.update(chunk)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def hash_files(paths: Sequence[str]) -> dict[str, str]:
    """Return the hex digests of `paths`, by path. Unreadable files are omitted."""
    digests: dict[str, str] = {}
    batches = [paths[start : start + _BATCH_SIZE] for start in range(0, len(paths), _BATCH_SIZE)]
    for batch_digests in parallel_map(_hash_readable_files, batches):
        digests |= batch_digests
        report_progress(len(digests), len(paths))
    return digests


def _hash_readable_files(paths: Sequence[str]) -> dict[str, str]:
    digests = {}
    for path in paths:
        with suppress(OSError):
            digests[path] = hash_file(path)
    return digests
