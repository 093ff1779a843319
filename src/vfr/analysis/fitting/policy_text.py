"""Edit keys in a policy file, preserving all other lines and comments."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import yaml

from vfr.core import exact_json
from vfr.core.errors import InputError
from vfr.core.formatting import format_decimal
from vfr.core.model import Model
from vfr.files.documents import Document
from vfr.files.yaml import load_yaml
from vfr.policy import Policy
from vfr.policy.model import Phase


class PolicyChange(NamedTuple):
    """An assignment of `value` to `key` in the mapping at `parent_path`."""

    parent_path: tuple[str | int, ...]
    key: str
    value: Any
    after_key: str
    """The key after which `key` is inserted, if it is new."""


def apply_policy_changes(policy: Policy, changes: Sequence[PolicyChange]) -> tuple[Policy, dict[str, Any]]:
    """Apply `changes`, and return the new policy and its content as plain data. Raises InputError."""
    data = _to_plain_data(policy)
    if policy.output_schema:
        data["output_schema"] = exact_json.parse_json(policy.output_schema)
    for parent_path, key, value, after_key in changes:
        parent = data
        for segment in parent_path:
            parent = parent[segment]
        items = list(parent.items())
        items.insert(list(parent).index(key if key in parent else after_key) + 1, (key, deepcopy(value)))
        parent.clear()
        parent.update(items)
    return Policy.parse(data), data


def render_policy_text(
    policy: Policy, source: str | None, changes: Sequence[PolicyChange], *, as_json: bool
) -> str:
    """Serialize the changed policy, preserving the layout of the YAML `source` where possible."""
    expected_policy, data = apply_policy_changes(policy, changes)
    # A YAML alias can propagate an edit to another key, so accept only text that parses to the same policy.
    with suppress(InputError, LookupError, yaml.YAMLError):
        if as_json:
            text = json.dumps(data, indent=2, ensure_ascii=False, default=_to_json_number) + "\n"
        else:
            text = reduce(
                _apply_text_change, changes, (source or "").replace("\r\n", "\n").rstrip("\n") + "\n"
            )
        if (
            Policy.parse(Document(text, "policy.json" if as_json else "policy.yaml").load())
            == expected_policy
        ):
            return text
    return exact_json.dump_json(data) + "\n" if as_json else _dump_yaml(data)


def _to_json_number(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)


def _to_plain_data(value: Any) -> Any:
    if isinstance(value, Phase):
        return sorted(value.guards)
    if isinstance(value, Model):
        fields = type(value).model_fields.items()
        set_fields = (
            (name, field_info)
            for name, field_info in fields
            if name in value.model_fields_set or name == "type"
        )
        return {
            field_info.alias or name: _to_plain_data(getattr(value, name)) for name, field_info in set_fields
        }
    if isinstance(value, dict):
        return {key: _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, tuple | frozenset):
        return [
            _to_plain_data(item) for item in (value if isinstance(value, tuple) else sorted(value, key=str))
        ]
    return value.isoformat() if isinstance(value, datetime) else value


def _apply_text_change(text: str, change: PolicyChange) -> str:
    """Apply `change` to `text`. Raises LookupError unless it is block-style YAML that has the path."""
    parent_path, key, value, after_key = change
    parent: Any = yaml.compose(text, yaml.BaseLoader)
    if parent is None or parent.flow_style:
        raise LookupError(key)
    for segment in ("op", *parent_path) if list(_index_entries(parent)) == ["op"] else parent_path:
        parent = parent.value[segment] if isinstance(segment, int) else _index_entries(parent)[segment][1]
    if parent.flow_style and isinstance(value, dict):  # in flow style, the line would be too long
        merged_mapping = load_yaml(text[parent.start_mark.index : parent.end_mark.index], None) | {key: value}
        return _apply_text_change(
            text, PolicyChange(parent_path[:-1], str(parent_path[-1]), merged_mapping, "")
        )
    entries = _index_entries(parent)
    key_node, value_node = entries[key if key in entries else after_key]
    if parent.flow_style:
        entry, separator = _dump_yaml({key: value}, flow=True).strip()[1:-1], ", "
    else:
        separator = "\n" + " " * key_node.start_mark.column
        entry = _dump_yaml({key: value}).strip().replace("\n", separator)
    end = len(text[: _find_end_index(value_node)].rstrip())
    if key in entries:
        return text[: key_node.start_mark.index] + entry + text[end:]
    end = end if parent.flow_style else text.index("\n", end)
    return text[:end] + separator + entry + text[end:]


def _index_entries(mapping: Any) -> dict[str, tuple[Any, Any]]:
    return {key_node.value: (key_node, value_node) for key_node, value_node in mapping.value}


def _find_end_index(node: Any) -> int:
    """Return the index at which a value ends. A block's `end_mark` includes trailing comments."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _find_end_index(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


class _Dumper(yaml.SafeDumper):
    """Emits YAML that `load_yaml` parses to the same values, with short collections in flow style."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Decimal):
            tag = "float" if "." in format_decimal(data) else "int"
            return self.represent_scalar(f"tag:yaml.org,2002:{tag}", format_decimal(data))
        if isinstance(data, str) and re.fullmatch(r"[-+.0-9eE]+|true|false|null", data, re.IGNORECASE):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.MappingNode):
            node.flow_style = all(isinstance(value, Decimal | int) for value in data.values())
        return node


def _dump_yaml(data: dict[str, Any], *, flow: bool = False) -> str:
    dumper = _Dumper(None, default_flow_style=None, sort_keys=False)  # type: ignore[arg-type]
    root: Any = dumper.represent_data(data)
    root.flow_style = flow
    return str(yaml.serialize(root, None, _Dumper, allow_unicode=True, width=2**30 if flow else 100))
