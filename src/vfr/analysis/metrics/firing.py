"""The exact probability that gates fire, for metrics that are a mean over facts.

Facts are independent, so the metrics' running sums form a Markov chain. Sums never decrease, so each is
clamped once it exceeds the threshold, which keeps the state space small.
"""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import floor, lcm
from operator import add

from vfr.analysis.metrics.matrices import ANSWERS, is_enumerable, iter_distinct_rows
from vfr.evaluators.metric import Metric

type FiringPattern = tuple[bool, ...]
"""For each metric, whether its gate fires."""
_MIN_PROBABILITY_MASS = 1e-20
_MAX_EDGE_COUNT = 500_000


class ChainTooLargeError(Exception):
    """A metric is not enumerable, or the chain exceeds the edge limit."""


class FiringChain:
    """The Markov chain of the running sums of `metrics`. The constructor may raise ChainTooLargeError."""

    def __init__(
        self,
        metrics: Sequence[Metric],
        fact_count: int,
        checker_count: int,
        threshold: Decimal,
        max_edge_count: int,
    ) -> None:
        if not all(is_enumerable(metric, checker_count) for metric in metrics):
            raise ChainTooLargeError
        self.fact_count, self.checker_count = fact_count, checker_count
        # Rows with equal scores under every metric form one class, within which only answer counts matter.
        row_classes: dict[tuple[Fraction, ...], Counter[tuple[int, ...]]] = {}
        for row, multiplicity in iter_distinct_rows(
            min(metrics, key=lambda metric: metric.symmetric), checker_count
        ):
            scores = tuple(metric.score_matrix((row,)) for metric in metrics)
            row_classes.setdefault(scores, Counter())[tuple(map(row.count, ANSWERS))] += multiplicity
        self.row_classes = list(row_classes.values())
        denominators = [
            lcm(*(score.denominator for score in column)) for column in zip(*row_classes, strict=True)
        ]
        steps = [
            [int(score * denominator) for score, denominator in zip(row_class, denominators, strict=True)]
            for row_class in row_classes
        ]
        limits = [
            max(0, floor(Fraction(threshold) * fact_count * denominator) + 1) for denominator in denominators
        ]

        states = [(0,) * len(metrics)]
        state_indexes = {states[0]: 0}
        self.edges: list[list[int]] = []
        for _ in range(fact_count):
            for state in states[len(self.edges) :]:
                targets = [
                    tuple(map(min, map(add, state, step, strict=True), limits, strict=True)) for step in steps
                ]
                for target in targets:
                    if state_indexes.setdefault(target, len(states)) == len(states):
                        states.append(target)
                self.edges.append([state_indexes[target] for target in targets])
                if len(self.edges) * len(steps) > min(max_edge_count, _MAX_EDGE_COUNT):
                    raise ChainTooLargeError
        self.firing_patterns = [
            tuple(total >= limit for total, limit in zip(state, limits, strict=True)) for state in states
        ]

    def compute_probabilities(
        self, answer_probabilities: Sequence[float], correlation: float
    ) -> dict[FiringPattern, float]:
        """Compute each pattern's probability. `answer_probabilities` is in the order of ANSWERS."""
        weights = [
            sum(
                multiplicity * self._compute_row_probability(answer_counts, answer_probabilities, correlation)
                for answer_counts, multiplicity in row_class.items()
            )
            for row_class in self.row_classes
        ]
        masses = [1.0]
        for _ in range(self.fact_count):
            next_masses = [0.0] * len(self.firing_patterns)
            for mass, targets in zip(masses, self.edges, strict=False):
                if mass > _MIN_PROBABILITY_MASS:
                    for target, weight in zip(targets, weights, strict=True):
                        next_masses[target] += mass * weight
            masses = next_masses
        probabilities = dict.fromkeys(self.firing_patterns, 0.0)
        for pattern, mass in zip(self.firing_patterns, masses, strict=True):
            probabilities[pattern] += mass
        return probabilities

    def _compute_row_probability(
        self, answer_counts: tuple[int, ...], answer_probabilities: Sequence[float], correlation: float
    ) -> float:
        independent_probability = (
            answer_probabilities[0] ** answer_counts[0]
            * answer_probabilities[1] ** answer_counts[1]
            * answer_probabilities[2] ** answer_counts[2]
        )
        shared_probability = (
            answer_probabilities[answer_counts.index(self.checker_count)]
            if self.checker_count in answer_counts
            else 0
        )
        return (1 - correlation) * independent_probability + correlation * shared_probability
