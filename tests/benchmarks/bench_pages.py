"""Each of the service's pages, in this process, against merely reading its run from the ledger."""

from functools import partial
from statistics import median

from fastapi.testclient import TestClient
from harness import Row, measure_seconds

import vfr
from vfr.ledger.entry import compute_run_key
from vfr.service.app import create_app
from vfr.service.dependencies import get_cookie_name
from vfr.service.settings import Settings

POLICY = {
    "name": "made-up",
    "variables": {"disagreement": {"metric": "dissent-fraction"}},
    "gates": [{"if": "disagreement > 0.1", "then": "human_review_required"}],
    "obligations": {"human_review_required": {"may_edit": True}},
}
SIZES = {
    "10 facts by 3 checkers": (10, 3, 10, 21),
    "10,000 facts by 10 checkers, and 10 MB of text": (10_000, 10, 125_000, 3),
}


def make_run(id, fact_count, checker_count, sentence_count):
    text = "This is one sentence of a made-up text. " * sentence_count
    answers = [[(fact + checker) % 4 > 0 for checker in range(checker_count)] for fact in range(fact_count)]
    readings = {"disagreement": {"answers": answers}}
    return {"id": id, "readings": readings, "output": {"text": text}, "sources": [{"text": f"{text}."}]}


def make_page_getter(app, kind):
    service = app.state.service
    service.people.invite_person(kind, kind=kind)
    cookies = {
        get_cookie_name(service.settings): service.people.create_session(service.people.get_person(kind))
    }
    client = TestClient(app, service.settings.url, cookies=cookies)
    return lambda path: client.get(path).raise_for_status()


def measure_rows(scratch_directory):
    policy = vfr.load_policy(POLICY)
    for number, (size, (*shape, repeat_count)) in enumerate(SIZES.items()):
        ledger, key = scratch_directory / str(number), compute_run_key("r")
        for run in (make_run("r", *shape), *(make_run(f"other-{n}", 10, 3, 10) for n in range(19))):
            vfr.record(run, policy=policy, ledger=ledger)
        app = create_app(Settings(str(ledger), (policy,)))
        get_as_reviewer, get_as_auditor = make_page_getter(app, "reviewer"), make_page_getter(app, "auditor")
        get_as_reviewer("/")
        calls = {
            "": partial(vfr.Ledger(ledger).status, "r"),
            f"A reviewer's page for a run of {size}": partial(get_as_reviewer, f"/review/{key}"),
            "Its checks in detail": partial(get_as_reviewer, f"/review/{key}/checks"),
            "An inbox of that run and 19 small ones": partial(get_as_reviewer, "/"),
            "An auditor's page for it, with its record check": partial(get_as_auditor, f"/runs/{key}"),
            "Its Turtle": partial(get_as_auditor, f"/runs/{key}/track.ttl"),
            "An auditor's list of those runs": partial(get_as_auditor, "/runs"),
        }
        durations_ms = {
            label: 1000 * median(measure_seconds(call) for _ in range(repeat_count))
            for label, call in calls.items()
        }
        peer_ms = durations_ms.pop("")
        for label, vfr_ms in durations_ms.items():
            yield Row(label, "`Ledger.status` of that run", vfr_ms, peer_ms, is_upper_limit=True, unit="ms")
