"""`gen_ai.evaluation.result` events in OTLP JSON: each response is a fact, and evaluations are checkers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field
from pydantic.alias_generators import to_camel

from vfr.core.encoding import decode_base64
from vfr.core.errors import InputError
from vfr.importers.logs import (
    LogDocuments,
    LogPart,
    LogText,
    build_raw_answers,
    make_absent_answer,
    merge_answers,
    parse_judge_value,
    parse_unix_microseconds,
)
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact, as_score

_EVENT_NAME = "gen_ai.evaluation.result"
_SIGNAL_KEYS = {"resourceLogs", "resourceSpans", "resourceMetrics", "resource_logs", "resource_spans"}


def _normalize_id(id: str) -> str:
    """Return `id` in hexadecimal, as in OTLP. Protobuf JSON uses base64, and all zeros means no id."""
    with suppress(ValueError):
        id = decode_base64(id).hex() if id.endswith("=") else id
    return id.lower() if id.strip("0") else ""


_HexId = Annotated[LogText, AfterValidator(_normalize_id)]


class _OtlpPart(LogPart):
    model_config = ConfigDict(alias_generator=to_camel)


class _KeyValueList(_OtlpPart):
    values: list[_KeyValue] = Field([])


class _AnyValue(_OtlpPart):
    string_value: LogText | None = None
    bool_value: bool | None = None
    number: Any = Field(
        None, validation_alias=AliasChoices("intValue", "doubleValue", "int_value", "double_value")
    )
    kvlist_value: _KeyValueList | None = None

    @property
    def scalar(self) -> object:
        if self.number is not None:
            return as_score(self.number)  # integers and NaN are serialized as strings
        return self.bool_value if self.string_value is None else self.string_value


class _KeyValue(_OtlpPart):
    key: str = ""
    value: _AnyValue | None = None


class _OtlpEvent(_OtlpPart):
    """A log record, or an event of a span."""

    name: str = Field("", validation_alias=AliasChoices("eventName", "event_name", "name"))
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    trace_id: _HexId = ""
    span_id: _HexId = ""
    attributes: list[_KeyValue] = Field([])
    dropped_attributes_count: int = 0
    body: _AnyValue | None = None


class _OtlpSpan(_OtlpPart):
    trace_id: _HexId = ""
    span_id: _HexId = ""
    events: list[_OtlpEvent] = Field([])
    dropped_events_count: int = 0


class _OtlpScope(_OtlpPart):
    log_records: list[_OtlpEvent] = Field([])
    spans: list[_OtlpSpan] = Field([])


class _OtlpResource(_OtlpPart):
    scope_logs: list[_OtlpScope] = Field([])
    scope_spans: list[_OtlpScope] = Field([])


class _OtlpExport(_OtlpPart):
    resource_logs: list[_OtlpResource] = Field([])
    resource_spans: list[_OtlpResource] = Field([])


class _EvaluationEvent(NamedTuple):
    checker: str
    answer: RawAnswer
    response_id: str
    trace_id: str
    span_id: str
    nanoseconds: int


def is_supported_document(document: object) -> bool:
    """Return whether `document` is an OTLP export, or a list of them."""
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and not _SIGNAL_KEYS.isdisjoint(first)


def read_log(documents: LogDocuments) -> RawAnswers:
    """Read the evaluations among logs and spans, from JSON or JSON Lines. Raises InputError."""
    events = [
        event for document_events in documents.parse_each(_parse_evaluations) for event in document_events
    ]
    if not events:
        raise InputError(f"contains no {_EVENT_NAME} events")
    response_ids_by_span = defaultdict(set)
    for event in events:
        if event.response_id and event.span_id:
            response_ids_by_span[event.trace_id, event.span_id].add(event.response_id)
    events_by_fact = defaultdict(list)
    for event in events:
        # An event with no response id inherits it from the other events of its span.
        response_ids = response_ids_by_span.get((event.trace_id, event.span_id), set())
        fallback_name = (
            next(iter(response_ids))
            if len(response_ids) == 1
            else "/".join(filter(None, (event.trace_id, event.span_id)))
        )
        events_by_fact[event.response_id or fallback_name].append(event)
    return build_raw_answers({name: _build_fact(fact_events) for name, fact_events in events_by_fact.items()})


def _build_fact(events: list[_EvaluationEvent]) -> RawFact:
    results = defaultdict(list)
    for event in events:
        results[event.checker].append(event.answer)
    start_nanoseconds = min((event.nanoseconds for event in events if event.nanoseconds), default=0)
    return RawFact(
        {checker: merge_answers(answers) for checker, answers in results.items()},
        make_absent_answer("The response does not have this evaluation"),
        time=parse_unix_microseconds(start_nanoseconds // 1000) if start_nanoseconds else None,
        trace_id=next((event.trace_id for event in events if event.trace_id), None),
    )


def _parse_evaluations(document: object) -> list[_EvaluationEvent]:
    exports = map(_OtlpExport.parse, document if isinstance(document, list) else [document])
    return [
        evaluation
        for export in exports
        for event in _iter_events(export)
        for evaluation in _parse_evaluation(*event)
    ]


def _iter_events(export: _OtlpExport) -> Iterator[tuple[_OtlpEvent, _OtlpEvent | _OtlpSpan]]:
    """Yield each event with its context: the log record or span that has its trace and span ids."""
    for resource in (*export.resource_logs, *export.resource_spans):
        for scope in (*resource.scope_logs, *resource.scope_spans):
            yield from ((record, record) for record in scope.log_records)
            yield from ((event, span) for span in scope.spans for event in span.events)


def _parse_evaluation(event: _OtlpEvent, context: _OtlpEvent | _OtlpSpan) -> Iterator[_EvaluationEvent]:
    """Yield `event` as an evaluation, or nothing if it is another type of event."""
    body_attributes = event.body.kvlist_value.values if event.body and event.body.kvlist_value else []
    fields = {pair.key: pair.value.scalar for pair in (*body_attributes, *event.attributes) if pair.value}
    # Before log records had a field for it, an event's name was an attribute.
    if (event.name or fields.get("event.name")) != _EVENT_NAME:
        return
    checker, response_id = fields.get("gen_ai.evaluation.name"), fields.get("gen_ai.response.id")
    if not checker:
        raise InputError(f"has a {_EVENT_NAME} event with no gen_ai.evaluation.name")
    if not (response_id or context.trace_id):
        raise InputError(f"has a {_EVENT_NAME} event with neither a trace id nor a gen_ai.response.id")
    # Data that the SDK dropped at its limits may have included an error or another verdict.
    has_dropped_data = event.dropped_attributes_count or (
        isinstance(context, _OtlpSpan) and context.dropped_events_count
    )
    answer = (
        make_absent_answer("Some attributes or events were dropped")
        if has_dropped_data
        else _parse_answer(fields)
    )
    time = event.time_unix_nano or event.observed_time_unix_nano
    yield _EvaluationEvent(
        str(checker), answer, str(response_id or ""), context.trace_id, context.span_id, time
    )


def _parse_answer(fields: dict[str, object]) -> RawAnswer:
    if "error.type" in fields:
        return make_absent_answer("The evaluation failed", str(fields["error.type"] or ""))
    explanation = fields.get("gen_ai.evaluation.explanation")
    reason = explanation if isinstance(explanation, str) else None
    score_answer = parse_judge_value(fields.get("gen_ai.evaluation.score.value"), reason)
    if (label := fields.get("gen_ai.evaluation.score.label")) in (None, ""):
        return score_answer
    label_answer = parse_judge_value(label, reason)
    if label_answer.is_absent or score_answer.score is None:
        return label_answer
    return score_answer if label_answer.parse_error else label_answer._replace(score=score_answer.score)
