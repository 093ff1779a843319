"""Routes for accepting a one-time invitation, signing in and signing out."""

import re
from typing import Annotated

from fastapi import Body, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from vfr.service import dependencies
from vfr.service.dependencies import OptionalPerson, ServiceDependency, SignedInPerson
from vfr.service.middleware import SIGN_IN_PATH, SIGN_OUT_PATH
from vfr.service.pages import passkeys
from vfr.service.pages.bodies import EmptyResponse, InvitationResponse, OptionsResponse, PersonResponse
from vfr.service.pages.passkeys import Json
from vfr.service.pages.rendering import create_router, render_page
from vfr.service.service import Service
from vfr.service.state.people import Person

router = create_router()
Secret = Annotated[str, Body(embed=True)]
Credential = Annotated[Json, Body(embed=True)]
_LOCAL_PATH = re.compile(r"/(?:\w[!-\[\]-~]*)?", re.ASCII)
"""Prevents open redirects: browsers parse a second slash, or a backslash, as the start of a host name."""


@router.get("/join")
def show_join_page(visitor: OptionalPerson) -> Response:
    """Render the invitation page. The secret is in the fragment, so a link preview cannot consume it."""
    return render_page("join.html", visitor)


@router.post("/join/options")
def get_join_options(service: ServiceDependency, secret: Secret) -> InvitationResponse:
    """Return the person invited with `secret`, and the WebAuthn options for their new passkey."""
    person = _require_invitee(service, secret)
    return {"id": person.id, "kind": person.kind, "options": passkeys.build_creation_options(service, person)}


@router.post("/join")
def accept_invitation(
    service: ServiceDependency, response: Response, secret: Secret, credential: Credential
) -> PersonResponse:
    """Consume the invitation `secret`, register `credential`, and start a session."""
    _require_invitee(service, secret)
    person = service.people.accept_invitation(secret, passkeys.verify_registration(service, credential))
    dependencies.start_session(service, person, response)
    return {"id": person.id}


@router.get(SIGN_IN_PATH)
def show_sign_in_page(visitor: OptionalPerson, next: str = "/") -> Response:
    """Render the sign-in page, which redirects to `next` if that is a local path."""
    redirect_path = next if _LOCAL_PATH.fullmatch(next) else "/"
    return (
        RedirectResponse(redirect_path, 303)
        if visitor
        else render_page("sign_in.html", None, next=redirect_path)
    )


@router.post(f"{SIGN_IN_PATH}/options")
def get_sign_in_options(service: ServiceDependency) -> OptionsResponse:
    """Return the WebAuthn options with a challenge that any passkey may sign."""
    return {"options": passkeys.build_request_options(service, service.challenges.create_challenge())}


@router.post(SIGN_IN_PATH)
def sign_in(service: ServiceDependency, response: Response, credential: Credential) -> PersonResponse:
    """Verify `credential`, and start a session for its owner."""
    person = passkeys.check_signature(service, credential).person
    dependencies.start_session(service, person, response)
    return {"id": person.id}


@router.post(SIGN_OUT_PATH)
def sign_out(
    service: ServiceDependency, person: SignedInPerson, request: Request, response: Response
) -> EmptyResponse:
    """Delete the session, and release the lease of `person`."""
    service.queue.release_lease(person)
    dependencies.delete_session(service, request, response)
    return {}


def _require_invitee(service: Service, secret: str) -> Person:
    if not (person := service.people.find_invitee(secret)):
        raise HTTPException(410, "this link has been used or has expired: ask for a new one")
    return person
