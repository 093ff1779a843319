"""The `readers` evaluator: maps models' stances on a statement to Allow, Review or Block."""

from vfr.evaluators.readers.evaluator import ReadersVariable
from vfr.evaluators.readers.input import ActionReply, Embeddings, SourceDocument, Stance
from vfr.evaluators.readers.reading import Stances
from vfr.evaluators.readers.result import ReadersResult
from vfr.evaluators.readers.settings import ReadersSettings

__all__ = [
    "ActionReply",
    "Embeddings",
    "ReadersResult",
    "ReadersSettings",
    "ReadersVariable",
    "SourceDocument",
    "Stance",
    "Stances",
]
