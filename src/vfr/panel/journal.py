"""A journal of the completed calls of an unrecorded run, so that resuming does not repeat them."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vfr.core.errors import StorageError
from vfr.evaluators.calls import OracleCall
from vfr.files.cache import build_journal_name, get_cache_directory, make_private_directory

_RETENTION_SECONDS = 7 * 86_400


class SentCall(NamedTuple):
    """A call with its outcome."""

    call: OracleCall
    is_complete: bool
    """Whether the model replied, even unusably. A complete call is never repeated."""


def compute_call_key(variable: str, planned_call: OracleCall) -> str:
    """Return the digest of a planned call. The sent call may differ, by lacking a rejected parameter."""
    return hashlib.sha256(json.dumps([variable, planned_call.as_json()]).encode()).hexdigest()


class Journal:
    """One run's calls, one per line. `identity` distinguishes runs that have the same `run_id`."""

    def __init__(self, run_id: str, identity: str) -> None:
        self._path = get_cache_directory("calls") / build_journal_name(run_id, identity)

    def read(self) -> Iterator[tuple[str, OracleCall]]:
        """Yield each (key, call), skipping truncated lines. Raises StorageError."""
        with self._access_storage(), suppress(FileNotFoundError), self._path.open("rb") as lines:
            if _is_stale(self._path):
                return
            for line in lines:
                with suppress(ValueError):
                    key, _, call = line.decode().partition(" ")
                    yield key, OracleCall.model_validate_json(call)

    def append_call(self, key: str, call: OracleCall) -> None:
        """Append a complete `call`. `key` is from `compute_call_key`. Raises StorageError."""
        with self._access_storage(), self._path.open("ab") as file:
            file.write(f"\n{key} {json.dumps(call.as_json())}".encode())

    def discard(self) -> None:
        """Delete the journal. Raises StorageError."""
        with self._access_storage():
            self._path.unlink(missing_ok=True)

    @contextmanager
    def _access_storage(self) -> Iterator[None]:
        try:
            _delete_stale_journals(make_private_directory(self._path.parent))
            yield
        except OSError as error:
            reason = f"{self._path.parent}: {error.strerror or error}"
            raise StorageError(f"cannot access the call journal: {reason}: set XDG_CACHE_HOME") from None


@cache
def _delete_stale_journals(directory: Path) -> None:
    """Delete the expired journals in `directory`, once per process."""
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            if _is_stale(path):
                path.unlink()


def _is_stale(path: Path) -> bool:
    return path.stat().st_mtime < time.time() - _RETENTION_SECONDS
