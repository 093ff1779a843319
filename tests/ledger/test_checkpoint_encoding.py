"""A checkpoint's origin must be its key's name. Checkpoints and proofs must use canonical base64."""

from pathlib import Path

import pytest
from ledgers import LEDGER, add_runs, sign_checkpoint
from malformed_base64 import set_padding_bit
from support import run_cli, write_file

from vfr.ledger.checkpoint import Checkpoint
from vfr.ledger.note import PrivateKey

CHECKPOINT = Path("checkpoint.txt")


@pytest.fixture(autouse=True)
def signed_ledger():
    add_runs("run-1", "run-2")
    sign_checkpoint()


def run_verify(*arguments):
    return run_cli("verify", *arguments, "--key", "audit.pub", "--format", "json")


def write_proof():
    assert run_cli("proof", LEDGER, "run-1", "--checkpoint", CHECKPOINT, "-o", "proof").exit_code == 0
    return next(Path("proof").glob("*.tlog-proof"))


def test_checkpoint_with_other_origin_fails_despite_valid_signature():
    checkpoint = Checkpoint.read(CHECKPOINT)
    text = f"example.org/other\n{checkpoint.size}\n{checkpoint.root}\n"
    write_file(CHECKPOINT, str(PrivateKey.read("audit.key").sign_note(text)))
    write_proof()
    for arguments in ([LEDGER, "--checkpoint", CHECKPOINT], [LEDGER, "--since", CHECKPOINT], ["proof"]):
        result = run_verify(*arguments)
        assert (result.exit_code, result.rules) == (1, {"CHECKPOINT-01"})
        assert "example.org/other" in result.stdout


def test_checkpoint_with_non_canonical_signature_is_rejected():
    write_file(CHECKPOINT, set_padding_bit(CHECKPOINT.read_text(encoding="utf-8").strip()) + "\n")
    result = run_verify(LEDGER, "--checkpoint", CHECKPOINT)
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("checkpoint.txt", "canonical"))


@pytest.mark.parametrize("line_index", [1, 3, -1], ids=["extra", "path", "signature"])
def test_proof_with_non_canonical_base64_fails(line_index):
    proof_file = write_proof()
    assert run_verify("proof").exit_code == 0
    lines = proof_file.read_text(encoding="utf-8").splitlines()
    lines[line_index] = set_padding_bit(lines[line_index])
    write_file(proof_file, "\n".join(lines) + "\n")
    result = run_verify("proof")
    assert (result.exit_code, result.rules, "canonical" in result.stdout) == (1, {"PROOF-01"}, True)
