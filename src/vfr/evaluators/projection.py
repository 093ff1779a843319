"""The `projection` evaluator: the projection of a vector onto a direction that the policy defines."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Self

from pydantic import model_validator

from vfr.core import limits
from vfr.core.arithmetic import round_half_even
from vfr.core.causes import CauseKind
from vfr.core.display import format_rounded
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_decimal, format_value
from vfr.core.model import Model, Number, Term
from vfr.evaluators.base import Domain, Evaluator, Extraction, Reading, Result
from vfr.evaluators.irrational import compute_angle_degrees, compute_square_root
from vfr.evaluators.vectors import Basis, Vector, to_scaled_vector

BASIS_DIFFERS_FROM_POLICY = CauseKind("BasisDiffersFromPolicy", "the vector's basis is not the policy's")
VECTOR_IS_UNUSABLE = CauseKind("VectorIsUnusable", "the vector is not {dimensions} finite numbers")


def _contains_text(vector: Vector) -> bool:
    return any(isinstance(item, str) for item in vector)


class Observation(Reading):
    """A vector of numbers, and its basis."""

    keyword = "vector"

    basis: Annotated[Basis, Term("basis")]
    vector: Annotated[Vector | None, Term("vector", json=True, evidence=_contains_text)]


class ProjectionSettings(Model):
    """The basis, and the weights that define a direction in it."""

    rdf_class = "ProjectionSettings"

    basis: Annotated[Basis, Term("basis")]
    weights: Annotated[tuple[Number, ...], Term("weightVector", key="weights", json=True)]

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if len(self.weights) != self.basis.dimensions:
            reason = f"has {len(self.weights)} numbers, but the basis has {self.basis.dimensions} dimensions"
            raise InvalidFieldError(reason, ("weights",))
        if not any(self.weights):
            raise InvalidFieldError("are all 0, so every value would be 0", ("weights",))
        return self


class ProjectionResult(Result):
    """The projection, with the norms and the angle that determine it."""

    magnitude: Annotated[Decimal | None, Term("magnitude")] = None
    weight_norm: Annotated[Decimal | None, Term("weightNorm")] = None
    cosine: Annotated[Decimal | None, Term("cosine")] = None
    angle: Annotated[Decimal | None, Term("angleInDegrees")] = None

    def explain(self) -> Iterator[str]:
        """Yield the vector's magnitude, and its angle to the weights."""
        if self.angle is not None:
            magnitude, angle = format_value(self.magnitude), format_value(self.angle)
            yield f"magnitude {magnitude}, at {angle} degrees to the weights"

    def cause(self, reading: Observation) -> str:
        """Describe the vector's magnitude and angle."""
        if self.angle is None:
            return ""
        length, angle = format_rounded(self.magnitude), format_rounded(self.angle)
        return f"the vector's length is {length}, at {angle} degrees to the direction that the policy watches"


class ProjectionVariable(Evaluator[Observation]):
    """A variable whose value is the dot product of a vector and the policy's weights."""

    rdf_class = "ProjectionVariable"
    keyword = "projection"
    input = Observation

    projection: Annotated[ProjectionSettings, Term("projectionSettings", key="projection")]

    @property
    def domain(self) -> Domain:
        """The numeric domain."""
        return Domain("number")

    def evaluate(self, reading: Observation, extracted: Extraction) -> ProjectionResult:
        """Project the vector. The result is unknown if the vector is invalid or has a different basis."""
        basis = self.projection.basis
        if reading.basis != basis:
            return ProjectionResult(unknown=BASIS_DIFFERS_FROM_POLICY())
        vector, weights = (
            to_scaled_vector(reading.vector, basis.dimensions),
            to_scaled_vector(self.projection.weights, basis.dimensions),
        )
        if vector is None or weights is None:
            return ProjectionResult(unknown=VECTOR_IS_UNUSABLE(dimensions=basis.dimensions))
        dot_product, squared_magnitude, squared_weight_norm = (
            weights.compute_dot_product(vector),
            vector.compute_dot_product(vector),
            weights.compute_dot_product(weights),
        )
        cosine = None
        if squared_magnitude:
            cosine = compute_square_root(dot_product**2 / (squared_magnitude * squared_weight_norm)) * (
                1 if dot_product > 0 else -1
            )
        return ProjectionResult(
            # The product has at most this many decimal places, so rounding is lossless.
            value=Decimal(format_decimal(round_half_even(dot_product, 2 * limits.MAX_DIGITS))),
            magnitude=round_half_even(compute_square_root(squared_magnitude)),
            weight_norm=round_half_even(compute_square_root(squared_weight_norm)),
            cosine=None if cosine is None else round_half_even(cosine),
            angle=None if cosine is None else round_half_even(compute_angle_degrees(cosine)),
        )
