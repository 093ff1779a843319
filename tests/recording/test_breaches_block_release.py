"""No entry point releases a run that has the clearance `proceed` but violates a rule."""

from pathlib import Path

import pytest
from ledgers import LEDGER, read_index_lines
from services import Site, get_run_path
from support import run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
POLICY = {
    "name": "op",
    "variables": {"confidence": {"type": "number"}},
    "gates": [{"if": "confidence < 0.8", "then": "human_review_required"}],
}
# The value passes the gate, but its call precedes the run's start, which breaks TIME-01.
READING = {"value": 0.9, "call": {"service": "scorer", "at": "2020-01-01T00:00:00Z"}}
RUN = {"id": "a", "started": "2026-11-02T09:00:00Z", "readings": {"confidence": READING}}


def test_python_api_does_not_clear_run_with_breach():
    track = vfr.record(RUN, policy=POLICY, ledger=LEDGER)
    assert (track.clearance, [finding.rule for finding in track.breaches]) == ("proceed", ["TIME-01"])
    assert (track.is_cleared, track.may_go_out, bool(track)) == (False, False, False)
    ledger = vfr.Ledger(LEDGER)
    assert not (ledger.status("a") or ledger.release("a") or list(ledger.cleared()))
    assert not any(vfr.record_many([RUN | {"id": "b"}], policy=POLICY, ledger=LEDGER))
    assert len(read_index_lines()) == 2


def test_cli_does_not_clear_run_with_breach():
    files = write_file(Path("run.json"), RUN), "--policy", write_file(Path("policy.json"), POLICY)
    for command in (
        ("record", *files, "--ledger", LEDGER),
        ("status", LEDGER, "a"),
        ("release", LEDGER, "a"),
    ):
        result = run_cli(*command, "--format", "json")
        assert (result.exit_code, '"may_go_out": true' in result.stdout) == (1, False), command
    assert len(read_index_lines()) == 1


@pytest.mark.parametrize("destination", [{"ledger": LEDGER}, {"to": "a.ttl"}], ids=["ledger", "file"])
def test_open_run_with_breach_is_not_released(destination):
    with vfr.OpenRun(POLICY, started=RUN["started"], **destination) as run:
        run.reading("confidence", **READING)
        assert (run.may_go_out, run.clearance) == (False, "stop")
    assert (run.track.clearance, run.track.release) == ("proceed", None)


def test_service_does_not_release_run_with_breach():
    api = Site(POLICY).make_pipeline_client()
    response = api.post("/api/runs", json=RUN)
    assert (response.status_code, response.json()["releasable"]) == (201, False)
    assert (api.post(get_run_path("a", "release"), json={}).status_code, len(read_index_lines())) == (409, 1)
