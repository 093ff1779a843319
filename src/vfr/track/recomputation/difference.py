"""Compare a recorded graph with the one derived from its inputs, in both directions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from typing import Any

from pyoxigraph import Literal, NamedNode

from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.evaluators.base import Extraction
from vfr.track.graph import MalformedTrackError, Node, Statements, compact_iri, expand_iri, to_python
from vfr.track.read import build_track, read_extractions
from vfr.track.track import Track

_MAX_FINDINGS = 100
_XSD_DOUBLE = NamedNode(expand_iri("xsd:double"))
_EXPLANATION = "the Track was modified, or its writer has a bug"
_MISMATCH_MESSAGE = "does not follow from the inputs"
_LEDGER_PREDICATES = [
    expand_iri(f"vfr:{name}") for name in ("storedAt", "salt", "textDigest", "textApart", "commitment")
]
# A node's local name starts with its type.
_RULES_BY_NODE_PREFIX = {
    "reading": "VALUE-01",
    "evaluation": "VALUE-01",
    "answer": "ANSWER-01",
    "policy": "POLICY-02",
    "parameters": "POLICY-02",
    "comparison": "POLICY-02",
    "gate": "FIRE-01",
    "decision": "FIRE-01",
    "obligation": "OBL-03",
    "revision": "CLEAR-01",
}
# These take precedence over the rule of their subject.
_RULES_BY_PREDICATE = {
    expand_iri("vfr:satisfiesSchema"): "VALUE-01",
    expand_iri("vfr:editReading"): "EDIT-02",
    expand_iri("vfr:releasedReading"): "OUT-04",
}


def find_differences(execution: Node, track: Track) -> list[Finding]:
    """Return the differences between the graph of `execution` and the recomputed `track`.

    If the format records the extracted input as well as the evidence, there are two checks: the input
    against the evidence, and the derived statements against the input.
    """
    has_namespace = isinstance(execution.term, NamedNode) and execution.iri.endswith("#execution")
    namespace = execution.iri.removesuffix("execution") if has_namespace else track.namespace
    derived_graph = _build_statements(track, namespace)
    findings = list(islice(_iter_differences(execution.graph, derived_graph, namespace), _MAX_FINDINGS + 1))
    if findings and "EVIDENCE-01" not in track.format.exempt_rules:
        with suppress(MalformedTrackError):  # the differences already report the missing statements
            findings = (
                list(
                    islice(
                        _iter_extraction_differences(execution, track, derived_graph, namespace),
                        _MAX_FINDINGS + 1,
                    )
                )
                or findings
            )
    if len(findings) > _MAX_FINDINGS:
        findings[-1] = Finding("TRACK-02", f"more statements differ than the {_MAX_FINDINGS} that are listed")
    if namespace != track.namespace and not findings:
        message = f"the run's IRIs do not follow from its id, start and policy: {_EXPLANATION}"
        findings.append(Finding("TRACK-02", message, namespace, track.namespace, node=execution.iri))
    return findings


def is_subgraph(subgraph: Statements, graph: Statements) -> bool:
    """Return whether `graph` contains `subgraph`. Ledger metadata is ignored if `graph` has none."""
    ignored_predicates = () if graph.find_subjects("vfr:storedAt") else _LEDGER_PREDICATES
    return all(
        _index_by_value(terms).keys()
        <= _index_by_value(graph.by_subject.get(subject, {}).get(predicate, [])).keys()
        for subject, properties in subgraph.by_subject.items()
        for predicate, terms in properties.items()
        if predicate not in ignored_predicates
    )


def _build_statements(track: Track, namespace: str) -> Statements:
    track_copy = track.with_revisions(track.revisions)
    track_copy.namespace = namespace
    return Statements("".join(chain.from_iterable(track_copy.sections)).encode())


def _iter_extraction_differences(
    execution: Node, track: Track, evidence_graph: Statements, namespace: str
) -> Iterator[Finding]:
    """Yield the findings of both checks, or nothing if the recorded input matches the evidence."""
    extractions = read_extractions(execution, track.run)
    if all(
        _is_same_extraction(extraction, track.extracted.get(name)) for name, extraction in extractions.items()
    ):
        return
    input_graph = _build_statements(
        build_track(track.policy, execution, track.run, track.revisions, extractions), namespace
    )
    for finding in _iter_differences(input_graph, evidence_graph, namespace):
        if finding.rule == "VALUE-01":
            message = finding.message.replace(_MISMATCH_MESSAGE, "does not follow from the evidence")
            yield replace(finding, rule="EVIDENCE-01", message=message)
    yield from _iter_differences(execution.graph, input_graph, namespace)


def _is_same_extraction(recorded: Extraction, derived: Extraction | None) -> bool:
    return derived is not None and dict(recorded) == dict(derived)


def _iter_differences(
    recorded_graph: Statements, derived_graph: Statements, namespace: str
) -> Iterator[Finding]:
    for subject in derived_graph.by_subject | recorded_graph.by_subject:
        actual_properties, expected_properties = (
            recorded_graph.by_subject.get(subject, {}),
            derived_graph.by_subject.get(subject, {}),
        )
        if actual_properties == expected_properties:
            continue
        name = _format_term(subject, namespace).removeprefix("run:")
        rule, iri = (
            _RULES_BY_NODE_PREFIX.get(name.partition("-")[0], "TRACK-02"),
            getattr(subject, "value", None),
        )
        if not actual_properties or not expected_properties:
            actual_and_expected = ("nothing", name) if expected_properties else (name, "nothing")
            state = "is missing" if expected_properties else _MISMATCH_MESSAGE
            yield Finding(rule, f"{name} {state}: {_EXPLANATION}", *actual_and_expected, node=iri)
            continue
        for predicate in expected_properties | actual_properties:
            expected_terms, actual_terms = (
                _index_by_value(expected_properties.get(predicate, [])),
                _index_by_value(actual_properties.get(predicate, [])),
            )
            if expected_terms.keys() != actual_terms.keys():
                extra = ", ".join(
                    islice(
                        (
                            _format_term(actual_terms[key], namespace)
                            for key in actual_terms
                            if key not in expected_terms
                        ),
                        5,
                    )
                )
                missing = ", ".join(
                    islice(
                        (
                            _format_term(expected_terms[key], namespace)
                            for key in expected_terms
                            if key not in actual_terms
                        ),
                        5,
                    )
                )
                message = f"{compact_iri(predicate)} of {name} {_MISMATCH_MESSAGE}: {_EXPLANATION}"
                yield Finding(
                    _RULES_BY_PREDICATE.get(predicate, rule),
                    message,
                    extra or "nothing",
                    missing or "nothing",
                    node=iri,
                    property=predicate,
                )


def _index_by_value(terms: list[Any]) -> dict[object, Any]:
    """Index `terms` by datatype and value, because other tools reformat literals, such as 0.8 to 0.80."""
    return {_get_comparison_key(term): term for term in terms}


def _get_comparison_key(term: Any) -> object:
    try:
        value: Any = to_python(term)
    except ValueError:
        return term
    return float(value) if term.datatype == _XSD_DOUBLE else value, term.datatype, term.language


def _format_term(term: Any, namespace: str) -> str:
    if isinstance(term, NamedNode):
        return (
            f"run:{term.value[len(namespace) :]}"
            if term.value.startswith(namespace)
            else compact_iri(term.value)
        )
    if not isinstance(term, Literal):
        return "a blank node"
    try:
        value = to_python(term)
    except ValueError:
        return f"{format_truncated(term.value)}^^{compact_iri(term.datatype.value)}"
    return value.isoformat() if isinstance(value, datetime) else format_truncated(value)
