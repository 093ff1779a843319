"""Templates, static files and error pages. They extend the report's templates."""

import hashlib
import itertools
import json
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from markupsafe import escape
from starlette.exceptions import HTTPException

from vfr.core.display import format_elapsed
from vfr.core.errors import VfrError
from vfr.reporting.page import rendering as report
from vfr.service.errors import to_error_response
from vfr.service.pages import exact_text
from vfr.service.pages.fields import controls, diff, tree
from vfr.service.state.people import Person

_PACKAGE_DIRECTORY = Path(__file__).parent
_MEDIA_TYPES = frozendict({".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"})


class PageRoute(APIRoute):
    """A route that renders GET errors as HTML. POST errors stay JSON, for the pages' scripts."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wrap the route's handler."""
        route_handler = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await route_handler(request)
            except (HTTPException, RequestValidationError, VfrError) as error:
                if request.method != "GET":
                    raise
                error_response = to_error_response(error)
                problem = json.loads(bytes(error_response.body))
                return render_page(
                    "problem.html", request.state.caller, error_response.status_code, **problem
                )

        return handle_as_page


def create_router() -> APIRouter:
    """Create a router whose routes are PageRoutes."""
    return APIRouter(route_class=PageRoute)


def render_page(
    template: str, person: Person | None, status: int = 200, /, **context: object
) -> HTMLResponse:
    """Render `template` for `person`, with the variables in `context`."""
    html = _get_template_environment().get_template(template).render(context, person=person, status=status)
    return HTMLResponse(html, status)


def create_field_macros() -> Any:
    """Return the macros that render an output, with new budgets for one response."""
    context = {
        "mark_budget": exact_text.create_mark_budget(),
        "tree_builder": tree.FieldTreeBuilder(),
        "controls_builder": controls.ControlsBuilder(),
        "field_numbers": itertools.count(),
        "describe_value": tree.describe_value,
        "is_removable": controls.is_removable,
        "list_differences": diff.list_differences,
    }
    return _get_template_environment().get_template("fields.html").make_module(context)


router = create_router()


@router.get("/static/{name}")
async def serve_static_file(name: str) -> Response:
    """Return a stylesheet, script or icon. Its URL includes a digest, so it is cacheable as immutable."""
    if name not in (files := _load_static_files()):
        raise HTTPException(404, "there is no such file")
    cache_headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(files[name], headers=cache_headers, media_type=_MEDIA_TYPES[Path(name).suffix])


@cache
def _load_static_files() -> dict[str, bytes]:
    paths = [report.TEMPLATE_DIRECTORY / "page.css", *(_PACKAGE_DIRECTORY / "static").iterdir()]
    return {path.name: path.read_bytes() for path in paths if path.suffix in _MEDIA_TYPES}


@cache
def _get_template_environment() -> jinja2.Environment:
    report_environment, files = report.get_template_environment(), _load_static_files()
    environment = report_environment.overlay(
        loader=jinja2.FileSystemLoader([_PACKAGE_DIRECTORY / "templates", report.TEMPLATE_DIRECTORY])
    )
    static_urls = {
        name: f"/static/{name}?{hashlib.sha256(data).hexdigest()[:12]}" for name, data in files.items()
    }
    environment.globals = report_environment.globals | {
        "static": static_urls,
        "now": lambda: datetime.now(UTC),
        "join_texts": tree.join_texts,
        "render_diff": exact_text.render_diff,
    }
    environment.filters = report_environment.filters | {
        "find_hidden": exact_text.find_hidden_characters,
        "mark_hidden": exact_text.render_marked_text,
        "render_blocks": exact_text.render_text_blocks,
        "attribute": escape,  # form values must round-trip, so only HTML-escape them
        "json": json.dumps,
        "from_now": lambda time: format_elapsed(abs(time - datetime.now(UTC))),
    }
    return environment
