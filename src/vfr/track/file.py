"""A Track's bytes, with their name and syntax."""

import codecs
import hashlib
import json
import re
from pathlib import PurePath
from typing import NamedTuple

from pyoxigraph import RdfFormat

from vfr.track.syntax import detect_syntax

_ID_LINE_PATTERN = re.compile(rb'^    dcterms:identifier ("[^\r\n]+") ;\r?$', re.MULTILINE)


class TrackFile(NamedTuple):
    """A Track file, or a ledger entry with its separately stored text."""

    name: str
    raw: bytes
    texts: tuple[bytes, ...] = ()
    """For an entry, the text of each revision. Empty bytes for a revision without text."""
    erased_count: int = 0
    """For an entry, the number of its run's revisions that an erasure in the ledger covers."""

    @property
    def data(self) -> bytes:
        """`raw` without a byte order mark, followed by `texts`."""
        return b"".join([self.raw.removeprefix(codecs.BOM_UTF8), *self.texts])

    @property
    def digest(self) -> str:
        """The SHA-256 of the file, or of the entry."""
        return hashlib.sha256(self.raw).hexdigest()

    @property
    def syntax(self) -> RdfFormat:
        """The RDF syntax. An unknown extension defaults to TriG, a superset of Turtle and N-Triples."""
        return RdfFormat.TURTLE if self.texts else detect_syntax(self.name) or RdfFormat.TRIG

    @property
    def stated_id(self) -> str | None:
        """The unverified run id, matched by pattern. It identifies a Track that cannot be parsed."""
        match = _ID_LINE_PATTERN.search(self.raw)
        try:
            return str(json.loads(match[1])) if match else None
        except ValueError:
            return None

    @property
    def stem(self) -> str:
        """The file name without its directory and suffix."""
        return PurePath(self.name).stem.encode(errors="replace").decode()
