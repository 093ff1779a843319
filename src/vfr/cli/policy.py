"""`vfr policy check`."""

import sys

import click

from vfr.analysis.metrics.gates import find_gate_warnings
from vfr.analysis.output_warnings import find_output_warnings
from vfr.cli import options
from vfr.cli.output import print_json, print_line, print_table
from vfr.core.text import format_count
from vfr.files.documents import load_policy
lazy from vfr.cli.json_output.policy import serialize_policy_check


@click.group()
def policy() -> None:
    """Work with policies.

    \b
    Example:
      vfr policy check policy.yaml
    """


@policy.command()
@click.argument("file")
@click.option("--checkers", type=int, help="The ensemble size of metric variables that list no checkers.")
@click.option("--strict", is_flag=True, help="Exit 1 if there is a warning.")
@options.make_format_option()
def check(file: str, checkers: int | None, strict: bool, output_format: str) -> None:
    """Load a policy, type-check its conditions, and list its gates.

    Warns of a gate that can never fire, can fire only through abstention, or stays quiet when every checker
    disagrees. Also warns of a gate that stops every edit, and of a `from` or a `survives_edit` that
    conflicts with `output_schema`.

    \b
    Example:
      vfr policy check policy.yaml
    """
    parsed_policy = load_policy(file)
    warnings = find_gate_warnings(parsed_policy, checkers=checkers) + find_output_warnings(parsed_policy)
    if output_format == "json":
        print_json(serialize_policy_check(parsed_policy, warnings))
    else:
        variables = format_count(len(parsed_policy.variables), "variable")
        gates = format_count(len(parsed_policy.gates), "gate")
        print_line(f"{parsed_policy.name} is valid: {variables}, {gates}.")
        print_table(("gate", "if", "then"), [(gate.id, gate.when, gate.then) for gate in parsed_policy.gates])
        for warning in warnings:
            print_line(f"warning: {warning.message}")
    sys.exit(int(strict and bool(warnings)))
