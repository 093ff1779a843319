"""Format 2 accepts reasoning and prose around a reply, and rejects a truncated prompt."""

from collections.abc import Sequence
from typing import Any

from vfr.evaluators.calls import OracleCall, ReplyParser
from vfr.evaluators.calls.reply import make_server_error_cause
lazy from vfr.evaluators.calls import ReplyShape, UnusableReplyError, causes, message, objects, prompt_size
lazy from vfr.evaluators.calls.response import get_single_choice
lazy from vfr.evaluators.format_2.families import resolve_families


class Format2ReplyParser(ReplyParser):
    """The reply parser of Track format 2."""

    def parse_completion(self, call: OracleCall, body: dict[str, Any]) -> str:
        """Return the text after any reasoning. Raises UnusableReplyError, also for a truncated prompt."""
        if (choice := get_single_choice(body)) is None:
            is_error = body.get("error")
            raise UnusableReplyError(
                make_server_error_cause(call) if is_error else causes.RESPONSE_IS_NOT_A_COMPLETION()
            )
        prompt_size.require_untruncated_prompt(call.request, body.get("usage"))
        return message.extract_message_text(choice, allow_tool_call=call.task != "finding")

    def parse_object(self, text: str, shape: ReplyShape) -> dict[str, Any]:
        """Return the members of the only object in `text`, ignoring prose. Raises UnusableReplyError."""
        return objects.extract_json_object(text, shape)

    def select_members(self, nested_object: dict[str, Any], shape: ReplyShape) -> dict[str, Any]:
        """Select the keys of `shape`, ignoring letter case and extra keys. Raises UnusableReplyError."""
        return objects.select_members(nested_object, shape)

    def resolve_families(self, calls: Sequence[OracleCall]) -> list[str]:
        """Return the family of each call, merging families that share a model."""
        return resolve_families(calls)
