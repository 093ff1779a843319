"""One object for each Track format. No code outside this package branches on a version number."""

from vfr.track.formats.base import TrackFormat
from vfr.track.formats.format_1 import FORMAT_1
from vfr.track.formats.format_2 import FORMAT_2
from vfr.track.formats.format_3 import FORMAT_3

FORMATS: frozendict[object, TrackFormat] = frozendict(
    {track_format.version: track_format for track_format in (FORMAT_1, FORMAT_2, FORMAT_3)}
)
"""Every format that this release reads, by its stored version number."""
CURRENT_FORMAT: TrackFormat = FORMAT_3
"""The format of new Tracks, and of new sections of older Tracks."""
IMPLICIT_FORMAT: TrackFormat = FORMAT_1
"""The format of a revision that has no vfr:revisionFormat."""

__all__ = ["CURRENT_FORMAT", "FORMATS", "IMPLICIT_FORMAT", "TrackFormat"]
