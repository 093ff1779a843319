"""The result of a `findings` variable, and its explanation in a story."""

from collections.abc import Iterator
from typing import Annotated

from vfr.core.display import format_identifier, join_names, normalize_prose, truncate_text
from vfr.core.model import Term
from vfr.core.tables import StoryTable, build_table
from vfr.core.text import format_count
from vfr.evaluators.base import Outcome, PanelOutcome
from vfr.evaluators.calls import PanelReadingResult
from vfr.evaluators.calls.advice import Defect
from vfr.evaluators.findings.assessment import Divergence, ParsedFinding, SeatGroup
from vfr.evaluators.findings.parser import extract_reasoning
from vfr.evaluators.findings.reading import Findings
from vfr.evaluators.findings.signature import ClauseEvaluation
from vfr.evaluators.panel import PanelResult, explain_invalid
from vfr.evaluators.panel_tables import (
    FAMILY_DEFINITION,
    build_reply_cell,
    build_requirements_table,
    describe_invalid_replies,
)

_VERDICT_VERBS = frozendict(AFFIRM="affirm", DENY="deny", CANNOT_CONCLUDE="cannot conclude")


class FindingsResult(PanelReadingResult, PanelResult):
    """A panel's ruling, with each parsed finding."""

    finding_format: Annotated[str, Term("findingFormat")]
    parsed: Annotated[tuple[ParsedFinding, ...], Term("parsedFinding", key="parsed")]
    finding_count: Annotated[int, Term("findingCount")]
    valid_count: Annotated[int, Term("validCount")]
    family_count: Annotated[int, Term("familyCount")]
    panel_agrees: Annotated[bool, Term("panelAgrees")]
    """Whether there are two or more findings, all valid, with one verdict and one signature."""
    divergences: Annotated[tuple[Divergence, ...], Term("divergence", key="divergences")]
    defects: Annotated[tuple[Defect, ...], Term("advisedDefect", key="defects")] = ()

    def explain(self) -> Iterator[str]:
        """Yield the unmet requirements, the invalid findings and the divergent clauses."""
        yield from super().explain()
        yield from explain_invalid(self.parsed)
        for divergence in self.divergences:
            yield f"clause {divergence.clause} divides the seats:"
            for seat_group in divergence.seat_groups:
                seats, evaluation = ", ".join(sorted(seat_group.seats)), seat_group.evaluation
                evidence = sorted(evaluation.evidence)
                yield f"  {seats}: {evaluation.trigger_state}, {evaluation.disposition}, on {evidence}"

    def cause(self, reading: Findings) -> str:
        """Return the reason for the ruling."""
        return describe_ruling(self)

    def tables(self, reading: Findings, name: str) -> Iterator[StoryTable]:
        """Yield the tables of findings and divergences."""
        return build_finding_tables(self, reading, name)

    def votes(self, reading: Findings) -> Iterator[tuple[str, Outcome]]:
        """Yield each seat's verdict."""
        return ((finding.by or "", finding.outcome) for finding in self.parsed)

    def panel_outcome(self) -> PanelOutcome | None:
        """Return each finding's validity and whether the panel agrees, or None if there are no findings."""
        replies = tuple((finding.prompt_version, finding.valid) for finding in self.parsed)
        return PanelOutcome(replies, self.panel_agrees) if replies else None


def describe_ruling(result: FindingsResult) -> str:
    """Describe the first unmet requirement or, if all are met, the unanimous verdict."""
    panel = f"the panel of {format_count(result.finding_count, 'seat')}"
    match next(iter(result.unmet), None):
        case None:
            verb = _VERDICT_VERBS[result.parsed[0].verdict or ""]
            return f"{panel} is of one mind ({verb}), for the same reasons on every clause"
        case "enough_findings":
            return f"the panel has too few findings ({result.finding_count:,})"
        case "enough_families":
            return f"{panel} comes from too few model families ({result.family_count:,})"
        case "one_reply_each":
            return "a seat on the panel answered twice"
        case "all_valid":
            return describe_invalid_replies(result.parsed)
        case "same_verdict":
            seats_by_verdict = {
                verdict: [finding.by or "" for finding in result.parsed if finding.verdict == verdict]
                for verdict in _VERDICT_VERBS
            }
            verdict_summary = "; ".join(
                f"{join_names(names, 3)}: {_VERDICT_VERBS[verdict]}"
                for verdict, names in seats_by_verdict.items()
                if names
            )
            return f"the seats on the panel reach different verdicts ({verdict_summary})"
        case "same_signature":
            extra_count = len(result.divergences) - 1
            suffix = f", and they differ on {format_count(extra_count, 'more clause')}" if extra_count else ""
            divergence = _describe_divergence(result.divergences[0])
            return f"the seats on the panel agree on the verdict, but {divergence}{suffix}"
    return "the seats on the panel affirm, but their own reading of the clauses does not bear that out"


def _describe_divergence(divergence: Divergence) -> str:
    """Describe how the smallest seat group of `divergence` differs from the largest."""
    minority, *_, majority = sorted(divergence.seat_groups, key=lambda seat_group: len(seat_group.seats))
    minority_names, majority_names = (
        join_names(sorted(seat_group.seats), 3) for seat_group in (minority, majority)
    )
    clause, evaluation = f"clause {truncate_text(divergence.clause)}", minority.evaluation
    if _format_trigger(minority) != _format_trigger(majority):
        return (
            f"{minority_names} read {clause} as {_format_trigger(minority)} "
            f"and {majority_names} as {_format_trigger(majority)}"
        )
    verb = "cleared" if evaluation.trigger_state == "not_triggered" else "decided"
    return (
        f"{minority_names} {verb} {clause} on other evidence ({_format_evidence(minority)}) "
        f"than {majority_names} ({_format_evidence(majority)})"
    )


def _format_trigger(seat_group: SeatGroup) -> str:
    return f"{format_identifier(seat_group.evaluation.trigger_state)} ({seat_group.evaluation.disposition})"


def _format_evidence(seat_group: SeatGroup) -> str:
    return join_names(sorted(seat_group.evaluation.evidence), 3) or "none"


def build_finding_tables(result: FindingsResult, reading: Findings, name: str) -> Iterator[StoryTable]:
    """Yield the tables of findings, divergences, requirements and advice."""
    texts = {"question": reading.question, "ruleset": reading.ruleset, "artifact": reading.artifact}
    summary_rows = [(key, normalize_prose(text)) for key, text in texts.items() if text]
    summary_rows.append(("findings", f"{result.valid_count:,} valid of {result.finding_count:,}"))
    seat_definition = "A seat is one model's place on the panel, and its finding is its reply."
    yield build_table(
        f"Findings behind {name}: {result.value}",
        (),
        summary_rows,
        seat_definition,
        FAMILY_DEFINITION,
        layout="wide",
    )
    seat_rows = (
        (
            finding.seat,
            finding.family,
            build_reply_cell(parsed_finding.verdict, parsed_finding),
            "\n".join(map(_format_evaluation, parsed_finding.evaluations)),
            normalize_prose(extract_reasoning(finding.text or "") or finding.text),
        )
        for finding, parsed_finding in zip(reading.findings, result.parsed, strict=True)
    )
    yield build_table(
        "Seats",
        ("seat", "family", "verdict", "signature", "reasoning"),
        seat_rows,
        "A signature is how a seat reached its verdict: for each clause of the ruleset, whether it was "
        "triggered, which way it counts, and on what evidence. The seats' signatures must be the same.",
        layout="wide",
    )
    divergence_rows = (
        (
            divergence.clause,
            join_names(sorted(seat_group.seats), len(seat_group.seats)),
            format_identifier(seat_group.evaluation.trigger_state),
            seat_group.evaluation.disposition,
            ", ".join(sorted(seat_group.evaluation.evidence)) or "none",
        )
        for divergence in result.divergences
        for seat_group in divergence.seat_groups
    )
    yield build_table(
        "Where the seats diverge",
        ("clause", "seats", "trigger", "disposition", "evidence"),
        divergence_rows,
        layout="wide",
    )
    yield build_requirements_table(result)
    advice_rows = (
        (
            defect.severity,
            format_identifier(defect.kind),
            normalize_prose(defect.words),
            normalize_prose(defect.fix),
        )
        for defect in result.defects
    )
    header = ("severity", "defect", "words", "fix")
    yield build_table("Advice on the ruleset, which decides nothing", header, advice_rows, layout="wide")
    reply_rows = ((finding.seat, normalize_prose(finding.text)) for finding in reading.findings)
    yield build_table("The seats' replies in full", (), reply_rows, layout="folded")


def _format_evaluation(evaluation: ClauseEvaluation) -> str:
    evidence = ", ".join(sorted(evaluation.evidence)) or "no evidence"
    trigger_state = format_identifier(evaluation.trigger_state)
    return f"{evaluation.clause}: {trigger_state}, {evaluation.disposition}, on {evidence}"
