"""A made-up ledger with every type of story, for the report tests."""

import json
from pathlib import Path

from support import (
    POLICY,
    ROOT,
    make_example_run,
    make_metric_policy,
    make_open_run,
    parse_matrix,
    replace_once,
    write_file,
)

import vfr

EXAMPLES = ROOT / "examples"
HOSTILE = '"></td></script><script>alert(1)</script><img src=x>{{7*7}}\x1b[2J\u202e\nVERIFIED: =1+1'
LONG_TEXT = (
    "Pay the supplier the agreed amount.\n" * 3 + "The terms go on. " * 120 + "These are the last words."
)
URL = "https://example.com/" + "averylongpathwithnobreaks" * 8
PANEL = make_metric_policy() | {"gates": [{"if": "disagreement > 0.25", "then": "expert_review_required"}]}
REFUND = {
    "name": "refund",
    "output_schema": {
        "type": "object",
        "required": ["order", "amount"],
        "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
    },
    "variables": {
        "amount": {"type": "number", "min": 0, "from": "/amount"},
        "tier": {"values": ["new", "trusted"], "survives_edit": True},
    },
    "obligations": {
        "one_approval": {"by": "person", "may_edit": True},
        "two_approvals": {"by": "person", "count": 2, "may_edit": True},
    },
    "gates": [
        {"if": "amount > 100 or tier == new", "then": "one_approval"},
        {"if": "amount > 500", "then": "two_approvals"},
        {"if": "amount > 5000", "then": "stop"},
    ],
}
POLICIES = [
    POLICY,
    PANEL,
    REFUND,
    *(EXAMPLES / evaluator / "policy.yaml" for evaluator in ("readers", "findings", "projection")),
]


def make_panel_run(id, answers, day=1, **extra_fields):
    reading = {"answers": parse_matrix(answers)}
    return {
        "id": id,
        "started": f"2026-11-{day:02}T09:00:00Z",
        "readings": {"disagreement": reading},
        **extra_fields,
    }


def make_refund(amount, **extra_fields):
    return {"order": "A-17", "amount": amount, **extra_fields}


def make_refund_review(by, edit=None, gates=("GATE-01",), after_edits=0):
    review = {"gates": gates, "by": by, "approved": True, "rationale": "Seen.", "after_edits": after_edits}
    return review | ({"edit": {"json": edit}} if edit else {})


def make_refund_run(id, amount, *reviews, **changes):
    run = {"id": id, "readings": {"tier": "trusted"}, "output": {"json": make_refund(amount)}}
    return run | {"reviews": list(reviews)} | changes


def falsify_file(path, old, new):
    write_file(Path(path), replace_once(Path(path).read_text(), old, new))


def make_hostile_tracks():
    """Record Tracks with HOSTILE in every free-text field."""
    gate = {"id": HOSTILE, "if": "disagreement > 0.25 or risk == low", "then": "human_review_required"}
    policy = make_metric_policy() | {"name": HOSTILE, "version": HOSTILE, "gates": [gate]}
    policy["variables"] |= {
        "risk": {"values": ["low"]},
        "verdict": {"readers": {}},
        "ruling": {"findings": {}},
    }
    policy["gates"] += [{"if": "verdict != Allow or ruling != APPROVE", "then": "expert_review_required"}]
    reply = {"reader": HOSTILE, "family": HOSTILE, "reason": HOSTILE, "confidence": HOSTILE}
    readings = {
        "disagreement": {
            "answers": [[False]],
            "checkers": [HOSTILE],
            "facts": [HOSTILE],
            "reasons": [[HOSTILE]],
        },
        "risk": {"value": HOSTILE, "call": {"service": HOSTILE, "error": HOSTILE, "response": HOSTILE}},
        "verdict": {"statement": HOSTILE, "stances": [reply | {"stance": HOSTILE, "cites": [HOSTILE]}]},
        "ruling": {"clauses": [HOSTILE], "findings": [{"seat": HOSTILE, "family": HOSTILE, "text": HOSTILE}]},
    }
    review = {"gates": [HOSTILE], "by": HOSTILE, "role": HOSTILE, "approved": True, "rationale": HOSTILE}
    run = {"readings": readings, "output": {"label": HOSTILE, "uri": "javascript:alert(1)"}, "error": HOSTILE}
    run |= {"author": HOSTILE, "tags": {HOSTILE: HOSTILE}, "sources": [{"text": HOSTILE * 20}]}
    vfr.record(run | {"id": HOSTILE}, policy=policy, to="tracks/")
    closing_fields = {"id": f"{HOSTILE}2", "reviews": [review], "outcome": "executed", "reason": HOSTILE}
    vfr.record(run | closing_fields, policy=policy, to="tracks/")
    edit = make_refund_review(HOSTILE, make_refund(150, **{HOSTILE: [HOSTILE]}))
    invalid_edit = make_refund_review(HOSTILE, make_refund(HOSTILE))
    vfr.record(make_refund_run(f"{HOSTILE}3", 150, invalid_edit, edit), policy=REFUND, to="tracks/")
    write_file(Path("tracks", "<img src=x>\x1b.ttl"), HOSTILE)


def write_gallery(directory):
    """Write the ledger to `directory`. Each run's id describes its scenario."""
    ledger = vfr.Ledger(directory)

    def add_run(run, policy=POLICY):
        vfr.record(run, policy=policy, ledger=directory)

    def add_review(id, gate, by, approved, rationale):
        ledger.review(id, gate, by=by, approved=approved, rationale=rationale)

    add_run(make_open_run(id="falsified"))
    add_run(make_example_run(id="approved", tags={"ticket": "T-9"}, author="agent-3"))
    add_run(make_example_run(id="breach", reviews=None))
    add_run(
        make_open_run(id="waiting", output={"text": LONG_TEXT}, sources=[{"uri": URL, "text": "Invoice 17."}])
    )
    add_run(make_open_run({"personal_data": True}, id="stopped"))
    add_run(make_open_run({"confidence": 7}, id="unknown"))
    add_run(make_open_run(id="superseded"))
    add_run(make_open_run(id="successor", supersedes="superseded"))
    add_run(make_example_run(id="erased"))
    ledger.erase("erased", by="privacy-desk", reason="Request 14.")
    add_run(make_panel_run("cleared", "TTT TTF", 3), PANEL)
    add_run(make_panel_run("rejected", "TTT TTT", 4), PANEL)
    add_review("rejected", "GATE-01", "reviewer-8", False, "The total is wrong, whatever the checkers say.")
    add_run(make_panel_run("late", "TTT TF_", 5, output={"text": "Pay 12."}), PANEL)
    add_review("late", "GATE-01", "reviewer-7", True, "It matches the order.")
    ledger.release("late", output=b"Pay 12.")
    add_review("late", "GATE-01", "reviewer-9", False, "The order was cancelled.")
    for id, answers in (("five-judges", "TTFT_ TFTTF"), ("twelve-judges", "TTFT_TTFTTTF TFTTFTT_TTFT")):
        run = make_panel_run(id, answers, 6)
        checker_count = len(answers.split()[0])
        run["readings"]["disagreement"] |= {
            "facts": [
                f"The page at {URL} lists the vendor",
                "The goods arrived on the day that the note gives",
            ],
            "checkers": [f"made-up-judge-{number}" for number in range(checker_count)],
            "reasons": [
                [None, None, "The page lists another vendor.", *[None] * (checker_count - 3)],
                [None] * checker_count,
            ],
        }
        add_run(run, PANEL)
    for name in ("readers/allow", "readers/copies", "findings/approve", "findings/escalate"):
        add_run(EXAMPLES / f"{name}.yaml", (EXAMPLES / name).with_name("policy.yaml"))
    projection_run = json.loads((EXAMPLES / "projection/runs.jsonl").read_text().splitlines()[0])
    add_run(projection_run | {"id": "projection"}, POLICIES[-1])
    final_refund = make_refund(700, note=LONG_TEXT, items=[{"url": URL, "is_returned": True}])
    reviews = (
        make_refund_review("reviewer-7", make_refund(15_000)),
        make_refund_review("reviewer-7", final_refund),
        make_refund_review("reviewer-8", gates=["GATE-02"], after_edits=1),
    )
    add_run(make_refund_run("edited", 150, *reviews), REFUND)
    assert ledger.release("edited", output=final_refund)
    falsify_file(ledger.store.format_label(1), "vfr:value 0.333333333333333333", "vfr:value 0.1")
    return ledger


def write_refund_ledger(directory):
    """Write edited and unedited refunds to `directory`. Each run's id describes its scenario."""
    ledger = vfr.Ledger(directory)

    def add_run(id, amount, *reviews, release=None, executed=True, **changes):
        vfr.record(make_refund_run(id, amount, *reviews, **changes), policy=REFUND, ledger=directory)
        if release:
            assert ledger.release(id, output=make_refund(release))
        if executed:
            ledger.close(id, "executed")

    def make_edit(by, amount, after_edits=0):
        return make_refund_review(by, make_refund(amount), after_edits=after_edits)

    def make_approval(by, after_edits=0):
        return make_refund_review(by, gates=["GATE-01", "GATE-02"], after_edits=after_edits)

    add_run("small", 50, release=50)
    add_run("large", 600, make_approval("reviewer-7"), make_approval("reviewer-8"), release=600)
    add_run("unreleased", 650, make_approval("reviewer-7"), make_approval("reviewer-8"))
    add_run("raised", 150, make_edit("reviewer-7", 700), make_approval("reviewer-8", 1), release=700)
    add_run(
        "lowered",
        900,
        make_approval("reviewer-6"),
        make_edit("reviewer-7", 90),
        make_approval("reviewer-8", 1),
        release=90,
    )
    add_run("twice", 150, make_edit("reviewer-7", 800), make_edit("reviewer-8", 200, 1), release=200)
    add_run(
        "refused",
        150,
        make_edit("reviewer-7", 15_000),
        make_edit("reviewer-7", "all"),
        make_approval("reviewer-8"),
        release=150,
    )
    add_run("erased", 150, make_edit("reviewer-7", 750), make_approval("reviewer-8", 1), release=750)
    ledger.erase("erased", by="privacy-desk", reason="Request 14.")
    add_run(
        "unsent", 550, make_approval("reviewer-7"), make_approval("reviewer-8"), release=550, executed=False
    )
    add_run("waiting", 150, make_edit("reviewer-7", 950), executed=False)
    add_run("invalid", 50, executed=False, output={"json": {"order": 17, "amount": 50}})
    return ledger
