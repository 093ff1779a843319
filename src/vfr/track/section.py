"""The writer for one section of a Track. Each revision adds one section."""

from typing import NamedTuple
lazy import hmac

from vfr.track.formats import TrackFormat
from vfr.track.turtle import Property

RECORDER = "vfr:recorder"
"""The agent that asserts derived results."""


class Section(NamedTuple):
    """A section's Turtle. Outside a ledger, all of it is in `entry`."""

    entry: str
    text: str
    """The statements that a ledger stores separately, so that they can be erased."""


def compute_commitment(salt: str | None, digest: str) -> str:
    """Return the HMAC-SHA256 of `digest`, keyed with `salt`. Outside a ledger `salt` is None."""
    return hmac.digest(bytes.fromhex(salt or ""), bytes.fromhex(digest), "sha256").hex()


class SectionWriter:
    """The state of a section being written: its format, and the separately stored text."""

    def __init__(
        self,
        track_format: TrackFormat,
        *,
        separates_text: bool = False,
        erased: bool = False,
        run_salt: str | None = None,
    ) -> None:
        self.format, self.separates_text, self.erased, self._run_salt = (
            track_format,
            separates_text,
            erased,
            run_salt,
        )
        self.text: list[str] = []

    def write_evidence(self, subject: str, predicate: str, objects: str | None) -> Property:
        """Return the property for erasable text or, if text is separated, store it and return a marker."""
        if not (self.separates_text and objects):
            return predicate, objects
        self.text.append(f"{subject} {predicate} {objects} .\n")
        return "vfr:textApart", predicate

    def write_commitment(self, digest: str | None) -> Property:
        """Return the vfr:commitment for a separately stored `digest`. It can be compared, but not guessed."""
        if self.separates_text and digest and self._run_salt and not self.erased:
            return "vfr:commitment", f'"{compute_commitment(self._run_salt, digest)}"'
        return "vfr:commitment", f'"{digest}"' if digest and self.erased else None

    def write_assertor(self, agent: str = RECORDER) -> Property:
        """Return earl:assertedBy `agent` for an automatic assertion, if the format writes that property."""
        return self.format.filter_property("earl:assertedBy", agent)
