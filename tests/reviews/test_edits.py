"""A reviewer's edit becomes the candidate, and no other output can then be released."""

from pathlib import Path

import pytest
from ledgers import LEDGER, dump_ledger
from refunds import DRAFT, EDIT, approve_run, make_policy, make_run, release_run, set_up, verify_ledger
from support import run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
SINGLE_UNSIGNED_RULE = {"count": None, "signed": None}


def approve_via_cli(by, *extra_arguments):
    arguments = (
        "--gate",
        "GATE-01",
        "--role",
        "finance",
        "--approve",
        "--rationale",
        "Only the lamp came back.",
    )
    return run_cli(
        "review", LEDGER, "refund-1", "--by", by, "--key", f"{by}.key", *arguments, *extra_arguments
    )


def test_edit_is_approved_released_once_and_verifies_after_erasure():
    set_up()
    assert approve_via_cli("reviewer-1", "--edit", "edit.txt").exit_code == 0
    assert run_cli("candidate", LEDGER, "refund-1").stdout == EDIT
    assert run_cli("candidate", LEDGER, "refund-1", "--original").stdout == DRAFT
    assert approve_via_cli("reviewer-2", "--output", "edit.txt").exit_code == 0
    assert [release_run(name).exit_code for name in ("draft.txt", "edit.txt", "edit.txt")] == [1, 0, 5]
    assert run_cli("close", LEDGER, "refund-1", "--executed", "--output", "edit.txt").exit_code == 0
    assert verify_ledger().json["verdict"] == "verified"
    assert vfr.show(LEDGER, "refund-1").cause.startswith("Held, then edited by reviewer-1, and approved")
    assert run_cli("erase", LEDGER, "refund-1", "--by", "officer-1", "--reason", "Asked for.").exit_code == 0
    assert verify_ledger().json["verdict"] == "verified"
    for text in (EDIT.strip(), "lamp", vfr.Artifact.of(EDIT).sha256):
        assert text.encode() not in dump_ledger()
    assert run_cli("candidate", LEDGER, "refund-1").exit_code == 2


def test_edit_invalidates_earlier_approvals_of_every_gate():
    ledger = set_up(complaint=True)
    approve_run("reviewer-1", gates=["GATE-01", "GATE-02"])
    assert approve_run("reviewer-2").clearance == "proceed"
    track = approve_run("reviewer-2", edit=EDIT)
    assert [obligation.approvals for obligation in track.decision.obligations] == [(2,), (2,)]  # the editor's
    assert [(obligation.gate, obligation.approvals) for obligation in ledger.pending()] == [("GATE-01", 1)]
    undischarged = vfr.query(LEDGER, name="undischarged")
    assert [row["gate"] for row in undischarged] == ["GATE-01"]
    reviews = vfr.query(LEDGER, name="reviews")
    assert [(row["verdict"], row["counts_for"] or "") for row in reviews] == [
        ("approved", ""),
        ("approved", ""),
        ("edited", "GATE-01; GATE-02"),
    ]
    assert approve_run("reviewer-1", output=EDIT).clearance == "proceed"
    assert verify_ledger().exit_code == 0


def test_an_approval_of_the_text_before_the_edit_does_not_count():
    set_up()
    approve_run("reviewer-1", edit=EDIT)
    result = approve_via_cli("reviewer-2")
    assert (result.exit_code, "--output" in result.stderr) == (2, True)
    assert (
        "not of the output as that now stands"
        in approve_via_cli("reviewer-2", "--output", "draft.txt").stdout
    )
    assert approve_via_cli("reviewer-2", "--output", "policy.yaml").exit_code == 2
    assert release_run("edit.txt").exit_code == 4


def test_reverting_edit_does_not_restore_approvals():
    set_up()
    approve_run("reviewer-1")
    approve_run("reviewer-2", edit=EDIT)
    assert approve_run("reviewer-3", edit=DRAFT, output=EDIT).clearance == "wait"


@pytest.mark.parametrize(
    ("rule", "editor"),
    [
        ({"may_edit": None}, {"by": "reviewer-1"}),
        ({}, {"by": "agent-1"}),
        ({}, {"by": "reviewer-1", "role": "support"}),
        ({"signed": True}, {"by": "reviewer-1", "key": None}),
        ({}, {"by": "reviewer-1", "gates": "GATE-02"}),
        ({"by": "anyone"}, {"by": "reviewer-1", "software": True, "on_behalf_of": "reviewer-2"}),
    ],
)
def test_unauthorized_edit_has_no_effect(rule, editor):
    set_up(rule=SINGLE_UNSIGNED_RULE | rule, complaint=True)
    track = approve_run(**editor, edit=EDIT)
    assert (track.candidate.text, len(track.decision.outstanding)) == (DRAFT, 2)
    assert track.decision.get_uncounted_causes(0)
    assert verify_ledger().exit_code == 0


def test_edit_with_identical_text_is_a_plain_approval():
    set_up()
    approve_run("reviewer-1")
    assert approve_run("reviewer-2", edit=DRAFT).clearance == "proceed"


def test_edit_is_invalid_if_blank_in_rejection_or_after_release():
    set_up(rule=SINGLE_UNSIGNED_RULE)
    for fields in ({"edit": EDIT, "approved": False}, {"edit": " \n"}):
        with pytest.raises(vfr.InputError, match="edit"):
            approve_run("reviewer-1", **fields)
    approve_run("reviewer-1")
    assert release_run().exit_code == 0
    with pytest.raises(vfr.RunClosedError, match="no longer be edited"):
        approve_run("reviewer-2", edit=EDIT)


def test_sending_original_output_after_edit_is_a_breach():
    ledger = set_up(rule=SINGLE_UNSIGNED_RULE)
    approve_run("reviewer-1", edit=EDIT)
    assert [finding.rule for finding in ledger.close("refund-1", "executed", output=DRAFT).breaches] == [
        "OUT-02"
    ]
    assert verify_ledger().rules == {"OUT-02"}


def test_pipeline_with_original_output_is_not_cleared_after_edit():
    write_file(Path("policy.yaml"), make_policy(**SINGLE_UNSIGNED_RULE))
    with vfr.OpenRun("policy.yaml", id="refund-1", ledger=LEDGER) as open_run:
        open_run.reading("amount", 900)
        open_run.reading("complaint", False)
        open_run.output(DRAFT, keep=True)
    assert not approve_run("reviewer-1", edit=EDIT, key=None)
    with pytest.raises(vfr.InputError, match="edited"):
        assert open_run.may_go_out
    result = run_cli(
        "record",
        write_file(Path("run.json"), make_run(author=None)),
        "--policy",
        "policy.yaml",
        "--ledger",
        LEDGER,
    )
    assert (result.exit_code, "edited" in result.stderr) == (3, True)
    assert vfr.Ledger(LEDGER).release("refund-1", output=EDIT)


def test_a_pipeline_may_send_an_edit_that_it_recorded_itself():
    with vfr.OpenRun(make_policy(**SINGLE_UNSIGNED_RULE), id="refund-1", ledger=LEDGER) as open_run:
        open_run.reading("amount", 900)
        open_run.reading("complaint", False)
        open_run.output(DRAFT)
        open_run.review(
            "GATE-01", by="reviewer-1", role="finance", approved=True, rationale="Less.", edit=EDIT
        )
        assert open_run.may_go_out
        open_run.executed(EDIT)
    assert vfr.verify(LEDGER)


def test_review_of_stale_revision_is_rejected():
    set_up()
    approve_run("reviewer-1", revision=1)
    with pytest.raises(vfr.RunChangedError):
        approve_run("reviewer-2", revision=1)
