"""A reviewer's signature."""

from typing import Annotated

from pydantic import AfterValidator, Field

from vfr.core.keys import ClientData, KeyLine, parse_key_line
from vfr.core.model import Model, Name, Term
lazy from vfr.core.encoding import decode_base64

_MAX_BASE64_LENGTH = 4_096


def _validate_base64(text: str) -> str:
    if len(text) > _MAX_BASE64_LENGTH:
        raise ValueError(f"is over {_MAX_BASE64_LENGTH:,} characters long")
    decode_base64(text)
    return text


_Base64 = Annotated[Name, AfterValidator(_validate_base64)]


class Signature(Model):
    """A signature on a review's statement, made with a key from `vfr keygen` or with a passkey.

    Attributes:
        key: The signer's public key line.
        value: The signature, in base64.
        authenticator_data: A passkey's WebAuthn authenticator data, in base64. Otherwise None.
        client_data: A passkey's WebAuthn client data JSON, in base64. Otherwise None.
        rationale: The commitment to the rationale, which survives an erasure. The ledger sets it.
        origin: The web origin on which a passkey signed, or None.
    """

    rdf_class = "Signature"

    key: Annotated[KeyLine, Term("signingKey")]
    value: Annotated[_Base64, Term("signatureValue")]
    authenticator_data: Annotated[_Base64 | None, Term("authenticatorData")] = None
    client_data: Annotated[_Base64 | None, Term("clientData")] = None
    rationale: Annotated[str | None, Field(pattern="^[0-9a-f]{64}$"), Term("rationaleCommitment")] = None

    @property
    def key_material(self) -> bytes:
        """The public key bytes, which do not depend on the key's name."""
        return parse_key_line(self.key).key_material

    @property
    def origin(self) -> str | None:
        """The web origin on which a passkey signed, or None if there is no readable client data."""
        try:
            return ClientData.parse(decode_base64(self.client_data or "")).origin
        except ValueError:
            return None

    def find_error(self, statement: bytes) -> str | None:
        """Return an error message, or None if this is a valid signature by `key` on `statement`."""
        parts = self.value, self.authenticator_data, self.client_data
        return parse_key_line(self.key).find_error(statement, *(decode_base64(part or "") for part in parts))
