"""Reject terms that no engine supports or no Track uses, in shapes and in their queries."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any

from pyparsing import ParseResults
from rdflib import DCTERMS, PROV, RDF, RDFS, SH, Graph, URIRef
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.plugins.sparql.parserutils import CompValue

from vfr.core.errors import InputError
from vfr.core.resources import read_resources
from vfr.track.graph import compact_iri
from vfr.track.interop import to_rdflib
from vfr.track.turtle import PREFIXES
from vfr.verification.shapes import serialize_metric_model
from vfr.verification.user_shapes.offline import replace_path_placeholder

_VFR, _EARL, _DASH = PREFIXES["vfr"], PREFIXES["earl"], "http://datashapes.org/dash#"
_EARL_NAMES = """
    Assertion Assertor TestSubject TestCriterion TestCase TestRequirement TestResult TestMode OutcomeValue
    Pass Fail CannotTell NotApplicable NotTested Software assertedBy subject test result mode mainAssertor
    outcome pointer info passed failed cantTell inapplicable untested automatic manual semiAuto undisclosed
    unknownMode
"""
# The IRIs of policy parameters and of roles are generated from user-defined names.
_DYNAMIC_TERM_PATTERN = re.compile(rf"{re.escape(_VFR)}(.+(Threshold|Trigger)|role-.+)")
_UNSUPPORTED_PREDICATES = {
    SH.target,
    SH.rule,
    SH.expression,
    SH.js,
    SH.entailment,
    SH.filterShape,
    SH.returnType,
}
_DASH_UI_TERMS = {"editor", "viewer", "propertyRole", "readOnly", "hidden", "abstract"}
_UNSUPPORTED_QUERY_NODES = frozendict(
    InlineData="SHACL does not allow VALUES: use FILTER with IN",
    ValuesClause="SHACL does not allow VALUES: use FILTER with IN",
    MinusGraphPattern="SHACL does not allow MINUS: use FILTER NOT EXISTS",
    GraphGraphPattern="GRAPH matches nothing, since a Track's graphs are merged: remove it",
)


def format_term(term: Any) -> str:
    """Format `term` as a prefixed name, or else as an IRI in angle brackets."""
    name = compact_iri(str(term)).replace(str(SH), "sh:")
    return f"<{name}>" if name == str(term) else name


def require_known_terms(graph: Graph) -> None:
    """Raise InputError for a term that is misspelled, has the wrong type, or would be ignored."""
    parameter_paths = set(graph.objects(None, SH.parameter / SH.path))
    for predicate in sorted(set(graph.predicates()) - parameter_paths, key=str):
        is_dash_constraint = (
            str(predicate).startswith(_DASH) and str(predicate)[len(_DASH) :] not in _DASH_UI_TERMS
        )
        if predicate in _UNSUPPORTED_PREDICATES or is_dash_constraint:
            raise InputError(f"{format_term(predicate)} is not supported: use SHACL Core or sh:sparql")
    iris = {str(term) for triple in graph for term in triple if isinstance(term, URIRef)}
    for iri in sorted(iris | set(_iter_query_iris(graph))):
        _require_known_iri(iri)
    for predicate in (SH.targetClass, SH.targetSubjectsOf, SH.targetObjectsOf, SH.path, SH.inversePath):
        invalid_type, expected_type = (
            (RDF.Property, "class") if predicate == SH.targetClass else (RDFS.Class, "property")
        )
        for term in graph.objects(None, predicate):
            if (term, RDF.type, invalid_type) in _load_vocabulary():
                raise InputError(
                    f"{format_term(term)} is not a {expected_type}", location=format_term(predicate)
                )


def _require_known_iri(iri: str) -> None:
    name_start = max(iri.rfind("#"), iri.rfind("/")) + 1
    for namespace, names in _get_known_names().items():
        if iri.startswith(namespace):
            name = iri.removeprefix(namespace)
            if name and name not in names and not _DYNAMIC_TERM_PATTERN.fullmatch(iri):
                close_matches = get_close_matches(name, names, 1)
                hint = f": did you mean {format_term(namespace + close_matches[0])}?" if close_matches else ""
                raise InputError(f"unknown term {format_term(iri)}{hint}")
        elif iri.startswith(namespace[:-1]) and iri[len(namespace) - 1 :] in names:
            raise InputError(f"<{iri}> lacks the last character of its namespace: use <{namespace}>")
        elif iri[name_start:] in names and _normalize_namespace(iri[:name_start]) == _normalize_namespace(
            namespace
        ):
            raise InputError(f"<{iri}> is in the wrong namespace: use <{namespace}>")


def _normalize_namespace(namespace: str) -> str:
    return re.sub(r"^https?://(www\.)?|[#/]+$", "", namespace.lower())


@cache
def _load_vocabulary() -> Graph:
    return to_rdflib((read_resources("vocab/*.ttl") + serialize_metric_model()).encode())


@cache
def _get_known_names() -> dict[str, set[str]]:
    vocabulary_iris = {str(term) for triple in _load_vocabulary() for term in triple}
    standard_namespaces: tuple[Any, ...] = (PROV, DCTERMS, RDF, RDFS)
    return {
        _VFR: {iri.removeprefix(_VFR) for iri in vocabulary_iris if iri.startswith(_VFR)},
        _EARL: set(_EARL_NAMES.split()),
        **{
            str(namespace): {str(iri).removeprefix(str(namespace)) for iri in dir(namespace)}
            for namespace in standard_namespaces
        },
        # rdflib omits the names that are Python keywords.
        str(SH): {iri.removeprefix(str(SH)) for iri in dir(SH)} | {"and", "class", "in", "not", "or"},
    }


def _iter_query_iris(graph: Graph) -> Iterator[str]:
    declared_prefixes = {
        str(graph.value(node, SH.prefix)): str(graph.value(node, SH.namespace))
        for node in graph.objects(None, SH.declare)
    }
    for predicate in (SH.select, SH.ask):
        for text in graph.objects(None, predicate):
            prologue, query = parseQuery(replace_path_placeholder(str(text)))
            _require_runnable(query, predicate)
            prefixes = PREFIXES | declared_prefixes | {part.prefix or "": str(part.iri) for part in prologue}
            for part in _walk_parse_tree(query):
                if isinstance(part, URIRef):
                    yield str(part)
                elif isinstance(part, CompValue) and part.name == "pname":
                    yield prefixes.get(part.prefix or "", "") + (part.localname or "")


def _require_runnable(query: CompValue, predicate: URIRef) -> None:
    location = format_term(predicate)
    for part in _walk_parse_tree(query):
        if isinstance(part, CompValue) and part.name in _UNSUPPORTED_QUERY_NODES:
            raise InputError(_UNSUPPORTED_QUERY_NODES[part.name], location=location)
    query_type = "Select" if predicate == SH.select else "Ask"
    if query.name != f"{query_type}Query":
        raise InputError(f"must be a query of the form {query_type.upper()}", location=location)
    if query.projection and "this" not in {str(projection.var) for projection in query.projection}:
        raise InputError("must select $this, or its rows do not count as violations", location=location)


def _walk_parse_tree(tree: Any) -> Iterator[Any]:
    yield tree
    if isinstance(tree, CompValue | list | ParseResults):
        for child in tree.values() if isinstance(tree, CompValue) else tree:
            yield from _walk_parse_tree(child)
