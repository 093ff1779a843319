"""The pipelines' API. All runs here are made up."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import pytest
from ledgers import LEDGER, get_entry_file, read_index_lines, verify_ledger
from services import REFUNDS, TEXT, Site, create_reviewer, get_run_path, make_refund, sign_off, wait_until
from support import run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
OUTPUT_BODY = {"output": {"text": TEXT}}


@pytest.fixture
def api(ledger_location):
    return Site().make_pipeline_client()


def post_run(api, run, **params):
    return api.post("/api/runs", json=run, params=params)


def post_release(api, id, body=OUTPUT_BODY):
    return api.post(get_run_path(id, "release"), json=body)


def test_cleared_run_is_released_once_and_closed(api):
    record_response = post_run(api, make_refund("r"))
    assert record_response.status_code == 201
    assert [record_response.json()[key] for key in ("stage", "releasable", "may_go_out")] == [
        "cleared",
        True,
        False,
    ]
    assert api.get(get_run_path("r")).json() == record_response.json()
    first_release, second_release = post_release(api, "r"), post_release(api, "r")
    assert (first_release.status_code, first_release.json()["may_go_out"]) == (200, True)
    assert (
        second_release.status_code,
        second_release.json()["run"]["stage"],
        second_release.json()["run"]["may_go_out"],
    ) == (
        409,
        "released",
        False,
    )
    close_response = api.post(get_run_path("r", "close"), json={"outcome": "executed", **OUTPUT_BODY})
    assert (close_response.json()["stage"], close_response.json()["findings"]) == ("executed", [])
    assert verify_ledger().exit_code == 0


def test_only_edited_output_is_released_after_two_approvals(api):
    for id in ("reviewer-1", "reviewer-2"):
        create_reviewer(id, "finance")
    post_run(api, make_refund("r", 900))
    sign_off("r", "reviewer-1", edit="We will refund half.")
    edit = api.get(get_run_path("r", "output")).json()
    assert (edit["text"], edit["edited"]) == ("We will refund half.", True)
    assert post_release(api, "r", {"output": {"sha256": edit["sha256"]}}).status_code == 409
    sign_off("r", "reviewer-2", output=edit["text"])
    original_release = post_release(api, "r")
    assert (original_release.status_code, original_release.json()["run"]["findings"][0]["rule"]) == (
        409,
        "OUT-02",
    )
    assert post_release(api, "r", {"output": {"text": edit["text"]}}).status_code == 200


def test_release_of_unreleasable_run_fails_and_stores_nothing(api):
    create_reviewer("reviewer-1", "finance")
    vfr.keygen("stranger")
    for id in ("waiting", "rejected", "by a stranger"):
        post_run(api, make_refund(id, 900))
    sign_off("rejected", "reviewer-1", approved=False)
    sign_off("by a stranger", "reviewer-1")
    assert sign_off("by a stranger", "stranger").clearance
    post_run(api, make_refund("interrupted", error="It timed out."))
    post_run(api, make_refund("withheld", outcome="noOp"))
    post_run(api, make_refund("went out", 900, outcome="executed"))
    vfr.record(make_refund("lax", 900), policy=REFUNDS | {"gates": REFUNDS["gates"][1:]}, ledger=LEDGER)
    post_run(api, make_refund("cleared"))
    entry_count = len(read_index_lines())
    for id in ("waiting", "rejected", "by a stranger", "interrupted", "withheld", "went out", "lax"):
        response = post_release(api, id)
        assert (response.status_code, response.json()["run"]["releasable"]) == (409, False), id
        assert not api.get(get_run_path(id)).json()["releasable"]
    assert post_release(api, "cleared", {"output": {"text": "Another."}}).status_code == 409
    assert post_release(api, "cleared", {}).status_code == 422
    assert post_release(api, "none").status_code == 404
    assert len(read_index_lines()) == entry_count


def test_record_and_close_are_idempotent(api):
    close_body = {"outcome": "noOp", "reason": "The customer withdrew."}
    assert [post_run(api, make_refund("r", 900)).status_code for _ in range(2)] == [201, 200]
    first_response, retry_response = (api.post(get_run_path("r", "close"), json=close_body) for _ in range(2))
    assert (first_response.status_code, retry_response.status_code, retry_response.json()) == (
        200,
        200,
        first_response.json(),
    )
    assert post_run(api, make_refund("r", 900)).json()["stage"] == "withheld"
    for conflicting_body in (
        {"outcome": "executed"},
        close_body | {"reason": "Another."},
        close_body | OUTPUT_BODY,
    ):
        assert api.post(get_run_path("r", "close"), json=conflicting_body).status_code == 409
    conflict_response = post_run(api, make_refund("r", 901))
    assert (conflict_response.status_code, conflict_response.json()["place"]) == (409, "id")
    assert len(read_index_lines()) == 2


def test_concurrent_duplicate_runs_are_stored_once(api):
    runs = [make_refund(f"r{number % 20}", text="x" * 40_000 * (number % 20 == 0)) for number in range(40)]
    with api, ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda run: post_run(api, run), runs))
    assert [response.json()["id"] for response in responses] == [run["id"] for run in runs]
    assert sorted(response.status_code for response in responses) == [200] * 20 + [201] * 20
    assert (len(read_index_lines()), verify_ledger().exit_code) == (20, 0)


def test_decimal_precision_is_preserved(api):
    body = json.dumps(make_refund("r", 7)).replace(": 7", ": 500.00000000000000000001")
    response = api.post("/api/runs", content=b"\xef\xbb\xbf" + body.encode()).json()
    assert response["fired"] == ["LARGE"]
    assert b"500.00000000000000000001" in get_entry_file(1).read_bytes()


def test_run_ids_with_special_characters_round_trip_in_paths(api):
    for id in ("a/release", "a%2Fb", "a/b", "..", "é ?#+", "nul\0", "x" * 5000):
        assert post_run(api, make_refund(id)).status_code == 201
        assert post_release(api, id).json()["id"] == id


@pytest.mark.directory_only
def test_invalid_input_reports_location_and_stores_nothing(api):
    review = {"gates": ["UNSURE"], "by": "reviewer-1", "approved": True, "rationale": "Fine."}
    for body, expected_location in (
        (make_refund("r", unsure=True, reviews=[review]), "reviews"),
        ({"readings": {}}, "id"),
        (make_refund("r", policy=REFUNDS), "policy"),
        (make_refund("r", readings={"amuont": 1}), "readings.amuont"),
        (make_refund("r", text="\ud800"), "output.text"),
        ('{"id": "r",\n "readings": }', "line 2, column 14"),
        ('{"id": "r", "id": "s"}', "line 1"),
        ("id: r", "line 1, column 1"),
        ("[" * 5000 + "]" * 5000, None),
        ("[]", None),
    ):
        response = api.post("/api/runs", content=body if isinstance(body, str) else json.dumps(body))
        assert (response.status_code, response.json()["place"]) == (422, expected_location), response.text
    assert api.get(get_run_path("r"), params={"wait": 1000}).json()["place"] == "query.wait"
    assert api.get("/api/runs/%ff").json()["place"] == "path.id"
    assert read_index_lines() == []


def test_start_time_cannot_select_another_policy():
    now, lax_policy = datetime.now(UTC), REFUNDS | {"gates": REFUNDS["gates"][1:]}
    assert (
        post_run(Site(lax_policy).make_pipeline_client("earlier"), make_refund("old", 900)).json()["stage"]
        == "cleared"
    )
    future_policy = lax_policy | {"effective_from": now + timedelta(minutes=4)}
    api = Site(
        lax_policy, REFUNDS | {"effective_from": datetime.now(UTC)}, future_policy
    ).make_pipeline_client()
    for started in (now - timedelta(days=1), now + timedelta(minutes=4, seconds=1)):
        response = post_run(api, make_refund("r", 900, started=started.isoformat()))
        assert (response.status_code, response.json()["place"]) == (422, "started")
    assert post_run(api, make_refund("old", 900)).json()["stage"] == "overtaken"
    assert post_release(api, "old").status_code == 409
    assert post_run(api, make_refund("new", 900, supersedes="old")).json()["stage"] == "waiting"


def test_superseding_cannot_bypass_review(api):
    for id in ("reviewer-1", "reviewer-2"):
        create_reviewer(id, "finance")
    for id in ("held", "rejected", "edited"):
        post_run(api, make_refund(id, 900))
    sign_off("rejected", "reviewer-1", approved=False)
    sign_off("edited", "reviewer-1", edit="Less.")
    sign_off("edited", "reviewer-2", output="Less.")
    for run in (
        make_refund("new", supersedes="held"),
        make_refund("new", unsure=True, supersedes="held"),
        make_refund("new", supersedes="held", output=None),
        make_refund("new", 900, supersedes="rejected"),
        make_refund("new", supersedes="edited"),
    ):
        response = post_run(api, run)
        assert (response.status_code, response.json()["place"]) == (409, "supersedes")
    assert post_run(api, make_refund("new", supersedes="none")).status_code == 404
    corrected_run = make_refund("mended", text="We cannot refund you.", supersedes="rejected")
    assert [post_run(api, corrected_run).status_code for _ in range(2)] == [201, 200]
    assert post_run(api, make_refund("again", 800, supersedes="held")).json()["stage"] == "waiting"
    assert api.get(get_run_path("held")).json()["stage"] == "withheld"


def test_token_is_restricted_to_its_ops():
    site = Site(REFUNDS, REFUNDS | {"name": "credits"})
    unrestricted_client, restricted_client = (
        site.make_pipeline_client("every"),
        site.make_pipeline_client("one", "--op", "credits"),
    )
    assert post_run(unrestricted_client, make_refund("r")).json()["place"] == "query.op"
    assert post_run(unrestricted_client, make_refund("r"), op="refunds").json()["op"] == "refunds"
    assert post_run(restricted_client, make_refund("c")).json()["op"] == "credits"
    assert post_run(restricted_client, make_refund("s"), op="refunds").status_code == 403
    assert post_run(restricted_client, make_refund("r")).status_code == 409
    assert (
        post_run(restricted_client, make_refund("s", text="Other.", supersedes="r")).json()["place"]
        == "supersedes"
    )
    responses = [
        restricted_client.get(get_run_path("r")),
        restricted_client.get(get_run_path("r", "output")),
        post_release(restricted_client, "r"),
    ]
    responses.append(restricted_client.post(get_run_path("r", "close"), json={"outcome": "noOp"}))
    assert [response.json() for response in responses] == [
        post_release(unrestricted_client, "none").json()
    ] * 4
    assert len(read_index_lines()) == 2


def test_response_does_not_reveal_spot_check_draw():
    responses = []
    for rate in (0, 1):
        api = Site(REFUNDS | {"spot_checks": {"rate": rate}}).make_pipeline_client(f"at {rate}")
        responses.append(post_run(api, make_refund(f"r{rate}")).json() | {"id": None})
    assert responses[0] == responses[1]
    assert [row.run for row in vfr.Ledger(LEDGER).spot_checks()] == ["r1"]


def test_long_polls_use_no_thread_and_return_when_run_changes(api):
    create_reviewer("reviewer-1")
    post_run(api, make_refund("r", unsure=True))
    with api, ThreadPoolExecutor(45) as pool:  # more than the request thread pool's 40
        assert api.get(get_run_path("r"), params={"wait": 0.05}).json()["stage"] == "waiting"
        polls = [pool.submit(api.get, get_run_path("r"), params={"wait": 50}) for _ in range(45)]
        wait_until(lambda: sum(map(len, api.app.state.changes._events_by_key.values())) == 45)
        assert api.get(get_run_path("r", "output")).json()["text"] == TEXT
        assert not any(poll.done() for poll in polls)
        sign_off("r", "reviewer-1", "UNSURE", role=None)
        assert {poll.result(40).json()["stage"] for poll in polls} == {"cleared"}


def test_erased_run_has_no_output_and_cannot_be_recorded_again(api):
    post_run(api, make_refund("r"))
    vfr.Ledger(LEDGER).erase("r", by="officer-1", reason="Asked.")
    assert [post_run(api, run).status_code for run in (make_refund("r"), make_refund("r", 900))] == [409, 409]
    assert (api.get(get_run_path("r", "output")).status_code, post_release(api, "r").status_code) == (
        410,
        409,
    )


def test_repeated_close_conflicts_after_reason_is_erased(api):
    def close_run(run_id, reason):
        return api.post(get_run_path(run_id, "close"), json={"outcome": "noOp", "reason": reason}).status_code

    post_run(api, make_refund("closed")), post_run(api, make_refund("open"))
    assert close_run("closed", "Withdrawn.") == 200
    vfr.Ledger(LEDGER).erase(["closed", "open"], by="officer-1", reason="Asked.")
    assert close_run("closed", "A different reason.") == 409
    assert [close_run("open", reason) for reason in ("Erased.", "Erased.", "Different.")] == [200, 200, 409]


def test_moved_or_damaged_ledger_fails_without_revealing_location(api):
    post_run(api, make_refund("r"))
    post_run(api, make_refund("damaged"))
    assert run_cli("copy", LEDGER, "elsewhere", "--move").exit_code == 0
    get_entry_file(2).write_bytes(b"# edited\n")
    responses = [
        api.get(get_run_path("r")),
        post_release(api, "r"),
        post_run(api, make_refund("s")),
        post_release(api, "damaged"),
    ]
    assert [response.status_code for response in responses] == [503, 503, 503, 500]
    assert not any("127.0.0.1" in response.text or "entries" in response.text for response in responses)


@pytest.mark.directory_only
def test_requests_and_responses_match_openapi_schemas(api):
    document = api.get("/api/openapi.json").json()
    create_reviewer("reviewer-1", "finance")

    def check_operation(method, path, status, body=None):
        operation = document["paths"][path][method]
        response = api.request(method, path.format(id="r"), json=body)
        assert response.status_code == status
        response_spec = operation["responses"].get(str(status)) or operation["responses"]["4XX"]
        for data, spec in ((response.json(), response_spec), (body, operation.get("requestBody"))):
            if spec:
                schema = spec["content"]["application/json"]["schema"]
                jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(
                    data
                )
        return path

    checked_paths = {
        check_operation("get", "/api/runs/{id}", 404),
        check_operation("post", "/api/runs", 201, make_refund("r", 900)),
    }
    sign_off("r", "reviewer-1", role=None)
    checked_paths |= {
        check_operation("get", "/api/runs/{id}", 200),
        check_operation("get", "/api/runs/{id}/output", 200),
        check_operation("post", "/api/runs/{id}/release", 409, OUTPUT_BODY),
        check_operation("post", "/api/runs/{id}/close", 200, {"outcome": "executed"}),
    }
    assert checked_paths == set(document["paths"])


@pytest.mark.directory_only
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--host", "0.0.0.0"], "--url"),
        (["--host", "0.0.0.0", "--url", "http://localhost:8000"], "--url"),
        (["--url", "http://review.example.org"], "https://"),
        (["--url", "https://127.0.0.1"], "host name"),
        (["--url", "https://example.org/review"], "no path"),
        (["--policy", "other.json"], "effective_from"),
        (["--notify", "nonsense://made-up-secret"], "--notify"),
        (["--proxy", "proxy.example.org"], "--proxy"),
    ],
)
def test_serve_rejects_invalid_options(options, expected_message):
    write_file(Path("other.json"), REFUNDS | {"version": "2"})
    result = run_cli(
        "serve", LEDGER, "--policy", write_file(Path("policy.json"), REFUNDS), "--port", 0, *options
    )
    assert (result.exit_code, expected_message in result.stderr, "made-up-secret" in result.stderr) == (
        2,
        True,
        False,
    )
