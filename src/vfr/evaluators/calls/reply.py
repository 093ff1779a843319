"""The interface through which evaluators parse a recorded response. Each Track format implements it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from vfr.core.causes import Cause
from vfr.evaluators.calls.model import OracleCall
lazy from vfr.evaluators.calls import causes
lazy from vfr.evaluators.calls.causes import UnusableReplyError
lazy from vfr.evaluators.calls.objects import ReplyShape
lazy from vfr.evaluators.calls.response import parse_body


class ReplyParser(ABC):
    """The rules by which one Track format parses the replies of models."""

    def read_text(self, call: OracleCall) -> str:
        """Return the text of the finished reply to `call`. Raises UnusableReplyError if there is none."""
        if call.error:
            raise UnusableReplyError(causes.CALL_FAILED({"detail": call.error}))
        if not call.succeeded:
            raise UnusableReplyError(
                make_server_error_cause(call) if call.status else causes.RESPONSE_IS_MISSING()
            )
        return self.parse_completion(call, parse_body(call.response))

    def read_object(self, call: OracleCall, shape: ReplyShape) -> dict[str, Any]:
        """Return the members of a reply that is one JSON object of `shape`. Raises UnusableReplyError."""
        return self.parse_object(self.read_text(call), shape)

    @abstractmethod
    def parse_completion(self, call: OracleCall, body: dict[str, Any]) -> str:
        """Return the reply text in `body`, the successful response to `call`. Raises UnusableReplyError."""

    @abstractmethod
    def parse_object(self, text: str, shape: ReplyShape) -> dict[str, Any]:
        """Return the members of the JSON object of `shape` in `text`. Raises UnusableReplyError."""

    @abstractmethod
    def select_members(self, nested_object: dict[str, Any], shape: ReplyShape) -> dict[str, Any]:
        """Return the members of `nested_object` to validate against `shape`. Raises UnusableReplyError."""

    @abstractmethod
    def resolve_families(self, calls: Sequence[OracleCall]) -> list[str]:
        """Return the model family in which each of `calls` is counted."""


def collect_unusable_causes(
    calls: Iterable[OracleCall],
    read_reply: Callable[[OracleCall, ReplyParser], object],
    reply_parser: ReplyParser,
) -> tuple[Cause, ...]:
    """Return a cause, with the 1-based call number, for each call that `read_reply` rejects as unusable."""
    unusable_causes = []
    for call_number, call in enumerate(calls, 1):
        try:
            read_reply(call, reply_parser)
        except UnusableReplyError as error:
            cause = error.cause
            subject = json.dumps(call.fact, ensure_ascii=False) if call.fact else f"the {call.task}"
            arguments = {**cause.arguments, "seat": call.seat, "task": call.task, "call": call_number}
            message = f"{call.seat} gave no answer on {subject}: {cause}"
            unusable_causes.append(Cause(message, cause.term, arguments, {**cause.quotes, "fact": call.fact}))
    return tuple(unusable_causes)


def make_server_error_cause(call: OracleCall) -> Cause:
    """Return the cause for an error response, which quotes its first 200 characters."""
    quotes = {"detail": " ".join((call.response or "")[:200].split())}
    return causes.SERVER_GAVE_AN_ERROR(quotes, status=call.status)
