"""A decided run as Turtle, in one section for each revision."""

import hashlib
from functools import cached_property

lazy import rdflib

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.track.decided_run import DecidedRun
from vfr.track.section import Section, SectionWriter
from vfr.track.turtle import format_block, format_literal, format_preamble
from vfr.track.write import write_run
from vfr.track.write_events import write_revision
lazy from vfr.track.interop import to_rdflib


class SerializedRun(DecidedRun):
    """The serialization of a Track. Signatures cover the digest of its first section."""

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        """The Turtle that each revision adds. The first section also has the policy and the readings."""
        return tuple([track.last_section for track in (*self.earlier_revisions, self)])

    @cached_property
    def first_section_digest(self) -> str:
        """The SHA-256 of the first section, excluding comments and blank lines."""
        entry, text = (self.earlier_revisions[0] if self.earlier_revisions else self).last_section
        # Hash the actual text: outside a ledger, no other check compares it with the stated digest.
        if text and (stated_digest := self.revisions[0].text_digest):
            entry = entry.replace(stated_digest, hashlib.sha256(text.encode()).hexdigest())
        statements = [f"{line}\n" for line in entry.split("\n") if line and not line.startswith("#")]
        return hashlib.sha256("".join(statements).encode()).hexdigest()

    @cached_property
    def last_section(self) -> Section:
        """The Turtle that the latest revision adds."""
        revision = self.revisions[-1]
        separates_text = self.format.stores_text_separately and revision.stored_at is not None
        writer = SectionWriter(
            revision.format,
            separates_text=separates_text,
            erased=revision.erased,
            run_salt=self.revisions[0].salt,
        )
        preamble, node = format_preamble(self.namespace), f"run:revision-{self.revision}"
        parts = [preamble, *write_run(self, writer)] if self.revision == 1 else []
        parts += write_revision(self, writer)
        text, digest = "", None
        if separates_text and (writer.text or self.revision == 1):
            if not revision.erased:
                text = "".join(
                    [preamble, format_block(node, ("vfr:salt", format_literal(revision.salt))), *writer.text]
                )
            digest = revision.text_digest or hashlib.sha256(text.encode()).hexdigest()
        if revision.stored_at:
            storage_properties = (
                ("vfr:storedAt", format_literal(revision.stored_at)),
                ("vfr:textDigest", digest and f'"sha256:{digest}"'),
            )
            parts.append(format_block(node, *storage_properties))
        return Section("".join(parts), text)

    @cached_property
    def turtle(self) -> str:
        """The whole Track as Turtle. Raises InputError if it exceeds `MAX_TRACK_BYTES`."""
        text = "".join([part for section in self.sections for part in section])
        if len(text) > limits.MAX_TRACK_BYTES // 4 and len(text.encode()) > limits.MAX_TRACK_BYTES:
            raise InputError(
                f"the Track of {self.run.id!r} would be over {limits.MAX_TRACK_BYTES // 2**20} MiB"
            )
        return text

    @property
    def graph(self) -> rdflib.Graph:
        """The Track as an rdflib graph."""
        return to_rdflib(self.turtle.encode())
