"""The warnings of `policy check` on `from`, `survives_edit`, and gates that stop every edit."""

from contextlib import nullcontext
from pathlib import Path

import pytest
from support import ROOT, run_cli, write_file

import vfr

NUMBER, STRING = {"type": "number"}, {"type": "string"}
VARIABLES = {
    "amount": {"type": "number", "min": 0, "from": "/amount"},
    "risk": NUMBER,
    "tier": {"values": ["new", "trusted"], "survives_edit": True},
    "dissent": {"metric": "dissent-fraction"},
}


def make_policy(condition="amount > 5000", then="stop", may_edit=True, **fields):
    return {
        "name": "refund",
        "variables": VARIABLES,
        "guards": ["pii-scan", "known-account"],
        "advisory_guards": ["pii-scan", "known-account"],
        "survives_edit": ["known-account"],
        "obligations": {"sign_off": {"by": "person", "may_edit": may_edit}},
        "gates": [{"if": "amount > 100", "then": "sign_off"}, {"if": condition, "then": then}],
        **fields,
    }


def make_object(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def list_warnings(policy):
    result = run_cli("policy", "check", write_file(Path("p.json"), policy), "--strict", "--format", "json")
    assert result.exit_code == bool(result.json["warnings"])
    return result.json["warnings"]


@pytest.mark.parametrize(
    ("condition", "unknown_names"),
    [
        ("amount > 5000", []),
        ("risk > 5", ["risk"]),
        ("dissent > 0.5", ["dissent"]),
        ("not pii_scan", ["pii_scan"]),
        ("not known_account", []),
        ("risk > 5 and amount > 5000", []),
        ("risk > 5 and tier == new", []),
        ("risk > 5 and amount >= 0", ["risk"]),
        ("risk > 5 or amount > 5000", ["risk"]),
        ("not (risk <= 5 and pii_scan) or tier == new", ["risk", "pii_scan"]),
    ],
)
def test_gate_is_reported_exactly_if_it_refuses_a_harmless_edit(condition, unknown_names):
    policy = make_policy(condition)
    assert [
        (warning["gate"], warning["kind"], warning["unknown_names"]) for warning in list_warnings(policy)
    ] == [("GATE-02", "stops-every-edit", unknown_names)] * bool(unknown_names)
    run = {
        "id": "r",
        "output": {"json": {"amount": 150}},
        "readings": {"risk": 1, "tier": "trusted", "dissent": {"answers": [[True, True]]}},
        "guards": {"pii-scan": True, "known-account": True},
    }
    assert vfr.record(run, policy=policy, ledger="ledger").clearance == "wait"
    with pytest.raises(vfr.InputError, match="GATE-02") if unknown_names else nullcontext():
        vfr.Ledger("ledger").review(
            "r", "GATE-01", by="reviewer-7", approved=True, rationale="Lower.", edit={"amount": 90}
        )


def test_warning_suggests_a_remedy_for_each_kind_of_name():
    path = write_file(Path("p.json"), make_policy("risk > 5 or dissent > 0.5 or not pii_scan"))
    exit_code, stdout, _ = run_cli("policy", "check", path)
    assert exit_code == 0 and "warning: GATE-02" in stdout
    assert "Read risk from a JSON output with `from`" in stdout
    assert "If no edit can change dissent, give it `survives_edit: true`" in stdout
    assert "`survives_edit: [pii-scan]`" in stdout


def test_gate_is_reported_only_if_it_stops_and_edits_are_allowed():
    assert len(list_warnings(make_policy("risk > 5", "stop_and_escalate"))) == 1
    assert list_warnings(make_policy("risk > 5", "human_review_required")) == []
    assert list_warnings(make_policy("risk > 5", may_edit=False)) == []


@pytest.mark.parametrize(
    ("pointer", "schema", "expected_kind"),
    [
        ("/a", make_object(a={"type": "integer"}), None),
        ("/a", make_object(a={"type": ["number", "null"]}), None),
        ("/a", {"type": "object"}, None),
        ("/a~1b", make_object(**{"a/b": NUMBER}), None),
        ("/a", make_object() | {"patternProperties": {"^a": NUMBER}}, None),
        ("/a", {"oneOf": [make_object(b=STRING), make_object(a=NUMBER)]}, None),
        ("/0", {"type": "array", "prefixItems": [NUMBER], "items": STRING}, None),
        ("/a", make_object(b=NUMBER), "missing-member"),
        ("/a/b", make_object(a=NUMBER), "missing-member"),
        ("/a", {"type": "array"}, "missing-member"),
        ("/2", {"type": "array", "maxItems": 2}, "missing-member"),
        ("/a", {"allOf": [{"type": "object"}, make_object()]}, "missing-member"),
        ("/a", make_object(a=STRING), "member-type"),
        ("/a", make_object(a={"enum": ["1", True]}), "member-type"),
        ("/a", make_object(a={"const": None}), "member-type"),
        ("/a", make_object(a={"anyOf": [STRING, {"type": "null"}]}), "member-type"),
        ("/1", {"type": "array", "prefixItems": [NUMBER], "items": STRING}, "member-type"),
        (
            "/a/b",
            make_object(a={"$ref": "#/$defs/x"}) | {"$defs": {"x": make_object(b=STRING)}},
            "member-type",
        ),
    ],
)
def test_pointer_is_checked_against_the_schema(pointer, schema, expected_kind):
    policy = make_policy(output_schema=schema, variables={"amount": NUMBER | {"from": pointer}})
    assert [
        (warning["kind"], warning["variable"], pointer in warning["message"])
        for warning in list_warnings(policy)
    ] == [(expected_kind, "amount", True)] * bool(expected_kind)


@pytest.mark.parametrize(
    ("declaration", "valid_type"),
    [({"type": "boolean"}, "boolean"), ({"values": ["a"]}, "string"), ({"values": [1, 2]}, "integer")],
)
def test_each_variable_type_matches_one_json_type(declaration, valid_type):
    for json_type in ("boolean", "string", "integer"):
        policy = make_policy(
            output_schema=make_object(amount=NUMBER, x={"type": json_type}),
            variables=VARIABLES | {"x": declaration | {"from": "/x"}},
        )
        assert len(list_warnings(policy)) == (json_type != valid_type)


@pytest.mark.parametrize(
    ("schema", "pointer"),
    [
        ({"properties": {"tier": STRING}}, "/tier"),
        ({"properties": {"tier": {}}}, "/tier"),
        ({"required": ["tier"]}, "/tier"),
        ({"properties": {"rows": {"items": {"anyOf": [make_object(tier=STRING)]}}}}, "/rows/0/tier"),
        ({"properties": {"frontier": STRING, "a/tier": STRING, "tier": False}}, None),
        ({"$defs": {"unused": make_object(tier=STRING)}}, None),
    ],
)
def test_surviving_variable_is_reported_if_an_edit_can_change_its_member(schema, pointer):
    assert [
        (warning["kind"], warning["variable"], f"`from: {pointer}`" in warning["message"])
        for warning in list_warnings(make_policy(output_schema=schema))
    ] == [("editable-member", "tier", True)] * bool(pointer)
    assert list_warnings(make_policy(output_schema=schema, may_edit=False)) == []


@pytest.mark.parametrize(
    "path",
    ["refund-policy.yaml", *(ROOT / "examples" / name / "policy.yaml" for name in ("refund", "langgraph"))],
)
def test_refund_policies_have_no_warning(path):
    run_cli("init")
    assert run_cli("policy", "check", path, "--strict").exit_code == 0


def test_starter_refund_is_compared_with_its_candidate():
    run_cli("init")
    pin = ("--policy", "refund-policy.yaml")
    run_id = run_cli("record", "refund-run.json", *pin, "--ledger", "ledger").stdout.strip()
    output = write_file(Path("refund.json"), {"order": "A-17", "amount": 4000})
    assert run_cli("release", "ledger", run_id, "--output", output).exit_code == 1
    write_file(output, run_cli("candidate", "ledger", run_id).stdout)
    assert run_cli("release", "ledger", run_id, "--output", output).exit_code == 0
    assert run_cli("close", "ledger", run_id, "--executed").exit_code == 0
    summary = vfr.verify("ledger", policy=pin[1]).summary()
    assert (summary["verdict"], summary["outputs_not_compared"]) == ("verified", 0)
