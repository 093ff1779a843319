"""A made-up refund as JSON: over 100 needs one approval, over 500 two, and over 5,000 is stopped."""

from ledgers import LEDGER

import vfr

POLICY = {
    "name": "refund",
    "output_schema": {
        "type": "object",
        "required": ["order", "amount"],
        "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
    },
    "variables": {"amount": {"type": "number", "min": 0, "from": "/amount"}},
    "obligations": {
        "one": {"by": "person", "may_edit": True},
        "two": {"by": "person", "count": 2, "may_edit": True},
    },
    "gates": [
        {"id": "ONE", "if": "amount > 100", "then": "one"},
        {"id": "TWO", "if": "amount > 500", "then": "two"},
        {"id": "LIMIT", "if": "amount > 5000", "then": "stop"},
    ],
}


def make_refund(amount, **members):
    return {"order": "A-17", "amount": amount, **members}


def record_document(document, policy=POLICY, **fields):
    return vfr.record({"id": "r", "output": {"json": document}, **fields}, policy=policy, ledger=LEDGER)


def approve_refund(by, gates="ONE", **fields):
    return vfr.Ledger(LEDGER).review("r", gates, by=by, approved=True, rationale="Checked.", **fields)
