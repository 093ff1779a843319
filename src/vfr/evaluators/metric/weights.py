"""The weights of a checker's answers."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from vfr.core.arithmetic import count_decimal_places
from vfr.core.errors import InvalidFieldError
from vfr.core.model import Model, Number, Term

_MAX_DIGITS = 18  # on each side of the decimal point: the precision that SPARQL engines can compare


def _validate_weight(weight: Decimal) -> Decimal:
    if weight < 0:
        raise ValueError("must not be negative: dissent would lower the score")
    if weight.adjusted() >= _MAX_DIGITS or count_decimal_places(weight) > _MAX_DIGITS:
        raise ValueError(f"has over {_MAX_DIGITS} digits before or after the point")
    return weight


class CheckerWeight(Model):
    """The weights of one checker's answers. Agreement has weight 0."""

    rdf_class = "CheckerWeight"

    disagree: Annotated[Number, AfterValidator(_validate_weight), Term("disagreeWeight", key="disagree")]
    cannot_tell: Annotated[
        Number, AfterValidator(_validate_weight), Term("cannotTellWeight", key="cannot_tell")
    ]

    @model_validator(mode="after")
    def _check_weight_order(self) -> Self:
        if self.cannot_tell > self.disagree:
            raise InvalidFieldError("must not be above `disagree`", ("cannot_tell",))
        return self
