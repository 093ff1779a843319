"""Policy loading and the semantics of conditions."""

import itertools

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import POLICY, RUN, replace_once, run_cli, write_file

import vfr

VARIABLES = {
    "n": {"type": "number", "min": -5, "max": 5},
    "a": {"type": "boolean"},
    "b": {"type": "boolean"},
    "risk": {"values": ["low", "very high", "so-so"]},
}


def make_policy(condition):
    return vfr.load_policy(
        {"name": "op", "variables": VARIABLES, "gates": [{"if": condition, "then": "stop"}]}
    )


def evaluate_condition(condition, **readings):
    return vfr.record({"readings": readings}, policy=make_policy(condition)).decision.gates[0].holds


@pytest.mark.parametrize(
    ("condition", "readings", "expected"),
    [
        ("n > 0.25", {"n": 0.25}, False),
        ("n >= 0.25", {"n": 0.25}, True),
        ("n > 0.3", {"n": 0.1 + 0.2}, True),
        ("n<=-1e0", {"n": -1}, True),
        ("n != 1", {"n": 1.0}, False),
        ("n in [1, 2]", {"n": 2}, True),
        ("risk in [so-so, 'very high']", {"risk": "very high"}, True),
        ("risk not in [low]", {"risk": "low"}, False),
        ("a == false", {"a": False}, True),
        ("a or b and not b", {"a": True, "b": True}, True),
        ("(a OR b) AND NOT b", {"a": True, "b": True}, False),
        ("n > 0", {"n": 6}, None),
        ("n > 0", {"n": True}, None),
        ("n > 0", {"n": "0"}, None),
        ("n > 0", {"n": float("nan")}, None),
        ("a", {"a": 0}, None),
        ("risk == low", {"risk": "LOW"}, None),
    ],
)
def test_condition_evaluates_to_expected_value(condition, readings, expected):
    assert evaluate_condition(condition, **readings) is expected


def test_connectives_follow_three_valued_logic():
    order = [False, None, True]
    for a, b in itertools.product(order, repeat=2):
        assert evaluate_condition("a and b", a=a, b=b) is min(a, b, key=order.index)
        assert evaluate_condition("a or b", a=a, b=b) is max(a, b, key=order.index)
        assert evaluate_condition("not a", a=a) is order[2 - order.index(a)]


CONDITIONS = st.recursive(
    st.sampled_from(["a", "b", "n > 1", "n <= -2", "n == 0", "risk == 'low'", "risk in ['low', 'so-so']"]),
    lambda inner: (
        inner.map("not {}".format)
        | inner.map("({})".format)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
)


@given(CONDITIONS, st.booleans(), st.booleans(), st.integers(-5, 5), st.sampled_from(["low", "very high"]))
def test_condition_matches_python_eval_when_all_values_are_known(condition, a, b, n, risk):
    readings = {"a": a, "b": b, "n": n, "risk": risk}
    assert evaluate_condition(condition, **readings) is eval(condition, {}, readings)
    assert make_policy(str(make_policy(condition).gates[0].condition)) == make_policy(condition)


TOKENS = [*VARIABLES, *"()[],<>'\"-.=!", "and", "not", "in", "==", "1", "1e99999999999999999999", "٣", " "]


@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2)).map("".join))
def test_arbitrary_condition_parses_or_raises_input_error(text):
    try:
        assert make_policy(text).gates[0].variables
    except vfr.InputError as error:
        assert error.location == "gates[0].if"


@pytest.mark.parametrize(
    ("old", "new", "line", "expected_message"),
    [
        ("confidence < 0.8", "confidnce < 0.8", 14, "confidnce is not declared"),
        ("confidence < 0.8", "confidence", 14, "not true or false"),
        ("confidence < 0.8", "confidence < high", 14, "is a number"),
        ("confidence < 0.8", "confidence = 0.8", 14, "expected `==`"),
        ("confidence < 0.8", "confidence < 80%", 14, "found '%' at column 16"),
        ("confidence < 0.8", "__import__('os').getcwd()", 14, "expected `and`"),
        ("confidence < 0.8", "(" * 100 + "personal_data" + ")" * 100, 14, "nested over 64"),
        ("vendor_risk == high", "vendor_risk == hgih", 20, "one of high, low"),
        ("vendor_risk == high", "vendor_risk > high", 20, "> does not apply"),
        ("then: stop\n", "then: halt\n", 23, "not a consequence"),
        ("dissent-fraction", "majority", 10, "not an installed metric"),
        ("{metric: dissent-fraction}", "{}", 10, "must have `type: number`"),
        ("min: 0", "min: 2", 9, "min is above max"),
        ("min: 0", "mni: 0", 9, "variables.confidence.mni: is not a known key"),
        ("  advisory_guards: [tone-guard]\n", "", 6, "no gate reads tone-guard"),
        ("advisory_guards: [tone-guard]", "advisory_guards: [tone-guard, x]", 7, "not among `guards`"),
        ("[schema-guard,", "[confidence, schema-guard,", 6, "declared twice"),
        ("- if: personal_data", "- id: GATE-01\n      if: personal_data", 13, "'GATE-01' appears twice"),
        ("  track:", "  obligations: {stop: {by: anyone}}\n  track:", 24, "cannot be redefined"),
    ],
)
def test_invalid_policy_error_has_line_and_reason(tmp_path, old, new, line, expected_message):
    write_file(tmp_path / "p.yaml", replace_once(POLICY.read_text(), old, new))
    exit_code, _, stderr = run_cli("policy", "check", "p.yaml")
    assert exit_code == 2
    assert f"p.yaml: line {line}," in stderr
    assert expected_message in stderr


def test_policies_are_compared_by_parsed_content(tmp_path):
    text = replace_once(POLICY.read_text(), "confidence < 0.8", "(confidence<0.80)  # as agreed")
    text = replace_once(
        replace_once(text, "[low, high]", "[high, low]"),
        "- if: personal",
        "- id: GATE-03\n      if: personal",
    )
    policy = vfr.load_policy(POLICY)
    assert vfr.load_policy(write_file(tmp_path / "p.yaml", text)) == policy
    assert vfr.load_policy(write_file(tmp_path / "q.yaml", replace_once(text, "0.80", "0.81"))) != policy
    assert policy.model_copy(update={"name": "other"}) != policy


def test_init_creates_valid_project_and_never_overwrites(tmp_path):
    assert run_cli("init").exit_code == 0
    assert run_cli("policy", "check", "policy.yaml", "--format", "json").json["name"] == "my-op"
    assert run_cli("record", "run.json", "--policy", "policy.yaml", "-o", "tracks/").exit_code == 0
    assert run_cli("verify", "tracks", "--policy", "policy.yaml").exit_code == 0
    write_file(tmp_path / "policy.yaml", "mine")
    assert run_cli("init").exit_code == 2
    assert (tmp_path / "policy.yaml").read_text() == "mine"


@pytest.mark.parametrize(("schema_name", "path"), [("policy", POLICY), ("run", RUN)])
def test_schemas_accept_examples_and_reject_unknown_key(schema_name, path):
    validator = jsonschema.Draft202012Validator(run_cli("schema", schema_name).json)
    document = yaml.safe_load(path.read_text().replace("2026-", "x"))
    validator.validate(document)
    assert not validator.is_valid(document | {"surprise": 1})
