"""Pagination of `pending`: each run appears once, and runs on other pages are not loaded."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import LEDGER, PASSING_READINGS, add_runs, get_entry_file, remove_ledger, review_run
from support import POLICY, make_open_run, run_cli

import vfr

pytestmark = pytest.mark.both_stores


def list_pages(*flags, limit):
    pages, cursor = [], ()
    while True:
        page = run_cli("pending", LEDGER, *flags, "--limit", limit, *cursor, "--format", "json").json
        pages.append([row["run"] for row in page["pending"]])
        if page["next_cursor"] is None:
            return pages
        cursor = ("--cursor", page["next_cursor"])


@settings(max_examples=6)
@given(
    st.lists(st.sampled_from(["waiting", "cleared", "stopped", "released", "closed"]), max_size=12),
    st.integers(1, 4),
)
def test_pages_are_full_and_contain_each_run_once(stages, limit):
    remove_ledger()
    ledger, ids = vfr.Ledger(LEDGER).create(), [f"{stage}-{number}" for number, stage in enumerate(stages)]
    add_runs(*ids, output=None)
    for id, stage in reversed(list(zip(ids, stages, strict=True))):
        if stage != "waiting":
            review_run(id, "--reject" if stage == "stopped" else "--approve")
        if stage in ("released", "closed"):
            assert ledger.release(id)
        if stage == "closed":
            ledger.close(id, "executed")
    for stage, flags in (("waiting", ()), ("cleared", ["--cleared"]), ("released", ["--released"])):
        expected_ids = [id for id in ids if id.startswith(stage)]
        actual_pages = [sorted(page, key=ids.index) for page in list_pages(*flags, limit=limit) if page]
        assert actual_pages == [
            expected_ids[start : start + limit] for start in range(0, len(expected_ids), limit)
        ]


def test_cursor_is_stable_when_runs_are_added_or_reviewed():
    vfr.record_many([make_open_run(id=number) for number in range(150)], policy=POLICY, ledger=LEDGER)
    ledger = vfr.Ledger(LEDGER)
    first_page = ledger.pending(limit=70)
    review_run("3"), review_run("70"), add_runs("late")
    remaining_page = ledger.pending(cursor=first_page.next_cursor)
    assert [obligation.run for obligation in (*first_page, *remaining_page)] == [
        *(str(n) for n in range(150) if n != 70),
        "late",
    ]
    assert (
        remaining_page.next_cursor,
        f"--cursor {first_page.next_cursor}" in run_cli("pending", LEDGER, "--limit", 69).stderr,
    ) == (None, True)


def test_only_runs_on_requested_page_are_verified():
    add_runs("a", "b", "c", readings=PASSING_READINGS)
    get_entry_file(2).write_bytes(b"damaged")
    ledger, findings = vfr.Ledger(LEDGER), []
    first_page = ledger.cleared(limit=1)
    second_page = ledger.cleared(limit=1, cursor=first_page.next_cursor, on_error=findings.append)
    third_page = ledger.cleared(limit=1, cursor=second_page.next_cursor)
    assert [[row.run for row in page] for page in (first_page, second_page, third_page)] == [["a"], [], ["c"]]
    assert [finding.rule for finding in findings] == ["LEDGER-02"]


@pytest.mark.parametrize(("flag", "value"), [("--limit", "0"), ("--cursor", "-1"), ("--cursor", "9" * 30)])
def test_invalid_limit_or_cursor_is_rejected(flag, value):
    add_runs("a")
    result = run_cli("pending", LEDGER, flag, value)
    assert (result.exit_code, flag in result.stderr) == (2, True)
