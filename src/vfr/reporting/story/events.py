"""One sentence for each event after a run's decision."""

from collections.abc import Iterator

from vfr.core.display import format_elapsed, format_timestamp, join_names, normalize_prose, truncate_text
from vfr.reporting.run_summary import get_fired_gate_ids
from vfr.reporting.story.edits import describe_edit
from vfr.reporting.story.values import describe_readings
from vfr.run import Closing, Erasure, Event, Interruption, Release, Review, SpotCheck, Supersession
from vfr.track import Track


def describe_events(track: Track, has_review_times: bool) -> Iterator[str]:
    """Describe the events in order. `has_review_times` is false if review times may be placeholders."""
    is_released, review_index = False, 0
    for event in track.events:
        is_released |= isinstance(event, Release)
        if isinstance(event, Review):
            yield _describe_review(track, review_index, has_review_times, is_released)
            yield from _describe_review_effects(track, review_index)
            review_index += 1
        else:
            yield _describe_event(track, event)


def format_reviewer(review: Review) -> str:
    """Format the reviewer's id, with their role and principal."""
    principal = review.on_behalf_of and f"for {review.on_behalf_of}"
    details = ", ".join(
        filter(
            None, (review.role, "software" * review.software, principal, "signed" * bool(review.signature))
        )
    )
    return truncate_text(review.by) + (details and f" ({truncate_text(details)})")


def format_review_decision(review: Review) -> str:
    """Return "approved" or "rejected"."""
    return "approved" if review.approved else "rejected"


def _describe_review(track: Track, index: int, has_review_times: bool, is_late: bool) -> str:
    review = track.run.reviews[index]
    sentence = f"{format_reviewer(review)} {format_review_decision(review)} {join_names(review.gates)}"
    if review.edit:
        sentence += " with an edit"
    if track.has_gates and get_fired_gate_ids(track, index + 1).isdisjoint(review.gates):
        sentence += ", which had not fired,"
    if is_late:
        sentence += f" at {format_timestamp(review.at)}, after the release and too late to count"
    elif has_review_times and review.at >= track.run.started:
        elapsed = format_elapsed(review.at - track.run.started)
        sentence += f" at {format_timestamp(review.at)}, {elapsed} after the start"
    return f"{sentence.removesuffix(',')}: {normalize_prose(review.rationale)}"


def _describe_review_effects(track: Track, index: int) -> Iterator[str]:
    if track.run.reviews[index].edit:
        yield from describe_edit(track, index)
    for gate, cause in track.decision.get_uncounted_causes(index).items():
        yield f"That review does not count for {truncate_text(gate)}: {truncate_text(cause, 200)}."


def _describe_event(track: Track, event: Event) -> str:
    timestamp = format_timestamp(event.at)
    clearance_note = (
        f", though clearance was {track.clearance}" if track.has_gates and not track.clearance else ""
    )
    match event:
        case Release():
            return (
                f"The output was released at {timestamp}{clearance_note}:"
                " one caller was told that it may send it."
                + _describe_final_readings(track, "what was released")
            )
        case Closing():
            predicate = (
                f"went out at {timestamp}{clearance_note}"
                if event.outcome == "executed"
                else f"was withheld at {timestamp}"
            )
            details = _describe_sent_output(track) if event.outcome == "executed" else ""
            reason = f" The reason given: {normalize_prose(event.reason)}" if event.reason else ""
            return f"The output {predicate}.{details}{reason}"
        case SpotCheck():
            reviewer = truncate_text(event.by) + " (signed)" * bool(event.signature)
            assessment = "fit" if event.approved else "not fit"
            answer = f"{reviewer} found the output {assessment} to go out"
            return f"In a spot check at {timestamp}, {answer}: {normalize_prose(event.rationale)}"
        case Interruption():
            return f"The pipeline was interrupted by {truncate_text(event.error)} at {timestamp}."
        case Supersession():
            return f"The run {truncate_text(event.by)} superseded this one at {timestamp}."
        case Erasure():
            reason = normalize_prose(event.reason)
            return f"{truncate_text(event.by)} erased the run's text at {timestamp}: {reason}"
    return f"{event.rdf_class} at {timestamp}."


def _describe_sent_output(track: Track) -> str:
    if any(finding.rule == "OUT-02" and finding.outcome == "failed" for finding in track.breaches):
        return " It was not the candidate, so no reading is of what went out."
    return "" if track.release else _describe_final_readings(track, "the candidate")


def _describe_final_readings(track: Track, subject: str) -> str:
    if track.decision.has_legacy_edit:
        return " No reading was taken of the edit."
    readings = describe_readings(track, track.policy.variables) if track.has_gates else ""
    return readings and f" The readings of {subject}: {readings}."
