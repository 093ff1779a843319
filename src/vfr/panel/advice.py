"""Ask models for the defects of a ruleset before it is used. Advice does not affect any decision."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import Field

from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.core.model import Model, Name
from vfr.decision import CURRENT_RULES
from vfr.evaluators.calls import OracleCall, Question, collect_unusable_causes
from vfr.evaluators.calls.advice import Defect, collect_defects, read_defects
from vfr.files.documents import Document
from vfr.files.text import StrPath
from vfr.panel.caller import PanelCaller, run_blocking
from vfr.panel.journal import SentCall
from vfr.panel.model import Panel, PanelLike

type RulesLike = Mapping[str, Any] | StrPath
"""A case with one `ruleset`, a mapping with that key, the file of either, or a text file of rules."""


class _DefectJson(TypedDict):
    kind: str
    severity: str
    words: str
    problem: str
    fix: str
    seat: str
    words_found: bool


class AdviceJson(TypedDict):
    """The content of an advice file."""

    defects: list[_DefectJson]
    unusable_replies: list[str]
    calls: list[dict[str, Any]]


class Advice(Model):
    """The defects that a panel's seats found in a ruleset.

    Only the calls are stored, and the other attributes are derived from them.

    Attributes:
        calls: One call per seat, with its request and response.
        defects: The defects, most severe first. Each has `kind`, `severity`, `words`, `problem`, `fix`,
            `seat` and `words_found`.
        unusable_replies: One message per call with no usable reply. If there are any, `defects` may be
            incomplete.
    """

    calls: Annotated[tuple[OracleCall, ...], Field(min_length=1)]

    @property
    def defects(self) -> tuple[Defect, ...]:
        """The defects that the seats found, most severe first."""
        return collect_defects(self.calls, CURRENT_RULES.reply_parser)

    @property
    def unusable_replies(self) -> list[str]:
        """One message per call with no usable reply. If there are any, `defects` may be incomplete."""
        return sorted(collect_unusable_causes(self.calls, read_defects, CURRENT_RULES.reply_parser))

    def as_json(self) -> AdviceJson:
        """Return the defects and the calls as JSON data, which `load` reads."""
        return {
            "defects": [
                {
                    "kind": defect.kind,
                    "severity": defect.severity,
                    "words": defect.words,
                    "problem": defect.problem,
                    "fix": defect.fix,
                    "seat": defect.seat,
                    "words_found": defect.words_found,
                }
                for defect in self.defects
            ],
            "unusable_replies": self.unusable_replies,
            "calls": [call.as_json() for call in self.calls],
        }

    @classmethod
    def load(cls, advice: Advice | StrPath) -> Advice:
        """Read an advice file, or return an Advice unchanged. Raises InputError."""
        if isinstance(advice, Advice):
            return advice
        document = Document.read(advice)
        with document.locate_errors():
            data = document.load()
            return cls.parse({"calls": data["calls"]} if isinstance(data, dict) and "calls" in data else {})


class _Rules(Model):
    question: Name | None = None
    ruleset: Name
    artifact: Name | None = None


def advise(rules: RulesLike, *, panel: PanelLike, seats: Sequence[str] = ()) -> Advice:
    """Ask a panel's seats for the defects of a ruleset.

    Args:
        rules: A case with one `ruleset`, a mapping with that key, the path of either, or the path of a text
            file of rules.
        panel: A `Panel`, its parsed content, or the path of its file.
        seats: The names of the seats to ask. By default, all.

    Returns:
        The advice. A failed call is listed in its `unusable_replies`, and is not raised.

    Raises:
        InputError: The rules, the panel or a seat name is invalid, or an environment variable is not set.
        VfrError: The `ask` extra is not installed.
    """
    return run_blocking(partial(_send_calls, *_plan_calls(rules, panel, seats)))


async def advise_async(rules: RulesLike, *, panel: PanelLike, seats: Sequence[str] = ()) -> Advice:
    """Run `advise` without blocking the event loop.

    Args:
        rules: The ruleset, as for `advise`.
        panel: A `Panel`, its parsed content, or the path of its file.
        seats: The names of the seats to ask. By default, all.

    Returns:
        The advice.

    Raises:
        InputError: The rules, the panel or a seat name is invalid, or an environment variable is not set.
        VfrError: The `ask` extra is not installed.
    """
    caller, calls = await asyncio.to_thread(_plan_calls, rules, panel, seats)
    return await _send_calls(caller, calls)


async def _send_calls(caller: PanelCaller, calls: list[OracleCall]) -> Advice:
    def store_result(index: int, sent_call: SentCall) -> None:
        calls[index] = sent_call.call

    await caller.send_calls(tuple(calls), store_result)
    return Advice(calls=tuple(calls))


def _plan_calls(
    rules: RulesLike, panel: PanelLike, seats: Sequence[str]
) -> tuple[PanelCaller, list[OracleCall]]:
    panel = Panel.load(panel)
    seats_by_name = {seat.name: seat for seat in panel.seats}
    if unknown_names := [name for name in seats if name not in seats_by_name]:
        raise InputError(
            f"the panel has no seat {format_truncated(unknown_names[0])}; it has {', '.join(seats_by_name)}"
        )
    caller = PanelCaller(
        panel.replace(seats=[seats_by_name[name] for name in dict.fromkeys(seats or seats_by_name)])
    )
    calls = caller.plan_calls(Question("advice", _load_rules(rules).model_dump(exclude_none=True)))
    caller.reject_api_keys("".join(json.dumps(call.as_json()) for call in calls))
    return caller, calls


def _load_rules(rules: RulesLike) -> _Rules:
    if isinstance(rules, Mapping):
        return _extract_rules(rules)
    document = Document.read(rules)
    with document.locate_errors():
        if Path(rules).suffix.lower() in (".json", ".jsonl", ".yaml", ".yml"):
            return _extract_rules(document.load())
        lines = document.text.rstrip().splitlines()
        return _Rules.parse({"ruleset": "".join(f"{line.rstrip()}\n" for line in lines)})


def _extract_rules(data: object) -> _Rules:
    readings = data.get("readings") if isinstance(data, Mapping) else None
    entries = readings.values() if isinstance(readings, Mapping) else [data]
    ruleset_entries = [entry for entry in entries if isinstance(entry, Mapping) and "ruleset" in entry]
    if len(ruleset_entries) != 1:
        raise InvalidFieldError(f"must contain exactly one `ruleset`, but contains {len(ruleset_entries)}")
    return _Rules.parse({key: ruleset_entries[0].get(key) for key in _Rules.model_fields})
