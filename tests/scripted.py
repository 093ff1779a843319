"""A scripted OpenAI-compatible mock server on loopback, and a case for each evaluator."""

import json
import os
import runpy
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

from support import ROOT, write_file

import vfr

MOCK_MODULE = runpy.run_path(str(ROOT / "examples" / "panel" / "stand_in.py"))
_NO_SCORE_THRESHOLDS = dict.fromkeys(("min_subject_score", "min_reason_score", "min_action_score"))
KINDS = {
    "metric": (
        {"metric": "erasure-aware-undecodable"},
        "v > 0.25",
        {"context": "It costs 40 euros, and is red.", "facts": ["It costs 40 euros.", "It is red."]},
    ),
    "readers": (
        {"readers": _NO_SCORE_THRESHOLDS},
        "v != Allow",
        {
            "statement": "It is recalled.",
            "instruction": "Tell buyers of recalls.",
            "action": "Tell its buyers.",
            "documents": [{"id": id, "origin": f"of {id}", "text": "Recalled."} for id in ("d1", "d2")],
        },
    ),
    "findings": (
        {"findings": {}},
        "v != APPROVE",
        {
            "question": "May it go?",
            "ruleset": "1. It may go if it was packed promptly.",
            "artifact": "r: It was.",
            "clauses": ["1"],
            "records": ["r"],
        },
    ),
}


def make_policy(kind):
    variable, gate, _ = KINDS[kind]
    return {
        "name": kind,
        "variables": {"v": variable},
        "gates": [{"if": gate, "then": "human_review_required"}],
    }


def make_case(kind, id="run-1", **changes):
    return {"id": id, "readings": {"v": KINDS[kind][2] | changes}}


class Request(NamedTuple):
    body: dict
    headers: dict
    received_at: float
    path: str = ""

    @property
    def model(self):
        return self.body["model"]

    @property
    def case(self):
        return json.loads(self.body["messages"][-1]["content"][len("<case>") : -len("</case>")])


class Reply(NamedTuple):
    body: str | bytes = ""
    status: int = 200
    headers: tuple = ()
    delay: float = 0
    """Seconds to wait before each byte."""


def make_completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return Reply(json.dumps({"choices": [choice]}))


def make_passing_reply(request, **changes):
    """Return the text of a reply to `request` that lets the run proceed."""
    case = request.case
    if "fact" in case:
        return json.dumps({"reason": "It says so.", "answer": "agree"} | changes)
    if "action" in case:
        return json.dumps({"reason": "As told.", "answer": "yes", "confidence": 1} | changes)
    if "statement" in case:
        stance_reply = {"reason": "Both say so.", "stance": "support", "confidence": 1, "cites": ["d1", "d2"]}
        return json.dumps(stance_reply | changes)
    return MOCK_MODULE["make_reply"](case)


class Server(MOCK_MODULE["Server"]):
    """`script` maps a Request to a Reply, or to None for the default passing reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.script, self.shutdown_event = [], lambda request: None, threading.Event()

    def make_panel(self, **overrides):
        """Return a panel with one seat more than any quorum, so that it would proceed with a seat dropped."""
        seats = [{"name": f"s{n}", "model": f"m{n}", "family": f"f{n}"} for n in range(1, 5)]
        return {"base_url": self.url, "seats": seats, "retries": 0} | overrides

    def set_first_seat_reply(self, reply):
        self.script = lambda request: reply(request) if request.model == "m1" else None

    def block_request(self, request=None):
        self.shutdown_event.wait(30)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(body, headers, time.time(), self.path)
        self.server.requests.append(request)
        reply = self.server.script(request) or make_completion(make_passing_reply(request))
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        with suppress(OSError):
            if not reply.status:
                return
            self.send_response(reply.status)
            for header in ({"Content-Length": len(data)} | dict(reply.headers)).items():
                self.send_header(*header)
            self.end_headers()
            for chunk in [bytes([byte]) for byte in data] if reply.delay else [data]:
                self.server.shutdown_event.wait(reply.delay)
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextmanager
def start_server(tls=None):
    with Server() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown_event.set()
            server.shutdown()


def ask_panel(server, kind="metric", case=None, to=None, **panel):
    return vfr.ask(case or make_case(kind), policy=make_policy(kind), panel=server.make_panel(**panel), to=to)


def build_ask_arguments(server, kind="metric", case=None, **panel):
    files = [
        ("case", case or make_case(kind)),
        ("policy", make_policy(kind)),
        ("panel", server.make_panel(**panel)),
    ]
    case_path, policy_path, panel_path = (write_file(Path(f"{name}.json"), data) for name, data in files)
    return "ask", case_path, "--policy", policy_path, "--panel", panel_path


def list_journals():
    return list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.jsonl"))
