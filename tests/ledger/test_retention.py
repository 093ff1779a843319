"""Erasure by age covers every old run that can no longer be released, and lists the retained old runs."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from ledgers import LEDGER, dump_ledger, restore_ledger
from support import ROOT, make_metric_policy, run_cli

import vfr
from vfr.recording import erasure

pytestmark = pytest.mark.both_stores
POLICY = {
    "name": "op",
    "track": {"retain_for": "90_days"},
    "variables": {"risk": {"type": "number"}},
    "gates": [{"if": "risk > 1", "then": "human_review_required"}, {"if": "risk > 2", "then": "stop"}],
}
ERASURE_OPTIONS = {"by": "privacy-desk", "reason": "Retention"}


def get_past_time(day_count):
    return datetime.now(UTC) - timedelta(day_count)


def record_run(run_id, risk, age_days=100, **fields):
    run = {"id": run_id, "started": get_past_time(age_days), "tags": {"note": f"text of {run_id}."}}
    vfr.record(run | {"readings": {"risk": risk}} | fields, policy=POLICY, ledger=LEDGER)


def record_every_stage():
    ledger = vfr.Ledger(LEDGER)
    reject_run = partial(ledger.review, gates="GATE-01", by="reviewer-7", approved=False, rationale="No.")
    for run_id, risk in {"cleared": 0, "waiting": 2, "stopped": 3, "rejected": 2, "just-rejected": 2}.items():
        record_run(run_id, risk)
    reject_run("rejected", at=get_past_time(95))
    reject_run("just-rejected")
    record_run("interrupted", 0, error="TimeoutError")
    record_run("closed", 0, outcome="executed", ended=get_past_time(99))
    record_run("recent", 3, age_days=89)
    record_run("just-superseded", 2)
    record_run("successor", 2, age_days=0, supersedes="just-superseded")
    record_run("released", 0)
    assert ledger.release("released")


def test_each_old_run_is_erased_or_listed_as_retained():
    record_every_stage()
    arguments = ("erase", LEDGER, "--older-than", "90d", "--by", "privacy-desk", "--reason", "Retention")
    assert "waiting is not erased: it is waiting for a review" in run_cli(*arguments, "--dry-run").stdout
    result = run_cli(*arguments, "--format", "json")
    erased_ids = [run["run"] for run in result.json["erased"]]
    assert (result.exit_code, erased_ids) == (0, ["stopped", "rejected", "interrupted", "closed"])
    assert [(run["run"], run["stage"]) for run in result.json["retained"]] == [
        ("cleared",) * 2,
        ("waiting",) * 2,
    ]
    assert not any(f"text of {run_id}.".encode() in dump_ledger() for run_id in erased_ids)
    assert run_cli(*arguments, "--format", "json").json["erased"] == []

    second_result = vfr.Ledger(LEDGER).erase(older_than=timedelta(microseconds=1), **ERASURE_OPTIONS)
    assert [run.run for run in second_result] == ["just-rejected", "recent", "just-superseded"]
    assert [run.run for run in second_result.retained] == ["cleared", "waiting", "successor", "released"]
    assert vfr.verify(LEDGER, policy=POLICY)


def test_old_run_blocked_by_breach_is_erased():
    reading = {"answers": [[True]], "call": {"service": "panel", "response": {"disagreement": 0.9}}}
    run = {"id": "a", "started": get_past_time(100), "readings": {"disagreement": reading}}
    assert vfr.record(run, policy=make_metric_policy(), ledger=LEDGER).stage.is_pending
    assert [run.run for run in vfr.Ledger(LEDGER).erase(older_than="90d", **ERASURE_OPTIONS)] == ["a"]


def test_open_format_1_runs_are_listed_as_retained():
    restore_ledger(ROOT / "tests" / "formats" / "1" / "signed-ledger")
    erase_all = partial(vfr.Ledger(LEDGER).erase, older_than=timedelta(microseconds=1), **ERASURE_OPTIONS)
    result = erase_all()
    assert "executed" in [run.run for run in result] and "waiting" in [run.run for run in result.retained]
    assert erase_all() == []


def test_only_runs_selected_for_erasure_are_verified(monkeypatch):
    record_run("recent", 0, age_days=1, outcome="executed")
    record_run("erased", 0, outcome="executed", ended=get_past_time(99))
    record_run("cleared", 0)
    vfr.Ledger(LEDGER).erase("erased", **ERASURE_OPTIONS)
    monkeypatch.setattr(erasure, "check_run", lambda *_: pytest.fail("verified a run that is not due"))
    assert vfr.Ledger(LEDGER).erase(older_than="90d", **ERASURE_OPTIONS) == []


def test_past_retention_query_includes_open_runs():
    record_every_stage()

    def query_statuses(**parameters):
        return {row["run"]: row["status"] for row in vfr.query(LEDGER, name="past-retention", **parameters)}

    expected = dict.fromkeys(["stopped", "rejected", "interrupted", "closed"], "past")
    assert query_statuses() == expected | {"cleared": "still open", "waiting": "still open"}
    assert query_statuses(as_of=get_past_time(-91))["released"] == "still open"
