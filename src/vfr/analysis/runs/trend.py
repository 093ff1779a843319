"""A numeric variable over time: its rate, its acceleration, and their forecast errors."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import pairwise
from operator import mul
from statistics import mean, variance
from typing import NamedTuple

from vfr.core.arithmetic import as_decimal, round_half_even
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.evaluators.irrational import compute_square_root
from vfr.files.documents import Pins, load_pins
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.verification.audit import run_audit
from vfr.verification.check import AuditOptions
from vfr.verification.inputs import Sources
from vfr.verification.result import Verification

MAX_STEPS = 100_000
_UNITS = frozendict(s="second", m="minute", h="hour", d="day", w="week")
# The coefficient of each step's mean, newest first.
_RATE_COEFFICIENTS, _ACCELERATION_COEFFICIENTS = (1, -1), (1, -2, 1)
_FORECAST_COEFFICIENTS = frozendict(rate=(2, -1), acceleration=(3, -3, 1))


class Measurement(NamedTuple):
    """The variable's value in one run."""

    measure: str
    """Identifies the quantity measured. Values of different measures are never mixed."""
    at: datetime
    value: Fraction | None


class TimeStep(NamedTuple):
    """One time step. With no runs it is a gap: it has no mean, and no difference spans it."""

    start: datetime
    runs: int
    mean: Fraction | None
    rate: Fraction | None
    acceleration: Fraction | None


class Forecast(NamedTuple):
    """Mean absolute errors of one-step forecasts, each made from earlier steps alone."""

    method: str
    scored: int
    error: Fraction
    no_change_error: Fraction
    """The error of the no-change baseline, on the same steps."""

    @property
    def beats_baseline(self) -> bool:
        """Whether the method has a lower error than the no-change baseline."""
        return self.error < self.no_change_error


class Series(NamedTuple):
    """The steps of one measure, with their standard deviations and forecasts."""

    measure: str
    steps: list[TimeStep]
    sigma: Decimal | None
    """The standard error of one step's mean: the argument, or an estimate from the variance within steps."""
    rate_sd: Decimal | None
    acceleration_sd: Decimal | None
    forecasts: list[Forecast]


class Trend(NamedTuple):
    """The result of `trend`."""

    variable: str
    unit: str
    """Rates are per this unit of time, and accelerations per its square."""
    series: list[Series]
    without_value: int
    """The number of verified runs in which the variable is unknown or is not a number."""
    verification: Verification[Measurement | None]

    @property
    def excluded_count(self) -> int:
        """The number of runs that fail verification."""
        return len(self.verification.histories) - len(self.verification.sound_runs)


def trend(
    tracks: Sources,
    variable: str,
    *,
    step: str = "1d",
    sigma: Decimal | float | None = None,
    correlation: Decimal | float = 0,
    policy: Pins = None,
) -> Trend:
    """Average a numeric variable in time steps, by run start time. Only runs that verify are included.

    Args:
        tracks: The Tracks to read, as for `verify`.
        variable: The name of a numeric variable.
        step: The length of a step: an integer and one of `s`, `m`, `h`, `d` or `w`, such as `"6h"`.
        sigma: The standard error of one step's mean. The default is estimated from the variance in steps.
        correlation: The correlation of adjacent steps' errors. At k steps apart it is `correlation ** k`.
        policy: The policy or policies that the Tracks ran under, to pin.

    Returns:
        A result with `variable`, `unit`, `without_value`, `excluded_count`, `verification`, and `series`, one
        per measure. A series has `sigma`, `rate_sd`, `acceleration_sd`, `forecasts`, and `steps`, each with
        `start`, `runs`, `mean`, `rate` and `acceleration`.

    Raises:
        InputError: An argument is invalid, or no Track has `variable` as a number.
    """
    step_size, unit = _parse_step(step)
    rho = _parse_bounded_number("correlation", correlation, -1, 1)
    standard_error = None if sigma is None else _parse_bounded_number("sigma", sigma, 0)
    verification = run_audit(tracks, AuditOptions(load_pins(policy)), partial(_extract_measurement, variable))
    samples = [run.extracted for run in verification.sound_runs if run.extracted]
    if verification and not samples:
        raise InputError(f"no Track has a numeric variable {format_truncated(variable)}")
    points_by_measure: dict[str, list[tuple[datetime, Fraction]]] = defaultdict(list)
    for measure, time, value in sorted(samples, key=lambda sample: (sample.at, sample.measure)):
        if value is not None:
            points_by_measure[measure].append((time, value))
    series = [
        _build_series(measure, points, step_size, unit, standard_error, rho)
        for measure, points in points_by_measure.items()
    ]
    missing_count = len(verification.sound_runs) - sum(map(len, points_by_measure.values()))
    return Trend(variable, unit, series, missing_count, verification)


def _parse_step(text: str) -> tuple[int, str]:
    match = re.fullmatch(r"([1-9][0-9]{0,5}) ?([smhdw])", text.strip())
    if not match:
        raise InputError(
            f"invalid step {format_truncated(text)}: expected a positive integer and one of s, m, h, d, w,"
            " such as 6h"
        )
    return int(match[1]), _UNITS[match[2]]


def _parse_bounded_number(name: str, value: object, low: int, high: int | None = None) -> Fraction:
    try:
        number = Fraction(as_decimal(value))
    except ValueError as error:
        raise InputError(f"{name} {error}") from None
    if number < low or (high is not None and number > high):
        expected = f"from {low} to {high}" if high else f"at least {low}"
        raise InputError(f"{name} must be {expected}, not {format_truncated(value)}")
    return number


def _extract_measurement(name: str, track: Track, file: TrackFile) -> Measurement | None:
    variable = track.policy.variables.get(name)
    if variable is None or variable.domain.kind != "number":
        return None
    value = track.decision.known[name]
    number = Fraction(value) if isinstance(value, Decimal | Fraction) else None
    return Measurement(f"{track.policy.name}: {variable.measure}", track.run.started, number)


def _build_series(
    measure: str,
    points: list[tuple[datetime, Fraction]],
    step_size: int,
    unit: str,
    sigma: Fraction | None,
    rho: Fraction,
) -> Series:
    step_length = timedelta(**{f"{unit}s": step_size})
    first_time, last_time = points[0][0], points[-1][0]
    origin = (
        first_time
        - (first_time - first_time.replace(hour=0, minute=0, second=0, microsecond=0)) % step_length
    )
    step_count = (last_time - origin) // step_length + 1
    if step_count > MAX_STEPS:
        raise InputError(
            f"the runs span {step_count:,} steps, which is over {MAX_STEPS:,}: use a longer step"
        )
    values: list[list[Fraction]] = [[] for _ in range(step_count)]
    for time, value in points:
        values[(time - origin) // step_length].append(value)
    means = [mean(step_values) if step_values else None for step_values in values]
    steps = [
        TimeStep(
            origin + index * step_length,
            len(values[index]),
            means[index],
            _combine_means(means, index, _RATE_COEFFICIENTS, step_size),
            _combine_means(means, index, _ACCELERATION_COEFFICIENTS, step_size**2),
        )
        for index in range(step_count)
    ]
    error_variance = _estimate_variance(values) if sigma is None else sigma**2
    mean_sd, rate_sd, acceleration_sd = (
        None
        if error_variance is None
        else round_half_even(
            compute_square_root(error_variance * _compute_variance_gain(coefficients, rho)) / step_size**order
        )
        for order, coefficients in enumerate(((1,), _RATE_COEFFICIENTS, _ACCELERATION_COEFFICIENTS))
    )
    return Series(measure, steps, mean_sd, rate_sd, acceleration_sd, list(_iter_forecasts(means)))


def _combine_means(
    means: list[Fraction | None], newest_index: int, coefficients: tuple[int, ...], divisor: int = 1
) -> Fraction | None:
    window = [
        step_mean
        for step_mean in means[max(0, newest_index + 1 - len(coefficients)) : newest_index + 1]
        if step_mean is not None
    ]
    if len(window) < len(coefficients):
        return None
    return Fraction(sum(map(mul, coefficients, reversed(window), strict=True)), divisor)


def _compute_variance_gain(coefficients: tuple[int, ...], rho: Fraction) -> Fraction:
    """Compute the variance of a combination of means whose errors have variance 1."""
    covariances = (
        a * b * rho ** abs(i - j) for i, a in enumerate(coefficients) for j, b in enumerate(coefficients)
    )
    return sum(covariances, Fraction(0))


def _estimate_variance(values: list[list[Fraction]]) -> Fraction | None:
    """Estimate the variance of a typical step's mean, from the pooled variance within steps."""
    multi_run_steps = [step_values for step_values in values if len(step_values) > 1]
    if not multi_run_steps:
        return None
    sum_of_squares = sum(
        (variance(step_values) * (len(step_values) - 1) for step_values in multi_run_steps), Fraction(0)
    )
    pooled_variance = sum_of_squares / sum(len(step_values) - 1 for step_values in multi_run_steps)
    return pooled_variance * mean(Fraction(1, len(step_values)) for step_values in values if step_values)


def _iter_forecasts(means: list[Fraction | None]) -> Iterator[Forecast]:
    for method, coefficients in _FORECAST_COEFFICIENTS.items():
        errors = []
        for index, (latest, observed) in enumerate(pairwise(means)):
            forecast = _combine_means(means, index, coefficients)
            if forecast is not None and latest is not None and observed is not None:
                errors.append((abs(observed - forecast), abs(observed - latest)))
        if errors:
            yield Forecast(method, len(errors), *map(mean, zip(*errors, strict=True)))
