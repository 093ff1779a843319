"""Parse a table cell as an answer."""

from functools import lru_cache

from vfr.core.formatting import format_truncated
from vfr.evaluators.metric import parse_cell
from vfr.importers.raw import RawAnswer, as_score


@lru_cache(maxsize=256)
def read_cell(cell: str) -> RawAnswer:
    """Parse `cell`. If it is not a valid answer, the result has a `parse_error`."""
    score = as_score(cell)
    if score in (0, 1):  # in any number format, such as 1.00
        return RawAnswer(score == 1, score=score)
    try:
        return RawAnswer(parse_cell(cell), score=score)
    except ValueError as error:
        message = (
            str(error) if score is None else f"{format_truncated(cell)} is not an answer, but may be a score"
        )
        return RawAnswer(score=score, parse_error=message)


def is_answer(cell: str) -> bool:
    """Return whether `cell` is a valid answer."""
    return not read_cell(cell).parse_error


def is_answer_or_score(cell: str) -> bool:
    """Return whether `cell` is a valid answer or a finite number."""
    return is_answer(cell) or read_cell(cell).score is not None


def is_answer_word(cell: str) -> bool:
    """Return whether `cell` is a non-numeric answer. A 0 or a 1 could also be an id."""
    return is_answer(cell) and read_cell(cell).score is None
