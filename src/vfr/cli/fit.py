"""`vfr fit`."""

import sys
from typing import Any

import click

from vfr.analysis.binomial import Rate
from vfr.analysis.fitting.fit import DEFAULT_CONFIDENCE, Fit, FittedChecker
from vfr.analysis.fitting.fit import fit as fit_tracks
from vfr.cli import analysis, exit_codes, options
from vfr.cli.analysis import MAX_PRINTED_NAMES, format_name_list
from vfr.cli.output import print_json, print_line, print_stderr, print_table, show_progress
from vfr.core.display import format_count_percent, format_percentage
from vfr.core.text import format_count
lazy from vfr.cli.json_output.fit import serialize_fit

_RUN_GROUP_LABELS = (
    "that should proceed",
    "that should be held, and set the threshold",
    "with or without truth",
)


@click.command()
@options.paths
@click.option(
    "--policy",
    metavar="FILE",
    multiple=True,
    required=True,
    help="Today's policy. Repeat it for each other that the Tracks ran under.",
)
@analysis.truth_option
@click.option("--max-wrongful", metavar="P%", required=True, help="Of the runs to hold, how many may pass.")
@click.option(
    "--confidence", metavar="P%", default=DEFAULT_CONFIDENCE, show_default=True, help="Of that bound."
)
@click.option("--seed", default=0, show_default=True, help="Splits the runs. Choose it before you look.")
@click.option("-o", "--output", "to", metavar="FILE", required=True, help="Where to write the new policy.")
@click.option("--effective-from", metavar="DATE", help="When it replaces today's. Else both are in force.")
@click.option("--without", metavar="CHECKER", multiple=True, help="Give it no weight. Repeatable.")
@click.option("--op", metavar="NAME", help="The Op to fit, if the policies are for several.")
@click.option("--variable", metavar="NAME", help="The metric variable to fit, if there are several.")
@click.option("--gate", metavar="ID", help="The gate to fit, if several compare that variable.")
@options.reviewers
@options.known
@options.scheduler
@options.make_format_option()
def fit(paths: tuple[str, ...], output_format: str, **settings: Any) -> None:
    """Learn each checker's weight, and set the threshold with a bound on what gets through wrongfully.

    With that confidence, at most that share of the runs that should be held get through the new policy, as
    long as new runs are like these. It writes nothing and exits 3 if the runs cannot show that, or exits 1 if
    a Track does not verify.

    \b
    Example:
      vfr fit tracks/ --policy policy.yaml --truth truth.csv --max-wrongful 10% -o fitted.yaml
    """
    with show_progress("Read"):
        result = fit_tracks(paths, **settings)
    if output_format == "json":
        print_json(serialize_fit(result, settings["to"]))
    else:
        _print_result(result, settings["to"])
    for finding in result.verification.findings[:MAX_PRINTED_NAMES]:
        print_stderr(finding)
    if not result.verification:
        print_stderr(
            "Give --policy for each policy that the Tracks ran under, and --known for breaches dealt with."
        )
    sys.exit(result.verification.exit_code() or (exit_codes.PASSED if result else exit_codes.NOT_CHECKED))


def _print_result(result: Fit, file: str) -> None:
    if result:
        _print_policy(result, file)
    else:
        print_line(f"Nothing was written: {result.refusal}.")
        if result.more_needed:
            missing_runs = format_count(result.more_needed, "more run")
            print_line(f"It needs truth for about {missing_runs} that should be held.")
    if result.spot_checks:
        analysis.print_spot_checks(result.spot_checks)
    if result.duplicate_count:
        reason = "as repeats of an id or parts of a chain of superseded runs"
        print_line(f"Left out, {reason}: {result.duplicate_count:,}.")
    if result.no_track:
        print_line(f"Truth, but no Track ({len(result.no_track):,}): {format_name_list(result.no_track)}")


def _print_policy(result: Fit, file: str) -> None:
    assert result.policy and result.wrongful and result.before and result.after
    condition = next(gate.when for gate in result.policy.gates if gate.id == result.gate)
    print_line(f"Wrote {file}, version {result.policy.version}. {result.gate} is now `{condition}`.")
    confidence, max_wrongful = format_percentage(result.confidence), format_percentage(result.max_wrongful)
    print_line(
        f"With {confidence} confidence, at most {max_wrongful} of the runs that should be held get through,"
        " as long as new runs are like these."
    )
    print_line()
    rows = zip(_RUN_GROUP_LABELS, result.before, result.after, strict=True)
    print_table(
        ("runs", "", "today clears", "holds", "fitted clears", "holds"),
        [
            (group, f"{old.total:,}", *_format_cleared_and_held(old), *_format_cleared_and_held(new))
            for group, old, new in rows
        ],
    )
    print_line()
    print_table(
        ("checker", "disagree", "cannot tell", "good runs cleared thanks to it"),
        map(_format_checker_row, result.checkers),
    )
    print_line()
    if names := result.not_needed:
        print_line(
            f"Not needed: {format_name_list(names)}. The new policy decides the same without their answers."
        )
    if names := result.tie_breakers:
        print_line(f"These only break ties: {format_name_list(names)}.")
    print_line("To do without a checker that has a weight, fit again with --without and the same seed.")
    if gates := result.other_gates:
        print_line(
            f"Review {', '.join(gates)}: the threshold is unchanged, and now meets the weighted value."
        )


def _format_cleared_and_held(cleared: Rate) -> list[str]:
    return [
        f"{run_count:,} ({format_count_percent(run_count, cleared.total)})"
        for run_count in (cleared.hits, cleared.total - cleared.hits)
    ]


def _format_checker_row(checker: FittedChecker) -> tuple[object, ...]:
    if checker.disagree is None:
        return checker.name, "-", "-", "not tried" if checker.worth is None else "none to speak of"
    return checker.name, checker.disagree, checker.cannot_tell, f"about {max(checker.worth or 0, 0):.1%}"
