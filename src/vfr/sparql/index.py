"""A disposable Oxigraph store in the user's cache, so that later queries need not parse the Tracks again.

A manifest lists the files in the store. It is deleted before the store changes and written afterwards, so a
store without one is rebuilt. New files are added incrementally. Any other change forces a rebuild, since
triples do not record their source file. Oxigraph forbids readers during a write, so both take a lock.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
lazy import fcntl

import pyoxigraph

from vfr.core.errors import InputError, StorageError
from vfr.files.cache import get_cache_directory, make_private_directory, open_index_lock
from vfr.ledger.location import is_database
from vfr.ledger.stored_run import StoredRevision
from vfr.sparql.graphs import load_graphs, read_source
from vfr.verification.sources import get_source_name

type Indexable = str | StoredRevision
MAX_INDEX_COUNT = 4
MAX_INDEX_AGE_SECONDS = 30 * 24 * 3600
_VERSION = f"1 {pyoxigraph.__version__}"
_BATCH_BYTES = 48 * 2**20
# A file can change twice within one tick of its file system's clock, which is 2 s at the coarsest.
_MAX_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


class IndexedFile(NamedTuple):
    """The manifest entry of one file."""

    stamp: str | None
    """File metadata that changes with every edit, or None if only the digest can detect a change."""
    digest: str
    error_message: str | None


class QueryIndex(NamedTuple):
    """The path of the store, and the error message of each skipped file."""

    store: str
    skipped: dict[str, str]


@contextmanager
def open_index(files: Sequence[Indexable], *, rebuild: bool = False) -> Iterator[QueryIndex]:
    """Open a store of exactly `files`, locked against changes during the block. Raises StorageError."""
    working_directory = str(Path.cwd())
    files_by_path = {_make_absolute(working_directory, get_source_name(file)): file for file in files}
    try:
        directory = make_private_directory(get_cache_directory("index")) / _compute_index_key(files_by_path)
        with open_index_lock(directory) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            manifest = {} if rebuild else _read_manifest(directory)
            entries = _find_unchanged_entries(files_by_path, manifest)
            if entries != manifest or len(entries) < len(files_by_path):
                fcntl.flock(lock, fcntl.LOCK_EX)
                entries = _update_index(
                    directory, files_by_path, {} if rebuild else _read_manifest(directory)
                )
            os.utime(directory)
            _delete_old_indexes(directory)
            skipped_files = {
                get_source_name(files_by_path[path]): entry.error_message
                for path, entry in entries.items()
                if entry.error_message
            }
            yield QueryIndex(str(directory / "store"), skipped_files)
    except (OSError, RuntimeError) as error:
        raise StorageError(f"the index cannot be used: {error}") from None


def _make_absolute(working_directory: str, name: str) -> str:
    """Return `name` as an absolute path. Database entries do not depend on `working_directory`."""
    return os.path.join("/" if is_database(name) else working_directory, name)  # noqa: PTH118 (a Path for each is slow)


def _compute_index_key(paths: Iterable[str]) -> str:
    """Hash the common directory of `paths`, so that the same index is reused as files are added."""
    common_directory = os.path.commonpath({path.rpartition("/")[0] or "/" for path in paths})
    return hashlib.sha256(os.fsencode(os.path.realpath(common_directory))).hexdigest()[:32]


def _read_stamp(path: str | Path) -> str:
    """Return the metadata of `path`. Size and mtime can be restored after an edit, but ctime cannot."""
    status = os.stat(path)  # noqa: PTH116
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read_stable_stamp(file: Indexable) -> str | None:
    if isinstance(file, StoredRevision):  # already verified against its digest
        return f"{file.entries[-1].digest} {file.erased_count}"
    with suppress(OSError):
        start_ns, stamp = time.time_ns(), _read_stamp(file)
        if int(stamp.rpartition(" ")[2]) < start_ns - _MAX_TIMESTAMP_RESOLUTION_NS:
            return stamp
    return None


def _find_unchanged_entries(
    files: dict[str, Indexable], manifest: dict[str, IndexedFile]
) -> dict[str, IndexedFile]:
    entries = {}
    for path, file in files.items():
        if entry := manifest.get(path):
            stamp = _read_stable_stamp(file)
            with suppress(InputError):
                if stamp and stamp == entry.stamp:
                    entries[path] = entry
                elif read_source(file)[1] == entry.digest:
                    entries[path] = entry._replace(stamp=stamp)
    return entries


def _compute_checksum(directory: Path, manifest_json: bytes) -> bytes:
    """Bind a manifest to the files of its store, so that a corrupt or copied index is not used."""
    stamps = sorted(_read_stamp(path) for path in (directory / "store").iterdir())
    return hashlib.sha256(f"{_VERSION} {stamps}".encode() + manifest_json).hexdigest().encode()


def _read_manifest(directory: Path) -> dict[str, IndexedFile]:
    with suppress(OSError):
        checksum, _, manifest_json = (directory / "manifest").read_bytes().partition(b"\n")
        if checksum == _compute_checksum(directory, manifest_json):
            return {path: IndexedFile(*entry) for path, entry in json.loads(manifest_json).items()}
    return {}


def _collect_digests(entries: dict[str, IndexedFile]) -> frozenset[str]:
    return frozenset(entry.digest for entry in entries.values() if not entry.error_message)


def _update_index(
    directory: Path, files: dict[str, Indexable], manifest: dict[str, IndexedFile]
) -> dict[str, IndexedFile]:
    entries = _find_unchanged_entries(files, manifest)
    (directory / "manifest").unlink(missing_ok=True)
    if not manifest or _collect_digests(manifest) != _collect_digests(entries):
        entries = {}
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
    if new_files := {path: file for path, file in files.items() if path not in entries}:
        try:
            entries |= _add_files(directory / "store", new_files, _collect_digests(entries))
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)  # especially important on a full disk
            raise
    manifest_json = json.dumps(entries).encode()
    (directory / "manifest").write_bytes(_compute_checksum(directory, manifest_json) + b"\n" + manifest_json)
    return entries


def _add_files(
    store_directory: Path, files: dict[str, Indexable], known_digests: frozenset[str]
) -> dict[str, IndexedFile]:
    # Take the stamps before reading, so that a later edit is detected.
    stamps = [_read_stable_stamp(file) for file in files.values()]
    store, batch, entries = pyoxigraph.Store(store_directory), bytearray(), {}
    graphs = load_graphs(list(files.values()), known_digests)
    for loaded_count, (path, stamp, file) in enumerate(zip(files, stamps, graphs, strict=True), 1):
        entries[path] = IndexedFile(stamp if file.digest else None, file.digest, file.error_message)
        batch += file.triples
        if batch and (len(batch) > _BATCH_BYTES or loaded_count == len(files)):
            store.bulk_load(bytes(batch), pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)
            batch.clear()
    if len(files) > len(known_digests):
        store.optimize()
    store.flush()
    for log in store_directory.glob("LOG.old.*"):  # RocksDB creates one each time the store is opened
        log.unlink()
    return entries


def _delete_old_indexes(current_directory: Path) -> None:
    with suppress(OSError):  # another process may be evicting concurrently
        last_used_times = {
            directory: directory.stat().st_mtime
            for directory in current_directory.parent.iterdir()
            if directory.is_dir()
        }
        for rank, directory in enumerate(
            sorted(last_used_times, key=last_used_times.__getitem__, reverse=True)
        ):
            if directory != current_directory and (
                rank >= MAX_INDEX_COUNT or last_used_times[directory] < time.time() - MAX_INDEX_AGE_SECONDS
            ):
                with suppress(BlockingIOError), open_index_lock(directory) as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory)
