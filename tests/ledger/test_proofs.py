"""A proof contains one run and no data of other runs, and fails if any part of it is modified."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ledgers import LEDGER, add_runs, remove_ledger, review_run, sign_checkpoint
from support import POLICY, ROOT, replace_once, run_cli, write_file

import vfr
from vfr.ledger.tree import compute_inclusion_paths, compute_root_from_path, compute_root_hash

pytestmark = pytest.mark.both_stores
STANDALONE_VERIFIER = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/ledger-format.md").read_text(), re.DOTALL
)[-1]


def run_proof(id="mine", output_directory="proof"):
    return run_cli(
        "proof", LEDGER, id, "--checkpoint", "checkpoint.txt", "-o", output_directory, "--format", "json"
    )


def verify_proof(*extra_arguments):
    return run_cli(
        "verify", "proof", "--key", "audit.pub", "--policy", POLICY, "--format", "json", *extra_arguments
    )


def run_standalone_verifier():
    try:
        exec(STANDALONE_VERIFIER, {})
    except Exception:
        return False
    return True


@pytest.fixture
def proof_directory():
    """A proof of the run `mine`, which has the entries 2, 4 and 7."""
    add_runs("other-1", "mine", "other-2")
    review_run("mine")
    add_runs("other-3", "other-4")
    run_cli("close", LEDGER, "mine", "--executed")
    sign_checkpoint()
    assert run_proof().json["revisions"] == 3
    return Path("proof")


def test_proof_verifies_without_ledger_and_contains_no_other_run(proof_directory):
    remove_ledger()
    result = verify_proof()
    assert (result.exit_code, result.json["verdict"], result.json["tracks"]) == (0, "verified", 3)
    assert not any(b"other-" in path.read_bytes() for path in proof_directory.iterdir())
    assert (
        "import vfr" not in STANDALONE_VERIFIER
        and len([*filter(str.strip, STANDALONE_VERIFIER.splitlines())]) <= 20
    )
    subprocess.run([sys.executable, "-c", STANDALONE_VERIFIER], check=True)
    assert [row["rationale"] for row in vfr.query(proof_directory, name="why-fired")] == ["Seen."]
    assert vfr.show(proof_directory, policy=POLICY, key="audit.pub").verdict == "verified"


def test_any_modified_byte_fails_verification(proof_directory):
    for path in sorted(proof_directory.glob("0*")):
        original_bytes = path.read_bytes()
        # The base64 character before the padding has two unused bits, so skip that character.
        for offset in range(0, len(original_bytes) - 1, 37 if path.suffix == ".tlog-proof" else 1499):
            if original_bytes[offset + 1 : offset + 2] == b"=":
                continue
            path.write_bytes(
                original_bytes[:offset] + bytes([original_bytes[offset] ^ 1]) + original_bytes[offset + 1 :]
            )
            assert verify_proof().exit_code == 1, (path, offset)
            # The format's name, the words `extra` and `index` and the key's name and id are only labels.
            is_label = path.suffix == ".tlog-proof" and (
                offset < 29 or offset >= original_bytes.rindex(b"\n\n")
            )
            assert is_label or not run_standalone_verifier(), (path, offset)
        path.write_bytes(original_bytes)
    assert (verify_proof().exit_code, run_standalone_verifier()) == (0, True)


@pytest.mark.parametrize("number", [2, 4])
def test_proof_with_missing_earlier_revision_fails(proof_directory, number):
    for path in proof_directory.glob(f"{number:09}.*"):
        path.unlink()
    assert "PROOF-01" in verify_proof().rules


def test_track_without_inclusion_proof_fails(proof_directory):
    write_file(proof_directory / "more.ttl", add_runs("more")[0].turtle)
    assert verify_proof().rules == {"PROOF-01"}


def test_proof_reports_later_revisions_and_skipped_checks():
    add_runs("mine")
    review_run("mine")
    sign_checkpoint()
    review_run("mine", "--reject")
    assert run_proof().json["later"] == 1
    assert (verify_proof().exit_code, verify_proof("--strict").exit_code) == (0, 3)
    assert len(run_cli("verify", "proof", "--policy", POLICY, "--format", "json").json["not_checked"]) == 2


def test_truncated_proof_warns_of_later_revisions_in_every_format():
    add_runs("mine", output={"text": "Hello."})
    review_run("mine")
    assert vfr.Ledger(LEDGER).release("mine", output="Hello.")
    run_cli("close", LEDGER, "mine", "--executed")
    review_run("mine", "--reject")
    sign_checkpoint()
    assert run_proof().json["revisions"] == 5
    for path in Path("proof").glob("000000005.*"):
        path.unlink()
    arguments = ("proof", "--key", "audit.pub", "--policy", POLICY)
    for output_format in ("text", "json", "sarif", "junit", "earl"):
        result = run_cli("verify", *arguments, "--strict", "--format", output_format)
        assert (result.exit_code, "later revisions" in result.stdout) == (3, True), output_format
    assert "later revisions" in run_cli("show", *arguments).stdout
    assert run_cli("report", *arguments, "--strict", "-o", "report.html").exit_code == 3
    assert "later revisions" in Path("report.html").read_text()


def test_wrong_key_fails_and_key_inside_proof_is_rejected(proof_directory):
    assert {finding.rule for finding in vfr.verify(proof_directory, key=vfr.keygen("other")[1]).findings} == {
        "CHECKPOINT-01"
    }
    assert (
        run_cli("verify", proof_directory, "--key", shutil.copy("audit.pub", proof_directory)).exit_code == 2
    )
    assert run_cli("verify", LEDGER, "--key", "audit.pub").exit_code == 2


def test_proof_requires_matching_checkpoint_that_covers_run(proof_directory):
    add_runs("later")
    vfr.Ledger(LEDGER).erase("mine", by="privacy-desk", reason="Request 14")
    assert [
        run_proof("later", "a").exit_code,
        run_proof("mine", "b").exit_code,
        run_proof("other-1").exit_code,
    ] == [
        2,
        2,
        2,
    ]
    shutil.rmtree(proof_directory)
    sign_checkpoint()
    assert (run_proof().exit_code, verify_proof().exit_code, verify_proof().json["erased"]) == (0, 0, 1)
    write_file(Path("checkpoint.txt"), replace_once(Path("checkpoint.txt").read_text(), "\n9\n", "\n8\n"))
    assert run_proof("other-1", "c").rules == {"CHECKPOINT-02"}


@pytest.mark.directory_only
@given(st.integers(1, 70), st.data())
def test_inclusion_path_yields_root_only_at_leaf_index(size, data):
    leaves, index = [b"%d" % number for number in range(size)], data.draw(st.integers(0, size - 1))
    (path,), root = compute_inclusion_paths(leaves, [index]), compute_root_hash(leaves)
    assert [
        candidate_index
        for candidate_index in range(size + 2)
        if compute_root_from_path(leaves[index], candidate_index, size, path) == root
    ] == [index]
    assert compute_root_from_path(leaves[index], index, size, [*path, root]) is None
