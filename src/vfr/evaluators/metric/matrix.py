"""The answer matrix: a row for each fact, and a column for each checker."""

from typing import Annotated, Any, Final, Literal

from pydantic import PlainValidator, WithJsonSchema

from vfr.core import limits
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated

ABSENT: Final = "absent"
Cell = bool | None | Literal["absent"]
"""Agree, disagree, cannot tell, or no answer at all."""

_CELL_ALIASES: frozendict[str, Cell] = frozendict(
    {
        **dict.fromkeys(("true", "t", "yes", "y", "agree", "pass", "passed", "1", "1.0"), True),
        **dict.fromkeys(("false", "f", "no", "n", "disagree", "fail", "failed", "0", "0.0"), False),
        **dict.fromkeys(("null", "unsure", "abstain", "cannottell", "canttell"), None),
        ABSENT: ABSENT,
    }
)
_PUNCTUATION = str.maketrans("", "", "-_'\N{RIGHT SINGLE QUOTATION MARK}")


def parse_cell(cell: object) -> Cell:
    """Parse an answer. A blank or NaN raises ValueError: it could mean either cannot tell or absent."""
    if cell is None or cell is True or cell is False:
        return cell
    text = "".join(str(cell).lower().split())
    try:
        return _CELL_ALIASES[text.translate(_PUNCTUATION) if text[:1].isalpha() else text]
    except KeyError:
        raise ValueError(
            f"{format_truncated(cell)} is not an answer: "
            "use true, false, null for cannot tell, or absent for no answer"
        ) from None


def _parse_matrix(rows: Any) -> tuple[tuple[Cell, ...], ...]:
    rows = rows.tolist() if hasattr(rows, "tolist") else rows
    if not isinstance(rows, list | tuple):
        raise ValueError("must be a list of rows, one for each fact")
    matrix: list[tuple[Cell, ...]] = []
    for index, row in enumerate(rows):
        row = row.tolist() if hasattr(row, "tolist") else row
        if not isinstance(row, list | tuple) or not row:
            raise InvalidFieldError("must be a list of answers, one for each checker", (index,))
        if len(row) * len(rows) > limits.MAX_CELLS:
            raise ValueError(f"has over {limits.MAX_CELLS:,} answers")
        if matrix and len(row) != len(matrix[0]):
            raise InvalidFieldError(
                f"has {len(row)} answers, but the first row has {len(matrix[0])}", (index,)
            )
        cells: list[Cell] = []
        try:
            cells.extend(map(parse_cell, row))
        except ValueError as error:
            raise InvalidFieldError(str(error), (index, len(cells))) from None
        matrix.append(tuple(cells))
    return tuple(matrix)


_ROW_SCHEMA = {"type": "array", "minItems": 1, "items": {"enum": [True, False, None, ABSENT]}}
Matrix = Annotated[
    tuple[tuple[Cell, ...], ...],
    PlainValidator(_parse_matrix),
    WithJsonSchema({"type": "array", "items": _ROW_SCHEMA}),
]
