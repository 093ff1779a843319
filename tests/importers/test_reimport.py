"""Re-importing an export that has grown, into a ledger and into a directory."""

import json
from datetime import datetime

import pytest
from support import ROOT, make_metric_policy, run_cli, write_file

import vfr
from vfr.recording.destination import read_track_file

LOGS = ROOT / "tests" / "fixtures" / "eval-logs"
HEADER = "fact,checker,answer,reason\n"


@pytest.fixture(params=["--ledger", "-o"])
def destination_flag(request):
    return request.param


@pytest.fixture
def record_export(tmp_path, destination_flag):
    policy = write_file(tmp_path / "policy.json", make_metric_policy())

    def record_export(export, *options):
        path = write_file(tmp_path / "export", export) if isinstance(export, str) else export
        arguments = (
            "--each-fact",
            "--policy",
            policy,
            destination_flag,
            tmp_path / "runs",
            "--format",
            "json",
        )
        result = run_cli("record", "--answers", path, *arguments, "--exit-zero", *options)
        assert run_cli("verify", tmp_path / "runs", "--policy", policy).exit_code == 0
        return result

    return record_export


@pytest.fixture
def read_stored_tracks(tmp_path):
    return lambda: {path: path.read_bytes() for path in (tmp_path / "runs").rglob("*.ttl")}


def get_clearances(result):
    assert result.exit_code == 0, result.stderr
    return {run["id"]: run["clearance"] for run in result.json["runs"]}


def test_new_traces_are_added_and_stored_tracks_are_unchanged(record_export, read_stored_tracks):
    first_clearances = get_clearances(record_export(LOGS / "mlflow-panel.json"))
    tracks_before = read_stored_tracks()
    second_clearances = get_clearances(record_export(LOGS / "mlflow-grown.jsonl"))
    assert (len(first_clearances), len(second_clearances)) == (2, 3)
    assert first_clearances.items() < second_clearances.items()
    assert tracks_before.items() < read_stored_tracks().items()
    tracks_after = read_stored_tracks()
    assert get_clearances(record_export(LOGS / "mlflow-grown.jsonl")) == second_clearances
    assert read_stored_tracks() == tracks_after


def test_log_can_be_reimported_after_each_appended_line(record_export):
    lines = (LOGS / "otel-logs.jsonl").read_text().replace('"stringValue":"stars"', '"stringValue":"rating"')
    lines = lines.replace('"intValue":"4"', '"boolValue":true').replace('"intValue":"0"', '"boolValue":false')
    lines = lines.splitlines(keepends=True)
    for end in range(2, len(lines) + 1):
        last_clearances = get_clearances(record_export("".join(lines[:end])))
    assert {id.partition("/")[0]: clearance for id, clearance in last_clearances.items()} == {
        "total": "proceed",
        "vendor": "wait",
        "goods": "wait",
    }


@pytest.mark.parametrize("blank", ["absent", "cant-tell", "unasked"])
def test_checker_of_only_new_facts_does_not_change_stored_runs(record_export, blank):
    rows = HEADER + "f1,a,yes,See https://example.org/?key=made-up\n"
    assert get_clearances(record_export(rows, "--blank", blank)) == {"f1": "proceed"}
    new_clearances = get_clearances(record_export(rows + "f2,b,no,\n", "--blank", blank))
    assert new_clearances == {"f1": "proceed", "f2": "wait"}


def test_late_dissent_supersedes_stored_run(record_export, destination_flag, tmp_path):
    rows = HEADER + "f1,a,yes,\n"
    record_export(rows)
    for _ in range(2):
        assert get_clearances(record_export(rows + "f1,b,no,\n")) == {"f1/import-2": "wait"}
    assert list(get_clearances(record_export(rows + "f1,b,no,\nf1,c,yes,\n"))) == ["f1/import-3"]
    if destination_flag == "--ledger":
        assert run_cli("status", tmp_path / "runs", "f1").exit_code == 5


@pytest.mark.parametrize("destination_flag", ["--ledger"])
def test_rejected_run_is_not_superseded_by_additional_answers(record_export, tmp_path):
    rows = HEADER + "f1,a,no,\n"
    record_export(rows)
    vfr.Ledger(tmp_path / "runs").review("f1", "GATE-01", by="reviewer-7", approved=False, rationale="Wrong.")
    assert get_clearances(record_export(rows + "f2,a,yes,\n")) == {"f1": "stop", "f2": "proceed"}
    result = record_export(rows + "f1,b,yes,\nf1,c,yes,\nf1,d,yes,\n")
    assert (result.exit_code, result.json["runs"]) == (2, [])


@pytest.mark.parametrize(
    "changed_row", ["f1,a,no,Fine\n", "f1,a,yes,So\n", "f1,b,yes,Fine\n", "f1,a,absent,\n"]
)
def test_changed_answer_fails_only_its_fact(record_export, changed_row):
    record_export(HEADER + "f1,a,yes,Fine\n")
    result = record_export(HEADER + changed_row + "f2,a,yes,\n", "--blank", "unasked")
    assert (result.exit_code, [run["id"] for run in result.json["runs"]]) == (2, ["f2"])


@pytest.mark.parametrize("extra_rows", ["", "f1,b,yes,\n"])
def test_same_answers_for_different_output_are_rejected(record_export, tmp_path, extra_rows):
    def write_run_file(digit):
        return write_file(tmp_path / "run.json", {"output": {"sha256": digit * 64}})

    record_export(HEADER + "f1,a,yes,\n", write_run_file("1"))
    assert record_export(HEADER + "f1,a,yes,\n" + extra_rows, write_run_file("2")).exit_code == 2


@pytest.mark.parametrize("destination_flag", ["-o"])
def test_run_has_time_and_id_of_its_trace(record_export, read_stored_tracks, tmp_path):
    info = json.loads((LOGS / "mlflow-one.json").read_text())["info"]
    record_export(LOGS / "mlflow-one.json", write_file(tmp_path / "run.json", {"tags": {"ticket": "T-17"}}))
    (run,) = (read_track_file(path).run for path in read_stored_tracks())
    assert run.tags == {"ticket": "T-17", "trace_id": info["trace_id"]}
    assert run.started == datetime.fromisoformat(info["request_time"])


@pytest.mark.parametrize(
    ("name", "get_time"),
    [
        ("promptfoo-panel.json", lambda log: log["results"]["timestamp"]),
        ("inspect-panel.json", lambda log: min(sample["started_at"] for sample in log["samples"])),
        ("deepeval-traced.json", lambda log: log["testCases"][0]["trace"]["startTime"]),
    ],
)
def test_single_run_takes_start_time_from_log(tmp_path, name, get_time):
    policy = write_file(tmp_path / "policy.json", make_metric_policy())
    run_cli("record", "--answers", LOGS / name, "--policy", policy, "-o", tmp_path / "track.ttl")
    expected = datetime.fromisoformat(get_time(json.loads((LOGS / name).read_text())))
    assert read_track_file(tmp_path / "track.ttl").run.started == expected


def test_json_output_is_kept_and_gated_across_imports(record_export, read_stored_tracks, tmp_path):
    policy = make_metric_policy() | {"output_schema": {"required": ["amount"]}}
    policy["variables"]["amount"] = {"type": "number", "from": "/amount"}
    policy["gates"].append({"if": "amount > 100", "then": "human_review_required"})
    write_file(tmp_path / "policy.json", policy)
    run_file = write_file(tmp_path / "run.yaml", "output: {json: {order: A-17, amount: 100.50}}")
    export = f"{HEADER}f1,a,yes,\nf1,b,yes,\n"
    assert get_clearances(record_export(export, run_file)) == {"f1": "wait"}
    tracks_before = read_stored_tracks()
    assert get_clearances(record_export(export, run_file)) == {"f1": "wait"}
    assert read_stored_tracks() == tracks_before
    assert get_clearances(record_export(f"{export}f1,c,yes,\n", run_file)) == {"f1/import-2": "wait"}
    write_file(run_file, "output: {json: {order: A-17, amount: 5}}")
    assert record_export(f"{export}f1,c,yes,\nf1,d,yes,\n", run_file).exit_code == 2
