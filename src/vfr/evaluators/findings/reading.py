"""The reading of a `findings` variable, and the extraction of input from its evidence."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from vfr.core.model import MaskFunction, Names, Term, Text
from vfr.evaluators.calls import (
    OracleCall,
    PanelReading,
    Question,
    ReplyParser,
    collect_unusable_causes,
    iter_call_mismatches,
    iter_reply_mismatches,
)
from vfr.evaluators.calls.advice import collect_defects, is_advice_for, read_defects
from vfr.evaluators.findings.input import FindingExtraction, FindingsExtraction, SeatFinding
from vfr.evaluators.findings.parser import parse_finding
from vfr.evaluators.findings.replies import iter_seat_findings
from vfr.evaluators.panel import MAX_REPLIES

MAX_CLAUSES = 1_000
MAX_EVALUATIONS = 100_000  # each is a node of the Track


class Findings(PanelReading):
    """A case, and each seat's raw reply to it."""

    keyword = "findings"
    extraction = FindingsExtraction

    question: Annotated[Text | None, Term("questionText", evidence=True)] = None
    ruleset: Annotated[Text | None, Term("rulesetText", evidence=True)] = None
    artifact: Annotated[Text | None, Term("artifactText", evidence=True)] = None
    clauses: Annotated[Names, Term("clause", key="clauses"), Field(min_length=1, max_length=MAX_CLAUSES)]
    records: Annotated[Names, Term("caseRecord", key="records")] = ()
    findings: Annotated[
        tuple[SeatFinding, ...], Term("finding", key="findings"), Field(max_length=MAX_REPLIES)
    ]
    advice: Annotated[
        tuple[OracleCall, ...], Term("adviceCall", key="advice"), Field(max_length=MAX_REPLIES)
    ] = ()
    """Earlier reviews of the ruleset. They do not affect the ruling."""

    @model_validator(mode="after")
    def _check_evaluation_count(self) -> Self:
        if len(self.clauses) * len(self.findings) > MAX_EVALUATIONS:
            raise ValueError(
                f"the number of findings times the number of clauses exceeds {MAX_EVALUATIONS:,}"
            )
        return self

    def extract(self, variable: str, reply_parser: ReplyParser) -> FindingsExtraction:
        """Parse the findings, and compare them with the cited calls."""
        clauses, records = frozenset(self.clauses), frozenset(self.records)
        parse_results = (parse_finding(finding.text or "", clauses, records) for finding in self.findings)
        contradictions = tuple(iter_contradictions(self, reply_parser))
        return FindingsExtraction(
            contradicted=bool(contradictions),
            contradictions=contradictions,
            unusable_replies=collect_unusable_causes(
                self.calls, lambda call, parser: parser.read_text(call), reply_parser
            )
            + collect_unusable_causes(self.advice, read_defects, reply_parser),
            parsed=tuple(
                FindingExtraction.parse({"verdict": verdict, "evaluations": signature, "causes": causes})
                for verdict, signature, causes in parse_results
            ),
            defects=collect_defects(self.advice, reply_parser),
        )

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Also mask the advice calls."""
        masked_reading = super().with_masked_credentials(mask)
        advice = tuple(call.with_masked_credentials(mask) for call in self.advice)
        return (
            masked_reading if advice == self.advice else masked_reading.model_copy(update={"advice": advice})
        )


def build_finding_question(reading: Findings) -> Question:
    """Return the question that contains the complete case of `reading`."""
    texts = {"question": reading.question, "ruleset": reading.ruleset, "artifact": reading.artifact}
    return Question("finding", texts | {"clauses": list(reading.clauses), "records": list(reading.records)})


def iter_contradictions(reading: Findings, reply_parser: ReplyParser) -> Iterator[str]:
    """Yield a message for each mismatch between the findings and the calls, or the advice and the ruleset."""
    if not all(reading.ruleset and is_advice_for(call, reading.ruleset) for call in reading.advice):
        yield "the advice is not about this ruleset"
    if reading.calls:
        yield from iter_call_mismatches(
            reading.calls, (finding.seat for finding in reading.findings), [build_finding_question(reading)]
        )
        yield from iter_reply_mismatches(
            "finding", reading.findings, iter_seat_findings(reading.calls, reply_parser)
        )
