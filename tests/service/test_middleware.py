"""AuthMiddleware: credentials, Origin and Host checks, body limits and throttling."""

import pytest
from fastapi import Request, Response
from ledgers import read_index_lines
from services import Site, create_token, make_bearer_header, make_refund

from vfr.service import dependencies, limits

HTTPS_URL = "https://review.example.org"


def add_echo_route(site, path):
    """Add a route at `path` that has no authorization check of its own."""

    async def get_body_size(request: Request):
        return {"bytes": len(await request.body())}

    site.app.add_api_route(path, get_body_size, methods=["GET", "POST"])
    return site


def test_new_route_requires_credentials_by_default():
    site = add_echo_route(add_echo_route(Site(), "/joined"), "/api/new")
    origin_header = {"Origin": site.settings.url}
    clients = {
        "nobody": site.make_client(origin_header),
        "pipeline": site.make_client(origin_header | make_bearer_header(create_token())),
        "reviewer": site.make_browser_client(site.create_person("reviewer-1")),
        "auditor": site.make_browser_client(site.create_person("auditor-1", kind="auditor")),
    }
    requests = [(method, path) for path in ("/joined", "/api/new") for method in ("GET", "POST")]
    assert {
        caller: [client.request(*request).status_code for request in requests]
        for caller, client in clients.items()
    } == {
        "nobody": [303, 401, 401, 401],
        "pipeline": [303, 401, 200, 200],
        "reviewer": [200, 200, 401, 401],
        "auditor": [200, 403, 401, 401],
    }


def test_post_requires_same_origin():
    site = add_echo_route(add_echo_route(Site(), "/form"), "/join/form")
    browser = site.make_browser_client(site.create_person("reviewer-1"))
    del browser.headers["origin"]
    for path in ("/form", "/join/form"):
        for origin in (
            "null",
            "http://localhost:8001",
            "https://localhost:8000",
            "http://localhost:8000.example",
        ):
            assert browser.post(path, headers={"Origin": origin}).status_code == 403
        assert browser.post(path).status_code == 403
        assert browser.post(path, headers={"Origin": "http://localhost:8000"}).status_code == 200


def test_host_header_is_validated():
    local_site, public_site, token = (
        Site(),
        Site(url="HTTPS://Review.example.org:443/"),
        make_bearer_header(create_token()),
    )

    def get_with_host(site, host, path):
        return site.make_client(token).get(path, headers={"Host": host})

    for site in (local_site, public_site):
        assert [
            get_with_host(site, "other.example", path).status_code
            for path in ("/api/openapi.json", "/join", "/health")
        ] == [421, 421, 200]
        assert get_with_host(site, "127.0.0.1:8000", "/api/openapi.json").status_code == 200
    assert (
        get_with_host(local_site, "127.0.0.1:8000", "/join?a=b").headers["location"]
        == "http://localhost:8000/join?a=b"
    )
    assert get_with_host(public_site, "127.0.0.1:8000", "/join").status_code == 421
    assert get_with_host(public_site, "review.example.org", "/api/openapi.json").status_code == 200


def test_https_session_cookie_is_host_only_and_secure():
    site, response = Site(url=HTTPS_URL), Response()
    dependencies.start_session(site.service, site.create_person("reviewer-1"), response)
    name, *flags = response.headers["set-cookie"].split("; ")
    assert name.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(flags)
    assert "max-age" in site.make_client().get("/health").headers["strict-transport-security"]


def test_body_size_is_limited_with_or_without_content_length(monkeypatch):
    monkeypatch.setattr(limits, "MAX_API_BODY_BYTES", 1000)
    site = add_echo_route(Site(), "/join/form")
    api, anonymous_client = site.make_pipeline_client(), site.make_client({"Origin": site.settings.url})
    for client, path, max_bytes in (
        (api, "/api/runs", 1000),
        (anonymous_client, "/join/form", limits.MAX_PUBLIC_BODY_BYTES),
    ):
        assert client.post(path, content=b" " * max_bytes).status_code != 413
        for body in (b" " * (max_bytes + 1), iter([b" " * max_bytes, b" "])):
            assert client.post(path, content=body).status_code == 413
    assert read_index_lines() == []


@pytest.mark.both_stores
def test_failures_are_throttled_across_processes_without_blocking_valid_tokens(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FAILED_ATTEMPTS", 4)
    sites = [Site(), Site()]

    def make_client(index, address, token="wrong"):
        return sites[index % 2].make_client(
            make_bearer_header(token) | {"Origin": sites[0].settings.url}, client=(address, 1)
        )

    status_codes = [
        make_client(index, f"2001:db8::{index}").get("/api/runs/r").status_code for index in range(4)
    ]
    throttled_response = make_client(0, "2001:db8::9").post("/sign-in/none")
    assert (status_codes, throttled_response.status_code, "retry-after" in throttled_response.headers) == (
        [401] * 4,
        429,
        True,
    )
    assert make_client(0, "2001:db8:1::1").get("/api/runs/r").status_code == 401
    assert (
        make_client(0, "2001:db8::9", create_token()).post("/api/runs", json=make_refund("r")).status_code
        == 201
    )
    sites[0].service.database.query("UPDATE attempts SET expires = 0")
    assert make_client(0, "2001:db8::9").get("/api/runs/r").status_code == 401
