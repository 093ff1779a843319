"""Count reviews toward obligations, and record the reason for each review that is not counted."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from vfr.core.causes import Cause, CauseKind
from vfr.policy import Consequence, Gate
from vfr.run import Artifact, Review, Run, normalize_person_id

REVIEWER_IS_AUTHOR = CauseKind("ReviewerIsAuthor", "the run's author cannot review it")
REVIEWER_LACKS_ROLE = CauseKind("ReviewerLacksRole", "it is not given in the role {role}")
UNSIGNED = CauseKind("ReviewIsUnsigned", "it is not signed")
REVIEWER_HAS_APPROVED = CauseKind("ReviewerHasApproved", "this person's approval counts already")
REVIEW_IS_OF_ANOTHER_CANDIDATE = CauseKind(
    "ReviewIsOfAnotherCandidate", "it is not of the output as that now stands"
)
EDIT_NOT_ALLOWED = CauseKind("EditIsNotAllowed", "it is of an edit that this reviewer may not make")
EDIT_VIOLATES_SCHEMA = CauseKind(
    "EditViolatesSchema", "it is of an edit that does not fit the output's schema"
)
EDIT_WOULD_STOP = CauseKind("EditWouldStop", "it is of an edit that {stopping_gate} would stop")

type _CauseFactory = Callable[..., Cause]
"""Returns a cause, given the keyword `gate`."""
_MAX_TIME = datetime.max.replace(tzinfo=UTC)


class Obligation(NamedTuple):
    """The reviews that a fired gate requires for one candidate. Integers are indexes into `run.reviews`."""

    gate: Gate
    rule: Consequence
    approvals: tuple[int, ...] = ()
    """The approvals that count."""
    discharged_by: tuple[int, ...] = ()
    """The approval that reached `rule.count` and later ones, counted rejections, and an accepted edit."""
    software_reviews: tuple[int, ...] = ()
    """Reviews by software where a person is required. Each violates the policy."""
    not_counted: Mapping[int, Cause] = {}

    @property
    def needs(self) -> Literal["person", "anyone"]:
        """Who can discharge it."""
        return self.rule.needs or "anyone"

    def get_due_time(self, run: Run) -> datetime | None:
        """Return the deadline, `run.started + rule.within`, or None if there is no time limit."""
        within = self.rule.within
        return None if within is None else min(run.started, _MAX_TIME - within) + within


class ReviewTally(NamedTuple):
    """The obligations of each successive candidate. An edit discharges them and raises new ones."""

    rounds: tuple[tuple[Obligation, ...], ...]
    edits: tuple[int, ...] = ()
    """The indexes of the reviews whose edit became the candidate."""


class EditOutcome(NamedTuple):
    """The obligations of an edit that the gates accept, or else the reason why they do not."""

    obligations: tuple[Obligation, ...] = ()
    error: _CauseFactory | None = None


def count_reviews(
    obligations: tuple[Obligation, ...],
    reviews: Sequence[Review],
    author: str | None,
    decide_edit: Callable[[int, Artifact], EditOutcome | None],
) -> ReviewTally:
    """Apply `reviews` to `obligations` in order. The result for a review depends only on earlier ones.

    `decide_edit` takes a review's index and its edit. It returns None if the edit is not decided again.
    """
    rounds, edits, identities = [obligations], list[int](), _ReviewerIdentities()
    for index, review in enumerate(reviews):
        aliases = identities.merge_aliases(review)
        cause_kind: _CauseFactory | None = (
            REVIEWER_IS_AUTHOR if author is not None and normalize_person_id(author) in aliases else None
        )
        if (review.after_edits or 0) != len(edits):
            cause_kind = cause_kind or REVIEW_IS_OF_ANOTHER_CANDIDATE
        gate_ids = set(review.gates)
        if review.edit and not cause_kind:
            if review.software or not any(_is_edit_allowed(obligation, review) for obligation in rounds[-1]):
                cause_kind = EDIT_NOT_ALLOWED
            elif (outcome := decide_edit(index, review.edit)) is not None and outcome.error:
                cause_kind = outcome.error
            else:
                rounds[-1] = tuple([_discharge_obligation(obligation, index) for obligation in rounds[-1]])
                rounds.append(obligations if outcome is None else outcome.obligations)
                edits.append(index)
                if outcome is not None:  # the editor could not know which gates the edit would fire
                    gate_ids = {obligation.gate.id for obligation in outcome.obligations}
        rounds[-1] = tuple(
            [
                _apply_review(obligation, index, reviews, aliases, cause_kind)
                if obligation.gate.id in gate_ids
                else obligation
                for obligation in rounds[-1]
            ]
        )
    return ReviewTally(tuple(rounds), tuple(edits))


class _ReviewerIdentities:
    """Disjoint sets of aliases. Reviews that share `by`, `on_behalf_of` or a key are one person's."""

    def __init__(self) -> None:
        self._aliases: dict[str | bytes, set[str | bytes]] = {}

    def merge_aliases(self, review: Review) -> set[str | bytes]:
        aliases: set[str | bytes] = {
            normalize_person_id(person_id)
            for person_id in (review.by, review.on_behalf_of)
            if person_id is not None
        }
        if review.signature:
            aliases.add(review.signature.key_material)
        aliases = aliases.union(*[self._aliases.get(alias, ()) for alias in aliases])
        self._aliases.update(dict.fromkeys(aliases, aliases))
        return aliases


def _apply_review(
    obligation: Obligation,
    review_index: int,
    reviews: Sequence[Review],
    aliases: set[str | bytes],
    cause_kind: _CauseFactory | None,
) -> Obligation:
    review, rule = reviews[review_index], obligation.rule
    if rule.needs == "person" and review.software:
        return obligation._replace(software_reviews=(*obligation.software_reviews, review_index))
    # If one approval is enough, a duplicate from the same person is harmless.
    is_repeat = (
        rule.count > 1
        and review.approved
        and any(
            normalize_person_id(reviews[approval_index].by) in aliases
            for approval_index in obligation.approvals
        )
    )
    cause_kind = cause_kind or (REVIEWER_HAS_APPROVED if is_repeat else None)
    if (
        cause := cause_kind(gate=obligation.gate.id)
        if cause_kind
        else _find_qualification_error(obligation, review)
    ):
        return obligation._replace(not_counted={**obligation.not_counted, review_index: cause})
    if not review.approved:
        return _discharge_obligation(obligation, review_index)
    obligation = obligation._replace(approvals=(*obligation.approvals, review_index))
    return (
        _discharge_obligation(obligation, review_index)
        if len(obligation.approvals) >= rule.count
        else obligation
    )


def _find_qualification_error(obligation: Obligation, review: Review) -> Cause | None:
    if obligation.rule.role not in (None, review.role):
        return REVIEWER_LACKS_ROLE(gate=obligation.gate.id, role=obligation.rule.role)
    return UNSIGNED(gate=obligation.gate.id) if obligation.rule.signed and not review.signature else None


def _is_edit_allowed(obligation: Obligation, review: Review) -> bool:
    return (
        obligation.rule.may_edit
        and obligation.gate.id in review.gates
        and not _find_qualification_error(obligation, review)
    )


def _discharge_obligation(obligation: Obligation, review_index: int) -> Obligation:
    return obligation._replace(discharged_by=(*obligation.discharged_by, review_index))
