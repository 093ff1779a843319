"""Deterministic made-up runs and Tracks for the benchmarks."""

import json
import random
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import vfr
from vfr.core.parallel import parallel_map
from vfr.files.documents import Document
from vfr.run import Closing

EXAMPLES = Path(__file__).parents[2] / "examples"
POLICY = EXAMPLES / "policy.yaml"
METRICS = ("dissent-fraction", "strict-quorum-undecodable", "erasure-aware-undecodable")
# (old, new) replacements, each of which makes a Track fail verification for a different reason.
FALSIFICATIONS = [
    ("earl:outcome earl:", "earl:outcome earl:not-"),
    ("vfr:value ", "vfr:value 0.5, "),
    ('vfr:clearance "', 'vfr:clearance "no '),
    ("vfr:threshold ", "vfr:threshold 9, "),
    ("    vfr:formatVersion 2 ;\n", ""),
]


@cache
def load_example(name):
    return Document((EXAMPLES / name).read_text(), name).load()


@cache
def build_policies():
    """Return the five-gate example policy, a one-gate policy per metric, and one per other evaluator."""
    metric_policies = {
        metric: {
            "name": metric,
            "variables": {"disagreement": {"metric": metric}},
            "gates": [{"if": "disagreement > 0.25", "then": "expert_review_required"}],
        }
        for metric in METRICS
    }
    other_policies = {kind: EXAMPLES / kind / "policy.yaml" for kind in ("readers", "findings", "projection")}
    return {
        name: vfr.load_policy(policy)
        for name, policy in ({"example": POLICY} | metric_policies | other_policies).items()
    }


def write_pins(directory):
    """Write the metric policies to `directory`, and return the arguments that pin every policy."""
    paths = [POLICY, *(EXAMPLES / kind / "policy.yaml" for kind in ("readers", "findings", "projection"))]
    for metric in METRICS:
        paths.append(directory / f"{metric}.json")
        paths[-1].write_text(json.dumps(build_policies()[metric].content, default=float))
    return [argument for path in paths for argument in ("--policy", path)]


def generate_answers(rng, fact_count=10, checker_count=3):
    return {
        "checkers": [f"model-{number}" for number in range(checker_count)],
        "facts": [f"claim {number} of item {rng.randrange(10**6)}" for number in range(fact_count)],
        "answers": [
            rng.choices([True, False, None], [78, 12, 10], k=checker_count) for _ in range(fact_count)
        ],
    }


def make_run(number, kind="example"):
    """Return an open run. Start times are 100 minutes apart, and wrap around every 5,000 runs."""
    rng = random.Random(number)
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(
        minutes=100 * (number % 5_000), seconds=number // 5_000
    )
    common_fields = {
        "id": f"run-{number}",
        "started": started.isoformat(),
        "output": {"label": f"Output {number}"},
    }
    if kind == "projection":
        vector = [rng.randrange(250) for _ in range(3)]
        return common_fields | {
            "readings": {"signal": {"basis": {"model": "ticket-counts", "dimensions": 3}, "vector": vector}}
        }
    if kind == "findings":
        return common_fields | {
            "readings": load_example(f"findings/{rng.choice(['approve', 'escalate'])}.yaml")["readings"]
        }
    if kind == "readers":
        readings = deepcopy(load_example("readers/allow.yaml")["readings"])
        for stance in readings["verdict"]["stances"]:
            stance |= {
                "confidence": rng.randrange(50, 100) / 100,
                "stance": rng.choice(["support"] * 5 + ["refute"]),
            }
        return common_fields | {"readings": readings}
    readings = {"disagreement": generate_answers(rng)}
    if kind != "example":
        return common_fields | {"readings": readings}
    confidence = rng.randrange(70, 100) / 100
    call = {
        "service": "extractor",
        "request": {"item": number},
        "status": 200,
        "response": {"confidence": confidence},
    }
    readings |= {
        "confidence": {"value": confidence, "call": call},
        "personal_data": rng.random() < 0.02,
        "vendor_risk": rng.choice(["low"] * 9 + ["high"]),
    }
    return common_fields | {
        "readings": readings,
        "guards": {"schema-guard": True, "tone-guard": rng.random() < 0.9},
    }


def make_track(number):
    """Return a Track. 70% use a metric. 90% are reviewed, if a review is required, and closed."""
    kind = ("example", "example", "example", "example", *METRICS, "readers", "findings", "projection")[
        number % 10
    ]
    track = vfr.record(make_run(number, kind), policy=build_policies()[kind])
    if number // 10 % 10 == 0:
        return track
    event_time = track.run.started + timedelta(minutes=number % 90)
    for obligation in track.decision.obligations:
        review = {"gates": [obligation.gate.id], "by": f"reviewer-{number % 7}", "rationale": "Checked."}
        track = track.with_events(vfr.Review(approved=number % 13 > 0, at=event_time, **review))
    return track.with_events(Closing(outcome="executed" if track.clearance else "noOp", at=event_time))


def _make_track_text(number):
    text, rng = make_track(number).turtle, random.Random(-number)
    return text.replace(*rng.choice(FALSIFICATIONS), 1) if rng.random() < 0.05 else text


def write_tracks(directory, run_count):
    """Write varied Tracks, of which 5% are falsified, and return their paths."""
    directory.mkdir()
    for number, text in enumerate(parallel_map(_make_track_text, range(run_count))):
        (directory / f"{number:06}.ttl").write_bytes(text.encode())
    return sorted(directory.iterdir())


def write_runs(path, numbers):
    with path.open("w") as file:
        file.writelines(json.dumps(make_run(number)) + "\n" for number in numbers)
    return path


def write_truth(path, run_count):
    path.write_text("run,should_proceed\n" + "".join(f"run-{n},{n % 3 > 0}\n" for n in range(run_count)))
    return path
