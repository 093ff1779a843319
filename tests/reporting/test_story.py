"""The story of one run, as `vfr show` and the page render it."""

import json
import re
from pathlib import Path

import pytest
from gallery import make_panel_run
from stories import falsify_track, get_page_text, get_story_text, get_table_rows, record_run
from support import (
    POLICY,
    ROOT,
    make_example_run,
    make_metric_policy,
    make_open_run,
    run_cli,
    with_closing,
    write_file,
)

import vfr


def test_story_contains_decision_path_and_evidence():
    record_run(make_example_run())
    story = vfr.show("tracks", policy=POLICY)
    assert (story.run_id, story.verdict, story.outcome.tone) == ("batch-17", "verified", "good")
    (gate_path,) = story.path
    assert "1/3" in gate_path.readings[0].text and "GATE-02" in gate_path.gate.text
    assert [(review.tone, "reviewer-7" in review.text) for review in gate_path.reviews] == [("good", True)]
    (answers,) = (table for table in story.tables if table.layout == "heat map")
    tones = {row[0].text: [cell.tone for cell in row[1:]] for row in answers.rows}
    assert tones["the goods arrived"] == ["good", "doubt", "doubt"]
    assert ("disagreement", "1/3", "1/3", "yes") in get_table_rows(story, "value", "recorded")
    assert run_cli("show", "tracks", "--policy", POLICY)[:2] == (0, f"{story}\n")


REVIEW = make_example_run()["reviews"][0]


@pytest.mark.parametrize(
    ("run", "exit_code", "expected_outcome", "reviews"),
    [
        (make_open_run(), 0, ("waiting", "wait"), [["wait"]]),
        (make_open_run({"personal_data": True}), 0, ("stopped", "bad"), [["wait"], ["wait"]]),
        (make_open_run({"confidence": 7}), 0, ("waiting", "wait"), [["wait"], ["wait"]]),
        (make_open_run(guards={}), 0, ("stopped", "bad"), [["wait"], []]),
        (make_open_run(outcome="noOp", reason="Too late."), 0, ("withheld", "quiet"), [["quiet"]]),
        (make_example_run(reviews=None), 1, ("went out", "bad"), [["bad"]]),
        (make_example_run(reviews=[REVIEW | {"approved": False}]), 1, ("went out", "bad"), [["bad"]]),
        (
            make_open_run(reviews=[REVIEW | {"software": True, "on_behalf_of": "ops"}]),
            1,
            ("waiting", "wait"),
            [["bad", "wait"]],
        ),
    ],
)
def test_terminal_and_page_render_same_story_for_each_outcome(run, exit_code, expected_outcome, reviews):
    record_run(run)
    story, result = vfr.show("tracks"), run_cli("show", "tracks")
    assert (
        result.exit_code
        == run_cli("report", "tracks").exit_code
        == run_cli("verify", "tracks").exit_code
        == exit_code
    )
    assert story.outcome[:2] == expected_outcome
    assert [[review.tone for review in gate_path.reviews] for gate_path in story.path] == reviews
    for output in (" ".join(result.stdout.split()), get_page_text(Path("report.html").read_text())):
        assert [text for text in get_story_text(story) if text not in output] == []
    assert run_cli("show", "tracks", "--format", "json").json["run"]["sentences"] == story.sentences


def test_a_gate_that_could_not_be_evaluated_is_marked():
    story = vfr.show(vfr.record(make_open_run({"confidence": 7}), policy=POLICY))
    assert [gate_path.gate.tone for gate_path in story.path] == ["doubt", ""]
    assert story.path[0].readings[0].tone == "doubt"


def build_example_story(name):
    run = ROOT / "examples" / name
    return vfr.show(vfr.record(run, policy=run.with_name("policy.yaml")))


def test_reader_tables_show_families_and_unmet_requirements():
    story = build_example_story("readers/copies.yaml")
    stances = next(table for table in story.tables if table.header[:2] == ("reader", "family"))
    assert [row[1].text for row in stances.rows] == ["a", "a", "a"]
    assert ("support families", "not met") in [row[:2] for row in get_table_rows(story, "requirement")]


def test_findings_show_where_the_seats_diverge():
    seat_groups = get_table_rows(build_example_story("findings/escalate.yaml"), "clause", "seats")
    assert [(clause, seats) for clause, seats, *_ in seat_groups if clause == "2"] == [
        ("2", "m1 and m2"),
        ("2", "m3"),
    ]


def test_an_evaluator_with_no_tables_shows_its_explanation():
    directory = ROOT / "examples" / "projection"
    first_run = json.loads((directory / "runs.jsonl").read_text().splitlines()[0])
    track = vfr.record(first_run, policy=directory / "policy.yaml")
    story, (reading,) = vfr.show(track), track.decision.readings.values()
    assert [row[1].text for row in story.tables[0].rows] == list(reading.result.explain()) != []


def test_show_requires_single_run_and_fails_if_other_runs_fail():
    record_run(make_example_run())
    single_run_story = vfr.show("tracks")
    record_run(make_example_run(id="other", reviews=None))
    for arguments in ((), ("nope",)):
        exit_code, _, stderr = run_cli("show", "tracks", *arguments)
        assert exit_code == 2 and "batch-17" in stderr and "other" in stderr
    story = vfr.show("tracks", "batch-17")
    assert (bool(story), story.verdict, run_cli("show", "tracks", "batch-17").exit_code) == (
        False,
        "consistent",
        1,
    )
    assert len(story.notices) == len(single_run_story.notices) + 1
    vfr.record(make_example_run(started="2026-11-01T09:00:00Z"), policy=POLICY, to="tracks/twin.ttl")
    exit_code, _, stderr = run_cli("show", "tracks", "batch-17")
    assert exit_code == 2 and "twin.ttl" in stderr


def test_a_run_fails_if_an_earlier_revision_does():
    open_track = record_run(make_open_run())
    write_file(Path("tracks/later.ttl"), (with_closing(open_track, "noOp", reason="Late.")).turtle)
    falsify_track("batch-17.ttl", 'vfr:clearance "wait"', 'vfr:clearance "proceed"')
    story = vfr.show("tracks", policy=POLICY)
    assert (story.verdict, Path(story.file).name, bool(story)) == ("failed", "later.ttl", False)


def test_a_rejection_is_shown_among_any_number_of_approvals():
    reviews = [REVIEW | {"by": f"reviewer-{n}", "approved": n != 14} for n in range(15)]
    story = vfr.show(vfr.record(make_open_run(reviews=reviews), policy=POLICY))
    assert "reviewer-14" in story.cause
    assert re.findall(r"reviewer-(\d+)", " ".join(story.sentences[1:])) == [*map(str, range(15))]


def test_story_is_built_from_verified_bytes():
    record_run(make_open_run())
    with vfr.observe_progress(lambda *_: falsify_track("batch-17.ttl", '"wait"', '"proceed"')):
        story = vfr.show("tracks")
    assert story and ("clearance", "wait", "wait", "yes") in get_table_rows(story, "value", "recorded")


def test_large_matrix_is_complete_with_dissent_first():
    large_run = make_panel_run("huge", " ".join(["T" * 14] * 59 + ["T" * 13 + "F"]), 9)
    large_run["readings"]["disagreement"]["facts"] = [*map(str, range(59)), "x" * 5_000]
    track = record_run(large_run, make_metric_policy())
    answers = vfr.show(track).tables[0]
    fact, *_, dissent = answers.rows[0]
    assert (len(answers.rows), len(answers.header[1:]), fact.text, dissent.tone) == (
        60,
        14,
        "x" * 5_000,
        "bad",
    )
    assert vfr.report(track).html.count('data-label="checker-14"') == 60


def test_track_with_unreadable_inputs_is_selectable_by_id():
    record_run(make_open_run())
    falsify_track("batch-17.ttl", "    vfr:formatVersion 3 ;\n", "")
    assert vfr.show("tracks", "batch-17").verdict == "failed"


@pytest.mark.parametrize(
    ("condition", "expected_text", "unexpected_text"),
    [
        ("a > 1 or b > 1", "a was 2, above 1", "b was"),
        ("a > 1 and b > 1", "b was 0, not above 1", "a was"),
        ("not (a <= 2 and b < 0)", "b was 0, not below 0", "a was"),
        ("c > 1 or b > 1", "c is unknown", "b was"),
    ],
)
def test_cause_includes_only_deciding_values(condition, expected_text, unexpected_text):
    variables = {name: {"type": "number"} for name in "abc"}
    policy = {"name": "op", "variables": variables, "gates": [{"if": condition, "then": "stop"}]}
    cause = vfr.show(vfr.record({"readings": {"a": 2, "b": 0}}, policy=policy)).cause
    assert expected_text in cause and unexpected_text not in cause


@pytest.mark.parametrize("sample", sorted(ROOT.glob("tests/formats/[12]/*.ttl")), ids=lambda path: path.stem)
def test_every_stored_sample_has_a_cause_and_the_values_of_recompute(sample):
    story, (file,) = vfr.show(sample), vfr.recompute(sample).files
    assert story.cause.endswith(".")
    assert [row[:3] for row in get_table_rows(story, "value", "recorded")] == [
        pair[:3] for pair in file.extracted
    ]
