"""Format values, times and user-supplied text for stories and reports."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from vfr.core.arithmetic import round_half_even
from vfr.core.formatting import format_value
from vfr.core.text import format_count, format_omitted_count

MAX_NAME_DISPLAY_LENGTH, MAX_PROSE_DISPLAY_LENGTH = 120, 600
"""The maximum characters of user-supplied text in a sentence, and in a table cell before it is collapsed."""


def truncate_text(text: object, max_length: int = MAX_NAME_DISPLAY_LENGTH) -> str:
    """Truncate `text` to `max_length` characters, and append the number of omitted characters."""
    full_text = str(text)
    return (
        full_text
        if len(full_text) <= max_length
        else f"{full_text[:max_length]}... ({len(full_text) - max_length:,} more characters)"
    )


def normalize_prose(text: str | None) -> str:
    """Return `text` with LF line endings, and without leading or trailing whitespace."""
    return (text or "").replace("\r\n", "\n").strip()


def format_sentence(clause: str) -> str:
    """Capitalize `clause` and append a period. It must not start with a name, whose case would change."""
    return clause and clause[0].upper() + ensure_period(clause)[1:]


def ensure_period(text: str) -> str:
    """Append a period to `text`, unless it already ends with sentence punctuation."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def join_names(names: Sequence[str], max_count: int = 5) -> str:
    """Join names as in "a, b and c", up to `max_count` of them."""
    truncated_names = [*map(truncate_text, names[:max_count])]
    if len(names) > max_count:
        return f"{', '.join(truncated_names)} {format_omitted_count(len(names) - max_count)}"
    return " and ".join(filter(None, [", ".join(truncated_names[:-1]), *truncated_names[-1:]]))


def format_exact(value: object) -> str:
    """Format `value` unrounded, since rounding could move it across a threshold."""
    return truncate_text(format_value(value))


def format_rounded(value: Decimal | Fraction | None) -> str:
    """Format `value` to four decimal digits, prefixed with "about" if the rounding is inexact."""
    if value is None:
        return "unavailable"
    rounded = round_half_even(value, 4)
    return truncate_text(format_value(rounded) if rounded == value else f"about {format_value(rounded)}")


def format_count_percent(count: int, total_count: int) -> str:
    """Format `count / total_count` as an integer percentage. 0% and 100% appear only when exact."""
    percent = round(100 * count / total_count) if total_count else 0
    return (
        "<1%"
        if count and not percent
        else ">99%"
        if percent == 100 and count < total_count
        else f"{percent}%"
    )


def format_percentage(fraction: Decimal | Fraction) -> str:
    """Format `fraction`, which must be a short decimal, as an exact percentage."""
    return f"{format_value(round_half_even(fraction * 100))}%"


def format_timestamp(time: datetime) -> str:
    """Format the UTC `time` with minute precision."""
    return f"{time.date()} {time:%H:%M} UTC"


def format_elapsed(duration: timedelta) -> str:
    """Format `duration` in minutes, hours or days."""
    minutes = int(duration.total_seconds() // 60)
    if minutes < 120:
        return format_count(minutes, "minute") if minutes > 0 else "under a minute"
    return format_count(minutes // 60, "hour") if minutes < 48 * 60 else format_count(minutes // 1440, "day")


def format_identifier(name: str) -> str:
    """Format the identifier `name` with spaces instead of underscores."""
    return truncate_text(name.replace("_", " "))
