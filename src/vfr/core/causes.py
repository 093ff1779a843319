"""Causes: the reasons why a reading is unknown, a reply is unusable or a finding is invalid.

A Track stores a cause as a vocabulary term with arguments. Its message is only displayed, so it can change.
"""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic_core import core_schema

from vfr.core.text import format_omitted_count

_KINDS: dict[str, CauseKind] = {}


class Cause(str):
    """A cause, whose string value is its formatted message."""

    term: str
    arguments: Mapping[str, Any]
    """The values that the Track stores. They contain no erasable text."""
    quotes: Mapping[str, Any]
    """Values from the evidence that appear in the message. They are recomputed, and not stored."""

    def __new__(
        cls, wording: str, term: str, arguments: Mapping[str, Any], quotes: Mapping[str, Any] | None = None
    ) -> Self:
        """Create a cause that displays as `wording`, and is stored as `term` with `arguments`."""
        cause = super().__new__(cls, wording)
        cause.term, cause.arguments, cause.quotes = term, arguments, quotes or {}
        return cause

    def __reduce__(self) -> tuple[Any, ...]:
        return Cause, (str(self), self.term, self.arguments, self.quotes)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema.is_instance_schema(cls)


class CauseKind:
    """A factory of causes with one `term`. In the template `wording`, `{name}` is an argument's placeholder.

    The optional values `names`, `more` (the count of omitted names) and `detail` are appended to the message.
    """

    def __init__(self, term: str, wording: str) -> None:
        self.term, self.wording = term, wording
        _KINDS[term] = self

    def __call__(self, quotes: Mapping[str, Any] | None = None, /, **arguments: Any) -> Cause:
        """Create a `Cause` from the stored `arguments` and the unstored `quotes`."""
        values = {**(quotes or {}), **arguments}
        names = ", ".join(map(json.dumps, values.get("names", ())))
        omitted_suffix = f" {format_omitted_count(values['more'])}" if values.get("more") else ""
        parts = self.wording.format_map(arguments), names and names + omitted_suffix, values.get("detail")
        return Cause(": ".join(filter(None, parts)), self.term, arguments, quotes)


def build_recorded_cause(term: str, arguments: Any) -> Cause:
    """Rebuild a cause that a Track stores. Raises ValueError if `term` or `arguments` is unknown."""
    try:
        return _KINDS[term](**arguments)
    except KeyError, TypeError, ValueError:
        raise ValueError("is not a known cause term with valid arguments") from None
