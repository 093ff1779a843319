"""The strictest threshold whose review load stays within a budget."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from itertools import count
from math import ceil, floor
from typing import NamedTuple

from vfr.analysis.arguments import Numeric, parse_number
from vfr.core.arithmetic import round_half_even
from vfr.core.errors import InputError
from vfr.core.formatting import format_decimal, format_truncated


class Budget(NamedTuple):
    """A review budget, and the threshold that meets it."""

    allowed: int
    """How many runs may need a review."""
    threshold: Decimal | None
    """None if no threshold meets the budget."""
    min_review_count: int
    """The lowest review count at any threshold."""


class RunLoad(NamedTuple):
    """Whether a run needs a review, and how many gates it fires."""

    needs_review: bool
    fired_count: int


class LoadBySide(NamedTuple):
    """One run's value, and its load with the threshold under that value and over it."""

    value: Fraction | None
    under: RunLoad
    over: RunLoad


def parse_budget(budget: Numeric) -> int | Fraction:
    """Parse an integer as a run count, and `0.2` or `20%` as a share. Raises InputError."""
    text = str(budget).strip()
    amount = Fraction(parse_number(text.removesuffix("%"), "the budget")) / (100 if text.endswith("%") else 1)
    if text.isdecimal():
        return int(amount)
    if not 0 <= amount <= 1:
        raise InputError(
            f"the budget must be a number of runs, or a share such as 20%, not {format_truncated(budget)}"
        )
    return amount


def find_threshold(budget: int | Fraction, runs: Iterable[LoadBySide], ties_are_under: bool) -> Budget:
    """Find the strictest threshold within the budget. Raises InputError if no run has a value.

    `ties_are_under` means that a threshold equal to a value behaves as one under it, as with >= and <.
    """
    review_count = fired_count = run_count = 0
    review_deltas, fired_deltas = Counter[Fraction](), Counter[Fraction]()
    for (value, under, over), multiplicity in Counter(runs).items():
        run_count += multiplicity
        review_count += multiplicity * under.needs_review
        fired_count += multiplicity * under.fired_count
        if value is not None:
            review_deltas[value] += multiplicity * (over.needs_review - under.needs_review)
            fired_deltas[value] += multiplicity * (over.fired_count - under.fired_count)
    if not fired_deltas:
        raise InputError("no run has a known value for the gate, so the threshold has no effect")
    max_review_count = budget if isinstance(budget, int) else floor(budget * run_count)
    # Start with the threshold under every value, and raise it past one value at a time.
    values, loads = sorted(fired_deltas), [(review_count, fired_count)]
    for value in values:
        loads.append((loads[-1][0] + review_deltas[value], loads[-1][1] + fired_deltas[value]))
    min_review_count = min(review_load for review_load, _ in loads)
    if min_review_count > max_review_count:
        return Budget(max_review_count, None, min_review_count)
    best_index = max(
        (index for index, (review_load, _) in enumerate(loads) if review_load <= max_review_count),
        key=lambda index: loads[index][1],
    )
    margin = Fraction(1, 100)
    low, high = [values[0] - margin, *values, values[-1] + margin][best_index : best_index + 2]
    return Budget(max_review_count, _choose_threshold(low, high, ties_are_under), min_review_count)


def _choose_threshold(low: Fraction, high: Fraction, ties_are_under: bool) -> Decimal:
    """Return a short decimal between `low` and `high`, as near as possible to the inclusive end."""
    for decimal_places in count(2):
        scale = 10**decimal_places
        threshold = Fraction(floor(high * scale) if ties_are_under else ceil(low * scale), scale)
        if low < threshold if ties_are_under else threshold < high:
            break
    return Decimal(format_decimal(round_half_even(threshold, decimal_places)))
