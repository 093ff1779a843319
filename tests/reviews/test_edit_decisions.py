"""An edit is decided as a new output is."""

from pathlib import Path

import pytest
from ledgers import LEDGER
from refund_documents import POLICY, approve_refund, make_refund, record_document
from support import run_cli, write_file

import vfr

TEXT_POLICY = POLICY | {"output_schema": None, "variables": {"amount": {"type": "number"}}}
TEXT_RUN = {"id": "r", "readings": {"amount": 150}, "output": {"text": "Refund 150."}}


def submit_edit(document, *options):
    arguments = "--gate", "ONE", "--by", "reviewer-1", "--approve", "--rationale", "Corrected."
    return run_cli(
        "review", LEDGER, "r", *arguments, "--edit", write_file(Path("e.json"), document), *options
    )


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (make_refund(15_000), "LIMIT (`amount > 5000`) would stop it"),
        (make_refund(-1), "amount is unknown"),
        (make_refund("90"), "violates `output_schema`: at '/amount'"),
    ],
)
def test_edit_that_would_stop_is_refused(edit, expected_message):
    record_document(make_refund(150))
    result = submit_edit(edit)
    assert (result.exit_code, expected_message in result.stderr) == (2, True)
    status = vfr.Ledger(LEDGER).release("r", output=edit)
    assert (status.may_go_out, status.track.revision) == (False, 1)


def test_text_edit_cannot_pass_a_stopping_gate_on_the_old_reading():
    vfr.record(TEXT_RUN, policy=TEXT_POLICY, ledger=LEDGER)
    with pytest.raises(vfr.InputError, match=r"LIMIT.*before the output was edited"):
        approve_refund("reviewer-1", edit="Refund 15,000.")
    assert not vfr.Ledger(LEDGER).release("r", output="Refund 15,000.")


@pytest.mark.parametrize(
    ("edit", "expected_term"),
    [(make_refund(15_000), "EditWouldStop"), ({"amount": 90}, "EditViolatesSchema")],
)
def test_such_an_edit_in_a_run_file_does_not_count(edit, expected_term):
    review = {
        "gates": ["ONE"],
        "by": "reviewer-1",
        "approved": True,
        "rationale": "-",
        "edit": {"json": edit},
    }
    track = record_document(make_refund(150), reviews=[review])
    assert (track.clearance, track.candidate.json) == ("wait", make_refund(150))
    assert track.decision.get_uncounted_causes(0)["ONE"].term == expected_term
    vfr.Ledger(LEDGER).close("r", "executed", output=edit)
    assert {"OUT-01", "OUT-02"} <= {finding.rule for finding in vfr.verify(LEDGER, policy=POLICY).findings}


def test_gate_that_only_the_edit_fires_is_outstanding():
    record_document(make_refund(150))
    output = submit_edit(make_refund(900)).stdout
    assert "TWO (`amount > 500`) is outstanding: two, with 1 of 2 approvals" in output
    assert "  amount = 900" in output
    status = run_cli("status", LEDGER, "r", "--format", "json").json
    assert (status["fired"], status["outstanding"]) == (["ONE", "TWO"], ["TWO"])
    assert [status[key]["amount"]["value"] for key in ("readings", "candidate_readings")] == ["150", "900"]
    (row,) = run_cli("pending", LEDGER, "--format", "json").json["pending"]
    assert (row["gate"], row["output_readings"]) == ("TWO", {"amount": "900"})
    assert "amount = 900" in run_cli("pending", LEDGER).stdout
    assert run_cli("release", LEDGER, "r", "--output", "e.json").exit_code == 4
    approve_refund("reviewer-2", "TWO", output=make_refund(900))
    assert run_cli("release", LEDGER, "r", "--output", "e.json").exit_code == 0
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "verified"


def test_obligations_of_the_original_remain():
    record_document(make_refund(900))
    track = approve_refund("reviewer-1", edit=make_refund(5))
    assert [obligation.gate.id for obligation in track.decision.outstanding] == ["TWO"]


def test_reordered_edit_is_a_plain_approval():
    record_document(make_refund(900))
    approve_refund("reviewer-1", ["ONE", "TWO"])
    track = approve_refund("reviewer-2", "TWO", edit='{"amount": 9e2, "order": "A-17"}')
    assert (track.clearance, track.decision.edits) == ("proceed", ())


@pytest.mark.parametrize("reading_survives", [True, False])
@pytest.mark.parametrize("guard_survives", [True, False])
def test_readings_and_guards_are_unknown_unless_they_survive(reading_survives, guard_survives):
    policy = POLICY | {
        "variables": POLICY["variables"] | {"risky": {"type": "boolean", "survives_edit": reading_survives}},
        "guards": ["stock-check"],
        "survives_edit": ["stock-check"] * guard_survives,
        "gates": [
            POLICY["gates"][0],
            {"id": "RISK", "if": "risky", "then": "two"},
            {"id": "STOCK", "if": "not stock_check", "then": "two"},
        ],
    }
    record_document(make_refund(150), policy, readings={"risky": False}, guards={"stock-check": True})
    outstanding = approve_refund("reviewer-1", edit=make_refund(90)).decision.outstanding
    expected = ["RISK"] * (not reading_survives) + ["STOCK"] * (not guard_survives)
    assert [obligation.gate.id for obligation in outstanding] == expected
