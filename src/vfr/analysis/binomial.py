"""A count out of a total, with its exact (Clopper-Pearson) 95% interval."""

from math import exp, lgamma, log, log1p
from typing import NamedTuple

_TAIL_PROBABILITY = 0.025


class Rate(NamedTuple):
    """An observed proportion: `hits` events in `total` trials."""

    hits: int
    total: int

    @property
    def value(self) -> float | None:
        """The proportion, or None if `total` is 0."""
        return self.hits / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval. It is (0, 1) if `total` is 0."""
        return 1 - _compute_upper_limit(
            self.total - self.hits, self.total, _TAIL_PROBABILITY
        ), self.compute_upper_limit(_TAIL_PROBABILITY)

    def compute_upper_limit(self, risk: float) -> float:
        """Return the one-sided upper confidence limit of the true rate, at confidence 1 - `risk`."""
        return _compute_upper_limit(self.hits, self.total, risk)

    def is_below(self, rate: float, risk: float) -> bool:
        """Return whether a one-sided test at level `risk` (at most 0.5) puts the true rate below `rate`."""
        return self.hits < rate * self.total and _compute_cdf(self.hits, self.total, rate) <= risk


def _compute_upper_limit(hits: int, total: int, tail_probability: float) -> float:
    """Find, by bisection, the rate at which P(X <= hits) equals `tail_probability`."""
    if hits == total:
        return 1.0
    low, high = hits / total, 1.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if _compute_cdf(hits, total, middle) > tail_probability else (low, middle)
    return high


def _compute_cdf(hits: int, total: int, rate: float) -> float:
    """Return the binomial P(X <= hits). `rate` must exceed hits / total, so that the terms decrease."""
    log_combinations = lgamma(total + 1) - lgamma(hits + 1) - lgamma(total - hits + 1)
    probability = term = exp(log_combinations + hits * log(rate) + (total - hits) * log1p(-rate))
    for count in range(hits, 0, -1):
        term *= count / (total - count + 1) * (1 - rate) / rate
        probability += term
        if term <= probability * 1e-17:
            break
    return probability
