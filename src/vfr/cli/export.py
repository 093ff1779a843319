"""`vfr export`."""

import sys

import click

from vfr.cli import options
from vfr.cli.output import show_progress
from vfr.cli.query import exit_if_skipped, exit_unless_verified
from vfr.sparql import export as archive


@click.command()
@options.paths
@options.pins
@click.option("-o", "--output", metavar="FILE", help="A new file.  [default: standard output]")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["nquads", "ntriples", "jsonld", "json"]),
    help="json is jsonld.  [default: by the file's name, or nquads]",
)
@click.option("--named-graphs", is_flag=True, help="Give each run a graph, named by the run's IRI.")
def export(
    paths: tuple[str, ...],
    pins: tuple[str, ...],
    output: str | None,
    output_format: str | None,
    named_graphs: bool,
) -> None:
    """Write Tracks as one file for a triple store. It verifies them first only if --policy is given.

    \b
    Example:
      vfr export tracks/ -o archive.nq
    """
    exit_unless_verified(paths, pins)
    with show_progress("Exported"):
        skipped = archive.export(
            paths,
            sys.stdout.buffer if output in (None, "-") else output,
            format="jsonld" if output_format == "json" else output_format,
            named_graphs=named_graphs,
            skip_broken=True,
        )
    exit_if_skipped(skipped)
