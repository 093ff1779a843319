"""Run the application on uvicorn, in one process or several."""

import socket
from contextlib import suppress
from functools import partial

import uvicorn
from uvicorn.supervisors import Multiprocess

from vfr.core.errors import InputError
from vfr.service.app import create_app
from vfr.service.settings import Settings

_LOGGING_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in (("vfr", "INFO"), ("uvicorn", "WARNING"))
    },
}


def open_socket(host: str, port: int) -> socket.socket:
    """Open a listening socket. `port` 0 selects a free port. Raises InputError."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def run_server(
    settings: Settings, server_socket: socket.socket, *, workers: int = 1, proxies: tuple[str, ...] = ()
) -> None:
    """Serve requests until interrupted. X-Forwarded-For is trusted from `proxies` and from loopback."""
    config = uvicorn.Config(
        partial(create_app, settings),
        factory=True,
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=_LOGGING_CONFIG,
        access_log=False,  # AuthMiddleware writes one, without the paths
        server_header=False,
        forwarded_allow_ips=["127.0.0.1", "::1", *proxies],
        timeout_keep_alive=75,  # longer than a proxy's idle timeout, so that the proxy closes first
        timeout_graceful_shutdown=5,
    )
    with suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, [server_socket]).run()
        else:
            uvicorn.Server(config).run([server_socket])
