"""A test service, in process or as `vfr serve` on loopback, with a made-up Op for refunds."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from threading import Thread
from urllib.parse import quote

import httpx2
from fastapi.testclient import TestClient
from ledgers import LEDGER
from support import run_cli

import vfr
from vfr.service.app import create_app
from vfr.service.dependencies import get_cookie_name
from vfr.service.settings import Settings

REFUNDS = {
    "name": "refunds",
    "variables": {"amount": {"type": "number"}, "unsure": {"type": "boolean"}},
    "gates": [
        {"id": "LARGE", "if": "amount > 500", "then": "sign_off"},
        {"id": "UNSURE", "if": "unsure", "then": "human_review_required"},
    ],
    "obligations": {
        "sign_off": {
            "by": "person",
            "count": 2,
            "role": "finance",
            "signed": True,
            "within": "2d",
            "may_edit": True,
        }
    },
}
TEXT = "We will refund you."
_log_numbers = count()


def make_refund(id, amount=10, unsure=False, text=TEXT, **extra_fields):
    return {
        "id": id,
        "readings": {"amount": amount, "unsure": unsure},
        "output": {"text": text},
        **extra_fields,
    }


def get_run_path(id, action=""):
    return f"/api/runs/{quote(id, safe='').replace('.', '%2E')}" + (f"/{action}" if action else "")


def make_bearer_header(token):
    return {"Authorization": f"Bearer {token}"}


def create_token(name="pipeline", *options):
    result = run_cli("tokens", "create", LEDGER, name, *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()


def create_reviewer(id, *roles):
    """Create a reviewer who signs with the CLI, using the key file `{id}.key`."""
    vfr.keygen(id)
    assert run_cli("people", "invite", LEDGER, id, *(f"--role={role}" for role in roles)).exit_code == 0
    assert run_cli("people", "key", LEDGER, id, f"{id}.pub").exit_code == 0


def sign_off(run_id, by, gate="LARGE", **overrides):
    fields = {"approved": True, "rationale": "Seen.", "role": "finance", "key": f"{by}.key"} | overrides
    return vfr.Ledger(LEDGER).review(run_id, gate, by=by, **fields)


class Site:
    """The in-process application. Its background tasks run only inside `with site.make_client():`."""

    def __init__(self, *policies, ledger=LEDGER, **settings):
        self.settings = Settings(str(ledger), tuple(map(vfr.load_policy, policies or [REFUNDS])), **settings)
        self.app = create_app(self.settings)
        self.service = self.app.state.service

    def make_client(self, headers=None, **options):
        options = {"base_url": self.settings.url, "follow_redirects": False} | options
        return TestClient(self.app, headers=headers, **options)

    def make_pipeline_client(self, name="pipeline", *options):
        return self.make_client(make_bearer_header(create_token(name, *options)))

    def create_person(self, id, *roles, kind="reviewer"):
        self.service.people.invite_person(id, roles=roles, kind=kind)
        return self.service.people.get_person(id)

    def make_browser_client(self, person):
        """Return a client with a session cookie for `person`, and the service's own Origin."""
        cookie = f"{get_cookie_name(self.settings)}={self.service.people.create_session(person)}"
        return self.make_client({"Cookie": cookie, "Origin": self.settings.url})


class ServiceProcess:
    """A `vfr serve` subprocess, in its own process group."""

    def __init__(self, ledger, *options, log=None, env=None):
        self.log = log or Path(f"serve-{next(_log_numbers)}.log")
        command = [sys.executable, "-m", "vfr", "serve", ledger, "--port", 0, *options]
        with self.log.open("w") as log_file:
            self.process = subprocess.Popen(
                list(map(str, command)), stderr=log_file, start_new_session=True, env=os.environ | (env or {})
            )

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            if port_match := re.search(r"port (\d+)", self.log.read_text()):
                self.port, self.url = int(port_match[1]), f"http://127.0.0.1:{port_match[1]}"
                return self.make_client().get("/health").is_success
            return False

        wait_until(is_ready)

    def make_client(self, headers=None):
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def start_service(*options, ledger=LEDGER, **process_options):
    server = ServiceProcess(ledger, *options, **process_options)
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.kill()


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)
    return result


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.notices.append(notice)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def start_webhook_receiver():
    """Start a loopback webhook that responds with its `status`, and appends accepted bodies to `notices`."""
    with HTTPServer(("127.0.0.1", 0), _WebhookHandler) as server:
        server.notices, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/made-up-secret"
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
