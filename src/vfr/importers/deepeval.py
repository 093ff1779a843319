"""DeepEval test runs: each test case is a fact, and its metrics are checkers."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from vfr.core.errors import InputError
from vfr.importers.logs import (
    LogDocuments,
    LogPart,
    LogText,
    LogTime,
    UniqueNames,
    build_raw_answers,
    find_shared_names,
    make_absent_answer,
    parse_judge_value,
)
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact, as_score

_MetricName = Annotated[LogText, AfterValidator(lambda name: " ".join(name.split()))]


class _DeepEvalPart(LogPart):
    model_config = ConfigDict(alias_generator=to_camel)


class _MetricData(_DeepEvalPart):
    name: _MetricName
    success: StrictBool | None = None
    score: Any = None
    threshold: Any = None
    reason: LogText | None = None
    error: LogText | None = None
    evaluation_model: LogText | None = None


class _ExpectationsData(_MetricData):
    name: LogText = "Expectations"


class _MetricsContainer(_DeepEvalPart):
    name: LogText | None = None
    metrics_data: list[_MetricData] | None = None


class _CaseTrace(_MetricsContainer):
    uuid: LogText | None = None
    start_time: LogTime = None
    base_spans: list[_MetricsContainer] | None = None
    agent_spans: list[_MetricsContainer] | None = None
    llm_spans: list[_MetricsContainer] | None = None
    retriever_spans: list[_MetricsContainer] | None = None
    tool_spans: list[_MetricsContainer] | None = None


class _TestCase(_MetricsContainer):
    expectations_data: _ExpectationsData | None = None
    trace: _CaseTrace | None = None


class _TestRun(_DeepEvalPart):
    test_cases: list[_TestCase] = Field([])
    conversational_test_cases: list[_TestCase] = Field([])


def _unwrap_test_run(document: object) -> object:
    """Return the test run, which `.latest_test_run.json` nests under `testRunData`."""
    return document.get("testRunData", document) if isinstance(document, dict) else document


def is_supported_document(document: object) -> bool:
    """Return whether `document` is a DeepEval test run."""
    run = _unwrap_test_run(document)
    return isinstance(run, dict) and not run.keys().isdisjoint(("testCases", "conversationalTestCases"))


def read_log(documents: LogDocuments) -> RawAnswers:
    """Read a test run. Raises InputError."""
    run = _TestRun.parse(_unwrap_test_run(documents.get_single()))
    cases = [(case, list(_iter_metrics(case))) for case in (*run.test_cases, *run.conversational_test_cases)]
    if not cases:
        raise InputError("contains no test cases")
    # A metric is one checker, unless several judges apply it to one test case.
    shared_names = find_shared_names(
        [(name, metric.evaluation_model) for name, metric in metrics] for _, metrics in cases
    )
    fact_names, facts = UniqueNames(), {}
    # DeepEval omits skipped metrics, so a missing metric may have been skipped.
    default_answer = make_absent_answer("The test case does not have this metric, or it was skipped")
    for index, (case, metrics) in enumerate(cases):
        checker_names, answers = UniqueNames(), {}
        for name, metric in metrics:
            judge_suffix = (
                f":{metric.evaluation_model}" if name in shared_names and metric.evaluation_model else ""
            )
            answers[checker_names(name + judge_suffix)] = _parse_metric(metric)
        time, trace_id = (case.trace.start_time, case.trace.uuid) if case.trace else (None, None)
        facts[fact_names(case.name or f"test_case_{index}")] = RawFact(
            answers, default_answer, time=time, trace_id=trace_id
        )
    return build_raw_answers(facts)


def _iter_metrics(case: _TestCase) -> Iterator[tuple[str, _MetricData]]:
    """Yield (checker name, metric) for `case`, its trace and its spans."""
    case_metrics = [*(case.metrics_data or []), *filter(None, [case.expectations_data])]
    yield from ((metric.name, metric) for metric in case_metrics)
    if trace := case.trace:
        # The trace's metrics usually duplicate the test case's.
        yield from (
            (metric.name, metric) for metric in trace.metrics_data or [] if metric not in case_metrics
        )
        span_lists = (
            trace.base_spans,
            trace.agent_spans,
            trace.llm_spans,
            trace.retriever_spans,
            trace.tool_spans,
        )
        for span in (span for spans in span_lists for span in spans or []):
            yield from (
                (f"{span.name or 'span'}.{metric.name}", metric) for metric in span.metrics_data or []
            )


def _parse_metric(metric: _MetricData) -> RawAnswer:
    score, threshold = as_score(metric.score), as_score(metric.threshold)
    # `success` is also false after a judge error, and for a metric that was never scored.
    if metric.error is not None or (score is None and not metric.success):
        return make_absent_answer("The metric failed", metric.error)
    if metric.success is None:
        return parse_judge_value(score, metric.reason)
    # Earlier releases pass Bias, Toxicity and Hallucination where the score is at most the threshold.
    is_inverted = score is not None and threshold is not None and metric.success != (score >= threshold)
    return RawAnswer(metric.success, metric.reason, score, lower_is_better=is_inverted)
