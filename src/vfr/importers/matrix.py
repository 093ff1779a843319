"""Build answer matrices from raw answers, by selecting checkers and applying cut-offs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain

from vfr.core.errors import InputError
from vfr.core.formatting import format_decimal, format_truncated
from vfr.evaluators.metric import Answers
from vfr.evaluators.metric.cutoffs import find_unpinned_cutoffs
from vfr.importers.options import ImportOptions
from vfr.importers.raw import (
    RawAnswer,
    RawAnswers,
    RawFact,
    as_score,
    check_matrix_size,
    normalize_label,
    reject_near_duplicates,
)

_CUTOFF_HINT = "set the minimum score for agreement in the policy's `cutoffs`, or with {cutoffs}"


def build_matrices(
    raw_answers: RawAnswers, options: ImportOptions, policy_cutoffs: Mapping[str, Decimal]
) -> Iterator[Answers]:
    """Yield one matrix of all facts or, with `options.each_fact`, one per fact.

    Raises InputError if `options.cutoffs` conflicts with `policy_cutoffs`, or if a selected checker has an
    invalid answer. Answers of unselected checkers are not validated.
    """
    selected_checkers = options.select_checkers(raw_answers.checkers)
    for name in (*selected_checkers, *options.cutoffs):
        if name not in raw_answers.checkers:
            available_names = ", ".join(list(raw_answers.checkers)[:50])
            raise InputError(f"has no checker {format_truncated(name)}; it has {available_names}")
    cutoffs = {name: _parse_cutoff(name, cutoff) for name, cutoff in options.cutoffs.items()}
    try:
        cutoffs = {
            **policy_cutoffs,
            **find_unpinned_cutoffs(cutoffs, policy_cutoffs, list(raw_answers.checkers)),
        }
    except ValueError as error:
        raise InputError(str(error)) from None
    reject_near_duplicates(_group_facts_by_similar_checker(raw_answers, selected_checkers), "checker")
    all_checkers = selected_checkers or list(raw_answers.checkers)
    if not options.each_fact:
        if raw_answers.is_partial:
            raise InputError("is only one page of the results", hint="export them all, or use {each_fact}")
        check_matrix_size(len(raw_answers.facts), len(all_checkers))
        yield _build_matrix(raw_answers, list(raw_answers.facts), all_checkers, cutoffs)
        return
    # A run needs a checker, so a fact with no asked checkers gets all of them, as absent.
    checkers_by_fact = {
        name: _list_asked_checkers(fact, selected_checkers, options) or all_checkers
        for name, fact in raw_answers.facts.items()
    }
    check_matrix_size(sum(map(len, checkers_by_fact.values())))
    for name, checkers in checkers_by_fact.items():
        yield _build_matrix(raw_answers, [name], checkers, cutoffs)


def _group_facts_by_similar_checker(
    raw_answers: RawAnswers, selected_checkers: list[str]
) -> dict[str, dict[str, None]]:
    """Return the facts of each checker whose normalized name collides with another's, if one is selected."""
    label_counts = Counter(map(normalize_label, raw_answers.checkers))
    selected_labels = set(map(normalize_label, selected_checkers or raw_answers.checkers))
    similar_names = [
        name
        for name in raw_answers.checkers
        if normalize_label(name) in selected_labels and label_counts[normalize_label(name)] > 1
    ]
    facts: dict[str, dict[str, None]] = {name: {} for name in similar_names}
    for name, fact in raw_answers.facts.items() if similar_names else ():
        for checker in fact.answers.keys() & facts.keys():
            facts[checker][name] = None
    return facts


def _list_asked_checkers(
    fact: RawFact, selected_checkers: list[str], options: ImportOptions
) -> list[str] | None:
    """Return the checkers that were asked about `fact`, or None if that is unknown."""
    if options.blank == "unasked" or (fact.has_all_asked_checkers and not selected_checkers):
        return [name for name in selected_checkers or fact.answers if name in fact.answers]
    return None


def _build_matrix(
    raw_answers: RawAnswers, facts: Sequence[str], checkers: Sequence[str], cutoffs: Mapping[str, Decimal]
) -> Answers:
    rows = [
        [_resolve_answer(raw_answers, fact, name, cutoffs.get(name)) for name in checkers] for fact in facts
    ]
    cells = list(chain.from_iterable(rows))
    has_reasons, has_scores = (
        any(cell.reason for cell in cells),
        any(cell.score is not None for cell in cells),
    )
    return Answers.parse(
        {
            "answers": [[cell.answer for cell in row] for row in rows],
            "reasons": [[cell.reason or None for cell in row] for row in rows] if has_reasons else None,
            "scores": [[cell.score for cell in row] for row in rows] if has_scores else None,
            "cutoffs": {name: cutoffs[name] for name in checkers if name in cutoffs},
            "facts": facts,
            "checkers": checkers,
        }
    )


def _resolve_answer(raw_answers: RawAnswers, fact: str, checker: str, cutoff: Decimal | None) -> RawAnswer:
    answer = raw_answers.facts[fact].answers.get(checker) or raw_answers.facts[fact].default_answer
    if cutoff is not None and answer.score is not None:
        if answer.lower_is_better:
            message = "has a lower-is-better score, so a cut-off would invert its verdict"
            raise InputError(message, location=raw_answers.format_location(fact, checker))
        reason_prefix = f"[score {format_decimal(answer.score)}, cut-off {format_decimal(cutoff)}]"
        return RawAnswer(
            answer.score >= cutoff, f"{reason_prefix} {answer.reason or ''}".strip(), answer.score
        )
    if answer.parse_error:
        hint = answer.hint if answer.score is None else _CUTOFF_HINT
        raise InputError(answer.parse_error, location=raw_answers.format_location(fact, checker), hint=hint)
    # A policy may apply a cut-off to the score later, so drop a lower-is-better score.
    return answer._replace(score=None) if answer.lower_is_better else answer


def _parse_cutoff(checker: str, value: object) -> Decimal:
    if (cutoff := as_score(value)) is None:
        raise InputError(
            f"the cut-off for {format_truncated(checker)} must be a finite number, "
            f"not {format_truncated(value)}"
        )
    return cutoff
