"""The service's origins in its roster, framed ceremonies, and user handles."""

import base64
from pathlib import Path

import pytest
import yaml
from authenticator import encode_base64url
from ledgers import LEDGER, verify_ledger
from reviewers import Visitor, create_invitation, create_visitor
from services import Site, make_refund
from support import run_cli, write_file

import vfr
from vfr.service.state.people import hash_person_id


def get_user_handle(site, secret):
    options = Visitor(site).post("/join/options", secret=secret).json()["options"]
    return base64.urlsafe_b64decode(options["user"]["id"])


def review_new_run(site, visitor, run_id):
    vfr.record(make_refund(run_id, unsure=True), policy=site.settings.policies[0], ledger=LEDGER)
    site.service.queue.follower.rebuild_tables()
    visitor.submit_review(run_id)


def test_roster_keeps_earlier_origins_after_port_change_and_copy():
    origins = ["https://review.example.org:8443", "https://review.example.org:9443"]
    site = Site(url=origins[0])
    passkey = (visitor := create_visitor(site, "reviewer-1")).passkey
    review_new_run(site, visitor, "before")
    site = Site(url=origins[1])
    visitor = Visitor(site)
    visitor.passkey, passkey.origin = passkey, origins[1]
    assert visitor.sign_in().is_success
    review_new_run(site, visitor, "after")
    assert run_cli("people", "invite", LEDGER, "reviewer-2").stdout.startswith(f"{origins[1]}/join#")
    vfr.Ledger("target").create()
    assert run_cli("people", "copy", LEDGER, "target").exit_code == 0
    roster = run_cli("roster", "target").stdout
    assert yaml.safe_load(roster)["origins"] == origins
    assert verify_ledger("--reviewers", write_file(Path("roster.yaml"), roster)).exit_code == 0


@pytest.mark.parametrize(
    "client_data", [{"crossOrigin": True}, {"topOrigin": "https://other.example"}], ids=str
)
def test_framed_registration_and_sign_in_are_rejected(client_data):
    site = Site()
    invitee, member = Visitor(site), create_visitor(site, "reviewer-1")
    invitee.passkey.client_data = member.passkey.client_data = client_data
    assert (
        invitee.accept_invitation(create_invitation("reviewer-2")).status_code,
        member.sign_in().status_code,
    ) == (403, 403)


def test_user_handle_differs_between_services_and_people_and_survives_reset(monkeypatch):
    site = Site()
    handles = [get_user_handle(site, create_invitation(id)) for id in ("reviewer-1", "reviewer-2")]
    assert get_user_handle(site, site.service.people.reset_passkeys("reviewer-1")) == handles[0]
    Path("second").mkdir()
    monkeypatch.chdir("second")
    handles.append(get_user_handle(Site(), create_invitation("reviewer-1")))
    assert [len(handle) for handle in set(handles)] == [64] * 3


def test_passkey_registered_with_hashed_user_handle_still_signs_in_and_reviews():
    site = Site()
    visitor = create_visitor(site, "reviewer-1")
    visitor.passkey.user = encode_base64url(bytes.fromhex(hash_person_id("reviewer-1")))
    assert visitor.sign_in().json() == {"id": "reviewer-1"}
    review_new_run(site, visitor, "run-1")
    assert (
        verify_ledger(
            "--reviewers", write_file(Path("roster.yaml"), run_cli("roster", LEDGER).stdout)
        ).exit_code
        == 0
    )
