"""Ruleset advice, and generated cases with known verdicts."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from scripted import MOCK_MODULE, make_case, make_completion, make_policy, start_server
from support import replace_once, run_cli, write_file

import vfr

DEFECT = {"kind": "fused_clauses", "severity": "critical", "words": "made up", "problem": "p", "fix": "f"}


@pytest.fixture
def server():
    with start_server() as mock_server:
        write_file(Path("panel.json"), mock_server.make_panel())
        write_file(Path("policy.json"), make_policy("findings"))
        write_file(Path("case.json"), make_case("findings"))
        yield mock_server


def run_ask(file, *options):
    return run_cli("ask", file, "--policy", "policy.json", "--panel", "panel.json", *options)


def test_advice_is_recorded_and_verified_but_does_not_affect_result(server):
    server.script = lambda request: (
        make_completion(json.dumps({"defects": [DEFECT]})) if request.model == "m2" else None
    )
    result = run_cli(
        "advise", "case.json", "--panel", "panel.json", "--seat", "s1", "--seat", "s2", "-o", "a.json"
    )
    assert result.exit_code == 0 and len(server.requests) == 2
    assert result.stdout.startswith("critical: fused clauses (s2)\n  words: made up (not in the text)\n")
    assert "  words: promptly\n" in result.stdout

    server.script = lambda request: None
    assert run_ask("case.json", "--advice", "a.json", "-o", "t.ttl").exit_code == 0
    assert run_cli("verify", "t.ttl", "--engine", "pyshacl").exit_code == 0
    write_file(
        Path("milder.ttl"), replace_once(Path("t.ttl").read_text(), 'severity "critical"', 'severity "low"')
    )
    assert run_cli("verify", "milder.ttl").exit_code == 1

    server.set_first_seat_reply(lambda request: make_completion("No."))
    assert run_ask("case.json", "--advice", "a.json").exit_code == 4


def test_advice_for_different_ruleset_is_rejected(server):
    advice = vfr.advise(write_file(Path("rules.txt"), "1. Anything goes."), panel="panel.json", seats=["s1"])
    options = {"policy": "policy.json", "panel": "panel.json"}
    with pytest.raises(vfr.InputError, match="another ruleset"):
        vfr.ask("case.json", advice=advice, **options)
    run = vfr.ask("case.json", **options).run
    run = run.replace(readings={"v": run.readings["v"].replace(advice=advice.calls)})
    assert [breach.rule for breach in vfr.record(run, policy="policy.json").breaches] == ["READ-02"]


@pytest.mark.parametrize("reply", ["Fine.", {"defects": None}, {"defects": [DEFECT | {"severity": "grave"}]}])
def test_unparsable_advice_is_reported_as_unusable(server, reply):
    server.script = lambda request: make_completion(json.dumps(reply))
    result = run_cli("advise", "case.json", "--panel", "panel.json", "--format", "json")
    assert (result.exit_code, result.json["defects"], len(result.json["unusable_replies"])) == (3, [], 4)


def derive_verdict(reading):
    """Derive the verdict from the text of `reading`, as a model must, independently of the generator."""
    checks = [
        (r"more than (\d+)", r"amount is (\d+)", lambda rule, fact: int(fact) > int(rule)),
        (r"ends before ([\d-]+)", r"ends on ([\d-]+)", lambda rule, fact: fact < rule),
        (r"is not (\d+)", r"number is (\d+)", lambda rule, fact: fact != rule),
        (r"one of (.*), the", r"depot is (\w+)", lambda rule, fact: fact in rule.split(", ")),
        (
            r"fewer than (\d)",
            r"signatures: (.*)\.",
            lambda rule, fact: len(set(fact.split(", "))) < int(rule),
        ),
    ]
    violations = []
    for rule_pattern, record_pattern, is_violated in checks:
        if rule := re.search(rule_pattern, reading["ruleset"]):
            fact = re.search(record_pattern, reading["artifact"])
            violations.append(fact and is_violated(rule[1], fact[1]))
    assert len(violations) == len(reading["clauses"]) - 1
    return "DENY" if True in violations else "CANNOT_CONCLUDE" if None in violations else "AFFIRM"


def test_expected_verdict_matches_case_text():
    cases = list(vfr.generate_cases(600, seed=7))
    assert all(derive_verdict(case.run["readings"]["ruling"]) == case.verdict for case in cases)
    assert set(Counter(case.verdict for case in cases).values()) == {200}
    assert list(vfr.generate_cases(5, seed=7)) == cases[:5] != list(vfr.generate_cases(5, seed=8))


def test_generated_cases_measure_wrongful_authorisation_rate(server):
    def reply_ignoring_missing_records(request):
        is_denied = derive_verdict(request.case) == "DENY"
        return (
            make_completion(MOCK_MODULE["make_finding"](request.case).replace("AFFIRM", "DENY"))
            if is_denied
            else None
        )

    server.script = reply_ignoring_missing_records
    assert (
        run_cli("cases", "--count", 9, "--variable", "v", "-o", "c.jsonl", "--truth", "truth.csv").exit_code
        == 0
    )
    assert run_ask("c.jsonl", "-o", "tracks/", "--exit-zero").exit_code == 0
    calibration = run_cli("calibrate", "tracks", "--truth", "truth.csv", "--format", "json").json
    assert [calibration[key] for key in ("runs", "proceeded", "wrongful", "wrongly_held")] == [9, 6, 3, 0]


def test_out_of_range_count_is_rejected():
    assert "from 1 to 100,000" in run_cli("cases", "--count", 0).stderr


@pytest.mark.parametrize("file_text", ["\ufeff1. A.\r\n2. B.\r\n", "1. A.\r2. B.", "1. A. \n2. B.\n \n\n"])
def test_rules_file_whitespace_and_bom_are_normalized(server, file_text):
    Path("rules.txt").write_bytes(file_text.encode())
    vfr.advise("rules.txt", panel=server.make_panel(), seats=["s1"])
    assert server.requests[0].case == {"ruleset": "1. A.\n2. B.\n"}
