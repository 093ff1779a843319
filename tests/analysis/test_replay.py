"""`replay`: deciding recorded runs under another metric, threshold or policy."""

from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    POLICY,
    ROOT,
    get_public_file,
    make_example_run,
    make_metric_policy,
    make_open_run,
    parse_matrix,
    replace_once,
    run_cli,
    with_review,
    write_file,
)

import vfr
from vfr.files.documents import Document

ERASURE = "erasure-aware-undecodable"


def record_matrices(*texts, policy=None, to=None):
    """Record one run per matrix, with the matrix text as its id."""
    runs = ({"id": text, "readings": {"disagreement": {"answers": parse_matrix(text)}}} for text in texts)
    return [vfr.record(run, policy=policy or make_metric_policy(), to=to) for run in runs]


def load_example_policy():
    return Document(POLICY.read_text(), str(POLICY)).load()["op"]


def test_reference_run_fires_gate_under_dissent_fraction():
    track, policy = (
        get_public_file("data/reference-tracks/run-001.trig"),
        get_public_file("examples/vendor-fraud-review.yaml"),
    )
    result = run_cli("replay", track, "--metric", "dissent-fraction", "--policy", policy, "--format", "json")
    (change_json,) = result.json["changes"]
    assert (result.exit_code, change_json["now_fire"]) == (0, ["GATE-02"])
    assert change_json["readings"] == {"consensus_disagreement": {"before": "1/10", "after": "4/15"}}
    (change,) = vfr.replay(track, policy=policy, metric=ERASURE, threshold=-1).changes
    assert change.readings[0][2] == 0
    unpinned_result = run_cli("replay", track, "--metric", "dissent-fraction", "--format", "json")
    assert (unpinned_result.exit_code, unpinned_result.json["runs"]) == (1, 0)


def test_replay_reports_changes_directions_and_review_load():
    record_matrices("TTT", "TTF", "FFF", "TF_", to="tracks/")
    output = run_cli("replay", "tracks", "--metric", ERASURE, "--format", "json").json
    assert (output["runs"], sorted(output["changed"])) == (4, ["FFF", "TTF"])
    assert {(change["direction"], change["before"], change["after"]) for change in output["changes"]} == {
        ("looser", "wait", "proceed")
    }
    assert (output["before"]["review_load"], output["after"]["review_load"]) == (3, 1)
    assert vfr.replay("tracks", threshold=0.5).changed == ["TTF"]
    assert vfr.replay("tracks").changed == [] and "--what-if" in run_cli("replay", "tracks").stderr
    lines = run_cli("replay", "tracks", "--metric", ERASURE).stdout.splitlines()
    assert ["TTF", "looser"] in [line.split()[:2] for line in lines]


def test_inadmissible_metric_and_absent_reading_are_reported_and_fire():
    result = vfr.replay(record_matrices("TTT", "TTTT", "TT?"), metric="strict-quorum-undecodable")
    assert result.changed == ["TTTT"] and result.changes[0].direction == "stricter"
    reasons = {run: (name, reason) for (name, reason), runs in result.unknown.items() for run in runs}
    assert {run: name for run, (name, _) in reasons.items()} == dict.fromkeys(["TTTT", "TT?"], "disagreement")
    assert "inadmissible" in reasons["TTTT"][1] and "absent" in reasons["TT?"][1]
    assert "schema_guard" in {name for name, _ in vfr.replay(record_matrices("T"), what_if=POLICY).unknown}


def test_inserting_or_moving_gates_changes_nothing_else():
    track, policy = vfr.record(make_example_run(), policy=POLICY), load_example_policy()
    non_firing_gate, firing_gate = (
        {"if": "disagreement > 0.9", "then": "stop"},
        {"if": "confidence < 0.99", "then": "stop"},
    )
    for gates in ([non_firing_gate, *policy["gates"]], policy["gates"][::-1]):
        assert vfr.replay(track, what_if=policy | {"gates": gates}).changes == []
    (change,) = vfr.replay(track, what_if=policy | {"gates": [firing_gate, *policy["gates"]]}).changes
    assert (change.now_fire, change.no_longer_fire, change.after) == (("GATE-01 (new)",), (), "stop")


def test_explicit_gate_id_takes_precedence_over_variable_match(tmp_path):
    vfr.record(make_example_run(), policy=POLICY, to="t.ttl")
    policy = load_example_policy()
    policy["gates"][1] = {"if": "vendor_risk == low", "then": "expert_review_required"}
    assert vfr.replay("t.ttl", what_if=policy).changes[0].no_longer_fire == ("GATE-02",)
    policy["gates"][1]["id"] = "GATE-02"
    output = run_cli(
        "replay", "t.ttl", "--what-if", write_file(tmp_path / "p.json", policy), "--format", "json"
    ).json
    assert output["changes"] == []


def test_changed_clearance_is_listed_when_fired_gates_are_equal():
    policy = make_metric_policy() | {"gates": [{"if": "disagreement > 0.25", "then": "stop"}]}
    result = vfr.replay(record_matrices("TTF"), what_if=policy)
    assert result.changed == [] and [(change.after, change.direction) for change in result.changes] == [
        ("stop", "stricter")
    ]


def test_reviews_are_ignored_and_revisions_count_once():
    first_revision = vfr.record(make_open_run(), policy=POLICY)
    rejection = vfr.Review(gates=["GATE-02"], by="reviewer-7", approved=False, rationale="No.")
    result = vfr.replay([first_revision, (with_review(first_revision, rejection))], threshold=0.5)
    assert result.runs == 1 and [(change.before, change.after) for change in result.changes] == [
        ("wait", "proceed")
    ]


def test_ambiguous_or_invalid_what_if_is_rejected():
    vfr.record(make_example_run(), policy=POLICY, to="t.ttl")
    exit_code, _, stderr = run_cli("replay", "t.ttl", "--variable", "confidence", "--threshold", "0.99")
    assert exit_code == 2 and "GATE-01" in stderr and "GATE-04" in stderr and "--gate" in stderr
    with pytest.raises(vfr.InputError, match="`gate=`"):
        vfr.replay("t.ttl", variable="confidence", threshold=0.99)
    assert vfr.replay("t.ttl", gate="GATE-01", threshold=0.99).changes[0].now_fire == ("GATE-01",)
    for arguments, expected_message in {
        ("--gate", "GATE-09", "--threshold", "1"): "nothing to change",
        ("--variable", "confidence", "--metric", ERASURE): "nothing to change",
        ("--gate", "GATE-01"): "require one of metric, threshold or budget",
        ("--threshold", "1", "--budget", "1"): "mutually exclusive",
        ("--budget", "2.5"): "a share such as 20%",
        ("--metric", "majority"): "not an installed metric",
    }.items():
        exit_code, _, stderr = run_cli("replay", "t.ttl", *arguments)
        assert exit_code == 2 and expected_message in stderr
    with pytest.raises(TypeError, match="treshold"):
        vfr.replay("t.ttl", treshold=1)


def test_run_unaffected_by_what_if_is_listed_as_not_applied():
    readers_track = vfr.record(
        ROOT / "examples/readers/allow.yaml", policy=ROOT / "examples/readers/policy.yaml"
    )
    result = vfr.replay([readers_track, *record_matrices("TTF")], metric=ERASURE)
    assert (result.changed, result.not_applied) == (["TTF"], [readers_track.run.id])


def test_a_what_if_policy_may_change_any_evaluator():
    track = vfr.record(ROOT / "examples/findings/approve.yaml", policy=ROOT / "examples/findings/policy.yaml")
    stricter_policy = track.policy.replace(variables={"ruling": {"findings": {"min_families": 3}}})
    assert vfr.replay(track, what_if=stricter_policy).changes[0].readings == (
        ("ruling", "APPROVE", "ESCALATE"),
    )


def test_track_that_fails_verification_is_excluded():
    record_matrices("TTF", "FFF", to="tracks/")
    path = next(path for path in Path("tracks").iterdir() if 'identifier "FFF"' in path.read_text())
    write_file(path, replace_once(path.read_text(), "vfr:numerator 1", "vfr:numerator 0"))
    result = run_cli("replay", "tracks", "--metric", ERASURE, "--format", "json")
    assert (result.exit_code, result.json["changed"], result.json["left_out"]) == (1, ["TTF"], [str(path)])
    assert str(path) in result.stderr


def test_budget_accepts_count_or_share():
    record_matrices("TTT", "TTF", "TFF", "FFF", "TT?", to="tracks/")
    for budget, threshold, load in [("3", "0.34", 3), ("50%", "0.67", 2), ("0.2", "1", 1), ("5", "-0.01", 5)]:
        output = run_cli("replay", "tracks", "--budget", budget, "--format", "json").json
        assert (output["budget"]["threshold"], output["after"]["review_load"]) == (threshold, load)
    unmet_result = run_cli("replay", "tracks", "--budget", 0, "--format", "json")
    assert unmet_result.exit_code == run_cli("replay", "tracks", "--budget", 0).exit_code == 1
    assert unmet_result.json["budget"] == {"allowed": 0, "threshold": None, "least_load": 1}


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from(["0", "0.1", "0.101", "0.1011", "0.5", "7"]), min_size=1, max_size=5),
    st.sampled_from(["x > 0", "x >= 0", "x < 0", "x<=0", "not x < 0"]),
    st.integers(0, 5),
)
def test_budget_selects_strictest_threshold_within_limit(values, condition, budget):
    gates = [{"if": condition, "then": "human_review_required"}]
    policy = {"name": "p", "variables": {"x": {"type": "number"}}, "gates": gates}
    tracks = [vfr.record({"readings": {"x": Decimal(value)}}, policy=policy) for value in values]
    result = vfr.replay(tracks, budget=budget)
    assert result.replayed == vfr.replay(tracks, threshold=result.budget.threshold).replayed
    sorted_values = sorted(map(Decimal, values), reverse=condition not in ("x < 0", "x<=0"))
    possible_loads = [
        n
        for n in range(len(sorted_values) + 1)
        if n in (0, len(sorted_values)) or sorted_values[n - 1] != sorted_values[n]
    ]
    assert result.after.review_load == max(n for n in possible_loads if n <= budget)
