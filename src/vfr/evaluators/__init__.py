"""Pure functions from recorded input to a reading."""

from collections.abc import Iterator
from typing import Any

from vfr.evaluators.base import Evaluator
lazy from vfr.evaluators.findings import FindingsVariable
lazy from vfr.evaluators.metric import MetricVariable
lazy from vfr.evaluators.projection import ProjectionVariable
lazy from vfr.evaluators.readers import ReadersVariable


def evaluators() -> Iterator[type[Evaluator[Any]]]:
    """Yield each evaluator. It is imported only when iteration reaches it, which shortens start-up."""
    yield MetricVariable
    yield ProjectionVariable
    yield FindingsVariable
    yield ReadersVariable
