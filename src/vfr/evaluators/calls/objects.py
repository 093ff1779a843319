"""Extract the single JSON object in a reply. An ambiguous reply is unusable."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vfr.core import exact_json
from vfr.evaluators.calls import causes
from vfr.evaluators.calls.causes import UnusableReplyError
from vfr.evaluators.calls.message import REASONING_TAG

# The start of an object, even a malformed one. `{x}` in prose does not match.
_OBJECT_START = re.compile(r"""\{\s*+(?:["'\u201c\u2018\\]|\w++\s*+:|\Z)""")
_NEGATION = r"(?:\bnot|\bnever|\bcannot|n['\u2019]t)"
_NEGATED_PREFIX = re.compile(rf"(?:{_NEGATION}|\bwrong)\W{{0,20}}(?:json\s*)?\Z", re.I)


class ReplyShape(NamedTuple):
    """The keys of the object that a prompt requests."""

    keys: tuple[str, ...]
    labels: Mapping[str, Sequence[str]]
    """The allowed values of each enumerated key."""


def extract_json_object(text: str, shape: ReplyShape) -> dict[str, Any]:
    """Return the members in `shape` of the only JSON object in `text`. Raises UnusableReplyError."""
    if not (start_match := _OBJECT_START.search(text)):
        raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())
    try:
        json_object, end = exact_json.parse_json_prefix(text, start_match.start())
        exact_json.dump_json(json_object)  # checks the nesting and digit limits, so that it can be recorded
    except ValueError:
        raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT()) from None
    prefix, suffix = text[: start_match.start()], text[end:]
    prose = f"{prefix}\n{suffix}"
    stray_member = re.search(rf"""["'](?:{"|".join(shape.keys)})["']\s*+:""", prose, re.I)
    if _OBJECT_START.search(suffix) or stray_member or _NEGATED_PREFIX.search(prefix[-50:]):
        raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())
    if REASONING_TAG.search(prose):
        raise UnusableReplyError(causes.REASONING_IS_NOT_CLOSED())
    members = select_members(json_object, shape)
    extra_values = [value for key, value in json_object.items() if _normalize_label(key) not in shape.keys]
    for key, labels in shape.labels.items():
        if members[key] in labels and _has_conflicting_label(
            f"{prose}\n{exact_json.dump_json(extra_values)}", members[key], labels
        ):
            raise UnusableReplyError(causes.REPLY_CONTRADICTS_ITSELF(key=key))
    return members


def select_members(json_object: Mapping[str, Any], shape: ReplyShape) -> dict[str, Any]:
    """Select the keys of `shape`, matching keys and labels case-insensitively. Raises UnusableReplyError."""
    members: dict[str, Any] = {}
    for raw_key, value in json_object.items():
        if (key := _normalize_label(raw_key)) in members:
            raise UnusableReplyError(causes.REPLY_IS_NOT_ONE_OBJECT())
        if key in shape.keys:
            is_label = isinstance(value, str) and _normalize_label(value) in shape.labels.get(key, ())
            members[key] = _normalize_label(value) if is_label else value
    if missing_keys := [key for key in shape.keys if key not in members]:
        raise UnusableReplyError(causes.REPLY_LACKS_KEYS(keys=", ".join(missing_keys)))
    return members


def _normalize_label(label: str) -> str:
    return re.sub("[ -]", "_", label.strip().removesuffix(".").lower())


def _has_conflicting_label(prose: str, stated_label: str, labels: Sequence[str]) -> bool:
    """Return whether `prose` negates `stated_label`, or has another label after "I" or ending a phrase."""
    alternatives = "|".join(label.replace("_", "[_ -]") for label in labels)
    mention_pattern = (
        rf"(?:({_NEGATION} )|(\bI (?:\w{{1,12}} (?<!not )(?<!n't )(?<!never ))?))?\b({alternatives})\b( ?\w)?"
    )
    for negation, first_person, label_text, continuation in re.findall(mention_pattern, prose, re.I):
        if (
            _normalize_label(label_text) == stated_label
            if negation
            else _normalize_label(label_text) != stated_label and (first_person or not continuation)
        ):
            return True
    return False
