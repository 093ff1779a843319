"""The statistical bound that a fitted policy records."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator

from vfr.core.model import Model, Number, Term, Text, Time


def _validate_open_fraction(number: Decimal) -> Decimal:
    if not 0 < number < 1:
        raise ValueError("must be above 0 and below 1")
    return number


class Promise(Model):
    """The bound that a policy was fitted to. `calibrate` monitors it. It does not affect decisions."""

    rdf_class = "Promise"

    max_wrongful: Annotated[Number, AfterValidator(_validate_open_fraction), Term("maxWrongful")]
    """The maximum fraction of the runs that should be held but proceed."""
    confidence: Annotated[
        Number, AfterValidator(_validate_open_fraction), Term("promiseConfidence", key="confidence")
    ]
    fitted_until: Annotated[Time, Term("fittedUntil")]
    """The fit used no run that started after this time."""
    evidence: Annotated[Text | None, Term("promiseEvidence", key="evidence")] = None
