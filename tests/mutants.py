"""Generate mutants of a Track by deleting and altering each triple in turn."""

import re

import pytest
from pyoxigraph import Literal, NamedNode, RdfFormat, Triple, parse, serialize

from vfr.verification.engines import validate_graph
from vfr.verification.shapes import get_track_shapes

parametrize_stride = pytest.mark.parametrize("every", [5, pytest.param(1, marks=pytest.mark.slow)])
"""Quick tests mutate every fifth triple, and slow tests every triple."""


def get_shape_violations(turtle, engine):
    """Return the ids of the rules that the shapes alone report for `turtle`."""
    return {
        finding.rule
        for finding in validate_graph(get_track_shapes(), turtle.encode(), RdfFormat.TURTLE, engine)
    }


def get_local_name(term):
    return term.value.replace("/", "#").rpartition("#")[2]


def make_mutated_term(term):
    if not isinstance(term, Literal):
        swaps = {"passed": "failed", "failed": "passed", "cantTell": "passed", "manual": "automatic"}
        name = get_local_name(term)
        return NamedNode(term.value.removesuffix(name) + swaps[name] if name in swaps else "urn:x:other")
    text = term.value
    if text in ("true", "false"):
        text = "true" if text == "false" else "false"
    elif get_local_name(term.datatype) == "dateTime":
        text = text[:-2] + str((int(text[-2]) + 1) % 10) + "Z"
    else:
        text = text[:-1] + ("1" if text[-1] != "1" else "2")
    return Literal(text, datatype=term.datatype)


def generate_mutants(data, directory, stride=1, pattern=""):
    """Yield (mutation, path) for the triples whose "SUBJECT PREDICATE", as local names, matches `pattern`."""
    triples = [quad.triple for quad in parse(data, RdfFormat.TRIG)]
    selected_triples = [
        (index, triple)
        for index, triple in enumerate(triples)
        if re.match(pattern, f"{get_local_name(triple.subject)} {get_local_name(triple.predicate)}")
    ]
    for index, triple in selected_triples[::stride]:
        altered_triple = Triple(triple.subject, triple.predicate, make_mutated_term(triple.object))
        for mutation, replacement in (("delete", []), ("alter", [altered_triple])):
            path = directory / f"{index}-{mutation}.nt"
            serialize([*triples[:index], *replacement, *triples[index + 1 :]], path, RdfFormat.N_TRIPLES)
            yield (get_local_name(triple.subject), get_local_name(triple.predicate), mutation), path
