"""Scores, and the cut-offs that convert them to answers."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator

from vfr.core.formatting import format_decimal, format_truncated
from vfr.core.model import Name, Number
from vfr.core.text import normalize_name
from vfr.evaluators.metric.matrix import ABSENT, Cell, Matrix

ScoreMatrix = tuple[tuple[Number | None, ...], ...]
"""A score for each answer that has one."""
Cutoffs = Annotated[
    dict[Name, Number] | None,
    AfterValidator(lambda cutoffs: dict(sorted(cutoffs.items())) if cutoffs else None),
]
"""The minimum score that counts as agreement, by checker."""


def apply_cutoffs(answers: Matrix, scores: ScoreMatrix | None, cutoffs: Sequence[Decimal | None]) -> Matrix:
    """Derive each answer that has a score and a cut-off. `cutoffs` has a cut-off or None per column."""
    if scores is None or all(cutoff is None for cutoff in cutoffs):
        return answers
    return tuple(
        tuple(map(_apply_cutoff, *rows, cutoffs, strict=False)) for rows in zip(answers, scores, strict=True)
    )


def _apply_cutoff(answer: Cell, score: Decimal | None, cutoff: Decimal | None) -> Cell:
    # A failed checker may still have a score, but its answer must remain absent.
    return answer if answer == ABSENT or score is None or cutoff is None else score >= cutoff


def has_unscored_agreement(answers: Matrix, scores: ScoreMatrix | None, column: int) -> bool:
    """Return whether the checker in `column` agrees on any fact without a score to compare with a cut-off."""
    return any(
        row[column] is True and (scores is None or scores[row_index][column] is None)
        for row_index, row in enumerate(answers)
    )


def find_unpinned_cutoffs(
    run_cutoffs: Mapping[str, Decimal], policy_cutoffs: Mapping[str, Decimal], checkers: Sequence[str]
) -> dict[str, Decimal]:
    """Return the `run_cutoffs` that are not in `policy_cutoffs`. Raises ValueError if the two conflict."""
    for name in run_cutoffs.keys() & policy_cutoffs.keys():
        if run_cutoffs[name] != policy_cutoffs[name]:
            run_cutoff, policy_cutoff = (
                format_decimal(run_cutoffs[name]),
                format_decimal(policy_cutoffs[name]),
            )
            raise ValueError(
                f"the cut-off for {format_truncated(name)} is {run_cutoff}, "
                f"but the policy's is {policy_cutoff}"
            )
    unused_names = {normalize_name(name): name for name in policy_cutoffs.keys() - checkers}
    for name in checkers if unused_names else ():
        if name not in policy_cutoffs and (similar_name := unused_names.get(normalize_name(name))):
            raise ValueError(
                f"has the checker {format_truncated(name)}, "
                f"but the policy's cut-off is for {format_truncated(similar_name)}"
            )
    return {name: cutoff for name, cutoff in run_cutoffs.items() if name not in policy_cutoffs}
