"""Joining, signing in and signing out, with a software passkey."""

import time

import pytest
from authenticator import PRESENT
from ledgers import LEDGER
from reviewers import Visitor, create_invitation, create_visitor, get_attribute
from services import Site
from support import run_cli

from vfr.service import limits


@pytest.fixture
def site():
    return Site()


def advance_clock(monkeypatch, seconds):
    future_time = time.time() + seconds + 1
    monkeypatch.setattr(time, "time", lambda: future_time)


def test_invitation_is_single_use_and_not_consumed_by_viewing(site):
    secret, first, second = create_invitation("reviewer-1"), Visitor(site), Visitor(site)
    assert second.get(f"/join#{secret}").is_success
    options = second.post("/join/options", secret=secret).json()["options"]
    selection = options["authenticatorSelection"]
    assert (selection["residentKey"], selection["userVerification"]) == ("required", "required")
    assert first.accept_invitation(secret).json() == {"id": "reviewer-1"}
    assert first.get("/").status_code == 200
    assert (
        second.post("/join", secret=secret, credential=second.passkey.create_credential(options)).status_code
        == 410
    )
    assert second.get("/").status_code == 303


def test_invitation_challenge_and_session_expire(site, monkeypatch):
    secret, visitor = create_invitation("reviewer-2"), create_visitor(site, "reviewer-1")
    assertion = visitor.build_sign_in_assertion()
    advance_clock(monkeypatch, limits.CHALLENGE_TTL_SECONDS)
    assert visitor.post("/sign-in", credential=assertion).status_code == 403
    cookies = "; ".join(f"{name}={value}" for name, value in visitor.http.cookies.items())
    assert site.make_client({"Cookie": cookies}).get("/").status_code == 200
    advance_clock(monkeypatch, limits.INVITATION_TTL_SECONDS)
    assert site.make_client({"Cookie": cookies}).get("/").status_code == 303
    assert visitor.post("/join/options", secret=secret).status_code == 410


def test_sign_out_deletes_session_and_assertion_cannot_be_replayed(site):
    visitor = create_visitor(site, "reviewer-1")
    cookies = dict(visitor.http.cookies)
    assert visitor.post("/sign-out").is_success
    assert site.make_client(cookies=cookies).get("/").status_code == 303
    assertion = visitor.build_sign_in_assertion()
    assert visitor.post("/sign-in", credential=assertion).json() == {"id": "reviewer-1"}
    assert Visitor(site).post("/sign-in", credential=assertion).status_code == 403


@pytest.mark.parametrize("overrides", [{"flags": PRESENT}, {"origin": "http://localhost:8001"}], ids=str)
def test_passkey_requires_user_verification_and_same_origin(site, overrides):
    secret, invitee, member = (
        create_invitation("reviewer-2"),
        Visitor(site),
        create_visitor(site, "reviewer-1"),
    )
    for visitor in (invitee, member):
        vars(visitor.passkey).update(overrides)
    assert (invitee.accept_invitation(secret).status_code, member.sign_in().status_code) == (403, 403)
    assert Visitor(site).accept_invitation(secret).is_success


def test_cloned_revoked_or_wrong_key_cannot_sign_in(site):
    cloned_visitor, reset_visitor, wrong_key_visitor = (
        create_visitor(site, f"reviewer-{number}", has_counter=True) for number in range(3)
    )
    assert cloned_visitor.sign_in().is_success
    cloned_visitor.passkey.sign_count -= 1
    run_cli("people", "reset", LEDGER, "reviewer-1")
    wrong_key_visitor.passkey.sign = cloned_visitor.passkey.sign
    assert [
        visitor.sign_in().status_code for visitor in (cloned_visitor, reset_visitor, wrong_key_visitor)
    ] == [403] * 3


def test_malformed_credential_is_rejected(site, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FAILED_ATTEMPTS", 100)
    visitor, secret = create_visitor(site, "reviewer-1"), create_invitation("reviewer-2")
    registration = Visitor(site).passkey.create_credential(
        visitor.post("/join/options", secret=secret).json()["options"]
    )
    for path, valid_credential in (("/join", registration), ("/sign-in", visitor.build_sign_in_assertion())):
        fields = valid_credential["response"].keys() - {"userHandle"}
        malformed_credentials = [{}, valid_credential | {"rawId": "é"}, valid_credential | {"response": 7}]
        malformed_credentials += (
            valid_credential | {"response": valid_credential["response"] | {field: value}}
            for field in fields
            for value in ("", "W10", 7)
        )
        assert {
            visitor.post(path, secret=secret, credential=credential).status_code
            for credential in malformed_credentials
        } == {403}


def test_sign_in_redirects_only_to_local_paths(site):
    visitor = Visitor(site)
    for next_url in ("//elsewhere.example", "/\\elsewhere.example", "/\t/elsewhere.example", "javascript:1"):
        assert get_attribute(visitor.get("/sign-in", params={"next": next_url}), "data-next") == "/"
    assert (
        get_attribute(visitor.get("/runs?id=a%2Fb", follow_redirects=True), "data-next") == "/runs?id=a%2Fb"
    )
