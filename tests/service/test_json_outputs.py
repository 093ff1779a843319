"""The review pages for a JSON output: its fields, its form, and what an edit is told before signing."""

import html
import json
import re
from decimal import Decimal

import pytest
from gallery import HOSTILE
from hypothesis import given
from hypothesis import strategies as st
from ledgers import LEDGER
from refund_forms import POLICY, REFUND, load_candidate, record_document
from reviewers import create_visitor, get_review_path
from services import REFUNDS, Site, make_refund

import vfr
from vfr.service.pages.fields.diff import list_differences
from vfr.service.pages.fields.schema import FieldSchema

UNTYPED_POLICY = {key: value for key, value in POLICY.items() if key != "output_schema"}


@pytest.fixture
def site():
    return Site(POLICY)


@pytest.fixture
def reviewer(site):
    return create_visitor(site, "reviewer-1", "--role=finance")


def extract_text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def get_output_text(visitor, id):
    return extract_text(re.search('(?s)id="output">(.*?)<div id="editor"', visitor.open_run(id).text)[1])


def post_edit(visitor, action, id, edit):
    version = visitor.fill_review_form(id)["version"]
    return visitor.post(f"{get_review_path(id)}/{action}", version=version, edit=edit)


def make_change(value, *path, type="number"):
    return {"path": path, "type": type, "value": value}


def set_amount(text):
    return [make_change(text, "amount")]


def test_fields_follow_schema_order_titles_and_descriptions(reviewer):
    record_document("r", REFUND | {"message": 'Say "hi"\\\nnow', "an_extra": []})
    assert get_output_text(reviewer, "r") == (
        'Order number 9223372036854775807 Amount In euros. 150 Reason faulty Message Say "hi"\\ now'
        " Items Item 1 Name kettle Quantity 1 Item 2 Name mug Quantity 4"
        " Coupon No value Urgent No Rate 0.12345678901234567890123 An extra Empty list"
    )


def test_different_values_never_look_alike(reviewer):
    values = [
        150,
        "150",
        "150 ",
        " 150",
        None,
        "null",
        "No value",
        "",
        " ",
        True,
        "Yes",
        "true",
        [],
        {},
        [150],
    ]
    values += Decimal("1e21"), "1e+21", "Empty list", "15\u200b0", Decimal("1.125"), "1.125"
    for number, value in enumerate(values):
        record_document(f"r{number}", {"amount": 150, "x": value}, UNTYPED_POLICY)
    assert len({get_output_text(reviewer, f"r{number}") for number in range(len(values))}) == len(values)


def test_keys_are_shown_where_labels_collide_and_hidden_characters_are_marked(reviewer):
    record_document("r", REFUND | {"Amount": 5, "order_number": 6, "note ": "x", "a\u202eb": "c\x00d"})
    page, text = reviewer.open_run("r").text, get_output_text(reviewer, "r")
    for key in ("amount", "Amount", "order", "order_number", "note"):
        assert f"“ {key} ”" in text
    assert re.findall("<mark[^>]*>(.*?)<", page) == ["U+202E", "U+0000"]
    assert 'id="hidden">' in page


@pytest.mark.parametrize("document", [150, None, "text", [1, {"a": None}], {}])
def test_any_json_value_is_shown_and_replaced(reviewer, document):
    policy = REFUNDS | {"variables": {"amount": {"type": "number"}}, "gates": REFUNDS["gates"][:1]}
    run = {"id": "r", "readings": {"amount": 900}, "output": {"json": document}}
    vfr.record(run, policy=policy, ledger=LEDGER)
    assert get_output_text(reviewer, "r") and reviewer.get_inbox()
    assert 'data-path="[]"' in post_edit(reviewer, "form", "r", []).json()["html"]
    assert "After 7" in extract_text(post_edit(reviewer, "preview", "r", [make_change("7")]).json()["html"])


def test_wide_output_omits_nothing_and_has_bounded_elements(reviewer):
    rows = [{f"cell_{row}_{column}": "\u200b" * 20 for column in range(250)} for row in range(20)]
    record_document(
        "r", {"amount": 150, "rows": rows, "wide": list(range(5000)), "z": "last"}, UNTYPED_POLICY
    )
    page = reviewer.open_run("r").text
    assert len(set(re.findall(r"[Cc]ell[_ ](\d+[_ ]\d+)", page))) == 20 * 250
    assert "5000: 4999" in page and "Z last" in extract_text(page)
    assert page.count("<dt>") <= 2_001 and page.count("<mark") <= 2_000
    assert "cannot be edited here" in post_edit(reviewer, "form", "r", []).json()["html"]


def test_form_follows_the_matching_branch_of_a_union(reviewer):
    def make_branch(kind, title):
        properties = {"kind": {"const": kind}, "target": {"type": ["string", "null"], "title": title}}
        return {"type": "object", "required": ["kind", "target"], "properties": properties}

    schema = {
        "allOf": [{"properties": {"amount": {"title": "Sum"}}}, {"required": ["amount"]}],
        "properties": {"to": {"oneOf": [make_branch("card", "Card"), make_branch("bank", "Account")]}},
    }
    record_document(
        "r", {"amount": 150, "to": {"kind": "bank", "target": "X"}}, POLICY | {"output_schema": schema}
    )
    form = post_edit(reviewer, "form", "r", []).json()["html"]
    assert extract_text(form) == "The output Sum To Remove Kind bank Account Change to no value"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 120 ", 120),
        ("0120.50", Decimal("120.5")),
        (".5", Decimal("0.5")),
        (f"1.{'1' * 30}", Decimal(f"1.{'1' * 30}")),
    ],
)
def test_typed_number_is_stored_exactly(reviewer, text, expected):
    record_document("r")
    reviewer.submit_review("r", edit=set_amount(text))
    assert load_candidate("r") == REFUND | {"amount": expected}


def test_ambiguous_number_is_refused_with_its_field(reviewer):
    record_document("r")
    for text in (
        "1,200",
        "12,50",
        "1.200",
        "1 200",
        "1_200",
        "1e3",
        "",
        "NaN",
        "€12",
        "\u0661\u0662",
        "1.2.3",
    ):
        problem = post_edit(reviewer, "preview", "r", set_amount(text)).json()
        assert problem["error"].startswith("“Amount” ") and problem["place"] == '["amount"]', text
    assert "1.234 between 1 and 2" in extract_text(
        post_edit(reviewer, "preview", "r", set_amount("1.234")).json()["html"]
    )


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (set_amount("5001"), "the rule LIMIT would stop them. Amount is now 5001, above 5000"),
        (set_amount("-1"), "the rules for “Amount”, which must be a number, at least 0"),
        ([make_change("1.5", "order")], "the rules for “Order number”, which must be a whole number"),
        ([make_change('"x"', "coupon", type="json")], "which must be text, in the pattern ^[A-Z]+$"),
        ([make_change("", "reason", type="remove")], '"reason" is a required property'),
        (set_amount("9" * 500), "over 400 digits"),
        ([make_change("\ud800", "message", type="text")], ""),
        ([make_change("1", "items", 7)], "load the page again"),
        ([make_change("1", "amount", "x")], "load the page again"),
        ([make_change("1", "items", "x", type="json")], "load the page again"),
        ([make_change("{", "amount", type="json")], "load the page again"),
        ([make_change("", type="remove")], "load the page again"),
        ('{"amount": 1}', "load the page again"),
    ],
)
def test_unacceptable_edit_is_refused_before_signing(reviewer, edit, expected):
    record_document("r")
    verdict = reviewer.fill_review_form("r", edit=edit)
    for action, body in (("preview", verdict), ("options", {"verdict": verdict})):
        response = reviewer.http.post(
            f"{get_review_path('r')}/{action}",
            content=json.dumps(body),
            headers={"Content-Type": "application/json"},
        )
        assert response.status_code == 422 and expected in response.json()["error"]


def test_queue_follows_the_obligations_that_an_edit_adds_and_removes(site, reviewer):
    record_document("r")
    editor, bystander = create_visitor(site, "reviewer-2"), create_visitor(site, "reviewer-3")
    assert post_edit(editor, "preview", "r", set_amount("600")).json()["remaining_approvals"] == [
        "It then still needs 2 more approvals from the role “finance”.",
        "Amount is now 600, above 500.",
    ]
    editor.submit_review("r", edit=set_amount("600"))
    assert (editor.get_inbox(), bystander.get_inbox()) == ([], [])
    assert reviewer.get_inbox() == [get_review_path("r")]
    page = extract_text(reviewer.open_run("r").text)
    assert "change: Amount is now 600, above 500. As the AI wrote it: Amount was 150, above 100." in page
    assert "needs 2 people" in page and "reviewer-2" not in page
    reviewer.submit_review("r", edit=set_amount("200"))
    assert vfr.Ledger(LEDGER).release(
        "r", output=REFUND | {"amount": 200}, reviewers=site.service.people.get_roster()
    )


def test_edit_is_signed_in_the_role_that_its_new_gate_needs(reviewer):
    record_document("r")
    reviewer.submit_review("r", edit=set_amount("600"))
    track = vfr.Ledger(LEDGER).status("r").track
    assert track.run.reviews[0].role == "finance"
    assert [(obligation.gate.id, obligation.approvals) for obligation in track.decision.outstanding] == [
        ("LARGE", (0,))
    ]


def test_reviewer_may_edit_under_a_gate_that_only_an_edit_fired(site, reviewer):
    obligations = POLICY["obligations"] | {"one": POLICY["obligations"]["one"] | {"role": "support"}}
    record_document("r", policy=POLICY | {"obligations": obligations})
    editor = create_visitor(site, "reviewer-2", "--role=support")
    assert reviewer.get_inbox() == []
    editor.submit_review("r", edit=set_amount("600"))
    assert post_edit(reviewer, "preview", "r", set_amount("200")).json()["remaining_approvals"] == [
        "It then still needs 1 more approval from the role “support”."
    ]
    reviewer.submit_review("r", edit=set_amount("200"))
    assert load_candidate("r")["amount"] == 200
    assert (reviewer.get_inbox(), editor.get_inbox()) == ([], [get_review_path("r")])


@pytest.mark.parametrize(
    ("consequence", "expected"),
    [
        ("legal_look", "1 more approval from the role “finance” and 1 more approval from the role “legal”"),
        ("stop", "the rule UNSURE would stop them"),
    ],
)
def test_text_edit_is_told_that_a_reading_does_not_survive(reviewer, consequence, expected):
    gates = [REFUNDS["gates"][0], REFUNDS["gates"][1] | {"then": consequence}]
    obligations = REFUNDS["obligations"] | {"legal_look": {"by": "person", "role": "legal"}}
    vfr.record(
        make_refund("r", 900), policy=REFUNDS | {"gates": gates, "obligations": obligations}, ledger=LEDGER
    )
    response = post_edit(reviewer, "preview", "r", "Other words.").text
    assert expected in response and "The check for “unsure” does not cover a changed version" in response


def test_user_text_is_escaped_in_fields_form_and_differences(reviewer):
    properties = {
        HOSTILE: {"title": HOSTILE, "description": HOSTILE, "enum": [HOSTILE, "b"]},
        "x": {"title": HOSTILE},
    }
    document = {"amount": 150, HOSTILE: HOSTILE, "list": [HOSTILE] * 201}
    record_document("r", document, POLICY | {"output_schema": {"properties": properties}})
    edit = [make_change('"b"', HOSTILE, type="json")]
    pages = [post_edit(reviewer, action, "r", edit).json()["html"] for action in ("form", "preview")]
    for page in (*pages, reviewer.open_run("r").text, reviewer.get("/").text):
        assert "&lt;img src=x&gt;" in page and not re.search("<img|<script>|\u202e", page)


SCALARS = st.sampled_from([None, True, 1, "1", "", 0, False])
DOCUMENTS = st.recursive(
    SCALARS, lambda values: st.lists(values) | st.dictionaries(st.sampled_from("abc"), values)
)


@given(DOCUMENTS, DOCUMENTS)
def test_differences_are_listed_exactly_when_documents_differ(before, after):
    differences, _ = list_differences(before, after, FieldSchema.from_text(None))
    assert bool(differences) == (json.dumps(before, sort_keys=True) != json.dumps(after, sort_keys=True))


def test_removed_item_does_not_shift_the_others(reviewer):
    record_document("r", {"amount": 150, "list": ["a", "b", "c", "d"]}, UNTYPED_POLICY)
    edit = [make_change("", "list", 0, type="remove"), make_change("e", "list", 2, type="text")]
    assert extract_text(post_edit(reviewer, "preview", "r", edit).json()["html"]) == (
        "List , Item 1 Removed a List , Item 3 Before d After e"
    )
