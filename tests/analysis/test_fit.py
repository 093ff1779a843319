"""`vfr fit`, from Tracks to the new policy's file. All runs are made up."""

import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from formats.samples import SAMPLES, make_sample
from judges import START, Judges
from support import ROOT, make_metric_policy, parse_matrix, replace_once, run_cli, write_file

import vfr
from vfr.analysis.arguments import parse_percentage
from vfr.analysis.fitting.policy_text import PolicyChange, render_policy_text
from vfr.analysis.metrics.gates import find_gate_warnings

PROMISE = {"max_wrongful": "20%", "confidence": "80%"}
FLAGS = ("--max-wrongful", "20%", "--confidence", "80%")
POLICY_SOURCE = """\
# Who may change this: finance.
op:
  name: refunds  # as in the wiki
  version: 3
  effective_from: 2025-06-01

  variables:
    # Three judges.
    disagreement: {metric: dissent-fraction}
    amount: {type: number}
  gates:
    - if: amount > 900   # by law
      then: stop
    - if: disagreement > 0.25 and amount >= 10
      then: expert_review_required
  # The end.
"""


def record_runs(runs, policy=None):
    policy = vfr.load_policy(policy or make_metric_policy())
    return [vfr.record(run, policy=policy) for run in runs]


def make_run(id, answers, checkers=("a", "b"), **extra_fields):
    reading = {"answers": parse_matrix(answers), "checkers": checkers}
    return {"id": id, "started": START, "readings": {"disagreement": reading}, **extra_fields}


def make_minimal_runs(good_answers="TT", bad_answers=("FF",) * 8, **extra_fields):
    """Return one good run, the 8 bad runs that a 20% bound at 80% confidence requires, and their labels."""
    runs = [
        make_run("good", good_answers, **extra_fields),
        *(make_run(f"bad-{n}", answers, **extra_fields) for n, answers in enumerate(bad_answers)),
    ]
    return runs, {run["id"]: run["id"] == "good" for run in runs}


def fit_runs(runs, truth, policy=None, **options):
    policy = policy or make_metric_policy()
    return vfr.fit(record_runs(runs, policy), policy=policy, truth=truth, **PROMISE | options)


def write_truth_file(truth):
    rows = "".join(f"{id},{label}\n" for id, label in truth.items())
    return write_file(Path("truth.csv"), f"run,should_proceed\n{rows}")


@pytest.fixture(scope="module")
def refunds_fit(tmp_path_factory):
    """A policy with several gates, runs of two facts with some absent answers, and their fit."""
    directory, random = tmp_path_factory.mktemp("refunds"), Random(1)
    policy = write_file(directory / "policy.yaml", POLICY_SOURCE)
    runs, truth = Judges([0.05, 0.2, 0.3], abstention_rate=0.1, fact_count=2).generate_runs(
        random, good=40, bad=50
    )
    for run in runs:
        run["readings"]["amount"] = random.choice([5, 950, *[100] * 20])
    for run in runs[::15]:
        run["readings"]["disagreement"]["answers"][0][0] = "absent"
    vfr.record_many(runs, policy=policy, to=directory / "tracks")
    result = vfr.fit(directory / "tracks", policy=policy, truth=truth, to=directory / "new.yaml", **PROMISE)
    return directory, runs, truth, result


def test_reported_rates_match_calibration_of_written_policy(refunds_fit):
    directory, _, truth, result = refunds_fit
    assert vfr.load_policy(directory / "new.yaml") == result.policy
    for reported_rates, policy in ((result.before, "policy.yaml"), (result.after, "new.yaml")):
        calibration = vfr.calibrate(directory / "tracks", truth=truth, what_if=directory / policy)
        assert (reported_rates.all, reported_rates.good) == (
            (calibration.proceeded, 90),
            (40 - calibration.wrongly_held, 40),
        )
        assert reported_rates.bad.hits <= calibration.wrongful
    assert result.wrongful.hits == result.after.bad.hits > 0
    assert (
        result.wrongful.compute_upper_limit(0.2) <= 0.2
        and result.wrongful.total < result.after.bad.total < 50
    )
    assert result.checkers[0][:2] == ("judge-1", 100)
    assert find_gate_warnings(result.policy) == []


def test_fit_preserves_unrelated_policy_lines(refunds_fit):
    directory, *_, result = refunds_fit
    new_lines = (directory / "new.yaml").read_text().splitlines()
    assert [line.split(":")[0].strip() for line in POLICY_SOURCE.splitlines() if line not in new_lines] == [
        "version",
        "disagreement",
        "- if",
    ]
    assert f"    - if: disagreement > {result.threshold} and amount >= 10" in new_lines
    assert any(line.strip().startswith("judge-1: {disagree: 100, cannot_tell: ") for line in new_lines)
    promise = result.policy.promise
    assert (result.policy.version, promise.max_wrongful, promise.confidence) == (
        "3-fit.1",
        Decimal("0.2"),
        Decimal("0.8"),
    )


def test_fitted_policy_can_be_pinned_with_original_and_refitted(refunds_fit):
    directory, runs, truth, _ = refunds_fit
    pins, later_run = [directory / "new.yaml", directory / "policy.yaml"], runs[0] | {"id": "later"}
    tracks = [directory / "tracks", *record_runs([later_run], directory / "new.yaml")]
    refit = vfr.fit(tracks, policy=pins, truth=truth, effective_from="2026-06-01", seed=1, **PROMISE)
    assert refit.verification.verdict == "verified"
    assert (refit.policy.version, refit.policy.effective_from.month) == ("3-fit.2", 6)
    with pytest.raises(vfr.InputError, match="effective_from"):
        fit_runs(*make_minimal_runs(), effective_from=START)
    assert refit.text.count("promise:") == refit.text.count("weights:") == 1 and "# The end." in refit.text


def test_cli_output_is_independent_of_file_order(refunds_fit):
    directory, _, truth, result = refunds_fit
    files = sorted((directory / "tracks").glob("*.ttl"), reverse=True)
    arguments = (
        "--policy",
        directory / "policy.yaml",
        "--truth",
        write_truth_file(truth | {"lost": False}),
        *FLAGS,
    )
    cli_result = run_cli("fit", *files, files[0], *arguments, "-o", "new.yaml", "--format", "json")
    assert (cli_result.exit_code, Path("new.yaml").read_text()) == (0, result.text)
    assert (cli_result.json["threshold"], cli_result.json["no_track"]) == (str(result.threshold), ["lost"])
    assert run_cli("fit", *files, *arguments, "-o", "new.yaml", "--seed", 1).exit_code == 2
    assert Path("new.yaml").read_text() == result.text


def test_uninformative_checker_is_dropped():
    runs, truth = Judges([0.02, 0.1, 0.1]).generate_runs(Random(0), good=40, bad=110)
    names = ["judge-1", "judge-2", "judge-3", "yes-man"]
    for run in runs:
        reading = run["readings"]["disagreement"]
        reading |= {"checkers": names, "answers": [[*reading["answers"][0], True]]}
    result = fit_runs(runs, truth, make_metric_policy(checkers=names))
    assert "yes-man" in result.not_needed and "judge-1" not in result.not_needed
    weighted_columns = [column for column, name in enumerate(names) if name not in result.not_needed]
    for run in runs:
        (row,) = run["readings"]["disagreement"]["answers"]
        answers = {
            "checkers": [names[column] for column in weighted_columns],
            "answers": [[row[i] for i in weighted_columns]],
        }
        run["readings"]["disagreement"] = answers
    assert sum(map(bool, record_runs(runs, result.policy))) == result.after.all.hits > 30


def test_excluded_or_inactive_checker_gets_no_weight():
    runs, truth = make_minimal_runs()
    assert fit_runs(runs, truth, without="b").not_needed == ["b"]
    assert not fit_runs(runs, truth, without=["a", "b"])
    with pytest.raises(vfr.InputError, match="'c'"):
        fit_runs(runs, truth, without="c")
    single_checker_policy = make_metric_policy(checkers=["a"]) | {"version": "2"}
    assert vfr.fit(
        record_runs(runs), policy=[single_checker_policy, make_metric_policy()], truth=truth, **PROMISE
    ).not_needed == ["b"]
    old_runs = [make_run(f"old-{n}", "TT") for n in range(52)]
    new_runs = [make_run(f"new-{n}", "T", ["a"], started=START + timedelta(1)) for n in range(50)]
    assert fit_runs([*runs, *old_runs, *new_runs], truth).not_needed == ["b"]


def test_fitted_policy_accepts_runs_with_unnamed_checkers():
    runs, truth = make_minimal_runs(checkers=())
    policy = fit_runs(runs, truth, without="checker-1").policy
    assert [
        bool(track) for track in record_runs([make_run("a", "FT", ()), make_run("b", "TF", ())], policy)
    ] == [
        True,
        False,
    ]
    with pytest.raises(vfr.InputError, match="add `checkers`"):
        record_runs([make_run("c", "T", ())], policy)


@pytest.mark.parametrize("condition", ["disagreement > 0.25", "disagreement >= 1", "not disagreement <= 0"])
def test_run_tied_with_bounding_score_is_held(condition):
    runs, truth = make_minimal_runs(bad_answers=["TF", *["FF"] * 7])
    policy = make_metric_policy() | {"gates": [{"if": condition, "then": "stop"}]}
    result = fit_runs(
        [*runs, make_run("tied", "TF"), make_run("under", "T_")], truth | {"tied": True}, policy
    )
    assert result.after == ((1, 2), (0, 8), (1, 11))
    assert [
        bool(track) for track in record_runs([make_run("a", "TT"), make_run("b", "TF")], result.policy)
    ] == [
        True,
        False,
    ]


def test_threshold_clears_no_bad_run_unnecessarily():
    result = fit_runs(*make_minimal_runs(bad_answers=["TF", *["FF"] * 29]))
    assert (result.after.good, result.after.all.hits) == ((1, 1), 1)


def test_small_sample_writes_no_policy_and_reports_missing_count():
    runs, truth = make_minimal_runs()
    vfr.record_many(runs, policy=(policy := write_file(Path("p.json"), make_metric_policy())), to="tracks/")
    arguments = ("tracks", "--policy", policy, *FLAGS, "-o", "new.json", "--truth")
    partial_truth = write_truth_file(dict(list(truth.items())[:-3]))
    exit_code, stdout, _ = run_cli("fit", *arguments, partial_truth)
    assert exit_code == 3 and "3 more runs" in stdout and not Path("new.json").exists()
    assert (
        run_cli("fit", *arguments, write_truth_file({id: False for id in truth if id != "good"})).exit_code
        == 3
    )
    assert run_cli("fit", *arguments, write_truth_file(truth)).exit_code == 0
    assert vfr.load_policy("new.json").promise


def test_unsatisfiable_bound_reports_whether_more_labels_would_help():
    infeasible_fit = fit_runs(*make_minimal_runs(bad_answers=["TT"] * 4 + ["FF"] * 4))
    assert (bool(infeasible_fit), infeasible_fit.more_needed) == (False, None)
    small_sample_fit = fit_runs(*make_minimal_runs(bad_answers=["TT"] + ["FF"] * 7))
    assert not small_sample_fit and small_sample_fit.more_needed > 0
    required_count = 8 + small_sample_fit.more_needed
    assert fit_runs(
        *make_minimal_runs(
            bad_answers=["TT"] * (required_count // 8) + ["FF"] * (required_count - required_count // 8)
        )
    )
    assert not fit_runs(*make_minimal_runs(good_answers="FF"))


def test_bound_covers_all_gates_of_policy():
    def fit_with_amounts(bad_answers, bad_amount, *gates):
        runs, truth = make_minimal_runs(bad_answers=[bad_answers] * 8)
        for run in runs:
            run["readings"]["amount"] = 50 if truth[run["id"]] else bad_amount
        policy = make_metric_policy() | {"gates": [{"if": gate, "then": "stop"} for gate in gates]}
        policy["variables"]["amount"] = {"type": "number"}
        return fit_runs(runs, truth, policy)

    assert fit_with_amounts("TT", 999, "disagreement > 0.25", "amount > 900").wrongful == (0, 8)
    assert not fit_with_amounts("TT", 50, "disagreement > 0.25", "amount > 900")
    assert fit_with_amounts("FF", 50, "disagreement > 0.25 and amount > 10").wrongful == (0, 8)
    assert not fit_with_amounts("FF", 5, "disagreement > 0.25 and amount > 10")


def test_runs_held_for_absent_answers_are_excluded_from_bound():
    result = fit_runs(*make_minimal_runs(bad_answers=["FF"] * 4 + ["??"] * 4))
    assert not result and result.more_needed >= 4


def test_duplicate_and_superseded_runs_count_once():
    runs, truth = make_minimal_runs(bad_answers=["FF"] * 7)
    duplicate_run = runs[1] | {"started": START + timedelta(1)}
    retries = [make_run("again", "FF", supersedes="bad-2"), make_run("and-again", "FF", supersedes="again")]
    result = fit_runs([*runs, duplicate_run, *retries], truth | {"again": False, "and-again": False})
    assert (bool(result), result.runs, result.duplicate_count, result.more_needed) == (False, 8, 3, 1)


def test_fit_writes_no_policy_when_track_fails_verification():
    runs, truth = make_minimal_runs(bad_answers=["FF"] * 9)
    policy = write_file(Path("p.json"), make_metric_policy())
    vfr.record_many(runs, policy=policy, to="tracks/")
    track = next(Path("tracks").glob("bad-0*"))
    write_file(track, replace_once(track.read_text(), "[[false,false]]", "[[true,true]]"))
    assert (
        run_cli(
            "fit", "tracks", "--policy", policy, "--truth", write_truth_file(truth), *FLAGS, "-o", "new"
        ).exit_code
        == 1
    )
    assert not Path("new").exists()


def test_fit_selects_op_gate_and_period():
    tiered_policy = make_metric_policy()
    tiered_policy["gates"].append({"if": "disagreement > 0.9", "then": "stop"})
    other_policy, (runs, truth) = make_metric_policy() | {"name": "other"}, make_minimal_runs()
    arguments = {"policy": [other_policy, tiered_policy], "truth": truth | {"x": False}, **PROMISE}
    tracks = [*record_runs(runs, tiered_policy), *record_runs([make_run("x", "TT")], other_policy)]
    for options, hint in (({}, "`op=`"), ({"op": "panel"}, "`gate=`")):
        with pytest.raises(vfr.InputError, match=hint):
            vfr.fit(tracks, **arguments, **options)
    result = vfr.fit(tracks, **arguments, op="panel", gate="GATE-01")
    assert (result.runs, result.other_gates) == (9, ["GATE-02"])
    assert result.policy.gates[1].when == "disagreement > 0.9"
    assert vfr.fit(tracks, **arguments, op="panel", gate="GATE-01", since="2026-01-02").runs == 0


@pytest.mark.parametrize("condition", ["disagreement < 0.2", "not disagreement > 0.2", "disagreement != 0"])
def test_gate_without_upper_limit_is_rejected(condition):
    with pytest.raises(vfr.InputError, match="threshold to fit"):
        fit_runs(*make_minimal_runs(), make_metric_policy() | {"gates": [{"if": condition, "then": "stop"}]})


@pytest.mark.parametrize(
    "value", ["2.5%", " 2.5 % ", "2,5%", "0.025", "0,025", ".025", "2.5 percent", 0.025, "2.5\uff05"]
)
def test_parse_percentage_accepts_common_formats(value):
    assert parse_percentage(value, "confidence") == Decimal("0.025")


@pytest.mark.parametrize("value", ["10", "1", "0", "0%", "100%", "-5%", "ten", "", "nan", "1,000%", "5%%"])
def test_ambiguous_or_invalid_percentage_is_rejected(value):
    exit_code, _, stderr = run_cli(
        "fit", "t", "--policy", "p", "--truth", "c", "--max-wrongful", value, "-o", "new"
    )
    assert exit_code == 2 and "--max-wrongful" in stderr


@pytest.mark.parametrize(
    ("source", "keeps_comments"),
    [
        ("# c\r\nname: a\r\nvariables:\r\n  d:\r\n    metric: dissent-fraction\r\ngates: []", True),
        ("name: a # c\nvariables: {d: {metric: dissent-fraction}}\ngates: []\n", True),
        (
            "---\nname: >-\n  a\n# c\nvariables:\n    'd': {metric: dissent-fraction, }\ngates: []\n...\n",
            True,
        ),
        ("name: a # c\nvariables:\n  d: &m {metric: dissent-fraction}\n  e: *m\ngates: []\n", False),
        ('{"name": "1e3", "variables": {"d": {"metric": "dissent-fraction"}}, "gates": []}', False),
    ],
)
def test_policy_changes_apply_to_any_yaml_layout(source, keeps_comments):
    policy = vfr.load_policy(write_file(Path("old.yaml"), source))
    names = ["no", "1e3", "a: b #c", "TRUE", "é\u2028", "x" * 200]
    weights = {name: {"disagree": 2, "cannot_tell": 1} for name in names}
    changes = [
        PolicyChange((), "version", "2", "name"),
        PolicyChange(("variables", "d"), "metric", "weighted-dissent", "metric"),
        PolicyChange(("variables", "d"), "weights", weights, "metric"),
    ]
    weighted_variable = {"metric": "weighted-dissent", "weights": weights}
    expected_policy = policy.replace(version="2", variables=policy.variables | {"d": weighted_variable})
    for name in ("new.yaml", "new.json"):
        text = render_policy_text(policy, source, changes, as_json=name == "new.json")
        assert vfr.load_policy(write_file(Path(name), text)) == expected_policy
    assert ("# c" in Path("new.yaml").read_text()) == keeps_comments


def test_rendered_policy_round_trips_all_settings():
    rules = {"by": "person", "count": 2, "role": "finance", "signed": True, "within": "2d", "may_edit": True}
    review_policy = make_metric_policy() | {"obligations": {"sign_off": rules}, "spot_checks": {"rate": "2%"}}
    samples = (make_sample(name)[0] for name in SAMPLES)
    for policy in map(vfr.load_policy, [review_policy, *samples, *ROOT.glob("examples/**/policy.yaml")]):
        for name in ("new.yaml", "new.json"):
            text = render_policy_text(policy, None, [], as_json=name == "new.json")
            assert vfr.load_policy(write_file(Path(name), text)) == policy


def test_only_fit_requires_optional_extra():
    write_file(
        Path("p.json"),
        make_metric_policy("weighted-dissent", weights={"a": {"disagree": 1, "cannot_tell": 1}}),
    )
    script = """
import sys
sys.modules.update(scipy=None, numpy=None, sklearn=None)
import vfr
from vfr.analysis.metrics.gates import find_gate_warnings
from vfr.cli import main
track = vfr.record({"readings": {"disagreement": {"answers": [[True]]}}}, policy="p.json", ledger="l")
assert vfr.verify("l") and vfr.calibrate("l", truth="reviews").runs == 1
main("fit l --policy p.json --truth reviews --max-wrongful 10% -o new".split())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 2 and "extra `fit`" in result.stderr
