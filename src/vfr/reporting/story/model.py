"""The story of one run as plain data, and its layout as text."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from vfr.core.display import MAX_PROSE_DISPLAY_LENGTH, truncate_text
from vfr.core.rules import Finding
from vfr.core.tables import StoryTable, TableCell
from vfr.core.text import escape_unprintable, format_columns
from vfr.reporting.story.narrative import GatePath
from vfr.reporting.verdicts import LIMITS_OF_PROOF, VERDICTS, RunVerdict
from vfr.verification.result import Verification


@dataclass(frozen=True)
class Story:
    """The result of `show`: what happened in one run, and why. Its `str` is what `vfr show` prints.

    It is truthy only if every Track that was checked with it passed.

    Attributes:
        run_id: The run's id, or None if it is unreadable.
        file: The name of the latest revision's file.
        verdict: "verified", "consistent", "passedAlone", "known", "cantTell" or "failed".
        cause: Why the run was held, stopped or cleared. Empty if the run is unreadable.
        sentences: The cause, then each event in order.
        failure_summary: A plain-language summary of the findings. Empty if there are none.
        notices: Notes on the verdict and its limits.
        findings: Each `Finding` on the run's revisions.
        known: The findings that the `known` file lists. They are not in `findings`.
        path: For each fired gate, its `readings`, `gate`, `obligation` and `reviews`.
        outcome: A cell whose `text` is the run's state, or None if the run is unreadable.
        tables: The evidence tables, each with `title`, `header` and `rows`.
        verification: The `Verification` of all Tracks that were checked.
    """

    run_id: str | None
    file: str
    verdict: RunVerdict
    failure_summary: str
    notices: list[str]
    findings: list[Finding]
    known: list[Finding]
    verification: Verification[Any] = field(repr=False)
    sentences: list[str] = field(default_factory=list)
    path: list[GatePath] = field(default_factory=list)
    outcome: TableCell | None = None
    tables: list[StoryTable] = field(default_factory=list)

    @property
    def cause(self) -> str:
        """Why the run was held, stopped or cleared. Empty if the run is unreadable."""
        return self.sentences[0] if self.sentences else ""

    def __bool__(self) -> bool:
        return bool(self.verification)

    def __str__(self) -> str:
        return "\n".join(render_lines(self))


def render_lines(story: Story, width: int = 100) -> Iterator[str]:
    """Render `story` for a terminal of `width` columns."""

    def wrap_text(text: str, indent: str = "  ") -> list[str]:
        hanging_indent = " " * (len(indent) + 2)
        first_line, *other_lines = text.split("\n")
        # Only the first line gets the shallow indent, so that user text cannot spoof a new item.
        return [
            part
            for line, initial_indent in (
                (first_line, indent),
                *((line, hanging_indent) for line in other_lines),
            )
            for part in textwrap.wrap(
                escape_unprintable(line),
                width,
                initial_indent=initial_indent,
                subsequent_indent=hanging_indent,
                break_on_hyphens=False,
            )
        ]

    # The verdict comes first, so that a run id cannot spoof it.
    yield escape_unprintable(
        f"{VERDICTS[story.verdict].upper()}: {truncate_text(story.run_id or story.file)}"
    )
    for summary in filter(None, (story.failure_summary, story.cause)):
        yield from wrap_text(summary)
    yield from ("", "The record")
    unchecked_notices = [f"Not checked: {item}" for item in story.verification.not_checked]
    for notice in (*story.notices, *unchecked_notices):
        yield from wrap_text(notice)
    for finding in story.findings:
        yield from wrap_text(escape_unprintable(finding), "  ! ")
    for finding in story.known:
        yield from wrap_text(f"Known: {escape_unprintable(finding)}", "  ! ")
    if story.sentences[1:]:
        yield from ("", "What happened")
        for sentence in story.sentences[1:]:
            yield from wrap_text(sentence)
    if story.path and story.outcome:
        yield from ("", "From reading to outcome")
        for readings, gate, obligation, reviews in story.path:
            yield from wrap_text("; ".join(map(str, readings)))
            for cell in (gate, obligation, *reviews):
                yield from wrap_text(str(cell), "    -> ")
        yield from wrap_text(str(story.outcome), "  => ")
    for table in story.tables:
        yield from ("", escape_unprintable(table.title))
        columns = _format_table_columns(table)
        is_multiline = any("\n" in cell.text for row in table.rows for cell in row)
        if table.layout == "heat map" or not (is_multiline or max(map(len, columns)) > width):
            yield from columns
        else:
            for first_cell, *other_cells in table.rows:
                labeled_cells = zip(table.header[1:], map(str, other_cells), strict=False)
                row_text = "; ".join(f"{name}: {text}" for name, text in labeled_cells if text) or str(
                    other_cells[0]
                )
                yield from wrap_text(f"{first_cell}{' -' if table.header else ':'} {row_text}")
        for note in table.notes:
            yield from wrap_text(note)
    yield ""
    yield from textwrap.wrap(LIMITS_OF_PROOF, width)


def _format_table_columns(table: StoryTable) -> list[str]:
    rows: list[Sequence[object]] = [table.header, *table.rows] if table.header else [*table.rows]
    if table.layout == "heat map":  # a fact may be long, so it goes last
        rows = [[*row[1:], row[0]] for row in rows]
    return [f"  {line}" for line in format_columns(rows, max_width=MAX_PROSE_DISPLAY_LENGTH)]
