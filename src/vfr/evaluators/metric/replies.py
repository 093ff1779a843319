"""Parse the reply to one call into a cell of the answer matrix."""

from collections.abc import Iterator, Sequence

from vfr.core.causes import CauseKind
from vfr.core.formatting import format_truncated
from vfr.evaluators.calls import (
    OracleCall,
    Question,
    ReplyParser,
    ReplyShape,
    UnusableReplyError,
    iter_call_mismatches,
)
from vfr.evaluators.evidence import to_raw_text
from vfr.evaluators.metric.matrix import ABSENT, Cell

_CELLS_BY_ANSWER: frozendict[str, Cell] = frozendict(agree=True, disagree=False, cannot_tell=None)
FACT_REPLY = ReplyShape(("reason", "answer"), {"answer": tuple(_CELLS_BY_ANSWER)})
ANSWER_IS_MALFORMED = CauseKind(
    "AnswerIsMalformed", f"the answer is not one of {', '.join(_CELLS_BY_ANSWER)}, with a reason in words"
)


def build_fact_questions(facts: Sequence[str]) -> list[Question]:
    """Return a question for each fact."""
    return [Question("fact", {"fact": fact}, fact) for fact in facts]


def read_answer(call: OracleCall, reply_parser: ReplyParser) -> tuple[Cell, str]:
    """Return the answer and the reason in the reply to `call`. Raises UnusableReplyError."""
    match reply_parser.read_object(call, FACT_REPLY):
        case {"answer": str(answer), "reason": str(reason)} if answer in _CELLS_BY_ANSWER:
            return _CELLS_BY_ANSWER[answer], to_raw_text(reason)
    raise UnusableReplyError(ANSWER_IS_MALFORMED())


def read_answer_cell(call: OracleCall, reply_parser: ReplyParser) -> tuple[Cell, str | None]:
    """Return a call's cell and its reason. An unusable reply is an absent answer."""
    try:
        return read_answer(call, reply_parser)
    except UnusableReplyError:
        return ABSENT, None


def iter_contradictions(
    calls: Sequence[OracleCall],
    checkers: Sequence[str],
    facts: Sequence[str],
    answers: Sequence[Sequence[Cell]],
    reasons: Sequence[Sequence[str | None]] | None,
    reply_parser: ReplyParser,
) -> Iterator[str]:
    """Yield a message for each mismatch between `calls` and the `answers` or `reasons`."""
    yield from iter_call_mismatches(calls, checkers, build_fact_questions(facts))
    rows, columns = ({name: index for index, name in enumerate(names)} for names in (facts, checkers))
    for call in calls:
        if call.fact in rows and call.seat in columns:
            row, column = rows[call.fact], columns[call.seat]
            if read_answer_cell(call, reply_parser) != (
                answers[row][column],
                reasons[row][column] if reasons else None,
            ):
                cell = f"{format_truncated(call.seat)} on {format_truncated(call.fact)}"
                yield f"the answer or reason of {cell} differs from its cited reply"
