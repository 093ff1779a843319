"""The result of a SPARQL query."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from pyoxigraph import Literal, NamedNode

from vfr.track.graph import expand_iri, to_python
from vfr.track.turtle import escape_invisible

type QueryValue = str | int | bool | Decimal | datetime | None


@dataclass(frozen=True)
class QueryResult:
    """The result of `query`. Iterating over it yields `rows`, and `len` returns their number.

    It is truthy if it has a row or a triple, or if an ASK returned true.

    Attributes:
        rows: The rows of a SELECT, as Python values by variable. An IRI is a string, and unbound is None.
        variables: The column names of a SELECT.
        bindings: The rows of a SELECT, as RDF terms in the SPARQL results JSON format.
        boolean: The result of an ASK, and otherwise None.
        json: The SPARQL 1.1 results JSON of a SELECT or ASK, and otherwise None.
        turtle: The graph of a CONSTRUCT or DESCRIBE in Turtle, and otherwise None.
        skipped: The error message for each file that `skip_broken` skipped, by file name.
    """

    json: dict[str, Any] | None
    turtle: str | None
    skipped: Mapping[str, str] = field(default_factory=dict)

    @property
    def variables(self) -> list[str]:
        """The column names of a SELECT."""
        return list(self.json["head"].get("vars", ())) if self.json else []

    @property
    def boolean(self) -> bool | None:
        """The result of an ASK."""
        return self.json.get("boolean") if self.json else None

    @property
    def bindings(self) -> list[dict[str, Any]]:
        """The rows as RDF terms, in the SPARQL results JSON format."""
        return self.json.get("results", {}).get("bindings", []) if self.json else []

    @cached_property
    def rows(self) -> list[dict[str, QueryValue]]:
        """The rows as Python values by variable."""
        variables = self.variables
        return [{name: convert_term(row.get(name)) for name in variables} for row in self.bindings]

    def __iter__(self) -> Iterator[dict[str, QueryValue]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.bindings)

    def __bool__(self) -> bool:
        return bool(self.bindings or self.boolean or self.turtle)


def format_term(term: dict[str, Any] | None) -> str:
    """Format a `term` of the results JSON as text. An unbound term is empty."""
    if term is None:
        return ""
    if term["type"] == "triple":
        return json.dumps(term["value"])
    return f"_:{term['value']}" if term["type"] == "bnode" else str(term["value"])


def convert_term(term: dict[str, Any] | None) -> QueryValue:
    """Convert a term of the results JSON to a Python value."""
    if term and "datatype" in term:
        with suppress(ValueError):  # an ill-typed literal stays text
            value = to_python(Literal(term["value"], datatype=NamedNode(term["datatype"])))
            return int(term["value"]) if term["datatype"] == expand_iri("xsd:integer") else value
    return None if term is None else format_term(term)


def escape_controls(rdf: bytes) -> str:
    """Decode Oxigraph's output, and escape the characters that a terminal could interpret as controls."""
    if rdf.isascii() and b"\x7f" not in rdf:
        return rdf.decode()
    return escape_invisible(rdf.decode())
