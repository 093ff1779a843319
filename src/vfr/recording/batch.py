"""Record many runs: build their Tracks in parallel, and store them in order."""

from collections.abc import Iterator, Sequence
from functools import partial

from vfr.core.errors import InputError, StorageError, VfrError
from vfr.core.parallel import parallel_map
from vfr.core.progress import iter_with_progress
from vfr.files.create import create_file
from vfr.files.text import StrPath
from vfr.policy import Policy
from vfr.recording.admission import check_track_size
from vfr.recording.backend import open_backend
from vfr.recording.destination import get_track_path, is_directory_target, save_track, validate_destination
from vfr.recording.draft import Draft
from vfr.recording.recorded import Recorded

type BatchResult = Recorded | VfrError


def record_drafts(
    drafts: Sequence[Draft],
    policy: Policy,
    *,
    to: StrPath | None = None,
    ledger: StrPath | None = None,
    many: bool = True,
) -> Iterator[BatchResult]:
    """Yield each draft's result once its Track is stored. `many` is passed to `is_directory_target`.

    Raises StorageError if the ledger cannot be written.
    """
    validate_destination(to, ledger)
    if ledger is None:
        results = _record_to_files(drafts, policy, to, is_directory_target(to, len(drafts), is_batch=many))
    else:
        results = open_backend(ledger).record_many(drafts, policy)
    for result in iter_with_progress(results, len(drafts)):
        yield result.as_result() if isinstance(result, VfrError) else result


def _serialize_draft(policy: Policy, draft: Draft) -> tuple[Recorded, bytes] | VfrError:
    try:
        track = draft.build_track(policy)
        with draft.document.locate_errors():
            check_track_size(track.run.id, len(data := track.turtle.encode()))
        return Recorded.from_track(track), data
    except VfrError as error:
        return error


def _record_to_files(
    drafts: Sequence[Draft], policy: Policy, to: StrPath | None, is_directory: bool
) -> Iterator[BatchResult]:
    seen_ids = set()

    def write_track(draft: Draft, recorded: Recorded, data: bytes) -> Recorded:
        if recorded.id in seen_ids:
            raise InputError(
                f"the id {recorded.id!r} appears twice", draft.document.file, draft.document.location
            )
        seen_ids.add(recorded.id)
        if to is None:
            return recorded._replace(turtle=data.decode())
        path = get_track_path(to, recorded.id, is_directory)
        try:
            create_file(path, data, durable=bool(recorded))
        except StorageError:  # not an error if the file contains this run, with other times or later events
            stored_track = save_track(draft.build_track(policy), path)[0]
            recorded = Recorded.from_track(
                stored_track, closed_since=stored_track.run.outcome != recorded.outcome
            )
        return recorded._replace(file=str(path))

    for draft, result in zip(drafts, parallel_map(partial(_serialize_draft, policy), drafts), strict=True):
        try:
            yield result if isinstance(result, VfrError) else write_track(draft, *result)
        except VfrError as error:
            yield error
