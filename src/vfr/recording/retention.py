"""Select the runs that erasure by age covers: those that are old, and whose output can no longer go out."""

import re
from datetime import datetime
from typing import NamedTuple

from vfr.ledger.stored_run import LoadedRun
from vfr.run import Erasure
from vfr.track import Track
from vfr.track.stage import Stage

# No literal in an entry spans lines, so this needs no parser.
_TIMESTAMP = re.compile(rb'\n    prov:(?:started|ended)AtTime "([-0-9T:.+Z]++)"')
_REASONS = frozendict(
    {
        Stage.CLEARED: "it is cleared, and can still be released",
        Stage.WAITING: "it is waiting for a review, and can still be released",
        Stage.RELEASED: "it was released, and its sender has not closed it",
    }
)


class RetainedRun(NamedTuple):
    """A run that is old enough to erase, but keeps its text because its output may still go out."""

    run: str
    stage: Stage
    since: datetime
    """The time of its last activity."""
    reason: str


def can_skip_run(run: LoadedRun, cutoff: datetime) -> bool:
    """Return whether `run` has no text left or no timestamp before `cutoff`, without parsing it."""
    if run.findings or run.residual_text_findings:
        return False
    if run.erased_count and not any(run.texts):
        return True
    try:
        return min(datetime.fromisoformat(time.decode()) for time in _TIMESTAMP.findall(run.latest)) >= cutoff
    except ValueError, TypeError:  # no timestamp, or one without a time zone: the parser decides
        return False


def get_last_activity(track: Track) -> datetime:
    """Return when the run was closed or, if it is open, the time of its last event other than an erasure."""
    event_times = (event.at for event in track.events if not isinstance(event, Erasure))
    return track.run.ended or max([track.run.started, *event_times])


def check_retention(track: Track, *, has_breaches: bool) -> RetainedRun | None:
    """Return why the run must keep its text, or None if its output can no longer go out."""
    stage = track.stage
    if stage is Stage.RELEASED or (stage.is_pending and not has_breaches):
        return RetainedRun(track.run.id, stage, get_last_activity(track), _REASONS[stage])
    return None
