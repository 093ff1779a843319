"""The Jinja environment and filters for the page. All user text is escaped."""

import base64
import hashlib
import html
import re
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from vfr.core import display
from vfr.core.rules import RULES
from vfr.core.tables import MAX_UNSORTED_ROWS, TableCell
from vfr.core.text import escape_unprintable, format_count, format_omitted_count
from vfr.reporting.page import overview
from vfr.reporting.run_summary import STATES
from vfr.reporting.verdicts import LIMITS_OF_PROOF, VERDICTS

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_LONG_WORD = re.compile(r"(?<![^ ])[^ ]{20,}")


@cache
def get_template_environment() -> jinja2.Environment:
    """Return the Jinja environment, with its globals and filters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        # Autoescaping does not cover the characters that hide or reorder text.
        finalize=lambda value: value if hasattr(value, "__html__") else escape_unprintable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants would take longer than it saves
    )
    for name, file in (("style", "page.css"), ("script", "page.js")):
        source = (TEMPLATE_DIRECTORY / file).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        environment.globals |= {name: Markup(source), f"{name}_hash": digest}
    environment.globals |= {
        "version": version("vfr"),
        "words": display,
        "format_omitted_count": format_omitted_count,
        "count": format_count,
        "render_curve_path": overview.render_curve_path,
        "render_dots_path": overview.render_dots_path,
        "MAX_UNSORTED_ROWS": MAX_UNSORTED_ROWS,
        "LIMITS_OF_PROOF": LIMITS_OF_PROOF,
        "RULES": RULES,
        "STATES": STATES,
        "VERDICTS": VERDICTS,
    }
    environment.filters |= {
        "number": "{:,}".format,
        "anchor": make_anchor,
        "text": _render_text,
        "cell": _render_cell,
        "rows": _render_rows,
        "printable": escape_unprintable,
    }
    return environment


@cache
def get_story_macros() -> Any:
    """Return the macros that render a story."""
    return get_template_environment().get_template("story.html").module


def make_anchor(name: str) -> str:
    """Return the URL fragment for the run `name`, which is stable across reports."""
    return f"run={quote(escape_unprintable(name), safe='')}"


def _render_text(text: str) -> Markup:
    """Render `text` with its line breaks, and collapse the end of a long text into a <details> element."""
    max_length = display.MAX_PROSE_DISPLAY_LENGTH
    if len(text) <= max_length + 100:
        return _render_lines(text)
    split_index = (
        max(text.rfind(" ", max_length - 100, max_length), text.rfind("\n", max_length - 100, max_length)) + 1
        or max_length
    )
    template = Markup('{}<details class="more"><summary>Read on: {} more characters</summary>{}</details>')
    return template.format(
        _render_lines(text[:split_index]), f"{len(text) - split_index:,}", _render_lines(text[split_index:])
    )


def _render_lines(text: str) -> Markup:
    if not text.isprintable():
        return Markup("<br>").join(
            _render_lines(escape_unprintable(line.expandtabs(4))) for line in text.split("\n")
        )
    # Only long words may wrap mid-word. An HTML entity contains no space, so no match splits one.
    return Markup(_LONG_WORD.sub(r'<span class="long">\g<0></span>', html.escape(text)))


def _render_rows(rows: list[tuple[TableCell, ...]], header: tuple[str, ...]) -> Markup:
    return Markup("".join([_render_row(cells, header) for cells in rows]))


# Cached functions instead of macros, since a report renders millions of mostly identical cells.
@lru_cache(maxsize=2048)
def _render_cell(cell: TableCell) -> Markup:
    text = (
        f'<span class="{escape(cell.tone)}">{_render_text(cell.text)}</span>'
        if cell.tone
        else _render_text(cell.text)
    )
    return Markup(f"{text} <small>{_render_text(cell.note)}</small>" if cell.note else text)


@lru_cache(maxsize=2048)
def _render_row(cells: tuple[TableCell, ...], header: tuple[str, ...]) -> Markup:
    """Render a table row. Each cell has its column name in `data-label`, which narrow screens display."""
    labels = _render_label_attributes(header) or [""] * len(cells)
    data_cells = "".join(
        [f"<td{label}>{_render_cell(cell)}</td>" for label, cell in zip(labels[1:], cells[1:], strict=False)]
    )
    return Markup(f'<tr><th scope="row"{labels[0]}>{_render_cell(cells[0])}</th>{data_cells}</tr>')


@lru_cache(maxsize=256)
def _render_label_attributes(header: tuple[str, ...]) -> list[str]:
    return [f' data-label="{escape(escape_unprintable(name))}"' for name in header]
