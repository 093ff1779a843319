"""Request every route as an anonymous caller, a pipeline, a reviewer and an auditor.

Each request would succeed for an authorized caller, so any rejection is due to the caller's identity.
"""

from itertools import count

import pytest
from authenticator import Authenticator
from fastapi.routing import iter_route_contexts
from ledgers import LEDGER, read_index_lines
from reviewers import Visitor, create_invitation, create_visitor
from services import REFUNDS, Site, create_token, make_bearer_header, make_refund

import vfr
from vfr.ledger.entry import compute_run_key

CASE_OUTPUT = {"json": {"note": "The made-up case's own words."}}
ALL_CALLERS = {"nobody", "pipeline", "reviewer", "auditor"}
PEOPLE = {"reviewer", "auditor"}
ALLOWED_CALLERS = {
    "GET /health": ALL_CALLERS,
    "GET /static/{name}": ALL_CALLERS,
    "GET /join": ALL_CALLERS,
    "POST /join/options": ALL_CALLERS,
    "POST /join": ALL_CALLERS,
    "GET /sign-in": ALL_CALLERS,
    "POST /sign-in/options": ALL_CALLERS,
    "POST /sign-in": ALL_CALLERS,
    "POST /sign-out": PEOPLE,
    "GET /": PEOPLE,
    "GET /next": {"reviewer"},
    "GET /review/{key}": {"reviewer"},
    "GET /review/{key}/checks": {"reviewer"},
    "POST /review/{key}/hold": {"reviewer"},
    "POST /review/{key}/form": {"reviewer"},
    "POST /review/{key}/cleanup": {"reviewer"},
    "POST /review/{key}/preview": {"reviewer"},
    "POST /review/{key}/options": {"reviewer"},
    "POST /review/{key}": {"reviewer"},
    "GET /runs": {"auditor"},
    "GET /runs/{key}": {"auditor"},
    "GET /runs/{key}/track.ttl": {"auditor"},
    "GET /roster.yaml": {"auditor"},
    "GET /api/openapi.json": ALL_CALLERS - {"nobody"},
    "POST /api/runs": {"pipeline"},
    "GET /api/runs/{id}": {"pipeline"},
    "GET /api/runs/{id}/output": {"pipeline"},
    "POST /api/runs/{id}/release": {"pipeline"},
    "POST /api/runs/{id}/close": {"pipeline"},
}


def list_routes(site):
    # A mount or a WebSocket route has no methods, so it fails here until this test covers it.
    return [
        f"{method} {route.path}" for route in iter_route_contexts(site.app.routes) for method in route.methods
    ]


def build_valid_body(route, site, reviewer, id):
    def build_join_body():
        secret = create_invitation(f"newcomer-{id}")
        options = Visitor(site).post("/join/options", secret=secret).json()["options"]
        return {"secret": secret, "credential": Authenticator(site.settings.url).create_credential(options)}

    def build_review_body():
        verdict = reviewer.fill_review_form(id)
        return {
            "verdict": verdict,
            "credential": reviewer.sign_review(id, verdict),
            "version": verdict["version"],
            "edit": [{"path": ["note"], "type": "text", "value": "Less."}],
        }

    if route.startswith("POST /join"):
        return build_join_body()
    if route.startswith("POST /review"):
        return build_review_body()
    if route == "POST /sign-in":
        return {"credential": reviewer.build_sign_in_assertion()}
    return {
        "POST /api/runs": make_refund(f"after {id}"),
        "POST /api/runs/{id}/release": {"output": CASE_OUTPUT},
        "POST /api/runs/{id}/close": {"outcome": "noOp"},
    }.get(route)


@pytest.mark.both_stores
def test_each_route_serves_exactly_its_allowed_callers():
    site, numbers = Site(), count()
    assert sorted(list_routes(site)) == sorted(ALLOWED_CALLERS)
    reviewer, token = (
        create_visitor(site, "reviewer-1", "--role", "finance"),
        make_bearer_header(create_token()),
    )
    people = {
        "reviewer": site.service.people.get_person("reviewer-1"),
        "auditor": site.create_person("auditor-1", kind="auditor"),
    }
    served_callers = {route: set() for route in ALLOWED_CALLERS}
    for route in ALLOWED_CALLERS:
        method, path = route.split()
        for caller in sorted(ALL_CALLERS):
            id = f"case-{next(numbers)}"
            run = make_refund(id, 10 if "/api/" in path else 900, output=CASE_OUTPUT)
            vfr.record(run, policy=REFUNDS, ledger=LEDGER)
            body, entry_count = build_valid_body(route, site, reviewer, id), len(read_index_lines())
            credentials = {"Origin": site.settings.url} | (token if caller == "pipeline" else {})
            client = (
                site.make_browser_client(people[caller])
                if caller in people
                else site.make_client(credentials)
            )
            response = client.request(
                method, path.format(id=id, key=compute_run_key(id), name="site.js"), json=body
            )

            assert "script-src 'self';" in response.headers["content-security-policy"], route
            assert response.headers["cache-control"] == "no-store" or "/static/" in route
            if response.status_code in (401, 403) or response.headers.get("location", "").startswith(
                "/sign-in"
            ):
                assert (len(read_index_lines()), "own words" in response.text, id in response.text) == (
                    entry_count,
                    False,
                    False,
                )
            else:
                assert response.status_code < 400, (route, caller, response.text)
                served_callers[route].add(caller)
            assert len(read_index_lines()) == entry_count or caller in ("pipeline", "reviewer")
    assert served_callers == ALLOWED_CALLERS


def test_every_route_rejects_cross_origin_post():
    site = Site()
    browser = site.make_browser_client(site.create_person("reviewer-1"))
    for method, path in map(str.split, list_routes(site)):
        if method != "GET":
            response = browser.request(method, path, headers={"Origin": "https://other.example"})
            assert response.json()["place"] == ("Authorization" if path.startswith("/api/") else "Origin")
