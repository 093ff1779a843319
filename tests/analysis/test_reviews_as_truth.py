"""`--truth reviews`: rates from spot checks alone, and the alarm. All runs are made up."""

import secrets
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from judges import START
from support import make_metric_policy, parse_matrix, run_cli, write_file

import vfr

LEDGER = vfr.Ledger("ledger")
PROMISE = {"max_wrongful": "20%", "confidence": "80%"}
REVIEW_FIELDS = {"by": "reviewer-7", "rationale": "Read."}


@pytest.fixture(autouse=True)
def seeded_salts(monkeypatch):
    random = Random(0)
    monkeypatch.setattr(secrets, "token_hex", lambda size: random.randbytes(size).hex())


def make_spot_check_policy(rate=1, **extra_fields):
    return make_metric_policy() | {"spot_checks": {"rate": rate}, **extra_fields}


def make_promise_policy(version="1"):
    return make_spot_check_policy(
        version=version, promise={"max_wrongful": 0.05, "confidence": 0.9, "fitted_until": START}
    )


def record_runs(policy, id_prefix, answers, run_count, approved, day=1, **extra_fields):
    """Record `run_count` runs, and answer each drawn spot check with `approved`, unless it is None."""
    reading = {"disagreement": {"answers": parse_matrix(answers), "checkers": ["a", "b"]}}
    run_fields = {"started": START + timedelta(day), "readings": reading, **extra_fields}
    ids = [f"{id_prefix}-{number}" for number in range(run_count)]
    vfr.record_many([run_fields | {"id": id} for id in ids], policy=policy, ledger="ledger")
    drawn_ids = [run.run for run in LEDGER.spot_checks() if run.run in ids]
    for id in drawn_ids if approved is not None else ():
        LEDGER.spot_check(id, approved=approved, **REVIEW_FIELDS)
    return drawn_ids


def run_calibrate(*extra_arguments):
    return run_cli("calibrate", "ledger", "--truth", "reviews", "--format", "json", *extra_arguments)


def get_counts(rate):
    return rate["count"], rate["of"]


def test_rates_come_from_spot_checks_alone_and_count_the_unanswered():
    record_runs(make_metric_policy(), "reviewed", "FF", 3, None)
    for number in range(3):
        LEDGER.review(f"reviewed-{number}", ["GATE-01"], approved=False, **REVIEW_FIELDS)
    assert run_calibrate().exit_code == 3
    for name, answers, verdict in (("wrongful", "TT", False), ("held", "FF", False), ("good", "TT", True)):
        record_runs(make_spot_check_policy(), name, answers, 2, verdict)
    record_runs(make_spot_check_policy(), "open", "TT", 1, None)
    record_runs(make_spot_check_policy(), "rejected", "FF", 1, None)
    LEDGER.review("rejected-0", ["GATE-01"], approved=False, **REVIEW_FIELDS)
    result = run_calibrate()
    assert (result.exit_code, sorted(result.json["spot_checks"]["unanswered"])) == (
        0,
        ["open-0", "rejected-0"],
    )
    rates = [
        get_counts(result.json["rates"][key]) for key in ("wrongful", "wrongful_at_worst", "wrongly_held")
    ]
    assert rates == [(2, 4), (3, 5), (0, 2)]
    assert (result.json["spot_checks"]["not_covered"], result.json["promises"]) == (3, [])
    assert "open-0" in run_cli("calibrate", "ledger", "--truth", "reviews").stdout


def test_higher_spot_check_rate_is_subsampled_to_lowest_rate():
    low_rate_ids = record_runs(make_spot_check_policy(0.25), "wrongful", "TT", 24, False)
    record_runs(make_spot_check_policy(1), "held", "FF", 24, False, day=5)
    result = vfr.calibrate("ledger", truth="reviews")
    held_count = result.rates["wrongful"].total - len(low_rate_ids)
    assert (result.spot_checks.rate, result.spot_checks.excluded_count) == (Decimal("0.25"), 24 - held_count)
    assert result.wrongful == len(low_rate_ids) > 0 and 0 < held_count < 12
    assert vfr.calibrate("ledger", truth="reviews", since="2026-01-04").rates["wrongful"] == (0, 24)


def test_other_reviews_train_the_weights_and_never_enter_the_bound():
    editable_fields = {"obligations": {"expert_review_required": {"may_edit": True}}}
    old_policy, new_policy = (
        make_metric_policy() | editable_fields,
        make_spot_check_policy(version="2", **editable_fields),
    )
    for name, answers, verdict in (
        ("rejected", "FT", {"approved": False}),
        ("edited", "FT", {"approved": True, "edit": "Better."}),
        ("approved", "TF", {"approved": True}),
    ):
        record_runs(old_policy, name, answers, 5, None, output={"text": "Draft."})
        for number in range(5):
            LEDGER.review(f"{name}-{number}", ["GATE-01"], **verdict, **REVIEW_FIELDS)

    def fit_ledger():
        return vfr.fit("ledger", policy=[old_policy, new_policy], truth="reviews", **PROMISE)

    assert (bool(fit_without_draws := fit_ledger()), fit_without_draws.more_needed) == (False, 8)
    record_runs(new_policy, "bad", "FT", 8, False)
    result = fit_ledger()
    assert result.wrongful == (0, 8) and result.after.all == (5, 23)
    assert result.checkers[0][:2] == ("a", 100) and "from 10 more" in result.policy.promise.evidence
    assert result.policy.spot_checks.rate == 1


def test_unanswered_spot_checks_prevent_writing_policy():
    policy = write_file(Path("policy.json"), make_spot_check_policy())
    record_runs(policy, "bad", "FF", 12, False)
    record_runs(policy, "good", "TT", 1, True)
    unanswered_ids = record_runs(policy, "open", "TT", 6, None)
    command = ("fit", "ledger", "--policy", policy, "--truth", "reviews", "--max-wrongful", "20%")
    command += ("--confidence", "80%", "-o", "new.yaml")
    exit_code, stdout, _ = run_cli(*command)
    assert exit_code == 3 and "unanswered" in stdout and not Path("new.yaml").exists()
    for id in unanswered_ids:
        LEDGER.spot_check(id, approved=True, **REVIEW_FIELDS)
    assert run_cli(*command).exit_code == 0
    assert run_calibrate("--what-if", "new.yaml").json["promises"][0]["answered"] == 0


def test_fit_reports_required_count_when_no_spot_check_is_answered():
    record_runs(make_spot_check_policy(), "open", "TT", 12, None)
    assert vfr.fit("ledger", policy=make_spot_check_policy(), truth="reviews", **PROMISE).more_needed == 10


def get_promise_outcomes():
    result = run_calibrate()
    return result.exit_code, [(check["outcome"], check["in_use"]) for check in result.json["promises"]]


def test_the_alarm_needs_answers_and_ends_when_the_policy_is_replaced():
    record_runs(make_promise_policy(), "good", "TT", 1, None)
    assert get_promise_outcomes() == (3, [("cantTell", True)])
    LEDGER.spot_check("good-0", approved=True, **REVIEW_FIELDS)
    record_runs(make_promise_policy(), "held", "FF", 2, False)
    assert get_promise_outcomes() == (0, [("passed", True)])
    unanswered_ids = record_runs(make_promise_policy(), "wrongful", "TT", 6, None)
    assert get_promise_outcomes() == (3, [("cantTell", True)])
    for id in unanswered_ids:
        LEDGER.spot_check(id, approved=False, **REVIEW_FIELDS)
    assert get_promise_outcomes() == (1, [("failed", True)])
    assert run_calibrate().json["promises"][0]["alarm_at"] in unanswered_ids
    assert run_calibrate("--since", "2026-06-01").exit_code == 1
    assert run_calibrate("--threshold", "0.3").json["promises"] == []
    assert "BROKEN" in run_cli("calibrate", "ledger", "--truth", "reviews").stdout
    record_runs(make_promise_policy("2"), "later", "TT", 1, True)
    assert get_promise_outcomes() == (0, [("failed", False), ("passed", True)])


def test_runs_predating_fit_and_their_retries_raise_no_alarm():
    record_runs(make_promise_policy(), "imported-again", "TT", 6, False, day=0)
    for number in range(6):
        record_runs(
            make_promise_policy(), f"retry-{number}", "TT", 1, False, supersedes=f"imported-again-{number}"
        )
    record_runs(make_promise_policy(), "new", "TT", 1, True)
    (check,) = vfr.calibrate("ledger", truth="reviews").promises
    assert (check.outcome, check.answered) == ("passed", 1)
