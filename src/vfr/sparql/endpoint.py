"""A query to a triple store, by the SPARQL 1.1 Protocol."""

from base64 import b64encode
from collections import deque
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pyoxigraph import QueryResultsFormat, QuerySolutions, RdfFormat, parse, parse_query_results

from vfr.core.errors import VfrError

_ACCEPT_HEADER = "application/sparql-results+json, application/n-triples;q=0.9, text/turtle;q=0.8"


class _NoRedirectHandler(HTTPRedirectHandler):
    """Rejects redirects, so that a request is sent only to the URL that the user specified."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        """Return None, so that the redirect is not followed."""
        return


def query_endpoint(url: str, sparql: str) -> Any:
    """Send a query, and return solutions, a Boolean or a list of triples. Raises VfrError if that fails."""
    address = "the endpoint"
    try:
        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        if parts.scheme not in ("http", "https") or not host:
            raise ValueError("expected a URL that starts with http:// or https://")
        address = parts._replace(netloc=host).geturl()
        request = Request(address, urlencode({"query": sparql}).encode(), {"Accept": _ACCEPT_HEADER})
        if credentials:
            request.add_header("Authorization", f"Basic {b64encode(unquote(credentials).encode()).decode()}")
        with build_opener(_NoRedirectHandler).open(request) as response:
            return _parse_response(response.read(), response.headers.get_content_type())
    except HTTPError as error:
        detail = error.headers.get("Location") or error.read(300).decode(errors="replace").strip()
        raise VfrError(f"{address}: returned HTTP {error.code} {error.reason}: {detail}") from None
    except (OSError, HTTPException, ValueError, SyntaxError) as error:
        raise VfrError(f"{address}: {getattr(error, 'reason', error)}") from None


def _parse_response(body: bytes, media_type: str) -> Any:
    if media_type in ("application/n-triples", "text/turtle"):
        return [quad.triple for quad in parse(body, RdfFormat.TURTLE)]
    if syntax := QueryResultsFormat.from_media_type(media_type):
        results = parse_query_results(body, syntax)
        if isinstance(results, QuerySolutions):
            deque(results, 0)  # parsing is lazy, and a truncated response must fail here
        return parse_query_results(body, syntax)
    raise ValueError(f"returned {media_type}, not SPARQL results: expected the URL of a query endpoint")
