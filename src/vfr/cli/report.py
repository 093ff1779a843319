"""`vfr report`."""

import sys

import click

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, show_progress
from vfr.cli.verdict import print_summary
from vfr.reporting.page import report as page
lazy from vfr.cli.json_output.audit import serialize_report


@click.command()
@options.paths
@options.pins
@options.reviewers
@options.checkpoint
@options.known
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="report.html",
    show_default=True,
    help="Write to this file, or to stdout with -. Only an earlier report is ever replaced.",
)
@click.option(
    "--stories",
    type=click.IntRange(0),
    metavar="N",
    default=50,
    show_default=True,
    help="How many stories can be read with scripts off: failures, then pending reviews, then the newest.",
)
@options.strict
@options.scheduler
@options.make_format_option()
def report(
    paths: tuple[str, ...],
    pins: tuple[str, ...],
    output: str,
    stories: int,
    strict: bool,
    output_format: str,
    **file_options: str | None,
) -> None:
    """Verify Tracks, and write what was found as one HTML file that works offline. Exits as verify does.

    \b
    Example:
      vfr report tracks/ --policy policy.yaml -o report.html
    """
    to = None if output == "-" else output
    if to is None and output_format == "json":
        raise click.UsageError("--format json needs stdout: give -o a file.")
    with show_progress("Checked"):
        result = page.report(paths, to, policy=pins, stories=stories, **file_options)
    if output_format == "json":
        print_json(serialize_report(result.verification, to))
    elif to is None:
        print_document(result.html)
        print_summary(result.verification, print_stderr)
    else:
        print_summary(result.verification)
        print_line(f"Wrote {to}")
    sys.exit(result.verification.exit_code(strict=strict))
