"""Drafts: runs that have not been validated or decided yet."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, NamedTuple, Self

from vfr.core.errors import VfrError
from vfr.files.documents import Document, read_run_documents
from vfr.files.text import StrPath
from vfr.policy import Policy
from vfr.recording.admission import prepare_track
from vfr.run import Run
from vfr.track import Track

type RunLike = Run | Mapping[str, Any]


class Draft(NamedTuple):
    """An unvalidated run, and the document that its error messages refer to. It is picklable."""

    document: Document
    run: RunLike | None = None
    """None if the document itself is the run."""
    error: VfrError | None = None
    """An error that was detected earlier, which `build_track` raises so that results stay in order."""

    @classmethod
    def from_run(cls, run: RunLike, name: str = "") -> Self:
        """Create the draft of an in-memory `run`, which error messages call `name`."""
        return cls(Document("null", name, has_lines=False), run)

    @classmethod
    def from_runs(cls, runs: Iterable[RunLike] | StrPath, noun: str = "run") -> list[Self]:
        """Create drafts from a file or from in-memory `runs`, which error messages call `noun` 1, 2, ..."""
        if isinstance(runs, str | PathLike):
            return [cls(document) for document in read_run_documents(runs)]
        return [cls.from_run(run, f"{noun} {number}") for number, run in enumerate(runs, 1)]

    def parse_run(self) -> Run:
        """Validate the run. Raises InputError."""
        return as_run(self.document.load() if self.run is None else self.run)

    def build_track(self, policy: Policy) -> Track:
        """Decide the run under `policy`, and prepare its Track for storage. Raises InputError."""
        if self.error:
            raise self.error
        with self.document.locate_errors():
            return prepare_track(Track(policy, self.parse_run()))


def as_run(run: object) -> Run:
    """Validate `run`, unless it is already a Run. Raises InputError."""
    return run if isinstance(run, Run) else Run.parse(dict(run) if isinstance(run, Mapping) else run)
