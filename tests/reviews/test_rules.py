"""Which reviews count: the number of people, their roles, the author, and time."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import LEDGER
from refunds import DRAFT, PINNED, approve_run, make_policy, make_run, release_run, set_up, verify_ledger
from support import read_back, run_cli, write_file

import vfr
from vfr.decision import list_approvable_gates
from vfr.run import normalize_person_id

pytestmark = pytest.mark.both_stores
UNSIGNED = {"signed": None}


def get_uncounted_reasons():
    return [
        review["cause"]
        for review in run_cli("status", LEDGER, "refund-1", "--format", "json").json["not_counted"]
    ]


def test_run_clears_only_after_two_approvals():
    set_up()
    approve_run("reviewer-1")
    result = release_run()
    assert (result.exit_code, result.json["approvals"]) == (4, {"GATE-01": {"given": 1, "needed": 2}})
    approve_run("reviewer-2")
    assert [release_run().exit_code, release_run().exit_code] == [0, 5]
    assert verify_ledger().json["verdict"] == "verified"


@pytest.mark.parametrize(
    ("second_review", "expected_reason"),
    [
        ({"by": "reviewer-1"}, "counts already"),
        ({"by": " Reviewer_1\u200b", "key": "spare.key"}, "counts already"),
        ({"by": "\uff52\xe9viewer 1", "key": "spare.key"}, "counts already"),
        ({"by": "reviewer-1", "key": "spare.key"}, "counts already"),
        ({"by": "reviewer-2", "key": "reviewer-1.key"}, "counts already"),
        ({"by": "reviewer-2", "on_behalf_of": "reviewer-1"}, "counts already"),
        ({"by": "agent-1"}, "author"),
        ({"by": "AGENT 1", "key": "spare.key"}, "author"),
        ({"by": "reviewer-2", "on_behalf_of": "agent-1"}, "author"),
        ({"by": "reviewer-2", "role": "support"}, "role finance"),
        ({"by": "reviewer-2", "role": None}, "role finance"),
        ({"by": "reviewer-2", "key": None}, "not signed"),
    ],
)
def test_uncounted_review_is_recorded_with_its_reason(second_review, expected_reason):
    set_up()
    approve_run("reviewer-1")
    track = approve_run(**second_review)
    assert (len(track.run.reviews), track.clearance) == (2, "wait")
    [reason] = get_uncounted_reasons()
    assert expected_reason in reason
    assert release_run("draft.txt", "--policy", "policy.yaml").exit_code == 4
    assert verify_ledger(LEDGER, "--policy", "policy.yaml").exit_code == 0
    assert expected_reason in " ".join(vfr.show(LEDGER, "refund-1").sentences)


def test_ids_that_share_a_key_are_one_person():
    set_up()
    approve_run("agent-1", key="spare.key")
    approve_run("reviewer-1")
    assert approve_run("reviewer-2", key="spare.key").clearance == "wait"


@pytest.mark.parametrize("by", ["agent-1", "reviewer-1"])
def test_uncounted_rejection_stops_the_run(by):
    set_up()
    approve_run(by, approved=False, role=None, key=None)
    approve_run("reviewer-2")
    assert approve_run("reviewer-3").clearance == "stop"
    assert release_run().exit_code == 5
    assert verify_ledger().exit_code == 0


def test_one_counted_rejection_removes_run_from_pending():
    ledger = set_up()
    approve_run("reviewer-1", approved=False)
    assert ledger.pending() == []


def test_overdue_obligation_remains_outstanding():
    ledger = set_up("late", started=datetime.now(UTC) - timedelta(days=3))
    vfr.record(make_run("fresh"), policy="policy.yaml", ledger=LEDGER)
    approve_run("reviewer-1", "late")
    overdue_row, recent_row = ledger.pending()
    assert (
        overdue_row.overdue,
        overdue_row.due - overdue_row.since,
        overdue_row.approvals,
        recent_row.overdue,
    ) == (
        True,
        timedelta(2),
        1,
        False,
    )
    assert "(overdue)" in run_cli("pending", LEDGER).stdout
    assert release_run(run="late").exit_code == 4
    rows = vfr.query(LEDGER, name="overdue")
    assert [(row["run"], row["approvals"], row["needed"]) for row in rows] == [("late", 1, 2)]


def test_newer_policy_with_higher_count_blocks_release():
    started = datetime.now(UTC) - timedelta(hours=2)
    set_up(rule={"count": 1}, started=started)
    write_file(
        Path("newer.yaml"), make_policy() | {"effective_from": (started + timedelta(hours=1)).isoformat()}
    )
    approve_run("reviewer-1")
    assert release_run("draft.txt", *PINNED, "--policy", "newer.yaml").json["stage"] == "overtaken"
    approve_run("reviewer-2")
    assert release_run("draft.txt", *PINNED, "--policy", "newer.yaml").exit_code == 0


def test_newer_policy_with_signatures_requires_roster():
    started = datetime.now(UTC) - timedelta(hours=2)
    set_up(rule={"count": 1, **UNSIGNED}, started=started)
    write_file(
        Path("newer.yaml"),
        make_policy(count=1) | {"effective_from": (started + timedelta(hours=1)).isoformat()},
    )
    approve_run("reviewer-1", key="spare.key")
    assert release_run("draft.txt", "--policy", "policy.yaml", "--policy", "newer.yaml").exit_code == 3


@pytest.mark.directory_only
def test_built_in_consequence_accepts_obligation_options():
    policy = make_policy() | {
        "obligations": {"sign_off": {"by": "person"}, "human_review_required": {"count": 2}}
    }
    fields = {"gates": ["GATE-01", "GATE-02"], "approved": True, "rationale": "Seen."}
    reviews = [{"by": "reviewer-1", **fields}, {"by": "reviewer-2", **fields}]
    assert not vfr.record(make_run(complaint=True, reviews=reviews[:1]), policy=policy)
    assert vfr.record(make_run(complaint=True, reviews=reviews), policy=policy)


@pytest.mark.directory_only
def test_the_author_never_counts_under_any_policy():
    policy = make_policy() | {"obligations": {"sign_off": {"by": "anyone"}}}
    review = {"gates": ["GATE-01"], "by": "Agent-1", "approved": True, "rationale": "Mine is fine."}
    assert vfr.record(make_run(reviews=[review]), policy=policy).clearance == "wait"


@pytest.mark.directory_only
@pytest.mark.parametrize(
    ("change", "expected_location"),
    [
        ({"obligations": {"sign_off": {"count": 2}}}, "obligations.sign_off.by"),
        ({"obligations": {"sign_off": {"by": "person", "count": 0}}}, "count"),
        ({"obligations": {"sign_off": {"by": "person", "count": 11}}}, "count"),
        ({"obligations": {"sign_off": {"by": "person", "count": True}}}, "count"),
        ({"obligations": {"sign_off": {"by": "person", "within": "2 months"}}}, "within"),
        ({"obligations": {"sign_off": {"by": "person", "within": 2}}}, "within"),
        ({"obligations": {"sign_off": {"by": "person", "within": "0h"}}}, "within"),
        ({"obligations": {"sign_off": {"by": "person"}, "stop": {"count": 2}}}, "obligations.stop"),
        ({"spot_checks": {"rate": 2}}, "spot_checks.rate"),
        ({"spot_checks": {"rate": "some%"}}, "spot_checks.rate"),
    ],
)
def test_invalid_rule_is_rejected_with_its_location(change, expected_location):
    result = run_cli("policy", "check", write_file(Path("policy.yaml"), make_policy() | change))
    assert result.exit_code == 2
    assert expected_location in result.stderr


@pytest.mark.directory_only
def test_policies_with_equivalent_rules_are_equal():
    policy = make_policy(count=None, signed=None) | {"spot_checks": {"rate": 0.02}}
    equivalent_policy = make_policy(count=1, signed=False, within="48 hours") | {
        "spot_checks": {"rate": "2 %"}
    }
    assert vfr.load_policy(policy) == vfr.load_policy(equivalent_policy) != vfr.load_policy(make_policy())


REVIEWS = st.fixed_dictionaries(
    {
        "by": st.sampled_from(["reviewer-1", "Reviewer 1", "reviewer-2", "reviewer-3", "agent-1"]),
        "gates": st.sampled_from([["GATE-01"], ["GATE-02"], ["GATE-01", "GATE-02"]]),
        "role": st.sampled_from(["finance", "finance", None]),
        "edit": st.sampled_from([None, None, None, "A", "B"]),
        "after_edits": st.sampled_from([0, 0, 1, 2]),
    }
)


@pytest.mark.directory_only
@settings(max_examples=40)
@given(st.lists(REVIEWS, max_size=7))
def test_clearance_matches_reference_count_for_any_reviews(reviews):
    text, edit_count, finance_approvers, complaint_approvers = DRAFT, 0, set(), set()
    for review in reviews:
        is_qualified = review["role"] and "GATE-01" in review["gates"]
        if (
            review["by"] == "agent-1"
            or review["after_edits"] != edit_count
            or (review["edit"] and not is_qualified)
        ):
            continue
        if review["edit"]:
            text, edit_count, finance_approvers, complaint_approvers = (
                review["edit"],
                edit_count + 1,
                set(),
                set(),
            )
        finance_approvers |= {normalize_person_id(review["by"])} if is_qualified else set()
        complaint_approvers |= {review["by"]} if "GATE-02" in review["gates"] else set()
    complete_reviews = [{"approved": True, "rationale": "Seen.", **review} for review in reviews]
    track = vfr.record(make_run(complaint=True, reviews=complete_reviews), policy=make_policy(**UNSIGNED))
    assert (bool(track.clearance), track.candidate.text) == (
        len(finance_approvers) > 1 and bool(complaint_approvers),
        text,
    )
    assert read_back(track).decision == track.decision
    assert vfr.verify(track, policy=track.policy)
    gates = list_approvable_gates(track.policy, track.run, track.decision, by="reviewer-2", role="finance")
    assert ("GATE-01" in gates) == (len(finance_approvers) < 2 and "reviewer2" not in finance_approvers)
