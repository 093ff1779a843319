"""Classify a Track as native or foreign, and restrict the terms of a foreign one."""

from functools import cache

from pyoxigraph import NamedNode, Triple

from vfr.core.resources import read_resources
from vfr.track.graph import Node, Statements, compact_iri, expand_iri

# The vfr: terms that a foreign Track may use: those that are checked, or that no decision depends on.
_SHARED_TERMS = """
    OpExecution op framesApplied cogsInvoked aggregateOutcome closingReason error
    candidateOutput finalOutput WithheldOutput payloadHash location
    ConfigurationParameters parameters confidenceThreshold consensusDisagreementThreshold vendorRiskTrigger
    Reading variable value exactValue numerator denominator
    Oracle OracleCall service requestPayload responseCode responsePayload
    metric answerMatrix factCount checkerCount Fact fact Checker checker position Answer
    GateDecision gate condition consequent Obligation raisedBy discharges rationale
"""
# Checks find nodes by class, and a query may find them by property alone.
_PROPERTIES_BY_CLASS = {
    "vfr:OpExecution": ("vfr:op", "vfr:aggregateOutcome", "vfr:finalOutput", "vfr:candidateOutput"),
    "vfr:Reading": ("vfr:variable",),
    "vfr:Obligation": ("vfr:raisedBy",),
    "vfr:GateDecision": ("vfr:condition", "vfr:consequent"),
    "earl:Assertion": ("earl:test", "earl:result", "earl:mode", "vfr:rationale"),
}


def is_foreign_run(execution: Node) -> bool:
    """Return whether the run is foreign. Raises MalformedTrackError if it is neither foreign nor native.

    Otherwise, deleting statements from a native Track would get it the weaker foreign checks.
    """
    if execution.get_terms("vfr:formatVersion"):
        return False
    if execution.iri.startswith("urn:vfr:run:"):
        raise execution.make_error(
            "vfr:formatVersion", "is missing, though the run's IRI starts with urn:vfr:run:"
        )
    native_terms, type_iri = _load_native_only_terms(), expand_iri("rdf:type")
    for subject, predicate, term in execution.graph.iter_triples():
        if isinstance(term, Triple):
            raise Node(execution.graph, subject).make_error(None, "triple terms are not supported")
        used_iri = term.value if predicate == type_iri and isinstance(term, NamedNode) else predicate
        if used_iri in native_terms:
            reason = f"is missing, though only a Track that has it may use {compact_iri(used_iri)}"
            raise execution.make_error("vfr:formatVersion", reason)
    for rdf_class, properties in _PROPERTIES_BY_CLASS.items():
        for name in properties:
            for node in execution.graph.find_subjects(name):
                if not node.is_a(rdf_class):
                    raise node.make_error(name, f"belongs only on a node of the type {rdf_class}")
    return True


@cache
def _load_native_only_terms() -> frozenset[str]:
    defined_iris = (term.value for term in Statements(read_resources("vocab/*.ttl").encode()).by_subject)
    shared_iris = {expand_iri(f"vfr:{name}") for name in _SHARED_TERMS.split()}
    return frozenset(
        iri for iri in defined_iris if iri.startswith(expand_iri("vfr:")) and iri not in shared_iris
    )
