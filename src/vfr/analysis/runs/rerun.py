"""Verify Tracks, and decide each run again under a what-if. Shared by `replay` and `calibrate`.

Recorded reviews are ignored on both sides: they apply to the gates that actually fired, and a reviewer's
verdict on other gates is unknown. A clearance here is therefore that of the gates alone, before any review.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, TypedDict, Unpack

from vfr.analysis.arguments import Numeric, parse_number, resolve_metrics
from vfr.analysis.runs.budget import Budget, LoadBySide, RunLoad, find_threshold, parse_budget
from vfr.analysis.runs.outputs import describe_output_error
from vfr.analysis.runs.what_if import AppliedWhatIf, WhatIf, apply_what_if
from vfr.core import limits
from vfr.core.arithmetic import ReadingValue
from vfr.core.errors import InputError, VfrError
from vfr.core.formatting import format_truncated
from vfr.core.interning import intern_value
from vfr.decision import Clearance, Decision
from vfr.files.documents import Pins, PolicyLike, RosterLike, load_pins, load_policy, load_roster
from vfr.files.text import StrPath
from vfr.policy import Policy
from vfr.policy.condition import Comparison
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.pins import reads_output_differently
from vfr.verification.audit import run_audit
from vfr.verification.check import AuditOptions
from vfr.verification.inputs import Sources
from vfr.verification.known import load_known, separate_known_findings
from vfr.verification.result import Verification

type DetailsExtractor = Callable[[Track, Policy, Decision], Any]
"""Extracts data from a Track, the what-if's policy and its decision. The result is pickled: keep it small."""
_EXTREME_THRESHOLD = Decimal(f"9e{limits.MAX_DIGITS}")

logger = logging.getLogger(__name__)


class WhatIfOptions(TypedDict, total=False):
    """The keyword arguments of `replay` and `calibrate`."""

    policy: Pins
    """Pins the policy that the Tracks ran under."""
    reviewers: RosterLike | None
    """Pins the roster."""
    known: StrPath | None
    """The path of a file of known breaches, whose runs are then included."""
    what_if: PolicyLike | None
    metric: str | None
    threshold: Numeric | None
    budget: Numeric | None
    """A number of runs, or a share such as `20%`. The threshold that meets it is the what-if."""
    variable: str | None
    gate: str | None


class GateDecision(NamedTuple):
    """The gates' decision for a run, before any review."""

    fired: tuple[str, ...]
    clearance: Clearance
    obligations: int
    unknown: tuple[tuple[str, str], ...]
    """Each variable or guard that left a gate undecided, with the reason."""
    output_error: str | None
    """The reason why the output stops the run regardless of any gate."""


class BeforeAfter(NamedTuple):
    """One run's decision as recorded, and under the what-if."""

    before: GateDecision
    after: GateDecision
    readings: tuple[tuple[str, ReadingValue | None, ReadingValue | None], ...]
    """The readings of the gates that changed, as (name, value before, value after)."""


class ReplayedRun(NamedTuple):
    """A run that verified and was decided again."""

    id: str
    file: str
    decisions: BeforeAfter
    details: Any


class _ExtractedRun(NamedTuple):
    sides: tuple[BeforeAfter, ...]
    """One item, or two for a budget: with the threshold under every value, and over every value."""
    comparison: Comparison | None
    value: Fraction | None
    missing_element: str | None
    details: Any
    needs_erased_output: bool


@dataclass(frozen=True)
class Rerun:
    """Recorded runs, decided again under a what-if."""

    replayed: list[ReplayedRun]
    """One for each run that verifies."""
    verification: Verification[Any]
    budget: Budget | None
    not_applied: list[str]
    """The ids of runs whose policy has nothing for the what-if to change."""
    erased_runs: list[str]
    """The ids of runs that are not replayed, because the what-if needs their erased JSON output."""

    @property
    def runs(self) -> int:
        """The number of runs that were replayed."""
        return len(self.replayed)

    @property
    def excluded_files(self) -> list[str]:
        """The files of runs that fail verification."""
        failed_histories = (
            files for files in self.verification.histories if not all(file.passed for file in files)
        )
        return [file.file for files in failed_histories for file in files]

    @property
    def unknown(self) -> dict[tuple[str, str], list[str]]:
        """The ids of runs in which a gate has an unknown reading, by (name, reason)."""
        runs: dict[tuple[str, str], list[str]] = {}
        for run in self.replayed:
            for key in run.decisions.after.unknown:
                runs.setdefault(key, []).append(run.id)
        return runs

    @property
    def output_errors(self) -> dict[str, list[str]]:
        """The ids of runs that their output stops regardless of any gate, by reason."""
        runs: dict[str, list[str]] = {}
        for run in self.replayed:
            if reason := run.decisions.after.output_error:
                runs.setdefault(reason, []).append(run.id)
        return runs


def replay_runs(
    tracks: Sources, extract_details: DetailsExtractor | None = None, **options: Unpack[WhatIfOptions]
) -> Rerun:
    """Verify the Tracks and decide each run again. Raises InputError if the what-if cannot be applied."""
    if unknown_keywords := sorted(options.keys() - WhatIfOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown_keywords[0]!r}")
    what_if = _parse_what_if(options)
    budget = None if (budget_argument := options.get("budget")) is None else parse_budget(budget_argument)
    extreme_what_ifs = [replace(what_if, threshold=sign * _EXTREME_THRESHOLD) for sign in (-1, 1)]
    what_ifs = [what_if] if budget is None else extreme_what_ifs
    gates = what_if.policy.gates if what_if.policy else ()
    explicit_gate_ids = frozenset(gate.id for gate in gates if "id" in gate.model_fields_set)
    extract = partial(_extract_run, what_ifs, explicit_gate_ids, extract_details)
    audit_options = AuditOptions(
        load_pins(options.get("policy")), roster=load_roster(options.get("reviewers"))
    )
    verification = run_audit(tracks, audit_options, extract)
    if (known := options.get("known")) is not None:
        verification = separate_known_findings(verification, load_known(known))

    runs: list[tuple[str, str, _ExtractedRun]] = []
    erased_runs = []
    for file in verification.sound_runs:
        if isinstance(file.extracted, VfrError):
            raise file.extracted
        assert file.run_id and file.extracted
        if file.extracted.needs_erased_output:
            erased_runs.append(file.run_id)
        else:
            runs.append((file.run_id, file.file, file.extracted))
    unchanged_runs = [
        (id, extracted.missing_element) for id, _, extracted in runs if extracted.missing_element
    ]
    if runs and len(unchanged_runs) == len(runs):
        scope_text = "".join(
            f" for {format_truncated(name)}" for name in (what_if.variable, what_if.gate) if name
        )
        raise InputError(f"no policy has a {unchanged_runs[0][1]}{scope_text}, so there is nothing to change")
    solved_budget = (
        None if budget is None or not runs else _solve_budget(budget, [extracted for _, _, extracted in runs])
    )
    replayed_runs = [
        ReplayedRun(id, file, _select_side(extracted, solved_budget), extracted.details)
        for id, file, extracted in runs
    ]
    logger.info("replayed %d of %d runs", len(replayed_runs), len(verification.histories))
    return Rerun(replayed_runs, verification, solved_budget, [id for id, _ in unchanged_runs], erased_runs)


def _parse_what_if(options: WhatIfOptions) -> WhatIf:
    policy, metric, threshold = options.get("what_if"), options.get("metric"), options.get("threshold")
    variable, gate, budget = options.get("variable"), options.get("gate"), options.get("budget")
    if threshold is not None and budget is not None:
        raise InputError("threshold and budget are mutually exclusive: a budget determines the threshold")
    if (variable or gate) and metric is None and threshold is None and budget is None:
        raise InputError("variable and gate require one of metric, threshold or budget")
    return WhatIf(
        policy=None if policy is None else load_policy(policy),
        metric=None if metric is None else resolve_metrics([metric])[0].id,
        threshold=None if threshold is None else parse_number(threshold, "threshold"),
        variable=variable,
        gate=gate,
    )


def _extract_run(
    what_ifs: list[WhatIf],
    explicit_gate_ids: frozenset[str],
    extract_details: DetailsExtractor | None,
    track: Track,
    _: TrackFile,
) -> _ExtractedRun | VfrError:
    """Decide one run again. An error is returned, not raised: it matters only if the Track verifies."""
    recorded_decision = track.decide_without_events(track.policy)
    try:
        variants = [apply_what_if(track.policy, what_if, explicit_gate_ids) for what_if in what_ifs]
        decisions = [
            recorded_decision
            if variant.policy == track.policy
            else track.decide_without_events(variant.policy)
            for variant in variants
        ]
    except VfrError as error:
        return error
    comparison, output = variants[0].comparison, track.run.output
    is_json_erased = bool(output and output.media_type and not output.has_document)
    value = decisions[0].known.get(comparison.variable) if comparison and len(variants) > 1 else None
    return _ExtractedRun(
        sides=tuple(
            _compare_decisions(recorded_decision, *pair) for pair in zip(decisions, variants, strict=True)
        ),
        comparison=comparison,
        value=None if value is None else Fraction(value),
        missing_element=variants[0].missing_element,
        details=extract_details and extract_details(track, variants[0].policy, decisions[0]),
        needs_erased_output=is_json_erased and reads_output_differently(track.policy, variants[0].policy),
    )


def _compare_decisions(
    old_decision: Decision, new_decision: Decision, applied_what_if: AppliedWhatIf
) -> BeforeAfter:
    before, after = (
        intern_value(_summarize_decision(old_decision, {})),
        intern_value(_summarize_decision(new_decision, applied_what_if.gate_ids)),
    )
    gates = [gate for gate in old_decision.fired if gate.id not in after.fired]
    gates += [gate for gate in new_decision.fired if applied_what_if.gate_ids[gate.id] not in before.fired]
    names = dict.fromkeys(name for gate in gates for name in gate.variables)
    return BeforeAfter(
        before,
        after,
        tuple((name, old_decision.known.get(name), new_decision.known.get(name)) for name in names),
    )


def _summarize_decision(decision: Decision, gate_ids: dict[str, str]) -> GateDecision:
    undecided_names = (name for gate, result in decision.gates if result is None for name in gate.variables)
    causes = {name: reading.unknown for name, reading in decision.readings.items()}
    unknown = {
        name: causes.get(name) or "the guard has no result"
        for name in undecided_names
        if decision.known.get(name) is None
    }
    fired = tuple(gate_ids.get(gate.id, gate.id) for gate in decision.fired)
    return GateDecision(
        fired,
        decision.clearance,
        len(decision.obligations),
        tuple(unknown.items()),
        describe_output_error(decision),
    )


def _is_tie_under(comparison: Comparison) -> bool:
    return comparison.operator in (">=", "<")


def _solve_budget(budget: int | Fraction, runs: list[_ExtractedRun]) -> Budget:
    comparisons = {
        (run.comparison.variable, run.comparison.operator): run.comparison for run in runs if run.comparison
    }
    if len(comparisons) > 1:
        descriptions = ", ".join(f"`{comparison}`" for comparison in comparisons.values())
        raise InputError(
            f"the runs' policies have different comparisons ({descriptions})", hint="pass {what_if}"
        )
    sides = (
        LoadBySide(
            run.value, *(RunLoad(side.after.obligations > 0, len(side.after.fired)) for side in run.sides)
        )
        for run in runs
    )
    return find_threshold(budget, sides, any(map(_is_tie_under, comparisons.values())))


def _select_side(run: _ExtractedRun, budget: Budget | None) -> BeforeAfter:
    if not (budget and run.comparison and run.value is not None):
        return run.sides[0]
    if budget.threshold is None:
        return min(run.sides, key=lambda side: len(side.after.fired))
    is_under = budget.threshold < run.value or (
        budget.threshold == run.value and _is_tie_under(run.comparison)
    )
    return run.sides[not is_under]
