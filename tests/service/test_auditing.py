"""The auditors' pages: run search, stories and downloads."""

import re
from pathlib import Path

import pytest
from ledgers import LEDGER, get_text_file
from reviewers import create_visitor, get_attribute, get_review_path
from services import REFUNDS, TEXT, Site, make_refund, sign_off
from support import run_cli, write_file

import vfr
from vfr.ledger.entry import compute_run_key


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def auditor(site):
    return create_visitor(site, "auditor-1", "--auditor")


def record_refund(id, amount=900, policy=REFUNDS, **extra_fields):
    vfr.record(make_refund(id, amount, **extra_fields), policy=policy, ledger=LEDGER)


def parse_run_keys(page):
    return re.findall('href="/runs/([0-9a-f]+)"', page.raise_for_status().text)


def get_story_html(auditor, id):
    return auditor.get(f"/runs/{compute_run_key(id)}").raise_for_status().text


def test_run_search_filters_and_paginates(auditor):
    record_refund("a/b?c", started="2026-11-02T23:59:59Z")
    record_refund("calm", 10, started="2026-11-03T00:00:00Z")
    empty_search = dict.fromkeys(("id", "op", "stage", "since", "until"), "")
    for search, expected_ids in (
        ({}, ["calm", "a/b?c"]),
        ({"id": " a/b?c "}, ["a/b?c"]),
        ({"stage": "cleared", "op": "refunds"}, ["calm"]),
        ({"until": "2026-11-02"}, ["a/b?c"]),
        ({"since": "2026-11-03"}, ["calm"]),
        ({"op": "other"}, []),
    ):
        assert parse_run_keys(auditor.get("/runs", params=empty_search | search)) == list(
            map(compute_run_key, expected_ids)
        )
    assert [auditor.get(path).status_code for path in ("/runs?since=x", "/runs/x")] == [422, 404]
    for number in range(51):
        record_refund(f"r{number}")
    first_page = auditor.get("/runs?stage=waiting")
    second_page = auditor.get(get_attribute(first_page, 'class="paging"><a href'))
    assert (
        parse_run_keys(second_page) == [compute_run_key("r0"), compute_run_key("a/b?c")]
        and len(parse_run_keys(first_page)) == 50
    )


@pytest.mark.both_stores
def test_downloads_verify_before_and_after_erasure(site, auditor):
    record_refund("r")
    create_visitor(site, "reviewer-1", "--role=finance").submit_review(
        "r", edit="Nothing is owed.", rationale="A reason."
    )
    create_visitor(site, "reviewer-2", "--role=finance").submit_review("r")
    write_file(Path("policy.json"), REFUNDS)
    Path("reviewers.yaml").write_bytes(auditor.get("/roster.yaml").content)
    for is_erased in (False, True):
        page, turtle = (
            get_story_html(auditor, "r"),
            auditor.get(f"/runs/{compute_run_key('r')}/track.ttl").content,
        )
        Path("run.ttl").write_bytes(turtle)
        result = run_cli(
            "verify", "run.ttl", "--policy=policy.json", "--reviewers=reviewers.yaml", "--strict"
        )
        assert result.exit_code == 0, result.stdout
        assert "record verified" in page and "ledger-entries" not in page
        assert ("A reason." not in page, b"Nothing is owed." not in turtle) == (is_erased, is_erased)
        vfr.Ledger(LEDGER).erase("r", by="privacy-desk", reason="Asked for.")


def test_story_reports_ledger_policy_and_roster_violations(auditor):
    record_refund("changed")
    record_refund("lax", policy=REFUNDS | {"obligations": {"sign_off": {"by": "anyone"}}})
    record_refund("stranger")
    vfr.keygen("reviewer-9")
    sign_off("stranger", "reviewer-9")
    write_file(get_text_file(1), get_text_file(1).read_text().replace(TEXT, "Nothing is owed."))
    for id, rule in (("changed", "TEXT-01"), ("lax", "POLICY-01"), ("stranger", "ROSTER-01")):
        page = get_story_html(auditor, id)
        assert f"<b>{rule}</b>" in page and "record verified" not in page
    assert auditor.get(f"/runs/{compute_run_key('changed')}/track.ttl").status_code == 500


def test_auditor_cannot_review(auditor):
    record_refund("r", 10, unsure=True)
    responses = auditor.open_run("r"), auditor.get("/next"), auditor.post(get_review_path("r"))
    assert [response.status_code for response in responses] == [403] * 3
    assert auditor.get("/").headers["location"] == "/runs"
