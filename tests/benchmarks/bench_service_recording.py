"""Recording over HTTP from 32 clients, on each store. Both servers are one uvicorn process on loopback."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from corpus import POLICY, make_run
from harness import Row

import vfr
from vfr.service.state import open_database
from vfr.service.state.tokens import Tokens

sys.path.append(str(Path(__file__).parents[1]))
from postgres_server import find_free_port, start_server
from services import start_service, wait_until

CLIENT_COUNT, RUN_COUNT, ROUND_COUNT = 32, 1_500, 5


async def send_requests(port, requests):
    """Return milliseconds per request. Clients write prebuilt bytes to sockets, to minimize their CPU use."""
    remaining_requests = iter(requests)

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in remaining_requests:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            assert head.startswith(b"HTTP/1.1 201"), body
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(run_client() for _ in range(CLIENT_COUNT)))
    return (time.perf_counter() - start) / len(requests) * 1000


def build_request(number, token):
    body = json.dumps(make_run(number))
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    return f"POST /api/runs HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def start_bare_route(location):
    port = find_free_port()
    process = subprocess.Popen(
        [sys.executable, Path(__file__).with_name("bare_route.py"), location, str(port)]
    )
    try:
        wait_until(lambda: is_listening(port))
        yield port
    finally:
        process.kill()
        process.wait()


def compare_with_bare_route(name, ledger, baseline_location, scratch_directory):
    with (
        start_service("--policy", POLICY, ledger=ledger, log=scratch_directory / "log") as server,
        start_bare_route(baseline_location) as baseline_port,
    ):
        database, times = open_database(ledger), []
        token = Tokens(database).create_token("benchmark")
        for entry_count in range(RUN_COUNT, RUN_COUNT * (ROUND_COUNT + 2), RUN_COUNT):
            requests = [
                build_request(number, token) for number in range(entry_count - RUN_COUNT, entry_count)
            ]
            vfr_ms = asyncio.run(send_requests(server.port, requests))
            # Wait for the queue to catch up, so that its work does not slow the peer.
            wait_until(lambda: database.query("SELECT followed FROM service") == [(entry_count,)])  # noqa: B023
            times.append((vfr_ms, asyncio.run(send_requests(baseline_port, requests))))
    assert vfr.Ledger(ledger).store.sync_entries() == entry_count
    vfr_ms, peer_ms = map(median, zip(*times[1:], strict=True))  # the first round warms both up
    label = f"Recording a run over HTTP from {CLIENT_COUNT} clients, {name}"
    return Row(label, "a bare FastAPI route that stores the body durably", vfr_ms, peer_ms, 3, True, "ms")


def measure_rows(scratch_directory):
    (scratch_directory / "bare").mkdir()
    yield compare_with_bare_route(
        "to a directory", str(scratch_directory / "ledger"), scratch_directory / "bare", scratch_directory
    )
    with start_server() as server:
        yield compare_with_bare_route(
            "to PostgreSQL", server.create_database(), server.create_database(), scratch_directory
        )
