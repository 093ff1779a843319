"""The ledger and the service through PgBouncer, and on databases with unusual encodings and settings."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledgers import LEDGER
from postgres_server import get_database_name, run_pgbouncer, run_sql
from services import (
    REFUNDS,
    TEXT,
    Site,
    get_run_path,
    make_bearer_header,
    make_refund,
    start_webhook_receiver,
)
from support import run_cli

import vfr
from vfr.service.notices import Notifier

pytestmark = pytest.mark.postgres
UNUSUAL_DEFAULTS = (
    "extra_float_digits = 0",
    "DateStyle = 'German, DMY'",
    "TimeZone = 'Asia/Kathmandu'",
    "bytea_output = escape",
    "client_encoding = LATIN1",
    "standard_conforming_strings = off",
    "default_transaction_isolation = serializable",
    "synchronous_commit = off",
    "search_path = public, pg_catalog",
)


def set_defaults(url, settings):
    for setting in settings:
        run_sql(url, f"ALTER DATABASE {get_database_name(url)} SET {setting}")


def assert_workflow_succeeds(url):
    """Record, release, close, erase and notify, with concurrent writers and text outside LATIN1."""
    with start_webhook_receiver() as webhook:
        site = Site(ledger=url, notify=(webhook.url,))
        [notifier] = Notifier.create_all(site.service.database, site.settings)
        for index in range(3):
            vfr.record(make_refund(f"審査-{index}", 900, text="返金します。"), policy=REFUNDS, ledger=url)
            site.service.queue.follower.sync_batch()
            notifier.send_notice(int(time.time()) + 100 * index + 0.123456789)
        assert len(webhook.notices) == 3
    assert [item.id for item in site.service.queue.list_inbox(site.create_person("prüfer-7", "finance"))] == [
        f"審査-{index}" for index in range(3)
    ]
    assert [person.id for person in site.service.people.list_people()] == ["prüfer-7"]

    with site.make_client(make_bearer_header(site.service.tokens.create_token("pipeline"))) as client:

        def record_and_release(index):
            run_id = f"run-{index // 3}"
            assert client.post("/api/runs", json=make_refund(run_id)).is_success
            return client.post(get_run_path(run_id, "release"), json={"output": {"text": TEXT}}).status_code

        with ThreadPoolExecutor(6) as executor:
            assert sorted(executor.map(record_and_release, range(12))) == [200] * 4 + [409] * 8
        assert client.post(get_run_path("run-0", "close"), json={"outcome": "executed"}).is_success
    assert run_cli("erase", url, "run-0", "--by", "privacy-desk", "--reason", "Request 14").exit_code == 0
    site.service.queue.follower.rebuild_tables()
    assert vfr.verify(url).findings == []


@pytest.mark.parametrize("defaults", [(), UNUSUAL_DEFAULTS], ids=["plain", "unusual"])
def test_workflow_succeeds_through_pgbouncer_in_transaction_mode(database_server, defaults):
    set_defaults(LEDGER.url, defaults)
    with run_pgbouncer(database_server, 3) as port:
        assert_workflow_succeeds(database_server.get_url(get_database_name(LEDGER.url), port=port))


def test_no_session_state_is_shared_with_other_pgbouncer_clients(database_server):
    set_defaults(LEDGER.url, UNUSUAL_DEFAULTS)
    session_state_query = """SELECT name, setting FROM pg_settings WHERE name !~ 'application_name|plpgsql'
        UNION ALL SELECT name, statement FROM pg_prepared_statements
        UNION ALL SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory'"""
    with run_pgbouncer(database_server, 1) as port:
        url = database_server.get_url(get_database_name(LEDGER.url), port=port)
        run_sql(url, "CREATE TEMPORARY TABLE tokens (other_application text)")
        expected_state = run_sql(url, session_state_query)
        tokens = Site(ledger=url).service.tokens
        for index in range(8):
            vfr.record(make_refund(str(index)), policy=REFUNDS, ledger=url)
            tokens.create_token(str(index))
        assert run_sql(url, session_state_query) == expected_state


def test_server_error_through_pgbouncer_is_raised_and_not_logged(database_server, caplog):
    vfr.record(make_refund("a"), policy=REFUNDS, ledger=LEDGER)
    run_sql(LEDGER.url, "ALTER TABLE vfr.texts ADD CONSTRAINT made_up CHECK (number = 1)")
    with run_pgbouncer(database_server, 1) as port:
        url = database_server.get_url(get_database_name(LEDGER.url), port=port)
        with pytest.raises(vfr.StorageError, match=r'check constraint "made_up"$'):
            vfr.record(make_refund("b"), policy=REFUNDS, ledger=url)
        assert (run_cli("status", url, "a").exit_code, caplog.text) == (0, "")


def test_workflow_succeeds_with_unusual_session_defaults():
    set_defaults(LEDGER.url, UNUSUAL_DEFAULTS)
    assert_workflow_succeeds(LEDGER.url)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_workflow_succeeds_with_other_database_encodings(database_server, encoding):
    assert_workflow_succeeds(
        url := database_server.create_database(f"TEMPLATE template0 ENCODING {encoding}")
    )
    result = run_cli("people", "invite", url, "審査-7")
    if encoding == "LATIN1":
        assert (result.exit_code, "LATIN1" in result.stderr, "encoding UTF8" in result.stderr) == (
            2,
            True,
            True,
        )
    else:
        assert "審査-7" in run_cli("people", "list", url).stdout


def test_every_table_can_be_published_for_logical_replication():
    run_sql(LEDGER.url, "CREATE PUBLICATION everything FOR ALL TABLES")
    assert_workflow_succeeds(LEDGER.url)
    assert run_cli("copy", LEDGER, "moved", "--move").exit_code == 0
    missing_identity_query = """SELECT relname FROM pg_class c WHERE relkind = 'r' AND relreplident <> 'f'
        AND relnamespace::regnamespace::text LIKE 'vfr%'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert run_sql(LEDGER.url, missing_identity_query) == []
