"""An audit reports the inputs that it skips and the assumptions that it makes."""

import gzip
import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest
import rdflib
from support import POLICY, make_example_run, replace_once, run_cli, write_file

import vfr

EARL = rdflib.Namespace("http://www.w3.org/ns/earl#")
VALID_TRACK = vfr.record(make_example_run(id="good"), policy=POLICY).turtle
INVALID_TRACK = replace_once(
    vfr.record(make_example_run(id="bad"), policy=POLICY).turtle, "factCount ", "factCount 9"
).encode()


@pytest.fixture(autouse=True)
def tracks(isolated_directories):
    create_file("good.ttl", VALID_TRACK.encode())


def create_file(name, content):
    path = Path("tracks", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    content(path) if callable(content) else path.write_bytes(content)
    return path


def run_verify(*arguments):
    return run_cli("verify", "tracks", *arguments, "--policy", POLICY, "--strict", "--format", "json")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".bad.ttl", INVALID_TRACK),
        (".bad", INVALID_TRACK),
        ("bad.txt", INVALID_TRACK.replace(b"\n", b"\r\n")),
        ("bad.track", b"\xef\xbb\xbf" + INVALID_TRACK),
        ("gone.ttl", lambda path: path.symlink_to("nowhere")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_track_is_read_regardless_of_name_bom_or_line_endings(name, content):
    path = create_file(name, content)
    result = run_verify()
    assert (result.exit_code, {finding["file"] for finding in result.json["findings"]}) == (1, {str(path)})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".old/bad.ttl", INVALID_TRACK),
        (".vfr-0123.tmp", INVALID_TRACK),
        ("bad.ttl.gz", gzip.compress(INVALID_TRACK)),
        ("bad.txt", INVALID_TRACK.decode().encode("utf-16")),
        ("bad.n3", b"# respelt\n" + INVALID_TRACK),
        ("2026", lambda path: path.symlink_to("/nowhere")),
        ("loop", lambda path: path.symlink_to("loop")),
        ("pipe.ttl", lambda path: os.mkfifo(path)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_possible_track_is_reported_as_unread(name, content):
    create_file(name, content)
    result, expected_path = run_verify(), str(Path("tracks", name.split("/")[0]))
    assert (result.exit_code, [unread_file["path"] for unread_file in result.json["unread"]]) == (
        3,
        [expected_path],
    )
    assert expected_path in run_cli("verify", "tracks").stdout


def test_hidden_directory_is_read_when_passed_explicitly():
    create_file(".old/bad.ttl", INVALID_TRACK)
    result = run_verify("tracks/.old")
    assert (result.exit_code, result.json["unread"]) == (1, [])


def test_unrelated_files_are_not_reported_as_unread():
    for name in (".DS_Store", "._good.ttl", "notes.txt", ".cache/other.ttl"):
        create_file(name, b"\0\5 nothing of a run")
    create_file(".git/copy", INVALID_TRACK)
    create_file("runs.rq", b"SELECT * { ?run a <https://example.org/vfr#OpExecution> }")
    assert run_verify().exit_code == 0


def test_shared_run_id_is_reported():
    create_file("copy.ttl", VALID_TRACK.encode())
    assert run_verify().exit_code == 0
    create_file(
        "twin.ttl",
        vfr.record(
            make_example_run(id="good", started="2026-01-01T00:00:00Z"), policy=POLICY
        ).turtle.encode(),
    )
    result = run_verify()
    (shared_id,) = result.json["shared_ids"]
    assert (result.exit_code, shared_id["id"], len(shared_id["files"])) == (3, "good", 2)


@pytest.mark.parametrize(
    ("new_run_count", "verdict", "earl_test"),
    [(0, "unchanged", "unchanged"), (1, "verified", "verified-since")],
)
def test_every_format_reports_assumption_of_since(new_run_count, verdict, earl_test):
    vfr.record(make_example_run(id="old"), policy=POLICY, ledger="ledger")
    write_file(Path("monday.txt"), vfr.Ledger("ledger").checkpoint(vfr.keygen("audit")[0]))
    for number in range(new_run_count):
        vfr.record(make_example_run(id=f"new-{number}"), policy=POLICY, ledger="ledger")
    command = ("verify", "ledger", "--policy", POLICY, "--since", "monday.txt", "--format")
    results = {
        output_format: run_cli(*command, output_format)
        for output_format in ("text", "json", "sarif", "junit", "earl")
    }
    assert {result.exit_code for result in results.values()} == {0}
    summary = results["json"].json
    (assumption,) = summary["taken_on_trust"]
    assert summary["verdict"] == verdict
    assert assumption in results["text"].stdout
    assert assumption in json.dumps(results["sarif"].json["runs"][0]["invocations"])
    assert any(
        assumption in case.get("message") for case in ElementTree.XML(results["junit"].stdout).iter("skipped")
    )
    earl = rdflib.Graph().parse(data=results["earl"].stdout)
    passed_tests, untested_tests = (
        {str(earl.value(node, EARL.test)) for node in earl.subjects(EARL.result / EARL.outcome, outcome)}
        for outcome in (EARL.passed, EARL.untested)
    )
    assert (passed_tests, untested_tests) == ({f"urn:vfr:test:{earl_test}"}, {"urn:vfr:test:earlier-entries"})
