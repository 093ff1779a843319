"""`vfr keygen`, `vfr checkpoint` and `vfr proof`."""

import click

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, show_progress
from vfr.cli.reviews import report_ledger_errors
from vfr.core.text import format_count
from vfr.ledger import checkpoint as checkpoints
from vfr.recording.ledger import Ledger
lazy from vfr.cli.json_output.ledger import serialize_checkpoint, serialize_key_pair, serialize_proof


@click.command()
@click.argument("name")
@click.option(
    "--origin", metavar="TEXT", help="The key's name, which for checkpoints is the ledger's.  [default: NAME]"
)
@options.make_format_option()
def keygen(name: str, origin: str | None, output_format: str) -> None:
    """Write NAME.key, which only you can read, and NAME.pub for a roster or an auditor. Neither is replaced.

    \b
    Examples:
      vfr keygen reviewer-7
      vfr keygen audit --origin example.org/invoices
    """
    private, public = checkpoints.keygen(name, origin=origin)
    if output_format == "json":
        print_json(serialize_key_pair(private, public))
    else:
        print_line(private)
        print_line(public)
        print_stderr(f"Whoever reads {private} can sign as you, so hand out only {public}.")


@click.command()
@click.argument("ledger")
@click.option("--key", metavar="FILE", required=True, help="The private key, from `vfr keygen`.")
@options.make_format_option()
def checkpoint(ledger: str, key: str, output_format: str) -> None:
    """Print a ledger's size and root hash, signed.

    Exits 1 if its files and its index disagree, or it does not extend what the key last signed.

    \b
    Example:
      vfr checkpoint ledger --key audit.key > monday.txt
    """
    with report_ledger_errors(output_format), show_progress("Hashed"):
        note = Ledger(ledger).checkpoint(key)
    if output_format == "json":
        print_json(serialize_checkpoint(note))
    else:
        print_document(note)


@click.command()
@click.argument("ledger")
@click.argument("run_id")
@click.option("--checkpoint", metavar="FILE", required=True, help="A signed checkpoint that covers the run.")
@click.option("-o", "--output", metavar="DIR", required=True, help="A new or empty directory.")
@options.make_format_option()
def proof(ledger: str, run_id: str, checkpoint: str, output: str, output_format: str) -> None:
    """Write one run with the proof that it is under a checkpoint, and nothing of the other runs.

    \b
    Example:
      vfr proof ledger batch-17 --checkpoint monday.txt -o proof
    """
    with report_ledger_errors(output_format):
        written_proof = Ledger(ledger).proof(run_id, checkpoint=checkpoint, to=output)
    if output_format == "json":
        print_json(serialize_proof(written_proof))
    else:
        print_line(written_proof.directory)
        later_count, revisions = written_proof.later_count, format_count(written_proof.revisions, "revision")
        later_note = f", and lacks {later_count:,} that came after the checkpoint" if later_count else ""
        print_stderr(f"The proof has {revisions}{later_note}. Check it with vfr verify --key.")
