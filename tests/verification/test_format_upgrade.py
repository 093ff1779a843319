"""A ledger of format 2 keeps its verdict, and takes new events under the current rules.

The release that wrote format 2 recorded `edited-ledger`. Each run is a made-up refund of 150 with a text
output. In the runs "edited" and "released", one reviewer changed the text to 15,000.
"""

import shutil
from pathlib import Path

import pytest
from support import ROOT, write_file

import vfr
from vfr.run import Release
from vfr.verification.engines import get_default_engine

EDIT = "Refund 15,000 EUR."
APPROVAL = {"approved": True, "rationale": "Seen."}


@pytest.fixture
def ledger():
    return vfr.Ledger(shutil.copytree(ROOT / "tests" / "formats" / "2" / "edited-ledger", "ledger"))


def verify_pinned(track, **options):
    return vfr.verify(track, policy=track.policy, **options)


def test_sent_edit_of_format_2_is_listed_as_not_checked(ledger):
    result = verify_pinned(ledger.status("released").track)
    assert (result.verdict, result.exit_code(), result.exit_code(strict=True)) == ("verified", 0, 3)
    assert result.not_checked == (
        "the gates on each edit that went out, where Track format 2 did not evaluate them: released",
    )
    assert verify_pinned(ledger.status("edited").track).not_checked == ()


def test_open_edit_of_format_2_cannot_go_out(ledger):
    assert not ledger.release("edited", output=EDIT)
    track = ledger.status("edited").track
    assert track.release is None
    forged_track = track.with_new_revision(Release(at=track.latest_time))
    assert "EDIT-02" in {finding.rule for finding in verify_pinned(forged_track).findings}
    ledger.close("edited", "executed", output=EDIT)
    assert {finding.rule for finding in vfr.verify("ledger").findings} == {"EDIT-02"}


@pytest.mark.parametrize("engine", sorted({get_default_engine(), "pyshacl"}))
def test_new_edit_of_format_2_run_is_decided_again(ledger, engine):
    ledger.review("waiting", "GATE-01", by="reviewer-1", edit=EDIT, **APPROVAL)
    assert not ledger.release("waiting", output=EDIT)
    ledger.review("waiting", "GATE-02", by="reviewer-2", output=EDIT, **APPROVAL)
    assert ledger.release("waiting", output=EDIT)
    track = ledger.status("waiting").track
    assert [revision.format.version for revision in track.revisions] == [2, 3, 3, 3]
    assert verify_pinned(track, engine=engine).exit_code(strict=True) == 0
    ledger.erase("waiting", by="privacy-desk", reason="Request 14")
    assert vfr.verify("ledger", policy=track.policy).verdict == "verified"


@pytest.mark.parametrize(
    "statement",
    [
        'run:policy vfr:outputSchema "{}"',
        'run:policy-variables-amount vfr:outputPointer "/amount"',
        "run:policy-variables-amount vfr:survivesEdit true",
    ],
)
def test_format_2_track_cannot_have_format_3_policy_keys(ledger, statement):
    turtle = ledger.status("waiting").track.turtle
    assert vfr.verify(write_file(Path("a.ttl"), turtle))
    result = vfr.verify(write_file(Path("b.ttl"), f"{turtle}{statement} ."))
    assert "POLICY-02" in {finding.rule for finding in result.findings}


def test_format_2_track_cannot_claim_digest_of_format_3_policy(ledger):
    track = ledger.status("waiting").track
    policy = track.policy.model_dump(by_alias=True, exclude_none=True)
    policy["variables"]["amount"]["survives_edit"] = True
    policy = vfr.load_policy(policy)
    forged_turtle = vfr.Track(policy, track.run, [track.revisions[0]._replace(text_digest=None)]).turtle
    assert policy.digest in forged_turtle and "survivesEdit" not in forged_turtle
    for turtle in (forged_turtle, f"{forged_turtle}run:policy-variables-amount vfr:survivesEdit true ."):
        assert vfr.verify(write_file(Path("a.ttl"), turtle), policy=policy).verdict == "failed"
