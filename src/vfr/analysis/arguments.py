"""Parsing and validation of the arguments that several analyses share."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation

from vfr.core.arithmetic import as_decimal
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.model import as_time
from vfr.evaluators.metric import Metric, get_installed_metrics
from vfr.policy.model import convert_date_to_midnight

type Numeric = Decimal | float | str
"""A number. A float is converted by its shortest decimal representation."""
type TimeLike = datetime | date | str
"""A timezone-aware time, or a date, which means midnight UTC."""
type MetricIds = str | Iterable[str] | None
"""One metric id or several. None means every installed metric."""

DEFAULT_FACT_COUNT, DEFAULT_CHECKER_COUNT, DEFAULT_THRESHOLD = 12, 3, Decimal("0.25")
_MIN_SHARE = Decimal("0.000001")
_MAX_FACT_COUNT, _MAX_CHECKER_COUNT = 1000, 100


def parse_number(value: Numeric, name: str) -> Decimal:
    """Parse the argument `name` as a decimal. Raises InputError if `value` is not one."""
    try:
        return as_decimal(Decimal(value) if isinstance(value, str) else value)
    except InvalidOperation, ValueError:
        raise InputError(f"{name} must be a decimal such as 0.25, not {format_truncated(value)}") from None


def parse_share(value: Numeric, name: str) -> Decimal:
    """Parse the argument `name` as a decimal from 0 to 1. Raises InputError otherwise."""
    if not 0 <= (decimal := parse_number(value, name)) <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {format_truncated(decimal)}")
    return decimal


def parse_percentage(value: Numeric, name: str) -> Decimal:
    """Parse `10%` or `0.1` as a share strictly between 0 and 1. Raises InputError, also for a bare `10`."""
    text = "".join(unicodedata.normalize("NFKC", str(value)).lower().split())
    number, is_percent = re.subn(r"^%|(%|percent|pct)$", "", text, count=1)
    # A comma before three digits could be a thousands separator, except after a single zero.
    number = re.sub(r"(?<=^0),|,(?=[0-9]{1,2}$)", ".", number)
    with suppress(InputError):
        share = parse_number(number, name) / (100 if is_percent else 1)
        if _MIN_SHARE <= share <= 1 - _MIN_SHARE:
            return share
    message = f"{format_truncated(value)} is not a share from 0.0001% to 99.9999%"
    raise InputError(
        message, hint=f"write {{{name}}} as a percentage such as 10%, or as a decimal such as 0.1"
    )


def parse_time(value: TimeLike | None, name: str) -> datetime | None:
    """Parse the optional argument `name` as a time or a date. Raises InputError if it is neither."""
    try:
        return None if value is None else as_time(convert_date_to_midnight(value))
    except ValueError as error:
        raise InputError(str(error), hint=f"set {{{name}}} to a time, or a date such as 2027-01-04") from None


def check_count(count: int, name: str, maximum: int) -> None:
    """Raise InputError unless `count` is from 1 to `maximum`."""
    if not 1 <= count <= maximum:
        raise InputError(f"{name} must be from 1 to {maximum:,}, not {count}")


def check_shape(fact_count: int, checker_count: int) -> None:
    """Raise InputError if a matrix of this size is empty or too large to analyse."""
    check_count(fact_count, "facts", _MAX_FACT_COUNT)
    check_count(checker_count, "checkers", _MAX_CHECKER_COUNT)


def resolve_metrics(ids: MetricIds) -> list[Metric]:
    """Look up installed metrics by id. Raises InputError for an id that is not installed."""
    installed_metrics = get_installed_metrics()
    requested_ids = dict.fromkeys([ids] if isinstance(ids, str) and ids else ids or installed_metrics)
    for id in requested_ids:
        if id not in installed_metrics:
            raise InputError(
                f"{format_truncated(id)} is not an installed metric: use {', '.join(installed_metrics)}"
            )
    return [installed_metrics[id] for id in requested_ids]
