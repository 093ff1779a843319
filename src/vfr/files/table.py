"""Parse CSV and TSV, including hand-edited files and spreadsheet exports."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.files.text import StrPath, read_text

_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_MAX_HEADER_SEARCH_ROWS = 20
_MAX_CELLS = 5 * limits.MAX_CELLS
_MAX_ROW_LENGTH = 4_000_000
UNCLOSED_QUOTE = "opens a quote that spans the following rows: close it, and double any quote inside it"


class SheetRow(NamedTuple):
    """One row of a table, and the line on which it starts."""

    line: int
    cells: list[str]
    height: int = 1
    """The number of lines in the row: a quoted cell may contain line breaks."""


type HeaderFinder = Callable[[list[SheetRow]], int | None]


class Sheet(NamedTuple):
    """A table's header and rows, as text."""

    file: str
    header: list[str]
    rows: list[SheetRow]
    """Each row is padded with blank cells to the header's length."""
    separator: str = ","
    titles: Sequence[SheetRow] = ()
    """The rows above the header."""

    def find_column(self, name: str) -> int | None:
        """Find the column whose `normalize_heading` is `name`. Raises InputError if there are two."""
        keys = [normalize_heading(cell) for cell in self.header]
        if keys.count(name) > 1:
            raise InputError(f"has two columns named {name}", self.file, "the header")
        return keys.index(name) if name in keys else None

    def format_location(self, row: SheetRow, column: int | None = None) -> str:
        """Format the location of `row`, or of its cell in `column`, for a message."""
        return f"row {row.line}" + ("" if column is None else f", column {self.header[column] or column + 1}")

    def make_error(self, reason: str, row: SheetRow, column: int | None = None) -> InputError:
        """Return an InputError located at `row`, or at its cell in `column`."""
        return InputError(reason, self.file, self.format_location(row, column))


def normalize_heading(cell: str) -> str:
    """Normalize a heading's letter case, spaces and hyphens."""
    return "_".join(cell.lower().replace("-", " ").split())


def read_table(path: StrPath, find_header: HeaderFinder, expected: str) -> Sheet:
    """Read a table from a file. Raises InputError.

    `find_header` returns the index of the header among the first rows, so that title rows are skipped.
    If it returns None, the error message describes the header with `expected`.
    """
    return parse_table(read_text(path), str(path), find_header, expected)


def parse_table(text: str, file: str, find_header: HeaderFinder, expected: str) -> Sheet:
    """Parse a table's text, as `read_table` does. Raises InputError."""
    if max(text.count("\n"), text.count("\r")) > _MAX_CELLS:
        raise InputError(f"has over {_MAX_CELLS:,} lines", file)
    scores, errors = {}, []
    for separator in _SEPARATORS:
        first_rows: list[SheetRow] = []
        try:
            first_rows.extend(islice(_iter_rows(text, separator, file), _MAX_HEADER_SEARCH_ROWS))
        except InputError as error:
            errors.append(error)  # this may only mean that the separator is wrong
        if (header_index := find_header(first_rows)) is not None:
            scores[separator, header_index] = _score_separator(first_rows[header_index:])
    if not scores:
        reason = f"has no header row: expected {expected}" if text.strip() else "is empty"
        raise errors[0] if errors else InputError(reason, file)
    separator, header_index = max(scores, key=scores.__getitem__)
    rows = list(_iter_rows(text, separator, file))
    return _make_rectangular(
        Sheet(file, rows[header_index].cells, rows[header_index + 1 :], separator, rows[:header_index])
    )


def _score_separator(rows: list[SheetRow]) -> tuple[bool, int, int]:
    """Rank a separator by whether it splits the header cleanly, then by how many lines it splits."""
    header = rows[0].cells
    line_count = sum(row.height for row in rows if 1 < len(row.cells) <= len(header))
    return not any(separator in header[0] for separator in _SEPARATORS), line_count, len(header)


def _iter_rows(text: str, separator: str, file: str) -> Iterator[SheetRow]:
    line, cell_count, row_size = 1, 0, 0
    row_lines: list[str] = []

    def iter_lines() -> Iterator[str]:
        nonlocal row_size
        for match in _LINE.finditer(text):
            if (row_size := row_size + match.end() - match.start()) > _MAX_ROW_LENGTH:
                raise InputError(f"is over {_MAX_ROW_LENGTH:,} characters long", file, f"row {line}")
            row_lines.append(match[0])
            yield row_lines[-1]

    csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW_LENGTH))
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    try:
        for raw_cells in reader(iter_lines()):
            if len(row_lines) > 1:  # a stray quote is harmless, unless it spans other rows
                next(reader(row_lines, strict=True))
            cells = [cell.strip() for cell in raw_cells] if any(raw_cells) else []
            while cells and not cells[-1]:
                cells.pop()
            if (cell_count := cell_count + len(cells)) > _MAX_CELLS:
                raise InputError(f"has over {_MAX_CELLS:,} cells", file)
            if cells:
                yield SheetRow(line, cells, len(row_lines))
            line, row_size = line + len(row_lines), 0
            row_lines.clear()
    except csv.Error:
        raise InputError(UNCLOSED_QUOTE, file, f"row {line}") from None


def _make_rectangular(table: Sheet) -> Sheet:
    column_count = len(table.header)
    if column_count * len(table.rows) > _MAX_CELLS:
        raise InputError(f"has over {_MAX_CELLS:,} cells", table.file)
    for row in table.rows:
        if len(row.cells) > column_count:
            raise table.make_error(f"has {len(row.cells)} cells, but the header has {column_count}", row)
        if row.cells == table.header:
            raise table.make_error("repeats the header: delete it", row)
        row.cells.extend([""] * (column_count - len(row.cells)))
    # Drop columns with no heading and no values, which spreadsheets export as padding.
    used_columns = [
        index
        for index in range(column_count)
        if table.header[index] or any(row.cells[index] for row in table.rows)
    ]
    if len(used_columns) == column_count:
        return table
    rows = [row._replace(cells=[row.cells[index] for index in used_columns]) for row in table.rows]
    return table._replace(header=[table.header[index] for index in used_columns], rows=rows)
