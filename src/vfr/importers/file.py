"""Read a table or an eval log into answer matrices."""

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.evaluators.metric import Answers
from vfr.files.text import StrPath, read_bytes
from vfr.importers.logs import MAX_JSON_BYTES
from vfr.importers.matrix import build_matrices
from vfr.importers.options import Blank, ImportOptions
from vfr.importers.raw import RawAnswers
from vfr.importers.registry import read_raw_answers
from vfr.run import Artifact

_MAX_BYTES_BY_SUFFIX = frozendict(
    {".eval": limits.MAX_BATCH_BYTES, ".json": MAX_JSON_BYTES, ".jsonl": MAX_JSON_BYTES}
)


@contextmanager
def _pause_gc() -> Iterator[None]:
    """Disable the cyclic garbage collector, whose passes over a large log cost more than the parsing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class ImportedRun(NamedTuple):
    """The answers and metadata of one imported run."""

    answers: Answers
    source: Artifact
    """The file's name, and the digest of the bytes that were parsed."""
    started: datetime | None
    trace_id: str | None
    unlisted_checkers: frozenset[str]
    """The checkers that have no entry in the file for any of the run's facts."""


@dataclass(frozen=True, kw_only=True)
class AnswersFile(ImportOptions):
    """The path of a table or an eval log, its import options, and the variable that its answers fill."""

    path: str
    variable: str | None = None
    id_prefix: str = ""

    @_pause_gc()
    def read(self, policy_cutoffs: Mapping[str, Decimal] | None = None) -> list[ImportedRun]:
        """Read one run or, with `each_fact`, one run per fact. Raises InputError."""
        path = Path(self.path)
        data = read_bytes(self.path, _MAX_BYTES_BY_SUFFIX.get(path.suffix.lower(), limits.MAX_DOCUMENT_BYTES))
        name = "standard input" if self.path == "-" else os.fsencode(path.name).decode(errors="replace")
        source = Artifact.of(data, name)
        try:
            raw_answers = read_raw_answers(
                data, self.path, replace(self, cutoffs={**(policy_cutoffs or {}), **self.cutoffs})
            )
            return [
                _build_imported_run(raw_answers, answers, source)
                for answers in build_matrices(raw_answers, self, policy_cutoffs or {})
            ]
        except InputError as error:
            raise error.with_location(self.path) from None


def _build_imported_run(raw_answers: RawAnswers, answers: Answers, source: Artifact) -> ImportedRun:
    facts = [raw_answers.facts[name] for name in answers.facts]
    started = min((fact.time for fact in facts if fact.time), default=None)
    trace_ids = {fact.trace_id for fact in facts}
    unlisted_checkers = frozenset(answers.checkers).difference(*(fact.answers for fact in facts))
    return ImportedRun(
        answers, source, started, trace_ids.pop() if len(trace_ids) == 1 else None, unlisted_checkers
    )


def read_answers(
    path: StrPath,
    *,
    importer: str | None = None,
    columns: Mapping[str, str] | str | None = None,
    checkers: Sequence[str] | str = (),
    blank: Blank | None = None,
    cutoffs: Mapping[str, Decimal | float] | None = None,
) -> Answers:
    """Read the answer matrix from a table or an eval log.

    Args:
        path: The file to read, or `-` for standard input.
        importer: `table`, `inspect`, `promptfoo`, `mlflow`, `otel` or `deepeval`. By default, the format is
            detected from the content.
        columns: A table's heading for each role (`fact`, `checker`, `answer`, `reason`, `time`), as a mapping
            or as `fact=id,answer=verdict`. Required only if the headings are ambiguous.
        checkers: The checkers to read, as a sequence or a comma-separated string. By default, all.
        blank: The meaning of a blank table cell: `cant-tell` or `absent`. By default, it is an error.
        cutoffs: The minimum score that counts as agreement, by checker. A numeric score with neither a
            verdict nor a cut-off is an error.

    Returns:
        The reading for a `metric` variable, with `facts`, `checkers` and `answers` (one row per fact), and
        the `reasons` and `scores` that the file has.

    Raises:
        InputError: The file is unreadable, malformed or ambiguous, or an option is invalid.
    """
    file = AnswersFile(
        path=os.fspath(path),
        importer=importer,
        columns=columns,
        checkers=checkers,
        blank=blank,
        cutoffs=cutoffs or {},
    )
    return file.read()[0].answers
