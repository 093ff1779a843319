"""Schema migrations, on dumps of version 1, and what version 2 adds: checked grants, and no sampled text."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import psycopg
import pytest
from ledgers import LEDGER, dump_ledger, read_index_lines
from postgres_server import create_login, find_program, get_database_name, run_sql
from services import REFUNDS, Site, make_refund
from support import ROOT, run_cli

import vfr
from vfr.service.state import open_database

DUMPS = ROOT / "tests" / "formats" / "schema-1"
ERASURE_OPTIONS = ("--by", "privacy-desk", "--reason", "Request 14")
SERVICE_TABLES = ("terms", "keys", "secrets", "tokens", "runs", "tasks")
postgres = pytest.mark.postgres


@pytest.fixture
def owner_url():
    """The URL of a version 1 database, for its owner, which is no superuser."""
    url = create_login(LEDGER.url, "schema_owner")
    run_sql(LEDGER.url, f"GRANT CREATE ON DATABASE {get_database_name(url)} TO schema_owner")
    run_sql(url, (DUMPS / "postgres.sql").read_text())
    return url


def create_role(url, name, *functions):
    """Return the URL of a role that may read both schemas, and execute `functions`."""
    role_url = create_login(url, name)
    run_sql(url, f"GRANT USAGE ON SCHEMA vfr, vfr_service TO {name}")
    run_sql(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA vfr, vfr_service TO {name}")
    for function in functions:
        run_sql(url, f"GRANT EXECUTE ON FUNCTION vfr.{function} TO {name}")
    return role_url


def get_versions():
    return run_sql(LEDGER.url, "SELECT l.version, s.version FROM vfr.ledger l, vfr_service.service s")[0]


def dump_database(url, *options):
    output = subprocess.check_output(
        [find_program("pg_dump"), "--no-owner", "--inserts", *options, url], text=True
    )
    return "\n".join(line for line in output.splitlines() if not line.startswith("\\"))


def run_concurrently(function, thread_count=6):
    barrier = Barrier(thread_count)

    def run_after_barrier(_):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(run_after_barrier, range(thread_count)))


def read_service_rows(database):
    queries = ["SELECT secret, followed FROM service", *(f"SELECT * FROM {name}" for name in SERVICE_TABLES)]
    return [sorted(database.query(query)) for query in queries]


@postgres
def test_concurrent_starts_migrate_both_schemas_and_keep_all_data(owner_url, database_server):
    run_sql(LEDGER.url, "CREATE PUBLICATION everything FOR ALL TABLES")
    expected_lines, expected_rows = (
        read_index_lines(),
        read_service_rows(open_database(owner_url, read_only=True)),
    )
    assert get_versions() == (1, 1)
    run_concurrently(lambda: (vfr.Ledger(owner_url).create(), open_database(owner_url)))
    assert (get_versions(), read_index_lines()) == ((2, 2), expected_lines)
    assert read_service_rows(open_database(owner_url)) == expected_rows
    assert vfr.Ledger(owner_url).release("cleared", output="Made-up text of the cleared run.")
    assert vfr.verify(owner_url, policy=REFUNDS).findings == []

    Site(ledger=(new_url := database_server.create_database()))
    options = "--schema-only", "--no-publications"
    assert dump_database(LEDGER.url, *options) == dump_database(new_url, *options)


def test_concurrent_starts_migrate_sqlite_state_and_keep_all_data():
    vfr.Ledger("ledger").create()
    Path("ledger/.service").mkdir()
    with closing(sqlite3.connect("ledger/.service/state.sqlite")) as connection:
        connection.executescript((DUMPS / "sqlite.sql").read_text())
    database = open_database("ledger", read_only=True)
    expected_rows = read_service_rows(database)
    assert database.query("SELECT version FROM service") == [(1,)]
    run_concurrently(lambda: open_database("ledger"))
    assert database.query("SELECT version FROM service") == [(2,)]
    assert read_service_rows(database) == expected_rows
    assert "reviewer-7" in run_cli("roster", "ledger").stdout


@postgres
def test_non_owner_reads_version_1_and_write_error_names_migration_command(owner_url):
    auditor_url, writer_url = create_role(LEDGER.url, "auditor"), create_role(LEDGER.url, "writer", "append")
    run_sql(LEDGER.url, "ALTER ROLE auditor SET default_transaction_read_only = on")
    for arguments in (
        ("verify", auditor_url),
        ("pending", auditor_url),
        ("status", auditor_url, "cleared"),
        ("checkpoint", auditor_url, "--key", vfr.keygen("audit")[0]),
        ("copy", auditor_url, "copy"),
        ("roster", auditor_url),
        ("people", "list", auditor_url),
        ("tokens", "list", auditor_url),
    ):
        assert run_cli(*arguments).exit_code == 0, arguments
    close_arguments = "close", writer_url, "cleared", "--no-op", "--reason", "Made up."
    for arguments, command in (
        (close_arguments, "vfr init --ledger"),
        (("tokens", "create", writer_url, "other"), "vfr serve"),
    ):
        exit_code, _, stderr = run_cli(*arguments)
        assert (exit_code, "may not migrate it to version 2" in stderr, command in stderr) == (2, True, True)
    assert get_versions() == (1, 1)

    # A superuser's migration must leave the owner's functions able to call each other.
    assert run_cli("init", "--ledger", LEDGER).exit_code == run_cli(*close_arguments).exit_code == 0
    assert run_cli("erase", owner_url, "cleared", *ERASURE_OPTIONS).exit_code == 0


@postgres
def test_failed_migration_is_rolled_back(owner_url):
    run_sql(owner_url, "CREATE FUNCTION vfr.require_grant(regproc) RETURNS void LANGUAGE sql AS ''")
    expected_dump = dump_database(LEDGER.url)
    exit_code, _, stderr = run_cli("init", "--ledger", owner_url)
    assert (exit_code, "already exists" in stderr, dump_database(LEDGER.url)) == (2, True, expected_dump)


def find_sampled_columns(text):
    run_sql(LEDGER.url, "ANALYZE")
    statement = """SELECT tablename || '.' || attname FROM pg_stats s
        WHERE schemaname LIKE 'vfr%%' AND (strpos(s::text, %s) > 0 OR strpos(s::text, %s) > 0)"""
    return {column for (column,) in run_sql(LEDGER.url, statement, text, text.encode().hex())}


@postgres
def test_migration_deletes_text_statistics_and_disables_sampling(owner_url):
    assert find_sampled_columns("Made-up text") == {"texts.text"}
    assert find_sampled_columns("waiting") == {"runs.id", "runs.stage"}
    assert run_cli("erase", owner_url, "cleared", *ERASURE_OPTIONS).exit_code == 0
    vfr.record(make_refund("new", text="Made-up text of a new run."), policy=REFUNDS, ledger=owner_url)
    Site(ledger=owner_url).service.queue.follower.sync_batch()
    assert find_sampled_columns("Made-up text") == set()
    assert find_sampled_columns("waiting") == {"runs.stage"}
    assert (
        run_sql(LEDGER.url, "SELECT 1 FROM pg_stats WHERE schemaname = 'vfr' AND attname = 'section'") == []
    )
    compression = (
        "SELECT attcompression FROM pg_attribute WHERE attrelid = 'vfr.texts'::regclass AND attnum = 3"
    )
    assert run_sql(LEDGER.url, compression) == [("l",)]


@postgres
def test_writes_require_grant_after_restore_without_privileges(database_server, monkeypatch):
    Site()
    vfr.record(make_refund("a"), policy=REFUNDS, ledger=LEDGER)
    dump = dump_database(LEDGER.url, "--no-privileges")
    monkeypatch.setattr(LEDGER, "url", database_server.create_database())
    run_sql(LEDGER.url, dump)
    auditor_url, writer_url = create_role(LEDGER.url, "auditor"), create_role(LEDGER.url, "writer", "append")
    eraser_url = create_role(LEDGER.url, "eraser", "append", "finish_erasure")
    expected_bytes = dump_ledger()
    with pytest.raises(vfr.StorageError, match="permission denied"):
        vfr.record(make_refund("b"), policy=REFUNDS, ledger=auditor_url)
    for url in (auditor_url, writer_url):
        assert run_cli("erase", url, "a", *ERASURE_OPTIONS).exit_code == 2
        for call in ("finish_erasure(NULL)", "swap_mark(NULL, 'x')", "take_turn()", "put(NULL, NULL)"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                run_sql(url, f"SELECT vfr.{call}")
    assert dump_ledger() == expected_bytes
    vfr.record(make_refund("b"), policy=REFUNDS, ledger=writer_url)
    assert run_cli("erase", eraser_url, "a", *ERASURE_OPTIONS).exit_code == 0
    assert (len(read_index_lines()), vfr.verify(auditor_url).findings) == (3, [])
