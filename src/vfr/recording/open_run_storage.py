"""The destinations in which an `OpenRun` is stored and extended: a ledger, or a file."""

from pathlib import Path
from typing import Protocol

from vfr.core.errors import RunChangedError, StorageError
from vfr.files.create import convert_os_errors, has_data, replace_file
from vfr.files.text import StrPath
from vfr.recording.admission import check_track_size
from vfr.recording.backend import open_backend
from vfr.recording.destination import make_track_exists_error, save_track
from vfr.recording.ledger_writes import EventFactory, make_duplicate_id_error
from vfr.track import Track

_DUPLICATE_ID_SUFFIX = ": check its status, or use another id"


class Destination(Protocol):
    """The storage of one run. Its methods raise StorageError if they cannot write."""

    def require_unused_id(self, run_id: str) -> None:
        """Raise RunIdTakenError if the destination already has a run with the id `run_id`."""

    def add_run(self, track: Track) -> Track:
        """Store `track`. Raises RunIdTakenError if it has a release and the run already exists."""

    def append_revision(
        self, track: Track, build_events: EventFactory, *, reload: bool = False
    ) -> tuple[Track, bool]:
        """Append events to the run from `add_run`. Return the latest revision, and whether it is new.

        With `reload`, the revisions that other writers added are loaded first.
        """


class LedgerDestination:
    """A run in a ledger."""

    def __init__(self, ledger: StrPath) -> None:
        self._backend = open_backend(ledger)

    def require_unused_id(self, run_id: str) -> None:
        """Raise RunIdTakenError if the ledger already has a run with the id `run_id`."""
        if self._backend.has_run(run_id):
            raise make_duplicate_id_error(run_id, _DUPLICATE_ID_SUFFIX)

    def add_run(self, track: Track) -> Track:
        """Store `track` in the ledger. A release is rejected if the run already exists."""
        latest, is_new = self._backend.record_run(track)
        if track.release and not is_new:
            raise make_duplicate_id_error(track.run.id, _DUPLICATE_ID_SUFFIX)
        return latest

    def append_revision(
        self, track: Track, build_events: EventFactory, *, reload: bool = False
    ) -> tuple[Track, bool]:
        """Append the events from `build_events`, reloading the run after each write conflict."""
        while True:
            if reload:
                track = self._backend.get_status(track.run.id).track
            if not (events := build_events(track)):
                return track, False
            try:
                return self._backend.add_events(track.run.id, events, track.revision), True
            except RunChangedError:
                reload = True


class FileDestination:
    """A run in a file, which only the OpenRun that created it extends."""

    def __init__(self, path: Path) -> None:
        self._path, self._has_created_file = path, False

    def require_unused_id(self, run_id: str) -> None:
        """Raise RunIdTakenError if the file already contains data."""
        if has_data(self._path):
            raise make_track_exists_error(self._path)

    def add_run(self, track: Track) -> Track:
        """Write `track` to the file. A release is rejected if the file already exists."""
        if track.release:
            self._require_file()
        stored_track, self._has_created_file = save_track(track, self._path)
        if track.release and not self._has_created_file:
            raise make_track_exists_error(self._path)
        return stored_track

    def append_revision(
        self, track: Track, build_events: EventFactory, *, reload: bool = False
    ) -> tuple[Track, bool]:
        """Append the events from `build_events`, if this object created the file and it is unmodified."""
        if not (events := build_events(track)):
            return track, False
        self._require_file()
        with convert_os_errors(self._path):
            if not self._has_created_file or self._path.read_bytes() != track.turtle.encode():
                raise make_track_exists_error(self._path)
        revised_track = track.with_new_revision(*events)
        data = (track.turtle + revised_track.last_section.entry).encode()
        check_track_size(track.run.id, len(data), events)
        replace_file(self._path, data)
        return revised_track, True

    def _require_file(self) -> None:
        if self._path.exists() and not self._path.is_file():
            raise StorageError(f"{self._path}: is not a regular file, so it cannot store a release")
