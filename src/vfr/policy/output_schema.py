"""A policy's `output_schema`: JSON Schema 2020-12, restricted so that validation is offline and bounded."""
# ruff: noqa: SIM905 (a list literal would take a line for each keyword)

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, NamedTuple
lazy from urllib.parse import unquote

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema
lazy import jsonschema_rs

from vfr.core import limits
from vfr.core.canonical_json import resolve_pointer, to_canonical_json
from vfr.core.errors import InvalidFieldError
from vfr.core.exact_json import parse_json
from vfr.core.formatting import format_truncated

type _Path = tuple[str | int, ...]

_SCHEMA_KEYWORDS = frozenset(
    """additionalProperties contains contentSchema else if items not propertyNames then unevaluatedItems
    unevaluatedProperties""".split()
)
_SCHEMA_LIST_KEYWORDS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_SCHEMA_MAP_KEYWORDS = frozenset(
    {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}
)
_VALUE_KEYWORDS = frozenset(
    """$comment $ref const contentEncoding contentMediaType default dependentRequired deprecated description
    discriminator enum example examples exclusiveMaximum exclusiveMinimum format maxContains maximum maxItems
    maxLength maxProperties minContains minimum minItems minLength minProperties multipleOf pattern readOnly
    required title type uniqueItems writeOnly""".split()
)
_ROOT_KEYWORDS = frozenset({"$id", "$schema"})
"""Accepted at the top level and ignored, so that they select neither another dialect nor a base URL."""


class SchemaViolation(NamedTuple):
    """The first part of a document that its schema rejects."""

    path: _Path
    message: str
    """It may quote the document, so it is displayed and never recorded."""

    def __str__(self) -> str:
        pointer = "".join(f"/{token}" for token in self.path)
        return f"at {format_truncated(pointer)}, {self.message}" if pointer else self.message


def find_schema_violation(schema_text: str, document: Any) -> SchemaViolation | None:
    """Validate `document` against the canonical `schema_text`, and return its first violation, or None."""
    try:
        _compile_schema(schema_text).validate(document)
    except jsonschema_rs.ValidationError as error:
        return SchemaViolation(tuple(error.instance_path), _truncate_message(error.message))
    return None


def _normalize_schema(schema: object) -> str:
    schema = parse_json(schema) if isinstance(schema, str) and schema.startswith("{") else schema
    if not isinstance(schema, dict):
        raise ValueError("must be a JSON Schema, written out as a mapping such as {type: object}")
    _compile_schema(schema_text := to_canonical_json(schema))
    return schema_text


OutputSchema = Annotated[
    str, PlainValidator(_normalize_schema), PlainSerializer(parse_json), WithJsonSchema({"type": "object"})
]
"""A valid schema, as canonical JSON text."""


@lru_cache(maxsize=64)
def _compile_schema(schema_text: str) -> jsonschema_rs.Draft202012Validator:
    schema = {key: value for key, value in parse_json(schema_text).items() if key not in _ROOT_KEYWORDS}
    _SchemaChecker(schema).check_subschema(schema, (), ())
    try:
        # RegexOptions selects the engine that matches in linear time.
        return jsonschema_rs.Draft202012Validator(
            schema, pattern_options=jsonschema_rs.RegexOptions(), validate_formats=False, offline=True
        )
    except jsonschema_rs.ValidationError as error:
        reason = _truncate_message(error.message)
        if reason.endswith('is not a "regex"'):
            reason += ": patterns match in linear time, so lookaround and backreferences are not supported"
        raise InvalidFieldError(reason, tuple(error.instance_path)) from None


class _SchemaChecker:
    """Rejects keywords that would be ignored, and references that are remote, recursive or too many."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._subschema_count = root, 0

    def check_subschema(
        self, schema: Any, path: _Path, ancestor_ids: tuple[int, ...], weight: int = 1
    ) -> None:
        """Check `schema` with its references expanded. `weight` is how often it may be applied to a value."""
        self._subschema_count += weight
        if self._subschema_count > limits.MAX_SUBSCHEMAS or len(ancestor_ids) > limits.MAX_NESTING_DEPTH:
            raise InvalidFieldError(
                f"has over {limits.MAX_SUBSCHEMAS:,} subschemas or {limits.MAX_NESTING_DEPTH} levels,"
                " with each $ref expanded"
            )
        if not isinstance(schema, dict):
            return  # a Boolean, or an error that the validator reports
        if id(schema) in ancestor_ids:
            raise InvalidFieldError("is recursive, so validation could take exponential time", path)
        # These keywords evaluate their siblings a second time.
        weight *= 2 if "unevaluatedProperties" in schema or "unevaluatedItems" in schema else 1
        for subschema, subpath in self._iter_subschemas(schema, path):
            self.check_subschema(subschema, subpath, (*ancestor_ids, id(schema)), weight)

    def _iter_subschemas(self, schema: dict[str, Any], path: _Path) -> Iterator[tuple[Any, _Path]]:
        for keyword, value in schema.items():
            location = (*path, keyword)
            if keyword == "$ref":
                yield self._resolve_reference(value, location), location
            elif keyword in _SCHEMA_KEYWORDS:
                yield value, location
            elif keyword in _SCHEMA_LIST_KEYWORDS:
                if not isinstance(value, list):
                    raise InvalidFieldError("must be a list of schemas", location)
                yield from ((item, (*location, index)) for index, item in enumerate(value))
            elif keyword in _SCHEMA_MAP_KEYWORDS:
                if not isinstance(value, dict):
                    raise InvalidFieldError("must be a mapping of names to schemas", location)
                yield from ((item, (*location, name)) for name, item in value.items())
            elif keyword not in _VALUE_KEYWORDS and not keyword.startswith("x-"):
                raise InvalidFieldError("is not a supported keyword of JSON Schema 2020-12", location)

    def _resolve_reference(self, reference: object, location: _Path) -> Any:
        if not (isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))):
            raise InvalidFieldError(
                "must point into this schema, as in #/$defs/item: none is fetched", location
            )
        try:
            return resolve_pointer(self._root, unquote(reference[1:]))
        except LookupError:
            raise InvalidFieldError(
                f"{format_truncated(reference)} is not in this schema", location
            ) from None


def _truncate_message(message: str) -> str:
    """Cut the middle of a validator's message, which starts with the value and ends with the reason."""
    return message if len(message) <= 200 else f"{message[:80]}...{message[-110:]}"
