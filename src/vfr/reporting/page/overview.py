"""Aggregate statistics for the report. Each run counts once, and only if all its files passed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from vfr.evaluators.causes import READING_IS_MISSING
from vfr.evaluators.metric import get_installed_metrics
from vfr.policy.condition import Comparison
from vfr.reporting.run_summary import GateOutline, PolicyOutline, RunState, RunSummary

_MAX_PERIODS = 60
_EPOCH_MONDAY = datetime.min.replace(tzinfo=UTC)
_UNIT_SECONDS = frozendict(minute=60, hour=3_600, day=86_400, week=604_800)


class Timeline(NamedTuple):
    """Equal periods that cover the runs."""

    start: datetime
    step: timedelta
    unit: str
    length: int

    @classmethod
    def from_span(cls, first_time: datetime, last_time: datetime) -> Timeline:
        """Choose the shortest unit that covers the span in at most about 60 periods."""
        span_seconds = (last_time - first_time).total_seconds()
        week_count = int(span_seconds / _UNIT_SECONDS["week"] / _MAX_PERIODS) + 1
        candidates = (
            (unit, seconds)
            for unit, seconds in _UNIT_SECONDS.items()
            if span_seconds < seconds * _MAX_PERIODS
        )
        unit, seconds = next(candidates, (f"{week_count} weeks", week_count * _UNIT_SECONDS["week"]))
        step = timedelta(seconds=seconds)
        start = first_time - (first_time - _EPOCH_MONDAY) % step
        return cls(start, step, unit, (last_time - start) // step + 1)

    def get_period_index(self, time: datetime) -> int:
        """Return the index of the period that contains `time`."""
        return (time - self.start) // self.step


class GateFiring(NamedTuple):
    """For each period, the runs whose policy had the gate, and those in which it fired."""

    gate: GateOutline
    runs: Counter[int]
    fired: Counter[int]


class CheckerAnswers(NamedTuple):
    """How often one checker gave each answer."""

    checker: str
    agreed: int
    disagreed: int
    unsure: int
    absent: int

    @property
    def fact_count(self) -> int:
        """The number of facts that the checker was asked about."""
        return self.agreed + self.disagreed + self.unsure + self.absent


class ReviewLoad(NamedTuple):
    """The score distribution under one metric. The score None is unknown, and fires at any threshold."""

    metric: str
    is_in_use: bool
    scores: Counter[Fraction | None]
    unknown_reasons: Counter[str]
    """The number of runs for each reason why a score is unknown."""

    @classmethod
    def from_scores(cls, metric: str, is_in_use: bool, scores: Counter[Fraction | str]) -> ReviewLoad:
        """Split `scores` into numeric scores and the reasons (strings) for unknown ones."""
        unknown_reasons = Counter(
            {reason: run_count for reason, run_count in scores.items() if isinstance(reason, str)}
        )
        known_scores: Counter[Fraction | None] = Counter(
            {score: run_count for score, run_count in scores.items() if not isinstance(score, str)}
        )
        return cls(
            metric, is_in_use, known_scores + Counter({None: unknown_reasons.total()}), unknown_reasons
        )

    def count_firing(self, threshold: Comparison) -> int:
        """Count the runs in which `threshold` is true or unknown."""
        return sum(
            run_count
            for score, run_count in self.scores.items()
            if threshold.evaluate({threshold.variable: score}) is not False
        )

    def list_steps(self) -> list[tuple[Fraction, int, int]]:
        """Return (score, runs at or above it, runs above it), ascending. Both counts include unknown."""
        scores, total_count = sorted(score for score in self.scores if score is not None), self.scores.total()
        cumulative_counts = accumulate(self.scores[score] for score in scores)
        return [
            (score, total_count - run_count + self.scores[score], total_count - run_count)
            for score, run_count in zip(scores, cumulative_counts, strict=True)
        ]


class VariableFigures(NamedTuple):
    """The figures of one metric variable."""

    name: str
    thresholds: list[Comparison]
    loads: list[ReviewLoad]
    dissent: list[CheckerAnswers]


class OpFigures(NamedTuple):
    """The figures of one Op, across the versions of its policy."""

    name: str
    policies: Counter[PolicyOutline]
    timeline: Timeline
    runs: Counter[int]
    gates: list[GateFiring]
    variables: list[VariableFigures]
    fired_states: Counter[RunState]
    """The current states of the runs in which a gate fired."""


def group_by_op(runs: Sequence[RunSummary]) -> list[list[RunSummary]]:
    """Group `runs` by Op, largest group first."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.policy.op].append(run)
    return sorted(groups.values(), key=len, reverse=True)


def summarize_op(runs: Sequence[RunSummary]) -> OpFigures:
    """Compute the figures of one Op's runs."""
    timeline = Timeline.from_span(min(run.started for run in runs), max(run.started for run in runs))
    # Hashing a whole outline for each run would be slow.
    runs_by_policy = defaultdict(list)
    for run in runs:
        runs_by_policy[run.policy.digest].append(run)
    gates: dict[GateOutline, GateFiring] = {}
    total_counts: Counter[int] = Counter()
    for group in runs_by_policy.values():
        periods = [timeline.get_period_index(run.started) for run in group]
        total_counts.update(period_counts := Counter(periods))
        for index, gate in enumerate(group[0].policy.gates):
            firing = gates.setdefault(gate, GateFiring(gate, Counter(), Counter()))
            firing.runs.update(period_counts)
            firing.fired.update(
                period for period, run in zip(periods, group, strict=True) if index in run.fired
            )
    policies = Counter({group[0].policy: len(group) for group in runs_by_policy.values()})
    sorted_gates = sorted(gates.values(), key=lambda firing: firing.gate.id)
    return OpFigures(
        runs[0].policy.op,
        policies,
        timeline,
        total_counts,
        sorted_gates,
        list(_summarize_variables(runs, list(policies))),
        Counter(run.state for run in runs if run.fired),
    )


def _summarize_variables(
    runs: Sequence[RunSummary], policies: Sequence[PolicyOutline]
) -> Iterator[VariableFigures]:
    summaries = defaultdict(list)
    for run in runs:
        for outline, summary in zip(run.policy.metrics, run.metrics, strict=True):
            summaries[outline.variable].append(summary)
    for name, metric_summaries in summaries.items():
        outlines = [outline for policy in policies for outline in policy.metrics if outline.variable == name]
        used_metrics = {outline.metric for outline in outlines}
        loads = [
            ReviewLoad.from_scores(
                metric,
                metric in used_metrics,
                Counter(
                    summary.scores[index] if summary else str(READING_IS_MISSING())
                    for summary in metric_summaries
                ),
            )
            for index, metric in enumerate(get_installed_metrics())
            if metric in used_metrics or not get_installed_metrics()[metric].needs_weights
        ]
        answers = defaultdict(list)
        for summary in filter(None, metric_summaries):
            for checker, counts in zip(summary.checkers, summary.answers, strict=True):
                answers[checker].append(counts)
        dissent = [
            CheckerAnswers(checker, *map(sum, zip(*rows, strict=True))) for checker, rows in answers.items()
        ]
        yield VariableFigures(
            name,
            list(dict.fromkeys(threshold for outline in outlines for threshold in outline.thresholds)),
            sorted(loads, key=lambda load: not load.is_in_use),
            sorted(dissent, key=lambda row: (row.agreed / row.fact_count, row.checker)),
        )


def render_curve_path(load: ReviewLoad) -> str:
    """Render the share of runs above each threshold as an SVG path in a 1000 x 1000 view box."""
    points = _compute_step_points(load)
    return f"M0 {points.pop(0, 0)}" + "".join(f"H{x}V{y}" for x, y in points.items()) + "H1000"


def render_dots_path(load: ReviewLoad) -> str:
    """Render an SVG path of points that marks the value of each step under `>`."""
    return "".join(f"M{x} {y}h0.01" for x, y in _compute_step_points(load).items())


def _compute_step_points(load: ReviewLoad) -> dict[int, int]:
    total_count = load.scores.total()
    return {
        round(score * 1000): round(1000 * (1 - above_count / total_count))
        for score, _, above_count in load.list_steps()
    }
