"""The service's access control commands: `people`, `tokens` and `roster`."""

import click

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, print_table
from vfr.core.origins import DEFAULT_URL, as_origin
from vfr.core.text import format_count
from vfr.ledger.note import PublicKey
from vfr.service import limits
from vfr.service.state import open_database
from vfr.service.state.copy import copy_access
from vfr.service.state.database import StateDatabase
from vfr.service.state.origins import list_origins
from vfr.service.state.people import People, format_invitation_link
from vfr.service.state.tokens import Tokens
lazy from vfr.cli.json_output.ledger import serialize_people, serialize_tokens
lazy from vfr.cli.json_output.values import format_timestamp

_ledger_argument = click.argument("ledger")
_person_arguments = options.combine_options(_ledger_argument, click.argument("id"))
_url_option = click.option("--url", metavar="URL", help="The service's public URL.  [default: its last one]")


@click.group()
def people() -> None:
    """Invite, change, list and remove the service's reviewers and auditors. A change takes effect at once.

    \b
    Examples:
      vfr people invite ledger reviewer-7 --role finance
      vfr people remove ledger reviewer-7
    """


@people.command()
@_person_arguments
@click.option("--role", "roles", metavar="ROLE", multiple=True, help="A role that they hold. Repeatable.")
@click.option("--auditor", is_flag=True, help="They read every run, and review none.")
@_url_option
def invite(ledger: str, id: str, roles: tuple[str, ...], auditor: bool, url: str | None) -> None:
    """Print a one-time link by which a person joins, or adds another passkey.

    \b
    Example:
      vfr people invite ledger reviewer-7 --role finance
    """
    database = open_database(ledger)
    origin = _resolve_origin(database, url)
    _print_invitation(
        origin,
        People(database).invite_person(id, roles=roles or None, kind="auditor" if auditor else "reviewer"),
    )


@people.command()
@_person_arguments
@_url_option
def reset(ledger: str, id: str, url: str | None) -> None:
    """Revoke a person's passkeys and sessions, and print a link by which they register a new passkey."""
    database = open_database(ledger)
    _print_invitation(_resolve_origin(database, url), People(database).reset_passkeys(id))


@people.command("roles")
@_person_arguments
@click.argument("roles", metavar="[ROLE]...", nargs=-1)
def set_roles(ledger: str, id: str, roles: tuple[str, ...]) -> None:
    """Replace a reviewer's roles."""
    person = People(open_database(ledger)).set_roles(id, roles)
    print_stderr(f"{person.id} now has {', '.join(person.roles) or 'no roles'}.")


@people.command("key")
@_person_arguments
@click.argument("file", required=False)
@click.option("--none", is_flag=True, help="Revoke their current key.")
def set_key(ledger: str, id: str, file: str | None, none: bool) -> None:
    """Give a reviewer the public key in FILE, from `vfr keygen`, to sign with at the terminal."""
    if none == (file is not None):
        raise click.UsageError("Give one of FILE and --none.")
    key = None if file is None else str(PublicKey.read(file))
    person = People(open_database(ledger)).set_terminal_key(id, key)
    print_stderr(f"{person.id} now has {format_count(len(person.keys), 'key')}, passkeys included.")


@people.command()
@_person_arguments
def remove(ledger: str, id: str) -> None:
    """Revoke a person's access. The reviews that they have given still count, and still verify."""
    People(open_database(ledger)).remove_person(id)
    print_stderr(f"Removed {id}.")


@people.command("copy")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy_people(source: str, target: str) -> None:
    """Copy the roster, passkeys and tokens to a ledger that has none, as after `vfr copy --move`."""
    copy_access(open_database(source), open_database(target))
    print_stderr("Copied. Passkeys go on working under the same host name, and people sign in again.")


@people.command("list")
@_ledger_argument
@options.make_format_option()
def list_people(ledger: str, output_format: str) -> None:
    """List the reviewers and auditors. One with no passkey is yet to join."""
    directory = People(open_database(ledger, read_only=True))
    rows = [(person, len(directory.list_passkeys(person))) for person in directory.list_people()]
    if output_format == "json":
        return print_json(serialize_people(rows))
    cells = (
        (person.id, person.kind, ", ".join(person.roles), passkey_count, len(person.keys) - passkey_count)
        for person, passkey_count in rows
    )
    return print_table(("id", "kind", "roles", "passkeys", "other keys"), cells)


@click.group()
def tokens() -> None:
    """Create, list and revoke the tokens with which pipelines call the service.

    \b
    Examples:
      vfr tokens create ledger billing
      vfr tokens revoke ledger billing
    """


@tokens.command()
@_ledger_argument
@click.argument("name")
@click.option("--op", "ops", metavar="OP", multiple=True, help="Limit it to this Op's runs. Repeatable.")
def create(ledger: str, name: str, ops: tuple[str, ...]) -> None:
    """Print a new token. Only its digest is kept, so it cannot be shown again.

    \b
    Example:
      vfr tokens create ledger billing --op refunds
    """
    print_line(Tokens(open_database(ledger)).create_token(name, ops))


@tokens.command("list")
@_ledger_argument
@options.make_format_option()
def list_tokens(ledger: str, output_format: str) -> None:
    """List the tokens, by name."""
    rows = Tokens(open_database(ledger, read_only=True)).list_tokens()
    if output_format == "json":
        return print_json(serialize_tokens(rows))
    cells = ((token.name, ", ".join(token.ops) or "all", format_timestamp(token.created)) for token in rows)
    return print_table(("name", "ops", "created"), cells)


@tokens.command()
@_ledger_argument
@click.argument("name")
def revoke(ledger: str, name: str) -> None:
    """Revoke a token."""
    Tokens(open_database(ledger)).revoke_token(name)
    print_stderr(f"Revoked {name}.")


@click.command()
@_ledger_argument
def roster(ledger: str) -> None:
    """Print who held which key and role in the service, and when, for `vfr verify --reviewers`.

    \b
    Example:
      vfr roster ledger > reviewers.yaml
    """
    print_document(People(open_database(ledger, read_only=True)).format_roster_yaml())


def _resolve_origin(database: StateDatabase, url: str | None) -> str:
    return as_origin(url or [DEFAULT_URL, *list_origins(database)][-1])


def _print_invitation(origin: str, secret: str) -> None:
    print_line(format_invitation_link(origin, secret))
    days = format_count(limits.INVITATION_TTL_SECONDS // 86400, "day")
    print_stderr(
        f"Whoever opens this link within {days} can join as that person, once: send it to them alone."
    )
