"""Read a Track's revisions and events from its graph."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from pyoxigraph import NamedNode

from vfr.core import limits
from vfr.core.model import ErasedText
from vfr.core.rules import Finding
from vfr.run import Artifact, Closing, Erasure, Event, Review
from vfr.run.artifact import ErasedOutput
from vfr.run.events import EVENT_TYPES
from vfr.track import mapper
from vfr.track.formats import FORMATS, IMPLICIT_FORMAT, TrackFormat
from vfr.track.graph import MalformedTrackError, Node, compact_iri
from vfr.track.revision import Revision

_SALT_PATTERN, _DIGEST_PATTERN = re.compile("[0-9a-f]{64}"), re.compile("sha256:[0-9a-f]{64}")
# Allows more digits than an input has, because a projection multiplies two numbers.
_EXACT_VALUE_PATTERN = re.compile(r"[+-]?[0-9]{1,1000}(\.[0-9]{1,1000})?")


def read_revisions(execution: Node, track_format: TrackFormat, erased_count: int) -> list[Revision]:
    """Read all revisions. The first `erased_count` have no text. Raises MalformedTrackError."""
    if len(execution.get_terms("vfr:revision")) > limits.MAX_REVISIONS:
        raise execution.make_error("vfr:revision", f"has over {limits.MAX_REVISIONS:,} values")
    nodes = execution.get_ordered_links("vfr:revision", sort_predicate="vfr:revisionNumber")
    if not nodes:
        raise execution.make_error("vfr:revision", "is missing")
    events_by_revision: dict[Any, list[Event]] = {node.term: [] for node in nodes}
    formats = [track_format]
    for node in nodes[1:]:
        version = node.get_optional("vfr:revisionFormat", Decimal) or IMPLICIT_FORMAT.version
        if version not in FORMATS:
            raise node.make_error("vfr:revisionFormat", f"is {version}, which needs a later release of vfr")
        # A section's format is never older than that of the section before it.
        formats.append(formats[-1] if formats[-1].includes_version(int(version)) else FORMATS[version])
    unlisted_reviews = track_format.find_unlisted_reviews(execution)
    for node in (
        *unlisted_reviews,
        *execution.get_ordered_links("vfr:event", sort_predicate="vfr:eventNumber"),
    ):
        if (revision := node.get_link("prov:generated").term) not in events_by_revision:
            raise node.make_error("prov:generated", "must name one of the run's revisions")
        events_by_revision[revision].append(_read_event(node, execution))
    all_events = [event for revision_events in events_by_revision.values() for event in revision_events]
    if track_format.may_have_unlisted_closing(execution) and Closing not in map(type, all_events):
        events_by_revision[nodes[formats.count(track_format) - 1].term].append(
            _read_closing(execution, execution)
        )
    erased_count = max(
        [
            erased_count,
            *(
                index
                for index, revision_events in enumerate(events_by_revision.values())
                if Erasure in map(type, revision_events)
            ),
        ]
    )
    if erased_count and not track_format.stores_text_separately:
        message = f"has an erasure, but a run of format {track_format.version} can only be erased whole"
        raise execution.make_error("vfr:event", message)
    return [
        _read_revision(node, tuple(events_by_revision[node.term]), formats[index], index < erased_count)
        for index, node in enumerate(nodes)
    ]


def _read_revision(
    node: Node, events: tuple[Event, ...], track_format: TrackFormat, is_erased: bool
) -> Revision:
    if not track_format.records_storage_time:
        return Revision(events, track_format)
    salt, digest = (
        _read_matching_text(node, "vfr:salt", _SALT_PATTERN),
        _read_matching_text(node, "vfr:textDigest", _DIGEST_PATTERN),
    )
    if digest and not (salt or is_erased):
        message = (
            "the run's text is missing, and no erasure is on record: restore it, or name the whole ledger"
        )
        raise MalformedTrackError(Finding("TEXT-01", message, node=node.iri, property="vfr:textDigest"))
    stored_at = node.get_optional("vfr:storedAt", datetime)
    if is_erased and stored_at is None:
        raise node.make_error("vfr:storedAt", "is missing, but an erased revision requires it")
    return Revision(
        events, track_format, stored_at, salt, digest and digest.removeprefix("sha256:"), is_erased
    )


def _read_matching_text(node: Node, predicate: str, pattern: re.Pattern[str]) -> str | None:
    text = node.get_optional(predicate, str)
    if text is not None and not pattern.fullmatch(text):
        raise node.make_error(predicate, f"must match {pattern.pattern}")
    return text


def _read_event(node: Node, execution: Node) -> Event:
    event_class = next(
        (event_class for event_class in EVENT_TYPES if node.is_a(f"vfr:{event_class.rdf_class}")), None
    )
    if event_class is None:
        raise node.make_error("rdf:type", "is not an event class that this release supports")
    if event_class is Review:
        return read_review(node, node.get_values("vfr:reviewedGate"), node.get("prov:endedAtTime", datetime))
    return _read_closing(node, execution) if event_class is Closing else mapper.read_model(event_class, node)


def _read_closing(node: Node, execution: Node) -> Closing:
    return mapper.read_model(
        Closing,
        node,
        outcome=execution.get("vfr:aggregateOutcome", str),
        output=read_artifact(execution.get_optional_link("vfr:closingOutput")),
        reason=execution.get_optional("vfr:closingReason", str),
    )


def read_review(node: Node, gates: list[str], at: datetime) -> Review:
    """Read a review of `gates`. `at` is the default for prov:endedAtTime. Raises MalformedTrackError."""
    agent = node.get_link("prov:wasAssociatedWith")
    association = node.get_optional_link("prov:qualifiedAssociation")
    if association and association.get_link("prov:agent").term != agent.term:
        message = "names a different agent than prov:wasAssociatedWith"
        raise node.make_error("prov:qualifiedAssociation", message)
    role = association and association.get_optional_link("prov:hadRole")
    principal = agent.get_optional_link("prov:actedOnBehalfOf")
    is_manual = compact_iri(node.get_link("earl:mode").iri) == "earl:manual"
    return mapper.read_model(
        Review,
        node,
        gates=gates,
        by=read_label(agent),
        approved=read_outcome(node) == "earl:passed",
        rationale=node.get("vfr:rationale", str),
        role=role and read_label(role),
        at=at,
        software=not (is_manual and agent.is_a("prov:Person")) or agent.is_a("prov:SoftwareAgent"),
        on_behalf_of=principal and read_label(principal),
        edit=read_output(edit := node.get_optional_link("vfr:edit"), edit or node, "vfr:editReading"),
    )


def read_artifact(node: Node | None) -> Artifact | None:
    """Read a source or an output. Raises MalformedTrackError."""
    if node is None:
        return None
    digest = node.get_optional("vfr:payloadHash", str)
    if isinstance(digest, ErasedText):
        digest = node.get("vfr:commitment", str)
    return mapper.read_model(Artifact, node, label=read_text(node, "rdfs:label"), sha256=digest)


def read_output(node: Node | None, owner: Node, reading_predicate: str) -> Artifact | None:
    """Read an output or an edit. If it is erased JSON, `owner` gives what was read from it.

    Raises MalformedTrackError.
    """
    artifact = read_artifact(node)
    if not (artifact and artifact.media_type and isinstance(artifact.text, ErasedText)):
        return artifact
    text = ErasedOutput(artifact.text)
    text.satisfies_schema = bool(owner.get_optional("vfr:satisfiesSchema", bool))
    text.readings = {
        reading.get("vfr:variable", str): (
            read_value(reading),
            next(iter(mapper.read_causes(reading, "vfr:unknownBecause")), None),
        )
        for reading in owner.get_links(reading_predicate)
    }
    return artifact.model_copy(update={"text": text})


def read_value(reading: Node) -> Any:
    """Read the value of `reading` at full precision. Raises MalformedTrackError."""
    exact_text = reading.get_optional("vfr:exactValue", str)
    if exact_text is None:
        return reading.get_value("vfr:value")
    if not _EXACT_VALUE_PATTERN.fullmatch(exact_text):
        raise reading.make_error(
            "vfr:exactValue", "must be a plain decimal, of up to 1,000 digits on either side"
        )
    return Decimal(exact_text)


def read_outcome(assertion: Node) -> str:
    """Read an assertion's outcome, such as `earl:passed`. Raises MalformedTrackError."""
    return compact_iri(assertion.get_link("earl:result").get_link("earl:outcome").iri)


def read_text(node: Node, predicate: str) -> str | None:
    """Return the smallest text of `predicate`, or None. Another writer may give one per language."""
    texts = node.get_values(predicate)
    return min([text if isinstance(text, str) else str(text) for text in texts]) if texts else None


def read_label(node: Node) -> str:
    """Return the node's label, or else its IRI. Raises MalformedTrackError if it has neither."""
    label = read_text(node, "rdfs:label")
    if label is None and not isinstance(node.term, NamedNode):
        raise node.make_error("rdfs:label", "is missing")
    return node.iri if label is None else label
