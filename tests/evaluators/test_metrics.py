"""The values of the three unweighted metrics, and the causes of an unknown reading."""

from decimal import Decimal
from fractions import Fraction

import pytest
from support import get_public_file, make_metric_policy, parse_matrix, run_cli

import vfr

METRICS = ("dissent-fraction", "strict-quorum-undecodable", "erasure-aware-undecodable")


def record_answers(answers, policy=None, **extra_fields):
    run = {"readings": {"disagreement": {"answers": parse_matrix(answers), **extra_fields}}}
    return vfr.record(run, policy=policy or make_metric_policy())


@pytest.mark.parametrize(
    ("answers", "values"),
    [
        ("TTF", "1/3 0 0"),
        ("TF_", "2/3 1 1"),
        ("FF_", "1 0 0"),
        ("T__", "2/3 1 0"),
        ("___", "1 1 1"),
        ("TTT TTT TTT TTF TF_ T__ F__ TFF", "5/12 3/8 1/8"),
        ("TTT TTT TTT TTF TT_ TF_ F_T T__", "1/3 3/8 1/4"),
    ],
)
def test_metrics_match_reference_values(answers, values):
    for metric, value in zip(METRICS, map(Fraction, values.split()), strict=True):
        track = record_answers(answers, make_metric_policy(metric))
        assert track.decision.readings["disagreement"].value == value
        assert track.clearance == ("wait" if value > Fraction(1, 4) else "proceed")
        assert vfr.verify(track)


def test_ratio_is_compared_exactly_with_threshold():
    assert (
        record_answers("TTF", make_metric_policy(threshold="0.33333333333333333333333333333333")).clearance
        == "wait"
    )
    assert (
        record_answers("TTF", make_metric_policy(threshold="0.33333333333333333333333333333334")).clearance
        == "proceed"
    )


@pytest.mark.parametrize(
    ("answers", "policy", "extra_fields", "expected_message"),
    [
        ("TT?", make_metric_policy(), {}, "absent"),
        ("", make_metric_policy(), {}, "no facts"),
        ("TTTT", make_metric_policy("strict-quorum-undecodable"), {}, "inadmissible"),
        ("TT", make_metric_policy(checkers=["a", "b", "c"]), {"checkers": ["a", "b"]}, "absent"),
        ("TTT", make_metric_policy(), {"call": {"service": "s", "status": 503}}, "call failed"),
    ],
)
def test_unknown_reading_fires_gate(answers, policy, extra_fields, expected_message):
    track = record_answers(answers, policy, **extra_fields)
    assert expected_message in track.decision.readings["disagreement"].unknown
    assert [gate.outcome for gate in track.decision.gates] == ["cantTell"]
    assert track.clearance == "wait"
    assert vfr.verify(track, policy=policy)


def test_empty_matrix_scores_zero_with_allow_empty():
    track = record_answers("", make_metric_policy(allow_empty=True))
    assert (track.decision.readings["disagreement"].value, track.clearance) == (0, "proceed")
    assert "earl:inapplicable" in track.turtle


def test_unlisted_checker_is_rejected():
    with pytest.raises(vfr.InputError, match="does not list the checker 'z'"):
        record_answers("TFT", make_metric_policy(checkers=["a", "b"]), checkers=["a", "b", "z"])


@pytest.mark.parametrize(
    ("supplied_value", "threshold", "is_accepted"),
    [
        (1 / 3, "0.25", True),
        (Decimal("0.333"), "0.25", True),
        (Decimal("0.33"), "0.25", False),
        (Decimal("0.334"), "0.25", False),
        (Decimal("0.333"), "0.333", False),
        (True, "0.25", False),
    ],
)
def test_supplied_value_may_be_rounded_unless_gate_outcome_changes(supplied_value, threshold, is_accepted):
    track = record_answers("TTF", make_metric_policy(threshold=threshold), value=supplied_value)
    assert [finding.rule for finding in vfr.verify(track).findings] == ([] if is_accepted else ["READ-03"])


def test_llmbar_answers_are_recorded_verified_and_queried(tmp_path):
    policy, answers = get_public_file("examples/judges.yaml"), get_public_file("data/llmbar/answers.csv")
    result = run_cli("record", "--policy", policy, "--answers", answers)
    assert result.exit_code == 4
    assert "disagreement = 7/10" in result.stderr
    assert result.stdout.count("earl:outcome earl:cantTell") == 147
    (tmp_path / "track.ttl").write_text(result.stdout)
    assert run_cli("verify", "track.ttl", "--policy", policy).exit_code == 0
    bindings = run_cli("query", "track.ttl", "--format", "json", "-q", ABSTENTIONS_QUERY).json["results"][
        "bindings"
    ]
    abstentions_by_judge = {row["judge"]["value"]: int(row["n"]["value"]) for row in bindings}
    header, *rows = (line.split(",") for line in answers.read_text().splitlines())
    assert abstentions_by_judge == {
        judge: [row[column] for row in rows].count("cannot tell")
        for column, judge in enumerate(header)
        if column
    }


ABSTENTIONS_QUERY = """SELECT ?judge (COUNT(*) AS ?n) WHERE {
    ?answer a vfr:Answer ; earl:assertedBy/rdfs:label ?judge ; earl:result/earl:outcome earl:cantTell
} GROUP BY ?judge"""
