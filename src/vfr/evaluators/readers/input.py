"""Parts of a reading: replies, documents and vectors, and the input extracted from them."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vfr.core import limits
from vfr.core.model import Model, Name, Term
from vfr.evaluators.calls import ReplyExtraction
from vfr.evaluators.evidence import RawScalar, RawText, to_raw_text
from vfr.evaluators.panel import MAX_REPLIES
from vfr.evaluators.vectors import Basis, Vector

STANCES, ANSWERS = ("support", "refute", "unsure"), ("yes", "no", "partly")


def is_confidence(value: object) -> bool:
    """Return whether `value` is a Decimal from 0 to 1."""
    return isinstance(value, Decimal) and 0 <= value <= 1


class SourceDocument(Model):
    """A document that readers may cite, and its origin."""

    rdf_class = "SourceDocument"

    id: Annotated[Name, Term("documentId")]
    origin: Annotated[Name, Term("origin")]


class ReaderReply(Model):
    """The caller supplies `reader` and `family`. The other fields are unvalidated model output."""

    reader: Annotated[Name, Term("reader")]
    family: Annotated[Name, Term("family")]
    confidence: Annotated[
        RawScalar, Term("statedConfidence", evidence=lambda value: not is_confidence(value))
    ] = None
    reason: Annotated[RawText | None, Term("statedReason", evidence=True)] = None


class Stance(ReaderReply):
    """One reader's reply on the statement."""

    rdf_class = "Stance"

    stance: Annotated[RawScalar, Term("statedStance", evidence=lambda value: value not in STANCES)] = None
    cites: Annotated[frozenset[RawText], Term("cites", evidence=True)] = frozenset()
    malformed_cites: Annotated[RawText | None, Term("malformedCites", evidence=True)] = None
    """The raw value of `cites`, if it was not a list of ids."""

    @model_validator(mode="before")
    @classmethod
    def _extract_malformed_cites(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        cites = data.get("cites")
        if isinstance(cites, list | tuple | set | frozenset) and all(
            isinstance(id, str) or type(id) is int for id in cites
        ):
            return data
        return data | {"cites": ()} | ({} if cites is None else {"malformed_cites": to_raw_text(cites)})


class ActionReply(ReaderReply):
    """One reader's reply on whether the action follows the instruction."""

    rdf_class = "ActionReply"

    answer: Annotated[RawScalar, Term("statedAnswer", evidence=lambda value: value not in ANSWERS)] = None


def _convert_array(vectors: Any) -> Any:
    return vectors.tolist() if hasattr(vectors, "tolist") else vectors


def _check_total_size(vectors: tuple[Vector | None, ...]) -> tuple[Vector | None, ...]:
    if sum(len(vector or ()) for vector in vectors) > limits.MAX_CELLS:
        raise ValueError(f"has over {limits.MAX_CELLS:,} numbers")
    return vectors


Vectors = Annotated[
    tuple[Vector | None, ...],
    Field(max_length=MAX_REPLIES),
    BeforeValidator(_convert_array),
    AfterValidator(_check_total_size),
]


class Embeddings(Model):
    """Vectors of the texts, all in one basis."""

    rdf_class = "Embeddings"

    basis: Annotated[Basis, Term("basis")]
    statement: Annotated[Vector | None, Term("statementVector", json=True, evidence=True)] = None
    reasons: Annotated[Vectors | None, Term("reasonVectors", json=True, evidence=True)] = None
    """One for each stance, in order."""
    instruction: Annotated[Vector | None, Term("instructionVector", json=True, evidence=True)] = None
    action: Annotated[Vector | None, Term("actionVector", json=True, evidence=True)] = None


class StanceExtraction(Model):
    """The input extracted from one stance's reason and citations."""

    subject_score: Annotated[Decimal | None, Term("subjectScore")] = None
    cited_documents: Annotated[frozenset[str], Term("citedDocument")] = frozenset()


class StancesExtraction(ReplyExtraction):
    """The cosines of the texts' vectors, and the listed documents that each stance cites."""

    stances: Annotated[tuple[StanceExtraction, ...], Term("weighedStance")] = ()
    reason_score: Annotated[Decimal | None, Term("reasonScore")] = None
    action_score: Annotated[Decimal | None, Term("actionScore")] = None
