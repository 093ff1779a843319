"""The part of a story that comes from the audit: the verdict and the findings on the run's record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vfr.core.display import ensure_period, join_names, truncate_text
from vfr.core.rules import Finding
from vfr.reporting.verdicts import RunVerdict, collect_findings, get_run_verdict
from vfr.verification.check import CheckedFile
from vfr.verification.result import Verification
from vfr.verification.value_pairs import ValuePair

_NOTICES: frozendict[RunVerdict, str] = frozendict(
    {
        "failed": "This run fails verification. Its story is derived from its record, which may be false.",
        "cantTell": "This run's record could not be checked in full.",
        "known": "Each finding on this run is listed as known. Its story is derived from its record.",
        "passedAlone": "This run passed its own checks.",
        "consistent": "The record agrees with itself. No policy was pinned (supplied by the auditor), "
        "so nothing shows that it ran under the right one.",
        "verified": "The record is verified: every value and decision was derived again, "
        "under the pinned policy (the auditor's own copy).",
    }
)
_RULE_SUMMARIES = frozendict(
    {
        "LEDGER-02": "Its entry in the ledger was changed or lost after it was stored.",
        "TEXT-01": "Its text in the ledger is not as it was stored, or as an erasure left it.",
        "OUT-01": "Its output went out without clearance.",
        "OUT-02": "The output that went out is not the one that was checked.",
        "SIGN-01": "A review's signature does not fit it, so the review may be forged.",
        "ROSTER-01": "It has a review that the auditor's roster of reviewers does not bear out.",
        "TIME-02": "The ledger's clock went backwards, so the time at which it was stored may be false.",
        "OBL-01": "It was closed while a review was still owed.",
        "POLICY-01": "It did not run under the policy that the auditor pinned.",
    }
)


class RecordCheck(NamedTuple):
    """The audit result for one run."""

    verdict: RunVerdict
    failure_summary: str
    """A plain-language summary of the findings. Empty if there are none."""
    notices: list[str]
    findings: list[Finding]
    known: list[Finding]


def build_record_check(
    history: Sequence[CheckedFile[Any]],
    verification: Verification[Any],
    known_findings: list[Finding],
    differences: Sequence[ValuePair],
) -> RecordCheck:
    """Summarize the findings on the revisions in `history`. `known_findings` are the suppressed ones."""
    latest, findings = history[-1], collect_findings(history)
    verdict = get_run_verdict(findings, verification, has_known=bool(known_findings))
    if latest.flags.is_tombstone:
        notices = [
            "This run was of format 1, and was erased whole. The `erasures` query says by whom and why."
        ]
    elif latest.extracted is None:
        notices = ["The run's inputs cannot be read from this file, so its story cannot be told."]
    else:
        notices = [_NOTICES[verdict]]
        if latest.flags.erased_count:
            notices.append("Its text was erased, so that evidence can no longer be read or checked.")
    if verification.global_findings:
        rules = join_names(sorted({finding.rule for finding in verification.global_findings}))
        notices.append(
            f"The Tracks as a whole did not pass ({rules}), so this may not be the run's true record."
        )
    if latest.is_foreign:
        notices.append("Another writer made this Track, so it had fewer checks.")
    return RecordCheck(
        verdict,
        _summarize_failure(findings or known_findings, differences),
        notices,
        findings,
        known_findings,
    )


def _summarize_failure(findings: list[Finding], differences: Sequence[ValuePair]) -> str:
    if not findings:
        return ""
    rules = {finding.rule for finding in findings if finding.outcome == "failed"}
    sentences = [summary for rule, summary in _RULE_SUMMARIES.items() if rule in rules][:2]
    values = [pair[:3] for pair in differences] + [
        (finding.property.rpartition("#")[2], finding.recorded, finding.derived)
        for finding in findings
        if finding.property and finding.recorded and finding.derived and finding.rule != "POLICY-01"
    ]
    if values:
        subject, recorded, derived = map(truncate_text, values[0])
        sentences.append(f"The record gives {subject} as {recorded}, but its inputs give {derived}.")
    worst_finding = min(findings, key=lambda finding: finding.outcome != "failed")
    lead_in = "It breaks" if worst_finding.outcome == "failed" else "It could not be held to"
    return (
        " ".join(sentences)
        or f"{lead_in} {worst_finding.rule}: {ensure_period(truncate_text(worst_finding.message, 300))}"
    )
