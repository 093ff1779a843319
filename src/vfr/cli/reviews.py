"""The commands that act on the runs of a ledger."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from vfr.cli import exit_codes, options
from vfr.cli.output import print_document, print_json, print_line, print_stderr
from vfr.cli.record_output import RELEASE_REQUIRED_MESSAGE, describe_candidate, describe_state
from vfr.core.errors import InputError, LedgerError, RunErasedError
from vfr.core.formatting import format_truncated
from vfr.files.text import read_text
from vfr.recording.backend import open_backend
from vfr.recording.ledger import Ledger
from vfr.recording.outputs import describe_output_file
from vfr.recording.recorded import Recorded
from vfr.recording.status import Status
from vfr.run import Artifact
from vfr.track import Track
from vfr.track.stage import Stage
lazy from vfr.cli.json_output.runs import (
    serialize_erased_status,
    serialize_integrity_failure,
    serialize_status,
)

_ledger_argument = click.argument("ledger")
_run_id_argument = click.argument("run_id")
_at_option = click.option("--at", metavar="TIME", help="When, in ISO 8601 with a time zone.  [default: now]")


def _make_output_option[F: Callable[..., Any]](help: str) -> Callable[[F], F]:
    return click.option("--output", type=click.Path(exists=True, dir_okay=False, path_type=Path), help=help)


@click.command()
@_ledger_argument
@_run_id_argument
@options.pins
@options.reviewers
@options.make_format_option()
def status(
    ledger: str, run_id: str, pins: tuple[str, ...], reviewers: str | None, output_format: str
) -> None:
    """Check whether a run could be released now. It is read-only: publish on `vfr release`.

    Exits 0 if it could, 4 if it must wait, 5 if it is stopped, released or closed, 1 if it broke a rule
    or fails its integrity check, and 3 if it needs signed reviews and no roster is pinned.

    \b
    Example:
      vfr status ledger batch-17
    """
    with report_ledger_errors(output_format, is_status_check=True):
        _print_status_and_exit(Ledger(ledger).status(run_id, policy=pins, reviewers=reviewers), output_format)


@click.command()
@_ledger_argument
@_run_id_argument
@_make_output_option("What you are about to send. It must equal the candidate, in canonical form if JSON.")
@options.pins
@options.reviewers
@options.make_format_option()
def release(
    ledger: str,
    run_id: str,
    output: Path | None,
    pins: tuple[str, ...],
    reviewers: str | None,
    output_format: str,
) -> None:
    """Check that an output may go out, and record that you alone may send it.

    Exits 0 at most once for a run. Exits 1 if the output is not the candidate or the run broke a rule, 3 if
    there is no candidate digest to compare or no roster for its signed reviews, 4 if it must wait, and 5 if
    it is stopped, released or closed.

    \b
    Example:
      vfr release ledger batch-17 --output summary.txt && publish summary.txt
    """
    with report_ledger_errors(output_format, is_status_check=True):
        _print_status_and_exit(
            Ledger(ledger).release(run_id, output=_build_artifact(output), policy=pins, reviewers=reviewers),
            output_format,
        )


@click.command()
@_ledger_argument
@_run_id_argument
@click.option("--original", is_flag=True, help="Print the pipeline's own output, as a spot check is of that.")
def candidate(ledger: str, run_id: str, original: bool) -> None:
    """Print the text that would go out: the run's own or, if a reviewer has edited that, the edit.

    JSON is printed in canonical form. A file or a pipe gets the exact bytes.
    A terminal is shown control characters as escapes.

    \b
    Example:
      vfr candidate ledger batch-17 > summary.txt
    """
    with report_ledger_errors("text"):
        result = open_backend(ledger).get_candidate(run_id)
    output = result.original_output if original else result.output
    if result.is_erased:
        raise InputError(f"the run {format_truncated(run_id)} was erased, and its output with it")
    if output is None or output.text is None:
        raise InputError(f"the run {format_truncated(run_id)} was recorded without its output's `text`")
    if sys.stdout.isatty():
        for line in output.text.split("\n"):
            print_line(line)
    else:
        print_document(output.text)


@click.command()
@_ledger_argument
@_run_id_argument
@click.option("--gate", "gates", metavar="ID", multiple=True, help="What was reviewed. Repeatable.")
@click.option("--spot-check", is_flag=True, help="Answer the run's spot check instead of a gate.")
@click.option("--by", metavar="WHO", required=True, help="The reviewer. Without --key, it is only a claim.")
@click.option("--approve", is_flag=True, help="The output may go out, as far as this gate goes.")
@click.option("--reject", is_flag=True, help="It may not, whatever other reviews say.")
@click.option("--rationale", metavar="TEXT", required=True, help="Why.")
@click.option("--role", metavar="ROLE", help="The reviewer's role.")
@click.option("--edit", metavar="FILE", help="Approve this text or JSON instead. The gates decide it again.")
@_make_output_option("The output that you read. An approval needs it once someone has edited the output.")
@click.option("--key", metavar="FILE", help="Sign with this private key, from `vfr keygen`.")
@click.option("--reviewers", metavar="FILE", help="Refuse a review that this roster does not authorize.")
@click.option("--software", is_flag=True, default=None, help="The reviewer is not a person.")
@click.option("--on-behalf-of", metavar="WHO", help="Who answers for the reviewer. Software needs it.")
@_at_option
@options.make_format_option()
def review(
    ledger: str,
    run_id: str,
    gates: tuple[str, ...],
    spot_check: bool,
    approve: bool,
    reject: bool,
    output_format: str,
    **fields: Any,
) -> None:
    """Approve, edit or reject a run's output, or answer its spot check. It goes out only on `vfr release`.

    \b
    Examples:
      vfr review ledger batch-17 --gate GATE-02 --by reviewer-7 --approve --rationale "The goods arrived."
      vfr review ledger batch-17 --spot-check --by reviewer-7 --reject --rationale "The sum is wrong."
    """
    if approve == reject:
        raise click.UsageError("Give one of --approve and --reject.")
    if spot_check == bool(gates):
        raise click.UsageError("Give one of --gate and --spot-check.")
    arguments = {name: value for name, value in fields.items() if value is not None}
    for name in ("edit", "output", "software", "on_behalf_of", "at"):
        if spot_check and name in arguments:
            raise click.UsageError(f"--{name.replace('_', '-')} cannot be used with --spot-check.")
    if "edit" in arguments:
        arguments["edit"] = read_text(arguments["edit"])
    if "output" in arguments:
        arguments["output"] = _build_artifact(arguments["output"])
    with report_ledger_errors(output_format):
        if spot_check:
            track = Ledger(ledger).spot_check(run_id, approved=approve, **arguments)
        else:
            track = Ledger(ledger).review(run_id, gates, approved=approve, **arguments)
    if spot_check:
        print_stderr("The spot check is recorded. It changes no clearance.")
    elif track.release:
        print_stderr(
            "The review is recorded as late: the run had been released, and its output may have gone out."
        )
    _print_revision_and_exit(track, output_format)


@click.command()
@_ledger_argument
@_run_id_argument
@click.option("--executed", is_flag=True, help="The output went out.")
@click.option("--no-op", is_flag=True, help="Nothing went out.")
@_make_output_option("What went out or was withheld. Its name and digest are kept.")
@click.option("--reason", metavar="TEXT", help="Why. With --no-op, it lets outstanding obligations lapse.")
@_at_option
@options.make_format_option()
def close(
    ledger: str,
    run_id: str,
    executed: bool,
    no_op: bool,
    output: Path | None,
    reason: str | None,
    at: str | None,
    output_format: str,
) -> None:
    """Record what really happened to a run's output. Exits 1 if that broke the policy.

    \b
    Example:
      vfr close ledger batch-17 --executed --output summary.txt
    """
    if executed == no_op:
        raise click.UsageError("Give one of --executed and --no-op.")
    with report_ledger_errors(output_format):
        track = Ledger(ledger).close(
            run_id, "executed" if executed else "noOp", output=_build_artifact(output), reason=reason, at=at
        )
    _print_revision_and_exit(track, output_format)


@contextmanager
def report_ledger_errors(output_format: str, *, is_status_check: bool = False) -> Iterator[None]:
    """Report a ledger that fails its integrity check as a failed check, not as bad input."""
    try:
        yield
    except RunErasedError as error:
        if not is_status_check:
            raise
        print_json(serialize_erased_status()) if output_format == "json" else print_stderr(error)
        sys.exit(exit_codes.STOP)
    except LedgerError as error:
        print_json(serialize_integrity_failure(error.finding)) if output_format == "json" else print_stderr(
            error
        )
        sys.exit(1)


def _build_artifact(output: Path | None) -> Artifact | None:
    return None if output is None else describe_output_file(output)


def _print_status_and_exit(run_status: Status, output_format: str) -> NoReturn:
    _print_run(Recorded.from_status(run_status), output_format, run_status.overtaken)
    sys.exit(exit_codes.from_status(run_status))


def _print_revision_and_exit(track: Track, output_format: str) -> NoReturn:
    _print_run(Recorded.from_track(track), output_format)
    sys.exit(exit_codes.from_findings(track.breaches))


def _print_run(run: Recorded, output_format: str, overtaken: str | None = None) -> None:
    may_go_out = run.may_go_out
    if output_format == "json":
        return print_json(serialize_status(run, overtaken))
    for finding in run.breaches:
        print_line(f"{run.id}: {finding}")
    for gate, condition, consequence, _ in run.fired:
        if gate in run.outstanding and not run.outcome:
            approval_count, required_count = run.approvals[gate]
            approvals_note = f", with {approval_count} of {required_count} approvals" * (required_count > 1)
            print_line(f"{gate} (`{condition}`) is outstanding: {consequence}{approvals_note}")
    for remark in describe_candidate(run):
        print_line(remark)
    if overtaken:
        print_line(f"{run.id}: {overtaken}: record it again under that policy, with `supersedes`")
    if run.stage is Stage.RELEASED:
        return print_line(
            f"{describe_state(run)} {'Send it, then close it.' if may_go_out else 'It may not go out again.'}"
        )
    if run.stage is Stage.CLEARED and not (may_go_out or run.breaches):
        return print_line(f"{describe_state(run)} {RELEASE_REQUIRED_MESSAGE}")
    return print_line(
        describe_state(run) + ("" if run.outcome else f" It may {'' if may_go_out else 'not '}go out.")
    )
