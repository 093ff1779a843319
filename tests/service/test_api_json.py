"""JSON outputs in the pipelines' API."""

from decimal import Decimal

import pytest
from refund_documents import POLICY, make_refund
from services import Site, create_reviewer, get_run_path, sign_off

TEXT_POLICY = POLICY | {
    "output_schema": None,
    "variables": {"amount": {"type": "number"}},
    "gates": POLICY["gates"][:2],
}


@pytest.fixture
def api():
    return Site(POLICY).make_pipeline_client()


def post_document(api, id, document, **fields):
    return api.post("/api/runs", json={"id": id, "output": {"json": document}, **fields})


def test_numbers_stay_exact_and_key_order_is_ignored(api):
    text = '{"amount":0.10000000000000000001,"id":18446744073709551615,"order":"A-17"}'
    reordered = '{"order": "A-17", "id": 18446744073709551615, "amount": 0.100000000000000000010}'

    def post_output(path, document_text, members=""):
        return api.post(path, content=f'{{{members}"output": {{"json": {document_text}}}}}')

    codes = [post_output("/api/runs", form, '"id": "r", ').status_code for form in (text, reordered)]
    assert codes == [201, 200]
    output = api.get(get_run_path("r", "output")).json(parse_float=Decimal)
    assert output["json"] == make_refund(Decimal("0.10000000000000000001"), id=2**64 - 1)
    assert output["text"] == text
    forms = text.replace("615", "614"), reordered
    assert [post_output(get_run_path("r", "release"), form).status_code for form in forms] == [409, 200]
    close_path, outcome = get_run_path("r", "close"), '"outcome": "executed", '
    assert post_output(close_path, text, outcome).json()["findings"] == []
    assert [post_output(close_path, form, outcome).status_code for form in forms] == [409, 200]
    assert (
        api.post(close_path, json={"outcome": "executed", "output": {"text": reordered}}).status_code == 200
    )


def test_schema_violation_is_reported(api):
    run = post_document(api, "r", {"amount": 5}).json()
    assert (run["stage"], run["schema_violation"]) == ("stopped", '"order" is a required property')
    response = api.post(get_run_path("r", "release"), json={"output": {"json": {"amount": 5}}})
    assert (response.status_code, run["schema_violation"] in response.json()["error"]) == (409, True)


def test_status_describes_the_edit(api):
    create_reviewer("reviewer-1", "finance")
    post_document(api, "r", make_refund(150))
    sign_off("r", "reviewer-1", "ONE", edit=make_refund(900))
    run = api.get(get_run_path("r")).json()
    assert (run["fired"], run["approvals"]) == (["ONE", "TWO"], {"TWO": {"given": 1, "needed": 2}})
    assert run["candidate_readings"]["amount"]["value"] == "900"
    assert api.get(get_run_path("r", "output")).json()["json"] == make_refund(900)


def test_text_output_has_null_json():
    api = Site(TEXT_POLICY).make_pipeline_client()
    api.post("/api/runs", json={"id": "r", "readings": {"amount": 5}, "output": {"text": "5"}})
    output = api.get(get_run_path("r", "output")).json()
    assert (output.pop("edited"), output["json"]) == (False, None)
    assert api.post(get_run_path("r", "release"), json={"output": output}).status_code == 200


@pytest.mark.parametrize(
    ("text", "amount", "expected_status"),
    [
        ("Original.", 150, 201),
        ("Original.", 5, 409),
        ("First edit.", 150, 409),
        ("First edit.", 900, 201),
        ("Second edit.", 150, 409),
        ("Second edit.", 900, 201),
        ("Another text.", 5, 201),
    ],
)
def test_superseding_run_needs_the_obligations_of_the_candidate_that_it_repeats(
    text, amount, expected_status
):
    api = Site(TEXT_POLICY).make_pipeline_client()
    create_reviewer("reviewer-1", "finance")
    api.post("/api/runs", json={"id": "r", "readings": {"amount": 150}, "output": {"text": "Original."}})
    sign_off("r", "reviewer-1", "ONE", edit="First edit.")
    sign_off("r", "reviewer-1", "ONE", edit="Second edit.", output="First edit.")
    run = {"id": "new", "supersedes": "r", "readings": {"amount": amount}, "output": {"text": text}}
    assert api.post("/api/runs", json=run).status_code == expected_status


def test_openapi_document_has_json_outputs(api):
    schemas = api.get("/api/openapi.json").json()["components"]["schemas"]
    assert all("json" in schemas[name]["properties"] for name in ("Artifact", "Output"))
