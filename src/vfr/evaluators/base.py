"""Base classes of an evaluator: a variable that holds its parameters, a reading, and a result.

A reading holds evidence (texts, raw replies, embeddings) and input (answers, stances, numbers). The values
that a decision needs are first extracted from the evidence, so that the result depends only on the input.
"""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

from vfr.core import exact_json
from vfr.core.arithmetic import ReadingValue, as_decimal, is_strictly_equal
from vfr.core.causes import Cause
from vfr.core.model import MaskFunction, Model, Name, Scalar, Term, Text, Time, Unmapped, as_text, mask_fields
from vfr.core.tables import StoryTable, build_table
lazy from vfr.core.display import normalize_prose

Outcome = Literal["passed", "failed", "cantTell", "inapplicable", "untested"]
Payload = Annotated[
    str,
    PlainValidator(lambda value: as_text(value if isinstance(value, str) else exact_json.dump_json(value))),
    WithJsonSchema({}),
]
"""A request or response body. A string is stored unchanged, and any other value as JSON."""


class Call(Model):
    """A request to a service, and its response."""

    service: Annotated[Name, Unmapped()]
    request: Annotated[Payload | None, Term("requestPayload", evidence=True)] = None
    status: Annotated[int | None, Unmapped()] = None
    response: Annotated[Payload | None, Term("responsePayload", evidence=True)] = None
    error: Annotated[Name | None, Term("error", evidence=True)] = None
    at: Annotated[Time | None, Term("prov:endedAtTime")] = None

    def model_post_init(self, context: Any) -> None:
        """Raise ValueError if the status is not an HTTP status code."""
        if self.status is not None and not 0 <= self.status <= 999:
            raise ValueError(f"status {self.status} is not an HTTP status code")

    @property
    def failed(self) -> bool:
        """Whether the call has an `error`, or a `status` other than 2xx."""
        return self.error is not None or not (self.status is None or 200 <= self.status < 300)

    def iter_reported_values(self, variable: str) -> Iterator[object]:
        """Yield each value of the member named `variable`, if the response is a JSON object."""
        for value in exact_json.get_member_values(self.response or "", variable):
            try:
                yield as_decimal(value)
            except ValueError:
                yield str(value) if isinstance(value, Decimal) else value


class Extraction(Model):
    """The input that is extracted from a reading's evidence.

    An evaluator's result repeats its fields, and their Terms locate them in a Track without the evidence.
    """

    contradicted: Annotated[bool, Unmapped()] = False
    """Whether the evidence contradicts the rest of the input."""
    contradictions: Annotated[tuple[str, ...], Unmapped()] = ()
    """A message for each contradiction, if the evidence is not erased. Each violates READ-02."""
    unknown_cause: Annotated[Cause | None, Unmapped()] = None
    """Why a supplied value, since erased, was rejected."""


_EMPTY_EXTRACTION = Extraction.model_construct()


class Reading(Model):
    """One variable's entry in a run. An evaluator's input extends it."""

    keyword: ClassVar[str] = "value"
    """The key that identifies a run file's entry as an instance of this class."""
    extraction: ClassVar[type[Extraction]] = Extraction

    value: Annotated[Scalar | None, Unmapped()] = None
    """The supplied value or, for an evaluator's input, the value that the caller computed."""
    call: Annotated[Call | None, Unmapped()] = None

    @property
    def times(self) -> list[datetime]:
        """The recorded timestamps of the reading's calls."""
        return [self.call.at] if self.call and self.call.at else []

    def extract(self, variable: str, reply_parser: Any) -> Extraction:
        """Extract the values that a decision needs from the evidence.

        Args:
            variable: The name of the reading's variable.
            reply_parser: The `ReplyParser` of the Track's format. Only a reading that cites calls needs it.
        """
        if type(self) is Reading and self.call and self.value is not None:
            is_consistent = all(
                is_strictly_equal(reported_value, self.value)
                for reported_value in self.call.iter_reported_values(variable)
            )
            return _EMPTY_EXTRACTION if is_consistent else Extraction(contradicted=True)
        return _EMPTY_EXTRACTION

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Return the reading with `mask` applied to each text that could hold a credential."""
        call = self.call and mask_fields(self.call, mask, "service", "request", "response", "error")
        return self if call is self.call else self.model_copy(update={"call": call})


class Assertion(Model):
    """A check or a reply within a result. It is stored in a Track as an earl:Assertion."""

    outcome: Annotated[Outcome, Unmapped()]
    by: Annotated[Text | None, Unmapped()] = None
    info: Annotated[Cause | None, Unmapped()] = None
    """The details of the outcome. A Track stores its arguments."""
    source: Annotated[tuple[str, int] | None, Unmapped()] = None
    """The input item that it is derived from: a field name and a 1-based index."""


class PanelOutcome(NamedTuple):
    """The validity and agreement of a panel's replies in one run."""

    replies: tuple[tuple[str | None, bool], ...]
    """Each reply's prompt version, and whether it is valid."""
    agrees: bool


class Result(Model):
    """The output of an evaluator. A subclass's fields are the intermediate values."""

    value: Annotated[Any, Unmapped()] = None
    unknown: Annotated[Cause | None, Unmapped()] = None
    """Why no gate can use the reading, or None if the value is known."""

    def explain(self) -> Iterator[str]:
        """Yield lines that explain the value. They may contain user text, and are not stored in the Track."""
        return iter(())

    def cause(self, reading: Any) -> str:
        """Return one plain-language clause that explains the value. A run's story starts with it."""
        return ""

    def tables(self, reading: Any, name: str) -> Iterator[StoryTable]:
        """Yield the story tables for `reading`. `name` is the name of its variable."""
        yield build_table(
            f"How {name} was derived", (), (("why", normalize_prose(line)) for line in self.explain())
        )

    def votes(self, reading: Any) -> Iterator[tuple[str, Outcome]]:
        """Yield (voter, outcome) pairs: `passed` is a vote for the output, and `failed` a vote against it."""
        return iter(())

    def panel_outcome(self) -> PanelOutcome | None:
        """Return the outcome of the replies, or None if they are excluded from prompt version statistics."""
        return None


class Domain(NamedTuple):
    """The values that a variable can take, which conditions are type-checked against."""

    kind: Literal["number", "boolean", "choice"]
    choices: frozenset[ReadingValue] = frozenset()
    must_fire: frozenset[ReadingValue] = frozenset()
    """Values that must each fire at least one gate by themselves, or the policy is rejected."""


class Variable(Model):
    """A policy's declaration of one variable."""

    survives_edit: Annotated[
        Annotated[bool, AfterValidator(lambda value: value or None)] | None, Term("survivesEdit", since=3)
    ] = None
    """Whether the reading also applies to a reviewer's edit. False is stored as None, to keep the digest."""

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """The values that the variable can take."""

    @property
    def measure(self) -> str:
        """An identifier of the measured quantity. A trend never mixes the values of different measures."""
        return "supplied"

    @property
    def bound_metric(self) -> str | None:
        """The id of the metric that computes the value, or None."""
        return None

    def with_metric(self, metric: str) -> Self:
        """Return the variable with the installed `metric` in place of `bound_metric`."""
        return self


class Evaluator[InputT: Reading](Variable):
    """A derived variable. Its fields are the evaluator's parameters."""

    keyword: ClassVar[str]
    """The key that names this evaluator in a policy."""
    input: ClassVar[type[Reading]]

    def apply_defaults(self, reading: InputT) -> InputT:
        """Return `reading` with the defaults that the parameters imply. Idempotent. Raises ValueError."""
        return reading

    @abstractmethod
    def evaluate(self, reading: InputT, extracted: Any) -> Result:
        """Derive the result from the input only: the evidence in `reading` may have been erased.

        `extracted` is the result of `reading.extract`. With no usable value, set `unknown` and do not raise.
        """

    @property
    def measure(self) -> str:
        """The evaluator's parameters as JSON."""
        return exact_json.dump_json(self.model_dump(exclude_none=True, exclude={"survives_edit"}))
