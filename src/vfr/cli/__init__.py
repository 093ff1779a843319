"""The `vfr` command. Each subcommand is the function of the same name in a lazily imported module."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from vfr.cli.output import discard_stream, print_error, print_stderr
from vfr.core.errors import LedgerError, VfrError
from vfr.files.urls import redact_url_passwords

# Help heading -> command -> (module, summary). Summaries are here so that `vfr --help` imports no command.
_SECTIONS = {
    "For engineers: gate a pipeline": {
        "init": ("setup", "Write a starter policy and a run, or start an empty ledger."),
        "record": ("record", "Decide a run, and write its Track."),
        "ask": ("ask", "Put a case to a panel of live models, and record the run."),
        "status": ("reviews", "Check whether a run could be released now."),
        "release": ("reviews", "Check an output, and acquire the exclusive right to send it."),
        "close": ("reviews", "Record what really happened to a run's output."),
        "schema": ("setup", "Print the JSON Schemas of policies and runs."),
    },
    "For engineers: operate a ledger": {
        "checkpoint": ("checkpoint", "Sign a ledger's state."),
        "copy": ("copy", "Copy or move a ledger, between directories and databases."),
        "serve": ("serve", "Serve a ledger to pipelines, reviewers and auditors."),
        "people": ("people", "Invite and remove the service's reviewers and auditors."),
        "tokens": ("people", "Create and revoke the service's tokens for pipelines."),
        "roster": ("people", "Print who held which key and role in the service."),
        "erase": ("erase", "Delete the text of runs, and keep the ledger checkable."),
        "proof": ("checkpoint", "Prove one run without showing the others."),
    },
    "For policy designers": {
        "policy": ("policy", "Check a policy."),
        "metrics": ("metrics", "List, compare and prove the metrics."),
        "sweep": ("sweep", "Show how often each metric would fire a gate."),
        "replay": ("replay", "Show what another metric or policy would have decided."),
        "calibrate": ("calibrate", "Score decisions against known truth."),
        "fit": ("fit", "Fit a gate's weights and threshold to known truth."),
        "trend": ("trend", "Follow a variable over time."),
        "advise": ("ask", "Ask a model for the defects of a ruleset."),
        "cases": ("ask", "Generate cases whose right verdict is known."),
    },
    "For reviewers": {
        "pending": ("pending", "List who owes which review, and since when."),
        "show": ("show", "Explain one run's decision and history."),
        "candidate": ("reviews", "Print a run's current output, edits included."),
        "review": ("reviews", "Approve, edit or reject a run, or answer a spot check."),
        "keygen": ("checkpoint", "Generate a key pair, to sign reviews or checkpoints."),
    },
    "For auditors": {
        "verify": ("verify", "Check Tracks, and derive every value and decision again."),
        "report": ("report", "Write an audit as one HTML file."),
        "recompute": ("recompute", "Show each recorded value beside the one derived again."),
        "query": ("query", "Run a stock query, or your own SPARQL, on Tracks."),
        "export": ("export", "Write Tracks as one file for a triple store."),
        "shapes": ("setup", "Print the SHACL shapes, for any engine."),
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, (module, _) in section.items()}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"vfr.cli.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, remaining_args = super().resolve_command(ctx, args)
        if command:
            _reject_repeated_options(command, click.Context(command, ctx, name), remaining_args)
        return name, command, remaining_args

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, section in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_on_errors(ctx):  # --help and --version print here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_on_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _exit_on_errors(ctx: click.Context) -> Iterator[None]:
    # click would exit 1 on KeyboardInterrupt and OSError, but 1 means that a check failed.
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except VfrError as error:
        print_error(error)
        ctx.exit(1 if isinstance(error, LedgerError) else 2)
    except click.UsageError as error:  # its message can echo an extra argument, such as a ledger URL
        message = redact_url_passwords(error.format_message())
        raise error if message == error.format_message() else click.UsageError(message, error.ctx) from None
    except KeyboardInterrupt:
        print_stderr("interrupted")
        ctx.exit(130)
    except OSError as error:
        discard_stream(sys.stdout)
        if isinstance(error, BrokenPipeError):
            ctx.exit(141)
        print_stderr(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        ctx.exit(2)


def _reject_repeated_options(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Raise UsageError for a repeated option. click keeps the last value, which could clear a run."""
    parsed_options = command.make_parser(ctx).parse_args(list(args))[2]
    for option in command.params:
        if parsed_options.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
            raise click.UsageError(f"{option.opts[-1]} can be given only once.", ctx)


@click.group("vfr", cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vfr")
def main() -> None:
    """Hold an AI pipeline's output until its policy is met, and keep a record that anyone can check.

    Each run is recorded as an RDF file, a Track, from which its decision can be derived again.
    Start with `vfr init`. Each command has its own --help, with an example.

    \b
    Exit status: 0 passed, 1 a check failed, 2 bad input, 3 could not be checked,
    4 the run must wait for a review, 5 the run must stop.
    """
