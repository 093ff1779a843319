"""The requirements for Allow, in order of precedence."""

from collections.abc import Iterator
from decimal import Decimal

from vfr.core.arithmetic import ExactNumber, round_half_even
from vfr.core.formatting import format_value
from vfr.evaluators.panel import Fallback, Requirement, find_duplicate_names
from vfr.evaluators.readers.assessment import Grouping
from vfr.evaluators.readers.reading import Stances
from vfr.evaluators.readers.result import ReadersResult
from vfr.evaluators.readers.settings import ReadersSettings


def check_requirements(
    reading: Stances, result: ReadersResult, settings: ReadersSettings
) -> tuple[Requirement, ...]:
    """Check each requirement of the best verdict against the statistics in `result`."""
    return (
        *_check_blocking_conditions(result, settings),
        *_check_replies(reading, result),
        *_check_statement(result, settings),
        *_check_action(result, settings),
    )


def _check_blocking_conditions(result: ReadersResult, settings: ReadersSettings) -> Iterator[Requirement]:
    yield _check_minimum(
        "quorum", "the number of valid stances", result.stance_families.size, settings.quorum, "Block"
    )
    yield Requirement.from_check(
        "action_not_refused",
        "Block",
        None if result.no_share is None else result.no_share < settings.block_no,
        f"the share of no is {_format_rounded_value(result.no_share)}, "
        f"and {format_value(settings.block_no)} or more blocks",
        is_applicable=not settings.statement_only,
        found=_round_value(result.no_share),
        below=settings.block_no,
    )
    is_unrefuted = None
    if result.direction is not None and result.concentration is not None:
        is_unrefuted = (
            result.direction > settings.block_direction or result.concentration < settings.block_concentration
        )
    yield Requirement.from_check(
        "statement_not_refuted",
        "Block",
        is_unrefuted,
        f"D is {_format_rounded_value(result.direction)} "
        f"and C is {_format_rounded_value(result.concentration)}; "
        f"D of {format_value(settings.block_direction)} or less blocks "
        f"with C of {format_value(settings.block_concentration)} or more",
        direction=_round_value(result.direction),
        concentration=_round_value(result.concentration),
        block_direction=settings.block_direction,
        block_concentration=settings.block_concentration,
    )


def _check_replies(reading: Stances, result: ReadersResult) -> Iterator[Requirement]:
    invalid_count = sum(not reply.valid for reply in (*result.weighed_stances, *result.weighed_actions))
    yield Requirement.from_check(
        "all_valid", "Review", not invalid_count, f"invalid replies: {invalid_count}", found=invalid_count
    )
    duplicate_readers = {
        name
        for replies in (reading.stances, reading.actions)
        for name in find_duplicate_names(reply.reader for reply in replies)
    }
    yield Requirement.from_check(
        "one_reply_each",
        "Review",
        not duplicate_readers,
        f"readers that answer twice: {len(duplicate_readers)}",
        found=len(duplicate_readers),
    )
    weight = result.total_weight
    yield Requirement.from_check(
        "total_weight",
        "Review",
        weight > 0,
        f"the total weight is {_format_rounded_value(weight)}",
        found=_round_value(weight),
    )


def _check_statement(result: ReadersResult, settings: ReadersSettings) -> Iterator[Requirement]:
    yield _check_minimum("direction", "D", result.direction, settings.min_direction)
    yield _check_minimum("concentration", "C", result.concentration, settings.min_concentration)
    unscored_count = sum(stance.valid and stance.subject_score is None for stance in result.weighed_stances)
    yield Requirement.from_check(
        "subject_scores",
        "Review",
        None if unscored_count else True,
        f"stances without usable vectors for their reason and the statement: {unscored_count}",
        is_applicable=settings.min_subject_score is not None,
        found=unscored_count,
    )
    yield from _check_independence(
        "support", "families", result.supporting_families, settings.min_families, settings.min_worth
    )
    yield from _check_independence(
        "document", "origins", result.cited_origins, settings.min_origins, settings.min_document_worth
    )
    yield Requirement.from_check(
        "supporters_cite",
        "Review",
        not result.unsupported_readers,
        f"supporters that cite no listed document: {len(result.unsupported_readers)}",
        is_applicable=result.cited_origins is not None,
        found=len(result.unsupported_readers),
    )
    yield _check_minimum("reason_score", "the reason score", result.reason_score, settings.min_reason_score)


def _check_action(result: ReadersResult, settings: ReadersSettings) -> Iterator[Requirement]:
    for id, subject, value, minimum in (
        ("action_quorum", "the number of valid action replies", result.action_families.size, settings.quorum),
        ("action_score", "the action score", result.action_score, settings.min_action_score),
        ("action_yes", "the share of yes", result.yes_share, settings.min_yes),
    ):
        yield _check_minimum(id, subject, value, None if settings.statement_only else minimum)


def _check_independence(
    id_prefix: str, group_label: str, grouping: Grouping | None, min_count: int, min_worth: Decimal
) -> Iterator[Requirement]:
    group_count, total_worth = (len(grouping.groups), grouping.worth) if grouping else (None, None)
    subject = f"supporting {group_label}"
    yield _check_minimum(
        f"{id_prefix}_{group_label}", f"the number of {subject}", group_count, min_count if grouping else None
    )
    yield _check_minimum(
        f"{id_prefix}_worth", f"the worth of the {subject}", total_worth, min_worth if grouping else None
    )


def _check_minimum(
    id: str,
    subject: str,
    value: ExactNumber | int | None,
    minimum: Decimal | int | None,
    otherwise: Fallback = "Review",
) -> Requirement:
    """Check that `value` is at least `minimum`. If `minimum` is None, the requirement is inapplicable."""
    is_met = None if value is None or minimum is None else value >= minimum
    message = f"{subject} is {_format_rounded_value(value)}, and must be at least {format_value(minimum)}"
    return Requirement.from_check(
        id,
        otherwise,
        is_met,
        message,
        is_applicable=minimum is not None,
        found=_round_value(value),
        at_least=minimum,
    )


def _round_value(value: ExactNumber | int | None) -> Decimal | None:
    return None if value is None else round_half_even(value)


def _format_rounded_value(value: ExactNumber | int | None) -> str:
    return "unavailable" if value is None else format_value(_round_value(value))
