"""Parse server failures: an error status, or an error in the body of a 200 response."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

# The `finish_reason` values that gateways and DeepSeek use for an outage.
_OUTAGE_FINISH_REASONS = ("error", "network_error", "insufficient_system_resource")
# Matches the `type`, `code` or `status` of a non-retryable error that has no numeric status.
_PERMANENT_ERROR = re.compile(
    "invalid|unsupported|auth|permission|not_found|content_filter|context_length", re.I
)
_SECONDS_PER_UNIT = frozendict[str, float](ms=0.001, mil=0.001, s=1, m=60, h=3600)
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,12})?"
_DURATION_PART = rf"({_NUMBER}) ?(ms|mil|s|m|h)[a-z]*"
# "Please try again in 1m6.2s", "retry after 6 seconds", and Google's "retryDelay": "17s", maybe quoted twice.
_DELAY_IN_MESSAGE = re.compile(
    rf'(?:(?:try again|retry) (?:in|after) |retry_?delay[\\" :]+)((?:{_DURATION_PART} ?){{1,4}})', re.I
)
_DELAY_IN_FIELD = re.compile(rf'retry[_-]?after[_-]?(ms|seconds)?\\?"[\\" :]+({_NUMBER})', re.I)


class ServerFailure(NamedTuple):
    """A response that contains a server error instead of a model's reply."""

    status: int
    """The HTTP status or, for an error in a 200 response, the status inferred from the error."""
    body: str

    @property
    def is_transient(self) -> bool:
        """Whether a retry may succeed. An exhausted quota is also a 429, but is permanent."""
        is_retryable_status = self.status in (408, 429) or (self.status >= 500 and self.status != 501)
        return is_retryable_status and "insufficient_quota" not in self.body

    def get_retry_delay(self, headers: Mapping[str, str]) -> float:
        """Return the longest delay in seconds that `headers` or the body requests, or 0."""
        return max([0, *_iter_header_delays(headers), *_iter_body_delays(self.body)])


def parse_server_failure(status: int, body: str) -> ServerFailure | None:
    """Return the failure that a response reports, or None if it contains a reply, even an unusable one."""
    if not 200 <= status < 300:
        return ServerFailure(status, body)
    try:
        # A gateway sends its status early and pads with whitespace while it waits, so `body` can be blank.
        data = json.loads(body.removeprefix("\ufeff").strip() or "{}")
    except ValueError, RecursionError:
        return ServerFailure(status, body)  # such as a proxy's sign-in page
    match data:
        case {"error": error} | [{"error": error}] if error:
            return ServerFailure(_infer_status(error), body)
        case {"choices": [{"error": error}, *_]} if error:
            return ServerFailure(_infer_status(error), body)
        case {"choices": [{"finish_reason": finish_reason}, *_]} if finish_reason in _OUTAGE_FINISH_REASONS:
            return ServerFailure(502, body)
        case {"choices": [_, *_]}:
            return None
    return ServerFailure(_infer_status(data), body)


def _infer_status(error: Any) -> int:
    """Infer an HTTP status. An unknown error is an outage: there was no answer for a retry to replace."""
    fields = error if isinstance(error, dict) else {"type": error}
    labels = [str(fields.get(key)) for key in ("code", "status", "status_code", "type")]
    if statuses := [int(label) for label in labels if re.fullmatch("[45][0-9][0-9]", label)]:
        return statuses[0]
    return 400 if any(map(_PERMANENT_ERROR.search, labels)) else 502


def _iter_header_delays(headers: Mapping[str, str]) -> Iterator[float]:
    """Yield the delay in seconds. Retry-After is seconds or a date. OpenAI's Retry-After-Ms overrides it."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            yield float(headers[name]) * unit
            return
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        yield date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()


def _iter_body_delays(body: str) -> Iterator[float]:
    for match in _DELAY_IN_MESSAGE.finditer(body):
        yield sum(
            float(number) * _SECONDS_PER_UNIT[unit]
            for number, unit in re.findall(_DURATION_PART, match[1].lower())
        )
    for unit, number in _DELAY_IN_FIELD.findall(body):
        yield float(number) * _SECONDS_PER_UNIT.get(unit.lower(), 1)
