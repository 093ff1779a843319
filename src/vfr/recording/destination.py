"""The destination of a Track: a file, or a directory with a file for each run."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from vfr.core import limits
from vfr.core.errors import InputError, NoSuchRunError, RunErasedError, RunIdTakenError, StorageError
from vfr.core.formatting import format_truncated
from vfr.files.create import create_file
from vfr.files.text import StrPath, read_bytes
from vfr.files.urls import require_path
from vfr.ledger.directory import is_inside_ledger, is_ledger
from vfr.ledger.loading import find_run, load_latest
from vfr.ledger.store import Store
from vfr.recording.admission import check_track_size, mask_run
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.recomputation import recompute_file

# Lower case only, since some file systems are case-insensitive. The excluded names are Windows devices.
_PORTABLE_NAME_PATTERN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))[a-z0-9][a-z0-9._-]{0,79}")


def validate_destination(to: StrPath | None, ledger: StrPath | None) -> None:
    """Raise InputError unless `to` and `ledger` specify at most one valid destination."""
    if to is not None and ledger is not None:
        raise InputError("specify an output file or directory, or a ledger, but not both")
    if to is not None:
        require_outside_ledgers(to)
        if Path(to).suffix.lower() in (".nt", ".nq") and not Path(to).is_dir():
            raise InputError("a Track is Turtle, so name it .ttl; `vfr export` writes the others", str(to))


def require_outside_ledgers(to: StrPath) -> None:
    """Raise InputError if `to` is a URL, or is inside a ledger's directory."""
    require_path(to)
    if is_ledger(Path(to).parent) or is_inside_ledger(os.path.realpath(to)):
        raise InputError(
            "would put a file in a ledger that its index does not list",
            str(to),
            hint="for runs, give {ledger}",
        )


def is_directory_target(to: StrPath | None, run_count: int = 1, *, is_batch: bool = True) -> bool:
    """Return whether `to` is a directory: an existing one, with a trailing slash or, in a batch, no suffix.

    Raises InputError if `to` is a file and `run_count` is over 1.
    """
    if to is None:
        return False
    path = Path(to)
    if path.is_dir() or os.fspath(to).endswith(("/", os.sep)):
        return True
    if is_batch and not (path.suffix or path.exists()):
        return True
    if run_count > 1:
        raise make_too_many_runs_error(run_count)
    return False


def make_too_many_runs_error(run_count: int) -> InputError:
    """Create the error for `run_count` runs whose destination is a single file."""
    return InputError(
        f"there are {run_count:,} runs, but a file can contain only one",
        hint="specify a directory, or {ledger}",
    )


def get_track_path(to: StrPath, run_id: str, is_directory: bool) -> Path:
    """Return the path of the file of the run `run_id`, for the destination `to`."""
    return Path(to, _make_file_name(run_id)) if is_directory else Path(to)


def _make_file_name(run_id: str) -> str:
    """Return `run_id`.ttl if that is a portable file name, and otherwise a slug with a hash of `run_id`."""
    if _PORTABLE_NAME_PATTERN.fullmatch(run_id):
        return f"{run_id}.ttl"
    slug = "-".join(re.findall("[a-z0-9]+", run_id.lower()))[:40]
    return f"{slug or 'run'}+{hashlib.sha256(run_id.encode()).hexdigest()[:16]}.ttl"


def save_track(track: Track, path: Path) -> tuple[Track, bool]:
    """Write `track` to `path`. Return the Track that the file contains, and whether the file is new.

    Raises RunIdTakenError if the file contains a different run.
    """
    data = track.turtle.encode()
    check_track_size(track.run.id, len(data))
    try:
        # A run must be stored durably before the caller learns that it may go out.
        return track, create_file(path, data, durable=track.may_go_out or track.release is not None)
    except StorageError:
        existing_track = read_track_file(path)
        if existing_track is None:
            raise
    if not is_duplicate_run(track, existing_track):
        raise make_track_exists_error(path)
    return existing_track, False


def read_track_file(path: Path) -> Track | None:
    """Return the Track at `path`, or None if the file is missing, invalid or fails recomputation."""
    with suppress(InputError, SyntaxError):
        if path.is_file():
            recomputation = recompute_file(TrackFile(str(path), read_bytes(path, limits.MAX_TRACK_BYTES)), ())
            return recomputation.track if recomputation.matches_record else None
    return None


def find_ledger_track(store: Store, run_id: str) -> Track | None:
    """Return the latest revision of the run `run_id`, or None if `store` has no such run.

    Raises LedgerError, and RunIdTakenError if the run was erased entirely.
    """
    try:
        return load_latest(find_run(store, run_id)).track if store.exists() else None
    except NoSuchRunError:
        return None
    except RunErasedError:
        raise make_erased_id_error(run_id) from None


def make_erased_id_error(run_id: str) -> RunIdTakenError:
    """Create the error for an erased run's id. Without its text and salt, no run can be compared with it."""
    return RunIdTakenError(
        f"{format_truncated(run_id)} is the id of an erased run, so this run was not stored: "
        "if it is a different run, give it another id",
        location="id",
    )


def make_track_exists_error(path: Path) -> RunIdTakenError:
    """Create the error for a `path` that already contains a run."""
    return RunIdTakenError("already exists, and is never replaced: choose another name or id", str(path))


def is_duplicate_run(track: Track, existing_track: Track) -> bool:
    """Return whether `track` has the same policy and run as any revision of `existing_track`."""
    revisions = (existing_track, *existing_track.earlier_revisions)
    # An earlier version may have stored a credential that is masked now.
    return track.policy == existing_track.policy and any(
        track.run.is_duplicate_of(revision.run) or track.run.is_duplicate_of(mask_run(revision.run))
        for revision in revisions
    )
