"""JSON with exact decimal numbers and no duplicate keys."""

import json
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from json.encoder import encode_basestring
from typing import Any

from vfr.core import limits
from vfr.core.arithmetic import as_decimal
from vfr.core.formatting import format_decimal, format_truncated

_DEPTH_ERROR_MESSAGE = f"is nested over {limits.MAX_NESTING_DEPTH} levels deep"


def parse_json(text: str) -> Any:
    """Parse `text`. Raises ValueError, which is a json.JSONDecodeError for invalid syntax."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_DEPTH_ERROR_MESSAGE) from None
    except InvalidOperation:
        raise ValueError("contains a number whose exponent is too large") from None
    except ValueError as error:
        if "int_max_str_digits" in str(error):
            raise ValueError(f"contains a number with over {limits.MAX_DIGITS} digits") from None
        raise


def parse_json_prefix(text: str, start: int) -> tuple[Any, int]:
    """Parse the value at offset `start` of `text`. Return it and its end offset, or raise ValueError."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError, InvalidOperation:
        raise ValueError("is nested too deeply, or contains a number that is too large") from None


def dump_json(value: object, depth: int = 0) -> str:
    """Serialize `value` as compact JSON. Raises ValueError if it is not serializable."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else "true" if value else "false"
    if isinstance(value, str):
        return encode_basestring(value)
    if depth > limits.MAX_NESTING_DEPTH:
        raise ValueError(_DEPTH_ERROR_MESSAGE)
    if isinstance(value, list | tuple):
        return f"[{','.join([dump_json(item, depth + 1) for item in value])}]"
    if isinstance(value, Mapping):
        members = (
            f"{encode_basestring(str(key))}:{dump_json(item, depth + 1)}" for key, item in value.items()
        )
        return f"{{{','.join(members)}}}"
    if hasattr(value, "tolist"):
        return dump_json(value.tolist(), depth + 1)
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        return encode_basestring(str(Decimal(value)))
    if not hasattr(value, "as_integer_ratio"):
        raise ValueError(f"contains a {type(value).__name__}, which is not JSON")
    return format_decimal(as_decimal(value))


def dump_validated_json(value: object) -> str:
    """Serialize a model's field, which contains no float. Faster than `dump_json` if it has no Decimal."""
    try:
        return _ENCODER.encode(value)
    except TypeError:
        return dump_json(value)


def get_member_values(text: str, key: str) -> list[object]:
    """Return every value of `key` in the third-party JSON object `text`, which may have duplicate keys.

    A list, an object or a value over the parser's limits is returned as `...`, which equals no reading.
    """
    try:
        pairs = _parse_members(text)
    except RecursionError, InvalidOperation:
        return [...]
    return [... if isinstance(value, list | tuple) else value for name, value in pairs if name == key]


def get_member_keys(text: str) -> set[str]:
    """Return the keys of the JSON object `text`, or an empty set if it cannot be parsed."""
    try:
        return {name for name, _ in _parse_members(text)}
    except RecursionError, InvalidOperation:
        return set()


def _parse_members(text: str) -> Any:
    text = text.removeprefix("\ufeff")
    try:
        return _MEMBER_DECODER.decode(text) if text.lstrip().startswith("{") else ()
    except ValueError:
        return ()


def build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from pairs. Raises ValueError if a key appears twice."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {format_truncated(key)} appears twice")
        mapping[key] = value
    return mapping


_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=build_unique_dict)
_MEMBER_DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_int=Decimal, parse_constant=Decimal, object_pairs_hook=tuple
)
