"""One interface to two SHACL engines: the Rust `shacl` for speed, and pySHACL as the reference."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple
lazy import logging

from pyoxigraph import RdfFormat
lazy import pyshacl
lazy import shacl
lazy from rdflib import RDF, SH, URIRef

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.rules import RULES, Finding
from vfr.track.syntax import BASE_IRI
lazy from vfr.track.interop import to_rdflib

Engine = Literal["shacl", "pyshacl"]
_MAX_FINDINGS = 100
_SYNTAX_NAMES = frozendict(ttl="turtle", trig="trig", nt="ntriples", nq="nquads")


class EngineError(Exception):
    """The engine could not run these shapes on this graph."""


class _Violation(NamedTuple):
    message: str
    focus: str
    path: str | None
    value: str | None


@cache
def get_default_engine() -> Engine:
    """Return the Rust engine if it is installed, else pySHACL."""
    return "shacl" if find_spec("shacl") else "pyshacl"


def validate_graph(shapes: str, data: bytes, syntax: RdfFormat, engine: Engine) -> list[Finding]:
    """Validate the graph in `data` against `shapes`. Raises EngineError if `engine` fails.

    A violation whose message starts with a rule id is reported under that rule, any other under SHAPE-01.
    """
    findings = []
    violations = sorted(set(_compile_shapes(shapes, engine)(data, syntax)), key=str)
    for message, focus, path, value in violations[:_MAX_FINDINGS]:
        rule, _, description = message.partition(" ")
        rule, message = (rule, description) if rule in RULES else ("SHAPE-01", message)
        recorded = None if value in (None, focus) else format_truncated(value)
        findings.append(Finding(rule, message, recorded, node=focus, property=path))
    return findings


@lru_cache(maxsize=16)
def _compile_shapes(shapes: str, engine: Engine) -> Callable[[bytes, RdfFormat], Iterator[_Violation]]:
    if engine == "shacl" and get_default_engine() != "shacl":
        raise InputError("the engine `shacl` is not installed: use `pyshacl`")
    return _compile_with_rust(shapes) if engine == "shacl" else _compile_with_pyshacl(shapes)


def _compile_with_rust(shapes: str) -> Callable[[bytes, RdfFormat], Iterator[_Violation]]:
    try:
        compiled_shapes = shacl.Shapes.from_turtle(shapes, BASE_IRI)
    except ValueError as error:
        raise EngineError(error) from None

    def iter_violations(data: bytes, syntax: RdfFormat) -> Iterator[_Violation]:
        try:
            text = data.decode(errors="replace")  # the file parsed, so invalid bytes are in comments
            report = compiled_shapes.validate_text(text, _SYNTAX_NAMES[syntax.file_extension], BASE_IRI)
        except ValueError as error:
            raise EngineError(error) from None
        for result in report.results:
            path = re.fullmatch(r"<([^>]*)>", result.path or "")
            focus = result.focus_node.removeprefix("_:").strip("<>")
            yield _Violation(
                result.message or result.component, focus, path[1] if path else None, result.value_plain
            )

    return iter_violations


def _compile_with_pyshacl(shapes: str) -> Callable[[bytes, RdfFormat], Iterator[_Violation]]:
    # Without a handler, rdflib prints a traceback for each ill-typed literal.
    logging.getLogger("rdflib").addHandler(logging.NullHandler())
    shapes_graph = to_rdflib(shapes.encode())

    def iter_violations(data: bytes, syntax: RdfFormat) -> Iterator[_Violation]:
        try:
            report: Any = pyshacl.validate(to_rdflib(data, syntax), shacl_graph=shapes_graph, inplace=True)[1]
        except Exception as error:  # pySHACL's exceptions have no common base class
            raise EngineError(error) from None
        if isinstance(report, pyshacl.errors.ValidationFailure):
            raise EngineError(report.message)
        for result in report.objects(report.value(None, RDF.type, SH.ValidationReport), SH.result):
            message = min(report.objects(result, SH.resultMessage), default="a shape is broken")
            path, value = report.value(result, SH.resultPath), report.value(result, SH.value)
            yield _Violation(
                str(message),
                str(report.value(result, SH.focusNode)),
                str(path) if isinstance(path, URIRef) else None,
                None if value is None else str(value),
            )

    return iter_violations
