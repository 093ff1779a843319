"""Resolve which columns of a table hold the fact, the checker and the answer.

Roles come from unambiguous headings or from the `columns` option. A guess is only used in an error hint.
"""

import re
from collections.abc import Collection, Iterable, Mapping

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.files.table import Sheet, SheetRow, normalize_heading
from vfr.importers.cells import is_answer, is_answer_or_score, is_answer_word

type ColumnRoles = dict[str, int]
"""Maps each role to its column index."""

_LONG_FORMAT_ROLES = ("fact", "checker", "answer")
# Each heading may also have the suffix `_id` or `_name`.
_HEADINGS_BY_ROLE = frozendict(
    fact=("fact", "facts", "claim", "statement", "item", "task", "question", "sample"),
    checker=("checker", "checkers", "judge", "rater", "annotator", "worker", "reviewer", "grader"),
    answer=("answer", "verdict", "label", "vote", "judgment", "judgement"),
    reason=("reason", "rationale", "explanation"),
    time=(),
)
_ROLE_BY_HEADING = frozendict(
    (f"{heading}{suffix}", role)
    for role, headings in _HEADINGS_BY_ROLE.items()
    for heading in headings
    for suffix in ("", "_id", "_name")
)
# Too ambiguous to assign a role, so only used for error hints.
_AMBIGUOUS_HEADINGS = frozendict(
    fact=("id", "text", "input", "prompt"),
    checker=("model", "models", "judges", "raters", "user", "user_id", "name", "coder", "participant"),
    answer=("score", "rating", "result", "value", "choice"),
)


def parse_column_mapping(columns: Mapping[str, str] | str | None) -> dict[str, str]:
    """Parse `columns`, a mapping or `fact=id,answer=verdict`, into headings by role. Raises InputError."""
    if isinstance(columns, str):
        pairs = [part.partition("=")[::2] for part in re.split(r",(?=\s*\w+\s*=)", columns)]
    else:
        pairs = list((columns or {}).items())
    column_mapping: dict[str, str] = {}
    for raw_role, heading in pairs:
        role = raw_role.strip().lower()
        if role not in _HEADINGS_BY_ROLE or role in column_mapping or not str(heading).strip():
            raise InputError(
                f"invalid column role {format_truncated(raw_role)}: "
                f"expected one of {', '.join(_HEADINGS_BY_ROLE)}, each at most once and with a heading",
                hint="for example, use {columns=fact=id,checker=annotator,answer=verdict}",
            )
        column_mapping[role] = normalize_heading(str(heading))
    return column_mapping


def find_header(rows: list[SheetRow], column_mapping: Mapping[str, str]) -> int | None:
    """Return the index of the most likely header row above the first answers, or None."""
    ranks: dict[int, tuple[int, ...]] = {}
    for index, row in enumerate(rows):
        headings = list(map(normalize_heading, row.cells))
        has_mapped_headings = bool(column_mapping) and all(
            heading in headings for heading in column_mapping.values()
        )
        has_role = has_mapped_headings or any(heading in _ROLE_BY_HEADING for heading in headings)
        if not has_mapped_headings and any(map(is_answer_word, row.cells[1:])):
            if any(rank[1] for rank in ranks.values()):
                break
        elif len(headings) > 1:
            # Checker names may be numbers, but a row without answer-like cells ranks higher.
            has_text_headings = not any(map(is_answer_or_score, row.cells[1:]))
            ranks[index] = (
                has_mapped_headings,
                has_role,
                has_text_headings,
                "fact" in headings,
                len(headings),
            )
    # The first row wins a tie, so that a row of misspelled answers is rejected, not used as the header.
    return max(ranks, key=ranks.__getitem__, default=None)


def resolve_column_roles(
    sheet: Sheet, column_mapping: Mapping[str, str], known_checkers: Collection[str]
) -> ColumnRoles:
    """Return the column index of each role. Raises InputError, with a hint, if the headings are ambiguous.

    With fact, checker and answer roles, each row is one answer. With only a fact role, each other column is
    a checker, and with only a checker role, a fact. `known_checkers` are the names in the caller's options.
    """
    explicit_roles = {role: _get_column_index(sheet, heading) for role, heading in column_mapping.items()}
    if len(set(explicit_roles.values())) < len(explicit_roles):
        raise InputError("has one column for two roles", hint="use each column once in {columns}")
    roles = _infer_roles_from_headings(sheet, explicit_roles)
    if set(_LONG_FORMAT_ROLES) <= roles.keys() and not _has_other_answer_column(sheet, roles, explicit_roles):
        return roles
    if explicit_roles.keys() - {"time"} == {"checker"} and not (
        _find_role_columns(sheet, "fact") or _find_role_columns(sheet, "answer")
    ):
        return explicit_roles
    if (
        "fact" in roles
        and "checker" not in explicit_roles
        and _has_checker_columns(sheet, roles, explicit_roles, known_checkers)
    ):
        return explicit_roles | {"fact": roles["fact"]}
    raise _make_ambiguous_roles_error(sheet, explicit_roles)


def _get_column_index(sheet: Sheet, heading: str) -> int:
    """Return the index of the column `heading`, which may be a 1-based number such as `#1`."""
    if (index := sheet.find_column(heading)) is not None:
        return index
    index_by_reference = {f"#{index + 1}": index for index in range(len(sheet.header))}
    if heading not in index_by_reference:
        available_headings = ", ".join(sheet.header[:50])
        raise InputError(
            f"has no column {format_truncated(heading)}; it has {available_headings}", location="the header"
        )
    if sheet.header[index_by_reference[heading]] and all(map(is_answer, sheet.header[1:])):
        raise InputError("starts with a row of answers: add a header")
    return index_by_reference[heading]


def _infer_roles_from_headings(sheet: Sheet, explicit_roles: ColumnRoles) -> ColumnRoles:
    """Extend `explicit_roles` with each role that matches a heading exactly, or has one synonym."""
    roles = dict(explicit_roles)
    for role in _HEADINGS_BY_ROLE.keys() - explicit_roles.keys():
        indexes = [index for index in _find_role_columns(sheet, role) if index not in explicit_roles.values()]
        indexes = [index for index in indexes if index == sheet.find_column(role)] or indexes
        if len(indexes) == 1:
            roles[role] = indexes[0]
    return roles


def _get_distinct_values(sheet: Sheet, index: int) -> set[str]:
    return {row.cells[index] for row in sheet.rows} - {""}


def _find_role_columns(sheet: Sheet, role: str) -> list[int]:
    """Return the indexes of the columns whose heading is a synonym of `role`."""
    indexes = [
        index
        for index, heading in enumerate(sheet.header)
        if _ROLE_BY_HEADING.get(normalize_heading(heading)) == role
    ]
    # A `judge` column of yes and no values holds one checker's answers, not checker names.
    return [index for index in indexes if role != "checker" or not _is_answer_word_column(sheet, index)]


def _is_answer_word_column(sheet: Sheet, index: int) -> bool:
    cells = _get_distinct_values(sheet, index)
    return any(map(is_answer_word, cells)) and all(map(is_answer, cells))


def _is_answer_column(sheet: Sheet, index: int) -> bool:
    cells = _get_distinct_values(sheet, index)
    return bool(cells) and all(map(is_answer, cells))


def _has_other_answer_column(sheet: Sheet, roles: ColumnRoles, explicit_roles: ColumnRoles) -> bool:
    """Return whether another column could be the answer, such as `correct` next to a model's `answer`."""
    if "answer" in explicit_roles or all(
        sheet.find_column(role) == roles[role] for role in _LONG_FORMAT_ROLES
    ):
        return False
    other_indexes = (
        index for index, heading in enumerate(sheet.header) if heading and index not in roles.values()
    )
    return any(_is_answer_column(sheet, index) for index in other_indexes)


def _has_checker_columns(
    sheet: Sheet, roles: ColumnRoles, explicit_roles: ColumnRoles, known_checkers: Collection[str]
) -> bool:
    """Return whether the non-fact columns are clearly checkers, rather than a checker and an answer."""
    other_indexes = [
        index
        for index in range(len(sheet.header))
        if index != roles["fact"] and index not in explicit_roles.values()
    ]
    if any(
        index in other_indexes and sheet.header[index] not in known_checkers
        for index in _find_role_columns(sheet, "checker")
    ):
        return False
    if known_checkers or "answer" in explicit_roles or len(other_indexes) == 1:
        return True
    if any(index in other_indexes for index in _find_role_columns(sheet, "answer")):
        return False
    # With non-standard headings, a column of 0 and 1 may hold checker ids.
    is_fact_explicit = "fact" in explicit_roles or sheet.find_column("fact") is not None
    return is_fact_explicit or all(
        _is_answer_word_column(sheet, index) for index in other_indexes if _is_answer_column(sheet, index)
    )


def _make_ambiguous_roles_error(sheet: Sheet, explicit_roles: ColumnRoles) -> InputError:
    """Build the error for unresolved roles, with the guessed `columns` value as its hint."""
    if not sheet.rows:
        return InputError("has no answers below it", location="the header")
    if not (guessed_roles := _infer_likely_roles(sheet, explicit_roles)):
        return InputError("has no column that names the facts: add one, headed fact", location="the header")
    value = ",".join(
        f"{role}={_format_column_reference(sheet, guessed_roles[role])}"
        for role in _HEADINGS_BY_ROLE
        if role in guessed_roles
    )
    if guessed_roles.keys() == {"checker"}:
        message, hint_prefix = "appears to have a row for each checker, not for each fact", "if so, use"
    elif guessed_roles.keys() == {"fact"}:
        message, hint_prefix = "has an ambiguous fact column", "if the other columns are checkers, use"
    else:
        message, hint_prefix = "has ambiguous fact, checker and answer columns", "if it is correct, use"
    return InputError(message, location="the header", hint=f"{hint_prefix} {{columns={value}}}")


def _infer_likely_roles(sheet: Sheet, explicit_roles: ColumnRoles) -> ColumnRoles:
    """Guess the roles from the headings, and then from the cell values."""
    roles, headings = dict(explicit_roles), list(map(normalize_heading, sheet.header))

    def list_unassigned() -> list[int]:
        return [index for index in range(len(headings)) if index not in roles.values()]

    def is_valid_for_role(role: str, index: int) -> bool:
        if role == "answer":
            return all(map(is_answer_or_score, _get_distinct_values(sheet, index)))
        return not _is_answer_word_column(sheet, index)

    def assign_role(role: str, candidates: Iterable[int]) -> None:
        index = next(
            (index for index in candidates if index not in roles.values() and is_valid_for_role(role, index)),
            None,
        )
        if index is not None:
            roles.setdefault(role, index)

    for role, ambiguous_headings in _AMBIGUOUS_HEADINGS.items():
        assign_role(
            role,
            [
                *_find_role_columns(sheet, role),
                *(headings.index(heading) for heading in ambiguous_headings if heading in headings),
            ],
        )
    if roles.keys() == {"checker"} and all(is_valid_for_role("answer", index) for index in list_unassigned()):
        return roles
    assign_role("fact", (index for index in list_unassigned() if not _is_answer_column(sheet, index)))
    if "fact" not in roles:
        return {}
    if len(roles) > 1 or len(_get_distinct_values(sheet, roles["fact"])) < len(sheet.rows):
        assign_role("answer", reversed(list_unassigned()))
        assign_role("checker", list_unassigned())
    return roles


def _format_column_reference(sheet: Sheet, index: int) -> str:
    """Return a shell-safe reference to column `index`: its heading, or else its number."""
    heading = normalize_heading(sheet.header[index])
    return heading if re.fullmatch(r"[\w.]{1,60}", heading) else f"#{index + 1}"
