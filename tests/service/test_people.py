"""People, their keys over time, and tokens."""

import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from ledgers import LEDGER, verify_ledger
from services import REFUNDS, TEXT, Site, create_reviewer, get_run_path, make_refund, sign_off
from support import run_cli, write_file

import vfr
from vfr.core.keys import format_passkey_line
from vfr.service import limits
from vfr.service.state import open_database
from vfr.service.state.people import Passkey

pytestmark = pytest.mark.both_stores


def make_passkey(id):
    key = (
        Ed25519PrivateKey.generate()
        .public_key()
        .public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    )
    return Passkey(id, format_passkey_line("localhost", key))


def run_people_command(command, *arguments):
    return run_cli("people", command, LEDGER, *arguments)


def get_link_secret(command, *arguments):
    page, _, secret = run_people_command(command, *arguments).stdout.strip().partition("#")
    assert page == "http://localhost:8000/join"
    return secret


@pytest.mark.parametrize(
    "change", [["remove"], ["roles", "legal"], ["key", "--none"]], ids=lambda change: change[0]
)
def test_roster_change_invalidates_only_later_reviews(change):
    api = Site().make_pipeline_client()
    for id in ("reviewer-1", "reviewer-2"):
        create_reviewer(id, "finance")

    def record_and_approve(id):
        api.post("/api/runs", json=make_refund(id, 900))
        sign_off(id, "reviewer-1")
        sign_off(id, "reviewer-2")

    def verify_with_roster():
        return verify_ledger("--reviewers", write_file(Path("roster.yaml"), run_cli("roster", LEDGER).stdout))

    record_and_approve("before")
    assert run_people_command(change[0], "reviewer-1", *change[1:]).exit_code == 0
    assert verify_with_roster().exit_code == 0
    record_and_approve("after")
    responses = [
        api.post(get_run_path(id, "release"), json={"output": {"text": TEXT}}) for id in ("before", "after")
    ]
    assert [response.status_code for response in responses] == [200, 409]
    assert verify_with_roster().rules == {"ROSTER-01"}


def test_only_latest_invitation_is_valid_and_single_use():
    people = Site().service.people
    revoked_secret, secret = (
        get_link_secret("invite", "reviewer-1", "--role", "finance"),
        get_link_secret("invite", "reviewer-1"),
    )
    assert (people.find_invitee(revoked_secret), people.find_session_person(secret)) == (None, None)

    def try_join(number):
        try:
            return people.accept_invitation(secret, make_passkey(f"passkey-{number}"))
        except vfr.InputError:
            return None

    with ThreadPoolExecutor(4) as pool:
        [person] = filter(None, pool.map(try_join, range(4)))
    [person_json] = run_people_command("list", "--format", "json").json["people"]
    assert person_json == {
        "id": "reviewer-1",
        "kind": "reviewer",
        "roles": ["finance"],
        "keys": [*person.keys],
        "passkeys": 1,
    }


def test_invitations_sessions_and_challenges_expire(monkeypatch):
    service, other_service = Site().service, Site().service
    challenge = service.challenges.create_challenge()
    assert [
        other_service.challenges.consume_challenge(value)
        for value in (challenge[:-1], b"", challenge, challenge)
    ] == [
        0,
        0,
        1,
        0,
    ]
    for name in ("INVITATION_TTL_SECONDS", "SESSION_TTL_SECONDS", "CHALLENGE_TTL_SECONDS"):
        monkeypatch.setattr(limits, name, -1)
    assert service.people.find_invitee(service.people.invite_person("reviewer-1")) is None
    assert (
        service.people.find_session_person(
            service.people.create_session(service.people.get_person("reviewer-1"))
        )
        is None
    )
    assert not service.challenges.consume_challenge(service.challenges.create_challenge())


def test_reset_revokes_passkey_and_allows_replacement():
    people, lost_passkey, new_passkey = Site().service.people, make_passkey("lost"), make_passkey("new")
    person = people.accept_invitation(get_link_secret("invite", "reviewer-1"), lost_passkey)
    assert [people.update_sign_count(lost_passkey, count) for count in (0, 2**32 - 1, 2**32 - 1, 0)] == [
        1,
        1,
        0,
        0,
    ]
    session_secret, secret = people.create_session(person), get_link_secret("reset", "reviewer-1")
    assert (people.find_session_person(session_secret), people.find_passkey("lost")) == (None, None)
    for revoked_call in (
        lambda: people.create_session(person),
        lambda: people.accept_invitation(secret, lost_passkey),
    ):
        with pytest.raises(vfr.InputError):
            revoked_call()
    assert people.find_passkey("new") is None
    assert people.accept_invitation(secret, new_passkey).keys == (new_passkey.key,)
    assert [entry.keys for entry in people.get_roster().reviewers] == [
        (),
        (lost_passkey.key,),
        (),
        (new_passkey.key,),
    ]


def test_removal_and_revocation_take_effect_immediately():
    site = Site()
    callers = site.make_browser_client(site.create_person("reviewer-1")), site.make_pipeline_client()
    invitation = get_link_secret("invite", "reviewer-1")
    assert [caller.get("/api/openapi.json").status_code for caller in callers] == [200, 200]
    assert [
        token["name"] for token in run_cli("tokens", "list", LEDGER, "--format", "json").json["tokens"]
    ] == ["pipeline"]
    assert (
        run_people_command("remove", "reviewer-1").exit_code,
        run_cli("tokens", "revoke", LEDGER, "pipeline").exit_code,
    ) == (0, 0)
    get_link_secret("invite", "reviewer-1")  # restores neither the session nor the invitation
    assert [caller.get("/api/openapi.json").status_code for caller in callers] == [401, 401]
    assert site.service.people.find_invitee(invitation) is None


def test_invalid_people_and_token_commands_leave_roster_unchanged():
    Site().make_pipeline_client()
    create_reviewer("reviewer-1", "finance")
    get_link_secret("invite", "reviewer-2")
    get_link_secret("invite", "auditor-1", "--auditor")
    original_roster = run_cli("roster", LEDGER).stdout
    assert "auditor-1" not in original_roster
    results = [
        run_people_command("invite", "Reviewer 1"),
        run_people_command("invite", "reviewer-1", "--auditor"),
        run_people_command("invite", "reviewer-1", "--role", "legal"),
        run_people_command("invite", "auditor-2", "--auditor", "--role", "finance"),
        *(run_people_command("invite", id) for id in ("...", "a\nb", "x" * 201)),
        run_people_command("key", "reviewer-2", "reviewer-1.pub"),
        run_people_command("key", "reviewer-2", "reviewer-1.key"),
        run_people_command("roles", "auditor-1", "finance"),
        run_people_command("remove", "nobody"),
        run_cli("tokens", "create", LEDGER, "pipeline"),
        run_cli("tokens", "revoke", LEDGER, "none"),
        run_cli("people", "list", "no-ledger"),
    ]
    assert [result.exit_code for result in results] == [2] * len(results)
    assert run_cli("roster", LEDGER).stdout == original_roster


def test_people_and_tokens_can_be_copied_to_moved_ledger():
    token = Site().make_pipeline_client().headers["authorization"]
    vfr.record(make_refund("r", 900), policy=REFUNDS, ledger=LEDGER)
    for id in ("reviewer-1", "reviewer-2"):
        create_reviewer(id, "finance")
        sign_off("r", id)
    assert run_cli("copy", LEDGER, "moved", "--move").exit_code == 0
    api = Site(ledger="moved").make_client({"Authorization": token})
    assert api.get(get_run_path("r")).status_code == 401
    assert [run_people_command("copy", "moved").exit_code for _ in range(2)] == [0, 2]
    assert run_cli("roster", "moved").stdout == run_cli("roster", LEDGER).stdout
    assert api.post(get_run_path("r", "release"), json={"output": {"text": TEXT}}).status_code == 200


def test_concurrent_schema_creation_succeeds_and_newer_version_is_rejected():
    vfr.Ledger(LEDGER).create()
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(open_database, [str(LEDGER)] * 4))
    assert databases[0].query("UPDATE service SET version = 999 RETURNING version") == [(999,)]
    assert (run_people_command("list").exit_code, "upgrade" in run_people_command("list").stderr) == (2, True)


@pytest.mark.directory_only
def test_state_files_are_private_and_ignored_by_verify_copy_and_git():
    site = Site()
    vfr.record(make_refund("r"), policy=REFUNDS, ledger=LEDGER)
    site.create_person("reviewer-1")
    files = list(Path(LEDGER, ".service").glob("state*"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert (
        verify_ledger().exit_code,
        run_cli("verify", ".").exit_code,
        run_cli("copy", LEDGER, "copied").exit_code,
    ) == (0, 0, 0)
    assert not Path("copied", ".service").exists()
    subprocess.run(["git", "init", "-q"], check=True)
    git_status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True)
    assert ("ledger/ledger-index.txt" in git_status, ".service" in git_status) == (True, False)
