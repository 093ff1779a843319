"""`vfr copy`."""

import click

from vfr.cli import options
from vfr.cli.output import print_json, print_line, show_progress
from vfr.cli.reviews import report_ledger_errors
from vfr.recording.ledger import Ledger
lazy from vfr.cli.json_output.ledger import serialize_copy


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.option("--move", is_flag=True, help="Make TO the writable ledger, and FROM read-only.")
@options.make_format_option()
def copy(source: str, target: str, move: bool, output_format: str) -> None:
    """Make a read-only copy of a ledger, or bring an earlier one up to date, erasures included.

    Each is a directory or a postgresql:// URL. If it is interrupted, run it again.

    \b
    Examples:
      vfr copy postgresql://db.example.org/invoices backup
      vfr copy ledger postgresql://db.example.org/invoices --move
    """
    with report_ledger_errors(output_format), show_progress("Copied"):
        result = Ledger(source).copy_to(target, move=move)
    if output_format == "json":
        return print_json(serialize_copy(result))
    access_note = f"It takes the writes, and {result.source} is read-only." if move else "It is read-only."
    return print_line(
        f"{result.target}: entries: {result.entries:,}, of which new: {result.added:,}. {access_note}"
    )
