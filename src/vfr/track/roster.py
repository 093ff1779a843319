"""Check reviews and spot checks against the pinned roster."""

from collections.abc import Iterator
from datetime import datetime

from vfr.core.rules import Finding
from vfr.run.events import Judgement
from vfr.track.signatures import iter_judgements
from vfr.track.track import Track
lazy from vfr.policy.roster import Roster


def check_roster(track: Track, roster: Roster | None) -> list[Finding]:
    """Return a ROSTER-01 finding for each review or spot check that `roster` does not authorize."""
    if roster is None:
        return []
    return [
        Finding("ROSTER-01", f"{error_message}, so the review clears nothing", node=node)
        for (judgement, _, node), stored_at in zip(
            iter_judgements(track), _iter_storage_times(track), strict=True
        )
        if (error_message := find_roster_error(roster, judgement, stored_at))
    ]


def find_roster_error(roster: Roster, judgement: Judgement, stored_at: datetime) -> str | None:
    """Return an error message, or None if `roster` authorizes `judgement` at `stored_at`."""
    signature = judgement.signature
    error_message = roster.find_error(
        judgement.by, judgement.role, signature.key if signature else None, stored_at
    )
    return error_message or (roster.check_origin(signature.key, signature.origin) if signature else None)


def _iter_storage_times(track: Track) -> Iterator[datetime]:
    """Yield the storage time of each judgement. A stated time cannot precede an earlier revision."""
    latest_time = track.revisions[0].stored_at or track.run.started
    for revision in track.revisions:
        latest_time = max(latest_time, revision.stored_at or latest_time)
        for event in revision.events:
            if isinstance(event, Judgement):
                yield latest_time if revision.stored_at else max(latest_time, event.at)
