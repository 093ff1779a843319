"""A primary with a synchronous standby: no write is acknowledged before the standby has it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest
from postgres_server import get_database_name, run_pgbouncer, run_sql, start_server, wait_until
from services import REFUNDS, Site, get_run_path, make_bearer_header, make_refund
from support import run_cli

import vfr
from vfr.ledger.postgres import database, pool

pytestmark = pytest.mark.postgres


@contextmanager
def run_cluster():
    with start_server() as primary, start_server(primary) as standby:
        run_sql(primary.get_url(), "ALTER SYSTEM SET synchronous_standby_names = '*'")
        for server in (primary, standby):
            run_sql(server.get_url(), "ALTER SYSTEM SET fsync = off")
            run_sql(server.get_url(), "SELECT pg_reload_conf()")
        wait_until(
            lambda: run_sql(primary.get_url(), "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
        )
        yield primary, standby


@pytest.fixture(scope="module")
def cluster():
    with run_cluster() as servers:
        yield servers


def create_ledger(primary, *settings):
    url = primary.create_database()
    for setting in settings:
        run_sql(url, f"ALTER DATABASE {get_database_name(url)} SET {setting}")
    vfr.record(make_refund("a"), policy=REFUNDS, ledger=url)
    return url


def release_run(url):
    return bool(vfr.Ledger(url).release("a", output=vfr.Artifact.of(make_refund("a")["output"]["text"])))


class StandbyOutage:
    """Suspends the standby's WAL receiver for a block, so that it acknowledges nothing."""

    def __init__(self, primary, standby):
        self._primary, self._executor = primary, ThreadPoolExecutor(2)
        [(self._receiver_pid,)] = run_sql(standby.get_url(), "SELECT pid FROM pg_stat_wal_receiver")
        self._seen_transactions = set()

    def __enter__(self):
        os.kill(self._receiver_pid, signal.SIGSTOP)
        return self

    def __exit__(self, *_):
        os.kill(self._receiver_pid, signal.SIGCONT)
        self._executor.shutdown()

    def start_blocked(self, function, *arguments):
        """Call `function` in a thread, assert that it waits for the standby, and return its future."""
        future = self._executor.submit(function, *arguments)
        self.assert_blocked(future)
        return future

    def assert_blocked(self, future):
        statement = "SELECT pid, backend_xid::text FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

        def find_new_waiters():
            assert not future.done(), f"returned without the standby: {future.result()}"
            return set(run_sql(self._primary.get_url(), statement)) - self._seen_transactions

        [(self._backend_pid, _)] = waiters = wait_until(find_new_waiters)
        self._seen_transactions |= waiters

    def interrupt_wait(self, function="pg_terminate_backend"):
        """Make the last blocked commit visible on the primary alone."""
        run_sql(self._primary.get_url(), f"SELECT {function}({self._backend_pid})")


def test_retried_release_waits_for_standby_and_is_not_repeated_after_failover():
    with run_cluster() as (primary, standby):
        url = create_ledger(primary)
        with StandbyOutage(primary, standby) as outage:
            release = outage.start_blocked(release_run, url)
            outage.interrupt_wait()
            outage.assert_blocked(release)
        assert release.result()
        primary.stop()
        run_sql(standby.get_url(), "SELECT pg_promote()")
        assert not release_run(standby.get_url(get_database_name(url)))


@pytest.mark.parametrize("function", ["pg_cancel_backend", "pg_terminate_backend"])
@pytest.mark.parametrize("is_pooled", [False, True])
def test_interrupted_wait_is_retried_regardless_of_database_defaults(cluster, function, is_pooled):
    primary = cluster[0]
    url = create_ledger(primary, "synchronous_commit = local", "client_min_messages = error")
    with run_pgbouncer(primary, 2) as port:
        with StandbyOutage(*cluster) as outage:
            client_url = primary.get_url(get_database_name(url), port=port) if is_pooled else url
            release = outage.start_blocked(release_run, client_url)
            outage.interrupt_wait(function)
            outage.assert_blocked(release)
        assert (release.result(), release_run(url)) == (True, False)


@pytest.mark.parametrize("operation", ["record", "record_many", "close", "erase", "checkpoint"])
def test_call_that_reads_unreplicated_commit_waits_for_standby(cluster, operation, monkeypatch):
    url, key = create_ledger(cluster[0]), vfr.keygen("audit")[0]
    ledger, site = vfr.Ledger(url), Site(ledger=url)
    client = site.make_client(make_bearer_header(site.service.tokens.create_token("pipeline")))
    closing = {"outcome": "noOp", "reason": "Made up."}
    calls = {
        "record": lambda: vfr.record(make_refund("b"), policy=REFUNDS, ledger=url).run.id == "b",
        "record_many": lambda: all(vfr.record_many([make_refund("b")], policy=REFUNDS, ledger=url)),
        "close": lambda: client.post(get_run_path("a", "close"), json=closing).is_success,
        "erase": lambda: len(ledger.erase("a", by="privacy-desk", reason="Request 14")) == 1,
        "checkpoint": lambda: ledger.checkpoint(key).splitlines()[1] == "2",
    }
    with StandbyOutage(*cluster) as outage:
        first_call = outage.start_blocked(calls["record" if operation == "checkpoint" else operation])
        # With new connections refused, the first call times out, and its commit stays on the primary.
        alter_database = f"SET synchronous_commit = local; ALTER DATABASE {get_database_name(url)}"
        run_sql(cluster[0].get_url(), f"{alter_database} ALLOW_CONNECTIONS false")
        pool.close_idle()
        with monkeypatch.context() as patch:
            patch.setattr(database, "RECONNECT_TIMEOUT_SECONDS", 0)
            outage.interrupt_wait()
            wait([first_call])
        run_sql(cluster[0].get_url(), f"{alter_database} ALLOW_CONNECTIONS true")
        assert len(list(ledger.store.iter_index_lines())) == 2
        second_call = outage.start_blocked(calls[operation])
    assert second_call.result()


def test_canceled_wait_for_service_state_raises_storage_error(cluster):
    tokens = Site(ledger=create_ledger(cluster[0], "synchronous_commit = local")).service.tokens
    tokens.create_token("pipeline")
    with StandbyOutage(*cluster) as outage:
        revocation = outage.start_blocked(tokens.revoke_token, "pipeline")
        outage.interrupt_wait("pg_cancel_backend")
        with pytest.raises(vfr.StorageError, match="standby"):
            revocation.result()


def test_multi_host_url_with_standby_first_writes_to_primary(cluster, monkeypatch):
    primary, standby = cluster
    url = create_ledger(primary, "synchronous_commit = remote_apply")
    standby_url = standby.get_url(name := get_database_name(url))
    multi_host_url = standby_url.replace(f"/{name}", f",127.0.0.1:{primary.port}/{name}")
    assert release_run(multi_host_url)
    assert run_cli("tokens", "create", multi_host_url, "pipeline").exit_code == 0
    assert run_cli("checkpoint", standby_url, "--key", vfr.keygen("audit")[0]).exit_code == 0
    result = run_cli("tokens", "create", f"{multi_host_url}?target_session_attrs=standby", "other")
    assert (result.exit_code, "read-only" in result.stderr) == (2, True)
    monkeypatch.setenv("PGHOST", "127.0.0.1,127.0.0.1")
    monkeypatch.setenv("PGPORT", f"{standby.port},{primary.port}")
    assert (
        run_cli("tokens", "revoke", url.replace(f"127.0.0.1:{primary.port}", ""), "pipeline").exit_code == 0
    )
