"""Score the gates' decisions against truth labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Unpack

from vfr.analysis.arguments import TimeLike, parse_time
from vfr.analysis.binomial import Rate
from vfr.analysis.runs.alarm import PolicyPromise, PromiseCheck, SpotCheckDraw, check_promises
from vfr.analysis.runs.checker_stats import (
    CheckerStats,
    LabelledVotes,
    PairStats,
    Vote,
    collect_votes,
    score_checkers,
    score_pairs,
)
from vfr.analysis.runs.prompts import PromptStats, collect_panel_outcomes, score_prompts
from vfr.analysis.runs.rerun import ReplayedRun, Rerun, WhatIfOptions, replay_runs
from vfr.analysis.runs.truth import (
    TRUTH_FROM_REVIEWS,
    HumanVerdicts,
    SpotCheckSample,
    Truth,
    get_first_entry_digests,
    read_truth,
)
from vfr.core.interning import intern_value
from vfr.decision import Decision
from vfr.evaluators.base import PanelOutcome
from vfr.policy import Policy
from vfr.track import Track
from vfr.verification.inputs import Sources


class _RunDetails(NamedTuple):
    votes: tuple[Vote, ...]
    panels: tuple[PanelOutcome, ...]
    human_verdicts: HumanVerdicts
    policy: PolicyPromise
    started: datetime
    stored_at: datetime
    is_retry: bool


@dataclass(frozen=True)
class Calibration(Rerun):
    """The result of `calibrate`. A run counts as proceeded if the gates alone clear it, with no review.

    Attributes:
        runs: The number of runs that were scored.
        proceeded: The number of runs that proceeded.
        wrongful: The number of runs that proceeded and should have been held.
        wrongful_runs: The ids of those runs.
        wrongly_held: The number of runs that were held and should have proceeded.
        wrongly_held_runs: The ids of those runs.
        rates: The rates `wrongful`, `wrongful_of_proceeded`, `wrongly_held` and `review_load`, and with spot
            checks `wrongful_at_worst`. Each has `hits`, `total`, `value` and an exact 95% `interval`.
        checkers: The `accuracy`, `wrongful` and `abstention` rates of each checker, reader and seat.
        pairs: The error `correlation` of each pair of checkers.
        prompts: The `valid_findings` and `agreeing_panels` rates of each prompt version.
        truth: The truth labels, by run id.
        no_truth: The ids of runs that have no label.
        no_track: The ids of runs that have a label, but no Track that verifies.
        repeated_ids: The ids that several runs share.
        spot_checks: With `truth="reviews"`, the sample of spot checks.
        unanswered_proceeded: The number of runs that proceeded and have an unanswered spot check.
        promises: With `truth="reviews"`, the check of each fitted policy's promise, with its `outcome`.
        verification: The result of verifying the Tracks.
        excluded_files: The files of runs that fail verification, and are not scored.
        budget: As in `Replay`.
        not_applied: As in `Replay`.
        unknown: As in `Replay`.
        output_errors: As in `Replay`.
        erased_runs: As in `Replay`.
    """

    truth: dict[str, bool]
    labels: list[bool | None]
    """Whether each run of `replayed` should have proceeded."""
    spot_checks: SpotCheckSample | None = None
    unanswered_proceeded: int = 0
    promises: tuple[PromiseCheck, ...] = ()

    @cached_property
    def proceeded(self) -> int:
        """The number of runs that proceeded."""
        return sum(map(_has_proceeded, self.replayed))

    @cached_property
    def wrongful_runs(self) -> list[str]:
        """The ids of runs that proceeded and should have been held."""
        return self._select_run_ids(should_proceed=False, has_proceeded=True)

    @cached_property
    def wrongly_held_runs(self) -> list[str]:
        """The ids of runs that were held and should have proceeded."""
        return self._select_run_ids(should_proceed=True, has_proceeded=False)

    @property
    def wrongful(self) -> int:
        """The number of runs that proceeded and should have been held."""
        return len(self.wrongful_runs)

    @property
    def wrongly_held(self) -> int:
        """The number of runs that were held and should have proceeded."""
        return len(self.wrongly_held_runs)

    @cached_property
    def rates(self) -> dict[str, Rate]:
        """The error rates and the review load, by name."""
        true_hold_count, true_proceed_count = (
            len(self._select_run_ids(False, False)),
            len(self._select_run_ids(True, True)),
        )
        worst_case_count = self.wrongful + self.unanswered_proceeded
        return {
            "wrongful": Rate(self.wrongful, self.wrongful + true_hold_count),
            **(
                {"wrongful_at_worst": Rate(worst_case_count, worst_case_count + true_hold_count)}
                if self.spot_checks
                else {}
            ),
            "wrongful_of_proceeded": Rate(self.wrongful, self.wrongful + true_proceed_count),
            "wrongly_held": Rate(self.wrongly_held, self.wrongly_held + true_proceed_count),
            "review_load": Rate(sum(run.decisions.after.obligations > 0 for run in self.replayed), self.runs),
        }

    @cached_property
    def no_truth(self) -> list[str]:
        """The ids of unlabelled runs. They count only in `runs`, `proceeded` and the review load."""
        return [run.id for run, label in self._labelled_runs if label is None]

    @cached_property
    def no_track(self) -> list[str]:
        """The ids of runs that have a label, but no Track that verifies."""
        replayed_ids = {run.id for run in self.replayed}
        return [run for run in self.truth if run not in replayed_ids]

    @cached_property
    def repeated_ids(self) -> list[str]:
        """The ids that several runs share. Each such run is scored against the same label."""
        return [run for run, count in Counter(run.id for run in self.replayed).items() if count > 1]

    @cached_property
    def checkers(self) -> list[CheckerStats]:
        """The statistics of each checker, reader and seat."""
        return score_checkers(self._labelled_votes)

    @cached_property
    def pairs(self) -> list[PairStats]:
        """The error correlation of each pair of checkers."""
        return score_pairs(self._labelled_votes, self.checkers)

    @cached_property
    def prompts(self) -> list[PromptStats]:
        """The statistics of each prompt version."""
        return score_prompts(panel for run in self.replayed for panel in run.details.panels)

    @cached_property
    def _labelled_votes(self) -> list[LabelledVotes]:
        return [(run.details.votes, label) for run, label in self._labelled_runs]

    @property
    def _labelled_runs(self) -> Iterator[tuple[ReplayedRun, bool | None]]:
        return zip(self.replayed, self.labels, strict=True)

    def _select_run_ids(self, should_proceed: bool, has_proceeded: bool) -> list[str]:
        return [
            run.id
            for run, label in self._labelled_runs
            if label is should_proceed and _has_proceeded(run) is has_proceeded
        ]


def calibrate(
    tracks: Sources, *, truth: Truth, since: TimeLike | None = None, **options: Unpack[WhatIfOptions]
) -> Calibration:
    """Score the gates' decision on each run that verifies against `truth`.

    Args:
        tracks: The Tracks to score, as for `verify`.
        truth: Whether each run should have proceeded: a mapping by run id, or the path of a table with the
            columns `run` and `should_proceed`. `"reviews"` uses a ledger's spot checks, and also checks the
            promise of each fitted policy.
        since: Exclude runs that started before this time or date. The check of promises still uses them.
        policy: The policy or policies that the Tracks ran under, to pin.
        reviewers: The roster to pin.
        known: The path of a file of known breaches, whose runs are then included.
        what_if: A policy to apply instead of the recorded one.
        metric: The id of a metric to apply instead of the recorded one.
        threshold: A threshold to apply instead of the recorded one.
        budget: A review budget that determines the threshold, as for `replay`.
        variable: The variable that `metric`, `threshold` or `budget` applies to.
        gate: The id of the gate that `metric`, `threshold` or `budget` applies to.

    Returns:
        A `Calibration`.

    Raises:
        InputError: `truth` is invalid or unreadable, or the what-if is ambiguous or applies to no run.
    """
    truth_table, since_time = (
        None if truth == TRUTH_FROM_REVIEWS else read_truth(truth),
        parse_time(since, "since"),
    )
    rerun = replay_runs(tracks, _extract_details, **options)
    runs = [run for run in rerun.replayed if since_time is None or run.details.started >= since_time]
    rerun_fields = vars(replace(rerun, replayed=runs))
    if truth_table is not None:
        excluded_ids = {*rerun.erased_runs, *(run.id for run in rerun.replayed)} - {run.id for run in runs}
        truth_table = {id: label for id, label in truth_table.items() if id not in excluded_ids}
        return Calibration(
            **rerun_fields, truth=truth_table, labels=[truth_table.get(run.id) for run in runs]
        )
    digests = get_first_entry_digests(rerun.verification)
    sample, labels = SpotCheckSample.from_runs(
        [(run.id, run.details.human_verdicts, digests.get(run.file)) for run in runs]
    )
    drawn_runs = [
        (run, label.should_proceed) for run, label in zip(runs, labels, strict=True) if label.is_unbiased
    ]
    monitored_runs = (
        (run.details.policy, run.details.stored_at, _get_spot_check_draw(run, digests))
        for run in rerun.replayed
    )
    return Calibration(
        **rerun_fields,
        truth={run.id: answer for run, answer in drawn_runs if answer is not None},
        labels=[label.should_proceed if label.is_unbiased else None for label in labels],
        spot_checks=sample,
        unanswered_proceeded=sum(_has_proceeded(run) for run, answer in drawn_runs if answer is None),
        promises=tuple(check_promises(monitored_runs)),
    )


def _has_proceeded(run: ReplayedRun) -> bool:
    return bool(run.decisions.after.clearance)


def _get_spot_check_draw(run: ReplayedRun, digests: dict[str, str]) -> SpotCheckDraw | None:
    """Return the run's spot check if it can test a promise: the run postdates the fit and is no retry."""
    details: _RunDetails = run.details
    promise, settings, digest = (
        details.policy.promise,
        details.human_verdicts.spot_checks,
        digests.get(run.file),
    )
    if not (promise and settings and digest) or details.is_retry or details.started <= promise.fitted_until:
        return None
    return (
        SpotCheckDraw(run.id, _has_proceeded(run), details.human_verdicts.by_spot_check)
        if settings.is_drawn(digest)
        else None
    )


def _extract_details(track: Track, policy: Policy, decision: Decision) -> _RunDetails:
    run = track.run
    return _RunDetails(
        votes=intern_value(collect_votes(run, decision)),
        panels=intern_value(collect_panel_outcomes(decision)),
        human_verdicts=intern_value(HumanVerdicts.from_track(track)),
        policy=intern_value(PolicyPromise.from_policy(policy)),
        started=run.started,
        stored_at=track.revisions[0].stored_at or run.started,
        is_retry=run.supersedes is not None,
    )
