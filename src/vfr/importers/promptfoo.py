"""promptfoo's results: each output is a fact, and assertions are checkers."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from vfr.core.errors import InputError
from vfr.evaluators.metric import ABSENT
from vfr.importers.logs import (
    LogDocuments,
    LogPart,
    LogText,
    LogTime,
    UniqueNames,
    build_raw_answers,
    make_absent_answer,
)
from vfr.importers.promptfoo_grading import (
    MIN_ERROR_FLAG_VERSION,
    PromptfooAssertion,
    PromptfooGrading,
    is_outage,
)
from vfr.importers.raw import (
    RawAnswer,
    RawAnswers,
    RawFact,
    as_score,
    check_matrix_size,
    reject_near_duplicates,
)

_FAILURE_REASON_ERROR = 2
_EXECUTION_ORDER = frozendict({"select-best": 1, "max-score": 2})  # all other types run first
type _GradedAssertion = tuple[str, PromptfooAssertion, PromptfooGrading | None]
"""A checker's name, its assertion, and its grading if it has one."""


class _TestCase(LogPart):
    description: LogText | None = None
    assertions: list[PromptfooAssertion] | None = Field(None, alias="assert")
    providers: Any = None
    prompts: Any = None


class _TestResult(LogPart):
    test_index: int = Field(alias="testIdx", ge=0)
    column: int = Field(alias="promptIdx", ge=0)
    test: _TestCase = Field(alias="testCase")
    failure: int | None = Field(None, alias="failureReason")
    error: LogText | None = None
    grading: PromptfooGrading | None = Field(None, alias="gradingResult")
    trace_id: LogText | None = Field(None, alias="traceId")


class _PromptColumn(LogPart):
    """One prompt, sent to one provider."""

    provider: LogText


class _SummaryV3(LogPart):
    version: Literal[3]
    timestamp: LogTime = None
    prompts: list[_PromptColumn]
    results: list[_TestResult]


class _ProviderV2(LogPart):
    id: LogText = ""
    label: LogText | None = None


class _TestResultV2(LogPart):
    provider: _ProviderV2
    prompt: dict[str, Any] = Field({})
    vars: Any = None
    test: _TestCase | None = Field(None, alias="testCase")
    failure: int | None = Field(None, alias="failureReason")
    error: LogText | None = None
    grading: PromptfooGrading | None = Field(None, alias="gradingResult")


class _SummaryV2(LogPart):
    timestamp: LogTime = None
    results: list[_TestResultV2]


def is_supported_document(document: object) -> bool:
    """Return whether `document` is promptfoo's output, its inner summary, or a line of its JSON Lines."""
    match document:
        case {"results": {"results": list()}} | {"results": list(), "version": _} | {"testIdx": _}:
            return True
    return False


def read_log(documents: LogDocuments) -> RawAnswers:
    """Read results of version 2 or 3. Raises InputError."""
    if "testIdx" in documents.first:
        raise InputError("is JSON Lines, which cannot show that an eval is complete: use the .json output")
    output = documents.get_single()
    data = output["results"] if isinstance(output["results"], dict) else output
    configured_tests = _get_configured_tests(output)
    summary = (
        _upgrade_summary(_SummaryV2.parse(data), configured_tests)
        if data.get("version") == 2
        else _SummaryV3.parse(data)
    )
    suffixes, rows = _build_column_suffixes(summary.prompts), _index_results(summary)
    test_count = max(max(rows) + 1, len(configured_tests))
    check_matrix_size(test_count, len(suffixes))
    has_error_flag = _parse_version(output) >= MIN_ERROR_FLAG_VERSION
    fact_names, facts, empty_test = UniqueNames(), {}, _TestCase.parse({})
    missing_fact = RawFact(
        {}, make_absent_answer("There is no result: the eval was filtered, or stopped early")
    )
    for index in range(test_count):
        results = rows.get(index, {})
        test = next((result.test for result in results.values()), empty_test)
        title = fact_names((test.description or "").strip() or f"test-{index + 1}")
        facts_by_column = _build_facts(results, has_error_flag)
        for column, suffix in enumerate(suffixes):
            # Missing results are expected only if the test selects its own providers or prompts.
            if column in facts_by_column or (test.providers is None and test.prompts is None):
                fact = facts_by_column.get(column, missing_fact)._replace(time=summary.timestamp)
                facts[fact_names(title + suffix) if suffix else title] = fact
    return build_raw_answers(facts)


def _get_configured_tests(output: dict[str, Any]) -> list[dict[str, Any]]:
    match output:
        case {"config": {"tests": list(tests)}}:
            return [test for test in tests if isinstance(test, dict)]
    return []


def _parse_version(output: dict[str, Any]) -> tuple[int, ...]:
    match output:
        case {"metadata": {"promptfooVersion": str(version)}}:
            return tuple(map(int, re.findall(r"\d{1,9}", version)))
    return ()


def _upgrade_summary(summary: _SummaryV2, configured_tests: list[dict[str, Any]]) -> _SummaryV3:
    """Convert `summary` to version 3. Version 2 has no indexes, and lists results in completion order."""

    def serialize_variables(variables: object) -> str:
        return json.dumps(variables or {}, sort_keys=True, default=str)

    # Only `vars` links a result to its test, so tests with equal `vars` are indistinguishable.
    test_counts = Counter(serialize_variables(test.get("vars")) for test in configured_tests)
    titles = {serialize_variables(test.get("vars")): test.get("description") for test in configured_tests}
    columns: dict[tuple[str, str], int] = {}
    tests: dict[tuple[str, int], int] = {}
    result_counts, results = Counter[tuple[str, int]](), []
    for result in summary.results:
        label = str(result.prompt.get("label") or result.prompt.get("display"))
        column = columns.setdefault((result.provider.label or result.provider.id, label), len(columns))
        variables = serialize_variables(result.vars)
        result_counts[variables, column] += 1
        index = tests.setdefault((variables, result_counts[variables, column]), len(tests))
        title = titles[variables] if test_counts[variables] == 1 else None
        test = result.test or {"description": title, "assert": _recover_assertions(result.grading)}
        results.append(dict(result) | {"test_index": index, "column": column, "test": test})
    reject_near_duplicates({provider: {} for provider, _ in columns}, "provider")
    prompts = [{"provider": provider} for provider, _ in columns]
    return _SummaryV3.parse(
        {"version": 3, "timestamp": summary.timestamp, "prompts": prompts, "results": results}
    )


def _recover_assertions(parent_grading: PromptfooGrading | None) -> list[dict[str, Any]]:
    """Recover a test's assertions from their gradings. Only a set and a failed llm-rubric omit theirs."""
    components, assertions = _make_component_queue(parent_grading), []
    while components:
        grading = _pop_component(components)
        set_assertion = (
            {"type": "assert-set", "assert": _recover_assertions(grading)} if grading.parts else None
        )
        assertions.append(grading.assertion or set_assertion or {"type": "llm-rubric"})
    return assertions


def _index_results(summary: _SummaryV3) -> dict[int, dict[int, _TestResult]]:
    rows: dict[int, dict[int, _TestResult]] = {}
    for result in summary.results:
        if result.column >= len(summary.prompts):
            raise InputError(
                "has a result for a prompt that is not listed", location=_format_result_location(result)
            )
        if rows.setdefault(result.test_index, {}).setdefault(result.column, result) is not result:
            raise InputError("has two results", location=_format_result_location(result))
    if not rows:
        raise InputError("contains no results")
    return rows


def _build_column_suffixes(columns: Sequence[_PromptColumn]) -> list[str]:
    """Return each column's fact name suffix: the provider, the prompt number, both or neither."""
    prompt_counts = Counter(column.provider for column in columns)
    prompt_numbers, suffixes = Counter[str](), []
    for column in columns:
        prompt_numbers[column.provider] += 1
        provider = f"/{column.provider}" if len(prompt_counts) > 1 else ""
        suffixes.append(
            provider
            + (f"/prompt-{prompt_numbers[column.provider]}" if prompt_counts[column.provider] > 1 else "")
        )
    return suffixes


def _build_facts(results: dict[int, _TestResult], has_error_flag: bool) -> dict[int, RawFact]:
    """Build a fact from each of one test's `results`, by column index."""
    graded_assertions = {
        column: list(_match_gradings(result.test.assertions or [], _get_root_grading(result), result))
        for column, result in results.items()
    }
    outage_ids = {
        id(grading)
        for column_assertions in graded_assertions.values()
        for _, assertion, grading in column_assertions
        if grading and is_outage(assertion, grading, has_error_flag=has_error_flag)
    }

    def parse_answer(
        result: _TestResult, assertion: PromptfooAssertion, grading: PromptfooGrading | None
    ) -> RawAnswer:
        if grading is None:
            has_failed = result.error and not _get_root_grading(result)
            return (
                make_absent_answer("The test failed to run", result.error)
                if has_failed
                else make_absent_answer("It was not graded")
            )
        if id(grading) in outage_ids:
            return make_absent_answer("The grader failed, or may have", grading.reason)
        if assertion.type == "max-score" and outage_ids:
            return make_absent_answer("It compared scores, of which one is a grader's failure")
        score = as_score(grading.score)
        if assertion.weight == 0:
            return RawAnswer(ABSENT, grading.reason, score, "has weight 0, so promptfoo always passes it")
        return RawAnswer(grading.passed, grading.reason, score)

    facts, default_answer = {}, make_absent_answer("The test does not have this assertion")
    for column, result in results.items():
        checker_names = UniqueNames()
        answers = {
            checker_names(checker): parse_answer(result, assertion, grading)
            for checker, assertion, grading in graded_assertions[column]
        }
        fact_default_answer = (
            make_absent_answer("The test failed to run", result.error)
            if result.error and not answers
            else default_answer
        )
        facts[column] = RawFact(
            answers, fact_default_answer, has_all_asked_checkers=True, trace_id=result.trace_id
        )
    return facts


def _get_root_grading(result: _TestResult) -> PromptfooGrading | None:
    return None if result.failure == _FAILURE_REASON_ERROR else result.grading


def _make_component_queue(parent_grading: PromptfooGrading | None) -> deque[PromptfooGrading]:
    return deque(parent_grading.parts or [] if parent_grading else [])


def _pop_component(components: deque[PromptfooGrading]) -> PromptfooGrading:
    """Pop the next grading, and skip its own components, which promptfoo repeats right after it."""
    grading = components.popleft()
    for _ in range(min(len(components), len(grading.parts or []))):
        components.popleft()
    return grading


def _match_gradings(
    assertions: Sequence[PromptfooAssertion], parent_grading: PromptfooGrading | None, result: _TestResult
) -> Iterator[_GradedAssertion]:
    """Pair each assertion with its grading. Sets are flattened, since the policy has the thresholds."""
    components = _make_component_queue(parent_grading)
    for assertion in sorted(assertions, key=lambda assertion: _EXECUTION_ORDER.get(assertion.type, 0)):
        is_match = (
            components and (components[0].assertion or {}).get("type", assertion.type) == assertion.type
        )
        grading = _pop_component(components) if is_match else None
        if assertion.type == "assert-set":
            for name, member, member_grading in _match_gradings(assertion.members, grading, result):
                yield f"{assertion.name}.{name}", member, member_grading
        else:
            yield assertion.name, assertion, grading
    if components:
        raise InputError(
            "has a grading that belongs to none of its assertions", location=_format_result_location(result)
        )


def _format_result_location(result: _TestResult) -> str:
    return f"testIdx {result.test_index}, promptIdx {result.column}"
