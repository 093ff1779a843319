"""The case in a request: JSON between two tags, escaped so that it cannot contain the closing tag."""

import json
import re
from collections.abc import Mapping
from typing import Any

from vfr.core import exact_json
from vfr.evaluators.calls.model import OracleCall
from vfr.evaluators.calls.response import parse_body

_OPENING_TAG, _CLOSING_TAG = "<case>\n", "\n</case>"
# Any < that could start a tag, or a chat template's token such as <|im_end|>. `< 500` stays readable.
_MARKUP = re.compile("<(?!=? ?[0-9])|[\x85\u2028\u2029]")


def format_case_message(case: Mapping[str, Any]) -> str:
    """Serialize `case` as the text of a message."""
    text = json.dumps(case, ensure_ascii=False, indent=1)
    return _OPENING_TAG + _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + _CLOSING_TAG


def extract_case(call: OracleCall) -> dict[str, Any] | None:
    """Return the case in the request of `call`, or None if it has none or is for a different model."""
    match parse_body(call.request):
        case {"model": call.model, "messages": [{"role": "system"}, {"role": "user", "content": str(text)}]}:
            return _parse_case_message(text)
    return None


def _parse_case_message(text: str) -> dict[str, Any] | None:
    if not (text.startswith(_OPENING_TAG) and text.endswith(_CLOSING_TAG)):
        return None
    try:
        case = exact_json.parse_json(text[len(_OPENING_TAG) : -len(_CLOSING_TAG)])
    except ValueError:
        return None
    return case if isinstance(case, dict) else None
