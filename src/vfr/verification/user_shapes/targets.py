"""Match the targets of user shapes against Tracks, to report shapes that were never evaluated."""

from collections.abc import Iterable
from functools import lru_cache

from vfr.track.graph import Statements, compact_iri, expand_iri

_SH = "http://www.w3.org/ns/shacl#"
_TARGET_TYPES = ("targetClass", "targetSubjectsOf", "targetObjectsOf", "targetNode")
type Target = tuple[str, str]
"""A target's type (the local name of its SHACL predicate) and its IRI."""


@lru_cache(maxsize=16)
def list_targets(shapes: tuple[str, ...]) -> frozenset[Target]:
    """List the targets of the shapes that are active."""
    targets = set()
    for graph in (Statements(text.encode()) for text in shapes):
        classes = {node.term for node in graph.find_instances("rdfs:Class")}
        for term, properties in graph.by_subject.items():
            if any(flag.value in ("true", "1") for flag in properties.get(f"{_SH}deactivated", ())):
                continue
            targets |= {
                (target_type, target.value)
                for target_type in _TARGET_TYPES
                for target in properties.get(_SH + target_type, ())
            }
            if term in classes and any(
                rdf_type.value.startswith(_SH) for rdf_type in properties[expand_iri("rdf:type")]
            ):
                targets.add(("targetClass", term.value))
    return frozenset(targets)


def find_matched_targets(shapes: tuple[str, ...], graph: Statements) -> frozenset[Target]:
    """Return the targets of `shapes` that select a node of `graph`."""

    def is_matched(target_type: str, iri: str) -> bool:
        if target_type == "targetNode":
            return any(
                iri in (subject.value, getattr(term, "value", None))
                for subject, _, term in graph.iter_triples()
            )
        return bool(graph.find_instances(iri) if target_type == "targetClass" else graph.find_subjects(iri))

    return frozenset(target for target in list_targets(shapes) if is_matched(*target))


def describe_unmatched_targets(
    shapes: tuple[str, ...], matched_targets: Iterable[frozenset[Target]]
) -> list[str]:
    """Describe the targets that selected nothing in any Track."""
    unmatched_targets = sorted(list_targets(shapes).difference(*set(matched_targets)))
    return [
        f"your shapes with sh:{target_type} {compact_iri(iri)}: no Track has such a node"
        for target_type, iri in unmatched_targets
    ]
