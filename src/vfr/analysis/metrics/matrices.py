"""Parse, format, enumerate and sample answer matrices. The compact notation is `TTF TF_`."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product
from math import comb
from random import Random

from vfr.core import exact_json
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.evaluators.metric import ABSENT, Answers, Cell, Metric
from vfr.evaluators.metric.builtin import AnswerRow

type AnswerRows = tuple[AnswerRow, ...]
ANSWERS = (True, False, None)
MAX_ANALYSIS_CELLS = 10
"""The largest number of answers for which every combination is enumerated."""
_CELLS: frozendict[str, Cell] = frozendict({"T": True, "F": False, "_": None, "?": ABSENT})
_LETTERS = frozendict({cell: letter for letter, cell in _CELLS.items()})


def format_matrix(matrix: Sequence[Sequence[Cell]]) -> str:
    """Format `matrix` in compact notation, such as `TTF TF_`."""
    return " ".join("".join(_LETTERS[cell] for cell in row) for row in matrix)


def parse_matrix(text: str) -> Answers:
    """Parse compact notation, with one word per fact, or JSON. Raises InputError otherwise."""
    try:
        if text.lstrip().startswith("["):
            return Answers.parse({"answers": exact_json.parse_json(text)})
        words = re.findall(r"[^\s,;/]+", text.upper())
        return Answers.parse({"answers": [[_CELLS[letter] for letter in word] for word in words]})
    except KeyError as error:
        letter = format_truncated(error.args[0])
        message = f"{letter} is not an answer: use T, F, _ for cannot tell, or ? for absent"
    except ValueError as error:
        message = str(error)
    raise InputError(message, location=f"the matrix {format_truncated(text)}")


def iter_matrices(fact_count: int, checker_count: int, answers: AnswerRow = ANSWERS) -> Iterator[AnswerRows]:
    """Yield every matrix of this size."""
    return product(product(answers, repeat=checker_count), repeat=fact_count)


def iter_distinct_rows(metric: Metric, checker_count: int) -> Iterator[tuple[AnswerRow, int]]:
    """Yield each row that an `is_enumerable` metric can distinguish, with its multiplicity."""
    if not metric.symmetric:
        yield from ((row, 1) for row in product(ANSWERS, repeat=checker_count))
        return
    for row in combinations_with_replacement(ANSWERS, checker_count):
        null_count = row.count(None)
        yield row, comb(checker_count, null_count) * comb(checker_count - null_count, row.count(True))


def is_enumerable(metric: Metric, checker_count: int) -> bool:
    """Return whether `metric` is a mean over facts, with few enough distinct rows to enumerate."""
    return metric.per_fact is not None and (metric.symmetric or checker_count <= MAX_ANALYSIS_CELLS)


def generate_random_matrix(
    random: Random,
    fact_count: int,
    checker_count: int,
    answer_probabilities: Sequence[float],
    correlation: float = 0,
) -> AnswerRows:
    """Sample a matrix of ANSWERS. With probability `correlation`, all checkers in a row share one answer."""
    cells = iter(random.choices(ANSWERS, answer_probabilities, k=fact_count * checker_count))
    rows = zip(*[cells] * checker_count, strict=True)
    return tuple(
        row[:1] * checker_count if correlation and random.random() < correlation else row for row in rows
    )
