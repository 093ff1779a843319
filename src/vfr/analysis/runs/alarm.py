"""An anytime-valid sequential test of whether spot checks contradict a fitted policy's bound.

The statistic is a mixture of likelihood ratios, for alternatives in which bad runs are cleared at higher
odds than promised. A new component starts at each spot check, so that a long compliant history does not mask
a late change. While the bound holds, the mixture is a supermartingale. By Ville's inequality, the
probability that it ever reaches 100 is at most 1%.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from math import log2
from typing import Literal, NamedTuple

from vfr.analysis.binomial import Rate
from vfr.policy import Policy
from vfr.policy.promise import Promise

FALSE_ALARM_RATE = 0.01
_ODDS_RATIOS = (1.25, 1.5, 2.5, 5, 20)


class SpotCheckDraw(NamedTuple):
    """A run that was drawn for a spot check."""

    run: str
    proceeded: bool
    should_proceed: bool | None
    """None while it is unanswered."""


class PolicyPromise(NamedTuple):
    """The identity of the policy that decided a run, and its promise, if any."""

    op: str
    version: str | None
    digest: str
    promise: Promise | None

    @classmethod
    def from_policy(cls, policy: Policy) -> PolicyPromise:
        """Extract the identity and promise of `policy`."""
        return cls(policy.name, policy.version, policy.digest, policy.promise)


class PromiseCheck(NamedTuple):
    """The result of testing one policy's promise against the spot checks since its fit."""

    op: str
    version: str | None
    max_wrongful: Decimal
    outcome: Literal["passed", "failed", "cantTell"]
    """`cantTell` if none is answered, or if the test fails with the unanswered ones taken as worst cases."""
    in_use: bool
    """False once another policy of the Op has replaced it."""
    wrongful: Rate
    answered: int
    unanswered: int
    alarm_at: str | None
    """The run whose spot check raised the alarm."""


def find_first_alarm(max_wrongful: float, outcomes: Iterable[bool | None]) -> int | None:
    """Return the index of the spot check that raises the alarm, or None.

    Each of `outcomes` is whether a bad run was cleared, or None for a run that should proceed.
    """
    martingales = [0.0] * len(_ODDS_RATIOS)
    normalizers = [1 + max_wrongful * (ratio - 1) for ratio in _ODDS_RATIOS]
    for index, is_wrongful in enumerate(outcomes):
        prior_weight = (1 / log2(index + 2) - 1 / log2(index + 3)) / len(martingales)  # these add up to 1
        for ratio_index, (ratio, normalizer) in enumerate(zip(_ODDS_RATIOS, normalizers, strict=True)):
            martingales[ratio_index] += prior_weight
            if is_wrongful is not None:
                martingales[ratio_index] *= (ratio if is_wrongful else 1) / normalizer
        if sum(martingales) >= 1 / FALSE_ALARM_RATE:
            return index
    return None


def check_promises(
    runs: Iterable[tuple[PolicyPromise, datetime, SpotCheckDraw | None]],
) -> Iterator[PromiseCheck]:
    """Check each policy's promise. A run is its policy, its stored time, and its spot check if eligible."""
    runs_by_policy = defaultdict(list)
    for policy, stored_at, draw in runs:
        runs_by_policy[policy].append((stored_at, draw))
    time_ranges = {
        policy: (min(time for time, _ in policy_runs), max(time for time, _ in policy_runs))
        for policy, policy_runs in runs_by_policy.items()
    }
    for policy in sorted(runs_by_policy, key=lambda policy: (policy.op, time_ranges[policy])):
        if policy.promise:
            start_times = (
                start_time
                for other_policy, (start_time, _) in time_ranges.items()
                if other_policy.op == policy.op
            )
            sorted_draws = sorted(
                (stored_at, draw.run, draw) for stored_at, draw in runs_by_policy[policy] if draw
            )
            yield _check_promise(
                policy, [draw for *_, draw in sorted_draws], max(start_times) <= time_ranges[policy][1]
            )


def _check_promise(policy: PolicyPromise, draws: Sequence[SpotCheckDraw], is_in_use: bool) -> PromiseCheck:
    assert policy.promise
    max_wrongful = policy.promise.max_wrongful

    def find_alarm(is_worst_case: bool) -> int | None:
        """Run the test, with each unanswered spot check imputed as its worst case or its best case."""
        bad_flags = (
            draw.proceeded is is_worst_case if draw.should_proceed is None else not draw.should_proceed
            for draw in draws
        )
        return find_first_alarm(
            float(max_wrongful),
            (draw.proceeded if is_bad else None for draw, is_bad in zip(draws, bad_flags, strict=True)),
        )

    answered_count = sum(draw.should_proceed is not None for draw in draws)
    wrongful_flags = [draw.proceeded for draw in draws if draw.should_proceed is False]
    alarm_index = find_alarm(is_worst_case=False)
    is_inconclusive = not answered_count or find_alarm(is_worst_case=True) is not None
    return PromiseCheck(
        op=policy.op,
        version=policy.version,
        max_wrongful=max_wrongful,
        outcome="failed" if alarm_index is not None else "cantTell" if is_inconclusive else "passed",
        in_use=is_in_use,
        wrongful=Rate(sum(wrongful_flags), len(wrongful_flags)),
        answered=answered_count,
        unanswered=len(draws) - answered_count,
        alarm_at=None if alarm_index is None else draws[alarm_index].run,
    )
