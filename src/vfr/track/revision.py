"""One revision of a Track."""

from datetime import datetime
from typing import NamedTuple

from vfr.run import Event
from vfr.track.formats import CURRENT_FORMAT, TrackFormat


class Revision(NamedTuple):
    """The events of one section, and the ledger's storage metadata."""

    events: tuple[Event, ...] = ()
    format: TrackFormat = CURRENT_FORMAT
    """The format of its section, which may be later than that of the Track's first section."""
    stored_at: datetime | None = None
    salt: str | None = None
    """A random hexadecimal salt, stored with the text, which prevents guessing the text from its digest."""
    text_digest: str | None = None
    """The SHA-256 of the stored text. None if the revision is not stored yet, or has no text."""
    erased: bool = False
