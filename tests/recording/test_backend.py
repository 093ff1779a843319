"""The run-level protocol, on its local implementation. All runs here are made up."""

from datetime import UTC, datetime

import pytest
from ledgers import LEDGER, read_index_lines

import vfr
from vfr.recording.backend import open_backend
from vfr.run import Release

pytestmark = pytest.mark.both_stores
POLICY = {
    "name": "op",
    "variables": {"confidence": {"type": "number"}},
    "gates": [{"if": "confidence < 0.8", "then": "human_review_required"}],
}


def build_track(run_id, **extra_fields):
    return vfr.record({"id": run_id, "readings": {"confidence": 0.9}, **extra_fields}, policy=POLICY)


def test_record_reports_whether_the_run_is_new(ledger_location):
    backend, track = open_backend(LEDGER), build_track("a")
    assert not backend.has_run("a")
    assert [backend.record_run(track).is_new for _ in range(2)] == [True, False]
    assert backend.has_run("a")


def test_add_events_rejects_a_stale_revision_even_if_cached(ledger_location):
    backend = open_backend(LEDGER)
    backend.record_run(build_track("a"))
    assert vfr.Ledger(LEDGER).release("a")
    with pytest.raises(vfr.RunChangedError):
        backend.add_events("a", [Release(at=datetime.now(UTC))], expected_revision=1)
    assert len(read_index_lines()) == 2


def test_insert_runs_skips_taken_ids_and_superseding_runs(ledger_location):
    backend = open_backend(LEDGER)
    backend.record_run(build_track("a"))
    tracks = [build_track("a"), build_track("b"), build_track("c", supersedes="a"), build_track("b")]
    assert [result and result.entry_number for result in backend.insert_runs(tracks)] == [None, 2, None, None]
    assert len(read_index_lines()) == 2
