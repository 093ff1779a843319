"""Verdicts on individual runs and files of a verification."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from vfr.core.rules import Finding
from vfr.core.text import escape_unprintable
from vfr.verification.check import CheckedFile
from vfr.verification.result import Verification

RunVerdict = Literal["verified", "consistent", "passedAlone", "known", "cantTell", "failed"]
VERDICTS: frozendict[RunVerdict, str] = frozendict(
    {
        "failed": "Failed",
        "cantTell": "Not fully checked",
        "known": "Known breach",
        "passedAlone": "Passed alone",
        "consistent": "Consistent",
        "verified": "Verified",
    }
)
NOT_PASSED = ("failed", "cantTell", "known")
"""Most severe first. A known breach does not fail the audit, but its record may still be false."""
LIMITS_OF_PROOF = (
    "A Track that passes shows that its decision follows from its recorded inputs and its policy. "
    "It does not prove that those inputs are true, that a reviewer read anything, or that every run was "
    "recorded. Only a signature and a roster show who a reviewer is."
)


def collect_findings(files: Iterable[CheckedFile[Any]]) -> list[Finding]:
    """Return all findings of `files`."""
    return [finding for file in files for finding in file.findings]


def group_known_by_file(verification: Verification[Any]) -> dict[str | None, list[Finding]]:
    """Group the known findings by their file."""
    known_by_file: dict[str | None, list[Finding]] = {}
    for finding in verification.known:
        known_by_file.setdefault(finding.file, []).append(finding)
    return known_by_file


def get_run_verdict(
    findings: Iterable[Finding], verification: Verification[Any], *, has_known: bool = False
) -> RunVerdict:
    """Return a run's verdict. With global findings, a passing Track may not be the authentic record."""
    if outcomes := {finding.outcome for finding in findings}:
        return "failed" if "failed" in outcomes else "cantTell"
    if has_known:
        return "known"
    return (
        "passedAlone" if verification.global_findings else "verified" if verification.pinned else "consistent"
    )


def format_finding(finding: Finding) -> str:
    """Format `finding` as `vfr verify` prints it, without its file and line."""
    return escape_unprintable(replace(finding, file=None, line=None))
