"""The values that a metric can take for an ensemble size, and whether a gate on it can fire."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from math import lcm
from operator import or_
from random import Random
from typing import NamedTuple

from vfr.analysis import arguments
from vfr.analysis.arguments import DEFAULT_FACT_COUNT, MetricIds, Numeric
from vfr.analysis.metrics.matrices import (
    MAX_ANALYSIS_CELLS,
    AnswerRows,
    generate_random_matrix,
    is_enumerable,
    iter_distinct_rows,
    iter_matrices,
)
from vfr.analysis.metrics.settings import AnalysisSettings
from vfr.core.errors import InputError
from vfr.evaluators.metric import Metric
from vfr.files.documents import PolicyLike

_MAX_SUM_COUNT = 20_000_000
_MAX_BITSET_SIZE = 1_000_000
_MAX_SAMPLED_ANSWER_COUNT = 500_000


class ReachableValues(NamedTuple):
    """The values that a metric can return, and whether any of them fires the gate."""

    values: tuple[Fraction, ...]
    """In ascending order."""
    can_fire: bool | None
    """None if no sampled matrix fires, which does not prove that none exists."""


class Reach(NamedTuple):
    """The range of one metric on matrices of one size."""

    metric: str
    admissible: bool
    exhaustive: bool = True
    """False if the values come from a seeded sample."""
    without_abstention: ReachableValues = ReachableValues((), None)
    with_abstention: ReachableValues = ReachableValues((), None)
    all_disagree: Fraction | None = None
    """The value when every checker disagrees with every fact."""
    quiet_when_all_disagree: bool = False

    @property
    def verdict(self) -> str:
        """A phrase that states whether the gate can fire."""
        if not self.admissible:
            return "is inadmissible, so the gate always fires"
        if self.without_abstention.can_fire:
            return "can fire"
        if self.exhaustive:
            return "can fire only through abstention" if self.with_abstention.can_fire else "can never fire"
        return (
            f"fired {'only through abstention' if self.with_abstention.can_fire else 'nowhere'} in a sample"
        )


def reach(
    metric: MetricIds = None,
    *,
    facts: int = DEFAULT_FACT_COUNT,
    checkers: int | None = None,
    threshold: Numeric | None = None,
    policy: PolicyLike | None = None,
    variable: str | None = None,
) -> list[Reach]:
    """List the values that each metric can take at one matrix size, and whether a gate `> threshold` fires.

    Args:
        metric: One metric id or several. The default is every installed metric.
        facts: The number of facts.
        checkers: The number of checkers. The default is the policy's, or 3.
        threshold: The gate's threshold. The default is the policy's, or 0.25.
        policy: A policy that supplies those defaults, and weights. Without weights, `weighted-dissent` is
            omitted.
        variable: The policy's metric variable, if it has several.

    Returns:
        One result per metric, with `metric`, `verdict`, `admissible`, `exhaustive`, `all_disagree` and
        `quiet_when_all_disagree`. Its `without_abstention` and `with_abstention` each have `values` and
        `can_fire`.

    Raises:
        InputError: An argument is invalid, or there are too many values to list.
    """
    metrics, checkers, gate_threshold, _ = AnalysisSettings.from_arguments(
        metric, policy, variable, checkers, threshold
    )
    arguments.check_shape(facts, checkers)
    return [_compute_reach(implementation, facts, checkers, gate_threshold) for implementation in metrics]


def _compute_reach(metric: Metric, fact_count: int, checker_count: int, threshold: Decimal) -> Reach:
    if not metric.is_defined_for(checker_count):
        return Reach(metric.id, admissible=False)
    is_exhaustive = is_enumerable(metric, checker_count) or fact_count * checker_count <= MAX_ANALYSIS_CELLS

    def compute_values(has_abstention: bool) -> ReachableValues:
        if is_enumerable(metric, checker_count):
            values = _list_possible_means(list_fact_values(metric, checker_count, has_abstention), fact_count)
        else:
            values = sorted(
                {
                    metric.score_matrix(matrix)
                    for matrix in _iter_trial_matrices(fact_count, checker_count, has_abstention)
                }
            )
        return ReachableValues(tuple(values), values[-1] > threshold or (False if is_exhaustive else None))

    all_disagree_value = metric.score_matrix(((False,) * checker_count,) * fact_count)
    return Reach(
        metric.id,
        True,
        is_exhaustive,
        compute_values(False),
        compute_values(True),
        all_disagree_value,
        all_disagree_value <= threshold,
    )


def list_fact_values(metric: Metric, checker_count: int, has_abstention: bool) -> list[Fraction]:
    """List the possible scores of one fact under an `is_enumerable` metric, in ascending order."""
    rows = (row for row, _ in iter_distinct_rows(metric, checker_count) if has_abstention or None not in row)
    return sorted({metric.score_matrix((row,)) for row in rows})


def _list_possible_means(values: list[Fraction], fact_count: int) -> list[Fraction]:
    denominator = lcm(*(value.denominator for value in values))
    steps = [int(value * denominator) for value in values]
    gaps = {upper - lower for lower, upper in pairwise(steps)}
    if len(gaps) == 1:
        sums = set(range(steps[0] * fact_count, steps[-1] * fact_count + 1, gaps.pop()))
    elif (
        steps[-1] * fact_count <= _MAX_BITSET_SIZE
        and steps[-1] * len(steps) * fact_count**2 <= _MAX_SUM_COUNT * 1000
    ):
        sum_bitset = 1  # a bit for each sum
        for _ in range(fact_count):
            sum_bitset = reduce(or_, (sum_bitset << step for step in steps))
        sums = {total for total, bit in enumerate(reversed(f"{sum_bitset:b}")) if bit == "1"}
    else:
        sums = {0}
        for _ in range(fact_count):
            if len(sums) * len(steps) * fact_count > _MAX_SUM_COUNT:
                raise InputError(f"{fact_count:,} facts have too many possible values to list: reduce facts")
            sums = {total + step for total in sums for step in steps}
    return [Fraction(total, denominator * fact_count) for total in sorted(sums)]


def _iter_trial_matrices(fact_count: int, checker_count: int, has_abstention: bool) -> Iterator[AnswerRows]:
    answers = (True, False, None) if has_abstention else (True, False)
    if fact_count * checker_count <= MAX_ANALYSIS_CELLS:
        yield from iter_matrices(fact_count, checker_count, answers)
        return
    if has_abstention:
        yield from _iter_trial_matrices(fact_count, checker_count, False)
    yield from (((answer,) * checker_count,) * fact_count for answer in answers)
    random = Random(0)
    for _ in range(min(2000, _MAX_SAMPLED_ANSWER_COUNT // (fact_count * checker_count))):
        answer_weights = (random.random(), random.random(), random.random() * has_abstention)
        yield generate_random_matrix(random, fact_count, checker_count, answer_weights)
