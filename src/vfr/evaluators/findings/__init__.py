"""The `findings` evaluator: maps models' derivations to APPROVE, NEGATE, NO_ACTION or ESCALATE."""

from vfr.evaluators.findings.assessment import ParsedFinding
from vfr.evaluators.findings.evaluator import FindingsSettings, FindingsVariable
from vfr.evaluators.findings.input import SeatFinding
from vfr.evaluators.findings.parser import FINDING_FORMAT, LABELS, VERDICTS, FindingParseResult, parse_finding
from vfr.evaluators.findings.reading import Findings
from vfr.evaluators.findings.result import FindingsResult
from vfr.evaluators.findings.signature import DISPOSITIONS, TRIGGER_STATES, ClauseEvaluation

__all__ = [
    "DISPOSITIONS",
    "FINDING_FORMAT",
    "LABELS",
    "TRIGGER_STATES",
    "VERDICTS",
    "ClauseEvaluation",
    "FindingParseResult",
    "Findings",
    "FindingsResult",
    "FindingsSettings",
    "FindingsVariable",
    "ParsedFinding",
    "SeatFinding",
    "parse_finding",
]
