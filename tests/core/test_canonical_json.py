"""The canonical form of a JSON output is RFC 8785, wherever that loses no digit."""

import json
import math
import shutil
import struct
import subprocess
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vfr
from vfr.core.exact_json import parse_json

DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.text()
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=12,
)


def format_canonical(document):
    return vfr.Artifact.parse({"json": document}).text


def decode_double(bits):
    return struct.unpack(">d", bits.to_bytes(8))[0]


def test_rfc_8785_example():
    source = r"""{
      "numbers": [333333333.33333329, 1E30, 4.50, 2e-3, 0.000000000000000000000000001],
      "string": "\u20ac$\u000F\u000aA'\u0042\u0022\u005c\\\"\/",
      "literals": [null, true, false]
    }"""
    expected = (
        '{"literals":[null,true,false],"numbers":[333333333.3333333,1e+30,4.5,0.002,1e-27],'
        r""""string":"€$\u000f\nA'B\"\\\\\"/"}"""
    )
    assert format_canonical(json.loads(source)) == expected
    assert format_canonical(parse_json(source)) == expected.replace(".3333333", ".33333329")


def test_keys_sort_by_utf_16_code_units():
    keys = ["\r", "1", "\u0080", "\u00f6", "\u20ac", "\U0001f600", "\ufb33"]  # RFC 8785, section 3.2.3
    assert list(json.loads(format_canonical(dict.fromkeys(reversed(keys), 0)))) == keys


@pytest.mark.parametrize(
    ("bits", "expected"),
    [
        (0x8000000000000000, "0"),
        (0x8000000000000001, "-5e-324"),
        (0x7FEFFFFFFFFFFFFF, "1.7976931348623157e+308"),
        (0x4340000000000000, "9007199254740992"),
        (0x4430000000000000, "295147905179352830000"),
        (0x44B52D02C7E14AF5, "9.999999999999997e+22"),
        (0x44B52D02C7E14AF6, "1e+23"),
        (0x444B1AE4D6E2EF4F, "999999999999999900000"),
        (0x444B1AE4D6E2EF50, "1e+21"),
        (0x3EB0C6F7A0B5ED8C, "9.999999999999997e-7"),
        (0x3EB0C6F7A0B5ED8D, "0.000001"),
        (0xBECBF647612F3696, "-0.0000033333333333333333"),
        (0x43143FF3C1CB0959, "1424953923781206.2"),
    ],
)
def test_rfc_8785_appendix_b(bits, expected):
    assert format_canonical(decode_double(bits)) == expected


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_doubles_and_strings_match_node():
    random = Random(8785)
    numbers = [decode_double(random.getrandbits(64)) for _ in range(5000)]
    numbers += [
        round(random.random(), random.randrange(18)) * 10 ** random.randrange(-9, 24) for _ in numbers
    ]
    values = [*filter(math.isfinite, numbers), *map(chr, range(0x2100)), "\U0001f600"]
    script = "process.stdout.write(JSON.stringify(JSON.parse(fs.readFileSync(0))))"
    node = subprocess.run(
        ["node", "-e", script], input=json.dumps(values).encode(), capture_output=True, check=True
    )
    assert format_canonical(values).split(",") == node.stdout.decode().split(",")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("9007199254740992", "9007199254740993"),
        ("18446744073709551614", "18446744073709551615"),
        ("0.1", "0.10000000000000000000000000000000000001"),
        (str(10**40), str(10**40 + 1)),
        ("1", '"1"'),
        ("1", "true"),
        ('"\u00e9"', '"e\u0301"'),
    ],
)
def test_different_values_have_different_digests(first, second):
    artifacts = [vfr.Artifact.of([parse_json(text)]) for text in (first, second)]
    assert artifacts[0].sha256 != artifacts[1].sha256
    assert [artifact.json for artifact in artifacts] == [[parse_json(first)], [parse_json(second)]]


def test_notation_of_a_number_is_ignored():
    assert format_canonical([150, 150.0, Decimal("150.00"), Decimal("1.5e2")]) == "[150,150,150,150]"


@given(DOCUMENTS)
def test_canonical_form_is_lossless_and_idempotent(document):
    text = format_canonical(document)
    assert (parse_json(text), format_canonical(parse_json(text))) == (document, text)


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [
        (math.nan, r"json\.a.*finite"),
        ({1: 2}, "must be a string"),
        ({1}, r"json\.a.*set"),
        (b"x", "bytes"),
        ("\ud800", "surrogate"),
        (Decimal("1e999999"), "400 digits"),
    ],
)
def test_value_that_is_not_json_is_refused(value, expected_message):
    with pytest.raises(vfr.InputError, match=expected_message):
        vfr.Artifact.of({"a": value})
