"""Write each cell of an answer matrix as an EARL assertion, and read the cells' reasons back."""

import re
from collections.abc import Sequence
from functools import lru_cache

from vfr.evaluators.metric import ABSENT, Answers, Cell
from vfr.track import comments
from vfr.track.graph import Node
from vfr.track.section import SectionWriter
from vfr.track.turtle import format_assertion, format_literal

OUTCOMES = frozendict({True: "passed", False: "failed", None: "cantTell", ABSENT: "untested"})
_MAX_CACHED_CELLS = 128
_RESULT_SUFFIX_PATTERN = re.compile(r"([0-9]{1,9})-([0-9]{1,9})-result")


def write_answers(variable: str, reading: Answers, activity: str, test: str, writer: SectionWriter) -> str:
    """Return the Turtle of one assertion for each cell of `reading.answers`."""
    # Separately stored reasons get no vfr:textApart marker, because no check needs one.
    inline_reasons = None if writer.separates_text else reading.reasons
    format_row = (
        _format_cached_row
        if len(reading.answers) * len(reading.checkers) <= _MAX_CACHED_CELLS
        else _format_row
    )
    rows = [
        _format_row(variable, activity, test, fact_number, row, inline_reasons[fact_number - 1])
        if inline_reasons
        else format_row(variable, activity, test, fact_number, row)
        for fact_number, row in enumerate(reading.answers, 1)
    ]
    for fact_number, reasons in enumerate(reading.reasons or () if writer.separates_text else (), 1):
        for checker_number, reason in enumerate(reasons, 1):
            writer.write_evidence(
                f"run:answer-{variable}-{fact_number}-{checker_number}-result",
                "earl:info",
                format_literal(reason),
            )
    return "".join(["\n", *rows]) if inline_reasons else comments.mark_derived("".join(rows))


def _format_row(
    variable: str,
    activity: str,
    test: str,
    fact_number: int,
    row: tuple[Cell, ...],
    reasons: Sequence[str | None] = (),
) -> str:
    cells = [
        format_assertion(
            f"run:answer-{variable}-{fact_number}-{checker_number}",
            "vfr:Answer",
            test,
            f"{activity}-facts-{fact_number}",
            OUTCOMES[cell],
            ("earl:info", format_literal(reasons[checker_number - 1])) if reasons else None,
            ("earl:assertedBy", f"{activity}-checkers-{checker_number}"),
        )
        for checker_number, cell in enumerate(row, 1)
    ]
    return "".join(cells)


# The runs of one Op repeat a few distinct rows.
_format_cached_row = lru_cache(maxsize=1024)(_format_row)


def with_reasons(reading: Answers, activity: Node) -> Answers:
    """Return `reading` with the reasons from its assertions. One literal for all could exceed the limit."""
    namespace, _, variable = activity.iri.rpartition("#evaluation-")
    iri_prefix, reasons_by_cell = f"{namespace}#answer-{variable}-", {}
    for node in activity.graph.find_subjects("earl:info"):
        if node.iri.startswith(iri_prefix) and (
            match := _RESULT_SUFFIX_PATTERN.fullmatch(node.iri, len(iri_prefix))
        ):
            reasons_by_cell[int(match[1]) - 1, int(match[2]) - 1] = node.get("earl:info", str)
    if not reasons_by_cell:
        return reading
    reasons = [
        [reasons_by_cell.get((fact_index, checker_index)) for checker_index in range(len(row))]
        for fact_index, row in enumerate(reading.answers)
    ]
    has_reason = any(reason is not None for row in reasons for reason in row)
    return reading.model_copy(update={"reasons": tuple(map(tuple, reasons))}) if has_reason else reading
