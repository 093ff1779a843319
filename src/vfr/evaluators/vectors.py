"""Recorded vectors, their basis, and their cosines."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import isqrt, lcm
from operator import mul
from typing import Annotated, Any, NamedTuple

from pydantic import Field, PlainValidator, WithJsonSchema

from vfr.core.arithmetic import round_half_even
from vfr.core.model import Model, Name, Term
from vfr.evaluators.evidence import RawScalar, to_raw_scalar
from vfr.evaluators.irrational import SCALE

MAX_DIMENSIONS = 65_536


class Basis(Model):
    """The embedding space of a vector. Vectors are compared only if every field is equal."""

    rdf_class = "Basis"

    model: Annotated[Name, Term("embeddingModel", key="model")]
    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS), Term("dimensions")]
    revision: Annotated[Name | None, Term("modelRevision", key="revision")] = None
    preprocessing: Annotated[Name | None, Term("preprocessing")] = None
    normalization: Annotated[Name | None, Term("normalization")] = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self if value is not None)


def _parse_vector(value: Any) -> tuple[RawScalar, ...]:
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple):
        raise ValueError("must be a list of numbers")
    if len(items) > MAX_DIMENSIONS:
        raise ValueError(f"has over {MAX_DIMENSIONS:,} dimensions")
    return tuple(map(to_raw_scalar, items))


Vector = Annotated[tuple[RawScalar, ...], PlainValidator(_parse_vector), WithJsonSchema({"type": "array"})]
type Direction = list[int]
"""A vector with norm SCALE. Integer sums are exact, so the order of summation does not matter."""


class ScaledVector(NamedTuple):
    """A vector as integer numerators over a common denominator."""

    numerators: list[int]
    denominator: int

    def compute_dot_product(self, other: ScaledVector) -> Fraction:
        """Compute the exact dot product."""
        return Fraction(
            _compute_dot_product(self.numerators, other.numerators), self.denominator * other.denominator
        )


def to_scaled_vector(vector: Vector | None, dimensions: int) -> ScaledVector | None:
    """Convert `vector`, or return None unless it has exactly `dimensions` finite numbers."""
    ratios = [number.as_integer_ratio() for number in vector or () if isinstance(number, Decimal)]
    if not len(ratios) == len(vector or ()) == dimensions:
        return None
    common_denominator = lcm(*{denominator for _, denominator in ratios})
    numerators = [numerator * (common_denominator // denominator) for numerator, denominator in ratios]
    return ScaledVector(numerators, common_denominator)


def to_direction(vector: Vector | None, dimensions: int) -> Direction | None:
    """Normalize `vector`, or return None if it is missing, zero, non-finite or of the wrong size."""
    scaled_vector = to_scaled_vector(vector, dimensions)
    if scaled_vector is None or not any(scaled_vector.numerators):
        return None
    squared_scale = SCALE**2
    length = isqrt(_compute_dot_product(scaled_vector.numerators, scaled_vector.numerators) * squared_scale)
    return [number * squared_scale // length for number in scaled_vector.numerators]


def compute_mean_cosine(directions: Sequence[Direction | None]) -> Decimal | None:
    """Return the mean cosine over all pairs, or None if a direction is missing or there are under two."""
    valid_directions = [direction for direction in directions if direction]
    if len(valid_directions) < max(2, len(directions)):
        return None
    # The squared sum includes every pair twice, and each vector once with itself.
    sum_vector = [sum(column) for column in zip(*valid_directions, strict=True)]
    pair_count = len(valid_directions) * (len(valid_directions) - 1)
    return round_half_even(
        (Fraction(_compute_dot_product(sum_vector, sum_vector), SCALE**2) - len(valid_directions))
        / pair_count
    )


def _compute_dot_product(left: list[int], right: list[int]) -> int:
    return sum(map(mul, left, right, strict=True))
