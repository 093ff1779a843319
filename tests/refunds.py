"""A made-up refund that needs two signed approvals, its reviewers' keys, and their roster."""

import base64
import hashlib
import json
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from ledgers import LEDGER
from support import ROOT, run_cli, write_file

import vfr
from vfr.core.keys import format_passkey_line

DRAFT, EDIT = "We will refund 900 EUR.\n", "We will refund 90 EUR.\n"
PEOPLE = ("reviewer-1", "reviewer-2", "reviewer-3", "agent-1")
SIGN_OFF = {"by": "person", "count": 2, "role": "finance", "signed": True, "within": "2d", "may_edit": True}


def make_policy(**changes):
    """Build a policy in which GATE-01 requires SIGN_OFF with `changes`, and GATE-02 a human review."""
    rule = {key: value for key, value in (SIGN_OFF | changes).items() if value is not None}
    return {
        "name": "refunds",
        "variables": {"amount": {"type": "number"}, "complaint": {"type": "boolean", "survives_edit": True}},
        "obligations": {"sign_off": rule},
        "gates": [
            {"if": "amount > 100", "then": "sign_off"},
            {"if": "complaint", "then": "human_review_required"},
        ],
        "spot_checks": {"rate": 1},
    }


def make_run(id="refund-1", complaint=False, **changes):
    readings = {"amount": 900, "complaint": complaint}
    return {"id": id, "author": "agent-1", "readings": readings, "output": {"text": DRAFT}, **changes}


def set_up(*ids, rule=(), **changes):
    """Record the runs, and write policy.yaml, roster.yaml, draft.txt, edit.txt and each person's keys."""
    write_file(Path("policy.yaml"), make_policy(**dict(rule)))
    write_file(Path("draft.txt"), DRAFT)
    write_file(Path("edit.txt"), EDIT)
    for id in (*PEOPLE, "spare"):
        vfr.keygen(id)
    write_roster()
    for id in ids or ["refund-1"]:
        vfr.record(make_run(id, **changes), policy="policy.yaml", ledger=LEDGER)
    return vfr.Ledger(LEDGER)


def load_signed_sample():
    """Load a stored run with a signed edit, a passkey's approval and a spot check."""
    return vfr.Ledger(ROOT / "tests" / "formats" / "2" / "reviewed-ledger").status("kept").track


def read_public_key(id):
    return Path(f"{id}.pub").read_text().strip()


def write_roster(**changes):
    """Write roster.yaml. `reviewer_1={...}` updates that person's entry, and None omits it."""
    entries = {
        id: {"id": id, "roles": ["finance", "support"], "keys": [read_public_key(id)]} for id in PEOPLE
    }
    for name, change in changes.items():
        entry = entries.pop(id := name.replace("_", "-"))
        if change is not None:
            entries[id] = entry | change
    write_file(Path("roster.yaml"), {"reviewers": list(entries.values())})


def approve_run(by, run="refund-1", gates="GATE-01", **changes):
    defaults = {"approved": True, "rationale": "The parcel came back.", "role": "finance", "key": f"{by}.key"}
    return vfr.Ledger(LEDGER).review(run, gates, by=by, **defaults | changes)


def release_run(output="draft.txt", *arguments, run="refund-1"):
    return run_cli("release", LEDGER, run, "--output", output, *(arguments or PINNED), "--format", "json")


def verify_ledger(path=LEDGER, *arguments):
    return run_cli("verify", path, *(arguments or PINNED), "--format", "json")


PINNED = ("--policy", "policy.yaml", "--reviewers", "roster.yaml")


class Passkey:
    """A software authenticator that follows the WebAuthn specification."""

    def __init__(self, algorithm="es256", host="reviews.example"):
        self.host = host
        self.key, self.scheme = {
            "es256": lambda: (ec.generate_private_key(ec.SECP256R1()), (ec.ECDSA(hashes.SHA256()),)),
            "eddsa": lambda: (ed25519.Ed25519PrivateKey.generate(), ()),
            "rs256": lambda: (rsa.generate_private_key(65537, 2048), (padding.PKCS1v15(), hashes.SHA256())),
        }[algorithm]()
        der = self.key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.line = format_passkey_line(host, der)

    def sign_statement(self, statement, flags=0b101, host=None, **client_overrides):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(statement).digest()).rstrip(b"=").decode()
        defaults = {"type": "webauthn.get", "challenge": challenge, "origin": f"https://{self.host}"}
        client_data = json.dumps(defaults | client_overrides).encode()
        authenticator_data = hashlib.sha256((host or self.host).encode()).digest() + bytes(
            [flags, 0, 0, 0, 7]
        )
        value = self.key.sign(authenticator_data + hashlib.sha256(client_data).digest(), *self.scheme)
        parts = {"value": value, "authenticator_data": authenticator_data, "client_data": client_data}
        return vfr.Signature(
            key=self.line, **{name: base64.b64encode(part).decode() for name, part in parts.items()}
        )
