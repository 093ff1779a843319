"""`vfr verify` and `vfr recompute` on Tracks that vfr wrote."""

import subprocess
import sys
from pathlib import Path

import pytest
import rdflib
from support import (
    POLICY,
    RUN,
    make_example_run,
    make_open_run,
    replace_once,
    run_cli,
    with_closing,
    with_review,
    write_file,
)

import vfr

TRACK = vfr.record(RUN, policy=POLICY).turtle
ENGINES = ["shacl", "pyshacl"]
DISSENT_VALUE = "0.333333333333333333"

DEFECTS = {
    "value": (DISSENT_VALUE, "0.2", {"VALUE-01"}),
    "value out of range": (DISSENT_VALUE, "1.4", {"VALUE-01", "TYPE-01"}),
    "value as text": (DISSENT_VALUE, f'"{DISSENT_VALUE}"', {"VALUE-01", "TYPE-01"}),
    "value too long for Oxigraph": ("value 0.91", "value 0.9100000000000000000", {"READ-01"}),
    "ill-typed value": ("vfr:value false", 'vfr:value "yes"^^xsd:boolean', {"TRACK-01", "READ-01"}),
    "two values": ("vfr:value false", "vfr:value false, true", {"TRACK-01", "READ-01"}),
    "denominator": ("vfr:denominator 3", "vfr:denominator 5", {"VALUE-01"}),
    "count": ("vfr:factCount 3", "vfr:factCount 30", {"VALUE-01"}),
    "answer": (
        "1-2-result a earl:TestResult ; earl:outcome earl:passed",
        "1-2-result a earl:TestResult ; earl:outcome earl:failed",
        {"ANSWER-01"},
    ),
    "outcome outside EARL": ("earl:outcome earl:passed", "earl:outcome earl:fine", {"ANSWER-01", "EARL-01"}),
    "matrix": ("[true,null,null]", "[true,false,null]", {"ANSWER-01"}),
    "ragged matrix": ("[true,null,null]", "[true,null]", {"TRACK-01"}),
    "matrix not JSON": ("[true,null,null]", "[true,null,", {"TRACK-01"}),
    "unknown metric": ('vfr:metric "dissent-fraction"', 'vfr:metric "majority"', {"VALUE-01", "BIND-01"}),
    "other metric": ('vfr:metric "dissent-fraction"', 'vfr:metric "erasure-aware-undecodable"', {"VALUE-01"}),
    "failed call": ('"200"', '"500"', {"VALUE-01", "FIRE-01", "OBL-03", "CLEAR-01", "OBL-01", "OUT-01"}),
    "threshold": ("vfr:threshold 0.25", "vfr:threshold 0.5", {"POLICY-02"}),
    "condition": ('vfr:condition "disagreement > 0.25"', 'vfr:condition "true"', {"FIRE-01"}),
    "no consequence": ('    vfr:consequent "expert_review_required" ;\n', "", {"FIRE-01", "FIRE-02"}),
    "obligation for anyone": ('vfr:needs "person"', 'vfr:needs "anyone"', {"OBL-03"}),
    "clearance": ('vfr:clearance "proceed"', 'vfr:clearance "stop"', {"CLEAR-01"}),
    "empty rationale": (
        '"The delivery note confirms that the goods arrived."',
        '" "',
        {"TRACK-01", "REVIEW-01"},
    ),
    "no version": ("    vfr:formatVersion 3 ;\n", "", {"TRACK-01", "RUN-02"}),
    "later version": ("vfr:formatVersion 3", "vfr:formatVersion 99", {"TRACK-01", "RUN-02"}),
    "no end": (
        'false ;\n    prov:endedAtTime "2026-11-02T10:16:00Z"^^xsd:dateTime',
        "false",
        {"TRACK-02", "OUT-03"},
    ),
    "no assertor": (" ;\n    earl:assertedBy vfr:recorder", "", {"EARL-02", "FIRE-01"}),
    "a comparison that was not made": (
        "vfr:outputCompared false",
        "vfr:outputCompared true",
        {"TRACK-02", "OUT-02"},
    ),
    "an extra statement": ("# Readings", 'run:output rdfs:comment "signed off" .', {"TRACK-02"}),
    "hidden among the answers": (
        "# End of what is derived",
        'run:x vfr:clearance "stop" .\n# End of what is derived',
        {"TRACK-02"},
    ),
    "two runs": ("# Readings", "run:second a vfr:OpExecution .", {"RUN-01", "RUN-02"}),
    "not Turtle": ("# Readings", "Readings", {"FILE-01"}),
    "empty": (TRACK, "", {"RUN-01"}),
    "no run": (TRACK, "<a:a> <a:b> <a:c> .", {"RUN-01"}),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("defect", DEFECTS)
def test_each_defect_violates_expected_rules(tmp_path, defect, engine):
    old, new, rules = DEFECTS[defect]
    write_file(tmp_path / "t.ttl", replace_once(TRACK, old, new))
    result = run_cli("verify", "t.ttl", "--engine", engine, "--format", "json")
    assert (result.exit_code, result.rules) == (1, rules)


def test_finding_has_rule_file_line_and_both_values(tmp_path):
    write_file(tmp_path / "t.ttl", replace_once(TRACK, DISSENT_VALUE, "0.2"))
    line = TRACK[: TRACK.index(DISSENT_VALUE)].count("\n") + 1
    first_line = run_cli("verify", "t.ttl").stdout.splitlines()[0]
    assert first_line.startswith(f"t.ttl:{line}: VALUE-01 ")
    assert first_line.endswith(f"(recorded 0.2, derived {DISSENT_VALUE})")
    recompute_result = run_cli("recompute", "t.ttl", "--format", "json")
    assert recompute_result.exit_code == 1
    assert [
        (row["subject"], row["derived"]) for row in recompute_result.json["values"] if not row["agrees"]
    ] == [("disagreement", "1/3")]


def test_unpinned_is_consistent_and_never_verified(tmp_path):
    write_file(tmp_path / "t.ttl", TRACK)
    exit_code, stdout, _ = run_cli("verify", "t.ttl")
    assert exit_code == 0
    assert "1 Track checked: consistent" in stdout
    assert "verified" not in stdout
    assert run_cli("verify", "t.ttl", "--strict").exit_code == 3
    assert "1 Track checked: verified" in run_cli("verify", "t.ttl", "--policy", POLICY).stdout


def test_relaxed_policy_is_detected_only_with_pin(tmp_path):
    relaxed_policy = write_file(tmp_path / "loose.yaml", replace_once(POLICY.read_text(), "> 0.25", "> 0.5"))
    track = vfr.record(make_example_run(reviews=None), policy=relaxed_policy)
    assert vfr.verify(track).verdict == "consistent"
    (finding,) = vfr.verify(track, policy=POLICY).findings
    assert (finding.rule, finding.recorded, finding.derived) == (
        "POLICY-01",
        "'disagreement > 0.5'",
        "'disagreement > 0.25'",
    )
    assert vfr.verify(track, policy=[POLICY, relaxed_policy])
    assert not vfr.verify(track, policy=vfr.load_policy(relaxed_policy).replace(name="another-op"))


@pytest.mark.parametrize(
    ("pin_index", "started", "should_pass"),
    [
        (0, "2026-03-01", True),
        (0, "2026-06-01", False),
        (1, "2026-06-01", True),
        (1, "2026-05-31", False),
        (0, "2025-01-01", False),
    ],
)
def test_run_must_use_policy_effective_at_its_start(pin_index, started, should_pass):
    pins = [vfr.load_policy(POLICY).replace(effective_from=day) for day in ("2026-01-01", "2026-06-01")]
    track = vfr.record(make_open_run(started=f"{started}T00:00:00Z"), policy=pins[pin_index])
    assert bool(vfr.verify(track, policy=pins)) is should_pass


@pytest.mark.parametrize("suffix", ["ttl", "nt", "trig", "nq"])
def test_reserialized_track_verifies(tmp_path, suffix):
    dataset = rdflib.Dataset()
    graph = dataset.graph("urn:x:g").parse(data=TRACK)
    syntax = {"ttl": "turtle", "nt": "nt", "trig": "trig", "nq": "nquads"}[suffix]
    write_file(
        tmp_path / f"t.{suffix}", (graph if suffix in ("ttl", "nt") else dataset).serialize(format=syntax)
    )
    assert vfr.verify([f"t.{suffix}", graph, dataset], policy=POLICY).summary()["passed"] == 3


def test_track_with_bom_and_crlf_verifies(tmp_path):
    assert vfr.verify(write_file(tmp_path / "t.ttl", "\ufeff" + TRACK.replace("\n", "\r\n")), policy=POLICY)


@pytest.mark.parametrize("path", ["missing.ttl", "."])
def test_missing_or_empty_input_is_error(path):
    assert run_cli("verify", path).exit_code == 2


def test_unreadable_files_are_reported_without_aborting_audit(tmp_path):
    for number in range(200):
        vfr.record(make_example_run(id=f"r{number}"), policy=POLICY, to="out")
    (tmp_path / "out" / "r50.ttl").write_bytes(b"\xff\x00")
    (tmp_path / "out" / "gone.ttl").symlink_to("nowhere")
    result = run_cli("verify", "out", "--policy", POLICY, "--format", "json")
    assert (result.exit_code, result.json["tracks"], result.json["failed"], result.rules) == (
        1,
        201,
        2,
        {"FILE-01"},
    )


def test_revisions_count_once_and_are_append_only():
    open_track = vfr.record(make_open_run(), policy=POLICY)
    review = vfr.Review.parse(make_example_run()["reviews"][0])
    rejected_track = with_review(open_track, review.replace(approved=False))
    approved_track = with_review(open_track, review)
    closed_track = with_closing(approved_track, "executed")
    assert closed_track.turtle.startswith(approved_track.turtle)
    assert [
        file.revision
        for file in vfr.verify([closed_track, open_track, approved_track, open_track]).sound_runs
    ] == [3]
    for fork in ([rejected_track, closed_track], [rejected_track, approved_track]):
        assert [finding.rule for finding in vfr.verify(fork).findings] == ["REV-01"]


USER_SHAPES = """@prefix sh: <http://www.w3.org/ns/shacl#> .
<urn:x:s> sh:targetClass <https://example.org/vfr#OpExecution> ; sh:path <http://www.w3.org/ns/prov#used> ;
    a sh:PropertyShape ; sh:minCount %d ; sh:message "cite more sources" ."""


def test_user_shapes_are_enforced(tmp_path):
    write_file(tmp_path / "t.ttl", TRACK)
    assert (
        run_cli("verify", "t.ttl", "--shapes", write_file(tmp_path / "one.ttl", USER_SHAPES % 1)).exit_code
        == 0
    )
    exit_code, stdout, _ = run_cli(
        "verify", "t.ttl", "--shapes", write_file(tmp_path / "two.ttl", USER_SHAPES % 2)
    )
    assert exit_code == 1
    assert "SHAPE-01 cite more sources" in stdout
    assert run_cli("verify", "t.ttl", "--shapes", "t.ttl").exit_code == 2


@pytest.mark.parametrize(
    ("defect", "rule"),
    [(None, "Conforms: True"), ("value out of range", "TYPE-01"), ("unknown metric", "BIND-01")],
)
def test_pyshacl_cli_enforces_exported_shapes(tmp_path, defect, rule):
    write_file(tmp_path / "shapes.ttl", run_cli("shapes").stdout)
    write_file(tmp_path / "t.ttl", replace_once(TRACK, *DEFECTS[defect][:2]) if defect else TRACK)
    command = [Path(sys.executable).with_name("pyshacl"), "-s", "shapes.ttl", "t.ttl"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == bool(defect)
    assert rule in result.stdout
