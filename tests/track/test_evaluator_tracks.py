"""Tracks of the readers, findings and projection evaluators: round trips, shapes and tamper detection."""

import re
from decimal import Decimal

import pytest
from evaluator_inputs import BASIS, make_finding_reply, make_findings, make_policy, make_stances, make_track
from hypothesis import given
from hypothesis import strategies as st
from mutants import generate_mutants
from pyoxigraph import RdfFormat, Store
from support import ROOT, read_back, replace_once, run_cli, write_file

import vfr
from vfr.core.resources import read_resources
from vfr.track.turtle import PREFIXES


def record_example(name):
    path = ROOT / "examples" / name
    return vfr.record(path, policy=path.with_name("policy.yaml"))


def make_projection_track(vector=(3, 4), weights=(1, 0)):
    return make_track("projection", {"basis": BASIS, "vector": vector}, basis=BASIS, weights=weights)


TRACKS = {
    "readers": lambda: record_example("readers/allow.yaml"),
    "findings": lambda: record_example("findings/escalate.yaml"),
    "projection": make_projection_track,
}


@pytest.mark.parametrize(
    ("name", "exit_code", "expected_message"),
    [
        ("readers/allow.yaml", 0, "verdict = Allow"),
        ("readers/copies.yaml", 4, "verdict = Review"),
        ("readers/texts.yaml", 4, "verdict = Review"),
        ("findings/approve.yaml", 0, "ruling = APPROVE"),
        ("findings/escalate.yaml", 4, "ruling = ESCALATE"),
        ("projection/runs.jsonl", 0, "9 proceed"),
    ],
)
def test_example_records_verifies_and_recomputes(name, exit_code, expected_message):
    path = ROOT / "examples" / name
    policy_arguments = ("--policy", path.with_name("policy.yaml"))
    result = run_cli("record", path, *policy_arguments, "-o", "tracks/")
    assert (result.exit_code, expected_message in result.stderr) == (exit_code, True)
    assert (
        run_cli("verify", "tracks", *policy_arguments).exit_code
        == run_cli("recompute", "tracks", *policy_arguments).exit_code
        == 0
    )


TEXT = st.text(max_size=8) | st.sampled_from(
    ['"""\\', "\n# Each answer of the matrix\n\n", "\0\ufffe\u2028", "NaN"]
)
NAME = TEXT.filter(str.strip)
NUMBER = (
    st.floats()
    | st.integers()
    | st.decimals()
    | st.sampled_from([Decimal("1e400"), Decimal("1e-401"), 10**401])
)
JSON_VALUE = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | TEXT | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
VECTOR = st.none() | st.lists(NUMBER, min_size=2, max_size=2) | st.lists(NUMBER | JSON_VALUE, max_size=3)


def generate_optional_fields(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def generate_reader_replies(key, labels, **extra_fields):
    required_fields = {
        key: st.sampled_from(labels) | JSON_VALUE,
        "confidence": st.floats(0, 1) | NUMBER | JSON_VALUE,
    }
    reply = st.builds(
        lambda name, required_fields, optional_fields: {
            "reader": name,
            "family": name,
            **required_fields,
            **optional_fields,
        },
        NAME,
        st.fixed_dictionaries(required_fields),
        generate_optional_fields(reason=JSON_VALUE, **extra_fields),
    )
    return st.lists(reply, max_size=4)


def assert_round_trip(track):
    assert read_back(track).run == track.run
    assert vfr.verify(track, policy=track.policy).findings == []


@given(
    TEXT,
    generate_reader_replies(
        "stance", ["support", "refute", "unsure"], cites=st.lists(NAME, max_size=2) | JSON_VALUE
    ),
    generate_optional_fields(
        action=TEXT,
        actions=generate_reader_replies("answer", ["yes", "no", "partly"]),
        documents=st.lists(NAME, unique=True, max_size=2).map(
            lambda ids: [{"id": i, "origin": i} for i in ids]
        ),
        embeddings=generate_optional_fields(
            statement=VECTOR, reasons=st.lists(VECTOR, max_size=4), instruction=VECTOR, action=VECTOR
        ).map(lambda vectors: {"basis": BASIS, **vectors}),
    ),
    generate_optional_fields(
        min_subject_score=st.none(),
        statement_only=st.booleans(),
        corrections=st.dictionaries(NAME, st.just([[0, 0.1], [1, 0.7]]), max_size=2),
    ),
)
def test_readers_input_round_trips(statement, stances, optional_fields, settings):
    assert_round_trip(
        make_track("readers", {"statement": statement, "stances": stances, **optional_fields}, **settings)
    )


@given(
    st.lists(st.sampled_from([make_finding_reply(), make_finding_reply("DENY")]) | JSON_VALUE, max_size=4),
    st.lists(NAME, min_size=4, max_size=4),
    generate_optional_fields(
        question=TEXT, clauses=st.lists(NAME, min_size=1, unique=True), records=st.lists(NAME, unique=True)
    ),
)
def test_findings_input_round_trips(texts, families, case):
    assert_round_trip(make_track("findings", make_findings(*texts, families=families, **case)))


@given(VECTOR, st.sampled_from([(1, 0), (1e300, -1e-300), (Decimal("1e400"), Decimal("1e-400"))]))
def test_projection_input_round_trips(vector, weights):
    assert_round_trip(make_projection_track(vector, weights))


@pytest.mark.parametrize(
    ("evaluator", "reading", "settings", "original_value", "expected_value"),
    [
        ("readers", make_stances("support:a support:a support:b"), {"min_worth": 2.1}, "Allow", "Review"),
        ("findings", make_findings(*[make_finding_reply()] * 3), {"min_families": 3}, "APPROVE", "ESCALATE"),
    ],
)
def test_decide_applies_other_settings_to_recorded_run(
    evaluator, reading, settings, original_value, expected_value
):
    track = read_back(make_track(evaluator, reading))
    decision = vfr.decide(vfr.load_policy(make_policy(evaluator, **settings)), track.run)
    assert (track.decision.known["v"], decision.known["v"]) == (original_value, expected_value)


def test_vocabulary_defines_every_written_term():
    reading = make_stances("support:a support:b support:c") | {"documents": []}
    reading["stances"][0]["cites"] = "d1"
    extra_track = make_track("readers", reading, corrections={"m": [[0, 0], [1, 1]]})
    written_terms = {
        term
        for track in (extra_track, *(factory() for factory in TRACKS.values()))
        for term in re.findall(r"\svfr:(\w+)", track.turtle)
    }
    pattern = "rdfs:label [] ; rdfs:comment [] "
    pattern += "{ ?t a ?kind FILTER (?kind != rdf:Property) } UNION { ?t rdfs:domain [] ; rdfs:range [] }"
    defined_rows = run_select(read_resources("vocab/*.ttl"), f"SELECT ?t {{ ?t {pattern} }}")
    assert written_terms - {iri.removeprefix(PREFIXES["vfr"]) for (iri,) in defined_rows} == set()


def run_select(turtle, query):
    store = Store()
    store.load(turtle, RdfFormat.TURTLE)
    return [tuple(term.value for term in row) for row in store.query(query, prefixes=PREFIXES)]


def test_sparql_selects_replies_and_divergences():
    weights_query = """SELECT ?reader ?outcome ?weight {
        [] a earl:Assertion ; vfr:weight ?weight ; earl:result/earl:outcome ?outcome ;
           prov:wasDerivedFrom [ a vfr:Stance ; vfr:reader ?reader ] } ORDER BY ?reader"""
    rows = run_select(
        make_track("readers", make_stances("support:a refute:b unsure:c odd:d")).turtle, weights_query
    )
    assert [(outcome.rpartition("#")[2], float(weight)) for _, outcome, weight in rows] == [
        *((outcome, 0.9) for outcome in ("passed", "failed", "cantTell")),
        ("untested", 0),
    ]
    divergence_query = """SELECT ?clause ?seat ?record {
        [] vfr:divergentClause ?clause ; vfr:camp [ vfr:heldBy ?seat ; vfr:holds/vfr:evidenceId ?record ]
        } ORDER BY ?seat"""
    assert run_select(TRACKS["findings"]().turtle, divergence_query) == [
        ("2", "m1", "cite"),
        ("2", "m2", "cite"),
        ("2", "m3", "reg"),
    ]


# Each replacement violates a SHACL shape, and also fails recomputation.
SHAPE_VIOLATIONS = [
    ("readers", 'vfr:value "Allow"', 'vfr:value "Fine"'),
    ("readers", "vfr:valid true", 'vfr:valid "yes"'),
    ("readers", 'vfr:family "a"', 'vfr:family "a", "b"'),
    ("readers", 'vfr:reader "m1"', "vfr:reader 1"),
    ("readers", 'vfr:requirementId "quorum"', "vfr:requirementId 1"),
    ("readers", 'vfr:otherwise "Block"', 'vfr:otherwise "Allow"'),
    ("readers", "vfr:statementText", "rdfs:comment"),
    ("readers", "vfr:direction 1.0", "vfr:direction 1.5"),
    ("readers", "vfr:supportShare 1.0", "vfr:supportShare 1.5"),
    ("readers", "vfr:actionScore 0.96", "vfr:actionScore 9.6"),
    ("findings", 'vfr:value "ESCALATE"', 'vfr:value "AFFIRM"'),
    ("findings", "vfr:clause ", "rdfs:seeAlso "),
    ("findings", "vfr:panelAgrees false", "vfr:panelAgrees false, true"),
    ("findings", "vfr:seat ", "rdfs:comment "),
    ("findings", 'vfr:verdict "AFFIRM"', 'vfr:verdict "YES"'),
    ("findings", 'vfr:triggerState "triggered"', 'vfr:triggerState "on"'),
    ("findings", 'vfr:disposition "supports"', 'vfr:disposition "helps"'),
    ("projection", "vfr:embeddingModel", "rdfs:label"),
    ("projection", "vfr:dimensions 2", "vfr:dimensions 0"),
]


@pytest.mark.parametrize("engine", [None, pytest.param("pyshacl", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("evaluator", "old", "new"), SHAPE_VIOLATIONS)
def test_shape_violation_reports_read_01(tmp_path, evaluator, old, new, engine):
    path = write_file(tmp_path / "t.ttl", replace_once(TRACKS[evaluator]().turtle, old, new))
    assert "READ-01" in {finding.rule for finding in vfr.verify(path, engine=engine).findings}


@pytest.mark.parametrize(
    ("evaluator", "old", "new"),
    [
        ("readers", "vfr:statedConfidence 0.8", "vfr:statedConfidence 0.7"),
        ("readers", 'vfr:statementVector "[1,0,0]"', 'vfr:statementVector "[0,1,0]"'),
        ("readers", 'vfr:origin "maker"', 'vfr:origin "regulator"'),
        ("readers", "vfr:concentration 1.0", "vfr:concentration 0.999999999999"),
        ("findings", r"VERDICT: AFFIRM", r"VERDICT: DENY"),
        ("findings", 'vfr:value "ESCALATE"', 'vfr:value "APPROVE"'),
        ("projection", '"[3,4]"', '"[3,5]"'),
        ("projection", "vfr:magnitude 5.0", "vfr:magnitude 5.1"),
    ],
)
def test_modified_value_fails_verification(tmp_path, evaluator, old, new):
    path = write_file(tmp_path / "t.ttl", replace_once(TRACKS[evaluator]().turtle, old, new))
    assert {"VALUE-01", "EVIDENCE-01"} & run_cli("verify", path, "--format", "json").rules


# Changing one of these gives a different but consistent Track, which only a ledger can detect.
UNCONSTRAINED_TERMS = {
    "readers": {"statementText", "instructionText", "actionText", "statedReason"}
    | {"embeddingModel", "preprocessing", "normalization"},
    "findings": {"questionText", "rulesetText", "artifactText", "promptVersion", "family"},
    "projection": set(),
}


@pytest.mark.slow
@pytest.mark.parametrize("evaluator", TRACKS)
def test_mutants_fail_verification_except_for_unconstrained_terms(tmp_path, evaluator):
    track = TRACKS[evaluator]()
    assert vfr.verify(track, engine="pyshacl")
    changes_by_path = {str(path): change for change, path in generate_mutants(track.turtle, tmp_path)}
    passing_terms = {
        changes_by_path[name][1] for name in changes_by_path if vfr.verify(name, policy=track.policy)
    }
    assert passing_terms == UNCONSTRAINED_TERMS[evaluator]


ERASURE_TERMS = {"endedAtTime", "erasedBy", "erasureReason", "storedAt", "textApart", "textDigest"}
UNCONSTRAINED_TERMS_AFTER_ERASURE = {
    "readers": {
        "citedDocument",
        "subjectScore",
        "dimensions",
        "embeddingModel",
        "preprocessing",
        "normalization",
    },
    "findings": {"family", "label", "promptVersion"},
    "projection": set(),
}


@pytest.mark.slow
@pytest.mark.parametrize("evaluator", TRACKS)
def test_erased_run_mutants_fail_verification_except_for_unconstrained_terms(tmp_path, evaluator):
    """After an erasure, an evaluator has only the recorded input, and no evidence."""
    track, ledger = TRACKS[evaluator](), vfr.Ledger(tmp_path / "ledger")
    ledger.append(track)
    ledger.erase(track.run.id, by="privacy-desk", reason="Request 14")
    erased_track = ledger.status(track.run.id).track
    assert vfr.verify(erased_track, policy=track.policy)
    mutants = generate_mutants(erased_track.turtle, tmp_path)
    passing_terms = {change[1] for change, path in mutants if vfr.verify(path, policy=track.policy)}
    assert passing_terms - ERASURE_TERMS == UNCONSTRAINED_TERMS_AFTER_ERASURE[evaluator]
