"""The review pages: visibility, signing and storage, and requests that must never clear a run."""

import html
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from gallery import EXAMPLES, HOSTILE
from hypothesis import given
from hypothesis import strategies as st
from ledgers import LEDGER, get_text_file
from reviewers import Visitor, create_invitation, create_visitor, get_attribute, get_review_path
from services import REFUNDS, TEXT, Site, get_run_path, make_refund
from support import replace_once, run_cli, write_file

import vfr
from vfr.ledger.entry import compute_run_key
from vfr.service.pages import exact_text

EDITED_TEXT = "We will refund you in full."
SPOT_CHECK_POLICY = REFUNDS | {"name": "drawn", "spot_checks": {"rate": 1}}
FINANCE_OPTION = "--role=finance"


@pytest.fixture
def site():
    return Site(REFUNDS, SPOT_CHECK_POLICY)


def record_refund(id, amount=900, policy=REFUNDS, **extra_fields):
    vfr.record(make_refund(id, amount, **extra_fields), policy=policy, ledger=LEDGER)


def load_track(id):
    return vfr.Ledger(LEDGER).status(id).track


def try_release(site, id, text=TEXT):
    pipeline = site.make_pipeline_client(f"pipeline-{len(site.service.tokens.list_tokens())}")
    return pipeline.post(get_run_path(id, "release"), json={"output": {"text": text}}).is_success


def create_finance_reviewers(site, count=2):
    return [create_visitor(site, f"reviewer-{number + 1}", FINANCE_OPTION) for number in range(count)]


def is_denied(visitor, id):
    """Return whether every review route for run `id` gives `visitor` a 404, even with the right version."""
    version, path = get_run_version(id), get_review_path(id)
    verdict = {"version": version, "approved": True, "rationale": "Seen."}
    responses = [visitor.get(path), visitor.get(f"{path}/checks"), visitor.send_review(id, verdict, {})]
    responses += (
        visitor.post(f"{path}/options", verdict=verdict),
        visitor.post(f"{path}/hold", version=version),
    )
    responses += (
        visitor.post(f"{path}/{action}", version=version, edit=[])
        for action in ("form", "cleanup", "preview")
    )
    return {response.status_code for response in responses} == {404} and path not in visitor.get_inbox()


def get_run_version(id):
    return vfr.Ledger(LEDGER).store.get_history(compute_run_key(id))[-1].digest


@pytest.mark.both_stores
def test_reviews_signed_with_each_algorithm_verify_offline(site):
    record_refund(id := "a/b c?d#%2F é", unsure=True)
    algorithms = {"reviewer-1": "ES256", "reviewer-2": "EdDSA", "reviewer-3": "RS256"}
    first, second, third = (
        create_visitor(site, by, FINANCE_OPTION, algorithm=algorithm) for by, algorithm in algorithms.items()
    )
    first.submit_review(id)
    second.submit_review(id, edit=EDITED_TEXT, rationale="All of it\nis owed.")
    assert not try_release(site, id, EDITED_TEXT)
    third.submit_review(id)
    assert [try_release(site, id, text) for text in (TEXT, EDITED_TEXT, EDITED_TEXT)] == [False, True, False]
    assert [
        (review.by, review.role, review.gates, review.rationale) for review in load_track(id).run.reviews
    ] == [
        ("reviewer-1", "finance", ("LARGE", "UNSURE"), "Seen."),
        ("reviewer-2", "finance", ("LARGE", "UNSURE"), "All of it\nis owed."),
        ("reviewer-3", "finance", ("LARGE",), "Seen."),
    ]
    roster = write_file(Path("reviewers.yaml"), run_cli("roster", LEDGER).stdout)
    assert vfr.verify(LEDGER, policy=REFUNDS, reviewers=roster).verdict == "verified"


def test_person_counts_once_across_id_variants_and_keys(site):
    record_refund("r")
    first, second_device = (
        create_visitor(site, "reviewer-1", FINANCE_OPTION),
        create_visitor(site, "reviewer-1"),
    )
    verdict = first.fill_review_form("r")
    credential = first.sign_review("r", verdict)
    assert first.send_review("r", verdict, credential).is_success
    assert first.send_review("r", verdict | {"version": get_run_version("r")}, credential).status_code == 404
    assert is_denied(first, "r") and is_denied(second_device, "r")
    assert run_cli("people", "invite", LEDGER, "Reviewer 1", FINANCE_OPTION).exit_code == 2
    alias = Visitor(site)
    alias.passkey, alias.passkey.id = first.passkey, b"the same key under another id"
    assert alias.accept_invitation(create_invitation("reviewer-2", FINANCE_OPTION)).status_code == 422
    assert len(load_track("r").run.reviews) == 1 and not try_release(site, "r")


def test_author_and_wrong_role_are_denied(site):
    record_refund("r", author="REVIEWER 1")
    record_refund("closed", 10, SPOT_CHECK_POLICY, author="REVIEWER 1", outcome="executed")
    author, other_reviewer = create_finance_reviewers(site)
    other_reviewer.submit_review("r")
    assert is_denied(author, "r") and is_denied(author, "closed")
    assert is_denied(create_visitor(site, "reviewer-3", "--role=legal"), "r")
    assert not try_release(site, "r")


@pytest.mark.parametrize(("change", "status"), [("remove", 401), ("reset", 401), ("roles", 404)])
def test_signed_review_is_rejected_after_access_is_revoked(site, change, status):
    record_refund("r")
    first, second = create_finance_reviewers(site)
    first.submit_review("r")
    credential = second.sign_review("r", verdict := second.fill_review_form("r"))
    assert run_cli("people", change, LEDGER, "reviewer-2").exit_code == 0
    assert second.send_review("r", verdict, credential).status_code == status
    assert not try_release(site, "r")


def test_signature_is_bound_to_run_candidate_verdict_rationale_and_person(site):
    record_refund("r")
    record_refund("other")
    first, second = create_finance_reviewers(site)
    other_verdict, verdict = first.fill_review_form("other"), first.fill_review_form("r")
    approval, rejection = (
        first.sign_review("r", verdict),
        first.sign_review("r", verdict | {"approved": False}),
    )
    options = first.post(f"{get_review_path('r')}/options", verdict=verdict).json()["options"]
    responses = [
        first.send_review("other", other_verdict, approval),
        first.send_review("r", verdict | {"edit": EDITED_TEXT}, approval),
        first.send_review("r", verdict, first.sign_review("r", verdict | {"edit": EDITED_TEXT})),
        first.send_review("r", verdict, rejection),
        first.send_review("r", verdict | {"rationale": "Another."}, approval),
        first.send_review("r", verdict, first.build_sign_in_assertion()),
        first.send_review("r", verdict, second.passkey.get_assertion(options)),
        second.send_review("r", verdict, approval),
        Visitor(site).post("/sign-in", credential=approval),
    ]
    assert [response.status_code for response in responses] == [403] * len(responses)
    for forged_fields in ({"by": "reviewer-2"}, {"role": "legal"}, {"gates": ["UNSURE"]}):
        assert first.send_review("r", verdict | forged_fields, approval).status_code == 422
    assert load_track("r").revision == load_track("other").revision == 1
    assert first.send_review("r", verdict, approval).is_success


def test_approval_before_edit_does_not_count(site):
    record_refund("r")
    early_reviewer, slow_reviewer, editor = create_finance_reviewers(site, 3)
    early_reviewer.submit_review("r")
    credential = slow_reviewer.sign_review("r", verdict := slow_reviewer.fill_review_form("r"))
    slow_reviewer.get_inbox()
    editor.submit_review("r", edit=EDITED_TEXT)
    assert slow_reviewer.send_review("r", verdict, credential).status_code == 409
    assert slow_reviewer.send_review("r", slow_reviewer.fill_review_form("r"), credential).status_code == 403
    assert not try_release(site, "r", EDITED_TEXT) and not try_release(site, "r", TEXT)
    assert early_reviewer.get_inbox() == slow_reviewer.get_inbox() == [get_review_path("r")]
    early_reviewer.submit_review("r")
    assert try_release(site, "r", EDITED_TEXT)


def test_pages_do_not_reveal_other_reviews(site):
    record_refund("r")
    record_refund("rejected")
    first, second = create_finance_reviewers(site)

    def get_visible_pages(id):
        pages = [
            second.get(path).text for path in (get_review_path(id), f"{get_review_path(id)}/checks", "/")
        ]
        return [re.sub("[0-9a-f]{32,}", "", page) for page in pages]

    first.submit_review("rejected", approved=False)
    before = get_visible_pages("r")
    first.submit_review("r", rationale="A telling reason.")
    assert get_visible_pages("r") == before
    assert get_visible_pages("rejected") == get_visible_pages("never recorded")
    for path in (
        "/runs",
        f"/runs/{compute_run_key('r')}",
        f"/runs/{compute_run_key('r')}/track.ttl",
        "/roster.yaml",
    ):
        assert second.get(path).status_code == 403
    assert second.get(get_run_path("r")).status_code == 401


def test_spot_check_shows_original_output_and_no_decision(site):
    first, second, third = create_finance_reviewers(site, 3)
    record_refund("held", policy=SPOT_CHECK_POLICY)
    record_refund("calm", 10, SPOT_CHECK_POLICY)
    first.submit_review("held", edit=EDITED_TEXT)
    page = second.open_run("held").text
    assert EDITED_TEXT in page and "reviewer-1" not in page
    second.submit_review("held")
    held_page, calm_page = (
        re.sub("[0-9a-f]{32}|held|calm", "", third.open_run(id).text) for id in ("held", "calm")
    )
    assert held_page == calm_page and TEXT in held_page
    assert third.get(f"{get_review_path('held')}/checks").status_code == 404
    credential = third.sign_review("held", verdict := third.fill_review_form("held", approved=False))
    assert try_release(site, "held", EDITED_TEXT)
    assert third.send_review("held", verdict, credential).is_success
    spot_check = load_track("held").spot_check
    assert (spot_check.by, spot_check.approved, bool(spot_check.signature)) == ("reviewer-3", False, True)
    assert first.get_inbox() == [get_review_path("calm")]


def test_tasks_are_leased_exclusively_overdue_first(site):
    record_refund("new")
    record_refund("drawn", 10, SPOT_CHECK_POLICY)
    record_refund("late", started=datetime.now(UTC) - timedelta(days=3))
    first, second = create_finance_reviewers(site)
    overdue_path, new_path, drawn_path = expected_order = [
        get_review_path(id) for id in ("late", "new", "drawn")
    ]
    assert first.get_inbox() == expected_order
    page = first.get("/next", follow_redirects=True)
    assert (page.url.path, second.get("/next").headers["location"]) == (overdue_path, new_path)
    assert second.open_run("late").status_code == 409
    for expected_path in (drawn_path, "/"):
        page = first.get(get_attribute(page, 'id="skip" href'), follow_redirects=True)
        assert page.url.path == expected_path
    assert second.open_run("late").is_success
    second.post("/sign-out")
    assert first.open_run("late").is_success


def test_person_with_two_roles_reviews_in_each_and_edits_only_where_allowed():
    gates = [REFUNDS["gates"][0], {"id": "LAW", "if": "unsure", "then": "legal_look"}]
    obligations = REFUNDS["obligations"] | {"legal_look": {"by": "person", "role": "legal"}}
    policy = REFUNDS | {"gates": gates, "obligations": obligations}
    record_refund("r", policy=policy, unsure=True)
    record_refund("unkept", policy=policy, output={"label": "A reply", "sha256": "0" * 64})
    reviewer = create_visitor(Site(policy), "reviewer-1", FINANCE_OPTION, "--role=legal")
    reviewer.submit_review("r")
    for id in ("r", "unkept"):
        assert 'id="editor"' not in (page := reviewer.open_run(id).text)
        assert ('id="not-kept"' in page) == (id == "unkept")
        assert (
            reviewer.post(
                f"{get_review_path(id)}/options", verdict=reviewer.fill_review_form(id, edit=EDITED_TEXT)
            ).status_code
            == 403
        )
        reviewer.submit_review(id)
    roles_and_gates = [(review.role, review.gates) for review in load_track("r").run.reviews]
    assert roles_and_gates == [("finance", ("LARGE",)), ("legal", ("LAW",))]


def test_invalid_form_is_rejected_before_signing(site):
    record_refund("r")
    [first] = create_finance_reviewers(site, 1)
    verdict = first.fill_review_form("r")
    invalid_overrides = [
        {"rationale": " \u200b"},
        {"rationale": "a" * 10_001},
        {"rationale": "\ud800"},
        {"approved": "no"},
    ]
    invalid_overrides += (
        {"edit": "\n"},
        {"edit": "\ud800"},
        {"edit": "a" * 500_001},
        {"edit": EDITED_TEXT, "approved": False},
    )
    for overrides in invalid_overrides:
        body, headers = json.dumps({"verdict": verdict | overrides}), {"Content-Type": "application/json"}
        assert (
            first.http.post(f"{get_review_path('r')}/options", content=body, headers=headers).status_code
            == 422
        )


def test_edit_preserves_line_endings_and_hidden_characters(site):
    record_refund("r", text=(text := "\nDear customer,\r\n\r\nPay \u202e21\x00.\r\nBye\n "))
    first, second = create_finance_reviewers(site)
    page = first.open_run("r")
    assert json.loads(get_attribute(page, "data-text")) == text
    assert re.findall(r"<mark[^>]*>(.*?)</mark>", page.text) == ["U+202E", "U+0000"]
    textarea_text = text.replace("\r\n", "\n")
    first.submit_review("r", edit=textarea_text)
    assert load_track("r").run.reviews[0].edit is None
    second.submit_review("r", edit=textarea_text.replace("Dear", "Good day,\ndear"))
    assert load_track("r").candidate.text == text.replace("Dear", "Good day,\r\ndear")


TEXTS = st.text("ab. <&\r\n\t\x00\u202e\u200b\u200d\ufe0f\u2764\U000e0041")


@given(TEXTS, TEXTS)
def test_rendered_text_and_diff_round_trip(before, after):
    def extract_text(markup, excluded_tag="none"):
        markup = re.sub(f"(?s)<{excluded_tag}.*?</{excluded_tag}>|</?(ins|del)[^>]*>", "", markup)
        return html.unescape(
            re.sub(r"<mark[^>]*>U\+(\w+)</mark>", lambda code: chr(int(code[1], 16)), markup)
        )

    assert extract_text(markup := exact_text.render_marked_text(before)) == before
    assert not re.search("[\x00\u202e\u200b\U000e0041]|\r(?!\n)|[ab ][\u200d\ufe0f]", markup)
    diff = exact_text.render_diff(before, after)
    assert (extract_text(diff, "ins"), extract_text(diff, "del")) == (before, after)
    assert exact_text.restore_line_endings(before, re.sub("\r\n?", "\n", before)) == before
    assert not exact_text.find_hidden_characters(exact_text.remove_hidden_characters(before))


def test_diff_marks_distant_changes_separately():
    text = " ".join(f"Line {number} of the terms stays as it is." for number in range(900))
    markup = exact_text.render_diff(text, text.replace(" 7 ", " seven ").replace(" 890 ", " many "))
    assert re.findall("<(?:del|ins)>(.*?)<", markup) == ["7", "seven", "890", "many"]


def test_long_text_is_split_into_blocks_losslessly():
    text = "A line.\r\n" * 3000 + "word " * 5000 + "x" * 25_000 + "\n\nThe end."
    blocks = re.findall("(?s)<div>(.*?)</div>", exact_text.render_text_blocks(text))
    assert len(blocks) > 5 and "".join(blocks) == text


def test_emoji_and_arabic_joiners_are_not_flagged_as_hidden():
    assert not exact_text.find_hidden_characters("❤️ 👩\u200d💻 \u0645\u06cc\u200c\u062e 12\xa0€\r\n")


def test_user_text_is_escaped_on_every_page():
    policy = REFUNDS | {
        "name": HOSTILE,
        "variables": REFUNDS["variables"] | {"d": {"metric": "dissent-fraction"}},
    }
    run = make_refund(HOSTILE, 900, tags={HOSTILE: HOSTILE}, output={"label": HOSTILE, "text": HOSTILE})
    run["sources"] = [{"label": HOSTILE, "text": HOSTILE}, {"uri": "javascript:alert(1)"}]
    run["readings"]["d"] = {
        "answers": [[False]],
        "checkers": [HOSTILE],
        "facts": [HOSTILE],
        "reasons": [[HOSTILE]],
    }
    vfr.record(run, policy=policy, ledger=LEDGER)
    site, path = Site(policy), get_review_path(HOSTILE)
    (first, second), auditor = (
        create_finance_reviewers(site),
        create_visitor(site, "<img src=x>", "--auditor"),
    )
    preview = first.post(f"{path}/preview", version=get_run_version(HOSTILE), edit=HOSTILE * 2).json()["html"]
    first.submit_review(HOSTILE, edit=HOSTILE * 2, rationale=HOSTILE)
    pages = [second.get(page_path) for page_path in ("/", path, f"{path}/checks")]
    pages += auditor.get("/runs"), auditor.get(f"/runs/{compute_run_key(HOSTILE)}")
    pages.append(auditor.get("/runs", params={"id": HOSTILE}))
    for page in [preview, *(page.raise_for_status().text for page in pages)]:
        assert "&lt;img src=x&gt;{{7*7}}" in page
        assert not re.search('<img|<script>|href="javascript|\u202e', re.sub(' value="[^"]*"', "", page))


@pytest.mark.parametrize(
    ("name", "old", "new", "dissent"),
    [
        ("readers/allow", "stance: support", "stance: refute", "The maker's notice recalls the K2 kettle."),
        ("findings/escalate", "AFFIRM", "DENY", ""),
    ],
)
def test_panel_run_page_shows_hold_reason_and_dissenter(name, old, new, dissent):
    policy = (EXAMPLES / name).with_name("policy.yaml")
    run = write_file(Path("run.yaml"), replace_once((EXAMPLES / f"{name}.yaml").read_text(), old, new))
    recorded_run = vfr.record(run, policy=policy, ledger=LEDGER)
    page = html.unescape(
        create_visitor(Site(policy), "reviewer-1").open_run(recorded_run.run.id).raise_for_status().text
    )
    [(variable, reading)] = recorded_run.decision.readings.items()
    run_reading = recorded_run.run.readings[variable]
    assert reading.result.cause(run_reading)[1:] in page and dissent in page
    [dissenter] = {voter for voter, vote in reading.result.votes(run_reading) if vote != "passed"}
    assert re.findall('<li><span class="soft"><bdi>(.*?)<', page) == [dissenter]


def test_damaged_run_returns_error_page_and_inbox_still_renders(site):
    record_refund("r")
    [first] = create_finance_reviewers(site, 1)
    assert first.get_inbox()
    write_file(get_text_file(1), get_text_file(1).read_text().replace(TEXT, EDITED_TEXT))
    assert EDITED_TEXT not in first.get("/").raise_for_status().text
    assert (first.open_run("r").status_code, first.open_run("r").headers["content-type"][:9]) == (
        500,
        "text/html",
    )
