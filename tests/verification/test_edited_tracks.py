"""Coordinated edits to a made-up foreign Track: the edits that must fail, and those that must pass."""

import pytest
from support import replace_once, write_file

import vfr
from vfr.track.turtle import PREAMBLE

POLICY = {
    "name": "op",
    "guards": ["schema-guard", "tone-guard"],
    "advisory_guards": ["tone-guard"],
    "variables": {
        "score": {"type": "number"},
        "risk": {"values": ["low"]},
        "d": {"metric": "dissent-fraction"},
    },
    "gates": [
        {"if": "score < 0.8", "then": "human_review_required"},
        {"if": "not schema_guard or risk != low or d > 0.5", "then": "stop"},
    ],
}


def format_datetime(time):
    return f'"2026-01-01T{time}"^^xsd:dateTime'


def make_assertion(
    node, test, outcome, mode="automatic", extra_properties="", type_statement="a earl:Assertion ;"
):
    return f"""{node} {type_statement} earl:test <urn:x:{test}> ; earl:subject :out ; earl:mode earl:{mode} ;
        earl:result [ earl:outcome earl:{outcome} ] ; {extra_properties} ."""


REVIEW = 'vfr:discharges :owed ; vfr:rationale "Read it." ; prov:wasAssociatedWith :reviewer-7'
TRACK = f"""{PREAMBLE} @prefix : <urn:x:run#> .
:run a vfr:OpExecution ; vfr:op "op" ; vfr:parameters :set ; vfr:aggregateOutcome "executed" ;
    vfr:finalOutput :out ; prov:startedAtTime {format_datetime("10:00:00Z")} ;
    prov:endedAtTime {format_datetime("11:00:00Z")} .
:out vfr:payloadHash "sha256:{"a" * 64}" .
:set a vfr:ConfigurationParameters ; vfr:scoreThreshold 0.8 ; vfr:dThreshold 0.5 ; vfr:riskTrigger "low" .
:score a vfr:Reading ; vfr:variable "score" ; vfr:value 0.7 .
:risk a vfr:Reading ; vfr:variable "risk" ; vfr:value "low" .
:call prov:generated :risk ; vfr:service :scorer ; vfr:requestPayload "" ; vfr:responseCode "200" ;
    vfr:responsePayload '{{"risk": "low"}}' .
:d a vfr:Reading ; vfr:variable "d" ; vfr:value 0.5 ; prov:wasGeneratedBy :panel .
:panel vfr:metric "dissent-fraction" ; vfr:answerMatrix "[[true,false]]" ; vfr:factCount 1 ;
    vfr:fact :fact ; vfr:checker :one, :two .
:fact vfr:position 1 ; rdfs:label "f" .
:one vfr:position 1 ; rdfs:label "a" .
:two vfr:position 2 ; rdfs:label "b" .
:fired a vfr:GateDecision ; vfr:gate "GATE-01" ; vfr:condition "score < 0.8" ;
    vfr:consequent "human_review_required" ; prov:used :score .
:owed a vfr:Obligation ; vfr:raisedBy :fired .
:reviewer-7 a prov:Person .
{make_assertion(":schema", "schema-guard", "passed")}
{make_assertion(":review", "review", "passed", "manual", REVIEW)}
"""
REMOVE_OUTCOME = ('vfr:aggregateOutcome "executed" ;\n    vfr:finalOutput :out ;', "")
REOPEN_EDITS = [REMOVE_OUTCOME, (f";\n    prov:endedAtTime {format_datetime('11:00:00Z')}", "")]
SUBCLASS = ":Mine rdfs:subClassOf "


def make_answer(outcome):
    return make_assertion(":cell", "t", outcome, extra_properties="earl:assertedBy :two").replace(
        ":out ;", ":fact ;"
    )


# An edit is a string to append, or an (old, new) replacement pair.
INVALID_EDITS = {
    "an outcome on another node": [
        *REOPEN_EDITS,
        ':other vfr:aggregateOutcome "executed" ; vfr:finalOutput :out .',
    ],
    "a second run of a subclass": [
        f'{SUBCLASS} vfr:OpExecution . :x a :Mine ; vfr:op "op" ;'
        f" prov:startedAtTime {format_datetime('10:00:00Z')} ."
    ],
    "a second reading of a subclass": [
        f'{SUBCLASS} vfr:Reading . :x a :Mine ; vfr:variable "risk" ; vfr:value "high" .'
    ],
    "a stop of a subclass": [
        f'{SUBCLASS} vfr:GateDecision . :x a :Mine ; vfr:gate "GATE-02" ; vfr:condition "" .',
        ':x vfr:consequent "stop" .',
    ],
    "an untyped stop": [':x vfr:consequent "stop" .'],
    "an untyped failure of a guard": [make_assertion(":x", "schema-guard", "failed", type_statement="")],
    "a guard failure under another spelling": [make_assertion(":x", "schema_guard", "failed")],
    "a rejection as an advisory guard": [
        make_assertion(":x", "tone-guard", "failed", "manual", 'vfr:rationale "No."')
    ],
    "a rejection in another mode": [
        make_assertion(":x", "t", "failed", "unknownMode", "prov:wasAssociatedWith :reviewer-7")
    ],
    "a rejection at the same step": [make_assertion(":x", "review", "failed")],
    "a value beside an error": [':x prov:generated :score ; vfr:error "timeout" .'],
    "a call without its reading": [("prov:generated :risk ;", ""), ('"risk": "low"', '"risk": "high"')],
    "a response too deep to read": [('"low"}', f'"high", "x": {"[" * 5000}{"]" * 5000}}}')],
    "a response with a huge number": [('"low"}', '"high", "x": 1e99999999999999999999}')],
    "a response with a deep value": [('"low"}', '{"a":' * 600 + "1" + "}" * 601)],
    "a reading said to be unknown": [':risk vfr:unknownBecause "its call failed" .'],
    "a review said not to count": [":review vfr:cannotDischarge :owed ."],
    "another closing output": [':run vfr:closingOutput [ rdfs:label "other" ] .'],
    "another candidate": [f':run vfr:candidateOutput [ vfr:payloadHash "sha256:{"b" * 64}" ] .'],
    "an output that was withheld": [f':x a vfr:WithheldOutput ; vfr:payloadHash "sha256:{"a" * 64}" .'],
    "our IRIs with no version": [("<urn:x:run#>", "<urn:vfr:run:0#>")],
    "other thresholds beside": [":x a vfr:ConfigurationParameters ; vfr:scoreThreshold 0.1 ."],
    "an answer unlike its cell": [make_answer("passed")],
    "a value over the gate beside an exact one": [
        ("vfr:value 0.5", 'vfr:value 0.5000000001 ; vfr:exactValue "0.5"')
    ],
    "an exact value of signaling NaN": [':d vfr:exactValue "sNaN" .'],
    "a review in the year 1": [':review prov:endedAtTime "0001-01-01T00:00:00Z"^^xsd:dateTime .'],
    "a review that starts after the end": [f":review prov:startedAtTime {format_datetime('12:00:00Z')} ."],
    "a review that ends before it starts": [
        f":review prov:startedAtTime {format_datetime('12:00:00Z')} ;"
        f" prov:endedAtTime {format_datetime('10:30:00Z')} ."
    ],
    "a time that XML Schema does not have": [("10:00:00Z", "10:00:00+0000")],
    "a time with 40 places": [("10:00:00Z", f"10:00:00.{'1' * 40}Z")],
    "an invisible rationale": [("Read it.", "\u200b\u2060")],
    "a triple term": [":out :by :me {| :sure true |} ."],
    "a long chain of subclasses": ["".join(f":c{n} rdfs:subClassOf :c{n + 1} ." for n in range(2000))],
}
VALID_EDITS = {
    "unmodified": [],
    "open": REOPEN_EDITS,
    "an answer like its cell": [make_answer("failed"), ":cell a vfr:Answer ."],
    "a reviewer of a subclass": [("a prov:Person", "a :Mine"), f"{SUBCLASS} prov:Person ."],
    "a reading of a subclass": [(":score a vfr:Reading", ":score a :Mine"), f"{SUBCLASS} vfr:Reading ."],
    "another guard that a person passed": [make_assertion(":x", "spot-check", "passed", "manual")],
    "an advisory guard that a person failed": [make_assertion(":x", "tone-guard", "failed", "manual")],
    "two reviews": [make_assertion(":x", "review", "passed", "manual", REVIEW)],
    "language tags": [
        ('"Read it."', '"Read it."@en'),
        ('vfr:value "low"', 'vfr:value "low"@en'),
        ("earl:outcome earl:passed", 'earl:outcome earl:passed ; earl:info "yes"@en, "ja"@de'),
    ],
    "other number types": [
        ("value 0.7", 'value "0.7"^^xsd:float'),
        ("value 0.5", "value 5.0E-1"),
        ("factCount 1", 'factCount "1"^^xsd:long'),
    ],
    "a threshold of its own": [":set :retryThreshold 3 ."],
    "a call that was tried again": [""":x vfr:responseCode "500" ; vfr:responsePayload '{"risk": null}' ."""],
    "a call that timed out": [
        ("; vfr:value 0.7", ""),
        ':x prov:generated :score ; vfr:service :scorer ; vfr:requestPayload "" ; vfr:error "timeout" .',
    ],
    "the end of the day": [("11:00:00Z", "24:00:00Z")],
    "offsets and nanoseconds": [("10:00:00Z", "12:00:00.123456789+14:00")],
    "the first and last year": [("2026-01-01T10", "0001-01-01T00"), ("2026-01-01T11", "9999-12-31T23")],
}


def verify_edited_track(tmp_path, edits):
    text = TRACK
    for edit in edits:
        text = text + edit if isinstance(edit, str) else replace_once(text, *edit)
    path = write_file(tmp_path / "t.ttl", text)
    results = [vfr.verify(path, policy=POLICY, engine=engine) for engine in ("shacl", "pyshacl")]
    findings = [str(finding) for result in results for finding in result.findings]
    assert not any("is not valid Turtle: Parser" in finding for finding in findings)
    return {result.exit_code() for result in results}, findings


@pytest.mark.parametrize("name", INVALID_EDITS)
def test_both_engines_reject_invalid_edit(tmp_path, name):
    exit_codes, findings = verify_edited_track(tmp_path, INVALID_EDITS[name])
    assert exit_codes == {1}, findings


@pytest.mark.parametrize("name", VALID_EDITS)
def test_both_engines_accept_valid_edit(tmp_path, name):
    assert verify_edited_track(tmp_path, VALID_EDITS[name]) == ({0}, [])
