"""Masks credentials in text that is about to be recorded.

Escaped text, such as JSON inside JSON, is searched after each layer of escapes is decoded, and masked at its
original offsets.
"""

import base64
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate

from vfr.recording import credential_patterns as patterns

MASK = "***"
_MAX_LAYERS, _MAX_PASSES = 6, 5
_NAME_CUES = {suffix: re.compile(rf"""{suffix}(?:[\\"':=>%]| [=\\])""") for suffix in patterns.NAME_SUFFIXES}
_TOKEN_CUE = re.compile(r"[-_.][\w-]{16}", re.ASCII)
_ESCAPE = re.compile(rf"""(\\u[0-9a-fA-F]{{4}}|\\["'\\/nrt]|"{patterns.AT_STRING_END})""")
_UNESCAPED = frozendict({'"': "\0", r"\n": "\n", r"\r": "\r", r"\t": "\t"})

type _Span = tuple[int, ...]
"""The start and end of a credential and, if it is a number, those of a quote to put around the mask."""


def mask_credentials(text: str) -> str:
    """Replace each credential with `***`. Valid JSON stays valid, and the function is idempotent."""
    for _ in range(_MAX_PASSES):  # where credentials overlap, masking one can expose another
        masked = _replace_spans(text, spans) if (spans := _find_spans(text, _MAX_LAYERS)) else text
        if masked == text:
            break
        text = masked
    return text


def mask_field(name: str, value: str) -> str:
    """Mask the whole `value` if `name` is a credential's, and otherwise each credential in `value`."""
    is_secret = (
        value
        and name.lower().endswith(patterns.NAME_SUFFIXES)
        and _compile_pattern(patterns.SECRET_FIELD).match(f"{name}\0{value}", len(name))
    )
    return MASK if is_secret else mask_credentials(value)


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile on first use: most processes never need most patterns."""
    return re.compile(pattern, re.ASCII | re.DOTALL)


def _replace_spans(text: str, spans: list[_Span]) -> str:
    pieces: list[str] = []
    offset = 0
    for start, end, *quote_span in sorted(set(spans)):
        if start > offset or not pieces:
            quote = text[slice(*quote_span)] if quote_span else ""
            pieces += [text[offset:start], quote, MASK, quote]
        offset = max(offset, end)
    return "".join([*pieces, text[offset:]])


def _find_spans(text: str, layer_count: int) -> list[_Span]:
    if not (selected := _select_patterns(text)):
        return []
    spans = [span for pattern in selected for span in _search_pattern(pattern, text)]
    if not (layer_count and "\\" in text):
        return spans
    parts = _ESCAPE.split(text)
    escapes = parts[1::2]
    parts[1::2] = map(_decode_escape, escapes)
    inner_text = "".join(parts)
    if len(inner_text) == len(text) or not (inner_spans := _find_spans(inner_text, layer_count - 1)):
        return spans
    escape_ends = list(accumulate(map(len, parts)))[1::2]
    escape_lengths = [0, *accumulate(map(len, escapes))]

    def get_outer_offset(offset: int) -> int:
        escape_count = bisect_right(escape_ends, offset)
        return offset + escape_lengths[escape_count] - escape_count

    return spans + [
        (get_outer_offset(start), get_outer_offset(end), *(quote and map(get_outer_offset, quote)))
        for start, end, *quote in inner_spans
    ]


def _select_patterns(text: str) -> list[str]:
    lowered = text.lower()
    selected = [pattern for cue, pattern in patterns.FORMAT_PATTERNS.items() if cue in lowered]
    if _TOKEN_CUE.search(text):
        selected.append(patterns.PREFIXED_TOKEN)
    for suffix, cue in _NAME_CUES.items():
        if suffix in lowered and cue.search(lowered):
            return [*selected, *patterns.NAME_PATTERNS]
    return selected


def _search_pattern(pattern: str, text: str) -> Iterator[_Span]:
    for match in _compile_pattern(pattern).finditer(text):
        group = match.lastgroup or ""
        if group == "number":
            yield *match.span(group), *match.span("quote")
        elif group.startswith("strings"):
            for string in _compile_pattern(patterns.STRING_CONTENT).finditer(text, *match.span(group)):
                if string[index := string.lastindex or 0] not in ("", MASK):
                    yield string.span(index)
        elif match[group] not in ("", MASK) and (group != "base64" or _is_basic_credential(match[group])):
            yield match.span(group)


def _is_basic_credential(encoded: str) -> bool:
    """Return whether `encoded` is the base64 of `user:password`."""
    decoded = base64.b64decode(encoded[: len(encoded) // 4 * 4])
    return b":" in decoded and decoded.isascii()


@lru_cache(1024)
def _decode_escape(escape: str) -> str:
    return chr(int(escape[2:], 16)) if len(escape) > 2 else _UNESCAPED.get(escape, escape[-1])
