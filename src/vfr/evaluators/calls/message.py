"""The text of a finished message, without the model's reasoning."""

import re
from typing import Any

from vfr.core import exact_json
from vfr.evaluators.calls import causes
from vfr.evaluators.calls.causes import UnusableReplyError

# OpenAI's finish reasons, and those of servers that are only partly compatible with its API.
_STOP_REASONS = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_TOOL_CALL_REASONS = ("tool_calls", "function_call", "tool_use")
_TRUNCATION_REASONS = ("length", "max_tokens", "max_output_tokens", "model_length")
_REASONING_PART_TYPES = ("thinking", "reasoning", "redacted_thinking")

_TAG_NAME = "(?:think|thinking|thought|reasoning|seed:think)"
_OPENING_TAG = re.compile(rf"\s*[<\[◁]({_TAG_NAME})[>\]▷]", re.I)
_CLOSING_TAG = re.compile(rf"[<\[◁]/({_TAG_NAME})[>\]▷]", re.I)
REASONING_TAG = re.compile(rf"[<\[◁]/?{_TAG_NAME}[>\]▷]", re.I)
_REPLY_START = re.compile(r"\s*(\{|```)|.*?^REASONING:", re.DOTALL | re.MULTILINE)


def extract_message_text(choice: dict[str, Any], *, allow_tool_call: bool) -> str:
    """Return the text after the reasoning, then any tool call's arguments. Raises UnusableReplyError."""
    message = choice["message"]
    tool_calls = _to_list(message.get("tool_calls") or message.get("function_call"))
    parts = _to_list(message.get("content"))
    # A gateway returns the provider's native finish reason as well as the normalized one.
    finish_reason, native_finish_reason = (
        str(choice.get(key)).lower() for key in ("finish_reason", "native_finish_reason")
    )
    if (
        message.get("refusal")
        or "refusal" in map(_get_part_type, parts)
        or finish_reason in ("content_filter", "refusal")
    ):
        raise UnusableReplyError(causes.MODEL_REFUSED())
    if finish_reason in _TRUNCATION_REASONS or native_finish_reason in _TRUNCATION_REASONS:
        raise UnusableReplyError(causes.REPLY_WAS_CUT_OFF())
    if not (finish_reason in _STOP_REASONS or (tool_calls and finish_reason in _TOOL_CALL_REASONS)):
        raise UnusableReplyError(causes.REPLY_IS_UNFINISHED())
    if tool_calls and not allow_tool_call:
        raise UnusableReplyError(causes.REPLY_HAS_NO_TEXT())
    if len(tool_calls) > 1:
        raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())
    content = "".join(map(_get_part_text, parts)).removeprefix("\ufeff")
    text = "\n".join([_strip_reasoning(content), *map(_get_tool_arguments, tool_calls)])
    if not text.strip():
        raise UnusableReplyError(causes.REPLY_HAS_NO_TEXT())
    return text


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _get_part_type(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _get_part_text(part: Any) -> str:
    match part:
        case {"thought": True}:
            return ""
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
    if _get_part_type(part) in _REASONING_PART_TYPES:
        return ""
    raise UnusableReplyError(causes.REPLY_HAS_NO_TEXT())


def _get_tool_arguments(tool_call: Any) -> str:
    match tool_call:
        case {"function": {"arguments": arguments}} | {"arguments": arguments}:
            try:
                return arguments if isinstance(arguments, str) else exact_json.dump_json(arguments)
            except ValueError:
                pass
    raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())


def _strip_reasoning(text: str) -> str:
    opening_tag, closing_tag = _OPENING_TAG.match(text), _CLOSING_TAG.search(text)
    if opening_tag and not (closing_tag and closing_tag[1].lower() == opening_tag[1].lower()):
        raise UnusableReplyError(causes.REASONING_IS_NOT_CLOSED())
    if not closing_tag:
        return text
    # Some chat templates emit the opening tag themselves, so the reply contains only the closing tag.
    prefix, suffix = text[: closing_tag.start()], text[closing_tag.end() :]
    if not opening_tag and (REASONING_TAG.search(prefix) or _REPLY_START.match(prefix)):
        return text
    if _OPENING_TAG.match(suffix):
        raise UnusableReplyError(causes.REASONING_IS_NOT_CLOSED())
    return suffix.lstrip()
