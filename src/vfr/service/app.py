"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Literal, TypedDict

from fastapi import FastAPI

from vfr.service import pages
from vfr.service.api import routes
from vfr.service.api.changes import ChangeWatcher
from vfr.service.api.openapi import build_openapi_document
from vfr.service.api.recorder import Recorder
from vfr.service.background import run_background_tasks
from vfr.service.errors import handle_errors
from vfr.service.middleware import HEALTH_PATH, OPENAPI_PATH, AuthMiddleware
from vfr.service.notices import Notifier
from vfr.service.service import Service
from vfr.service.settings import Settings


class _Health(TypedDict):
    status: Literal["ok"]


def create_app(settings: Settings) -> FastAPI:
    """Create the application, with its Service as `app.state.service`. Raises InputError, StorageError."""
    service = Service(settings)
    change_watcher, notifiers = (
        ChangeWatcher(service.ledger.store),
        Notifier.create_all(service.database, settings),
    )
    recorder = Recorder(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(recorder.pool):
            async with run_background_tasks(change_watcher, service.queue.follower, notifiers):
                yield

    app = FastAPI(
        openapi_url=None,  # also disables the documentation pages, which load scripts from a CDN
        redirect_slashes=False,
        lifespan=lifespan,
        # Telemetry would export request paths, which contain run ids.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service, app.state.changes, app.state.recorder = service, change_watcher, recorder

    def check_health() -> _Health:
        service.database.query("SELECT version FROM service")
        return {"status": "ok"}

    app.include_router(routes.router)
    app.add_api_route(OPENAPI_PATH, build_openapi_document)
    app.add_api_route(HEALTH_PATH, check_health)
    app.include_router(pages.router)
    handle_errors(app)
    app.add_middleware(AuthMiddleware, service=service)
    return app
