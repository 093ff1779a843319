"""Base64 that a lenient decoder accepts."""


def set_padding_bit(text):
    """Return a non-canonical encoding of the same bytes as `text`, which must end in base64 padding."""
    data = text.rstrip("=")
    assert data != text
    return data[:-1] + chr(ord(data[-1]) + 1) + text[len(data) :]
