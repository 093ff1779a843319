"""A verification as JUnit XML, with a test case for each file. A skipped check never counts as passed."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vfr.core.rules import Finding
from vfr.core.text import escape_unprintable
from vfr.reporting.verdicts import format_finding
from vfr.verification.result import Verification


def format_junit(verification: Verification[Any], *, strict: bool = False) -> str:
    """Serialize `verification`. Each `not_checked` item is a skipped case or, if `strict`, an error."""
    suite = Element("testsuite", name=f"vfr: {verification.verdict}")
    for finding in verification.global_findings:
        _add_findings(
            _add_test_case(suite, "whole", f"{finding.rule} {finding.file or ''}".strip()), [finding]
        )
    for file in verification.files:
        _add_findings(_add_test_case(suite, "tracks", file.file, file=file.file), file.findings)
    for finding in verification.known:
        case = _add_test_case(suite, "known", f"{finding.rule} {finding.file}:{finding.line}")
        SubElement(case, "skipped", message=f"Known: {format_finding(finding)}")
    for item in verification.not_checked:
        case = _add_test_case(suite, "not_checked", item)
        SubElement(case, "error" if strict else "skipped", message=escape_unprintable(f"Not checked: {item}"))
    for assumption in verification.taken_on_trust:
        case = _add_test_case(suite, "taken_on_trust", assumption)
        SubElement(case, "skipped", message=escape_unprintable(f"Taken on trust: {assumption}"))
    tags = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in tags.items()}
    suite.attrib |= counts
    root = Element("testsuites", counts)
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add_test_case(suite: Element, group: str, name: str, **extra_attributes: str) -> Element:
    # XML 1.0 cannot represent most control characters, so they are escaped.
    attributes = {"classname": f"vfr.{group}", "name": name, **extra_attributes}
    return SubElement(suite, "testcase", {key: escape_unprintable(text) for key, text in attributes.items()})


def _add_findings(case: Element, findings: Sequence[Finding]) -> None:
    """Add all `findings` to `case` as one element, since many JUnit viewers show only the first."""
    if findings:
        worst_finding = min(findings, key=lambda finding: finding.outcome != "failed")
        tag = "failure" if worst_finding.outcome == "failed" else "error"
        element = SubElement(case, tag, type=worst_finding.rule, message=format_finding(worst_finding))
        element.text = "\n".join(map(escape_unprintable, findings))
