"""Write reviews and the obligations that they discharge as Turtle."""

from collections.abc import Callable, Iterator

from vfr.decision import Obligation
from vfr.track import mapper
from vfr.track.decided_run import DecidedRun
from vfr.track.section import SectionWriter
from vfr.track.turtle import Property, format_assertion, format_block, format_literal, format_literals
from vfr.track.write import list_source_nodes, write_artifact
from vfr.track.write_edits import get_obligation_node, write_edit_decision, write_edit_obligations


def write_review(
    index: int, track: DecidedRun, is_late: bool, writer: SectionWriter, number_property: Property
) -> Iterator[str]:
    """Yield the Turtle of the review at `index`, with its reviewer and any edit."""
    run, decision = track.run, track.decision
    review, node = run.reviews[index], f"run:review-{index + 1}"
    agent, role = f"{node}-by", review.role and f"{node}-role"
    principal = review.on_behalf_of and f"{node}-for"
    base_edit_index = track.find_reviewed_edit(review, index)
    candidate = get_output_node(track, base_edit_index)
    reviewed_edit_index = index if index in decision.edits else base_edit_index
    properties, child_turtle = mapper.serialize_model(review, node, writer)
    cause_property, cause_turtle = writer.format.write_causes(
        node, "vfr:notCountedBecause", decision.get_uncounted_causes(index).values()
    )
    yield format_assertion(
        node,
        "vfr:Review, prov:Activity",
        "<urn:vfr:step:review>",
        # A query for a run's rejections must not match late ones.
        "run:release" if is_late else "run:execution",
        "passed" if review.approved else "failed",
        None,
        ("vfr:position", format_literal(index + 1)),
        number_property,
        ("vfr:late", "true" if is_late else None),
        ("rdfs:label", format_literal(writer.format.format_review_label(review.gates))),
        ("vfr:reviewedGate", format_literals(review.gates)),
        ("vfr:countsToward", _format_counted_obligations(index, track)),
        (
            "vfr:discharges",
            format_obligation_nodes(track, lambda obligation: index in obligation.discharged_by),
        ),
        (
            "vfr:cannotDischarge",
            format_obligation_nodes(track, lambda obligation: index in obligation.software_reviews),
        ),
        cause_property,
        ("vfr:edit", f"{node}-edit" if review.edit else None),
        (
            "vfr:reviewedEdit",
            None if reviewed_edit_index is None else get_output_node(track, reviewed_edit_index),
        ),
        writer.write_evidence(node, "vfr:rationale", format_literal(review.rationale)),
        ("prov:used", ", ".join(list_source_nodes(run) + ([candidate] if candidate else []))),
        ("prov:generated", f"run:revision-{track.revision}"),
        ("earl:assertedBy", agent),
        ("prov:wasAssociatedWith", agent),
        ("prov:qualifiedAssociation", f"{node}-association"),
        *properties,
        mode="automatic" if review.software else "manual",
    )
    yield child_turtle + cause_turtle
    yield format_block(
        agent,
        ("a", "prov:Agent, prov:SoftwareAgent" if review.software else "prov:Agent, prov:Person"),
        ("rdfs:label", format_literal(review.by)),
        ("prov:actedOnBehalfOf", principal),
    )
    yield format_block(
        f"{node}-association", ("a", "prov:Association"), ("prov:agent", agent), ("prov:hadRole", role)
    )
    if role:
        yield format_block(role, ("a", "prov:Role"), ("rdfs:label", format_literal(review.role)))
    if principal:
        yield format_block(
            principal, ("a", "prov:Agent"), ("rdfs:label", format_literal(review.on_behalf_of))
        )
    if review.edit:
        provenance = ("prov:wasGeneratedBy", node), ("prov:wasDerivedFrom", candidate)
        yield write_artifact(f"{node}-edit", review.edit, writer, *provenance)
    if index in decision.edit_decisions:
        yield from write_edit_decision(track, index, writer)
    if index in decision.edits:
        yield from write_edit_obligations(track, index)


def get_output_node(track: DecidedRun, edit_index: int | None) -> str | None:
    """Return the node of the edit by the review at `edit_index` or, if that is None, of `run.output`."""
    if edit_index is not None:
        return f"run:review-{edit_index + 1}-edit"
    return "run:output" if track.run.output else None


def format_obligation_nodes(track: DecidedRun, predicate: Callable[[Obligation], bool]) -> str:
    """Format the nodes of the obligations, of all candidates, that satisfy `predicate`."""
    rounds = enumerate((*track.decision.replaced, track.decision.obligations))
    return ", ".join(
        [
            get_obligation_node(track, obligation, edit_count)
            for edit_count, obligations in rounds
            for obligation in obligations
            if predicate(obligation)
        ]
    )


def _format_counted_obligations(index: int, track: DecidedRun) -> str:
    """Format the objects of vfr:countsToward. vfr:discharges suffices where any one approval does."""
    follows_edit = any(edit_index <= index for edit_index in track.decision.edits)
    return format_obligation_nodes(
        track,
        lambda obligation: index in obligation.approvals and (follows_edit or obligation.rule.is_strict),
    )
