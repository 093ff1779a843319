"""The reading of a `readers` variable, and the extraction of input from its evidence."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field, model_validator

from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.core.model import MaskFunction, Term, Text, mask_fields, require_distinct
from vfr.evaluators.calls import (
    OracleCall,
    PanelReading,
    ReplyParser,
    collect_unusable_causes,
    extract_case,
    iter_call_mismatches,
    iter_reply_mismatches,
)
from vfr.evaluators.panel import MAX_REPLIES, fold_name
from vfr.evaluators.readers.input import (
    ActionReply,
    Embeddings,
    SourceDocument,
    Stance,
    StanceExtraction,
    StancesExtraction,
)
from vfr.evaluators.readers.replies import (
    build_reader_questions,
    iter_replies,
    read_reply,
)
from vfr.evaluators.readers.weights import classify_reply
from vfr.evaluators.vectors import compute_mean_cosine, to_direction


class Stances(PanelReading):
    """A statement and an action, and each reader's replies on them."""

    keyword = "stances"
    extraction = StancesExtraction

    statement: Annotated[Text, Term("statementText", evidence=True)]
    instruction: Annotated[Text | None, Term("instructionText", evidence=True)] = None
    action: Annotated[Text | None, Term("actionText", evidence=True)] = None
    documents: Annotated[tuple[SourceDocument, ...] | None, Term("document", key="documents")] = None
    stances: Annotated[tuple[Stance, ...], Term("stance", key="stances"), Field(max_length=MAX_REPLIES)]
    actions: Annotated[
        tuple[ActionReply, ...], Term("actionReply", key="actions"), Field(max_length=MAX_REPLIES)
    ] = ()
    embeddings: Annotated[Embeddings | None, Term("embeddings")] = None

    @model_validator(mode="after")
    def _check_documents_and_families(self) -> Self:
        try:
            require_distinct([document.id for document in self.documents or ()])
        except ValueError as error:
            raise InvalidFieldError(f"the id {error}", ("documents",)) from None
        families: dict[str, str] = {}
        for field in ("stances", "actions"):
            for index, reply in enumerate(getattr(self, field)):
                first_family = families.setdefault(fold_name(reply.reader), reply.family)
                if fold_name(first_family) != fold_name(reply.family):
                    reason = (
                        f"the reader {format_truncated(reply.reader)} already has the family "
                        f"{format_truncated(first_family)}: expected one family per reader"
                    )
                    raise InvalidFieldError(reason, (field, index, "family"))
        return self

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Also mask the readers' reasons, unless they must match the replies of cited calls."""
        masked_reading = super().with_masked_credentials(mask)
        if self.calls:
            return masked_reading
        stances = tuple(mask_fields(reply, mask, "reason") for reply in self.stances)
        actions = tuple(mask_fields(reply, mask, "reason") for reply in self.actions)
        if (stances, actions) == (self.stances, self.actions):
            return masked_reading
        return masked_reading.model_copy(update={"stances": stances, "actions": actions})

    def extract(self, variable: str, reply_parser: ReplyParser) -> StancesExtraction:
        """Compute the similarity scores, and compare the replies with the cited calls."""
        subject_scores, reason_score, action_score = _compute_similarity_scores(self)
        document_ids = {document.id for document in self.documents or ()}
        contradictions = tuple(iter_contradictions(self, reply_parser)) if self.calls else ()
        return StancesExtraction(
            contradicted=bool(contradictions),
            contradictions=contradictions,
            unusable_replies=collect_unusable_causes(self.calls, read_reply, reply_parser),
            stances=tuple(
                StanceExtraction(subject_score=score, cited_documents=stance.cites & document_ids)
                for stance, score in zip(self.stances, subject_scores, strict=True)
            ),
            reason_score=reason_score,
            action_score=action_score,
        )


def _compute_similarity_scores(
    reading: Stances,
) -> tuple[list[Decimal | None], Decimal | None, Decimal | None]:
    """Return each stance's subject score, the reason score, and the action score."""
    embeddings, stance_count = reading.embeddings, len(reading.stances)
    if embeddings is None:
        return [None] * stance_count, None, None
    # If the counts differ, the reason vectors cannot be matched to the stances.
    reason_vectors = (
        embeddings.reasons
        if embeddings.reasons and len(embeddings.reasons) == stance_count
        else [None] * stance_count
    )
    statement, instruction, action, *reasons = (
        to_direction(vector, embeddings.basis.dimensions)
        for vector in (embeddings.statement, embeddings.instruction, embeddings.action, *reason_vectors)
    )
    valid_reasons = [
        reason
        for reason, stance in zip(reasons, reading.stances, strict=True)
        if not classify_reply(stance)[1]
    ]
    subject_scores = [compute_mean_cosine([reason, statement]) for reason in reasons]
    return subject_scores, compute_mean_cosine(valid_reasons), compute_mean_cosine([instruction, action])


def iter_contradictions(reading: Stances, reply_parser: ReplyParser) -> Iterator[str]:
    """Yield a message for each mismatch between the replies or documents of `reading` and its calls."""
    readers = (reply.reader for reply in (*reading.stances, *reading.actions))
    questions = build_reader_questions(reading.statement, reading.instruction, reading.action)
    yield from iter_call_mismatches(reading.calls, readers, questions)
    yield from iter_reply_mismatches(
        "stance", reading.stances, iter_replies(reading.calls, Stance, reply_parser)
    )
    yield from iter_reply_mismatches(
        "action reading", reading.actions, iter_replies(reading.calls, ActionReply, reply_parser)
    )
    expected_documents = (
        None
        if reading.documents is None
        else [(document.id, document.origin) for document in reading.documents]
    )
    if any(_extract_documents(call) != expected_documents for call in reading.calls if call.task == "stance"):
        yield "the documents differ from those in the cited requests"


def _extract_documents(call: OracleCall) -> object:
    documents = (extract_case(call) or {}).get("documents")
    if isinstance(documents, list) and all(isinstance(document, dict) for document in documents):
        return [(document.get("id"), document.get("origin")) for document in documents]
    return documents
