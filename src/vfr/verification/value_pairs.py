"""Pair each recorded value with its recomputed value."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from vfr.core.arithmetic import is_strictly_equal
from vfr.core.formatting import format_value
from vfr.decision import Decision, GateResult, matches_reading
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.graph import MalformedTrackError, Node, Statements
from vfr.track.read import find_execution, without_derived
from vfr.track.read_events import read_outcome, read_value
from vfr.track.recomputation.derive import is_written_exactly

_GATE_STATES = {"earl:passed": "did not fire", "earl:failed": "fired", "earl:cantTell": "fired (cannot tell)"}
_SCHEMA_SUBJECT = "output schema"
_SCHEMA_STATES = {True: "satisfied", False: "violated", None: "none"}


class ValuePair(NamedTuple):
    """A recorded value, and the derived one."""

    subject: str
    recorded: str
    derived: str
    agrees: bool


def compare_values(track: Track, file: TrackFile) -> list[ValuePair]:
    """Return a pair for each value that the decision depends on. Verification compares all statements."""
    data = without_derived(file.data) if is_written_exactly(track, file) else file.data
    graph = Statements(data, file.syntax)
    pairs: list[ValuePair] = []
    for compare in (_compare_output, _compare_gates, _compare_edits, _compare_clearance):
        with suppress(MalformedTrackError):  # verification reports it as a finding
            pairs.extend(compare(track, graph))
    return pairs


def list_matching_values(track: Track) -> list[ValuePair]:
    """Return the pairs of `compare_values` without parsing, for a file that is byte-identical to `track`."""
    values = _list_output_values(track, track.decision)
    obligations = {obligation.gate.id: obligation for obligation in track.decision.obligations}
    for result in track.decision.gates:
        values.append((result.gate.id, _format_gate_result(result)))
        if obligation := obligations.get(result.gate.id):
            state = _format_obligation_state(True, bool(obligation.discharged_by))
            values.append((f"obligation of {result.gate.id}", state))
    for review_index, decision in track.decision.edit_decisions.items():
        gate_values = [(result.gate.id, _format_gate_result(result)) for result in decision.gates]
        values += (
            (_format_edit_subject(subject, review_index), value)
            for subject, value in (*_list_output_values(track, decision), *gate_values)
        )
    return [
        _make_pair(subject, value, value)
        for subject, value in (*values, ("clearance", track.clearance.value))
    ]


def _list_output_values(track: Track, decision: Decision) -> list[tuple[str, str]]:
    values = [(name, format_value(reading.value)) for name, reading in decision.readings.items()]
    if track.policy.output_schema:
        values.append((_SCHEMA_SUBJECT, _SCHEMA_STATES[not decision.violates_schema]))
    return values


def _compare_output(track: Track, graph: Statements) -> Iterator[ValuePair]:
    execution = find_execution(graph)
    # A foreign Track has no vfr:reading, and no edits.
    readings = execution.get_links("vfr:reading") or graph.find_instances("vfr:Reading")
    yield from _compare_readings(track.decision, readings)
    yield from _compare_schema_result(track, track.decision, execution)


def _compare_edits(track: Track, graph: Statements) -> Iterator[ValuePair]:
    evaluations = defaultdict[Any, list[Node]](list)
    for node in graph.find_subjects("vfr:evaluatedEdit"):
        evaluations[node.get_link("vfr:evaluatedEdit").term].append(node)
    reviews = {node.get("vfr:position", Decimal): node for node in graph.find_subjects("vfr:edit")}
    for review_index, decision in track.decision.edit_decisions.items():
        if (review := reviews.get(Decimal(review_index + 1))) is None:
            continue
        edit = review.get_link("vfr:edit")
        states = {
            node.get_value("rdfs:label"): _GATE_STATES.get(read_outcome(node))
            for node in evaluations[edit.term]
        }
        for pair in (
            *_compare_readings(decision, edit.get_links("vfr:editReading")),
            *_compare_schema_result(track, decision, edit),
            *(
                _make_pair(result.gate.id, states.get(result.gate.id) or "none", _format_gate_result(result))
                for result in decision.gates
            ),
        ):
            yield pair._replace(subject=_format_edit_subject(pair.subject, review_index))


def _compare_schema_result(track: Track, decision: Decision, owner: Node) -> Iterator[ValuePair]:
    if track.policy.output_schema:
        recorded = _SCHEMA_STATES[owner.get_optional("vfr:satisfiesSchema", bool)]
        yield _make_pair(_SCHEMA_SUBJECT, recorded, _SCHEMA_STATES[not decision.violates_schema])


def _compare_readings(decision: Decision, reading_nodes: list[Node]) -> Iterator[ValuePair]:
    nodes = {node.get_value("vfr:variable"): node for node in reading_nodes}
    for name, reading in decision.readings.items():
        if name not in nodes:
            continue
        value, ratio = read_value(nodes[name]), _read_ratio(nodes[name])
        is_equal = matches_reading(decision, name, value) and (
            ratio is None or is_strictly_equal(ratio, reading.value)
        )
        recorded = format_value(ratio if is_equal and ratio is not None else value)
        recorded += (
            f" as {ratio}" if ratio is not None and not is_strictly_equal(ratio, reading.value) else ""
        )
        yield ValuePair(name, recorded, format_value(reading.value), is_equal)


def _read_ratio(reading: Node) -> Fraction | None:
    numerator, denominator = (
        reading.get_optional("vfr:numerator", Decimal),
        reading.get_optional("vfr:denominator", Decimal),
    )
    return Fraction(numerator) / Fraction(denominator) if numerator is not None and denominator else None


def _compare_gates(track: Track, graph: Statements) -> Iterator[ValuePair]:
    if not track.has_gates:
        return
    edit_evaluations = {node.term for node in graph.find_subjects("vfr:evaluatedEdit")}
    fired_gates = {
        node.get_value("vfr:gate")
        for node in graph.find_instances("vfr:GateDecision")
        if edit_evaluations.isdisjoint(node.get_terms("prov:wasInformedBy"))
    }
    replaced_terms = {
        term for node in graph.find_subjects("vfr:replaces") for term in node.get_terms("vfr:replaces")
    }
    outcomes = {
        node.get_value("rdfs:label"): read_outcome(node)
        for node in graph.find_instances("vfr:GateEvaluation")
    }
    obligation_nodes = {
        node.get_link("vfr:raisedBy").get_value("vfr:gate"): node
        for node in graph.find_instances("vfr:Obligation")
        if node.term not in replaced_terms
    }
    discharged_terms = {
        term for node in graph.find_subjects("vfr:discharges") for term in node.get_terms("vfr:discharges")
    }
    obligations = {obligation.gate.id: obligation for obligation in track.decision.obligations}
    for result in track.decision.gates:
        gate_id = result.gate.id
        # Foreign Tracks record that a gate fired, but not why.
        is_unknown = outcomes[gate_id] == "earl:cantTell" if gate_id in outcomes else result.holds is None
        outcome = "earl:cantTell" if is_unknown else "earl:failed"
        yield _make_pair(
            gate_id,
            _GATE_STATES[outcome if gate_id in fired_gates else "earl:passed"],
            _format_gate_result(result),
        )
        if gate_id in obligation_nodes or gate_id in obligations:
            recorded = _format_obligation_state(
                gate_id in obligation_nodes,
                gate_id in obligation_nodes and obligation_nodes[gate_id].term in discharged_terms,
            )
            derived = _format_obligation_state(
                gate_id in obligations, gate_id in obligations and bool(obligations[gate_id].discharged_by)
            )
            yield _make_pair(f"obligation of {gate_id}", recorded, derived)


def _compare_clearance(track: Track, graph: Statements) -> Iterator[ValuePair]:
    if revisions := graph.find_instances("vfr:Revision"):
        latest = max(revisions, key=lambda node: node.get("vfr:revisionNumber", Decimal))
        yield _make_pair("clearance", format_value(latest.get_value("vfr:clearance")), track.clearance.value)


def _make_pair(subject: str, recorded: str, derived: str) -> ValuePair:
    return ValuePair(subject, recorded, derived, recorded == derived)


def _format_edit_subject(subject: str, review_index: int) -> str:
    return f"edit in review {review_index + 1}: {subject}"


def _format_gate_result(result: GateResult) -> str:
    return _GATE_STATES[f"earl:{result.outcome}"]


def _format_obligation_state(is_raised: bool, is_discharged: bool) -> str:
    return "discharged" if is_discharged else "outstanding" if is_raised else "none"
