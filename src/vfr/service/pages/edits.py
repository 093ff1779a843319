"""Build a reviewer's edit, and say in plain words what the policy would make of it."""

import re
from collections import Counter
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastapi import HTTPException

from vfr.core.display import join_names
from vfr.core.errors import InputError
from vfr.core.text import escape_unprintable, format_count
from vfr.decision import Decision, check_output_schema, find_stopping_gate, resolve_obligations
from vfr.policy.output_schema import SchemaViolation
from vfr.run import Artifact, Review
from vfr.service import limits
from vfr.service.pages import case, exact_text
from vfr.service.pages.assignment import Assignment, list_edit_gates
from vfr.service.pages.bodies import Edit
from vfr.service.pages.fields.changes import apply_changes, locate_field, make_field_error
from vfr.service.pages.fields.controls import describe_constraints
from vfr.service.state.people import Person

_VALIDATOR_JARGON = re.compile(r"is not of types? |does not match |\bschemas?\b")


class EditPlan(NamedTuple):
    """The role and the gates of the review that makes an edit, and the run's decision once it is signed."""

    role: str | None
    gates: tuple[str, ...]
    decision: Decision


def build_edit(assignment: Assignment, edit: Edit) -> Artifact:
    """Return the candidate as `edit` changes it. Raises InputError, or HTTPException if forbidden."""
    output = assignment.output
    if not (assignment.may_edit and output and output.text is not None):
        raise HTTPException(403, "you may not edit this")
    if isinstance(edit, str) == output.has_document:
        raise InputError("this edit does not fit the output: load the page again")
    if not isinstance(edit, str):
        return apply_changes(output, assignment.schema, edit)
    if not edit.strip():
        raise InputError("the text is empty: if nothing should go out, reject it")
    if len(edit) > limits.MAX_EDIT_LENGTH:
        raise InputError(f"the text is over {limits.MAX_EDIT_LENGTH:,} characters long")
    return Artifact.of(exact_text.restore_line_endings(output.text, edit), keep=True)


def plan_edit(assignment: Assignment, person: Person, edit: Artifact) -> EditPlan:
    """Pick the role of `person` that counts most for `edit`. Raises InputError if it would be refused."""
    track, decision, plans = assignment.track, assignment.track.decision, []
    signature: Any = SimpleNamespace(key_material=b"")  # the decision reads nothing else of a signature
    for role in dict.fromkeys((assignment.role, *person.roles)):
        if gates := list_edit_gates(track, role):
            review = Review.model_construct(
                gates=gates,
                by=person.id,
                approved=True,
                rationale="",
                role=role,
                edit=edit,
                after_edits=len(track.decision.edits),
                signature=signature,
            )
            events = (*track.run.reviews, review)
            decision = resolve_obligations(track.policy, decision, events, author=track.run.author)
            plans.append(EditPlan(role, gates, decision))
    edit_decision = decision.edit_decisions[len(track.run.reviews)]
    if edit_decision.violates_schema and (violation := check_output_schema(track.policy, edit)):
        raise _make_schema_error(assignment, edit, violation)
    if gate := find_stopping_gate(track.policy, edit_decision):
        reasons = " ".join(case.list_edit_reasons(track, edit_decision, {gate.id})).removesuffix(".")
        message = f"your changes cannot be approved, because the rule {gate.id} would stop them. {reasons}"
        raise InputError(escape_unprintable(message))
    return max(
        plans, key=lambda plan: sum(len(obligation.approvals) for obligation in plan.decision.obligations)
    )


def describe_remaining_approvals(assignment: Assignment, decision: Decision) -> list[str]:
    """Return sentences on the approvals that `decision`, from `plan_edit`, still needs, and why."""
    if assignment.is_stopped:
        return ["It is stopped, and stays so."]
    counts_by_role = Counter[str | None]()
    for obligation in decision.outstanding:  # one review counts for every gate of its role
        counts_by_role |= {obligation.rule.role: obligation.rule.count - len(obligation.approvals)}
    counts_by_role[None] -= counts_by_role.total() - counts_by_role[None]  # and for those with no role
    clauses = [
        f"{format_count(count, 'more approval')} from "
        + (f"the role “{role}”" if role else "any other reviewer")
        for role, count in (+counts_by_role).items()
    ]
    if not clauses:
        return ["It then needs no other approval, and can go out."]
    reasons = case.list_added_reasons(assignment.track, decision)
    return [f"It then still needs {join_names(clauses, len(clauses))}.", *reasons]


def _make_schema_error(assignment: Assignment, edit: Artifact, violation: SchemaViolation) -> InputError:
    name, schema, value = locate_field(edit.document, assignment.schema, violation.path)
    if constraints := describe_constraints(schema.select_alternative(value) or schema.alternatives[0]):
        name = f"{name}, which must be {constraints}"
    detail = (
        "" if _VALIDATOR_JARGON.search(violation.message) else f": {escape_unprintable(violation.message)}"
    )
    return make_field_error(f"your changes do not fit the rules for {name}{detail}", violation.path)
