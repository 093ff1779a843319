"""Clauses on the values that gates read, and on the obligations that they raise."""

from collections.abc import Iterable, Sequence

from vfr.core.display import format_exact, format_timestamp, truncate_text
from vfr.core.text import format_omitted_count
from vfr.decision import Decision, GateResult, Obligation, ReadingResult
from vfr.track import Track

MAX_VALUES_PER_SENTENCE = 5
"""The tables have the values beyond these."""


def describe_readings(track: Track, names: Iterable[str]) -> str:
    """Describe the candidate's readings of the variables `names`. Those from the output come first."""
    readings = track.decision.candidate_readings
    return join_clauses(
        [
            f"{truncate_text(name)} was {format_reading(readings[name])}"
            for name in sorted(names, key=lambda name: name not in track.policy.output_variables)
        ]
    )


def format_reading(reading: ReadingResult) -> str:
    """Format the value of `reading` as the gates saw it."""
    return "unknown" if reading.unknown else format_exact(reading.value)


def join_clauses(clauses: Sequence[str]) -> str:
    """Join up to MAX_VALUES_PER_SENTENCE of `clauses` with semicolons, and count the others."""
    omitted_count = len(clauses) - MAX_VALUES_PER_SENTENCE
    return "; ".join(
        [*clauses[:MAX_VALUES_PER_SENTENCE], *[format_omitted_count(omitted_count)] * (omitted_count > 0)]
    )


def list_stopping_gates(track: Track, decision: Decision) -> list[GateResult]:
    """Return the fired gates of `decision` whose consequence stops the run."""
    return [
        result
        for result in decision.gates
        if result.fired and track.policy.consequences[result.gate.then].stops
    ]


def describe_obligation(track: Track, obligation: Obligation) -> str:
    """Describe the reviewers that `obligation` requires, and its due time."""
    rule, due_time = obligation.rule, obligation.get_due_time(track.run)
    singular, plural = (
        ("a person", "people") if obligation.needs == "person" else ("any accountable agent", "agents")
    )
    reviewers = f"by {rule.count} different {plural}" if rule.count > 1 else f"by {singular}"
    role = f" in the role {truncate_text(rule.role)}" if rule.role else ""
    return f"{reviewers}{role}{', signed' * rule.signed}" + (
        f", due {format_timestamp(due_time)}" if due_time else ""
    )
