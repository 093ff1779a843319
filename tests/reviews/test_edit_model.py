"""No output is released with fewer approvals than a new run of that output would need.

Random policies, outputs and reviews go through a ledger. The oracle uses no part of vfr.
"""

from collections import Counter
from contextlib import suppress
from random import Random
from typing import NamedTuple

import pytest
from ledgers import LEDGER

import vfr

REVIEWERS = [f"reviewer-{number}" for number in range(4)]
ROLES = ["finance", "legal"]
VALUES = [0, 10, 20, 30, 40]
MAX_AMOUNT = 35


class Gate(NamedTuple):
    id: str
    variable: str
    threshold: int
    rule: dict | None
    """None stops the run."""


def generate_gates(random):
    def generate_rule():
        role = random.choice([None, None, *ROLES])
        return {
            "by": "person",
            "count": random.randint(1, 3),
            "role": role,
            "may_edit": random.random() < 0.7,
        }

    # The first gate fires often and allows edits, so that most runs have some.
    gates = [Gate("G0", "amount", 0, {"by": "person", "count": 1, "role": None, "may_edit": True})]
    for number in range(1, random.randint(2, 5)):
        variable = random.choice(["amount", "amount", "fee", "risk", "tier"])
        rule = generate_rule() if random.random() < 0.8 else None
        gates.append(Gate(f"G{number}", variable, random.choice(VALUES[1:4]), rule))
    return gates


def build_policy(name, gates, is_json):
    schema = {"required": ["amount"], "properties": {"amount": {"maximum": MAX_AMOUNT}}}
    return {
        "name": name,
        "output_schema": schema if is_json else None,
        "variables": {
            "amount": {"type": "number", "from": "/amount" if is_json else None},
            "fee": {"type": "number", "from": "/fees/0" if is_json else None},
            "risk": {"type": "number"},
            "tier": {"type": "number", "survives_edit": True},
        },
        "obligations": {gate.id: gate.rule for gate in gates if gate.rule},
        "gates": [
            {"id": id, "if": f"{variable} > {threshold}", "then": id if rule else "stop"}
            for id, variable, threshold, rule in gates
        ],
    }


def generate_case(random, tier, is_json):
    """Return an output, and the readings that a new run of it would have. None is a missing reading."""
    amount, fee, risk = random.choice(VALUES), random.choice([*VALUES, None]), random.choice(VALUES)
    document = {"amount": amount, "fees": [] if fee is None else [fee], "note": f"risk {risk}"}
    return document if is_json else str(document), {"amount": amount, "fee": fee, "risk": risk, "tier": tier}


def is_authorized(gates, readings, approvals, is_json):
    """Return whether `approvals`, which are pairs of a reviewer and a role, would clear a new run."""
    return not (is_json and readings["amount"] > MAX_AMOUNT) and all(
        rule and len({by for by, role in approvals if rule["role"] in (None, role)}) >= rule["count"]
        for _, variable, threshold, rule in gates
        if readings[variable] is None or readings[variable] > threshold
    )


def simulate_run(seed):
    """Review a random run until it is released. Return its policy, and what happened to it."""
    random, ledger, run_id = Random(seed), vfr.Ledger(LEDGER), f"run-{seed}"
    gates, tier, is_json = generate_gates(random), random.choice(VALUES), random.random() < 0.75
    policy = vfr.load_policy(build_policy(run_id, gates, is_json))
    output, readings = generate_case(random, tier, is_json)
    supplied = {name: readings[name] for name in (("risk", "tier") if is_json else readings)}
    run = {"id": run_id, "readings": supplied, "output": {"json" if is_json else "text": output}}
    track, approvals, edit_count = vfr.record(run, policy=policy, ledger=LEDGER), set(), 0
    for _ in range(10):
        if track.clearance == "stop":
            return policy, "stopped"
        if ledger.release(run_id, output=output, policy=policy):
            is_valid = is_authorized(gates, readings, approvals, is_json)
            return policy, f"released after {min(edit_count, 2)} edits" if is_valid else "unauthorized"
        by, role = random.choice(REVIEWERS), random.choice(ROLES)
        edit, edit_readings = generate_case(random, tier, is_json) if random.random() < 0.4 else (None, None)
        gate_ids = [gate.id for gate in gates if random.random() < 0.8] or ["G0"]
        review = {"by": by, "role": role, "approved": True, "rationale": "Checked."}
        with suppress(vfr.InputError):  # the edit is refused
            track = ledger.review(run_id, gate_ids, output=output, edit=edit, **review)
            if edit not in (None, output):
                if (track.candidate.json if is_json else track.candidate.text) != edit:
                    continue  # this reviewer may not edit, and has approved no candidate
                output, readings, approvals, edit_count = edit, edit_readings, set(), edit_count + 1
            approvals.add((by, role))
    return policy, "waiting"


@pytest.mark.parametrize("run_count", [60, pytest.param(300, marks=pytest.mark.slow)])
def test_released_output_has_the_approvals_of_a_new_run(run_count):
    policies, results = zip(*map(simulate_run, range(run_count)), strict=True)
    assert [seed for seed, result in enumerate(results) if result == "unauthorized"] == []
    assert all(Counter(results)[f"released after {count} edits"] >= run_count // 30 for count in range(3))
    assert vfr.verify(LEDGER, policy=policies).verdict == "verified"


def test_oracle_detects_edits_that_are_not_decided_again(monkeypatch):
    def reuse_decision(policy, decision, edit):
        return decision

    monkeypatch.setitem(vfr.decide.__globals__, "evaluate_edit", reuse_decision)
    monkeypatch.setattr("vfr.recording.reviews.require_acceptable_edit", lambda track, edit: None)
    assert any(simulate_run(seed)[1] == "unauthorized" for seed in range(60))
