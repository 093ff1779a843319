"""Signed notes and their Ed25519 keys, in the c2sp.org/signed-note format."""

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from vfr.core.encoding import decode_base64, encode_base64
from vfr.core.errors import InputError
from vfr.core.keys import ED25519, KEY_NAME_PATTERN, compute_key_id, parse_key_line
from vfr.files.text import StrPath, read_text

_PRIVATE_KEY_PREFIX = "PRIVATE+KEY+"
_KEY_PATTERN = re.compile(
    rf"({re.escape(_PRIVATE_KEY_PREFIX)})?({KEY_NAME_PATTERN})\+[0-9a-f]{{8}}\+([A-Za-z0-9+/]{{44}})"
)
_SIGNATURE_PATTERN = re.compile(rf"— ({KEY_NAME_PATTERN}) ([A-Za-z0-9+/=]{{8,}})")
_MAX_FILE_BYTES = 2**20


class Note(NamedTuple):
    """A text with its signatures."""

    text: str
    signatures: tuple[tuple[str, bytes], ...]
    """Each signer's name, and its key's id followed by the signature."""

    @classmethod
    def from_text(cls, note: str, path: StrPath) -> Self:
        """Parse the text `note`, which was read from `path`. Raises InputError."""
        text, _, signature_block = note.rpartition("\n\n")
        matches = [_SIGNATURE_PATTERN.fullmatch(line) for line in signature_block.split("\n")]
        if not (text and all(matches)) or re.search(r"[\x00-\x09\x0b-\x1f]", text):
            raise InputError("is not a signed note, such as `vfr checkpoint` prints", str(path))
        try:
            return cls(f"{text}\n", tuple((match[1], decode_base64(match[2])) for match in matches if match))
        except ValueError as error:
            raise InputError(f"has a signature that {error}", str(path)) from None

    def __str__(self) -> str:
        return f"{self.text}\n" + "".join(
            f"— {name} {encode_base64(signature)}\n" for name, signature in self.signatures
        )


class PublicKey(NamedTuple):
    """A named Ed25519 key that verifies notes."""

    name: str
    key: bytes

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read the public key file `path`. Raises InputError if it is invalid."""
        name, key, text = _read_key(path, is_private=False)
        return _require_round_trip(cls(name, key), text, path)

    @property
    def id(self) -> bytes:
        """The four bytes that identify this key in a signature."""
        return compute_key_id(self.name, self.key)

    def find_error(self, note: Note) -> str | None:
        """Return an error message unless this key signed `note`. Other keys' signatures are ignored."""
        label = f"{self.name}+{self.id.hex()}"
        signatures = {
            tagged_signature[4:]
            for name, tagged_signature in note.signatures
            if (name, tagged_signature[:4]) == (self.name, self.id)
        }
        if any(
            parse_key_line(str(self)).find_error(note.text.encode(), signature) for signature in signatures
        ):
            return f"signature verification failed for key {label}: the text or the signature was modified"
        return None if signatures else f"it has no signature by {label}: it was signed with another key"

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{encode_base64(ED25519 + self.key)}"


@dataclass(frozen=True)
class PrivateKey:
    """A named Ed25519 key that signs notes."""

    name: str
    seed: bytes = field(default_factory=lambda: os.urandom(32), repr=False)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read the private key file `path`. Raises InputError if it is invalid."""
        name, seed, text = _read_key(path, is_private=True)
        return _require_round_trip(cls(name, seed), text, path)

    @property
    def public(self) -> PublicKey:
        """The public key that verifies this key's signatures."""
        return PublicKey(self.name, self._load_key().public_key().public_bytes_raw())

    def sign_note(self, text: str) -> Note:
        """Return `text` as a note with this key's signature."""
        return Note(text, ((self.name, self.public.id + self.sign_bytes(text.encode())),))

    def sign_bytes(self, data: bytes) -> bytes:
        """Return the raw Ed25519 signature of `data`."""
        return self._load_key().sign(data)

    def _load_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.seed)

    def __str__(self) -> str:
        return f"{_PRIVATE_KEY_PREFIX}{self.name}+{self.public.id.hex()}+{encode_base64(ED25519 + self.seed)}"


def read_note_file(path: StrPath) -> str:
    """Read a note or key file. Neither format has carriage returns, so CRLF from git is converted to LF."""
    return read_text(path, _MAX_FILE_BYTES).replace("\r\n", "\n").strip()


def _read_key(path: StrPath, *, is_private: bool) -> tuple[str, bytes, str]:
    match = _KEY_PATTERN.fullmatch(read_note_file(path))
    if not match or bool(match[1]) != is_private:
        key_type, suffix = ("private", "key") if is_private else ("public", "pub")
        raise InputError(
            f"is not a {key_type} key: give the .{suffix} file that `vfr keygen` wrote", str(path)
        )
    return match[2], decode_base64(match[3])[1:], match[0]


def _require_round_trip[K: PublicKey | PrivateKey](key: K, text: str, path: StrPath) -> K:
    if str(key) != text:
        raise InputError("is damaged, or is not an Ed25519 key: its id does not match the key", str(path))
    return key
