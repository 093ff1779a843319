"""Select the policy and comparison to fit, and score a run under the rest of that policy."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from math import inf

from vfr.analysis.fitting.bound import Score
from vfr.analysis.metrics.settings import find_metric_variable
from vfr.analysis.runs.outputs import describe_output_error
from vfr.analysis.runs.what_if import with_threshold
from vfr.core.arithmetic import ReadingValue
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.decision import Decision
from vfr.policy import Policy
from vfr.policy.condition import ORDERINGS, Comparison, Condition, Junction, Negation
from vfr.policy.parser import parse_condition

type GateContext = tuple[tuple[str, ReadingValue | None], ...] | None
"""The other values that gates on the fitted variable read. None if the run is held regardless."""


class FittedGate:
    """The comparison, of the form `variable > X`, whose threshold is fitted.

    Raises InputError unless the policy has exactly one, or `variable` and `gate` select one.
    """

    def __init__(self, policy: Policy, variable: str | None = None, gate: str | None = None) -> None:
        self.policy = policy
        self.name, self.variable = find_metric_variable(policy, variable)
        variable_gates = [
            candidate_gate for candidate_gate in policy.gates if self.name in candidate_gate.variables
        ]
        matches = [
            (candidate_gate, part)
            for candidate_gate in variable_gates
            for part in candidate_gate.condition.iter_comparisons()
            if gate in (None, candidate_gate.id) and part.variable == self.name and part.operator in ORDERINGS
        ]
        if len(matches) > 1:
            descriptions = ", ".join(f"`{part}` in {candidate_gate.id}" for candidate_gate, part in matches)
            raise InputError(
                f"{self.name} has several thresholds ({descriptions})", hint="select one with {gate}"
            )
        if not matches or matches[0][1] not in _iter_upper_limits(matches[0][0].condition):
            message_prefix = (
                "the policy has no gate" if gate is None else f"there is no gate {format_truncated(gate)}"
            )
            raise InputError(f"{message_prefix} with a threshold to fit, such as `if: {self.name} > 0.25`")
        self.gate, comparison = matches[0]
        self.clears_ties = comparison.operator in (">", "<=")
        """Whether a value equal to the threshold is cleared."""
        self.other_gates = [
            candidate_gate for candidate_gate in variable_gates if candidate_gate is not self.gate
        ]
        """Other gates that read the variable. Their thresholds are not changed."""
        self._context_variables = sorted(
            {name for candidate_gate in variable_gates for name in candidate_gate.variables} - {self.name}
        )
        # A metric's range is [0, 1], so the comparison is always false at 2, and always true at -1.
        self._never_firing_condition, self._always_firing_condition = (
            parse_condition(self.format_condition(Decimal(threshold))) for threshold in (2, -1)
        )

    def format_condition(self, threshold: Decimal) -> str:
        """Return the gate's condition with its threshold replaced by `threshold`."""
        return with_threshold(self.gate.when, self.name, threshold)

    def extract_context(self, decision: Decision) -> GateContext:
        """Extract the part of `decision` that is independent of the fitted variable."""
        if describe_output_error(decision) or any(self.name not in gate.variables for gate in decision.fired):
            return None
        return tuple((name, decision.known.get(name)) for name in self._context_variables)

    def compute_score(self, context: GateContext, value: Fraction | None) -> Score:
        """Return `value`, or inf or -inf if the policy holds or clears the run at every threshold."""
        if context is None:
            return inf
        values = {**dict(context), self.name: value}
        conditions = (self._never_firing_condition, *(gate.condition for gate in self.other_gates))
        if any(condition.evaluate(values) is not False for condition in conditions):
            return inf
        return -inf if value is None or self._always_firing_condition.evaluate(values) is False else value


def _iter_upper_limits(condition: Condition, is_negated: bool = False) -> Iterator[Comparison]:
    """Yield the comparisons in which a higher value can only make the gate more likely to fire."""
    if isinstance(condition, Negation):
        yield from _iter_upper_limits(condition.operand, not is_negated)
    elif isinstance(condition, Junction):
        for operand in condition.operands:
            yield from _iter_upper_limits(operand, is_negated)
    elif condition.operator in (("<", "<=") if is_negated else (">", ">=")):
        yield condition


def select_latest_policy(policies: Sequence[Policy], op: str | None) -> Policy:
    """Select the Op's policy with the latest `effective_from`, then highest version. Raises InputError."""
    ops = sorted({policy.name for policy in policies})
    if not ops:
        raise InputError("there is no policy to fit", hint="pass {policy}")
    if op not in ops and (op is not None or len(ops) > 1):
        raise InputError(
            f"the policies are for {', '.join(map(format_truncated, ops))}", hint="select one with {op}"
        )
    *older_policies, latest_policy = sorted(
        {policy for policy in policies if op in (None, policy.name)}, key=_get_version_key
    )
    if older_policies and _get_version_key(older_policies[-1]) == _get_version_key(latest_policy):
        raise InputError(
            f"two policies for {format_truncated(latest_policy.name)} have the same `effective_from` and"
            " `version`, so the current one is ambiguous: pass one, with only the Tracks that ran under it"
        )
    return latest_policy


def _get_version_key(policy: Policy) -> tuple[datetime, list[tuple[int, str]]]:
    # Natural sort: digit groups compare by length first, so that version 10 follows version 9.
    parts = re.findall(r"[0-9]+|[^0-9]+", policy.version or "")
    version = [(len(part) * part.isdigit(), part) for part in parts]
    return policy.effective_from or datetime.min.replace(tzinfo=UTC), version
