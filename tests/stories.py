"""Helpers for the report and story tests."""

import html
import re
from pathlib import Path

import gallery
from support import (
    POLICY,
)

import vfr


def get_page_text(page, section=None):
    """Return the visible text of `page`, or of the section with the id `section`."""
    if section:
        page = re.search(f'<section id="{section}">.*?</section>', page, re.DOTALL)[0]
    page = re.sub(r"<(style|script).*?</\1>|</?span[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def get_table_rows(story, *header):
    """Return the cell texts of the only table in `story` whose header starts with `header`."""
    (table,) = (table for table in story.tables if table.header[: len(header)] == header)
    return [tuple(cell.text for cell in row) for row in table.rows]


def get_story_text(story):
    """Return every text in `story`, with normalized whitespace."""
    cells = [cell for table in story.tables for row in table.rows for cell in row]
    for gate_path in story.path:
        cells += [*gate_path.readings, gate_path.gate, gate_path.obligation, *gate_path.reviews]
    parts = [*story.notices, *story.sentences, *(part for cell in cells for part in (cell.text, cell.note))]
    return {" ".join(part.split()) for part in parts}


def record_run(run, policy=POLICY):
    return vfr.record(run, policy=policy, to="tracks/")


def falsify_track(name, old, new):
    gallery.falsify_file(Path("tracks", name), old, new)
