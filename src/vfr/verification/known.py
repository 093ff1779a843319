"""Known findings: past breaches that were resolved, listed by Track digest and rule."""

import re
from dataclasses import replace
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.rules import RULES, Finding
from vfr.files.text import StrPath, read_text
from vfr.verification.check import CheckedFile
from vfr.verification.result import Verification

_LINE_PATTERN = re.compile(r"(?:sha256:)?([0-9a-f]{64})[\s,;]+([a-z]+-\d+)(?:[\s,;#].*)?", re.IGNORECASE)


class KnownFinding(NamedTuple):
    """A resolved finding, identified by its Track's digest and its rule."""

    digest: str
    rule: str


def load_known(path: StrPath) -> frozenset[KnownFinding]:
    """Read a list of known findings. Raises InputError for a malformed line."""
    known_findings = set()
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        match = _LINE_PATTERN.fullmatch(line)
        if not match:
            reason = "expected a Track's SHA-256, one rule id such as OUT-01, and an optional comment"
        elif (rule := match[2].upper()) not in RULES:
            reason = f"unknown rule {rule}"
        elif rule.startswith(("LEDGER", "CHECKPOINT", "PROOF")):
            reason = f"{rule} is ledger corruption and cannot be listed as known: restore the ledger"
        else:
            known_findings.add(KnownFinding(match[1].lower(), rule))
            continue
        raise InputError(reason, str(path), f"line {line_number}")
    return frozenset(known_findings)


def separate_known_findings[T](
    result: Verification[T], known_findings: frozenset[KnownFinding]
) -> Verification[T]:
    """Return a copy of `result` with the findings that match `known_findings` moved to its `known`."""
    suppressed_findings: list[Finding] = []

    def remove_known(file: CheckedFile[T], history: list[CheckedFile[T]]) -> CheckedFile[T]:
        # An erasure is a new revision, which must not reactivate findings suppressed in earlier ones.
        digests = [revision.digest for revision in history] if file.flags.has_erasure else [file.digest]
        matches = [
            finding
            for finding in file.findings
            if any(KnownFinding(digest, finding.rule) in known_findings for digest in digests)
        ]
        suppressed_findings.extend(matches)
        return (
            file._replace(findings=tuple(finding for finding in file.findings if finding not in matches))
            if matches
            else file
        )

    histories = [[remove_known(file, history) for file in history] for history in result.histories]
    return replace(result, histories=histories, known=tuple(suppressed_findings))
