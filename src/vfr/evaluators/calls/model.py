"""One call to one seat, and the base classes for the inputs and results that cite calls."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from vfr.core.causes import Cause
from vfr.core.model import MaskFunction, Model, Name, Term, Text, Time, mask_fields
from vfr.evaluators.base import Extraction, Payload, Reading, Result

MAX_CALLS = 20_000
Task = Literal["fact", "stance", "action", "finding", "advice"]


def _validate_status_code(text: str) -> str:
    if not re.fullmatch("[1-9][0-9][0-9]", text):
        raise ValueError("must be an HTTP status code")
    return text


class Oracle(Model):
    """The endpoint that a call was sent to."""

    rdf_class = "Oracle"

    url: Annotated[Name, Term("rdfs:label", evidence=True)]


class OracleCall(Model):
    """A chat completion. `request` and `response` are the two HTTP bodies."""

    rdf_class = "OracleCall"

    seat: Annotated[Name, Term("askedSeat")]
    family: Annotated[Name, Term("askedFamily")]
    model: Annotated[Name, Term("askedModel")]
    task: Annotated[Task, Term("task")]
    fact: Annotated[Name | None, Term("askedFact", evidence=True)] = None
    prompt: Annotated[Name, Term("promptId")]
    prompt_version: Annotated[Name, Term("versionOfPrompt")]
    service: Annotated[Oracle, Term("service")]
    request: Annotated[Payload, Term("requestPayload", evidence=True)]
    status: Annotated[Annotated[Text, AfterValidator(_validate_status_code)] | None, Term("responseCode")] = (
        None
    )
    response: Annotated[Payload | None, Term("responsePayload", evidence=True)] = None
    finish_reason: Annotated[Text | None, Term("finishReason", evidence=True)] = None
    error: Annotated[Name | None, Term("error", evidence=True)] = None
    attempts: Annotated[int, Field(ge=1), Term("attempts")] = 1
    started: Annotated[Time | None, Term("prov:startedAtTime")] = None
    ended: Annotated[Time | None, Term("prov:endedAtTime")] = None

    @property
    def succeeded(self) -> bool:
        """Whether the HTTP status is 2xx. The reply may still be unusable."""
        return self.status is not None and self.status.startswith("2")

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Mask the URL and any error. Verification needs the case and the reply unmodified."""
        call = mask_fields(self, mask, "error", *(() if self.succeeded else ("response",)))
        service = mask_fields(self.service, mask, "url")
        return call if service is self.service else call.model_copy(update={"service": service})

    def as_json(self) -> dict[str, Any]:
        """Return the call in the JSON format of a run file."""
        # The journal's keys are digests of this object, so the member order is fixed too.
        members = {
            "seat": self.seat,
            "family": self.family,
            "model": self.model,
            "task": self.task,
            "fact": self.fact,
            "prompt": self.prompt,
            "prompt_version": self.prompt_version,
            "service": {"url": self.service.url},
            "request": self.request,
            "status": self.status,
            "response": self.response,
            "finish_reason": self.finish_reason,
            "error": self.error,
            "attempts": self.attempts,
            "started": self.started and self.started.isoformat(),
            "ended": self.ended and self.ended.isoformat(),
        }
        return {key: value for key, value in members.items() if value is not None}


class ReplyExtraction(Extraction):
    """The input that is extracted from the replies to a panel's calls."""

    unusable_replies: Annotated[tuple[Cause, ...], Term("unusableReply")] = ()


class PanelReading(Reading):
    """An input that may cite the calls that it came from. If it cites any, it must cite them all."""

    extraction = ReplyExtraction

    calls: Annotated[tuple[OracleCall, ...], Term("citedCall", key="calls"), Field(max_length=MAX_CALLS)] = ()

    @property
    def times(self) -> list[datetime]:
        """The recorded timestamps of the reading's calls."""
        return super().times + [time for call in self.calls for time in (call.started, call.ended) if time]

    def with_masked_credentials(self, mask: MaskFunction) -> Self:
        """Also mask the model calls."""
        masked_reading = super().with_masked_credentials(mask)
        calls = tuple(call.with_masked_credentials(mask) for call in self.calls)
        return masked_reading if calls == self.calls else masked_reading.model_copy(update={"calls": calls})


class PanelReadingResult(Result):
    """The result of an input that may cite calls."""

    unusable_replies: Annotated[tuple[Cause, ...], Term("unusableReply")] = ()

    def explain(self) -> Iterator[str]:
        """Yield the cause of each unusable reply, then the inherited lines."""
        yield from sorted(self.unusable_replies)
        yield from super().explain()
