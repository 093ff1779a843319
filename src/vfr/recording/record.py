"""Record complete runs in one call."""

from collections.abc import Iterable, Mapping

from vfr.core.errors import VfrError
from vfr.files.documents import Document, PolicyLike, load_policy
from vfr.files.text import StrPath
from vfr.recording.admission import prepare_track
from vfr.recording.backend import open_backend
from vfr.recording.batch import record_drafts
from vfr.recording.destination import get_track_path, is_directory_target, save_track, validate_destination
from vfr.recording.draft import Draft, RunLike, as_run
from vfr.recording.recorded import Recorded
from vfr.run import Run
from vfr.track import Track


def record(
    run: RunLike | StrPath, *, policy: PolicyLike, to: StrPath | None = None, ledger: StrPath | None = None
) -> Track:
    """Decide a run, and store its Track if there is a destination. It does not release the run.

    A run that violated its policy is recorded too: see the Track's `breaches`.

    Args:
        run: A `Run`, the parsed content of a run file, or its path.
        policy: A `Policy`, its parsed content or its path.
        to: The output file, or a directory for it.
        ledger: Instead of `to`, a ledger's directory or `postgresql://` URL. The write is durable.

    Returns:
        The Track or, if the destination already has the same run, its latest revision. It is true only if
        the run may go out.

    Raises:
        InputError: `run` or `policy` is invalid, or both `to` and `ledger` are set.
        RunIdTakenError: A different run, or an erased one, has the same id or file.
        StorageError: The Track cannot be written.
    """
    validate_destination(to, ledger)
    loaded_policy = load_policy(policy)
    if isinstance(run, Run | Mapping):
        track = prepare_track(Track(loaded_policy, as_run(run)))
    else:
        track = Draft(Document.read(run)).build_track(loaded_policy)
    if ledger is not None:
        return open_backend(ledger).record_run(track).track
    if to is None:
        return track
    return save_track(track, get_track_path(to, track.run.id, is_directory_target(to)))[0]


def record_many(
    runs: Iterable[RunLike] | StrPath,
    *,
    policy: PolicyLike,
    to: StrPath | None = None,
    ledger: StrPath | None = None,
) -> list[Recorded | VfrError]:
    """Record many runs in parallel. An invalid run does not prevent the others from being recorded.

    Args:
        runs: `Run` objects or mappings, or the path of a JSON Lines file.
        policy: A `Policy`, its parsed content or its path.
        to: The output directory, or a file if there is only one run.
        ledger: Instead of `to`, a ledger's directory or `postgresql://` URL.

    Returns:
        A `Recorded` or a `VfrError` for each run, in order. A result is true only if its run may go out.

    Raises:
        InputError: `policy` or the destination is invalid, or the file `runs` cannot be read.
        StorageError: The ledger cannot be written. Retrying is idempotent for runs that have ids.
    """
    drafts = Draft.from_runs(runs)
    return list(record_drafts(drafts, load_policy(policy), to=to, ledger=ledger))
