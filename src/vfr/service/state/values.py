"""Validate names for the service's tables, and convert their timestamps."""

from datetime import UTC, datetime

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.service import limits


def validate_name(text: str, description: str) -> str:
    """Return `text` stripped. Raises InputError unless it is 1 to MAX_NAME_LENGTH printable characters."""
    name = text.strip()
    if not (0 < len(name) <= limits.MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(
            f"{description} must be 1 to {limits.MAX_NAME_LENGTH} printable characters, "
            f"got {format_truncated(text)}"
        )
    return name


def from_unix_time(seconds: float) -> datetime:
    """Convert a Unix timestamp to a UTC datetime."""
    # A run may start in the last microsecond of the year 9999, which a float rounds out of range.
    return datetime.fromtimestamp(min(seconds, 253402300799), UTC)
