"""`vfr trend`."""

import sys
from decimal import Decimal
from fractions import Fraction

import click

from vfr.analysis.runs import trend as analysis
from vfr.cli import options
from vfr.cli.output import print_json, print_line, print_stderr, print_table, show_progress
from vfr.cli.verdict import print_summary
from vfr.core.text import format_count
lazy from vfr.cli.json_output.trend import serialize_trend
lazy from vfr.cli.json_output.values import format_timestamp, serialize_double

_MAX_MEASURE_LENGTH = 200


@click.command()
@options.paths
@click.option("--variable", metavar="NAME", required=True, help="A variable that is a number.")
@click.option("--step", metavar="LENGTH", default="1d", show_default=True, help="Such as 15m, 6h, 1d or 2w.")
@click.option("--sigma", type=float, help="The error of one step's mean.  [default: estimated]")
@click.option("--correlation", type=float, default=0, help="Of neighbouring steps' errors.  [default: 0]")
@options.pins
@options.scheduler
@options.make_format_option()
def trend(
    paths: tuple[str, ...],
    variable: str,
    step: str,
    sigma: float | None,
    correlation: float,
    pins: tuple[str, ...],
    output_format: str,
) -> None:
    """Follow a variable over time: its mean, rate and acceleration, and whether they forecast it.

    Tracks that fail verification are left out, and the exit status is then 1.

    \b
    Example:
      vfr trend tracks/ --variable signal --step 1d --sigma 2 --policy policy.yaml
    """
    with show_progress("Checked"):
        result = analysis.trend(paths, variable, step=step, sigma=sigma, correlation=correlation, policy=pins)
    if output_format == "json":
        print_json(serialize_trend(result))
    else:
        for series in result.series:
            _print_series(result, series, is_sigma_estimated=sigma is None)
        for finding in result.verification.findings:
            print_stderr(finding)
    if len(result.series) > 1:
        print_stderr(f"{variable} was measured in {len(result.series)} ways, which are shown apart.")
    if result.without_value:
        print_stderr(f"Skipped {format_count(result.without_value, 'run')} with no value for {variable}.")
    if result.excluded_count:
        print_stderr(f"Skipped {format_count(result.excluded_count, 'run')} that did not verify.")
    print_summary(result.verification, print_stderr)
    sys.exit(result.verification.exit_code())


def _print_series(result: analysis.Trend, series: analysis.Series, is_sigma_estimated: bool) -> None:
    ellipsis = "..." if len(series.measure) > _MAX_MEASURE_LENGTH else ""
    print_line(f"{result.variable} in {series.measure[:_MAX_MEASURE_LENGTH]}{ellipsis}")
    print_table(
        ("step", "runs", "mean", f"rate per {result.unit}", "acceleration"),
        (
            (
                format_timestamp(start),
                runs,
                _format_number(mean) or "gap",
                _format_number(rate),
                _format_number(acceleration),
            )
            for start, runs, mean, rate, acceleration in series.steps
        ),
    )
    if series.sigma is None:
        print_line("No standard deviations: no step has two runs to estimate them from, so give --sigma.")
    else:
        print_line(
            f"Standard deviations: {_format_number(series.sigma)} for a mean"
            f"{' (estimated)' if is_sigma_estimated else ''}, "
            f"{_format_number(series.rate_sd)} for a rate, "
            f"{_format_number(series.acceleration_sd)} for an acceleration."
        )
    for forecast in series.forecasts:
        verdict = "better" if forecast.beats_baseline else "no better"
        print_line(
            f"Forecasts by {forecast.method} are {verdict} than no change: "
            f"mean error {_format_number(forecast.error)} "
            f"against {_format_number(forecast.no_change_error)}, "
            f"on {format_count(forecast.scored, 'step')}."
        )
    if not series.forecasts:
        print_line("No forecast can be scored: that takes three steps in a row.")
    print_line()


def _format_number(number: Fraction | Decimal | None) -> str:
    double = "" if number is None else serialize_double(number)
    return f"{double:.6g}" if isinstance(double, float) else double
