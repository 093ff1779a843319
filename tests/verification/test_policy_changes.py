"""POLICY-04 checks an execution without a release against the policy in effect at its time."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ledgers import LEDGER, sign_checkpoint
from support import run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
STARTED, BEFORE_CHANGE, AFTER_CHANGE = "2026-11-02T09:00:00Z", "2026-11-03T09:00:00Z", "2026-12-02T09:00:00Z"
RUN = {"id": "a", "started": STARTED, "readings": {"confidence": 0.9}}


def make_policy(threshold, effective_from=None):
    gates = [{"if": f"confidence < {threshold}", "then": "human_review_required"}]
    policy = {"name": "op", "variables": {"confidence": {"type": "number"}}, "gates": gates}
    return policy | ({"effective_from": effective_from} if effective_from else {})


ORIGINAL, STRICTER = make_policy(0.8), make_policy(0.95, "2026-12-01")


def get_broken_rules(tracks, *later_policies):
    return {finding.rule for finding in vfr.verify(tracks, policy=[ORIGINAL, *later_policies]).findings}


@pytest.mark.parametrize("close_options", [(), ("--at", AFTER_CHANGE), ("--at", BEFORE_CHANGE)])
def test_execution_after_denied_release_fails(close_options):
    vfr.record(RUN, policy=ORIGINAL, ledger=LEDGER)
    pins = [
        "--policy",
        write_file(Path("old.json"), ORIGINAL),
        "--policy",
        write_file(Path("new.json"), STRICTER),
    ]
    assert run_cli("release", LEDGER, "a", *pins).exit_code == 5
    assert run_cli("close", LEDGER, "a", "--executed", *close_options).exit_code == 0
    result = run_cli("verify", LEDGER, *pins, *sign_checkpoint(), "--strict", "--format", "json")
    assert (result.exit_code, result.rules) == (1, {"POLICY-04"})
    assert run_cli("status", LEDGER, "a", *pins).exit_code == 1


@pytest.mark.parametrize("destination", [{"ledger": LEDGER}, {"to": "a.ttl"}], ids=["ledger", "file"])
@pytest.mark.parametrize(
    ("outcome", "ended", "later_policy", "expected"),
    [
        ("executed", BEFORE_CHANGE, STRICTER, set()),
        ("executed", AFTER_CHANGE, STRICTER, {"POLICY-04"}),
        ("executed", AFTER_CHANGE, make_policy(0.85, "2026-12-01"), set()),
        ("noOp", AFTER_CHANGE, STRICTER, set()),
    ],
)
def test_history_is_checked_at_its_end_time(destination, outcome, ended, later_policy, expected):
    vfr.record(RUN | {"outcome": outcome, "ended": ended}, policy=ORIGINAL, **destination)
    assert get_broken_rules(destination.values(), later_policy) == expected


def test_later_relaxed_policy_does_not_clear_earlier_violation():
    vfr.record(RUN, policy=ORIGINAL, ledger=LEDGER)
    vfr.Ledger(LEDGER).close("a", "executed", at=AFTER_CHANGE)
    assert get_broken_rules(LEDGER, STRICTER, make_policy(0.8, "2026-12-10")) == {"POLICY-04"}


@pytest.mark.parametrize("is_released", [True, False])
def test_run_executed_before_policy_change_can_be_closed_after_it(is_released):
    ledger = vfr.Ledger(LEDGER)
    vfr.record(RUN, policy=ORIGINAL, ledger=LEDGER)
    assert not is_released or ledger.release("a")
    executed_at = datetime.now(UTC)
    stricter = make_policy(0.95, (executed_at + timedelta(microseconds=1)).isoformat())
    ledger.close("a", "executed", at=None if is_released else executed_at)
    assert get_broken_rules(LEDGER, stricter) == set()
