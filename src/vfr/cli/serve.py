"""`vfr serve`."""

from ipaddress import ip_network

import click

from vfr.cli.output import print_stderr, show_progress
from vfr.core.errors import InputError
from vfr.core.parallel import get_core_count
from vfr.files.documents import load_policy
from vfr.service.service import Service
from vfr.service.settings import Settings, is_loopback


@click.command()
@click.argument("ledger")
@click.option(
    "--policy",
    "policies",
    metavar="FILE",
    multiple=True,
    required=True,
    help="A policy to decide under. Repeatable.",
)
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 selects a free port."
)
@click.option(
    "--url", metavar="URL", help="The public HTTPS URL. It is needed off loopback, and behind a proxy."
)
@click.option(
    "--proxy",
    "proxies",
    metavar="ADDRESS",
    multiple=True,
    type=lambda text: str(ip_network(text)),
    help="A proxy on another machine, or its network, whose X-Forwarded-For is trusted. Repeatable.",
)
@click.option(
    "--workers", type=click.IntRange(1, 64), default=1, show_default=True, help="How many processes."
)
@click.option(
    "--notify",
    metavar="URL",
    multiple=True,
    envvar="VFR_NOTIFY",
    show_envvar=True,
    help="An Apprise URL to notify of new and overdue work. Repeatable.",
)
@click.option("--rebuild-queue", is_flag=True, help="First rebuild the queue from the whole ledger.")
def serve(
    ledger: str,
    policies: tuple[str, ...],
    host: str,
    port: int,
    url: str | None,
    proxies: tuple[str, ...],
    workers: int,
    notify: tuple[str, ...],
    rebuild_queue: bool,
) -> None:
    """Serve a ledger: an API for pipelines, an inbox for reviewers, and run pages for auditors.

    \b
    Examples:
      vfr serve ledger --policy policy.yaml
      vfr serve postgresql:// --policy policy.yaml --url https://review.example.org --workers 4
    """
    try:
        from vfr.service import notices, server
    except ImportError:
        raise InputError("the service needs the optional extra `serve`: install vfr with it") from None
    if not (is_loopback(host) or (url or "").lower().startswith("https://")):
        raise click.UsageError(
            "Off loopback, the service needs a proxy for TLS: give its https:// URL as --url."
        )
    parsed_policies = tuple(map(load_policy, policies))
    with server.open_socket(host, port) as listening_socket:
        port = listening_socket.getsockname()[1]
        decision_worker_count = min(get_core_count(), 4) if workers == 1 < get_core_count() else 0
        settings = Settings(
            ledger, parsed_policies, url or f"http://localhost:{port}", notify, decision_worker_count
        )
        service = Service(settings)
        # Validate the notification URLs once here, instead of failing in each worker.
        notices.Notifier.create_all(service.database, settings)
        if rebuild_queue:
            with show_progress("Read"):
                service.queue.follower.rebuild_tables()
        print_stderr(f"Serving {service.ledger.store.name} at {settings.url}, from {host} port {port}.")
        server.run_server(settings, listening_socket, workers=workers, proxies=proxies)
