"""Find dangling references in a foreign Track."""

from collections.abc import Iterator

from pyoxigraph import NamedNode

from vfr.core.rules import Finding
from vfr.track.graph import Node, compact_iri

# The objects of these predicates are parts of the run, whatever their IRIs.
_PART_PREDICATES = {
    "prov:generated",
    "prov:wasInformedBy",
    "vfr:parameters",
    "vfr:raisedBy",
    "vfr:discharges",
}
_SUBJECT_CLASS_BY_PART_PREDICATE = frozendict(
    {"prov:used": "vfr:GateDecision", "prov:wasGeneratedBy": "vfr:Reading"}
)
# The objects of these predicates are identifiers, which need no statements.
_IDENTIFIER_PREDICATES = {"earl:test", "prov:hadRole", "vfr:service"}


def find_missing_nodes(execution: Node) -> Iterator[Finding]:
    """Yield a finding for each reference to a part of the run that is the subject of no statement.

    A source, an output or an agent may be a bare IRI, unless that is in the run's namespace.
    """
    graph = execution.graph
    document, hash_sign, _ = execution.iri.partition("#")
    for subject, iri, term in graph.iter_triples():
        predicate = compact_iri(iri)
        if not predicate.startswith(("vfr:", "prov:", "earl:")) or term in graph.by_subject:
            continue
        node, subject_class = Node(graph, subject), _SUBJECT_CLASS_BY_PART_PREDICATE.get(predicate)
        is_local = hash_sign and isinstance(term, NamedNode) and term.value.startswith(f"{document}#")
        if (
            predicate in _PART_PREDICATES
            or (subject_class and node.is_a(subject_class))
            or (is_local and predicate not in _IDENTIFIER_PREDICATES)
        ):
            yield node.make_error(predicate, f"cites {term}, which the Track does not hold").finding
