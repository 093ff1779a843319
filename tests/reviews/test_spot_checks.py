"""The selection of runs for spot checks, and the recorded verdicts."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from ledgers import LEDGER, dump_ledger, forge_ledger, read_index_lines
from refunds import make_policy, make_run, set_up, verify_ledger
from support import run_cli, write_file

import vfr
from vfr.run import SpotCheck

pytestmark = pytest.mark.both_stores
PASSING_READINGS = {"amount": 5, "complaint": False}


def submit_spot_check(id, by="reviewer-1", verdict="--approve", *arguments):
    return run_cli(
        "review", LEDGER, id, "--spot-check", "--by", by, verdict, "--rationale", "The sum fits.", *arguments
    )


def test_draw_is_reproducible_from_the_index():
    write_file(Path("policy.yaml"), make_policy() | {"spot_checks": {"rate": "25%"}})
    runs = [
        make_run(f"refund-{index}", **{"readings": PASSING_READINGS} if index % 2 else {})
        for index in range(60)
    ]
    vfr.record_many(runs, policy="policy.yaml", ledger=LEDGER)
    drawn_ids = [
        f"refund-{index}" for index, line in enumerate(read_index_lines()) if line.split()[2][:1] in b"0123"
    ]
    ledger = vfr.Ledger(LEDGER)
    assert sorted(row.run for row in ledger.spot_checks()) == sorted(drawn_ids)
    first_page = ledger.spot_checks(limit=1)
    assert sorted(
        row.run for row in first_page + ledger.spot_checks(cursor=first_page.next_cursor)
    ) == sorted(drawn_ids)
    result = submit_spot_check(next(run["id"] for run in runs if run["id"] not in drawn_ids))
    assert (result.exit_code, "not drawn" in result.stderr) == (2, True)


def test_spot_check_is_accepted_once_even_on_closed_run_and_preserves_clearance():
    ledger = set_up("closed", "open", readings=PASSING_READINGS)
    ledger.close("closed", "executed")
    assert "2 runs drawn" in run_cli("pending", LEDGER, "--spot-checks").stderr
    assert submit_spot_check("closed", "agent-1").exit_code == 2
    assert submit_spot_check("closed", "reviewer-1", "--reject", "--key", "reviewer-1.key").exit_code == 0
    assert submit_spot_check("closed", "reviewer-2").exit_code == 2
    assert submit_spot_check("open", "reviewer-1", "--reject").exit_code == 0
    assert (ledger.spot_checks(), bool(ledger.status("open"))) == ([], True)
    rows = vfr.query(LEDGER, name="spot-checks")
    assert [(row["run"], row["fit"], row["held"], bool(row["key"])) for row in rows] == [
        ("closed", False, False, True),
        ("open", False, False, False),
    ]
    assert "not fit to go out" in " ".join(vfr.show(LEDGER, "closed").sentences)
    ledger.erase(["closed", "open"], by="officer-1", reason="Asked for.")
    assert (verify_ledger().json["verdict"], b"The sum fits" in dump_ledger()) == ("verified", False)


def test_spot_check_approves_no_gate_and_is_checked_against_roster():
    ledger = set_up()
    assert submit_spot_check("refund-1", "stranger-1").exit_code == 0
    assert ledger.status("refund-1").stage == "waiting"
    assert verify_ledger().rules == {"ROSTER-01"}


def test_erased_run_is_excluded_from_spot_checks():
    ledger = set_up()
    ledger.erase("refund-1", by="officer-1", reason="Asked for.")
    assert (ledger.spot_checks(), submit_spot_check("refund-1").exit_code) == ([], 2)


@pytest.mark.parametrize(
    ("spot_checks", "by"), [({"rate": 0}, "reviewer-1"), (None, "reviewer-1"), ({"rate": 1}, "agent-1")]
)
def test_forged_spot_check_fails_verification(spot_checks, by):
    track = vfr.record(
        make_run(readings=PASSING_READINGS),
        policy=make_policy() | {"spot_checks": spot_checks},
        ledger=LEDGER,
    )
    now = datetime.now(UTC)
    (first_section, first_text), (second_section, second_text) = (
        track.with_new_revision(SpotCheck(at=now, by=by, approved=True, rationale="Fine."))
        .with_storage_metadata(now)
        .sections
    )
    forge_ledger(
        ((first_section, first_text), "refund-1", 1, "open"),
        ((first_section + second_section, second_text), "refund-1", 2, "open"),
    )
    assert {finding.rule for finding in vfr.verify(LEDGER).findings} == {"SPOT-01"}
