"""Fallbacks for optional request parameters that a server rejects. The messages never change."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from vfr.evaluators.calls import OracleCall
from vfr.panel.failures import ServerFailure
from vfr.panel.prompts import BUILT_IN_PROMPT_PREFIX
from vfr.panel.schemas import build_response_format

# OpenAI's reasoning models take only the second name, and some other servers only the first.
ALTERNATE_PARAMETER_NAMES = frozendict(max_tokens="max_completion_tokens", max_completion_tokens="max_tokens")
_SCHEMA_PARAMETER = "response_format"
_SAMPLING_PARAMETERS = ("temperature", "top_p")
_UNSUPPORTED_ERROR = re.compile(
    "unsupported|not support|deprecated|unrecognized|unknown|not permitted|not allowed", re.I
)
_SCHEMA_ERROR = re.compile("response.?format|schema|structured.output|grammar", re.I)
# With `failed_generation` the model did reply, and an invalid reply is never retried.
_UNRELATED_ERROR = re.compile(
    "context.(length|size|window)|content.(filter|policy)|model_not_found|api.key|failed_generation", re.I
)


def serialize_request(request: dict[str, Any]) -> str:
    """Serialize `request` exactly as it is sent and recorded."""
    return json.dumps(request, ensure_ascii=False, separators=(",", ":"))


def remove_parameters(call: OracleCall, rejected_parameters: Collection[str]) -> OracleCall:
    """Return `call` with each of `rejected_parameters` removed, or renamed if it has an alternate name."""
    if not rejected_parameters:
        return call
    request = json.loads(call.request)
    for name in request.keys() & set(rejected_parameters):
        value = request.pop(name)
        if name in ALTERNATE_PARAMETER_NAMES:
            request.setdefault(ALTERNATE_PARAMETER_NAMES[name], value)
    return call.model_copy(update={"request": serialize_request(request)})


def find_rejected_parameter(
    call: OracleCall, rejected_parameters: Collection[str], failure: ServerFailure
) -> str | None:
    """Return another parameter whose removal may resolve `failure`, or None."""
    remaining_parameters = [
        name for name in _list_optional_parameters(call) if name not in rejected_parameters
    ]
    is_bad_request = failure.status in (400, 415, 422, 501)
    if is_bad_request and _UNSUPPORTED_ERROR.search(failure.body):
        mentioned_parameters = [
            name for name in remaining_parameters if name != _SCHEMA_PARAMETER and name in failure.body
        ]
        if mentioned_parameters:
            return min(mentioned_parameters, key=failure.body.index)
    if _SCHEMA_PARAMETER not in remaining_parameters or _UNRELATED_ERROR.search(failure.body):
        return None
    # Servers report an unsupported schema with arbitrary messages, or with none.
    is_schema_error = failure.status in (404, 500) and _SCHEMA_ERROR.search(failure.body)
    return _SCHEMA_PARAMETER if is_bad_request or is_schema_error else None


def is_planned_request(sent_call: OracleCall, planned_call: OracleCall) -> bool:
    """Return whether `sent_call` has the planned request, apart from parameters that may be rejected."""
    with suppress(ValueError, TypeError, LookupError):  # an external Track may contain any request
        request = json.loads(sent_call.request)
        rejected_parameters = [
            name for name in _list_optional_parameters(planned_call) if name not in request
        ]
        expected = json.loads(remove_parameters(planned_call, rejected_parameters).request)
        # A new version of a built-in prompt does not make it a different run.
        if planned_call.prompt.startswith(BUILT_IN_PROMPT_PREFIX):
            expected["messages"][0] = request["messages"][0]
        elif sent_call.prompt_version != planned_call.prompt_version:
            return False
        return bool(request == expected)
    return False


def _list_optional_parameters(call: OracleCall) -> list[str]:
    request = json.loads(call.request)
    names = [name for name in (*ALTERNATE_PARAMETER_NAMES, *_SAMPLING_PARAMETERS) if name in request]
    # A response_format from the panel file is the user's choice, so it is never removed.
    is_built_in_schema = _SCHEMA_PARAMETER in request and request[_SCHEMA_PARAMETER] == build_response_format(
        call.task
    )
    return [*names, _SCHEMA_PARAMETER] if is_built_in_schema else names
