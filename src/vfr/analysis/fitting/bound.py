"""The exact binomial bound: the sample size that it requires, and the threshold that satisfies it.

A bad run is one that should be held. Under a threshold that violates the bound, the number of n bad runs
that are cleared is binomial, with a rate above `max_wrongful`. A threshold is accepted only if the observed
count is improbably low at that rate. The count is monotone in the threshold, so testing thresholds in
ascending order needs no correction for multiple testing.
"""

from bisect import bisect_left
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import count
from math import ceil, inf
from typing import NamedTuple

from vfr.analysis.binomial import Rate
from vfr.core.arithmetic import round_half_even
from vfr.core.formatting import format_decimal

type Score = Fraction | float
"""A run is cleared at any threshold above its score. It is infinite if the threshold has no effect."""
HOLDOUT_SHARE = 0.8
_MAX_RUN_COUNT = 10**10


class Bound(NamedTuple):
    """With probability `confidence`, the gates clear at most the share `max_wrongful` of bad runs."""

    max_wrongful: Decimal
    confidence: Decimal

    def is_satisfied_by(self, wrongful: Rate) -> bool:
        """Return whether the observed `wrongful` rate is low enough to establish the bound."""
        return wrongful.is_below(float(self.max_wrongful), float(1 - self.confidence))

    def compute_max_wrongful_count(self, run_count: int) -> int:
        """Return how many of `run_count` bad runs may be cleared, or -1 if the sample is too small."""
        return (
            bisect_left(
                range(run_count + 1), True, key=lambda hits: not self.is_satisfied_by(Rate(hits, run_count))
            )
            - 1
        )

    def compute_min_run_count(self, wrongful_count: int = 0) -> int:
        """Return the smallest sample that establishes the bound with `wrongful_count` bad runs cleared."""
        return bisect_left(
            range(_MAX_RUN_COUNT),
            True,
            key=lambda run_count: self.is_satisfied_by(Rate(wrongful_count, run_count)),
        )

    def estimate_run_count(self, rate: float) -> int | None:
        """Estimate the sample size needed if bad runs are cleared at `rate`. None if no size suffices."""
        run_count = self.compute_min_run_count()
        while run_count < _MAX_RUN_COUNT and rate < self.max_wrongful:
            if self.is_satisfied_by(Rate(ceil(rate * run_count), run_count)):
                return run_count
            run_count = ceil(run_count * 1.05)
        return None


@lru_cache(maxsize=256)
def compute_holdout_size(bound: Bound, available_count: int) -> int:
    """Return how many runs to exclude from training. It depends on their count, never on their data."""
    target_size = min(
        available_count, max(bound.compute_min_run_count(), round(available_count * HOLDOUT_SHARE))
    )
    if (wrongful_count := bound.compute_max_wrongful_count(target_size)) < 1:
        return target_size
    # Runs beyond the smallest sample that allows the same wrongful count only make the threshold stricter.
    sizes = (bound.compute_min_run_count(wrongful_count), bound.compute_min_run_count(wrongful_count + 1))
    return min((size for size in sizes if size <= available_count), key=lambda size: abs(size - target_size))


def count_wrongful_below(
    limit: Score, bad_scores: Iterable[Score], unanswered_scores: Iterable[Score]
) -> Rate:
    """Count bad runs that score below `limit`. An unanswered run counts only if it is below `limit`."""
    scores, unanswered_cleared_count = list(bad_scores), sum(score < limit for score in unanswered_scores)
    return Rate(
        sum(score < limit for score in scores) + unanswered_cleared_count,
        len(scores) + unanswered_cleared_count,
    )


def find_bounding_score(bound: Bound, bad_scores: list[Score], unanswered_scores: list[Score]) -> Score:
    """Find the lowest score that must be held, including all ties, to satisfy `bound`."""
    if not bound.is_satisfied_by(Rate(0, len(bad_scores))):
        return -inf
    hits, run_count = 0, len(bad_scores)
    max_wrongful_count = bound.compute_max_wrongful_count(run_count)
    for score, is_unanswered in sorted(
        [*((score, False) for score in bad_scores), *((score, True) for score in unanswered_scores)]
    ):
        hits, run_count = hits + 1, run_count + is_unanswered
        if hits > max_wrongful_count and not bound.is_satisfied_by(Rate(hits, run_count)):
            return score
    return inf


def choose_threshold_between(cleared_score: Fraction, held_score: Fraction) -> Decimal:
    """Return a short decimal strictly between the scores, near `held_score`, so `>` and `>=` agree."""
    for decimal_places in count(3):
        if (
            threshold := Fraction(ceil(held_score * 10**decimal_places) - 1, 10**decimal_places)
        ) > cleared_score:
            break
    return Decimal(format_decimal(round_half_even(threshold, decimal_places)))
