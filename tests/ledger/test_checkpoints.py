"""The tree, signed notes, keys, and verify's --checkpoint, --since, --known and --sources."""

import base64
import hashlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ledgers import (
    LEDGER,
    PASSING_READINGS,
    add_runs,
    compute_sha256,
    get_entry_file,
    get_entry_label,
    read_index_lines,
    review_run,
    sign_checkpoint,
    verify_ledger,
)
from support import POLICY, replace_once, run_cli, write_file

import vfr
from vfr.ledger.checkpoint import Checkpoint
from vfr.ledger.note import Note, PrivateKey, PublicKey
from vfr.ledger.tree import compute_root_hash

pytestmark = pytest.mark.both_stores
# Certificate Transparency's test values, from github.com/transparency-dev/merkle (Apache-2.0).
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]
# The example of c2sp.org/signed-note.
EXAMPLE_KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
EXAMPLE_NOTE = (
    "This is an example message.\n\n— example.com/foo "
    "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)


def compute_reference_root(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(
        b"\1" + compute_reference_root(leaves[:split]) + compute_reference_root(leaves[split:])
    ).digest()


@pytest.mark.directory_only
def test_root_hash_matches_published_test_vectors():
    assert [compute_root_hash(map(bytes.fromhex, LEAVES[:size])).hex() for size in range(9)] == ROOTS


@pytest.mark.directory_only
@given(st.integers(1, 300))
def test_root_hash_matches_rfc_definition_for_any_size(size):
    leaves = [str(number).encode() for number in range(size)]
    assert compute_root_hash(leaves) == compute_reference_root(leaves)


@pytest.mark.directory_only
def test_specification_example_note_verifies_unless_modified():
    key = PublicKey.read(write_file(Path("key"), EXAMPLE_KEY))
    note = Note.from_text(EXAMPLE_NOTE.strip(), "note")
    assert (key.find_error(note), str(note)) == (None, EXAMPLE_NOTE)
    assert "verification failed" in key.find_error(note._replace(text="This is an example message!\n"))


def test_checkpoint_contains_origin_size_and_root_of_index_lines():
    add_runs("a", "b", "c")
    run_cli("keygen", "audit", "--origin", "example.org/log")
    root = base64.b64encode(compute_reference_root([line[:-1] for line in read_index_lines()])).decode()
    note = vfr.Ledger(LEDGER).checkpoint("audit.key")
    assert note.startswith(f"example.org/log\n3\n{root}\n\n— example.org/log ")
    json_output = run_cli("checkpoint", LEDGER, "--key", "audit.key", "--format", "json").json
    assert (json_output["size"], json_output["checkpoint"]) == (3, note)


@pytest.mark.directory_only
def test_keygen_restricts_private_key_mode_and_never_overwrites():
    assert run_cli("keygen", "audit").exit_code == 0
    assert os.name == "nt" or Path("audit.key").stat().st_mode & 0o777 == 0o600
    public_key_bytes = Path("audit.pub").read_bytes()
    assert run_cli("keygen", "audit").exit_code == 2
    Path("audit.key").unlink()
    assert (
        run_cli("keygen", "audit").exit_code
        == run_cli("keygen", "new", "--origin", "my ledger").exit_code
        == 2
    )
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"audit.pub": public_key_bytes}


def test_verify_reports_entry_count_after_checkpoint():
    add_runs("a", "b")
    options = (*sign_checkpoint(), "--policy", POLICY, "--strict")
    assert verify_ledger(*options).exit_code == 0
    review_run("a")
    result = run_cli("verify", LEDGER, *options)
    assert (result.exit_code, "covers 2, and 1 came later" in result.stdout) == (3, True)
    assert verify_ledger(*options[:-1]).exit_code == 0


def test_verify_fails_with_wrong_key_or_modified_checkpoint():
    add_runs("a", "b")
    options = sign_checkpoint()
    vfr.keygen("other", origin="audit")
    for option in ("--checkpoint", "--since"):
        result = verify_ledger(option, "checkpoint.txt", "--key", "other.pub")
        assert (result.exit_code, result.rules, result.json["tracks"]) == (1, {"CHECKPOINT-01"}, 2)
    write_file(
        Path("checkpoint.txt"), replace_once(Path("checkpoint.txt").read_text("utf-8"), "\n2\n", "\n1\n")
    )
    assert verify_ledger(*options).rules == {"CHECKPOINT-01"}


def test_witness_signature_is_ignored():
    add_runs("a")
    options = sign_checkpoint()
    note = Checkpoint.read("checkpoint.txt").note
    witness_note = PrivateKey("witness").sign_note(note.text)
    write_file(
        Path("checkpoint.txt"), str(note._replace(signatures=witness_note.signatures + note.signatures))
    )
    assert verify_ledger(*options).exit_code == 0


@pytest.mark.directory_only
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--checkpoint checkpoint.txt", "give --key"),
        ("--key audit.pub", "requires --checkpoint"),
        ("--checkpoint checkpoint.txt --key audit.key", "is not a public key"),
        ("--checkpoint checkpoint.txt --key ledger/audit.pub", "the key is inside the ledger"),
        ("--checkpoint checkpoint.txt --key renamed.pub", "is damaged"),
        ("--checkpoint audit.pub --key audit.pub", "is not a signed note"),
        ("--checkpoint note.txt --key audit.pub", "is not a checkpoint"),
        ("second --since checkpoint.txt", "the paths contain 2"),
    ],
)
def test_verify_rejects_invalid_checkpoint_and_key_options(options, message):
    add_runs("a")
    sign_checkpoint()
    shutil.copytree("ledger", "second")
    shutil.copy("audit.pub", "ledger")
    write_file(Path("renamed.pub"), "x" + Path("audit.pub").read_text())
    write_file(Path("note.txt"), EXAMPLE_NOTE)
    result = verify_ledger(*options.split())
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert Path("audit.key").read_text()[-20:-1] not in result.stderr


def test_since_verifies_new_entries_fully_and_old_entries_by_digest():
    add_runs("a", "b", "c")
    run_cli("close", LEDGER, "c", "--executed")
    sign_checkpoint()
    since_options = ("--since", "checkpoint.txt")
    assert (verify_ledger().exit_code, verify_ledger(*since_options).exit_code) == (1, 0)
    review_run("a")
    add_runs("d")
    result = vfr.verify(LEDGER, since="checkpoint.txt")
    assert {file.file for file in result.files} == {get_entry_label(number) for number in (1, 5, 6)}
    assert (bool(result), result.ledgers[0].digests_only) == (True, 3)
    assert (
        verify_ledger(*since_options, *sign_checkpoint("newer.txt"), "--policy", POLICY, "--strict").exit_code
        == 0
    )
    run_cli("close", LEDGER, "b", "--executed")
    assert "OUT-01" in verify_ledger(*since_options).rules


def test_known_breach_is_printed_and_suppresses_no_other_finding():
    add_runs("a", "b")
    run_cli("close", LEDGER, "a", "--executed")
    digest = compute_sha256(get_entry_file(3).read_bytes())
    write_file(Path("known.txt"), f"\ufeff# Dealt with\r\n\r\n{digest} OUT-01 incident 12\r\n")
    assert verify_ledger("--known", "known.txt").rules == {"OBL-01"}
    write_file(Path("known.txt"), f"{digest} OUT-01\nsha256:{digest.upper()},obl-01")
    exit_code, stdout, _ = run_cli("verify", LEDGER, "--known", "known.txt")
    assert (exit_code, stdout.count("Known: "), "apart from 2 known findings" in stdout) == (0, 2, True)
    run_cli("close", LEDGER, "b", "--executed")
    result = verify_ledger("--known", "known.txt")
    assert (result.exit_code, len(result.json["findings"]), len(result.json["known"])) == (1, 2, 2)


@pytest.mark.parametrize("line", ["abc OUT-01", "0" * 64, "0" * 64 + " OUT-99", "0" * 64 + " LEDGER-02"])
def test_invalid_known_breach_is_reported_with_line_number(line):
    add_runs("a")
    result = verify_ledger("--known", write_file(Path("known.txt"), f"# x\n{line}"))
    assert (result.exit_code, "known.txt: line 2" in result.stderr) == (2, True)


def test_source_files_are_compared_with_recorded_digests():
    sources = [
        {"label": "invoice.txt", "sha256": compute_sha256(b"1")},
        {"label": "A note", "uri": "https://example.org/a%20note.txt?v=2", "sha256": compute_sha256(b"2")},
    ]
    add_runs(
        "a",
        readings=PASSING_READINGS,
        sources=sources,
        output={"label": "The summary", "sha256": compute_sha256(b"3")},
    )
    Path("papers/old").mkdir(parents=True)
    invoice, note = (
        write_file(Path("papers/invoice.txt"), "1"),
        write_file(Path("papers/old/a note.txt"), "2"),
    )
    options = (*sign_checkpoint(), "--policy", POLICY, "--sources", "papers", "--strict")
    partial_result = verify_ledger(*options)
    assert (partial_result.exit_code, partial_result.json["sources_matched"]) == (3, 2)
    write_file(Path("papers/any name"), "3")
    assert verify_ledger(*options).exit_code == 0
    write_file(invoice, "2"), write_file(note, "1")
    swapped_result = verify_ledger(*options)
    assert (swapped_result.exit_code, swapped_result.rules, len(swapped_result.json["findings"])) == (
        1,
        {"SOURCE-01"},
        2,
    )
    assert verify_ledger("--sources", "nowhere").exit_code == 2


@pytest.mark.directory_only
def test_signing_fails_after_rollback_or_rebuild():
    add_runs("a")
    sign_checkpoint()
    shutil.copytree("ledger", "older")
    add_runs("b")
    sign_checkpoint()
    arguments = ("checkpoint", "older", "--key", "audit.key", "--format", "json")
    assert (run_cli(*arguments).exit_code, run_cli(*arguments).rules) == (1, {"CHECKPOINT-02"})
    for id in "cd":
        vfr.record({"id": id, "readings": {}}, policy=POLICY, ledger="older")
    assert (run_cli(*arguments).exit_code, run_cli(*arguments).rules) == (1, {"CHECKPOINT-02"})
    assert Path("audit.key.last").read_text() == Path("checkpoint.txt").read_text()
    Path("audit.key").unlink(), Path("audit.pub").unlink()
    vfr.keygen("audit")
    assert run_cli(*arguments).json["size"] == 3
