"""List the fields in which two JSON documents differ."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from vfr.core.diff import ABSENT, are_same_container_type, is_unchanged, iter_changed_members
from vfr.service.pages.fields.schema import FieldSchema, Label, order_keys
from vfr.service.pages.fields.tree import MAX_CHILD_FIELDS, MAX_FIELDS, Field, FieldTreeBuilder, get_label


class FieldDifference(NamedTuple):
    """A field that was changed, added (`before` is None) or removed (`after` is None)."""

    labels: tuple[Label, ...]
    """The labels on the path to it. A removed item has its old number."""
    before: Field | None
    after: Field | None


def list_differences(before: Any, after: Any, schema: FieldSchema) -> tuple[list[FieldDifference], bool]:
    """Return the first MAX_FIELDS differences between `before` and `after`, and whether there are more."""
    if is_unchanged(before, after):
        return [], False
    differences = list(
        islice(_iter_differences(before, after, schema, (), FieldTreeBuilder()), MAX_FIELDS + 1)
    )
    return differences[:MAX_FIELDS], len(differences) > MAX_FIELDS


def _iter_differences(
    before: Any, after: Any, schema: FieldSchema, labels: tuple[Label, ...], builder: FieldTreeBuilder
) -> Iterator[FieldDifference]:
    if not are_same_container_type(before, after):
        fields = (
            None if value is ABSENT else builder.build_field(value, schema) for value in (before, after)
        )
        yield FieldDifference(labels or (Label("The output"),), *fields)
        return
    keywords = schema.select_alternative(after)
    changes = list(iter_changed_members(before, after))
    member_labels = {}
    if isinstance(after, dict):
        keys = order_keys(keywords, after | before)
        member_labels = schema.build_labels(keywords, keys[:MAX_CHILD_FIELDS])
        positions: dict[str | int, int] = {key: position for position, key in enumerate(keys)}
        changes.sort(key=lambda change: positions[change[0]])
    for key, old_value, new_value in changes:
        child_labels = (*labels, get_label(member_labels, key))
        yield from _iter_differences(
            old_value, new_value, schema.get_child(keywords, key), child_labels, builder
        )
