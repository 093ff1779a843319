"""`vfr erase`."""

import sys

import click

from vfr.cli import exit_codes, options
from vfr.cli.output import print_json, print_line, print_stderr, show_progress
from vfr.cli.reviews import report_ledger_errors
from vfr.core.text import format_count, join_truncated
from vfr.recording.ledger import Ledger
lazy from vfr.cli.json_output.ledger import serialize_erasure

_MAX_PRINTED_VALUES = 20


@click.command()
@click.argument("ledger")
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--by", metavar="WHO", required=True, help="Who erases them.")
@click.option(
    "--reason", metavar="TEXT", required=True, help="Why. It is stored permanently, so omit personal data."
)
@click.option(
    "--older-than", metavar="AGE", help="Erase every run of this age, such as 90d, that can no longer go out."
)
@click.option("--dry-run", is_flag=True, help="Print what would be erased and retained, and change nothing.")
@options.pins
@options.make_format_option()
def erase(
    ledger: str,
    run_ids: tuple[str, ...],
    by: str,
    reason: str,
    older_than: str | None,
    dry_run: bool,
    pins: tuple[str, ...],
    output_format: str,
) -> None:
    """Permanently delete the text of runs. The ledger still verifies, and each decision is still derived.

    Exits 1 if a run had broken a rule. It is erased all the same, and keeps failing.

    \b
    Examples:
      vfr erase ledger batch-17 --by privacy-desk --reason "Request 2027-14"
      vfr erase ledger --older-than 90d --by privacy-desk --reason "Retention" --dry-run
    """
    with report_ledger_errors(output_format), show_progress("Checked"):
        erased_runs = Ledger(ledger).erase(
            run_ids or None,
            by=by,
            reason=reason,
            older_than=older_than,
            policy=pins,
            dry_run=dry_run,
        )
    if output_format == "json":
        print_json(serialize_erasure(erased_runs, dry_run=dry_run))
    else:
        for run in erased_runs:
            action = (
                "was erased before"
                if run.was_already_erased
                else "would be erased"
                if dry_run
                else "is erased"
            )
            print_line(f"{run.run} {action}{' whole, as it is of format 1' * run.is_tombstone}. What stays:")
            for category, values in run.retained_values.items():
                print_line(f"  {category}: {join_truncated(values, _MAX_PRINTED_VALUES)}")
            if not run.is_tombstone:
                print_line("  its policy, times, answers, numbers and results")
            for finding in run.findings:
                print_line(f"  {finding}")
        for retained in erased_runs.retained:
            print_line(f"{retained.run} is not erased: {retained.reason}.")
        print_stderr(f"{format_count(len(erased_runs), 'run')} {'would be erased' if dry_run else 'erased'}.")
        if erased_runs.retained:
            print_stderr(
                f"{format_count(len(erased_runs.retained), 'old run')} retained. To erase one, name it."
            )
        if erased_runs:
            print_stderr(
                "Ids are never erased, and a run that was recorded with --each-fact has its fact as its id."
            )
    sys.exit(exit_codes.from_findings(finding for run in erased_runs for finding in run.findings))
