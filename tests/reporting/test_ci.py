"""A verification as SARIF, JUnit and EARL; the pre-commit hook; the workflow."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest
import rdflib
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from support import POLICY, ROOT, make_example_run, make_open_run, replace_once, run_cli, write_file

import vfr
from vfr.reporting.ci.formats import format_verification

SPECIAL_CHARACTER_PATH = "tracks/a b#1%ü.ttl"
WORKFLOW = ROOT / "examples" / "ci" / "github-actions.yml"
CANT_TELL_FINDING = vfr.Finding("SHAPE-01", "the engine could not run the shapes", outcome="cantTell")


@pytest.fixture
def mixed_verification():
    """One Track passes, one was edited, and one does not parse."""
    vfr.record(make_example_run(), policy=POLICY, to="tracks/")
    track = vfr.record(make_open_run(id="edited"), policy=POLICY)
    write_file(
        Path(SPECIAL_CHARACTER_PATH),
        replace_once(track.turtle, 'vfr:clearance "wait"', 'vfr:clearance "proceed"'),
    )
    write_file(Path("tracks/torn.ttl"), "\n\nnot Turtle")
    return vfr.verify(Path("tracks").resolve(), policy=POLICY)


def verify_valid_track(**options):
    return vfr.verify(vfr.record(make_example_run(), policy=POLICY), **options)


def get_sarif_results(verification):
    return json.loads(format_verification(verification, "sarif"))["runs"][0]["results"]


def get_junit_suite(verification, **options):
    (suite,) = JUnitXml.fromstring(format_verification(verification, "junit", **options).encode())
    return suite


def get_earl_assertions(verification):
    query = """PREFIX earl: <http://www.w3.org/ns/earl#> PREFIX dcterms: <http://purl.org/dc/terms/>
        SELECT ?subject ?test ?outcome WHERE {
            [] a earl:Assertion ; earl:assertedBy [ a earl:Software ] ; earl:mode earl:automatic ;
               earl:subject/dcterms:title ?subject ; earl:test ?test ; earl:result/earl:outcome ?outcome .
            ?test dcterms:title [] }"""
    rows = rdflib.Graph().parse(data=format_verification(verification, "earl"), format="turtle").query(query)
    return {(Path(subject).name, test.split(":")[-1], outcome.fragment) for subject, test, outcome in rows}


OVERALL_SUBJECT = "All the Tracks that were checked"


def test_sarif_has_required_github_fields_and_locations(mixed_verification):
    log = json.loads(format_verification(mixed_verification, "sarif"))
    assert (log["version"], log["$schema"]) == ("2.1.0", "https://json.schemastore.org/sarif-2.1.0.json")
    driver = log["runs"][0]["tool"]["driver"]
    assert driver["name"] == "vfr"
    for rule in driver["rules"]:
        assert all(
            0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription", "help")
        )
    lines = {}
    for result in get_sarif_results(mixed_verification):
        assert result["ruleId"] in {rule["id"] for rule in driver["rules"]}
        assert result["level"] == "error"
        assert result["message"]["text"]
        assert result["partialFingerprints"]["primaryLocationLineHash"]
        location = result["locations"][0]["physicalLocation"]
        assert location["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
        uri = location["artifactLocation"]["uri"]
        lines[uri] = Path(unquote(uri)).read_text().splitlines()[location["region"]["startLine"] - 1]
    assert lines.keys() == {"tracks/a%20b%231%25%C3%BC.ttl", "tracks/torn.ttl"}
    assert 'vfr:clearance "proceed"' in lines["tracks/a%20b%231%25%C3%BC.ttl"]
    assert lines["tracks/torn.ttl"] == "not Turtle"


def test_fingerprints_are_unique_and_independent_of_line_numbers(mixed_verification):
    def get_fingerprints(verification):
        return [
            result["partialFingerprints"]["primaryLocationLineHash"]
            for result in get_sarif_results(verification)
        ]

    write_file(Path(SPECIAL_CHARACTER_PATH), "\n\n" + Path(SPECIAL_CHARACTER_PATH).read_text())
    assert get_fingerprints(vfr.verify("tracks", policy=POLICY)) == get_fingerprints(mixed_verification)
    assert (
        len(
            set(
                get_fingerprints(
                    replace(verify_valid_track(), global_findings=(CANT_TELL_FINDING, CANT_TELL_FINDING))
                )
            )
        )
        == 2
    )


@pytest.mark.slow
def test_sarif_truncates_to_github_limit_with_failures_first():
    failure = vfr.Finding("BIND-02", "see [this](https://example.org) {0}")
    run = json.loads(
        format_verification(
            replace(verify_valid_track(), global_findings=(CANT_TELL_FINDING,) * 25_000 + (failure,)), "sarif"
        )
    )["runs"][0]
    assert len(run["results"]) == 25_000
    assert run["results"][0]["message"]["text"] == r"BIND-02 see \[this\](https://example.org) {{0}}"
    notes = [note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"]]
    assert notes == ["Not checked: the policy: none was pinned", "1 more finding left out"]


def test_junit_has_a_case_for_each_file(mixed_verification):
    cases = get_junit_suite(mixed_verification)
    assert (cases.tests, cases.failures, cases.errors, cases.skipped) == (3, 2, 0, 0)
    results_by_file = {
        Path(case.name).name: [(type(outcome), outcome.type) for outcome in case.result] for case in cases
    }
    assert results_by_file == {
        "batch-17.ttl": [],
        Path(SPECIAL_CHARACTER_PATH).name: [(Failure, "CLEAR-01")],
        "torn.ttl": [(Failure, "FILE-01")],
    }


def test_earl_asserts_overall_file_and_finding_outcomes(mixed_verification):
    assert get_earl_assertions(mixed_verification) == {
        (OVERALL_SUBJECT, "verified", "failed"),
        ("batch-17.ttl", "verified", "passed"),
        (Path(SPECIAL_CHARACTER_PATH).name, "verified", "failed"),
        (Path(SPECIAL_CHARACTER_PATH).name, "CLEAR-01", "failed"),
        ("torn.ttl", "verified", "failed"),
        ("torn.ttl", "FILE-01", "failed"),
    }


def test_each_format_reports_unpinned_policy():
    verification = verify_valid_track()
    assert get_sarif_results(verification) == []
    assert [type(outcome) for case in get_junit_suite(verification) for outcome in case.result] == [Skipped]
    assert get_junit_suite(verification, strict=True).errors == 1
    assert get_earl_assertions(verification) == {
        (OVERALL_SUBJECT, "consistent", "passed"),
        (OVERALL_SUBJECT, "complete", "cantTell"),
        ("track-1.ttl", "consistent", "passed"),
    }


def test_cant_tell_finding_never_passes():
    verification = replace(verify_valid_track(policy=POLICY), global_findings=(CANT_TELL_FINDING,))
    (result,) = get_sarif_results(verification)
    assert (result["level"], len(result["locations"])) == ("warning", 1)
    assert [type(outcome) for case in get_junit_suite(verification) for outcome in case.result] == [Error]
    assert {
        (OVERALL_SUBJECT, "verified", "cantTell"),
        (OVERALL_SUBJECT, "SHAPE-01", "cantTell"),
    } < get_earl_assertions(verification)


@pytest.mark.parametrize("output_format", ["sarif", "junit", "earl"])
def test_verify_prints_each_format_with_same_exit_code(mixed_verification, output_format):
    result = run_cli("verify", Path("tracks").resolve(), "--policy", POLICY, "--format", output_format)
    assert (result.exit_code, result.stdout) == (1, format_verification(mixed_verification, output_format))


def test_unknown_format_is_rejected(mixed_verification):
    with pytest.raises(vfr.InputError, match="sarif, junit or earl"):
        format_verification(mixed_verification, "html")


def test_known_finding_is_reported_without_failing(mixed_verification):
    (invalid_file,) = (file for file in mixed_verification.files if file.file.endswith("torn.ttl"))
    verification = vfr.verify(
        invalid_file.file,
        policy=POLICY,
        known=write_file(Path("known.txt"), f"{invalid_file.digest} FILE-01"),
    )
    assert get_sarif_results(verification) == []
    assert not any("suppressions" in result for result in get_sarif_results(mixed_verification))
    (invocation,) = json.loads(format_verification(verification, "sarif"))["runs"][0]["invocations"]
    assert [note["level"] for note in invocation["toolExecutionNotifications"]] == ["note"]
    assert (get_junit_suite(verification).failures, get_junit_suite(verification).skipped) == (0, 1)
    assert get_earl_assertions(verification) == {
        (OVERALL_SUBJECT, "verified-apart-from-known", "passed"),
        ("torn.ttl", "verified-apart-from-known", "passed"),
        ("torn.ttl", "FILE-01", "failed"),
    }


@given(st.text(st.characters() | st.sampled_from('\x00\x1b\ufffe\udc80<>&"]\\'), min_size=1))
@example("\ud800")
def test_arbitrary_text_is_escaped_in_each_format(text):
    finding = vfr.Finding("OUT-01", text, text, text, file=text.replace("\0", ""))
    verification = vfr.Verification([], (finding,), True, (text,))
    assert len(get_sarif_results(verification)) == get_junit_suite(verification).failures == 1
    assert len(rdflib.Graph().parse(data=format_verification(verification, "earl"), format="turtle")) > 0


def run_command(*command, **extra_environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    git_identity = {
        f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
    }
    return subprocess.run(
        command,
        env=os.environ | git_identity | {"PATH": path} | extra_environment,
        capture_output=True,
        text=True,
    )


def commit_all():
    for command in (("init",), ("add", "."), ("commit", "--message", "Change")):
        run_command("git", *command).check_returncode()


@pytest.mark.slow
def test_pre_commit_hook_verifies_against_pinned_policy(tmp_path_factory):
    shutil.copy(POLICY, "policy.yaml")
    vfr.record(make_example_run(), policy=POLICY, to="tracks/")
    config = (ROOT / "examples" / "ci" / "pre-commit-config.yaml").read_text()
    config = replace_once(config, "https://example.org/your-copy/vfr.git", str(ROOT))
    revision = run_command("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    write_file(Path(".pre-commit-config.yaml"), replace_once(config, "COMMIT", revision))
    commit_all()
    home = str(tmp_path_factory.mktemp("pre-commit"))
    passing_result = run_command("pre-commit", "run", PRE_COMMIT_HOME=home)
    assert passing_result.returncode == 0, passing_result.stdout
    assert "verified. Policy pinned." in passing_result.stdout
    write_file(Path("policy.yaml"), replace_once(POLICY.read_text(), "> 0.25", "> 0.2"))
    run_command("git", "add", ".")
    failing_result = run_command("pre-commit", "run", PRE_COMMIT_HOME=home)
    assert failing_result.returncode == 1
    assert "POLICY-01" in failing_result.stdout


@pytest.mark.slow
def test_workflow_pins_policy_from_pull_request_base(tmp_path_factory):
    shutil.copy(POLICY, "policy.yaml")
    commit_all()
    write_file(Path("policy.yaml"), replace_once(POLICY.read_text(), "> 0.25", "> 0.9"))
    vfr.record(make_example_run(reviews=None), policy="policy.yaml", to="tracks/")
    commit_all()
    workflow = yaml.safe_load(WORKFLOW.read_text())
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["verify"]["steps"]}
    script = f"{steps['Pin the policy']}\n{steps['Verify']}"
    temporary_directory = str(tmp_path_factory.mktemp("runner"))
    for trusted_ref, exit_code in (("HEAD^1", 1), ("HEAD", 0)):
        assert (
            run_command(
                "sh", "-ec", script, **workflow["env"], RUNNER_TEMP=temporary_directory, TRUSTED=trusted_ref
            ).returncode
            == exit_code
        )


@pytest.mark.live
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    result = run_command("actionlint", WORKFLOW)
    assert (result.returncode, result.stdout) == (0, "")
