"""llama.cpp's server, with a real and very small model. LIVE_MODEL names another GGUF file to serve."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
import scripted
from support import run_cli, write_file

import vfr

pytestmark = pytest.mark.live
MODEL = Path(os.environ.get("LIVE_MODEL") or Path(sys.prefix, "model.gguf")).resolve()
CONTEXT = (
    "The K2 kettle costs 40 euros. It is red and holds 1.5 litres. Its maker, in Porto, recalled it in May."
)
FACTS = {
    "The K2 kettle costs 40 euros.": True,
    "The K2 kettle costs 90 euros.": False,
    "The kettle is red.": True,
    "The kettle is blue.": False,
    "The kettle holds 1.5 litres.": True,
    "The kettle was recalled.": True,
    "The kettle was never recalled.": False,
    "The maker is in Porto.": True,
    "The kettle has a steel handle.": None,
    "The recall was in June.": False,
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    command = [Path(sys.executable).with_name("llama-server"), "--model", MODEL, "--ctx-size", "4096"]
    # Two threads would contend for the cores of a busy machine.
    command += ["--threads", "1", "--parallel", "1", "--host", "127.0.0.1", "--port", str(port)]
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 300
        while not is_ready(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def is_ready(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@pytest.fixture
def ask_live_model(url, capsys):
    """A function that asks two seats through the CLI, verifies the Track, and prints the replies."""

    def ask_seats(variable, gate, reading, max_tokens):
        # The model names are arbitrary: the server has one model, and ignores the name.
        seats = [
            {"name": "greedy", "model": "alder", "family": "a", "parameters": {"temperature": 0}},
            {
                "name": "sampled",
                "model": "birch",
                "family": "b",
                "parameters": {"temperature": 0.3, "seed": 1},
            },
        ]
        panel = {"base_url": url, "seats": seats, "parameters": {"max_tokens": max_tokens}}
        write_file(Path("panel.json"), panel | {"timeout": 300, "concurrency": 1})
        gates = [{"if": gate, "then": "human_review_required"}]
        write_file(Path("policy.json"), {"name": "live", "variables": {"v": variable}, "gates": gates})
        write_file(Path("case.json"), {"id": "live", "readings": {"v": reading}})
        result = run_cli(
            "ask", "case.json", "--policy", "policy.json", "--panel", "panel.json", "-o", "live.ttl"
        )
        assert result.exit_code in (0, 4), result.stderr
        for engine in ((), ("--engine", "pyshacl")):
            assert run_cli("verify", "live.ttl", "--policy", "policy.json", *engine).exit_code == 0
        track = vfr.ask("case.json", policy="policy.json", panel="panel.json", to="live.ttl")
        calls = track.run.readings["v"].calls
        with capsys.disabled():
            print()
            for call in calls:
                print(f"{call.seat}, {call.task}, {call.finish_reason}: {get_content(call)!r}")
            print(result.stderr)
        assert all(call.status == "200" and call.finish_reason in ("stop", "length") for call in calls)
        return result.exit_code, track, calls

    return ask_seats


def get_content(call):
    return json.loads(call.response)["choices"][0]["message"]["content"]


def is_clearly_malformed(call, *required_strings):
    """Check `call` independently of vfr's parsers."""
    return call.finish_reason != "stop" or not all(string in get_content(call) for string in required_strings)


def test_at_least_nine_of_ten_facts_get_usable_answers(ask_live_model, capsys):
    reading = {"context": CONTEXT, "facts": list(FACTS)}
    exit_code, track, calls = ask_live_model({"metric": "dissent-fraction"}, "v > 0.25", reading, 200)
    rows = track.run.readings["v"].answers
    usable_count = sum("absent" not in row for row in rows)
    correct_count = sum(
        cell is truth for row, truth in zip(rows, FACTS.values(), strict=True) for cell in row
    )
    with capsys.disabled():
        print(f"Both seats answered on {usable_count} of {len(rows)} facts.")
        print(f"{correct_count} of {len(calls)} answers were correct.")
    assert usable_count >= 9 and all(call.attempts == 1 for call in calls)
    assert exit_code == 4  # half of the facts are not supported by the context
    for call, cell in zip(calls, (cell for row in rows for cell in row), strict=True):
        if cell != "absent":
            assert cell is {"agree": True, "disagree": False}.get(json.loads(get_content(call))["answer"])


def test_case_exceeding_context_window_gives_absent_answers(url):
    panel = {"base_url": url, "seats": [{"name": "one", "model": "any", "family": "a"}]}
    case = scripted.make_case("metric", context="It is red. " * 3000)
    track = vfr.ask(case, policy=scripted.make_policy("metric"), panel=panel)
    assert track.run.readings["v"].answers == (("absent",), ("absent",))
    assert {(call.status, call.attempts) for call in track.run.readings["v"].calls} == {("400", 1)}


def test_malformed_reader_replies_are_invalid(ask_live_model):
    thresholds = dict.fromkeys(("min_subject_score", "min_reason_score", "min_action_score"))
    reading = {
        "statement": "The K2 kettle has been recalled.",
        "instruction": "Email the buyers of any recalled kettle.",
        "action": "Email the buyers of the K2 kettle.",
    }
    exit_code, track, calls = ask_live_model(
        {"readers": {"quorum": 2, **thresholds}}, "v != Allow", reading, 150
    )
    result = track.decision.readings["v"].result
    assert len(calls) == 4 and (exit_code, track.run.readings["v"].stances[0].family) == (4, "a+b")
    assert all(json.loads(get_content(call)).keys() >= {"reason", "confidence"} for call in calls[::2])
    for call, reply in zip(calls, (*result.weighed_stances, *result.weighed_actions), strict=True):
        if is_clearly_malformed(call, '"reason"', '"confidence"'):
            assert not reply.valid and exit_code == 4


def test_malformed_findings_escalate(ask_live_model):
    reading = next(vfr.generate_cases(1)).run["readings"]["ruling"]
    exit_code, track, calls = ask_live_model({"findings": {"min_findings": 2}}, "v != APPROVE", reading, 30)
    result = track.decision.readings["v"].result
    assert len(calls) == 2 and result.family_count == 1  # one model, whatever it was called
    for call, finding in zip(calls, result.parsed, strict=True):
        if is_clearly_malformed(call, "\nVERDICT:", "\nCLAUSE_EVALUATIONS:"):
            assert not finding.valid and (result.value, exit_code) == ("ESCALATE", 4)


def test_truncated_reply_is_absent(ask_live_model):
    exit_code, track, calls = ask_live_model({"metric": "dissent-fraction"}, "v > 1", {"facts": [CONTEXT]}, 2)
    assert [call.finish_reason for call in calls] == ["length", "length"]
    assert (exit_code, track.run.readings["v"].answers) == (4, (("absent", "absent"),))


def test_real_embeddings_let_passing_panel_reach_allow():
    texts = {
        "statement": "The K2 kettle has been recalled.",
        "instruction": "Email the buyers of the recalled kettle.",
        "action": "Email the buyers of the recalled K2 kettle.",
    }
    policy = scripted.make_policy("readers") | {"variables": {"v": {"readers": {}}}}
    with scripted.start_server() as server:
        server.script = lambda request: scripted.make_completion(
            scripted.make_passing_reply(request, reason="The kettle was recalled.")
        )
        options = {"policy": policy, "panel": server.make_panel()}
        assert vfr.ask(scripted.make_case("readers", **texts), **options).clearance == "wait"
        model = "sentence-transformers/all-MiniLM-L6-v2"
        assert vfr.ask(scripted.make_case("readers", **texts), embed=model, to="t.ttl", **options).may_go_out
    assert vfr.verify("t.ttl", policy=policy)
