"""The states of a run's life cycle. The ledger index and the report map these to their own names."""

from enum import StrEnum

from vfr.decision import Clearance


class Stage(StrEnum):
    """The state of a run. The values appear in JSON output and in the service's database."""

    CLEARED = "cleared"
    WAITING = "waiting"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    OVERTAKEN = "overtaken"
    """Blocked by a pinned policy that took effect after the run started. Only a `Status` has this stage."""
    ERASED = "erased"
    RELEASED = "released"
    EXECUTED = "executed"
    WITHHELD = "withheld"

    @classmethod
    def from_clearance(cls, clearance: Clearance) -> Stage:
        """Return the stage of an open run that has this `clearance`, and no release, erasure or error."""
        return _STAGES_BY_CLEARANCE[clearance]

    @property
    def is_pending(self) -> bool:
        """Whether a release may still follow, now or after reviews."""
        return self in (Stage.CLEARED, Stage.WAITING)


_STAGES_BY_CLEARANCE = frozendict(
    {Clearance.PROCEED: Stage.CLEARED, Clearance.WAIT: Stage.WAITING, Clearance.STOP: Stage.STOPPED}
)
