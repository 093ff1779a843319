"""Replay recorded runs under another metric, threshold or policy."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Unpack

from vfr.analysis.runs.rerun import GateDecision, ReplayedRun, Rerun, WhatIfOptions, replay_runs
from vfr.core.arithmetic import ReadingValue
from vfr.decision import Clearance
from vfr.verification.inputs import Sources

_STRICTNESS = frozendict({Clearance.PROCEED: 0, Clearance.WAIT: 1, Clearance.STOP: 2})


class RunChange(NamedTuple):
    """A run that the what-if decides differently."""

    run: str
    file: str
    before: Clearance
    after: Clearance
    now_fire: tuple[str, ...]
    no_longer_fire: tuple[str, ...]
    readings: tuple[tuple[str, ReadingValue | None, ReadingValue | None], ...]
    """The readings of those gates, as (name, value before, value after)."""
    output_error: str | None
    """The reason why the output stops the run under the what-if or, failing that, as recorded."""

    @property
    def direction(self) -> Literal["stricter", "looser", "mixed"]:
        """The direction in which the clearance changed or, if it is unchanged, the fired gates."""
        strictness_change = _STRICTNESS[self.after] - _STRICTNESS[self.before]
        strictness_change = strictness_change or bool(self.now_fire) - bool(self.no_longer_fire)
        return "stricter" if strictness_change > 0 else "looser" if strictness_change < 0 else "mixed"


class ClearanceTally(NamedTuple):
    """The number of runs with each clearance, and the number that fired each gate."""

    proceed: int
    wait: int
    stop: int
    review_load: int
    """The number of runs that need a review."""
    obligations: int
    fired: dict[str, int]

    @classmethod
    def from_decisions(cls, decisions: Iterable[GateDecision]) -> ClearanceTally:
        """Count the decisions."""
        all_decisions = list(decisions)
        clearances = Counter(decision.clearance for decision in all_decisions)
        return cls(
            proceed=clearances[Clearance.PROCEED],
            wait=clearances[Clearance.WAIT],
            stop=clearances[Clearance.STOP],
            review_load=sum(decision.obligations > 0 for decision in all_decisions),
            obligations=sum(decision.obligations for decision in all_decisions),
            fired=dict(
                sorted(Counter(gate for decision in all_decisions for gate in decision.fired).items())
            ),
        )


@dataclass(frozen=True)
class Replay(Rerun):
    """The result of `replay`. Clearances are those of the gates alone, before any review.

    Attributes:
        runs: The number of runs that were replayed.
        changed: The ids of runs whose fired gates differ.
        changes: Each run whose fired gates or clearance differ, with `run`, `file`, `before`, `after`,
            `direction`, `now_fire`, `no_longer_fire`, `readings` and `output_error`.
        before: The totals under the recorded policies: `proceed`, `wait`, `stop`, `review_load`,
            `obligations`, and `fired` by gate id.
        after: The same totals under the what-if.
        budget: With `budget=`, the `allowed` review count, the `threshold` that meets it or None, and the
            `min_review_count` at any threshold.
        not_applied: The ids of runs whose policy has nothing for the what-if to change.
        unknown: The ids of runs in which a gate has an unknown reading, by (name, reason).
        output_errors: The ids of runs that their output stops, as by violating `output_schema`, by reason.
        erased_runs: The ids of runs that are not replayed, because the what-if needs their erased output.
        verification: The result of verifying the Tracks.
        excluded_files: The files of runs that fail verification, and are not replayed.
    """

    @cached_property
    def changes(self) -> list[RunChange]:
        """Each run whose fired gates or clearance differ."""
        changes = map(_build_run_change, self.replayed)
        return [
            change
            for change in changes
            if change.now_fire or change.no_longer_fire or change.before != change.after
        ]

    @property
    def changed(self) -> list[str]:
        """The ids of runs whose fired gates differ."""
        return [change.run for change in self.changes if change.now_fire or change.no_longer_fire]

    @cached_property
    def before(self) -> ClearanceTally:
        """The decision totals under the recorded policies."""
        return ClearanceTally.from_decisions(run.decisions.before for run in self.replayed)

    @cached_property
    def after(self) -> ClearanceTally:
        """The decision totals under the what-if."""
        return ClearanceTally.from_decisions(run.decisions.after for run in self.replayed)


def replay(tracks: Sources, **options: Unpack[WhatIfOptions]) -> Replay:
    """Decide each run that verifies again, under another metric, threshold or policy.

    Args:
        tracks: The Tracks to replay, as for `verify`.
        policy: The policy or policies that the Tracks ran under, to pin.
        reviewers: The roster to pin.
        known: The path of a file of known breaches, whose runs are then included.
        what_if: A policy to apply instead of the recorded one.
        metric: The id of a metric to apply instead of the recorded one.
        threshold: A threshold to apply instead of the recorded one.
        budget: How many runs may need a review: a count, or a share such as `"20%"`. The strictest threshold
            within it is applied. It cannot be combined with `threshold`.
        variable: The variable that `metric`, `threshold` or `budget` applies to.
        gate: The id of the gate that `metric`, `threshold` or `budget` applies to.

    Returns:
        A `Replay`.

    Raises:
        InputError: An argument is invalid, or the what-if is ambiguous or applies to no run.
    """
    return Replay(**vars(replay_runs(tracks, **options)))


def _build_run_change(run: ReplayedRun) -> RunChange:
    before, after, readings = run.decisions
    now_fire = tuple(gate for gate in after.fired if gate not in before.fired)
    no_longer_fire = tuple(gate for gate in before.fired if gate not in after.fired)
    output_error = after.output_error or before.output_error
    return RunChange(
        run.id, run.file, before.clearance, after.clearance, now_fire, no_longer_fire, readings, output_error
    )
