"""The routes under /api."""

import asyncio
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from vfr.core.canonical_json import JSON_MEDIA_TYPE
from vfr.core.errors import InputError
from vfr.core.model import Model
from vfr.ledger.entry import compute_run_key
from vfr.run import Run
from vfr.service import limits
from vfr.service.api.admission import choose_op, parse_json
from vfr.service.api.changes import ChangeWatcher
from vfr.service.api.messages import (
    CloseRequest,
    Output,
    Refusal,
    ReleaseRequest,
    Standing,
    format_output,
    serialize_failed_release,
    serialize_status,
)
from vfr.service.api.recorder import Recorder
from vfr.service.api.runs import RunAccess
from vfr.service.errors import Problem
from vfr.track.stage import Stage

REQUEST_MODELS: tuple[type[Model], ...] = (Run, ReleaseRequest, CloseRequest)
"""The routes parse these themselves, since FastAPI would convert decimals to floats."""
router = APIRouter(
    prefix="/api",
    responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
)


def _describe_request_body(model: type[Model]) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def _get_run_access(
    request: Request, id: Annotated[str, Path(description="The run's id, percent-encoded.")]
) -> RunAccess:
    try:
        return RunAccess(request.app.state.service, request.state.caller, unquote(id, errors="strict"))
    except UnicodeError:
        raise InputError("is not percent-encoded UTF-8", location="path.id") from None


async def _read_body(request: Request) -> bytes:
    return await request.body()


RunDependency = Annotated[RunAccess, Depends(_get_run_access)]
RawBody = Annotated[bytes, Depends(_read_body)]


@router.post(
    "/runs",
    operation_id="record",
    summary="Record",
    status_code=201,
    response_model=Standing,
    responses={200: {"model": Standing, "description": "The run was recorded before."}},
    openapi_extra=_describe_request_body(Run),
)
async def record_run(
    request: Request,
    op: Annotated[str | None, Query(description="Required if the token can access several Ops.")] = None,
) -> JSONResponse:
    """Decide a run under the current policy, and store it. Requires an `id`, and accepts no `reviews`."""
    recorder: Recorder = request.app.state.recorder
    selected_op = choose_op(request.app.state.service.settings.policies, request.state.caller, op)
    result = await recorder.record_run(await request.body(), selected_op)
    return JSONResponse(result.response_body, 201 if result.is_new else 200)


@router.get("/runs/{id}", operation_id="status", summary="Status", response_model=Standing)
async def get_status(
    request: Request,
    run: RunDependency,
    wait: Annotated[
        float,
        Query(
            ge=0,
            le=limits.MAX_POLL_SECONDS,
            description="Long-poll timeout, in seconds, while the run is waiting.",
        ),
    ] = 0,
) -> JSONResponse:
    """Return a run's status. Read-only: send the output only after a successful release."""
    change_watcher: ChangeWatcher = request.app.state.changes
    clock = asyncio.get_running_loop().time
    deadline = clock() + wait
    with change_watcher.watch_run(compute_run_key(run.id)) as change_event:
        while (
            run_status := await run_in_threadpool(run.get_status)
        ).stage is Stage.WAITING and clock() < deadline:
            try:
                await asyncio.wait_for(change_event.wait(), deadline - clock())
            except TimeoutError:
                deadline = 0
            except asyncio.CancelledError:  # the server is stopping, and the client will retry
                break
            change_event.clear()
    return JSONResponse(serialize_status(run_status))


@router.get("/runs/{id}/output", operation_id="output", summary="Output", response_model=Output)
def get_output(run: RunDependency) -> Response:
    """Return the candidate, which a reviewer may have edited.

    Reading the output does not authorize sending it. Call `POST /api/runs/{id}/release`.
    """
    return Response(format_output(run.get_candidate()), media_type=JSON_MEDIA_TYPE)


@router.post(
    "/runs/{id}/release",
    operation_id="release",
    summary="Release",
    response_model=Standing,
    responses={409: {"model": Refusal, "description": "Not released: do not send the output."}},
    openapi_extra=_describe_request_body(ReleaseRequest),
)
def release_run(run: RunDependency, body: RawBody) -> JSONResponse:
    """Check an output, and acquire the exclusive right to send it. At most one call returns 200."""
    run_status = run.release_run(ReleaseRequest.parse(parse_json(body)))
    return (
        JSONResponse(serialize_status(run_status, won_release=True))
        if run_status
        else JSONResponse(serialize_failed_release(run_status), 409)
    )


@router.post(
    "/runs/{id}/close",
    operation_id="close",
    summary="Close",
    response_model=Standing,
    openapi_extra=_describe_request_body(CloseRequest),
)
def close_run(run: RunDependency, body: RawBody) -> JSONResponse:
    """Record the actual outcome, even if it violates the policy: see `findings`. Idempotent."""
    return JSONResponse(serialize_status(run.close_run(CloseRequest.parse(parse_json(body)))))
