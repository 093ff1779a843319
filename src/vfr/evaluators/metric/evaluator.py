"""A metric variable's parameters, and the evaluation of an answer matrix."""

from collections.abc import Sequence
from typing import Annotated, Self, cast

from pydantic import AfterValidator, Field, model_validator

from vfr.core import limits
from vfr.core.causes import CauseKind
from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.formatting import format_decimal, format_truncated
from vfr.core.model import Name, Names, Term
from vfr.evaluators.base import Domain, Evaluator
from vfr.evaluators.calls import ReplyExtraction
from vfr.evaluators.metric.builtin import AnswerRow
from vfr.evaluators.metric.cutoffs import Cutoffs, find_unpinned_cutoffs, has_unscored_agreement
from vfr.evaluators.metric.matrix import ABSENT
from vfr.evaluators.metric.reading import Answers
from vfr.evaluators.metric.registry import Metric, bind_weights, get_installed_metrics
from vfr.evaluators.metric.result import MetricResult, NoFacts
from vfr.evaluators.metric.weights import CheckerWeight

THERE_ARE_NO_FACTS = CauseKind("ThereAreNoFacts", "there are no facts")
ANSWER_IS_ABSENT = CauseKind("AnswerIsAbsent", "an answer is absent")
CHECKERS_DIFFER_FROM_POLICY = CauseKind("CheckersDifferFromPolicy", "the checkers are not the policy's")
SCORE_IS_MISSING = CauseKind("ScoreIsMissing", "a checker that has a cut-off agrees without a score")
METRIC_IS_INADMISSIBLE = CauseKind(
    "MetricIsInadmissible", "{metric} is inadmissible with {checkers} checkers"
)


def _require_installed_metric(metric: str) -> str:
    if metric not in get_installed_metrics():
        raise ValueError(
            f"{format_truncated(metric)} is not an installed metric: use {', '.join(get_installed_metrics())}"
        )
    return metric


class MetricVariable(Evaluator[Answers]):
    """A variable whose value is a metric over an answer matrix."""

    rdf_class = "MetricVariable"
    keyword = "metric"
    input = Answers

    metric: Annotated[Name, AfterValidator(_require_installed_metric), Term("boundMetric", key="metric")]
    checkers: Annotated[Names | None, Term("expectedChecker", key="checkers"), Field(min_length=1)] = None
    allow_empty: Annotated[bool, Term("allowEmpty")] = False
    cutoffs: Annotated[Cutoffs, Term("cutoffs", json=True, since=2)] = None
    weights: Annotated[dict[Name, CheckerWeight] | None, Term("checkerWeight", key="weights", since=2)] = None
    """The weights by checker. A checker without a weight is recorded, but not scored."""

    @model_validator(mode="after")
    def _check_checker_names(self) -> Self:
        for key, names in (("cutoffs", self.cutoffs), ("weights", self.weights)):
            for name in names or ():
                if self.checkers and name not in self.checkers:
                    raise InvalidFieldError("is not one of the variable's `checkers`", (key, name))
        return self

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if not get_installed_metrics()[self.metric].needs_weights:
            if self.weights is not None:
                raise InvalidFieldError(f"{self.metric} takes no weights", ("weights",))
        elif not self.weights:
            raise InvalidFieldError(f"is required: {self.metric} has no default weights", ("weights",))
        elif not any(weight.disagree for weight in self.weights.values()):
            raise InvalidFieldError(
                "at least one checker must have a `disagree` weight above 0", ("weights",)
            )
        return self

    @property
    def required_checkers(self) -> tuple[str, ...]:
        """The checkers whose answers count as absent if a run omits them."""
        return tuple(sorted(self.weights)) if self.weights else self.checkers or ()

    def bind_metric(self, checkers: Sequence[str] = ()) -> Metric:
        """Return the metric, with any weights bound in the order of `checkers`, or else sorted by name."""
        metric = get_installed_metrics()[self.metric]
        if not self.weights:
            return metric
        return bind_weights(
            metric, tuple([self.weights[name] for name in checkers or self.required_checkers])
        )

    @property
    def domain(self) -> Domain:
        """The numeric domain."""
        return Domain("number")

    def apply_defaults(self, reading: Answers) -> Answers:
        """Name the facts and checkers, and derive answers from scores. Raises ValueError on a mismatch."""
        reading = self._add_missing_checkers(reading)
        if not (self.cutoffs or reading.cutoffs):
            return reading
        if unknown_checkers := (reading.cutoffs or {}).keys() - reading.checkers:
            raise ValueError(
                f"has a cut-off for {format_truncated(min(unknown_checkers))}, which is none of its checkers"
            )
        run_cutoffs = find_unpinned_cutoffs(reading.cutoffs or {}, self.cutoffs or {}, reading.checkers)
        return reading.model_copy(
            update={"answers": reading.derive_answers(self.cutoffs), "cutoffs": run_cutoffs or None}
        )

    def _add_missing_checkers(self, reading: Answers) -> Answers:
        """Name every fact and checker, and add a column of absent answers for each missing checker."""
        column_count = len(reading.answers[0]) if reading.answers else 0
        checkers = reading.checkers or self.checkers or self._infer_checkers(column_count)
        if reading.answers and len(checkers) != column_count:
            raise ValueError(
                f"has {column_count} columns for the policy's {len(checkers)} checkers: add `checkers`"
            )
        expected_checkers, present_checkers = set(self.checkers or checkers), set(checkers)
        if unknown_checkers := [name for name in checkers if name not in expected_checkers]:
            raise ValueError(f"the policy does not list the checker {format_truncated(unknown_checkers[0])}")
        missing_checkers = tuple(name for name in self.required_checkers if name not in present_checkers)
        if len(reading.answers) * (len(checkers) + len(missing_checkers)) > limits.MAX_CELLS:
            raise ValueError(f"has over {limits.MAX_CELLS:,} answers, including those of absent checkers")
        if reading.facts and reading.checkers and not missing_checkers:
            return reading
        return reading.replace(
            answers=[row + (ABSENT,) * len(missing_checkers) for row in reading.answers],
            reasons=reading.reasons and [row + (None,) * len(missing_checkers) for row in reading.reasons],
            scores=reading.scores and [row + (None,) * len(missing_checkers) for row in reading.scores],
            checkers=checkers + missing_checkers,
            facts=reading.facts or _generate_names("fact", len(reading.answers)),
        )

    def _infer_checkers(self, column_count: int) -> tuple[str, ...]:
        """Return the column names when neither the run nor the policy lists `checkers`."""
        # Key order is not significant in a policy, so `weights` can name the columns only if it is sorted.
        if column_count and self.weights and tuple(self.weights) != self.required_checkers:
            raise ValueError("has unnamed columns, which cannot be matched to the weights: add `checkers`")
        return self.required_checkers or _generate_names("checker", column_count)

    def evaluate(self, reading: Answers, extracted: ReplyExtraction) -> MetricResult:
        """Score the matrix, or set `unknown` if it has no usable score. Raises MetricError."""
        reading = self._select_weighted_columns(reading)
        metric, matrix = self.bind_metric(reading.checkers), reading.derive_answers(self.cutoffs)
        column_count = len(matrix[0]) if matrix else len(reading.checkers)
        value, unknown_cause = None, None
        if not matrix:
            value, unknown_cause = metric.score_matrix(()), None if self.allow_empty else THERE_ARE_NO_FACTS()
        elif any(ABSENT in row for row in matrix):
            unknown_cause = ANSWER_IS_ABSENT()
        elif self.required_checkers and set(self.required_checkers) != set(reading.checkers):
            unknown_cause = CHECKERS_DIFFER_FROM_POLICY()
        elif any(
            name in (self.cutoffs or ()) and has_unscored_agreement(matrix, reading.scores, column)
            for column, name in enumerate(reading.checkers)
        ):
            unknown_cause = SCORE_IS_MISSING()
        elif metric.is_defined_for(column_count):
            value = metric.score_matrix(cast(tuple[AnswerRow, ...], matrix))
        if column_count and not metric.is_defined_for(column_count):
            unknown_cause = unknown_cause or METRIC_IS_INADMISSIBLE(metric=self.metric, checkers=column_count)
        return MetricResult(
            unusable_replies=extracted.unusable_replies,
            value=value,
            unknown=unknown_cause,
            metric=self.metric,
            fact_count=len(matrix),
            checker_count=column_count,
            no_facts=None if matrix else NoFacts(outcome="inapplicable"),
            weights=self.weights,
        )

    def _select_weighted_columns(self, reading: Answers) -> Answers:
        """Return `reading` with exactly one column for each checker that has a weight."""
        if not self.weights or self.weights.keys() == set(reading.checkers):
            return reading
        columns = {name: column for column, name in enumerate(reading.checkers)}
        selected_columns = [columns.get(name) for name in self.weights]

        def select_columns(
            rows: Sequence[Sequence[object]], fill_value: object
        ) -> tuple[tuple[object, ...], ...]:
            return tuple(
                tuple([fill_value if column is None else row[column] for column in selected_columns])
                for row in rows
            )

        answers, scores = (
            select_columns(reading.answers, ABSENT),
            reading.scores and select_columns(reading.scores, None),
        )
        return reading.model_copy(
            update={"checkers": tuple(self.weights), "answers": answers, "scores": scores}
        )

    @property
    def measure(self) -> str:
        """The metric id and any weights. It does not depend on which checkers answer."""
        weights = sorted((self.weights or {}).items())
        weight_summary = ", ".join(
            f"{name} {format_decimal(weight.disagree)}:{format_decimal(weight.cannot_tell)}"
            for name, weight in weights
        )
        return f"{self.metric} ({weight_summary})" if weight_summary else self.metric

    @property
    def bound_metric(self) -> str:
        """The metric id."""
        return self.metric

    def with_metric(self, metric: str) -> Self:
        """Return the variable with another installed `metric`. Raises InputError if weights are missing."""
        if not get_installed_metrics()[metric].needs_weights:
            return self.model_copy(update={"metric": metric, "weights": None})
        if not self.weights:
            raise InputError(
                f"{metric} has no default weights", hint="pass a policy that has weights as {what_if}"
            )
        return self.model_copy(update={"metric": metric})


def _generate_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}-{number}" for number in range(1, count + 1))
