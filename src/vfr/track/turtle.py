"""Turtle serialization. All user text is escaped by `format_literal`."""

import re
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from json.encoder import encode_basestring
from typing import Any

from vfr.core import limits
from vfr.core.arithmetic import ReadingValue, round_half_even
from vfr.core.errors import InputError
from vfr.core.formatting import format_decimal, format_truncated

PREFIXES = {
    "vfr": "https://example.org/vfr#",
    "earl": "http://www.w3.org/ns/earl#",
    "prov": "http://www.w3.org/ns/prov#",
    "dcterms": "http://purl.org/dc/terms/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
PREAMBLE = "".join(f"@prefix {name}: <{iri}> .\n" for name, iri in PREFIXES.items())

# Escaped although Turtle allows them: terminal control, line separator and bidirectional characters.
_INVISIBLE_PATTERN = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]")
# Oxigraph-based engines cannot compare a longer decimal, and silently drop its row.
_COMPARABLE_DECIMAL_PATTERN = re.compile(r"-?\d{1,18}(\.\d{1,18})?")

type Property = tuple[str, str | None]
"""A predicate and its objects, both as Turtle. A property without objects is omitted."""


def escape_invisible(turtle: str) -> str:
    """Escape the characters that hide or reorder text."""
    return _INVISIBLE_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", turtle)


def format_literal(value: Any) -> str | None:
    """Format `value` as a Turtle literal. Raises InputError for a string over `MAX_TEXT_BYTES`."""
    if isinstance(value, str):
        quoted = encode_basestring(value)  # every JSON escape is valid in Turtle
        if not quoted.isprintable():
            quoted = escape_invisible(quoted)
        if len(quoted) > limits.MAX_TEXT_BYTES // 4 and len(quoted.encode()) > limits.MAX_TEXT_BYTES:
            raise InputError(
                f"the text {format_truncated(value[:80])} is over {limits.MAX_TEXT_BYTES // 2**20} MiB"
            )
        return quoted
    if value is None:
        return None
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, datetime):
        return f'"{value.isoformat().replace("+00:00", "Z")}"^^xsd:dateTime'
    text = format_decimal(round_half_even(value, 18) if isinstance(value, Fraction) else value)
    if not _COMPARABLE_DECIMAL_PATTERN.fullmatch(text):
        return f'"{text}"^^xsd:double'
    return text if "." in text else f"{text}.0"


def format_literals(values: Any) -> str:
    """Format `values` as a sorted, comma-separated list of literals."""
    return ", ".join(sorted(format_literal(value) or "" for value in values))


def build_value_properties(value: ReadingValue | None) -> list[Property]:
    """Return a vfr:value that SPARQL can compare, and the exact `value` too if that may be rounded."""
    if isinstance(value, Fraction):
        ratio = [("vfr:numerator", str(value.numerator)), ("vfr:denominator", str(value.denominator))]
        return [("vfr:value", format_literal(value)), *ratio]
    if isinstance(value, Decimal) and not _COMPARABLE_DECIMAL_PATTERN.fullmatch(format_decimal(value)):
        return [
            ("vfr:value", format_literal(round_half_even(value, 18))),
            ("vfr:exactValue", format_literal(format_decimal(value))),
        ]
    return [("vfr:value", format_literal(value))]


def format_block(subject: str, *properties: Property) -> str:
    """Format `subject` with those `properties` that have objects."""
    return (
        subject
        + " "
        + " ;\n    ".join([f"{predicate} {objects}" for predicate, objects in properties if objects])
        + " .\n\n"
    )


def format_assertion(
    node: str,
    rdf_classes: str,
    test: str,
    subject: str,
    outcome: str,
    info: Property | None = None,
    *extra_properties: Property,
    mode: str = "automatic",
) -> str:
    """Format an earl:Assertion with its result."""
    extra_turtle = "".join(
        [f" ;\n    {predicate} {objects}" for predicate, objects in extra_properties if objects]
    )
    info_turtle = f" ; {info[0]} {info[1]}" if info and info[1] else ""
    return (
        f"{node} a earl:Assertion, {rdf_classes} ;\n    earl:test {test} ;\n    earl:subject {subject} ;\n"
        f"    earl:mode earl:{mode} ;\n    earl:result {node}-result{extra_turtle} .\n"
        f"{node}-result a earl:TestResult ; earl:outcome earl:{outcome}{info_turtle} .\n\n"
    )


def format_preamble(namespace: str) -> str:
    """Return the prefix declarations that start a Track and its separately stored text."""
    return f"{PREAMBLE}@prefix run: <{namespace}> .\n\n"
