"""User shapes are either enforced in full or rejected."""

from pathlib import Path

import pytest
from pyoxigraph import RdfFormat
from support import POLICY, make_example_run, run_cli, write_file

import vfr
from vfr.verification.engines import EngineError, get_default_engine, validate_graph

PREFIXES = """@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix vfr: <https://example.org/vfr#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix prov: <http://www.w3.org/ns/prov#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix ex: <https://house.example/> .
"""
RUN_SHAPE = "ex:S a sh:NodeShape ; sh:targetClass vfr:OpExecution ;"
FAILING_CONSTRAINT = "sh:property [ sh:path ex:costCentre ; sh:minCount 1 ]"
PASSING_CONSTRAINT = "sh:property [ sh:path vfr:op ; sh:minCount 1 ]"
ENGINES = sorted({get_default_engine(), "pyshacl"})


@pytest.fixture(autouse=True)
def track(isolated_directories):
    write_file(Path("t.ttl"), vfr.record(make_example_run(), policy=POLICY).turtle)


def run_verify(*options, **files):
    paths = [write_file(Path(f"{name}.ttl"), PREFIXES + text) for name, text in files.items()]
    return run_cli("verify", "t.ttl", *options, *(part for path in paths for part in ("--shapes", path)))


def make_sparql_shape(text):
    return f'{RUN_SHAPE} sh:sparql [ sh:select "PREFIX vfr: <https://example.org/vfr#> {text}" ] .'


@pytest.mark.parametrize(
    ("shapes", "expected_message"),
    [
        (f"ex:o owl:imports <base.ttl> . {RUN_SHAPE} {PASSING_CONSTRAINT} .", "base.ttl"),
        (f"{RUN_SHAPE} sh:property [ sh:path ex:costCentre ; sh:count 1 ] .", "sh:count"),
        (f"ex:S sh:targetClass vfr:OpExecutions ; {FAILING_CONSTRAINT} .", "vfr:OpExecutions"),
        (f"ex:S sh:targetClass prov:Activty ; {FAILING_CONSTRAINT} .", "prov:Activity?"),
        (f"ex:S sh:targetClass <http://example.org/vfr#OpExecution> ; {FAILING_CONSTRAINT} .", "namespace"),
        (f"ex:S sh:targetClass <https://example.org/vfrOpExecution> ; {FAILING_CONSTRAINT} .", "namespace"),
        (f'ex:S sh:targetClass "vfr:OpExecution" ; {FAILING_CONSTRAINT} .', "sh:targetClass"),
        (f"ex:S sh:targetClass vfr:op ; {FAILING_CONSTRAINT} .", "vfr:op"),
        (f"ex:S sh:targetSubjectsOf vfr:OpExecution ; {FAILING_CONSTRAINT} .", "vfr:OpExecution"),
        (f"ex:S sh:target [ a sh:SPARQLTarget ] ; {FAILING_CONSTRAINT} .", "sh:target"),
        (f"ex:C a rdfs:Class . ex:S a sh:NodeShape ; {FAILING_CONSTRAINT} .", "target"),
        (f"{RUN_SHAPE} sh:deactivated true ; {FAILING_CONSTRAINT} .", "active"),
        (f'{RUN_SHAPE} sh:deactivated "false" ; {FAILING_CONSTRAINT} .', "sh:deactivated"),
        (f"{RUN_SHAPE} {PASSING_CONSTRAINT} . ex:Forgotten a sh:NodeShape ; sh:closed true .", "Forgotten"),
        (f"{RUN_SHAPE} {PASSING_CONSTRAINT} ; sh:node ex:Elsewhere .", "Elsewhere"),
        (f"{RUN_SHAPE} sh:property [ sh:path vfr:op ; sh:minCount 0 ] ; sh:closed false .", "can fail"),
        (f"{RUN_SHAPE} sh:or ( [ {FAILING_CONSTRAINT} ] [ sh:name 'any' ] ) .", "can fail"),
        (f"{RUN_SHAPE} sh:node ex:S .", "can fail"),
        (f"{RUN_SHAPE} sh:property [ sh:path vfr:opp ; sh:maxCount 0 ] .", "vfr:opp"),
        (f"{RUN_SHAPE} sh:property [ sh:path 'vfr:op' ; sh:maxCount 0 ] .", "sh:path"),
        (f"{RUN_SHAPE} sh:minCount 2 .", "sh:path"),
        (
            f"{RUN_SHAPE} {PASSING_CONSTRAINT} ; sh:property [ sh:path vfr:op ; sh:qualifiedMinCount 2 ] .",
            "ValueShape",
        ),
        (f"{RUN_SHAPE} {PASSING_CONSTRAINT} ; sh:expression false .", "sh:expression"),
        (
            f"{RUN_SHAPE} {PASSING_CONSTRAINT} ; <http://datashapes.org/dash#closedByTypes> true .",
            "closedByTypes",
        ),
        (f"{RUN_SHAPE} {PASSING_CONSTRAINT} ; sh:select 'SELECT $this {{}}' .", "sh:sparql"),
        (f"{RUN_SHAPE} sh:sparql [ sh:ask 'ASK {{}}' ] .", "sh:select"),
        (make_sparql_shape("ASK { $this vfr:op ?op }"), "SELECT"),
        (make_sparql_shape("SELECT ?op { $this vfr:op ?op }"), "$this"),
        (make_sparql_shape("SELECT $this { $this vfr:op/vfr:opp ?op }"), "vfr:opp"),
        (make_sparql_shape("SELECT $this { GRAPH ?g { $this vfr:op ?op } }"), "GRAPH"),
        (make_sparql_shape("SELECT $this { $this vfr:op ?op VALUES ?op { 'a' } }"), "VALUES"),
    ],
)
def test_ineffective_shapes_are_rejected(shapes, expected_message):
    exit_code, _, stderr = run_verify(house=shapes)
    assert exit_code == 2
    assert "house.ttl" in stderr
    assert expected_message in stderr


COMPONENT = """ex:C a sh:ConstraintComponent ; sh:parameter [ sh:path ex:never ] ;
    sh:validator [ a sh:SPARQLAskValidator ; sh:ask "ASK { FILTER (!$never) }" ] ."""


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("shapes", "exit_code"),
    [
        (
            f"ex:o owl:imports sh:, vfr: . {RUN_SHAPE} {PASSING_CONSTRAINT} ;"
            " sh:property [ sh:path ex:a ; sh:name 'a' ] .",
            0,
        ),
        (f"{RUN_SHAPE} {PASSING_CONSTRAINT} . ex:Off sh:deactivated true ; {FAILING_CONSTRAINT} .", 0),
        (f"{RUN_SHAPE} sh:property [ sh:path vfr:confidenceThreshold ; sh:maxCount 1 ] .", 0),
        (f"vfr:OpExecution a rdfs:Class, sh:NodeShape ; {FAILING_CONSTRAINT} .", 1),
        (f"{RUN_SHAPE} sh:severity sh:Warning ; sh:not [ {PASSING_CONSTRAINT} ] .", 1),
        (f"{RUN_SHAPE} sh:closed true ; sh:property [ sh:path vfr:op ] .", 1),
        (make_sparql_shape("SELECT $this { $this vfr:op ?op }"), 1),
        (f"{COMPONENT} {RUN_SHAPE} ex:never true .", 1),
    ],
)
def test_valid_shapes_are_run(shapes, exit_code, engine):
    assert run_verify("--engine", engine, house=shapes).exit_code == exit_code


@pytest.mark.parametrize("name", ["<base.ttl>", "ex:base"])
@pytest.mark.parametrize(("constraint", "exit_code"), [(FAILING_CONSTRAINT, 1), (PASSING_CONSTRAINT, 0)])
def test_import_resolves_to_another_shapes_file(name, constraint, exit_code):
    base = f"ex:base a owl:Ontology . ex:Base {constraint} . ex:Spare {FAILING_CONSTRAINT} ."
    assert (
        run_verify(house=f"<> owl:imports {name} . {RUN_SHAPE} sh:node ex:Base .", base=base).exit_code
        == exit_code
    )


def test_engine_error_includes_reason():
    shapes = PREFIXES + make_sparql_shape(
        "SELECT $this { $this vfr:op ?op . VALUES ?op { 'a' } }".replace(". ", ".\\n")
    )
    with pytest.raises(EngineError, match="VALUES"):
        validate_graph(shapes, Path("t.ttl").read_bytes(), RdfFormat.TURTLE, "pyshacl")


@pytest.mark.slow
def test_built_in_shapes_are_valid_as_user_shapes():
    assert run_verify(house=run_cli("shapes").stdout).exit_code == 0


@pytest.mark.parametrize(
    ("target", "exit_code"),
    [
        ("sh:targetClass vfr:OpExecution", 0),
        ("sh:targetSubjectsOf vfr:op", 0),
        ("sh:targetClass ex:Run", 3),
        ("sh:targetObjectsOf ex:owner", 3),
        ("sh:targetNode ex:run-1", 3),
    ],
)
def test_unmatched_target_is_listed_as_not_checked(target, exit_code):
    shapes = f"ex:S {target} ; sh:property [ sh:path ex:secret ; sh:maxCount 0 ] ."
    assert run_verify("--policy", POLICY, "--strict", house=shapes).exit_code == exit_code
