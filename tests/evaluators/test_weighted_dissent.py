"""`weighted-dissent`, from the policy to the report. All answers are made up."""

from decimal import Decimal
from fractions import Fraction
from itertools import product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutants import generate_mutants
from support import make_metric_policy, parse_matrix, replace_once, run_cli, write_file

import vfr
from vfr.analysis.metrics.gates import find_gate_warnings

WEIGHTED_DISSENT = "weighted-dissent"
WEIGHTS = {"model-a": {"disagree": 3, "cannot_tell": 1}, "model-b": {"disagree": 1, "cannot_tell": 0.5}}
POLICY = make_metric_policy(WEIGHTED_DISSENT, weights=WEIGHTS)


def make_run(answers, checkers="model-a model-b", id="r1", **extra_fields):
    reading = {"answers": parse_matrix(answers), "checkers": checkers.split(), **extra_fields}
    return {"id": id, "started": "2026-01-01T00:00:00Z", "readings": {"disagreement": reading}}


def compute_value(answers, checkers="model-a model-b", policy=POLICY, **extra_fields):
    return vfr.record(make_run(answers, checkers, **extra_fields), policy=policy).decision.known[
        "disagreement"
    ]


@st.composite
def generate_panels(draw):
    amounts = st.decimals(0, 9, places=2)
    pairs = draw(st.lists(st.tuples(amounts, amounts).map(sorted), min_size=1, max_size=4))
    pairs[0][1] += 1
    rows = st.text("TF_", min_size=len(pairs), max_size=len(pairs))
    return pairs, draw(st.lists(rows, min_size=1, max_size=3)), draw(st.permutations(range(len(pairs))))


@given(generate_panels())
def test_value_is_exact_for_any_column_order(panel):
    pairs, rows, order = panel
    weights = {
        f"c{index}": {"cannot_tell": cannot_tell, "disagree": disagree}
        for index, (cannot_tell, disagree) in enumerate(pairs)
    }
    total = sum(
        {"T": 0, "_": pair[0], "F": pair[1]}[cell]
        for row in rows
        for cell, pair in zip(row, pairs, strict=True)
    )
    shuffled_answers = " ".join("".join(row[index] for index in order) for row in rows)
    actual_value = compute_value(
        shuffled_answers,
        " ".join(f"c{index}" for index in order),
        make_metric_policy(WEIGHTED_DISSENT, weights=weights),
    )
    assert actual_value == Fraction(total) / Fraction(sum(disagree for _, disagree in pairs)) / len(rows)


def test_missing_answer_of_weighted_checker_makes_reading_unknown():
    for run in (make_run("T?"), make_run("T", "model-a"), make_run("TT", "model-a Model-B")):
        track = vfr.record(run, policy=POLICY)
        assert track.decision.readings["disagreement"].unknown.term == "AnswerIsAbsent"
        assert track.clearance == "wait"
        assert vfr.decide(vfr.load_policy(POLICY), vfr.Run.parse(run)).clearance == "wait"


def test_unweighted_checker_is_recorded_but_not_scored():
    checkers = "model-a model-c model-b"
    policy_with_checkers = make_metric_policy(
        WEIGHTED_DISSENT, weights=WEIGHTS, checkers=checkers.split(), cutoffs={"model-c": 0.5}
    )
    for policy in (POLICY, policy_with_checkers):
        values = {compute_value(answers, checkers, policy) for answers in ("FT_ TTT", "FF_ TFT", "F?_ T?T")}
        assert values == {compute_value("F_ TT", policy=policy)} == {Fraction(7, 16)}
    track = vfr.record(make_run("TFT", checkers), policy=POLICY)
    assert track.run.readings["disagreement"].answers == ((True, False, True),)


def test_cutoff_applies_to_correct_column_when_unweighted_checker_is_dropped():
    policy = make_metric_policy(WEIGHTED_DISSENT, weights=WEIGHTS, cutoffs={"model-b": 0.5})
    assert compute_value("TTT", "other model-b model-a", policy, scores=[[0.9, 0.1, None]]) == Fraction(1, 4)
    assert compute_value("TTT", "other model-b model-a", policy, scores=[[0.9, None, None]]) is None


def test_ambiguous_unnamed_columns_are_rejected():
    assert compute_value("F_ TT", "") == Fraction(7, 16)
    reversed_weights = dict(reversed(WEIGHTS.items()))
    for policy, answers in (
        (make_metric_policy(WEIGHTED_DISSENT, weights=reversed_weights), "F_"),
        (POLICY, "F_T"),
    ):
        with pytest.raises(vfr.InputError, match="add `checkers`"):
            compute_value(answers, "", policy)


@pytest.mark.parametrize(
    ("variable", "expected_location"),
    [
        ({}, "weights"),
        ({"weights": {}}, "weights"),
        ({"weights": {"a": {"disagree": 0, "cannot_tell": 0}}}, "weights"),
        ({"weights": {"a": {"disagree": 1, "cannot_tell": 2}}}, "weights.a.cannot_tell"),
        ({"weights": {"a": {"disagree": 1, "cannot_tell": -1}}}, "weights.a.cannot_tell"),
        ({"weights": {"a": {"disagree": 1}}}, "weights.a.cannot_tell"),
        ({"weights": {"a": {"disagree": 1e30, "cannot_tell": 0}}}, "weights.a.disagree"),
        ({"weights": WEIGHTS, "checkers": ["model-a"]}, "weights.model-b"),
        ({"weights": WEIGHTS, "metric": "dissent-fraction"}, "weights"),
    ],
)
def test_invalid_weights_are_rejected(variable, expected_location):
    with pytest.raises(vfr.InputError) as error_info:
        vfr.load_policy(make_metric_policy(**{"metric": WEIGHTED_DISSENT, **variable}))
    assert error_info.value.location == f"variables.disagreement.{expected_location}"


def test_modified_weight_or_value_fails_verification(tmp_path):
    turtle = vfr.record(make_run("F_ TT"), policy=POLICY).turtle
    assert vfr.verify(write_file(tmp_path / "true.ttl", turtle), policy=POLICY).verdict == "verified"
    changes = [
        (change, path)
        for change, path in generate_mutants(turtle, tmp_path)
        if "weights" in change[0] or "alue" in change[1]
    ]
    assert {"disagreeWeight", "cannotTellWeight", "value"} <= {change[1] for change, _ in changes}
    assert [change for change, path in changes if vfr.verify(path)] == []


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("cannotTellWeight 0.5", "cannotTellWeight 1.5", "TYPE-01"),
        ("cannotTellWeight 0.5", "cannotTellWeight -0.5", "TYPE-01"),
        ("vfr:checkerWeight", "vfr:other", "BIND-01"),
    ],
)
@pytest.mark.parametrize("engine", [None, pytest.param("pyshacl", marks=pytest.mark.slow)])
def test_shapes_reject_invalid_weights(tmp_path, engine, old, new, rule):
    turtle = vfr.record(make_run("F_ TT"), policy=POLICY).turtle
    assert vfr.verify(write_file(tmp_path / "true.ttl", turtle), engine=engine)
    findings = vfr.verify(
        write_file(tmp_path / "false.ttl", replace_once(turtle, old, new)), engine=engine
    ).findings
    assert rule in {finding.rule for finding in findings}


def test_track_verifies_after_erasure():
    vfr.record(
        make_run("F_T TTF", "model-a model-b other", facts=["secret", "two"]), policy=POLICY, ledger="ledger"
    )
    assert run_cli("erase", "ledger", "r1", "--by", "officer-1", "--reason", "Asked.").exit_code == 0
    verification = vfr.verify("ledger", policy=POLICY)
    assert (verification.verdict, verification.summary()["erased"]) == ("verified", 1)
    assert vfr.Ledger("ledger").status("r1").track.decision.known["disagreement"] == Fraction(7, 16)


def test_reach_sweep_and_metrics_take_weights_from_a_policy(tmp_path):
    path = write_file(tmp_path / "policy.json", make_metric_policy(WEIGHTED_DISSENT, 0.3, weights=WEIGHTS))
    probabilities = {"T": 0.72, "F": 0.08, "_": 0.2}
    values = {
        cells: compute_value(f"{cells[:2]} {cells[2:]}")
        for cells in map("".join, product(probabilities, repeat=4))
    }
    (reach,) = vfr.reach(WEIGHTED_DISSENT, policy=path, facts=2)
    assert list(reach.with_abstention.values) == sorted(set(values.values()))
    sweep_options = ("--facts", 2, "--p-abstain", 0.2, "--p-dissent", 0.1, "--format", "json")
    firing_rate = sum(
        prod(map(probabilities.get, cells)) for cells, score in values.items() if score > Decimal("0.3")
    )
    assert run_cli("sweep", "--policy", path, *sweep_options).json["firing_rate"][
        WEIGHTED_DISSENT
    ] == pytest.approx(firing_rate)
    scores = run_cli("metrics", "--matrix", "F_ TT", "--policy", path, "--format", "json").json
    assert (scores["threshold"], scores["metrics"][-1]["value"]) == ("0.3", "7/16")
    for command in (["metrics", "--matrix", "TF"], ["metrics", "reach"], ["sweep", "--grid", "0.1"]):
        assert WEIGHTED_DISSENT not in run_cli(*command).stdout
        assert run_cli(*command, "--metric", WEIGHTED_DISSENT).exit_code == 2
    assert find_gate_warnings(path) == []


def test_replay_and_trend_distinguish_weights():
    vfr.record(make_run("FT"), policy=make_metric_policy(threshold=0.5), to="plain.ttl")
    weighted_policy = make_metric_policy(WEIGHTED_DISSENT, 0.5, weights=WEIGHTS)
    vfr.record(make_run("FT", id="r2"), policy=weighted_policy, to="weighted.ttl")
    assert vfr.replay("plain.ttl", what_if=weighted_policy).changed == ["r1"]
    assert vfr.replay("weighted.ttl", metric="dissent-fraction").changed == ["r2"]
    assert vfr.replay("weighted.ttl", metric=WEIGHTED_DISSENT, threshold=0.75).changed == ["r2"]
    assert run_cli("replay", "plain.ttl", "--metric", WEIGHTED_DISSENT).exit_code == 2
    single_weight_policy = make_metric_policy(WEIGHTED_DISSENT, weights={"model-a": WEIGHTS["model-a"]})
    vfr.record(make_run("FT", id="r3"), policy=single_weight_policy, to="lone.ttl")
    assert len(vfr.trend(["weighted.ttl", "lone.ttl"], "disagreement").series) == 2


def test_story_and_report_show_weights(tmp_path):
    vfr.record(make_run("FTF", "model-a model-b other"), policy=POLICY, to="weighted.ttl")
    vfr.record(make_run("FT", id="r2"), policy=make_metric_policy(), to="plain.ttl")
    story = vfr.show("weighted.ttl")
    assert "model-a" in story.cause and "other" not in story.cause
    (weights,) = (table for table in story.tables if "cannot tell" in table.header)
    assert [[cell.text for cell in row] for row in weights.rows[:2]] == [
        ["model-a", "3", "1"],
        ["model-b", "1", "0.5"],
    ]
    for name, tracks in (("plain", ["plain.ttl"]), ("both", ["plain.ttl", "weighted.ttl"])):
        assert run_cli("report", *tracks, "-o", f"{name}.html").exit_code == 0
        assert (WEIGHTED_DISSENT in (tmp_path / f"{name}.html").read_text()) == (name == "both")
