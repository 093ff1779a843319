"""`output_schema`, `from` and `survives_edit` in a policy."""

import socket
from decimal import Decimal

import jsonschema
import pytest
from refund_documents import POLICY, make_refund
from support import run_cli

import vfr


def decide_document(document, schema):
    run = {"output": {"json": document}}
    return vfr.record_many([run], policy=POLICY | {"output_schema": schema})[0]


def test_schema_urls_are_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for schema in (
            {"$ref": url},
            {"$dynamicRef": url},
            {"properties": {"order": {"$ref": url}}},
            {"properties": {"order": {"$id": url, "$ref": "#"}}},
            {"properties": {"order": {"$schema": url}}},
            {"$id": url, "$ref": "other.json"},
            {"$ref": "#/x-hidden", "x-hidden": {"$ref": url}},
            url,
        ):
            with pytest.raises(vfr.InputError, match="output_schema"):
                vfr.load_policy(POLICY | {"output_schema": schema})
        local_schema = {"$schema": url, "$id": url, "$ref": "#/$defs/a", "$defs": {"a": {"required": ["b"]}}}
        assert '"b" is a required' in decide_document(make_refund(5), local_schema).schema_violation
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|a)*$", "^(.*a){20}$"])
def test_pattern_with_exponential_backtracking_terminates(pattern):
    text = "a" * 50_000 + "!"
    for schema in (
        {"properties": {"order": {"pattern": pattern}}},
        {"patternProperties": {pattern: True}, "properties": {"order": True, "amount": True}}
        | {"additionalProperties": False},
        {"patternProperties": {pattern: True}, "properties": {"order": True, "amount": True}}
        | {"unevaluatedProperties": False},
    ):
        result = decide_document({"order": text, "amount": 5, text: 1}, schema)
        assert (result.clearance, len(result.schema_violation) < 300) == ("stop", True)


def make_exponential_schema():
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(25)}
    return {"$ref": "#/$defs/d0", "$defs": definitions | {"d25": True}}


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"output_schema": {"pattern": r"(a+)\1"}}, "linear time"),
        ({"output_schema": {"pattern": "(?=a)"}}, "linear time"),
        ({"output_schema": {"items": {"$ref": "#"}}}, "recursive"),
        ({"output_schema": make_exponential_schema()}, "subschemas"),
        ({"output_schema": {"$ref": "#/$defs/none"}}, "not in this schema"),
        ({"output_schema": {"properties": {"amount": {"maximun": 5}}}}, r"amount\.maximun"),
        ({"output_schema": {"type": "decimal"}}, r"output_schema\.type"),
        ({"variables": {"amount": {"type": "number", "from": "amount"}}}, "JSON Pointer"),
        ({"variables": {"amount": {"type": "number", "from": "/a", "survives_edit": True}}}, "with `from`"),
        ({"survives_edit": ["amount"]}, "not among `guards`"),
    ],
)
def test_invalid_policy_is_refused(changes, expected_message):
    with pytest.raises(vfr.InputError, match=expected_message):
        vfr.load_policy(POLICY | changes)


@pytest.mark.parametrize(
    ("constraint", "valid", "invalid"),
    [
        ({"maximum": 2**63}, 2**63, 2**63 + 1),
        ({"const": 2**53}, 2**53, 2**53 + 1),
        ({"maximum": 100}, Decimal("100.0"), Decimal("100.00000000000000000001")),
        ({"multipleOf": Decimal("0.01")}, Decimal("19.99"), Decimal("19.991")),
        ({"type": "integer"}, 10**30, Decimal("1.00000000000000000001")),
    ],
)
def test_schema_compares_exact_numbers(constraint, valid, invalid):
    results = [
        decide_document(make_refund(5, n=number), {"properties": {"n": constraint}})
        for number in (valid, invalid)
    ]
    assert [result.clearance for result in results] == ["proceed", "stop"]


@pytest.mark.parametrize(
    ("pointer", "document", "expected"),
    [
        ("/a/1/b", {"a": [0, {"b": 5}]}, "5"),
        ("/a~1b/~0", {"a/b": {"~": 5}}, "5"),
        ("/0", {"0": 5}, "5"),
        ("/a/-1", {"a": [5]}, None),
        ("/a/00", {"a": [5]}, None),
        ("/a", {"b": 5}, None),
        *(("/a", {"a": member}, None) for member in ("5", True, None, [5], -5)),
    ],
)
def test_member_that_is_missing_or_invalid_is_unknown(pointer, document, expected):
    variables = {"amount": {"type": "number", "min": 0, "from": pointer}}
    policy = POLICY | {"output_schema": None, "variables": variables}
    (result,) = vfr.record_many([{"output": {"json": document}}], policy=policy)
    assert (result.readings["amount"].value, result.clearance) == (
        expected,
        "proceed" if expected else "stop",
    )


def test_printed_schemas_describe_json_outputs():
    schemas = run_cli("schema").json
    variables = POLICY["variables"] | {"tier": {"values": ["new"], "survives_edit": True}}
    jsonschema.validate(POLICY | {"variables": variables, "survives_edit": ["a"]}, schemas["policy"])
    review = {"gates": ["ONE"], "by": "a", "approved": True, "rationale": "b", "edit": {"json": [1]}}
    jsonschema.validate({"output": {"json": make_refund(5)}, "reviews": [review]}, schemas["run"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"output": {"yaml": make_refund(5)}}, schemas["run"])
