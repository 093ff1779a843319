"""The input that a case provides instead of replies, for each evaluator that supports a panel."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from vfr.core.errors import InvalidFieldError
from vfr.core.model import Model, Name, Names
from vfr.decision import CURRENT_RULES
from vfr.evaluators.base import Reading, Variable
from vfr.evaluators.calls import OracleCall, Question, ReplyParser
from vfr.evaluators.calls.advice import is_advice_for
from vfr.evaluators.findings import Findings, FindingsVariable
from vfr.evaluators.findings.reading import build_finding_question
from vfr.evaluators.findings.replies import iter_seat_findings
from vfr.evaluators.metric import Answers, MetricVariable
from vfr.evaluators.metric.replies import build_fact_questions, read_answer_cell
from vfr.evaluators.readers import ActionReply, ReadersVariable, SourceDocument, Stance, Stances
from vfr.evaluators.readers.replies import build_reader_questions, iter_replies


class PanelInput(Model):
    """The input from which a panel's questions and the resulting reading are built."""

    counts_families: ClassVar[bool] = True

    @abstractmethod
    def build_questions(self) -> list[Question]:
        """Return the questions. Each seat gets one call per question."""

    @abstractmethod
    def build_reading(self, calls: Sequence[OracleCall], reply_parser: ReplyParser) -> Reading:
        """Build the evaluator's input. `calls` is ordered by question, and then by seat."""

    def check_seats(self, variable: Any, seats: Sequence[str]) -> None:
        """Raise InvalidFieldError if `seats` do not match the policy's `variable`."""

    def with_advice(self, advice: Sequence[OracleCall]) -> Self | None:
        """Return a copy that cites `advice`, or None if it does not apply to this input."""
        return None


class FactsInput(PanelInput):
    """Facts to check, for a `metric` variable."""

    counts_families = False

    facts: Annotated[Names, Field(min_length=1)]
    context: Name | None = None

    def build_questions(self) -> list[Question]:
        """Return a question for each fact."""
        # The context goes first, so that a server's prompt cache can reuse it for every fact.
        context = {"context": self.context} if self.context else {}
        return [
            question._replace(case={**context, **question.case})
            for question in build_fact_questions(self.facts)
        ]

    def build_reading(self, calls: Sequence[OracleCall], reply_parser: ReplyParser) -> Answers:
        """Build the answer matrix, with a column for each seat."""
        seat_count = len(calls) // len(self.facts)
        cells = [read_answer_cell(call, reply_parser) for call in calls]
        rows = [cells[start : start + seat_count] for start in range(0, len(cells), seat_count)]
        return Answers.parse(
            {
                "answers": [[cell for cell, _ in row] for row in rows],
                "reasons": [[reason for _, reason in row] for row in rows],
                "checkers": [call.seat for call in calls[:seat_count]],
                "facts": self.facts,
                "calls": calls,
            }
        )

    def check_seats(self, variable: MetricVariable, seats: Sequence[str]) -> None:
        """Raise InvalidFieldError unless `seats` are the checkers of `variable`, if it lists any.

        With weights, a checker that has no weight needs no seat.
        """
        if not set(variable.required_checkers) <= set(seats) <= set(variable.checkers or seats):
            required_names = ", ".join(variable.required_checkers)
            raise InvalidFieldError(f"the seats must be the policy's checkers: {required_names}")


class DocumentWithText(SourceDocument):
    """A document with the text that readers are shown."""

    text: Name


class StatementInput(PanelInput):
    """A statement and an optional action, for a `readers` variable."""

    statement: Name
    instruction: Name | None = None
    action: Name | None = None
    documents: tuple[DocumentWithText, ...] | None = None

    @model_validator(mode="after")
    def _check_action_has_instruction(self) -> Self:
        if (self.instruction is None) != (self.action is None):
            present_field, missing_field = (
                ("action", "instruction") if self.action else ("instruction", "action")
            )
            raise InvalidFieldError(f"is required with `{present_field}`", (missing_field,))
        return self

    def build_questions(self) -> list[Question]:
        """Return the stance question, and the action question if there is an action."""
        stance, *action = build_reader_questions(self.statement, self.instruction, self.action)
        document_fields = (
            {} if self.documents is None else {"documents": [dict(document) for document in self.documents]}
        )
        return [stance._replace(case={**document_fields, **stance.case}), *action]

    def build_reading(self, calls: Sequence[OracleCall], reply_parser: ReplyParser) -> Stances:
        """Build the stances and action readings."""
        return Stances.parse(
            dict(self)
            | {
                "documents": self.documents
                and [{"id": document.id, "origin": document.origin} for document in self.documents],
                "stances": list(iter_replies(calls, Stance, reply_parser)),
                "actions": list(iter_replies(calls, ActionReply, reply_parser)),
                "calls": calls,
            }
        )


class RulingInput(PanelInput):
    """A question under a ruleset, for a `findings` variable."""

    question: Name
    ruleset: Name
    artifact: Name
    clauses: Names
    records: Names = ()
    advice: tuple[OracleCall, ...] = ()

    def build_questions(self) -> list[Question]:
        """Return a single question that contains the whole case."""
        return [build_finding_question(self.build_reading((), CURRENT_RULES.reply_parser))]

    def build_reading(self, calls: Sequence[OracleCall], reply_parser: ReplyParser) -> Findings:
        """Build the findings, one for each seat."""
        return Findings.parse(
            dict(self) | {"findings": list(iter_seat_findings(calls, reply_parser)), "calls": calls}
        )

    def with_advice(self, advice: Sequence[OracleCall]) -> Self | None:
        """Return a copy that cites `advice`, or None if it is for another ruleset."""
        return (
            self.replace(advice=advice) if all(is_advice_for(call, self.ruleset) for call in advice) else None
        )


PANEL_INPUTS: Mapping[type[Variable], type[PanelInput]] = frozendict(
    {MetricVariable: FactsInput, ReadersVariable: StatementInput, FindingsVariable: RulingInput}
)
"""The input type of each variable type that supports a panel."""


def parse_panel_input(variable: Any, entry: object) -> PanelInput | None:
    """Parse `entry`, or return None if it is not a panel input. Raises InvalidFieldError."""
    input_type = PANEL_INPUTS.get(type(variable))
    if input_type is None or not isinstance(entry, dict) or variable.input.keyword in entry:
        return None
    return input_type.parse(entry)
