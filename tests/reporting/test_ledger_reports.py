"""`vfr report` and `vfr show` on a ledger: checkpoints, later events, known breaches and erasure."""

import shutil
from pathlib import Path

import gallery
import pytest
from stories import get_page_text, record_run
from support import (
    POLICY,
    ROOT,
    make_example_run,
    make_open_run,
    run_cli,
    write_file,
)

import vfr


@pytest.fixture
def ledger():
    """Three entries: a waiting run, and two revisions of a rejected run."""
    ledger = vfr.Ledger("ledger")
    for id in ("waits", "reviewed"):
        ledger.append(vfr.record(make_open_run(id=id), policy=POLICY))
    ledger.review("reviewed", "GATE-02", by="reviewer-7", approved=False, rationale="Not so.")
    return ledger


def test_report_and_show_verify_checkpoint(ledger):
    private_key, key = vfr.keygen("audit")
    anchor_options = (
        "--checkpoint",
        write_file(Path("signed.txt"), ledger.checkpoint(private_key)),
        "--policy",
        POLICY,
        "--key",
    )
    assert run_cli("report", "ledger", "--strict", *anchor_options, key).exit_code == 0
    (summary,) = vfr.report("ledger", checkpoint="signed.txt", key=key).verification.ledgers
    assert (summary.signed, summary.entries) == (3, 3)
    _, other_key = vfr.keygen("other")
    assert run_cli("report", "ledger", *anchor_options, other_key).exit_code == 1
    report = vfr.report("ledger", policy=POLICY, checkpoint="signed.txt", key=other_key)
    assert (report.verification.verdict, report.contents.verdicts) == ("failed", {"passedAlone": 2})
    assert "Verified" not in get_page_text(report.html)
    result = run_cli("show", "ledger", "waits", *anchor_options, other_key)
    assert (result.exit_code, result.stdout.split(":")[0]) == (1, "PASSED ALONE")


def test_show_finds_a_run_in_a_ledger_by_its_index(ledger):
    story = vfr.show("ledger", "reviewed", policy=POLICY)
    assert (story.verdict, story.outcome.text, len(story.verification.files)) == ("verified", "rejected", 2)
    (unchecked_item,) = story.verification.not_checked
    assert unchecked_item in " ".join(str(story).split())
    exit_code, _, stderr = run_cli("show", "ledger", "nope")
    assert exit_code == 2 and "'nope'" in stderr


@pytest.mark.parametrize("deleted_part", ["file", "line"])
def test_rejection_deleted_from_ledger_is_detected(ledger, deleted_part):
    if deleted_part == "file":
        Path(ledger.store.format_label(3)).unlink()
    else:
        index = Path(ledger.store.format_label())
        index.write_bytes(b"".join(index.read_bytes().splitlines(keepends=True)[:-1]))
    result = run_cli("show", "ledger", "reviewed", "--policy", POLICY)
    assert result.exit_code == run_cli("report", "ledger", "--policy", POLICY).exit_code == 1
    assert result.stdout.startswith("FAILED" if deleted_part == "file" else "PASSED ALONE")


def get_table_values(story, title):
    (table,) = (table for table in story.tables if table.title == title)
    return {name.text: value.text for name, value in table.rows}


@pytest.mark.parametrize(("output", "expected_comparison"), [({"text": "Pay 12."}, "yes"), (None, "no")])
def test_a_release_and_a_late_rejection_are_shown_in_order(output, expected_comparison):
    ledger = vfr.Ledger("ledger")
    ledger.append(vfr.record(make_open_run(output=output), policy=POLICY))
    ledger.review("batch-17", "GATE-02", by="reviewer-7", approved=True, rationale="Fine.")
    earlier_story = vfr.show("ledger")
    assert ledger.release("batch-17", output=output and output["text"].encode())
    ledger.review("batch-17", "GATE-02", by="reviewer-8", approved=False, rationale="Wrong total.")
    story = vfr.show("ledger", policy=POLICY)
    assert (story.verdict, earlier_story.outcome.text, story.outcome.text) == (
        "verified",
        "cleared",
        "released",
    )
    _, approval, release, late_rejection, _ = story.sentences
    assert (
        "reviewer-7" in approval
        and "released" in release
        and "reviewer-8" in late_rejection
        and "late" in late_rejection
    )
    assert [review.tone for review in story.path[0].reviews] == ["good"]
    assert get_table_values(story, "Record")["compared with the candidate"] == expected_comparison
    assert vfr.report("ledger").contents.states == {"released": 1}


def test_story_includes_author_tags_stored_text_and_superseded_run(ledger):
    extra_fields = {"author": "agent-3", "tags": {"ticket": "T-9"}, "output": {"text": "Pay 12."}}
    vfr.record(make_open_run(id="again", supersedes="waits", **extra_fields), policy=POLICY, ledger="ledger")
    story = vfr.show("ledger", "again")
    assert {"Op": "invoice-screening", "author": "agent-3"}.items() <= get_table_values(
        story, "Record"
    ).items()
    assert get_table_values(story, "Output and sources")["its text"] == "Pay 12."
    assert get_table_values(story, "Tags") == {"ticket": "T-9"}
    assert "waits" in story.sentences[1] and "again" in vfr.show("ledger", "waits").sentences[-1]


def write_known_file(path, *rules):
    known_pairs = [
        (file.digest, finding.rule) for file in vfr.verify(path).files for finding in file.findings
    ]
    return write_file(
        Path("known.txt"), "".join(f"{digest} {rule}\n" for digest, rule in known_pairs if rule in rules)
    )


def test_known_breach_is_reported_without_failing(ledger):
    ledger.close("waits", "executed")
    known = ("--policy", POLICY, "--known", write_known_file("ledger", "OUT-01", "OBL-01"))
    assert run_cli("report", "ledger", "--policy", POLICY).exit_code == 1
    assert run_cli("report", "ledger", *known).exit_code == 0
    page = Path("report.html").read_text()
    assert "OUT-01" in get_page_text(page, "known")
    contents = vfr.report("ledger", policy=POLICY, known="known.txt").contents
    assert [(run.name, run.verdict) for run in contents.runs] == [
        ("waits", "known"),
        ("reviewed", "verified"),
    ]
    assert contents.states == {"rejected": 1}
    result = run_cli("show", "ledger", "waits", *known)
    assert (result.exit_code, result.stdout.split(":")[0]) == (0, "KNOWN BREACH")
    assert "OUT-01" in result.stdout
    data = run_cli("show", "ledger", "waits", *known, "--format", "json").json
    assert (data["run"]["verdict"], {finding["rule"] for finding in data["known"]}) == (
        "known",
        {"OUT-01", "OBL-01"},
    )


def test_only_known_rule_is_suppressed(ledger):
    ledger.close("waits", "executed")
    known = write_known_file("ledger", "OUT-01")
    story = vfr.show("ledger", "waits", known=known)
    assert (bool(story), story.verdict, [finding.rule for finding in story.known]) == (
        False,
        "failed",
        ["OUT-01"],
    )
    assert vfr.report("ledger", known=known).contents.verdicts == {"failed": 1, "consistent": 1}


def test_unparsable_known_file_is_not_counted_as_verified():
    record_run(make_example_run())
    write_file(Path("tracks/torn.ttl"), "<torn")
    known = write_known_file("tracks", "FILE-01")
    report = vfr.report("tracks", policy=POLICY, known=known)
    assert report and report.contents.verdicts == {"verified": 1, "known": 1}
    run_notice, other_tracks_notice = vfr.show("tracks", "batch-17", known=known).notices
    assert "known" in other_tracks_notice and "known" not in run_notice


@pytest.mark.parametrize(
    ("old", "new", "is_readable"),
    [
        ("vfr:value 0.333333333333333333", "vfr:value 0.1", True),
        ("vfr:factCount 3", "vfr:factCount 4", True),
        ("vfr:value 0.333333333333333333", "vfr:value <", False),
    ],
)
def test_falsified_entry_is_reported_under_its_run_id(ledger, old, new, is_readable):
    gallery.falsify_file(ledger.store.format_label(1), old, new)
    story, (listed_run, _) = vfr.show("ledger", "waits"), vfr.report("ledger").contents.runs
    assert (listed_run.name, listed_run.verdict, story.verdict, bool(story.cause)) == (
        "waits",
        "failed",
        "failed",
        is_readable,
    )
    assert not is_readable or f" {new.split()[1]}," in story.failure_summary
    assert run_cli("status", "ledger", "waits").exit_code == 1


def test_entry_cannot_spoof_another_run_id(ledger):
    gallery.falsify_file(ledger.store.format_label(1), 'identifier "waits"', 'identifier "reviewed"')
    failed_run, valid_run = vfr.report("ledger").contents.runs
    assert (failed_run.name, failed_run.rendered, valid_run.name, valid_run.passed) == (
        ledger.store.format_label(1),
        None,
        "reviewed",
        True,
    )
    story = vfr.show("ledger", "waits")
    assert (story.run_id, story.verdict, story.tables) == ("waits", "failed", [])


def test_report_includes_tombstoned_run():
    ledger = vfr.Ledger(shutil.copytree(ROOT / "tests/formats/1/ledger", "ledger"))
    name = vfr.report("ledger").contents.runs[-1].name
    ledger.erase(name, by="privacy-desk", reason="Request 14.")
    report = vfr.report("ledger")
    assert [run.name for run in report.contents.runs if not run.rendered] == [name]
    assert report.contents.erased == 1 and vfr.show("ledger", name).tables == []


def test_erased_open_run_is_neither_pending_nor_cleared(ledger):
    ledger.append(
        vfr.record(make_open_run({"disagreement": {"answers": [[True]]}}, id="calm"), policy=POLICY)
    )
    assert vfr.report("ledger").contents.states == {"waiting": 1, "cleared": 1, "rejected": 1}
    ledger.erase(["waits", "calm"], by="privacy-desk", reason="Request 14.")
    contents = vfr.report("ledger").contents
    assert (contents.states, contents.pending) == ({"stopped": 2, "rejected": 1}, [])
