"""Cut-offs in the policy: scores are input, and answers are derived from them."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, make_metric_policy, replace_once, run_cli, write_file

import vfr

LOGS = ROOT / "tests" / "fixtures" / "eval-logs"
SCORES = "fact,grounded,human\nf1,0.7,yes\nf2,0.2,yes\n"


@pytest.fixture
def record_answers(tmp_path):
    def record_answers(*options, answers=None, **variable):
        policy = write_file(tmp_path / "policy.json", make_metric_policy(threshold=0.2, **variable))
        answers = answers or write_file(tmp_path / "scores.csv", SCORES)
        output_options = ("-o", tmp_path / "track.ttl", "--format", "json")
        return run_cli("record", "--answers", answers, "--policy", policy, *output_options, *options)

    return record_answers


@pytest.fixture
def verify_track(tmp_path):
    arguments = (tmp_path / "track.ttl", "--policy", tmp_path / "policy.json", "--strict", "--format", "json")
    return lambda: run_cli("verify", *arguments)


def get_disagreement(result):
    return result.json["runs"][0]["readings"]["disagreement"]["value"]


@pytest.mark.parametrize("options", [(), ("--cutoff", "grounded=0.70")])
def test_policy_cutoff_is_applied_and_verified(record_answers, verify_track, options):
    result = record_answers(*options, cutoffs={"grounded": 0.7})
    assert (result.exit_code, get_disagreement(result)) == (4, "1/4")
    assert (verify_track().exit_code, verify_track().json["not_checked"]) == (0, [])


def test_cutoff_option_conflicting_with_policy_is_rejected(record_answers, tmp_path):
    result = record_answers("--cutoff", "grounded=0", cutoffs={"grounded": 0.7})
    assert result.exit_code == 2
    assert "the policy's is 0.7" in result.stderr
    assert not (tmp_path / "track.ttl").exists()


@pytest.mark.parametrize("variable", [{}, {"cutoffs": {"another": 1}}])
def test_cutoff_missing_from_policy_is_reported_as_not_checked(record_answers, verify_track, variable):
    assert record_answers("--cutoff", "grounded=0", **variable).exit_code == 0
    (unchecked_message,) = verify_track().json["not_checked"]
    assert (verify_track().exit_code, unchecked_message.rpartition(" ")[2]) == (3, "grounded=0")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[[0.7,null],[0.2,null]]", "[[0.7,null],[0.9,null]]"),
        ("[[0.7,null],[0.2,null]]", "[[null,null],[null,null]]"),
        ("[[true,true],[false,true]]", "[[true,true],[true,true]]"),
        ("vfr:scoreMatrix", r'vfr:runCutoffs "{\"grounded\":0}" ; vfr:scoreMatrix'),
    ],
)
def test_verify_fails_when_answers_do_not_match_scores(record_answers, verify_track, tmp_path, old, new):
    record_answers(cutoffs={"grounded": 0.7})
    write_file(tmp_path / "track.ttl", replace_once((tmp_path / "track.ttl").read_text(), old, new))
    assert verify_track().exit_code == 1


def test_policy_cutoff_overrides_tool_verdict_in_python_api():
    answers = vfr.read_answers(LOGS / "promptfoo-panel.json", checkers=["judge-a"])
    assert answers.answers == ((True,), (True,))
    run = {"readings": {"disagreement": answers}}
    assert vfr.record(run, policy=make_metric_policy(cutoffs={"judge-a": 0.95})).clearance == "wait"
    assert vfr.record(run, policy=make_metric_policy(cutoffs={"judge-a": 0.9})).clearance == "proceed"


def test_policy_cutoff_applies_to_inspect_grades(record_answers):
    result = record_answers(answers=LOGS / "inspect-panel.eval", cutoffs={"model_graded_qa1": 0})
    assert get_disagreement(result) == "1/3"


def compute_disagreement(cutoffs, /, **entry):
    run = {"readings": {"disagreement": {"checkers": ["a"], **entry}}}
    return vfr.record(run, policy=make_metric_policy(cutoffs=cutoffs)).decision.known.get("disagreement")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"answers": [[True]]}, None),
        ({"answers": [[True], [None]], "scores": [[None], [1]]}, None),
        ({"answers": [[False]]}, 1),
        ({"answers": [["absent"]], "scores": [[1]]}, None),
        ({"answers": [[True]], "scores": [[0.4]]}, 1),
    ],
)
def test_agreement_cannot_bypass_cutoff(entry, expected):
    assert compute_disagreement({"a": 0.5}, **entry) == expected


TENTHS = st.integers(-20, 20).map(lambda number: number / 10)


@given(st.lists(TENTHS, min_size=1, max_size=6), TENTHS)
def test_value_is_fraction_of_scores_below_cutoff(scores, cutoff):
    value = compute_disagreement(
        {"a": cutoff}, answers=[[None]] * len(scores), scores=[[score] for score in scores]
    )
    assert value == Fraction(sum(score < cutoff for score in scores), len(scores))


@pytest.mark.parametrize(
    ("cutoffs", "entry", "message"),
    [
        ({"a": 0.5}, {"cutoffs": {"a": 0}}, "the policy's is 0.5"),
        ({"A": 0.5}, {}, "the policy's cut-off is for 'A'"),
        ({"a": "high"}, {}, "must be a number"),
        (None, {"cutoffs": {"b": 0}}, "none of its checkers"),
        (None, {"scores": [[1, 2]]}, "must have the shape of the answers"),
    ],
)
def test_inconsistent_cutoffs_and_scores_are_rejected(cutoffs, entry, message):
    with pytest.raises(vfr.InputError, match=message):
        compute_disagreement(cutoffs, answers=[[True]], **entry)


def test_cutoff_for_unlisted_checker_is_rejected():
    with pytest.raises(vfr.InputError, match=r"cutoffs\.b: is not one of"):
        vfr.load_policy(make_metric_policy(checkers=["a"], cutoffs={"b": 1}))


def test_policy_digest_changes_only_with_cutoff_values():
    def compute_digest(**variable):
        return vfr.load_policy(make_metric_policy(**variable)).digest

    assert (
        compute_digest()
        == compute_digest(cutoffs={})
        == "sha256:f32be72548cee7144326e54cda8eab7df73dcc828e11389719bde1463e283c03"
    )
    assert compute_digest(cutoffs={"a": 1, "b": 0}) == compute_digest(cutoffs={"b": 0.0, "a": 1})
    assert len({compute_digest(), compute_digest(cutoffs={"a": 0}), compute_digest(cutoffs={"a": 1})}) == 3


def test_other_policy_cutoffs_apply_to_recorded_scores():
    run = {"readings": {"disagreement": {"answers": [[None]], "checkers": ["a"], "scores": [[0.6]]}}}
    track = vfr.record(run, policy=make_metric_policy(cutoffs={"a": 0.5}))
    stricter_policy = vfr.load_policy(make_metric_policy(cutoffs={"a": 0.7}))
    assert (track.clearance, track.decide_without_events(stricter_policy).clearance) == ("proceed", "wait")
