"""Compare a foreign Track with the results that a policy derives from the same inputs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from vfr.core import exact_json
from vfr.core.arithmetic import is_strictly_equal, round_half_even
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.decision import GateResult, matches_reading
from vfr.evaluators.metric import Answers, MetricResult
from vfr.evaluators.metric.matrix import Cell
from vfr.policy import Policy
from vfr.policy.parser import parse_condition
from vfr.policy.selection import select_effective_policies
from vfr.track.answers import OUTCOMES
from vfr.track.foreign.citations import find_missing_nodes
from vfr.track.foreign.read import ForeignRun
from vfr.track.graph import MalformedTrackError, Node, compact_iri
from vfr.track.parameters import flatten_parameters
from vfr.track.pins import make_no_policy_finding
from vfr.track.read_events import read_outcome, read_value
from vfr.track.track import Track


def recompute_foreign(
    foreign_run: ForeignRun, pins: Sequence[Policy], fallback_id: str
) -> tuple[Track, list[Finding]]:
    """Return the Track and findings under the best matching pin in force. Raises MalformedTrackError."""
    attempts: list[tuple[Track, list[Finding]]] = []
    last_error = None
    for policy in select_effective_policies(pins, foreign_run.op, foreign_run.started):
        try:
            track = foreign_run.build_track(policy, fallback_id)
            checks = (*_GATE_INDEPENDENT_CHECKS, _check_parameters, _check_gates, _check_obligations)
            attempts.append((track, [finding for check in checks for finding in check(foreign_run, track)]))
        except MalformedTrackError as error:
            last_error = error
    if attempts:
        return min(attempts, key=lambda attempt: len(attempt[1]) + len(attempt[0].breaches))
    if last_error:
        raise last_error
    track = foreign_run.build_track(None, fallback_id)
    message = "another writer's Track carries no gates, so they were not checked: pin its policy"
    unchecked_finding = Finding("POLICY-03", message, outcome="cantTell", node=foreign_run.execution.iri)
    findings = [finding for check in _GATE_INDEPENDENT_CHECKS for finding in check(foreign_run, track)]
    return track, [
        *findings,
        make_no_policy_finding(pins, foreign_run.op, foreign_run.started) if pins else unchecked_finding,
    ]


def _make_mismatch_finding(
    rule: str, description: str, node: Node, predicate: str, actual: object, expected: object
) -> Finding:
    formatted_values = (
        "nothing" if value is None else format_truncated(value) for value in (actual, expected)
    )
    message = f"{description} does not follow from the inputs and the policy"
    return Finding(
        rule, message, next(formatted_values), next(formatted_values), node=node.iri, property=predicate
    )


def _check_values(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    for name, node in foreign_run.readings.items():
        exact_value, _, result = track.decision.readings[name]
        value, rounded_value, activity = (
            read_value(node),
            node.get_value("vfr:value"),
            foreign_run.activities[name],
        )
        if node.get_terms("vfr:exactValue") and not (
            is_strictly_equal(rounded_value, value)
            or is_strictly_equal(rounded_value, round_half_even(value, 18))
        ):
            yield _make_mismatch_finding(
                "VALUE-01", f"the value of {name}", node, "vfr:value", rounded_value, value
            )
        if not (activity and isinstance(result, MetricResult)):
            continue
        if foreign_run.get_metric(name) != result.metric:
            yield _make_mismatch_finding(
                "POLICY-01",
                f"the metric of {name}",
                activity,
                "vfr:metric",
                foreign_run.get_metric(name),
                result.metric,
            )
        if not matches_reading(track.decision, name, value):
            yield _make_mismatch_finding(
                "VALUE-01", f"the value of {name}", node, "vfr:value", value, exact_value
            )
        numerator, denominator = (
            node.get_optional("vfr:numerator", Decimal),
            node.get_optional("vfr:denominator", Decimal),
        )
        if (numerator, denominator) != (None, None) and (
            numerator is None or not denominator or Fraction(numerator) / Fraction(denominator) != exact_value
        ):
            yield _make_mismatch_finding(
                "VALUE-01",
                f"the ratio of {name}",
                node,
                "vfr:numerator",
                f"{numerator}/{denominator}",
                exact_value,
            )
        fact_count = activity.get_optional("vfr:factCount", Decimal)
        if fact_count != result.fact_count:
            yield _make_mismatch_finding(
                "VALUE-01",
                f"the fact count of {name}",
                activity,
                "vfr:factCount",
                fact_count,
                result.fact_count,
            )
        checker_count = activity.get_optional("vfr:checkerCount", Decimal)
        if checker_count not in (None, result.checker_count):
            yield _make_mismatch_finding(
                "VALUE-01",
                "the checker count",
                activity,
                "vfr:checkerCount",
                checker_count,
                result.checker_count,
            )


def _check_answers(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    """Check that each assertion about a fact by a checker matches its cell of the answer matrix."""
    rows_by_fact: dict[object, list[tuple[dict[Any, int], Sequence[Cell]]]] = {}
    for name, activity in foreign_run.activities.items():
        reading = track.run.readings.get(name)
        if activity and isinstance(reading, Answers):
            columns = {
                node.term: index for index, node in enumerate(activity.get_ordered_links("vfr:checker"))
            }
            for fact, row in zip(activity.get_ordered_links("vfr:fact"), reading.answers, strict=False):
                rows_by_fact.setdefault(fact.term, []).append((columns, row))
    for node in foreign_run.graph.find_instances("earl:Assertion"):
        cell_outcomes = {
            f"earl:{OUTCOMES[row[columns[checker]]]}"
            for columns, row in rows_by_fact.get(node.get_link("earl:subject").term, ())
            for checker in node.get_terms("earl:assertedBy")
            if checker in columns
        }
        if (cell_outcomes or node.is_a("vfr:Answer")) and cell_outcomes != {outcome := read_outcome(node)}:
            expected = ", ".join(sorted(cell_outcomes)) or None
            yield _make_mismatch_finding("ANSWER-01", "an answer", node, "earl:result", outcome, expected)


def _check_unlinked_calls(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    """Report calls that answer for a reading that is not linked to them, which would evade READ-02."""
    linked_activities = {activity.term for activity in foreign_run.activities.values() if activity}
    names_without_call = {name for name, reading in track.run.readings.items() if not reading.call}
    for node in foreign_run.graph.find_subjects("vfr:responsePayload"):
        if node.term not in linked_activities:
            for name in sorted(
                names_without_call & exact_json.get_member_keys(node.get("vfr:responsePayload", str))
            ):
                message = f"a call answered for {name}, but the reading does not cite it"
                yield Finding("READ-01", f"{message}: link them with prov:generated", node=node.iri)


def _check_missing_readings(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    """Report variables that a call answered for, but that have no reading."""
    missing_names = track.policy.variables.keys() - foreign_run.readings.keys()
    for node in foreign_run.graph.find_subjects("vfr:responsePayload") if missing_names else ():
        if any(str(code).startswith("2") for code in node.get_values("vfr:responseCode")):
            for name in sorted(
                missing_names & exact_json.get_member_keys(node.get("vfr:responsePayload", str))
            ):
                yield Finding("READ-01", f"a call answered for {name}, but it has no reading", node=node.iri)


def _check_citations(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    return find_missing_nodes(foreign_run.execution)


def _check_withheld_output(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    final_output = foreign_run.execution.get_optional_link("vfr:finalOutput")
    digests = set(final_output.get_terms("vfr:payloadHash")) if final_output else set()
    for node in (
        foreign_run.graph.find_instances("vfr:WithheldOutput") if track.run.outcome == "executed" else ()
    ):
        if not final_output or not digests.isdisjoint(node.get_terms("vfr:payloadHash")):
            yield Finding("OUT-03", "the run is executed, but its output was withheld", node=node.iri)


_GATE_INDEPENDENT_CHECKS = (
    _check_values,
    _check_answers,
    _check_unlinked_calls,
    _check_missing_readings,
    _check_citations,
    _check_withheld_output,
)


def _check_parameters(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    linked_node = foreign_run.execution.get_optional_link("vfr:parameters") or foreign_run.execution
    other_nodes = (
        node
        for node in foreign_run.graph.find_instances("vfr:ConfigurationParameters")
        if node.term != linked_node.term
    )
    pinned_parameters = flatten_parameters(track.policy)
    for node in (linked_node, *other_nodes):
        yield from _check_parameter_node(
            node, pinned_parameters, required_terms=pinned_parameters if node is linked_node else ()
        )


def _check_parameter_node(
    node: Node, pinned_parameters: dict[str, set[Decimal | str]], required_terms: Iterable[str]
) -> Iterator[Finding]:
    terms = map(compact_iri, node.properties)
    stated_terms = [
        term for term in terms if term.startswith("vfr:") and term.endswith(("Threshold", "Trigger"))
    ]
    for term in dict.fromkeys([*required_terms, *stated_terms]):
        actual, expected = (
            {format_truncated(value) for value in values}
            for values in (node.get_values(term), pinned_parameters.get(term, ()))
        )
        if set(node.get_values(term)) != pinned_parameters.get(term) or actual != expected:
            formatted_values = [", ".join(sorted(texts)) or "nothing" for texts in (actual, expected)]
            message = f"{term} differs from the pinned policy"
            yield Finding(
                "POLICY-01", message, formatted_values[0], formatted_values[1], node=node.iri, property=term
            )


def _check_gates(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    results = {result.gate.id: result for result in track.decision.gates}
    for gate_id, node in foreign_run.decisions.items():
        if gate_id not in results:
            yield Finding(
                "POLICY-01", f"the pinned policy has no gate {format_truncated(gate_id)}", node=node.iri
            )
        elif not results[gate_id].fired:
            message = f"{gate_id} fired, though its condition is false"
            yield Finding("FIRE-01", message, "fired", "did not fire", node=node.iri)
        else:
            yield from _check_gate_decision(node, results[gate_id], foreign_run)
    for gate_id, result in results.items():
        if result.fired and gate_id not in foreign_run.decisions:
            reason = "cannot be evaluated" if result.holds is None else "holds"
            message = f"{gate_id} did not fire, though `{result.gate.when}` {reason}"
            yield Finding("FIRE-01", message, "did not fire", "fired", node=foreign_run.execution.iri)


def _check_gate_decision(node: Node, result: GateResult, foreign_run: ForeignRun) -> Iterator[Finding]:
    gate, condition, consequent = result.gate, node.get("vfr:condition", str), node.get("vfr:consequent", str)
    try:
        is_same_condition = str(parse_condition(condition)) == str(gate.condition)
    except ValueError:
        is_same_condition = False
    if not is_same_condition:
        yield _make_mismatch_finding(
            "POLICY-01", f"the condition of {gate.id}", node, "vfr:condition", condition, gate.when
        )
    if consequent != gate.then:
        yield _make_mismatch_finding(
            "POLICY-01", f"the consequence of {gate.id}", node, "vfr:consequent", consequent, gate.then
        )
    used_names = {
        name for name, reading in foreign_run.readings.items() if reading.term in node.get_terms("prov:used")
    }
    expected_names = foreign_run.readings.keys() & gate.variables
    if used_names != expected_names:
        formatted_values = (", ".join(sorted(names)) or None for names in (used_names, expected_names))
        yield _make_mismatch_finding(
            "FIRE-02", f"the set of readings that {gate.id} used", node, "prov:used", *formatted_values
        )


def _check_obligations(foreign_run: ForeignRun, track: Track) -> Iterator[Finding]:
    obligation_counts = Counter(
        node.get_link("vfr:raisedBy").term for node in foreign_run.graph.find_instances("vfr:Obligation")
    )
    obligated_gate_ids = {obligation.gate.id for obligation in track.decision.obligations}
    for gate_id, node in foreign_run.decisions.items():
        actual_count, expected_count = obligation_counts[node.term], int(gate_id in obligated_gate_ids)
        if actual_count != expected_count:
            yield _make_mismatch_finding(
                "OBL-03",
                f"the number of obligations of {gate_id}",
                node,
                "vfr:gate",
                actual_count,
                expected_count,
            )
