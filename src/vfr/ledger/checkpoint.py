"""Checkpoints in the c2sp.org/tlog-checkpoint format: the signed size and root hash of the index."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from vfr.core.encoding import encode_base64
from vfr.core.errors import InputError, LedgerError, StorageError
from vfr.core.formatting import format_truncated
from vfr.core.keys import KEY_NAME_PATTERN
from vfr.core.rules import Finding
from vfr.files.create import convert_os_errors, create_file, create_synced_files, has_data, replace_file
from vfr.files.text import StrPath
from vfr.ledger.integrity import Snapshot
from vfr.ledger.note import Note, PrivateKey, PublicKey, read_note_file
from vfr.ledger.store import Store
from vfr.ledger.tree import compute_root_hash

logger = logging.getLogger(__name__)
_CHECKPOINT_PATTERN = re.compile(r"(.+)\n(0|[1-9][0-9]{0,19})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*")


class Checkpoint(NamedTuple):
    """A signed size and root hash."""

    file: str
    note: Note
    origin: str
    size: int
    root: str

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read the checkpoint file `path`. Raises InputError."""
        return cls.from_text(read_note_file(path), path)

    @classmethod
    def from_text(cls, text: str, path: StrPath) -> Self:
        """Parse the checkpoint `text`, which was read from `path`. Raises InputError."""
        note = Note.from_text(text, path)
        if not (match := _CHECKPOINT_PATTERN.fullmatch(note.text)):
            raise InputError(
                "is not a checkpoint: its lines must be an origin, a size and a root hash", str(path)
            )
        return cls(str(path), note, match[1], int(match[2]), match[3])

    def check_signer(self, key: PublicKey) -> Finding | None:
        """Return a CHECKPOINT-01 finding unless `key` signed this checkpoint and its name is the origin."""
        error_message = key.find_error(self.note)
        if not error_message and self.origin != key.name:
            error_message = (
                f"its origin is {format_truncated(self.origin)}, but the key's name is"
                f" {format_truncated(key.name)}: it is a checkpoint of another log"
            )
        return Finding("CHECKPOINT-01", error_message, file=self.file) if error_message else None

    def find_error(self, lines: Sequence[bytes], key: PublicKey | None) -> Finding | None:
        """Return a finding unless this checkpoint matches a prefix of `lines`, and any `key` signed it."""
        if key and (finding := self.check_signer(key)):
            return finding
        if len(lines) < self.size:
            message = f"it covers {self.size:,} entries, but the ledger was truncated to {len(lines):,}"
        elif _compute_encoded_root(lines[: self.size]) != self.root:
            message = (
                f"the root hash of the ledger's first {self.size:,} entries differs from the signed one:"
                " it was modified or rebuilt, or is another ledger"
            )
        else:
            return None
        return Finding("CHECKPOINT-02", message, file=self.file)


def sign_checkpoint(store: Store, key: StrPath) -> str:
    """Sign the size and root hash of `store`, and save the checkpoint next to `key`, as KEY.last.

    Raises LedgerError if the entries do not match the index, or do not extend the previous checkpoint.
    """
    signer, last_path = PrivateKey.read(key), Path(f"{os.fspath(key)}.last")
    last_checkpoint = Checkpoint.read(last_path) if has_data(last_path) else None
    size, snapshot = store.sync_entries(), Snapshot(store)
    snapshot.require_intact_revisions()
    lines = snapshot.lines[:size]
    # Ignore a checkpoint with another signer: an earlier key with the same file name wrote it.
    if (
        last_checkpoint
        and not signer.public.find_error(last_checkpoint.note)
        and (finding := last_checkpoint.find_error(lines, None))
    ):
        hint = "A key signs one history: if this ledger is correct, as after a restore, delete this file"
        raise LedgerError(replace(finding, message=f"{finding.message}. {hint}"))
    note = str(signer.sign_note(f"{signer.name}\n{len(lines)}\n{_compute_encoded_root(lines)}\n"))
    try:
        (replace_file if last_path.exists() else create_file)(last_path, note.encode())
    except StorageError as error:  # for example, a secret that is mounted read-only
        logger.warning("cannot save this checkpoint to compare the next one with: %s", error)
    return note


def keygen(name: StrPath, *, origin: str | None = None) -> tuple[Path, Path]:
    """Generate an Ed25519 key pair for signing checkpoints or reviews.

    Writes NAME.key, which only its owner can read, and NAME.pub. Existing files are never overwritten.

    Args:
        name: The path of both files, without the suffix. Missing parent directories are created.
        origin: The key's name, which identifies the ledger in its checkpoints. Defaults to the last
            component of `name`, with each whitespace character and `+` replaced by `-`.

    Returns:
        The paths of the private key file and the public key file.

    Raises:
        InputError: `origin` is empty, or contains whitespace or `+`.
        StorageError: Either file already exists, or cannot be written.
    """
    origin = re.sub(r"[\s+]", "-", os.path.split(name)[1]) if origin is None else origin
    if not re.fullmatch(KEY_NAME_PATTERN, origin):
        raise InputError(
            f"invalid key origin {origin!r}: expected a non-empty name without whitespace or +",
            hint="give {origin}",
        )
    key = PrivateKey(origin)
    private_path, public_path = (Path(f"{os.fspath(name)}.{suffix}") for suffix in ("key", "pub"))
    if existing_path := next(filter(os.path.lexists, (private_path, public_path)), None):
        raise StorageError(
            f"{existing_path}: already exists, and a key is never replaced: choose another name"
        )
    with convert_os_errors(private_path.parent):
        private_path.parent.mkdir(parents=True, exist_ok=True)
    attempted_paths = []
    try:
        for path, key_part, mode in ((private_path, key, 0o600), (public_path, key.public, 0o666)):
            attempted_paths.append(path)
            create_synced_files({str(path): f"{key_part}\n".encode()}, mode)
    except OSError as error:
        for created_path in attempted_paths[:-1]:
            created_path.unlink()
        raise StorageError(f"{attempted_paths[-1]}: {error.strerror or error}") from None
    return private_path, public_path


def _compute_encoded_root(lines: Sequence[bytes]) -> str:
    return encode_base64(compute_root_hash(line[:-1] for line in lines))
