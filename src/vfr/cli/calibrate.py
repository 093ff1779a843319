"""`vfr calibrate`."""

import sys
from typing import Any

import click

from vfr.analysis.runs.calibrate import Calibration
from vfr.analysis.runs.calibrate import calibrate as calibrate_tracks
from vfr.cli import analysis, options
from vfr.cli.analysis import MAX_PRINTED_NAMES, format_name_list, format_rate
from vfr.cli.output import print_json, print_line, print_table, show_progress
from vfr.core.display import format_percentage
from vfr.core.text import format_count, format_omitted_count
lazy from vfr.cli.json_output.rerun import serialize_calibration

_RATE_LABELS = {
    "wrongful": ("Wrongful authorisations", "runs that should be held"),
    "wrongful_at_worst": ("", "those, and unanswered spot checks that proceeded"),
    "wrongful_of_proceeded": ("", "runs with truth that proceeded"),
    "wrongly_held": ("Wrongly held", "runs that should proceed"),
    "review_load": ("Review load", "all runs"),
}


@click.command()
@analysis.truth_option
@analysis.what_if_options
@options.make_format_option()
def calibrate(
    paths: tuple[str, ...], pins: tuple[str, ...], truth: str, output_format: str, **what_if: Any
) -> None:
    """Score the gates against known truth, as recorded or under a what-if.

    A run proceeded if the gates let it by themselves, with no review. Tracks that do not verify are left out,
    and the exit is 1. If no run has truth, it is 3.

    With `--truth reviews`, it exits 1 if spot checks show that a fitted policy no longer keeps its bound, and
    3 if unanswered ones leave that open. Run it as often as you like: the chance of a false alarm stays 1%.

    \b
    Example:
      vfr calibrate tracks/ --truth truth.csv --metric erasure-aware-undecodable
      vfr calibrate ledger/ --truth reviews
    """
    with show_progress("Scored"):
        result = calibrate_tracks(paths, truth=truth, policy=pins, **what_if)
    if output_format == "json":
        print_json(serialize_calibration(result))
    else:
        _print_totals(result)
        _print_promises(result)
        _print_prompts(result)
        _print_checkers(result)
    analysis.print_skipped(result)
    # Without truth for any run, zero wrongful runs proves nothing.
    outcomes = {promise.outcome for promise in result.promises if promise.in_use}
    is_inconclusive = len(result.no_truth) == result.runs or "cantTell" in outcomes
    sys.exit(analysis.get_exit_code(result) or (1 if "failed" in outcomes else 3 if is_inconclusive else 0))


def _print_totals(result: Calibration) -> None:
    rows = [
        (_RATE_LABELS[key][0], format_rate(rate), _RATE_LABELS[key][1]) for key, rate in result.rates.items()
    ]
    print_table(("", "runs (exact 95% interval)", "among"), rows)
    print_line()
    print_line(f"{result.proceeded:,} of {format_count(result.runs, 'run')} proceeded on the gates alone.")
    run_ids_by_label = {
        "Wrongfully authorised": result.wrongful_runs,
        "Wrongly held": result.wrongly_held_runs,
        "No truth, so neither right nor wrong": [] if result.spot_checks else result.no_truth,
        "Truth, but no Track that verifies": result.no_track,
        "Ids that several runs share, each of which counts": result.repeated_ids,
    }
    for label, runs in run_ids_by_label.items():
        if runs:
            print_line(f"{label} ({len(runs):,}): {format_name_list(runs)}")
    if result.spot_checks:
        analysis.print_spot_checks(result.spot_checks)
    analysis.print_caveats(result)


def _print_promises(result: Calibration) -> None:
    for check in result.promises:
        name = " ".join(filter(None, (check.op, check.version, "" if check.in_use else "(no longer in use)")))
        verdict = {
            "passed": "Spot checks do not show it broken.",
            "failed": f"IT IS BROKEN, as of the spot check of {check.alarm_at}. Fit it again.",
            "cantTell": "That cannot be told until more spot checks are answered.",
        }[check.outcome]
        print_line()
        print_line(
            f"{name} promises that at most {format_percentage(check.max_wrongful)} get through. {verdict}"
        )
        print_line(
            f"Since its fit, {check.answered:,} are answered and {check.unanswered:,} are not."
            f" Wrongful: {format_rate(check.wrongful)}."
        )


def _print_prompts(result: Calibration) -> None:
    rows = [
        (" + ".join(version or "(none)" for version in versions), format_rate(valid), format_rate(agreeing))
        for versions, valid, agreeing in result.prompts
    ]
    if rows:
        print_line()
        print_table(("prompt version", "valid findings", "agreeing panels"), rows)


def _print_checkers(result: Calibration) -> None:
    has_several_variables = len({voter.variable for voter in result.checkers}) > 1

    def format_label(variable: str, name: str) -> str:
        return f"{variable}: {name}" if has_several_variables else name

    if result.checkers:
        print_line()
        print_table(
            ("checker, reader or seat", "accuracy when it takes a side", "abstention", "no answer"),
            [
                (
                    format_label(stats.variable, stats.name),
                    format_rate(stats.accuracy),
                    format_rate(stats.abstention),
                    stats.no_answer,
                )
                for stats in result.checkers
            ],
        )
    pairs = sorted(result.pairs, key=lambda pair: 2 if pair.correlation is None else -pair.correlation)
    if pairs:
        print_line()
        print_table(
            ("pair", "error correlation", "both wrong"),
            [
                (
                    format_label(variable, " & ".join(voters)),
                    "-" if correlation is None else f"{correlation:+.2f}",
                    f"{both_wrong_count:,} of {run_count:,}",
                )
                for variable, voters, run_count, both_wrong_count, correlation in pairs[:MAX_PRINTED_NAMES]
            ],
        )
    if len(pairs) > MAX_PRINTED_NAMES:
        print_line(
            f"{format_omitted_count(len(pairs) - MAX_PRINTED_NAMES)}, less correlated (see --format json)"
        )
