"""Checks and masking that apply only when a run is written. Reading a stored run skips them."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from vfr.core import limits
from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.core.model import mask_fields
from vfr.recording.credentials import mask_credentials, mask_field
from vfr.recording.outputs import normalize_output
from vfr.run import Artifact, Event, Review, Run, SpotCheck
from vfr.run.events import Judgement
from vfr.track import Track


def prepare_track(track: Track) -> Track:
    """Mask a new Track's credentials, and normalize its closing output.

    Raises InputError if it has a time in the future.
    """
    require_past(track.latest_time)
    for index, review in enumerate(track.run.reviews):
        if review.signature:
            reason = "covers the stored run, so a new run cannot contain it: add the review to the ledger"
            raise InvalidFieldError(reason, ("reviews", index, "signature"))
    run = mask_run(track.run)
    if run.closing_output and (output := normalize_output(track, run.closing_output)) != run.closing_output:
        run = run.model_copy(update={"closing_output": output})
    if run is track.run:
        return track
    masked_events = iter(run.events)  # each masked event replaces the original
    events = [next(masked_events) if event in track.run.events else event for event in track.events]
    return Track(track.policy, run, [track.revisions[0]._replace(events=tuple(events))])


def require_past(time: datetime) -> None:
    """Raise InputError if `time` is over MAX_CLOCK_SKEW_SECONDS in the future."""
    if time > datetime.now(UTC) + timedelta(seconds=limits.MAX_CLOCK_SKEW_SECONDS):
        description = f"over {limits.MAX_CLOCK_SKEW_SECONDS // 60} minutes in the future"
        raise InputError(f"the time {time.isoformat()} is {description}: check the clock and the time zone")


def check_track_size(run_id: str, size: int, events: Iterable[Event] | None = None) -> None:
    """Raise InputError if `size` bytes is too large for a Track: a new one, or one extended by `events`.

    RESERVED_BYTES are reserved for events that stop or end a run, so approvals cannot block a rejection.
    """
    is_optional = events is None or all(isinstance(event, Judgement) and event.approved for event in events)
    max_bytes = limits.MAX_TRACK_BYTES - limits.RESERVED_BYTES * is_optional
    if size > max_bytes:
        raise InputError(f"the Track of {format_truncated(run_id)} would be over {max_bytes // 2**20} MiB")


def mask_artifact(artifact: Artifact) -> Artifact:
    """Mask the label and the URI of `artifact`. Its text is not masked, since it must match its digest."""
    return mask_fields(artifact, mask_credentials, "label", "uri")


def mask_rationale[J: (Review, SpotCheck)](judgement: J) -> J:
    """Mask the rationale. Call this before signing, since the signature covers the stored text."""
    return mask_fields(judgement, mask_credentials, "rationale")


def mask_run(run: Run) -> Run:
    """Mask the credentials in `run`. Returns the same object if it has none."""
    masked_locations: set[str] = set()

    def record_change(location: str, original: Any, masked_value: Any) -> Any:
        if masked_value is not original and masked_value != original:
            masked_locations.add(location)
        return masked_value

    mask = mask_credentials
    changes = {
        "readings": {
            name: record_change(f"readings.{name}", reading, reading.with_masked_credentials(mask))
            for name, reading in run.readings.items()
        },
        "guards": {
            name: record_change(f"guards.{name}", guard, mask_fields(guard, mask, "info"))
            for name, guard in run.guards.items()
        },
        "sources": record_change("sources", run.sources, tuple(map(mask_artifact, run.sources))),
        "tags": record_change(
            "tags", run.tags, {mask(name): mask_field(name, text) for name, text in run.tags.items()}
        ),
        "reviews": record_change("reviews", run.reviews, tuple(map(mask_rationale, run.reviews))),
        "reason": run.reason and record_change("reason", run.reason, mask(run.reason)),
        "error": run.error and record_change("error", run.error, mask(run.error)),
    }
    for name, artifact in (("output", run.output), ("closing_output", run.closing_output)):
        changes[name] = artifact and record_change(name, artifact, mask_artifact(artifact))
    if not masked_locations:
        return run
    masked_run = run.model_copy()
    masked_run.__dict__.update(changes, masked=run.masked | masked_locations)
    return masked_run
