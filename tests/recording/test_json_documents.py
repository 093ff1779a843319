"""JSON outputs in run files, `OpenRun`, `Ledger` and the command line."""

from decimal import Decimal
from pathlib import Path

import pytest
from ledgers import LEDGER
from refund_documents import POLICY, approve_refund, make_refund, record_document
from support import run_cli, write_file

import vfr

REORDERED_TEXT = '{\r\n  "order": "A-\\u00317",\r\n  "amount": 5.00\r\n}\r\n'
REVIEW = {"by": "reviewer-1", "approved": True, "rationale": "Checked."}
SCORED_POLICY = POLICY | {
    "variables": POLICY["variables"]
    | {"risk": {"type": "number"}, "tier": {"values": ["new", "trusted"], "survives_edit": True}},
    "guards": ["spelling"],
    "gates": [
        *POLICY["gates"],
        {"id": "RISK", "if": "risk > 0.5 or tier == new or not spelling", "then": "one"},
    ],
}


def record_file(name, content, *options):
    policy = write_file(Path("policy.json"), POLICY)
    return run_cli(
        "record", write_file(Path(name), content), "--policy", policy, "--ledger", LEDGER, *options
    )


def test_supplied_reading_cannot_hide_the_amount():
    track = record_document(make_refund(50_000), readings={"amount": 5})
    assert (track.clearance, [finding.rule for finding in track.breaches]) == ("stop", ["READ-03"])
    assert not vfr.Ledger(LEDGER).release("r", output=make_refund(50_000))
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "failed"


def test_supplied_reading_may_repeat_the_amount():
    assert record_document(make_refund(5), readings={"amount": 5.0})


@pytest.mark.parametrize("output", [None, {"text": '{"order": "A-17", "amount": 5}'}, {"sha256": "0" * 64}])
def test_output_that_is_not_json_is_stopped(output):
    assert vfr.record({"output": output}, policy=POLICY).clearance == "stop"


def test_every_command_reports_the_schema_violation():
    run = {"id": "r", "output": {"json": {"order": 17, "amount": 150}}}
    expected = """at '/order', 17 is not of type "string\""""
    record_result = record_file("run.json", run)
    assert (record_result.exit_code, expected in record_result.stderr) == (5, True)
    assert record_file("run.json", run, "--format", "json").json["runs"][0]["schema_violation"] == expected
    assert expected in run_cli("pending", LEDGER).stdout
    assert run_cli("pending", LEDGER, "--format", "json").json["pending"][0]["schema_violation"] == expected
    for command in (
        ("status", LEDGER, "r"),
        ("release", LEDGER, "r", "--output", write_file(Path("out.json"), run["output"]["json"])),
        ("review", LEDGER, "r", "--gate", "ONE", "--by", "reviewer-1", "--approve", "--rationale", "Seen."),
    ):
        assert expected in run_cli(*command).stdout
        result = run_cli(*command, "--format", "json").json
        assert (result["schema_violation"], result["clearance"]) == (expected, "stop")
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "verified"


@pytest.mark.parametrize(
    ("content", "expected_code"),
    [
        (REORDERED_TEXT.encode(), 0),
        (REORDERED_TEXT.encode("utf-8-sig"), 0),
        (REORDERED_TEXT.encode("utf-16"), 0),
        (b'{"order": "A-17", "amount": 5.0000000000000000001}', 1),
        (b'{"order": "A-17", "amount": 50000, "amount": 5}', 1),
        (b'{"order": "A-17", "amount": 5} {"amount": 50000}', 1),
        (b"{order: A-17, amount: 5}", 1),
        (b"", 1),
    ],
)
def test_release_compares_canonical_form(content, expected_code):
    record_document(make_refund(5))
    Path("out.json").write_bytes(content)
    assert run_cli("release", LEDGER, "r", "--output", "out.json").exit_code == expected_code
    assert run_cli("close", LEDGER, "r", "--executed", "--output", "out.json").exit_code == expected_code


def test_text_candidate_is_compared_exactly():
    policy = POLICY | {"output_schema": None, "variables": {"amount": {"type": "number"}}}
    run = {"id": "r", "readings": {"amount": 5}, "output": {"text": REORDERED_TEXT}}
    vfr.record(run, policy=policy, ledger=LEDGER)
    outputs = make_refund(5), REORDERED_TEXT.strip(), REORDERED_TEXT
    assert [bool(vfr.Ledger(LEDGER).release("r", output=output)) for output in outputs] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("closing_output", "expected_rules"),
    [
        ({"json": {"amount": 5.0, "order": "A-17"}}, []),
        ({"text": REORDERED_TEXT}, []),
        ({"json": make_refund(6)}, ["OUT-02"]),
        ({"text": REORDERED_TEXT.replace("5", "6")}, ["OUT-02"]),
    ],
)
def test_closing_output_is_compared_in_canonical_form(closing_output, expected_rules):
    for document in (make_refund(5), {"amount": Decimal("5.0"), "order": "A-17"}):
        track = record_document(document, outcome="executed", closing_output=closing_output)
        assert (track.revision, [finding.rule for finding in track.breaches]) == (1, expected_rules)
    assert [finding.rule for finding in vfr.verify(LEDGER, policy=POLICY).findings] == expected_rules


def test_yaml_scalars_keep_their_text():
    members = (
        "a: 2026-11-02, b: 1_000, c: 0017, d: 0x1F, e: no, f: 12:30, 1: 18446744073709551615, '<<': {g: 1}"
    )
    assert (
        record_file("r.yaml", f"id: r\noutput:\n  json: {{order: A-17, amount: 0.10, {members}}}").exit_code
        == 0
    )
    assert run_cli("candidate", LEDGER, "r").stdout == (
        '{"1":18446744073709551615,"<<":{"g":1},"a":"2026-11-02","amount":0.1,"b":"1_000","c":"0017",'
        '"d":"0x1F","e":"no","f":"12:30","order":"A-17"}'
    )


@pytest.mark.parametrize("scalar", ["+15550100", "17.", ".5"])
def test_yaml_number_in_another_notation_is_refused(scalar):
    result = record_file("run.yaml", f"output:\n  json:\n    phones: [{scalar}]\n")
    assert (result.exit_code, f"line 3: '{scalar}' is not a JSON number" in result.stderr) == (2, True)


def test_open_run_copies_the_document():
    document = make_refund(5)
    with vfr.OpenRun(POLICY, ledger=LEDGER) as run:
        run.output(document)
        document["amount"] = run.track.candidate.json["amount"] = 50_000
        assert (run.may_go_out, run.track.candidate.json) == (True, make_refund(5))
        with pytest.raises(vfr.RunClosedError):
            run.output(document)
        run.executed(document)
    assert [finding.rule for finding in run.track.breaches] == ["OUT-02"]


def test_open_run_decides_its_latest_output_and_edit():
    with vfr.OpenRun(POLICY, ledger=LEDGER) as run:
        run.output(make_refund(5))
        run.output(make_refund(150))
        with pytest.raises(vfr.InputError, match="LIMIT"):
            run.review("ONE", edit=make_refund(15_000), **REVIEW)
        run.review("ONE", edit=make_refund(900), **REVIEW)
        with pytest.raises(vfr.InputError, match="after a review"):
            run.output(make_refund(5))
        assert run.clearance == "wait"
        run.review("TWO", output=make_refund(900), **REVIEW | {"by": "reviewer-2"})
        assert run.may_go_out
        run.executed({"amount": 900.0, "order": "A-17"})
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "verified"


@pytest.mark.parametrize(("method", "name", "value"), [("reading", "risk", 0), ("guard", "spelling", True)])
def test_output_cannot_be_replaced_after_a_reading_of_it(method, name, value):
    run = vfr.OpenRun(SCORED_POLICY)
    run.reading("tier", "trusted")
    run.output(make_refund(5))
    run.output(make_refund(6))
    getattr(run, method)(name, value)
    run.output(make_refund(6), label="The same refund")
    with pytest.raises(vfr.InputError, match=f"cannot be replaced, since {name}"):
        run.output(make_refund(7))
    assert run.track.candidate.json == make_refund(6)


def test_reading_cannot_follow_an_edit():
    run = vfr.OpenRun(SCORED_POLICY)
    run.output(make_refund(150))
    run.review("ONE", edit=make_refund(120), **REVIEW)
    with pytest.raises(vfr.InputError, match="too late"):
        run.reading("tier", "new")


def test_edit_must_have_the_format_of_the_output():
    record_document(make_refund(150))
    with pytest.raises(vfr.InputError, match="must be too"):
        approve_refund("reviewer-1", edit="Refund 90.")
    policy = POLICY | {"output_schema": None}
    vfr.record({"id": "text", "output": {"text": "Refund 150."}}, policy=policy, ledger=LEDGER)
    with pytest.raises(vfr.InputError, match="must be a string"):
        vfr.Ledger(LEDGER).review("text", "ONE", edit={"text": "Refund 90."}, **REVIEW)
