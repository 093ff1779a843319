"""Field types for raw model output. An invalid value is stored, and validated during evaluation."""

from decimal import Decimal
from numbers import Real
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from vfr.core import exact_json
from vfr.core.arithmetic import as_decimal
from vfr.core.model import ErasedText


def to_raw_text(value: object) -> str:
    """Return a string unchanged, and any other value as JSON. Lone surrogates are escaped."""
    if isinstance(value, ErasedText):
        return value
    text = value if isinstance(value, str) else exact_json.dump_json(value)
    return text.encode(errors="backslashreplace").decode()


def to_raw_scalar(value: object) -> bool | Decimal | str | None:
    """Convert a valid number to Decimal. NaN, lists and other values become text, which is never a number."""
    if value is None or isinstance(value, bool):
        return value
    if not isinstance(value, Decimal | float | Real):
        return to_raw_text(value)
    try:
        return as_decimal(value)
    except ValueError:
        return str(value)


RawText = Annotated[str, PlainValidator(to_raw_text), WithJsonSchema({})]
RawScalar = Annotated[bool | Decimal | str | None, PlainValidator(to_raw_scalar), WithJsonSchema({})]
