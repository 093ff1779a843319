"""Reject shapes that are ill-formed, are never run, or accept every graph."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import pyshacl
from pyshacl.errors import ReportableRuntimeError
from rdflib import RDF, RDFS, SH, BNode, Graph, Literal, URIRef

from vfr.core.errors import InputError
from vfr.verification.user_shapes.terms import format_term

_TARGET_PREDICATES = (SH.targetClass, SH.targetNode, SH.targetSubjectsOf, SH.targetObjectsOf)
_SHAPE_PREDICATES = (SH.property, SH.node, SH["not"], SH.qualifiedValueShape)
_SHAPE_LIST_PREDICATES = (SH["and"], SH["or"], SH.xone)
_CONSTRAINT_NAMES = """
    class datatype nodeKind minCount maxCount minExclusive minInclusive maxExclusive maxInclusive minLength
    maxLength pattern languageIn uniqueLang equals disjoint lessThan lessThanOrEquals closed hasValue in not
    xone qualifiedMinCount qualifiedMaxCount
"""
_CONSTRAINTS = {SH[name] for name in _CONSTRAINT_NAMES.split()}
_INACTIVE_WHEN_FALSY = {SH.minCount, SH.minLength, SH.qualifiedMinCount, SH.pattern, SH.closed, SH.uniqueLang}
_REQUIRED_PREDICATES = frozendict(
    {
        SH.qualifiedMinCount: (SH.qualifiedValueShape,),
        SH.qualifiedMaxCount: (SH.qualifiedValueShape,),
        SH.qualifiedValueShape: (SH.qualifiedMinCount, SH.qualifiedMaxCount),
        SH.ignoredProperties: (SH.closed,),
        SH.flags: (SH.pattern,),
    }
)


def require_effective(graph: Graph, root_graph: Graph) -> None:
    """Raise InputError unless each shape is run and each target can fail.

    `root_graph` is `graph` without its imports. An imported library may contain unused shapes.
    """
    targeted_shapes = [shape for shape in _find_targeted_shapes(graph) if not _is_deactivated(graph, shape)]
    if not targeted_shapes:
        raise InputError("has no active shape with a target, so every Track would conform")
    _require_well_formed(graph)
    _require_complete(graph)
    for shape in targeted_shapes:
        if not _can_fail(graph, shape, frozenset()):
            raise InputError("has no constraint that can fail", location=_describe_shape(graph, shape))
    deactivated_shapes = [shape for shape in graph.subjects(SH.deactivated) if _is_deactivated(graph, shape)]
    reachable_shapes = _find_reachable_shapes(
        graph, [*targeted_shapes, *deactivated_shapes, *graph.objects(None, SH.parameter)]
    )
    for shape, predicate, _ in sorted(root_graph):
        if shape not in reachable_shapes and predicate in {
            *_CONSTRAINTS,
            *_SHAPE_PREDICATES,
            *_SHAPE_LIST_PREDICATES,
            SH.sparql,
        }:
            reason = "is never run: give it a target, use it in another shape, or set sh:deactivated"
            raise InputError(reason, location=_describe_shape(graph, shape))


def _find_targeted_shapes(graph: Graph) -> list[Any]:
    classes = set(graph.subjects(RDF.type, RDFS.Class))
    shapes = {
        shape
        for shape_type in (SH.NodeShape, SH.PropertyShape)
        for shape in graph.subjects(RDF.type, shape_type)
    }
    return sorted(
        {shape for target in _TARGET_PREDICATES for shape in graph.subjects(target)} | (classes & shapes)
    )


def _is_deactivated(graph: Graph, node: Any) -> bool:
    return any(
        isinstance(flag, Literal) and flag.value is True for flag in graph.objects(node, SH.deactivated)
    )


def _require_well_formed(graph: Graph) -> None:
    """Validate `graph` against the SHACL specification's shapes for shapes graphs."""
    meta_shapes = Graph().parse(data=(files(pyshacl) / "assets" / "shacl-shacl.ttl").read_bytes())
    try:
        report: Any = pyshacl.validate(graph, shacl_graph=meta_shapes, max_validation_depth=100)[1]
    except ReportableRuntimeError, RecursionError:
        raise InputError("has shapes or paths that are nested too deeply to be checked") from None
    for result in report.objects(None, SH.result):
        path = report.value(result, SH.resultPath)
        subject = (
            format_term(path) if isinstance(path, URIRef) else "sh:path, or a constraint that needs one,"
        )
        location = _describe_shape(graph, report.value(result, SH.focusNode))
        raise InputError(f"{subject} is missing, repeated or not as SHACL defines it", location=location)


def _require_complete(graph: Graph) -> None:
    for shape, predicate, term in sorted(graph):
        reason = None
        required_predicates = _REQUIRED_PREDICATES.get(predicate, ())  # type: ignore[call-overload]
        if required_predicates and not any(
            (shape, required_predicate, None) in graph for required_predicate in required_predicates
        ):
            reason = f"has no effect without {' or '.join(map(format_term, required_predicates))}"
        elif predicate == SH.sparql and (term, SH.select, None) not in graph:
            reason = "has no sh:select"
        elif predicate == SH.select and not _is_query_holder(graph, shape):
            reason = "is run only under sh:sparql"
        if reason:
            raise InputError(f"{format_term(predicate)} {reason}", location=_describe_shape(graph, shape))
    for shape in sorted(set(graph.subjects()), key=str):
        for child in _iter_child_shapes(graph, shape):
            if isinstance(child, URIRef) and (child, None, None) not in graph:
                reason = f"uses the shape {format_term(child)}, which is not defined here or in an import"
                raise InputError(reason, location=_describe_shape(graph, shape))


def _is_query_holder(graph: Graph, node: Any) -> bool:
    return any((None, link, node) in graph for link in (SH.sparql, SH.nodeValidator, SH.propertyValidator))


def _can_fail(graph: Graph, shape: Any, ancestors: frozenset[Any]) -> bool:
    if shape in ancestors or _is_deactivated(graph, shape):
        return False
    constraints = _CONSTRAINTS | set(graph.objects(None, SH.parameter / SH.path))

    def can_child_fail(child: Any) -> bool:
        return _can_fail(graph, child, ancestors | {shape})

    def can_constraint_fail(predicate: Any, term: Any) -> bool:
        if predicate in (SH.property, SH.node):
            return can_child_fail(term)
        if predicate in (SH["and"], SH["or"]):
            return (any if predicate == SH["and"] else all)(map(can_child_fail, graph.items(term)))
        if predicate == SH.sparql:
            return not _is_deactivated(graph, term)
        return predicate in constraints and (predicate not in _INACTIVE_WHEN_FALSY or bool(term.toPython()))

    return any(can_constraint_fail(predicate, term) for predicate, term in graph.predicate_objects(shape))


def _iter_child_shapes(graph: Graph, shape: Any) -> Iterator[Any]:
    for predicate, term in graph.predicate_objects(shape):
        if predicate in _SHAPE_PREDICATES:
            yield term
        elif predicate in _SHAPE_LIST_PREDICATES:
            yield from graph.items(term)


def _find_reachable_shapes(graph: Graph, stack: list[Any]) -> set[Any]:
    visited = set()
    while stack:
        if (shape := stack.pop()) not in visited:
            visited.add(shape)
            stack += _iter_child_shapes(graph, shape)
    return visited


def _describe_shape(graph: Graph, node: Any) -> str:
    """Identify the shape `node` by its IRI, or else by its path or a named parent shape."""
    if not isinstance(node, BNode):
        return format_term(node)
    if isinstance(path := graph.value(node, SH.path), URIRef):
        return f"the shape on {format_term(path)}"
    parents = [parent for parent in graph.subjects(None, node) if isinstance(parent, URIRef)]
    return f"a shape in {format_term(parents[0])}" if parents else "a shape with no name"
