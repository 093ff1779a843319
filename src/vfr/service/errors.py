"""JSON error responses, with a message and a location in the request."""

import logging
from collections.abc import Mapping
from typing import Annotated, TypedDict

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from vfr.core.errors import (
    InputError,
    LedgerError,
    NoSuchRunError,
    RunChangedError,
    RunClosedError,
    RunErasedError,
    RunIdTakenError,
    VfrError,
)

logger = logging.getLogger(__name__)
_STATUS_CODES = frozendict(
    {
        NoSuchRunError: 404,
        RunErasedError: 410,
        RunIdTakenError: 409,
        RunClosedError: 409,
        RunChangedError: 409,
    }
)


class Problem(TypedDict):
    """The body of an error response."""

    error: Annotated[str, Field(description="The error message.")]
    place: Annotated[str | None, Field(description="The error's location in the request, if known.")]


def make_error_response(
    status: int, message: str, location: str | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Return a JSON response whose body is a Problem with `message` and `location`."""
    message, location_text = (text.encode(errors="replace").decode() for text in (message, location or ""))
    body: Problem = {"error": message, "place": location_text or None}
    return JSONResponse(body, status, headers)


def to_error_response(error: Exception) -> JSONResponse:
    """Convert `error` to a response that does not reveal the ledger's location."""
    if isinstance(error, HTTPException):
        return make_error_response(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        return make_error_response(422, first_error["msg"], ".".join(map(str, first_error["loc"])))
    if isinstance(error, InputError):
        status = next(
            (code for error_class, code in _STATUS_CODES.items() if isinstance(error, error_class)), 422
        )
        if status == 404:  # the same message as for a run that the caller may not access
            return make_error_response(status, "there is no such run", error.location)
        message = InputError(error.reason, hint=error.hint).format_message(lambda name, _: f"`{name}`")
        return make_error_response(status, message, error.location)
    if isinstance(error, LedgerError):
        logger.error("%s fails its integrity check (%s)", error.finding.file, error.finding.rule)
        return make_error_response(
            500, f"the ledger fails its integrity check ({error.finding.rule}): run vfr verify"
        )
    if isinstance(error, ClientDisconnect):
        return make_error_response(400, "the client disconnected before the end of the request body")
    if not isinstance(error, VfrError):  # uvicorn logs the traceback
        return make_error_response(500, "the service had an internal error: see its log")
    logger.error("%s", error)
    return make_error_response(
        503, "the service could not finish this: its log says why", headers={"Retry-After": "5"}
    )


def handle_errors(app: FastAPI) -> None:
    """Register handlers that convert every exception from a route to a JSON response."""

    async def handle_error(_: Request, error: Exception) -> JSONResponse:
        return to_error_response(error)

    for error_class in (HTTPException, RequestValidationError, ClientDisconnect, VfrError, Exception):
        app.add_exception_handler(error_class, handle_error)
