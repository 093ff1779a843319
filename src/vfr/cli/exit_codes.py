"""Map results to exit codes. BAD_INPUT comes from an exception instead."""

from collections.abc import Iterable

from vfr.core.rules import Finding
lazy from vfr.recording.recorded import Recorded
lazy from vfr.recording.status import Status
lazy from vfr.track.stage import Stage

PASSED, FAILED, BAD_INPUT, NOT_CHECKED, WAIT, STOP = range(6)


def from_findings(findings: Iterable[Finding]) -> int:
    """Return FAILED if a rule is violated, NOT_CHECKED if one could not be checked, and otherwise PASSED."""
    outcomes = {finding.outcome for finding in findings}
    return FAILED if "failed" in outcomes else NOT_CHECKED if outcomes else PASSED


def from_status(status: Status) -> int:
    """Return PASSED only if `status` authorizes the release."""
    blocked_code = WAIT if status.stage is Stage.WAITING else STOP
    return from_findings(status.findings) or (PASSED if status else blocked_code)


def from_recorded(run: Recorded) -> int:
    """Return PASSED only if `run` may go out, or was recorded after it had been executed."""
    is_historical = run.stage is Stage.EXECUTED and not (run.closed_since or run.released)
    blocked_code = {Stage.CLEARED: NOT_CHECKED, Stage.WAITING: WAIT}.get(run.stage, STOP)
    return from_findings(run.breaches) or (PASSED if run or is_historical else blocked_code)


def get_worst(codes: Iterable[int]) -> int:
    """Return the most severe of `codes`, as the exit code of a batch."""
    return min(codes, key=(BAD_INPUT, FAILED, STOP, WAIT, NOT_CHECKED, PASSED).index, default=PASSED)
