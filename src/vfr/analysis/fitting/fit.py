"""`fit`: verify the runs, fit the gate to them, and write the policy."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vfr.analysis.arguments import Numeric, TimeLike, parse_percentage, parse_time
from vfr.analysis.binomial import Rate
from vfr.analysis.fitting.bound import Bound
from vfr.analysis.fitting.cases import FitCase, deduplicate_cases, extract_fit_case
from vfr.analysis.fitting.gate import FittedGate, select_latest_policy
from vfr.analysis.fitting.policy_text import PolicyChange, apply_policy_changes, render_policy_text
from vfr.analysis.runs.truth import (
    TRUTH_FROM_REVIEWS,
    Label,
    SpotCheckSample,
    Truth,
    get_first_entry_digests,
    read_truth,
)
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.text import format_count
from vfr.evaluators.metric import WEIGHTED_DISSENT
from vfr.files.create import create_file
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.files.text import StrPath, read_text
from vfr.policy import Policy
from vfr.verification.audit import run_audit
from vfr.verification.check import AuditOptions
from vfr.verification.inputs import Sources
from vfr.verification.known import load_known, separate_known_findings
from vfr.verification.result import Verification
lazy from vfr.analysis.fitting.solve import Scorer, Solution

DEFAULT_CONFIDENCE = "95%"
logger = logging.getLogger(__name__)


class ClearanceRates(NamedTuple):
    """The share of runs that a policy clears on its gates alone."""

    good: Rate
    """Among runs that should proceed. These trained the weights, so a fitted policy's rate is optimistic."""
    bad: Rate
    """Among runs that should be held and were not used for training."""
    all: Rate


class FittedChecker(NamedTuple):
    """The fitted weights of one checker. They are None if the checker was dropped."""

    name: str
    disagree: int | None
    cannot_tell: int | None
    worth: float | None
    """The estimated share of good runs that clear only with this checker. None if it was not evaluated."""


@dataclass(frozen=True)
class Fit:
    """The result of `fit`. It is truthy only if `policy` is set.

    Attributes:
        verification: The result of verifying the Tracks.
        max_wrongful: The requested bound, as a decimal.
        confidence: The requested confidence, as a decimal.
        runs: The number of the Op's runs that were used.
        duplicate_count: The number of runs dropped because they share an id with a run that was used, or
            one supersedes the other.
        no_track: The ids of runs that have a truth label but no Track.
        spot_checks: With `truth="reviews"`, the sample of spot checks.
        refusal: The reason why no policy was fitted, or None.
        more_needed: The estimated number of additional labelled runs that should be held, if the sample is
            too small. Otherwise None.
        policy: The fitted policy, or None.
        text: The content of the fitted policy's file.
        gate: The id of the fitted gate.
        threshold: The fitted threshold.
        other_gates: The ids of other gates that read the fitted variable. Their thresholds are unchanged,
            and now apply to the weighted value.
        checkers: Each checker's `name`, `disagree` and `cannot_tell` weights, and `worth`, heaviest first.
        wrongful: The holdout count that the bound is based on, as `hits` of `total`. An unanswered spot
            check of a cleared run counts as wrongful.
        before: The clearance rates under the current policy, for `good`, `bad` and `all` runs.
        after: The same rates under the fitted policy.
        not_needed: The checkers that have no weight, and so need not be called.
        tie_breakers: The checkers that have the minimum weight beside heavier ones.
    """

    verification: Verification[Any] = field(repr=False)
    max_wrongful: Decimal
    confidence: Decimal
    runs: int = 0
    duplicate_count: int = 0
    no_track: Sequence[str] = ()
    spot_checks: SpotCheckSample | None = None
    refusal: str | None = None
    more_needed: int | None = None
    policy: Policy | None = None
    text: str | None = field(default=None, repr=False)
    gate: str | None = None
    threshold: Decimal | None = None
    other_gates: Sequence[str] = ()
    checkers: Sequence[FittedChecker] = ()
    wrongful: Rate | None = None
    before: ClearanceRates | None = None
    after: ClearanceRates | None = None

    @property
    def not_needed(self) -> list[str]:
        """The checkers that have no weight in the new policy, and so need not be called."""
        return [checker.name for checker in self.checkers if checker.disagree is None]

    @property
    def tie_breakers(self) -> list[str]:
        """The checkers that have the minimum weight beside heavier ones, and so only break ties."""
        has_heavier_checker = any((checker.disagree or 0) > 1 for checker in self.checkers)
        return [checker.name for checker in self.checkers if has_heavier_checker and checker.disagree == 1]

    def __bool__(self) -> bool:
        return self.policy is not None


def fit(
    tracks: Sources,
    *,
    policy: Pins,
    truth: Truth,
    max_wrongful: Numeric,
    confidence: Numeric = DEFAULT_CONFIDENCE,
    seed: int = 0,
    to: StrPath | None = None,
    op: str | None = None,
    variable: str | None = None,
    gate: str | None = None,
    without: str | Iterable[str] = (),
    since: TimeLike | None = None,
    effective_from: TimeLike | None = None,
    reviewers: RosterLike | None = None,
    known: StrPath | None = None,
) -> Fit:
    """Fit the weights and threshold of `weighted-dissent`, with a bound on wrongful clearances.

    Args:
        tracks: The Tracks to fit to, as for `verify`.
        policy: The policy or policies that the Tracks ran under. The latest is fitted.
        truth: Whether each run should have proceeded, as for `calibrate`.
        max_wrongful: The maximum share of runs that should be held which the gates may clear, such as
            `"10%"` or `0.1`.
        confidence: The confidence of that bound, at least 50%.
        seed: The seed of the split into training and holdout sets.
        to: The path of a new file for the fitted policy: JSON if it ends in `.json`, and otherwise YAML.
        op: The Op to fit, if the policies are for several.
        variable: The metric variable to fit, if the policy has several.
        gate: The id of the gate to fit, if the variable has several thresholds.
        without: The name or names of checkers that get no weight.
        since: Exclude runs that started before this time or date.
        effective_from: The new policy's `effective_from`.
        reviewers: The roster to pin.
        known: The path of a file of known breaches, whose runs are then included.

    Returns:
        A `Fit`. If a Track fails verification, or the runs cannot establish the bound, it is falsy, `refusal`
        has the reason, and no file is written.

    Raises:
        InputError: An argument is invalid, or the extra `fit` is not installed.
        StorageError: The policy file cannot be written.
    """
    try:
        from vfr.analysis.fitting.solve import FitFailure, solve_gate
    except ImportError:
        raise InputError("fitting needs the optional extra `fit`: install vfr with it") from None
    bound = Bound(parse_percentage(max_wrongful, "max_wrongful"), parse_percentage(confidence, "confidence"))
    if bound.confidence < 0.5:
        raise InputError(
            f"confidence must be at least 50%, not {format_truncated(confidence)}",
            hint="use a value such as {confidence=95%}",
        )
    sources = _load_policy_sources(policy)
    fitted_gate = FittedGate(select_latest_policy(list(sources), op), variable, gate)
    since_time, effective_time = parse_time(since, "since"), parse_time(effective_from, "effective_from")
    truth_table = None if truth == TRUTH_FROM_REVIEWS else read_truth(truth)
    known_breaches = None if known is None else load_known(known)

    audit_options = AuditOptions(tuple(sources), roster=load_roster(reviewers))
    verification: Verification[FitCase | None] = run_audit(
        tracks, audit_options, partial(extract_fit_case, fitted_gate)
    )
    result = Fit(
        verification := separate_known_findings(verification, known_breaches)
        if known_breaches
        else verification,
        *bound,
    )
    if not verification:
        return replace(result, refusal="some Tracks fail verification, and excluding them could bias the fit")
    all_cases, sample = _label_cases(verification, truth_table, since_time)
    cases, run_ids = deduplicate_cases(all_cases), {file.run_id for file in verification.sound_runs}
    no_track = [id for id in truth_table or () if id not in run_ids]
    result = replace(
        result,
        runs=len(cases),
        duplicate_count=len(all_cases) - len(cases),
        no_track=no_track,
        spot_checks=sample,
    )
    checker_names = sorted(
        {name for case in cases if case.dissent_counts for name in case.dissent_counts.checkers}
    )
    excluded_checkers = {without} if isinstance(without, str) else set(without)
    if unknown_checkers := excluded_checkers.difference(checker_names):
        raise InputError(f"no run has an answer from the checker {format_truncated(min(unknown_checkers))}")
    if sample and sample.rate is None:
        message = (
            "the bound needs spot checks, and no run here is in a ledger under a policy with `spot_checks`"
        )
        return replace(result, refusal=message, more_needed=bound.compute_min_run_count())
    if unreadable_count := sum(case.lacks_output for case in cases):
        # They would count as held at every threshold, so the bound would not apply to new runs.
        run_count_text = format_count(unreadable_count, "run")
        message = (
            f"the policy's `output_schema` or `from` cannot be applied to {run_count_text} of earlier"
            " policies, whose output is erased or is not JSON: fit to the runs since that change"
        )
        return replace(result, refusal=message)
    solution = solve_gate(cases, fitted_gate, bound, seed, excluded_checkers)
    if isinstance(solution, FitFailure):
        return replace(result, refusal=solution.reason, more_needed=solution.more_needed)

    last_started = max(case.started for case in all_cases)
    if effective_time and effective_time <= max(
        last_started, fitted_gate.policy.effective_from or last_started
    ):
        message = "the new policy must take effect after the current policy, and after its last run started"
        raise InputError(message, hint="set a later {effective_from}")
    promise = {
        "max_wrongful": bound.max_wrongful,
        "confidence": bound.confidence,
        "fitted_until": _format_time(last_started),
        "evidence": _format_evidence(solution, "a table" if sample is None else "spot checks", seed),
    }
    changes = _build_policy_changes(fitted_gate, solution, checker_names, promise, effective_time)
    as_json = to is not None and Path(to).suffix.lower() == ".json"
    text = render_policy_text(fitted_gate.policy, sources[fitted_gate.policy], changes, as_json=as_json)
    if to is not None:
        create_file(Path(to), text.encode())
    logger.info("fitted to %d runs, with %d held out", len(solution.training), len(solution.held_out))
    result = replace(result, policy=apply_policy_changes(fitted_gate.policy, changes)[0], text=text)
    return _add_statistics(result, fitted_gate, solution, cases, checker_names)


def _load_policy_sources(pins: Pins) -> dict[Policy, str | None]:
    """Map each pinned policy to its source text, or to None if it is not a file."""
    policies: Any = [pins] if isinstance(pins, Policy | Mapping | str | os.PathLike) else list(pins or ())
    texts = (read_text(policy) if isinstance(policy, str | os.PathLike) else None for policy in policies)
    return dict(zip(load_pins(policies), texts, strict=True))


def _label_cases(
    verification: Verification[FitCase | None], truth_table: dict[str, bool] | None, since: datetime | None
) -> tuple[list[FitCase], SpotCheckSample | None]:
    # Sort by digest, so that ties do not depend on the order of the input paths.
    files = sorted(verification.sound_runs, key=lambda file: file.digest)
    runs = [(file.file, case) for file in files if (case := file.extracted)]
    runs = [(file, case) for file, case in runs if since is None or case.started >= since]
    if truth_table is not None:
        return [
            case._replace(label=Label(truth_table.get(case.id), case.id in truth_table)) for _, case in runs
        ], None
    digests = get_first_entry_digests(verification)
    sample, labels = SpotCheckSample.from_runs(
        [(case.id, case.human_verdicts, digests.get(file)) for file, case in runs]
    )
    return [case._replace(label=label) for (_, case), label in zip(runs, labels, strict=True)], sample


def _format_time(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _format_evidence(solution: Solution, truth_source: str, seed: int) -> str:
    good_count = sum(bool(case.label.should_proceed) for case in solution.training)
    bad_count, wrongful = len(solution.training) - good_count, solution.wrongful
    return (
        f"Of {format_count(wrongful.total, 'run')} that should be held and had no part in the weights,"
        f" {wrongful.hits:,} got through. The weights are from {bad_count:,}"
        f" more of those, and {good_count:,} that should proceed. Truth: {truth_source}. Seed: {seed}."
    )


def _build_policy_changes(
    fitted_gate: FittedGate,
    solution: Solution,
    checker_names: list[str],
    promise: dict[str, Any],
    effective_time: datetime | None,
) -> list[PolicyChange]:
    policy, variable_path = fitted_gate.policy, ("variables", fitted_gate.name)
    base_version, fit_number = re.findall(r"(?s)\A(.*?)(?:-fit\.([0-9]{1,9}))?\Z", policy.version or "1")[0]
    weights = {
        name: {"disagree": disagree_weight, "cannot_tell": cannot_tell_weight}
        for name, (disagree_weight, cannot_tell_weight) in solution.fitted_weights.weights.items()
    }
    changes = [
        PolicyChange((), "version", f"{base_version}-fit.{int(fit_number or 0) + 1}", "name"),
        PolicyChange((), "promise", promise, "version"),
        PolicyChange(variable_path, "metric", WEIGHTED_DISSENT, "metric"),
        PolicyChange(variable_path, "weights", weights, "metric"),
        PolicyChange(
            ("gates", policy.gates.index(fitted_gate.gate)),
            "if",
            fitted_gate.format_condition(solution.threshold),
            "if",
        ),
    ]
    if effective_time:
        changes.append(PolicyChange((), "effective_from", _format_time(effective_time), "version"))
    default_names = [f"checker-{number}" for number in range(1, len(checker_names) + 1)]
    if not fitted_gate.variable.checkers and set(checker_names) == set(default_names):
        # Listing the default names still accepts runs with unnamed checkers, and rejects a missing column.
        changes.append(PolicyChange(variable_path, "checkers", default_names, "metric"))
    return changes


def _add_statistics(
    result: Fit, fitted_gate: FittedGate, solution: Solution, cases: list[FitCase], checker_names: list[str]
) -> Fit:
    weights, worth = solution.fitted_weights
    scorer = Scorer(fitted_gate, weights)
    good_cases = [case for case in cases if case.label == Label(True, is_unbiased=True)]
    bad_cases = [case for case in solution.held_out if case.label.should_proceed is False]
    groups = (good_cases, bad_cases, cases)
    fitted_rates = (
        Rate(sum(scorer.is_cleared(case, solution.threshold) for case in group), len(group))
        for group in groups
    )
    checkers = []
    for name in checker_names:
        disagree_weight, cannot_tell_weight = weights.get(name, (None, None))
        checkers.append(FittedChecker(name, disagree_weight, cannot_tell_weight, worth.get(name)))
    return replace(
        result,
        gate=fitted_gate.gate.id,
        threshold=solution.threshold,
        other_gates=[gate.id for gate in fitted_gate.other_gates],
        checkers=sorted(checkers, key=lambda checker: -(checker.disagree or 0)),
        wrongful=solution.wrongful,
        before=ClearanceRates(
            *(Rate(sum(case.is_currently_cleared for case in group), len(group)) for group in groups)
        ),
        after=ClearanceRates(*fitted_rates),
    )
