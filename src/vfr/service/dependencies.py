"""FastAPI dependencies that identify the caller, whom AuthMiddleware has already authenticated."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response

from vfr.service import limits
from vfr.service.service import Service
from vfr.service.settings import Settings
from vfr.service.state.people import Person


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _get_optional_person(request: Request) -> Person | None:
    caller = request.state.caller
    return caller if isinstance(caller, Person) else None


async def _require_person(request: Request) -> Person:
    if not (person := await _get_optional_person(request)):
        raise HTTPException(401, "sign in first")
    return person


async def _require_reviewer(request: Request) -> Person:
    if (person := await _require_person(request)).kind != "reviewer":
        raise HTTPException(403, "this is for reviewers")
    return person


async def _require_auditor(request: Request) -> Person:
    if (person := await _require_person(request)).kind != "auditor":
        raise HTTPException(403, "this is for auditors")
    return person


ServiceDependency = Annotated[Service, Depends(_get_service)]
OptionalPerson = Annotated[Person | None, Depends(_get_optional_person)]
"""For public pages: the signed-in person, or None."""
SignedInPerson = Annotated[Person, Depends(_require_person)]
Reviewer = Annotated[Person, Depends(_require_reviewer)]
Auditor = Annotated[Person, Depends(_require_auditor)]


def get_cookie_name(settings: Settings) -> str:
    """Return the session cookie's name. On localhost it includes the port, since ports share cookies."""
    return "__Host-vfr" if settings.is_https else f"vfr-{settings.url.rpartition(':')[2].strip('/')}"


def start_session(service: Service, person: Person, response: Response) -> None:
    """Set a session cookie for an authenticated `person`. Raises InputError if a key was since revoked."""
    name, secret = get_cookie_name(service.settings), service.people.create_session(person)
    response.set_cookie(
        name, secret, limits.SESSION_TTL_SECONDS, secure=service.settings.is_https, httponly=True
    )


def delete_session(service: Service, request: Request, response: Response) -> None:
    """Delete the request's session and its cookie."""
    name = get_cookie_name(service.settings)
    service.people.delete_session(request.cookies.get(name, ""))
    response.delete_cookie(name, secure=service.settings.is_https, httponly=True)
