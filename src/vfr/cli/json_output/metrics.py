"""JSON output of `metrics`, its subcommands, and `sweep`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from vfr.core.finding_json import FindingJson, serialize_finding
lazy from vfr.analysis.metrics.compare import MetricDefinition, MetricScore
lazy from vfr.analysis.metrics.prove import MetricProof, MetricProofs
lazy from vfr.analysis.metrics.reach import Reach, ReachableValues
lazy from vfr.analysis.metrics.sweep import GridPoint, Probability, Sweep


class _Definition(TypedDict):
    id: str
    iri: str
    branch: str
    denominator: str
    null_policy: str
    monotone_in_dissent: bool
    saturates: bool
    ensemble_size_invariant: bool
    semantics: str
    incentive: str
    worked_examples: list[str]
    implementation: str
    min_checkers: int
    max_checkers: int | None


class _Definitions(TypedDict):
    metrics: list[_Definition]


def serialize_definitions(definitions: Iterable[MetricDefinition]) -> _Definitions:
    """Serialize metric definitions."""
    return {
        "metrics": [
            {
                "id": definition.id,
                "iri": definition.iri,
                "branch": definition.branch,
                "denominator": definition.denominator,
                "null_policy": definition.null_policy,
                "monotone_in_dissent": definition.monotone_in_dissent,
                "saturates": definition.saturates,
                "ensemble_size_invariant": definition.ensemble_size_invariant,
                "semantics": definition.semantics,
                "incentive": definition.incentive,
                "worked_examples": list(definition.worked_examples),
                "implementation": definition.implementation,
                "min_checkers": definition.min_checkers,
                "max_checkers": definition.max_checkers,
            }
            for definition in definitions
        ]
    }


class _Score(TypedDict):
    metric: str
    value: str | None
    unknown: str | None
    fires: bool
    on_threshold: bool


class _Scores(TypedDict):
    threshold: str
    metrics: list[_Score]


def serialize_scores(scores: Iterable[MetricScore], threshold: str) -> _Scores:
    """Serialize each metric's value for one matrix, compared with `threshold`."""
    return {
        "threshold": threshold,
        "metrics": [
            {
                "metric": score.metric,
                "value": None if score.value is None else str(score.value),
                "unknown": score.unknown,
                "fires": score.fires,
                "on_threshold": score.on_threshold,
            }
            for score in scores
        ],
    }


class _PropertyCheck(TypedDict):
    property: str
    declared: bool | str
    observed: bool | str
    counterexample: str | None


class _Proof(TypedDict):
    metric: str
    matrices: int
    claims: list[_PropertyCheck]
    outcome: str


def _serialize_proof(proof: MetricProof) -> _Proof:
    return {
        "metric": proof.metric,
        "matrices": proof.matrices,
        "claims": [
            {
                "property": check.property,
                "declared": check.declared,
                "observed": check.observed,
                "counterexample": check.counterexample,
            }
            for check in proof.property_checks
        ],
        "outcome": proof.outcome,
    }


class _Proofs(TypedDict):
    proved: bool
    findings: list[FindingJson]
    metrics: list[_Proof]


def serialize_proofs(result: MetricProofs) -> _Proofs:
    """Serialize the comparison of each metric's declared and observed properties."""
    return {
        "proved": bool(result),
        "findings": [serialize_finding(finding) for finding in result.binding],
        "metrics": [_serialize_proof(proof) for proof in result.proofs],
    }


class _Settings(TypedDict):
    metric: list[str]
    facts: int
    checkers: int
    threshold: str
    policy: str | None
    variable: str | None


def _serialize_settings(options: Mapping[str, Any]) -> _Settings:
    return {
        "metric": list(options["metric"]),
        "facts": options["facts"],
        "checkers": options["checkers"],
        "threshold": options["threshold"],
        "policy": options["policy"],
        "variable": options["variable"],
    }


class _ReachableValues(TypedDict):
    values: list[str]
    can_fire: bool | None


def _serialize_reachable_values(reachable: ReachableValues) -> _ReachableValues:
    return {"values": [str(value) for value in reachable.values], "can_fire": reachable.can_fire}


class _MetricReach(TypedDict):
    metric: str
    admissible: bool
    exhaustive: bool
    without_abstention: _ReachableValues
    with_abstention: _ReachableValues
    all_disagree: str | None
    quiet_when_all_disagree: bool
    verdict: str


class _Reach(TypedDict):
    settings: _Settings
    metrics: list[_MetricReach]


def serialize_reach(results: Iterable[Reach], options: Mapping[str, Any]) -> _Reach:
    """Serialize each metric's reachable values, and the command's `options`."""
    return {
        "settings": _serialize_settings(options),
        "metrics": [
            {
                "metric": reach.metric,
                "admissible": reach.admissible,
                "exhaustive": reach.exhaustive,
                "without_abstention": _serialize_reachable_values(reach.without_abstention),
                "with_abstention": _serialize_reachable_values(reach.with_abstention),
                "all_disagree": None if reach.all_disagree is None else str(reach.all_disagree),
                "quiet_when_all_disagree": reach.quiet_when_all_disagree,
                "verdict": reach.verdict,
            }
            for reach in results
        ],
    }


class _Probabilities(TypedDict):
    firing_rate: dict[str, float]
    disagreement: float
    intervals: dict[str, tuple[float, float]]
    """Only a sampled probability has an interval."""


def get_probabilities_by_path(result: Sweep | GridPoint) -> dict[str, Probability]:
    """Map each probability's JSON path, which is also its CSV column name, to its value."""
    rates = {f"firing_rate.{metric}": probability for metric, probability in result.firing_rate.items()}
    return rates | {"disagreement": result.disagreement}


def _serialize_probabilities(result: Sweep | GridPoint) -> _Probabilities:
    by_path = get_probabilities_by_path(result)
    return {
        "firing_rate": {metric: round(rate.value, 12) for metric, rate in result.firing_rate.items()},
        "disagreement": round(result.disagreement.value, 12),
        "intervals": {path: sample.interval for path, (_, sample) in by_path.items() if sample},
    }


class _GridPoint(_Probabilities):
    p_abstain: float
    p_dissent: float


class _SweepSettings(_Settings):
    correlation: str
    samples: int
    seed: int


class _Sweep(_Probabilities):
    inadmissible: list[str]
    settings: _SweepSettings
    grid: list[_GridPoint]


def serialize_sweep(result: Sweep, options: Mapping[str, Any]) -> _Sweep:
    """Serialize the firing rates over the grid, and the command's `options`."""
    return {
        **_serialize_probabilities(result),
        "inadmissible": result.inadmissible,
        "settings": {
            **_serialize_settings(options),
            "correlation": options["correlation"],
            "samples": options["samples"],
            "seed": options["seed"],
        },
        "grid": [
            {
                "p_abstain": float(point.p_abstain),
                "p_dissent": float(point.p_dissent),
                **_serialize_probabilities(point),
            }
            for point in result.grid
        ],
    }
