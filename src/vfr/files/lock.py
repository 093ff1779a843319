"""An exclusive file lock across threads and processes. The OS releases it if the holder exits."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

lazy import filelock  # slow to import, and only writers need it


@contextmanager
def lock_file(file: FileIO) -> Iterator[None]:
    """Lock `file` for the duration of the block. Raises OSError on a file system without locks."""
    filelock.lock_descriptor(file.fileno(), poll_interval=0.001)
    try:
        yield
    finally:
        filelock.unlock_descriptor(file.fileno())  # closing is not enough while a forked child has a copy
