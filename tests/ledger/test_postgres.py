"""Features specific to PostgreSQL: URLs, roles and the schema."""

import logging
import os
import random
import re
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from ledgers import (
    LEDGER,
    PASSING_READINGS,
    add_runs,
    dump_ledger,
    execute_sql,
    get_text_file,
    read_index_lines,
    review_run,
    sign_checkpoint,
)
from postgres_server import PASSWORD, run_sql
from support import POLICY, ROOT, RUN, make_metric_policy, run_cli, write_file

import vfr

postgres = pytest.mark.postgres


ERASURE_OPTIONS = ("--by", "privacy-desk", "--reason", "Request 14")


@pytest.fixture
def server(database_server):
    return database_server


def add_cleared_runs(*ids):
    add_runs(*ids, readings=PASSING_READINGS, output=None)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:made-up-secret@127.0.0.1:{port}/runs",
        "postgres://127.0.0.1:{port}/runs?password=made-up-secret",
        "postgresql://app:x@made-up-secret@127.0.0.1:{port}/runs",
        "postgresql://app:12/made-up-secret@127.0.0.1:{port}/runs",
        "postgresql://app:made-up-secret%zz@127.0.0.1:{port}/runs",
        "postgresql://127.0.0.1:{port}?password=x@made-up-secret",
        "postgresql://127.0.0.1:{port}/runs?password=x&made-up-secret",
        "postgresql://127.0.0.1:made-up-secret/runs",
        "postgresql+psycopg://app:made-up-secret@127.0.0.1:{port}/runs",
        "jdbc:postgresql://127.0.0.1:{port}/runs?password=made-up-secret",
        " postgresql://app:made-up-secret@127.0.0.1:{port}/runs",
        "postgresql:/app:made-up-secret@127.0.0.1:{port}/runs",
        "host=127.0.0.1 port={port} password=made-up-secret",
    ],
)
def test_error_for_invalid_or_unreachable_url_omits_password(url):
    with socket.socket() as bound_socket:  # not listening, so connections are refused
        bound_socket.bind(("127.0.0.1", 0))
        url = url.format(port=bound_socket.getsockname()[1])
        for arguments in (
            ("record", RUN, "--policy", POLICY, "--ledger", url),
            ("record", RUN, "--policy", url),
            ("release", url, "a"),
            ("status", url, "a"),
            ("verify", url),
            ("show", url, "a"),
            ("copy", url, "copy"),
            ("init", url),
        ):
            exit_code, stdout, stderr = run_cli(*arguments)
            assert (exit_code, stdout, "error" in stderr, PASSWORD in stderr) == (2, "", True, False), (
                arguments
            )
        with pytest.raises(vfr.VfrError), vfr.OpenRun(make_metric_policy(), ledger=url) as run:
            run.answers("disagreement", [[True]])
            run.may_go_out  # noqa: B018
    assert list(Path().iterdir()) == []


def test_error_for_url_in_wrong_argument_omits_password():
    add_runs("a")
    for arguments in (("status", "ledger", "a"), ("status", "ledger"), ("verify", "ledger", "--sources")):
        result = run_cli(*arguments, f"postgresql://app:{PASSWORD}@127.0.0.1/runs")
        assert (result.exit_code, PASSWORD[:7] in result.stderr) == (2, False)


def test_error_names_missing_postgres_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "vfr.ledger.postgres", None)
    result = run_cli("pending", "postgresql://127.0.0.1/runs")
    assert (result.exit_code, "extra `postgres`" in result.stderr) == (2, True)


@postgres
def test_every_command_accepts_url_and_omits_password(caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    truth_file, select_all_query = (
        write_file(Path("truth.csv"), "run,should_proceed\nbatch-17,yes\n"),
        "SELECT * { ?s ?p ?o }",
    )
    add_runs("a")
    results = [run_cli("record", RUN, "--policy", POLICY, "--ledger", LEDGER, "--format", "json")]
    checkpoint_options = sign_checkpoint()
    for command, *extra_arguments in (
        *(
            ("verify", "--format", output_format)
            for output_format in ("text", "json", "sarif", "junit", "earl")
        ),
        ("verify", *checkpoint_options, "--policy", POLICY, "--strict"),
        ("recompute",),
        ("status", "a", "--format", "json"),
        ("pending",),
        ("show", "a"),
        ("show", "a", *checkpoint_options, "--format", "json"),
        ("report", "-o", "report.html"),
        ("query", "-q", select_all_query),
        ("query", "-q", select_all_query, "--index"),
        ("export", "-o", "all.nq"),
        ("replay", "--threshold", "0.9"),
        ("calibrate", "--truth", truth_file),
        ("trend", "--variable", "disagreement"),
        ("proof", "a", "--checkpoint", "checkpoint.txt", "-o", "proof"),
        ("copy", "copy"),
    ):
        results.append(run_cli(command, LEDGER, *extra_arguments))
        assert results[-1].exit_code == (4 if command == "status" else 0), (command, results[-1])
    cache_directory = Path(os.environ["XDG_CACHE_HOME"])
    monkeypatch.chdir("proof")
    run_cli("query", LEDGER, "-q", select_all_query, "--index")
    assert len(list(cache_directory.rglob("manifest"))) == 1
    paths = [*Path("..").rglob("*"), *cache_directory.rglob("*")]
    all_output = repr((results, paths, caplog.text, vfr.Ledger(LEDGER), vfr.verify(LEDGER))).encode()
    assert PASSWORD.encode() not in all_output + dump_ledger() + b"".join(
        path.read_bytes() for path in paths if path.is_file()
    )


@postgres
def test_libpq_environment_variables_and_password_file_are_used(server, monkeypatch):
    add_runs("a")
    name = LEDGER.url.rpartition("/")[2]
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSFILE", str(Path("passwords").resolve()))
    for variable, value in {
        "HOST": "127.0.0.1",
        "PORT": server.port,
        "USER": "owner",
        "DATABASE": name,
    }.items():
        monkeypatch.setenv(f"PG{variable}", str(value))
    assert run_cli("status", "postgresql://", "a").exit_code == 2
    write_file(Path("passwords"), f"127.0.0.1:{server.port}:*:owner:{PASSWORD}\n").chmod(0o600)
    assert run_cli("status", "postgresql://", "a").exit_code == 4
    assert len(vfr.verify(["postgresql://", LEDGER]).ledgers) == 1
    monkeypatch.setenv("PGDATABASE", "postgres")
    assert "is not a ledger" in run_cli("status", "postgresql://", "a").stderr
    result = run_cli("status", LEDGER.url.replace(PASSWORD, "wrong-secret"), "a")
    assert (result.exit_code, "authentication failed" in result.stderr, "wrong-secret" in result.stderr) == (
        2,
        True,
        False,
    )


@postgres
def test_newer_schema_version_is_rejected():
    add_cleared_runs("a")
    execute_sql("UPDATE vfr.ledger SET version = 999")
    expected_dump = dump_ledger()
    for result in (
        run_cli("release", LEDGER, "a"),
        run_cli("verify", LEDGER),
        run_cli("init", "--ledger", LEDGER),
    ):
        assert (result.exit_code, "schema version 999" in result.stderr) == (2, True)
    assert dump_ledger() == expected_dump


@pytest.fixture
def role_urls(server):
    """A URL for each role in the manual, with its documented grants, and one for a role with no grants."""
    grants = re.search(
        r"```sql\n(CREATE ROLE.*?)```", (ROOT / "docs" / "postgres.md").read_text(), re.DOTALL
    )[1]
    add_cleared_runs("a")
    names = [*re.findall(r"CREATE ROLE (\w+)", grants), "unprivileged"]
    execute_sql(f"DROP ROLE IF EXISTS {', '.join(names)}; CREATE ROLE unprivileged; {grants}")
    for name in names:
        execute_sql(f"ALTER ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    return {name.removeprefix("vfr_"): LEDGER.url.replace("//owner:", f"//{name}:") for name in names}


@postgres
@pytest.mark.parametrize(
    ("role", "read_exit_code", "append_exit_code", "erase_exit_code"),
    [("unprivileged", 2, 2, 2), ("auditor", 0, 2, 2), ("writer", 0, 0, 2), ("eraser", 0, 0, 0)],
)
def test_each_role_has_exactly_its_documented_privileges(
    role_urls, role, read_exit_code, append_exit_code, erase_exit_code
):
    url, key = role_urls[role], vfr.keygen("audit")[0]
    for command, *extra_arguments in (
        ("verify",),
        ("pending",),
        ("status", "a"),
        ("checkpoint", "--key", key),
        ("copy", "c"),
    ):
        assert run_cli(command, url, *extra_arguments).exit_code == read_exit_code
    assert (
        run_cli("record", RUN, "--policy", POLICY, "--ledger", url).exit_code
        == run_cli("release", url, "a").exit_code
        == append_exit_code
    )
    size = len(read_index_lines())
    assert (run_cli("erase", url, "a", *ERASURE_OPTIONS).exit_code, get_text_file(1).exists()) == (
        erase_exit_code,
        bool(erase_exit_code),
    )
    assert (len(read_index_lines()), run_cli("copy", url, "moved", "--move").exit_code) == (
        size + (not erase_exit_code),
        2,
    )

    expected_dump = dump_ledger()
    columns = {"ledger": "version", "entries": "revision", "texts": "number", "runs": "latest"}
    assert set(columns) == {
        table for (table,) in execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'vfr'")
    }
    templates = [
        "UPDATE vfr.{0} SET {1} = 9",
        "DELETE FROM vfr.{0}",
        "TRUNCATE vfr.{0}",
        "DROP TABLE vfr.{0}",
    ]
    templates += ["INSERT INTO vfr.{0} SELECT * FROM vfr.{0}"]
    calls = [
        "swap_mark(NULL, 'x')",
        "put(NULL, NULL)",
        "take_turn()",
        "extend_copy(NULL, 0, NULL::vfr.new_entry)",
    ]
    calls += ["finish_erasure(NULL)"] * bool(erase_exit_code)
    for statement in (
        *(template.format(*column) for template in templates for column in columns.items()),
        *(f"SELECT vfr.{call}" for call in calls),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            run_sql(url, statement)
    assert (dump_ledger(), vfr.verify(LEDGER).findings) == (expected_dump, [])


@postgres
def test_writer_role_can_close_erased_run(role_urls):
    assert run_cli("erase", role_urls["eraser"], "a", *ERASURE_OPTIONS).exit_code == 0
    assert run_cli("close", role_urls["writer"], "a", "--no-op", "--reason", "Erased.").exit_code == 0
    assert (get_text_file(3).exists(), vfr.verify(LEDGER).findings) == (True, [])


@postgres
def test_database_defaults_do_not_weaken_durability_or_isolation():
    add_cleared_runs("a")
    name = LEDGER.url.rpartition("/")[2]
    execute_sql(f"""
        ALTER DATABASE {name} SET synchronous_commit = off;
        ALTER DATABASE {name} SET default_transaction_isolation = serializable;
        CREATE TABLE public.seen (setting text);
        CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO public.seen SELECT current_setting(''synchronous_commit''); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON vfr.entries INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION public.note()""")
    url = f"{LEDGER}?application_name=defaults_test"
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda id: add_runs(id, ledger=url), map(str, range(48))))
    assert Counter(execute_sql("SELECT * FROM seen")) == {("on",): 48}
    assert execute_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'defaults_test'") <= [
        (8,)
    ]


@postgres
def test_sections_are_stored_once_and_large_run_is_reassembled():
    add_runs("small")
    add_runs("large", sources=[vfr.Artifact.of(random.Random(1).randbytes(2**20).hex(), keep=True)])
    vfr.record_many([{"id": number, "readings": {}} for number in range(130)], policy=POLICY, ledger=LEDGER)
    review_run("large"), review_run("large", by="reviewer-8")
    store = vfr.Ledger(LEDGER).store
    [(stored_bytes,)] = execute_sql(
        "SELECT sum(length(section)) FROM vfr.entries WHERE number IN (2, 133, 134)"
    )
    assert (stored_bytes, vfr.verify(LEDGER).findings) == (len(store.read(134)), [])
