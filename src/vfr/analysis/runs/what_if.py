"""Apply a what-if to a recorded policy, and match its gates to the recorded ones."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.formatting import format_decimal, format_truncated
from vfr.policy import Gate, Policy
from vfr.policy.condition import ORDERINGS, Comparison

_MATCH_KEYS: tuple[Callable[[Gate], object], ...] = (
    lambda gate: (str(gate.condition), gate.then),
    lambda gate: str(gate.condition),
    lambda gate: (set(gate.variables), gate.then),
    lambda gate: set(gate.variables),
)


@dataclass(frozen=True)
class WhatIf:
    """Changes to a policy. They apply in this order: the policy, its metric, its threshold."""

    policy: Policy | None = None
    metric: str | None = None
    threshold: Decimal | None = None
    variable: str | None = None
    gate: str | None = None


class AppliedWhatIf(NamedTuple):
    """The result of applying a what-if to one recorded policy."""

    policy: Policy
    gate_ids: dict[str, str]
    """Maps each gate id to the id of the matching recorded gate, or to an id that no recorded gate has."""
    comparison: Comparison | None
    """The comparison whose threshold was replaced, with its original threshold."""
    missing_element: str | None
    """The element that the policy lacks for the whole what-if to apply, if any."""


@lru_cache(maxsize=256)
def apply_what_if(
    recorded_policy: Policy, what_if: WhatIf, explicit_gate_ids: frozenset[str]
) -> AppliedWhatIf:
    """Apply `what_if` to `recorded_policy`. Raises InputError if several thresholds match.

    `explicit_gate_ids` are the ids that the what-if policy sets explicitly.
    """
    policy, comparison, missing_element = what_if.policy or recorded_policy, None, None
    gate_ids = (
        _match_gates(recorded_policy, policy, explicit_gate_ids)
        if what_if.policy
        else {gate.id: gate.id for gate in policy.gates}
    )
    gates = [gate for gate in policy.gates if what_if.gate in (None, gate.id)]
    scope = {name for gate in gates for name in gate.variables} if what_if.gate else set(policy.variables)
    scope &= {what_if.variable} if what_if.variable else scope
    metric_variables = {
        name: variable
        for name, variable in policy.variables.items()
        if name in scope and variable.bound_metric
    }
    if what_if.metric:
        rebound_variables = {
            name: variable.with_metric(what_if.metric) for name, variable in metric_variables.items()
        }
        policy = policy.replace(variables=policy.variables | rebound_variables)
        missing_element = None if metric_variables else "metric variable"
    if what_if.threshold is not None:
        matches = [(gate, part) for gate in gates for part in gate.condition.iter_comparisons()]
        matches = [
            (gate, part) for gate, part in matches if part.operator in ORDERINGS and part.variable in scope
        ]
        matches = [(gate, part) for gate, part in matches if part.variable in metric_variables] or matches
        if len(matches) > 1:
            descriptions = ", ".join(f"`{part}` in {gate.id}" for gate, part in matches)
            raise InputError(
                f"the policy {format_truncated(policy.name)} has several thresholds ({descriptions})",
                hint="select one with {gate} or {variable}, or write the change as a policy for {what_if}",
            )
        if matches:
            gate, comparison = matches[0]
            changed_gate = gate.replace(
                when=with_threshold(gate.when, comparison.variable, what_if.threshold)
            )
            policy = policy.replace(
                gates=[changed_gate if other_gate is gate else other_gate for other_gate in policy.gates]
            )
        else:
            missing_element = "threshold"
    if policy.promise and policy != (what_if.policy or recorded_policy):
        policy = policy.replace(promise=None)  # the promise applies only to the gate as fitted
    return AppliedWhatIf(policy, gate_ids, comparison, missing_element)


def with_threshold(condition: str, variable: str, threshold: Decimal) -> str:
    """Replace the number that `condition` compares `variable` with, preserving the rest of its text."""
    pattern = rf"""("[^"]*"|'[^']*')|(?<![\w-])({variable}\s*[<>]=?\s*)[-+.0-9eE]+"""
    # The first alternative matches quoted strings, so that they are skipped.
    return re.sub(pattern, lambda match: match[1] or match[2] + format_decimal(threshold), condition)


def _match_gates(
    recorded_policy: Policy, new_policy: Policy, explicit_gate_ids: frozenset[str]
) -> dict[str, str]:
    """Match gates by explicit id, and then by _MATCH_KEYS, most specific first."""
    recorded_ids = {gate.id for gate in recorded_policy.gates}
    gate_ids = {id: id for id in explicit_gate_ids & recorded_ids}
    unmatched_gates = [gate for gate in recorded_policy.gates if gate.id not in gate_ids]
    for key in _MATCH_KEYS:
        for gate in (gate for gate in new_policy.gates if gate.id not in gate_ids):
            if match := next(
                (recorded_gate for recorded_gate in unmatched_gates if key(recorded_gate) == key(gate)), None
            ):
                gate_ids[gate.id] = match.id
                unmatched_gates.remove(match)
    return {
        gate.id: f"{gate.id} (new)" if gate.id in recorded_ids else gate.id for gate in new_policy.gates
    } | gate_ids
