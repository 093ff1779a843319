"""Build and validate the events that a caller adds to a run's latest revision."""

from datetime import UTC, datetime

from vfr.core.errors import InvalidFieldError
from vfr.core.model import mask_fields
from vfr.recording.admission import mask_artifact, require_past
from vfr.recording.credentials import mask_credentials
from vfr.recording.outputs import Content, describe_output, normalize_output
from vfr.run import Closing, Event, Review, Supersession
from vfr.run.events import RunOutcome
from vfr.track import Track


def get_event_time(track: Track) -> datetime:
    """Return the current time, or the latest time in `track` if that is later."""
    return max(datetime.now(UTC), track.latest_time)


def build_closing(
    track: Track, outcome: RunOutcome, output: Content | None, reason: str | None, at: datetime | str | None
) -> Closing:
    """Build the event that records the run's actual `outcome`. Raises InputError."""
    if outcome not in ("executed", "noOp"):
        raise InvalidFieldError("must be 'executed' or 'noOp'", ("outcome",))
    # An erased run has no digest to compare `output` with, and must not store that digest again.
    artifact = None if output is None or track.erasure else normalize_output(track, describe_output(output))
    masked_artifact = artifact and mask_artifact(artifact)
    closing = Closing.parse(
        {
            "at": get_event_time(track) if at is None else at,
            "outcome": outcome,
            "output": masked_artifact,
            "reason": reason,
            "masked": () if masked_artifact is artifact else ("closing_output",),
        }
    )
    if at is not None:
        require_past(closing.at)
    masked_closing = mask_fields(closing, mask_credentials, "reason")
    return (
        closing if masked_closing is closing else masked_closing.replace(masked=closing.masked | {"reason"})
    )


def build_supersession_events(track: Track, by: str) -> list[Event]:
    """Build the events that mark the run as superseded by the run `by`, and close it if it is open."""
    if track.superseded_by == by:  # an earlier attempt was interrupted before it stored the new run
        return []
    at = get_event_time(track)
    return [*([] if track.run.outcome else [Closing(at=at, outcome="noOp")]), Supersession(at=at, by=by)]


def validate_event(track: Track, event: Event) -> None:
    """Raise InputError if `event` is an evident input mistake, which would permanently fail verification."""
    if track.run.outcome and not (track.release and isinstance(event, Review)):
        return  # appending `event` raises RunClosedError, which takes precedence
    if event.at < track.run.started:
        raise InvalidFieldError(f"is before the run started, at {track.run.started.isoformat()}", ("at",))
    obligations = track.decision.outstanding
    if isinstance(event, Closing) and event.outcome == "noOp" and not event.reason and obligations:
        raise InvalidFieldError(
            f"is needed, since {obligations[0].gate.id} has an outstanding obligation", ("reason",)
        )
