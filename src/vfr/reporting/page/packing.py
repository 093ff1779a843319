"""Compress every run's story into the page, with a search index for page.js."""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vfr.core.text import escape_unprintable
from vfr.reporting.page.rendering import get_story_macros
from vfr.reporting.page.runs import ListedRun

_MAX_BUNDLE_LENGTH = 400_000  # a browser decompresses about this many characters to open one story


class PackedRuns(NamedTuple):
    """Each field is deflated JSON in Base64, so that user text cannot close its script element."""

    entries: str
    """For each run in display order: its bundle index, its offset in the bundle, and its search fields."""
    bundles: list[str]
    """Lists of stories as HTML."""


def pack_runs(runs: Sequence[ListedRun]) -> PackedRuns:
    """Bundle the stories of `runs`. Similar stories are adjacent, since that compresses much better."""
    entries, bundles = [_build_search_fields(run) for run in runs], list[str]()
    order = sorted(range(len(runs)), key=lambda index: _get_similarity_key(runs[index]))
    for stories in _iter_bundles(runs, order):
        for offset, index in enumerate(stories):
            entries[index]["at"] = len(bundles), offset
        bundles.append(_encode_json(list(stories.values())))
    return PackedRuns(_encode_json(entries), bundles)


def _iter_bundles(runs: Sequence[ListedRun], order: list[int]) -> Iterator[dict[int, str]]:
    stories, size = {}, 0
    for index in order:
        stories[index] = story = get_story_macros().run(runs[index])
        size += len(story)
        if size > _MAX_BUNDLE_LENGTH or index == order[-1]:
            yield stories
            stories, size = {}, 0


def _get_similarity_key(run: ListedRun) -> tuple[Any, ...]:
    summary = run.summary
    return (run.verdict, summary.policy.digest, summary.fired, summary.state) if summary else ()


def _build_search_fields(run: ListedRun) -> dict[str, Any]:
    """Build the index entry of `run`. The keys of its lists are the names of the search form's controls."""
    rules = sorted({finding.rule for finding in (*run.check.findings, *run.check.known)})
    fields: dict[str, Any] = {"name": escape_unprintable(run.name), "verdict": [run.verdict], "rule": rules}
    if rendered_run := run.rendered:
        summary = rendered_run.summary
        list_fields = {
            "state": [summary.state, *(["owed"] if summary.owed else [])],
            "op": [summary.policy.op],
            "gate": [summary.policy.gates[index].id for index in summary.fired],
            "checker": rendered_run.checkers,
            "reviewer": rendered_run.reviewers,
            "tag": rendered_run.tags,
        }
        fields |= {
            name: list(map(escape_unprintable, values)) for name, values in list_fields.items() if values
        }
        fields["date"] = summary.started.date().isoformat()
    return fields


def _encode_json(data: object) -> str:
    return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode()
