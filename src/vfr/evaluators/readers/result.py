"""The result of a `readers` variable, and its explanation in a story."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from vfr.core.display import format_exact, format_rounded, join_names, normalize_prose
from vfr.core.model import Term
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.core.text import format_count
from vfr.evaluators.base import Outcome
from vfr.evaluators.calls import PanelReadingResult
from vfr.evaluators.panel import PanelResult, Requirement, explain_invalid
from vfr.evaluators.panel_tables import (
    FAMILY_DEFINITION,
    build_reply_cell,
    build_requirements_table,
    describe_invalid_replies,
)
from vfr.evaluators.readers.assessment import Grouping, WeighedAction, WeighedStance
from vfr.evaluators.readers.reading import Stances

_UNMET_DESCRIPTIONS = frozendict(
    {
        "action_not_refused": "too many readers say that the action does not follow the instruction",
        "one_reply_each": "a reader answered twice",
        "total_weight": "no reader's stance has any weight",
        "subject_scores": "it cannot be told whether the readers' reasons are about the statement",
        "document_origins": "the documents that the supporters cite come from too few origins",
        "document_worth": "the documents that the supporters cite are not independent enough",
        "reason_score": "the readers' reasons are too unlike one another",
        "action_quorum": "too few readers judged the action",
        "action_score": "the action is too far from the instruction",
        "action_yes": "too few readers say that the action follows the instruction",
    }
)
_UNMEASURED_DESCRIPTIONS = frozendict(
    {
        "action_not_refused": "no reader's judgement of the action has any weight",
        "reason_score": "the readers' reasons could not be compared",
        "action_score": "the action could not be compared with the instruction",
        "action_yes": "no reader's judgement of the action has any weight",
    }
)


class ReadersResult(PanelReadingResult, PanelResult):
    """A panel's verdict, with the weights and shares that determine it."""

    weighed_stances: Annotated[tuple[WeighedStance, ...], Term("weighedStance", key="weighed_stances")]
    weighed_actions: Annotated[tuple[WeighedAction, ...], Term("weighedAction", key="weighed_actions")]
    stance_families: Annotated[Grouping, Term("stanceFamilies")]
    action_families: Annotated[Grouping, Term("actionFamilies")]
    supporting_families: Annotated[Grouping, Term("supportingFamilies")]
    """The families of only those supporters that are on subject and have a nonzero weight."""
    cited_origins: Annotated[Grouping | None, Term("citedOrigins")]
    unsupported_readers: Annotated[frozenset[str], Term("unsupportedReader")]
    total_weight: Annotated[Fraction, Term("totalWeight")]
    support_share: Annotated[Fraction | None, Term("supportShare")]
    refute_share: Annotated[Fraction | None, Term("refuteShare")]
    unsure_share: Annotated[Fraction | None, Term("unsureShare")]
    direction: Annotated[Fraction | None, Term("direction")]
    concentration: Annotated[Decimal | None, Term("concentration")]
    yes_share: Annotated[Fraction | None, Term("yesShare")]
    no_share: Annotated[Fraction | None, Term("noShare")]
    partly_share: Annotated[Fraction | None, Term("partlyShare")]
    reason_score: Annotated[Decimal | None, Term("reasonScore")]
    action_score: Annotated[Decimal | None, Term("actionScore")]

    def explain(self) -> Iterator[str]:
        """Yield the unmet requirements, and the replies that are invalid or off subject."""
        yield from super().explain()
        yield from explain_invalid((*self.weighed_stances, *self.weighed_actions))
        yield from (
            f"{stance.by} is off the subject" for stance in self.weighed_stances if stance.off_subject
        )

    def cause(self, reading: Stances) -> str:
        """Return the reason for the verdict."""
        return describe_verdict(self)

    def tables(self, reading: Stances, name: str) -> Iterator[StoryTable]:
        """Yield the tables of the readers' stances and weights."""
        return build_reader_tables(self, reading, name)

    def votes(self, reading: Stances) -> Iterator[tuple[str, Outcome]]:
        """Yield each reader's stance, and its answer on the action."""
        return ((reply.by or "", reply.outcome) for reply in (*self.weighed_stances, *self.weighed_actions))


def describe_verdict(result: ReadersResult) -> str:
    """Describe the requirement that determined the verdict or, if all are met, the statement's support."""
    unmet_requirements = [requirement for requirement in result.requirements if not requirement.is_met]
    if not unmet_requirements:
        support = result.supporting_families
        action_clause = ", and the action follows the instruction" * (result.value == "Allow")
        supporters = f"{support.size:,} of the readers, from {_format_family_count(len(support.groups))},"
        return f"{supporters} support the statement{action_clause}"
    decisive_requirement = min(
        unmet_requirements,
        key=lambda requirement: (requirement.outcome != "failed", requirement.otherwise != result.value),
    )
    return _describe_unmet_requirement(result, decisive_requirement)


def _describe_unmet_requirement(result: ReadersResult, requirement: Requirement) -> str:
    match requirement.id:
        case "quorum":
            return f"too few readers gave a valid stance ({result.stance_families.size:,})"
        case "all_valid":
            return describe_invalid_replies((*result.weighed_stances, *result.weighed_actions))
        case "statement_not_refuted":
            return f"the readers' weight is against the statement ({_format_stance_counts(result)})"
        case "direction" | "concentration":
            return f"the readers do not clearly support the statement ({_format_stance_counts(result)})"
        case "support_families" | "support_worth":
            return _describe_dependence(result)
        case "supporters_cite":
            names = join_names(sorted(result.unsupported_readers), 3)
            return f"the support from {names} cites no listed document"
    unmeasured_description = (
        _UNMEASURED_DESCRIPTIONS.get(requirement.id) if requirement.outcome == "cantTell" else None
    )
    return unmeasured_description or _UNMET_DESCRIPTIONS.get(requirement.id) or str(requirement.info)


def _format_stance_counts(result: ReadersResult) -> str:
    outcomes = [stance.outcome for stance in result.weighed_stances]
    labels = (("passed", "for"), ("failed", "against"), ("cantTell", "unsure"))
    return ", ".join(
        f"{count:,} {label}"
        for outcome, label in labels
        if (count := sum(stance_outcome == outcome for stance_outcome in outcomes))
    )


def _describe_dependence(result: ReadersResult) -> str:
    support = result.supporting_families
    if off_subject_readers := [stance.by or "" for stance in result.weighed_stances if stance.off_subject]:
        names = join_names(off_subject_readers, 3)
        return f"the reason from {names} is off the subject, which leaves too little support"
    if len(support.groups) == 1 < support.size and support.worth < 1.5:
        subject = "readers" if support.size == len(result.weighed_stances) else "supporting readers"
        return f"all {support.size:,} {subject} are of one model family, so they count as about one opinion"
    families = _format_family_count(len(support.groups))
    return (
        f"the support of {format_count(support.size, 'reader')} from {families} "
        f"is not independent enough: it is worth {format_rounded(support.worth)} opinions"
    )


def _format_family_count(count: int) -> str:
    return "one model family" if count == 1 else f"{count:,} model families"


def build_reader_tables(result: ReadersResult, reading: Stances, name: str) -> Iterator[StoryTable]:
    """Yield the tables of the panel's statistics, each reader's replies, and the requirements."""
    shares = (result.support_share, result.refute_share, result.unsure_share)
    summary: dict[str, TableCell | str] = {
        "statement": normalize_prose(reading.statement),
        "instruction": normalize_prose(reading.instruction),
        "action": normalize_prose(reading.action),
        "shares": "support {}, refute {}, unsure {}".format(*map(format_rounded, shares)),
        "direction (D)": TableCell(
            format_rounded(result.direction), note="support less refute, from -1 to 1"
        ),
        "concentration (C)": TableCell(
            format_rounded(result.concentration),
            note="how far the weight lies on one stance, from 0 to 1: not a probability of being right",
        ),
        "supporting families": _format_grouping(result.supporting_families),
        "cited origins": _format_grouping(result.cited_origins) if result.cited_origins else "",
    }
    yield build_table(
        f"Readers behind {name}: {result.value}",
        (),
        ((label, value) for label, value in summary.items() if value),
        "A reader is a model that was asked whether the statement holds.",
        FAMILY_DEFINITION,
        "Worth is how many independent opinions some replies or documents count as.",
        layout="wide",
    )
    header = ("reader", "family", "said", "confidence", "weight", "reason")
    stance_rows = (
        (
            reply.reader,
            reply.family,
            build_reply_cell(
                reply.stance, weighed_reply, "off the subject" if weighed_reply.off_subject else ""
            ),
            format_exact(reply.confidence),
            format_rounded(weighed_reply.weight),
            TableCell(
                normalize_prose(reply.reason),
                note=f"cites {', '.join(sorted(reply.cites))}" if reply.cites else "",
            ),
        )
        for reply, weighed_reply in zip(reading.stances, result.weighed_stances, strict=True)
    )
    yield build_table("Stances on the statement", header, stance_rows, layout="wide")
    action_rows = (
        (
            reply.reader,
            reply.family,
            build_reply_cell(reply.answer, weighed_reply),
            format_exact(reply.confidence),
            format_rounded(weighed_reply.weight),
            normalize_prose(reply.reason),
        )
        for reply, weighed_reply in zip(reading.actions, result.weighed_actions, strict=True)
    )
    yield build_table("Does the action follow the instruction?", header, action_rows, layout="wide")
    document_rows = ((document.id, document.origin) for document in reading.documents or ())
    yield build_table("Documents", ("document", "origin"), document_rows)
    yield build_requirements_table(result)


def _format_grouping(grouping: Grouping) -> str:
    groups = [f"{name} ({group.size})" for name, group in grouping.groups.items()]
    return f"{join_names(groups)}, worth {format_rounded(grouping.worth)}" if groups else "none"
