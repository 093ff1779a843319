"""`vfr record`."""

from typing import Any

import click

from vfr.cli.answers import add_answers_options
from vfr.cli.record_output import destination_options, record_and_exit
from vfr.files.documents import load_policy
from vfr.importers import AnswersFile
from vfr.importers.runs import build_drafts
from vfr.panel.embeddings import add_embeddings


@click.command()
@click.argument("run", required=False)
@click.option("--policy", metavar="FILE", required=True, help="The policy in force.")
@click.option("--id", metavar="ID", help="The run's id.")
@add_answers_options
@click.option("--embed", metavar="MODEL", help="Give readers' texts their vectors, with this sentence model.")
@destination_options
def record(
    run: str | None,
    policy: str,
    id: str | None,
    answers: AnswersFile | None,
    embed: str | None,
    **destination_arguments: Any,
) -> None:
    """Decide a run, and write its Track. RUN is JSON, YAML or JSON Lines, or - for stdin.

    Exits 4 if the run must wait, and 5 if it is stopped, withheld or already released.

    \b
    Examples:
      vfr record run.json --policy policy.yaml -o track.ttl
      vfr record runs.jsonl --policy policy.yaml --ledger ledger
      vfr record --answers answers.csv --each-fact --policy policy.yaml -o tracks/
    """
    if not (run or answers):
        raise click.UsageError("Give a RUN file, or --answers.")
    each_fact = bool(answers and answers.each_fact)
    if each_fact and id is not None:
        raise click.UsageError("--each-fact takes its ids from the facts: use --id-prefix, not --id.")
    parsed_policy = load_policy(policy)
    drafts = build_drafts(
        parsed_policy,
        run,
        answers,
        id,
        to=destination_arguments["output"],
        ledger=destination_arguments["ledger"],
    )
    if embed is not None:
        drafts = [add_embeddings(draft, embed) for draft in drafts]
    record_and_exit(
        drafts, parsed_policy, many=each_fact or bool(drafts[0].document.line), **destination_arguments
    )
