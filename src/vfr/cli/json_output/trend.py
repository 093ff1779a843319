"""JSON output of `trend`."""

from decimal import Decimal
from fractions import Fraction
from typing import TypedDict

from vfr.cli.json_output.audit import VerificationJson, serialize_verification
from vfr.cli.json_output.values import format_timestamp, serialize_double
lazy from vfr.analysis.runs.trend import Series, Trend


def _serialize_optional(number: Fraction | Decimal | None) -> float | str | None:
    return None if number is None else serialize_double(number)


class _Step(TypedDict):
    start: str
    runs: int
    mean: float | str | None
    rate: float | str | None
    acceleration: float | str | None


class _Forecast(TypedDict):
    method: str
    scored: int
    error: float | str
    no_change_error: float | str
    better: bool


class _Series(TypedDict):
    measure: str
    steps: list[_Step]
    sigma: float | str | None
    rate_sd: float | str | None
    acceleration_sd: float | str | None
    forecasts: list[_Forecast]


def _serialize_series(series: Series) -> _Series:
    return {
        "measure": series.measure,
        "steps": [
            {
                "start": format_timestamp(step.start),
                "runs": step.runs,
                "mean": _serialize_optional(step.mean),
                "rate": _serialize_optional(step.rate),
                "acceleration": _serialize_optional(step.acceleration),
            }
            for step in series.steps
        ],
        "sigma": _serialize_optional(series.sigma),
        "rate_sd": _serialize_optional(series.rate_sd),
        "acceleration_sd": _serialize_optional(series.acceleration_sd),
        "forecasts": [
            {
                "method": forecast.method,
                "scored": forecast.scored,
                "error": serialize_double(forecast.error),
                "no_change_error": serialize_double(forecast.no_change_error),
                "better": forecast.beats_baseline,
            }
            for forecast in series.forecasts
        ],
    }


class _Trend(TypedDict):
    variable: str
    unit: str
    series: list[_Series]
    without_value: int
    verification: VerificationJson
    left_out: int


def serialize_trend(result: Trend) -> _Trend:
    """Serialize the time series of a variable."""
    return {
        "variable": result.variable,
        "unit": result.unit,
        "series": [_serialize_series(series) for series in result.series],
        "without_value": result.without_value,
        "verification": serialize_verification(result.verification),
        "left_out": result.excluded_count,
    }
