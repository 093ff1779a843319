"""Tracks that vfr did not write."""

import pytest
import rdflib
from support import POLICY, get_public_file, replace_once, run_cli, write_file

import vfr

MATRIX_END = "[true,null,null]]"
CONSENSUS = ("vfr:value 0.10", '\\"consensus_disagreement\\":0.10')


@pytest.fixture
def policy():
    return get_public_file("examples/vendor-fraud-review.yaml")


def read_reference_track(number):
    return get_public_file(f"data/reference-tracks/run-00{number}.trig").read_text()


def load_merged_graph(number):
    dataset = rdflib.Dataset()
    dataset.parse(data=read_reference_track(number), format="trig")
    graph = rdflib.Graph(namespace_manager=dataset.namespace_manager)
    graph += (quad[:3] for quad in dataset.quads())
    return graph


@pytest.mark.parametrize("engine", ["shacl", "pyshacl"])
def test_reference_tracks_verify_only_with_pinned_policy(policy, engine):
    directory = get_public_file("data/reference-tracks")
    pinned_result = run_cli("verify", directory, "--policy", policy, "--engine", engine, "--strict")
    assert pinned_result.exit_code == 0
    assert "2 Tracks checked: verified" in pinned_result.stdout
    assert "run-001.trig" in pinned_result.stdout
    unpinned_result = run_cli("verify", directory, "--engine", engine, "--format", "json")
    assert (unpinned_result.exit_code, unpinned_result.rules) == (3, {"POLICY-03"})
    assert run_cli("verify", directory, "--policy", POLICY, "--format", "json").rules == {"POLICY-01"}


def test_recorded_example_matches_reference_track_on_query(policy):
    track = vfr.record(get_public_file("examples/run.json"), policy=policy)
    assert vfr.verify(track, policy=policy)
    reference_graph = load_merged_graph(1)
    query = """SELECT DISTINCT ?gate ?variable ?metric ?threshold WHERE {
        ?run vfr:op "vendor-fraud-review" ; vfr:aggregateOutcome "executed" ; vfr:finalOutput [] ;
             vfr:parameters/vfr:confidenceThreshold ?threshold .
        [] vfr:metric ?metric ; vfr:answerMatrix [] ; vfr:factCount [] ; prov:generated/vfr:value [] .
        ?decision a vfr:GateDecision ; vfr:gate ?gate ; vfr:condition "confidence < 0.80" ;
           prov:used ?reading .
        ?reading vfr:variable ?variable ; prov:wasGeneratedBy ?call .
        ?call a vfr:OracleCall ; vfr:responseCode "200" .
        [] vfr:discharges/vfr:raisedBy ?decision ; earl:mode earl:manual ; vfr:rationale [] ;
           prov:wasAssociatedWith [ a prov:Person ] ; prov:qualifiedAssociation/prov:hadRole [] .
    }"""
    actual, expected = (
        [[cell.toPython() for cell in row] for row in graph.query(query)]
        for graph in (track.graph, reference_graph)
    )
    assert actual == expected != []


UNKNOWN_GATE = 'run:x a vfr:GateDecision ; vfr:gate "GATE-09" ; vfr:condition "x" ; vfr:consequent "stop" .'


@pytest.mark.parametrize(
    ("number", "edits", "rule"),
    [
        (1, [(text, text.replace("0.10", "0.2")) for text in CONSENSUS], "VALUE-01"),
        (1, [(text, text.replace("0.10", "1.4")) for text in CONSENSUS], "TYPE-01"),
        (1, [("vfr:value 0.10", "vfr:value 0.10 ; vfr:numerator 1 ; vfr:denominator 9")], "VALUE-01"),
        (1, [("vfr:factCount 10", "vfr:factCount 9")], "VALUE-01"),
        (1, [(MATRIX_END, "[true,true,null]]")], "VALUE-01"),
        (1, [(MATRIX_END, "[true,null]]")], "TRACK-01"),
        (1, [(MATRIX_END, '[\\"yes\\",null,null]]')], "TRACK-01"),
        (1, [(MATRIX_END, '[true,null,\\"absent\\"]]')], "FIRE-01"),
        (1, [("strict-quorum-undecodable", "majority")], "BIND-01"),
        (1, [("strict-quorum-undecodable", "dissent-fraction")], "POLICY-01"),
        (1, [("vfr:value 0.71", "vfr:value 0.72")], "READ-02"),
        (2, [("vfr:value 0.92", "vfr:value 1.92"), (":0.92", ":1.92")], "FIRE-01"),
        (2, [('vfr:value "low"', 'vfr:value "fine"'), ('\\"low', '\\"fine')], "FIRE-01"),
        (2, [("vfr:value 0.92 ;", "")], "FIRE-01"),
        (2, [('"200"', '"500"')], "FIRE-01"),
        (2, [('"200"', '"timeout"')], "FIRE-01"),
        (2, [("vfr:value 0.92", "vfr:value 0.5"), (":0.92", ":0.5")], "FIRE-01"),
        (1, [("vfr:value 0.71", "vfr:value 0.9"), (":0.71", ":0.9")], "FIRE-01"),
        (1, [("Threshold 0.80", "Threshold 0.70")], "POLICY-01"),
        (1, [("vfr:confidenceThreshold 0.80 ;", "")], "POLICY-01"),
        (1, [('"confidence < 0.80"', '"confidence < 0.75"')], "POLICY-01"),
        (1, [('"human_review_required"', '"expert_review_required"')], "POLICY-01"),
        (1, [("run:decisions {", "run:decisions {" + UNKNOWN_GATE)], "POLICY-01"),
        (2, [('"noOp"', '"executed"')], "OUT-01"),
        (2, [('"noOp"', '"noOp" ; vfr:finalOutput run:summary')], "OUT-03"),
        (1, [('vfr:aggregateOutcome "executed" ;', "")], "OUT-03"),
        (
            1,
            [('earl:passed ;\n                      earl:info "flag', 'earl:failed ; earl:info "flag')],
            "OUT-01",
        ),
        (
            1,
            [('earl:passed ;\n                      earl:info "flag', 'earl:cantTell ; earl:info "flag')],
            "REVIEW-01",
        ),
        (1, [("run:obligation-human-review, ", "")], "OBL-01"),
        (1, [("vfr:raisedBy run:gate-decision-02", "vfr:raisedBy run:gate-decision-01")], "OBL-03"),
        (1, [("mode earl:manual", "mode earl:automatic")], "OBL-02"),
        (1, [("prov:Agent, prov:Person", "prov:SoftwareAgent ; prov:actedOnBehalfOf run:x")], "OBL-02"),
        (2, [("prov:actedOnBehalfOf", "rdfs:seeAlso")], "REVIEW-01"),
        (1, [('vfr:rationale "', 'vfr:rationale "" ; rdfs:comment "')], "REVIEW-01"),
        (1, [("14:07:42", "13:07:42")], "TIME-01"),
        (1, [("14:03:11", "15:03:11")], "TIME-01"),
    ],
)
def test_falsified_reference_track_fails(tmp_path, policy, number, edits, rule):
    text = read_reference_track(number)
    for old, new in edits:
        text = replace_once(text, old, new)
    result = run_cli("verify", write_file(tmp_path / "t.trig", text), "--policy", policy, "--format", "json")
    assert result.exit_code == 1
    assert rule in result.rules


@pytest.mark.parametrize(
    ("value", "exit_code"), [("0.333", 0), ("0.3333333334", 0), ("0.33", 1), ("0.334", 1)]
)
def test_decimal_may_be_rounded_to_three_digits(tmp_path, value, exit_code):
    policy = {
        "name": "op",
        "variables": {"d": {"metric": "dissent-fraction"}},
        "gates": [{"if": "d > 0.5", "then": "stop"}],
    }
    track = f"""@prefix vfr: <https://example.org/vfr#> . @prefix prov: <http://www.w3.org/ns/prov#> .
        [] a vfr:OpExecution ; vfr:op "op" ;
           vfr:parameters [ a vfr:ConfigurationParameters ; vfr:dThreshold 0.5 ] ;
           prov:startedAtTime "2026-01-01T00:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime> .
        [] a vfr:Reading ; vfr:variable "d" ; vfr:value {value} ; prov:wasGeneratedBy
           [ vfr:metric "dissent-fraction" ; vfr:answerMatrix "[[true,true,false]]" ; vfr:factCount 1 ] ."""
    path = write_file(tmp_path / "t.ttl", track)
    assert vfr.verify(path, policy=policy).exit_code() == exit_code
    assert vfr.verify(path).exit_code() == (exit_code or 3)


@pytest.mark.parametrize("number", [1, 2])
def test_deleting_referenced_node_fails(policy, number):
    full_graph = load_merged_graph(number)
    assert vfr.verify(full_graph, policy=policy)
    referenced_nodes = {
        node for node in set(full_graph.subjects()) & set(full_graph.objects()) if not node.startswith("urn:")
    }
    assert len(referenced_nodes) > 15
    for node in referenced_nodes:
        pruned_graph = rdflib.Graph()
        pruned_graph += (triple for triple in full_graph if triple[0] != node)
        assert vfr.verify(pruned_graph, policy=policy).exit_code() == 1, node


@pytest.mark.parametrize("remainder", ["", "run:reading-sensitive vfr:variable 'sensitive_data_detected' ."])
def test_deleting_reading_but_not_its_call_fails(tmp_path, policy, remainder):
    text = replace_once(read_reference_track(2), "prov:generated run:reading-sensitive ;", "")
    text = replace_once(text, "prov:used run:reading-sensitive .", ".")
    start, end = text.index("run:reading-sensitive"), text.index("run:oracle-call-vendor-risk")
    path = write_file(tmp_path / "t.trig", text[:start] + remainder + text[end:])
    assert run_cli("verify", path, "--policy", policy, "--format", "json").rules >= {"READ-01"}
