"""The run model: readings, guards, reviews, output and outcome."""

import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from vfr.core import limits
from vfr.core.errors import InvalidFieldError
from vfr.core.model import Model, Name, OneOf, Term, Text, Time, Unmapped
from vfr.core.person_ids import normalize_person_id
from vfr.evaluators import evaluators
from vfr.evaluators.base import Reading
from vfr.run.artifact import Artifact
from vfr.run.events import UNSET_TIME, Closing, Event, NonBlankText, Review, RunOutcome


class GuardResult(Model):
    """The result of one of the pipeline's own checks."""

    passed: Annotated[bool | None, Unmapped()]
    """None means that the check was inconclusive."""
    info: Annotated[Text | None, Unmapped()] = None


def _iter_reading_classes() -> Iterator[type[Reading]]:
    yield Reading
    yield from (evaluator.input for evaluator in evaluators())


def _parse_reading(data: Any) -> Reading:
    if isinstance(data, Reading):
        return data
    data = data if isinstance(data, dict) else {"value": data}
    if data.keys() <= {"value", "call"}:
        return Reading.parse(data)
    return next(
        (evaluator.input for evaluator in evaluators() if evaluator.input.keyword in data), Reading
    ).parse(data)


def _normalize_guard_result(data: Any) -> Any:
    return data if isinstance(data, dict | GuardResult) else {"passed": data}


AnyReading = Annotated[
    Reading, OneOf(_parse_reading, _iter_reading_classes, ("boolean", "number", "string", "null"))
]
AnyGuardResult = Annotated[
    GuardResult, BeforeValidator(_normalize_guard_result, json_schema_input_type=bool | None | GuardResult)
]


class Run(Model):
    """The inputs of one run, as its caller reports them.

    An omitted time defaults to a value that is in order with the other times.

    Attributes:
        id: The run's id. Defaults to a random UUID.
        started: The start time.
        author: The id of whoever produced the output, or None.
        supersedes: The id of a run that this run replaces, or None.
        tags: Text values, by tag name.
        sources: The input `Artifact`s.
        guards: The result of each guard, by name, with `passed` and `info`.
        readings: The value or evaluator input of each variable, by name.
        output: The original candidate, as an `Artifact`, or None. `{"json": ...}` gives a JSON document.
        error: The error that interrupted the pipeline, or None.
        masked: The fields in which the recorder masked a credential.
        reviews: The `Review`s, in order.
        outcome: `executed`, `noOp`, or None while the run is open.
        closing_output: The `Artifact` that was actually sent or withheld, or None.
        reason: The reason for the outcome, or None.
        ended: The time of the outcome, or None.
    """

    id: Annotated[Name, Unmapped()] = Field(default_factory=lambda: str(uuid.uuid4()))
    started: Annotated[Time, Unmapped()] = Field(default_factory=lambda: UNSET_TIME)
    author: Annotated[NonBlankText | None, Term("author", since=2)] = None
    supersedes: Annotated[Name | None, Term("supersedes", since=2)] = None
    tags: Annotated[dict[Name, Text], Unmapped()] = Field(default_factory=dict, max_length=limits.MAX_TAGS)
    sources: Annotated[tuple[Artifact, ...], Unmapped()] = ()
    guards: Annotated[dict[Name, AnyGuardResult], Unmapped()] = Field(default_factory=dict)
    readings: Annotated[dict[Name, AnyReading], Unmapped()] = Field(default_factory=dict)
    output: Annotated[Artifact | None, Unmapped()] = None
    error: Annotated[Name | None, Unmapped()] = None
    masked: Annotated[SkipJsonSchema[frozenset[Name]], Term("credentialMaskedIn", since=2)] = frozenset()
    reviews: Annotated[tuple[Review, ...], Field(max_length=limits.MAX_REVIEWS + 1), Unmapped()] = ()
    outcome: Annotated[RunOutcome | None, Unmapped()] = None
    closing_output: Annotated[Artifact | None, Unmapped()] = None
    reason: Annotated[NonBlankText | None, Unmapped()] = None
    ended: Annotated[Time | None, Unmapped()] = None

    @property
    def events(self) -> tuple[Event, ...]:
        """The reviews, followed by a `Closing` if there is an outcome."""
        if not self.outcome:
            return self.reviews
        closing_fields = {"outcome": self.outcome, "output": self.closing_output, "reason": self.reason}
        return (*self.reviews, Closing.parse({"at": self.ended, **closing_fields}))

    def is_author(self, person_id: str) -> bool:
        """Return whether `person_id` equals `author` after normalization."""
        return self.author is not None and normalize_person_id(person_id) == normalize_person_id(self.author)

    def with_events(self, events: Iterable[Event]) -> Self:
        """Return a copy whose reviews and outcome are those in `events`."""
        closing_fields: dict[str, Any] = {
            "outcome": None,
            "closing_output": None,
            "reason": None,
            "ended": None,
        }
        reviews = []
        for event in events:
            if isinstance(event, Review):
                reviews.append(event)
            elif isinstance(event, Closing):
                closing_fields = {"outcome": event.outcome, "closing_output": event.output}
                closing_fields |= {"reason": event.reason, "ended": event.at}
        run = self.model_copy()
        run.__dict__.update(closing_fields, reviews=tuple(reviews))
        return run

    def is_duplicate_of(self, earlier_run: Run) -> bool:
        """Return whether this run equals `earlier_run`, ignoring times that were defaulted."""

        def copy_defaulted_times(model: Any, earlier_model: Any, *time_fields: str) -> Any:
            defaulted_fields = [name for name in time_fields if name not in model.model_fields_set]
            return model.model_copy(update={name: getattr(earlier_model, name) for name in defaulted_fields})

        if len(self.reviews) != len(earlier_run.reviews):
            return False
        reviews = tuple(
            copy_defaulted_times(*pair, "at") for pair in zip(self.reviews, earlier_run.reviews, strict=True)
        )
        run: Run = copy_defaulted_times(self, earlier_run, "started", "ended").model_copy(
            update={"reviews": reviews}
        )
        return run == earlier_run

    @model_validator(mode="after")
    def _check_and_fill_in_times(self) -> Self:
        for key in () if self.outcome else ("ended", "reason", "closing_output"):
            if getattr(self, key) is not None:
                raise InvalidFieldError("requires `outcome`, which is missing", (key,))
        if self.supersedes == self.id:
            raise InvalidFieldError(
                "is this run's own id: the new run needs a different `id`", ("supersedes",)
            )
        has_start = self.started != UNSET_TIME or "started" in self.model_fields_set
        call_times = (time for reading in self.readings.values() for time in reading.times)
        times = [self.started if has_start else None, *call_times, self.ended]
        explicit_times = [*filter(None, times), *(review.at for review in self.reviews if review.has_time)]
        now = datetime.now(UTC)
        latest_time = self.ended or max([now, *explicit_times])
        # Write to `__dict__`, so that `model_fields_set` lists only the explicit times.
        if not has_start:
            self.__dict__["started"] = min([now, *explicit_times])
        if self.outcome and self.ended is None:
            self.__dict__["ended"] = latest_time
            self.model_fields_set.discard("ended")
        self.__dict__["reviews"] = tuple(review.with_default_time(latest_time) for review in self.reviews)
        return self
