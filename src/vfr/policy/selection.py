"""Select the policy that applies to an Op at a given time."""

from collections.abc import Sequence
from datetime import UTC, datetime

from vfr.policy.model import Policy

_MIN_TIME = datetime.min.replace(tzinfo=UTC)


def get_effective_time(policy: Policy) -> datetime:
    """Return `policy.effective_from`, or the minimum time if it has none."""
    return policy.effective_from or _MIN_TIME


def select_effective_policies(pins: Sequence[Policy], op: str, started: datetime) -> list[Policy]:
    """Return the `pins` for `op` that took effect last at or before `started`. Undated ones sort first."""
    dated_pins = [(get_effective_time(pin), pin) for pin in pins if pin.name == op]
    latest_time = max(
        (effective_time for effective_time, _ in dated_pins if effective_time <= started), default=None
    )
    return [pin for effective_time, pin in dated_pins if effective_time == latest_time]
