"""An importer's output, before checkers are selected and cut-offs are applied."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from vfr.core import limits
from vfr.core.arithmetic import as_decimal
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.text import normalize_name
from vfr.evaluators.metric import ABSENT, Cell


class RawAnswer(NamedTuple):
    """One checker's answer for one fact."""

    answer: Cell = ABSENT
    reason: str | None = None
    score: Decimal | None = None
    """If the checker has a cut-off, comparing it with this score replaces `answer`."""
    parse_error: str | None = None
    """The error message if the value is not a valid answer without a cut-off."""
    hint: str | None = None
    """The hint for `parse_error` if there is no score to apply a cut-off to."""
    lower_is_better: bool = False

    @property
    def is_absent(self) -> bool:
        """Whether the checker returned neither a verdict nor an unparsed value."""
        return self.answer == ABSENT and not self.parse_error


class RawFact(NamedTuple):
    """One fact, with its answers by checker."""

    answers: Mapping[str, RawAnswer]
    default_answer: RawAnswer
    """The answer of any checker that is not in `answers`."""
    has_all_asked_checkers: bool = False
    """Whether the file shows that only the checkers in `answers` were asked about this fact."""
    time: datetime | None = None
    trace_id: str | None = None


def format_answer_location(fact: str, checker: str) -> str:
    """Format the location of an answer for an error message."""
    return f"fact {format_truncated(fact)}, checker {format_truncated(checker)}"


class RawAnswers(NamedTuple):
    """All facts and checkers that an importer read from a file."""

    facts: Mapping[str, RawFact]
    checkers: Collection[str]
    format_location: Callable[[str, str], str] = format_answer_location
    is_partial: bool = False
    """Whether the file is one page of paginated results."""


def as_score(value: object) -> Decimal | None:
    """Return `value` as a Decimal if it is a finite number or a numeric string, and otherwise None."""
    with suppress(ValueError, ArithmeticError):
        return as_decimal(Decimal(value) if isinstance(value, str) else value)
    return None


def normalize_label(name: str) -> str:
    """Normalize `name` for comparison. Spreadsheets write the id 12 as 12.0 in a column with blanks."""
    return normalize_name(name).removesuffix(".0")


def reject_near_duplicates(entries_by_name: Mapping[str, Mapping[str, object]], noun: str) -> None:
    """Raise InputError if two names look like variants of one, which would split its answers.

    `entries_by_name` has each checker's facts, or each fact's checkers. Two names that share an entry
    are distinct.
    """
    spellings: dict[str, str] = {}
    for name, entries in entries_by_name.items():
        first_name = spellings.setdefault(normalize_label(name), name)
        if first_name != name and entries.keys().isdisjoint(entries_by_name[first_name].keys()):
            names = f"{format_truncated(first_name)} and {format_truncated(name)}"
            raise InputError(
                f"has the near-duplicate {noun}s {names}: make them identical or clearly distinct"
            )


def check_matrix_size(fact_count: int, checker_count: int = 1) -> None:
    """Raise InputError if `fact_count` by `checker_count` exceeds `MAX_CELLS`."""
    if fact_count * max(checker_count, 1) > limits.MAX_CELLS:
        raise InputError(f"has over {limits.MAX_CELLS:,} answers")
