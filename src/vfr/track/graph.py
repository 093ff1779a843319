"""A file's statements, indexed by subject, with strict typed accessors."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import cached_property, lru_cache
from typing import Any

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat

from vfr.core import limits
from vfr.core.arithmetic import as_decimal
from vfr.core.formatting import format_truncated
from vfr.core.model import ERASED, as_time
from vfr.core.rules import Finding
from vfr.track.syntax import parse_quads
from vfr.track.turtle import PREFIXES

_XSD = PREFIXES["xsd"]
_XSD_STRING, _XSD_INTEGER = f"{_XSD}string", f"{_XSD}integer"
_SEPARATE_TEXT_MARKER = PREFIXES["vfr"] + "textApart"
_DECIMAL_PATTERN = r"[+-]?(\d+\.?\d*|\.\d+)"
_NUMBER_PATTERNS = frozendict(
    {
        **{f"{_XSD}{name}": r"[+-]?\d+" for name in ("integer", "int", "long", "nonNegativeInteger")},
        **dict.fromkeys((f"{_XSD}double", f"{_XSD}float"), _DECIMAL_PATTERN + r"([eE][+-]?\d+)?"),
        f"{_XSD}decimal": _DECIMAL_PATTERN,
    }
)
_TIME_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,18})?(Z|[+-]((0\d|1[0-3]):[0-5]\d|14:00))?", re.ASCII
)
_END_OF_DAY_PATTERN = re.compile(r"T24:00:00(\.0+)?(?=[Z+-])")
_NODE_TYPES = (NamedNode, BlankNode)
_BOOLEANS = frozendict({"true": True, "1": True, "false": False, "0": False})
_TYPE_DESCRIPTIONS = frozendict({str: "text", Decimal: "a number", bool: "true or false", datetime: "a time"})


class MalformedTrackError(Exception):
    """The graph cannot be read as a run."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


@lru_cache(maxsize=4096)
def expand_iri(name: str) -> str:
    """Expand a prefixed `name` to an IRI. Return it unchanged if its prefix is unknown."""
    prefix, _, local_name = name.partition(":")
    return PREFIXES[prefix] + local_name if prefix in PREFIXES else name


@lru_cache(maxsize=4096)
def _make_named_node(name: str) -> NamedNode:
    return NamedNode(expand_iri(name))


def compact_iri(iri: str) -> str:
    """Compact `iri` to a prefixed name. Return it unchanged if no prefix matches."""
    return next(
        (
            f"{prefix}:{iri[len(namespace) :]}"
            for prefix, namespace in PREFIXES.items()
            if iri.startswith(namespace)
        ),
        iri,
    )


def to_python(term: object) -> str | bool | Decimal | datetime:
    """Convert a literal to a Python value. Raises ValueError if `term` is not a well-typed literal."""
    if not isinstance(term, Literal):
        raise ValueError("must be a literal")
    datatype, text = term.datatype.value, term.value
    if datatype == _XSD_STRING or term.language:
        return text
    if datatype == _XSD_INTEGER and len(text) < 20 and text.isascii() and text.isdecimal():
        return Decimal(text)
    if datatype in _NUMBER_PATTERNS and re.fullmatch(_NUMBER_PATTERNS[datatype], text, re.ASCII):
        try:
            return as_decimal(Decimal(text))
        except InvalidOperation:
            raise ValueError("has too large an exponent") from None
    if datatype == f"{_XSD}boolean" and text in _BOOLEANS:
        return _BOOLEANS[text]
    if datatype == f"{_XSD}dateTime" and _TIME_PATTERN.fullmatch(text):
        start_of_day, day_count = _END_OF_DAY_PATTERN.subn("T00:00:00", text)
        with suppress(OverflowError):
            return as_time(start_of_day) + timedelta(day_count)
    raise ValueError(f"{format_truncated(text)} is not a valid or supported {compact_iri(datatype)}")


class Statements:
    """All the triples of one file, with its named graphs merged."""

    def __init__(self, data: bytes, syntax: RdfFormat = RdfFormat.TURTLE) -> None:
        self.by_subject: dict[Any, dict[str, list[Any]]] = {}
        subject, properties = None, {}  # type: tuple[Any, dict[str, list[Any]]]
        for quad in parse_quads(data, syntax):
            if (quad_subject := quad.subject) != subject:
                subject, properties = quad_subject, self.by_subject.setdefault(quad_subject, {})
            properties.setdefault(quad.predicate.value, []).append(quad.object)

    def iter_triples(self) -> Iterator[tuple[Any, str, Any]]:
        """Yield every statement."""
        for subject, properties in self.by_subject.items():
            for predicate, objects in properties.items():
                yield from ((subject, predicate, term) for term in objects)

    def find_instances(self, rdf_class: str) -> list[Node]:
        """Return the instances of `rdf_class` and of its subclasses."""
        classes, type_iri = self.get_subclasses(rdf_class), expand_iri("rdf:type")
        subjects = self.by_subject.items()
        return [
            Node(self, term)
            for term, properties in subjects
            if not classes.isdisjoint(properties.get(type_iri, ()))
        ]

    def get_subclasses(self, rdf_class: str) -> set[Any]:
        """Return `rdf_class` and its transitive subclasses in this file, as a SHACL engine computes them."""
        classes, stack = set(), [_make_named_node(rdf_class)]
        while stack:
            if (term := stack.pop()) not in classes:
                classes.add(term)
                stack += self._subclasses.get(term, ())
        return classes

    @cached_property
    def _subclasses(self) -> dict[Any, list[Any]]:
        nodes = self.find_subjects("rdfs:subClassOf")
        pairs = [(node.term, parent) for node in nodes for parent in node.get_terms("rdfs:subClassOf")]
        if len(pairs) > limits.MAX_SUBCLASS_STATEMENTS:  # a SHACL engine takes minutes on a long chain
            raise SyntaxError(f"it has over {limits.MAX_SUBCLASS_STATEMENTS} rdfs:subClassOf statements")
        children_by_parent: dict[Any, list[Any]] = {}
        for child, parent in pairs:
            children_by_parent.setdefault(parent, []).append(child)
        return children_by_parent

    def find_subjects(self, predicate: str) -> list[Node]:
        """Return the nodes that have `predicate`."""
        iri = expand_iri(predicate)
        return [Node(self, term) for term, properties in self.by_subject.items() if iri in properties]


class Node:
    """One subject. Accessors raise MalformedTrackError on a wrong cardinality or type.

    Separately stored text that is missing reads as ERASED.
    """

    __slots__ = ("graph", "properties", "term")

    def __init__(self, graph: Statements, term: NamedNode | BlankNode) -> None:
        self.graph, self.term, self.properties = graph, term, graph.by_subject.get(term, {})

    @property
    def iri(self) -> str:
        """The node's IRI."""
        return self.term.value

    def get_terms(self, predicate: str) -> list[Any]:
        """Return the distinct objects of `predicate`."""
        terms = self.properties.get(expand_iri(predicate), [])
        return list(dict.fromkeys(terms)) if len(terms) > 1 else terms

    def is_a(self, rdf_class: str) -> bool:
        """Return whether the node is an instance of `rdf_class` or of a subclass."""
        return not self.graph.get_subclasses(rdf_class).isdisjoint(self.get_terms("rdf:type"))

    def get_links(self, predicate: str) -> list[Node]:
        """Return the objects of `predicate` as nodes. A literal is an error."""
        nodes = []
        for term in self.get_terms(predicate):
            if not isinstance(term, _NODE_TYPES):
                raise self.make_error(predicate, "must name a node")
            nodes.append(Node(self.graph, term))
        return nodes

    def get_optional_link(self, predicate: str) -> Node | None:
        """Return the object of `predicate` as a node, or None. Several objects are an error."""
        if expand_iri(predicate) not in self.properties:
            return None
        return self._require_at_most_one(predicate, self.get_links(predicate))

    def get_link(self, predicate: str) -> Node:
        """Return the object of `predicate` as a node. There must be exactly one."""
        return self._require_value(predicate, self.get_optional_link(predicate))

    def get_ordered_links(self, predicate: str, sort_predicate: str = "vfr:position") -> list[Node]:
        """Return the objects of `predicate` as nodes, sorted by their numeric `sort_predicate`."""
        return sorted(self.get_links(predicate), key=lambda node: node.get(sort_predicate, Decimal))

    def is_stored_separately(self, predicate: str) -> bool:
        """Return whether the node marks `predicate` with vfr:textApart."""
        markers = self.properties.get(_SEPARATE_TEXT_MARKER)
        return markers is not None and _make_named_node(predicate) in markers

    def get_values(self, predicate: str) -> list[Any]:
        """Return the Python values of `predicate`. An ill-typed literal is an error."""
        try:
            values = [to_python(term) for term in self.get_terms(predicate)]
            return values or ([ERASED] if self.is_stored_separately(predicate) else [])
        except ValueError as error:
            raise self.make_error(predicate, str(error)) from None

    def get_value(self, predicate: str) -> Any:
        """Return the Python value of `predicate`, or None. Several values are an error."""
        terms = self.properties.get(expand_iri(predicate))
        if terms is None:
            return ERASED if self.is_stored_separately(predicate) else None
        try:
            return to_python(
                terms[0]
                if len(terms) == 1
                else self._require_at_most_one(predicate, self.get_terms(predicate))
            )
        except ValueError as error:
            raise self.make_error(predicate, str(error)) from None

    def get_optional[T](self, predicate: str, value_type: type[T]) -> T | None:
        """Return the value of `predicate`, or None. It must be a `value_type`."""
        value = self.get_value(predicate)
        if value is None or isinstance(value, value_type):
            return value
        raise self.make_error(predicate, f"must be {_TYPE_DESCRIPTIONS[value_type]}")

    def get[T](self, predicate: str, value_type: type[T]) -> T:
        """Return the value of `predicate`. There must be exactly one, and it must be a `value_type`."""
        return self._require_value(predicate, self.get_optional(predicate, value_type))

    def make_error(self, predicate: str | None, reason: str) -> MalformedTrackError:
        """Return a TRACK-01 error for `predicate` of this node, or for the node if `predicate` is None."""
        name = self.iri.rpartition("#")[2] if isinstance(self.term, NamedNode) else "a blank node"
        message = f"{predicate} of {name} {reason}" if predicate else f"{name}: {reason}"
        return MalformedTrackError(Finding("TRACK-01", message, node=self.iri, property=predicate))

    def _require_at_most_one[T](self, predicate: str, values: list[T]) -> T | None:
        if len(values) > 1:
            raise self.make_error(predicate, f"has {len(values)} values: expected one")
        return values[0] if values else None

    def _require_value[T](self, predicate: str, value: T | None) -> T:
        if value is None:
            raise self.make_error(predicate, "is missing")
        return value
