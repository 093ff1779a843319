"""The accuracy of each checker, reader or seat, and the error correlation of each pair.

Truth labels apply to runs, not facts. A voter's answers in a run are therefore combined into one vote:
`failed` if any answer fails, and `passed` only if all pass.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import sqrt
from typing import NamedTuple

from vfr.analysis.binomial import Rate
from vfr.core.interning import intern_value
from vfr.decision import Decision
from vfr.evaluators.base import Outcome
from vfr.run import Run

_PRECEDENCE: tuple[Outcome, ...] = ("failed", "untested", "cantTell", "passed")
MAX_PAIRED_VOTERS = 100


class Vote(NamedTuple):
    """One voter's combined answers on one variable in one run."""

    variable: str
    voter: str
    outcome: Outcome


class CheckerStats(NamedTuple):
    """The performance of one checker, reader or seat against the truth labels."""

    variable: str
    name: str
    accuracy: Rate
    """The share of its `passed` and `failed` votes that are correct, in labelled runs."""
    wrongful: Rate
    """The share of runs that should be held in which it voted `passed`."""
    abstention: Rate
    no_answer: int
    """The number of runs in which its answer was absent or invalid."""


class PairStats(NamedTuple):
    """The joint errors of two voters on one variable."""

    variable: str
    voters: tuple[str, str]
    runs: int
    """The number of labelled runs in which both voted `passed` or `failed`."""
    both_wrong: int
    correlation: float | None
    """The phi coefficient of their errors. None if either was always right, or always wrong."""


type LabelledVotes = tuple[tuple[Vote, ...], bool | None]
"""A run's votes, and whether it should have proceeded."""


def collect_votes(run: Run, decision: Decision) -> tuple[Vote, ...]:
    """Collect one vote from each voter on each variable of a run."""
    outcomes_by_voter: dict[tuple[str, str], set[Outcome]] = defaultdict(set)
    for name, reading in decision.readings.items():
        for voter, outcome in reading.result.votes(run.readings[name]) if reading.result else ():
            outcomes_by_voter[name, voter].add(outcome)
    return tuple(
        intern_value(Vote(*key, min(outcomes, key=_PRECEDENCE.index)))
        for key, outcomes in outcomes_by_voter.items()
    )


def score_checkers(labelled_votes: Iterable[LabelledVotes]) -> list[CheckerStats]:
    """Score each voter against the truth."""
    tallies: dict[tuple[str, str], Counter[tuple[Outcome, bool | None]]] = defaultdict(Counter)
    for (votes, truth), count in Counter(labelled_votes).items():
        for variable, voter, outcome in votes:
            tallies[variable, voter][outcome, truth] += count
    return [_build_checker_stats(*key, tally) for key, tally in tallies.items()]


def _build_checker_stats(
    variable: str, name: str, tally: Counter[tuple[Outcome, bool | None]]
) -> CheckerStats:
    def count_outcome(outcome: Outcome) -> int:
        return sum(tally[outcome, truth] for truth in (True, False, None))

    correct_count = tally["passed", True] + tally["failed", False]
    return CheckerStats(
        variable=variable,
        name=name,
        accuracy=Rate(correct_count, correct_count + tally["passed", False] + tally["failed", True]),
        wrongful=Rate(tally["passed", False], sum(tally[outcome, False] for outcome in _PRECEDENCE)),
        abstention=Rate(count_outcome("cantTell"), tally.total()),
        no_answer=count_outcome("untested"),
    )


def score_pairs(labelled_votes: Sequence[LabelledVotes], voters: list[CheckerStats]) -> list[PairStats]:
    """Correlate the errors of each pair of voters on a variable, among the MAX_PAIRED_VOTERS most active."""
    top_voters = set(sorted(voters, key=lambda voter: -voter.accuracy.total)[:MAX_PAIRED_VOTERS])
    # One byte per run, converted to an integer mask, so that a pair is compared with bitwise operations.
    vote_flags = {
        (voter.variable, voter.name): bytearray(len(labelled_votes))
        for voter in voters
        if voter in top_voters
    }
    error_flags = {key: bytearray(len(labelled_votes)) for key in vote_flags}
    for index, (votes, truth) in enumerate(labelled_votes):
        for variable, voter, outcome in votes:
            if (
                truth is not None
                and outcome in ("passed", "failed")
                and (key := (variable, voter)) in vote_flags
            ):
                vote_flags[key][index], error_flags[key][index] = 1, (outcome == "passed") != truth
    masks = {key: (int.from_bytes(vote_flags[key]), int.from_bytes(error_flags[key])) for key in vote_flags}
    pairs = []
    for (key_a, (votes_a, errors_a)), (key_b, (votes_b, errors_b)) in combinations(masks.items(), 2):
        if key_a[0] == key_b[0] and (common_votes := votes_a & votes_b):
            run_count, error_count_a, error_count_b, joint_count = (
                mask.bit_count()
                for mask in (
                    common_votes,
                    common_votes & errors_a,
                    common_votes & errors_b,
                    errors_a & errors_b,
                )
            )
            denominator = sqrt(
                error_count_a * (run_count - error_count_a) * error_count_b * (run_count - error_count_b)
            )
            pairs.append(
                PairStats(
                    key_a[0],
                    (key_a[1], key_b[1]),
                    run_count,
                    joint_count,
                    (run_count * joint_count - error_count_a * error_count_b) / denominator
                    if denominator
                    else None,
                )
            )
    return pairs
