"""Validate and redact a `postgresql://` URL. No error message here includes any part of the URL."""

import re
from functools import lru_cache
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from vfr.core.errors import InputError

# With any other @, libpq would parse part of the password as the host or the database.
_UNAMBIGUOUS_URL_PATTERN = re.compile(r"\w+://(?:[^@/?]*@)?[^@]*")


@lru_cache(64)
def redact_url(url: str) -> str:
    """Return `url` with only its hosts, ports and database. Raises InputError if it is malformed."""
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except psycopg.Error, UnicodeError:
        raise _make_malformed_url_error() from None
    if "\0" in url or not (
        _UNAMBIGUOUS_URL_PATTERN.fullmatch(url) and re.fullmatch("[0-9,]*", options.get("port", ""))
    ):
        raise _make_malformed_url_error()
    hosts = (options.get("host") or options.get("hostaddr", "")).split(",")
    ports = options.get("port", "").split(",")
    servers = map(_format_server, hosts, ports * len(hosts) if len(ports) == 1 else ports, strict=False)
    return f"postgresql://{','.join(servers)}/{quote(options.get('dbname', ''), safe='')}"


def _format_server(host: str, port: str) -> str:
    return (f"[{host}]" if ":" in host else quote(host, safe="")) + (f":{port}" if port else "")


def _make_malformed_url_error() -> InputError:
    return InputError(
        "invalid ledger URL: expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with libpq's"
        " options. Every part is optional. Within a part, write @ as %40, / as %2F, ? as %3F and % as %25"
    )
