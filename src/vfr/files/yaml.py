"""A strict YAML parser. Scalars that are not a Boolean, null or a decimal number stay strings.

Values are built directly from the parser's events, so that limits are enforced before memory is allocated.
"""

import re
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import yaml

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated

type _Path = tuple[str, ...]

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_VALUES = 5 * limits.MAX_CELLS
_MAX_LOCATED_LENGTH = 2**20  # parsing a longer text for a line number would delay its error by seconds
_KEYWORD_VALUES = frozendict({"true": True, "false": False, "null": None, "~": None, "": None})
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
# No leading zeros: 010 is eight to YAML 1.1, ten to YAML 1.2, and most likely an id.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def load_yaml(text: str, file: str | None) -> Any:
    """Parse one YAML document. Raises InputError with the location of the error."""
    try:
        return _Reader(text, file).read_document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f"line {mark.line + 1}, column {mark.column + 1}" if mark else None
        reason = " ".join(filter(None, (error.context, error.problem)))
        # YAML's own message does not name the character, and an editor does not show it.
        if mark and text[mark.index : mark.index + 1] == "\t":
            reason = "indent with spaces, not tabs"
        raise InputError(f"is not valid YAML: {reason}", file, location) from None
    except yaml.YAMLError as error:
        raise InputError(f"is not valid YAML: {str(error).splitlines()[0]}", file) from None


def find_line_number(text: str, path: Sequence[str | int]) -> int | None:
    """Return the line of `path` in YAML or JSON `text`. Keys of `path` that do not exist are skipped."""
    if len(text) > _MAX_LOCATED_LENGTH:
        return None
    reader = _Reader(text, None, {str(key) for key in path})
    try:
        reader.read_document()
    except yaml.YAMLError, InputError:
        return None
    matched_path: _Path = ()
    for key in map(str, path):
        matched_path = (*matched_path, key) if (*matched_path, key) in reader.line_numbers else matched_path
    return reader.line_numbers.get(matched_path)


class _AnchoredValue(NamedTuple):
    value: Any
    size: int
    height: int


class _Reader:
    def __init__(self, text: str, file: str | None, tracked_keys: Container[str] = ()) -> None:
        self.events: Iterator[Any] = yaml.parse(text, _LOADER)
        self.file, self.tracked_keys = file, tracked_keys
        self.line_numbers: dict[_Path, int] = {}
        """The line number of each path that consists of `tracked_keys`."""
        self.anchors: dict[str, _AnchoredValue] = {}
        self.size = self.aliased_size = self.max_depth = 0
        self.json_depth = 0
        """The number of enclosing keys named `json`. Under one, the values are an output document."""

    def read_document(self) -> Any:
        values: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if values:
                    raise self.make_error(
                        "has a second document: expected one, or JSON Lines for multiple runs", event
                    )
                self.line_numbers[()] = _get_line_number(event)
                values.append(self.read_value(event, 0, ()))
        return values[0] if values else None

    def read_value(self, event: Any, depth: int, path: _Path | None) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.resolve_alias(event, depth)
        if event.tag:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise self.make_error(
                f"the tag {format_truncated(tag)} is not supported: put text in quotes", event
            )
        start_size, outer_max_depth, self.max_depth = self.size, self.max_depth, depth
        if isinstance(event, yaml.ScalarEvent):
            self.add_size(1 + len(event.value) // 100, depth, event)
            value = self.parse_scalar(event)
        else:
            self.add_size(1, depth + 1, event)
            read_collection = (
                self.read_mapping if isinstance(event, yaml.MappingStartEvent) else self.read_sequence
            )
            value = read_collection(depth + 1, path)
        if event.anchor:
            self.anchors[event.anchor] = _AnchoredValue(value, self.size - start_size, self.max_depth - depth)
        self.max_depth = max(outer_max_depth, self.max_depth)
        return value

    def resolve_alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.make_error(
                f"the alias {format_truncated(event.anchor)} does not refer to a complete, earlier anchor",
                event,
            )
        value, size, height = self.anchors[event.anchor]
        self.aliased_size += size
        if self.aliased_size > limits.MAX_YAML_ALIASED_NODES:
            raise self.make_error(
                f"its aliases expand to over {limits.MAX_YAML_ALIASED_NODES:,} values", event
            )
        self.add_size(size, depth + height, event)
        return value

    def read_sequence(self, depth: int, path: _Path | None) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.read_value(event, depth, self.extend_path(path, len(items), event)))
        return items

    def read_mapping(self, depth: int, path: _Path | None) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        is_merge = False
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or key.tag:
                raise self.make_error("a key must be text", key)
            if key.value in mapping:
                raise self.make_error(f"the key {format_truncated(key.value)} appears twice", key)
            self.add_size(1 + len(key.value) // 100, depth, key)
            self.json_depth += key.value == "json"
            mapping[key.value] = self.read_value(
                next(self.events), depth, self.extend_path(path, key.value, key)
            )
            self.json_depth -= key.value == "json"
            is_merge |= key.value == "<<" and not key.style  # in quotes, it is an ordinary key
        merge_sources, defaults = mapping.pop("<<") if is_merge else [], {}
        for source in reversed(merge_sources) if isinstance(merge_sources, list) else [merge_sources]:
            if not isinstance(source, dict):
                raise self.make_error("`<<` must merge a mapping", key)
            defaults.update(source)
        return defaults | mapping if defaults else mapping

    def parse_scalar(self, event: Any) -> Any:
        text = event.value
        if event.style:  # quoted, or a block
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        if self.json_depth and _NUMBER.fullmatch(text) and not _JSON_NUMBER.fullmatch(text):
            reason = "is not a JSON number: put it in quotes if it is text, such as a phone number"
            raise self.make_error(f"{format_truncated(text)} {reason}", event)
        try:
            return Decimal(text) if _NUMBER.fullmatch(text) else _KEYWORD_VALUES.get(text.lower(), text)
        except InvalidOperation:
            raise self.make_error(f"{format_truncated(text)} has too large an exponent", event) from None

    def add_size(self, size: int, depth: int, event: Any) -> None:
        self.size, self.max_depth = self.size + size, max(self.max_depth, depth)
        if depth > limits.MAX_NESTING_DEPTH:
            raise self.make_error(f"is nested over {limits.MAX_NESTING_DEPTH} levels deep", event)
        if self.size > _MAX_VALUES:
            raise self.make_error(f"has over {_MAX_VALUES:,} values", event)

    def extend_path(self, path: _Path | None, key: str | int, event: Any) -> _Path | None:
        if path is None or str(key) not in self.tracked_keys:
            return None
        self.line_numbers[*path, str(key)] = _get_line_number(event)
        return (*path, str(key))

    def make_error(self, reason: str, event: Any) -> InputError:
        return InputError(reason, self.file, f"line {_get_line_number(event)}")


def _get_line_number(event: Any) -> int:
    return int(event.start_mark.line) + 1
