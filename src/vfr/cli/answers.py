"""Options that control how an answers file is imported."""

from collections.abc import Callable
from dataclasses import fields
from decimal import Decimal
from functools import wraps
from typing import Any, get_args

import click

from vfr.cli import options
from vfr.core.formatting import format_truncated
from vfr.importers import AnswersFile
from vfr.importers.options import Blank
from vfr.importers.raw import as_score
from vfr.importers.registry import IMPORTERS


def _parse_checkers(_context: click.Context, _option: click.Parameter, text: str | None) -> str | tuple[()]:
    # Not split here: only the importer knows which commas are part of a checker's name.
    return () if text is None else text


def _parse_cutoffs(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Decimal]:
    cutoffs: dict[str, Decimal] = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.rpartition("="))
        if not name or (cutoff := as_score(value)) is None:
            raise click.BadParameter(
                f"{format_truncated(pair)} is not a checker and a number, as in judge=0.5."
            )
        if name in cutoffs:
            raise click.BadParameter(f"{format_truncated(name)} has two cut-offs.")
        cutoffs[name] = cutoff
    return cutoffs


import_options = options.combine_options(
    click.option(
        "--answers",
        "path",
        metavar="FILE",
        help="Checkers' answers: a table, or a log of an eval tool.",
    ),
    click.option(
        "--from",
        "importer",
        type=click.Choice(IMPORTERS),
        help="The file's format.  [default: detected from its content]",
    ),
    click.option(
        "--columns",
        metavar="ROLE=HEADING,...",
        help="Which column of a table is the fact, checker, answer, reason or time.",
    ),
    click.option(
        "--checkers", metavar="A,B,...", callback=_parse_checkers, help="Use only these checkers' answers."
    ),
    click.option(
        "--blank", type=click.Choice(get_args(Blank)), help="What a blank cell or a missing answer means."
    ),
    click.option(
        "--cutoff",
        "cutoffs",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_parse_cutoffs,
        help="This checker agrees where its score is at least VALUE. Must match the policy's. Repeatable.",
    ),
)
_run_options = options.combine_options(
    click.option("--variable", metavar="NAME", help="The metric variable that the answers fill."),
    click.option("--each-fact", is_flag=True, help="Make one run for each fact, with the fact as its id."),
    click.option("--id-prefix", metavar="TEXT", default="", help="Put this before each id of --each-fact."),
)


def add_answers_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the import options to `command`, which receives them as `answers`: an AnswersFile, or None."""

    @import_options
    @_run_options
    @wraps(command)
    def invoke_with_answers(**arguments: Any) -> None:
        file_options = {field.name: arguments.pop(field.name) for field in fields(AnswersFile)}
        if file_options["path"] is None and any(file_options.values()):
            raise click.UsageError("Options such as --columns, --checkers and --each-fact require --answers.")
        if file_options["id_prefix"] and not file_options["each_fact"]:
            raise click.UsageError("--id-prefix requires --each-fact.")
        command(answers=None if file_options["path"] is None else AnswersFile(**file_options), **arguments)

    return invoke_with_answers
