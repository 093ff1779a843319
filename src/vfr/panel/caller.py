"""Plan and send a panel's calls, from sync or async code. Only this module loads the optional libraries."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from importlib.util import find_spec

lazy from anyio.from_thread import start_blocking_portal

from vfr.core.errors import InputError, VfrError
from vfr.core.progress import report_progress
from vfr.evaluators.calls import Oracle, OracleCall, Question, format_case_message
from vfr.panel.api_keys import ApiKeyScanner
from vfr.panel.fallbacks import serialize_request
from vfr.panel.journal import SentCall
from vfr.panel.model import Panel
from vfr.panel.schemas import build_response_format


class PanelCaller:
    """Sends calls to a panel. Raises InputError if an environment variable that it names is not set."""

    def __init__(self, panel: Panel) -> None:
        if not all(map(find_spec, ("anyio", "httpx2", "openai"))):
            raise VfrError("asking models needs the optional extra `ask`: install vfr with it")
        self.panel = panel
        self._endpoints = {seat.name: panel.get_endpoint(seat) for seat in panel.seats}
        self._keys = ApiKeyScanner(key for endpoint in self._endpoints.values() if (key := endpoint.key))

    def plan_calls(self, question: Question) -> list[OracleCall]:
        """Return an unsent call for each seat."""
        prompt = self.panel.get_prompt(question.task)
        messages = [
            {"role": "system", "content": prompt.message},
            {"role": "user", "content": format_case_message(question.case)},
        ]
        defaults = {"response_format": build_response_format(question.task)}
        calls = []
        for seat in self.panel.seats:
            parameters = (defaults | self.panel.parameters | seat.parameters).items()
            request = {"model": seat.model, "messages": messages} | {
                key: value for key, value in parameters if value is not None
            }
            call = OracleCall(
                seat=seat.name,
                family=seat.family,
                model=seat.model,
                task=question.task,
                fact=question.fact,
                prompt=prompt.id,
                prompt_version=prompt.version,
                service=Oracle(url=self._endpoints[seat.name].url),
                request=serialize_request(request),
            )
            calls.append(call)
        return calls

    def reject_api_keys(self, text: str) -> None:
        """Raise InputError if `text`, which will be recorded, contains one of the panel's API keys."""
        if self._keys.contains_key(text):
            raise InputError(
                "the case, the policy or the panel contains an API key, which would be recorded: "
                "remove it or, if the server needs no key, omit api_key_env"
            )

    async def send_calls(
        self,
        calls: Sequence[OracleCall],
        on_result: Callable[[int, SentCall], None],
    ) -> None:
        """Send `calls`, and call `on_result` with the index and the result of each as it finishes.

        Raises InputError if the environment's proxy or certificate settings cannot be used.
        """
        if not calls:
            return
        client = await asyncio.to_thread(import_module, "vfr.panel.client")
        finished_count = 0

        async def send_call(index: int) -> None:
            nonlocal finished_count
            on_result(index, await connection.send_call(calls[index]))
            finished_count += 1
            report_progress(finished_count, len(calls))

        try:
            async with (
                client.connect(self.panel, self._endpoints, self._keys) as connection,
                asyncio.TaskGroup() as group,
            ):
                for index in range(len(calls)):
                    group.create_task(send_call(index))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


def run_blocking[T](async_function: Callable[[], Awaitable[T]]) -> T:
    """Run `async_function` to completion in a new thread, since a notebook's thread already has a loop."""
    with start_blocking_portal() as portal:
        return portal.call(async_function)
