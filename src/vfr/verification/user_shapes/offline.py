"""Reject user shapes whose queries could access the network."""

import re
from typing import Any

from pyoxigraph import NamedNode
lazy from rdflib.plugins.sparql.parser import parseQuery

from vfr.core.errors import InputError
from vfr.core.offline import require_offline
from vfr.track.graph import expand_iri

_SH = "http://www.w3.org/ns/shacl#"
_QUERY_PREDICATES = (f"{_SH}select", f"{_SH}ask", f"{_SH}construct")
# pySHACL interpolates prefixes, namespaces and paths into a query unescaped, which allows injection.
_INTERPOLATED_PATTERNS = frozendict({f"{_SH}prefix": r"[\w.-]*", f"{_SH}namespace": r"[^<>\\\s]*"})
_PATH_PLACEHOLDER = re.compile(r"(?<=[\s{}()])[$?]PATH")
_DEFAULT_NAMESPACES = (expand_iri("rdf:"), expand_iri("rdfs:"), "http://www.w3.org/2002/07/owl#")
type _Triples = list[tuple[Any, str, Any]]


def require_offline_shapes(triples: _Triples) -> None:
    """Raise InputError if a query, or a value interpolated into one, could access the network."""
    for _, predicate, term in triples:
        name = predicate.replace(_SH, "sh:")
        if predicate in _INTERPOLATED_PATTERNS and not re.fullmatch(
            _INTERPOLATED_PATTERNS[predicate], term.value
        ):
            raise InputError(f"{term.value!r} is not valid in a PREFIX declaration", location=name)
        if predicate in _QUERY_PREDICATES:
            query = replace_path_placeholder(term.value)
            if query != term.value:
                _require_plain_paths(triples)
            try:
                require_offline(query, _parse_with_rdflib)
            except InputError as error:
                raise InputError(error.reason, location=name) from None


def replace_path_placeholder(query: str) -> str:
    """Replace `$PATH` with an IRI, so that the query can be parsed."""
    return _PATH_PLACEHOLDER.sub("<urn:vfr:path>", query)


def _require_plain_paths(triples: _Triples) -> None:
    """Reject path steps that are unsafe to interpolate, as a full IRI or as a prefixed name."""
    declared_namespaces = [term.value for _, predicate, term in triples if predicate == f"{_SH}namespace"]
    for _, predicate, term in triples:
        if isinstance(term, NamedNode) and predicate.endswith(("#path", "Path", "#first")):
            iri = term.value
            local_names = [
                iri.replace(namespace, "")
                for namespace in (*declared_namespaces, *_DEFAULT_NAMESPACES)
                if iri.startswith(namespace)
            ]
            if "'" in iri or not all(re.fullmatch(r"\w[\w-]*", name) for name in local_names):
                raise InputError(f"{term} cannot be substituted for $PATH: write the path in the query")


def _parse_with_rdflib(query: str) -> None:
    """Parse `query` with the parser that pySHACL uses. Raises SyntaxError."""
    try:
        parseQuery(query)
    except Exception as error:  # a pyparsing error, an invalid escape, or a RecursionError
        raise SyntaxError(str(error)) from None
