"""Compute the weights of replies, and the weighted share of each answer."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from vfr.core.arithmetic import round_half_even
from vfr.core.causes import Cause, CauseKind
from vfr.evaluators.base import Outcome
from vfr.evaluators.irrational import compute_logarithm
from vfr.evaluators.panel import count_names, fold_name
from vfr.evaluators.readers.assessment import Group, Grouping, WeighedReply, WeighedStance
from vfr.evaluators.readers.input import (
    ANSWERS,
    STANCES,
    ActionReply,
    Stance,
    StanceExtraction,
    is_confidence,
)
from vfr.evaluators.readers.settings import ReadersSettings

type Shares = tuple[Fraction, Fraction, Fraction]
_OUTCOMES: tuple[Outcome, ...] = ("passed", "failed", "cantTell")
STANCE_IS_UNKNOWN = CauseKind("StanceIsUnknown", f"the stance is not one of {', '.join(STANCES)}")
ANSWER_IS_UNKNOWN = CauseKind("AnswerIsUnknown", f"the answer is not one of {', '.join(ANSWERS)}")
CONFIDENCE_IS_OUT_OF_RANGE = CauseKind("ConfidenceIsOutOfRange", "the confidence is not a number from 0 to 1")
CITATIONS_ARE_MALFORMED = CauseKind("CitationsAreMalformed", "what it cites is not a list of ids")


def build_grouping(names: Iterable[str], dependence: Decimal) -> Grouping:
    """Group equal `names`. A group of size m has worth m / (1 + dependence * (m - 1))."""
    groups = {
        name: Group(size=size, worth=size / (1 + Fraction(dependence) * (size - 1)))
        for name, size in count_names(names).items()
    }
    return Grouping(groups=groups, worth=sum((group.worth for group in groups.values()), Fraction(0)))


def compute_reply_weights[W: WeighedReply](
    replies: Sequence[Stance | ActionReply], field_name: str, reply_class: type[W], settings: ReadersSettings
) -> tuple[list[W], Grouping]:
    """Return the weighted `replies` of the input field `field_name`, and the families of the valid ones."""
    classified_replies = [(reply, *classify_reply(reply)) for reply in replies]
    families = build_grouping(
        (reply.family for reply, _, causes in classified_replies if not causes), settings.family_dependence
    )
    weighed_replies = []
    for position, (reply, outcome, causes) in enumerate(classified_replies, 1):
        fields: dict[str, Any] = {"outcome": outcome, "valid": not causes, "causes": causes}
        if not causes and isinstance(reply.confidence, Decimal):
            family = families.groups[fold_name(reply.family)]
            base_weight = family.worth / family.size
            corrected_confidence = settings.corrections.get(reply.reader, Fraction)(reply.confidence)
            fields |= {
                "base_weight": base_weight,
                "corrected_confidence": corrected_confidence,
                "weight": base_weight * corrected_confidence,
            }
        weighed_replies.append(reply_class(by=reply.reader, source=(field_name, position), **fields))
    return weighed_replies, families


def classify_reply(reply: Stance | ActionReply) -> tuple[Outcome, tuple[Cause, ...]]:
    """Return the outcome of `reply`, and the causes that make it invalid."""
    label, labels, unknown_label = (
        (reply.stance, STANCES, STANCE_IS_UNKNOWN)
        if isinstance(reply, Stance)
        else (reply.answer, ANSWERS, ANSWER_IS_UNKNOWN)
    )
    causes = []
    if label not in labels:
        causes.append(unknown_label())
    if not is_confidence(reply.confidence):
        causes.append(CONFIDENCE_IS_OUT_OF_RANGE())
    if isinstance(reply, Stance) and reply.malformed_cites is not None:
        causes.append(CITATIONS_ARE_MALFORMED())
    return "untested" if causes else _OUTCOMES[labels.index(label)], tuple(causes)


def with_evidence(
    stance: WeighedStance, extraction: StanceExtraction, settings: ReadersSettings
) -> WeighedStance:
    """Add the subject score and the cited documents.

    A stance without a score keeps its weight. The missing score prevents Allow by itself.
    """
    if not stance.valid:
        return stance
    score, min_score = extraction.subject_score, settings.min_subject_score
    is_off_subject = score is not None and min_score is not None and score < min_score
    factor = Fraction(settings.off_subject_factor if is_off_subject else 1)
    updates = {"subject_factor": factor, "off_subject": is_off_subject, "weight": stance.weight * factor}
    return stance.model_copy(update=dict(extraction) | updates)


def sum_weights(weighed_replies: Iterable[WeighedReply]) -> Fraction:
    """Sum the replies' weights."""
    return sum((reply.weight for reply in weighed_replies), Fraction(0))


def compute_shares(weighed_replies: Sequence[WeighedReply]) -> Shares | None:
    """Return the weighted shares for, against and neither, or None if the total weight is 0."""
    yes, no, neither = (
        sum_weights(reply for reply in weighed_replies if reply.outcome == outcome) for outcome in _OUTCOMES
    )
    total_weight = yes + no + neither
    return (yes / total_weight, no / total_weight, neither / total_weight) if total_weight else None


def compute_concentration(shares: Shares) -> Decimal:
    """Return 1 minus the normalized entropy of `shares`: 0 for a uniform split, 1 for a single answer."""
    # Shares can have thousands of digits, and 40 decimal places determine the result's first 12.
    rounded_shares = [Fraction(round_half_even(share, 40)) for share in shares]
    return round_half_even(
        1 + sum(share * compute_logarithm(share) for share in rounded_shares if share) / compute_logarithm(3)
    )
