"""Tracks with JSON outputs and edits that are forged, or that record a breach."""

import re
from pathlib import Path

import pytest
from json_refunds import POLICY, load_sample, make_refund, make_review, make_run
from mutants import get_shape_violations
from support import ROOT, replace_once, run_cli, write_file

import vfr
from vfr.run import Release
from vfr.track.formats import FORMATS
from vfr.verification.engines import get_default_engine
from vfr.verification.value_pairs import list_matching_values

ENGINES = sorted({get_default_engine(), "pyshacl"})
EDIT_RULES = {"EDIT-01", "EDIT-02", "OUT-04"}
# Each is a regular expression, its replacement, and the rules of EDIT_RULES that the shapes must report.
FORGERIES = {
    "no gate evaluations": (r"run:gate-\d-review-4 a .*?\.\n", "", {"EDIT-02"}),
    "schema violated": (r"(amount-review-4, [^;]*;\s+vfr:satisfiesSchema) true", r"\1 false", {"EDIT-02"}),
    "stopping gate fired": (r"(gate-3-review-4-result a [^.]*?)earl:passed", r"\1earl:failed", {"EDIT-02"}),
    "fired gate without obligation": (
        r"(gate-2-review-4-result a [^.]*?)earl:passed",
        r"\1earl:cantTell",
        {"EDIT-02"},
    ),
    "evaluation of another subject": (
        r"(gate-2-review-3 a [^.]*?earl:subject) run:execution",
        r"\1 run:output",
        {"EDIT-02"},
    ),
    "edit permits itself": (r"(run:obligation-1 a [^.]*?vfr:allowsEdit) true", r"\1 false", {"EDIT-01"}),
    "editor lacks role": (
        r'(review-4-role a prov:Role ;\s+rdfs:label) "finance"',
        r'\1 "sales"',
        {"EDIT-01"},
    ),
    "editor is software": (
        r"(review-4-by a prov:Agent), prov:Person",
        r"\1, prov:SoftwareAgent",
        {"EDIT-01"},
    ),
    "original obligation dropped": (
        r"(obligation-1-edit-2 a [^.]*?vfr:raisedBy) run:decision-1",
        r"\1 run:decision-2-review-3",
        {"EDIT-01", "EDIT-02"},
    ),
    "readings of earlier edit": (r"(vfr:releasedReading run:reading-amount-review)-4", r"\1-3", {"OUT-04"}),
}


def verify_turtle(turtle, **options):
    return vfr.verify(write_file(Path("forged.ttl"), turtle), **options)


def get_rules(result):
    return {finding.rule for finding in result.findings}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("run_id", ["chain-kept", "chain-erased"])
def test_edit_chain_conforms(run_id, engine):
    assert vfr.verify(load_sample(run_id), policy=POLICY, engine=engine).verdict == "verified"


@pytest.mark.parametrize("name", FORGERIES)
def test_forged_edit_fails_recomputation_and_both_engines(name):
    pattern, replacement, expected_rules = FORGERIES[name]
    turtle, count = re.subn(pattern, replacement, load_sample("chain-kept").turtle, flags=re.DOTALL)
    assert count and verify_turtle(turtle, policy=POLICY).verdict == "failed"
    for engine in ENGINES:
        assert get_shape_violations(turtle, engine) & EDIT_RULES == expected_rules


@pytest.mark.parametrize(
    "run",
    [make_run({"order": 17, "amount": 50}), make_run(make_refund(50), amount=5)],
    ids=["schema violation", "contradicted value"],
)
def test_sending_stopped_output_breaks_rules_in_code_and_shapes(run):
    # No gate stops these runs, so only the schema or the contradiction can.
    policy = POLICY | {
        "gates": [{"if": "tier == new or confidence < 0.8 or not input_guard", "then": "stop"}]
    }
    executed_track = vfr.record(run | {"outcome": "executed"}, policy=policy)
    open_track = vfr.record(run, policy=policy)
    released_track = open_track.with_new_revision(Release(at=open_track.latest_time))
    assert not open_track.decision.fired
    for track, rule in ((executed_track, "OUT-01"), (released_track, "RELEASE-01")):
        assert rule in {finding.rule for finding in track.breaches}
        for engine in ENGINES:
            assert get_shape_violations(track.turtle.replace('"stop" .', '"proceed" .'), engine) == {rule}


@pytest.mark.parametrize("engine", ENGINES)
def test_released_readings_need_release_and_every_reading(engine):
    track = vfr.record(make_run(make_refund(50)), policy=POLICY)
    readings = "run:reading-amount, run:reading-confidence, run:reading-tier"
    statement = f"run:execution vfr:releasedReading {readings} ."
    assert get_shape_violations(track.turtle + statement, engine) == {"OUT-04"}
    turtle = track.with_new_revision(Release(at=track.latest_time)).turtle
    turtle = replace_once(turtle, "vfr:releasedReading run:reading-amount,", "vfr:releasedReading")
    assert get_shape_violations(turtle, engine) == {"OUT-04"}


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("vfr:value 900.0", "vfr:value 90.0", "VALUE-01"),
        ("vfr:satisfiesSchema false", "vfr:satisfiesSchema true", "VALUE-01"),
        ("amount is 15000", "amount is 150", "FIRE-01"),
        ("vfr:editReading run:reading-amount-review-3", "vfr:editReading run:reading-amount", "EDIT-02"),
        ("vfr:releasedReading", "rdfs:seeAlso", "OUT-04"),
    ],
)
def test_difference_has_rule_of_its_statement(old, new, rule):
    assert rule in get_rules(verify_turtle(replace_once(load_sample("chain-kept").turtle, old, new)))


def test_erased_reading_cannot_differ_from_supplied_value():
    turtle = replace_once(
        load_sample("chain-erased").turtle, "vfr:claimedValue 150.0", "vfr:claimedValue 5.0"
    )
    assert "READ-03" in get_rules(verify_turtle(turtle))


def test_section_cannot_claim_older_format_to_skip_gates():
    track = vfr.record(make_run(make_refund(150)), policy=POLICY)
    review = vfr.Review.parse(make_review("reviewer-1", "support", make_refund(15000)))
    track = track.with_new_revision(review)
    legacy_revision = track.revisions[-1]._replace(format=FORMATS[2])
    forged_track = track.with_revisions([*track.revisions[:-1], legacy_revision])
    assert forged_track.decision.edits and not track.decision.edits
    assert {"EDIT-02", "CLEAR-01"} <= get_rules(verify_turtle(forged_track.turtle, policy=POLICY))


def test_recompute_shows_readings_and_gates_of_each_edit():
    track = load_sample("chain-kept")
    (file,) = vfr.recompute(track).files
    assert file.extracted == list_matching_values(track)
    rows = {row.subject: row.recorded for row in file.extracted}
    assert (rows["amount"], rows["GATE-02"]) == ("150", "did not fire")
    assert (rows["edit in review 3: amount"], rows["edit in review 3: GATE-02"]) == ("900", "fired")
    assert rows["edit in review 1: output schema"] == "violated"
    path = write_file(Path("forged.ttl"), replace_once(track.turtle, "vfr:value 900.0", "vfr:value 9.0"))
    result = run_cli("recompute", path)
    assert result.exit_code == 1
    assert re.findall(r" +(.*?) {2,}(\d+) +(\d+) +DIFFERS", result.stdout) == [
        ("edit in review 3: amount", "9", "900")
    ]


def test_erase_lists_values_that_were_read_from_output():
    vfr.record(
        make_run(make_refund(150), make_review("reviewer-1", "support", make_refund(90))),
        policy=POLICY,
        ledger="ledger",
    )
    result = run_cli("erase", "ledger", "refund-1", "--by", "privacy-desk", "--reason", "Request 14")
    assert "read from its output and edits: amount 150, amount 90" in result.stdout
    assert not any("A-17" in path.read_text() for path in Path("ledger").rglob("*.ttl"))


def test_foreign_track_cannot_use_format_3_terms():
    turtle = """@prefix vfr: <https://example.org/vfr#> . <urn:x:run> a vfr:OpExecution ; vfr:op "op" ;
        <http://www.w3.org/ns/prov#startedAtTime>
        "2026-01-01T00:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime> ."""
    assert verify_turtle(turtle).verdict == "cantTell"
    definitions = re.findall(
        r"^(vfr:\w+) a (\S+)", (ROOT / "vocab" / "outputs.ttl").read_text(), re.MULTILINE
    )
    assert len(definitions) > 10
    for term, rdf_class in definitions:
        statement = f"{term} true" if rdf_class == "rdf:Property" else f"a {term}"
        result = verify_turtle(f"{turtle} <urn:x:other> {statement} .")
        assert result.verdict == "failed" and any(term in finding.message for finding in result.findings)
