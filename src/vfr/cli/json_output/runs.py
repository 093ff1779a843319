"""JSON output of the commands that record, review, release and list runs."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from vfr.cli.json_output.values import format_timestamp
from vfr.core.finding_json import FindingJson, serialize_finding
from vfr.core.rules import Finding
from vfr.recording.run_json import RecordedJson
lazy from vfr.recording.pending import Owed, Page, Unfinished
lazy from vfr.recording.recorded import Recorded


class _Batch(TypedDict):
    runs: list[RecordedJson]


def serialize_batch(runs: list[RecordedJson]) -> _Batch:
    """Build the output of `record`, `import` and `ask`."""
    return {"runs": runs}


class _Status(RecordedJson):
    may_go_out: bool
    overtaken: str | None


def serialize_status(run: Recorded, overtaken: str | None) -> _Status:
    """Serialize a stored run, for `status`, `review`, `release` and `close`."""
    return {**run.as_json(), "may_go_out": run.may_go_out, "overtaken": overtaken}


class _ErasedStatus(TypedDict):
    stage: Literal["erased"]
    may_go_out: Literal[False]


def serialize_erased_status() -> _ErasedStatus:
    """Build the status of a run whose Track was erased entirely."""
    return {"stage": "erased", "may_go_out": False}


class _IntegrityFailure(TypedDict):
    findings: list[FindingJson]


def serialize_integrity_failure(finding: Finding) -> _IntegrityFailure:
    """Build the output of any command whose ledger fails its integrity check."""
    return {"findings": [serialize_finding(finding)]}


class _Obligation(TypedDict):
    run: str
    op: str
    gate: str
    condition: str
    obligation: str
    needs: str
    since: str
    clearance: str
    approvals: int
    needed: int
    role: str | None
    signed: bool
    due: str | None
    overdue: bool
    output_readings: dict[str, str | None]
    schema_violation: str | None


class _UnfinishedRun(TypedDict):
    run: str
    op: str
    since: str
    stage: str


def _serialize_pending_row(row: Owed | Unfinished) -> _Obligation | _UnfinishedRun:
    since = format_timestamp(row.since)
    if isinstance(row, Unfinished):
        return {"run": row.run, "op": row.op, "since": since, "stage": row.stage}
    return {
        "run": row.run,
        "op": row.op,
        "gate": row.gate,
        "condition": row.condition,
        "obligation": row.obligation,
        "needs": row.needs,
        "since": since,
        "clearance": row.clearance,
        "approvals": row.approvals,
        "needed": row.needed,
        "role": row.role,
        "signed": row.signed,
        "due": None if row.due is None else format_timestamp(row.due),
        "overdue": row.overdue,
        "output_readings": dict(row.output_readings),
        "schema_violation": row.schema_violation,
    }


class _Pending(TypedDict):
    pending: list[_Obligation | _UnfinishedRun]
    next_cursor: str | None
    findings: list[FindingJson]


def serialize_pending(page: Page[Owed] | Page[Unfinished], findings: Iterable[Finding]) -> _Pending:
    """Serialize one page of `pending`, with the findings of the runs that it skipped."""
    return {
        "pending": [_serialize_pending_row(row) for row in page],
        "next_cursor": page.next_cursor,
        "findings": [serialize_finding(finding) for finding in findings],
    }
