"""Roots, logarithms and angles. A platform's maths library may differ in the last bit, so none is used."""

from decimal import ROUND_HALF_EVEN, Context, Decimal, localcontext
from fractions import Fraction
from math import isqrt

_CONTEXT = Context(prec=60, rounding=ROUND_HALF_EVEN, Emin=-999_999, Emax=999_999, clamp=0, traps=[])
SCALE = 10**40


def compute_square_root(square: Fraction | int) -> Fraction:
    """Return the square root of `square`, truncated to 40 decimal places."""
    return Fraction(isqrt(square.numerator * SCALE**2 // square.denominator), SCALE)


def compute_logarithm(number: Fraction | int) -> Fraction:
    """Return the natural logarithm of `number`, to 60 significant digits."""
    with localcontext(_CONTEXT):
        return Fraction(_to_decimal(number).ln())


def compute_angle_degrees(cosine: Fraction) -> Fraction:
    """Return the arccosine of `cosine` in degrees, from 0 to 180."""
    quarter_tangent = compute_square_root((1 - cosine) / 2) / (1 + compute_square_root((1 + cosine) / 2))
    with localcontext(_CONTEXT):
        return Fraction(
            180 * _compute_arctangent(_to_decimal(quarter_tangent)) / _compute_arctangent(Decimal(1))
        )


def _compute_arctangent(tangent: Decimal) -> Decimal:
    for _ in range(3):  # halving the angle brings the tangent under 0.1, so each term adds two digits
        tangent /= 1 + (1 + tangent * tangent).sqrt()
    total, power = Decimal(0), tangent
    for exponent in range(1, 41, 2):
        total += power / exponent
        power *= -tangent * tangent
    return 8 * total


def _to_decimal(number: Fraction | int) -> Decimal:
    return Decimal(number.numerator) / number.denominator
