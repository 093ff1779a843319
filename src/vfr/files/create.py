"""Write files atomically, without overwriting existing data."""

import errno
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO
lazy import fcntl
lazy import shutil
lazy from concurrent.futures import ThreadPoolExecutor

from vfr.core.errors import StorageError
from vfr.files.lock import lock_file
from vfr.files.text import StrPath

# All these files are open concurrently, and a process may be limited to 256 descriptors.
_MAX_SYNC_THREADS, _FILES_PER_THREAD = 8, 16
_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EPERM, errno.EBADF)


@contextmanager
def convert_os_errors(location: StrPath) -> Iterator[None]:
    """Convert an OSError in the block to a StorageError that names `location`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{location}: {error.strerror or error}") from None


def has_data(path: Path) -> bool:
    """Return whether `path` is a non-empty regular file, whose data a write could destroy."""
    return path.is_file() and path.stat().st_size > 0


def make_file_exists_error(path: StrPath) -> StorageError:
    """Return the error for a `path` that already exists."""
    return StorageError(f"{path}: already exists, and is never replaced: choose another name")


def create_file(path: Path, data: bytes, *, durable: bool = False) -> bool:
    """Create `path` atomically. Return False if it already contains `data`. Raises StorageError.

    With `durable`, the file and its directory entry are synced to disk.
    """
    with convert_os_errors(path):
        if not path.parent.exists():
            create_directories(path.parent)
        is_new = (not os.path.lexists(path) and _create_by_link(path, data, durable)) or _write_in_place(
            path, data, durable
        )
        if durable:
            sync_directory(path.parent)
        return is_new


def replace_file(path: Path, data: bytes) -> None:
    """Replace the content of `path` with `data`, atomically and durably. Raises StorageError."""
    target = path.resolve()
    with convert_os_errors(path), _write_temporary_file(target, data, durable=True) as temporary_path:
        shutil.copymode(target, temporary_path)
        os.replace(temporary_path, target)  # noqa: PTH105
        sync_directory(target.parent)


def create_directories(directory: Path) -> None:
    """Create `directory` and its parents durably. Raises OSError."""
    missing_directories = [
        path for path in (directory.absolute(), *directory.absolute().parents) if not path.exists()
    ]
    directory.mkdir(parents=True, exist_ok=True)
    for path in missing_directories:
        sync_directory(path.parent)


@contextmanager
def _write_temporary_file(path: Path, data: bytes, durable: bool) -> Iterator[str]:
    name = f"{path.parent}{os.sep}.vfr-{os.urandom(8).hex()}.tmp"
    try:
        with FileIO(name, "x") as file:
            write_all(file, data)
            if durable:
                sync_file(file)
        yield name
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name)  # noqa: PTH108


def _create_by_link(path: Path, data: bytes, durable: bool) -> bool:
    """Create `path` atomically as a hard link. Return False if it exists, or links are unsupported."""
    with _write_temporary_file(path, data, durable) as temporary_path:
        try:
            os.link(temporary_path, path)
        except OSError as error:
            if error.errno not in (errno.EEXIST, *_UNSUPPORTED_ERRNOS):
                raise
            return False
    return True


def _write_in_place(path: Path, data: bytes, durable: bool) -> bool:
    """Write to a device, a pipe, or an empty or new file. Return False if `path` already contains `data`."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return True
    with FileIO(path, "r" if has_data(path) else "a+") as file, lock_file(file):
        file.seek(0)
        if (existing_data := file.readall()) and existing_data != data:
            raise make_file_exists_error(path)
        try:
            write_all(file, b"" if existing_data else data)
        except OSError:
            file.truncate(0)
            raise
        if durable:
            sync_file(file)
    return not existing_data


@contextmanager
def open_new_file(path: Path) -> Iterator[BinaryIO]:
    """Open a new file, and delete it if the block raises, since a partial file could look complete."""
    file = path.open("xb")
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise


def create_synced_files(files: Mapping[str, bytes], mode: int = 0o666) -> None:
    """Create `files`, a mapping from path to content, and sync them and their directories to disk.

    Raises OSError after deleting only the files that this call created.
    """
    created_paths: list[str] = []

    def create_batch(paths: Sequence[str]) -> None:
        with ExitStack() as stack:
            open_files = []
            for path in paths:
                file = FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, mode))
                created_paths.append(path)
                open_files.append(stack.enter_context(file))
                write_all(file, files[path])
                if sys.platform == "linux" and len(paths) > 1:  # starts asynchronous writeback
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            # The file system groups concurrent syncs, and those already in writeback, into one commit.
            for file in open_files:
                os.fsync(file.fileno())

    paths = list(files)
    try:
        if len(paths) <= _FILES_PER_THREAD:
            create_batch(paths)
        else:
            batches = [
                paths[start : start + _FILES_PER_THREAD] for start in range(0, len(paths), _FILES_PER_THREAD)
            ]
            with ThreadPoolExecutor(_MAX_SYNC_THREADS) as pool:
                list(pool.map(create_batch, batches))
        for directory in {os.path.split(path)[0] for path in files}:
            sync_directory(directory or os.curdir)
    except OSError:
        for path in created_paths:
            with suppress(OSError):
                Path(path).unlink()
        raise


def write_all(file: FileIO, data: bytes) -> None:
    """Write all of `data`. A write may be partial, as on a full disk, and the next write then raises."""
    while data:
        data = data[file.write(data) :]


def sync_file(file: FileIO) -> None:
    """Flush `file` to disk. Raises OSError."""
    _sync_descriptor(file.fileno())


def sync_directory(directory: StrPath) -> None:
    """Flush the entries of `directory` to disk, if the file system supports that. Raises OSError."""
    if sys.platform == "win32":  # os.open cannot open a directory on Windows
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # On macOS, fsync does not flush the drive's cache. F_FULLFSYNC does, where it is supported.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
