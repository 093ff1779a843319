"""A verification as an EARL report, in Turtle."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

from vfr.core.display import MAX_PROSE_DISPLAY_LENGTH, truncate_text
from vfr.core.rules import RULES, Finding
from vfr.core.text import escape_unprintable
from vfr.reporting.verdicts import NOT_PASSED, get_run_verdict, group_known_by_file
from vfr.track.turtle import PREAMBLE, format_assertion, format_block, format_literal
from vfr.verification.result import Verification

_TEST_TITLES = frozendict(
    {
        "verified": "Every rule holds, under the pinned policy.",
        "consistent": "Every rule holds, under the Track's own policy.",
        "unchanged": "The entries under the earlier checkpoint have their digests. There are no others.",
        "earlier-entries": "Every rule holds for the entries under the earlier checkpoint.",
        "complete": "Nothing was left unchecked.",
    }
)


def format_earl(verification: Verification[Any]) -> str:
    """Serialize an assertion for the overall verdict, and one for each file, finding and skipped check."""
    body = "".join(_iter_statements(verification))
    # The namespace is content-addressed, so that many reports can be loaded into one graph.
    namespace = f"urn:vfr:verification:{hashlib.sha256(body.encode()).hexdigest()[:32]}#"
    return f"{PREAMBLE}@prefix this: <{namespace}> .\n\n{body}"


def _iter_statements(verification: Verification[Any]) -> Iterator[str]:
    test_name = "verified" if verification.pinned else "consistent"
    if verification.taken_on_trust and not verification.files:
        test_name = "unchanged"
    title, known_by_file = _TEST_TITLES[test_name], group_known_by_file(verification)
    if verification.taken_on_trust and verification.files:
        test_name, title = f"{test_name}-since", f"{title} Entries under the earlier checkpoint do not count."
    if known_by_file:
        test_name, title = (
            f"{test_name}-apart-from-known",
            f"{title} Findings that were listed as known do not count.",
        )
    test = f"<urn:vfr:test:{test_name}>"
    yield format_block(
        "this:vfr",
        ("a", "earl:Software"),
        _make_title("vfr"),
        ("dcterms:hasVersion", format_literal(version("vfr"))),
    )
    yield format_block(test, ("a", "earl:TestRequirement"), _make_title(title))
    for rule in sorted({finding.rule for finding in (*verification.findings, *verification.known)}):
        properties = (
            ("dcterms:identifier", format_literal(rule)),
            _make_title(RULES[rule]),
            ("dcterms:isPartOf", test),
        )
        yield format_block(f"<urn:vfr:rule:{rule}>", ("a", "earl:TestCase"), *properties)

    yield format_block(
        "this:tracks", ("a", "earl:TestSubject"), _make_title("All the Tracks that were checked")
    )
    yield _format_result("this:verdict", test, "this:tracks", _to_earl_outcome(verification.verdict))
    yield from _format_findings("this:tracks", verification.global_findings)
    if verification.not_checked:
        yield format_block(
            "<urn:vfr:test:complete>", ("a", "earl:TestRequirement"), _make_title(_TEST_TITLES["complete"])
        )
    for number, item in enumerate(verification.not_checked, 1):
        info = f"Not checked: {item}"
        yield _format_result(f"this:gap-{number}", "<urn:vfr:test:complete>", "this:tracks", "cantTell", info)
    for number, assumption in enumerate(verification.taken_on_trust, 1):
        earlier_test, info = "<urn:vfr:test:earlier-entries>", f"Taken on trust: {assumption}"
        yield format_block(
            earlier_test, ("a", "earl:TestRequirement"), _make_title(_TEST_TITLES["earlier-entries"])
        )
        yield _format_result(f"this:trust-{number}", earlier_test, "this:tracks", "untested", info)

    for number, file in enumerate(verification.files, 1):
        subject, findings = f"this:track-{number}", file.findings
        yield format_block(
            subject,
            ("a", "earl:TestSubject, prov:Entity"),
            _make_title(file.file),
            ("dcterms:identifier", format_literal(file.run_id)),
            ("vfr:payloadHash", file.digest and format_literal(f"sha256:{file.digest}")),
            ("dcterms:isPartOf", "this:tracks"),
        )
        yield _format_result(
            f"{subject}-verdict", test, subject, _to_earl_outcome(get_run_verdict(findings, verification))
        )
        yield from _format_findings(subject, (*findings, *known_by_file.get(file.file, ())))


def _format_findings(subject: str, findings: Iterable[Finding]) -> Iterator[str]:
    for number, finding in enumerate(findings, 1):
        test = f"<urn:vfr:rule:{finding.rule}>"
        yield _format_result(f"{subject}-finding-{number}", test, subject, finding.outcome, str(finding))


def _format_result(node: str, test: str, subject: str, outcome: str, info: str | None = None) -> str:
    escaped_info = info and escape_unprintable(truncate_text(info, 4 * MAX_PROSE_DISPLAY_LENGTH))
    return format_assertion(
        node,
        "prov:Entity",
        test,
        subject,
        outcome,
        ("earl:info", format_literal(escaped_info)),
        ("earl:assertedBy", "this:vfr"),
    )


def _to_earl_outcome(verdict: str) -> str:
    return verdict if verdict in NOT_PASSED else "passed"


def _make_title(text: str) -> tuple[str, str | None]:
    return "dcterms:title", format_literal(escape_unprintable(text))
