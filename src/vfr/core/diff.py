"""Differences between two sequences, and between two JSON values."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq
from typing import Any

ABSENT = object()
"""The old value of an added member, and the new value of a removed one."""
_MAX_DIFF_TOKENS = 2_000


def are_same_container_type(before: Any, after: Any) -> bool:
    """Return whether `before` and `after` are both objects or both arrays."""
    return isinstance(before, dict | list) and type(before) is type(after)


def is_unchanged(before: Any, after: Any) -> bool:
    """Return whether two JSON values are equal. `==` alone would equate True with 1."""
    return before == after and repr(before) == repr(after)


def iter_changed_members(before: Any, after: Any) -> Iterator[tuple[str | int, Any, Any]]:
    """Yield (key or index, old value, new value) for each member in which two containers differ."""
    members = (
        ((key, before.get(key, ABSENT), after.get(key, ABSENT)) for key in before | after)
        if isinstance(after, dict)
        else _pair_items(before, after)
    )
    return (member for member in members if not is_unchanged(*member[1:]))


def align_sequences(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield aligned (old, new) spans. Over _MAX_DIFF_TOKENS they are not split: matching is quadratic."""
    start = _count_common_prefix(old, new)
    suffix_length = _count_common_prefix(old[start:][::-1], new[start:][::-1])
    prefix, suffix = old[:start], old[len(old) - suffix_length :]
    old, new = old[start : len(old) - suffix_length], new[start : len(new) - suffix_length]
    yield prefix, prefix
    if len(old) + len(new) > _MAX_DIFF_TOKENS:
        yield old, new
    else:
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(str.isspace, old, new).get_opcodes():
            yield old[old_start:old_end], new[new_start:new_end]
    yield suffix, suffix


def _pair_items(before: list[Any], after: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Yield (index, old item, new item) for the items that differ, so that a removal shifts no other."""
    old_start = new_start = 0
    for old_span, new_span in align_sequences([*map(repr, before)], [*map(repr, after)]):
        old_end, new_end = old_start + len(old_span), new_start + len(new_span)
        if old_span != new_span:
            pairs = zip_longest(before[old_start:old_end], after[new_start:new_end], fillvalue=ABSENT)
            for offset, (old_item, new_item) in enumerate(pairs):
                yield (old_start if new_item is ABSENT else new_start) + offset, old_item, new_item
        old_start, new_start = old_end, new_end


def _count_common_prefix(left: list[str], right: list[str]) -> int:
    return sum(takewhile(bool, map(eq, left, right, strict=False)))
