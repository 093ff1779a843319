"""Parts of a reading: each seat's raw reply, and the input extracted from it."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from vfr.core.causes import Cause
from vfr.core.model import Model, Name, Term
from vfr.evaluators.calls import ReplyExtraction
from vfr.evaluators.calls.advice import Defect
from vfr.evaluators.evidence import RawText
from vfr.evaluators.findings.signature import DerivationSignature


class SeatFinding(Model):
    """One seat's raw reply."""

    rdf_class = "SeatFinding"

    seat: Annotated[Name, Term("seat")]
    family: Annotated[Name, Term("family")]
    prompt_version: Annotated[Name | None, Term("promptVersion")] = None
    text: Annotated[RawText | None, Term("replyText", evidence=True)] = None


class FindingExtraction(Model):
    """One parsed reply. An invalid reply has causes, and neither a verdict nor evaluations."""

    verdict: Annotated[Literal["AFFIRM", "DENY", "CANNOT_CONCLUDE"] | None, Term("verdict")] = None
    evaluations: Annotated[DerivationSignature, Term("clauseEvaluation")] = ()
    causes: Annotated[tuple[Cause, ...], Term("invalidBecause")] = ()

    @model_validator(mode="after")
    def _check_verdict_or_causes(self) -> Self:
        if not bool(self.verdict) == bool(self.evaluations) != bool(self.causes):
            raise ValueError("must have a verdict with its clause evaluations, or else a cause")
        return self


class FindingsExtraction(ReplyExtraction):
    """Each seat's parsed finding, and the defects reported in the advice."""

    parsed: Annotated[tuple[FindingExtraction, ...], Term("parsedFinding")] = ()
    defects: Annotated[tuple[Defect, ...], Term("advisedDefect")] = ()
