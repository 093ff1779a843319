"""The form's controls for a field. Values go to the browser as strings, which it never parses."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from vfr.core.exact_json import dump_json
from vfr.service import limits
from vfr.service.pages.exact_text import render_marked_text
from vfr.service.pages.fields.schema import (
    FieldSchema,
    JsonPath,
    Keywords,
    Label,
    get_json_type,
    list_constants,
    list_types,
)
from vfr.service.pages.fields.tree import Field, describe_value, format_number

_TYPE_NAMES = frozendict(
    {
        "string": "text",
        "number": "a number",
        "integer": "a whole number",
        "boolean": "yes or no",
        "array": "a list",
        "object": "a group of fields",
        "null": "no value",
    }
)
_CONSTRAINT_TEMPLATES = frozendict(
    {
        "minimum": "at least {}",
        "exclusiveMinimum": "above {}",
        "maximum": "at most {}",
        "exclusiveMaximum": "below {}",
        "multipleOf": "in steps of {}",
        "minLength": "{} or more characters long",
        "maxLength": "up to {} characters long",
        "minItems": "with {} or more items",
        "maxItems": "with up to {} items",
    }
)
_EMPTY_VALUES: frozendict[str, Any] = frozendict(
    {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}, "null": None}
)


class Button(NamedTuple):
    """A button that sets the value at a path."""

    text: str
    label: Label | None
    """The member that it adds, if any."""
    path_json: str
    value_json: str


class Controls(NamedTuple):
    """The input and the buttons of one field."""

    path_json: str
    input_type: str | None
    """The `FieldChange.type` of its input. None for null or a container."""
    input_text: str
    options: dict[str, str]
    """For a <select>, the text of each option by its JSON."""
    hint: str
    type_buttons: list[Button]
    add_buttons: list[Button]


class ControlsBuilder:
    """Builds the controls of one form, which share a budget of MAX_EDIT_LENGTH characters."""

    def __init__(self) -> None:
        self._remaining_length = limits.MAX_EDIT_LENGTH

    def build_controls(self, field: Field) -> Controls | None:
        """Return the controls of `field`, or None if they exceed the budget, so that it is read-only."""
        value, options = field.value, _list_options(field)
        input_type, input_text = None, ""
        if options:
            input_type, input_text = "json", dump_json(value)
        elif isinstance(value, str):
            input_type, input_text = "text", value
        elif get_json_type(value) == "number":
            input_type, input_text = "number", format_number(value)
        controls = Controls(
            json.dumps(field.path),
            input_type,
            input_text,
            options,
            "" if options else describe_constraints(field.keywords),
            list(_iter_type_buttons(field, options)),
            list(_iter_add_buttons(field)),
        )
        if (length := len(repr(controls))) > self._remaining_length:
            return None
        self._remaining_length -= length
        return controls


def is_removable(parent: Field, child: Field) -> bool:
    """Return whether `child` is a list item, or a member that the schema of `parent` does not require."""
    if isinstance(parent.value, list):
        return len(parent.value) != parent.keywords.get("minItems")
    return bool(parent.keywords) and child.path[-1] not in parent.keywords.get("required", ())


def describe_constraints(keywords: Keywords) -> str:
    """Describe in plain words the values that `keywords` allows, or return "" if there is little to say."""
    clauses = [
        template.format(format_number(keywords[keyword]))
        for keyword, template in _CONSTRAINT_TEMPLATES.items()
        if keyword in keywords
    ]
    if "pattern" in keywords:
        clauses.append(f"in the pattern {keywords['pattern']}")
    types = list_types(keywords)
    if not (clauses or "integer" in types):
        return ""
    return ", ".join(filter(None, [" or ".join([_TYPE_NAMES[name] for name in types]), *clauses]))


def _list_options(field: Field) -> dict[str, str]:
    """Return the options of a Boolean or an enum, or nothing if the value is not picked from a list."""
    values: list[Any] = []
    is_closed = True
    for keywords in field.schema.alternatives:
        if (constants := list_constants(keywords)) is not None:
            values += constants
            continue
        types = list_types(keywords) or [get_json_type(field.value)]
        values += [True, False] * ("boolean" in types) + [None] * ("null" in types)
        is_closed &= set(types) <= {"boolean", "null"}
    if not (is_closed or isinstance(field.value, bool)) or values == [None]:
        return {}
    if any(isinstance(value, dict | list) for value in (*values, field.value)):
        return {}
    # An <option> cannot contain elements, so the budget of marks is empty.
    descriptions = {dump_json(value): describe_value(value) for value in (*values, field.value)}
    return {
        value_json: render_marked_text(f"{text} ({note})" if note else text, iter(()))
        for value_json, (text, _, note) in descriptions.items()
    }


def _iter_type_buttons(field: Field, options: dict[str, str]) -> Iterator[Button]:
    """Yield a button for each other type that the schema allows."""
    keywords_by_type = {
        name: keywords for keywords in reversed(field.schema.alternatives) for name in list_types(keywords)
    }
    if field.value is None and not (keywords_by_type or options):
        keywords_by_type = {"string": {}, "number": {}, "boolean": {}}
    for name, keywords in keywords_by_type.items():
        value = _build_initial_value(field.schema, keywords, name)
        if get_json_type(value) != get_json_type(field.value) and dump_json(value) not in options:
            yield _build_button(f"Change to {_TYPE_NAMES[name]}", None, field.path, value)


def _iter_add_buttons(field: Field) -> Iterator[Button]:
    value, keywords = field.value, field.keywords
    if isinstance(value, dict):
        for key, label in field.schema.build_labels(keywords, ()).items():
            if key not in value:
                member = _build_default(field.schema.get_child(keywords, key))
                yield _build_button("Add", label, (*field.path, key), member)
    elif isinstance(value, list) and not field.overflow_keys and len(value) != keywords.get("maxItems"):
        item_schema = field.schema.get_child(keywords, len(value))
        is_untyped = value and item_schema.alternatives == [{}]
        item = _clear_value(value[-1]) if is_untyped else _build_default(item_schema)
        yield _build_button("Add an item", None, (*field.path, len(value)), item)


def _build_button(text: str, label: Label | None, path: JsonPath, value: Any) -> Button:
    return Button(text, label, json.dumps(path), dump_json(value))


def _build_default(schema: FieldSchema) -> Any:
    """Return the initial value of a new field. It is null only if the schema allows nothing else."""
    keywords = min(schema.alternatives, key=lambda keywords: keywords.get("type") == "null")
    implied_type = "object" if "properties" in keywords else "array" if "items" in keywords else "string"
    type_name = min(list_types(keywords) or [implied_type], key=lambda name: name == "null")
    return _build_initial_value(schema, keywords, type_name)


def _build_initial_value(schema: FieldSchema, keywords: Keywords, type_name: str) -> Any:
    if type_name == "null":
        return None
    if get_json_type(keywords.get("default")) == get_json_type(_EMPTY_VALUES[type_name]):
        return keywords["default"]
    if constants := list_constants(keywords):
        return constants[0]
    if type_name == "object":
        return {key: _build_default(schema.get_child(keywords, key)) for key in keywords.get("required", ())}
    return _EMPTY_VALUES[type_name]


def _clear_value(value: Any) -> Any:
    """Return an empty value with the same type and, for an object, the same keys."""
    if isinstance(value, dict):
        return {key: _clear_value(member) for key, member in value.items()}
    return _EMPTY_VALUES[get_json_type(value)]
