"""`vfr report`: its verdict, its figures and its file."""

import re
from fractions import Fraction
from html.parser import HTMLParser
from pathlib import Path

from gallery import HOSTILE, make_hostile_tracks, make_panel_run
from hypothesis import given, settings
from hypothesis import strategies as st
from stories import falsify_track, get_page_text, get_table_rows, record_run
from support import (
    POLICY,
    get_public_file,
    make_example_run,
    make_metric_policy,
    make_open_run,
    run_cli,
    with_closing,
    with_review,
    write_file,
)

import vfr


def test_figures_count_passed_runs_once_at_latest_revision():
    policy = make_metric_policy()
    record_run(make_panel_run("quiet", "TTT TTT", 1), policy)
    record_run(make_panel_run("at-the-threshold", "TTT TTT TTT FF_", 2), policy)
    record_run(make_panel_run("absent", "TT?", 3), policy)
    open_track = record_run(make_panel_run("reviewed", "TF_", 4), policy)
    review = vfr.Review(gates=["GATE-01"], by="reviewer-7", approved=True, rationale="Fine.")
    write_file(Path("tracks/later.ttl"), with_closing(with_review(open_track, review), "executed").turtle)
    record_run(make_panel_run("breach", "FFF", 5, outcome="executed"), policy)
    report = vfr.report("tracks", policy=policy)
    contents = report.contents
    assert contents.verdicts == {"failed": 1, "verified": 4}
    assert contents.states == {"went out": 1, "waiting": 1, "cleared": 2}
    assert [run.name for run in contents.runs] == [
        "breach",
        "absent",
        "reviewed",
        "at-the-threshold",
        "quiet",
    ]
    assert [run.name for run in contents.pending] == ["absent"]
    (op,) = contents.ops
    (gate,), (variable,) = op.gates, op.variables
    assert (op.timeline.unit, gate.runs, gate.fired) == ("day", {0: 1, 1: 1, 2: 1, 3: 1}, {2: 1, 3: 1})
    assert variable.dissent == [
        ("checker-3", 5, 0, 2, 1),
        ("checker-2", 6, 2, 0, 0),
        ("checker-1", 7, 1, 0, 0),
    ]
    load = variable.loads[0]
    assert (load.metric, load.is_in_use, load.count_firing(*variable.thresholds)) == (
        "dissent-fraction",
        True,
        2,
    )
    assert load.scores == {0: 1, Fraction(1, 4): 1, Fraction(2, 3): 1, None: 1}
    assert load.list_steps() == [(0, 4, 3), (Fraction(1, 4), 3, 2), (Fraction(2, 3), 2, 1)]
    assert re.findall(r"\d+", get_page_text(re.search("<h1>.*?</h1>", report.html, re.DOTALL)[0])) == [
        "1",
        "5",
    ]
    expected_counts = {"Failed": "1", "Verified": "4", "Went out": "1", "Cleared": "2", "Waiting": "1"}
    assert dict(re.findall(r'aria-label="([\w ]+): (\d+)"', report.html)) == expected_counts
    assert "absent" in get_page_text(report.html, "pending") and "50%" in get_page_text(report.html, "op-0")


def test_gate_rate_counts_only_runs_whose_policy_has_gate():
    record_run(make_panel_run("old", "TTF"), make_metric_policy())
    record_run(make_panel_run("new", "TTF", 2), make_metric_policy(threshold=0.5))
    (op,) = vfr.report("tracks").contents.ops
    counts_by_condition = {gate.when: (fired.total(), runs.total()) for gate, runs, fired in op.gates}
    assert counts_by_condition == {"disagreement > 0.25": (1, 1), "disagreement > 0.5": (0, 1)}


def test_falsified_track_shows_both_values_and_is_not_marked_verified():
    record_run(make_open_run())
    falsify_track("batch-17.ttl", 'vfr:clearance "wait"', 'vfr:clearance "proceed"')
    result = vfr.report("tracks", policy=POLICY)
    assert not result
    story = vfr.show("tracks", policy=POLICY)
    assert "proceed" in story.failure_summary and story.failure_summary in get_page_text(
        result.html, "findings"
    )
    assert ("clearance", "proceed", "wait", "DIFFERS") in get_table_rows(story, "value", "recorded")
    assert (result.contents.verdicts, result.contents.states) == ({"failed": 1}, {})
    assert "record verified" not in result.html
    assert 'id="op-0"' not in result.html


def test_unpinned_report_never_shows_verified():
    record_run(make_example_run())
    assert run_cli("report", "tracks", "--strict").exit_code == 3
    page = get_page_text(Path("report.html").read_text())
    report = vfr.report("tracks")
    assert report.contents.verdicts == {"consistent": 1}
    (unchecked_item,) = report.verification.not_checked
    assert unchecked_item in page
    assert "Verified" not in page
    assert (
        run_cli("report", "tracks", "--policy", write_file(Path("p.json"), make_metric_policy())).exit_code
        == 1
    )


def test_foreign_track_has_no_gates_without_pinned_policy():
    file, policy = (
        get_public_file("data/reference-tracks/run-001.trig"),
        get_public_file("examples/vendor-fraud-review.yaml"),
    )
    result, story = run_cli("show", file), vfr.show(file)
    assert (result.exit_code, story.verdict, story.path) == (3, "cantTell", [])
    assert "_unknown" not in result.stdout
    assert vfr.report(file).contents.verdicts == {"cantTell": 1}
    assert "GATE-04" in vfr.show(file, policy=policy).path[1].gate.text


def test_runs_over_limit_are_counted_and_reported_as_omitted(monkeypatch):
    monkeypatch.setattr("vfr.reporting.page.contents.MAX_LISTED_RUNS", 2)
    for day, answers in enumerate(("FFF", "TTT", "TTT", "TTT", "TTT"), 1):
        record_run(make_panel_run(f"run-{day}", answers, day), make_metric_policy())
    report = vfr.report("tracks", stories=1)
    assert [run.name for run in report.contents.listed_runs] == ["run-1", "run-5"]
    assert report.contents.states.total() == 5
    assert re.findall(r"\d+", re.search('<p class="limit">.*', report.html)[0]) == ["2", "3"]
    assert re.findall('<article id="(.*)"', report.html) == ["run=run-1"]


def test_only_an_earlier_report_is_replaced():
    record_run(make_example_run())
    for name in ("tracks/batch-17.ttl", write_file(Path("mine.html"), "<!doctype html>\n<p>Mine"), "tracks"):
        original_bytes = Path(name).is_file() and Path(name).read_bytes()
        result = run_cli("report", "tracks", "-o", name)
        assert (result.exit_code, result.stdout) == (2, "")
        assert not original_bytes or Path(name).read_bytes() == original_bytes
    assert run_cli("report", "tracks", "-o", "out/a.html").exit_code == 0
    assert run_cli("report", "tracks", "-o", "out/a.html", "--policy", POLICY, "--format", "json").json[
        "policy_pinned"
    ]
    assert "record verified" in Path("out/a.html").read_text()
    assert [path.name for path in Path("out").iterdir()] == ["a.html"]
    assert run_cli("report", "tracks", "-o", "-").stdout.endswith("</html>")


def test_user_text_is_escaped():
    make_hostile_tracks()
    page = vfr.report("tracks").html
    tags = []

    class TagCollector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            assert dict(attributes).get("href", "#").startswith(("#", "data:,"))

    TagCollector().feed(page)
    assert "img" not in tags and tags.count("script") == 3  # the index, one bundle, and page.js
    assert "<script>alert(1)</script><img src=x>{{7*7}}\\x1b[2J\\u202e" in get_page_text(page)
    for output in (page, run_cli("show", "tracks", HOSTILE).stdout, str(vfr.show("tracks", f"{HOSTILE}2"))):
        assert all(line.isprintable() for line in output.split("\n"))
        assert "\nVERIFIED" not in output


@settings(max_examples=15)
@given(st.lists(st.datetimes(), min_size=1, max_size=3))
def test_timeline_covers_arbitrary_dates(times):
    runs = [
        make_panel_run(str(n), "TFF") | {"started": f"{time.isoformat()}Z"} for n, time in enumerate(times)
    ]
    policy = vfr.load_policy(make_metric_policy())
    (op,) = vfr.report([vfr.Track(policy, vfr.Run.parse(run)) for run in runs], stories=0).contents.ops
    assert op.gates[0].fired.total() == len(times)
    assert min(op.runs) == 0 and max(op.runs) == op.timeline.length - 1 <= 61
