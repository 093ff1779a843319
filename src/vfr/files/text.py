"""Bytes and text from a path, or from standard input for `-`."""

import io
import os
import sys
from typing import BinaryIO

import webencodings

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.files.urls import require_path

StrPath = str | os.PathLike[str]


def read_bytes(path: StrPath, limit: int = limits.MAX_DOCUMENT_BYTES) -> bytes:
    """Read a whole file. Raises InputError if it cannot be read, or is over `limit` bytes."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > limit else file.read() if size else _read_stream(file, limit)
    except OSError as error:
        require_path(path)
        raise InputError(error.strerror or str(error), str(path)) from None
    if max(size, len(data)) > limit:
        raise InputError(f"is over the limit of {limit // 2**20} MiB", str(path))
    return data


def _read_stream(pipe: BinaryIO, limit: int) -> bytes:
    # `read(limit)` would allocate `limit` bytes even for a small input.
    data = io.BytesIO()
    while data.tell() <= limit and (chunk := pipe.read(2**20)):
        data.write(chunk)
    return data.getvalue()


def decode_text(data: bytes, file: str | None) -> str:
    """Decode `data` as UTF-8, or as UTF-16 if it has that byte-order mark. Raises InputError."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("is a workbook or an archive, not text: save it as CSV UTF-8", file)
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("is not UTF-8 text: save it as UTF-8", file, f"line {line}") from None
    return text


def read_text(path: StrPath, limit: int = limits.MAX_DOCUMENT_BYTES) -> str:
    """Read a whole text file. Raises InputError."""
    return decode_text(read_bytes(path, limit), str(path))
