"""Simulated judge panels with known error rates, and fit cases that need no Tracks."""

from datetime import UTC, datetime, timedelta
from itertools import product
from math import prod

from support import make_metric_policy

import vfr
from vfr.analysis.fitting.bound import find_bounding_score
from vfr.analysis.fitting.cases import DissentCounts, FitCase
from vfr.analysis.fitting.gate import FittedGate
from vfr.analysis.fitting.solve import Scorer
from vfr.analysis.runs.truth import Label

START = datetime(2026, 1, 1, tzinfo=UTC)
GATE = FittedGate(vfr.load_policy(make_metric_policy()))


class Judges:
    """Each judge is wrong on a fact at its rate in `error_rates`, and abstains at `abstention_rate`.

    With probability `correlation`, all judges share one random draw on a fact. A run that should be held has
    one false fact among its `fact_count` facts.
    """

    def __init__(self, error_rates, *, abstention_rate=0.0, correlation=0.0, fact_count=1):
        self.error_rates, self.abstention_rate, self.correlation, self.fact_count = (
            error_rates,
            abstention_rate,
            correlation,
            fact_count,
        )
        self.names = tuple(f"judge-{number}" for number in range(1, len(error_rates) + 1))

    def _derive_answer(self, error_rate, draw, is_true):
        return (
            (not is_true)
            if draw < error_rate
            else None
            if draw < error_rate + self.abstention_rate
            else is_true
        )

    def generate_answers(self, random, should_proceed):
        rows = []
        for is_true in (should_proceed, *[True] * (self.fact_count - 1)):
            shared_draw = random.random() if random.random() < self.correlation else None
            rows.append(
                [
                    self._derive_answer(error_rate, shared_draw or random.random(), is_true)
                    for error_rate in self.error_rates
                ]
            )
        return rows

    def generate_runs(self, random, good, bad, prefix="run", start=START):
        """Return runs to record, and their truth labels by id."""
        truth = {f"{prefix}-{number}": number < good for number in range(good + bad)}
        runs = [
            {
                "id": id,
                "started": start + timedelta(seconds=random.randrange(10**6)),
                "readings": {
                    "disagreement": {"checkers": self.names, "answers": self.generate_answers(random, label)}
                },
            }
            for id, label in truth.items()
        ]
        return runs, truth

    def generate_cases(self, random, good, bad):
        labels = [True] * good + [False] * bad
        return [
            make_case(f"run-{number}", self.names, self.generate_answers(random, label), label)
            for number, label in enumerate(labels)
        ]

    def _iter_row_probabilities(self, is_true):
        """Yield each row of answers on one fact, with its probability."""
        for row in product((True, False, None), repeat=len(self.error_rates)):
            intervals = [
                {not is_true: (0, error_rate), None: (error_rate, error_rate + self.abstention_rate)}.get(
                    cell, (error_rate + self.abstention_rate, 1)
                )
                for cell, error_rate in zip(row, self.error_rates, strict=True)
            ]
            independent_probability = prod(high - low for low, high in intervals)
            shared_probability = max(0, min(high for _, high in intervals) - max(low for low, _ in intervals))
            yield (
                row,
                (1 - self.correlation) * independent_probability + self.correlation * shared_probability,
            )

    def compute_cleared_share(self, weights, threshold, should_proceed):
        """Return the exact probability that a run labelled `should_proceed` scores at most `threshold`."""
        costs = [dict(zip((False, None), weights.get(name, (0, 0)), strict=True)) for name in self.names]
        total_distribution = {0: 1.0}
        for is_true in (should_proceed, *[True] * (self.fact_count - 1)):
            fact_distribution, next_distribution = {}, {}
            for row, probability in self._iter_row_probabilities(is_true):
                cost = sum(judge_costs.get(cell, 0) for judge_costs, cell in zip(costs, row, strict=True))
                fact_distribution[cost] = fact_distribution.get(cost, 0) + probability
            for (total, total_probability), (cost, probability) in product(
                total_distribution.items(), fact_distribution.items()
            ):
                next_distribution[total + cost] = (
                    next_distribution.get(total + cost, 0) + total_probability * probability
                )
            total_distribution = next_distribution
        max_total = threshold * self.fact_count * sum(weight for weight, _ in weights.values())
        return sum(probability for total, probability in total_distribution.items() if total <= max_total)


def make_case(id, names, rows, should_proceed):
    counts = tuple((column.count(False), column.count(None)) for column in zip(*rows, strict=True))
    return FitCase(
        id, START, DissentCounts(len(rows), names, counts), (), False, label=Label(should_proceed, True)
    )


def fit_equal_weights(cases, bound):
    """Return equal weights and their bounding score. No training is needed, so all bad runs are holdout."""
    weights = dict.fromkeys(cases[0].dissent_counts.checkers, (1, 1))
    scores = map(Scorer(GATE, weights), (case for case in cases if not case.label.should_proceed))
    return weights, find_bounding_score(bound, list(scores), [])
