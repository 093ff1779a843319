"""`vfr serve` on localhost, with a pipeline's client and a Chromium page for each person."""

from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from ledgers import LEDGER
from passkey_browser import accept_invitation, create_device, find_accessibility_violations
from services import create_token, make_bearer_header, start_service
from support import run_cli, write_file


@contextmanager
def start_browser_site(browser, policy):
    """Serve `policy`. On exit, assert that no page had a script error."""
    pages = []

    def create_link(id, option="--role=finance"):
        return run_cli("people", "invite", LEDGER, id, option).stdout.strip()

    def open_page(**options):
        pages.append(create_device(browser, base_url=f"http://localhost:{server.port}", **options))
        return pages[-1]

    with start_service("--policy", write_file(Path("policy.json"), policy)) as server:
        pipeline = server.make_client(make_bearer_header(create_token()))
        yield SimpleNamespace(
            create_link=create_link,
            open_page=open_page,
            pipeline=pipeline,
            record_run=lambda run: pipeline.post("/api/runs", json=run).raise_for_status(),
            join_as_reviewer=lambda id, **options: accept_invitation(open_page(**options), create_link(id)),
        )
    for page in pages:
        page.context.close()
    assert [error for page in pages for error in page.errors] == []


def sign_review(page, reason=None):
    """Submit the confirmation form, and wait for the next page."""
    if reason:
        page.fill("#rationale", reason)
    with page.expect_navigation():
        page.click("button[data-step]:visible")
    page.wait_for_selector("#status .good")


def assert_accessible(page):
    """Assert that `page` fits the width of its viewport, and passes axe."""
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url
    assert find_accessibility_violations(page) == [], page.url
