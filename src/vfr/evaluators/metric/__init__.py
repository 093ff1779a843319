"""The `metric` evaluator: maps an answer matrix to a number from 0 to 1."""

from vfr.evaluators.metric.evaluator import MetricVariable
from vfr.evaluators.metric.matrix import ABSENT, Cell, parse_cell
from vfr.evaluators.metric.reading import Answers
from vfr.evaluators.metric.registry import WEIGHTED_DISSENT, Metric, bind_weights, get_installed_metrics
from vfr.evaluators.metric.result import MetricResult
from vfr.evaluators.metric.weights import CheckerWeight

__all__ = [
    "ABSENT",
    "WEIGHTED_DISSENT",
    "Answers",
    "Cell",
    "CheckerWeight",
    "Metric",
    "MetricResult",
    "MetricVariable",
    "bind_weights",
    "get_installed_metrics",
    "parse_cell",
]
