"""Web origins (scheme, host and port) on which passkeys can be used."""

import re

from vfr.core.errors import InputError

DEFAULT_URL = "http://localhost:8000"
_ORIGIN_PATTERN = re.compile(r"(https?)://((?:[a-z0-9_-]+\.)*[a-z][a-z0-9_-]*)(?::([1-9][0-9]{0,4}))?/?")


def as_origin(url: str) -> str:
    """Normalize `url` to its origin as browsers serialize it. Raises InputError if passkeys cannot use it."""
    match = _ORIGIN_PATTERN.fullmatch(url.strip().lower())
    if not match or int(match[3] or 0) > 65535:
        raise InputError(
            "passkeys need a public URL with a host name in ASCII, not an address, and no path",
            hint="give {url=https://review.example.org}",
        )
    scheme, host, port = match.groups()
    if scheme == "http" and host != "localhost":
        raise InputError("only localhost can be served without HTTPS", hint="start {url} with https://")
    is_default_port = port in (None, "443" if scheme == "https" else "80")
    return f"{scheme}://{host}" + ("" if is_default_port else f":{port}")


def get_default_origin(rp_id: str) -> str:
    """Return the origin of a service that runs on the host `rp_id` with the default scheme and port."""
    return DEFAULT_URL if rp_id == "localhost" else f"https://{rp_id}"
