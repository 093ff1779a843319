"""The canonical form of a JSON document, and JSON Pointers (RFC 6901) into one.

The form is RFC 8785, except that a number keeps every digit instead of being rounded to a double.
"""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from vfr.core import limits
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated

JSON_MEDIA_TYPE = "application/json"
_POINTER = re.compile(r"(/([^/~]|~[01])*+)*+")
ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_PLAIN_FRACTION = re.compile(r"-?[0-9]{1,20}\.[0-9]{0,20}[1-9]")  # common, and already canonical
_MAX_PLAIN_DIGITS = 21  # ECMAScript switches to an exponent above this


def to_canonical_json(document: object) -> str:
    """Serialize `document`. Raises InvalidFieldError, with the path, if it is not JSON or exceeds a limit."""
    serializer = _Serializer()
    serializer.write_value(document, ())
    text = "".join(serializer.parts)
    try:
        byte_count = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidFieldError("contains an unpaired surrogate, which is not a character") from None
    if byte_count > limits.MAX_JSON_BYTES:
        raise _make_size_error()
    return text


def validate_pointer(pointer: str) -> str:
    """Return `pointer`. Raises ValueError unless it is a JSON Pointer to a member."""
    if not (pointer and _POINTER.fullmatch(pointer)):
        raise ValueError(
            f"{format_truncated(pointer)} is not a JSON Pointer, such as /amount or /items/0/price"
        )
    return pointer


def format_pointer(path: Iterable[str | int]) -> str:
    """Return the JSON Pointer of the keys and indexes in `path`."""
    return "".join(f"/{str(token).replace('~', '~0').replace('/', '~1')}" for token in path)


def split_pointer(pointer: str) -> list[str]:
    """Return the unescaped reference tokens of `pointer`."""
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def resolve_pointer(document: Any, pointer: str) -> Any:
    """Return the value at `pointer` in `document`. Raises LookupError if there is none."""
    for token in split_pointer(pointer):
        if isinstance(document, dict):
            document = document[token]
        elif isinstance(document, list) and ARRAY_INDEX.fullmatch(token):
            document = document[int(token)]
        else:
            raise LookupError(pointer)
    return document


class _Serializer:
    """Counts values and characters as it writes, so that an oversized document fails early."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._value_count, self._string_length = 1, 0

    def write_value(self, value: Any, path: tuple[str | int, ...]) -> None:
        if isinstance(value, str):
            self._write_string(value)
        elif value is None or isinstance(value, bool):
            self.parts.append("null" if value is None else "true" if value else "false")
        elif isinstance(value, int | float | Decimal):
            self.parts.append(_format_number(value, path))
        elif len(path) >= limits.MAX_JSON_DEPTH:
            raise InvalidFieldError(f"is nested over {limits.MAX_JSON_DEPTH} levels deep")
        elif isinstance(value, Mapping):
            self._count_values(len(value))
            self._write_object(value, path)
        elif isinstance(value, list | tuple):
            self._count_values(len(value))
            self.parts.append("[")
            for index, item in enumerate(value):
                self.parts.append("," if index else "")
                self.write_value(item, (*path, index))
            self.parts.append("]")
        else:
            raise InvalidFieldError(f"is a {type(value).__name__}, which is not a JSON type", path)

    def _count_values(self, count: int) -> None:
        self._value_count += count
        if self._value_count > limits.MAX_JSON_VALUES:
            raise InvalidFieldError(f"has over {limits.MAX_JSON_VALUES:,} values")

    def _write_object(self, members: Mapping[Any, Any], path: tuple[str | int, ...]) -> None:
        for key in members:
            if not isinstance(key, str):
                raise InvalidFieldError(f"the key {format_truncated(key)} must be a string", path)
        self.parts.append("{")
        for index, key in enumerate(
            sorted(members, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        ):
            self.parts.append("," if index else "")
            self._write_string(key)
            self.parts.append(":")
            self.write_value(members[key], (*path, key))
        self.parts.append("}")

    def _write_string(self, text: str) -> None:
        self._string_length += len(text)
        if self._string_length > limits.MAX_JSON_BYTES:
            raise _make_size_error()
        self.parts.append(encode_basestring(text))


def _make_size_error() -> InvalidFieldError:
    return InvalidFieldError(f"is over {limits.MAX_JSON_BYTES // 2**20} MiB as compact JSON")


def _format_number(number: int | float | Decimal, path: tuple[str | int, ...]) -> str:
    """Lay the exact digits of `number` out as ECMAScript's Number::toString does."""
    if type(number) is int and abs(number) < 10**_MAX_PLAIN_DIGITS:
        return str(number)
    decimal = Decimal(float.__repr__(number) if isinstance(number, float) else number)
    if _PLAIN_FRACTION.fullmatch(text := str(decimal)):
        return text
    if not decimal.is_finite():
        raise InvalidFieldError(f"must be a finite number, not {decimal}", path)
    if not decimal:
        return "0"
    is_negative, digit_values, _ = decimal.as_tuple()
    digits, point = "".join(map(str, digit_values)).rstrip("0"), decimal.adjusted() + 1
    if point > limits.MAX_DIGITS or len(digits) - point > limits.MAX_DIGITS:
        raise InvalidFieldError(f"has over {limits.MAX_DIGITS} digits before or after the point", path)
    if len(digits) <= point <= _MAX_PLAIN_DIGITS:
        text = digits.ljust(point, "0")
    elif 0 < point <= _MAX_PLAIN_DIGITS:
        text = f"{digits[:point]}.{digits[point:]}"
    elif -6 < point <= 0:
        text = f"0.{'0' * -point}{digits}"
    else:
        text = f"{digits[0]}.{digits[1:]}".removesuffix(".") + f"e{point - 1:+}"
    return "-" * is_negative + text
