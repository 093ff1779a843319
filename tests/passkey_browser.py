"""Real Chromium, with a separate profile and virtual authenticator for each person."""

from contextlib import contextmanager
from importlib.resources import files

from browsers import find_program
lazy from playwright.sync_api import sync_playwright

_AUTHENTICATOR_OPTIONS = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_program("chromium"))


def create_device(browser, **options):
    """Return a page whose `errors` collects script errors and Content Security Policy violations."""
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(60_000)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(error.message))
    page.on("console", lambda log: "Content Security" in log.text and page.errors.append(log.text))
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    authenticator = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": _AUTHENTICATOR_OPTIONS})
    page.set_user_verified = lambda is_verified: devtools.send(
        "WebAuthn.setUserVerified", authenticator | {"isUserVerified": is_verified}
    )
    return page


def accept_invitation(page, link):
    page.goto(link)
    page.click("#join")
    page.wait_for_url(lambda url: "/join" not in url)
    return page


def find_accessibility_violations(page):
    """Return each axe rule that `page` violates, with its first offending element."""
    page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text("utf-8"))
    violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [
        (violation["id"], violation["nodes"][0]["html"], violation["nodes"][0]["failureSummary"])
        for violation in violations
    ]
