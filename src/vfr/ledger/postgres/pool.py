"""Per-process connection pools. psycopg's pool runs threads, which would prevent an audit from forking."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vfr.ledger.postgres.connection import Connection

MAX_CONNECTIONS = 8
"""The limit for one URL in one process. Further threads block."""
_SERVER_ENVIRONMENT_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")


class Pool:
    """The connections to one URL. Each is used by one thread at a time, and commits each statement."""

    def __init__(self, url: str, settings: frozendict[str, str]) -> None:
        self._url, self._settings = url, settings
        self._idle_connections: list[Connection] = []
        self._semaphore = threading.BoundedSemaphore(MAX_CONNECTIONS)

    @contextmanager
    def acquire_connection(self) -> Iterator[Connection]:
        """Yield a connection for exclusive use. Raises psycopg.OperationalError if connecting fails."""
        with self._semaphore:
            connection = self._pop_idle_connection() or Connection(self._url, self._settings)
            try:
                yield connection
            except BaseException:
                connection.close()  # its protocol and transaction state are unknown
                raise
            self._idle_connections.append(connection)

    def close(self) -> None:
        """Close the connections that are not in use."""
        while connection := self._pop_idle_connection():
            connection.close()

    def _pop_idle_connection(self) -> Connection | None:
        with suppress(IndexError):
            while connection := self._idle_connections.pop():
                if connection.check_alive():
                    return connection
                connection.close()
        return None


_pools: dict[tuple[object, ...], Pool] = {}
_inherited_pools: list[Pool] = []
"""The parent process's pools, which a forked child must neither use nor close."""


def get_pool(url: str, settings: frozendict[str, str]) -> Pool:
    """Return this process's pool for `url`, whose connections apply `settings`."""
    # The key includes the process id, since a server that forks in C may not run Python's fork hooks.
    key = (os.getpid(), url, settings, *map(os.environ.get, _SERVER_ENVIRONMENT_VARIABLES))
    return _pools.get(key) or _pools.setdefault(key, Pool(url, settings))


@atexit.register
def close_idle() -> None:
    """Close this process's connections that are not in use."""
    for (pid, *_), pool in list(_pools.items()):
        if pid == os.getpid():
            pool.close()


def _reset_pools_after_fork() -> None:
    _inherited_pools.extend(_pools.values())
    _pools.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_pools_after_fork)
