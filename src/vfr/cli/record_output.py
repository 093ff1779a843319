"""Destination options and result output, shared by the commands that record runs."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

import click

from vfr.cli import exit_codes, options
from vfr.cli.output import print_document, print_error, print_json, print_line, print_stderr, show_progress
from vfr.core.errors import RunErasedError, StorageError, VfrError
from vfr.core.formatting import format_truncated
from vfr.core.text import format_count
from vfr.policy import Policy
from vfr.recording.batch import record_drafts
from vfr.recording.destination import make_too_many_runs_error
from vfr.recording.draft import Draft
from vfr.recording.recorded import ReadingSummary, Recorded
from vfr.track.stage import Stage
lazy from vfr.cli.json_output.runs import serialize_batch

RELEASE_REQUIRED_MESSAGE = (
    "After a signed review or an edit, only `vfr release` can say whether it may go out."
)
destination_options = options.combine_options(
    click.option("-o", "--output", metavar="PATH", help="Write to this file or directory, not to stdout."),
    click.option("--ledger", metavar="DIR|URL", help="Append to this ledger, and print the run's id."),
    click.option("--exit-zero", is_flag=True, help="Exit 0, not 4 or 5, when a run must wait or stop."),
    options.make_format_option(),
)
"""The options whose values `record_and_exit` takes."""


def resolve_output_path(output: str | None, ledger: str | None, run_count: int) -> str | None:
    """Return the output path, or None for a ledger or stdout. Raises InputError for a batch on stdout."""
    if ledger is not None or output not in (None, "-"):
        return output
    if run_count > 1:
        raise make_too_many_runs_error(run_count)
    return None


def record_and_exit(
    drafts: Sequence[Draft],
    policy: Policy,
    *,
    output: str | None,
    ledger: str | None,
    exit_zero: bool,
    output_format: str,
    many: bool = False,
) -> NoReturn:
    """Record `drafts`, print the results, and exit with the most severe exit code."""
    to = resolve_output_path(output, ledger, len(drafts))
    reports, codes = [], {0}
    clearances: Counter[str] = Counter()
    with show_progress("Recorded"):
        try:
            for result in record_drafts(drafts, policy, to=to, ledger=ledger, many=many):
                if isinstance(result, VfrError):
                    print_error(result)
                    if not isinstance(result, RunErasedError):
                        codes.add(exit_codes.BAD_INPUT)
                    elif not exit_zero:  # an import skipped a fact whose run was erased
                        codes.add(exit_codes.STOP)
                    continue
                code = exit_codes.from_recorded(result)
                codes.add(0 if exit_zero and code in (4, 5) else code)
                clearances[result.clearance] += 1
                for breach in result.breaches:
                    print_stderr(f"{result.id}: {breach}")
                if output_format == "json":
                    reports.append(result.as_json())
                    continue
                if result.turtle:
                    print_document(result.turtle)
                else:
                    print_line(result.id if ledger else result.file)
                for line in describe_run(result) if len(drafts) == 1 else ():
                    print_stderr(line)
        except StorageError as error:  # the earlier runs are stored, and must still be reported
            print_error(error)
            codes.add(2)
    if output_format == "json":
        print_json(serialize_batch(reports))
    elif len(drafts) > 1:
        tally = ", ".join(
            f"{clearances[clearance]:,} {clearance}" for clearance in ("proceed", "wait", "stop")
        )
        print_stderr(f"{format_count(clearances.total(), 'run')} recorded: {tally}.")
    sys.exit(exit_codes.get_worst(codes))


def describe_run(run: Recorded) -> Iterator[str]:
    """Yield lines with the readings, the fired gates and the state of `run`."""
    yield from _describe_readings(run.readings)
    for gate, condition, consequence, holds in run.fired:
        yield f"{gate} fired, as `{condition}` {'holds' if holds else 'cannot be evaluated'}: {consequence}"
    yield from describe_candidate(run)
    yield describe_state(run)
    if run.stage is Stage.CLEARED and not (run or run.breaches):
        yield RELEASE_REQUIRED_MESSAGE


def describe_candidate(run: Recorded) -> Iterator[str]:
    """Yield lines with the schema violation of `run`, its uncounted reviews, and the readings of its edit."""
    if run.schema_violation:
        yield f"The output violates `output_schema`, which stops the run: {run.schema_violation}"
    for number, by, gate, cause in run.not_counted:
        yield f"Review {number}, by {format_truncated(by)}, does not count for {gate}: {cause}."
    if run.edited:
        yield "A reviewer has edited the output, and the edit is the candidate: `vfr candidate` prints it."
        yield from (f"  {line}" for line in _describe_readings(run.candidate_readings))


def describe_state(run: Recorded) -> str:
    """Return a line with the clearance and the state of `run`."""
    error_note = f" Its pipeline was interrupted: {run.error}." if run.error else ""
    state = run.outcome or (run.stage if run.stage in (Stage.RELEASED, Stage.ERASED) else "open")
    return f"{run.id}: clearance is {run.clearance}; the run is {state}.{error_note}"


def _describe_readings(readings: Mapping[str, ReadingSummary]) -> Iterator[str]:
    for name, (value, unknown, remarks) in readings.items():
        yield name + ("" if value is None else f" = {value}") + (f" is unknown: {unknown}" if unknown else "")
        yield from (f"  {remark}" for remark in remarks)
