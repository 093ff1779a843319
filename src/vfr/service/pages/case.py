"""The content of a review page. It reveals an edit, but no other reviewer or verdict."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from vfr.core.display import format_identifier, format_sentence, normalize_prose
from vfr.decision import Decision, GateResult
from vfr.evaluators.base import Reading, Result
from vfr.evaluators.causes import READING_PRECEDES_EDIT
from vfr.evaluators.findings.parser import extract_reasoning
from vfr.evaluators.findings.reading import Findings
from vfr.evaluators.metric.reading import Answers
from vfr.evaluators.readers.reading import Stances
from vfr.evaluators.readers.result import ReadersResult
from vfr.reporting.story.cause import describe_deciding_values
from vfr.run import Artifact
from vfr.track import Track

MAX_FACTS, MAX_DISSENTS = 30, 12
"""The maximum facts per page, and dissents per fact. The check tables list all of them."""
_VERBS_BY_ANSWER: frozendict[object, str] = frozendict(
    {
        False: "disagrees",
        "failed": "disagrees",
        None: "could not tell",
        "cantTell": "could not tell",
    }
)
_QUESTION_FIELDS = ("instruction", "action", "question", "ruleset", "artifact")


class Dissent(NamedTuple):
    """A checker's answer other than agreement."""

    checker: str
    verb: str
    reason: str


class CheckedFact(NamedTuple):
    """A fact that the checkers evaluated, with their answers."""

    text: str
    agreement_count: int
    dissents: list[Dissent]

    @property
    def is_disputed(self) -> bool:
        """Whether a checker disagreed, as opposed to being unsure or not answering."""
        return any(dissent.verb == _VERBS_BY_ANSWER[False] for dissent in self.dissents)

    @property
    def sort_key(self) -> tuple[bool, bool]:
        """Orders disputed facts first, then those with any other dissent."""
        return not self.is_disputed, not self.dissents


def list_hold_reasons(track: Track) -> list[str]:
    """Return a plain-language sentence for each value that made the original output require review."""
    reasons = _list_reasons(
        track, track.decision, [result for result in track.decision.gates if result.fired]
    )
    if track.decision.violates_schema:
        reasons.append("It does not have the form that the rules require of an output.")
    return reasons


def list_added_reasons(track: Track, decision: Decision) -> list[str]:
    """Return the sentences for the outstanding gates of `decision` that only its last edit fired."""
    if not decision.edits or decision.has_legacy_edit:
        return []
    outstanding_ids = {obligation.gate.id for obligation in decision.outstanding}
    added_ids = outstanding_ids - {gate.id for gate in decision.fired}
    return list_edit_reasons(track, decision.edit_decisions[decision.edits[-1]], added_ids)


def list_edit_reasons(track: Track, edit_decision: Decision, gate_ids: Collection[str]) -> list[str]:
    """Return a sentence for each value of an edit that fired one of `gate_ids`."""
    gates = [result for result in edit_decision.gates if result.gate.id in gate_ids]
    return _list_reasons(track, edit_decision, gates)


def _list_reasons(track: Track, decision: Decision, gates: list[GateResult]) -> list[str]:
    reasons = []
    for name, clause in describe_deciding_values(track, gates, decision).items():
        reading, run_reading = decision.readings.get(name), track.run.readings.get(name)
        if reading and reading.result and not reading.unknown:
            if isinstance(run_reading, Answers) and (doubts := _describe_doubts(run_reading)):
                clause = doubts
            elif isinstance(reading.value, str):
                clause = reading.result.cause(run_reading) or clause
        if reading and reading.value is True and not reading.unknown:
            clause = f"it was flagged for {format_identifier(name)}"
        elif reading and reading.unknown and reading.unknown.term == READING_PRECEDES_EDIT.term:
            clause = f"the check for “{format_identifier(name)}” does not cover a changed version"
        elif clause.startswith(name):
            predicate = clause.removeprefix(name)
            if decision is not track.decision and predicate.startswith(" was "):
                predicate = predicate.replace("was", "is now", 1)
            clause = format_identifier(name) + predicate
        reasons.append(format_sentence(clause))
    return reasons


def list_checked_facts(track: Track) -> list[CheckedFact]:
    """List the facts that the checkers evaluated, in the pipeline's order."""
    results = {name: reading.result for name, reading in track.decision.readings.items()}
    facts = (
        fact
        for name, reading in track.run.readings.items()
        for fact in _iter_checked_facts(reading, results.get(name))
    )
    return [fact for fact in facts if fact.agreement_count or fact.dissents]


def list_sources(track: Track) -> list[Artifact]:
    """List the run's sources, and the input texts of its panel readings."""
    questions = (
        (name, getattr(reading, name, None))
        for reading in track.run.readings.values()
        for name in _QUESTION_FIELDS
    )
    return [
        *track.run.sources,
        *(Artifact(label=f"The {name}", text=text) for name, text in questions if text),
    ]


def _describe_doubts(reading: Answers) -> str:
    fact_count, doubted_count = (
        len(reading.answers),
        sum(False in row or None in row for row in reading.answers),
    )
    share = f"{doubted_count:,} of the {fact_count:,} claims" if doubted_count < fact_count else "every claim"
    return f"the automatic checkers have doubts about {share} that they tested" if doubted_count else ""


def _iter_checked_facts(reading: Reading, result: Result | None) -> Iterator[CheckedFact]:
    if isinstance(reading, Answers):
        reasons = reading.reasons or [[None] * len(reading.checkers)] * len(reading.answers)
        for fact, answers, fact_reasons in zip(reading.facts, reading.answers, reasons, strict=True):
            yield _build_checked_fact(fact, zip(reading.checkers, answers, fact_reasons, strict=True))
    elif isinstance(reading, Stances) and isinstance(result, ReadersResult):
        stances = zip(reading.stances, result.weighed_stances, strict=True)
        yield _build_checked_fact(
            reading.statement,
            ((stance.reader, weighed_reply.outcome, stance.reason) for stance, weighed_reply in stances),
        )
        actions = zip(reading.actions, result.weighed_actions, strict=True)
        replies = ((action.reader, weighed_reply.outcome, action.reason) for action, weighed_reply in actions)
        yield _build_checked_fact("The action follows the instruction", replies)
    elif isinstance(reading, Findings) and result:
        seats = zip(reading.findings, result.votes(reading), strict=True)
        yield _build_checked_fact(
            None,
            ((finding.seat, vote, extract_reasoning(finding.text or "")) for finding, (_, vote) in seats),
        )
    elif result:
        yield _build_checked_fact(None, ((voter, vote, None) for voter, vote in result.votes(reading)))


def _build_checked_fact(text: str | None, replies: Iterable[tuple[str, object, str | None]]) -> CheckedFact:
    """Summarize `replies`, each a tuple of (checker, answer or outcome, reason)."""
    agreement_count, dissents = 0, []
    for checker, answer, reason in replies:
        if answer in (True, "passed"):
            agreement_count += 1
        else:
            dissents.append(
                Dissent(checker, _VERBS_BY_ANSWER.get(answer, "did not answer"), normalize_prose(reason))
            )
    return CheckedFact(normalize_prose(text) or "The output is acceptable", agreement_count, dissents)
