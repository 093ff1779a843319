"""The HTTP client for one endpoint: its headers, proxy, CA certificates and response size limit."""

import ipaddress
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from vfr.core.errors import InputError, VfrError
from vfr.panel.model import Endpoint

MAX_RESPONSE_BYTES = 2**20
_ALLOWED_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent"}


class ResponseTooLargeError(openai.OpenAIError):
    """A response body exceeds `MAX_RESPONSE_BYTES`."""

    def __init__(self, status: int) -> None:
        self.status = status


def build_openai_client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    """Build a client that never retries. Raises VfrError if the proxy or certificate settings are bad."""
    auth_headers, ssl_context = _build_auth_headers(endpoint), _create_ssl_context(endpoint.url)
    url, _, query = endpoint.url.partition("?")

    async def filter_headers(request: httpx2.Request) -> None:
        """By default, the client sends OPENAI_ORG_ID and similar values to any server."""
        for name in set(request.headers) - _ALLOWED_HEADERS:
            del request.headers[name]
        request.headers.update({"accept-encoding": "identity", **auth_headers})

    try:
        http_client = httpx2.AsyncClient(
            verify=ssl_context,
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
            follow_redirects=False,
            # Bypass the proxy, which would connect to its own loopback interface.
            transport=httpx2.AsyncHTTPTransport(verify=ssl_context) if _is_loopback(url) else None,
            event_hooks={"request": [filter_headers], "response": [_apply_size_limit]},
        )
    except ImportError:
        raise VfrError("a SOCKS proxy needs socksio: reinstall vfr with the extra `ask`") from None
    except ValueError, httpx2.InvalidURL:  # not quoted, as a proxy's URL may hold a password
        raise InputError(
            "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http, https, socks5 or socks5h URL"
        ) from None
    # Always pass a key and a URL, or the client falls back to OPENAI_API_KEY and OPENAI_BASE_URL.
    return openai.AsyncOpenAI(
        api_key="unused",
        base_url=url,
        default_query=dict(parse_qsl(query)),
        max_retries=0,
        timeout=None,
        http_client=http_client,
    )


def _build_auth_headers(endpoint: Endpoint) -> dict[str, str]:
    if not (key := endpoint.key):
        return {}
    # Azure's versioned API expects a resource key in the api-key header. An Entra token is a JWT.
    is_azure_key = "?api-version=" in endpoint.url and not key.startswith("eyJ")
    return {"api-key": key} if is_azure_key else {"authorization": f"Bearer {key}"}


def _create_ssl_context(url: str) -> ssl.SSLContext:
    if urlsplit(url).scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # has no CA certificates, so it reads no file
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        reason = "it contains no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        file = os.environ.get("SSL_CERT_FILE")
        raise InputError(f"SSL_CERT_FILE cannot be used as a CA file: {reason}", file) from None


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, status: int) -> None:
        self._stream, self._status = stream, status

    async def __aiter__(self) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in self._stream:
            byte_count += len(chunk)
            if byte_count > MAX_RESPONSE_BYTES:
                raise ResponseTooLargeError(self._status)
            yield chunk

    async def aclose(self) -> None:
        """Close the underlying stream."""
        await self._stream.aclose()


async def _apply_size_limit(response: httpx2.Response) -> None:
    # Compression was not requested, and a small compressed body could expand to any size.
    response.headers.pop("content-encoding", None)
    response.stream = _LimitedStream(response.stream, response.status_code)
