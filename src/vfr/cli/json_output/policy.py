"""JSON output of `policy check`."""

from collections.abc import Iterable
from typing import TypedDict

lazy from vfr.analysis.metrics.gates import PolicyWarning
lazy from vfr.policy import Policy

_Gate = TypedDict("_Gate", {"id": str, "if": str, "then": str})


class _Warning(TypedDict):
    gate: str | None
    kind: str
    variable: str | None
    checkers: list[int]
    message: str
    unknown_names: list[str]


class _PolicyCheck(TypedDict):
    name: str
    digest: str
    variables: list[str]
    gates: list[_Gate]
    warnings: list[_Warning]


def serialize_policy_check(policy: Policy, warnings: Iterable[PolicyWarning]) -> _PolicyCheck:
    """Serialize a valid policy's gates and their warnings."""
    return {
        "name": policy.name,
        "digest": policy.digest,
        "variables": list(policy.variables),
        "gates": [{"id": gate.id, "if": gate.when, "then": gate.then} for gate in policy.gates],
        "warnings": [
            {
                "gate": warning.gate,
                "kind": warning.kind,
                "variable": warning.variable,
                "checkers": list(warning.checkers),
                "message": warning.message,
                "unknown_names": list(warning.unknown_names),
            }
            for warning in warnings
        ],
    }
