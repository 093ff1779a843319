"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

lazy from vfr.verification.cluster import cluster

paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
pins = click.option(
    "--policy",
    "pins",
    metavar="FILE",
    multiple=True,
    help="Pin a policy: a Track under another fails. Repeatable.",
)
reviewers = click.option(
    "--reviewers", metavar="FILE", help="Pin a roster: a review that it does not authorize fails."
)
known = click.option("--known", metavar="FILE", help="Acknowledged breaches, listed by digest and rule.")
strict = click.option("--strict", is_flag=True, help="Exit 3 if anything is listed as not checked.")


def combine_options[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several click options into one decorator."""

    def apply_options(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_options


checkpoint = combine_options(
    click.option("--checkpoint", metavar="FILE", help="The ledger must extend this signed checkpoint."),
    click.option("--key", metavar="FILE", help="Your own copy of the signer's public key."),
)


def make_format_option[F: Callable[..., Any]](*extra_formats: str) -> Callable[[F], F]:
    """Return the --format option, with the choices text, json and `extra_formats`."""
    choices = click.Choice(["text", "json", *extra_formats])
    return click.option("--format", "output_format", type=choices, default="text", show_default=True)


def _connect_cluster(context: click.Context, _: click.Parameter, address: str | None) -> None:
    if address is not None:
        context.with_resource(cluster(address))


scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    expose_value=False,
    callback=_connect_cluster,
    help="Do the work on this Dask scheduler's workers, not on the local cores.",
)
