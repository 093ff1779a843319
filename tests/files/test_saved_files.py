"""Parsing of policy and run files in common formats and encodings, and the limits on input files."""

import json
import struct
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import POLICY, RUN, make_example_run, make_metric_policy, replace_once, run_cli, write_file

from vfr import InputError
from vfr.core import limits
from vfr.files.documents import Document
from vfr.importers.archive import zipfile

TEXT_VARIANTS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "  \n\n"),
    "no last newline": str.strip,
}


def load_yaml(text):
    return Document(text, "run.yaml").load()


def dump_json(run, **options):
    return json.dumps(run, default=float, **options)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("name", ["run.yaml", "run.json", "RUN.JSON", "run.txt"])
def test_track_is_independent_of_file_format_and_whitespace(tmp_path, variant, name):
    text = RUN.read_text() if name == "run.yaml" else dump_json(make_example_run(), indent=2)
    policy = write_file(tmp_path / "policy.yaml", TEXT_VARIANTS[variant](POLICY.read_text()))
    result = run_cli("record", write_file(tmp_path / name, TEXT_VARIANTS[variant](text)), "--policy", policy)
    assert (result.exit_code, result.stdout) == (0, run_cli("record", RUN, "--policy", POLICY).stdout)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("name", ["runs.jsonl", "runs.json"])
def test_every_run_in_batch_is_recorded(tmp_path, variant, name):
    ids = ["a", "b\u2028c"]
    text = "".join(dump_json(make_example_run(id=id), ensure_ascii=False) + "\n" for id in ids)
    runs = write_file(tmp_path / name, TEXT_VARIANTS[variant](text))
    result = run_cli("record", runs, "--policy", POLICY, "-o", "tracks/", "--format", "json")
    assert [run["id"] for run in result.json["runs"]] == ids


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_detected_by_byte_order_mark(tmp_path, encoding):
    for path in (RUN, POLICY):
        (tmp_path / path.name).write_bytes(f"\ufeff{path.read_text()}".encode(encoding))
    result = run_cli("record", tmp_path / RUN.name, "--policy", tmp_path / POLICY.name)
    assert (result.exit_code, result.stdout) == (0, run_cli("record", RUN, "--policy", POLICY).stdout)


def test_invalid_line_is_reported_and_other_lines_are_recorded(tmp_path):
    runs = write_file(tmp_path / "runs.jsonl", f"\n\n  {{oops\n{dump_json(make_example_run())}\n")
    result = run_cli("record", runs, "--policy", POLICY, "-o", "tracks/", "--format", "json")
    assert (result.exit_code, len(result.json["runs"])) == (2, 1)
    assert "runs.jsonl: line 3, column 4: is not valid JSON" in result.stderr


@pytest.mark.parametrize(
    "text", ["no", "on", "Off", "y", "010", "0x10", "1_000", "12:30", "2027-01-04", ".inf"]
)
def test_yaml_parses_non_json_scalars_as_strings(text):
    assert load_yaml(f"{text}: {text}") == {text: text}


def test_yaml_numbers_are_parsed_exactly():
    values = load_yaml("[1e3, 0.1, 10, '10', True, ~]")
    assert list(map(repr, values)) == list(map(repr, [Decimal("1e3"), Decimal("0.1"), 10, "10", True, None]))


def test_yaml_merge_prefers_explicit_keys_then_first_source():
    assert load_yaml("[&a {x: 1, y: 1}, &b {y: 2, z: 2}, {<<: [*a, *b], x: 3}]")[2] == {
        "x": 3,
        "y": 1,
        "z": 2,
    }


TEXT = st.text("ab:#-'\" é\n", max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda children: st.lists(children) | st.dictionaries(TEXT, children),
)


@given(VALUES)
def test_json_round_trips_through_yaml_parser(value):
    assert json.dumps(load_yaml(json.dumps(value))) == json.dumps(value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("id: batch-17", "id: 1e3", "line 2, id: must be text, not 1000: put it in quotes"),
        ("id: batch-17", "id: a\nid: b", "line 3: the key 'id' appears twice"),
        ("id: batch-17", "id: !!str 010", "line 2: the tag '!!str' is not supported"),
        ("id: batch-17", "id: !!python/name:os.getcwd", "is not supported"),
        ("id: batch-17", "id: &a [*a]", "line 2: the alias 'a' does not refer to"),
        ("id: batch-17", "[id]: a", "line 2: a key must be text"),
        ("id: batch-17", "<<: 1", "must merge a mapping"),
        ("id: batch-17", "id: a\n---", "line 4: has a second document"),
        ("  schema-guard", "\tschema-guard", "line 7, column 1: is not valid YAML: indent with spaces"),
        ("09:00:00Z", "09:00:00", "line 3, started: '2026-11-02T09:00:00' has no time zone"),
        ("T10:15:00Z", "", "line 34, reviews[0].at: '2026-11-02' has no time zone"),
        (
            "[true, false, true]",
            "[true, on, true]",
            "line 23, readings.disagreement.answers[1][1]: 'on' is not",
        ),
        ("value: 0.91", "value: 1e999", "over 400 digits"),
        ("value: 0.91", f"value: 1e{'9' * 30}", "too large an exponent"),
    ],
)
def test_invalid_yaml_run_is_rejected_with_line_number(tmp_path, old, new, message):
    result = run_cli(
        "record",
        write_file(tmp_path / "run.yaml", replace_once(RUN.read_text(), old, new)),
        "--policy",
        POLICY,
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_yaml_no_is_not_false_in_gate_condition(tmp_path):
    text = replace_once(RUN.read_text(), "personal_data: false", "personal_data: no")
    result = run_cli(
        "record", write_file(tmp_path / "run.yaml", text), "--policy", POLICY, "--format", "json"
    )
    assert "GATE-03" in result.json["runs"][0]["fired"]


def test_duplicate_json_key_is_rejected_with_line_number(tmp_path):
    result = run_cli(
        "record", write_file(tmp_path / "run.json", '{"id": "a",\n"id": "b"}'), "--policy", POLICY
    )
    assert "line 2: the key 'id' appears twice" in result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("fact,a\nf1,yes\n".encode("utf-16")[:-1], "line 2: is not UTF-8"),
        ("fact,a\ncafé,yes\n".encode("cp1252"), "line 2: is not UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is a workbook"),
        (None, "is a workbook"),
    ],
)
def test_binary_or_non_utf8_file_is_rejected(tmp_path, data, message):
    path = tmp_path / "answers.csv"
    path.write_bytes(data) if data else write_archive(path, {"xl/workbook.xml": [b"<workbook/>"]})
    result = run_cli("record", "--answers", path, "--policy", POLICY)
    assert result.exit_code == 2
    assert f"answers.csv: {message}" in result.stderr


def write_archive(path, files, declared_size=None):
    """Write a zip archive. `declared_size` overrides each file's size in the central directory."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for name, chunks in files.items():
            with archive.open(name, "w") as file:
                file.writelines(chunks)
            archive.getinfo(name).file_size = declared_size or archive.getinfo(name).file_size


def make_sparse_writer(size):
    def write_sparse_file(path):
        with path.open("wb") as file:
            file.truncate(size + 1)

    return write_sparse_file


def make_text_writer(make_content):
    return lambda path: write_file(path, make_content())


def make_header_writer(chunks, declared_size=None):
    return lambda path: write_archive(path, {"header.json": chunks}, declared_size)


def write_long_explanations(path):
    prefix = b'{"id": %d, "epoch": 1, "scores": {"a": {"value": "C", "explanation": "'
    samples = {f"samples/{index}.json": [prefix % index, *[MIB] * 10, b'"}}}'] for index in range(60)}
    write_archive(path, {"header.json": [b'{"eval": {"dataset": {}, "config": {}}}'], **samples})


MIB = b" " * 2**20
BILLION_LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{index + 1}: &a{index + 1} [*a{index}, *a{index}, *a{index}]\n" for index in range(40)
)
NESTED_ALIASES = "a0: &a0 []\n" + "".join(f"a{index + 1}: &a{index + 1} [*a{index}]\n" for index in range(99))
WIDE_HEADER = "fact," + ",".join(f"c{index}" for index in range(5000)) + "\n"
OVERSIZED_FILES = {
    "big.yaml": (make_sparse_writer(limits.MAX_DOCUMENT_BYTES), "limit of 64 MiB"),
    "big.jsonl": (make_sparse_writer(limits.MAX_BATCH_BYTES), "limit of 1024 MiB"),
    "big.csv": (make_sparse_writer(limits.MAX_DOCUMENT_BYTES), "limit of 64 MiB"),
    "big.eval": (make_sparse_writer(limits.MAX_BATCH_BYTES), "limit of 1024 MiB"),
    "deep.yaml": (make_text_writer(lambda: "- " * 10**6), "nested over 64"),
    "deep-flow.yaml": (make_text_writer(lambda: "[" * 10**6), "nest"),
    "deep.json": (make_text_writer(lambda: "[" * 10**6), "nested over 64"),
    "deep.jsonl": (make_text_writer(lambda: '{"readings": ' + "[" * 900 + "]" * 900 + "}"), "nested over 64"),
    "tower.yaml": (make_text_writer(lambda: NESTED_ALIASES), "nested over 64"),
    "laughs.yaml": (make_text_writer(lambda: BILLION_LAUGHS), "aliases expand to over 100,000"),
    "long-alias.yaml": (make_text_writer(lambda: f"[&a {'x' * 10**6}{', *a' * 10**4}]"), "aliases expand"),
    "values.yaml": (make_text_writer(lambda: "[" + "a," * 10**7 + "]"), "over 2,500,000 values"),
    "digits.json": (
        make_text_writer(lambda: '{"readings": {"disagreement": 1e999999999}}'),
        "over 400 digits",
    ),
    "matrix.json": (
        make_text_writer(lambda: {"readings": {"disagreement": {"answers": [[True] * 1000] * 501}}}),
        "over 500,000 answers",
    ),
    "empty-lines.jsonl": (make_text_writer(lambda: "\n" * 10**8), "is empty"),
    "lines.csv": (make_text_writer(lambda: "\n" * 10**7), "over 2,500,000 lines"),
    "row.csv": (make_text_writer(lambda: "ab," * 10**7), "over 4,000,000 characters"),
    "cells.csv": (
        make_text_writer(lambda: WIDE_HEADER + ("f" + ",no" * 5000 + "\n") * 3000),
        "over 2,500,000 cells",
    ),
    "ragged.csv": (make_text_writer(lambda: WIDE_HEADER + "f,no\n" * 10**5), "over 2,500,000 cells"),
    "diagonal.csv": (
        make_text_writer(
            lambda: "fact,checker,answer\n" + "".join(f"f{index},c{index},no\n" for index in range(30_000))
        ),
        "over 500,000 answers",
    ),
    "member.eval": (make_header_writer([MIB] * 201), "limit of 200 MiB"),
    "total.eval": (make_header_writer([b"{}"], declared_size=2**40), "limit of 4 GiB"),
    "liar.eval": (make_header_writer([MIB] * 1000, declared_size=100), "corrupt or truncated archive"),
    "values.eval": (
        make_header_writer([b"[", *[b"[]," * 10**6] * 20, b"0]"]),
        "limit of 5,000,000 JSON values",
    ),
    "members.eval": (
        lambda path: path.write_bytes(b"PK\x03\x04" + struct.pack("4s42x", b"PK\x01\x02") * (10**6 + 1)),
        "limit of 1,000,000 files",
    ),
    "wordy.eval": (write_long_explanations, "256 MiB of explanations"),
}
RESOURCE_LIMITED_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from vfr.cli import main
main()
"""


def record_with_resource_limits(tmp_path, *arguments, **options):
    policy = write_file(tmp_path / "policy.json", make_metric_policy())
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, "record", *arguments, "--policy", policy]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_within_memory_limit(tmp_path, name):
    write_input, message = OVERSIZED_FILES[name]
    write_input(path := tmp_path / name)
    result = record_with_resource_limits(
        tmp_path, *(["--answers"] if path.suffix in (".csv", ".eval") else []), path
    )
    path.unlink()
    assert result.returncode == 2, result.stderr
    assert message in result.stderr


@linux_only
def test_size_limit_applies_to_stdin(tmp_path):
    result = record_with_resource_limits(tmp_path, "-", input=" " * (limits.MAX_DOCUMENT_BYTES + 1))
    assert result.returncode == 2
    assert "limit of 64 MiB" in result.stderr


@pytest.mark.parametrize("name", ["run.json", "run.yaml"])
def test_nesting_is_accepted_up_to_max_depth(name):
    nested_text = "[" * limits.MAX_NESTING_DEPTH + "]" * limits.MAX_NESTING_DEPTH
    assert Document(nested_text, name).load() == json.loads(nested_text)
    with pytest.raises(InputError, match="nested over 64"):
        Document(f"[{nested_text}]", name).load()
