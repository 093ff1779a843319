"""`vfr record`: its output, its destinations and its exit status."""

import json
from decimal import Decimal

import pyshacl
import pytest
import rdflib
from support import (
    POLICY,
    RUN,
    get_public_file,
    make_example_run,
    make_open_run,
    parse_matrix,
    run_cli,
    write_file,
)

import vfr

APPROVAL = make_example_run()["reviews"][0]
SOFTWARE_APPROVAL = APPROVAL | {"by": "triage-bot", "software": True, "on_behalf_of": "privacy-office"}
UNANIMOUS_READINGS = {"disagreement": {"answers": parse_matrix("TTT")}}
OTHER_OUTPUT = {"sha256": "0" * 64}


def record_via_cli(tmp_path, run, *arguments):
    return run_cli("record", write_file(tmp_path / "run.json", run), "--policy", POLICY, *arguments)


@pytest.mark.parametrize(
    ("run", "exit_code"),
    [
        (make_example_run(), 0),
        (make_open_run(UNANIMOUS_READINGS), 0),
        (make_open_run(), 4),
        (make_open_run(reviews=[APPROVAL]), 0),
        (make_open_run(reviews=[APPROVAL, APPROVAL | {"approved": False}]), 5),
        (make_open_run(UNANIMOUS_READINGS, reviews=[APPROVAL | {"approved": False}]), 5),
        (make_open_run(UNANIMOUS_READINGS | {"personal_data": True}), 5),
        (make_open_run(UNANIMOUS_READINGS | {"confidence": None}), 4),
        (make_open_run(UNANIMOUS_READINGS | {"confidence": 1.5}), 4),
        (make_open_run(UNANIMOUS_READINGS, guards={}), 5),
        (make_open_run(outcome="noOp", reason="The batch was withdrawn."), 5),
        (
            make_open_run(
                UNANIMOUS_READINGS | {"personal_data": True},
                reviews=[SOFTWARE_APPROVAL | {"gates": ["GATE-03"]}],
                outcome="noOp",
            ),
            5,
        ),
        (make_open_run(UNANIMOUS_READINGS, guards={"schema-guard": False}, outcome="noOp"), 5),
    ],
)
def test_compliant_run_exit_code_matches_clearance_and_run_verifies(tmp_path, run, exit_code):
    assert record_via_cli(tmp_path, run, "-o", "t.ttl").exit_code == exit_code
    assert record_via_cli(tmp_path, run, "--exit-zero").exit_code == 0
    assert run_cli("verify", "t.ttl", "--policy", POLICY, "--strict").exit_code == 0


BREACHES = [
    (make_example_run(reviews=None), {"OBL-01", "OUT-01"}),
    (make_open_run(outcome="noOp"), {"OBL-01"}),
    (make_example_run(reviews=[APPROVAL | {"approved": False}]), {"OUT-01"}),
    (make_open_run(UNANIMOUS_READINGS, guards={"schema-guard": False}, outcome="executed"), {"OUT-01"}),
    (make_open_run(reviews=[SOFTWARE_APPROVAL]), {"OBL-02"}),
    (make_example_run(closing_output=OTHER_OUTPUT), {"OUT-02"}),
    (make_open_run(UNANIMOUS_READINGS, outcome="noOp", ended="2026-11-02T08:00:00Z"), {"TIME-01"}),
]


@pytest.mark.parametrize(
    ("run", "expected_rules"),
    [
        *BREACHES,
        (make_example_run(reviews=[APPROVAL | {"at": "2026-11-02T09:00:10Z"}]), {"TIME-01"}),
        (make_example_run(reviews=[APPROVAL | {"at": "2026-11-02T11:00:00Z"}]), {"TIME-01"}),
        (
            make_open_run(
                {"confidence": {"value": 0.9, "call": {"service": "s", "response": {"confidence": 0.2}}}}
            ),
            {"READ-02"},
        ),
        (
            make_open_run(
                {
                    "personal_data": {
                        "value": False,
                        "call": {"service": "s", "response": '{"personal_data":0}'},
                    }
                }
            ),
            {"READ-02"},
        ),
        (make_open_run({"disagreement": {"answers": parse_matrix("TTF"), "value": 0}}), {"READ-03"}),
    ],
)
def test_run_that_violates_policy_is_written_and_fails_verification(tmp_path, run, expected_rules):
    record_result = record_via_cli(tmp_path, run, "-o", "t.ttl", "--exit-zero")
    assert record_result.exit_code == 1
    assert all(rule in record_result.stderr for rule in expected_rules)
    verify_result = run_cli("verify", "t.ttl", "--format", "json")
    assert (verify_result.exit_code, verify_result.rules) == (1, expected_rules)


@pytest.mark.parametrize(
    ("run", "expected_message"),
    [
        (
            make_open_run({"disagreement": {"answers": parse_matrix("TTT TT")}}),
            "readings.disagreement.answers[1]: has 2 answers",
        ),
        (
            make_open_run({"disagreement": {"answers": [[True, "maybe"]]}}),
            "answers[0][1]: 'maybe' is not an answer",
        ),
        (
            make_open_run({"disagreement": {"answers": parse_matrix("TT"), "checkers": ["a", "a"]}}),
            "'a' appears twice",
        ),
        (
            make_open_run({"disagreement": {"answers": parse_matrix("TT"), "facts": ["x", "y"]}}),
            "facts: names 2",
        ),
        (
            make_open_run({"disagreement": {"answers": parse_matrix("TT"), "reasons": [["x"]]}}),
            "reasons: must have the shape",
        ),
        (make_open_run({"disagreement": 0.1}), "needs `answers`"),
        (make_open_run({"confidence": {"answers": parse_matrix("T")}}), "is supplied, not derived"),
        (make_open_run({"confidnce": 1}), "the policy has no variable 'confidnce'"),
        (make_open_run(guards={"other": True}), "the policy has no guard 'other'"),
        (make_open_run(outcom="executed"), "outcom: is not a known key"),
        (make_open_run(outcome="done"), "outcome: must be 'executed' or 'noOp'"),
        (make_open_run(ended="2026-11-02T10:00:00Z"), "ended: requires `outcome`"),
        (make_open_run(started="2026-11-02 09:00"), "has no time zone"),
        (make_open_run(id="\ud800"), "half of a surrogate pair"),
        (make_open_run(output={"sha256": "abc"}), "64 hexadecimal digits"),
        (make_open_run(reviews=[APPROVAL | {"gates": ["GATE-09"]}]), "the policy has no gate 'GATE-09'"),
        (make_open_run(reviews=[APPROVAL | {"rationale": " "}]), "reviews[0].rationale: must not be empty"),
        (make_open_run(reviews=[APPROVAL | {"software": True}]), "on_behalf_of: is required"),
        ('{"readings": {}, "readings": {}}', "'readings' appears twice"),
        ("[]", "must be a mapping"),
    ],
)
def test_malformed_input_is_rejected_and_nothing_is_written(tmp_path, run, expected_message):
    exit_code, _, stderr = record_via_cli(tmp_path, run, "-o", "t.ttl")
    assert exit_code == 2
    assert "run.json" in stderr
    assert expected_message in stderr
    assert not (tmp_path / "t.ttl").exists()


def test_output_is_deterministic_and_has_no_blank_nodes(tmp_path):
    run = make_example_run()
    reordered_run = run | {"readings": dict(reversed(run["readings"].items()))}
    turtle = run_cli("record", RUN, "--policy", POLICY).stdout
    assert record_via_cli(tmp_path, reordered_run).stdout == turtle
    assert not any(isinstance(node, rdflib.BNode) for node in rdflib.Graph().parse(data=turtle).all_nodes())


def test_runs_share_no_node_even_when_they_share_an_id():
    runs = [make_open_run(), make_open_run(id="other"), make_open_run(started="2026-11-01T00:00:00Z")]
    subjects = [set(vfr.record(run, policy=POLICY).graph.subjects()) for run in runs]
    assert len(set.union(*subjects)) == sum(map(len, subjects))


def test_reading_without_call_has_no_call_node_and_missing_guard_is_untested():
    turtle = vfr.record(make_open_run({"confidence": 0.9}, guards={}), policy=POLICY).turtle
    assert "OracleCall" not in turtle
    assert turtle.count("earl:untested") == 2


def test_high_precision_number_is_stored_exactly_and_comparable_in_sparql(tmp_path):
    number = "0.7999999999999999999999"
    track = vfr.record(make_open_run({"confidence": Decimal(number)}), policy=POLICY, to="t.ttl")
    assert f'vfr:exactValue "{number}"' in track.turtle
    assert "GATE-01" in [gate.id for gate in track.decision.fired]
    query_result = run_cli(
        "query",
        "t.ttl",
        "--format",
        "json",
        "-q",
        "ASK { ?r vfr:exactValue ?e ; vfr:value ?v FILTER (?v > 0.5) }",
    )
    assert query_result.json["boolean"] is True
    assert vfr.verify("t.ttl", policy=POLICY)


@pytest.mark.slow
def test_recording_is_idempotent_for_track_over_document_size_limit(tmp_path):
    sources = [{"label": letter * 14 * 2**20} for letter in "abcde"]
    run, path = {"id": "large", "readings": {}, "sources": sources}, tmp_path / "large.ttl"
    original_track = vfr.record(run, policy=POLICY, to=path)
    assert path.stat().st_size > 64 * 2**20
    assert vfr.record(run, policy=POLICY, to=path).run.started == original_track.run.started


def test_recording_to_file_is_idempotent_and_never_overwrites(tmp_path):
    run_without_start = make_open_run(UNANIMOUS_READINGS | {"confidence": 0.9}, started=None)
    assert record_via_cli(tmp_path, run_without_start, "-o", "t.ttl").exit_code == 0
    original_bytes = (tmp_path / "t.ttl").read_bytes()
    assert record_via_cli(tmp_path, run_without_start, "-o", "t.ttl").exit_code == 0
    result = record_via_cli(tmp_path, make_example_run(), "-o", "t.ttl")
    assert (result.exit_code, (tmp_path / "t.ttl").read_bytes()) == (2, original_bytes)


def test_batch_writes_any_id_to_directory_and_reports_invalid_lines(tmp_path):
    ids = ["../../escape", "A", "a", "con", "/", "x" * 500]
    lines = [json.dumps(make_open_run(id=id), default=float) for id in ids]
    write_file(tmp_path / "runs.jsonl", "\n".join([*lines, "{oops", "", lines[1].replace("0.91", "0.92")]))
    assert run_cli("record", "runs.jsonl", "--policy", POLICY).exit_code == 2
    exit_code, _, stderr = run_cli("record", "runs.jsonl", "--policy", POLICY, "-o", "out")
    assert exit_code == 2
    assert "line 7" in stderr
    assert "line 9" in stderr
    assert len({path.name.lower() for path in (tmp_path / "out").iterdir()}) == len(ids)
    assert {file.run_id for file in vfr.verify("out").sound_runs} == set(ids)


def test_each_fact_option_records_one_run_per_fact(tmp_path):
    policy, answers = get_public_file("examples/judges.yaml"), get_public_file("data/llmbar/answers.csv")
    arguments = ("--each-fact", "--id-prefix", "x/", "-o", "out", "--format", "json")
    record_result = run_cli("record", "--policy", policy, "--answers", answers, *arguments)
    runs = record_result.json["runs"]
    assert (record_result.exit_code, len(runs), runs[0]["id"]) == (4, 100, "x/natural-000")
    assert sum(run["clearance"] == "proceed" for run in runs) == 20


def test_terminal_control_characters_in_input_are_escaped(tmp_path):
    record_result = record_via_cli(tmp_path, make_open_run(id="a\x1b[2J\x9b\u202e\nb"))
    assert not set("\x1b\x9b\u202e") & set(record_result.stdout + record_result.stderr)
    assert "a\\x1b[2J" in record_result.stderr


@pytest.mark.parametrize(("run", "expected_rules"), BREACHES)
def test_pyshacl_detects_the_same_breaches_from_the_shapes_alone(run, expected_rules):
    shapes = rdflib.Graph().parse(data=vfr.shapes())
    report = pyshacl.validate(vfr.record(run, policy=POLICY).graph, shacl_graph=shapes)[1]
    results = report.objects(None, rdflib.SH.result)
    assert {report.value(result, rdflib.SH.resultMessage).split()[0] for result in results} == expected_rules
