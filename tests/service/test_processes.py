"""`vfr serve` processes: several on one ledger, killed under load, and behind nginx."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx2
import pytest
from ledgers import LEDGER, execute_sql, read_index_lines, verify_ledger
from postgres_server import PASSWORD, find_free_port
from services import (
    REFUNDS,
    TEXT,
    Site,
    create_reviewer,
    create_token,
    get_run_path,
    make_bearer_header,
    make_refund,
    sign_off,
    start_service,
    wait_until,
)
from support import ROOT, run_cli, write_file

import vfr
from vfr.core.parallel import get_core_count

pytestmark = [pytest.mark.slow, pytest.mark.both_stores]
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
OUTPUT_BODY = {"output": {"text": TEXT}}


@pytest.fixture
def policy_option():
    return "--policy", write_file(Path("policy.json"), REFUNDS)


def test_services_sharing_ledger_are_consistent(policy_option):
    with (
        start_service(*policy_option, "--workers", 2) as first_server,
        start_service(*policy_option) as second_server,
        ThreadPoolExecutor(12) as pool,
    ):
        token = make_bearer_header(create_token())
        create_reviewer("reviewer-1")
        clients = [server.make_client(token) for server in (first_server, second_server) * 6]

        def post_concurrently(path, body):
            return sorted(pool.map(lambda client: client.post(path, json=body).status_code, clients))

        for id in map(str, range(10)):
            assert post_concurrently("/api/runs", make_refund(id)) == [200] * 11 + [201]
            assert post_concurrently(get_run_path(id, "release"), OUTPUT_BODY) == [200] + [409] * 11
            assert post_concurrently(get_run_path(id, "close"), {"outcome": "executed"}) == [200] * 12
        clients[0].post("/api/runs", json=make_refund("a/held", unsure=True))
        polls = [pool.submit(client.get, get_run_path("a/held"), params={"wait": 50}) for client in clients]
        database = Site().service.database
        wait_until(lambda: database.query("SELECT followed FROM service") == [(31,)])
        assert database.query("SELECT count(*) FROM tasks") == [(1,)]
        sign_off("a/held", "reviewer-1", "UNSURE", role=None)
        assert {poll.result(30).json()["stage"] for poll in polls} == {"cleared"}
        clients[0].post("/api/runs", json=make_refund("still held", unsure=True))
        poll = pool.submit(clients[0].get, get_run_path("still held"), params={"wait": 50})
        wait_until(lambda: database.query("SELECT followed FROM service") == [(33,)])
        assert run_cli("tokens", "revoke", LEDGER, "pipeline").exit_code == 0
        assert {client.get(get_run_path("0")).status_code for client in clients[1:]} == {401}
        first_server.process.terminate()
        first_server.process.wait(30)
        assert poll.result().json()["stage"] == "waiting"
        assert "Traceback" not in first_server.log.read_text() + second_server.log.read_text()
    assert verify_ledger().exit_code == 0


def test_acknowledged_writes_survive_sigkill(policy_option):
    vfr.Ledger(LEDGER).create()
    token, numbers, recorded_ids, released_ids = make_bearer_header(create_token()), count(), [], []

    def send_requests(client):
        with suppress(httpx2.TransportError):
            for number in numbers:
                client.post(
                    "/api/runs", json=make_refund(id := str(number), unsure=number % 4 > 0)
                ).raise_for_status()
                recorded_ids.append(id)
                if number % 4 == 0:
                    client.post(get_run_path(id, "release"), json=OUTPUT_BODY).raise_for_status()
                    released_ids.append(id)

    for iteration in range(1, 5):
        with (
            ThreadPoolExecutor(32) as pool,
            start_service(*policy_option, "--workers", 1 + iteration % 2) as server,
        ):
            clients = [pool.submit(send_requests, server.make_client(token)) for _ in range(32)]
            wait_until(lambda: len(recorded_ids) > 150 * iteration)  # noqa: B023
            assert not any(client.done() for client in clients)
        assert [client.result() for client in clients] == [None] * 32
    assert verify_ledger().exit_code == 0
    ledger, site = vfr.Ledger(LEDGER), Site()
    waiting_ids = {row.run for row in ledger.pending()}
    assert {id for id in recorded_ids if int(id) % 4} <= waiting_ids
    assert {ledger.status(id).stage for id in recorded_ids if int(id) % 4 == 0} <= {"cleared", "released"}
    assert set(released_ids) <= {row.run for row in ledger.released()}
    while site.service.queue.follower.sync_batch():
        pass
    assert {
        task.id for task in site.service.queue.list_inbox(site.create_person("reviewer-1"), 10_000)
    } == waiting_ids


@pytest.mark.directory_only
@pytest.mark.skipif(sys.platform != "linux" or get_core_count() < 2, reason="it needs /proc, and two cores")
def test_service_uses_workers_under_load_and_survives_worker_kill(policy_option):
    with start_service(*policy_option) as server, ThreadPoolExecutor(32) as pool:
        api, numbers = server.make_client(make_bearer_header(create_token())), count()

        def send_burst():
            runs = [make_refund(str(next(numbers))) for _ in range(64)]
            assert all(pool.map(lambda run: api.post("/api/runs", json=run).is_success, runs))

        def list_worker_pids():
            children_files = Path(f"/proc/{server.process.pid}/task").glob("*/children")
            children = [pid for path in children_files for pid in read_proc_file(path).split()]
            return [
                int(pid) for pid in children if "popen_loky" in read_proc_file(Path("/proc", pid, "cmdline"))
            ]

        def get_bytes_written(pid):
            return int(re.search(r"wchar: (\d+)", read_proc_file(Path(f"/proc/{pid}/io")))[1])

        for _ in range(2):
            [busy_pid, *_] = wait_until(
                lambda: (
                    send_burst() or [pid for pid in list_worker_pids() if get_bytes_written(pid) > 500_000]
                )
            )
            os.kill(busy_pid, signal.SIGKILL)
            wait_until(lambda: not list_worker_pids())
        send_burst()
        server.process.terminate()
        server.process.wait(30)
        assert "Traceback" not in server.log.read_text()
    assert (verify_ledger().exit_code, len(read_index_lines())) == (0, next(numbers))


def read_proc_file(path):
    """Read a /proc file, or return "" if its process or thread has exited."""
    with suppress(OSError):
        return path.read_text()
    return ""


@pytest.mark.postgres
def test_service_with_minimal_role_survives_database_restart(policy_option, database_server):
    vfr.Ledger(LEDGER).create()
    execute_sql(f"""CREATE ROLE serving LOGIN PASSWORD '{PASSWORD}';
        CREATE SCHEMA vfr_service AUTHORIZATION serving;
        GRANT USAGE ON SCHEMA vfr TO serving; GRANT SELECT ON ALL TABLES IN SCHEMA vfr TO serving;
        GRANT EXECUTE ON FUNCTION vfr.append TO serving""")
    with start_service(*policy_option, ledger=LEDGER.url.replace("owner", "serving")) as server:
        api = server.make_client(make_bearer_header(create_token()))
        assert api.post("/api/runs", json=make_refund("r")).status_code == 201
        database_server.kill()
        try:
            responses = api.get("/health"), api.post(get_run_path("r", "release"), json=OUTPUT_BODY)
        finally:
            database_server.start()
        assert [response.status_code for response in responses] == [503, 503]
        assert api.post(get_run_path("r", "release"), json=OUTPUT_BODY).status_code == 200
        wait_until(lambda: execute_sql("SELECT stage FROM vfr_service.runs") == [("released",)])
        assert not re.search(f"Traceback|{PASSWORD}", server.log.read_text())


@pytest.mark.directory_only
@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_documented_nginx_config_serves_over_tls(policy_option, tmp_path):
    [server_block] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs" / "service.md").read_text(), re.DOTALL)
    openssl_command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout review.key -out review.crt -subj /CN=localhost"
    )
    subprocess.run(
        [*openssl_command.split(), "-addext", "subjectAltName=DNS:localhost"], check=True, capture_output=True
    )
    url = f"https://localhost:{(port := find_free_port())}"
    with start_service(*policy_option, "--url", url) as server:
        for old, new in (
            ("listen 443", f"listen 127.0.0.1:{port}"),
            ("/etc/ssl/review", f"{tmp_path}/review"),
            ("127.0.0.1:8000", f"127.0.0.1:{server.port}"),
        ):
            assert old in server_block
            server_block = server_block.replace(old, new)
        temp_path_directives = "".join(
            f"{module}_temp_path {tmp_path};"
            for module in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        main_directives = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
        config = write_file(
            tmp_path / "nginx.conf", f"{main_directives} http {{ {temp_path_directives} {server_block} }}"
        )
        nginx = subprocess.Popen([NGINX, "-c", config, "-e", tmp_path / "error.log"])
        try:
            wait_until((tmp_path / "pid").exists)
            ssl_context = ssl.create_default_context(cafile="review.crt")
            client = httpx2.Client(base_url=url, verify=ssl_context, trust_env=False, timeout=60)
            assert client.get("/runs?a=b").headers["location"] == "/sign-in?next=/runs%3Fa%3Db"
            assert client.get("/api/runs/r", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 401
            client.headers.update(make_bearer_header(create_token()))
            for id, text in (("a/b", "x" * 2**21), ("..", TEXT), ("../../x", TEXT)):
                assert client.post("/api/runs", json=make_refund(id, text=text)).status_code == 201
                assert client.get(get_run_path(id), params={"wait": 1}).json()["id"] == id
            assert run_cli("people", "invite", LEDGER, "reviewer-1").stdout.startswith(f"{url}/join#")
            assert "192.0.2.1" not in server.log.read_text()
        finally:
            nginx.terminate()
            nginx.wait()
