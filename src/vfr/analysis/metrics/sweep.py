"""Each metric's firing rate, and the rate of disagreement between metrics, over a probability grid."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import product
from random import Random
from statistics import fmean
from typing import NamedTuple

from vfr.analysis import arguments
from vfr.analysis.arguments import DEFAULT_FACT_COUNT, MetricIds, Numeric
from vfr.analysis.binomial import Rate
from vfr.analysis.metrics.firing import ChainTooLargeError, FiringChain, FiringPattern
from vfr.analysis.metrics.matrices import generate_random_matrix
from vfr.analysis.metrics.settings import AnalysisSettings
from vfr.core.errors import InputError
from vfr.core.progress import report_progress
from vfr.evaluators.metric import Metric
from vfr.files.documents import PolicyLike

type GridAxis = Numeric | Iterable[Numeric]
DEFAULT_GRID = ("0", "0.1", "0.2", "0.3", "0.4", "0.5")
DEFAULT_SAMPLE_COUNT = 1000
_MAX_SAMPLED_ANSWER_COUNT = 200_000_000
_MAX_TRANSITION_COUNT = 200_000_000  # the joint chain of all metrics is polynomial in the fact count

logger = logging.getLogger(__name__)


class Probability(NamedTuple):
    """A probability that is exact, or estimated from a sample."""

    value: float
    sample: Rate | None = None
    """The sample that `value` is estimated from. None if `value` is exact."""


class GridPoint(NamedTuple):
    """The results for one pair of abstention and dissent probabilities."""

    p_abstain: Decimal
    p_dissent: Decimal
    firing_rate: dict[str, Probability]
    disagreement: Probability
    """The probability that the gate fires under some metrics and not under others."""


class Sweep(NamedTuple):
    """The result of `sweep`."""

    firing_rate: dict[str, Probability]
    """Means over the grid, as is `disagreement`."""
    disagreement: Probability
    grid: list[GridPoint]
    inadmissible: list[str]
    """Metrics that are omitted, because they are not defined for this number of checkers."""


def sweep(
    metric: MetricIds = None,
    *,
    facts: int = DEFAULT_FACT_COUNT,
    checkers: int | None = None,
    threshold: Numeric | None = None,
    policy: PolicyLike | None = None,
    variable: str | None = None,
    p_abstain: GridAxis = DEFAULT_GRID,
    p_dissent: GridAxis = DEFAULT_GRID,
    correlation: Numeric = 0,
    samples: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
) -> Sweep:
    """Compute how often a gate `> threshold` fires under each metric, over a grid of checker behaviour.

    Args:
        metric: One metric id or several. The default is every installed metric.
        facts: The number of facts.
        checkers: The number of checkers. The default is the policy's, or 3.
        threshold: The gate's threshold. The default is the policy's, or 0.25.
        policy: A policy that supplies those defaults, and weights, as for `reach`.
        variable: The policy's metric variable, if it has several.
        p_abstain: The probability that an answer is null: one value, or several.
        p_dissent: The probability that a non-null answer is false: one value, or several.
        correlation: The probability that all checkers share one answer on a fact.
        samples: The number of matrices sampled per grid point, where an exact result is infeasible.
        seed: The seed for sampling.

    Returns:
        A result with `firing_rate` by metric id and `disagreement`, both averaged over the grid. `grid` has
        the same for each `p_abstain` and `p_dissent`, and `inadmissible` lists the omitted metrics. Each
        probability has a `value`, and a `sample` that is None if the value is exact.

    Raises:
        InputError: An argument is invalid, or the sample would exceed the size limit.
    """
    requested_metrics, checkers, gate_threshold, _ = AnalysisSettings.from_arguments(
        metric, policy, variable, checkers, threshold
    )
    arguments.check_shape(facts, checkers)
    arguments.check_count(samples, "samples", 1_000_000)
    shared_probability = float(arguments.parse_share(correlation, "correlation"))
    points = list(product(_parse_axis(p_abstain, "p_abstain"), _parse_axis(p_dissent, "p_dissent")))
    metrics = [
        implementation for implementation in requested_metrics if implementation.is_defined_for(checkers)
    ]
    if not metrics:
        raise InputError(f"no requested metric is defined for {checkers} checkers")

    def build_chain(chain_metrics: Sequence[Metric], max_edge_count: int) -> FiringChain | None:
        try:
            return FiringChain(chain_metrics, facts, checkers, gate_threshold, max_edge_count)
        except ChainTooLargeError:
            return None

    single_chains = [
        build_chain([implementation], _MAX_TRANSITION_COUNT // facts) for implementation in metrics
    ]
    joint_chain = (
        build_chain(metrics, _MAX_TRANSITION_COUNT // (facts * len(points)))
        if len(metrics) > 1
        else single_chains[0]
    )
    sample_count = 0 if joint_chain and all(single_chains) else samples
    if (answer_count := sample_count * facts * checkers * len(points)) > _MAX_SAMPLED_ANSWER_COUNT:
        raise InputError(
            f"the sweep would sample {answer_count:,} answers, and the limit is"
            f" {_MAX_SAMPLED_ANSWER_COUNT:,}: use fewer samples, or a smaller grid"
        )
    logger.info("sweeping %d grid points, with %d samples at each", len(points), sample_count)

    def compute_grid_point(abstain: Decimal, dissent: Decimal) -> GridPoint:
        answer_probabilities = [
            float(probability)
            for probability in ((1 - abstain) * (1 - dissent), (1 - abstain) * dissent, abstain)
        ]
        # Seed per point, so that its results do not depend on the rest of the grid.
        random, exact_threshold = Random(f"{seed} {answer_probabilities}"), Fraction(gate_threshold)
        matrices = (
            generate_random_matrix(random, facts, checkers, answer_probabilities, shared_probability)
            for _ in range(sample_count)
        )
        pattern_counts = Counter(
            tuple([implementation.score_matrix(matrix) > exact_threshold for implementation in metrics])
            for matrix in matrices
        )

        def compute_probability(
            chain: FiringChain | None, event: Callable[[FiringPattern], bool], metric_slice: slice
        ) -> Probability:
            if chain:
                return Probability(
                    min(
                        1.0,
                        sum(
                            probability
                            for pattern, probability in chain.compute_probabilities(
                                answer_probabilities, shared_probability
                            ).items()
                            if event(pattern)
                        ),
                    )
                )
            hits = sum(count for pattern, count in pattern_counts.items() if event(pattern[metric_slice]))
            return Probability(hits / samples, Rate(hits, samples))

        rates = {
            implementation.id: compute_probability(single_chains[index], all, slice(index, index + 1))
            for index, implementation in enumerate(metrics)
        }
        return GridPoint(
            abstain,
            dissent,
            rates,
            compute_probability(joint_chain, lambda pattern: any(pattern) != all(pattern), slice(None)),
        )

    grid = []
    for point in points:
        grid.append(compute_grid_point(*point))
        report_progress(len(grid), len(points))
    return Sweep(
        firing_rate={
            implementation.id: _compute_mean_probability(
                [point.firing_rate[implementation.id] for point in grid]
            )
            for implementation in metrics
        },
        disagreement=_compute_mean_probability([point.disagreement for point in grid]),
        grid=grid,
        inadmissible=[
            implementation.id for implementation in requested_metrics if implementation not in metrics
        ],
    )


def _parse_axis(values: GridAxis, name: str) -> list[Decimal]:
    items = [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
    axis = sorted({arguments.parse_share(value, name) for value in items})
    arguments.check_count(len(axis), f"the number of values of {name}", 101)
    return axis


def _compute_mean_probability(probabilities: list[Probability]) -> Probability:
    """Average `probabilities`. Pooled samples have at most binomial variance, so the interval is valid."""
    samples = [probability.sample for probability in probabilities if probability.sample]
    pooled_sample = (
        Rate(sum(sample.hits for sample in samples), sum(sample.total for sample in samples))
        if samples
        else None
    )
    return Probability(fmean(probability.value for probability in probabilities), pooled_sample)
