"""The auditors' read-only pages: run search, a run's story, and downloads."""

from datetime import UTC, date, datetime, time
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Response
from pydantic import BaseModel, BeforeValidator

from vfr.reporting.page.runs import check_single_run
from vfr.service.dependencies import Auditor, ServiceDependency
from vfr.service.pages.rendering import create_router, render_page
from vfr.track.stage import Stage
from vfr.verification.check import AuditOptions

router = create_router()
_VERIFIED_NOTICE = (
    "The record is verified: every value and decision was derived again, under the service's policy."
)
_OptionalDate = Annotated[date | None, BeforeValidator(lambda value: value or None)]


class Search(BaseModel):
    """The run search form. `since` and `until` are inclusive UTC dates."""

    id: str = ""
    op: str = ""
    stage: str = ""
    since: _OptionalDate = None
    until: _OptionalDate = None
    cursor: str = ""


@router.get("/runs")
def find_runs(service: ServiceDependency, person: Auditor, search: Annotated[Search, Query()]) -> Response:
    """List the runs that match `search`, most recently started first."""
    since, until = (
        datetime.combine(day, time_of_day, UTC) if day else None
        for day, time_of_day in ((search.since, time.min), (search.until, time.max))
    )
    run_page = service.queue.find_runs(
        id=search.id, op=search.op, stage=search.stage, since=since, until=until, cursor=search.cursor
    )
    if not run_page.runs and search.id != search.id.strip():  # a pasted id may have extra whitespace
        return find_runs(service, person, search.model_copy(update={"id": search.id.strip()}))
    next_page_query = search.model_dump(exclude_defaults=True) | {"cursor": run_page.next_cursor}
    return render_page(
        "runs_found.html",
        person,
        search=search,
        runs=run_page.runs,
        next_page_url=run_page.next_cursor and f"/runs?{urlencode(next_page_query)}",
        ops=sorted({policy.name for policy in service.settings.policies}),
        stages=[*(stage for stage in Stage if stage is not Stage.OVERTAKEN), "damaged"],
        is_behind=service.queue.is_behind,
    )


@router.get("/runs/{key}")
def show_run_story(service: ServiceDependency, person: Auditor, key: str) -> Response:
    """Verify the run with `key` under the service's policies and roster, and render its story."""
    audit_options = AuditOptions(service.settings.policies, roster=service.people.get_roster())
    stored_run = service.find_stored_run(key).load_revisions()
    # Replace the file names, which would reveal the ledger's location.
    run = check_single_run(
        stored_run._replace(names=tuple(f"entry {entry.number}" for entry in stored_run.entries)),
        audit_options,
    )
    if run.verdict == "verified":  # the default notice refers to the auditor's copy of the policy
        run = run._replace(check=run.check._replace(notices=[_VERIFIED_NOTICE, *run.check.notices[1:]]))
    return render_page("run_story.html", person, key=key, run=run)


@router.get("/runs/{key}/track.ttl")
def download_track(service: ServiceDependency, _: Auditor, key: str) -> Response:
    """Return the latest revision of the run with `key` as stored, including its text."""
    # Check integrity here: the downloaded file alone cannot be compared with the ledger's index.
    run = service.find_stored_run(key).load_revisions().require_intact()
    file = run.get_file(len(run.entries) - 1)
    assert file
    return _make_download_response(file.data, f"run-{key[:12]}.ttl", "text/turtle")


@router.get("/roster.yaml")
def download_roster(service: ServiceDependency, _: Auditor) -> Response:
    """Return the roster, for `vfr verify --reviewers`."""
    return _make_download_response(
        service.people.format_roster_yaml().encode(), "reviewers.yaml", "application/yaml"
    )


def _make_download_response(data: bytes, filename: str, media_type: str) -> Response:
    return Response(data, 200, {"Content-Disposition": f'attachment; filename="{filename}"'}, media_type)
