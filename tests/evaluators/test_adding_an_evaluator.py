"""An evaluator that no other module references works in every command."""

import json
import subprocess
import sys
from pathlib import Path

from support import replace_once, write_file

POLICY = {
    "name": "committee",
    "variables": {"support": {"members": 4}},
    "gates": [{"if": "support < 0.6", "then": "human_review_required"}],
}
READINGS = {
    "carried": {"ayes": ["a", "b", "c"], "noes": ["d"]},
    "split": {"ayes": ["a", "b"], "noes": ["c", "d"]},
}


def run_vfr(*arguments, expected_exit_code=0):
    """Run the CLI with the fifth evaluator, in a subprocess because models cache the evaluator classes."""
    command = [sys.executable, Path(__file__).with_name("show_of_hands.py"), *arguments, "--format", "json"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return json.loads(process.stdout)


def test_new_evaluator_works_in_every_command():
    policy_option = ("--policy", write_file(Path("policy.json"), POLICY))
    runs = (json.dumps({"id": id, "readings": {"support": reading}}) for id, reading in READINGS.items())
    record_output = run_vfr(
        "record",
        write_file(Path("runs.jsonl"), "\n".join(runs)),
        *policy_option,
        "-o",
        "tracks/",
        expected_exit_code=4,
    )
    assert [run["clearance"] for run in record_output["runs"]] == ["proceed", "wait"]

    larger_policy = write_file(Path("larger.json"), POLICY | {"variables": {"support": {"members": 6}}})
    (change,) = run_vfr("replay", "tracks", *policy_option, "--what-if", larger_policy)["changes"]
    assert (change["run"], change["readings"]) == ("carried", {"support": {"before": "3/4", "after": "1/2"}})

    truth = write_file(Path("truth.csv"), "run,should_proceed\ncarried,true\nsplit,false\n")
    checkers = run_vfr("calibrate", "tracks", *policy_option, "--truth", truth)["checkers"]
    assert {checker["name"]: checker["accuracy"]["count"] for checker in checkers} == {
        "a": 1,
        "b": 1,
        "c": 2,
        "d": 1,
    }

    (series,) = run_vfr("trend", "tracks", *policy_option, "--variable", "support", "--step", "9999w")[
        "series"
    ]
    assert "members" in series["measure"] and sum(step["runs"] for step in series["steps"]) == 2

    table = run_vfr("show", "tracks", "split", *policy_option)["run"]["tables"][0]
    votes = {voter["text"]: vote["text"] for voter, vote in table["rows"]}
    assert votes == {"a": "passed", "b": "passed", "c": "failed", "d": "failed"}

    assert run_vfr("report", "tracks", *policy_option)["verdict"] == "verified"
    assert Path("report.html").read_text().count(table["title"]) == 2

    assert run_vfr("verify", "tracks", *policy_option)["verdict"] == "verified"
    track = Path("tracks/split.ttl")
    write_file(track, replace_once(track.read_text(), "vfr:margin 0", "vfr:margin 1"))
    assert run_vfr("verify", "tracks", *policy_option, expected_exit_code=1)["failed"] == 1
