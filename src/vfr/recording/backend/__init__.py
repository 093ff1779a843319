"""The run-level protocol through which pipelines use a ledger, and its implementations."""

from vfr.files.text import StrPath
from vfr.ledger.location import open_store
from vfr.recording.backend.local import LocalBackend
from vfr.recording.backend.protocol import RunBackend


def open_backend(location: StrPath) -> RunBackend:
    """Return the backend of the ledger at `location`, a directory or a PostgreSQL URL.

    Raises:
        InputError: `location` is empty, or is a URL with an unsupported scheme.
    """
    return LocalBackend(open_store(location))
