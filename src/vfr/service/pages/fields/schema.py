"""What `output_schema` says about one value. It only shapes the page: the validator decides validity."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice, product
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from vfr.core.canonical_json import resolve_pointer
from vfr.core.exact_json import parse_json
from vfr.core.text import normalize_name

type Keywords = dict[str, Any]
type JsonPath = tuple[str | int, ...]

_MAX_ALTERNATIVES = 500


class Label(NamedTuple):
    """The displayed name of a member or a list item."""

    text: str
    key: str | None = None
    """The member's exact key, if `text` alone could be ambiguous."""


def get_json_type(value: Any) -> str:
    """Return the JSON Schema type of `value`. An integer is a `number`."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    return names.get(type(value), "number")


def list_types(keywords: Keywords) -> list[str]:
    """List the types that `keywords` declares. Empty if it declares none."""
    types = keywords.get("type", [])
    return [types] if isinstance(types, str) else types


def list_constants(keywords: Keywords) -> list[Any] | None:
    """List the values of `const` or `enum` in `keywords`, or return None if it has neither."""
    return [keywords["const"]] if "const" in keywords else keywords.get("enum")


class FieldSchema:
    """A subschema with `$ref` and `allOf` merged, and `anyOf` and `oneOf` expanded into alternatives."""

    def __init__(self, subschema: Any, root: Any) -> None:
        self._root, self._children = root, dict[int, FieldSchema]()
        self.alternatives = _expand_alternatives(subschema, root) or [{}]

    @classmethod
    def from_text(cls, schema_text: str | None) -> Self:
        """Parse a policy's `output_schema`. None allows any value."""
        root = parse_json(schema_text) if schema_text else True
        return cls(root, root)

    @cached_property
    def title(self) -> str:
        """The `title`, or "" if there is none."""
        return self._get_annotation("title")

    @cached_property
    def description(self) -> str:
        """The `description`, or "" if there is none."""
        return self._get_annotation("description")

    def select_alternative(self, value: Any) -> Keywords:
        """Return the alternative that describes `value`, by its type, discriminator and required keys."""
        matches = [keywords for keywords in self.alternatives if _allows_type(keywords, value)]
        if isinstance(value, dict) and len(matches) > 1:
            return max(matches, key=lambda keywords: _rank_object(keywords, value))
        return matches[0] if matches else {}

    def get_child(self, keywords: Keywords, key: str | int) -> FieldSchema:
        """Return the schema of the member or item `key`. `keywords` is one of `alternatives`."""
        if isinstance(key, int):
            prefix = keywords.get("prefixItems", ())
            subschema = prefix[key] if key < len(prefix) else keywords.get("items")
        else:
            fallback = None if "patternProperties" in keywords else keywords.get("additionalProperties")
            subschema = keywords.get("properties", {}).get(key, fallback)
        if id(subschema) not in self._children:
            self._children[id(subschema)] = FieldSchema(subschema, self._root)
        return self._children[id(subschema)]

    def build_labels(self, keywords: Keywords, keys: Iterable[str]) -> dict[str, Label]:
        """Label `keys` and the declared properties. Those that would look alike also show their key."""
        properties = keywords.get("properties", {})
        texts = {
            key: (key in properties and self.get_child(keywords, key).title) or format_key(key)
            for key in (*keys, *properties)
        }
        counts = Counter(map(normalize_name, texts.values()))
        return {
            key: Label(text, key if counts[normalize_name(text)] > 1 or _has_blank_edge(key) else None)
            for key, text in texts.items()
        }

    def _get_annotation(self, keyword: str) -> str:
        texts = {
            keywords.get(keyword, "") for keywords in self.alternatives if keywords.get("type") != "null"
        }
        return texts.pop().strip() if len(texts) == 1 else ""


def format_key(key: str) -> str:
    """Format `key` as a label, with spaces for underscores and an initial capital."""
    text = key.replace("_", " ").strip()
    return text[:1].upper() + text[1:] or "Unnamed"


def order_keys(keywords: Keywords, members: dict[str, Any]) -> list[str]:
    """List the keys of `members`: required ones first, then other declared ones, then the rest."""
    declared_keys = (*keywords.get("required", ()), *keywords.get("properties", ()))
    return list(dict.fromkeys([*(key for key in declared_keys if key in members), *members]))


def _has_blank_edge(key: str) -> bool:
    return not key or key != key.strip().strip("_")


def _expand_alternatives(subschema: Any, root: Any) -> list[Keywords]:
    if not isinstance(subschema, dict):
        return [] if subschema is False else [{}]
    factors = [_expand_alternatives(part, root) for part in _iter_conjuncts(subschema, root)]
    for keyword in ("anyOf", "oneOf"):
        if branches := subschema.get(keyword):
            factors.append([item for branch in branches for item in _expand_alternatives(branch, root)])
    combinations = islice(product(*factors, [subschema]), _MAX_ALTERNATIVES)
    return [reduce(_merge_keywords, combination) for combination in combinations]


def _iter_conjuncts(subschema: Keywords, root: Any) -> Iterator[Any]:
    if "$ref" in subschema:  # the policy's validation has ensured that it is local and not recursive
        yield resolve_pointer(root, unquote(subschema["$ref"][1:]))
    yield from subschema.get("allOf", ())


def _merge_keywords(inner: Keywords, outer: Keywords) -> Keywords:
    merged = inner | outer
    if "required" in inner and "required" in outer:
        merged["required"] = [*outer["required"], *inner["required"]]
    if "properties" in inner and "properties" in outer:
        merged["properties"] = inner["properties"] | {
            key: {"allOf": [inner["properties"].get(key, True), subschema]}
            for key, subschema in outer["properties"].items()
        }
    return merged


def _allows_type(keywords: Keywords, value: Any) -> bool:
    types = ["number" if name == "integer" else name for name in list_types(keywords)]
    return not types or get_json_type(value) in types


def _rank_object(keywords: Keywords, members: dict[str, Any]) -> tuple[bool, bool, int]:
    properties = {key: schema for key, schema in keywords.get("properties", {}).items() if key in members}
    matches_constants = all(
        members[key] in constants
        for key, schema in properties.items()
        if isinstance(schema, dict) and (constants := list_constants(schema))
    )
    return matches_constants, all(key in members for key in keywords.get("required", ())), len(properties)
