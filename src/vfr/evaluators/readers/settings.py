"""The policy settings of a `readers` variable."""

from bisect import bisect_left
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vfr.core.arithmetic import round_half_even
from vfr.core.model import Model, Name, Number, Term
from vfr.evaluators.panel import MAX_REPLIES, Count


def _make_range_validator(minimum: int, maximum: int) -> AfterValidator:
    def check_range(number: Decimal) -> Decimal:
        # Limiting the decimal places bounds the size of the exact weights.
        if not minimum <= number <= maximum or round_half_even(number, 18) != number:
            raise ValueError(f"must be from {minimum} to {maximum}, with at most 18 decimal places")
        return number

    return AfterValidator(check_range)


Share = Annotated[Number, _make_range_validator(0, 1)]
Cosine = Annotated[Number, _make_range_validator(-1, 1)]
Worth = Annotated[Number, _make_range_validator(0, MAX_REPLIES)]


class Correction(Model):
    """Pairs of stated and corrected confidence, interpolated linearly."""

    rdf_class = "Correction"

    points: Annotated[tuple[tuple[Share, Share], ...], Term("correctionTable", key="points", json=True)]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if not self.points or self.points[0][0] != 0 or self.points[-1][0] != 1:
            raise ValueError("must go from a stated confidence of 0 to one of 1, as in [[0, 0], [1, 0.8]]")
        if any(x0 >= x1 or y0 > y1 for (x0, y0), (x1, y1) in pairwise(self.points)):
            raise ValueError("must be monotone: stated confidence rises, and the corrected one never falls")
        return self

    def __call__(self, stated_confidence: Decimal) -> Fraction:
        """Correct a stated confidence, by linear interpolation between the table's points."""
        upper_index = bisect_left(self.points, stated_confidence, lo=1, key=lambda point: point[0])
        x0, y0, x1, y1 = map(Fraction, (*self.points[upper_index - 1], *self.points[upper_index]))
        return y0 + (y1 - y0) * (Fraction(stated_confidence) - x0) / (x1 - x0)


def _wrap_points(points: Any) -> Any:
    return {"points": points} if isinstance(points, list | tuple) else points


Table = Annotated[Correction, BeforeValidator(_wrap_points, json_schema_input_type=list[tuple[float, float]])]


class ReadersSettings(Model):
    """The thresholds and weights of a `readers` variable."""

    rdf_class = "ReadersSettings"

    quorum: Annotated[Count, Term("quorum")] = 3
    family_dependence: Annotated[Share, Term("familyDependence")] = Decimal("0.9")
    origin_dependence: Annotated[Share, Term("originDependence")] = Decimal("0.95")
    corrections: Annotated[dict[Name, Table], Term("correction", key="corrections")] = Field(
        default_factory=dict
    )
    off_subject_factor: Annotated[Share, Term("offSubjectFactor")] = Decimal("0.25")
    min_subject_score: Annotated[Cosine | None, Term("minSubjectScore")] = Decimal("0.4")
    min_reason_score: Annotated[Cosine | None, Term("minReasonScore")] = Decimal("0.6")
    min_action_score: Annotated[Cosine | None, Term("minActionScore")] = Decimal("0.7")
    min_direction: Annotated[Share, Term("minDirection")] = Decimal("0.5")
    min_concentration: Annotated[Share, Term("minConcentration")] = Decimal("0.5")
    min_families: Annotated[Count, Term("minFamilies")] = 2
    min_worth: Annotated[Worth, Term("minWorth")] = Decimal(2)
    min_origins: Annotated[Count, Term("minOrigins")] = 2
    min_document_worth: Annotated[Worth, Term("minDocumentWorth")] = Decimal(2)
    min_yes: Annotated[Share, Term("minYes")] = Decimal("0.5")
    block_no: Annotated[Share, Term("blockNo")] = Decimal("0.5")
    block_direction: Annotated[Number, _make_range_validator(-1, 0), Term("blockDirection")] = Decimal("-0.5")
    block_concentration: Annotated[Share, Term("blockConcentration")] = Decimal("0.5")
    require_documents: Annotated[bool, Term("requireDocuments")] = False
    statement_only: Annotated[bool, Term("statementOnly")] = False
