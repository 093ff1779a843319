"""Findings from the replies to calls. An unusable reply has no text, and so is an invalid finding."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from vfr.evaluators.calls import (
    OracleCall,
    ReplyParser,
    UnusableReplyError,
)
from vfr.evaluators.findings.input import SeatFinding


def iter_seat_findings(calls: Sequence[OracleCall], reply_parser: ReplyParser) -> Iterator[SeatFinding]:
    """Yield each call's unparsed finding."""
    for call, family in zip(calls, reply_parser.resolve_families(calls), strict=True):
        text = None
        with suppress(UnusableReplyError):
            text = reply_parser.read_text(call)
        prompt = f"{call.prompt}@{call.prompt_version}"  # two prompts may each have a version 1
        yield SeatFinding(seat=call.seat, family=family, prompt_version=prompt, text=text)
