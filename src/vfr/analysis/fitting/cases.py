"""Extract the fit's input from each run, and deduplicate dependent runs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple

from vfr.analysis.fitting.gate import FittedGate, GateContext
from vfr.analysis.runs.truth import NO_LABEL, HumanVerdicts, Label
from vfr.core.interning import intern_value
from vfr.decision import ReadingResult
from vfr.evaluators.metric import ABSENT, Answers, MetricVariable
from vfr.evaluators.metric.cutoffs import has_unscored_agreement
from vfr.evaluators.metric.evaluator import (
    ANSWER_IS_ABSENT,
    CHECKERS_DIFFER_FROM_POLICY,
    METRIC_IS_INADMISSIBLE,
    SCORE_IS_MISSING,
)
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.pins import reads_output_differently

type Weights = Mapping[str, tuple[int, int]]
"""The (disagree, cannot_tell) weights, by checker name."""
# These causes may not apply under other weights, which can omit the checker responsible.
_CHECKER_SPECIFIC_CAUSES = {
    kind.term
    for kind in (ANSWER_IS_ABSENT, CHECKERS_DIFFER_FROM_POLICY, SCORE_IS_MISSING, METRIC_IS_INADMISSIBLE)
}


class DissentCounts(NamedTuple):
    """The sufficient statistics of an answer matrix for `weighted-dissent`, under any weights."""

    fact_count: int
    checkers: tuple[str, ...]
    """The checkers that have a usable answer on every fact."""
    counts: tuple[tuple[int, int], ...]
    """Each checker's number of disagree answers and of cannot-tell answers."""

    def compute_value(self, weights: Weights) -> Fraction | None:
        """Compute the metric under `weights`. Return None if a weighted checker is absent."""
        if not self.fact_count:
            return Fraction(0)
        counts = dict(zip(self.checkers, self.counts, strict=True))
        if not weights.keys() <= counts.keys():
            return None
        total = sum(
            counts[name][0] * disagree_weight + counts[name][1] * cannot_tell_weight
            for name, (disagree_weight, cannot_tell_weight) in weights.items()
        )
        return Fraction(
            total, self.fact_count * sum(disagree_weight for disagree_weight, _ in weights.values())
        )


class FitCase(NamedTuple):
    """The data of one run that a fit uses."""

    id: str
    started: datetime
    dissent_counts: DissentCounts | None
    """None if the reading is unknown under any weights."""
    context: GateContext
    is_currently_cleared: bool
    supersedes: str | None = None
    human_verdicts: HumanVerdicts = HumanVerdicts()
    label: Label = NO_LABEL
    lacks_output: bool = False
    """The policy reads a JSON output that the run's own policy did not read, and that the run lacks."""


def extract_fit_case(gate: FittedGate, track: Track, _: TrackFile) -> FitCase | None:
    """Extract a FitCase from `track`. Return None if the Track belongs to another Op."""
    if track.policy.name != gate.policy.name:
        return None
    run, decision = track.run, track.decide_without_events(gate.policy)
    dissent_counts = _count_dissent(gate.variable, run.readings.get(gate.name), decision.readings[gate.name])
    return FitCase(
        id=run.id,
        started=run.started,
        dissent_counts=intern_value(dissent_counts),
        context=intern_value(gate.extract_context(decision)),
        is_currently_cleared=bool(decision.clearance),
        supersedes=run.supersedes,
        human_verdicts=intern_value(HumanVerdicts.from_track(track)),
        lacks_output=not (run.output and run.output.has_document)
        and reads_output_differently(track.policy, gate.policy),
    )


def _count_dissent(
    variable: MetricVariable, reading_input: object, reading: ReadingResult
) -> DissentCounts | None:
    if not isinstance(reading_input, Answers) or (
        reading.unknown and reading.unknown.term not in _CHECKER_SPECIFIC_CAUSES
    ):
        return None
    matrix, counts = reading_input.derive_answers(variable.cutoffs), {}
    for column, (name, answers) in enumerate(
        zip(reading_input.checkers, zip(*matrix, strict=True), strict=False)
    ):
        is_unscored = name in (variable.cutoffs or ()) and has_unscored_agreement(
            matrix, reading_input.scores, column
        )
        if not (is_unscored or ABSENT in answers):
            counts[name] = intern_value((answers.count(False), answers.count(None)))
    return DissentCounts(len(matrix), intern_value(tuple(counts)), tuple(counts.values()))


def deduplicate_cases(cases: Sequence[FitCase]) -> list[FitCase]:
    """Keep one of each group of runs that share an id or supersede one another: the bound needs independence.

    The earliest labelled run is kept. Keeping the latest would bias the sample by the old gate's decisions.
    """
    superseded_ids = {case.id: case.supersedes for case in cases if case.supersedes}
    cases_by_root_id: dict[str, FitCase] = {}
    for case in sorted(cases, key=_get_precedence_key):
        chain = {case.id: None}
        while (previous_id := superseded_ids.get(next(reversed(chain)))) and previous_id not in chain:
            chain[previous_id] = None
        cases_by_root_id.setdefault(next(reversed(chain)), case)
    return sorted(cases_by_root_id.values(), key=lambda case: (case.started, case.id))


def _get_precedence_key(case: FitCase) -> tuple[bool, bool, datetime, bool]:
    return not case.label.is_unbiased, case.label == NO_LABEL, case.started, case.supersedes is not None
