"""A story's tables as plain data, which the terminal and the HTML page render separately."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Tone = Literal["", "good", "bad", "doubt", "wait", "quiet"]
TableLayout = Literal["narrow", "wide", "heat map", "folded"]
MAX_UNSORTED_ROWS = 40
"""The number of rows that the page displays before it collapses the rest."""


class TableCell(NamedTuple):
    """A text with an optional note. `tone` selects only the color, and adds no meaning."""

    text: str
    tone: Tone = ""
    note: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


class StoryTable(NamedTuple):
    """A titled table. With no header, each row is a name and a value."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[TableCell, ...]]
    notes: tuple[str, ...] = ()
    """Explanations of the table and its terms."""
    layout: TableLayout = "narrow"


def build_table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[TableCell | str]],
    *notes: str,
    layout: TableLayout = "narrow",
) -> StoryTable:
    """Build a table. With over MAX_UNSORTED_ROWS `rows`, those with errors or warnings sort first."""
    cells = [
        tuple([cell if isinstance(cell, TableCell) else TableCell(cell) for cell in row]) for row in rows
    ]
    if len(cells) > MAX_UNSORTED_ROWS:
        cells.sort(key=lambda row: -sum(cell.tone in ("bad", "doubt", "quiet") for cell in row))
    return StoryTable(title, tuple(header), cells, tuple(filter(None, notes)), layout)
