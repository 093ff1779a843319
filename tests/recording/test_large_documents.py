"""JSON outputs that are deep, wide or long, within and over the limits."""

import json
from functools import reduce
from pathlib import Path

import pytest
from ledgers import LEDGER, dump_ledger
from refund_documents import POLICY, approve_refund, make_refund, record_document
from support import run_cli, write_file

import vfr
from vfr.core import limits

MARKER = "made-up-marker"


def make_nested_list(depth):
    return reduce(lambda value, _: [value], range(depth), MARKER)


@pytest.mark.parametrize(
    "make_value",
    [
        pytest.param(lambda: make_nested_list(limits.MAX_JSON_DEPTH - 1), id="nested"),
        pytest.param(lambda: {f"{MARKER}-{index}": index for index in range(20_000)}, id="wide"),
        pytest.param(lambda: f'{MARKER} "é"\n' * 230_000, id="5 MB"),
        pytest.param(
            lambda: MARKER + '"' * (limits.MAX_JSON_BYTES // 2 - 50), id="escapes", marks=pytest.mark.slow
        ),
    ],
)
def test_large_output_is_edited_released_and_erased(make_value):
    ledger, edit = vfr.Ledger(LEDGER), make_refund(90, detail=make_value())
    record_document(edit | {"amount": 150})
    approve_refund("reviewer-1", edit=edit)
    assert ledger.release("r", output=json.dumps(edit)).track.release
    assert ledger.close("r", "executed", output=edit).candidate.json == edit
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "verified"
    ledger.erase("r", by="privacy-desk", reason="Requested.")
    assert vfr.verify(LEDGER, policy=POLICY).verdict == "verified"
    assert MARKER.encode() not in dump_ledger()


@pytest.mark.parametrize(
    ("make_text", "expected_message"),
    [
        (lambda: json.dumps(make_nested_list(limits.MAX_JSON_DEPTH + 1)), "nested over 48 levels"),
        (lambda: "[" * 200_000 + "]" * 200_000, "levels deep"),
        (lambda: json.dumps([None] * limits.MAX_JSON_VALUES), "over 1,000,000 values"),
        (lambda: json.dumps("x" * limits.MAX_JSON_BYTES), "over 7 MiB"),
        (lambda: "[1e999999999]", "over 400 digits"),
        (lambda: "9" * 100_000, "over 400 digits"),
    ],
)
def test_output_over_a_limit_is_refused(make_text, expected_message):
    run = write_file(Path("run.json"), f'{{"output": {{"json": {make_text()}}}}}')
    result = run_cli("record", run, "--policy", write_file(Path("policy.json"), POLICY))
    assert result.exit_code == 2
    assert "run.json" in result.stderr
    assert expected_message in result.stderr


def test_circular_document_is_refused():
    document = []
    document.append(document)
    with pytest.raises(vfr.InputError, match="nested"):
        vfr.OpenRun(POLICY).output(document)
