"""Malformed and hostile files give findings, and never a crash, a traceback or a pass."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import PASSING_READINGS
from pyoxigraph import RdfFormat, Store
from support import (
    POLICY,
    ROOT,
    RUN,
    make_example_run,
    make_metric_policy,
    make_open_run,
    replace_once,
    with_closing,
    with_review,
    write_file,
)

import vfr

TRACK = vfr.record(RUN, policy=POLICY).turtle
DEPTH = 20_000
HOSTILE_INPUTS = {
    "nested triple terms": (
        lambda: "<a:a> <a:b> " + "<<( <a:a> <a:b> " * 10 * DEPTH + "1" + " )>>" * 10 * DEPTH + ".",
        "triple terms",
    ),
    "an annotation": (lambda: "<a:a> <a:b> <a:c> {| <a:d> 1 |} .", "TRACK-02"),
    "nested blank nodes": (lambda: "<a:a> <a:b> " + "[ <a:b> " * DEPTH + "1" + "]" * DEPTH + ".", "TRACK-02"),
    "a huge prefix": (
        lambda: f"@prefix x: <a:{'x' * 10**6}> ." + "".join(f"x:{n} x:b x:c ." for n in range(DEPTH)),
        "an IRI of over",
    ),
    "a chain of bases": (lambda: "@base <a:/> ." + "@base <long/> . <a> <b> <c> ." * DEPTH, "an IRI of over"),
    "a huge literal": (lambda: f'<a:a> <a:b> "{"x" * 17 * 2**20}" .', "over 15 MiB"),
    "a chain of subclasses": (
        lambda: "".join(f"<c:{n}> rdfs:subClassOf <c:{n + 1}> ." for n in range(DEPTH)),
        "over 200 rdfs:subClassOf",
    ),
    "too many revisions": (
        lambda: "".join(f"run:execution vfr:revision <r:{n}> ." for n in range(2000)),
        "has over 1,016 values",
    ),
    "a huge exponent": (lambda: "run:reading-confidence vfr:exactValue '1e999999999999' .", "digits"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through ulimit")
@pytest.mark.parametrize("case", HOSTILE_INPUTS)
def test_hostile_file_fails_within_memory_limit(tmp_path, case):
    make_suffix, message = HOSTILE_INPUTS[case]
    write_file(tmp_path / "t.ttl", TRACK + make_suffix())
    command = ["sh", "-c", 'ulimit -v 1000000; exec "$0" -m vfr verify t.ttl', sys.executable]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert message in result.stdout


def test_hostile_syntax_inside_literal_is_accepted():
    assert vfr.verify(vfr.record(make_example_run(id=f"<<( <{'x' * 3000}> {'@base ' * 20}"), policy=POLICY))


def test_record_rejects_literal_over_size_limit(tmp_path):
    with pytest.raises(vfr.InputError, match="over 15 MiB"):
        vfr.record(make_open_run(output={"label": "é" * 8 * 2**20}), policy=POLICY, to="t.ttl")
    assert not (tmp_path / "t.ttl").exists()


def test_deeply_nested_matrix_gives_finding(tmp_path):
    path = write_file(tmp_path / "t.ttl", replace_once(TRACK, "[[true", "[" * 100_000))
    assert [finding.rule for finding in vfr.verify(path).findings] == ["TRACK-01"]


def test_absent_checkers_count_toward_matrix_size_limit():
    policy = make_metric_policy(checkers=[f"c{n}" for n in range(1000)])
    with pytest.raises(vfr.InputError, match="over 500,000 answers"):
        vfr.record(
            {"readings": {"disagreement": {"answers": [[1]] * 1000, "checkers": ["c0"]}}}, policy=policy
        )


def test_name_length_and_review_count_limits_are_enforced():
    with pytest.raises(vfr.InputError, match="over 200 characters"):
        vfr.load_policy({"name": "op", "variables": {"x" * 201: {"type": "boolean"}}, "gates": []})
    with pytest.raises(vfr.InputError, match="1,000 reviews"):
        vfr.record(make_example_run(reviews=make_example_run()["reviews"] * 1001), policy=POLICY)


def test_review_dated_year_one_is_recorded_as_time_breach():
    review = make_example_run()["reviews"][0] | {"at": "0001-01-01T00:00:00Z"}
    track = vfr.record(make_open_run(reviews=[review]), policy=POLICY)
    assert ([finding.rule for finding in track.breaches], track.may_go_out) == (["TIME-01"], False)


@pytest.mark.parametrize("year", ["1999", "2999"])
def test_call_time_outside_run_interval_fails(tmp_path, year):
    text = (ROOT / "tests/formats/1/asked.ttl").read_text()
    match = list(re.finditer(r'prov:startedAtTime "(\d{4})', text))[1]
    path = write_file(tmp_path / "t.ttl", text[: match.start(1)] + year + text[match.end(1) :])
    assert {finding.rule for finding in vfr.verify(path).findings} == {"TIME-01"}


def test_closed_run_rejects_further_review():
    open_track = vfr.record(make_open_run(PASSING_READINGS), policy=POLICY)
    review = vfr.Review.parse(make_example_run()["reviews"][0])
    closed_track = with_closing(with_review(open_track, review), "executed")
    reordered_text = replace_once(
        replace_once(closed_track.turtle, "vfr:eventNumber 1", "vfr:eventNumber 3"),
        "run:revision-2 ;",
        "run:revision-3 ;",
    )
    assert "TRACK-01" in {
        finding.rule for finding in vfr.verify(write_file(Path("t.ttl"), reordered_text)).findings
    }
    with pytest.raises(vfr.RunClosedError):
        with_review(closed_track, review)


def test_large_number_verifies_after_reserialization_as_double(tmp_path):
    store = Store()
    store.load(vfr.record(make_open_run({"confidence": 10**24 + 1}), policy=POLICY).turtle, RdfFormat.TURTLE)
    store.dump(tmp_path / "t.nq", RdfFormat.N_QUADS)
    assert vfr.verify(tmp_path / "t.nq", policy=POLICY)


def test_engines_tolerate_invalid_byte_in_comment_and_ill_typed_literal(tmp_path):
    (tmp_path / "t.ttl").write_bytes(TRACK.encode() + b"# caf\xe9\n")
    assert vfr.verify(tmp_path / "t.ttl")
    write_file(tmp_path / "t.ttl", TRACK + '<a:a> <a:b> "x"^^xsd:integer .')
    command = [sys.executable, "-m", "vfr", "verify", "t.ttl", "--engine", "pyshacl"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")


TOKENS = TRACK.split(" ")
EDGE_CASE_TOKENS = [
    "[]",
    "()",
    '""',
    "-1",
    "1e400",
    "true",
    '"x"@en',
    '"1"^^xsd:dateTime',
    '"NaN"^^xsd:double',
    "<x>",
    ",",
    "_:b",
]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(TOKENS) - 1), st.sampled_from(EDGE_CASE_TOKENS) | st.sampled_from(TOKENS)
        ),
        max_size=3,
    )
)
def test_random_token_replacement_never_raises_or_changes_passing_decision(tmp_path, replacements):
    tokens = TOKENS.copy()
    for index, token in replacements:
        tokens[index] = token
    result = vfr.recompute(write_file(tmp_path / "t.ttl", " ".join(tokens)), policy=POLICY)
    assert not result or all(row.agrees for row in result.files[0].extracted)
