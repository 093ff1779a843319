"""The review page, and the routes that sign and store a review."""

import hashlib
from typing import Annotated, Any

from fastapi import Body, HTTPException, Response

from vfr.core.errors import InputError, RunChangedError, RunClosedError
from vfr.core.person_ids import normalize_person_id
from vfr.reporting.story.body import build_check_tables
from vfr.service import limits
from vfr.service.dependencies import Reviewer, ServiceDependency
from vfr.service.pages import case, edits, exact_text, passkeys
from vfr.service.pages.assignment import Assignment, find_assignment
from vfr.service.pages.bodies import (
    CleanupResponse,
    Edit,
    EmptyResponse,
    FormResponse,
    HoldResponse,
    OptionsResponse,
    PreviewResponse,
    ReviewForm,
)
from vfr.service.pages.fields.changes import FieldChange, list_cleanup_changes
from vfr.service.pages.fields.tree import join_texts
from vfr.service.pages.inbox import SkippedKeys
from vfr.service.pages.passkeys import Json
from vfr.service.pages.rendering import create_field_macros, create_router, render_page
from vfr.service.service import Service
from vfr.service.state.people import Person

router = create_router()
_NOT_ASSIGNED_MESSAGE = "this is not waiting for your review"
"""Identical for a finished, unassigned or nonexistent run, so that it leaks no verdict."""
_CHANGED_MESSAGE = "this changed while you had it open, so nothing was sent"
_Version = Annotated[str, Body(embed=True)]


@router.get("/review/{key}")
def show_review_page(
    service: ServiceDependency, person: Reviewer, key: str, skipped_keys: SkippedKeys
) -> Response:
    """Render the run with `key` for an eligible reviewer, and acquire its lease."""
    next_url = f"/next?skip={','.join([*skipped_keys, key])}"
    if not (assignment := find_assignment(service, person, key)):
        return render_page("unavailable.html", person, 404, key=key, next_url=next_url)
    if not service.queue.acquire_lease(person, key):
        return render_page("unavailable.html", person, 409, key=key, next_url=next_url)
    track = assignment.track
    return render_page(
        "review.html",
        person,
        key=key,
        next_url=next_url,
        assignment=assignment,
        reasons=[] if assignment.is_spot_check else case.list_hold_reasons(track),
        added_reasons=[] if assignment.is_spot_check else case.list_added_reasons(track, track.decision),
        fields=create_field_macros(),
        facts=case.list_checked_facts(track),
        sources=case.list_sources(track),
        limits=case,
        is_edited=not assignment.is_spot_check and bool(track.decision.edits),
        has_reviewed=any(
            normalize_person_id(review.by) == normalize_person_id(person.id) for review in track.run.reviews
        ),
    )


@router.get("/review/{key}/checks")
def show_checks_page(service: ServiceDependency, person: Reviewer, key: str) -> Response:
    """Render every check of a run under review. They are hidden during a spot check."""
    assignment = find_assignment(service, person, key)
    if not assignment or assignment.is_spot_check:
        raise HTTPException(404, _NOT_ASSIGNED_MESSAGE)
    return render_page(
        "checks.html", person, key=key, title=assignment.title, tables=build_check_tables(assignment.track)
    )


@router.post("/review/{key}/hold")
def renew_lease(service: ServiceDependency, person: Reviewer, key: str, version: _Version) -> HoldResponse:
    """Renew the lease on the run with `key`, unless its `version` has changed."""
    _require_assignment(service, person, key, version)
    return {"held": service.queue.acquire_lease(person, key)}


@router.post("/review/{key}/form")
def render_form(
    service: ServiceDependency,
    person: Reviewer,
    key: str,
    version: _Version,
    edit: Annotated[list[FieldChange], Body()],
) -> FormResponse:
    """Return the form for a JSON candidate, with the changes in `edit` applied."""
    assignment = _require_assignment(service, person, key, version)
    return {"html": create_field_macros().form(edits.build_edit(assignment, edit), assignment.schema)}


@router.post("/review/{key}/cleanup")
def remove_hidden_characters(
    service: ServiceDependency, person: Reviewer, key: str, version: _Version, edit: Annotated[Edit, Body()]
) -> CleanupResponse:
    """Return `edit`, extended to remove the hidden characters from the text or the JSON values."""
    output = edits.build_edit(_require_assignment(service, person, key, version), edit)
    if isinstance(edit, str):
        return {"edit": exact_text.remove_hidden_characters(output.text or "")}
    return {"edit": [*edit, *list_cleanup_changes(output.document)]}


@router.post("/review/{key}/preview")
def preview_edit(
    service: ServiceDependency, person: Reviewer, key: str, version: _Version, edit: Annotated[Edit, Body()]
) -> PreviewResponse:
    """Return the diff for `edit`, exactly as it would be stored, unless the policy would refuse it."""
    assignment = _require_assignment(service, person, key, version)
    output = edits.build_edit(assignment, edit)
    if output.sha256 == assignment.track.candidate_digest:
        return {"html": "", "changed": False, "remaining_approvals": [], "has_hidden": False}
    decision = edits.plan_edit(assignment, person, output).decision
    return {
        "html": create_field_macros().output_differences(assignment.output, output, assignment.schema),
        "changed": True,
        "remaining_approvals": edits.describe_remaining_approvals(assignment, decision),
        "has_hidden": any(map(exact_text.find_hidden_characters, join_texts(output))),
    }


@router.post("/review/{key}/options")
def get_signing_options(
    service: ServiceDependency, person: Reviewer, key: str, verdict: Annotated[ReviewForm, Body(embed=True)]
) -> OptionsResponse:
    """Return the WebAuthn options with the challenge for signing `verdict`."""
    assignment = _require_assignment(service, person, key, verdict.version)
    challenge = _compute_challenge(service, assignment, _build_review_fields(assignment, person, verdict))
    return {"options": passkeys.build_request_options(service, challenge, person)}


@router.post("/review/{key}")
def submit_review(
    service: ServiceDependency,
    person: Reviewer,
    key: str,
    verdict: ReviewForm,
    credential: Annotated[Json, Body()],
) -> EmptyResponse:
    """Store a signed `verdict`. The response does not reveal the run's resulting stage."""
    assignment = _require_assignment(service, person, key, verdict.version)
    fields, track = _build_review_fields(assignment, person, verdict), assignment.track
    signer, signature = passkeys.check_signature(
        service, credential, _compute_challenge(service, assignment, fields)
    )
    if signer.id != person.id:
        raise HTTPException(403, "that passkey is someone else's")
    fields |= {"signature": signature, "reviewers": service.people.get_roster()}
    try:
        if assignment.is_spot_check:
            service.ledger.spot_check(track.run.id, **fields)
        else:
            service.ledger.review(track.run.id, revision=track.revision, **fields)
    except RunChangedError, RunClosedError:
        raise HTTPException(409, _CHANGED_MESSAGE) from None
    service.queue.release_lease(person)
    return {}


def _require_assignment(service: Service, person: Person, key: str, version: str) -> Assignment:
    if not (assignment := find_assignment(service, person, key)):
        raise HTTPException(404, _NOT_ASSIGNED_MESSAGE)
    if assignment.version != version:
        raise HTTPException(409, _CHANGED_MESSAGE)
    return assignment


def _build_review_fields(assignment: Assignment, person: Person, verdict: ReviewForm) -> dict[str, Any]:
    """Return the keyword arguments for `Ledger.review` or `Ledger.spot_check`."""
    if len(verdict.rationale) > limits.MAX_RATIONALE_LENGTH:
        raise InputError(f"the reason is over {limits.MAX_RATIONALE_LENGTH:,} characters long")
    fields: dict[str, Any] = {"by": person.id, "approved": verdict.approved, "rationale": verdict.rationale}
    if not assignment.is_spot_check:
        reviewed_output = assignment.output if assignment.track.candidate_digest else None
        fields |= {"gates": assignment.gates, "role": assignment.role, "output": reviewed_output}
    if verdict.edit is not None:
        output = edits.build_edit(assignment, verdict.edit)
        if not verdict.approved:
            raise InputError("an edit goes with an approval")
        if output.sha256 != assignment.track.candidate_digest:
            plan = edits.plan_edit(assignment, person, output)
            fields |= {"gates": plan.gates, "role": plan.role, "edit": output}
    return fields


def _compute_challenge(service: Service, assignment: Assignment, fields: dict[str, Any]) -> bytes:
    return hashlib.sha256(
        service.ledger.statement(assignment.track.run.id, **{"gates": None} | fields)
    ).digest()
