"""A made-up Op whose output is the JSON arguments of a refund, for the reviewers' pages."""

from decimal import Decimal

from ledgers import LEDGER

import vfr

SCHEMA = {
    "type": "object",
    "required": ["order", "amount", "reason", "message", "items"],
    "properties": {
        "order": {"type": "integer", "title": "Order number"},
        "amount": {"type": "number", "minimum": 0, "description": "In euros."},
        "reason": {"$ref": "#/$defs/reason"},
        "message": {"type": "string"},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        "rate": {"type": "number"},
        "is_urgent": {"type": "boolean", "title": "Urgent"},
        "coupon": {"anyOf": [{"type": "string", "pattern": "^[A-Z]+$"}, {"type": "null"}]},
        "note": {"type": "string"},
    },
    "$defs": {
        "reason": {"enum": ["faulty", "lost"]},
        "item": {
            "type": "object",
            "required": ["name", "quantity"],
            "properties": {"name": {"type": "string"}, "quantity": {"type": "integer", "minimum": 1}},
        },
    },
}
POLICY = {
    "name": "json-refunds",
    "output_schema": SCHEMA,
    "variables": {"amount": {"type": "number", "from": "/amount"}},
    "obligations": {
        "one": {"by": "person", "signed": True, "may_edit": True},
        "two": {"by": "person", "count": 2, "role": "finance", "signed": True, "may_edit": True},
    },
    "gates": [
        {"id": "MEDIUM", "if": "amount > 100", "then": "one"},
        {"id": "LARGE", "if": "amount > 500", "then": "two"},
        {"id": "LIMIT", "if": "amount > 5000", "then": "stop"},
    ],
}
REFUND = {
    "order": 2**63 - 1,
    "amount": 150,
    "reason": "faulty",
    "message": "\nDear customer,\r\n\r\nWe will refund the kettle, to the payment card that you used.\r\n",
    "items": [{"name": "kettle", "quantity": 1}, {"name": "mug", "quantity": 4}],
    "rate": Decimal("0.12345678901234567890123"),
    "is_urgent": False,
    "coupon": None,
}


def record_document(id, document=REFUND, policy=POLICY):
    vfr.record({"id": id, "output": {"json": document}}, policy=policy, ledger=LEDGER)


def load_candidate(id):
    return vfr.Ledger(LEDGER).status(id).track.candidate.json
