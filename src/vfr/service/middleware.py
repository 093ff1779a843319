"""Authenticate and check each request before routing. Every route that is not public needs credentials.

Forms need no CSRF token: browsers send Origin with each POST, and only the service's origin is accepted.
"""

import asyncio
import logging
import time
from urllib.parse import quote, urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vfr.core.errors import VfrError
from vfr.service import limits
from vfr.service.batcher import Batcher
from vfr.service.dependencies import get_cookie_name
from vfr.service.errors import make_error_response, to_error_response
from vfr.service.service import Service
from vfr.service.settings import is_loopback
from vfr.service.state.attempts import count_failure
from vfr.service.state.people import Person
from vfr.service.state.tokens import Token

access_log = logging.getLogger("vfr.service.access")
HEALTH_PATH, SIGN_IN_PATH, SIGN_OUT_PATH, OPENAPI_PATH = (
    "/health",
    "/sign-in",
    "/sign-out",
    "/api/openapi.json",
)
PUBLIC_ROUTES = (SIGN_IN_PATH, "/join", "/static")
"""Path prefixes that need no credentials. /static has the stylesheets and scripts for the other two."""
_SAFE_METHODS = ("GET", "HEAD")
_SECURITY_HEADERS = frozendict(
    {
        "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self';"
        " img-src 'self' data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none';"
        " base-uri 'none'",
        "x-content-type-options": "nosniff",
        "referrer-policy": "same-origin",  # with no-referrer, browsers would send `Origin: null`
        "cross-origin-opener-policy": "same-origin",
        "cross-origin-resource-policy": "same-origin",
        "cache-control": "no-store",
    }
)
_HTTPS_HEADERS = frozendict({"strict-transport-security": "max-age=31536000"})


class AuthMiddleware:
    """ASGI middleware that sets `request.state.caller` to a Token, a Person or None."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.settings
        self._token_batcher = Batcher(service.tokens.find_tokens, 256)
        self._host = urlsplit(self._settings.url).netloc
        headers = _SECURITY_HEADERS | (_HTTPS_HEADERS if self._settings.is_https else {})
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reject the request, or pass it to the application."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        start_time = time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                route_headers = list(message.get("headers", ()))
                header_names = {name for name, _ in route_headers}
                message["headers"] = route_headers + [
                    header for header in self._headers if header[0] not in header_names
                ]
                _log_request(scope, message["status"], time.perf_counter() - start_time)
            await send(message)

        request = Request(scope)
        request.state.caller = None
        try:
            handler = await self._check_request(request) or self._app
        except VfrError as error:
            handler = to_error_response(error)
        max_bytes = _get_max_body_bytes(request)
        is_auth_attempt = (
            handler is self._app
            and request.method not in _SAFE_METHODS
            and _has_path_prefix(scope["path"], *PUBLIC_ROUTES)
        )
        return await handler(
            scope,
            _limit_body_size(receive, max_bytes),
            self._wrap_with_throttling(request, send_with_headers) if is_auth_attempt else send_with_headers,
        )

    async def _check_request(self, request: Request) -> Response | None:
        """Return an error or a redirect, or None if `request` may proceed."""
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if path == HEALTH_PATH and request.method in _SAFE_METHODS:
            return None  # load balancers request it by IP address
        is_api = _has_path_prefix(path, "/api")
        if host.removesuffix(":443" if self._settings.is_https else ":80") != self._host:
            if not is_loopback(host.rpartition(":")[0] or host):
                return make_error_response(
                    421, "the Host header does not match the service's public URL", "Host"
                )
            if not is_api and self._settings.is_https:
                return make_error_response(
                    421,
                    f"use {self._settings.url}, and configure its proxy to forward the Host header",
                    "Host",
                )
            if not is_api:  # passkeys do not work on 127.0.0.1
                return RedirectResponse(self._settings.url + _get_request_target(request))
        error_response = await (
            self._check_api_request(request) if is_api else self._check_page_request(request)
        )
        content_length, max_bytes = request.headers.get("content-length", ""), _get_max_body_bytes(request)
        if error_response is None and content_length.isdecimal() and int(content_length[:20]) > max_bytes:
            return to_error_response(_make_too_large_error(max_bytes))
        return error_response

    async def _check_api_request(self, request: Request) -> Response | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            request.state.caller = await self._token_batcher.submit_item(secret.strip())
        elif request.scope["path"] == OPENAPI_PATH:
            request.state.caller = await self._find_session_person(request)
        if request.state.caller:
            # A run id may contain a slash, so API routes match the undecoded path.
            request.scope["path"] = request.scope["raw_path"].decode("latin-1")
            return None
        message = "the token is unknown or revoked" if scheme else "missing token: expected `Bearer TOKEN`"
        error_response = make_error_response(401, message, "Authorization", {"WWW-Authenticate": "Bearer"})
        return (await self._throttle_failure(request) if scheme else None) or error_response

    async def _check_page_request(self, request: Request) -> Response | None:
        path, is_safe_method = request.scope["path"], request.method in _SAFE_METHODS
        if not is_safe_method and request.headers.get("origin") != self._settings.url:
            return make_error_response(403, f"the Origin header must be {self._settings.url}", "Origin")
        person = request.state.caller = await self._find_session_person(request)
        if _has_path_prefix(path, *PUBLIC_ROUTES):
            return None
        if person is None and is_safe_method:
            return RedirectResponse(
                f"{SIGN_IN_PATH}?next={quote(_get_request_target(request), safe='/')}", 303
            )
        if person is None:
            return make_error_response(401, "sign in first")
        if person.kind != "reviewer" and not is_safe_method and path != SIGN_OUT_PATH:
            return make_error_response(403, "auditors have read-only access")
        return None

    async def _find_session_person(self, request: Request) -> Person | None:
        secret = request.cookies.get(get_cookie_name(self._settings))
        return await asyncio.to_thread(self._service.people.find_session_person, secret) if secret else None

    async def _throttle_failure(self, request: Request) -> Response | None:
        """Count a failed attempt, and return an error response if its address is over the limit.

        Only failures are throttled, so an attacker cannot lock out users who share an address.
        """
        try:
            if await asyncio.to_thread(
                count_failure, self._service.database, _get_client_address(request.scope)
            ):
                return None
        except VfrError as error:
            return to_error_response(error)
        await asyncio.sleep(1)
        retry_headers = {"Retry-After": str(limits.ATTEMPT_WINDOW_SECONDS)}
        return make_error_response(
            429, "too many attempts from this address have failed", headers=retry_headers
        )

    def _wrap_with_throttling(self, request: Request, send: Send) -> Send:
        """Wrap `send`, so that a 4xx response to a join or sign-in counts as a failed attempt."""
        error_response = None

        async def send_throttled(message: Message) -> None:
            nonlocal error_response
            if 400 <= message.get("status", 0) < 500 and (
                error_response := await self._throttle_failure(request)
            ):
                await error_response(request.scope, request.receive, send)
            if not error_response:
                await send(message)

        return send_throttled


def _has_path_prefix(path: str, *prefixes: str) -> bool:
    return any(path == prefix or path.startswith(f"{prefix}/") for prefix in prefixes)


def _get_request_target(request: Request) -> str:
    query: str = request.scope["query_string"].decode("latin-1")
    return quote("/" + request.scope["path"].lstrip("/")) + (f"?{query}" if query else "")


def _get_client_address(scope: Scope) -> str:
    return str((scope.get("client") or ("-",))[0])


def _get_max_body_bytes(request: Request) -> int:
    caller = request.state.caller
    if isinstance(caller, Token):
        return limits.MAX_API_BODY_BYTES
    return limits.MAX_FORM_BYTES if caller else limits.MAX_PUBLIC_BODY_BYTES


def _make_too_large_error(max_bytes: int) -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {max_bytes // 1024:,} KiB")


def _limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` to enforce `max_bytes`, since a chunked body has no Content-Length."""
    byte_count = 0

    async def receive_limited() -> Message:
        nonlocal byte_count
        message = await receive()
        if (byte_count := byte_count + len(message.get("body", b""))) > max_bytes:
            raise _make_too_large_error(max_bytes)
        return message

    return receive_limited


def _log_request(scope: Scope, status: int, elapsed_seconds: float) -> None:
    """Log the route template instead of the path, which may contain a run id or a secret."""
    if access_log.isEnabledFor(logging.INFO) and scope["path"] != HEALTH_PATH:
        route, caller = getattr(scope.get("route"), "path", "-"), scope["state"]["caller"]
        caller_name = caller[0] if caller else "-"
        access_log.info(
            "%s %r %s %s %d %.0f ms",
            _get_client_address(scope),
            caller_name,
            scope["method"],
            route,
            status,
            elapsed_seconds * 1e3,
        )
