"""`vfr pending`."""

import sys
from typing import Any

import click

from vfr.cli import exit_codes, options
from vfr.cli.output import print_json, print_stderr, print_table, show_progress
from vfr.cli.reviews import report_ledger_errors
from vfr.core.rules import Finding
from vfr.core.text import format_count
from vfr.recording.ledger import Ledger
from vfr.recording.pending import Owed, Unfinished
lazy from vfr.cli.json_output.runs import serialize_pending
lazy from vfr.cli.json_output.values import format_timestamp

_LISTINGS = {
    "cleared": (Ledger.cleared, "cleared and not released"),
    "released": (Ledger.released, "released and not closed"),
    "spot_checks": (Ledger.spot_checks, "drawn and not spot checked"),
}
"""By flag: the method that lists the runs, and their description."""
_OPTIONAL_COLUMNS = ("approvals", "role", "signed", "due", "output", "schema violation")


@click.command()
@click.argument("ledger")
@click.option("--cleared", is_flag=True, help="List the runs that are cleared, and not yet released.")
@click.option(
    "--released", is_flag=True, help="List those that are released and not closed: did they go out?"
)
@click.option("--spot-checks", is_flag=True, help="List those that were drawn, and have had no spot check.")
@click.option("--limit", metavar="N", type=int, help="List only N runs, the first stored first.")
@click.option("--cursor", metavar="CURSOR", help="Continue from the end of the previous page.")
@options.pins
@options.reviewers
@options.make_format_option()
def pending(ledger: str, pins: tuple[str, ...], output_format: str, **list_options: Any) -> None:
    """List the obligations that open runs still owe, oldest first.

    \b
    Examples:
      vfr pending ledger
      vfr pending ledger --released --limit 50
    """
    listings = [listing for flag, listing in _LISTINGS.items() if list_options.pop(flag)]
    if len(listings) > 1:
        raise click.UsageError("Give at most one of --cleared, --released and --spot-checks.")
    list_runs, description = listings[0] if listings else (Ledger.pending, None)
    findings: list[Finding] = []
    with report_ledger_errors(output_format), show_progress("Read"):
        page = list_runs(Ledger(ledger), policy=pins, on_error=findings.append, **list_options)
    if output_format == "json":
        print_json(serialize_pending(page, findings))
    else:
        _print_rows([_format_row(row) for row in page])
        summary = (
            f"{format_count(len(page), 'run')} {description}"
            if description
            else f"{format_count(len(page), 'obligation')} outstanding"
        )
        for finding in findings:
            print_stderr(finding)
        print_stderr(
            summary
            + (f"; {format_count(len(findings), 'run')} skipped: a check failed." if findings else ".")
        )
        if page.next_cursor:
            print_stderr(f"More may follow: add --cursor {page.next_cursor}")
    sys.exit(exit_codes.FAILED if findings else exit_codes.PASSED)


def _format_row(row: Owed | Unfinished) -> dict[str, str]:
    common = {"since": format_timestamp(row.since), "run": row.run}
    if isinstance(row, Unfinished):
        return common | {"op": row.op, "stage": row.stage}
    return common | {
        "gate": row.gate,
        "obligation": row.obligation,
        "needs": row.needs,
        "clearance": row.clearance.value,
        "approvals": f"{row.approvals} of {row.needed}" * (row.needed > 1),
        "role": row.role or "",
        "signed": "yes" * row.signed,
        "due": format_timestamp(row.due) + " (overdue)" * row.overdue if row.due else "",
        "output": ", ".join(
            f"{name} is unknown" if value is None else f"{name} = {value}"
            for name, value in row.output_readings.items()
        ),
        "schema violation": row.schema_violation or "",
    }


def _print_rows(rows: list[dict[str, str]]) -> None:
    """Print a table, without the optional columns that are empty in every row."""
    if rows:
        columns = [
            name for name in rows[0] if name not in _OPTIONAL_COLUMNS or any(row[name] for row in rows)
        ]
        print_table(columns, ([row[name] for name in columns] for row in rows))
