"""Stances and action readings from the replies to calls. An unusable reply is an invalid one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from vfr.core.causes import CauseKind
from vfr.evaluators.calls import (
    OracleCall,
    Question,
    ReplyParser,
    ReplyShape,
    UnusableReplyError,
)
from vfr.evaluators.readers.input import ANSWERS, STANCES, ActionReply, Stance

STANCE_REPLY = ReplyShape(("reason", "stance", "confidence", "cites"), {"stance": STANCES})
ACTION_REPLY = ReplyShape(("reason", "answer", "confidence"), {"answer": ANSWERS})
REASON_IS_NOT_TEXT = CauseKind("ReasonIsNotText", "the reason is not text")


def build_reader_questions(statement: str, instruction: str | None, action: str | None) -> list[Question]:
    """Return the questions. The stance question omits `action`, so that the action cannot bias it."""
    action_question = Question(
        "action", {"instruction": instruction, "action": action, "statement": statement}
    )
    return [
        Question("stance", {"statement": statement}),
        *([action_question] if instruction or action else []),
    ]


def read_reply(call: OracleCall, reply_parser: ReplyParser) -> dict[str, Any]:
    """Return a reply's members, whose values are validated during evaluation. Raises UnusableReplyError."""
    reply = reply_parser.read_object(call, STANCE_REPLY if call.task == "stance" else ACTION_REPLY)
    if not isinstance(reply["reason"], str):
        raise UnusableReplyError(REASON_IS_NOT_TEXT())
    return reply


def iter_replies[R: (Stance, ActionReply)](
    calls: Sequence[OracleCall], reply_class: type[R], reply_parser: ReplyParser
) -> Iterator[R]:
    """Yield a `reply_class` instance for each call whose task requests one."""
    for call, family in zip(calls, reply_parser.resolve_families(calls), strict=True):
        if call.task == ("stance" if reply_class is Stance else "action"):
            reply = {}
            with suppress(UnusableReplyError):
                reply = read_reply(call, reply_parser)
            yield reply_class.parse(reply | {"reader": call.seat, "family": family})
