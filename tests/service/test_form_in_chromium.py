"""A reviewer edits a JSON output in the form, in real Chromium, against `vfr serve` on localhost."""

from decimal import Decimal
from pathlib import Path

import pytest
from browser_sites import assert_accessible, sign_review, start_browser_site
from gallery import URL
from ledgers import LEDGER
from passkey_browser import launch_chromium
from refund_forms import POLICY, REFUND, load_candidate, record_document
from reviewers import get_review_path
from services import get_run_path
from support import run_cli, write_file

import vfr
from vfr.core.exact_json import dump_json, parse_json

pytestmark = pytest.mark.slow
PHONE = {"width": 360, "height": 640}


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def site(browser):
    with start_browser_site(browser, POLICY) as browser_site:
        yield browser_site


def open_form(page, id):
    page.goto(get_review_path(id))
    page.click("#edit")
    page.wait_for_selector("#editor")


def find_input(page, label):
    return page.locator("#editor :is(input, select, textarea)").and_(page.get_by_label(label, exact=True))


def click_in_form(page, path, text):
    page.locator(f"#editor button[data-path='{path}']", has_text=text).click()
    page.wait_for_selector("body:not([aria-busy])")


def preview_changes(page):
    page.click("#check-edit")
    page.wait_for_selector("#confirm")
    return [" ".join(text.split()) for text in page.locator("#preview li").all_inner_texts()]


def preview_invalid_amount(page, amount):
    find_input(page, "Amount").fill(amount)
    page.click("#check-edit")
    message = page.inner_text("#error .bad")
    assert not page.is_visible("#confirm")
    return message


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1200, "light")])
def test_reviewer_lowers_refund_and_pipeline_releases_it(site, width, scheme):
    def post_output(path, document, **fields):
        body = dump_json({**fields, "output": {"json": document}})
        return site.pipeline.post(path, content=body, headers={"Content-Type": "application/json"})

    post_output("/api/runs", REFUND, id="r").raise_for_status()
    page = site.join_as_reviewer("reviewer-1", viewport={"width": width, "height": 640}, color_scheme=scheme)
    assert page.inner_text(".queue .soft").startswith("Order number: 9223372036854775807 · Amount: 150 ·")
    page.click("text=Start reviewing")
    page.wait_for_selector("#output")
    assert_accessible(page)
    page.click("#edit")

    assert preview_invalid_amount(page, "15000") == (
        "Your changes cannot be approved, because the rule LIMIT would stop them."
        " Amount is now 15000, above 5000."
    )
    assert "no commas" in preview_invalid_amount(page, "12,50")
    assert page.locator("[aria-invalid]:focus").input_value() == "12,50"
    assert_accessible(page)
    assert not vfr.Ledger(LEDGER).status("r").track.run.reviews

    find_input(page, "Amount").fill("90.50")
    assert preview_changes(page) == ["Amount Before 150 After 90.5"]
    assert page.inner_text("#remaining-approvals") == "It then needs no other approval, and can go out."
    assert_accessible(page)
    sign_review(page, "Only the kettle is owed.")

    arguments = parse_json(site.pipeline.get(get_run_path("r", "output")).text)["json"]
    assert arguments == REFUND | {"amount": Decimal("90.5")}
    responses = [post_output(get_run_path("r", "release"), document) for document in (REFUND, arguments)]
    assert [response.status_code for response in responses] == [409, 200]
    roster = write_file(Path("reviewers.yaml"), run_cli("roster", LEDGER).stdout)
    assert vfr.verify(LEDGER, policy=POLICY, reviewers=roster).verdict == "verified"


def test_every_control_edits_its_field_and_survives_reload(site):
    record_document("r", REFUND | {"legacy\u200b": "a\u202eb"})
    page = site.join_as_reviewer("reviewer-1", viewport=PHONE)
    open_form(page, "r")
    assert preview_changes(page) == [] and page.is_visible("#about-approve")
    open_form(page, "r")
    find_input(page, "Amount").fill("600")
    find_input(page, "Reason").select_option(label="lost")
    find_input(page, "Urgent").select_option(label="Yes")
    find_input(page, "Message").fill(REFUND["message"].replace("\r", "").replace("kettle", "mugs"))
    click_in_form(page, '["items", 0]', "Remove")
    click_in_form(page, '["items", 1]', "Add an item")
    click_in_form(page, '["rate"]', "Remove")
    click_in_form(page, '["coupon"]', "Change to text")
    page.keyboard.type("SORRY")
    click_in_form(page, '["note"]', "Add Note")
    page.keyboard.type("150")
    find_input(page, "Name").last.fill("lid")
    page.reload()
    page.click("#check-edit")
    assert "“Items, Item 2, Quantity”, which must be a whole number, at least 1" in page.inner_text(
        "#error p"
    )
    page.locator("[aria-invalid]:focus").fill("2")
    assert "Note Added 150 as text" in preview_changes(page)
    assert page.inner_text("#remaining-approvals") == (
        "It then still needs 1 more approval from the role “finance”. Amount is now 600, above 500."
    )
    page.click("#clean")
    page.wait_for_selector("#preview li:has-text('U+202E')")
    assert_accessible(page)
    sign_review(page, "More is owed.")

    assert load_candidate("r") == {
        "order": REFUND["order"],
        "amount": 600,
        "reason": "lost",
        "message": REFUND["message"].replace("kettle", "mugs"),
        "items": [{"name": "mug", "quantity": 4}, {"name": "lid", "quantity": 2}],
        "is_urgent": True,
        "coupon": "SORRY",
        "note": "150",
        "legacy\u200b": "ab",
    }
    second_page = site.join_as_reviewer("reviewer-2", viewport=PHONE)
    second_page.click(".queue a")
    assert "Amount is now 600, above 500." in second_page.inner_text("#added-reasons")
    assert "Amount Before 150 After 600" in " ".join(second_page.inner_text("#edited").split())
    assert_accessible(second_page)


def test_wide_deep_and_long_output_fits_phone_and_can_be_edited(site):
    nested = URL
    for _ in range(40):
        nested = {"level": nested}
    document = REFUND | {
        "message": "A made-up sentence. " * 250_000,
        "nested": nested,
        URL: {f"key_{number}": number for number in range(20_000)},
    }
    record_document("r", document)
    page = site.join_as_reviewer("reviewer-1", viewport=PHONE)
    page.goto(get_review_path("r"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator("#output *").count() < 5_000
    page.click("#edit")
    find_input(page, "Amount").fill("90")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert preview_changes(page) == ["Amount Before 150 After 90"]
    sign_review(page, "Less is owed.")
    assert load_candidate("r") == document | {"amount": 90}
