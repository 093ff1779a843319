"""Offline verification binds a passkey's signature to an exact origin, and to one encoding."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from ledgers import LEDGER
from malformed_base64 import set_padding_bit
from refunds import Passkey, approve_run, load_signed_sample, release_run, set_up, verify_ledger, write_roster
from support import ROOT, replace_once, write_file

import vfr

REVIEW = {"by": "reviewer-2", "approved": True, "rationale": "Seen.", "role": "finance"}


def sign_review(passkey, **client_data):
    ledger = set_up()
    write_roster(reviewer_2={"keys": [passkey.line]})
    approve_run("reviewer-1")
    return passkey.sign_statement(ledger.statement("refund-1", "GATE-01", **REVIEW), **client_data)


def store_review(signature, **options):
    return vfr.Ledger(LEDGER).review("refund-1", "GATE-01", signature=signature, **REVIEW, **options)


def set_origins(origins):
    roster = Path("roster.yaml")
    write_file(roster, yaml.safe_load(roster.read_text()) | {"origins": origins})


@pytest.mark.parametrize(
    ("host", "origin", "origins"),
    [
        ("review.example.org", "https://blog.review.example.org", None),
        ("review.example.org", "http://review.example.org", None),
        ("review.example.org", "https://review.example.org:8443", None),
        ("review.example.org", "https://user@review.example.org/path", None),
        ("review.example.org", "https://review.example.org", ["https://review.example.org:8443"]),
        ("localhost", "http://localhost:8001", None),
    ],
)
def test_signature_from_unlisted_origin_breaks_roster_rule(host, origin, origins):
    signature = sign_review(Passkey(host=host), origin=origin)
    if origins:
        set_origins(origins)
    with pytest.raises(vfr.InputError, match="signed on the origin"):
        store_review(signature, reviewers="roster.yaml")
    store_review(signature)
    for result in (verify_ledger(), release_run()):
        assert (result.exit_code, result.rules) == (1, {"ROSTER-01"})


@pytest.mark.parametrize(
    ("host", "origin", "origins"),
    [
        ("review.example.org", "https://review.example.org", None),
        ("localhost", "http://localhost:8000", None),
        ("example.org", "https://review.example.org:8443", "https://Review.example.org:8443/"),
    ],
)
def test_signature_from_default_or_listed_origin_verifies(host, origin, origins):
    store_review(sign_review(Passkey(host=host), origin=origin))
    if origins:
        set_origins(origins)
    assert (verify_ledger().json["verdict"], release_run().exit_code) == ("verified", 0)


def test_stored_sample_signed_on_custom_port_verifies_once_roster_lists_its_origin():
    shutil.copytree(ROOT / "tests" / "formats" / "2" / "reviewed-ledger", "sample")
    keys = {
        review.by: [review.signature.key] if review.signature else []
        for review in load_signed_sample().run.reviews
    }
    reviewers = [{"id": id, "roles": "finance", "keys": lines} for id, lines in keys.items()]
    write_file(Path("roster.yaml"), {"reviewers": reviewers})
    result = verify_ledger("sample", "--reviewers", "roster.yaml")
    assert (result.rules, "https://reviews.example:8443" in result.stdout) == ({"ROSTER-01"}, True)
    set_origins(["https://reviews.example:8443"])
    assert verify_ledger("sample", "--reviewers", "roster.yaml").exit_code == 0


@pytest.mark.parametrize("origin", ["review.example.org", "http://review.example.org", "https://a.example/b"])
def test_invalid_roster_origin_is_reported_with_its_location(origin):
    set_up()
    set_origins([origin])
    result = verify_ledger()
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("roster.yaml", "origins[", "is not an origin"))


@pytest.mark.parametrize(
    "ceremony",
    [{"topOrigin": "https://other.example"}, {"crossOrigin": 0}, {"flags": 0b10101}],
    ids=json.dumps,
)
def test_framed_or_inconsistent_assertion_is_rejected(ceremony):
    with pytest.raises(vfr.InputError, match="the signature"):
        store_review(sign_review(Passkey(), **ceremony))


def test_synced_passkey_with_both_backup_flags_verifies():
    store_review(sign_review(Passkey(), flags=0b11101, crossOrigin=False))
    assert verify_ledger().exit_code == 0


@pytest.mark.parametrize("field", ["key", "value", "authenticator_data"])
def test_non_canonical_base64_in_track_fails_verification(field):
    signature = sign_review(Passkey("eddsa"))
    encoded = getattr(signature, field)
    turtle = store_review(signature).turtle
    assert verify_ledger(write_file(Path("original.ttl"), turtle), "--policy", "policy.yaml").exit_code == 0
    modified = write_file(Path("modified.ttl"), replace_once(turtle, encoded, set_padding_bit(encoded)))
    assert verify_ledger(modified, "--policy", "policy.yaml").exit_code == 1
