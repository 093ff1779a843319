"""The registry of metrics: the built-in metrics, and those of installed plugins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from math import lcm
from typing import Any

from vfr.core.arithmetic import round_half_even
from vfr.core.errors import MetricError
from vfr.core.formatting import format_truncated
from vfr.evaluators.metric import builtin
from vfr.evaluators.metric.builtin import AnswerRow
from vfr.evaluators.metric.plugins import find_plugins
from vfr.evaluators.metric.weights import CheckerWeight

type Score = Fraction | Decimal | float
_MAX_CACHED_ROW_LENGTH = 64
# A plugin that calls `sys.exit` would otherwise set the exit status of `vfr record`, possibly to 0.
_PLUGIN_ERRORS = (Exception, SystemExit)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The implementation of a metric, which a plugin exposes through a `vfr.metrics` entry point.

    Attributes:
        id: The identifier by which a policy selects the metric.
        per_fact: A pure function from one row of answers to a score from 0 to 1. The metric's value is the
            mean over all rows. An answer is True (agree), False (disagree) or None (cannot tell).
        whole: A pure function from the whole matrix to a score from 0 to 1.
        min_checkers: The minimum number of checkers for which the metric is defined.
        max_checkers: The maximum number of checkers, or None for no limit.
        symmetric: Whether the score is independent of the order of a row's answers. If True, `sweep` and
            `reach` stay exact for many checkers.
        definition: A plugin's `vfr:MetricDefinition`, in Turtle.
        needs_weights: Whether `per_fact` takes the policy's checker weights as the keyword `weights`.

    Raises:
        MetricError: Not exactly one of `per_fact` and `whole` is set.
    """

    id: str
    per_fact: Callable[[AnswerRow], Score] | None = None
    whole: Callable[[tuple[AnswerRow, ...]], Score] | None = None
    min_checkers: int = 1
    max_checkers: int | None = None
    symmetric: bool = False
    definition: str = ""
    needs_weights: bool = False

    def __post_init__(self) -> None:
        if (self.per_fact is None) == (self.whole is None):
            raise MetricError(f"metric {self.id} needs exactly one of per_fact and whole")

    def is_defined_for(self, checker_count: int) -> bool:
        """Return whether the metric is defined for `checker_count` checkers."""
        return self.min_checkers <= checker_count <= (self.max_checkers or checker_count)

    def score_matrix(self, matrix: tuple[AnswerRow, ...]) -> Fraction:
        """Return the exact score of `matrix`. Raises MetricError if the metric fails or is outside 0 to 1."""
        if not matrix:
            return Fraction(0)
        if self.whole:
            return self._compute_score(self.whole, matrix)
        ratios = list(
            map(
                self._cached_score_row if len(matrix[0]) <= _MAX_CACHED_ROW_LENGTH else self._score_row,
                matrix,
            )
        )
        common_denominator = lcm(*{denominator for _, denominator in ratios})
        return Fraction(
            sum([numerator * (common_denominator // denominator) for numerator, denominator in ratios]),
            common_denominator * len(matrix),
        )

    def _score_row(self, row: AnswerRow) -> tuple[int, int]:
        assert self.per_fact
        return self._compute_score(self.per_fact, row).as_integer_ratio()

    @cached_property
    def _cached_score_row(self) -> Callable[[AnswerRow], tuple[int, int]]:
        return lru_cache(maxsize=4096)(self._score_row)

    def _compute_score(self, function: Callable[[Any], Score], answers: object) -> Fraction:
        try:
            score = function(answers)
        except _PLUGIN_ERRORS as error:
            raise MetricError(f"metric {self.id} raised {error!r} on {format_truncated(answers)}") from error
        if not isinstance(score, Fraction | int | float | Decimal) or score != score or not 0 <= score <= 1:
            raise MetricError(
                f"TYPE-01 metric {self.id} returned {format_truncated(score)} "
                f"on {format_truncated(answers)}, which is not a number from 0 to 1"
            )
        return Fraction(round_half_even(score) if isinstance(score, float | Decimal) else score)


@lru_cache(maxsize=256)
def bind_weights(metric: Metric, weights: tuple[CheckerWeight, ...]) -> Metric:
    """Bind `metric` to one weight per column. The result is defined only for that number of checkers."""
    per_fact: Callable[..., Score] | None = metric.per_fact
    assert per_fact
    ratios = [(Fraction(weight.disagree), Fraction(weight.cannot_tell)) for weight in weights]
    common_denominator = lcm(*(ratio.denominator for pair in ratios for ratio in pair))
    integer_weights = [
        (int(disagree * common_denominator), int(cannot_tell * common_denominator))
        for disagree, cannot_tell in ratios
    ]
    return replace(
        metric,
        per_fact=partial(per_fact, weights=integer_weights),
        min_checkers=len(integer_weights),
        max_checkers=len(integer_weights),
        needs_weights=False,
    )


WEIGHTED_DISSENT = "weighted-dissent"
_BUILT_IN_METRICS = (
    Metric(id="dissent-fraction", per_fact=builtin.dissent_fraction, symmetric=True),
    Metric(
        id="strict-quorum-undecodable",
        per_fact=builtin.strict_quorum_undecodable,
        min_checkers=3,
        max_checkers=3,
        symmetric=True,
    ),
    Metric(id="erasure-aware-undecodable", per_fact=builtin.erasure_aware_undecodable, symmetric=True),
    Metric(id=WEIGHTED_DISSENT, per_fact=builtin.weighted_dissent, needs_weights=True),
)


@cache
def get_installed_metrics() -> Mapping[str, Metric]:
    """Return every metric by id. Plugins are loaded only by entry point, never by a name in a Track."""
    metrics = {metric.id: metric for metric in _BUILT_IN_METRICS}
    for entry_point in find_plugins():
        try:
            metric = entry_point.load()
        except _PLUGIN_ERRORS as error:
            raise MetricError(f"the metric plugin {entry_point.value} cannot be loaded: {error!r}") from error
        if not isinstance(metric, Metric):
            raise MetricError(f"the metric plugin {entry_point.value} is not a vfr.Metric")
        if metric.id in metrics:
            raise MetricError(
                f"the metric plugin {entry_point.value} takes the id {metric.id}, which is in use"
            )
        metrics[metric.id] = metric
    return metrics
