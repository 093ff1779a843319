"""Read metric definitions from the model, and compare all metrics on one answer matrix."""

from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from vfr.analysis.arguments import MetricIds, Numeric, resolve_metrics
from vfr.analysis.metrics.matrices import parse_matrix
from vfr.analysis.metrics.settings import AnalysisSettings
from vfr.core.errors import MetricError
from vfr.core.formatting import format_decimal
from vfr.decision import apply_policy_defaults, decide
from vfr.evaluators.metric import Answers, Metric, MetricVariable
from vfr.files.documents import PolicyLike
from vfr.policy import Policy
from vfr.run import Run
from vfr.track.graph import MalformedTrackError, Node
from vfr.verification.check import check_binding
from vfr.verification.shapes import load_metric_model


class MetricDefinition(NamedTuple):
    """A metric's declaration in the metric model, and the implementation that is bound to it."""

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
    worked_examples: tuple[str, ...]
    implementation: str
    """The bound function, as `module:name`."""
    min_checkers: int
    max_checkers: int | None


class MetricScore(NamedTuple):
    """One metric's value on a matrix, and whether the gate fires."""

    metric: str
    value: Fraction | None
    unknown: str | None
    """The reason why the gate cannot be evaluated, in which case it fires."""
    fires: bool
    on_threshold: bool


def metrics(metric: MetricIds = None) -> list[MetricDefinition]:
    """List the definitions of the installed metrics.

    Args:
        metric: One metric id or several. The default is every installed metric.

    Returns:
        One definition per metric, with `id`, `iri`, `branch`, `denominator`, `null_policy`,
        `monotone_in_dissent`, `saturates`, `ensemble_size_invariant`, `semantics`, `incentive`,
        `worked_examples`, `implementation`, `min_checkers` and `max_checkers`.

    Raises:
        InputError: A metric is not installed.
        MetricError: The metric model does not match the loaded implementations.
    """
    if findings := check_binding():
        raise MetricError("; ".join(map(str, findings)))
    nodes = {
        node.get_value("vfr:metricId"): node
        for node in load_metric_model().find_instances("vfr:MetricDefinition")
    }
    try:
        return [
            _read_definition(nodes[implementation.id], implementation)
            for implementation in resolve_metrics(metric)
        ]
    except MalformedTrackError as error:
        raise MetricError(f"BIND-05 {error.finding.message}") from None


def _read_definition(node: Node, implementation: Metric) -> MetricDefinition:
    branch = node.get_link("rdfs:subClassOf")
    function = implementation.per_fact or implementation.whole
    return MetricDefinition(
        id=implementation.id,
        iri=node.iri,
        branch=branch.iri.rpartition("#")[2],
        denominator=node.get("vfr:metricDenominator", str),
        null_policy=node.get("vfr:nullPolicy", str),
        monotone_in_dissent=branch.get("vfr:monotoneInDissent", bool),
        saturates=branch.get("vfr:saturates", bool),
        ensemble_size_invariant=node.get("vfr:ensembleSizeInvariant", bool),
        semantics=node.get("vfr:semantics", str),
        incentive=node.get("vfr:incentive", str),
        worked_examples=tuple(map(str, node.get_values("vfr:workedExample"))),
        implementation=f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}",
        min_checkers=implementation.min_checkers,
        max_checkers=implementation.max_checkers,
    )


def compare_metrics(
    answers: Any,
    *,
    threshold: Numeric | None = None,
    metric: MetricIds = None,
    policy: PolicyLike | None = None,
    variable: str | None = None,
) -> list[MetricScore]:
    """Evaluate a gate `> threshold` under each metric. Raises InputError for an invalid matrix.

    `answers` is a matrix, or text such as `TTF TF_`. `policy` supplies weights and the default threshold.
    """
    if isinstance(answers, str):
        answers = parse_matrix(answers)
    run = Run.parse(
        {"readings": {"value": answers if isinstance(answers, Answers) else {"answers": answers}}}
    )
    settings = AnalysisSettings.from_arguments(metric, policy, variable, threshold=threshold)
    return [
        _score_metric(implementation.id, settings.variable, run, settings.threshold)
        for implementation in settings.metrics
    ]


def _score_metric(
    metric_id: str, policy_variable: MetricVariable | None, run: Run, threshold: Decimal
) -> MetricScore:
    gate = {"if": f"value > {format_decimal(threshold)}", "then": "stop"}
    variable = policy_variable.with_metric(metric_id) if policy_variable else {"metric": metric_id}
    policy = Policy.parse({"name": metric_id, "variables": {"value": variable}, "gates": [gate]})
    decision = decide(policy, apply_policy_defaults(policy, run) if policy_variable else run)
    value, unknown, _ = decision.readings["value"]
    assert value is None or isinstance(value, Fraction)
    return MetricScore(metric_id, value, unknown, bool(decision.fired), not unknown and value == threshold)
