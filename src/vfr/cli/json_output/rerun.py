"""JSON output of `replay` and `calibrate`."""

from typing import TypedDict

from vfr.cli.json_output.values import RateJson, serialize_rate
from vfr.core.formatting import format_decimal, format_value
from vfr.verification.summary_json import VerificationSummary
lazy from vfr.analysis.runs.alarm import PromiseCheck
lazy from vfr.analysis.runs.budget import Budget
lazy from vfr.analysis.runs.calibrate import Calibration
lazy from vfr.analysis.runs.checker_stats import CheckerStats, PairStats
lazy from vfr.analysis.runs.prompts import PromptStats
lazy from vfr.analysis.runs.replay import ClearanceTally, Replay, RunChange
lazy from vfr.analysis.runs.rerun import Rerun
lazy from vfr.analysis.runs.truth import SpotCheckSample


def _format_optional(value: object) -> str | None:
    return None if value is None else format_value(value)


class _Budget(TypedDict):
    allowed: int
    threshold: str | None
    least_load: int


def _serialize_budget(budget: Budget) -> _Budget:
    return {
        "allowed": budget.allowed,
        "threshold": _format_optional(budget.threshold),
        "least_load": budget.min_review_count,
    }


class _UnknownVariable(TypedDict):
    variable: str
    cause: str
    runs: list[str]


class _OutputError(TypedDict):
    cause: str
    runs: list[str]


class _Rerun(TypedDict):
    budget: _Budget | None
    unknown: list[_UnknownVariable]
    not_applied: list[str]
    left_out: list[str]
    output_errors: list[_OutputError]
    erased_runs: list[str]
    verification: VerificationSummary


def _serialize_rerun(result: Rerun) -> _Rerun:
    return {
        "budget": None if result.budget is None else _serialize_budget(result.budget),
        "unknown": [
            {"variable": variable, "cause": cause, "runs": run_ids}
            for (variable, cause), run_ids in result.unknown.items()
        ],
        "not_applied": result.not_applied,
        "left_out": result.excluded_files,
        "output_errors": [
            {"cause": cause, "runs": run_ids} for cause, run_ids in result.output_errors.items()
        ],
        "erased_runs": result.erased_runs,
        "verification": result.verification.summary(),
    }


class _Tally(TypedDict):
    proceed: int
    wait: int
    stop: int
    review_load: int
    obligations: int
    fired: dict[str, int]


def _serialize_tally(tally: ClearanceTally) -> _Tally:
    return {
        "proceed": tally.proceed,
        "wait": tally.wait,
        "stop": tally.stop,
        "review_load": tally.review_load,
        "obligations": tally.obligations,
        "fired": tally.fired,
    }


class _ReadingChange(TypedDict):
    before: str | None
    after: str | None


class _RunChange(TypedDict):
    run: str
    file: str
    before: str
    after: str
    now_fire: list[str]
    no_longer_fire: list[str]
    readings: dict[str, _ReadingChange]
    direction: str


def _serialize_change(change: RunChange) -> _RunChange:
    return {
        "run": change.run,
        "file": change.file,
        "before": change.before,
        "after": change.after,
        "now_fire": list(change.now_fire),
        "no_longer_fire": list(change.no_longer_fire),
        "readings": {
            variable: {"before": _format_optional(before), "after": _format_optional(after)}
            for variable, before, after in change.readings
        },
        "direction": change.direction,
    }


class _Replay(_Rerun):
    runs: int
    changed: list[str]
    before: _Tally
    after: _Tally
    changes: list[_RunChange]


def serialize_replay(result: Replay) -> _Replay:
    """Serialize the decisions before and after a what-if."""
    return {
        "runs": result.runs,
        "changed": result.changed,
        "before": _serialize_tally(result.before),
        "after": _serialize_tally(result.after),
        "changes": [_serialize_change(change) for change in result.changes],
        **_serialize_rerun(result),
    }


class _Checker(TypedDict):
    variable: str
    name: str
    accuracy: RateJson
    wrongful: RateJson
    abstention: RateJson
    no_answer: int


def _serialize_checker(checker: CheckerStats) -> _Checker:
    return {
        "variable": checker.variable,
        "name": checker.name,
        "accuracy": serialize_rate(checker.accuracy),
        "wrongful": serialize_rate(checker.wrongful),
        "abstention": serialize_rate(checker.abstention),
        "no_answer": checker.no_answer,
    }


class _Pair(TypedDict):
    variable: str
    voters: list[str]
    runs: int
    both_wrong: int
    correlation: float | None


def _serialize_pair(pair: PairStats) -> _Pair:
    return {
        "variable": pair.variable,
        "voters": list(pair.voters),
        "runs": pair.runs,
        "both_wrong": pair.both_wrong,
        "correlation": pair.correlation,
    }


class _Prompt(TypedDict):
    versions: list[str | None]
    valid_findings: RateJson
    agreeing_panels: RateJson


def _serialize_prompt(prompt: PromptStats) -> _Prompt:
    return {
        "versions": list(prompt.versions),
        "valid_findings": serialize_rate(prompt.valid_findings),
        "agreeing_panels": serialize_rate(prompt.agreeing_panels),
    }


class SpotChecksJson(TypedDict):
    """The sample of spot checks that supplies the truth."""

    rate: str | None
    answered: int
    unanswered: list[str]
    set_aside: int
    not_covered: int


def serialize_spot_checks(sample: SpotCheckSample) -> SpotChecksJson:
    """Serialize the sampling rate and the counts of a spot check sample."""
    return {
        "rate": None if sample.rate is None else format_decimal(sample.rate),
        "answered": sample.answered,
        "unanswered": sample.unanswered,
        "set_aside": sample.excluded_count,
        "not_covered": sample.not_covered,
    }


class _Promise(TypedDict):
    op: str
    version: str | None
    max_wrongful: str
    outcome: str
    in_use: bool
    wrongful: RateJson
    answered: int
    unanswered: int
    alarm_at: str | None


def _serialize_promise(check: PromiseCheck) -> _Promise:
    return {
        "op": check.op,
        "version": check.version,
        "max_wrongful": format_decimal(check.max_wrongful),
        "outcome": check.outcome,
        "in_use": check.in_use,
        "wrongful": serialize_rate(check.wrongful),
        "answered": check.answered,
        "unanswered": check.unanswered,
        "alarm_at": check.alarm_at,
    }


class _Calibration(_Rerun):
    runs: int
    proceeded: int
    wrongful: int
    wrongly_held: int
    rates: dict[str, RateJson]
    wrongful_runs: list[str]
    wrongly_held_runs: list[str]
    no_truth: list[str]
    no_track: list[str]
    repeated_ids: list[str]
    checkers: list[_Checker]
    pairs: list[_Pair]
    prompts: list[_Prompt]
    spot_checks: SpotChecksJson | None
    promises: list[_Promise]


def serialize_calibration(result: Calibration) -> _Calibration:
    """Serialize the error rates of the gates, checkers and prompts."""
    return {
        "runs": result.runs,
        "proceeded": result.proceeded,
        "wrongful": result.wrongful,
        "wrongly_held": result.wrongly_held,
        "rates": {name: serialize_rate(rate) for name, rate in result.rates.items()},
        "wrongful_runs": result.wrongful_runs,
        "wrongly_held_runs": result.wrongly_held_runs,
        "no_truth": result.no_truth,
        "no_track": result.no_track,
        "repeated_ids": result.repeated_ids,
        "checkers": [_serialize_checker(checker) for checker in result.checkers],
        "pairs": [_serialize_pair(pair) for pair in result.pairs],
        "prompts": [_serialize_prompt(prompt) for prompt in result.prompts],
        "spot_checks": None if result.spot_checks is None else serialize_spot_checks(result.spot_checks),
        "promises": [_serialize_promise(check) for check in result.promises],
        **_serialize_rerun(result),
    }
