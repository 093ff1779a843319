"""`vfr sweep`."""

import csv
import io
from itertools import groupby
from typing import Any

import click

from vfr.analysis.metrics.sweep import DEFAULT_GRID, DEFAULT_SAMPLE_COUNT, GridPoint, Probability, Sweep
from vfr.analysis.metrics.sweep import sweep as run_sweep
from vfr.cli import analysis, options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, print_table, show_progress
from vfr.core.formatting import format_decimal
from vfr.core.text import format_count
lazy from vfr.cli.json_output.metrics import get_probabilities_by_path, serialize_sweep

# For each fifth of the range 0 to 1: a character for plain output, and an ANSI 256-colour background.
_SHADES = ((" ", 231), (".", 224), (":", 217), ("*", 210), ("#", 203))


@click.command()
@analysis.metric_option
@analysis.shape_options
@analysis.threshold_option
@click.option("--grid", metavar="P,...", default=",".join(DEFAULT_GRID), show_default=True, help="Both axes.")
@click.option("--p-abstain", metavar="P,...", help="Chances that an answer is cannot tell.")
@click.option("--p-dissent", metavar="P,...", help="Chances that any other answer disagrees.")
@click.option("--correlation", metavar="R", default="0", help="Chance that all checkers share a fact's draw.")
@click.option(
    "--samples", default=DEFAULT_SAMPLE_COUNT, show_default=True, help="Draws at each point, where not exact."
)
@click.option("--seed", default=0, show_default=True, help="Seed of those draws.")
@options.make_format_option("csv")
def sweep(
    grid: str, p_abstain: str | None, p_dissent: str | None, output_format: str, **settings: Any
) -> None:
    """Show how often each metric would fire a gate, and how often the metrics disagree.

    Figures are exact for metrics that are a mean over facts. Any other is sampled, and has an interval.

    \b
    Example:
      vfr sweep --facts 20 --checkers 5 --correlation 0.5
    """
    abstain, dissent = ((axis or grid).split(",") for axis in (p_abstain, p_dissent))
    settings = analysis.with_defaults(settings)
    with show_progress("Swept"):
        result = run_sweep(p_abstain=abstain, p_dissent=dissent, **settings)
    for id in result.inadmissible:
        print_stderr(
            f"{id} is left out: it is inadmissible with {format_count(settings['checkers'], 'checker')}"
        )
    if output_format == "json":
        print_json(serialize_sweep(result, settings))
    elif output_format == "csv":
        _print_csv(result)
    else:
        print_line(f"{analysis.format_settings(settings)}, correlation {settings['correlation']}.")
        _print_result(result)


def _print_csv(result: Sweep) -> None:
    rows = []
    for point in result.grid:
        row = {"p_abstain": float(point.p_abstain), "p_dissent": float(point.p_dissent)}
        for name, (value, sample) in get_probabilities_by_path(point).items():
            row[name] = round(value, 12)
            row.update(zip((f"{name}.low", f"{name}.high"), sample.interval if sample else (), strict=False))
        rows.append(row)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    print_document(text.getvalue())


def _print_result(result: Sweep) -> None:
    titles = {f"firing_rate.{id}": f"{id} fires" for id in result.firing_rate}
    if len(titles) > 1:
        titles["disagreement"] = "the metrics disagree"
    means = get_probabilities_by_path(result)
    print_line()
    print_table(
        ("", "mean over the grid"), [(title, _format_mean(means[name])) for name, title in titles.items()]
    )
    for name, title in titles.items():
        print_line()
        print_line(f"{title}, in % of runs (p_abstain down, p_dissent across)")
        _print_heat_map(result.grid, name)


def _format_mean(probability: Probability) -> str:
    if not probability.sample:
        return f"{probability.value:.6f}, exact"
    low, high = probability.sample.interval
    return f"{probability.value:.4f}, sampled (95% interval {low:.4f} to {high:.4f})"


def _print_heat_map(grid: list[GridPoint], name: str) -> None:
    columns = dict.fromkeys(point.p_dissent for point in grid)
    print_line(" " * 6 + "".join(f"{format_decimal(p_dissent):>6} " for p_dissent in columns).rstrip())
    for abstain, points in groupby(grid, key=lambda point: point.p_abstain):
        cells = []
        for point in points:
            value = get_probabilities_by_path(point)[name].value
            mark, colour = _SHADES[min(int(value * len(_SHADES)), len(_SHADES) - 1)]
            cells.append(click.style(f" {mark * 2}{value * 100:3.0f} ", fg=16, bg=colour))
        click.echo(f"{format_decimal(abstain):>5} {''.join(cells)}")
