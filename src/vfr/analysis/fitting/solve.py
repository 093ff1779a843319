"""Compute weights and a threshold from labelled runs, or the reason why none exist. Does no I/O."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import ceil, inf
from typing import NamedTuple

from vfr.analysis.binomial import Rate
from vfr.analysis.fitting.bound import (
    HOLDOUT_SHARE,
    Bound,
    Score,
    choose_threshold_between,
    compute_holdout_size,
    count_wrongful_below,
    find_bounding_score,
)
from vfr.analysis.fitting.cases import DissentCounts, FitCase, Weights
from vfr.analysis.fitting.gate import FittedGate, GateContext
from vfr.analysis.fitting.weights import FittedWeights, TrainingExample, fit_weights
from vfr.core.display import format_percentage
from vfr.core.text import format_count

_RECENT_RUN_COUNT = 50  # a checker is active only if it answered in one of this many latest runs


class FitFailure(NamedTuple):
    """The reason why no policy could be fitted."""

    reason: str
    more_needed: int | None = None
    """The estimated number of additional labelled bad runs needed. None if sample size is not the cause."""


class Solution(NamedTuple):
    """The fitted weights and threshold, and the runs that they were computed from."""

    fitted_weights: FittedWeights
    threshold: Decimal
    training: list[FitCase]
    held_out: list[FitCase]
    """The holdout set that the bound is based on: runs that should be held, and unanswered spot checks."""
    wrongful: Rate
    """How many of the holdout runs are cleared."""


class Scorer:
    """Scores runs under the whole policy, with fixed weights."""

    def __init__(self, gate: FittedGate, weights: Weights) -> None:
        self._gate, self._weights = gate, weights
        self._cached_score = cache(self._compute_score)

    def __call__(self, case: FitCase) -> Score | None:
        """Return the run's score, or None if it is held and its value is unknown."""
        return self._cached_score(case.dissent_counts, case.context)

    def _compute_score(self, dissent_counts: DissentCounts | None, context: GateContext) -> Score | None:
        value = dissent_counts.compute_value(self._weights) if dissent_counts else None
        score = self._gate.compute_score(context, value)
        return None if value is None and score == inf else score

    def is_cleared(self, case: FitCase, threshold: Decimal) -> bool:
        """Return whether the gates alone clear the run at `threshold`."""
        score = self(case)
        return score is not None and (score < threshold or (score == threshold and self._gate.clears_ties))


def solve_gate(
    cases: Sequence[FitCase],
    gate: FittedGate,
    bound: Bound,
    seed: int = 0,
    excluded_checkers: Collection[str] = (),
) -> Solution | FitFailure:
    """Fit `gate` to independent `cases`, sorted oldest first. `excluded_checkers` get no weight."""
    pool = [case for case in cases if case.label.is_unbiased and not case.label.should_proceed]
    if (
        answered_count := sum(case.label.should_proceed is False for case in pool)
    ) < bound.compute_min_run_count():
        return _make_sample_size_failure(bound, answered_count, len(pool))
    pool.sort(key=lambda case: hashlib.sha256(f"{seed} {case.id}".encode()).digest())
    held_out = pool[: compute_holdout_size(bound, len(pool))]
    holdout_ids = {case.id for case in held_out}
    remaining_cases = [case for case in cases if case.id not in holdout_ids]
    training = [case for case in remaining_cases if case.label.should_proceed is not None]
    if not any(case.label.should_proceed for case in training):
        return FitFailure("no run is labelled as one that should proceed, so there is nothing to train on")
    if not (
        checkers := [
            name for name in _find_active_checkers(remaining_cases, gate) if name not in excluded_checkers
        ]
    ):
        return FitFailure("no remaining checker answered in most runs, including a recent one")
    fitted_weights = _compute_weights(
        training, checkers, gate, Rate(bound.compute_max_wrongful_count(len(held_out)), len(held_out))
    )

    scorer = Scorer(gate, fitted_weights.weights)
    # Exclude runs held for an absent answer: an outage would lower the wrongful rate, and may not recur.
    bad_scores, unanswered_scores, good_scores = (
        [
            score
            for case in group
            if case.label.should_proceed is truth and (score := scorer(case)) is not None
        ]
        for group, truth in ((held_out, False), (held_out, None), (training, True))
    )
    if len(bad_scores) < bound.compute_min_run_count():
        return _make_sample_size_failure(bound, len(bad_scores) * len(pool) // len(held_out), len(pool))
    # A run with which every checker disagrees is always held.
    limit = min(find_bounding_score(bound, bad_scores, unanswered_scores), Fraction(1))
    cleared_scores = [score for score in good_scores if score < limit]
    if limit <= 0 or not cleared_scores:
        return _make_threshold_failure(
            bound, bad_scores, unanswered_scores, min(good_scores, default=inf), len(pool)
        )
    # A lower threshold also satisfies the bound, so clear no more bad runs than the good runs require.
    highest_cleared = Fraction(max(*cleared_scores, 0))
    lowest_held = min(score for score in (limit, *bad_scores) if score > highest_cleared)
    threshold = choose_threshold_between(highest_cleared, Fraction(lowest_held))
    return Solution(
        fitted_weights,
        threshold,
        training,
        held_out,
        count_wrongful_below(Fraction(threshold), bad_scores, unanswered_scores),
    )


def _find_active_checkers(cases: Sequence[FitCase], gate: FittedGate) -> list[str]:
    panels = [
        case.dissent_counts.checkers
        for case in cases
        if case.dissent_counts and case.dissent_counts.fact_count
    ]
    run_counts = Counter(name for panel in panels for name in panel)
    recent_checkers = {name for panel in panels[-_RECENT_RUN_COUNT:] for name in panel}
    eligible_checkers = recent_checkers.intersection(gate.variable.checkers or recent_checkers)
    return sorted(name for name in eligible_checkers if 2 * run_counts[name] > len(panels))


def _compute_weights(
    training: Sequence[FitCase], checkers: list[str], gate: FittedGate, max_wrongful_rate: Rate
) -> FittedWeights:
    examples, fixed_score_counts = [], Counter[Score]()
    for case in training:
        should_proceed, is_unbiased = case.label
        if not (case.dissent_counts and case.dissent_counts.fact_count):
            continue
        if (score := gate.compute_score(case.context, Fraction(0))) == 0:
            examples.append(TrainingExample(case.dissent_counts, bool(should_proceed), is_unbiased))
        elif is_unbiased and not should_proceed:
            fixed_score_counts[score] += 1
    return fit_weights(
        examples, checkers, max_wrongful_rate, Rate(fixed_score_counts[-inf], fixed_score_counts.total())
    )


def _make_sample_size_failure(bound: Bound, usable_count: int, pool_size: int) -> FitFailure:
    """`usable_count` of `pool_size` runs have a label and a value. Future runs are assumed similar."""
    min_run_count = bound.compute_min_run_count()
    missing_count = (
        min_run_count - usable_count
        if usable_count == pool_size
        else max(1, _add_training_share(min_run_count) - usable_count)
    )
    usable_text = format_count(usable_count, "usable run")
    return FitFailure(
        f"the truth has {usable_text} that should be held, and the bound requires"
        f" {usable_count + missing_count:,}, even if none is cleared",
        missing_count,
    )


def _make_threshold_failure(
    bound: Bound,
    bad_scores: list[Score],
    unanswered_scores: list[Score],
    min_good_score: Score,
    pool_size: int,
) -> FitFailure:
    """Report the wrongful rate at the strictest threshold that clears a good run."""
    if min_good_score >= 1:
        return FitFailure(
            "no threshold clears any run that should proceed: other gates or absences hold them all"
        )
    strictest_threshold = Fraction(max(min_good_score, 0)) + Fraction(1, 10**18)
    wrongful, answered_wrongful = (
        count_wrongful_below(strictest_threshold, bad_scores, unanswered_scores),
        count_wrongful_below(strictest_threshold, bad_scores, ()),
    )
    upper_limit = wrongful.compute_upper_limit(float(1 - bound.confidence))
    reason = (
        f"the strictest threshold that clears a good run also clears {wrongful.hits:,} of {wrongful.total:,}"
        " runs that should be held, which supports no bound below"
        f" {format_percentage(Fraction(ceil(upper_limit * 1000), 1000))}"
    )
    if bound.is_satisfied_by(answered_wrongful):
        return FitFailure(
            f"{reason}, since {wrongful.hits - answered_wrongful.hits:,} of them are unanswered spot checks"
        )
    if (run_count := bound.estimate_run_count(wrongful.hits / wrongful.total)) is None:
        return FitFailure(
            f"{reason}. At that rate more labelled runs will not help: improve the checkers or gates"
        )
    return FitFailure(
        reason,
        max(
            1,
            _add_training_share(run_count)
            - wrongful.total * pool_size // (len(bad_scores) + len(unanswered_scores)),
        ),
    )


def _add_training_share(holdout_size: int) -> int:
    return ceil(holdout_size / HOLDOUT_SHARE)
