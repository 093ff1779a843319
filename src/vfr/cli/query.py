"""`vfr query`."""

import csv
import io
import json
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import click
from pyoxigraph import RdfFormat, parse, serialize

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, print_table, show_progress
from vfr.core.errors import InputError
from vfr.core.text import escape_unprintable, format_count
from vfr.sparql import query as sparql
from vfr.sparql.result import QueryResult, convert_term, format_term
from vfr.sparql.stock import get_stock_query, stock_queries
lazy from vfr.cli.json_output.listings import serialize_stock_query
lazy from vfr.cli.verdict import print_summary
lazy from vfr.verification.audit import verify


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option("--name", help="A stock query: see --list.")
@click.option("--file", metavar="FILE", help="A file that holds a SPARQL query.")
@click.option("-q", "--query", "sparql_text", metavar="SPARQL", help="A query. Usual prefixes are declared.")
@click.option("--list", "list_queries", is_flag=True, help="List the stock queries.")
@click.option("--print", "print_name", metavar="NAME", help="Print a stock query, to adapt or run elsewhere.")
@click.option("--run", metavar="ID", help="Only this run.")
@click.option("--op", metavar="NAME", help="Only runs of this Op.")
@click.option("--since", metavar="DATE", help="Only runs that started on or after this date or time.")
@click.option("--until", metavar="DATE", help="Only runs that started on or before this date or time.")
@click.option("--as-of", metavar="DATE", help="The time for overdue and past-retention.  [default: now]")
@click.option("--endpoint", metavar="URL", help="Query this SPARQL endpoint instead of PATH.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    default=sparql.DEFAULT_TIMEOUT_SECONDS,
    show_default=True,
    help="Time limit.",
)
@click.option("--index/--no-index", default=None, help="Use the index.  [default: above 1 MiB of Tracks]")
@options.pins
@options.make_format_option("csv", "turtle")
def query(
    paths: tuple[str, ...],
    sparql_text: str | None,
    list_queries: bool,
    print_name: str | None,
    output_format: str,
    pins: tuple[str, ...],
    **query_options: Any,
) -> None:
    """Run a stock query, or your own SPARQL, on Tracks. It verifies them first only if --policy is given.

    \b
    Examples:
      vfr query tracks/ --name why-fired --since 2026-11-01
      vfr query tracks/ -q 'SELECT ?gate { ?decision vfr:gate ?gate }'
    """
    if list_queries:
        _print_stock_queries(output_format)
        return
    if print_name:
        print_document(get_stock_query(print_name).sparql)
        return
    exit_unless_verified(paths, pins)
    with show_progress("Loaded"), warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", UserWarning)
        result = sparql.query(paths, sparql_text, skip_broken=True, **query_options)
    for warning in caught_warnings:
        print_stderr(f"warning: {warning.message}")
    _print_result(result, output_format)
    exit_if_skipped(result.skipped)


def exit_unless_verified(paths: tuple[str, ...], pins: tuple[str, ...]) -> None:
    """Verify the Tracks if a policy is pinned, and exit as `verify` does if they fail."""
    if not pins:
        return
    with show_progress("Checked"):
        result = verify(paths, policy=pins)
    for finding in result.findings:
        print_stderr(finding)
    print_summary(result, print_stderr)
    if not result:
        sys.exit(result.exit_code())


def exit_if_skipped(skipped: Mapping[str, str]) -> None:
    """Print the files that could not be read, and exit 1 if there are any."""
    for file, error_message in skipped.items():
        print_stderr(f"{file}: {error_message}")
    if skipped:
        print_stderr(f"This leaves out {format_count(len(skipped), 'file')}.")
        sys.exit(1)


def _print_stock_queries(output_format: str) -> None:
    stock = stock_queries().values()
    if output_format == "json":
        print_json([serialize_stock_query(query) for query in stock])
    else:
        print_table(["name", "answers"], [(stock_query.name, stock_query.summary) for stock_query in stock])


def _print_result(result: QueryResult, output_format: str) -> None:
    if output_format == ("csv" if result.json is None else "turtle"):
        raise InputError("csv is for SELECT and ASK, and turtle for CONSTRUCT and DESCRIBE")
    names = result.variables
    if result.turtle is not None and output_format == "json":
        graph = serialize(parse(result.turtle, RdfFormat.TURTLE), format=RdfFormat.JSON_LD)
        print_json(json.loads(graph or b"[]"))
    elif result.turtle is not None:
        print_document(result.turtle)
    elif output_format == "json":
        click.echo(json.dumps(result.json))
    elif result.boolean is not None:
        print_line(json.dumps(result.boolean))
    elif output_format == "csv":
        table = io.StringIO()
        csv.writer(table).writerows(
            [names, *([_format_csv_cell(row.get(name)) for name in names] for row in result.bindings)]
        )
        print_document(table.getvalue())
    else:
        print_table(names, ([format_term(row.get(name)) for name in names] for row in result.bindings))
        print_stderr(format_count(len(result), "row"))


def _format_csv_cell(term: dict[str, Any] | None) -> str:
    """Format `term` as a CSV cell. Text that a spreadsheet would run as a formula gets a leading quote."""
    cell = "\n".join(map(escape_unprintable, format_term(term).replace("\r\n", "\n").split("\n")))
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and isinstance(convert_term(term), str)
    return f"'{cell}" if is_formula else cell
