"""`calibrate`: scoring the gates' decisions against truth labels."""

from math import comb
from statistics import correlation

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    POLICY,
    ROOT,
    get_public_file,
    make_example_run,
    make_metric_policy,
    parse_matrix,
    replace_once,
    run_cli,
    write_file,
)

import vfr
from vfr.analysis.binomial import Rate
from vfr.cli.analysis import format_rate
from vfr.files.documents import Document

COUNT_KEYS = ("runs", "proceeded", "wrongful", "wrongly_held")


def record_matrices(to=None, **matrices_by_id):
    runs = (
        {"id": id, "readings": {"disagreement": {"answers": parse_matrix(text)}}}
        for id, text in matrices_by_id.items()
    )
    return [vfr.record(run, policy=make_metric_policy(), to=to) for run in runs]


def load_example(name):
    path = ROOT / "examples" / name
    return Document(path.read_text("utf-8"), str(path)).load()


def test_calibrate_counts_errors_on_llmbar():
    answers, truth = get_public_file("data/llmbar/answers.csv"), get_public_file("data/llmbar/truth.csv")
    run_cli(
        "record",
        "--answers",
        answers,
        "--each-fact",
        "--policy",
        get_public_file("examples/judges.yaml"),
        "-o",
        "t/",
    )
    output = run_cli("calibrate", "t", "--truth", truth, "--format", "json").json
    assert [output[key] for key in COUNT_KEYS] == [100, 20, 0, 22]
    assert sum(checker["abstention"]["count"] for checker in output["checkers"]) == 147
    erasure_result = vfr.calibrate("t", truth=truth, metric="erasure-aware-undecodable")
    assert [getattr(erasure_result, key) for key in COUNT_KEYS] == [100, 96, 54, 0]
    assert (erasure_result.rates["wrongful"], erasure_result.rates["wrongly_held"]) == ((54, 58), (0, 42))


def test_unlabelled_runs_are_counted_and_listed(tmp_path):
    record_matrices(to="t/", a="TTT", b="TTT", c="TTF", d="TTT", e="FFF")
    truth = write_file(tmp_path / "truth.csv", "run,should_proceed\na,false\nb,\nc,true\nz,true\ne,false\n")
    output = run_cli("calibrate", "t", "--truth", truth, "--format", "json").json
    assert [output[key] for key in COUNT_KEYS] == [5, 3, 1, 1]
    assert (output["wrongful_runs"], output["no_truth"], output["no_track"]) == (["a"], ["b", "d"], ["z"])
    exit_code, stdout, _ = run_cli("calibrate", "t", "--truth", truth)
    assert exit_code == 0 and format_rate(Rate(1, 2)) in stdout and "b, d" in stdout
    assert (
        run_cli("calibrate", "t", "--truth", write_file(truth, "run,should_proceed\nA,true\n")).exit_code == 3
    )


def test_calibrate_accepts_what_if_options():
    tracks, truth = record_matrices(a="TTF", b="TFF"), {"a": False, "b": False}
    options = ({}, {"threshold": 0.5}, {"budget": 0}, {"what_if": make_metric_policy(threshold=0.4)})
    assert [
        vfr.calibrate(tracks, truth=truth, **what_if_options).wrongful for what_if_options in options
    ] == [0, 1, 2, 1]


def test_run_approved_by_reviewer_counts_as_held():
    result = vfr.calibrate(vfr.record(make_example_run(), policy=POLICY), truth={"batch-17": True})
    assert (result.proceeded, result.wrongly_held, result.rates["review_load"]) == (0, 1, (1, 1))


def test_tampered_track_is_excluded_and_duplicate_id_is_reported(tmp_path):
    valid_track, forged_track = record_matrices(a="TTT", b="FFF")
    for name, track in (("1", valid_track), ("2", record_matrices(a="TT")[0])):
        write_file(tmp_path / f"{name}.ttl", track.turtle)
    write_file(tmp_path / "3.ttl", replace_once(forged_track.turtle, "vfr:numerator 1", "vfr:numerator 0"))
    truth = write_file(tmp_path / "truth.csv", "run,should_proceed\na,no\nb,no\n")
    result = run_cli("calibrate", ".", "--truth", truth, "--format", "json")
    assert (result.exit_code, result.json["left_out"]) == (1, ["./3.ttl"])
    assert "3.ttl" in run_cli("calibrate", ".", "--truth", truth).stderr
    assert [result.json[key] for key in ("wrongful", "repeated_ids", "no_track")] == [2, ["a"], ["b"]]


def test_truth_table_accepts_spreadsheet_export(tmp_path):
    text = "\ufeffAudit\r\n\r\nNote;Should Proceed;RUN\r\nx;FALSE;a\r\n;;\r\n;Yes; b \r\n"
    result = vfr.calibrate(record_matrices(a="T", b="F"), truth=write_file(tmp_path / "truth.csv", text))
    assert (result.wrongful_runs, result.wrongly_held_runs) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("run,label\na,true", "expected the columns run and should_proceed"),
        ("run,should_proceed\na,maybe", "row 2, column should_proceed: 'maybe' is not true or false"),
        ("run,should_proceed\na,true\na,false", "row 3: repeats the run 'a' of row 2"),
        ("run,should_proceed\n,true", "has no run id"),
    ],
)
def test_invalid_truth_table_is_rejected(tmp_path, text, expected_message):
    exit_code, _, stderr = run_cli("calibrate", ".", "--truth", write_file(tmp_path / "truth.csv", text))
    assert exit_code == 2 and "truth.csv" in stderr and expected_message in stderr


def test_calibrate_scores_each_checker_and_pair():
    tracks = record_matrices(a="TTT", b="TT_", c="TF?", d="FF_", e="TTT TFT", f="FTT T__", g="___")
    truth = {"a": True, "b": False, "c": False, "d": False, "e": True, "f": True}
    result = vfr.calibrate(tracks, truth=truth)
    assert [voter[2:] for voter in result.checkers] == [
        ((3, 6), (2, 3), (1, 7), 0),
        ((3, 5), (1, 3), (2, 7), 0),
        ((2, 2), (0, 3), (4, 7), 1),
    ]
    first_pair, second_pair, _ = result.pairs
    assert first_pair[2:] == (5, 1, pytest.approx(correlation([0, 1, 1, 0, 0], [0, 1, 0, 0, 1])))
    assert second_pair.correlation is None


def test_findings_are_scored_by_prompt_version_and_seat(tmp_path):
    runs = [load_example(f"findings/{name}.yaml") for name in ("approve", "escalate", "approve", "approve")]
    for finding in runs[2]["readings"]["ruling"]["findings"]:
        finding["prompt_version"] = "2"
    runs[2]["readings"]["ruling"]["findings"][0]["text"] = "Yes."
    del runs[3]["readings"]["ruling"]["findings"][2]["prompt_version"]
    for id, run in zip("abcd", runs, strict=True):
        vfr.record(run | {"id": id}, policy=load_example("findings/policy.yaml"), to="t/")
    truth = write_file(tmp_path / "truth.csv", "run,should_proceed\na,true\nb,false\nc,true\nd,false\n")
    result = vfr.calibrate("t", truth=truth)
    assert (result.wrongful_runs, result.wrongly_held_runs) == (["d"], ["c"])
    assert result.prompts == [
        (("1",), (8, 8), (1, 2)),
        (("2",), (2, 3), (0, 1)),
        ((None,), (1, 1), (0, 0)),
        (("1", None), (0, 0), (1, 1)),
    ]
    assert [(seat.name, seat.accuracy, seat.no_answer) for seat in result.checkers[:2]] == [
        ("m1", (1, 3), 1),
        ("m2", (2, 4), 0),
    ]
    assert "1 + (none)" in run_cli("calibrate", "t", "--truth", truth).stdout
    output = run_cli("calibrate", "t", "--truth", truth, "--format", "json").json
    assert output["prompts"][0]["agreeing_panels"]["rate"] == 0.5


def test_reader_vote_combines_stance_and_action_answer():
    run = load_example("readers/allow.yaml")
    (reading,) = run["readings"].values()
    reading["stances"][0]["stance"], reading["actions"][1]["answer"] = "unsure", "no"
    result = vfr.calibrate(
        vfr.record(run, policy=load_example("readers/policy.yaml")), truth={run["id"]: True}
    )
    reader_rates = [(reader.accuracy, reader.abstention) for reader in result.checkers[:3]]
    assert reader_rates == [((0, 0), (1, 1)), ((0, 1), (0, 1)), ((1, 1), (0, 1))]


@given(st.integers(1, 200).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total))))
def test_each_interval_tail_has_probability_0_025(rate):
    (hits, total), (low, high) = rate, Rate(*rate).interval

    def compute_probability(counts, p):
        return sum(comb(total, k) * p**k * (1 - p) ** (total - k) for k in counts)

    assert compute_probability(range(hits, total + 1), low) == pytest.approx(0.025) if hits else low == 0
    assert compute_probability(range(hits + 1), high) == pytest.approx(0.025) if hits < total else high == 1


def test_interval_handles_empty_and_large_samples():
    assert Rate(0, 0).interval == (0, 1)
    assert Rate(0, 100_000).interval[1] == pytest.approx(1 - 0.025**1e-5)
    assert Rate(50_000, 100_000).interval[1] == pytest.approx(0.5031, abs=1e-5)
