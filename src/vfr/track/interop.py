"""Conversion to and from rdflib, avoiding its parser and Turtle writer, which normalize some literals."""

from contextlib import suppress
from typing import Any

import rdflib
from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat

from vfr.track.graph import to_python
from vfr.track.syntax import parse_quads
from vfr.track.turtle import PREFIXES


def to_rdflib(data: bytes, syntax: RdfFormat = RdfFormat.TURTLE) -> rdflib.Graph:
    """Parse `data` into an rdflib graph, merging named graphs. Raises SyntaxError."""
    graph = rdflib.Graph()
    for prefix, iri in PREFIXES.items():
        graph.bind(prefix, iri)
    graph.addN(
        (_convert_term(quad.subject), _convert_term(quad.predicate), _convert_term(quad.object), graph)
        for quad in parse_quads(data, syntax)
    )
    return graph


def from_rdflib(graph: rdflib.Graph) -> bytes:
    """Serialize `graph` as N-Triples, merging named graphs."""
    merged_graph = rdflib.Graph()
    statements = graph.quads() if isinstance(graph, rdflib.ConjunctiveGraph) else graph
    merged_graph.addN((statement[0], statement[1], statement[2], merged_graph) for statement in statements)
    return merged_graph.serialize(format="nt", encoding="utf-8")


def _convert_term(term: Any) -> Any:
    if isinstance(term, NamedNode):
        return rdflib.URIRef(term.value)
    if isinstance(term, BlankNode):
        return rdflib.BNode(term.value)
    if not isinstance(term, Literal):
        raise SyntaxError("holds a triple term, which is not RDF 1.1")
    if term.datatype.value == PREFIXES["xsd"] + "dateTime" and "T24" in term.value:
        with suppress(ValueError):  # XML Schema allows the time 24:00, but rdflib does not
            return rdflib.Literal(to_python(term))
    is_plain_literal = term.language or term.datatype.value == PREFIXES["xsd"] + "string"
    return rdflib.Literal(
        term.value, term.language, None if is_plain_literal else term.datatype.value, normalize=False
    )
