"""Commands that output static files: the starter project, the JSON Schemas and the shapes."""

from pathlib import Path

import click

from vfr.cli.output import print_document, print_json, print_line
from vfr.core.errors import StorageError
from vfr.files.create import create_file
from vfr.files.urls import require_path
from vfr.policy import Policy
from vfr.run import Run
from vfr.verification import shapes as all_shapes
lazy from vfr.recording.ledger import Ledger


@click.command()
@click.argument("directory", type=click.Path(path_type=Path), required=False)
@click.option(
    "--ledger", metavar="DIR|URL", help="Start an empty ledger here. Alone, it writes nothing else."
)
def init(directory: Path | None, ledger: str | None) -> None:
    """Write two starter policies, and a made-up run for each, into DIRECTORY.

    refund-policy.yaml gates a JSON output. policy.yaml gates readings that the pipeline supplies.

    \b
    Examples:
      vfr init
      vfr init --ledger ledger
    """
    if ledger is not None:
        print_line(f"{Ledger(ledger).create().store.name} is a ledger.")
        if directory is None:
            return
    require_path(directory := directory or Path())
    starter_files = {
        directory / file.name: file.read_bytes() for file in (Path(__file__).parent / "starter").iterdir()
    }
    if conflicting_paths := [
        path for path, data in starter_files.items() if path.exists() and path.read_bytes() != data
    ]:
        raise StorageError(
            f"{min(conflicting_paths)}: already exists, and is never replaced: name another directory"
        )
    for path, data in starter_files.items():
        create_file(path, data)
    policy, run = directory / "refund-policy.yaml", directory / "refund-run.json"
    print_line(f"Wrote {policy} and {run}, for a JSON output.")
    print_line(f"Wrote {directory / 'policy.yaml'} and {directory / 'run.json'}, for any other output. Next:")
    print_line(f"  vfr record {run} --policy {policy} -o tracks/")
    print_line(f"  vfr verify tracks/ --policy {policy}")


@click.command()
@click.argument("kind", type=click.Choice(["policy", "run"]), required=False)
@click.option("--format", type=click.Choice(["json"]), expose_value=False, hidden=True)
def schema(kind: str | None) -> None:
    """Print the JSON Schema of a policy or of a run. With neither named, print both.

    \b
    Example:
      vfr schema run > run.schema.json
    """
    policy_schema = Policy.model_json_schema()
    definitions = {**policy_schema.pop("$defs"), "Policy": policy_schema}
    policy_reference = {"$ref": "#/$defs/Policy"}
    wrapper_schema = {
        "type": "object",
        "properties": {"op": policy_reference},
        "required": ["op"],
        "additionalProperties": False,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {
        "policy": {
            **dialect,
            "title": "Policy",
            "anyOf": [wrapper_schema, policy_reference],
            "$defs": definitions,
        },
        "run": {**dialect, **Run.model_json_schema()},
    }
    print_json(schemas[kind] if kind else schemas)


@click.command()
def shapes() -> None:
    """Print the SHACL shapes, with the bound metric ids, as one file for any engine.

    \b
    Example:
      vfr shapes > shapes.ttl
    """
    print_document(all_shapes.shapes())
