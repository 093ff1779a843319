"""Write a revision as Turtle: its events and the resulting clearance."""

from collections.abc import Iterator

from vfr.run import Closing, Erasure, Event, Review
from vfr.run.events import get_events_before_release
from vfr.track import comments, mapper
from vfr.track.decided_run import DecidedRun
from vfr.track.section import SectionWriter
from vfr.track.turtle import Property, format_block, format_literal
from vfr.track.write import write_artifact
from vfr.track.write_edits import list_reading_nodes
from vfr.track.write_reviews import format_obligation_nodes, get_output_node, write_review


def write_revision(track: DecidedRun, writer: SectionWriter) -> Iterator[str]:
    """Yield the Turtle of the latest revision and its events, without the storage metadata."""
    number, new_events, events = track.revision, track.revisions[-1].events, track.events
    node, earlier_count = f"run:revision-{number}", len(events) - len(new_events)
    review_count = sum(isinstance(event, Review) for event in events[:earlier_count])
    nodes, pre_release_count = [], len(get_events_before_release(events))
    yield comments.format_revision_heading(number)
    for position, event in enumerate(new_events, earlier_count + 1):
        number_property = writer.format.filter_property("vfr:eventNumber", str(position))
        if isinstance(event, Review):
            review_count += 1
            nodes.append(f"run:review-{review_count}")
            yield from write_review(
                review_count - 1, track, position > pre_release_count, writer, number_property
            )
        elif writer.format.lists_events:
            # A revision has at most one erasure. Its name has the revision number, so that readers
            # expect no text for earlier revisions.
            nodes.append(f"run:{event.rdf_class.lower()}" + f"-{number}" * isinstance(event, Erasure))
            yield write_event(nodes[-1], event, writer, number_property, ("prov:generated", node))
    yield format_block(
        "run:execution",
        ("vfr:revision", node),
        writer.format.filter_property("vfr:event", ", ".join(nodes)),
        writer.format.filter_property(
            "vfr:releasedReading", _format_released_readings(track, earlier_count, pre_release_count)
        ),
    )
    for event in new_events:
        if isinstance(event, Closing):
            yield from _write_outcome(event, track, writer)
    yield format_block(
        node,
        ("a", "vfr:Revision, prov:Entity"),
        ("vfr:revisionNumber", format_literal(number)),
        writer.format.filter_property("vfr:revisionFormat", format_literal(writer.format.version)),
        ("prov:wasRevisionOf", f"run:revision-{number - 1}" if number > 1 else None),
        ("vfr:clearance", format_literal(track.clearance)),
        ("vfr:outstanding", format_obligation_nodes(track, lambda obligation: not obligation.discharged_by)),
    )


def write_event(node: str, event: Event, writer: SectionWriter, *extra_properties: Property) -> str:
    """Return the Turtle of any `event` other than a review."""
    properties, child_turtle = mapper.serialize_model(event, node, writer)
    return format_block(node, ("a", f"vfr:{event.rdf_class}"), *extra_properties, *properties) + child_turtle


def _format_released_readings(track: DecidedRun, earlier_count: int, pre_release_count: int) -> str | None:
    """Format the candidate's reading nodes, if the latest revision has the event by which it went out."""
    decision = track.decision
    if not earlier_count <= pre_release_count < len(track.events) or decision.has_legacy_edit:
        return None
    event = track.events[pre_release_count]
    if isinstance(event, Closing) and event.outcome != "executed":
        return None
    return ", ".join(list_reading_nodes(track, decision.edits[-1] if decision.edits else None).values())


def _write_outcome(closing: Closing, track: DecidedRun, writer: SectionWriter) -> Iterator[str]:
    is_executed = closing.outcome == "executed"
    edits = track.decision.edits
    candidate = get_output_node(track, edits[-1] if edits else None)
    output = "run:closing-output" if closing.output else candidate
    is_known = closing.output or track.output_compared or writer.format.assumes_candidate_was_sent
    if is_executed and output and not is_known:
        yield format_block(output := "run:unseen-output", ("a", "prov:Entity"))
    yield format_block(
        "run:execution",
        ("vfr:aggregateOutcome", format_literal(closing.outcome)),
        ("vfr:editedOutput", candidate if edits else None),
        ("vfr:closingOutput", output if closing.output else None),
        ("vfr:finalOutput", output if is_executed else None),
        writer.format.filter_property(
            "vfr:outputCompared", format_literal(track.output_compared) if is_executed else None
        ),
        writer.write_evidence("run:execution", "vfr:closingReason", format_literal(closing.reason)),
        ("prov:endedAtTime", format_literal(closing.at)),
    )
    if closing.output:
        generation_property = "prov:wasGeneratedBy", "run:execution"
        yield write_artifact("run:closing-output", closing.output, writer, generation_property)
    if output and not is_executed:
        yield format_block(output, ("a", "vfr:WithheldOutput"))
