"""Standard base64 (RFC 4648, section 4), in which each byte string has exactly one encoding."""

import base64


def encode_base64(data: bytes) -> str:
    """Encode `data` as padded standard base64."""
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes:
    """Decode `text`, which must be what `encode_base64` returns for the result.

    Raises:
        ValueError: `text` has a character outside the alphabet, wrong padding or non-zero padding bits.
            The message does not quote `text`, which may be a private key.
    """
    try:
        return base64.b64decode(text, validate=True, canonical=True)
    except ValueError:
        raise ValueError("is not canonical standard base64") from None
