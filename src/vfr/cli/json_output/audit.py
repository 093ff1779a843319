"""JSON output of `verify`, `recompute`, `report` and `show`."""

from typing import Any, TypedDict

from vfr.core.finding_json import FindingJson, serialize_finding
from vfr.verification.summary_json import VerificationSummary
lazy from vfr.core.tables import StoryTable, TableCell
lazy from vfr.reporting.story.model import Story
lazy from vfr.reporting.story.narrative import GatePath
lazy from vfr.verification.result import Verification
lazy from vfr.verification.value_pairs import ValuePair


class VerificationJson(VerificationSummary):
    """The output of `verify`."""

    findings: list[FindingJson]
    known: list[FindingJson]


def serialize_verification(result: Verification[Any]) -> VerificationJson:
    """Serialize the summary and the findings of a verification."""
    return {
        **result.summary(),
        "findings": [serialize_finding(finding) for finding in result.findings],
        "known": [serialize_finding(finding) for finding in result.known],
    }


class _Value(TypedDict):
    file: str
    run: str | None
    subject: str
    recorded: str
    derived: str
    agrees: bool


class _Recomputation(VerificationJson):
    values: list[_Value]


def serialize_recomputation(result: Verification[list[ValuePair]]) -> _Recomputation:
    """Serialize the recorded and derived values of each run's latest revision."""
    return {
        **serialize_verification(result),
        "values": [
            {
                "file": revision.file,
                "run": revision.run_id,
                "subject": pair.subject,
                "recorded": pair.recorded,
                "derived": pair.derived,
                "agrees": pair.agrees,
            }
            for revision in (history[-1] for history in result.histories)
            for pair in revision.extracted or ()
        ],
    }


class _Report(VerificationJson):
    report: str | None


def serialize_report(result: Verification[Any], output_path: str | None) -> _Report:
    """Serialize the verification behind the report at `output_path`."""
    return {**serialize_verification(result), "report": output_path}


class _Cell(TypedDict):
    text: str
    tone: str
    note: str


def _serialize_cell(cell: TableCell) -> _Cell:
    return {"text": cell.text, "tone": cell.tone, "note": cell.note}


class _GatePath(TypedDict):
    readings: list[_Cell]
    gate: _Cell
    obligation: _Cell
    reviews: list[_Cell]


def _serialize_gate_path(path: GatePath) -> _GatePath:
    return {
        "readings": [_serialize_cell(cell) for cell in path.readings],
        "gate": _serialize_cell(path.gate),
        "obligation": _serialize_cell(path.obligation),
        "reviews": [_serialize_cell(cell) for cell in path.reviews],
    }


class _Table(TypedDict):
    title: str
    header: list[str]
    rows: list[list[_Cell]]
    notes: list[str]
    layout: str


def _serialize_table(table: StoryTable) -> _Table:
    return {
        "title": table.title,
        "header": list(table.header),
        "rows": [[_serialize_cell(cell) for cell in row] for row in table.rows],
        "notes": list(table.notes),
        "layout": table.layout,
    }


class _StoryRun(TypedDict):
    run_id: str | None
    file: str
    verdict: str
    fault: str
    cause: str
    notices: list[str]
    sentences: list[str]
    path: list[_GatePath]
    outcome: _Cell | None
    tables: list[_Table]


class _Story(VerificationJson):
    run: _StoryRun


def serialize_story(story: Story) -> _Story:
    """Serialize one run's story and the verification of its path."""
    return {
        **serialize_verification(story.verification),
        "run": {
            "run_id": story.run_id,
            "file": story.file,
            "verdict": story.verdict,
            "fault": story.failure_summary,
            "cause": story.cause,
            "notices": story.notices,
            "sentences": story.sentences,
            "path": [_serialize_gate_path(path) for path in story.path],
            "outcome": None if story.outcome is None else _serialize_cell(story.outcome),
            "tables": [_serialize_table(table) for table in story.tables],
        },
    }
