"""The built-in metrics. Each scores one fact, and the score of a matrix is the mean over its facts."""

from collections.abc import Sequence
from fractions import Fraction

type AnswerRow = tuple[bool | None, ...]
type IntegerWeights = Sequence[tuple[int, int]]
"""The (disagree, cannot_tell) weights of each column, scaled to integers."""


def dissent_fraction(row: AnswerRow) -> Fraction:
    """Return the fraction of checkers in `row` that do not agree."""
    return Fraction(len(row) - row.count(True), len(row))


def weighted_dissent(row: AnswerRow, weights: IntegerWeights = ()) -> Fraction:
    """Return the total weight of the answers in `row`, divided by their weight if all disagreed."""
    dissent_weight = sum(
        cannot_tell if answer is None else 0 if answer else disagree
        for answer, (disagree, cannot_tell) in zip(row, weights, strict=True)
    )
    return Fraction(dissent_weight, sum(disagree for disagree, _ in weights))


def strict_quorum_undecodable(row: AnswerRow) -> bool:
    """Return whether `row` has neither two agreements nor two disagreements."""
    return max(row.count(True), row.count(False)) < 2


def erasure_aware_undecodable(row: AnswerRow) -> bool:
    """Return whether `row` has equally many agreements and disagreements."""
    return row.count(True) == row.count(False)
