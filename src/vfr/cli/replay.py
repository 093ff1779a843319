"""`vfr replay`."""

import sys
from collections import Counter
from typing import Any

import click

from vfr.analysis.runs.replay import Replay, RunChange
from vfr.analysis.runs.replay import replay as replay_tracks
from vfr.cli import analysis, options
from vfr.cli.output import print_json, print_line, print_stderr, print_table, show_progress
from vfr.core.formatting import format_value
from vfr.core.text import format_count, format_omitted_count
from vfr.decision import Clearance
lazy from vfr.cli.json_output.rerun import serialize_replay

_MAX_PRINTED_CHANGES = 100


@click.command()
@analysis.what_if_options
@options.make_format_option()
def replay(paths: tuple[str, ...], pins: tuple[str, ...], output_format: str, **what_if: Any) -> None:
    """Decide recorded runs again under another metric, threshold or policy, and list those that change.

    Recorded reviews are set aside on both sides. Tracks that do not verify are left out, and the exit is 1.

    \b
    Example:
      vfr replay tracks/ --metric erasure-aware-undecodable
      vfr replay tracks/ --budget 20%
    """
    if all(what_if[name] is None for name in ("metric", "threshold", "budget", "what_if")):
        print_stderr("Nothing is varied: give --metric, --threshold, --budget or --what-if.")
    with show_progress("Replayed"):
        result = replay_tracks(paths, policy=pins, **what_if)
    if output_format == "json":
        print_json(serialize_replay(result))
    else:
        _print_result(result)
    analysis.print_skipped(result)
    sys.exit(analysis.get_exit_code(result))


def _print_result(result: Replay) -> None:
    directions = Counter(change.direction for change in result.changes)
    breakdown = ", ".join(f"{run_count:,} {direction}" for direction, run_count in directions.items())
    print_line(
        f"{len(result.changes):,} of {format_count(result.runs, 'run')} would change"
        f"{breakdown and ': '}{breakdown}."
    )
    print_line()
    tallies = (result.before, result.after)
    rows = [
        ("proceed", *(f"{tally.proceed:,}" for tally in tallies)),
        ("wait", *(f"{tally.wait:,}" for tally in tallies)),
        ("stop", *(f"{tally.stop:,}" for tally in tallies)),
        ("review load", *(f"{tally.review_load:,}" for tally in tallies)),
    ]
    for gate in sorted(result.before.fired | result.after.fired):
        rows.append((f"{gate} fires", *(f"{tally.fired.get(gate, 0):,}" for tally in tallies)))
    print_table(("runs", "recorded", "what-if"), rows)
    if result.changes:
        print_line()
        print_table(
            ("run", "direction", "clearance", "gates"),
            map(_format_change_row, result.changes[:_MAX_PRINTED_CHANGES]),
        )
    if len(result.changes) > _MAX_PRINTED_CHANGES:
        print_line(f"{format_omitted_count(len(result.changes) - _MAX_PRINTED_CHANGES)} (see --format json)")
    analysis.print_caveats(result)


def _format_change_row(change: RunChange) -> tuple[str, ...]:
    gates = [f"{gate} fires" for gate in change.now_fire]
    gates += [f"{gate} no longer fires" for gate in change.no_longer_fire]
    values = ", ".join(
        f"{name} = {_format_reading(new)}" + ("" if old == new else f" (was {_format_reading(old)})")
        for name, old, new in change.readings
    )
    reasons = [f"{', '.join(gates)} at {values}"] if gates else []
    if change.output_error and change.before != change.after:
        reasons.append(change.output_error + " as recorded" * (change.after is not Clearance.STOP))
    reason = "; ".join(reasons) or "the same, with another consequence"
    return change.run, change.direction, f"{change.before} -> {change.after}", reason


def _format_reading(value: object) -> str:
    return "unknown" if value is None else format_value(value)
