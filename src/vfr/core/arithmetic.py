"""Exact arithmetic: decimal literals as `Decimal`, and ratios as `Fraction`."""

from decimal import Decimal
from fractions import Fraction
from numbers import Real

from vfr.core import limits
from vfr.core.formatting import format_decimal, format_truncated

ExactNumber = Decimal | Fraction
ReadingValue = bool | Decimal | Fraction | str
"""The type of a reading's value."""


def as_decimal(number: object) -> Decimal:
    """Convert `number` to the decimal that it prints as, so the float 0.1 is exactly one tenth."""
    if isinstance(number, bool) or not isinstance(number, Decimal | int | float | Real):
        raise ValueError(f"must be a number, not {format_truncated(number)}")
    if isinstance(number, Fraction):
        decimal = round_half_even(number, limits.MAX_DIGITS)
        if decimal != number:
            raise ValueError(f"{number} is not a decimal: round it")
        return Decimal(format_decimal(decimal))
    decimal = Decimal(number if isinstance(number, Decimal | int) else str(number))
    if not decimal.is_finite():
        raise ValueError(f"must be a finite number, not {number}")
    if decimal.adjusted() > limits.MAX_DIGITS or count_decimal_places(decimal) > limits.MAX_DIGITS:
        raise ValueError(f"has over {limits.MAX_DIGITS} digits before or after the point")
    return decimal


def count_decimal_places(number: Decimal) -> int:
    """Return the number of digits after the decimal point in `number`."""
    return -int(number.as_tuple().exponent)


def round_half_even(number: ExactNumber | float, digits: int = 12) -> Decimal:
    """Round half to even, independently of the decimal context. 12 `digits` suit logarithms and roots."""
    numerator, denominator = number.as_integer_ratio()
    quotient, remainder = divmod(numerator * 10**digits, denominator)
    return Decimal(f"{quotient + (2 * remainder + quotient % 2 > denominator)}e-{digits}")


def is_strictly_equal(left: object, right: object) -> bool:
    """Return whether `left` equals `right`, treating a boolean as different from any number."""
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def is_approximation(decimal: Decimal, exact: ExactNumber) -> bool:
    """Return whether `decimal` is within 1e-9 of `exact`, or is `exact` rounded to 3 or more digits."""
    rounding_tolerance = Fraction(1, 2 * 10 ** max(3, count_decimal_places(decimal)))
    return abs(Fraction(decimal) - Fraction(exact)) <= max(Fraction(1, 10**9), rounding_tolerance)
