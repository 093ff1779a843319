"""Apply the form's changes to a JSON output. An untouched value never leaves the service."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr

from vfr.core.display import truncate_text
from vfr.core.errors import InputError
from vfr.core.exact_json import parse_json
from vfr.core.text import escape_unprintable
from vfr.run import Artifact
from vfr.service import limits
from vfr.service.pages import exact_text
from vfr.service.pages.fields.schema import FieldSchema, JsonPath
from vfr.service.pages.fields.tree import MAX_FIELDS, THOUSANDS_LIKE, get_label, iter_values

_NUMBER = re.compile(r"-?([0-9]+(\.[0-9]+)?|\.[0-9]+)")


class FieldChange(BaseModel):
    """One change to the value at `path`, which may be a new member or the end of a list."""

    model_config = ConfigDict(extra="forbid")

    path: tuple[StrictInt | StrictStr, ...]
    type: Literal["text", "number", "json", "remove"]
    """How to read `value`: as typed text, as a typed number, as JSON from a control, or not at all."""
    value: str = ""


def apply_changes(output: Artifact, schema: FieldSchema, changes: Sequence[FieldChange]) -> Artifact:
    """Return `output` with `changes` applied in order. Raises InputError."""
    holder = [output.json]  # gives the root a parent
    for change in changes:
        try:
            _apply_change(holder, schema, change)
        except InputError:
            raise
        except LookupError, TypeError, ValueError:
            raise InputError("a change does not fit the output: load the page again") from None
    try:
        return Artifact.parse({"json": holder[0]})
    except InputError as error:
        raise InputError(f"with your changes, the output {error.reason}") from None


def list_cleanup_changes(document: Any) -> list[FieldChange]:
    """List changes that remove hidden characters from the values of `document`, up to a request's size."""
    changes, remaining_length = list[FieldChange](), limits.MAX_EDIT_LENGTH
    for path, text in iter_values(document):
        if isinstance(text, str) and exact_text.find_hidden_characters(text):
            change = FieldChange(path=path, type="text", value=exact_text.remove_hidden_characters(text))
            remaining_length -= len(repr(change))
            if remaining_length < 0 or len(changes) == MAX_FIELDS:
                break
            changes.append(change)
    return changes


def locate_field(document: Any, schema: FieldSchema, path: JsonPath) -> tuple[str, FieldSchema, Any]:
    """Return the quoted name, the schema and the value of the field at `path`, for an error message."""
    names = []
    for key in path:
        keywords = schema.select_alternative(document)
        names.append(
            get_label(schema.build_labels(keywords, [key] if isinstance(key, str) else []), key).text
        )
        schema, document = schema.get_child(keywords, key), document[key]
    name = escape_unprintable(", ".join(map(truncate_text, names)))
    return f"“{name}”" if names else "the output", schema, document


def make_field_error(message: str, path: JsonPath) -> InputError:
    """Return an error whose location tells the page which input to focus."""
    return InputError(message, location=json.dumps(path))


def _apply_change(holder: list[Any], schema: FieldSchema, change: FieldChange) -> None:
    parent: Any = holder
    *parent_keys, key = 0, *change.path
    for parent_key in parent_keys:
        parent = parent[parent_key]
    if change.type == "remove":
        if not change.path:
            raise LookupError(change.path)
        del parent[key]
    elif change.type == "text":
        parent[key] = exact_text.restore_line_endings(parent[key], change.value)
    elif change.type == "number":
        if reason := _find_number_error(text := change.value.strip()):
            raise make_field_error(f"{locate_field(holder[0], schema, change.path)[0]} {reason}", change.path)
        parent[key] = Decimal(text)
    elif isinstance(parent, list) and key == len(parent):
        parent.append(parse_json(change.value))
    else:
        parent[key] = parse_json(change.value)


def _find_number_error(text: str) -> str | None:
    """Return why `text` is not a number that every reader takes the same way, or None."""
    if not _NUMBER.fullmatch(text):
        return (
            "needs a number in digits, with a point for decimals and no commas or spaces, as in 1200 or 12.50"
        )
    if THOUSANDS_LIKE.fullmatch(text) and text.endswith("0"):
        decimal_text = text.rstrip("0").removesuffix(".")
        return f"could be read in two ways: write {text.replace('.', '')} or {decimal_text}"
    return None
