"""Track sources: a file path, an in-memory file or a ledger revision."""

from vfr.core import limits
from vfr.files.text import read_bytes
from vfr.ledger.stored_run import StoredRevision
from vfr.track.file import TrackFile

type TrackSource = str | TrackFile | StoredRevision


def get_source_name(source: TrackSource) -> str:
    """Return the name of `source` for messages."""
    return source if isinstance(source, str) else source.name


def load_source(source: TrackSource) -> TrackFile:
    """Read a Track's bytes. Raises InputError."""
    if isinstance(source, str):
        return TrackFile(source, read_bytes(source, limits.MAX_TRACK_BYTES))
    return source if isinstance(source, TrackFile) else source.load_file()
