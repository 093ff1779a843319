"""MLflow 3 traces: each trace is a fact, and its feedback assessments are checkers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictBool, model_validator

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.model import Name
from vfr.importers.logs import (
    LogDocuments,
    LogPart,
    LogText,
    LogTime,
    build_raw_answers,
    find_shared_names,
    make_absent_answer,
    merge_answers,
    parse_judge_value,
    parse_unix_microseconds,
    split_by_key,
)
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact

type _AssessmentKey = tuple[str, str]
"""An assessment's name, and the id of the judge, person or code that made it."""


def _parse_milliseconds(time: object) -> datetime | object:
    """Convert an integer `time` from Unix milliseconds, which data frame exports use."""
    return parse_unix_microseconds(time * 1000) if type(time) is int else time


class _FeedbackError(LogPart):
    error_code: LogText | None = None
    error_message: LogText | None = None


class _FeedbackValue(LogPart):
    value: Any = None
    error: _FeedbackError | None = None


class _AssessmentSource(LogPart):
    source_type: LogText = ""
    source_id: LogText | None = None


class _TraceAssessment(LogPart):
    assessment_id: LogText | None = None
    assessment_name: Name
    source: _AssessmentSource | None = None
    feedback: _FeedbackValue | None = None
    error: _FeedbackError | None = None
    rationale: LogText | None = None
    overrides: LogText | None = None
    valid: StrictBool | None = None


class _TraceInfo(LogPart):
    trace_id: Name
    request_time: Annotated[LogTime, BeforeValidator(_parse_milliseconds)] = None
    assessments: list[_TraceAssessment] | None = None

    @model_validator(mode="before")
    @classmethod
    def _unwrap_info(cls, trace: Any) -> Any:
        return _unwrap_trace_info(trace)


class _TracePage(LogPart):
    traces: list[_TraceInfo]
    next_page_token: Any = None


def _unwrap_trace_info(trace: object) -> object:
    """Return the info object of `trace`, which the client and the REST API nest differently."""
    match trace:
        case {"info": dict(info)} | {"trace_info": dict(info)} | {"trace": {"trace_info": dict(info)}}:
            return info
    return trace


def _normalize_page(document: object) -> dict[str, Any]:
    if isinstance(document, dict) and "traces" in document:
        return document
    return {"traces": document if isinstance(document, list) else [document]}


def is_supported_document(document: object) -> bool:
    """Return whether `document` is a trace, a list of traces, or a page of search results."""
    match _normalize_page(document)["traces"]:
        case [first, *_]:
            return isinstance(info := _unwrap_trace_info(first), dict) and "trace_id" in info
    return isinstance(document, dict) and document.get("traces") == []


def read_log(documents: LogDocuments) -> RawAnswers:
    """Read traces, from JSON or JSON Lines. Raises InputError."""
    traces: dict[str, _TraceInfo] = {}
    is_partial = False
    for page in documents.parse_each(lambda document: _TracePage.parse(_normalize_page(document))):
        is_partial = bool(page.next_page_token)
        for trace in page.traces:
            if traces.setdefault(trace.trace_id, trace) != trace:
                raise InputError(
                    f"contains the trace {format_truncated(trace.trace_id)} twice, with different assessments"
                )
    results = {id: _collect_feedback(trace) for id, trace in traces.items()}
    # A name is one checker, unless several sources use it on one trace.
    shared_names = find_shared_names(results.values())
    facts, default_answer = {}, make_absent_answer("The trace does not have this assessment")
    for id, trace_results in results.items():
        answers = {
            f"{name}:{source}" if name in shared_names else name: merge_answers(source_answers)
            for (name, source), source_answers in sorted(trace_results.items())
        }
        facts[id] = RawFact(answers, default_answer, time=traces[id].request_time, trace_id=id)
    return build_raw_answers(_expand_mapping_failures(facts))._replace(is_partial=is_partial)


def _expand_mapping_failures(facts: dict[str, RawFact]) -> dict[str, RawFact]:
    """Copy the failure of a judge with mapping values to each of its keys, instead of adding a checker."""
    answered_names = dict.fromkeys(
        name for fact in facts.values() for name, answer in fact.answers.items() if not answer.is_absent
    )
    checkers_by_judge = defaultdict(list)
    for name in answered_names:
        if (judge := name.rpartition(".")[0]) and judge not in answered_names:
            checkers_by_judge[judge].append(name)

    def expand_failures(answers: Mapping[str, RawAnswer]) -> dict[str, RawAnswer]:
        return {
            key: answer
            for name, answer in answers.items()
            for key in checkers_by_judge.get(name, [])
            if key not in answers
        } | {name: answer for name, answer in answers.items() if name not in checkers_by_judge}

    return (
        {id: fact._replace(answers=expand_failures(fact.answers)) for id, fact in facts.items()}
        if checkers_by_judge
        else facts
    )


def _collect_feedback(trace: _TraceInfo) -> dict[_AssessmentKey, list[RawAnswer]]:
    """Group the feedback of `trace` by name and source. Expectations and issues are not verdicts."""
    assessments = [
        assessment for assessment in trace.assessments or [] if assessment.feedback or assessment.error
    ]
    assessments_by_id = {assessment.assessment_id: assessment for assessment in assessments}
    overridden_ids = {assessment.overrides for assessment in assessments if assessment.overrides}
    valid_names = {assessment.assessment_name for assessment in assessments if assessment.valid is not False}
    results = defaultdict(list)
    for assessment in assessments:
        is_replaced = assessment.valid is False and assessment.assessment_name in valid_names
        if not (is_replaced or assessment.assessment_id in overridden_ids):
            source = _find_original_source(assessment, assessments_by_id)
            for name, answer in _iter_assessment_answers(assessment):
                results[name, source].append(answer)
    return results


def _find_original_source(
    assessment: _TraceAssessment, assessments_by_id: dict[str | None, _TraceAssessment]
) -> str:
    """Return the source at the start of the override chain, since an override replaces that verdict."""
    while assessment.overrides and assessment.overrides in assessments_by_id:
        assessment = assessments_by_id.pop(assessment.overrides)
    return assessment.source.source_id or assessment.source.source_type if assessment.source else ""


def _iter_assessment_answers(assessment: _TraceAssessment) -> Iterator[tuple[str, RawAnswer]]:
    name, feedback = assessment.assessment_name, assessment.feedback
    if assessment.valid is False:
        yield name, make_absent_answer("The assessment was overridden by one that is not in the export")
    elif error := assessment.error or (feedback and feedback.error):
        yield name, make_absent_answer("The judge failed", error.error_message or error.error_code)
    else:
        for checker, value in split_by_key(name, feedback and feedback.value):
            yield checker, parse_judge_value(value, assessment.rationale)
