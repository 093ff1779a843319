"""The entry that replaces an erased run of format 1, which can only be erased entirely."""

from datetime import datetime
from decimal import Decimal
from typing import NamedTuple, Self

from vfr.core.rules import Finding
from vfr.run import Erasure
from vfr.track import mapper
from vfr.track.formats import CURRENT_FORMAT
from vfr.track.graph import MalformedTrackError, Statements
from vfr.track.section import SectionWriter
from vfr.track.turtle import format_block, format_literal, format_preamble
from vfr.track.write_events import write_event


class Tombstone(NamedTuple):
    """The id and the erasure event of an erased run."""

    namespace: str
    run_id: str
    revision: int
    erasure: Erasure
    stored_at: datetime

    @classmethod
    def read(cls, graph: Statements) -> Self:
        """Read the tombstone in `graph`. Raises MalformedTrackError."""
        runs = graph.find_instances("vfr:ErasedRun")
        if len(runs) != 1:
            raise MalformedTrackError(
                Finding("LEDGER-04", "the index lists this entry as a tombstone: expected one vfr:ErasedRun")
            )
        run = runs[0]
        return cls(
            namespace=run.iri.removesuffix("execution"),
            run_id=run.get("dcterms:identifier", str),
            revision=int(run.get("vfr:erasedAtRevision", Decimal)),
            erasure=mapper.read_model(Erasure, run.get_link("vfr:event")),
            stored_at=run.get("vfr:storedAt", datetime),
        )

    @property
    def turtle(self) -> str:
        """The ledger entry, as Turtle."""
        erasure = f"run:erasure-{self.revision}"
        run = format_block(
            "run:execution",
            ("a", "vfr:ErasedRun"),
            ("vfr:formerType", "vfr:OpExecution"),
            ("dcterms:identifier", format_literal(self.run_id)),
            ("vfr:event", erasure),
            ("vfr:erasedAtRevision", format_literal(self.revision)),
            ("vfr:storedAt", format_literal(self.stored_at)),
        )
        event = write_event(erasure, self.erasure, SectionWriter(CURRENT_FORMAT), ("vfr:eventNumber", "1"))
        return format_preamble(self.namespace) + run + event
