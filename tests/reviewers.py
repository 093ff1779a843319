"""An HTTP client for the service's pages. It sends the same requests as the pages' scripts."""

import html
import re

from authenticator import Authenticator
from ledgers import LEDGER
from support import run_cli

from vfr.ledger.entry import compute_run_key


def create_invitation(id, *options):
    """Invite `id`, and return the invitation's secret."""
    result = run_cli("people", "invite", LEDGER, id, *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip().partition("#")[2]


def get_review_path(run_id):
    return f"/review/{compute_run_key(run_id)}"


def get_attribute(page, name):
    return html.unescape(re.search(f' {name}="([^"]*)"', page.text)[1])


class Visitor:
    """A simulated browser with one passkey."""

    def __init__(self, site, **authenticator_options):
        self.http = site.make_client({"Origin": site.settings.url})
        self.passkey = Authenticator(site.settings.url, **authenticator_options)
        self.get, self.post = self.http.get, lambda path, **body: self.http.post(path, json=body)

    def accept_invitation(self, secret):
        options = self.post("/join/options", secret=secret).json()["options"]
        return self.post("/join", secret=secret, credential=self.passkey.create_credential(options))

    def build_sign_in_assertion(self):
        return self.passkey.get_assertion(self.post("/sign-in/options").json()["options"])

    def sign_in(self):
        return self.post("/sign-in", credential=self.build_sign_in_assertion())

    def get_inbox(self):
        return re.findall('href="(/review/[0-9a-f]+)"', self.get("/").text)

    def open_run(self, run_id):
        return self.get(get_review_path(run_id))

    def fill_review_form(self, run_id, **overrides):
        """Open the run's page, and return an approval form with `overrides` applied."""
        version = get_attribute(self.open_run(run_id), "data-version")
        return {"version": version, "approved": True, "rationale": "Seen."} | overrides

    def sign_review(self, run_id, verdict):
        response = self.post(f"{get_review_path(run_id)}/options", verdict=verdict)
        assert response.is_success, response.text
        return self.passkey.get_assertion(response.json()["options"])

    def send_review(self, run_id, verdict, credential):
        return self.post(get_review_path(run_id), verdict=verdict, credential=credential)

    def submit_review(self, run_id, **overrides):
        verdict = self.fill_review_form(run_id, **overrides)
        response = self.send_review(run_id, verdict, self.sign_review(run_id, verdict))
        assert response.is_success, response.text


def create_visitor(site, id, *options, **authenticator_options):
    visitor = Visitor(site, **authenticator_options)
    assert visitor.accept_invitation(create_invitation(id, *options)).is_success
    return visitor
