"""Asking a scripted server: the requests, the responses, and the recorded Track."""

import asyncio
import base64
import gzip
import json
import logging
import re
import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from ledgers import LEDGER
from scripted import (
    KINDS,
    Reply,
    ask_panel,
    build_ask_arguments,
    list_journals,
    make_case,
    make_completion,
    make_passing_reply,
    make_policy,
    start_server,
)
from support import ROOT, run_cli, write_file

import vfr
from vfr import ask_async, ask_many
from vfr.panel.prompts import get_built_in_prompt

KEY = "sk-made/up+Key_0123456789abcdefXYZ"


@pytest.mark.parametrize(("kind", "call_count"), [("metric", 8), ("readers", 8), ("findings", 4)])
def test_passing_panel_proceeds_and_each_call_is_recorded(server, kind, call_count):
    result = run_cli(
        *build_ask_arguments(server, kind, parameters={"temperature": 0.2}), "-o", "t.ttl", "--format", "json"
    )
    assert (result.exit_code, result.json["runs"][0]["clearance"]) == (0, "proceed")
    assert run_cli("verify", "t.ttl", "--policy", "policy.json").exit_code == 0
    query = "SELECT ?r { ?c a vfr:OracleCall ; vfr:requestPayload ?r ; vfr:responseCode '200' }"
    rows = run_cli("query", "t.ttl", "-q", query, "--format", "json").json["results"]["bindings"]
    recorded_requests = sorted(json.dumps(json.loads(row["r"]["value"])) for row in rows)
    assert recorded_requests == sorted(json.dumps(request.body) for request in server.requests)
    assert len(recorded_requests) == call_count and server.requests[0].body["temperature"] == 0.2
    assert not list_journals()


def test_only_weighted_checker_needs_seat(server):
    weights = {"a": {"disagree": 1, "cannot_tell": 1}}
    weighted = {"v": {"metric": "weighted-dissent", "checkers": ["a", "b"], "weights": weights}}

    def ask_with_seat(name):
        panel = server.make_panel(seats=[{"name": name, "model": "m", "family": "f"}])
        return vfr.ask(
            make_case("metric"), panel=panel, policy=make_policy("metric") | {"variables": weighted}
        )

    assert ask_with_seat("a").may_go_out
    with pytest.raises(vfr.InputError, match="seats"):
        ask_with_seat("b")


def test_stdout_with_ledger_is_rejected_before_any_call(server):
    result = run_cli(*build_ask_arguments(server), "-o", "-", "--ledger", "ledger")
    assert (result.exit_code, len(server.requests)) == (2, 0) and "not both" in result.stderr


@pytest.mark.parametrize(
    "invalid_fields", [{"started": "2999-01-01T00:00:00Z"}, {"supersedes": "nobody"}, {"supersedes": "sent"}]
)
def test_unrecordable_run_is_rejected_before_any_call(server, invalid_fields):
    executed_run = {"id": "sent", "readings": {"v": {"answers": [[True]]}}, "outcome": "executed"}
    vfr.record(executed_run, policy=make_policy("metric"), ledger="ledger")
    result = run_cli(
        *build_ask_arguments(server, case=make_case("metric") | invalid_fields), "--ledger", "ledger"
    )
    assert (result.exit_code, len(server.requests)) == (2, 0)


FAILURE_REPLIES = {
    "the server answered 500": lambda request: make_completion(make_passing_reply(request))._replace(
        status=500
    ),
    "the server answered 307": lambda request: Reply("", 307, (("Location", "/elsewhere"),)),
    "the connection failed": lambda request: Reply(status=0),
    "was cut off": lambda request: make_completion(make_passing_reply(request), "length"),
    "refused": lambda request: make_completion(
        make_passing_reply(request), refusal="I cannot help with that."
    ),
    "not one chat completion": lambda request: Reply("<html>Sign in</html>"),
    "not UTF-8": lambda request: Reply(gzip.compress(b" " * 10**5), 200, (("Content-Encoding", "gzip"),)),
    "over 1 MiB": lambda request: make_completion(make_passing_reply(request) + " " * 2**20),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("expected_message", FAILURE_REPLIES)
def test_failed_call_does_not_shrink_panel_or_authorise(server, kind, expected_message):
    server.set_first_seat_reply(FAILURE_REPLIES[expected_message])
    track = ask_panel(server, kind, to="t.ttl")
    value, _, result = track.decision.readings["v"]
    assert track.clearance == "wait" and not track.breaches
    assert value == {"metric": None, "readers": "Review", "findings": "ESCALATE"}[kind]
    assert result.unusable_replies and all(expected_message in line for line in result.unusable_replies)
    assert len(server.requests) == len(track.run.readings["v"].calls)
    assert vfr.verify("t.ttl", policy=make_policy(kind))


@pytest.mark.parametrize("stall_mode", ["hang", "trickle"])
def test_timeout_covers_entire_attempt(server, stall_mode):
    server.set_first_seat_reply(
        server.block_request
        if stall_mode == "hang"
        else lambda request: make_completion(make_passing_reply(request))._replace(delay=0.1)
    )
    result = run_cli(*build_ask_arguments(server, timeout=1, retries=2), "-o", "t.ttl")
    assert (
        result.exit_code == 4
        and "s1 gave no answer" in result.stderr
        and "timed out after 1 s" in result.stderr
    )
    assert "cannot be evaluated" in result.stderr and len(server.requests) == 8


@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_retry_after_delays_every_call_to_same_model(server, header):
    retry_times = []

    def send_rate_limit_once(request):
        if retry_times:
            return None
        retry_times.append(int(request.received_at) + 1 if header == "date" else request.received_at + 0.3)
        headers = {
            "seconds": ("Retry-After", "0.3"),
            "milliseconds": ("Retry-After-Ms", "300"),
            "date": ("Retry-After", formatdate(retry_times[0], usegmt=True)),
        }
        return Reply("slow down", 429, (headers[header],))

    server.set_first_seat_reply(send_rate_limit_once)
    track = ask_panel(server, retries=1, concurrency=1)
    assert track.may_go_out and track.run.readings["v"].calls[0].attempts == 2
    assert all(request.received_at >= retry_times[0] for request in server.requests[1:])


@pytest.mark.parametrize(
    ("reply", "attempt_count"),
    [
        (Reply("", 500), 3),
        (Reply("", 429, (("Retry-After", "nan"),)), 3),
        (Reply("", 429, (("Retry-After", "3600"),)), 1),
        (Reply("", 401), 1),
        (make_completion("no idea"), 1),
    ],
)
def test_retries_are_bounded_and_unusable_reply_is_not_retried(server, reply, attempt_count):
    server.set_first_seat_reply(lambda request: reply)
    call = ask_panel(server, "findings", retries=2, max_wait=0.01).run.readings["v"].calls[0]
    assert (call.attempts, call.status, len(server.requests)) == (
        attempt_count,
        str(reply.status),
        attempt_count + 3,
    )


def test_calls_are_concurrent_and_not_shared_between_seats(server):
    barrier = threading.Barrier(4, timeout=10)
    server.script = lambda request: barrier.wait() and None
    seats = [{"name": name, "model": "same", "family": "f"} for name in "ab"]
    assert ask_panel(server, seats=seats).may_go_out and len(server.requests) == 4


KEY_ECHO_REPLIES = {
    "plain": lambda: Reply(f"Incorrect key: {KEY}", 401),
    "slashes": lambda: Reply(KEY.replace("/", "\\/"), 401),
    "unicode": lambda: Reply("".join(f"\\\\u{ord(character):04x}" for character in KEY), 400),
    "percent": lambda: Reply("".join(f"%{ord(character):02X}" for character in KEY), 403),
    "entities": lambda: Reply("".join(f"&#{ord(character)};" for character in KEY), 502),
    "base64": lambda: Reply(base64.b64encode(f"Bearer {KEY}".encode()), 401),
    "shortened": lambda: Reply(f"{KEY[:-5]}...", 401),
    "answer": lambda: make_completion(json.dumps({"reason": KEY, "answer": "agree"})),
    "finish": lambda: make_completion("", KEY),
    "header": lambda: Reply(KEY, 401, (("X-Request-Id", KEY),)),
    "bad header": lambda: Reply("", 200, ((f"{KEY} {KEY}", ""),)),
}


@pytest.mark.parametrize("encoding", KEY_ECHO_REPLIES)
def test_echoed_api_key_is_never_stored_or_logged(server, encoding, monkeypatch, caplog):
    monkeypatch.setenv("PANEL_KEY", KEY + "\n")
    caplog.set_level(logging.DEBUG)
    server.set_first_seat_reply(lambda request: KEY_ECHO_REPLIES[encoding]())
    write_file(Path("blocked"), "a file where a directory is expected, so the journal is kept")
    arguments = build_ask_arguments(server, api_key_env="PANEL_KEY")
    failed_result, result = run_cli(*arguments, "-o", "blocked/t.ttl"), run_cli(*arguments)
    assert (failed_result.exit_code, result.exit_code) == (
        2,
        4,
    ) and "held an API key, and is withheld" in result.stdout
    all_output = "".join(
        [result.stdout, result.stderr, failed_result.stderr, caplog.text, list_journals()[0].read_text()]
    )
    assert "0123456789abc" not in all_output and "HTTP" in caplog.text
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}


def test_api_key_is_sent_only_to_its_endpoint(server, monkeypatch):
    with start_server() as other_server:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: ambient")
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY"):
            monkeypatch.setenv(name, other_server.url)
        monkeypatch.setenv("PANEL_KEY", KEY)
        seats = server.make_panel()["seats"]
        seats[0]["base_url"] = other_server.url
        assert ask_panel(server, "findings", seats=seats, api_key_env="PANEL_KEY").may_go_out
    assert [("authorization" in request.headers, request.model) for request in other_server.requests] == [
        (False, "m1")
    ]
    assert "ambient" not in str(server.requests + other_server.requests)


@pytest.mark.parametrize(
    ("panel", "case", "message"),
    [
        ({"base_url": None}, None, "no default endpoint"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, None, "no credentials"),
        ({"base_url": f"http://127.0.0.1/v1?key={KEY}"}, None, "no credentials"),
        ({"base_url": None, "base_url_env": "PANEL_KEY"}, None, "PANEL_KEY must be an http"),
        ({"api_key": KEY}, None, "api_key: is not a known key"),
        ({"api_key_env": KEY}, None, "name of an environment variable"),
        ({"api_key_env": "NO_SUCH_KEY"}, None, "NO_SUCH_KEY is not set"),
        ({"api_key_env": "PANEL_KEY"}, make_case("metric", context=KEY), "contains an API key"),
        ({"parameters": {"n": 2}}, None, "parameters.n: is set by vfr"),
        ({"seats": [{"name": n, "model": "m", "family": "f"} for n in "aA"]}, None, "appears twice"),
        *(
            (
                {"seats": [{"name": name, "model": name, "family": name} for name in ("oak", variant)]},
                None,
                "is a near-duplicate of 'oak'",
            )
            for variant in ("oak.", "\uff4f\uff41\uff4b", "oak\u200b")
        ),
        ({"prompts": {"fact": {"id": "vfr/fact", "version": 1, "text": "x"}}}, None, "must not start"),
        ({}, make_case("metric", facts=[]), "readings.v.facts: must not be empty"),
        ({}, make_case("metric", facts=[str(n) for n in range(5001)]), "over 20,000 calls"),
        ({}, make_case("metric") | {"guards": {"unknown": True}}, "no guard 'unknown'"),
        ({}, make_case("metric") | {"outcome": "executed"}, "cannot come before"),
        ({}, {"readings": {"v": {"answers": [[True]]}}}, "nothing to ask"),
    ],
)
def test_invalid_input_is_rejected_before_any_call(server, panel, case, message, monkeypatch):
    monkeypatch.setenv("PANEL_KEY", KEY)
    result = run_cli(*build_ask_arguments(server, case=case, **panel))
    assert result.exit_code == 2 and message in result.stderr and KEY not in result.stderr
    assert not server.requests


def test_custom_prompt_replaces_built_in_prompt(server):
    Path("mine").mkdir()
    write_file(Path("mine/rule.txt"), "\ufeffJudge {strictly}.\r\n")
    prompts = {"finding": {"id": "house", "version": 2, "file": "rule.txt"}}
    panel = write_file(Path("mine/panel.json"), server.make_panel(prompts=prompts))
    reading = vfr.ask(make_case("findings"), policy=make_policy("findings"), panel=panel).run.readings["v"]
    assert (
        server.requests[0].body["messages"][0]["content"].startswith("Judge {strictly}.\n\nThe next message")
    )
    assert reading.findings[0].prompt_version == "house@2"


@pytest.mark.parametrize("kind", ["metric", "readers"])
def test_reply_copied_from_prompt_sample_does_not_proceed(server, kind):
    server.script = lambda request: make_completion(
        re.search("^{.*}$", request.body["messages"][0]["content"], re.M)[0]
    )
    track = ask_panel(server, kind)
    assert track.clearance == "wait" and not track.decision.readings["v"].result.unusable_replies


def test_recorded_run_is_reused_after_built_in_prompt_changes(server, monkeypatch):
    track = ask_panel(server, to="t.ttl")
    updated_prompt = get_built_in_prompt("fact").replace(version="99", text="Check the fact.")
    monkeypatch.setattr("vfr.panel.model.get_built_in_prompt", lambda task: updated_prompt)
    assert ask_panel(server, to="t.ttl").turtle == track.turtle and len(server.requests) == 8


def cancel_ask(server, case, **options):
    """Cancel a panel of four seats on two facts, after all but the first seat have answered."""

    async def main():
        def cancel_after_six_calls(finished_count, total):
            if finished_count == 6:
                task.cancel()

        ask_options = {
            "policy": make_policy("metric"),
            "panel": server.make_panel(),
            "progress": cancel_after_six_calls,
        }
        task = asyncio.create_task(ask_async(case, **ask_options, **options))
        with pytest.raises(asyncio.CancelledError):
            await task

    server.script = lambda request: (
        server.block_request()
        if request.model == "m1"
        else make_completion("?")
        if request.model == "m2"
        else None
    )
    asyncio.run(main())
    while len(server.requests) < 8:
        time.sleep(0.01)
    server.script = lambda request: None
    server.requests.clear()


def test_resume_sends_only_pending_calls_and_keeps_unusable_replies(server):
    cancel_ask(server, make_case("metric"), to="t.ttl")
    with list_journals()[0].open("a") as journal:
        journal.write('\nv {"seat": "s1", "fam')
    track = ask_panel(server, to="t.ttl")
    assert [request.model for request in server.requests] == ["m1", "m1"]
    assert track.run.readings["v"].answers == ((True, "absent", True, True),) * 2
    assert all(track.run.started <= call.started for call in track.run.readings["v"].calls)
    assert vfr.verify("t.ttl") and not list_journals()


def test_journalled_calls_are_not_reused_by_another_run(server):
    cancel_ask(server, make_case("metric"))
    other_cases = [
        (make_case("metric", "run-2"), None),
        ({"readings": make_case("metric")["readings"]}, None),
    ]
    for case, to in [
        *other_cases,
        (make_case("metric"), "elsewhere.ttl"),
        (make_case("metric", context="Other."), None),
    ]:
        assert ask_panel(server, case=case, to=to).may_go_out
    ask_panel(server), ask_panel(server)
    assert len(server.requests) == 6 * 8


@pytest.mark.parametrize(
    "destination_options",
    [("-o", "tracks"), ("--ledger", LEDGER), pytest.param(("--ledger", LEDGER), marks=pytest.mark.postgres)],
)
def test_batch_is_idempotent_and_invalid_case_does_not_block_others(server, destination_options):
    _, _, *arguments = build_ask_arguments(server, "findings")
    lines = [
        make_case("findings", "a"),
        make_case("findings", "b", clauses=[]),
        make_case("findings", "c"),
        make_case("findings", "a"),
    ]
    batch = write_file(Path("cases.jsonl"), "\n".join(map(json.dumps, lines)))
    for _ in range(2):
        result = run_cli("ask", batch, *arguments, *destination_options, "--format", "json")
        assert result.exit_code == 2 and [run["id"] for run in result.json["runs"]] == ["a", "c"]
        assert (
            "line 2, readings.v.clauses" in result.stderr and "line 4, id: 'a' appears twice" in result.stderr
        )
        assert len(server.requests) == 8 and not list_journals()
    write_file(batch, json.dumps(make_case("findings", "a", question="Another?")))
    assert (
        "already recorded, as a different run"
        in run_cli("ask", batch, *arguments, *destination_options).stderr
    )
    assert len(server.requests) == 8 and run_cli("verify", destination_options[1]).exit_code == 0


def test_sync_api_works_inside_running_event_loop(server):
    async def main():
        return ask_many([make_case("metric"), {}], policy=make_policy("metric"), panel=server.make_panel())

    recorded, error = asyncio.run(main())
    assert recorded.clearance == "proceed" and isinstance(error, vfr.InputError)


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_command_resumes_after_signal(server, stop_signal):
    server.set_first_seat_reply(server.block_request)
    arguments = [*map(str, build_ask_arguments(server)), "--ledger", "ledger"]
    command = [sys.executable, "-m", "vfr", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and sum(path.read_text().count("\n") for path in list_journals()) < 6:
            time.sleep(0.05)
        process.send_signal(stop_signal)
        assert process.communicate(timeout=10)[1] == (
            b"interrupted\n" if stop_signal == signal.SIGINT else b""
        )
    server.script = lambda request: None
    result = run_cli(*arguments)
    assert result.exit_code == 0 and "6 calls made before" in result.stderr and len(server.requests) == 10


@pytest.mark.slow
def test_example_pipeline_asks_waits_for_review_and_closes():
    mock_server_script, pipeline = (
        ROOT / "examples" / "panel" / name for name in ("stand_in.py", "pipeline.py")
    )
    result = subprocess.run(
        [sys.executable, mock_server_script, sys.executable, pipeline], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "refund-1042: wait" in result.stdout and "refund-1042: executed, verified" in result.stdout


@pytest.mark.parametrize(
    ("document", "exit_code"), [({"amount": 1.5, "id": 2**63 + 1}, 0), ({"amount": 500}, 4), ({"sum": 5}, 5)]
)
def test_case_with_json_output_is_gated_and_is_asked_only_once(server, document, exit_code):
    arguments = build_ask_arguments(server, case=make_case("metric") | {"output": {"json": document}})
    policy = make_policy("metric") | {"output_schema": {"required": ["amount"]}}
    policy["variables"]["amount"] = {"type": "number", "from": "/amount"}
    policy["gates"].append({"if": "amount > 100", "then": "human_review_required"})
    write_file(Path("policy.json"), policy)
    assert [run_cli(*arguments, "--ledger", LEDGER).exit_code for _ in range(2)] == [exit_code] * 2
    assert len(server.requests) == 8
    assert run_cli("candidate", LEDGER, "run-1").json == document
    assert vfr.verify(LEDGER, policy=policy).verdict == "verified"
