"""Provider differences: rejected parameters, errors in a 200 response, and retry delays. All made up."""

import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import (
    Reply,
    ask_panel,
    build_ask_arguments,
    make_case,
    make_completion,
    make_passing_reply,
    make_policy,
)
from support import ROOT, run_cli, write_file

import vfr
from vfr.panel.failures import parse_server_failure

SINGLE_SEAT = [{"name": "s1", "model": "m1", "family": "f1"}]


def make_error_reply(status, message="", **fields):
    return Reply(json.dumps({"error": {"message": message, **fields}}), status)


def get_first_call(track):
    return track.run.readings["v"].calls[0]


@pytest.mark.parametrize("kind", ["metric", "readers", "advice"])
def test_json_task_requests_schema_that_its_reply_satisfies(server, kind):
    vfr.advise(make_case("findings"), panel=server.make_panel()) if kind == "advice" else ask_panel(
        server, kind
    )
    assert server.requests
    for request in server.requests:
        response_format = request.body["response_format"]
        schema, reply = response_format["json_schema"]["schema"], json.loads(make_passing_reply(request))
        assert response_format["type"] == "json_schema" and response_format["json_schema"]["strict"]
        jsonschema.validate(reply, schema)
        assert schema["required"] == list(reply) and schema["additionalProperties"] is False


@pytest.mark.parametrize(("kind", "parameters"), [("findings", {}), ("metric", {"response_format": None})])
def test_schema_is_omitted_for_findings_or_null_response_format(server, kind, parameters):
    assert ask_panel(server, kind, parameters=parameters).may_go_out
    assert not any("response_format" in request.body for request in server.requests)


@pytest.mark.parametrize(
    "error_reply",
    [
        make_error_reply(400, "This response_format type is unavailable now"),
        Reply('{"detail": [{"loc": ["body", "response_format"]}]}', 422),
        Reply("Bad Request", 400),
        make_error_reply(500, "response_format.type must be text or json_object"),
        make_error_reply(404, "No endpoints found that support structured outputs"),
        make_error_reply(200, "json_schema is not supported", code=400),
    ],
)
def test_rejected_schema_is_omitted_and_recorded_run_is_reused(server, error_reply):
    server.set_first_seat_reply(lambda request: error_reply if "response_format" in request.body else None)
    track = ask_panel(server, to="t.ttl", concurrency=1)
    calls = track.run.readings["v"].calls
    assert track.may_go_out and [call.attempts for call in calls] == [2, 1, 1, 1, 1, 1, 1, 1]
    assert [json.loads(call.request) for call in calls] == [request.body for request in server.requests[1:]]
    assert ["response_format" in call.request for call in calls] == [False, True, True, True] * 2
    assert ask_panel(server, to="t.ttl").turtle == track.turtle and len(server.requests) == 9
    assert vfr.verify("t.ttl", policy=make_policy("metric"))


def test_unrelated_bad_request_does_not_disable_schema(server):
    server.script = lambda request: Reply("", 400) if "40 euros" in request.case["fact"] else None
    assert ask_panel(server, seats=SINGLE_SEAT, concurrency=1).run.readings["v"].answers == (
        ("absent",),
        (True,),
    )
    assert ["response_format" in request.body for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("reply", "parameters"),
    [
        (make_error_reply(400, "Too long.", code="context_length_exceeded"), {}),
        (make_error_reply(400, "Filtered.", code="content_filter"), {}),
        (make_error_reply(400, "The reply misses the schema.", failed_generation="disagree"), {}),
        (
            make_error_reply(400, "response_format is not supported"),
            {"response_format": {"type": "json_object"}},
        ),
        (make_error_reply(400, "temperature must be at most 2"), {"temperature": 5, "response_format": None}),
    ],
)
def test_unrelated_errors_trigger_no_fallback(server, reply, parameters):
    server.script = lambda request: reply
    track = ask_panel(server, seats=SINGLE_SEAT, parameters=parameters, retries=2)
    assert track.clearance == "wait" and len(server.requests) == 2


def simulate_reasoning_model(request):
    if "max_tokens" in request.body:
        message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return make_error_reply(400, message, param="max_tokens", code="unsupported_parameter")
    for name in ("temperature", "top_p"):
        if request.body.get(name, 1) != 1:
            return make_error_reply(
                400, f"Unsupported value: '{name}'.", param=name, code="unsupported_value"
            )
    return None


@pytest.mark.parametrize("kind", ["metric", "findings"])
def test_documented_parameters_work_with_reasoning_model(server, kind, caplog):
    parameters = vfr.Panel.load(ROOT / "examples" / "panel" / "panel.yaml").parameters | {"top_p": 0.5}
    server.set_first_seat_reply(simulate_reasoning_model)
    track = ask_panel(server, kind, parameters=parameters, to="t.ttl")
    fallback_request, original_request = (
        json.loads(call.request) for call in track.run.readings["v"].calls[:2]
    )
    assert track.may_go_out and original_request.items() >= parameters.items()
    assert (
        fallback_request["max_completion_tokens"] == 2000 and not fallback_request.keys() & parameters.keys()
    )
    assert ("response_format" in fallback_request) == (kind == "metric")
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 3
    assert ask_panel(server, kind, parameters=parameters, to="t.ttl").turtle == track.turtle
    with pytest.raises(vfr.InputError, match="already recorded"):
        ask_panel(server, kind, parameters=parameters | {"temperature": 0.5}, to="t.ttl")


def test_max_completion_tokens_falls_back_to_max_tokens(server):
    error_reply = make_error_reply(422, "max_completion_tokens: Extra inputs are not permitted")
    server.script = lambda request: error_reply if "max_completion_tokens" in request.body else None
    track = ask_panel(server, parameters={"max_completion_tokens": 50})
    assert track.may_go_out and json.loads(get_first_call(track).request)["max_tokens"] == 50


TRANSIENT_ERRORS = [
    make_error_reply(200, "Provider returned error", code=429),
    make_error_reply(200, "Bad gateway", code="502"),
    make_error_reply(200, "Overloaded", type="overloaded_error"),
    make_error_reply(200, "Slow down", code="rate_limit_exceeded"),
    Reply('{"error": "upstream timed out"}'),
    Reply('[{"error": {"code": 503, "status": "UNAVAILABLE"}}]'),
    Reply('{"error": null, "choices": [{"message": {"content": ""}, "error": {"code": 502}}]}'),
    Reply('{"object": "error", "code": 503}'),
    Reply('{"choices": []}'),
    Reply("\n \n \n"),
    make_completion('{"reason": "It', "error"),
    make_completion("", "insufficient_system_resource"),
]
PERMANENT_ERRORS = [
    make_error_reply(200, "No such key", code=401),
    make_error_reply(200, "No such model", type="invalid_request_error"),
    make_error_reply(429, "The account is empty", code="insufficient_quota"),
    Reply("<html>Sign in</html>"),
]


@pytest.mark.parametrize("reply", TRANSIENT_ERRORS + PERMANENT_ERRORS)
def test_only_transient_errors_are_retried(server, reply):
    server.set_first_seat_reply(lambda request: reply if len(server.requests) == 1 else None)
    track = ask_panel(server, "findings", retries=2, max_wait=0.01, concurrency=1)
    assert (get_first_call(track).attempts, track.may_go_out) == (
        (2, True) if reply in TRANSIENT_ERRORS else (1, False)
    )


@pytest.mark.parametrize("reply", TRANSIENT_ERRORS + PERMANENT_ERRORS)
def test_failed_call_is_not_journalled_but_fallback_call_is(server, reply):
    server.script = lambda request: reply if request.model == "m1" else simulate_reasoning_model(request)
    arguments = (
        *build_ask_arguments(server, "findings", parameters={"temperature": 0}),
        "-o",
        "blocked/t.ttl",
    )
    blocking_file = write_file(
        Path("blocked"), "a file where a directory is expected, so the journal is kept"
    )
    assert run_cli(*arguments).exit_code == 2
    blocking_file.unlink()
    server.script = lambda request: None
    server.requests.clear()
    assert run_cli(*arguments).exit_code == 0 and [request.model for request in server.requests] == ["m1"]


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ("Rate limit reached. Please try again in 6.5s. Visit the docs.", 6.5),
        ("Please try again in 820ms.", 0.82),
        ("Please try again in 1m26.4s.", 86.4),
        ("Please retry in 2h3m", 7380),
        ("Please retry after 6 seconds.", 6),
        ("Try again in 2 minutes", 120),
        ('{"details": [{"retryDelay": "17s"}]}', 17),
        (json.dumps({"raw": '{"retryDelay": "17s"}'}), 17),
        ('{"retry_after": 4}', 4),
        ('{"metadata": {"retry_after_seconds": 9}}', 9),
        ('{"metadata": {"headers": {"Retry-After": "3"}}}', 3),
        ('{"retry_after_ms": 250}', 0.25),
        ("The limit is 30 requests in 60 seconds. Try again later.", 0),
    ],
)
def test_retry_delay_is_parsed_from_body(body, seconds):
    assert parse_server_failure(429, body).get_retry_delay({"retry-after": "0"}) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("reply", "min_delay"),
    [
        (make_error_reply(200, "Please try again in 1.2s.", code=429), 1.2),
        (Reply("", 429, (("Retry-After", "0"),)), 0.5),
        (Reply("", 503, (("Retry-After", "Mon, 01 Jan 2001 00:00:00 GMT"),)), 0.5),
    ],
)
def test_retry_waits_for_minimum_delay(server, reply, min_delay):
    server.script = lambda request: reply if len(server.requests) == 1 else None
    ask_panel(server, "findings", seats=SINGLE_SEAT, retries=1)
    first_request, second_request = server.requests
    assert second_request.received_at - first_request.received_at >= min_delay


def test_retry_delay_above_max_wait_fails_call(server):
    server.script = lambda request: make_error_reply(429, "Please try again in 2h.")
    assert get_first_call(ask_panel(server, "findings", seats=SINGLE_SEAT, retries=3)).attempts == 1


BODY_KEYS = st.sampled_from(
    ["error", "choices", "code", "type", "finish_reason", "retry_after", "retryDelay"]
)
BODIES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.sampled_from(["error", "429", "retry in 1s"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(BODY_KEYS, inner, max_size=3),
)


@given(st.sampled_from([200, 429]), BODIES, st.text())
def test_any_response_parses_as_reply_or_failure_with_delay(status, body, header):
    if failure := parse_server_failure(status, json.dumps(body)):
        assert failure.get_retry_delay({"retry-after": header}) >= 0
    else:
        assert status == 200 and body["choices"]
