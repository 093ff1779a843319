"""An input mistake must neither clear a run nor corrupt its record."""

from pathlib import Path

import pytest
from support import (
    POLICY,
    RUN,
    make_example_run,
    make_metric_policy,
    make_open_run,
    replace_once,
    run_cli,
    write_file,
)

import vfr


@pytest.mark.parametrize(
    "repeated_option", [("--answers", "good.csv"), ("--checkers", "a"), ("--policy=p.json",)]
)
def test_repeated_option_is_rejected(repeated_option):
    write_file(Path("p.json"), make_metric_policy())
    write_file(Path("bad.csv"), "fact,a,b\nf,yes,no\n")
    write_file(Path("good.csv"), "fact,a,b\nf,yes,yes\n")
    command = ("record", "--policy", "p.json", "--answers", "bad.csv", "--checkers", "b")
    assert run_cli(*command).exit_code == 4
    result = run_cli(*command, *repeated_option)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "only once" in result.stderr


def test_output_suffix_of_another_rdf_syntax_is_rejected():
    assert run_cli("record", RUN, "--policy", POLICY, "-o", "t.nt").exit_code == 2
    assert not Path("t.nt").exists()


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("close ledger batch-17 --no-op", "reason: is needed"),
        ("close ledger batch-17 --executed --at 2025-11-02T10:00:00Z", "before the run started"),
        (
            "review ledger batch-17 --gate GATE-02 --by r --approve --rationale x --at 2025-11-02T10:00Z",
            "before",
        ),
        ("export ledger -o ledger/all.nq", "in a ledger"),
    ],
)
def test_irreversible_input_mistake_is_rejected(command, expected_message):
    vfr.record(make_open_run(), policy=POLICY, ledger="ledger")
    result = run_cli(*command.split())
    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert run_cli("status", "ledger", "batch-17").exit_code == 4
    assert vfr.verify("ledger")


def test_status_reports_interrupted_pipeline():
    vfr.record(make_open_run(error="TimeoutError"), policy=POLICY, ledger="ledger")
    assert "interrupted: TimeoutError" in run_cli("status", "ledger", "batch-17").stdout


@pytest.mark.parametrize("command", [("query", "--name", "runs"), ("export",)])
def test_query_and_export_print_nothing_when_pinned_policy_differs(command):
    vfr.record(RUN, policy=POLICY, to="t.ttl")
    assert "batch-17" in run_cli(*command, "t.ttl", "--policy", POLICY).stdout
    result = run_cli(*command, "t.ttl", "--policy", write_file(Path("other.json"), make_metric_policy()))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "POLICY-01" in result.stderr


def test_keygen_accepts_path_with_directory_and_space():
    assert run_cli("keygen", "keys/my key").exit_code == 0
    assert Path("keys/my key.pub").read_text().startswith("my-key+")


def test_verify_directory_detects_track_without_suffix():
    for name in ("plain", "t.ttl"):
        run_cli("record", RUN, "--policy", POLICY, "--id", name, "-o", f"out/{name}")
    write_file(Path("out/notes.txt"), "Not a Track.")
    write_file(Path("out/plain"), replace_once(Path("out/plain").read_text(), "factCount 3", "factCount 4"))
    result = run_cli("verify", "out", "--format", "json")
    assert (result.exit_code, result.json["tracks"], result.json["failed"]) == (1, 2, 1)


def test_policy_with_future_effective_from_clears_no_run():
    future_policy = write_file(
        Path("future.yaml"),
        replace_once(POLICY.read_text(), "  cogs:", "  effective_from: 2030-01-01\n  cogs:"),
    )
    result = run_cli("record", RUN, "--policy", future_policy, "--format", "json")
    assert (result.exit_code, result.json["runs"][0]["findings"][0]["rule"]) == (1, "POLICY-01")


def test_output_comparison_is_inconclusive_without_candidate_digest():
    run = make_example_run(output={"label": "draft"}, outcome=None, ended=None)
    vfr.record(run, policy=POLICY, ledger="ledger")
    assert (
        run_cli(
            "close", "ledger", "batch-17", "--executed", "--output", write_file(Path("out.txt"), "text")
        ).exit_code
        == 3
    )
    assert [(finding.rule, finding.outcome) for finding in vfr.verify("ledger").findings] == [
        ("OUT-02", "cantTell")
    ]


@pytest.mark.parametrize(
    ("declaration", "value", "expected_message"),
    [
        ({"type": "number"}, "0.91", "quotes"),
        ({"type": "boolean"}, "False", "quotes"),
        ({"values": [1, 2]}, "1", "quotes"),
        ({"values": ["\u00e9lev\u00e9", "bas"]}, "e\u0301leve\u0301", "NFD"),
        ({"values": ["high", "low"]}, "High ", "letter case"),
    ],
)
def test_near_match_value_is_unknown_and_reports_the_difference(declaration, value, expected_message):
    condition = {"number": "v < 0", "boolean": "v"}.get(
        declaration.get("type")
    ) or f"v == {declaration['values'][1]}"
    policy = {"name": "op", "variables": {"v": declaration}, "gates": [{"if": condition, "then": "stop"}]}
    track = vfr.record({"id": "a", "readings": {"v": value}}, policy=policy, ledger="ledger")
    assert (track.clearance, expected_message in track.decision.readings["v"].unknown) == ("stop", True)
    vfr.Ledger("ledger").erase("a", by="privacy-desk", reason="Request 14.")
    assert vfr.verify("ledger", policy=policy)


def test_near_match_policy_name_reports_the_difference():
    track = vfr.record({"readings": {}}, policy=make_metric_policy() | {"name": "caf\u00e9"})
    (finding,) = vfr.verify(track, policy=make_metric_policy() | {"name": "cafe\u0301"}).findings
    assert (finding.rule, "NFD" in finding.message) == ("POLICY-01", True)
