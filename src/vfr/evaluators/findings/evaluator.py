"""Evaluate a panel's findings. The seats must agree on both the verdict and the derivation."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

from vfr.core.model import Model, Term
from vfr.evaluators.base import Domain, Evaluator, Outcome
from vfr.evaluators.findings.assessment import Divergence, ParsedFinding, SeatGroup
from vfr.evaluators.findings.input import FindingsExtraction
from vfr.evaluators.findings.parser import FINDING_FORMAT, VERDICTS
from vfr.evaluators.findings.reading import Findings
from vfr.evaluators.findings.result import FindingsResult
from vfr.evaluators.findings.signature import ClauseEvaluation, format_signature, is_affirm_supported
from vfr.evaluators.panel import Count, Requirement, count_names, find_duplicate_names

_RULINGS: frozendict[str | None, str] = frozendict(
    {"AFFIRM": "APPROVE", "DENY": "NEGATE", "CANNOT_CONCLUDE": "NO_ACTION"}
)
_OUTCOMES: frozendict[str | None, Outcome] = frozendict(
    {"AFFIRM": "passed", "DENY": "failed", "CANNOT_CONCLUDE": "cantTell"}
)


class FindingsSettings(Model):
    """The minimum numbers of findings and of families in a panel."""

    rdf_class = "FindingsSettings"

    min_findings: Annotated[Count, Term("minFindings")] = 3
    min_families: Annotated[Count, Term("minFamilies")] = 2


class FindingsVariable(Evaluator[Findings]):
    """A variable whose value is the ruling of a panel of seats."""

    rdf_class = "FindingsVariable"
    keyword = "findings"
    input = Findings

    findings: Annotated[FindingsSettings, Term("findingsSettings", key="findings")]

    @property
    def domain(self) -> Domain:
        """The possible rulings. Each except APPROVE must fire a gate."""
        rulings = frozenset({*_RULINGS.values(), "ESCALATE"})
        return Domain("choice", rulings, rulings - {"APPROVE"})

    def evaluate(self, reading: Findings, extracted: FindingsExtraction) -> FindingsResult:
        """Return the seats' ruling if every requirement is met, and otherwise ESCALATE."""
        parsed_findings = tuple(_iter_parsed_findings(reading, extracted))
        valid_findings = [finding for finding in parsed_findings if finding.valid]
        family_count = len(count_names(finding.family for finding in reading.findings))
        derivations = {(finding.verdict, finding.evaluations) for finding in valid_findings}
        requirements = tuple(
            Requirement.from_check(id, "ESCALATE", is_met, message, **arguments)
            for id, is_met, message, arguments in _iter_conditions(
                parsed_findings, family_count, self.findings
            )
        )
        return FindingsResult(
            value=_RULINGS[valid_findings[0].verdict]
            if all(requirement.is_met for requirement in requirements)
            else "ESCALATE",
            requirements=requirements,
            unusable_replies=extracted.unusable_replies,
            defects=extracted.defects,
            finding_format=FINDING_FORMAT,
            parsed=parsed_findings,
            finding_count=len(parsed_findings),
            valid_count=len(valid_findings),
            family_count=family_count,
            panel_agrees=len(parsed_findings) == len(valid_findings) > 1 and len(derivations) == 1,
            divergences=tuple(_iter_divergences(reading.clauses, valid_findings)),
        )


def _iter_parsed_findings(reading: Findings, extracted: FindingsExtraction) -> Iterator[ParsedFinding]:
    for position, (finding, extraction) in enumerate(zip(reading.findings, extracted.parsed, strict=True), 1):
        verdict, signature, causes = extraction.verdict, extraction.evaluations, extraction.causes
        yield ParsedFinding(
            outcome=_OUTCOMES.get(verdict, "untested"),
            by=finding.seat,
            source=("findings", position),
            valid=not causes,
            causes=causes,
            prompt_version=finding.prompt_version,
            verdict=verdict,
            signature=format_signature(signature) or None,
            evaluations=signature,
            is_supported=is_affirm_supported(signature) if verdict == "AFFIRM" else None,
        )


def _iter_conditions(
    parsed_findings: tuple[ParsedFinding, ...], family_count: int, settings: FindingsSettings
) -> Iterator[tuple[str, bool, str, dict[str, Any]]]:
    """Yield each requirement's id, whether it is met, its message, and the arguments stored in the Track."""
    for subject, count, min_count in (
        ("findings", len(parsed_findings), settings.min_findings),
        ("families", family_count, settings.min_families),
    ):
        yield (
            f"enough_{subject}",
            count >= min_count,
            f"the number of {subject} is {count}, and must be at least {min_count}",
            {"found": count, "at_least": min_count},
        )
    duplicate_seats = find_duplicate_names(finding.by or "" for finding in parsed_findings)
    yield (
        "one_reply_each",
        not duplicate_seats,
        f"seats that answer twice: {len(duplicate_seats)}",
        {"found": len(duplicate_seats)},
    )
    invalid_count = sum(not finding.valid for finding in parsed_findings)
    yield "all_valid", not invalid_count, f"invalid findings: {invalid_count}", {"found": invalid_count}
    seats_by_verdict = {
        verdict: sorted(finding.by or "" for finding in parsed_findings if finding.verdict == verdict)
        for verdict in VERDICTS
    }
    verdict_summaries = [
        f"{verdict} from {', '.join(names)}" for verdict, names in seats_by_verdict.items() if names
    ]
    yield (
        "same_verdict",
        len(verdict_summaries) <= 1,
        "; ".join(verdict_summaries) or "there is no verdict",
        seats_by_verdict,
    )
    signature_count = len({finding.evaluations for finding in parsed_findings if finding.valid})
    yield (
        "same_signature",
        signature_count <= 1,
        f"different signatures: {signature_count}",
        {"found": signature_count},
    )
    unsupported_count = sum(finding.is_supported is False for finding in parsed_findings)
    message = f"findings whose clauses do not support their AFFIRM: {unsupported_count}"
    yield "affirm_borne_out", not unsupported_count, message, {"found": unsupported_count}


def _iter_divergences(clauses: tuple[str, ...], valid_findings: list[ParsedFinding]) -> Iterator[Divergence]:
    seats_by_clause: dict[str, dict[ClauseEvaluation, set[str]]] = {
        clause: defaultdict(set) for clause in clauses
    }
    for finding in valid_findings:
        for evaluation in finding.evaluations:
            seats_by_clause[evaluation.clause][evaluation].add(finding.by or "")
    for clause, seats_by_evaluation in seats_by_clause.items():
        if len(seats_by_evaluation) > 1:
            seat_groups = (
                SeatGroup(seats=frozenset(seats_by_evaluation[evaluation]), evaluation=evaluation)
                for evaluation in sorted(seats_by_evaluation, key=str)
            )
            yield Divergence(clause=clause, seat_groups=tuple(seat_groups))
