"""An example of a metric plugin: a function, its definition in Turtle, and an entry point."""

from fractions import Fraction
from importlib.resources import files
from math import comb

import vfr


def pairwise_disagreement(row: tuple[bool | None, ...]) -> Fraction:
    """The share of one fact's pairs of checkers that do not give the same definite answer."""
    agreeing_pair_count = comb(row.count(True), 2) + comb(row.count(False), 2)
    return 1 - Fraction(agreeing_pair_count, comb(len(row), 2))


METRIC = vfr.Metric(
    id="pairwise-disagreement",
    per_fact=pairwise_disagreement,
    min_checkers=2,
    symmetric=True,
    definition=files(__name__).joinpath("definition.ttl").read_text("utf-8"),
)
