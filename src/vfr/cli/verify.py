"""`vfr verify`."""

import sys

import click

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, show_progress
from vfr.cli.verdict import print_summary
from vfr.verification import audit
from vfr.verification.engines import Engine
lazy from vfr.cli.json_output.audit import serialize_verification
lazy from vfr.reporting.ci.formats import format_verification


@click.command()
@options.paths
@options.pins
@options.reviewers
@click.option(
    "--shapes", metavar="FILE", multiple=True, help="Your own SHACL shapes, checked too. Repeatable."
)
@click.option(
    "--engine", type=click.Choice(["shacl", "pyshacl"]), help="Run all shapes on this SHACL engine."
)
@options.checkpoint
@click.option("--since", metavar="FILE", help="Check only digests under this checkpoint, verified before.")
@options.known
@click.option("--sources", metavar="DIR", help="Compare the documents here with their recorded digests.")
@options.strict
@options.scheduler
@options.make_format_option("sarif", "junit", "earl")
def verify(
    paths: tuple[str, ...],
    pins: tuple[str, ...],
    shapes: tuple[str, ...],
    engine: Engine | None,
    strict: bool,
    output_format: str,
    **file_options: str | None,
) -> None:
    """Check Tracks against the shapes, and derive every value and decision in them again.

    \b
    Examples:
      vfr verify tracks/ --policy policy.yaml
      vfr verify ledger --policy policy.yaml --checkpoint monday.txt --key audit.pub
    """
    with show_progress("Checked"):
        result = audit.verify(paths, policy=pins, shapes=shapes, engine=engine, **file_options)
    if output_format == "json":
        print_json(serialize_verification(result))
    elif output_format != "text":
        print_document(format_verification(result, output_format, strict=strict))
    else:
        for finding in result.findings:
            print_line(finding)
        print_summary(result)
    sys.exit(result.exit_code(strict=strict))
