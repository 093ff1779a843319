"""Write the decision on a reviewer's edit as Turtle: its readings, gate results and obligations."""

from collections.abc import Iterator

from vfr.decision import Decision, Obligation
from vfr.policy.model import to_guard_identifier
from vfr.track.decided_run import DecidedRun
from vfr.track.section import SectionWriter
from vfr.track.turtle import Property, build_value_properties, format_assertion, format_block, format_literal
from vfr.track.write import (
    build_obligation_properties,
    build_schema_property,
    format_gate_decision,
    format_gate_inputs,
)


def list_reading_nodes(track: DecidedRun, review_index: int | None) -> dict[str, str]:
    """Return each variable's reading node, for the edit at `review_index` or, if None, the run's output."""
    return {
        name: f"run:reading-{name}"
        + ("" if review_index is None or variable.survives_edit else f"-review-{review_index + 1}")
        for name, variable in sorted(track.policy.variables.items())
    }


def get_obligation_node(track: DecidedRun, obligation: Obligation, edit_count: int) -> str:
    """Return the node of `obligation` for the candidate that follows `edit_count` edits."""
    suffix = f"-edit-{edit_count}" if edit_count else ""
    return f"run:obligation-{track.policy.gate_ids[obligation.gate.id]}{suffix}"


def write_edit_decision(track: DecidedRun, review_index: int, writer: SectionWriter) -> Iterator[str]:
    """Yield the readings and gate results of the edit at `review_index`, whether accepted or not."""
    policy, decision = track.policy, track.decision.edit_decisions[review_index]
    edit_node, reading_nodes = f"run:review-{review_index + 1}-edit", list_reading_nodes(track, review_index)
    yield format_block(
        edit_node,
        ("vfr:editReading", ", ".join(reading_nodes.values())),
        build_schema_property(policy, decision),
    )
    for name, node in reading_nodes.items():
        if not policy.variables[name].survives_edit:
            value, cause, _ = decision.readings[name]
            cause_property, cause_turtle = writer.format.write_causes(
                node, "vfr:unknownBecause", [cause] if cause else []
            )
            properties = (
                ("vfr:variable", format_literal(name)),
                *build_value_properties(value),
                cause_property,
            )
            yield format_block(node, ("a", "vfr:Reading"), *properties) + cause_turtle
    guard_names = map(to_guard_identifier, policy.guards_surviving_edit)
    input_nodes = reading_nodes | {name: f"run:guard-{name}" for name in guard_names}
    yield from _write_gate_results(track, review_index, decision, input_nodes, writer)


def _write_gate_results(
    track: DecidedRun,
    review_index: int,
    decision: Decision,
    input_nodes: dict[str, str],
    writer: SectionWriter,
) -> Iterator[str]:
    for number, (result, original) in enumerate(zip(decision.gates, track.decision.gates, strict=True), 1):
        gate, suffix = result.gate, f"{number}-review-{review_index + 1}"
        used_nodes = ", ".join(input_nodes[name] for name in gate.variables if name in input_nodes)
        yield format_assertion(
            f"run:gate-{suffix}",
            "vfr:EditGateEvaluation",
            f"run:policy-gates-{number}",
            "run:execution",
            result.outcome,
            ("earl:info", format_gate_inputs(gate, decision)),
            ("rdfs:label", format_literal(gate.id)),
            ("vfr:evaluatedEdit", f"run:review-{review_index + 1}-edit"),
            ("prov:used", used_nodes),
            writer.write_assertor(),
        )
        # A gate that the original fired has its decision already, and a refused edit raises no obligation.
        if result.fired and not original.fired and review_index in track.decision.edits:
            yield format_gate_decision(suffix, gate, used_nodes, writer.format)


def write_edit_obligations(track: DecidedRun, review_index: int) -> Iterator[str]:
    """Yield the obligations of the accepted edit at `review_index`, which replace the previous ones."""
    decision = track.decision
    edit_count = decision.edits.index(review_index) + 1
    previous, current = (*decision.replaced, decision.obligations)[edit_count - 1 : edit_count + 1]
    current_ids = [obligation.gate.id for obligation in current]
    replaced_nodes: dict[str, list[str]] = {gate_id: [] for gate_id in current_ids}
    for obligation in previous:
        # An obligation that only the previous edit raised has no successor of its own.
        successor_id = obligation.gate.id if obligation.gate.id in replaced_nodes else current_ids[0]
        replaced_nodes[successor_id].append(get_obligation_node(track, obligation, edit_count - 1))
    for obligation in current:
        number = track.policy.gate_ids[obligation.gate.id]
        suffix = "" if decision.gates[number - 1].fired else f"-review-{review_index + 1}"
        properties: list[Property] = build_obligation_properties(
            track.policy, number, f"run:decision-{number}{suffix}", is_for_edit=True
        )
        yield format_block(
            get_obligation_node(track, obligation, edit_count),
            *properties,
            ("vfr:dueAt", format_literal(obligation.get_due_time(track.run))),
            ("vfr:replaces", ", ".join(replaced_nodes[obligation.gate.id])),
            ("vfr:forEdit", f"run:review-{review_index + 1}-edit"),
        )
