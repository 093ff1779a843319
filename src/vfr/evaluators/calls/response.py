"""The parts of a recorded chat completion."""

from typing import Any

from vfr.core import exact_json


def parse_body(payload: str | None) -> dict[str, Any]:
    """Parse a request or response body. Return an empty dict if `payload` is not a JSON object."""
    try:
        body = exact_json.parse_json(payload or "")
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def get_single_choice(body: dict[str, Any]) -> dict[str, Any] | None:
    """Return a response's only choice, or None if it has none, several, or an error."""
    match body:
        case {"choices": [{"message": dict()} as choice]} if not (body.get("error") or choice.get("error")):
            return dict(choice)
    return None


def get_finish_reason(response: str | None) -> str | None:
    """Return the `finish_reason` in `response`, or None."""
    finish_reason = (get_single_choice(parse_body(response)) or {}).get("finish_reason")
    return finish_reason if isinstance(finish_reason, str) and finish_reason.isascii() else None
