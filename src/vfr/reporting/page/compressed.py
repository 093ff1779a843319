"""Compress many similar texts with a shared zlib dictionary."""

import zlib
from functools import lru_cache
from typing import Any, NamedTuple

from vfr.core.interning import intern_value

_WINDOW_BYTES = 32 * 1024  # the size of zlib's sliding window


class CompressedText(NamedTuple):
    """A text, compressed with a preset dictionary that its group shares."""

    data: bytes
    dictionary: bytes

    @classmethod
    def from_text(cls, text: str, group_key: str) -> CompressedText:
        """Compress `text`. The first text of each `group_key` in a process becomes the dictionary."""
        data, slot = text.encode(), _get_dictionary_slot(group_key)
        if not slot:
            slot.append(data[:_WINDOW_BYTES])
        compressor = zlib.compressobj(3, zdict=slot[0])
        return cls(compressor.compress(data) + compressor.flush(), slot[0])

    def __str__(self) -> str:
        return zlib.decompressobj(zdict=self.dictionary).decompress(self.data).decode()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_text, tuple(self)


@lru_cache(maxsize=256)
def _get_dictionary_slot(group_key: str) -> list[bytes]:
    return []


def _restore_text(data: bytes, dictionary: bytes) -> CompressedText:
    """Intern `dictionary`, since each batch from a worker contains its own copy."""
    return CompressedText(data, intern_value(dictionary))
