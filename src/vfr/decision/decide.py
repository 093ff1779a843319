"""Derive gate results, obligations and clearance from a run's readings, output and events."""

from collections.abc import Mapping, Sequence
from functools import partial

from vfr.core.arithmetic import ReadingValue
from vfr.decision.model import Clearance, Decision, GateResult, ReadingResult
from vfr.decision.readings import check_output_schema, evaluate_variable, read_output_variable
from vfr.decision.reviews import (
    EDIT_VIOLATES_SCHEMA,
    EDIT_WOULD_STOP,
    UNSIGNED,
    EditOutcome,
    Obligation,
    count_reviews,
)
from vfr.decision.rules import CURRENT_RULES, DecisionRules
from vfr.evaluators import causes
from vfr.evaluators.base import Extraction
from vfr.policy import Gate, Policy
from vfr.policy.model import to_guard_identifier
from vfr.run import Artifact, Run
from vfr.run.events import Event, Interruption, Review, find_first_event, get_events_before_release

type Extractions = Mapping[str, Extraction]
"""The input extracted from each reading's evidence, by variable name."""


def decide(policy: Policy, run: Run) -> Decision:
    """Evaluate a run under any policy, without recording it.

    Args:
        policy: The `Policy` to apply. It need not be the one that the run was recorded under.
        run: The `Run`, such as `track.run`. A variable or guard that it lacks is unknown.

    Returns:
        The `Decision`, which takes the run's reviews into account.

    Raises:
        MetricError: A metric raised an exception or returned an invalid value.
    """
    gates = evaluate_gates(policy, run, extract_inputs(run, CURRENT_RULES))
    return resolve_obligations(
        policy, gates, run.events, author=run.author, interrupted=run.error is not None
    )


def extract_inputs(run: Run, rules: DecisionRules) -> Extractions:
    """Extract the decision's input from each reading's evidence, under `rules`."""
    return {name: reading.extract(name, rules.reply_parser) for name, reading in run.readings.items()}


def evaluate_gates(policy: Policy, run: Run, extractions: Extractions) -> Decision:
    """Derive the readings and the gate results. `resolve_obligations` completes the decision."""
    readings = {}
    for name, variable in policy.variables.items():
        reading = run.readings.get(name)
        if name in policy.output_variables:
            readings[name] = read_output_variable(name, policy.output_variables[name], run.output, reading)
        elif reading is None:
            readings[name] = ReadingResult(None, causes.READING_IS_MISSING())
        else:
            readings[name] = evaluate_variable(variable, reading, extractions[name])
    guard_values = {
        to_guard_identifier(name): run.guards[name].passed
        for name in policy.guard_phases
        if name in run.guards
    }
    return _evaluate_conditions(policy, readings, guard_values, run.output)


def evaluate_edit(policy: Policy, decision: Decision, edit: Artifact) -> Decision:
    """Derive the readings and the gate results of `edit`, as for a new output.

    Every reading and guard of the original `decision` is unknown, unless the policy says that it survives.
    """
    readings = {}
    for name, variable in policy.variables.items():
        if name in policy.output_variables:
            readings[name] = read_output_variable(name, policy.output_variables[name], edit)
        elif variable.survives_edit:
            readings[name] = decision.readings[name]
        else:
            readings[name] = ReadingResult(None, causes.READING_PRECEDES_EDIT())
    guard_names = map(to_guard_identifier, policy.guards_surviving_edit)
    return _evaluate_conditions(
        policy, readings, {name: decision.known.get(name) for name in guard_names}, edit
    )


def find_stopping_gate(policy: Policy, decision: Decision) -> Gate | None:
    """Return the first fired gate of `decision` whose consequence stops the run, or None."""
    return next((gate for gate in decision.fired if policy.consequences[gate.then].stops), None)


def _evaluate_conditions(
    policy: Policy,
    readings: dict[str, ReadingResult],
    guard_values: Mapping[str, ReadingValue | None],
    output: Artifact | None,
) -> Decision:
    known_values = {name: None if reading.unknown else reading.value for name, reading in readings.items()}
    known_values |= guard_values
    gates = tuple([GateResult(gate, gate.condition.evaluate(known_values)) for gate in policy.gates])
    return Decision(
        readings,
        known_values,
        gates,
        output=output,
        violates_schema=check_output_schema(policy, output) is not None,
    )


def resolve_obligations(
    policy: Policy,
    decision: Decision,
    events: Sequence[Event] = (),
    *,
    author: str | None = None,
    interrupted: bool = False,
) -> Decision:
    """Return `decision` with the obligations and the clearance that follow from its gates and `events`.

    The clearance is final at the release, so later reviews are ignored.
    """
    prior_events = get_events_before_release(events)
    reviews = [event for event in prior_events if isinstance(event, Review)]
    is_stopped = interrupted or find_first_event(prior_events, Interruption) is not None
    is_stopped |= not all(review.approved for review in reviews)
    is_stopped |= decision.violates_schema or find_stopping_gate(policy, decision) is not None
    is_stopped |= any(decision.readings[name].contradicts_output for name in policy.output_variables)
    edit_decisions: dict[int, Decision] = {}

    def decide_edit(index: int, edit: Artifact) -> EditOutcome | None:
        if index < decision.legacy_review_count:
            return None
        edit_decision = decision.edit_decisions.get(index)  # from another revision of the same run
        if edit_decision is None or edit_decision.output is not edit:
            edit_decision = evaluate_edit(policy, decision, edit)
        edit_decisions[index] = edit_decision
        if edit_decision.violates_schema:
            return EditOutcome(error=EDIT_VIOLATES_SCHEMA)
        if gate := find_stopping_gate(policy, edit_decision):
            return EditOutcome(error=partial(EDIT_WOULD_STOP, stopping_gate=gate.id))
        return EditOutcome(_raise_obligations(policy, decision, edit_decision))

    rounds, edits = count_reviews(_raise_obligations(policy, decision), reviews, author, decide_edit)
    is_waiting = any(not obligation.discharged_by for obligation in rounds[-1])
    clearance = Clearance.STOP if is_stopped else Clearance.WAIT if is_waiting else Clearance.PROCEED
    return decision._replace(
        obligations=rounds[-1],
        clearance=clearance,
        edits=edits,
        replaced=rounds[:-1],
        edit_decisions=edit_decisions,
    )


def _raise_obligations(policy: Policy, *decisions: Decision) -> tuple[Obligation, ...]:
    """Return an obligation for each gate that fires in any of `decisions` and requires a review."""
    fired_ids = {result.gate.id for decision in decisions for result in decision.gates if result.fired}
    return tuple(
        [
            Obligation(gate, policy.consequences[gate.then])
            for gate in policy.gates
            if gate.id in fired_ids and policy.consequences[gate.then].needs
        ]
    )


def list_approvable_gates(
    policy: Policy, run: Run, decision: Decision, *, by: str, role: str | None = None
) -> tuple[str, ...]:
    """Return the ids of the outstanding gates toward which a signed approval from `by` would count."""
    gate_ids, after_edits = (
        tuple([obligation.gate.id for obligation in decision.outstanding]),
        len(decision.edits),
    )
    review = Review.model_construct(
        gates=gate_ids, by=by, approved=True, rationale="", role=role, after_edits=after_edits
    )
    uncounted_causes = resolve_obligations(
        policy, decision, (*run.reviews, review), author=run.author
    ).get_uncounted_causes(len(run.reviews))
    return tuple(
        [
            gate_id
            for gate_id in gate_ids
            if gate_id not in uncounted_causes or uncounted_causes[gate_id].term == UNSIGNED.term
        ]
    )
