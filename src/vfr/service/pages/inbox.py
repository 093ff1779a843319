"""A reviewer's inbox, and navigation to the next run."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Response
from fastapi.responses import RedirectResponse

from vfr.core.errors import LedgerError
from vfr.ledger.entry import is_run_key
from vfr.ledger.stored_run import LoadedRun, load_runs
from vfr.service.dependencies import Reviewer, ServiceDependency, SignedInPerson
from vfr.service.pages.assignment import build_assignment
from vfr.service.pages.fields.tree import FieldTreeBuilder, format_summary
from vfr.service.pages.rendering import create_router, render_page
from vfr.service.queue import ReviewTask
from vfr.service.state.people import Person

router = create_router()
MAX_INBOX_ROWS, MAX_SKIPPED = 20, 100
_MAX_PREVIEW_LENGTH, _MAX_PREVIEWED_RUN_BYTES = 110, 100_000


class InboxRow(NamedTuple):
    """One row of the inbox."""

    task: ReviewTask
    title: str
    preview: str = ""


def _parse_skipped_keys(skip: str = "") -> list[str]:
    return [key for key in skip.split(",") if is_run_key(key)][-MAX_SKIPPED:]


SkippedKeys = Annotated[list[str], Depends(_parse_skipped_keys)]
"""The keys of the runs that the reviewer has skipped, from the `skip` query parameter."""


@router.get("/")
def show_inbox(service: ServiceDependency, person: SignedInPerson) -> Response:
    """List a reviewer's tasks, overdue first. Redirect an auditor to /runs."""
    if person.kind == "auditor":
        return RedirectResponse("/runs", 303)
    service.queue.release_lease(person)
    tasks = service.queue.list_inbox(person, MAX_INBOX_ROWS + 1)
    runs = load_runs([service.find_stored_run(task.key) for task in tasks[:MAX_INBOX_ROWS]])
    rows = [_build_inbox_row(task, run, person) for task, run in zip(tasks, runs, strict=False)]
    return render_page(
        "inbox.html",
        person,
        rows=rows,
        has_more=len(tasks) > MAX_INBOX_ROWS,
        is_behind=service.queue.is_behind,
    )


@router.get("/next")
def open_next_run(service: ServiceDependency, person: Reviewer, skipped_keys: SkippedKeys) -> Response:
    """Lease the first available run and redirect to it, or to the inbox if there is none."""
    if not (task := service.queue.lease_next(person, skipped_keys)):
        return RedirectResponse("/", 303)
    query = f"?skip={','.join(skipped_keys)}" if skipped_keys else ""
    return RedirectResponse(f"/review/{task.key}{query}", 303)


def _build_inbox_row(task: ReviewTask, run: LoadedRun, person: Person) -> InboxRow:
    """Read the title and preview from `run` if it is small, since the queue stores no erasable text."""
    try:
        is_small = len(run.latest) + sum(map(len, run.texts)) <= _MAX_PREVIEWED_RUN_BYTES
        assignment = build_assignment(run, person) if is_small else None
    except LedgerError:  # reported on the run's own page
        assignment = None
    if not assignment:
        return InboxRow(task, task.id)
    output = assignment.output
    text = (output and output.text) or ""
    if output and output.has_document:
        text = format_summary(FieldTreeBuilder().build_field(output.document, assignment.schema))
    normalized_text = " ".join(text.split())
    preview = (
        normalized_text
        if len(normalized_text) <= _MAX_PREVIEW_LENGTH
        else normalized_text[:_MAX_PREVIEW_LENGTH].rsplit(" ", 1)[0] + "…"
    )
    return InboxRow(task, assignment.title, preview)
