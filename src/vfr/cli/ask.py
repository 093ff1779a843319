"""The `ask`, `advise` and `cases` commands."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from vfr.cli import options
from vfr.cli.output import print_document, print_json, print_line, print_stderr, show_progress
from vfr.cli.record_output import destination_options, record_and_exit, resolve_output_path
from vfr.core.errors import InputError
from vfr.core.text import format_count, format_omitted_count
from vfr.files.create import create_file, has_data, make_file_exists_error
from vfr.panel import advice as ruleset_advice
from vfr.panel.batch import PanelBatch
from vfr.panel.caller import run_blocking
from vfr.panel.cases import generate_cases
from vfr.recording.draft import Draft
lazy from vfr.cli.json_output.listings import serialize_cases

_MAX_PRINTED_REPLIES = 10
_panel_option = click.option("--panel", metavar="FILE", required=True, help="The seats, and their endpoints.")


@click.command()
@click.argument("case")
@click.option("--policy", metavar="FILE", required=True, help="The policy in force.")
@_panel_option
@click.option("--id", metavar="ID", help="The run's id, by which an interrupted run is resumed.")
@click.option("--advice", metavar="FILE", help="Record this result of `vfr advise` beside the findings.")
@click.option("--embed", metavar="MODEL", help="A sentence model, for the vectors that readers need.")
@destination_options
def ask(
    case: str,
    policy: str,
    panel: str,
    id: str | None,
    advice: str | None,
    embed: str | None,
    **record_options: Any,
) -> None:
    """Put a case to a panel of live models, and record the run. CASE is JSON, YAML or JSON Lines.

    A case is a run whose panel readings say what to ask. Every call is cited in the Track, and one that
    fails never authorises. Exits as `record` does. After an interruption, rerun the same command.

    \b
    Example:
      vfr ask case.yaml --policy policy.yaml --panel panel.yaml --ledger ledger
    """
    cases = Draft.from_runs(case)
    if len(cases) > 1 and id:
        raise InputError("contains several cases, so it cannot be used with --id", case)
    ledger = record_options["ledger"]
    to = resolve_output_path(record_options["output"], ledger, len(cases))
    is_batch = bool(cases[0].document.line)
    with show_progress("Calls made:"):
        batch = PanelBatch(
            cases,
            many=is_batch,
            id=id,
            policy=policy,
            panel=panel,
            to=to,
            ledger=ledger,
            advice=advice,
            embed=embed,
        )
        _print_resume_hints(batch)
        run_blocking(batch.send_calls)
    if len(cases) > 1:  # a single run is explained in full
        _print_unusable_replies(batch)
    try:
        record_and_exit(batch.build_drafts(), batch.policy, many=is_batch, **record_options)
    except SystemExit as system_exit:
        sys.stdout.flush()  # keep the journals if the Track cannot be written to stdout
        batch.discard_journals(all_recorded=system_exit.code != 2)
        raise


def _print_resume_hints(batch: PanelBatch) -> None:
    runs = batch.runs.values()
    if completed_count := sum(
        bool(call.ended) for run in runs for calls in run.calls.values() for call in calls
    ):
        print_stderr(f"Resuming: {format_count(completed_count, 'call')} made before will not be made again.")
    if generated_ids := [run.id for run in runs if not run.has_explicit_id]:
        hint = f"add --id {generated_ids[0]}" if len(runs) == 1 else "each case needs an id beforehand"
        print_stderr(f"To resume if this is interrupted, {hint}.")


def _print_unusable_replies(batch: PanelBatch) -> None:
    lines = [
        f"{run.id}: {line}" for run in batch.runs.values() for line in run.list_unusable_replies(batch.policy)
    ]
    for line in lines[:_MAX_PRINTED_REPLIES]:
        print_stderr(line)
    if len(lines) > _MAX_PRINTED_REPLIES:
        print_stderr(f"{format_omitted_count(len(lines) - _MAX_PRINTED_REPLIES)} calls gave no answer")


@click.command()
@click.argument("rules")
@_panel_option
@click.option("--seat", "seats", metavar="NAME", multiple=True, help="Ask only this seat. Repeatable.")
@click.option("-o", "--output", metavar="FILE", help="Save the advice and its calls, for `ask --advice`.")
@options.make_format_option()
def advise(rules: str, panel: str, seats: tuple[str, ...], output: str | None, output_format: str) -> None:
    """Ask a model for the defects of a ruleset. RULES is a case with a ruleset, or a text file.

    The result is advice, and authorises nothing. Exits 3 if a seat gave no usable reply.

    \b
    Example:
      vfr advise case.yaml --panel panel.yaml --seat first -o advice.json
    """
    if output and has_data(Path(output)):
        raise make_file_exists_error(output)
    with show_progress("Calls made:"):
        advice = ruleset_advice.advise(rules, panel=panel, seats=seats)
    if output_format == "json":
        print_json(advice.as_json())
    else:
        for defect in advice.defects:
            print_line(f"{defect.severity}: {defect.kind.replace('_', ' ')} ({defect.seat})")
            print_line(f"  words: {defect.words}" + ("" if defect.words_found else " (not in the text)"))
            print_line(f"  problem: {defect.problem}")
            print_line(f"  fix: {defect.fix}")
        usable_count = len(advice.calls) - len(advice.unusable_replies)
        defects, seat_count = (
            format_count(len(advice.defects), "defect"),
            format_count(len(advice.calls), "seat"),
        )
        print_line(
            f"{defects} from the {usable_count} of {seat_count} that answered."
            " This is advice, and authorises nothing."
        )
    for line in advice.unusable_replies:
        print_stderr(line)
    if output:
        create_file(Path(output), f"{json.dumps(advice.as_json(), indent=2)}\n".encode())
    sys.exit(3 if advice.unusable_replies else 0)


@click.command()
@click.option("--count", "case_count", type=int, default=30, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--variable", metavar="NAME", default="ruling", show_default=True, help="The findings variable."
)
@click.option("-o", "--output", metavar="FILE", help="Write the cases to this file, not to stdout.")
@click.option("--truth", metavar="CSV", help="Write the right verdicts here, for `vfr calibrate`.")
@options.make_format_option()
def cases(
    case_count: int, seed: int, variable: str, output: str | None, truth: str | None, output_format: str
) -> None:
    """Generate made-up cases whose right verdict is known, as JSON Lines for `vfr ask`.

    With --format json, it prints the cases with their verdicts, as one document.

    \b
    Example:
      vfr cases --count 60 -o cases.jsonl --truth truth.csv
    """
    generated_cases = list(generate_cases(case_count, seed=seed, variable=variable))
    lines = "".join(f"{json.dumps(case.run)}\n" for case in generated_cases)
    rows = (
        f"{case.run['id']},{str(case.should_proceed).lower()},{case.verdict}\n" for case in generated_cases
    )
    if output:
        create_file(Path(output), lines.encode())
    if truth:
        create_file(Path(truth), "".join(["run,should_proceed,verdict\n", *rows]).encode())
    if output_format == "json":
        print_json(serialize_cases(generated_cases))
    elif not output:
        print_document(lines)
