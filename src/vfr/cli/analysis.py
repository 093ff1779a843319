"""Options and output helpers shared by the analysis commands."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from vfr.analysis.arguments import DEFAULT_CHECKER_COUNT, DEFAULT_FACT_COUNT, DEFAULT_THRESHOLD
from vfr.analysis.binomial import Rate
from vfr.cli import options
from vfr.cli.output import print_line, print_stderr
from vfr.core.display import format_percentage
from vfr.core.formatting import format_value
from vfr.core.text import format_count, join_truncated
lazy from vfr.analysis.metrics.settings import AnalysisSettings
lazy from vfr.analysis.runs.rerun import Rerun
lazy from vfr.analysis.runs.truth import SpotCheckSample

MAX_PRINTED_NAMES = 20


metric_option = click.option("--metric", metavar="ID", multiple=True, help="Only this metric. Repeatable.")
threshold_option = options.combine_options(
    click.option(
        "--threshold", metavar="X", help=f"The gate is `value > X`.  [default: {DEFAULT_THRESHOLD}]"
    ),
    click.option("--policy", metavar="FILE", help="Take weights, and the defaults, from this policy."),
    click.option("--variable", metavar="NAME", help="Its metric variable, if it has several."),
)
shape_options = options.combine_options(
    click.option("--facts", type=int, default=DEFAULT_FACT_COUNT, show_default=True, help="Facts in a run."),
    click.option("--checkers", type=int, help=f"Checkers for each fact.  [default: {DEFAULT_CHECKER_COUNT}]"),
)
truth_option = options.combine_options(
    click.option(
        "--truth",
        metavar="CSV|reviews",
        required=True,
        help="A table with columns run and should_proceed, or the ledger's own spot checks.",
    ),
    click.option("--since", metavar="DATE", help="Only the runs that started then or later."),
)
what_if_options = options.combine_options(
    options.paths,
    options.pins,
    options.reviewers,
    options.known,
    click.option("--what-if", metavar="FILE", help="Decide under this policy."),
    click.option("--metric", metavar="ID", help="Decide under this metric."),
    click.option("--threshold", metavar="X", help="Decide with this threshold."),
    click.option("--budget", metavar="N|P%", help="Find the strictest threshold that needs no more reviews."),
    click.option("--variable", metavar="NAME", help="The variable whose metric or threshold changes."),
    click.option("--gate", metavar="ID", help="The gate whose threshold changes."),
    options.scheduler,
)


def format_rate(rate: Rate) -> str:
    """Format `rate` with its confidence interval."""
    if rate.value is None:
        return "0 of 0"
    low, high = rate.interval
    return f"{rate.hits:,} of {rate.total:,}, {rate.value:.1%} ({low:.1%} to {high:.1%})"


def with_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with defaults for `checkers` and `threshold`, from its policy if it has one."""
    arguments = {name: settings.get(name) for name in ("policy", "variable", "checkers", "threshold")}
    resolved = AnalysisSettings.from_arguments(None, **arguments)
    return {
        **settings,
        "checkers": resolved.checkers,
        "threshold": settings["threshold"] or format_value(resolved.threshold),
    }


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format the `facts`, `checkers` and `threshold` of `settings`."""
    size = f"{format_count(settings['facts'], 'fact')} by {format_count(settings['checkers'], 'checker')}"
    return f"{size}, gate > {settings['threshold']}"


def format_name_list(names: Sequence[str]) -> str:
    """Join the first MAX_PRINTED_NAMES of `names`, with a pointer to the full list."""
    return join_truncated(names, MAX_PRINTED_NAMES, " (see --format json)")


def print_caveats(result: Rerun) -> None:
    """Print the runs that the figures exclude, and the threshold that they apply to."""
    if files := result.excluded_files:
        print_line(
            f"These figures leave out {format_count(len(files), 'Track')} of runs that did not verify."
        )
    if runs := result.erased_runs:
        print_line(
            f"These figures leave out {format_count(len(runs), 'run')} whose erased output the what-if needs:"
            f" {format_name_list(runs)}"
        )
    if budget := result.budget:
        budget_clause = f"keeps the review load within {format_count(budget.allowed, 'run')}"
        if budget.threshold is None:
            print_line(
                f"No threshold {budget_clause}."
                f" The figures are for the lowest load, {budget.min_review_count:,}."
            )
        else:
            threshold = format_value(budget.threshold)
            print_line(
                f"The strictest threshold that {budget_clause} is {threshold}. The figures are for it."
            )
    for (name, cause), runs in result.unknown.items():
        run_count_text = format_count(len(runs), "run")
        print_line(
            f"{name} is unknown in {run_count_text}, so its gates fire ({cause}): {format_name_list(runs)}"
        )
    for reason, runs in result.output_errors.items():
        print_line(f"Stopped, since {reason} ({len(runs):,}): {format_name_list(runs)}")
    if runs := result.not_applied:
        print_line(
            f"The what-if does not apply to {format_count(len(runs), 'run')}: {format_name_list(runs)}"
        )


def print_spot_checks(sample: SpotCheckSample) -> None:
    """Print which spot checks the rates come from."""
    if sample.rate is not None:
        answered = format_count(sample.answered, "spot check")
        print_line(f"The truth is {answered}, drawn at {format_percentage(sample.rate)}.")
    if runs := sample.unanswered:
        print_line(f"Unanswered, which counts against the bound ({len(runs):,}): {format_name_list(runs)}")
    if sample.excluded_count:
        print_line(f"Not in the rates: {sample.excluded_count:,} more that a higher rate drew. See --since.")
    if sample.not_covered:
        run_count_text = format_count(sample.not_covered, "run")
        print_line(
            f"The rates say nothing of {run_count_text} in no ledger, or under a policy with no spot checks."
        )


def print_skipped(result: Rerun) -> None:
    """Print the Tracks that failed verification, and the omitted checks, on stderr."""
    verification = result.verification
    for finding in verification.findings[:MAX_PRINTED_NAMES]:
        print_stderr(finding)
    if files := result.excluded_files:
        print_stderr(
            f"Skipped {format_count(len(files), 'Track')} that did not verify: {format_name_list(files)}"
        )
    for omitted_check in verification.not_checked:
        print_stderr(f"Not checked: {omitted_check}")


def get_exit_code(result: Rerun) -> int:
    """Return 1 if a Track did not verify or no threshold meets the budget, and otherwise 0."""
    return int(not result.verification or bool(result.budget and result.budget.threshold is None))
