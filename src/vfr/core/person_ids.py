"""Normalize person ids, to detect two ids that identify one person."""

import re
from functools import lru_cache
lazy import unicodedata

INVISIBLE_CHARACTERS = (
    r"[\s\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    r"\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0]"
)
"""A pattern that matches one character without a visible glyph."""
_ACCENT_OR_INVISIBLE_PATTERN = re.compile(rf"[\u0300-\u036f]|{INVISIBLE_CHARACTERS}")


@lru_cache(maxsize=4096)
def normalize_person_id(id: str) -> str:
    """Return the canonical form of `id`: case-folded, without accents, whitespace or punctuation."""
    normalized = _ACCENT_OR_INVISIBLE_PATTERN.sub(
        "", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", id).casefold())
    )
    return "".join([character for character in normalized if unicodedata.category(character)[0] in "LMNS"])
