"""Signatures and the roster, at the release and in an audit."""

import hashlib
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from formats.samples import SAMPLES, make_sample
from ledgers import LEDGER, get_entry_file
from refunds import (
    EDIT,
    PINNED,
    Passkey,
    approve_run,
    make_run,
    read_public_key,
    release_run,
    set_up,
    verify_ledger,
    write_roster,
)
from support import ROOT, replace_once, run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
REVIEW = {"by": "reviewer-2", "approved": True, "rationale": "Seen.", "role": "finance"}


def create_approved_run():
    ledger = set_up()
    approve_run("reviewer-1")
    return ledger, approve_run("reviewer-2")


def test_without_roster_run_is_not_released_and_key_owners_are_unchecked():
    ledger, track = create_approved_run()
    assert (track.clearance, bool(track), bool(ledger.status("refund-1"))) == ("proceed", False, False)
    assert (
        run_cli("status", LEDGER, "refund-1").exit_code
        == release_run("draft.txt", "--policy", "policy.yaml").exit_code
        == 3
    )
    record_result = run_cli(
        "record", write_file(Path("run.json"), make_run()), "--policy", "policy.yaml", "--ledger", LEDGER
    )
    assert record_result.exit_code == 3
    assert [row.run for row in ledger.cleared()] == ["refund-1"]
    unpinned_result = verify_ledger(LEDGER, "--policy", "policy.yaml")
    assert (unpinned_result.exit_code, "no roster" in str(unpinned_result.json["not_checked"])) == (0, True)
    assert "no roster" not in str(verify_ledger().json["not_checked"])
    assert (unpinned_result.json["roster_pinned"], verify_ledger().json["roster_pinned"]) == (False, True)
    assert ledger.status("refund-1", reviewers="roster.yaml")


@pytest.mark.parametrize(
    "entry",
    [None, {"until": "2020-01-01"}, {"from": "2999-01-01"}, {"roles": ["support"]}, {"keys": []}],
    ids=["unknown", "removed", "not yet there", "another role", "another key"],
)
def test_review_that_does_not_match_roster_blocks_release(entry):
    create_approved_run()
    write_roster(reviewer_2=entry)
    assert (release_run().exit_code, release_run().rules) == (1, {"ROSTER-01"})
    assert (verify_ledger().exit_code, verify_ledger().rules) == (1, {"ROSTER-01"})
    assert (
        run_cli("show", LEDGER, "refund-1", *PINNED).exit_code
        == run_cli("report", LEDGER, *PINNED).exit_code
        == 1
    )
    with pytest.raises(vfr.InputError, match="reviewer-2"):
        approve_run("reviewer-2", reviewers="roster.yaml")


def test_roster_is_checked_at_stored_time_not_review_time():
    now = datetime.now(UTC)
    set_up(started=now - timedelta(days=9))
    approve_run("reviewer-1")
    approve_run("reviewer-2", at=now - timedelta(days=8))
    write_roster(reviewer_2={"until": (now - timedelta(days=7)).isoformat()})
    assert verify_ledger().rules == {"ROSTER-01"}
    write_roster(reviewer_2={"until": datetime.now(UTC).isoformat()})
    assert verify_ledger().exit_code == release_run().exit_code == 0
    write_roster(reviewer_2={"until": datetime.now(UTC).date().isoformat()})
    assert verify_ledger().exit_code == 0


@pytest.mark.directory_only
@pytest.mark.parametrize(
    ("make_changes", "expected_message"),
    [
        (lambda: {"keys": [read_public_key("reviewer-1")]}, "one holder"),
        (lambda: {"id": "Reviewer 1"}, "would be taken for"),
        (lambda: {"keys": [Path("spare.key").read_text()]}, "is not a public key"),
        (lambda: {"keys": [read_public_key("spare").replace("spare", "other")]}, "damaged"),
        (lambda: {"keys": ["webauthn:a.example+es256+AAAA"]}, "damaged"),
        (lambda: {"from": "2027-01-02", "until": "2027-01-01"}, "before"),
        (lambda: {"until": "1/2/2027"}, "ISO 8601"),
    ],
)
def test_invalid_roster_is_rejected_with_its_location(make_changes, expected_message):
    set_up()
    write_roster(reviewer_2=make_changes())
    result = run_cli("verify", LEDGER, *PINNED)
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("roster.yaml", "reviewers[3]", expected_message))
    assert Path("spare.key").read_text().strip()[-40:] not in result.stderr


@pytest.mark.parametrize("algorithm", ["es256", "eddsa", "rs256"])
def test_passkey_signature_verifies_after_erasure(algorithm):
    ledger, passkey = set_up(), Passkey(algorithm)
    write_roster(reviewer_2={"keys": [passkey.line]})
    approve_run("reviewer-1", edit=EDIT)
    signature = passkey.sign_statement(ledger.statement("refund-1", "GATE-01", output=EDIT, **REVIEW))
    ledger.review("refund-1", "GATE-01", output=EDIT, signature=signature, reviewers="roster.yaml", **REVIEW)
    assert release_run("edit.txt").exit_code == 0
    ledger.erase("refund-1", by="officer-1", reason="Asked for.")
    assert verify_ledger().json["verdict"] == "verified"


@pytest.mark.directory_only
@pytest.mark.parametrize(
    "ceremony",
    [
        {"flags": 0b001},
        {"flags": 0b100},
        {"host": "other.example"},
        {"origin": "https://notreviews.example"},
        {"origin": None},
        {"crossOrigin": True},
        {"type": "webauthn.create"},
        {"challenge": "AAAA"},
    ],
)
def test_passkey_requires_user_verification_origin_and_challenge(ceremony):
    ledger = set_up()
    signature = Passkey().sign_statement(ledger.statement("refund-1", "GATE-01", **REVIEW), **ceremony)
    with pytest.raises(vfr.InputError, match="signature"):
        ledger.review("refund-1", "GATE-01", signature=signature, **REVIEW)
    assert ledger.status("refund-1").track.revision == 1


@pytest.mark.directory_only
def test_statement_matches_the_manual():
    ledger = set_up()
    statement = json.loads(ledger.statement("refund-1", "GATE-01", **REVIEW))
    lines = [
        line for line in get_entry_file(1).read_bytes().splitlines(keepends=True) if line[:1] not in b"#\n"
    ]
    assert statement["first_section"] == hashlib.sha256(b"".join(lines)).hexdigest()
    assert f'vfr:commitment "{statement["candidate"]}"' in get_entry_file(1).read_text()
    manual = (ROOT / "docs" / "reviews.md").read_text()
    assert all(f"`{key}`" in manual for key in statement)


@pytest.mark.directory_only
def test_signed_track_verifies_as_file_and_after_rdflib_serialization():
    _, track = create_approved_run()
    write_file(Path("ours.ttl"), track.turtle)
    write_file(Path("theirs.ttl"), track.graph.serialize(format="turtle"))
    assert verify_ledger("ours.ttl").exit_code == verify_ledger("theirs.ttl").exit_code == 0


@pytest.mark.directory_only
def test_open_run_of_format_1_accepts_signed_review():
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "signed-ledger", "ledger")
    ledger, obligation = vfr.Ledger("ledger"), vfr.Ledger("ledger").pending()[0]
    vfr.keygen("reviewer-2")
    assert (
        ledger.review(obligation.run, obligation.gate, key="reviewer-2.key", **REVIEW)
        .run.reviews[-1]
        .signature
    )
    assert not ledger.status(obligation.run).findings


@pytest.mark.directory_only
def test_new_run_with_signed_review_is_rejected():
    _, track = create_approved_run()
    with pytest.raises(vfr.InputError, match="signature"):
        vfr.record(
            make_run("refund-2", reviews=track.run.reviews, started=track.run.started), policy="policy.yaml"
        )


@pytest.mark.directory_only
@pytest.mark.parametrize("name", SAMPLES)
def test_signature_on_each_sample_verifies_after_erasure(name):
    policy, run = make_sample(name)
    track = vfr.record(run, policy=policy, ledger=LEDGER)
    vfr.keygen("reviewer-2")
    ledger = vfr.Ledger(LEDGER)
    ledger.review(name, "GATE-01", key="reviewer-2.key", **REVIEW | {"approved": False})
    ledger.erase(name, by="officer-1", reason="Asked for.")
    assert ledger.status(name).track.first_section_digest == track.first_section_digest
    assert "SIGN-01" not in {finding.rule for finding in vfr.verify(LEDGER).findings}


@pytest.mark.directory_only
def test_modified_text_in_signed_track_fails_verification():
    set_up(tags={"ticket": "T-17"})
    modified_turtle = replace_once(approve_run("reviewer-1").turtle, "T-17", "T-18")
    assert verify_ledger(write_file(Path("copy.ttl"), modified_turtle)).exit_code == 1
