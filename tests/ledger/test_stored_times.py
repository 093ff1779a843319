"""A ledger's stored times never decrease, and an audit reports those that do (TIME-02)."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import refunds
from clocks import build_entries, forge_unrelated_runs, make_run, shift_clock
from ledgers import LEDGER, forge_ledger, get_entry_file, read_index_lines, sign_checkpoint, verify_ledger
from support import POLICY, run_cli, write_file

import vfr
from vfr.track.formats import FORMATS
from vfr.track.revision import Revision

pytestmark = pytest.mark.both_stores
NOW, MINUTE, DAY = timedelta(0), timedelta(minutes=1), timedelta(days=1)


def get_failed_entry_numbers(*options):
    findings = verify_ledger("--policy", POLICY, *options).json["findings"]
    assert {finding["rule"] for finding in findings} <= {"TIME-02"}
    return [int(finding["message"].split()[1]) for finding in findings]


def write_backdated_review(review_offset):
    """Entry 3 is a review at `review_offset`, after entry 2 of another run was stored now."""
    record_entry, review_entry = build_entries("old", -90 * DAY, review_offset)
    forge_ledger(record_entry, *build_entries("recent", NOW), review_entry)


@pytest.mark.parametrize(("offset", "expected"), [(-60 * DAY, [3]), (-6 * MINUTE, [3]), (-4 * MINUTE, [])])
def test_backdated_review_fails_beyond_max_clock_skew(offset, expected):
    write_backdated_review(offset)
    assert get_failed_entry_numbers() == expected


def test_report_and_show_include_time_finding():
    write_backdated_review(-60 * DAY)
    assert run_cli("report", LEDGER, "-o", "report.html").exit_code == 1
    assert "TIME-02" in Path("report.html").read_text()
    result = run_cli("show", LEDGER, "old")
    assert (result.exit_code, "TIME-02" in result.stdout, run_cli("show", LEDGER, "recent").exit_code) == (
        1,
        True,
        0,
    )


def test_since_compares_stored_times_with_skipped_entries():
    record_entry, review_entry = build_entries("old", -90 * DAY, -60 * DAY)
    earlier_entries = [record_entry, *build_entries("recent", NOW)]
    forge_ledger(*earlier_entries)
    sign_checkpoint("earlier.txt")
    forge_ledger(*earlier_entries, review_entry)
    assert get_failed_entry_numbers("--since", "earlier.txt", "--key", "audit.pub") == [3]


def test_small_time_regressions_accumulate():
    runs = [build_entries(f"run-{index}", -DAY, -4 * index * MINUTE) for index in range(4)]
    forge_ledger(*(record_entry for record_entry, _ in runs), *(review_entry for _, review_entry in runs))
    assert get_failed_entry_numbers() == [7, 8]


@pytest.mark.parametrize(("version", "expected_numbers"), [(2, [4]), (3, [3, 4])])
def test_only_format_2_batch_may_be_built_before_append(version, expected_numbers):
    policy, entries = vfr.load_policy(POLICY), []
    for index, offset in enumerate((-121 * MINUTE, NOW, -120 * MINUTE, -2 * DAY)):
        time = datetime.now(UTC) + offset
        run = vfr.Run.parse(make_run(f"run-{index}") | {"started": time})
        track = vfr.Track(policy, run, [Revision(format=FORMATS[version])]).with_storage_metadata(time)
        entries.append((track.last_section, run.id, 1, "owes"))
    forge_ledger(*entries)
    assert get_failed_entry_numbers() == expected_numbers


def test_proof_detects_time_regression_within_run():
    ((record_entry, text), *metadata), ((review_entry, review_text), *review_metadata) = build_entries(
        "a", NOW, NOW
    )
    section = review_entry.removeprefix(record_entry).replace('vfr:storedAt "20', 'vfr:storedAt "19')
    forge_ledger(((record_entry, text), *metadata), ((record_entry + section, review_text), *review_metadata))
    sign_checkpoint()
    vfr.Ledger(LEDGER).proof("a", checkpoint="checkpoint.txt", to="proof")
    assert [finding.rule for finding in vfr.verify("proof", key="audit.pub").findings] == ["TIME-02"]


def test_time_finding_can_be_listed_as_known():
    write_backdated_review(-60 * DAY)
    (digest,) = [file.digest for file in vfr.verify(LEDGER).files if file.findings]
    assert verify_ledger("--known", write_file(Path("known.txt"), f"{digest} TIME-02")).exit_code == 0


def record_run(run_id, **overrides):
    return vfr.record(make_run(run_id) | overrides, policy=POLICY, ledger=LEDGER)


def read_stored_times():
    entries = (get_entry_file(number).read_text() for number in range(1, len(read_index_lines()) + 1))
    return [datetime.fromisoformat(re.findall('storedAt "(.*?)"', text)[-1]) for text in entries]


def test_removed_reviewer_cannot_sign_with_backdated_clock():
    with shift_clock(-90 * DAY):
        vfr.record(refunds.make_run(), policy=refunds.make_policy(count=1), ledger="earlier")
    vfr.Ledger("earlier").copy_to(LEDGER, move=True)
    record_run("recent")
    vfr.keygen("reviewer-1")
    removed_at = (datetime.now().astimezone() - 30 * DAY).isoformat()
    reviewer = {"id": "reviewer-1", "roles": ["finance"], "keys": [refunds.read_public_key("reviewer-1")]}
    roster = {"reviewers": [reviewer | {"until": removed_at}]}
    with shift_clock(-60 * DAY), pytest.raises(vfr.StorageError, match="nothing was written"):
        refunds.approve_run("reviewer-1", reviewers=roster)
    assert not vfr.Ledger(LEDGER).release("refund-1", output=refunds.DRAFT, reviewers=roster)
    assert len(read_index_lines()) == 2


def test_stored_times_are_monotonic_for_every_write_with_slow_clock():
    forge_unrelated_runs(4 * MINUTE)
    ledger = vfr.Ledger(LEDGER)
    record_run("a")
    vfr.record_many([make_run("b"), make_run("c")], policy=POLICY, ledger=LEDGER)
    record_run("d", supersedes="b")
    ledger.review("a", "GATE-02", by="reviewer-7", approved=True, rationale="Seen.")
    assert ledger.release("a")
    closed_track = ledger.close("a", "executed")
    assert closed_track.turtle == ledger.status("a").track.turtle
    ledger.erase("a", by="privacy-desk", reason="Request 14")
    record_run("e")
    stored_times = read_stored_times()
    assert (len(stored_times), stored_times, verify_ledger().exit_code) == (11, sorted(stored_times), 0)


def test_stored_times_are_monotonic_with_concurrent_writers():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record_run, map(str, range(48))))
    stored_times = read_stored_times()
    assert (len(stored_times), stored_times) == (48, sorted(stored_times))


def test_write_fails_when_clock_regresses_in_small_steps():
    record_run("first")
    with shift_clock(-4 * MINUTE):
        record_run("second")
    with shift_clock(-8 * MINUTE), pytest.raises(vfr.StorageError, match="clock"):
        record_run("third")


def test_write_fails_when_last_stored_time_is_in_future():
    forge_unrelated_runs(365 * DAY)
    result = run_cli("close", LEDGER, "run-0", "--executed")
    assert (result.exit_code, "its last entry was stored at" in result.stderr, len(read_index_lines())) == (
        2,
        True,
        1,
    )


@pytest.mark.postgres
@pytest.mark.parametrize("offset", [365 * DAY, -60 * DAY])
def test_database_rejects_writer_with_skewed_clock(offset):
    with shift_clock(offset), pytest.raises(vfr.StorageError, match="the server's"):
        record_run("wrong")
    record_run("right")
    assert len(read_index_lines()) == 1
