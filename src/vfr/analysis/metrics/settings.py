"""Resolve the metrics, ensemble size and threshold of an analysis, from arguments and a policy."""

from decimal import Decimal
from typing import NamedTuple

from vfr.analysis.arguments import (
    DEFAULT_CHECKER_COUNT,
    DEFAULT_THRESHOLD,
    MetricIds,
    Numeric,
    parse_number,
    resolve_metrics,
)
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.evaluators.metric import Metric, MetricVariable
from vfr.files.documents import PolicyLike, load_policy
from vfr.policy import Policy


class AnalysisSettings(NamedTuple):
    """The resolved parameters of a metric analysis."""

    metrics: list[Metric]
    """A metric that needs weights is bound to the policy's, or omitted if there are none."""
    checkers: int
    threshold: Decimal
    variable: MetricVariable | None

    @classmethod
    def from_arguments(
        cls,
        metric: MetricIds = None,
        policy: PolicyLike | None = None,
        variable: str | None = None,
        checkers: int | None = None,
        threshold: Numeric | None = None,
    ) -> AnalysisSettings:
        """Fill omitted arguments from `policy`, or else from the defaults. Raises InputError."""
        policy_variable, ensemble_size, policy_thresholds = None, 0, []
        if policy is not None:
            name, policy_variable = find_metric_variable(loaded_policy := load_policy(policy), variable)
            ensemble_size = len(policy_variable.required_checkers)
            comparisons = (
                comparison for gate in loaded_policy.gates for comparison in gate.condition.iter_comparisons()
            )
            policy_thresholds = [
                Decimal(comparison.literals[0])
                for comparison in comparisons
                if (comparison.variable, comparison.operator) == (name, ">")
            ]
        elif variable is not None:
            raise InputError(
                f"the variable {format_truncated(variable)} requires a policy", hint="pass {policy}"
            )
        metrics = []
        for implementation in resolve_metrics(metric):
            if not implementation.needs_weights:
                metrics.append(implementation)
            elif policy_variable and policy_variable.weights and policy_variable.metric == implementation.id:
                metrics.append(policy_variable.bind_metric())
            elif metric:
                raise InputError(
                    f"{implementation.id} has no default weights", hint="pass a {policy} that has weights"
                )
        gate_threshold = (
            min(policy_thresholds, default=DEFAULT_THRESHOLD)
            if threshold is None
            else parse_number(threshold, "threshold")
        )
        return cls(
            metrics,
            (ensemble_size or DEFAULT_CHECKER_COUNT) if checkers is None else checkers,
            gate_threshold,
            policy_variable,
        )


def find_metric_variable(policy: Policy, requested_name: str | None) -> tuple[str, MetricVariable]:
    """Find the metric variable `requested_name`, or the only one if that is None. Raises InputError."""
    variables = {
        name: variable for name, variable in policy.variables.items() if isinstance(variable, MetricVariable)
    }
    if requested_name in variables or (requested_name is None and len(variables) == 1):
        name = requested_name or next(iter(variables))
        return name, variables[name]
    if not variables:
        raise InputError(f"the policy {format_truncated(policy.name)} has no metric variable")
    variable_names = ", ".join(variables)
    raise InputError(f"the policy's metric variables are {variable_names}", hint="select one with {variable}")
