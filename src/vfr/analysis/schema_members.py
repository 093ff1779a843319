"""Static analysis of an `output_schema`: its declared members, and the JSON types that they may have."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from vfr.core.canonical_json import ARRAY_INDEX, format_pointer, resolve_pointer, split_pointer
from vfr.core.exact_json import parse_json

_TYPE_NAMES: frozendict[type, str] = frozendict(
    {
        type(None): "null",
        bool: "boolean",
        int: "number",
        Decimal: "number",
        str: "string",
        list: "array",
        dict: "object",
    }
)
_ALL_TYPES = frozenset(_TYPE_NAMES.values())


def get_json_type(value: object) -> str:
    """Return the JSON type of a parsed `value`. An integer is a `number`."""
    return _TYPE_NAMES[type(value)]


class SchemaMembers:
    """The members of a valid schema. Its references are local and acyclic, and its size is limited."""

    def __init__(self, schema_text: str) -> None:
        self._root = parse_json(schema_text)

    def infer_types(self, pointer: str) -> frozenset[str]:
        """Return a superset of the types that a valid document can have at `pointer`.

        Keywords such as `not` and `if` are ignored, which can only add types.
        """
        return self._infer_types(self._root, split_pointer(pointer))

    def find_pointer(self, name: str) -> str | None:
        """Return the shortest pointer to a declared member `name`, or None. An array contributes item 0."""
        pointers = (
            pointer for pointer in self._iter_pointers(self._root, "") if pointer.endswith(f"/{name}")
        )
        return min(pointers, key=lambda pointer: pointer.count("/"), default=None)

    def _infer_types(self, schema: Any, tokens: Sequence[str]) -> frozenset[str]:
        if not isinstance(schema, dict):
            return _ALL_TYPES if schema else frozenset()
        types = _get_declared_types(schema)
        if tokens:
            types = self._infer_union(_list_member_schemas(schema, types, tokens[0]), tokens[1:])
        for subschema in self._list_conjuncts(schema):
            types &= self._infer_types(subschema, tokens)
        for keyword in schema.keys() & {"anyOf", "oneOf"}:
            types &= self._infer_union(schema[keyword], tokens)
        return types

    def _infer_union(self, schemas: Sequence[Any], tokens: Sequence[str]) -> frozenset[str]:
        return frozenset().union(*(self._infer_types(schema, tokens) for schema in schemas))

    def _list_conjuncts(self, schema: dict[str, Any]) -> list[Any]:
        references = [resolve_pointer(self._root, unquote(schema["$ref"][1:]))] if "$ref" in schema else []
        return [*references, *schema.get("allOf", ())]

    def _iter_pointers(self, schema: Any, pointer: str) -> Iterator[str]:
        if not isinstance(schema, dict):
            return
        prefix_items = schema.get("prefixItems", ())
        members = dict.fromkeys(schema.get("required", ()), True) | schema.get("properties", {})
        members |= {str(index): item for index, item in enumerate([*prefix_items, schema.get("items")])}
        for token, subschema in members.items():
            if subschema not in (None, False):
                yield (member_pointer := pointer + format_pointer([token]))
                yield from self._iter_pointers(subschema, member_pointer)
        for subschema in (
            *self._list_conjuncts(schema),
            *schema.get("anyOf", ()),
            *schema.get("oneOf", ()),
            *schema.get("dependentSchemas", {}).values(),
            schema.get("then"),
            schema.get("else"),
        ):
            yield from self._iter_pointers(subschema, pointer)


def _get_declared_types(schema: dict[str, Any]) -> frozenset[str]:
    names = schema.get("type", _ALL_TYPES)
    types = frozenset(
        name.replace("integer", "number") for name in ([names] if isinstance(names, str) else names)
    )
    if "const" in schema:
        types &= {get_json_type(schema["const"])}
    return types & set(map(get_json_type, schema["enum"])) if "enum" in schema else types


def _list_member_schemas(schema: dict[str, Any], types: frozenset[str], token: str) -> list[Any]:
    """Return the schema of the member `token` for each container type in `types` that can have it."""
    schemas = []
    if "object" in types:
        default = "patternProperties" in schema or schema.get("additionalProperties", True)
        schemas.append(schema.get("properties", {}).get(token, default))
    if "array" in types and ARRAY_INDEX.fullmatch(token):
        index, prefix_items = int(token), schema.get("prefixItems", ())
        if index < schema.get("maxItems", index + 1):
            schemas.append(prefix_items[index] if index < len(prefix_items) else schema.get("items", True))
    return schemas
