"""The stock queries on made-up refunds, whose JSON outputs were edited or released unchanged."""

import re
from decimal import Decimal

import pytest
from gallery import REFUND, make_refund, make_refund_review, make_refund_run, write_refund_ledger
from support import ROOT

import vfr

SAMPLES = ROOT / "tests" / "formats"


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    write_refund_ledger(directory := tmp_path_factory.mktemp("refunds"))
    return directory


def query_columns(sources, name, columns, **parameters):
    rows = vfr.query(sources, name=name, **parameters)
    return [tuple(row[column] for column in columns.split()) for row in rows]


def test_documented_query_finds_exactly_the_executed_refunds_over_500(ledger):
    manual = (ROOT / "docs" / "auditing.md").read_text()
    sparql = re.search(r"'(SELECT [^']*vfr:releasedReading[^']*)'", manual)[1]
    rows = [(row["run"], row["amount"]) for row in vfr.query(ledger, sparql)]
    assert sorted(rows) == [("erased", 750), ("large", 600), ("raised", 700), ("unreleased", 650)]


def test_released_gives_final_amount_and_counted_approvers(ledger):
    rows = [
        (row["run"], row["value"], row["edited"], row["outcome"], re.findall(r"\d", row["approvers"]))
        for row in vfr.query(ledger, name="released")
        if row["variable"] != "tier"
    ]
    assert [(*row[:-1], "".join(sorted(row[-1]))) for row in rows] == [
        ("small", 50, False, "executed", ""),
        ("large", 600, False, "executed", "78"),
        ("unreleased", 650, False, "executed", "78"),
        ("raised", 700, True, "executed", "78"),
        ("lowered", 90, True, "executed", "78"),
        ("twice", 200, True, "executed", "8"),
        ("refused", 150, False, "executed", "8"),
        ("erased", 750, True, "executed", "78"),
        ("unsent", 550, False, "open", "78"),
    ]


@pytest.mark.parametrize("id", ["raised", "unreleased", "unsent"])
def test_released_gives_release_and_closing_times(ledger, id):
    track = vfr.Ledger(ledger).status(id).track
    expected_times = track.release and track.release.at, track.run.ended
    assert query_columns(ledger, "released", "variable released ended", run=id) == [
        ("amount", *expected_times),
        ("tier", *expected_times),
    ]


def test_released_omits_late_approver_and_reading_that_did_not_survive():
    policy = REFUND | {"variables": REFUND["variables"] | {"tier": {"values": ["new", "trusted"]}}}
    run = make_refund_run("late", 150, make_refund_review("reviewer-7", make_refund(120)))
    vfr.record(run, policy=policy, ledger="ledger")
    ledger = vfr.Ledger("ledger")
    assert ledger.release("late", output=make_refund(120))
    ledger.review(
        "late", "GATE-01", by="reviewer-9", approved=True, rationale="Seen.", output=make_refund(120)
    )
    assert query_columns("ledger", "released", "variable value unknown approvers") == [
        ("amount", 120, None, "reviewer-7"),
        ("tier", None, "reading precedes edit", "reviewer-7"),
    ]


@pytest.mark.parametrize("is_erased", [False, True])
def test_released_gives_no_readings_if_another_output_went_out(is_erased):
    ledger, review = vfr.Ledger("ledger"), make_refund_review("reviewer-7", make_refund(120))
    for id, reviews, sent_amount in (
        ("same", [], 150),
        ("other", [], 9),
        ("edit", [review], 120),
        ("original", [review], 150),
    ):
        ledger.append(vfr.record(make_refund_run(id, 150, *reviews), policy=REFUND))
        ledger.close(id, "executed", output=make_refund(sent_amount))
        if is_erased:
            ledger.erase(id, by="privacy-desk", reason="Request 14.")
    assert [
        row for row in query_columns("ledger", "released", "run value unknown") if "trusted" not in row
    ] == [
        ("same", 150, None),
        ("other", None, "another output went out"),
        ("edit", 120, None),
        ("original", None, "another output went out"),
    ]


def test_released_covers_older_formats():
    columns = "run variable value unknown"
    assert query_columns(SAMPLES / "2" / "reviewed-ledger", "released", columns) == [
        ("kept", None, None, "edit was not decided"),
        ("erased", None, None, "edit was not decided"),
    ]
    assert query_columns(SAMPLES / "2" / "signed-ledger", "released", "run value approvers") == [
        ("executed", 0.5, "reviewer-7"),
        ("reviewed", 0.5, "reviewer-7"),
        ("second-try", Decimal("0.9"), ""),
    ]
    rows = query_columns(SAMPLES / "1" / "closed.ttl", "released", "variable value released approvers")
    assert ("vendor_risk", "low", None, "reviewer-7") in rows


def test_why_fired_names_the_edit_that_fired_a_gate(ledger):
    assert query_columns(ledger, "why-fired", "gate edit because reviewer verdict", run="raised") == [
        ("GATE-01", None, "amount is 150; tier is trusted", "reviewer-7", "edited"),
        ("GATE-01", None, "amount is 150; tier is trusted", "reviewer-8", "approved"),
        ("GATE-02", 1, "amount is 700", "reviewer-7", "edited"),
        ("GATE-02", 1, "amount is 700", "reviewer-8", "approved"),
    ]
    assert query_columns(ledger, "why-fired", "gate reviewer", run="refused") == [("GATE-01", "reviewer-8")]


def test_failed_checks_lists_each_check_of_an_edit_once(ledger):
    assert query_columns(ledger, "failed-checks", "edit check variable", run="raised") == [
        (None, "GATE-01", "amount"),
        (None, "GATE-01", "tier"),
        (1, "GATE-01", "amount"),
        (1, "GATE-01", "tier"),
        (1, "GATE-02", "amount"),
    ]
    rows = query_columns(ledger, "failed-checks", "edit check outcome info", run="refused")
    assert {(1, "GATE-03", "failed", "amount is 15000"), (2, "output_schema", "failed", None)} < set(rows)
    assert query_columns(ledger, "failed-checks", "edit check", run="invalid") == [(None, "output_schema")]


def test_reading_sources_lists_each_reading_once(ledger):
    assert query_columns(ledger, "reading-sources", "edit variable value source", run="twice") == [
        (None, "amount", 150, "output"),
        (None, "tier", "trusted", "caller"),
        (1, "amount", 800, "output"),
        (2, "amount", 200, "output"),
    ]


def test_edit_gates_are_counted_apart(ledger):
    assert query_columns(ledger, "automatic-vs-human", "kind checks failed", run="twice") == [
        ("edit gate", 6, 3),
        ("gate", 3, 1),
        ("review", 2, 0),
    ]


def test_reviews_gives_the_cause_of_a_refused_edit(ledger):
    assert query_columns(ledger, "reviews", "number counts_for not_counted", run="refused") == [
        (1, "", "EditWouldStop"),
        (2, "", "EditViolatesSchema"),
        (3, "GATE-01", ""),
    ]


def test_only_the_last_edit_has_undischarged_obligations(ledger):
    assert query_columns(ledger, "undischarged", "run gate") == [("waiting", "GATE-02")]
    assert query_columns(ledger, "uncleared-output", "run") == []


def test_obligation_that_an_edit_raised_can_be_overdue():
    obligations = {name: rule | {"within": "1d"} for name, rule in REFUND["obligations"].items()}
    run = make_refund_run("waiting", 150, make_refund_review("reviewer-7", make_refund(950)))
    track = vfr.record(run, policy=REFUND | {"obligations": obligations})
    assert query_columns(track, "overdue", "gate approvals needed", as_of="2999-01-01") == [("GATE-02", 1, 2)]
