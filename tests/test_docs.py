"""The manual's code blocks run, its links resolve, and its lists match the code."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path

import click
import pytest
from ledgers import LEDGER
from markdown_it import MarkdownIt
from postgres_server import find_free_port
from support import ROOT, run_cli

import vfr
from vfr.cli import main
from vfr.core.rules import RULES
from vfr.track.formats import FORMATS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def get_page_name(page):
    return page.name


def make_page_param(page):
    return pytest.param(page, marks=[pytest.mark.postgres] * (page.name == "postgres.md"))


@pytest.fixture(scope="session")
def warm_start():
    """Yield a directory with a preloaded `vfr`, since imports would dominate the time of these tests."""
    with tempfile.TemporaryDirectory() as directory:  # a socket's path must be short
        command = [sys.executable, ROOT / "tests" / "warm_start.py", directory]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"ready\n"
            yield directory
            server.terminate()


@pytest.mark.parametrize("start", ["warm", pytest.param("cold", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "page", [make_page_param(p) for p in PAGES if BLOCK.search(p.read_text())], ids=get_page_name
)
def test_each_block_runs(request, tmp_path, monkeypatch, page, start):
    monkeypatch.setenv("LEDGER", str(LEDGER))
    monkeypatch.setenv("PORT", str(find_free_port()))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    cold_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    warm_path = (
        f"{request.getfixturevalue('warm_start')}{os.pathsep}{cold_path}" if start == "warm" else cold_path
    )
    for language, code in BLOCK.findall(page.read_text()):
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        path = cold_path if "vfr serve" in code else warm_path  # the warm client does not forward signals
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert result.returncode == 0, f"{code}\n{result.stdout}\n{result.stderr}"


@cache
def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def list_anchors(page):
    """Return the ids that GitHub gives the headings of `page`."""
    headings = [text.content for tag, text in pairwise(parse_page(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_inline_tokens(page):
    return [span for block in parse_page(page) for span in block.children or ()]


@pytest.mark.parametrize("page", ALL_PAGES, ids=get_page_name)
def test_each_link_resolves(page):
    broken_links = []
    for link in filter(
        None, (span.attrs.get("href") or span.attrs.get("src") for span in list_inline_tokens(page))
    ):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        if "://" not in link and not (target.exists() and (not anchor or anchor in list_anchors(target))):
            broken_links.append(link)
    assert broken_links == []
    assert [
        span.content for span in list_inline_tokens(page) if span.type == "text" and "](" in span.content
    ] == []


@pytest.mark.parametrize("page", ALL_PAGES, ids=get_page_name)
def test_table_rows_match_their_header(page):
    assert [
        span.content for span in list_inline_tokens(page) if span.type == "text" and span.content[:1] == "|"
    ] == []
    lines = page.read_text().splitlines()
    for table in (block for block in parse_page(page) if block.type == "table_open"):
        rows = lines[slice(*table.map)]
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1, rows[0]


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_rule_table_matches_the_rules_and_shapes():
    rule = r"[A-Z]+-\d\d"
    assert set(re.findall(f"^\\| ({rule}) ", (ROOT / "docs" / "rules.md").read_text(), re.MULTILINE)) == set(
        RULES
    )
    assert set(re.findall(f'sh:message "({rule})', vfr.shapes())) <= set(RULES)
    first_versions = re.findall(
        f"^\\| ({rule}) .* ([2-9]) \\|$", (ROOT / "docs" / "rules.md").read_text(), re.MULTILINE
    )
    for version, track_format in FORMATS.items():
        assert track_format.exempt_rules == {
            id for id, first_version in first_versions if int(first_version) > version
        }


@pytest.mark.parametrize("command", main.list_commands(click.Context(main)))
def test_help_shows_an_example(command):
    assert re.search(rf"Examples?:\n\s+vfr {command}", run_cli(command, "--help").stdout)


def test_every_public_name_loads():
    assert "verify" in vfr.__all__
    assert all(callable(getattr(vfr, name)) for name in vfr.__all__)


def test_api_reference_matches_the_docstrings():
    generated = subprocess.check_output([sys.executable, ROOT / "docs" / "make_api.py"], text=True)
    assert generated == (ROOT / "docs" / "api.md").read_text(), "run: python docs/make_api.py > docs/api.md"
