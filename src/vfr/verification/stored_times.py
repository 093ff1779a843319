"""TIME-02: the stored times of a ledger's entries must not decrease."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from vfr.core.rules import Finding
from vfr.ledger.stored_time import MAX_CLOCK_SKEW
from vfr.run.events import Erasure, Judgement, Release
from vfr.track import Track

MAX_BATCH_LAG = timedelta(days=1)
"""Earlier versions of vfr took the stored times of a batch when they built it, and appended it later."""


class StoredTime(NamedTuple):
    """An entry's stored time, and how far it may precede that of an earlier entry."""

    at: datetime
    tolerance: timedelta = MAX_CLOCK_SKEW

    @classmethod
    def from_track(cls, track: Track) -> Self | None:
        """Return the stored time of the latest revision of `track`, or None if it has none."""
        events, stored_at = track.revisions[-1].events, track.revisions[-1].stored_at
        if stored_at is None:
            return None
        # A batch contains erasures or new runs, and never a release or a signature.
        if track.revisions[-1].format.has_exact_storage_time:
            is_batched = False
        elif track.revision == 1:
            is_batched = not any(
                isinstance(event, Release) or (isinstance(event, Judgement) and event.signature)
                for event in events
            )
        else:
            is_batched = all(isinstance(event, Erasure) for event in events)
        return cls(stored_at, MAX_BATCH_LAG if is_batched else MAX_CLOCK_SKEW)


def check_stored_times(times: Mapping[int, StoredTime]) -> dict[int, Finding]:
    """Compare each entry with the maximum time before it, so that small decreases accumulate.

    Args:
        times: The stored times by entry number. Entries may be missing.

    Returns:
        A finding for each entry whose time decreases by more than its tolerance, by entry number.
    """
    findings = {}
    latest_number = min(times, default=0)
    for number in sorted(times):
        (stored_at, tolerance), latest = times[number], times[latest_number].at
        if stored_at > latest:
            latest_number = number
        elif latest - stored_at > tolerance:
            message = (
                f"entry {number} was stored at {stored_at.isoformat()}, but the earlier entry {latest_number}"
                f" at {latest.isoformat()}: the clock of one of their writers was wrong"
            )
            findings[number] = Finding("TIME-02", message)
    return findings
