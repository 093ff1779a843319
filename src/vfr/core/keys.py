"""Parse a reviewer's public key from one line of text, and verify signatures with it.

| Line                             | Key                                                |
|----------------------------------|----------------------------------------------------|
| `NAME+ID+BASE64`                 | Ed25519, from `vfr keygen`                         |
| `webauthn:HOST+ALGORITHM+BASE64` | A passkey for that host, as a SubjectPublicKeyInfo |
"""

import hashlib
import json
import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Self
lazy import base64
lazy from urllib.parse import urlsplit

from pydantic import AfterValidator
lazy from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
lazy from cryptography.hazmat.primitives.hashes import SHA256
lazy from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from vfr.core.model import Name
lazy from vfr.core.encoding import decode_base64, encode_base64

KEY_NAME_PATTERN = r"[^\s+\x00-\x1f\ud800-\udfff]+"
ED25519 = b"\x01"
_KEYGEN_LINE_PATTERN = re.compile(rf"({KEY_NAME_PATTERN})\+([0-9a-f]{{8}})\+([A-Za-z0-9+/]{{44}})")
_PASSKEY_LINE_PATTERN = re.compile(
    r"webauthn:([a-z0-9.-]{1,253})\+(es256|eddsa|rs256)\+([A-Za-z0-9+/=]{1,1500})"
)
_PRESENT_AND_VERIFIED = 0b101
_BACKUP_ELIGIBLE, _BACKED_UP = 0b01000, 0b10000
_MIN_RSA_BITS = 2048
_STATEMENT_MISMATCH_MESSAGE = "is not for this run, reviewer, verdict, candidate and rationale"


class ClientData(NamedTuple):
    """The members of WebAuthn's clientDataJSON that a relying party must check."""

    type: str
    challenge: str
    origin: str
    is_cross_origin: bool

    @classmethod
    def parse(cls, client_data: bytes) -> Self:
        """Parse `client_data`.

        Raises:
            ValueError: It is not a UTF-8 JSON object with string members `type`, `challenge` and `origin`.
        """
        try:
            members = json.loads(client_data.decode("utf-8-sig"))
        except RecursionError:
            members = None
        match members:
            case {"type": str(ceremony_type), "challenge": str(challenge), "origin": str(origin)}:
                is_cross_origin = members.get("crossOrigin", False) is not False or "topOrigin" in members
                return cls(ceremony_type, challenge, origin, is_cross_origin)
        raise ValueError("the client data lacks its type, challenge or origin")


class ReviewerKey(NamedTuple):
    """A public key that verifies a reviewer's signatures."""

    key: Any
    algorithm: str
    host: str | None = None
    """For a passkey, WebAuthn's relying party id."""

    @property
    def key_material(self) -> bytes:
        """The key in DER, which is equal for all key lines that encode this key."""
        return bytes(self.key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))

    def find_error(
        self, statement: bytes, signature: bytes, authenticator_data: bytes = b"", client_data: bytes = b""
    ) -> str | None:
        """Return an error message, or None if `signature` is this key's valid signature on `statement`."""
        if self.host is None:
            if authenticator_data or client_data:
                return "has WebAuthn data, but its key is not a passkey"
        elif error_message := self._find_assertion_error(statement, authenticator_data, client_data):
            return error_message
        else:
            statement = authenticator_data + hashlib.sha256(client_data).digest()
        return None if self._is_valid_signature(statement, signature) else _STATEMENT_MISMATCH_MESSAGE

    def _find_assertion_error(
        self, statement: bytes, authenticator_data: bytes, client_data: bytes
    ) -> str | None:
        """Run the stateless steps of WebAuthn's "Verifying an Authentication Assertion".

        A key line has only the host, so `Roster` checks the exact origin.
        """
        try:
            client = ClientData.parse(client_data)
            hostname = urlsplit(client.origin).hostname
        except ValueError:
            return "has client data that cannot be read"
        digest = base64.urlsafe_b64encode(hashlib.sha256(statement).digest(), padded=False)
        if (client.type, client.challenge) != ("webauthn.get", digest.decode()):
            return _STATEMENT_MISMATCH_MESSAGE
        is_for_host = authenticator_data[:32] == hashlib.sha256(f"{self.host}".encode()).digest()
        if not (is_for_host and f".{hostname}".endswith(f".{self.host}")) or client.is_cross_origin:
            return f"was not made on a page of {self.host}"
        if len(authenticator_data) < 37 or ~authenticator_data[32] & _PRESENT_AND_VERIFIED:
            return "was made without the passkey verifying its user"
        if authenticator_data[32] & (_BACKUP_ELIGIBLE | _BACKED_UP) == _BACKED_UP:
            return "has the backup state flag set without the backup eligibility flag"
        return None

    def _is_valid_signature(self, data: bytes, signature: bytes) -> bool:
        verify_arguments = {
            "eddsa": (),
            "es256": (ec.ECDSA(SHA256()),),
            "rs256": (padding.PKCS1v15(), SHA256()),
        }
        try:
            self.key.verify(signature, data, *verify_arguments[self.algorithm])
        except InvalidSignature:
            return False
        return True


@lru_cache(maxsize=1024)
def parse_key_line(line: str) -> ReviewerKey:
    """Parse a public key `line`. Raises ValueError, which never quotes it, since it may be a private key."""
    if match := _KEYGEN_LINE_PATTERN.fullmatch(line):
        key = decode_base64(match[3])
        if key[:1] != ED25519 or compute_key_id(match[1], key[1:]).hex() != match[2]:
            raise ValueError("is a damaged key: its key id does not match its name and key bytes")
        return ReviewerKey(ed25519.Ed25519PublicKey.from_public_bytes(key[1:]), "eddsa")
    if match := _PASSKEY_LINE_PATTERN.fullmatch(line):
        passkey = _load_passkey(match[1], decode_base64(match[3]))
        if passkey.algorithm == match[2]:
            return passkey
    raise ValueError("is not a public key: expected a .pub file's line from `vfr keygen`, or a passkey line")


def _validate_key_line(line: str) -> str:
    parse_key_line(line := line.strip())
    return line


KeyLine = Annotated[Name, AfterValidator(_validate_key_line)]


def format_passkey_line(host: str, public_key: bytes) -> str:
    """Format the DER `public_key` as a key line. Raises ValueError unless it is ES256, EdDSA or RS256."""
    passkey = _load_passkey(host, public_key)
    return f"webauthn:{host}+{passkey.algorithm}+{encode_base64(passkey.key_material)}"


def compute_key_id(name: str, key: bytes) -> bytes:
    """Return the 4-byte id of an Ed25519 `key`, as c2sp.org/signed-note defines it."""
    return hashlib.sha256(f"{name}\n".encode() + ED25519 + key).digest()[:4]


def _load_passkey(host: str, der: bytes) -> ReviewerKey:
    try:
        key = load_der_public_key(der)
    except ValueError, UnsupportedAlgorithm:
        raise ValueError("is a damaged passkey") from None
    if isinstance(key, ed25519.Ed25519PublicKey):
        return ReviewerKey(key, "eddsa", host)
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
        return ReviewerKey(key, "es256", host)
    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _MIN_RSA_BITS:
        return ReviewerKey(key, "rs256", host)
    raise ValueError("is not a passkey for ES256, EdDSA or RS256")
