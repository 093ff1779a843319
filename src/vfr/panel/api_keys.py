"""Detect API keys in text, in the encodings in which a server might echo them."""

import base64
import html
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

_FRAGMENT_LENGTH, _FRAGMENT_STRIDE = 16, 4  # detects any 19 consecutive alphanumeric characters
_MAX_ESCAPE_DEPTH = 4
_ESCAPE = re.compile(r"\\(?:u00|x)([0-9a-fA-F]{2})|\\[nrt]")
_PUNCTUATION = re.compile("[^a-z0-9]+")


class ApiKeyScanner:
    """Detects a panel's keys. Matching text is withheld entirely, since redaction could miss an encoding."""

    def __init__(self, keys: Iterable[str]) -> None:
        variants = [
            _normalize_text(variant) for key in set(keys) for variant in (key, *_encode_base64_variants(key))
        ]
        self._fragments = {
            variant[start : start + _FRAGMENT_LENGTH]
            for variant in variants
            for start in range(0, max(len(variant) - _FRAGMENT_LENGTH, 0) + 1, _FRAGMENT_STRIDE)
        }

    def contains_key(self, text: str) -> bool:
        """Return whether `text` contains a key, or a long fragment of one."""
        for _ in range(_MAX_ESCAPE_DEPTH if self._fragments else 0):
            normalized_text = _normalize_text(text)
            if any(fragment in normalized_text for fragment in self._fragments):
                return True
            escaped_text, text = text, _decode_escapes(text)
            if text == escaped_text:
                break
        return False

    @contextmanager
    def filter_logs(self) -> Iterator[None]:
        """Drop log records that contain a key. At debug level, the HTTP libraries log response headers."""

        def is_safe_record(record: logging.LogRecord) -> bool:
            return not self.contains_key(logging.Formatter().format(record))

        logger_names = [
            name for name in list(logging.root.manager.loggerDict) if name.startswith(("openai", "http"))
        ]
        for name in logger_names:
            logging.getLogger(name).addFilter(is_safe_record)
        try:
            yield
        finally:
            for name in logger_names:
                logging.getLogger(name).removeFilter(is_safe_record)


def _normalize_text(text: str) -> str:
    return _PUNCTUATION.sub("", text.lower())


def _decode_escapes(text: str) -> str:
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    # int() raises on thousands of digits, and no valid character reference is that long.
    return unquote(html.unescape(re.sub("&#[0-9]{100,}", "", text)))


def _encode_base64_variants(key: str) -> list[str]:
    """Encode `key` at each alignment, without the last block, which depends on the following text."""
    variants = (base64.b64encode(key[offset:].encode()).decode()[:-4] for offset in range(3))
    # A short variant would match by chance.
    return [variant for variant in variants if len(variant) >= _FRAGMENT_LENGTH]
