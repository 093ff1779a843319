"""Read answers from a table with one row per answer, per fact or per checker."""

from datetime import datetime
from functools import partial

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.model import as_time
from vfr.files.table import UNCLOSED_QUOTE, Sheet, SheetRow, normalize_heading, parse_table
from vfr.importers.cells import is_answer, is_answer_or_score, read_cell
from vfr.importers.columns import ColumnRoles, find_header, parse_column_mapping, resolve_column_roles
from vfr.importers.options import ImportOptions
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact, format_answer_location, reject_near_duplicates

_BLANK_HINT = "set its meaning with {blank=cant-tell}, {blank=absent} or {blank=unasked}"
_BLANK_ANSWERS = frozendict(
    {
        None: RawAnswer(parse_error="is blank", hint=_BLANK_HINT),
        "cant-tell": RawAnswer(None),
        "absent": RawAnswer(),
        "unasked": RawAnswer(),  # only used for a checker that was asked, and so is absent
    }
)
_BLANK_ROW_ANSWER = RawAnswer(
    parse_error="is blank", hint=f"{_BLANK_HINT}, or delete the row if it is a note"
)
_EXPECTED_LAYOUT = "a fact column and a column for each checker, or the columns fact, checker and answer"
_TOTAL_HEADINGS = {
    "total",
    "totals",
    "grand_total",
    "sum",
    "count",
    "mean",
    "average",
    "majority",
    "consensus",
}
_NOTE_HEADINGS = {"note", "notes", "comment", "comments", "remarks", "reason", "reasons"}
_TRUTH_HEADINGS = {"truth", "ground_truth", "gold", "gold_label", "true_label", "expected", "should_proceed"}
_NON_CHECKER_HEADINGS = _TOTAL_HEADINGS | _NOTE_HEADINGS | _TRUTH_HEADINGS


def read_table_answers(text: str, file: str, options: ImportOptions) -> RawAnswers:
    """Parse `text` as a table. Raises InputError if it is malformed or its layout is ambiguous."""
    column_mapping = parse_column_mapping(options.columns)
    sheet = parse_table(text, file, partial(find_header, column_mapping=column_mapping), _EXPECTED_LAYOUT)
    for row in sheet.titles:
        # Sorting a sheet together with its header moves answers above the header.
        has_header_width = len(row.cells) == len(sheet.header)
        if any(map(is_answer_or_score if has_header_width and options.cutoffs else is_answer, row.cells[1:])):
            raise sheet.make_error("contains an answer, but is above the header: move it or delete it", row)
    selected_checkers = options.select_checkers(sheet.header)
    roles = resolve_column_roles(
        sheet, column_mapping, {*selected_checkers, *options.cutoffs} & set(sheet.header)
    )
    blank_answer = _BLANK_ANSWERS[options.blank]
    if "fact" not in roles:
        return _read_checker_rows(sheet, roles, blank_answer)
    if "checker" in roles:
        return _read_answer_rows(sheet, roles, blank_answer)
    return _read_fact_rows(sheet, roles, blank_answer, has_selection=bool(selected_checkers))


def _read_answer_rows(sheet: Sheet, roles: ColumnRoles, blank_answer: RawAnswer) -> RawAnswers:
    fact_index, checker_index, answer_index = roles["fact"], roles["checker"], roles["answer"]
    rows: dict[str, dict[str, SheetRow]] = {}
    for row in sheet.rows:
        _reject_unclosed_quote(sheet, row, answer_index)
        for column in (fact_index, checker_index):
            if not row.cells[column]:
                raise sheet.make_error("is blank", row, column)
        first_row = rows.setdefault(row.cells[fact_index], {}).setdefault(row.cells[checker_index], row)
        if first_row is not row:
            raise sheet.make_error(f"repeats the fact and checker of row {first_row.line}", row)

    reject_near_duplicates(rows, "fact")

    def build_fact(rows_by_checker: dict[str, SheetRow]) -> RawFact:
        answers = {
            checker: _parse_answer(row, answer_index, roles, blank_answer)
            for checker, row in rows_by_checker.items()
        }
        times = filter(None, (_parse_time(sheet, row, roles) for row in rows_by_checker.values()))
        return RawFact(answers, blank_answer, time=min(times, default=None))

    def format_location(fact: str, checker: str) -> str:
        row = rows[fact].get(checker)
        return sheet.format_location(row, answer_index) if row else format_answer_location(fact, checker)

    checkers = dict.fromkeys(row.cells[checker_index] for row in sheet.rows)
    return RawAnswers(
        {name: build_fact(rows_by_checker) for name, rows_by_checker in rows.items()},
        checkers,
        format_location,
    )


def _read_fact_rows(
    sheet: Sheet, roles: ColumnRoles, blank_answer: RawAnswer, *, has_selection: bool
) -> RawAnswers:
    if "answer" in roles:
        columns = {sheet.header[roles["answer"]] or "answer": roles["answer"]}
    else:
        columns = _collect_unassigned_columns(sheet, roles, "checker", has_selection=has_selection)
    rows = _index_rows_by_name(sheet, roles["fact"], "fact")
    facts = {}
    for name, row in rows.items():
        answers = {
            checker: _parse_answer(row, column_index, roles, blank_answer)
            for checker, column_index in columns.items()
            if row.cells[column_index]
        }
        default_answer = _BLANK_ROW_ANSWER if blank_answer.parse_error and not answers else blank_answer
        facts[name] = RawFact(answers, default_answer, time=_parse_time(sheet, row, roles))
    return RawAnswers(
        facts, columns, lambda fact, checker: sheet.format_location(rows[fact], columns[checker])
    )


def _read_checker_rows(sheet: Sheet, roles: ColumnRoles, blank_answer: RawAnswer) -> RawAnswers:
    columns = _collect_unassigned_columns(sheet, roles, "fact", has_selection=False)
    rows = _index_rows_by_name(sheet, roles["checker"], "checker")
    time = min(filter(None, (_parse_time(sheet, row, roles) for row in sheet.rows)), default=None)
    facts = {
        name: RawFact(
            {
                checker: read_cell(row.cells[column_index])
                for checker, row in rows.items()
                if row.cells[column_index]
            },
            blank_answer,
            time=time,
        )
        for name, column_index in columns.items()
    }
    if not rows:
        raise InputError("has no checkers below it", location="the header")
    return RawAnswers(facts, rows, lambda fact, checker: sheet.format_location(rows[checker], columns[fact]))


def _parse_answer(row: SheetRow, column_index: int, roles: ColumnRoles, blank_answer: RawAnswer) -> RawAnswer:
    answer = read_cell(row.cells[column_index]) if row.cells[column_index] else blank_answer
    return answer._replace(reason=row.cells[roles["reason"]]) if "reason" in roles else answer


def _parse_time(sheet: Sheet, row: SheetRow, roles: ColumnRoles) -> datetime | None:
    try:
        return as_time(row.cells[roles["time"]]) if "time" in roles and row.cells[roles["time"]] else None
    except ValueError as error:
        raise sheet.make_error(str(error), row, roles["time"]) from None


def _collect_unassigned_columns(
    sheet: Sheet, roles: ColumnRoles, noun: str, *, has_selection: bool
) -> dict[str, int]:
    """Return the index of each column with no role, by heading. `has_selection` allows any heading."""
    columns: dict[str, int] = {}
    hint = "name the checkers with {checkers}" if noun == "checker" else "delete it, or rename it"
    for column_index, name in enumerate(sheet.header):
        if column_index in roles.values():
            continue
        if not has_selection and (not name or normalize_heading(name) in _NON_CHECKER_HEADINGS):
            message = (
                f"is {format_truncated(name)}, which does not look like a {noun}" if name else "has no name"
            )
            raise InputError(f"column {column_index + 1} {message}", location="the header", hint=hint)
        if name and columns.setdefault(name, column_index) != column_index:
            raise InputError(f"the {noun} {format_truncated(name)} appears twice", location="the header")
    return columns


def _index_rows_by_name(sheet: Sheet, column_index: int, noun: str) -> dict[str, SheetRow]:
    rows: dict[str, SheetRow] = {}
    for row in sheet.rows:
        _reject_unclosed_quote(sheet, row, 0 if column_index else 1)
        if not (name := row.cells[column_index]):
            raise sheet.make_error(f"has no {noun} name", row, column_index)
        if (first_row := rows.setdefault(name, row)) is not row:
            message = f"repeats the {noun} {format_truncated(name)} of row {first_row.line}"
            hint = "if each row is one answer, use {columns=fact=...,checker=...,answer=...}"
            raise InputError(message, location=sheet.format_location(row), hint=hint)
    for row in sheet.rows[-1:]:
        has_text = any(
            cell and read_cell(cell).score is None
            for index, cell in enumerate(row.cells)
            if index != column_index
        )
        if normalize_heading(row.cells[column_index].rstrip(":")) in _TOTAL_HEADINGS and not has_text:
            raise sheet.make_error(f"looks like a row of totals: delete it, or rename the {noun}", row)
    return rows


def _reject_unclosed_quote(sheet: Sheet, row: SheetRow, answer_index: int) -> None:
    """Reject a cell that contains rows. Two stray quotes, such as ditto marks, produce one in valid CSV."""
    lines = (line for cell in row.cells for line in cell.splitlines()) if row.height > 1 else ()
    for line in lines:
        parts = line.split(sheet.separator)
        has_row_width = len(parts) >= len(sheet.header) - 1 and len(parts) > max(1, answer_index)
        if has_row_width and is_answer(parts[answer_index]):
            raise sheet.make_error(UNCLOSED_QUOTE, row)
