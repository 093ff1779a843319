"""JSON output of `fit`."""

from typing import TypedDict

from vfr.cli.json_output.rerun import SpotChecksJson, serialize_spot_checks
from vfr.cli.json_output.values import RateJson, serialize_rate
from vfr.core.formatting import format_decimal
from vfr.verification.summary_json import VerificationSummary
lazy from vfr.analysis.fitting.fit import ClearanceRates, Fit


class _Policy(TypedDict):
    file: str
    version: str | None


class _Checker(TypedDict):
    name: str
    disagree: int | None
    cannot_tell: int | None
    worth: float | None


class _ClearanceRates(TypedDict):
    good: RateJson
    bad: RateJson
    all: RateJson


def _serialize_clearance_rates(rates: ClearanceRates) -> _ClearanceRates:
    return {
        "good": serialize_rate(rates.good),
        "bad": serialize_rate(rates.bad),
        "all": serialize_rate(rates.all),
    }


class _Fit(TypedDict):
    policy: _Policy | None
    max_wrongful: str
    confidence: str
    refusal: str | None
    more_needed: int | None
    runs: int
    repeats: int
    no_track: list[str]
    spot_checks: SpotChecksJson | None
    gate: str | None
    threshold: str | None
    other_gates: list[str]
    checkers: list[_Checker]
    not_needed: list[str]
    tie_breakers: list[str]
    wrongful: RateJson | None
    before: _ClearanceRates | None
    after: _ClearanceRates | None
    verification: VerificationSummary


def serialize_fit(result: Fit, output_path: str) -> _Fit:
    """Serialize the fit whose policy, if it produced one, was written to `output_path`."""
    return {
        "policy": None if result.policy is None else {"file": output_path, "version": result.policy.version},
        "max_wrongful": format_decimal(result.max_wrongful),
        "confidence": format_decimal(result.confidence),
        "refusal": result.refusal,
        "more_needed": result.more_needed,
        "runs": result.runs,
        "repeats": result.duplicate_count,
        "no_track": list(result.no_track),
        "spot_checks": None if result.spot_checks is None else serialize_spot_checks(result.spot_checks),
        "gate": result.gate,
        "threshold": None if result.threshold is None else format_decimal(result.threshold),
        "other_gates": list(result.other_gates),
        "checkers": [
            {
                "name": checker.name,
                "disagree": checker.disagree,
                "cannot_tell": checker.cannot_tell,
                "worth": checker.worth,
            }
            for checker in result.checkers
        ],
        "not_needed": result.not_needed,
        "tie_breakers": result.tie_breakers,
        "wrongful": None if result.wrongful is None else serialize_rate(result.wrongful),
        "before": None if result.before is None else _serialize_clearance_rates(result.before),
        "after": None if result.after is None else _serialize_clearance_rates(result.after),
        "verification": result.verification.summary(),
    }
