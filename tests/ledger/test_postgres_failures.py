"""PostgreSQL failures: lost connections and server crashes."""

import socket
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from ledgers import LEDGER, PASSING_READINGS, add_runs, read_index_lines
from postgres_server import start_server
from processes import CONTEXT, start_process
from support import make_metric_policy, run_cli

import vfr
from vfr.ledger.entry import EntryMetadata, NewEntry
from vfr.ledger.postgres import database

postgres = pytest.mark.postgres


@pytest.fixture
def server(database_server):
    return database_server


def add_cleared_runs(*ids):
    add_runs(*ids, readings=PASSING_READINGS, output=None)


@contextmanager
def run_dropping_proxy(server, drop_point, on_drop=lambda: None):
    """Proxy to `server`, and drop the first connection with a write, `before` or `after` its commit."""
    drops = []

    def copy_stream(source, sink, drop_event, is_client):
        with suppress(OSError):
            while data := source.recv(2**16):
                if is_client and b"vfr.append" in data and not drops:
                    drops.append(drop_point), drop_event.set()
                if drop_event.is_set() and (is_client == (drop_point == "before")):
                    # ReadyForQuery with the status idle means that the commit is complete.
                    while drop_point == "after" and b"Z\0\0\0\5I" not in data:
                        data += source.recv(2**16)
                    on_drop()
                    break
                sink.sendall(data)
        for endpoint in (source, sink):
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept_connections():
        with suppress(OSError):
            while client := listener.accept()[0]:
                endpoints, drop_event = (
                    (client, socket.create_connection(("127.0.0.1", server.port))),
                    threading.Event(),
                )
                for arguments in ((*endpoints, drop_event, True), (*endpoints[::-1], drop_event, False)):
                    threading.Thread(target=copy_stream, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        name = LEDGER.url.rpartition("/")[2]
        yield server.get_url(name, port=listener.getsockname()[1]) + "?sslmode=disable", listener
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
    assert drops == [drop_point]


@postgres
@pytest.mark.parametrize("drop_point", ["before", "after"])
def test_connection_loss_around_commit_stores_write_exactly_once(server, drop_point):
    add_cleared_runs("a", "b")
    with run_dropping_proxy(server, drop_point) as (url, _):
        assert [bool(vfr.Ledger(url).release("a")) for _ in range(2)] == [True, False]
    with run_dropping_proxy(server, drop_point) as (url, _):
        assert (
            len(vfr.Ledger(url).review("b", "GATE-02", by="r", approved=True, rationale=".").run.reviews) == 1
        )
    with run_dropping_proxy(server, drop_point) as (url, _):
        add_runs("c", supersedes="b", ledger=url)
    with (
        run_dropping_proxy(server, drop_point) as (url, _),
        vfr.OpenRun(make_metric_policy(), ledger=url) as run,
    ):
        run.answers("disagreement", [[True]])
        assert run.may_go_out
    assert (len(read_index_lines()), vfr.verify(LEDGER).findings) == (7, [])


@postgres
@pytest.mark.parametrize(
    ("drop_point", "expected_numbers"), [("before", [[1], [None]]), ("after", [[None], [1]])]
)
def test_retry_distinguishes_identical_concurrent_write(server, drop_point, expected_numbers):
    other_store, results = vfr.Ledger(LEDGER).create().store, []
    data = b'\nrun:revision-1 vfr:storedAt "2026-11-02T09:00:00Z"^^xsd:dateTime .\n'
    writes = [[NewEntry.from_bytes(data, b"", EntryMetadata("0" * 32, 1, "sent", 2))]]
    with run_dropping_proxy(server, drop_point, lambda: results.append(other_store.append(writes))) as (
        url,
        _,
    ):
        results.append(vfr.Ledger(url).store.append(writes))
    assert [[receipt and receipt.number for receipt in receipts] for receipts in results] == expected_numbers


@postgres
def test_in_doubt_release_fails_and_is_listed_as_released(server, monkeypatch):
    monkeypatch.setattr(database, "RECONNECT_TIMEOUT_SECONDS", 0.1)
    add_cleared_runs("a")
    with run_dropping_proxy(server, "after", lambda: listener.shutdown(socket.SHUT_RDWR)) as (url, listener):
        result = run_cli("release", url, "a")
    assert (result.exit_code, "may or may not" in result.stderr) == (2, True)
    assert (
        run_cli("release", LEDGER, "a").exit_code,
        [row.run for row in vfr.Ledger(LEDGER).released()],
    ) == (
        5,
        ["a"],
    )


@postgres
@pytest.mark.skipif(sys.platform != "linux", reason="forks, and finds the server's children in /proc")
def test_eight_writers_lose_no_write_across_ten_server_kills():
    policy = vfr.load_policy(make_metric_policy())
    stop_event = CONTEXT.Event()

    def log_acknowledgement(line):
        with Path("acknowledged").open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def write_until_stopped(worker, url, stop_event):
        ledger = vfr.Ledger(url)
        for number in count():
            if stop_event.is_set():
                return
            try:
                for id in (f"own-{worker}-{number}", f"shared-{number}"):
                    run = {"id": id, "readings": {"disagreement": {"answers": [[True]]}}}
                    ledger.append(vfr.record(run, policy=policy))
                    log_acknowledgement(f"stored {id}")
                    if ledger.release(id):
                        log_acknowledgement(f"released {id}")
            except vfr.StorageError as error:
                assert "cannot reach" in str(error)  # so no write is in doubt
                time.sleep(0.05)

    def read_acknowledgements():
        return Path("acknowledged").read_text().splitlines()

    def wait_for_writes():
        size, deadline = len(read_acknowledgements()), time.monotonic() + 60
        while len(read_acknowledgements()) < size + 40:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with start_server() as crashing_server:
        vfr.Ledger(url := crashing_server.create_database()).create()
        Path("acknowledged").touch()
        writers = [start_process(write_until_stopped, worker, url, stop_event) for worker in range(8)]
        try:
            for _ in range(10):
                wait_for_writes()
                crashing_server.kill()
                crashing_server.start()
            wait_for_writes()
        finally:
            stop_event.set()
            for writer in writers:
                writer.join()
        assert [writer.exitcode for writer in writers] == [0] * 8
        assert (crashing_server.directory / "log").read_text().count("automatic recovery in progress") >= 10
        result, acknowledged_counts = vfr.verify(url, policy=policy), Counter(read_acknowledgements())
        stored_counts = Counter(
            f"{'stored' if file.revision == 1 else 'released'} {file.run_id}" for file in result.files
        )
        assert (result.findings, set(stored_counts), set(stored_counts.values())) == (
            [],
            set(acknowledged_counts),
            {1},
        )
        assert {
            line_count for line, line_count in acknowledged_counts.items() if line.startswith("released")
        } == {1}
        assert [int(line.split()[1]) for line in read_index_lines(url)] == list(
            range(1, len(stored_counts) + 1)
        )
        crashing_server.stop()
        for command in ("status", "release"):
            exit_code, stdout, stderr = run_cli(command, url, "shared-0")
            assert (exit_code, stdout, "cannot reach the server" in stderr) == (2, "", True)
