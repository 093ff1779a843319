"""Per-run summaries for reports."""

import sys
from collections import Counter
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from vfr.core.errors import InputError, MetricError
from vfr.core.interning import intern_value
from vfr.decision import evaluate_variable
from vfr.evaluators.base import Outcome
from vfr.evaluators.metric import get_installed_metrics
from vfr.evaluators.metric.evaluator import METRIC_IS_INADMISSIBLE
from vfr.policy import Policy
from vfr.policy.condition import ORDERINGS, Comparison
from vfr.track import Track
from vfr.track.stage import Stage

RunState = Literal["went out", "released", "cleared", "waiting", "rejected", "stopped", "withheld", "open"]
STATES: frozendict[RunState, str] = frozendict(
    {
        "went out": "closed, and sent",
        "released": "told to send, not closed",
        "cleared": "may go, not yet sent",
        "waiting": "held until reviewed",
        "rejected": "a reviewer said no",
        "stopped": "must not go out",
        "withheld": "closed, and not sent",
        "open": "no policy to judge by",
    }
)
_STAGE_LABELS: frozendict[Stage, RunState] = frozendict(
    {
        Stage.EXECUTED: "went out",
        Stage.RELEASED: "released",
        Stage.CLEARED: "cleared",
        Stage.WAITING: "waiting",
        Stage.STOPPED: "stopped",
        Stage.ERASED: "stopped",
        Stage.WITHHELD: "withheld",
    }
)
_OUTCOMES: tuple[Outcome, ...] = ("passed", "failed", "cantTell", "untested")


class GateOutline(NamedTuple):
    """A gate's id, condition and consequence."""

    id: str
    when: str
    then: str


class MetricOutline(NamedTuple):
    """A metric variable, and the thresholds that gates compare it with."""

    variable: str
    metric: str
    thresholds: tuple[Comparison, ...]


class PolicyOutline(NamedTuple):
    """The parts of a policy that the overview needs. Runs share one instance."""

    op: str
    version: str | None
    digest: str
    gates: tuple[GateOutline, ...]
    metrics: tuple[MetricOutline, ...]


class MetricSummary(NamedTuple):
    """One metric variable in one run."""

    scores: tuple[Fraction | str, ...]
    """Under each installed metric: the score, or why it is unknown."""
    checkers: tuple[str, ...]
    answers: tuple[tuple[int, ...], ...]
    """How often each checker agreed, disagreed, could not tell and was absent."""


class RunSummary(NamedTuple):
    """A compact summary of one run, so that many fit in memory."""

    policy: PolicyOutline
    started: datetime
    state: RunState
    fired: tuple[int, ...]
    """The gates that the output or an accepted edit fired."""
    owed: tuple[int, ...]
    """Like `fired`, indices into the policy's gates. Empty for a closed or erased run."""
    metrics: tuple[MetricSummary | None, ...]
    """One for each of the policy's metric variables."""


def summarize_run(track: Track) -> RunSummary:
    """Summarize `track`."""
    policy, gates = _build_policy_outline(track.policy), track.decision.gates if track.has_gates else ()
    accepts_reviews = not (track.run.outcome or track.erasure)
    outstanding_gates = {obligation.gate.id for obligation in track.decision.outstanding if accepts_reviews}
    fired_ids = get_fired_gate_ids(track, len(track.run.reviews))
    return RunSummary(
        policy=policy,
        started=track.run.started,
        state=get_run_state(track),
        fired=tuple(index for index, result in enumerate(gates) if result.gate.id in fired_ids),
        owed=tuple(index for index, result in enumerate(gates) if result.gate.id in outstanding_gates),
        metrics=tuple(_summarize_metric(track, outline) for outline in policy.metrics),
    )


def get_fired_gate_ids(track: Track, review_count: int) -> set[str]:
    """Return the gates fired by the output, or by an accepted edit among the first `review_count` reviews."""
    decision = track.decision
    edit_decisions = [
        decision.edit_decisions.get(index, decision) for index in decision.edits if index < review_count
    ]
    return {gate.id for candidate in (decision, *edit_decisions) for gate in candidate.fired}


def get_run_state(track: Track) -> RunState:
    """Return the report's label for the run's stage. "rejected" and "open" exist only in reports."""
    stage = track.stage
    if stage is Stage.INTERRUPTED:  # in format 1, an interruption does not change the clearance
        stage = Stage.from_clearance(track.clearance)
    is_rejected = not all(review.approved for review in track.run.reviews)
    if is_rejected and not (stage is Stage.EXECUTED or track.release):
        return "rejected"
    if not track.has_gates and (stage.is_pending or stage is Stage.STOPPED):
        return "open"
    if stage is Stage.CLEARED and track.has_unchecked_edit:
        return "stopped"
    return _STAGE_LABELS[stage]


@lru_cache(maxsize=256)
def _build_policy_outline(policy: Policy) -> PolicyOutline:
    comparisons = [
        comparison
        for gate in policy.gates
        for comparison in gate.condition.iter_comparisons()
        if comparison.operator in ORDERINGS
    ]
    metrics = tuple(
        MetricOutline(
            name,
            variable.bound_metric,
            tuple(comparison for comparison in comparisons if comparison.variable == name),
        )
        for name, variable in policy.variables.items()
        if variable.bound_metric
    )
    gates = tuple(GateOutline(gate.id, gate.when, gate.then) for gate in policy.gates)
    return PolicyOutline(policy.name, policy.version, policy.digest, gates, metrics)


def _summarize_metric(track: Track, outline: MetricOutline) -> MetricSummary | None:
    name, result = outline.variable, track.decision.readings[outline.variable].result
    if result is None:
        return None
    scores = tuple(intern_value(_compute_score(track, name, metric)) for metric in get_installed_metrics())
    votes = Counter(result.votes(track.run.readings[name]))
    checkers = tuple(dict.fromkeys(sys.intern(checker) for checker, _ in votes))
    answers = tuple(
        intern_value(tuple(votes[checker, outcome] for outcome in _OUTCOMES)) for checker in checkers
    )
    return MetricSummary(scores, intern_value(checkers), answers)


def _compute_score(track: Track, name: str, metric: str) -> Fraction | str:
    variable, reading = track.policy.variables[name], track.decision.readings[name]
    if metric != variable.bound_metric:
        try:
            reading = evaluate_variable(
                variable.with_metric(metric), track.run.readings[name], track.extracted[name]
            )
        except MetricError:  # from a plugin that this run never used
            return "the metric's code failed"
        except InputError:
            return "the run's policy has no weights"
    if reading.unknown and reading.unknown.term == METRIC_IS_INADMISSIBLE.term:
        min_checkers, max_checkers = (
            get_installed_metrics()[metric].min_checkers,
            get_installed_metrics()[metric].max_checkers,
        )
        expected_count = (
            f"exactly {min_checkers}"
            if min_checkers == max_checkers
            else f"{min_checkers} to {max_checkers}"
            if max_checkers
            else f"{min_checkers} or more"
        )
        return f"{reading.unknown}, as it needs {expected_count}"
    return str(reading.unknown) if reading.unknown or reading.value is None else Fraction(reading.value)
