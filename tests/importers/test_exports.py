"""Answers from what MLflow, OpenTelemetry and DeepEval really wrote: see fixtures/eval-logs/make.sh."""

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, parse_matrix, write_file

import vfr
from vfr.importers import AnswersFile

LOGS = ROOT / "tests" / "fixtures" / "eval-logs"
STARS = {"stars": 3}


def load(name):
    text = (LOGS / name).read_text()
    return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)


def rows(path, **options):
    return [list(row) for row in vfr.read_answers(path, **options).answers]


@pytest.fixture
def saved(tmp_path):
    return lambda data: write_file(tmp_path / "export.json", data)


EXPORTS = [
    # The second trace's `correct` was overridden from no to yes, and an expectation is no verdict.
    ("mlflow-panel.json", "mlflow", {}, "TFT TTT"),
    ("mlflow-frame.json", "mlflow", {}, "TFT TTT"),
    ("mlflow-one.json", "mlflow", {}, "TFT"),
    ("mlflow-grown.jsonl", "mlflow", {}, "?TT TFT TTT"),
    ("otel-logs.jsonl", "otel", STARS, "TTT FFF ?T?"),
    ("otel-spans.json", "otel", STARS, "TTT FFF ?T?"),
    ("deepeval-panel.json", "deepeval", {}, "TTT TFF T?F"),
    ("deepeval-latest.json", "deepeval", {"Rated [GEval]": 0.2}, "TT TF"),
    ("deepeval-traced.json", "deepeval", {}, "TF"),
]


@pytest.mark.parametrize(("name", "importer", "cutoffs", "expected"), EXPORTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_export_is_read_by_its_content_or_by_name(tmp_path, name, importer, cutoffs, expected, encoding):
    (tmp_path / "export").write_text((LOGS / name).read_text(), encoding, newline="\r\n")
    assert rows(tmp_path / "export", cutoffs=cutoffs) == parse_matrix(expected)
    assert rows(LOGS / name, importer=importer, cutoffs=cutoffs) == parse_matrix(expected)


@pytest.mark.parametrize(
    ("name", "checkers"),
    [
        ("mlflow-panel.json", "correct, grounded, short"),
        ("mlflow-values.jsonl", "rubric.brief, rubric.polite, safe:judge-a, safe:judge-b, stars, tone"),
        ("otel-logs.jsonl", "grounded, relevance, stars"),
        ("deepeval-traced.json", "Right [GEval], look_up.Right [GEval]"),
        (
            "deepeval-panel.json",
            "Right [GEval]:judge-a (Local Model), Right [GEval]:judge-b (Local Model), Exact Match",
        ),
    ],
)
def test_the_checkers_names(name, checkers):
    with pytest.raises(vfr.InputError) as refusal:
        vfr.read_answers(LOGS / name, checkers=["nobody"])
    assert str(refusal.value).endswith(f"it has {checkers}")


@pytest.mark.parametrize(
    ("name", "checker", "message"),
    [
        ("mlflow-values.jsonl", "stars", "numeric score 4.*cutoffs="),
        ("mlflow-values.jsonl", "tone", "'formal' as its score.*checkers="),
        ("otel-logs.jsonl", "stars", "numeric score 4.*cutoffs="),
        ("deepeval-latest.json", "Rated [GEval]", "numeric score 0.9.*cutoffs="),
    ],
)
def test_what_is_no_verdict_is_refused(name, checker, message):
    with pytest.raises(vfr.InputError, match=message):
        vfr.read_answers(LOGS / name, checkers=[checker])


@pytest.mark.parametrize(
    ("name", "checker", "expected"),
    [
        ("otel-logs.jsonl", "grounded", "T T ?"),
        ("deepeval-panel.json", "Right [GEval]:judge-b (Local Model)", "T T ?"),
        ("mlflow-values.jsonl", "stars", "T T ?"),
    ],
)
def test_no_cutoff_makes_an_answer_of_a_failure(name, checker, expected):
    assert rows(LOGS / name, checkers=[checker], cutoffs={checker: 0}) == parse_matrix(expected)


def test_mlflow_mappings_failures_and_a_trace_that_nobody_judged():
    checkers = "rubric.polite,rubric.brief,safe:judge-a,safe:judge-b"
    assert rows(LOGS / "mlflow-values.jsonl", checkers=checkers) == parse_matrix("TFTT ??TF ????")


def assessed(*changes):
    """A trace on which `correct` has one assessment for each of the changes."""
    trace = load("mlflow-one.json")
    original = next(one for one in trace["info"]["assessments"] if not one["valid"])
    trace["info"]["assessments"] = [
        original | {"assessment_id": f"a-{n}", "valid": True} | change for n, change in enumerate(changes)
    ]
    return trace


def said(value, **more):
    return {"feedback": {"value": value}, **more}


FAILED = {"feedback": {"value": "no", "error": {"error_code": "TIMEOUT"}}}
PERSON = {"source_type": "HUMAN", "source_id": "reviewer-7"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([said("yes", valid=False)], "?"),
        ([said("yes", valid=False), said("no")], "F"),
        ([said("no", valid=False), said("yes", source=PERSON)], "T"),
        ([said("yes"), said("no", overrides="a-0")], "F"),
        (
            [said("no", valid=False), said("yes", valid=False, overrides="a-0"), said("no", overrides="a-1")],
            "F",
        ),
        ([said("yes"), said("no", source=PERSON)], "TF"),
        ([said("no"), said("yes")], "?"),
        ([said("no"), said("No")], "F"),
        ([FAILED], "?"),
        ([FAILED, said("yes")], "T"),
        ([said(None)], "?"),
        ([said("unknown")], "?"),
    ],
)
def test_overrides_repeats_and_failures_in_mlflow(saved, changes, expected):
    assert rows(saved(assessed(*changes))) == parse_matrix(expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda trace: [trace],
        lambda trace: {"traces": [trace["info"]]},
        lambda trace: {"trace": {"trace_info": trace["info"]}},
        lambda trace: [trace, trace],
    ],
)
def test_a_trace_may_be_wrapped_in_any_of_mlflows_ways(saved, wrap):
    assert rows(saved(wrap(load("mlflow-one.json")))) == parse_matrix("TFT")


def test_one_page_of_traces_is_no_whole_run(saved):
    page = saved(load("mlflow-panel.json") | {"next_page_token": "more"})
    with pytest.raises(vfr.InputError, match="only one page"):
        vfr.read_answers(page)
    assert len(AnswersFile(path=str(page), each_fact=True).read()) == 2


def records(exports):
    return [export["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0] for export in exports]


def without(record, key):
    record["attributes"] = [pair for pair in record["attributes"] if pair["key"] != key]


def name_as_attribute(record):
    record["attributes"].append({"key": "event.name", "value": {"stringValue": record.pop("eventName")}})


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (name_as_attribute, "T F ?"),
        (lambda record: without(record, "gen_ai.response.id"), "T F ?"),
        (lambda record: record.update(body={"kvlistValue": {"values": record.pop("attributes")}}), "T F ?"),
        (lambda record: record.update(droppedAttributesCount=1), "? F ?"),
        (lambda record: record.update(eventName="another.event"), "? F ?"),
    ],
)
def test_the_forms_of_an_otlp_event(saved, edit, expected):
    exports = load("otel-logs.jsonl")
    edit(records(exports)[1])
    assert rows(saved(exports), checkers=["grounded"]) == parse_matrix(expected)


def test_an_event_that_was_delivered_twice_counts_once(saved):
    assert rows(saved(load("otel-logs.jsonl") * 2), cutoffs=STARS) == parse_matrix("TTT FFF ?T?")


def test_an_event_about_nothing_is_refused(saved):
    exports = load("otel-logs.jsonl")
    without(records(exports)[1], "gen_ai.response.id")
    records(exports)[1]["traceId"] = "0" * 32
    with pytest.raises(vfr.InputError, match="neither a trace id nor"):
        vfr.read_answers(saved(exports))


def test_a_half_written_line_is_named(tmp_path):
    with pytest.raises(vfr.InputError, match=r"line 12, column .*not valid JSON"):
        vfr.read_answers(write_file(tmp_path / "a.jsonl", (LOGS / "otel-logs.jsonl").read_text()[:-40]))


def test_an_otlp_run_has_the_time_and_trace_of_its_events(saved):
    exports = load("otel-logs.jsonl")
    trace_id = records(exports)[1]["traceId"]
    for record in records(exports):
        record["traceId"] = base64.b64encode(bytes.fromhex(record["traceId"])).decode()
    records(exports)[2]["timeUnixNano"] = "1700000000123456789"
    first = AnswersFile(path=str(saved(exports)), cutoffs=STARS, each_fact=True).read()[0]
    assert (first.started, first.trace_id) == (datetime(2023, 11, 14, 22, 13, 20, 123456, UTC), trace_id)


def measured(**metric):
    return {"conversationalTestCases": [{"name": "chat", "metricsData": [{"name": "Bias", **metric}]}]}


def test_a_deepeval_metric_with_no_score_did_not_dissent(saved):
    assert rows(saved(measured(success=False, threshold=0.5))) == parse_matrix("?")


def test_a_cutoff_cannot_turn_round_a_score_that_is_better_when_low(saved):
    path = saved(measured(success=False, threshold=0.5, score=0.9))
    assert rows(path) == parse_matrix("F")
    with pytest.raises(vfr.InputError, match="better when it is lower"):
        vfr.read_answers(path, cutoffs={"Bias": 0.5})


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "name",
    [
        "mlflow-one.json",
        "otel-spans.json",
        "deepeval-traced.json",
        "../made-up-logs/promptfoo-version-2.json",
    ],
)
@given(st.data())
def test_any_value_in_any_place_gives_a_matrix_or_an_input_error(saved, name, data):
    export = load(name)
    holder, key = data.draw(st.sampled_from(list(places(export))))
    holder[key] = data.draw(
        st.sampled_from([None, True, -1, 10**30, 0.5, "", "\ud83d", [], [None], {}, {"a": {}}])
    )
    with suppress(vfr.InputError):
        assert vfr.read_answers(saved(export), cutoffs=STARS if "otel" in name else {}).facts
