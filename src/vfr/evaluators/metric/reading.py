"""The reading of a metric variable: an answer matrix, with any scores and reasons."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import model_validator

from vfr.core.errors import InvalidFieldError
from vfr.core.model import MaskFunction, Names, Term, Text, Unmapped
from vfr.evaluators.calls import PanelReading, ReplyExtraction, ReplyParser, collect_unusable_causes
from vfr.evaluators.metric.cutoffs import Cutoffs, ScoreMatrix, apply_cutoffs
from vfr.evaluators.metric.matrix import Matrix
lazy from vfr.evaluators.metric.replies import iter_contradictions, read_answer


class Answers(PanelReading):
    """Each checker's answer to "do you agree with this fact?"."""

    keyword = "answers"

    answers: Annotated[Matrix, Term("answerMatrix", json=True)]
    checkers: Annotated[Names, Term("checker", key="checkers")] = ()
    facts: Annotated[Names, Term("fact", key="facts", evidence=True)] = ()
    reasons: Annotated[tuple[tuple[Text | None, ...], ...] | None, Unmapped()] = None
    scores: Annotated[ScoreMatrix | None, Term("scoreMatrix", json=True, since=2)] = None
    cutoffs: Annotated[Cutoffs, Term("runCutoffs", json=True, since=2)] = None
    """The run's own cut-offs. A Track stores only those that are not in its policy."""

    @model_validator(mode="before")
    @classmethod
    def _from_data_frame(cls, data: Any) -> Any:
        frame: Any = data.get("answers") if isinstance(data, dict) else None
        if not hasattr(frame, "columns"):
            return data
        columns = [str(column) for column in frame.columns]
        if data.get("checkers") and set(data["checkers"]) <= set(columns):
            # Select the frame's columns by name, so that no answer is attributed to the wrong checker.
            frame, columns = frame[list(data["checkers"])], data["checkers"]
        index = getattr(frame, "index", None)
        facts = () if index is None or type(index).__name__ == "RangeIndex" else [str(key) for key in index]
        rows = frame.rows() if index is None else frame.to_numpy(dtype=object)
        return {"checkers": columns, "facts": facts} | data | {"answers": rows}

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        row_count, column_count = (
            len(self.answers),
            len(self.answers[0]) if self.answers else len(self.checkers),
        )
        if self.checkers and len(self.checkers) != column_count:
            raise InvalidFieldError(
                f"names {len(self.checkers)}, but a row has {column_count} answers", ("checkers",)
            )
        if self.facts and len(self.facts) != row_count:
            raise InvalidFieldError(
                f"names {len(self.facts)}, but the matrix has {row_count} rows", ("facts",)
            )
        for key, rows in (("reasons", self.reasons), ("scores", self.scores)):
            if rows is not None and [len(row) for row in rows] != [column_count] * row_count:
                raise InvalidFieldError(
                    f"must have the shape of the answers, {row_count} by {column_count}", (key,)
                )
            if rows is not None and all(cell is None for row in rows for cell in row):
                self.__dict__[key] = None
        return self

    def derive_answers(self, cutoffs: Mapping[str, Decimal] | None = None) -> Matrix:
        """Return the answers, each derived from its score if `cutoffs` or the run has a cut-off for it."""
        effective_cutoffs = {**(self.cutoffs or {}), **(cutoffs or {})}
        return apply_cutoffs(
            self.answers, self.scores, [effective_cutoffs.get(name) for name in self.checkers]
        )

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Also mask the reasons, unless they must match the replies of cited calls."""
        masked_reading = super().with_masked_credentials(mask)
        if self.calls or not self.reasons:
            return masked_reading
        # One search of all the reasons is much faster than one for each cell.
        joined_reasons = "\0\n".join([reason for row in self.reasons for reason in row if reason])
        if mask(joined_reasons) == joined_reasons:
            return masked_reading
        reasons = tuple(tuple(reason and mask(reason) for reason in row) for row in self.reasons)
        return masked_reading.model_copy(update={"reasons": reasons})

    def extract(self, variable: str, reply_parser: ReplyParser) -> ReplyExtraction:
        """Compare the answers with the cited calls."""
        if not self.calls:
            return ReplyExtraction()
        contradictions = tuple(
            iter_contradictions(
                self.calls, self.checkers, self.facts, self.answers, self.reasons, reply_parser
            )
        )
        unusable_replies = collect_unusable_causes(self.calls, read_answer, reply_parser)
        return ReplyExtraction(
            contradicted=bool(contradictions),
            contradictions=contradictions,
            unusable_replies=unusable_replies,
        )
