"""Index lines and the entries that they describe. docs/ledger-format.md specifies the format."""

import hashlib
import re
import sys
from typing import NamedTuple, Self
lazy from zlib import crc32

from vfr.core.rules import Finding
from vfr.track import Track
from vfr.track.formats import CURRENT_FORMAT, FORMATS, TrackFormat
from vfr.track.stage import Stage

LINE_WIDTH, NUMBER_OFFSET, KEY_OFFSET, LINKS_OFFSET = 192, 3, 78, 123
"""The length of an index line in bytes, and the offsets of its number, key and links."""
LINK_DEPTHS = (1, 2, 3, 4, 5, 32)
"""Key prefix lengths. Each link is the number of the latest earlier entry with the same key prefix."""
_LINKS_FORMAT = " ".join(["%09d"] * len(LINK_DEPTHS))
_LINE_PATTERN = re.compile(
    f"v({'|'.join(map(str, FORMATS))})"
    r" (\d{9}) ([0-9a-f]{64}) ([0-9a-f]{32}) (\d{6}) (owes|open|sent|done|gone) ([\d ]{59}) .{8}\n",
    re.ASCII,
)
# An entry is verified byte for byte, and no literal in it spans lines, so these patterns need no parser.
_TEXT_DIGEST_PATTERN = re.compile(rb'\n    vfr:textDigest "sha256:([0-9a-f]{64})" \.\n\n')
_ERASURE_PATTERN = re.compile(rb"\nrun:erasure-([1-9][0-9]{0,5}) a vfr:Erasure ;\n")
_INDEX_STATES = frozendict(
    {Stage.EXECUTED: "done", Stage.WITHHELD: "done", Stage.RELEASED: "sent", Stage.ERASED: "open"}
)
"""The index state of each stage that accepts no reviews. Others are `owes` or `open`, by obligations."""


def compute_run_key(run_id: str) -> str:
    """Return the index key of the run `run_id`."""
    return hashlib.sha256(run_id.encode(errors="surrogatepass")).hexdigest()[:32]


def is_run_key(text: str) -> bool:
    """Return whether `text` has the syntax of a run key."""
    return bool(re.fullmatch("[0-9a-f]{32}", text))


def find_text_digest(data: bytes) -> str | None:
    """Return the text digest at the end of the entry `data`, or None if it has no separately stored text."""
    match = _TEXT_DIGEST_PATTERN.search(data, max(0, len(data) - 98))
    return match[1].decode() if match else None


def count_erased_revisions(data: bytes) -> int:
    """Count the revisions that the entry `data` records as erased: all those before its last erasure."""
    match = _ERASURE_PATTERN.match(data, max(0, data.rfind(b"\nrun:erasure-")))
    return int(match[1]) - 1 if match else 0


class EntryMetadata(NamedTuple):
    """The fields of an index line that are derived from the Track, other than its digest."""

    key: str
    revision: int
    state: str
    version: int
    """The stored number of the format of the Track's first section."""

    @classmethod
    def from_track(cls, track: Track) -> Self:
        """Derive the index metadata of `track`."""
        state = _INDEX_STATES.get(track.stage, "owes" if track.decision.outstanding else "open")
        return cls(compute_run_key(track.run.id), track.revision, state, track.format.version)

    @property
    def format(self) -> TrackFormat:
        """The format that `version` names. A damaged row's is read as current, and then fails comparison."""
        return FORMATS.get(self.version, CURRENT_FORMAT)


class NewEntry(NamedTuple):
    """An entry that has not been stored yet."""

    data: bytes
    text: bytes
    digest: str
    metadata: EntryMetadata
    previous_digest: str | None
    """The digest of the run's latest entry, or None for a new run."""

    @classmethod
    def from_bytes(
        cls, data: bytes, text: bytes, metadata: EntryMetadata, previous_digest: str | None = None
    ) -> Self:
        """Build an entry from `data` and `text`, and compute its digest."""
        return cls(data, text, hashlib.sha256(data).hexdigest(), metadata, previous_digest)

    def format_line(self, number: int, links: list[int]) -> bytes:
        """Format the index line that stores this entry as entry `number`."""
        return format_index_line(number, self.digest, self.metadata, links)


class Entry(NamedTuple):
    """One line of the index."""

    number: int
    digest: str
    metadata: EntryMetadata
    links: str
    """Only the last link, if the store's `get_history` needs no links to find a run."""

    @classmethod
    def parse(cls, line: bytes) -> Self | None:
        """Parse an index line, or return None if it is damaged."""
        if not (is_intact(line) and (match := _LINE_PATTERN.fullmatch(line.decode("latin-1")))):
            return None
        version, number, digest, key, revision, state, links = match.groups()
        return cls(
            int(number), digest, EntryMetadata(key, int(revision), sys.intern(state), int(version)), links
        )

    @property
    def previous(self) -> int:
        """The entry number of the run's previous revision, or 0."""
        return int(self.links.rpartition(" ")[2] or 0)

    @property
    def is_tombstone(self) -> bool:
        """Whether this entry replaces an erased run of format 1, whose text is part of its entries."""
        return self.metadata.state == "gone" and not self.metadata.format.stores_text_separately

    def has_digest(self, data: bytes | None) -> bool:
        """Return whether the SHA-256 of `data` is this entry's digest."""
        return data is not None and hashlib.sha256(data).hexdigest() == self.digest


def check_revision_order(previous: EntryMetadata | None, metadata: EntryMetadata) -> str | None:
    """Return an error message if `metadata` cannot follow `previous` in the same run, or None."""
    expected_revision = previous.revision + 1 if previous else 1
    if previous and previous.state in ("done", "gone") and metadata.state not in (previous.state, "gone"):
        return "this entry reopens a run that was closed"
    if previous and previous.version != metadata.version:
        return f"this entry has format {metadata.version}, but its run has format {previous.version}"
    if metadata.revision != expected_revision:
        return f"this entry is revision {metadata.revision} of its run: expected revision {expected_revision}"
    return None


def is_intact(line: bytes) -> bool:
    """Return whether the checksum of `line` is correct."""
    return line[LINE_WIDTH - 9 :] == b"%08x\n" % crc32(line[: LINE_WIDTH - 9])


def update_links(latest_by_prefix: dict[str, int], key: str, number: int) -> list[int]:
    """Return the links of entry `number`, and record it in `latest_by_prefix` for each prefix of `key`."""
    links = []
    for depth in LINK_DEPTHS:
        links.append(latest_by_prefix.get(prefix := key[:depth], 0))
        latest_by_prefix[prefix] = number
    return links


def format_index_line(number: int, digest: str, metadata: EntryMetadata, links: list[int]) -> bytes:
    """Format an index line, including its checksum."""
    key, revision, state, version = metadata
    fields = f"v{version} {number:09} {digest} {key} {revision:06} {state} {format_links(links)} "
    return b"%s%08x\n" % (encoded_fields := fields.encode(), crc32(encoded_fields))


def format_links(links: list[int]) -> str:
    """Format the links field of an index line."""
    return _LINKS_FORMAT % tuple(links)


def make_damaged_line_finding(file: str, position: int, line: bytes) -> Finding:
    """Return the finding for a `line` that is not a valid index line for entry `position`."""
    if b"\r" in line:
        message = "the index has been converted to CRLF: restore the ledger with its .gitattributes"
    elif (entry := Entry.parse(line)) and entry.number != position:
        message = f"found entry {entry.number}, expected entry {position}: lines were removed, added or moved"
    else:
        message = "this line of the index was edited or damaged"
    return Finding("LEDGER-01", message, file=file, line=position)
