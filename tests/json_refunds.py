"""Made-up refunds whose output is JSON, with chains of edits that are decided again."""

from support import ROOT

import vfr

STARTED, REVIEW_TIME = "2026-11-02T09:00:00Z", "2026-11-02T10:00:00Z"
POLICY = {
    "name": "json-refunds",
    "output_schema": {"type": "object", "required": ["order"], "properties": {"order": {"type": "string"}}},
    "guards": {"pre_run": ["input-guard"]},
    "survives_edit": ["input-guard"],
    "variables": {
        "amount": {"type": "number", "min": 0, "from": "/amount"},
        "tier": {"values": ["new", "trusted"], "survives_edit": True},
        "confidence": {"type": "number"},
    },
    "obligations": {
        "support_approval": {"by": "person", "role": "support", "may_edit": True},
        "finance_approval": {"by": "person", "role": "finance", "count": 2, "may_edit": True},
    },
    "gates": [
        {"if": "amount > 100 or tier == new or confidence < 0.8", "then": "support_approval"},
        {"if": "amount > 500", "then": "finance_approval"},
        {"if": "amount > 5000 or not input_guard", "then": "stop"},
    ],
}


def make_refund(amount):
    return {"order": "A-17", "amount": amount}


def make_review(by, role, edit=None, **extra_fields):
    """Return an approval of the gate that `role` reviews, as in a run file."""
    gate = "GATE-01" if role == "support" else "GATE-02"
    review = {"gates": [gate], "by": by, "role": role, "approved": True, "rationale": "Seen."}
    return review | {"at": REVIEW_TIME, **({"edit": {"json": edit}} if edit else {}), **extra_fields}


def make_run(output, *reviews, id="refund-1", amount=None, **extra_fields):
    """Return a run whose output is the document `output`. `amount` is a value that the caller supplies."""
    return {
        "id": id,
        "started": STARTED,
        "guards": {"input-guard": True},
        "readings": {"tier": "trusted", "confidence": 0.9} | ({} if amount is None else {"amount": amount}),
        "output": {"json": output},
        "reviews": list(reviews),
        **extra_fields,
    }


def make_refused_edits():
    """Return reviews whose edits violate the schema, fire a stopping gate, and have no usable amount."""
    edits = ({"amount": 90}, make_refund(15000), make_refund([90]), {"order": "A-17"})
    return [make_review("reviewer-1", "support", edit) for edit in edits]


def load_sample(run_id):
    """Load a stored run, such as "chain-kept" or "chain-erased", which `record_edit_chain` recorded."""
    return vfr.Ledger(ROOT / "tests" / "formats" / "3" / "json-ledger").status(run_id).track


def record_edit_chain(directory, id):
    """Record a refund of 150 that is edited to 900 and then to 90, and execute it. Return the ledger.

    Only the first edit fires GATE-02, whose obligation permits the second edit. Two edits are refused first.
    """
    ledger = vfr.Ledger(directory)
    run = make_run(make_refund(150), *make_refused_edits()[:2], id=id, amount=150)
    vfr.record(run, policy=POLICY, ledger=directory)
    fields = {"approved": True, "rationale": "Seen."}
    ledger.review(id, "GATE-01", by="reviewer-1", role="support", edit=make_refund(900), **fields)
    fields["output"] = make_refund(900)
    ledger.review(id, "GATE-02", by="reviewer-2", role="finance", edit=make_refund(90), **fields)
    fields["output"] = make_refund(90)
    ledger.review(id, "GATE-01", by="reviewer-1", role="support", **fields)
    ledger.release(id, output=make_refund(90))
    ledger.close(id, "executed", output=make_refund(90))
    return ledger
