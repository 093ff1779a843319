"""JSON encodings of timestamps, numbers and rates."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import TypedDict

from vfr.core.arithmetic import round_half_even
from vfr.core.formatting import format_value
lazy from vfr.analysis.binomial import Rate


class RateJson(TypedDict):
    """A proportion with its exact 95% interval."""

    count: int
    of: int
    rate: float | None
    interval: list[float]


def serialize_rate(rate: Rate) -> RateJson:
    """Serialize a rate and its confidence interval."""
    return {"count": rate.hits, "of": rate.total, "rate": rate.value, "interval": list(rate.interval)}


def format_timestamp(timestamp: datetime) -> str:
    """Format `timestamp` as ISO 8601, with `Z` for UTC."""
    return timestamp.isoformat().replace("+00:00", "Z")


def serialize_double(number: Fraction | Decimal) -> float | str:
    """Convert `number` to a double, or to a string if it would overflow."""
    return float(number) if -1e308 < number < 1e308 else format_value(round_half_even(number))
