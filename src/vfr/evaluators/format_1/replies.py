"""Format 1 parses a reply as plain text, or as exactly one JSON object with exactly the requested keys."""

import re
from collections.abc import Sequence
from typing import Any

from vfr.core import exact_json
from vfr.core.causes import CauseKind
from vfr.evaluators.calls import OracleCall, ReplyParser
lazy from vfr.evaluators.calls import ReplyShape, causes
lazy from vfr.evaluators.calls.causes import UnusableReplyError
lazy from vfr.evaluators.calls.response import get_single_choice

_STOP_REASONS = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_CODE_BLOCK = re.compile(r"```(?:json)?\r?\n(.*)\n```", re.DOTALL)
REPLY_HAS_OTHER_KEYS = CauseKind("ReplyHasOtherKeys", "the reply's keys are not {keys}")


class Format1ReplyParser(ReplyParser):
    """The reply parser of Track format 1."""

    def parse_completion(self, call: OracleCall, body: dict[str, Any]) -> str:
        """Return the full text of a reply that finished normally. Raises UnusableReplyError."""
        if (choice := get_single_choice(body)) is None:
            raise UnusableReplyError(causes.RESPONSE_IS_NOT_A_COMPLETION())
        message, finish_reason = choice["message"], choice.get("finish_reason")
        if message.get("refusal") or finish_reason == "content_filter":
            raise UnusableReplyError(causes.MODEL_REFUSED())
        if finish_reason not in _STOP_REASONS:
            raise UnusableReplyError(
                causes.REPLY_WAS_CUT_OFF() if finish_reason == "length" else causes.REPLY_IS_UNFINISHED()
            )
        text = message.get("content")
        if message.get("tool_calls") or not (isinstance(text, str) and text.strip()):
            raise UnusableReplyError(causes.REPLY_HAS_NO_TEXT())
        return text

    def parse_object(self, text: str, shape: ReplyShape) -> dict[str, Any]:
        """Parse one bare or fenced object with exactly the keys of `shape`. Raises UnusableReplyError."""
        code_block = _CODE_BLOCK.fullmatch(text.strip())
        try:
            value = exact_json.parse_json(code_block[1] if code_block else text.strip())
            exact_json.dump_json(value)  # checks the nesting and digit limits, so that it can be recorded
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())
        if value.keys() != set(shape.keys):
            raise UnusableReplyError(REPLY_HAS_OTHER_KEYS(keys=", ".join(shape.keys)))
        return value

    def select_members(self, nested_object: dict[str, Any], shape: ReplyShape) -> dict[str, Any]:
        """Return `nested_object` unchanged, so that an extra key fails validation."""
        return nested_object

    def resolve_families(self, calls: Sequence[OracleCall]) -> list[str]:
        """Return the family that each call declares."""
        return [call.family for call in calls]
