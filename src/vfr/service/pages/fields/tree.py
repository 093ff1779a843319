"""Convert a JSON document to a bounded tree of fields. What exceeds the bounds is kept, as JSON lines."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from vfr.core.exact_json import dump_json, dump_validated_json
from vfr.run import Artifact
from vfr.service.pages.fields.schema import FieldSchema, JsonPath, Keywords, Label, format_key, order_keys

MAX_FIELDS, MAX_CHILD_FIELDS = 2_000, 200
"""The maximum fields per page, and per object or list. A browser stalls on many more elements."""
_PLACEHOLDERS = frozendict(
    {
        "None": "No value",
        "True": "Yes",
        "False": "No",
        "''": "Empty text",
        "[]": "Empty list",
        "{}": "No fields",
    }
)
_NON_TEXT_WORDS = frozenset({"null", "true", "false", *map(str.lower, _PLACEHOLDERS.values())})
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[\d.,]++([eE][-+]?\d++)?")
THOUSANDS_LIKE = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
"""A decimal that is an integer in the locales that separate thousands with a point."""


class Field(NamedTuple):
    """A value, with its schema and its children."""

    path: JsonPath
    label: Label
    value: Any
    schema: FieldSchema
    keywords: Keywords
    """The alternative of `schema` that describes `value`."""
    children: Sequence[Field] = ()
    overflow_keys: Sequence[str | int] = ()
    """The keys or indexes that are not in `children`."""

    def format_overflow(self) -> str:
        """Return one line of JSON for each of `overflow_keys`."""
        lines = []
        for key in self.overflow_keys:
            name = key + 1 if isinstance(key, int) else dump_json(key)
            lines.append(f"{name}: {dump_validated_json(self.value[key])}")
        return "\n".join(lines)


class DisplayValue(NamedTuple):
    """A scalar or an empty container, as it is displayed."""

    text: str
    is_placeholder: bool = False
    """Whether `text` is the page's own wording, such as "No value"."""
    note: str = ""
    """Distinguishes the value from another that looks the same."""


class FieldTreeBuilder:
    """Builds the trees of one page, which share MAX_FIELDS."""

    def __init__(self) -> None:
        self._remaining_count = MAX_FIELDS

    def build_field(
        self, value: Any, schema: FieldSchema | None = None, path: JsonPath = (), label: Label | None = None
    ) -> Field:
        """Build the tree for `value`, which is at `path` in its document."""
        schema = schema or FieldSchema.from_text(None)
        keywords = schema.select_alternative(value)
        field = Field(path, label or Label(schema.title or "The output"), value, schema, keywords)
        if not isinstance(value, dict | list):
            return field
        keys: Sequence[Any] = order_keys(keywords, value) if isinstance(value, dict) else range(len(value))
        # Reserved before descending, so that a large child cannot displace its later siblings.
        child_count = min(len(keys), MAX_CHILD_FIELDS, self._remaining_count)
        self._remaining_count -= child_count
        labels = schema.build_labels(keywords, keys[:child_count]) if isinstance(value, dict) else {}
        children = [
            self.build_field(
                value[key], schema.get_child(keywords, key), (*path, key), get_label(labels, key)
            )
            for key in keys[:child_count]
        ]
        return field._replace(children=children, overflow_keys=keys[child_count:])


def get_label(labels: dict[str, Label], key: str | int) -> Label:
    """Return the label of the index or member `key`. A member that is not in `labels` shows its key."""
    return (
        Label(f"Item {key + 1:,}") if isinstance(key, int) else labels.get(key) or Label(format_key(key), key)
    )


def describe_value(value: Any) -> DisplayValue:
    """Describe a scalar or an empty container, so that no two values look the same."""
    if value is None or isinstance(value, bool) or value in ("", [], {}):
        return DisplayValue(_PLACEHOLDERS[repr(value)], is_placeholder=True)
    if not isinstance(value, str):
        text = format_number(value)
        note = f"between {int(value)} and {int(value) + (1 if value > 0 else -1)}"
        return DisplayValue(text, note=note if THOUSANDS_LIKE.fullmatch(text) else "")
    notes = {
        "as text": _NUMBER_LIKE.fullmatch(value.strip()) or value.strip().lower() in _NON_TEXT_WORDS,
        "starts with blank space": value[0].isspace(),
        "ends with blank space": value[-1].isspace(),
    }
    return DisplayValue(value, note=", ".join([note for note, applies in notes.items() if applies]))


def format_number(number: int | Decimal) -> str:
    """Format `number` with every digit, and without an exponent or separators."""
    return f"{Decimal(number):f}"


def format_summary(field: Field) -> str:
    """Format `field` as one line of plain text, for a preview."""
    if not field.children:
        return "…" if field.overflow_keys else describe_value(field.value).text
    if isinstance(field.value, list):
        return ", ".join(map(format_summary, field.children))
    return " · ".join([f"{child.label.text}: {format_summary(child)}" for child in field.children])


def iter_values(document: Any) -> Iterator[tuple[JsonPath, Any]]:
    """Yield every value in `document`, with its path."""
    stack: list[tuple[JsonPath, Any]] = [((), document)]
    while stack:
        path, value = stack.pop()
        yield path, value
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            stack += [((*path, key), child) for key, child in children]


def join_texts(output: Artifact) -> tuple[str, str]:
    """Return all of the keys of `output`, and all of its text, to search for hidden characters."""
    if not output.has_document:
        return "", output.text or ""
    keys, texts = [], []
    for _, value in iter_values(output.document):
        if isinstance(value, dict):
            keys += list(value)
        elif isinstance(value, str):
            texts.append(value)
    return " ".join(keys), " ".join(texts)
