"""The service's pages in real Chromium, with passkeys, against `vfr serve` on localhost."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from browser_sites import assert_accessible, sign_review, start_browser_site
from gallery import URL
from ledgers import LEDGER
from passkey_browser import accept_invitation, create_device, launch_chromium
from reviewers import get_review_path
from services import (
    REFUNDS,
    TEXT,
    create_reviewer,
    get_run_path,
    make_refund,
    sign_off,
)
from support import ROOT, run_cli, write_file

import vfr
from vfr.ledger.entry import compute_run_key

pytestmark = pytest.mark.slow
EDITED_TEXT = "We will refund you in full."
POLICY = REFUNDS | {"variables": REFUNDS["variables"] | {"doubt": {"metric": "dissent-fraction"}}}
SPOT_CHECK_POLICY = REFUNDS | {"name": "drawn", "spot_checks": {"rate": 1}}


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def site(browser):
    with start_browser_site(browser, POLICY) as browser_site:
        yield browser_site


def get_reviews(id):
    return vfr.Ledger(LEDGER).status(id).track.run.reviews


def preview_edit(page, text):
    page.click("#edit")
    page.fill("#editor", text)
    page.click("#check-edit")
    page.wait_for_selector("#confirm")


def test_edited_refund_is_approved_released_once_and_verified_offline(site):
    site.record_run(make_refund(id := "refunds/17", 900))
    first_page, second_page = site.join_as_reviewer("reviewer-1"), site.join_as_reviewer("reviewer-2")
    first_page.click("text=Start reviewing")
    assert first_page.inner_text("#output") == TEXT
    preview_edit(first_page, EDITED_TEXT)
    sign_review(first_page, "All of it is owed.")
    assert first_page.is_visible(".empty")
    assert site.pipeline.get(get_run_path(id)).json()["stage"] == "waiting"

    second_page.click("#sign-out")
    second_page.click("#sign-in")
    second_page.click(".queue a")
    assert second_page.inner_text("#output") == EDITED_TEXT
    assert not re.search("reviewer-1|All of it", second_page.content())
    second_page.click("#approve")
    sign_review(second_page, "It matches the order.")

    assert site.pipeline.get(get_run_path(id, "output")).json()["text"] == EDITED_TEXT
    responses = [
        site.pipeline.post(get_run_path(id, "release"), json={"output": {"text": text}})
        for text in (TEXT, EDITED_TEXT, EDITED_TEXT)
    ]
    assert [response.status_code for response in responses] == [409, 200, 409]
    site.pipeline.post(
        get_run_path(id, "close"), json={"outcome": "executed", "output": {"text": EDITED_TEXT}}
    )

    auditor = accept_invitation(site.open_page(), site.create_link("auditor-1", "--auditor"))
    auditor.fill("[name=id]", id)
    with auditor.expect_navigation():
        auditor.press("[name=id]", "Enter")
    auditor.click(".queue a")
    for label, name in (("its record", "run.ttl"), ("the roster", "reviewers.yaml")):
        with auditor.expect_download() as download:
            auditor.click(f"text=Download {label}")
        download.value.save_as(name)

    def get_verdict(path):
        pins = "--policy=policy.json", "--reviewers=reviewers.yaml"
        return run_cli("verify", path, *pins, "--format=json").json["verdict"]

    assert get_verdict(LEDGER) == get_verdict("run.ttl") == "verified"
    assert run_cli("erase", LEDGER, id, "--by=privacy-desk", "--reason=Asked for.").exit_code == 0
    assert get_verdict(LEDGER) == "verified"
    write_file(Path("reviewers.yaml"), Path("reviewers.yaml").read_text().replace("reviewer-2", "reviewer-3"))
    assert get_verdict(LEDGER) == "failed"


def test_keyboard_review_works_and_rejection_requires_confirmation(site):
    texts = {
        "skipped": TEXT,
        "rejected": TEXT,
        "edited": "\nDear you,\r\nPay \u202e21\x00.\r\n",
        "approved": TEXT,
    }
    for id, text in texts.items():
        site.record_run(make_refund(id, 900, text=text))
    page = site.join_as_reviewer("reviewer-1")

    def press_key(key, expected_heading):
        with page.expect_navigation():
            page.keyboard.press(key)
        assert page.inner_text("h1") == expected_heading

    page.wait_for_selector("a:focus")
    press_key("Enter", expected_heading="skipped")
    page.keyboard.press("Control+Enter")
    press_key("s", expected_heading="rejected")
    page.keyboard.press("r")
    page.keyboard.type("A rash reason, as ever.\n")
    assert page.is_visible("#about-reject") and not page.is_visible("#approve")
    page.keyboard.press("Escape")
    assert not page.is_visible("#confirm") and not get_reviews("rejected")
    page.keyboard.press("r")
    press_key("Control+Enter", expected_heading="edited")
    assert page.locator("#output mark").all_inner_texts() == ["U+202E", "U+0000"]
    page.keyboard.press("e")
    page.keyboard.type("Hello\n")
    page.keyboard.press("Control+Enter")
    page.wait_for_selector("#preview ins")
    with page.expect_response("**/preview"):
        page.press("#clean", "Enter")
    page.wait_for_selector("#hidden", state="hidden")
    page.keyboard.type("Mended.")
    press_key("Control+Enter", expected_heading="approved")
    page.keyboard.press("a")
    page.keyboard.press("Control+Enter")
    page.wait_for_selector("#error .bad")
    page.keyboard.type("Right.")
    press_key("Control+Enter", expected_heading="Your inbox")
    stored_reviews = {
        id: [
            (review.approved, review.rationale, review.edit and review.edit.text)
            for review in get_reviews(id)
        ]
        for id in texts
    }
    assert stored_reviews == {
        "skipped": [],
        "rejected": [(False, "A rash reason, as ever.", None)],
        "edited": [(True, "Mended.", "Hello\r\n\nDear you,\r\nPay 21.\r\n")],
        "approved": [(True, "Right.", None)],
    }


def test_draft_survives_cancelled_prompt_expired_session_and_changed_run(site):
    site.record_run(make_refund("r", 900))
    create_reviewer("reviewer-9", "finance")
    page = site.join_as_reviewer("reviewer-1")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(get_review_path("r"))
    preview_edit(page, "My wording.")
    page.fill("#rationale", "My reason.")

    def assert_submit_fails(severity):
        page.click("button[data-step=edit]")
        page.wait_for_selector(f"#error .{severity}")
        assert (page.input_value("#editor"), page.input_value("#rationale")) == ("My wording.", "My reason.")

    page.context.clear_cookies()
    assert_submit_fails("doubt")
    page.click("text=Sign in again")
    page.wait_for_selector("#error .good")
    sign_off("r", "reviewer-9", edit=EDITED_TEXT)
    assert_submit_fails("doubt")
    with page.expect_navigation():
        page.click("text=Show it as it is now")
    assert (
        page.locator("#status .doubt").bounding_box()["y"] > 0 and page.inner_text("#output") == EDITED_TEXT
    )
    assert page.inner_text("#unsent .exact") == "My wording."
    page.click("#approve")
    assert page.input_value("#rationale") == "My reason."
    page.set_user_verified(False)
    page.click("button[data-step=approve]")
    page.wait_for_selector("#error .bad")
    assert len(get_reviews("r")) == 1

    vfr.Ledger(LEDGER).close("r", "noOp", reason="Withdrawn.")
    page.click("button[data-step=approve]")
    page.wait_for_selector("text=Go to the next one")
    page.reload()
    assert page.locator("#unsent .exact").all_inner_texts() == ["My reason.", "My wording."]
    with page.expect_navigation():
        page.click("#sign-out")
    assert page.evaluate("sessionStorage.length") == 0


def test_activity_renews_lease_and_detects_changed_run(site):
    site.record_run(make_refund("r", 900))
    create_reviewer("reviewer-9", "finance")
    page = site.join_as_reviewer("reviewer-1")
    page.clock.install()
    page.goto(get_review_path("r"))

    def simulate_active_minute():
        with page.expect_response("**/hold") as response_info:
            page.keyboard.press("ArrowDown")
            page.clock.fast_forward(61_000)
        return response_info.value

    assert simulate_active_minute().json() == {"held": True}
    sign_off("r", "reviewer-9")
    assert simulate_active_minute().status == 409
    page.wait_for_selector("text=Show it as it is now")


def test_used_invitation_and_unsupported_browser_show_messages(site):
    link, legacy_page, scriptless_page = (
        site.create_link("reviewer-1"),
        site.open_page(),
        site.open_page(java_script_enabled=False),
    )
    legacy_page.add_init_script("delete window.PublicKeyCredential")
    legacy_page.goto(link)
    assert "cannot use passkeys" in legacy_page.inner_text("#error p") and not legacy_page.is_visible("#join")
    scriptless_page.goto(link)
    assert scriptless_page.is_visible("noscript p")
    page = accept_invitation(site.open_page(), link)
    page.goto(link)
    assert "works once" in page.inner_text("#error p") and not page.is_visible("#join")


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1200, "light")])
def test_every_page_fits_viewport_and_passes_axe(site, width, scheme):
    page = site.open_page(viewport={"width": width, "height": 640}, color_scheme=scheme)
    page.goto("/sign-in")
    assert_accessible(page)
    page.goto(site.create_link("reviewer-1"))
    page.wait_for_selector("#join")
    assert_accessible(page)
    page.click("#join")
    page.wait_for_selector(".empty")
    assert_accessible(page)

    run = make_refund(
        URL, 900, text=f"See {URL}\u200b.", started="2026-01-05T09:00:00Z", tags={"ticket": URL}
    )
    answers = {"answers": [[True, False], [None, True], [True, True]], "reasons": [[None, URL]] * 3}
    run["readings"]["doubt"] = answers | {"facts": [URL, "It arrived", "It was paid for"]}
    site.record_run(run | {"sources": [{"label": URL, "text": URL * 9}, {"uri": URL}, {"text": "An order."}]})
    site.record_run(make_refund("unkept", 900, output={"label": "A reply"}))
    vfr.record(make_refund("drawn"), policy=SPOT_CHECK_POLICY, ledger=LEDGER)
    for path in (
        "/",
        "/runs",
        *map(get_review_path, ("none", "unkept", "drawn")),
        f"{get_review_path(URL)}/checks",
    ):
        page.goto(path)
        assert_accessible(page)
    page.goto(get_review_path(URL))
    assert_accessible(page)
    page.click("#reject")
    assert_accessible(page)
    page.click("#back")
    page.click("#edit")
    assert_accessible(page)
    page.fill("#editor", f"Read {URL}\u200b.")
    page.click("#check-edit")
    page.wait_for_selector("#preview")
    assert_accessible(page)
    sign_review(page, "Mended.")
    assert_accessible(page)

    accept_invitation(page, site.create_link("auditor-1", "--auditor"))
    assert_accessible(page)
    page.goto(f"/runs/{compute_run_key(URL)}")
    assert_accessible(page)


def test_example_produces_signed_review_and_removes_its_ledger(browser):
    command = [sys.executable, ROOT / "examples" / "service" / "try_it.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        try:
            output = ""
            while not (ledger := re.search(r"\S+/ledger", output)):
                output += (line := example.stdout.readline())
                assert line
            page = accept_invitation(create_device(browser), re.search(r"http\S+", output)[0])
            tags = [tag.split()[0] for tag in page.locator(".queue .tag").all_inner_texts()]
            assert tags == ["Overdue", "Overdue", "Due", "Due", "Spot"]
            page.click("text=Start reviewing")
            page.wait_for_url("**/review/*")
            page.click("#edit")
            page.get_by_label("Amount").fill("48")
            page.click("#check-edit")
            sign_review(page, "The order was for 48.")
            track = vfr.Ledger(ledger[0]).status("made-up/refund-1042").track
            assert track.run.reviews[0].signature and track.clearance and track.candidate.json["amount"] == 48
        finally:
            example.terminate()
    assert not Path(ledger[0]).exists()
