"""Stories and reports of JSON outputs and of edits."""

import pytest
from gallery import REFUND, make_refund, make_refund_review, make_refund_run, write_refund_ledger
from refunds import load_signed_sample
from stories import get_page_text, get_story_text

import vfr
from vfr.reporting.story.outputs import MAX_DISPLAYED_FIELDS


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    write_refund_ledger(directory := tmp_path_factory.mktemp("refunds"))
    return directory


def get_rows(story, title):
    (table,) = (table for table in story.tables if table.title == title)
    return [tuple(cell.text for cell in row) for row in table.rows]


def show_refund(amount, *reviews, policy=REFUND, **changes):
    return vfr.show(vfr.record(make_refund_run("refund", amount, *reviews, **changes), policy=policy))


@pytest.mark.parametrize(
    ("id", "expected_change", "amount"),
    [("raised", "/amount from 150 to 700", 700), ("erased", "amount from 150 to 750", 750)],
)
def test_story_tells_an_edit_that_fired_a_further_gate(ledger, id, expected_change, amount):
    story = vfr.show(ledger, id, policy=REFUND)
    assert story.verdict == "verified"
    assert story.cause == (
        "Held, then edited by reviewer-7, and approved by reviewer-7 and reviewer-8: amount was 150, above"
        f" 100. After the edit, amount was {amount}. The edit also fired GATE-02."
    )
    change, _, gates, needed_reviews, _, release = story.sentences[2:8]
    assert change == f"The edit changed: {expected_change}."
    assert gates == f"The edit fired GATE-01 and GATE-02: amount was {amount}, above 100, above 500."
    assert "GATE-02 by 2 different people" in needed_reviews
    assert release.endswith(f"what was released: amount was {amount}; tier was trusted.")
    readings, gate, _, reviews = story.path[1]
    assert [cell.text for cell in (*readings, gate, *reviews)] == [
        "amount is 150",
        f"after the edit, amount is {amount}",
        "GATE-02 fired on the edit",
        "edited and approved by reviewer-7",
        "approved by reviewer-8",
    ]
    assert get_rows(story, "Readings of the edit by reviewer-7 (review 1)") == [
        ("amount", str(amount), "read from the edit, at /amount"),
        ("tier", "trusted", "kept from the original"),
    ]
    assert get_rows(story, "Readings of the original output")[0][:2] == ("amount", "150")


@pytest.mark.parametrize(
    ("id", "expected_text"),
    [
        ("small", "what was released: amount was 50;"),
        ("unreleased", "The readings of the candidate: amount was 650;"),
        ("lowered", "The edit fired no gate: amount was 90, not above 100"),
        ("lowered", "It then needed approval of GATE-01 by a person; GATE-02 by 2 different people."),
        ("lowered", "what was released: amount was 90;"),
        ("twice", "The edit changed: /amount from 800 to 200."),
        ("refused", "since GATE-03 would have stopped it: amount was 15000, above 5000."),
        ("refused", 'would have changed: /amount from 150 to "all".'),
        ("refused", "since it does not fit the policy's schema (at '/amount', "),
        ("refused", "what was released: amount was 150;"),
        ("waiting", "must wait for a review of GATE-02."),
        ("invalid", "Stopped: its output does not fit the policy's schema (at '/order', "),
    ],
)
def test_sentences(ledger, id, expected_text):
    assert expected_text in " ".join(vfr.show(ledger, id).sentences)


def test_review_of_a_gate_that_only_an_edit_fired_is_not_called_unfired():
    early_review = make_refund_review("reviewer-6", gates=["GATE-02"])
    edit = make_refund_review("reviewer-7", make_refund(700))
    story = show_refund(150, early_review, edit, make_refund_review("reviewer-8", None, ["GATE-02"], 1))
    assert [sentence[:10] for sentence in story.sentences if "had not fired" in sentence] == ["reviewer-6"]


def test_report_counts_a_gate_that_an_edit_fired_once_per_run(ledger):
    report = vfr.report(ledger, policy=REFUND)
    (op,) = report.contents.ops
    assert [firing.fired.total() for firing in op.gates] == [9, 8, 0]
    assert [(run.name, run.summary.owed) for run in report.contents.pending] == [("waiting", (1,))]
    page_text = get_page_text(report.html)
    assert [
        text for text in get_story_text(vfr.show(ledger, "refused", policy=REFUND)) if text not in page_text
    ] == []


@pytest.mark.parametrize(
    ("changes", "expected_cause"),
    [
        ({"readings": {"tier": "trusted", "amount": 5}}, "the run gave amount as 5, but its output has 50."),
        ({"output": {"json": {"amount": 50}}}, "its output does not fit the policy's schema ("),
        ({"output": {"text": "Refund 50."}}, "its output does not fit the policy's schema ("),
    ],
)
def test_invalid_output_is_the_cause_before_and_after_erasure(changes, expected_cause):
    vfr.record(make_refund_run("refund", 50, **changes), policy=REFUND, ledger="ledger")
    assert vfr.show("ledger").cause.startswith(f"Stopped: {expected_cause}")
    vfr.Ledger("ledger").erase("refund", by="privacy-desk", reason="Request 14.")
    assert vfr.show("ledger").cause.startswith(f"Stopped: {expected_cause}")
    assert show_refund(50, outcome="executed", **changes).cause.startswith("It should have been stopped")
    withheld_story = show_refund(50, outcome="noOp", reason="Invalid.", **changes)
    assert f"It had been stopped because {expected_cause}" in withheld_story.cause


def test_reading_and_guard_of_the_original_are_unknown_for_an_edit():
    policy = {
        "name": "replies",
        "variables": {"risk": {"type": "number"}},
        "guards": {"post_run": ["tone"]},
        "obligations": REFUND["obligations"],
        "gates": [{"if": "risk > 1", "then": "one_approval"}, {"if": "not tone", "then": "two_approvals"}],
    }
    review = make_refund_review("reviewer-7") | {"edit": {"text": "No."}}
    changes = {"readings": {"risk": 2}, "guards": {"tone": True}, "output": {"text": "Yes."}}
    story = show_refund(0, review, policy=policy, **changes)
    (gates,) = (sentence for sentence in story.sentences if sentence.startswith("The edit fired"))
    assert "risk is unknown (it was read before the output was edited)" in gates
    assert "tone was not run on the edit" in gates
    assert [cell.text for cell in story.path[1].readings] == [
        "tone passed",
        "after the edit, tone is unknown",
    ]


def test_no_readings_are_given_for_another_output():
    ledger = vfr.Ledger("ledger")
    ledger.append(vfr.record(make_refund_run("refund", 50), policy=REFUND))
    ledger.close("refund", "executed", output=make_refund(50_000))
    assert vfr.show("ledger").sentences[-1].endswith("so no reading is of what went out.")


def test_format_2_edit_has_no_readings_and_is_not_reported_as_cleared():
    track = load_signed_sample()
    story = vfr.show(track)
    assert story.cause.endswith("No gate was evaluated on the edit.")
    assert "The readings of" not in " ".join(story.sentences)
    open_story = vfr.show(next(revision for revision in track.earlier_revisions if revision.clearance))
    assert open_story.outcome.text == "stopped" and "cannot be released" in open_story.sentences[-1]


def test_json_output_is_shown_by_field_and_changes_are_exact():
    original = make_refund(150, flag=1, note='Say "no".\nThen wait.', items=[{"a/b": []}, "7"])
    edit = make_refund(150, flag=True, items=[{"a/b": [None]}, 7], added={})
    story = show_refund(0, make_refund_review("reviewer-7", edit), output={"json": original})
    assert get_rows(story, "Output and sources")[:7] == [
        ("output", "JSON"),
        ("/amount", "150"),
        ("/flag", "1"),
        ("/items/0/a~1b", "[]"),
        ("/items/1", '"7"'),
        ("/note", '"Say "no".\nThen wait."'),
        ("/order", '"A-17"'),
    ]
    assert story.sentences[2] == (
        'The edit changed: /flag from 1 to true; /items/0/a~1b/0 added as null; /items/1 from "7" to 7;'
        ' /note removed, which was "Say "no".\nThen wait."; /added added as {}.'
    )


def test_removing_an_item_changes_no_later_item():
    review = make_refund_review("reviewer-7", make_refund(150, items=["b", "c"]))
    story = show_refund(0, review, output={"json": make_refund(150, items=["a", "b", "c"])})
    assert story.sentences[2] == 'The edit changed: /items/0 removed, which was "a".'


@pytest.mark.parametrize("key", ["items", "k" * 1_000])
def test_wide_output_is_shown_whole_and_its_changes_are_counted(key):
    field_count = MAX_DISPLAYED_FIELDS if key == "items" else 6
    original, edit = (make_refund(150, **{key: [value] * field_count}) for value in (0, 1))
    story = show_refund(0, make_refund_review("reviewer-7", edit), output={"json": original})
    assert get_rows(story, "Output and sources")[1] == ("its text", vfr.Artifact.of(original).text)
    assert story.sentences[2].endswith(f"; and {field_count - 5} more.")
