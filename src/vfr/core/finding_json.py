"""The JSON schema of a finding, which the command line and the HTTP API share."""

from typing import Literal, TypedDict

from vfr.core.rules import Finding


class FindingJson(TypedDict):
    """A rule that was violated, or that could not be checked."""

    rule: str
    message: str
    recorded: str | None
    derived: str | None
    outcome: Literal["failed", "cantTell"]
    node: str | None
    property: str | None
    file: str | None
    line: int | None


def serialize_finding(finding: Finding) -> FindingJson:
    """Convert `finding` to JSON data."""
    return {
        "rule": finding.rule,
        "message": finding.message,
        "recorded": finding.recorded,
        "derived": finding.derived,
        "outcome": finding.outcome,
        "node": finding.node,
        "property": finding.property,
        "file": finding.file,
        "line": finding.line,
    }
