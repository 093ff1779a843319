"""A decision in plain sentences, and as a path from each reading to the outcome."""

from collections.abc import Iterator
from typing import NamedTuple

from vfr.core.display import (
    format_exact,
    format_identifier,
    join_names,
    normalize_prose,
    truncate_text,
)
from vfr.core.tables import TableCell
from vfr.core.text import format_omitted_count
from vfr.decision import Decision, GateResult, Obligation
from vfr.policy.model import to_guard_identifier
from vfr.reporting.run_summary import STATES, get_run_state
from vfr.reporting.story.cause import describe_cause
from vfr.reporting.story.events import describe_events, format_review_decision, format_reviewer
from vfr.reporting.story.values import describe_obligation
from vfr.track import Track

MAX_DISPLAYED_ITEMS = 10
"""The maximum number of reviews shown for one gate path. The sentences list all of them."""
GUARD_RESULTS = frozendict(
    {
        True: TableCell("passed", "good"),
        False: TableCell("failed", "bad"),
        None: TableCell("cannot tell", "doubt"),
    }
)


class GatePath(NamedTuple):
    """One fired gate, with its readings, its obligation and its reviews."""

    readings: list[TableCell]
    gate: TableCell
    obligation: TableCell
    reviews: list[TableCell]


def iter_sentences(track: Track, has_review_times: bool) -> Iterator[str]:
    """Yield the cause, then each event. `has_review_times` is false if review times may be placeholders."""
    run = track.run
    yield describe_cause(track)
    if run.supersedes:
        yield f"This run supersedes {truncate_text(run.supersedes)}."
    if run.error:
        yield f"The pipeline was interrupted by {normalize_prose(run.error)}."
    yield from describe_events(track, has_review_times)
    if not run.outcome:
        yield _describe_open_run(track)


def build_gate_paths(track: Track) -> list[GatePath]:
    """Return a GatePath for each gate that the output or the last accepted edit fired."""
    decision = track.decision
    obligations = {obligation.gate.id: obligation for obligation in decision.obligations}
    edit_decision = decision.edit_decisions.get(decision.edits[-1]) if decision.edits else None
    results = zip(decision.gates, (edit_decision or decision).gates, strict=True)
    return [
        _build_gate_path(track, result, edit_result, edit_decision, obligations.get(result.gate.id))
        for result, edit_result in results
        if track.has_gates and (result.fired or edit_result.fired)
    ]


def build_outcome_cell(track: Track) -> TableCell:
    """Return a cell with the run's state and its clearance."""
    state = get_run_state(track)
    if not track.has_gates:
        return TableCell(state, "doubt", "clearance unknown")
    note = STATES[state]
    if state == "rejected":
        note = "withheld" if track.run.outcome else "still open, and must not go out"
    if state not in ("went out", "released", "cleared"):
        return TableCell(
            state, "wait" if state == "waiting" else "quiet" if state == "withheld" else "bad", note
        )
    if track.breaches:
        return TableCell(state, "bad", "against the rules")
    if not all(review.approved for review in track.run.reviews):
        return TableCell(state, "doubt", "rejected after its release")
    if state == "cleared" and not track.is_cleared:
        return TableCell(state, "quiet", "can no longer be released")
    return TableCell(state, "good", note)


def build_guard_cell(track: Track, guard: str, decision: Decision) -> TableCell:
    """Return a cell with the result of `guard` in `decision`, which may be an edit's."""
    applies = decision is track.decision or guard in track.policy.guards_surviving_edit
    result = track.run.guards.get(guard) if applies else None
    return GUARD_RESULTS[result.passed] if result else TableCell("untested", "doubt")


def _build_gate_path(
    track: Track,
    result: GateResult,
    edit_result: GateResult,
    edit_decision: Decision | None,
    obligation: Obligation | None,
) -> GatePath:
    gate, is_unknown = result.gate, (result if result.fired else edit_result).holds is None
    gate_cell = TableCell(
        f"{truncate_text(gate.id)} fired{' on the edit' * (not result.fired)}{': cannot tell' * is_unknown}",
        "doubt" if is_unknown else "",
        normalize_prose(gate.when),
    )
    readings = _build_reading_cells(track, result, track.decision)
    if edit_decision:
        edit_readings = _build_reading_cells(track, result, edit_decision)
        readings += [
            cell._replace(text=f"after the edit, {cell.text}")
            for cell in edit_readings
            if cell not in readings
        ]
    if not obligation:
        return GatePath(
            readings, gate_cell, TableCell(format_identifier(gate.then), note="no review can lift it"), []
        )
    review_indices = {
        *obligation.approvals,
        *obligation.discharged_by,
        *obligation.software_reviews,
        *obligation.not_counted,
    }
    reviews = [_build_review_cell(track, obligation, index) for index in sorted(review_indices)]
    if len(reviews) > MAX_DISPLAYED_ITEMS:
        reviews.sort(key=lambda cell: cell.tone == "good")
        reviews[MAX_DISPLAYED_ITEMS:] = [TableCell(format_omitted_count(len(reviews) - MAX_DISPLAYED_ITEMS))]
    if not obligation.discharged_by:
        has_lapsed = track.run.outcome == "noOp" and track.run.reason
        missing_cell = TableCell("lapsed", "quiet") if has_lapsed else TableCell("never given", "bad")
        progress = f"{len(obligation.approvals)} of {obligation.rule.count} given" * (
            obligation.rule.count > 1
        )
        reviews.append(missing_cell if track.run.outcome else TableCell("still owed", "wait", progress))
    return GatePath(
        readings,
        gate_cell,
        TableCell(format_identifier(gate.then), note=describe_obligation(track, obligation)),
        reviews,
    )


def _build_reading_cells(track: Track, result: GateResult, decision: Decision) -> list[TableCell]:
    guards = {to_guard_identifier(guard): guard for guard in track.policy.guard_phases}
    cells = []
    for name in result.gate.variables:
        if name in guards:
            guard_cell = build_guard_cell(track, guards[name], decision)
            result_text = "is unknown" if guard_cell.tone == "doubt" else guard_cell.text
            cells.append(
                TableCell(
                    f"{truncate_text(guards[name])} {result_text}",
                    guard_cell.tone,
                    guard_cell.text if result_text != guard_cell.text else "",
                )
            )
        elif unknown := decision.readings[name].unknown:
            cells.append(TableCell(f"{truncate_text(name)} is unknown", "doubt", normalize_prose(unknown)))
        else:
            cells.append(TableCell(f"{truncate_text(name)} is {format_exact(decision.readings[name].value)}"))
    return cells


def _build_review_cell(track: Track, obligation: Obligation, index: int) -> TableCell:
    review = track.run.reviews[index]
    if index in obligation.software_reviews:
        return TableCell(
            f"{format_reviewer(review)} is not a person", "bad", "this review discharges nothing"
        )
    action = format_review_decision(review)
    if review.edit:
        action = f"edited and {action}" if index in track.decision.edits else "edit proposed"
    text = f"{action} by {format_reviewer(review)}"
    if review.approved and (cause := obligation.not_counted.get(index)):
        return TableCell(text, "doubt", f"does not count: {truncate_text(cause, 200)}")
    return TableCell(text, "good" if review.approved else "bad")


def _describe_open_run(track: Track) -> str:
    gates = [obligation.gate.id for obligation in track.decision.outstanding]
    gate_names = join_names(gates)
    if track.erasure and not track.release:
        return "The run is open, and since its text was erased it can be neither reviewed nor released."
    if track.stage.is_pending and track.has_unchecked_edit:
        return "The run is open, and its edit cannot be released, since it would fire a further gate."
    state = get_run_state(track)
    return {
        "waiting": f"The run is open, and its output must wait for a review of {gate_names}.",
        "stopped": "The run is open, and its output must not go out."
        + (gate_names and f" {gate_names} still await{'s' * (len(gates) == 1)} a review."),
        "cleared": "The run is open, and no gate holds its output back.",
        "released": "The run is open: nothing says yet whether its output went out.",
        "open": "The run is open.",
    }["stopped" if state == "rejected" else state]
