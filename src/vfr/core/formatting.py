"""Format values for messages and Tracks."""

from decimal import Decimal


def format_decimal(number: Decimal) -> str:
    """Format `number` canonically: no exponent, and no trailing zeros."""
    text = format(number, "f")
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def format_value(value: object) -> str:
    """Format `value` for a message."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return format_decimal(value)
    return "nothing" if value is None else str(value)


def format_truncated(value: object) -> str:
    """Format the user-supplied `value` for a message: quoted if it is a string, and at most 80 characters."""
    text = repr(value) if isinstance(value, str) else "null" if value is None else format_value(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
