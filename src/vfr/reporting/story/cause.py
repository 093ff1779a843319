"""The opening sentences of a story: why the run was held, stopped or cleared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from vfr.core.display import ensure_period, format_exact, format_sentence, join_names, truncate_text
from vfr.core.text import format_count
from vfr.decision import Decision, GateResult, check_output_schema
from vfr.policy.condition import Comparison, Condition, Junction, KnownValues, Negation
from vfr.policy.model import to_guard_identifier
from vfr.reporting.story.values import (
    describe_readings,
    join_clauses,
    list_stopping_gates,
)
from vfr.run.events import get_events_before_release
from vfr.track import Track

_RELATIONS = frozendict({"<": "below", "<=": "at or below", ">": "above", ">=": "at or above"})
_MAX_CLAUSES = 3


def describe_cause(track: Track) -> str:
    """Describe what decided the run, with the evaluator's explanation for a derived value."""
    if not track.has_gates:
        return "With no policy for this Track, nothing can be said of its gates or its clearance."
    output_errors = list(_iter_output_errors(track))
    is_stopped = bool(output_errors or list_stopping_gates(track, track.decision))
    reasons, details = (join_clauses(output_errors), []) if output_errors else _describe_gates(track)
    if override := _describe_overriding_event(track):
        lead_in = (
            f"It had been {'stopped' if is_stopped else 'held'} because"
            if is_stopped or track.decision.fired
            else "No gate had held it:"
        )
        sentences = [override, f"{lead_in} {reasons}."]
    else:
        sentences = [f"{_describe_gate_outcome(track, is_stopped)}: {reasons}.", *details[:1]]
    return " ".join([*sentences, *_describe_last_edit(track)])


def describe_deciding_values(
    track: Track, gates: Iterable[GateResult], decision: Decision | None = None
) -> dict[str, str]:
    """Return a clause for each variable or guard that decided `gates`. Derived variables come first.

    `decision` is that of the edit which `gates` evaluated, or None for the run's own output.
    """
    decision = decision or track.decision
    comparisons, readings, known_values = defaultdict(list), decision.readings, decision.known
    for result in gates:
        for comparison in _iter_deciding_comparisons(result.gate.condition, known_values):
            comparisons[comparison.variable].append(comparison)
    clauses = {}
    for name in sorted(comparisons, key=lambda name: not (name in readings and readings[name].result)):
        if name not in readings:
            clauses[name] = _describe_guard(track, name, decision)
        elif unknown := readings[name].unknown:
            clauses[name] = (
                f"{truncate_text(name)} is unknown ({truncate_text(unknown, 200)}), and unknown never passes"
            )
        else:
            relations = filter(
                None,
                dict.fromkeys(
                    _describe_relation(comparison, known_values) for comparison in comparisons[name]
                ),
            )
            clauses[name] = ", ".join(
                [f"{truncate_text(name)} was {format_exact(known_values[name])}", *relations]
            )
    return clauses


def _iter_output_errors(track: Track) -> Iterator[str]:
    """Yield a clause for each error in the run's own output, which stops it regardless of the gates."""
    decision = track.decision
    if decision.violates_schema:
        violation = check_output_schema(track.policy, decision.output)
        yield f"its output does not fit the policy's schema ({violation})"
    for name, reading in decision.readings.items():
        if reading.contradicts_output:
            output_value = "no such value" if reading.value is None else format_exact(reading.value)
            supplied_value = format_exact(track.run.readings[name].value)
            yield f"the run gave {truncate_text(name)} as {supplied_value}, but its output has {output_value}"


def _describe_gates(track: Track) -> tuple[str, list[str]]:
    """Return the values that decided the run's own output, and the evaluators' explanations of them."""
    fired_gates = [result for result in track.decision.gates if result.fired]
    deciding_gates = list_stopping_gates(track, track.decision) or fired_gates or track.decision.gates
    clauses, details = describe_deciding_values(track, deciding_gates), []
    for name in clauses:
        value, unknown, derivation = track.decision.readings.get(name, (None, None, None))
        if not (explanation := derivation.cause(track.run.readings[name]) if derivation else ""):
            continue
        if isinstance(value, str) and not unknown:
            clauses[name] = explanation  # a verdict's name alone is not informative
        else:
            details.append(format_sentence(explanation))
    reasons = "; ".join(list(clauses.values())[:_MAX_CLAUSES]) or "the policy has no gates"
    if (omitted_count := len(clauses) - _MAX_CLAUSES) > 0:
        effect = "fired a gate" if fired_gates else "fired none"
        reasons += f"; and {format_count(omitted_count, 'more value')} {effect}"
    return reasons, details


def _describe_last_edit(track: Track) -> Iterator[str]:
    """Describe how the candidate differs from the run's own output, if it is an edit."""
    decision = track.decision
    if decision.has_legacy_edit:
        yield "No gate was evaluated on the edit."
    elif decision.edits:
        if readings := describe_readings(track, track.policy.output_variables):
            yield f"After the edit, {readings}."
        original_gates = set(decision.fired)
        edit_gates = decision.edit_decisions[decision.edits[-1]].fired
        if added_ids := [gate.id for gate in edit_gates if gate not in original_gates]:
            yield f"The edit also fired {join_names(added_ids)}."


def _describe_overriding_event(track: Track) -> str:
    """Describe the event that took precedence over the gates, or return "" if there is none."""
    run, events_before_release = track.run, get_events_before_release(track.events)
    if rejection := next((review for review in run.reviews if not review.approved), None):
        late_note = "" if rejection in events_before_release else " after its release, too late to count"
        return (
            f"Rejected by {truncate_text(rejection.by)}{late_note}: {_format_quotation(rejection.rationale)}"
        )
    if track.superseded_by:
        return f"Superseded by the run {truncate_text(track.superseded_by)}."
    if track.error and not track.clearance:
        return f"Interrupted: {_format_quotation(track.error)}"
    return f"Withheld: {_format_quotation(run.reason)}" if run.outcome == "noOp" and run.reason else ""


def _describe_gate_outcome(track: Track, is_stopped: bool) -> str:
    if not (is_stopped or track.decision.fired):
        return "No gate held it"
    if track.clearance:
        approval_indices = sorted(
            {index for obligation in track.decision.obligations for index in obligation.approvals}
        )
        approvers, editors = (
            join_names(list(dict.fromkeys(track.run.reviews[index].by for index in indices)), 2)
            for indices in (approval_indices, track.decision.edits)
        )
        editing = "edited and " if editors == approvers else editors and f"edited by {editors}, and "
        return f"Held, then {editing}approved by {approvers}"
    if track.release or track.run.outcome == "executed":
        return f"It should have been {'stopped' if is_stopped else 'held for review'}"
    return "Stopped" if is_stopped else "Held for review"


def _format_quotation(text: str) -> str:
    sentence = ensure_period(truncate_text(" ".join(text.split()), 200))
    return f'"{sentence}"'


def _iter_deciding_comparisons(condition: Condition, known_values: KnownValues) -> Iterator[Comparison]:
    """Yield the comparisons that determined the result of `condition`."""
    if isinstance(condition, Negation):
        yield from _iter_deciding_comparisons(condition.operand, known_values)
    elif isinstance(condition, Junction):
        result = condition.evaluate(known_values)
        for operand in condition.operands:
            if operand.evaluate(known_values) == result:
                yield from _iter_deciding_comparisons(operand, known_values)
    else:
        yield condition


def _describe_relation(comparison: Comparison, known_values: KnownValues) -> str:
    if comparison.operator not in _RELATIONS:
        return ""
    negation = "" if comparison.evaluate(known_values) else "not "
    return f"{negation}{_RELATIONS[comparison.operator]} {format_exact(comparison.literals[0])}"


def _describe_guard(track: Track, name: str, decision: Decision) -> str:
    guard = next(guard for guard in track.policy.guard_phases if to_guard_identifier(guard) == name)
    if decision is not track.decision and guard not in track.policy.guards_surviving_edit:
        return (
            f"the pipeline's check {truncate_text(guard)} was not run on the edit, and unknown never passes"
        )
    descriptions = {True: "passed", False: "failed", None: "gave no result, and unknown never passes"}
    passed = track.run.guards[guard].passed if guard in track.run.guards else None
    return f"the pipeline's check {truncate_text(guard)} {descriptions[passed]}"
