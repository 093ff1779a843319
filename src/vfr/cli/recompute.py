"""`vfr recompute`."""

import sys

import click

from vfr.cli import options
from vfr.cli.output import print_json, print_line, print_table, show_progress
from vfr.cli.verdict import print_summary
from vfr.verification import audit
lazy from vfr.cli.json_output.audit import serialize_recomputation


@click.command()
@options.paths
@options.pins
@options.make_format_option()
def recompute(paths: tuple[str, ...], pins: tuple[str, ...], output_format: str) -> None:
    """Show each recorded value beside the one derived again from the graph. Exits as verify does.

    \b
    Example:
      vfr recompute track.ttl
    """
    with show_progress("Recomputed"):
        result = audit.recompute(paths, policy=pins)
    if output_format == "json":
        print_json(serialize_recomputation(result))
    else:
        latest = [history[-1] for history in result.histories]
        for file in filter(lambda file: file.extracted, latest):
            print_line(f"{file.run_id} ({file.file})")
            rows = [(*row[:3], "" if row.agrees else "DIFFERS") for row in file.extracted or ()]
            print_table(("", "recorded", "derived", ""), rows, indent="  ")
        for finding in result.findings:
            print_line(finding)
        print_summary(result)
    sys.exit(result.exit_code())
