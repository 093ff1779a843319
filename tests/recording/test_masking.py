"""No recording interface stores a credential, and the Track lists the masked locations."""

from pathlib import Path

import pytest
from evaluator_inputs import make_stances
from formats.samples import make_sample
from support import POLICY, make_open_run, run_cli, write_file

import vfr
from vfr.recording.ledger_writes import add_run

SECRET = "made-up-0123456789"
URL = f"https://user:{SECRET}@scorer.example/v1?key={SECRET}&page=2"
CALL = {"service": URL, "request": {"headers": {"Authorization": f"Bearer {SECRET}"}}, "error": f"GET {URL}"}
RUN = make_open_run({"confidence": {"value": 0.9, "call": CALL}}, sources=[{"uri": URL}], tags={"link": URL})


def record_incrementally():
    with vfr.OpenRun(POLICY, ledger="ledger", tags=RUN["tags"]) as run:
        run.reading("confidence", 0.9, call=CALL)
        run.source(vfr.Artifact(uri=URL))


RECORDERS = {
    "record": lambda: vfr.record(RUN, policy=POLICY, ledger="ledger"),
    "to a file": lambda: vfr.record(RUN, policy=POLICY, to="ledger/"),
    "many": lambda: vfr.record_many([RUN], policy=POLICY, ledger="ledger"),
    "command": lambda: run_cli(
        "record", write_file(Path("run.json"), RUN), "--policy", POLICY, "-o", "ledger/"
    ),
    "append": lambda: vfr.Ledger("ledger").append(vfr.Track(vfr.load_policy(POLICY), vfr.Run.parse(RUN))),
    "open run": record_incrementally,
}


def read_stored_text():
    return "".join(path.read_text() for path in Path("ledger").rglob("*.ttl"))


@pytest.mark.parametrize("recorder_name", RECORDERS)
def test_credentials_are_masked_and_their_locations_recorded(recorder_name):
    RECORDERS[recorder_name]()
    assert (
        SECRET not in read_stored_text() + vfr.report("ledger").html
        and "scorer.example/v1?key=***&page=2" in read_stored_text()
    )
    rows = vfr.query("ledger", "SELECT ?location { [] vfr:credentialMaskedIn ?location } ORDER BY ?location")
    assert [row["location"] for row in rows] == ["readings.confidence", "sources", "tags"]
    assert vfr.verify("ledger", policy=POLICY)


def test_masked_run_records_idempotently_and_closes_with_its_output():
    run = make_open_run(output={"uri": URL}, outcome=None)
    assert [vfr.record(run, policy=POLICY, ledger="ledger").revision for _ in range(2)] == [1, 1]
    vfr.Ledger("ledger").review("batch-17", "GATE-02", by="r", approved=True, rationale=".")
    assert not vfr.Ledger("ledger").close("batch-17", "executed", output=vfr.Artifact(uri=URL)).breaches
    assert SECRET not in read_stored_text()


def test_cited_call_url_and_error_are_masked_and_replies_verify():
    policy, run = make_sample("unusable-replies")
    for call in run["readings"]["v"]["calls"]:
        call |= {"service": {"url": URL}} | (
            {"response": f"Bad key in {URL}"} if call["status"] == "429" else {}
        )
    vfr.record(run, policy=policy, ledger="ledger")
    assert SECRET not in read_stored_text() and vfr.verify("ledger")


def test_track_with_unmasked_credential_verifies():
    assert vfr.verify(vfr.Track(vfr.load_policy(POLICY), vfr.Run.parse(RUN)))


def test_a_credential_is_masked_by_its_key_or_its_format():
    request = {"token": "Bearer MADEUP-2", "headers": {"Helicone-Auth": "Bearer MADEUP-3"}}
    tags = {"api_key": "MADEUP-1", "token": "MADEUP-5", "note": f"ghp_{'MADEUP' * 6}"}
    non_secret_tags = {"max_tokens": "512", "trace_id": "0123456789abcdef" * 2, "auth": "none"}
    run = {
        "tags": tags | non_secret_tags,
        "readings": {"disagreement": {"answers": [[True]], "call": {"service": "s", "request": request}}},
        "outcome": "noOp",
        "reason": "https://user:MADEUP-4@example.org/ is down",
    }
    track = vfr.record(run, policy=POLICY, ledger="ledger")
    assert "MADEUP" not in read_stored_text() and non_secret_tags.items() < track.run.tags.items()
    assert track.run.masked == {"tags", "readings.disagreement", "reason"}
    assert vfr.verify("ledger", policy=POLICY)


def test_reasons_in_readings_are_masked():
    variables = {"answers": {"metric": "dissent-fraction"}, "readers": {"readers": {}}}
    gates = [{"if": "answers > 0.1 or readers != Allow", "then": "stop"}]
    readings = {"answers": {"answers": [[True, True]], "reasons": [[URL, None]]}}
    readings["readers"] = make_stances("support:a", "yes:a")
    for field in ("stances", "actions"):
        readings["readers"][field][0]["reason"] = URL
    policy = {"name": "op", "variables": variables, "gates": gates}
    vfr.record({"readings": readings}, policy=policy, ledger="ledger")
    assert SECRET not in read_stored_text() and vfr.verify("ledger", policy=policy)


def test_the_text_of_events_is_masked_and_signatures_still_verify():
    review = {"gates": ["GATE-02"], "by": "reviewer-7", "approved": True, "rationale": URL}
    vfr.record(make_open_run(id="a") | {"reviews": [review]}, policy=POLICY, ledger="ledger")
    ledger = vfr.Ledger("ledger")
    track = ledger.review("a", **review, key=vfr.keygen("reviewer-7")[0])
    masked_review = review | {"rationale": track.run.reviews[-1].rationale}
    assert ledger.statement("a", **review) == ledger.statement("a", **masked_review)
    assert not ledger.close("a", "noOp", reason=URL).breaches
    with vfr.OpenRun(POLICY, ledger="ledger") as run:
        run.review(**review)
        run.no_op(URL)
    assert SECRET not in read_stored_text()
    ledger.erase("a", by="privacy-desk", reason=f"It held {URL}")
    assert SECRET not in read_stored_text() and not vfr.verify("ledger").findings


def test_recording_is_idempotent_for_run_stored_unmasked():
    run = make_open_run(tags={"api_key": SECRET})
    add_run(vfr.Ledger("ledger").store, vfr.Track(vfr.load_policy(POLICY), vfr.Run.parse(run)))
    assert vfr.record(run, policy=POLICY, ledger="ledger").revision == 1
