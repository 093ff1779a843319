"""The defects that a model finds in a ruleset. They are advice, and no result depends on them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal, get_args

from vfr.core.causes import CauseKind
from vfr.core.errors import InvalidFieldError
from vfr.core.model import Model, Name, Term
from vfr.evaluators.calls.causes import UnusableReplyError
from vfr.evaluators.calls.model import OracleCall
from vfr.evaluators.calls.objects import ReplyShape
from vfr.evaluators.calls.reply import ReplyParser
from vfr.evaluators.calls.request import extract_case

DefectKind = Literal[
    "necessary_not_sufficient", "undefined_term", "fused_clauses", "mismatched_field", "other"
]
Severity = Literal["critical", "high", "medium", "low"]
DEFECT_IS_MALFORMED = CauseKind(
    "DefectIsMalformed", "a defect is not a kind, a severity, the words, the problem and a fix"
)


class _DefectReply(Model):
    kind: Annotated[DefectKind, Term("defectKind")]
    severity: Annotated[Severity, Term("severity")]
    words: Annotated[Name, Term("quotedWords", evidence=True)]
    problem: Annotated[Name, Term("problem", evidence=True)]
    fix: Annotated[Name, Term("suggestedFix", evidence=True)]


class Defect(_DefectReply):
    """One defect, and the seat that reported it."""

    rdf_class = "Defect"

    seat: Annotated[str, Term("advisedBy")]
    words_found: Annotated[bool, Term("wordsFound")]
    """Whether `words` occurs in the case that was sent to the model, ignoring whitespace."""


_DEFECT_SHAPE = ReplyShape(
    tuple(_DefectReply.model_fields), {"kind": get_args(DefectKind), "severity": get_args(Severity)}
)


def read_defects(call: OracleCall, reply_parser: ReplyParser) -> list[Defect]:
    """Parse the defects in `call`. An invalid reply raises UnusableReplyError, so it never means "none"."""
    entries = reply_parser.read_object(call, ReplyShape(("defects",), {}))["defects"]
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise UnusableReplyError(DEFECT_IS_MALFORMED())
    try:
        replies = [_DefectReply.parse(reply_parser.select_members(entry, _DEFECT_SHAPE)) for entry in entries]
    except InvalidFieldError, UnusableReplyError:
        raise UnusableReplyError(DEFECT_IS_MALFORMED()) from None
    case_texts = [
        _normalize_whitespace(text) for text in (extract_case(call) or {}).values() if isinstance(text, str)
    ]
    return [
        Defect(
            **dict(reply),
            seat=call.seat,
            words_found=any(_normalize_whitespace(reply.words) in text for text in case_texts),
        )
        for reply in replies
    ]


def collect_defects(calls: Iterable[OracleCall], reply_parser: ReplyParser) -> tuple[Defect, ...]:
    """Return the defects of every usable reply, most severe first."""
    defects = []
    for call in calls:
        with suppress(UnusableReplyError):
            defects += read_defects(call, reply_parser)
    return tuple(sorted(defects, key=lambda defect: get_args(Severity).index(defect.severity)))


def is_advice_for(call: OracleCall, ruleset: str) -> bool:
    """Return whether `call` requested advice on `ruleset`, ignoring whitespace."""
    reviewed_ruleset = (extract_case(call) or {}).get("ruleset")
    return (
        call.task == "advice"
        and isinstance(reviewed_ruleset, str)
        and _normalize_whitespace(reviewed_ruleset) == _normalize_whitespace(ruleset)
    )


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split())
