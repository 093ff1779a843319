"""Read JSON files from a zip archive that may be corrupt or a zip bomb."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from functools import partial

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.files.documents import Document
from vfr.files.text import decode_text
from vfr.importers.logs import MAX_JSON_BYTES, LogPart

_MAX_UNCOMPRESSED_BYTES = 4 * 2**30
_MAX_MEMBERS = 2 * limits.MAX_CELLS
_MAX_JSON_VALUES = 10 * limits.MAX_CELLS
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)


class Archive:
    """An in-memory zip archive. Raises InputError if it is corrupt or exceeds a size limit."""

    def __init__(self, data: bytes) -> None:
        # zipfile loads the whole central directory, so count its entry signatures first.
        if data.count(b"PK\x01\x02") > _MAX_MEMBERS:
            raise InputError(f"contains more than the limit of {_MAX_MEMBERS:,} files")
        with _translate_zip_errors():
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        # A name can repeat, for example after a sample is retried. The last member wins.
        self.members = {member.filename: member for member in self._zip.infolist()}
        if sum(member.file_size for member in self.members.values()) > _MAX_UNCOMPRESSED_BYTES:
            raise InputError(f"exceeds the limit of {_MAX_UNCOMPRESSED_BYTES // 2**30} GiB when uncompressed")

    def parse_member[P: LogPart](self, name: str, model: type[P]) -> P:
        """Parse the member `name` as `model`. Raises InputError with `name` in its location."""
        try:
            return model.parse(Document(decode_text(self._read_bytes(name), name), name).parse_json())
        except InputError as error:
            raise error.with_parent_location(name) from None

    def _read_bytes(self, name: str) -> bytes:
        member = self.members[name]
        if member.file_size > MAX_JSON_BYTES:
            raise InputError(f"exceeds the limit of {MAX_JSON_BYTES // 2**20} MiB when uncompressed")
        if member.compress_type not in _COMPRESSION_METHODS:
            raise InputError("is compressed with neither Deflate nor Zstandard")
        with _translate_zip_errors(), self._zip.open(member) as file:
            # zipfile checks the declared size only between reads, so read in small chunks.
            data = b"".join(iter(partial(file.read, 4096), b""))
        # A small JSON value takes dozens of times its size in memory once parsed.
        if sum(map(data.count, (b",", b"[", b"{"))) > _MAX_JSON_VALUES:
            raise InputError(f"contains more than the limit of {_MAX_JSON_VALUES:,} JSON values")
        return data


@contextmanager
def _translate_zip_errors() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        ZstdError,
        EOFError,
        ValueError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise InputError(f"is a corrupt or truncated archive: {error}") from None
