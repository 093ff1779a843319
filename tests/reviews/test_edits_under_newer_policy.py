"""POLICY-04 decides an edit again under a policy that took effect after the run started."""

import pytest
from ledgers import LEDGER
from refund_documents import POLICY, approve_refund, make_refund, record_document

import vfr

EDIT = make_refund(400)
ONE_APPROVER, TWO_APPROVERS, LIMIT = POLICY["gates"]
SIGNED_OBLIGATIONS = POLICY["obligations"] | {"signed": {"by": "person", "signed": True}}


@pytest.fixture
def ledger():
    record_document(make_refund(150), started="2026-11-02T09:00:00Z")
    vfr.keygen("reviewer-1")
    assert approve_refund("reviewer-1", edit=EDIT, key="reviewer-1.key").clearance == "proceed"
    return vfr.Ledger(LEDGER)


def make_pins(**changes):
    return [POLICY, POLICY | {"effective_from": "2026-12-01", **changes}]


def list_findings(pins):
    return sorted({(finding.rule, finding.outcome) for finding in vfr.verify(LEDGER, policy=pins).findings})


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"gates": [ONE_APPROVER, LIMIT | {"if": "amount > 300"}]}, "stops it at `amount > 300`"),
        ({"gates": [ONE_APPROVER, TWO_APPROVERS | {"if": "amount > 300"}]}, "asks for two at `amount > 300`"),
        ({"gates": [TWO_APPROVERS | {"if": "amount > 300"}]}, "does not allow the same edits"),
        ({"obligations": {"one": {"by": "person"}, "two": {"by": "person"}}}, "asks for one"),
        ({"output_schema": {"properties": {"amount": {"maximum": 300}}}}, "`output_schema`"),
        ({"variables": {"amount": {"type": "number", "from": "/total"}}}, "stops it"),
    ],
)
def test_newer_policy_blocks_the_edit(ledger, changes, expected_reason):
    pins = make_pins(**changes)
    status = ledger.release("r", output=EDIT, policy=pins)
    assert (status.may_go_out, status.stage) == (False, "overtaken")
    assert expected_reason in status.overtaken
    assert ledger.release("r", output=EDIT)
    assert list_findings(pins) == [("POLICY-04", "failed")]
    ledger.erase("r", by="privacy-desk", reason="Requested.")
    expected_outcome = "cantTell" if changes.keys() & {"output_schema", "variables"} else "failed"
    assert list_findings(pins) == [("POLICY-04", expected_outcome)]


@pytest.mark.parametrize("gates", [[ONE_APPROVER, TWO_APPROVERS | {"if": "amount > 450"}], [LIMIT]])
def test_newer_policy_that_the_edit_satisfies_allows_it(ledger, gates):
    pins = make_pins(gates=gates)
    assert ledger.release("r", output=EDIT, policy=pins)
    assert list_findings(pins) == []
    ledger.erase("r", by="privacy-desk", reason="Requested.")
    assert list_findings(pins) == []


def test_erasure_does_not_fail_a_release_that_satisfied_a_newer_schema(ledger):
    pins = make_pins(output_schema={"required": ["order"]})
    assert ledger.release("r", output=EDIT, policy=pins)
    ledger.erase("r", by="privacy-desk", reason="Requested.")
    assert list_findings(pins) == [("POLICY-04", "cantTell")]


def test_signed_gate_that_only_the_edit_fires_needs_a_roster(ledger):
    pins = make_pins(
        obligations=SIGNED_OBLIGATIONS, gates=[ONE_APPROVER, {"if": "amount > 300", "then": "signed"}]
    )
    status = ledger.release("r", output=EDIT, policy=pins)
    assert (status.may_go_out, [finding.rule for finding in status.findings]) == (False, ["ROSTER-01"])
