"""The parts of a story that `readers` and `findings` share."""

from collections.abc import Iterable

from vfr.core.display import format_identifier, join_names, normalize_prose, truncate_text
from vfr.core.formatting import format_value
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.evaluators.panel import Assessment, PanelResult

FAMILY_DEFINITION = "A family is a group of related models, which tend to make the same mistakes."
_OUTCOME_CELLS = frozendict(
    {
        "passed": TableCell("met", "good"),
        "failed": TableCell("not met", "bad"),
        "cantTell": TableCell("cannot tell", "doubt"),
    }
)


def build_reply_cell(label: object, assessment: Assessment, note: str = "") -> TableCell:
    """Build the cell that shows a reply's `label`, or why the reply is invalid."""
    if assessment.valid:
        return TableCell(format_value(label), "doubt" if note else "", note)
    return TableCell("invalid", "bad", normalize_prose("; ".join(sorted(assessment.causes))))


def build_requirements_table(result: PanelResult) -> StoryTable:
    """Build a table with a row for each unmet requirement, and one row for all that passed."""
    unmet_requirements = [requirement for requirement in result.requirements if not requirement.is_met]
    passed_ids = [
        format_identifier(requirement.id)
        for requirement in result.requirements
        if requirement.outcome == "passed"
    ]
    rows: list[tuple[TableCell | str, ...]] = [
        (
            format_identifier(requirement.id),
            _OUTCOME_CELLS[requirement.outcome],
            normalize_prose(requirement.info),
            requirement.otherwise,
        )
        for requirement in unmet_requirements
    ]
    if passed_ids:
        rows.append(
            (
                f"{'the other' if unmet_requirements else 'all'} {len(passed_ids)}",
                _OUTCOME_CELLS["passed"],
                ", ".join(passed_ids),
                "",
            )
        )
    header = ("requirement", "result", "found", "leads to")
    return build_table(
        "Requirements", header, rows, "The panel clears a run only if all are met.", layout="wide"
    )


def describe_invalid_replies(assessments: Iterable[Assessment]) -> str:
    """Return a clause that lists the authors of invalid replies, and the cause of the first."""
    invalid_replies = [assessment for assessment in assessments if not assessment.valid]
    names = join_names(list(dict.fromkeys(assessment.by or "" for assessment in invalid_replies)), 3)
    reason = truncate_text(min(invalid_replies[0].causes, default="no reason"))
    return f"a reply from {names} is invalid ({reason})"
