"""Distinguish URLs from paths, so that a URL is never used as a directory or printed with its password."""

import os
import re

from vfr.core.errors import InputError

# Also matches a prefix (jdbc:postgresql://), the single slash that Path leaves, and libpq keywords.
_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.:-]+:/|(?:.*\s)?(?:password|dbname)\s*=")
# A message may truncate the URL before its @, so a colon without a port also indicates a password.
_URL_WITH_CREDENTIALS = re.compile(r"(postgres(?:ql)?:/)(?:[^\s@?]{0,2000}[@?]|/[\w.%-]*:(?!\d+[/,]))\S*")


def is_url(location: str | os.PathLike[str]) -> bool:
    """Return whether `location` is a URL or a connection string, which may contain a password."""
    return bool(_URL.match(os.fspath(location)))


def require_path(location: str | os.PathLike[str]) -> None:
    """Raise InputError if `location` is a URL. The message omits it, since it may contain a password."""
    if is_url(location):
        raise InputError("a URL is not supported here: expected a local path")


def redact_url_passwords(message: str) -> str:
    """Truncate each database URL in `message` that has a user or options, which may include a password."""
    return _URL_WITH_CREDENTIALS.sub(r"\1/...", message)
