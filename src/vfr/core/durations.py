"""Parse and format durations."""

import re
from datetime import timedelta

from vfr.core.formatting import format_truncated

_MINUTES_PER_UNIT = frozendict(minute=1, hour=60, day=1_440, week=10_080)
_DURATION_PATTERN = re.compile(r"([0-9]{1,6})[ _]?(?:(min)|(h|d|w)|(minute|hour|day|week)s?)", re.IGNORECASE)


def parse_duration(value: object) -> timedelta:
    """Parse a duration such as `90d` or `12 hours`. Raises ValueError, also for months and years."""
    if isinstance(value, timedelta) and value >= timedelta(0):
        return value
    if not (match := _DURATION_PATTERN.fullmatch(str(value).strip())):
        raise ValueError(
            f"{format_truncated(value)} is not a number of minutes, hours, days or weeks, such as 90d"
        )
    unit = (match[2] or match[3] or match[4]).lower()
    return timedelta(
        minutes=int(match[1])
        * next(minutes for name, minutes in _MINUTES_PER_UNIT.items() if name.startswith(unit))
    )


def format_duration(duration: timedelta) -> str:
    """Format `duration` in the largest unit (days, hours or minutes) that divides it exactly."""
    minutes = duration // timedelta(minutes=1)
    return next(
        f"{minutes // unit_minutes}{unit}"
        for unit, unit_minutes in (("d", 1_440), ("h", 60), ("min", 1))
        if not minutes % unit_minutes
    )
