"""The part of a story that depends only on the Track, and not on the audit result."""

from collections.abc import Iterator
from typing import NamedTuple

from vfr.core.display import format_identifier, format_timestamp, normalize_prose, truncate_text
from vfr.core.formatting import format_value
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.decision import Decision
from vfr.reporting.story import narrative
from vfr.reporting.story.calls import build_call_tables
from vfr.reporting.story.cause import describe_deciding_values
from vfr.reporting.story.outputs import build_artifact_table
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.recomputation.derive import is_written_exactly
from vfr.verification.value_pairs import ValuePair, compare_values, list_matching_values


class StoryBody(NamedTuple):
    """One run in sentences and tables. The first sentence is its cause."""

    sentences: list[str]
    path: list[narrative.GatePath]
    outcome: TableCell
    tables: list[StoryTable]
    differences: tuple[ValuePair, ...]
    """The decision's values whose recorded and derived values differ."""


def build_story_body(track: Track, file: TrackFile) -> StoryBody:
    """Build the sentences and tables of `track` from its inputs. No text is truncated."""
    is_native = track.namespace.encode() in file.raw  # reviews in foreign Tracks may have no timestamp
    pairs = (
        list_matching_values(track)
        if is_native and is_written_exactly(track, file)
        else compare_values(track, file)
    )
    differences = tuple(pair for pair in pairs if not pair.agrees)
    tables = [
        *_build_evidence_tables(track),
        build_artifact_table(track),
        *_build_decision_tables(track),
        build_table(
            "Tags", (), ((key, normalize_prose(value)) for key, value in sorted(track.run.tags.items()))
        ),
        _build_record_table(track, file),
    ]
    tables.insert(0 if differences else -1, _build_comparison_table(pairs))
    return StoryBody(
        list(narrative.iter_sentences(track, is_native)),
        narrative.build_gate_paths(track),
        narrative.build_outcome_cell(track),
        [table for table in tables if table.rows],
        differences,
    )


def build_check_tables(track: Track) -> list[StoryTable]:
    """Return the evidence, gate, reading and guard tables. They reveal nothing about any review."""
    return [
        *_build_evidence_tables(track),
        _build_gate_table(track, track.decision),
        _build_reading_table(track, track.decision),
        _build_guard_table(track),
    ]


def _build_decision_tables(track: Track) -> Iterator[StoryTable]:
    """Yield the gates, readings and guards of the output, then the gates and readings of each edit."""
    decision = track.decision
    scope = " of the original output" * bool(decision.edits)
    yield _build_gate_table(track, decision, scope)
    yield _build_reading_table(track, decision, scope)
    yield _build_guard_table(track, scope)
    for index, edit_decision in decision.edit_decisions.items():
        editor = truncate_text(track.run.reviews[index].by)
        scope = f" of the {'refused ' * (index not in decision.edits)}edit by {editor} (review {index + 1})"
        yield _build_gate_table(track, edit_decision, scope)
        yield _build_reading_table(track, edit_decision, scope)


def _build_evidence_tables(track: Track) -> Iterator[StoryTable]:
    for name, reading in track.decision.readings.items():
        if reading.result:
            yield from reading.result.tables(track.run.readings[name], truncate_text(name))
            yield from build_call_tables(
                track.run.readings[name], truncate_text(name), track.format.decision_rules.reply_parser
            )


def _build_gate_table(track: Track, decision: Decision, scope: str = "") -> StoryTable:
    rows = (
        (
            result.gate.id,
            TableCell(normalize_prose(result.gate.when), note=f"then {format_identifier(result.gate.then)}"),
            TableCell("fired", "wait") if result.fired else TableCell("did not fire"),
            "; ".join(describe_deciding_values(track, [result], decision).values()),
        )
        for result in (decision.gates if track.has_gates else ())
    )
    note = "A gate is a rule of the policy. It fires if its condition holds, or cannot be evaluated."
    return build_table(f"Gates{scope}", ("gate", "condition", "result", "because"), rows, note, layout="wide")


def _build_reading_table(track: Track, decision: Decision, scope: str = "") -> StoryTable:
    rows = []
    for name, (value, unknown, result) in decision.readings.items():
        reading = track.run.readings.get(name)
        if not (reading or track.has_gates):
            continue  # a placeholder variable
        unknown_cause = unknown if track.has_gates or result else None
        value_cell = (
            TableCell(format_value(value), "doubt", f"unknown: {normalize_prose(unknown_cause)}")
            if unknown_cause
            else format_value(value)
        )
        rows.append((name, value_cell, _build_origin_cell(track, name, decision)))
    return build_table(
        f"Readings{scope}", ("variable", "value", "origin"), rows, "The values that the gates read."
    )


def _build_origin_cell(track: Track, name: str, decision: Decision) -> TableCell:
    is_edit, reading = decision is not track.decision, track.run.readings.get(name)
    if variable := track.policy.output_variables.get(name):
        origin = f"read from the {'edit' if is_edit else 'output'}, at {variable.pointer}"
    elif is_edit:
        origin = "kept from the original" if track.policy.variables[name].survives_edit else "not read again"
    else:
        origin = (
            "derived from its input"
            if decision.readings[name].result
            else "supplied"
            if reading
            else "not given"
        )
    if is_edit or not (reading and (call := reading.call)):
        return TableCell(origin)
    details = f"from {call.service}", call.status and f"status {call.status}", call.error, call.response
    return TableCell(origin, note=normalize_prose(", ".join(part for part in details if part)))


def _build_guard_table(track: Track, scope: str = "") -> StoryTable:
    rows = []
    for name in track.policy.guard_phases:
        info = track.run.guards[name].info if name in track.run.guards else None
        label = TableCell(name, note="advisory" * (name in track.policy.advisory_guards))
        rows.append(
            (
                label,
                narrative.build_guard_cell(track, name, track.decision)._replace(note=normalize_prose(info)),
            )
        )
    return build_table(
        f"Guards{scope}", ("guard", "result"), rows, "A guard is one of the pipeline's own checks."
    )


def _build_comparison_table(pairs: list[ValuePair]) -> StoryTable:
    rows = (
        (subject, recorded, derived, TableCell("yes") if is_equal else TableCell("DIFFERS", "bad"))
        for subject, recorded, derived, is_equal in sorted(pairs, key=lambda pair: pair.agrees)
    )
    return build_table(
        "Recorded beside derived",
        ("value", "recorded", "derived", "agrees"),
        rows,
        "What the record says, and what its inputs give when they are worked through again.",
        "Clearance is whether the output may go out: proceed, wait or stop.",
        layout="folded" if all(pair.agrees for pair in pairs) else "wide",
    )


def _build_record_table(track: Track, file: TrackFile) -> StoryTable:
    run, policy = track.run, track.policy
    rows: list[tuple[str, TableCell | str]] = [
        ("Op", policy.name),
        ("started", format_timestamp(run.started)),
    ]
    if run.author:
        rows.append(("author", run.author))
    if track.has_gates:
        rows.append(("policy", TableCell(f"version {policy.version or 'not given'}", note=policy.digest)))
    rows.append(("Track", TableCell(f"{file.name}, revision {track.revision}", note=f"sha256:{file.digest}")))
    if track.release or run.outcome == "executed":
        comparison_cell = TableCell("yes") if track.output_compared else TableCell("no", "doubt")
        rows.append(("compared with the candidate", comparison_cell))
    note = "An Op is a pipeline with its policy. A Track is a run's record, and grows by revisions."
    return build_table("Record", (), rows, note, layout="wide")
