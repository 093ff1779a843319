"""A run's outputs and sources as a table, and the differences between two JSON outputs."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from vfr.core.canonical_json import format_pointer, to_canonical_json
from vfr.core.diff import ABSENT, are_same_container_type, is_unchanged, iter_changed_members
from vfr.core.display import MAX_NAME_DISPLAY_LENGTH, normalize_prose, truncate_text
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.run import Artifact
from vfr.track import Track

type _Path = tuple[str | int, ...]

MAX_DISPLAYED_FIELDS = 200
"""A JSON document with more fields is displayed as one text."""


def build_artifact_table(track: Track) -> StoryTable:
    """Return a table of the output, its edits, the closing output and the sources."""
    run = track.run
    roles = [("output", run.output)]
    for index, review in enumerate(run.reviews):
        verb = "edited" if index in track.decision.edits else "proposed"
        roles.append((f"{verb} by {truncate_text(review.by)}", review.edit))
    roles.append(("closed with", run.closing_output))
    roles += (("source", source) for source in run.sources)
    is_erased = any(revision.erased for revision in track.revisions)
    rows = (
        row for role, artifact in roles if artifact for row in _iter_artifact_rows(role, artifact, is_erased)
    )
    note = (
        "The output is the candidate: what was put up to go out. Text is here only if the pipeline kept it."
    )
    edit_notes = ["The last edit took its place."] * bool(track.decision.edits)
    return build_table("Output and sources", (), rows, note, *edit_notes, layout="wide")


def iter_changes(old: Any, new: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any, Any]]:
    """Yield the path, the old value and the new value of each difference between two JSON documents."""
    if are_same_container_type(old, new):
        for key, old_member, new_member in iter_changed_members(old, new):
            yield from iter_changes(old_member, new_member, (*path, key))
    elif not is_unchanged(old, new):
        yield path, old, new


def describe_change(path: _Path, old: Any, new: Any) -> str:
    """Describe one item of `iter_changes`."""
    name = truncate_text(format_pointer(path)) or "the whole output"
    if old is ABSENT:
        return f"{name} added as {truncate_text(_format_member(new))}"
    old_text = truncate_text(_format_member(old))
    if new is ABSENT:
        return f"{name} removed, which was {old_text}"
    return f"{name} from {old_text} to {truncate_text(_format_member(new))}"


def _iter_artifact_rows(role: str, artifact: Artifact, is_erased: bool) -> Iterator[tuple[str, TableCell]]:
    name = normalize_prose(", ".join(dict.fromkeys(filter(None, (artifact.label, artifact.uri)))))
    # An erasure replaces the digest with a salted commitment.
    digest = f"sha256:{artifact.sha256}" if artifact.sha256 and not is_erased else ""
    yield role, TableCell(name or ("JSON" if artifact.media_type else "no label"), note=digest)
    if artifact.has_document and (rows := _list_field_rows(artifact.document)):
        yield from rows
    elif artifact.text is not None:
        yield "its text", TableCell(normalize_prose(artifact.text))


def _list_field_rows(document: Any) -> list[tuple[str, TableCell]]:
    """Return a row for each field of `document`, or none if they are too many or a name is too long."""
    rows = []
    for path, value in islice(_iter_fields(document, ()), MAX_DISPLAYED_FIELDS + 1):
        if not 0 < len(pointer := format_pointer(path)) <= MAX_NAME_DISPLAY_LENGTH:
            return []
        rows.append((pointer, TableCell(_format_member(value))))
    return rows if len(rows) <= MAX_DISPLAYED_FIELDS else []


def _iter_fields(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """Yield the path and the value of each scalar and each empty container."""
    if isinstance(value, dict | list) and value:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_fields(member, (*path, key))
    else:
        yield path, value


def _format_member(value: Any) -> str:
    """Format `value` as JSON, but a string without escapes. Its quotes distinguish "150" from 150."""
    return f'"{value}"' if isinstance(value, str) else to_canonical_json(value)
