"""Send calls, with a timeout per attempt, retries, and fallbacks for rejected parameters."""

import asyncio
import json
import logging
import random
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import httpx2
import openai

from vfr.evaluators.calls import OracleCall, Task, get_finish_reason
from vfr.panel.api_keys import ApiKeyScanner
from vfr.panel.failures import ServerFailure, parse_server_failure
from vfr.panel.fallbacks import ALTERNATE_PARAMETER_NAMES, find_rejected_parameter, remove_parameters
from vfr.panel.journal import SentCall
from vfr.panel.model import Endpoint, Panel
from vfr.panel.transport import MAX_RESPONSE_BYTES, ResponseTooLargeError, build_openai_client

logger = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    status: int | None = None
    response: str | None = None
    error: str | None = None
    failure: ServerFailure | None = None
    is_transient: bool = False
    requested_delay: float = 0


class PanelClient:
    """Open connections to a panel's seats."""

    def __init__(self, panel: Panel, keys: ApiKeyScanner, clients: Mapping[str, openai.AsyncOpenAI]) -> None:
        self._panel, self._keys, self._clients = panel, keys, clients
        self._semaphore = asyncio.Semaphore(panel.concurrency)
        self._retry_deadlines: dict[tuple[str, str], float] = defaultdict(float)
        """The earliest time for the next request, by URL and model: a rate limit applies to all calls."""
        self._rejected_parameters: dict[tuple[str, Task], set[str]] = defaultdict(set)
        """The parameters that a seat rejected, and then answered without."""

    async def send_call(self, planned_call: OracleCall) -> SentCall:
        """Send a call. A server or network error becomes the call's status or error, and is not raised."""
        async with self._semaphore:
            started = datetime.now(UTC)
            call, last_attempt, attempt_count = await self._send_with_retries(planned_call)
        is_complete = (
            last_attempt.status is not None and last_attempt.status // 100 == 2 and not last_attempt.failure
        )
        if any(self._keys.contains_key(text) for text in (last_attempt.response, last_attempt.error) if text):
            last_attempt = _Attempt(
                last_attempt.status, error="the response held an API key, and is withheld"
            )
        call = call.replace(
            status=last_attempt.status,
            response=last_attempt.response,
            finish_reason=get_finish_reason(last_attempt.response),
            error=last_attempt.error,
            attempts=attempt_count,
            started=started,
            ended=datetime.now(UTC),
        )
        logger.debug("seat %r: status %s after %d attempts", call.seat, call.status, attempt_count)
        return SentCall(call, is_complete)

    async def _send_with_retries(self, planned_call: OracleCall) -> tuple[OracleCall, _Attempt, int]:
        model_key, max_wait = (planned_call.service.url, planned_call.model), float(self._panel.max_wait)
        rejected_parameters = set(self._rejected_parameters[planned_call.seat, planned_call.task])
        attempt_count = retry_count = 0
        while True:
            while (delay := self._retry_deadlines[model_key] - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            call = remove_parameters(planned_call, rejected_parameters)
            last_attempt = await self._send_attempt(call)
            attempt_count += 1
            if last_attempt.failure and (
                name := find_rejected_parameter(planned_call, rejected_parameters, last_attempt.failure)
            ):
                rejected_parameters.add(name)
                continue
            if not last_attempt.is_transient or last_attempt.requested_delay > max_wait:
                break
            self._retry_deadlines[model_key] = max(
                self._retry_deadlines[model_key], time.monotonic() + last_attempt.requested_delay
            )
            if retry_count == self._panel.retries:
                break
            # Back off even if the server requests no delay, or all retries would be used up at once.
            backoff = min(max_wait, 2**retry_count * random.uniform(0.5, 1))
            retry_count += 1
            logger.info("seat %r: retry %d after status %s", call.seat, retry_count, last_attempt.status)
            await asyncio.sleep(backoff)
        if last_attempt.status and not last_attempt.failure:
            self._cache_rejected_parameters(planned_call, rejected_parameters)
        return call, last_attempt, attempt_count

    def _cache_rejected_parameters(self, call: OracleCall, rejected_parameters: set[str]) -> None:
        cached_parameters = self._rejected_parameters[call.seat, call.task]
        for name in sorted(rejected_parameters - cached_parameters):
            alternate_name = ALTERNATE_PARAMETER_NAMES.get(name)
            fallback = f"using {alternate_name} instead" if alternate_name else "omitting it"
            logger.warning("Seat %r rejects the parameter %s: %s.", call.seat, name, fallback)
        cached_parameters |= rejected_parameters

    async def _send_attempt(self, call: OracleCall) -> _Attempt:
        try:
            async with asyncio.timeout(float(self._panel.timeout)):
                response = await self._clients[call.seat].post(
                    "/chat/completions", body=json.loads(call.request), cast_to=httpx2.Response
                )
        except openai.APIStatusError as error:
            response = error.response
        except TimeoutError:
            # The model may have run, so a retry could be billed twice.
            return _Attempt(error=f"timed out after {self._panel.timeout} s")
        except ResponseTooLargeError as error:
            return _Attempt(error.status, error=f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
        except openai.APIConnectionError as error:
            return _describe_connection_error(error.__cause__ or error)
        return _parse_response(response)


def _parse_response(response: httpx2.Response) -> _Attempt:
    try:
        attempt = _Attempt(response.status_code, response.content.decode())
    except UnicodeDecodeError:
        attempt = _Attempt(response.status_code, error="the response is not UTF-8 text")
    if not (failure := parse_server_failure(response.status_code, response.content.decode(errors="replace"))):
        return attempt
    delay = failure.get_retry_delay(response.headers)
    return attempt._replace(failure=failure, is_transient=failure.is_transient, requested_delay=delay)


def _describe_connection_error(error: BaseException) -> _Attempt:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        reason = cause.verify_message.rstrip(".")
        return _Attempt(
            error=f"the server's certificate is not trusted ({reason}): SSL_CERT_FILE names a private CA"
        )
    message = f"the connection failed: {type(error).__name__} {ascii(str(error))[1:-1][:200]}"
    return _Attempt(error=message.strip(), is_transient=True)


@asynccontextmanager
async def connect(
    panel: Panel, endpoints: Mapping[str, Endpoint], keys: ApiKeyScanner
) -> AsyncIterator[PanelClient]:
    """Open a client for each seat's endpoint. Raises VfrError for bad proxy or certificate settings."""
    async with AsyncExitStack() as stack:
        clients = {
            endpoint: await stack.enter_async_context(build_openai_client(endpoint))
            for endpoint in set(endpoints.values())
        }
        stack.enter_context(keys.filter_logs())
        yield PanelClient(panel, keys, {seat: clients[endpoint] for seat, endpoint in endpoints.items()})
