"""Sentences on a reviewer's edit: what it changed, which gates it fired, and what it then needed."""

from collections.abc import Iterator
from itertools import islice

from vfr.core.display import join_names, truncate_text
from vfr.core.text import format_omitted_count
from vfr.decision import Decision, check_output_schema
from vfr.reporting.story.cause import describe_deciding_values
from vfr.reporting.story.outputs import describe_change, iter_changes
from vfr.reporting.story.values import (
    MAX_VALUES_PER_SENTENCE,
    describe_obligation,
    format_reading,
    join_clauses,
    list_stopping_gates,
)
from vfr.track import Track


def describe_edit(track: Track, review_index: int) -> Iterator[str]:
    """Describe the edit of the review at `review_index`, whether or not it became the candidate."""
    is_accepted = review_index in track.decision.edits
    decision = track.decision.edit_decisions.get(review_index)
    if changes := _describe_changes(track, review_index):
        yield f"The edit {'changed' if is_accepted else 'would have changed'}: {changes}."
    if not is_accepted:
        reason = f", since {_describe_edit_error(track, decision)}" if decision else ""
        yield f"The edit did not become the candidate{reason}."
        return
    yield "The edit became the candidate, and any earlier approval stopped counting."
    if decision is None:
        yield "No gate was evaluated on the edit, since it was stored in Track format 2."
        return
    fired_gates = [result for result in decision.gates if result.fired]
    gate_names = join_names([result.gate.id for result in fired_gates]) or "no gate"
    clauses = describe_deciding_values(track, fired_gates or decision.gates, decision)
    yield f"The edit fired {gate_names}: {join_clauses(list(clauses.values()))}."
    yield _describe_needed_reviews(track, review_index)


def _describe_changes(track: Track, review_index: int) -> str:
    """List the fields that the edit changed or, if the documents are erased, the readings taken from them."""
    run, decision = track.run, track.decision
    review = run.reviews[review_index]
    base_index = track.find_reviewed_edit(review, review_index)
    base = run.output if base_index is None else run.reviews[base_index].edit
    if base and review.edit and base.has_document and review.edit.has_document:
        changes = iter_changes(base.document, review.edit.document)
        clauses = [describe_change(*change) for change in islice(changes, MAX_VALUES_PER_SENTENCE)]
        omitted_count = sum(1 for _ in changes)
        return "; ".join(clauses + [format_omitted_count(omitted_count)] * bool(omitted_count))
    if review_index not in decision.edit_decisions:
        return ""
    old_readings = (
        decision if base_index is None else decision.edit_decisions.get(base_index, decision)
    ).readings
    new_readings = decision.edit_decisions[review_index].readings
    return join_clauses(
        [
            f"{truncate_text(name)} from {format_reading(old_readings[name])}"
            f" to {format_reading(new_readings[name])}"
            for name in track.policy.output_variables
            if old_readings[name].value != new_readings[name].value
        ]
    )


def _describe_edit_error(track: Track, decision: Decision) -> str:
    if violation := check_output_schema(track.policy, decision.output):
        return f"it does not fit the policy's schema ({violation})"
    stopping_gates = list_stopping_gates(track, decision)
    clauses = describe_deciding_values(track, stopping_gates, decision)
    gate_names = join_names([result.gate.id for result in stopping_gates])
    return f"{gate_names} would have stopped it: {join_clauses(list(clauses.values()))}"


def _describe_needed_reviews(track: Track, review_index: int) -> str:
    decision = track.decision
    obligations = (*decision.replaced, decision.obligations)[decision.edits.index(review_index) + 1]
    clauses = [
        f"{truncate_text(obligation.gate.id)} {describe_obligation(track, obligation)}"
        for obligation in obligations
    ]
    counted_ids = [obligation.gate.id for obligation in obligations if review_index in obligation.approvals]
    return (
        f"It then needed approval of {join_clauses(clauses)}."
        f" The editor's approval counted for {join_names(counted_ids) or 'no gate'}."
    )
